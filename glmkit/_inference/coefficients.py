"""The table of coefficients, and the statistics of a fit."""

import numpy as np
import pandas as pd

from glmkit._arrays import Array
from glmkit._inference.coefficient_labels import build_reported_labels, get_reported_indices
from glmkit._inference.fit_statistics import compute_least_squares_statistics, compute_pseudo_r_squared
from glmkit._inference.model_terms import is_mixed
from glmkit._inference.profile import compute_profile_limits
from glmkit._inference.resampling import choose_bootstrap_kind, compute_percentile_limits, run_bootstrap
from glmkit._inference.result_tables import build_wald_columns, exponentiate_columns
from glmkit._inference.variance_partition import compute_variance_partition
from glmkit._messages import validate_choice
from glmkit._model.fitted_model import FittedModel
from glmkit._model.loaded_model import LoadedModel
from glmkit._model.model_with_data import ModelWithData, require_rows


def label_coefficients(model: FittedModel, values: Array) -> pd.Series | pd.DataFrame:
    """A Series by coefficient, or a frame of terms × outcomes if each outcome has its own coefficients."""
    outcomes = model.family.coefficient_outcomes
    if outcomes is None:
        return pd.Series(values[get_reported_indices(model)], build_reported_labels(model))
    return pd.DataFrame(values.reshape(len(outcomes), -1).T, model.design.column_names, list(outcomes), copy=True)


def compute_p_values(model: FittedModel) -> pd.Series | pd.DataFrame:
    columns = build_wald_columns(model.solution.estimates, model.standard_errors, model.coefficient_df, 0.95)
    return label_coefficients(model, columns["p_value"])


def build_covariance_table(model: FittedModel) -> pd.DataFrame:
    indices, labels = get_reported_indices(model), build_reported_labels(model)
    return pd.DataFrame(model.compute_coefficient_covariance()[np.ix_(indices, indices)], labels, labels)


def build_wald_coefficient_table(model: FittedModel) -> pd.DataFrame:
    return _build_labelled_table(model, _build_coefficient_columns(model))


def build_coefficient_table(
    model: FittedModel, exp: bool, ci: str, level: float, draw_count: int, seed: int | np.random.Generator | None
) -> pd.DataFrame:
    """Unless `ci` is "wald", `model` must have its training rows."""
    validate_choice("ci", ci, ("wald", "profile", "bootstrap"))
    columns = _build_coefficient_columns(model, level)
    if ci != "wald":
        assert isinstance(model, ModelWithData)
        if ci == "profile":
            lower, upper = compute_profile_limits(model, level)[:, get_reported_indices(model)]
        else:
            draws = run_bootstrap(model, draw_count, choose_bootstrap_kind(model), seed)
            lower, upper = compute_percentile_limits(draws, level)
        columns["conf_low"], columns["conf_high"] = lower, upper
    return _build_labelled_table(model, exponentiate_columns(columns) if exp else columns)


def _build_coefficient_columns(model: FittedModel, level: float = 0.95) -> dict[str, Array]:
    columns = build_wald_columns(model.solution.estimates, model.standard_errors, model.coefficient_df, level)
    indices = get_reported_indices(model)
    return {name: values[indices] for name, values in columns.items()}


def _build_labelled_table(model: FittedModel, columns: dict[str, Array]) -> pd.DataFrame:
    labels = build_reported_labels(model)
    names = {name: labels.get_level_values(name) for name in labels.names} if labels.nlevels > 1 else {"term": labels}
    return pd.DataFrame(names | columns)


def compute_aic(model: FittedModel) -> float:
    return compute_information_criterion(model, 2)


def compute_bic(model: FittedModel) -> float:
    return compute_information_criterion(model, np.log(model.nobs))


def compute_information_criterion(model: FittedModel, penalty_per_parameter: float) -> float:
    return float(penalty_per_parameter * model.estimated_parameter_count - 2 * model.loglik)


def build_statistics_series(model: FittedModel) -> pd.Series:
    family, statistics = model.family, model.statistics
    values = {
        "nobs": model.nobs,
        "dropped": model.dropped_count,
        "df_resid": model.df_resid,
        "deviance": statistics.deviance,
        **({} if is_mixed(model) else {"null_deviance": model.null_deviance}),
        "loglik": model.loglik,
        "aic": compute_aic(model),
        "bic": compute_bic(model),
        **({} if "dispersion" in family.parts else {"dispersion": model.dispersion}),
        "mse": statistics.mse,
        **collect_family_statistics(model),
    }
    if is_mixed(model):
        values |= (
            model.explained_variation
            if isinstance(model, LoadedModel)
            else compute_variance_partition(require_rows(model, "stats"))
        )
    elif family.is_least_squares:
        values |= compute_least_squares_statistics(model)
    elif family.is_discrete and family.has_likelihood:
        values["pseudo_r_squared"] = compute_pseudo_r_squared(model)
    return pd.Series(values, dtype=float)


def collect_family_statistics(model: FittedModel) -> dict[str, float]:
    """Any R² of a model without random effects, and the family's own parameters with their standard errors."""
    family, statistics = model.family, model.statistics
    values = {} if is_mixed(model) else family.compute_explained_variation(statistics.deviance, model.null_deviance)
    return values | family.get_auxiliary_statistics(
        model.auxiliary, model.covariance.matrix, statistics.shape_information
    )
