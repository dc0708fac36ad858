"""Builds statsmodels' model and result from the estimates of a fit, without fitting again."""

import numpy as np
import pandas as pd
from statsmodels.genmod.generalized_linear_model import GLMResultsWrapper

from glmkit._arrays import Array
from glmkit._families.statsmodels_adapter import to_statsmodels_family
from glmkit._inference.design_matrix import build_dense_matrix, build_uncentered_layout
from glmkit._inference.mean_evaluator import MeanEvaluator
from glmkit._inference.statsmodels_export.encoder import FormulaEncoder
from glmkit._inference.statsmodels_export.formula_text import build_model_data, describe_formula
from glmkit._inference.statsmodels_export.results import FormulaGLM, FormulaResults
from glmkit._inference.statsmodels_export.robust_results import RobustResults
from glmkit._linalg.matrices import compute_sandwich, to_dense
from glmkit._model.model_with_data import ModelWithData
from glmkit._model.robust.sandwich import SandwichCovariance
from glmkit.exceptions import DataError, FitError


def build_results(model: ModelWithData) -> GLMResultsWrapper:
    family, solution = model.family, model.solution
    glm = _build_glm(model)
    is_retained = glm.encoder.is_retained
    coefficient_map = to_dense(model.working_to_coefficients)[is_retained]
    params = solution.estimates[is_retained]
    glm.df_model, glm.df_resid = model.rank - 1, model.df_resid
    glm.scaletype = "X2" if family.has_dispersion else 1.0
    glm.mu, glm.scale = glm.predict(params), model.dispersion
    unscaled_covariance = compute_sandwich(coefficient_map, model.statistics.unscaled_covariance)
    df = model.covariance.compute_table_df(coefficient_map)
    results_class = RobustResults if model.has_robust_errors else FormulaResults
    results = results_class(glm, params, unscaled_covariance, model.dispersion, use_t=not np.isinf(df).all())
    results.method, results.converged = "IRLS", True
    results.fit_history, results.mle_settings = {"iteration": solution.iteration_count}, {"optimizer": "IRLS"}
    if isinstance(covariance := model.covariance, SandwichCovariance):
        results.covariance, results.coefficient_map, results.df_resid_inference = covariance, coefficient_map, df
        results.cov_params_default = model.compute_coefficient_covariance()[np.ix_(is_retained, is_retained)]
        results.cov_type = "cluster" if covariance.cluster_counts else covariance.estimator
        robust_kind = "cluster-robust" if covariance.cluster_counts else "robust"
        results.cov_kwds = {"description": f"Standard errors are {robust_kind} ({covariance.estimator})."}
    return GLMResultsWrapper(results)


def _build_glm(model: ModelWithData) -> FormulaGLM:
    family = model.family
    formula = model.design.formula
    absent_features = {
        "random effects": model.solution.random_effects is not None,
        "smoothing penalties": model.solution.smoothing is not None,
        " or ".join(f"{part.option}=" for part in formula.parts.values()): bool(formula.parts),
    }
    if names := [name for name, is_used in absent_features.items() if is_used]:
        raise FitError(
            f"statsmodels' GLM has no {' or '.join(names)}, so it cannot hold this model. Use design_matrix() with "
            "its other models."
        )
    if family.statsmodels_name is None:
        raise FitError(f"statsmodels' GLM has no {family.name} family. Use design_matrix() with its other models.")
    lazy_error = DataError("to_statsmodels() would collect the whole Dask table. Fit data.compute() instead.")
    rows, table = model.problem.rows.require_in_memory(lazy_error), model.table.require_in_memory(lazy_error)
    if model.solution.separation is not None:
        raise FitError('Some coefficients are infinite, which statsmodels cannot hold. Refit with method="firth".')
    layout, is_retained = build_uncentered_layout(model), ~model.solution.coefficient_map.is_aliased
    encoder = FormulaEncoder(model.design, layout, MeanEvaluator.from_model(model), is_retained)
    frame = build_model_data(model.design, table, rows.get_indices())
    rows = rows.compact_rows()
    exog = pd.DataFrame(build_dense_matrix(layout, rows), frame.index, layout.column_names).loc[:, is_retained]
    response_name = model.design.specification.response.name
    endog, weights = pd.Series(rows.y, frame.index, float, response_name), _to_float(rows.weights)
    if family.is_probability and family.has_likelihood and weights is not None:  # its log-likelihood needs the trials
        trials = weights if rows.trials is None else rows.trials
        endog = pd.DataFrame({"successes": endog * trials, "failures": (1 - endog) * trials})
        weights = weights / trials
    glm = FormulaGLM(
        endog,
        exog,
        to_statsmodels_family(family, model.auxiliary),
        offset=_to_float(rows.offset),
        freq_weights=_to_float(rows.freq),
        var_weights=weights,
    )
    glm.encoder = glm.data.design_info = encoder
    glm.formula, glm.data.frame = describe_formula(encoder, frame)
    glm.data.ynames = response_name
    return glm


def _to_float(values: Array | None) -> Array | None:
    return None if values is None else values.astype(float)
