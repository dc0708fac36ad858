"""The check for curvature: score tests of adding the square of a numeric predictor, or of the linear predictor."""

from collections import Counter
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from glmkit._arrays import Array
from glmkit._families.base import Information, apply_weights
from glmkit._inference.checks.covariates import Covariates, find_numeric_predictors, has_testable_residuals
from glmkit._inference.checks.findings import CheckResults, Finding
from glmkit._linalg.cholesky import Cholesky
from glmkit._linalg.matrices import compute_sandwich
from glmkit._linalg.model_matrix import GramParts, MatrixBlock, assemble_gram
from glmkit._model.model_with_data import ModelWithData
from glmkit._optimize.linear_predictor import LinearPredictor

_FAMILYWISE_ERROR_RATE = 0.005
_MIN_DEVIANCE_FRACTION = 0.001  # a square that explains less is not reported, however many rows there are
_ALIASING_TOLERANCE = 1e-8  # the fraction of a square's sum of squares that the model's columns leave


class _ScoreSums(NamedTuple):
    """Each has an entry for every square, after the model's columns are projected out of it."""

    score: Array
    information: Array
    unprojected_information: Array
    row_products: Array  # from `_sum_products`, over the rows
    # For each cluster dimension, the scores and then the information × clusters.
    cluster_totals: tuple[sparse.sparray, ...]


def check_curvature(model: ModelWithData, has_unequal_variance: bool) -> CheckResults:
    if not has_testable_residuals(model) or model.options.vcov == "HAC":  # autocorrelation resembles curvature
        return {}
    predictor_indices = _find_linear_predictors(model)
    p_values, is_testable = _test_squares(model, predictor_indices, has_unequal_variance)
    if not is_testable.any():
        return {}
    is_significant = is_testable & (p_values < _FAMILYWISE_ERROR_RATE / is_testable.sum())
    findings = [
        _describe_predictor_curvature(model.design.predictors[index].name, p_value)
        for index, p_value, is_curved in zip(predictor_indices, p_values, is_significant)
        if is_curved
    ]
    if is_significant[-1] and not findings:
        description = f"The residuals are curved against the fitted values (p = {p_values[-1]:.2g})."
        advice = "Try another link, a transformation of the response, an interaction or a more flexible term."
        findings.append(Finding("", p_values[-1], description, advice))
    return {"curvature": findings}


def _describe_predictor_curvature(name: str, p_value: float) -> Finding:
    description = f"The effect of {name} is not linear: adding its square improves the fit (p = {p_value:.2g})."
    advice = f"Replace it with s({name}), poly({name}, 2) or ns({name}, 3), or transform it."
    return Finding(name, p_value, description, advice)


def _find_linear_predictors(model: ModelWithData) -> list[int]:
    """The numeric main effects whose variables no other predictor uses, as I(x^2) does x."""
    formula = model.design.formula
    use_counts = Counter(name for expression in formula.predictors for name in expression.columns)
    return [
        index
        for index in find_numeric_predictors(model)
        if (index,) in formula.terms
        and (index,) not in formula.smooth_terms
        and all(use_counts[name] == 1 for name in formula.predictors[index].columns)
    ]


def _test_squares(
    model: ModelWithData, predictor_indices: list[int], has_unequal_variance: bool
) -> tuple[Array, Array]:
    """The p-value of each covariate's square, which is 1 if its effect is negligible, and whether it is not aliased."""
    reparameterization, statistics = model.solution.reparameterization, model.statistics
    covariates = Covariates.from_model(model, predictor_indices, includes_offset=False, random_effects="zero")
    if () not in model.design.terms:  # the square would then depend on its centre
        covariates = replace(covariates, centers=0.0)
    predictor, projection = model.solution.predictor, _project_squares(model, covariates)
    cluster_counts = tuple(map(len, model.design.cluster_levels))
    sums = model.problem.reduce_blocks(
        partial(_sum_scores, predictor, covariates, projection, cluster_counts), reparameterization.residual_columns
    )
    explained, df = sums.score**2 / sums.information, model.df_resid - 1
    dispersion = np.maximum(statistics.pearson - explained, 0) / df
    is_mixed = model.solution.random_effects is not None
    if is_mixed:
        dispersion = np.maximum(dispersion, model.dispersion)
    if not model.family.has_dispersion:
        dispersion = np.fmax(dispersion, 1)
    p_values = special.fdtrc(1, df, explained / dispersion)
    # Both the model-based and the robust tests must reject, since either alone does so too often in small samples.
    if has_unequal_variance or model.has_robust_errors or not model.family.is_least_squares:
        cluster_products = [_sum_products(*np.split(totals.toarray(), 2)) for totals in sums.cluster_totals]
        for products in (sums.row_products, *cluster_products):
            p_values = np.maximum(p_values, _run_robust_test(sums.score, sums.information, products))
    # A deviance that is minus twice a log-likelihood has no natural origin.
    deviance = model.nobs * model.dispersion if is_mixed or model.family.is_full_likelihood else statistics.deviance
    is_negligible = explained < _MIN_DEVIANCE_FRACTION * deviance
    return np.where(is_negligible, 1, p_values), sums.information > _ALIASING_TOLERANCE * sums.unprojected_information


def _project_squares(model: ModelWithData, covariates: Covariates) -> Array:
    """The coefficients of Z in the weighted regression of each square on the columns of the mean.

    Leaving out random effects and other parts overstates the information, so the tests are then conservative.
    """
    solution, reparameterization = model.solution, model.solution.reparameterization
    coding = reparameterization.coding[:, model.parameter_layout.column_slices[0]]
    # Otherwise the covariance is not the inverse of this regression's Gram matrix.
    is_ordinary = solution.random_effects is solution.smoothing is None and not model.family.is_full_likelihood
    products, gram = model.problem.reduce_blocks(
        partial(_sum_cross_products, solution.predictor, covariates, not is_ordinary),
        reparameterization.residual_columns,
    )
    if gram is None:
        coefficients = model.parameter_layout.predictor_slices[0]
        return coding @ (model.statistics.unscaled_covariance[coefficients, coefficients] @ (coding.T @ products.T))
    cholesky = Cholesky(compute_sandwich(coding.T, assemble_gram(gram, coding.shape[0])))
    if not cholesky.min_relative_pivot:
        return np.full(products.T.shape, np.nan)
    return coding @ np.column_stack([cholesky.solve(product) for product in products @ coding])


def _sum_products(scores: Array, information: Array, freq: Array | None = None) -> Array:
    """The sums of score², score × information and information² over independent units, which are the last axis."""
    products = np.array([scores**2, scores * information, information**2])
    return apply_weights(products, freq).sum(axis=-1)


def _run_robust_test(score: Array, information: Array, products: Array) -> Array:
    """The p-value of a sandwich test of the one-step estimate, on the effective number of units as its df."""
    score_squares, cross_products, information_squares = products
    estimate, unit_count = score / information, information**2 / information_squares
    variance = np.maximum(score_squares - 2 * estimate * cross_products + estimate**2 * information_squares, 0)
    leverage_correction = (1 - 1 / unit_count) ** 2
    return special.fdtrc(1, unit_count, score**2 * leverage_correction / variance)


def _compute_derivatives(predictor: LinearPredictor, block: MatrixBlock) -> tuple[Array, Array]:
    """The score in the linear predictor, and the working weight, of one copy of each row."""
    information: Information = "observed" if predictor.family.is_full_likelihood else "expected"
    _, score, curvature = predictor.family.compute_derivatives(
        predictor.compute_state(block),
        predictor.auxiliary,
        predictor.family.get_response(block),
        block.prior_weights,
        information,
    )
    assert curvature is not None
    return score[0], curvature.linear[0, 0]


def _sum_cross_products(
    predictor: LinearPredictor, covariates: Covariates, needs_gram: bool, block: MatrixBlock
) -> tuple[Array, GramParts | None]:
    working_weights = apply_weights(_compute_derivatives(predictor, block)[1], block.freq)
    products = block.multiply_transposed(covariates.compute_values(block) ** 2 * working_weights)
    return products, block.compute_gram(working_weights) if needs_gram else None


def _sum_scores(
    predictor: LinearPredictor,
    covariates: Covariates,
    projection: Array,
    cluster_counts: tuple[int, ...],
    block: MatrixBlock,
) -> _ScoreSums:
    score, working_weights = _compute_derivatives(predictor, block)
    squares, freq = covariates.compute_values(block) ** 2, block.fill_ones(block.freq)
    projected = squares - block.multiply(projection)
    scores, information = projected * score, projected**2 * working_weights
    cluster_totals = []
    for codes, cluster_count in zip(block.rows.clusters, cluster_counts):
        entries = (freq, codes[block.row_index], np.arange(block.row_count + 1))
        membership = sparse.csr_array(entries, shape=(block.row_count, cluster_count))
        cluster_totals.append(sparse.csr_array(np.vstack([scores, information])) @ membership)
    return _ScoreSums(
        scores @ freq,
        information @ freq,
        squares**2 @ (working_weights * freq),
        _sum_products(scores, information, block.freq),
        tuple(cluster_totals),
    )
