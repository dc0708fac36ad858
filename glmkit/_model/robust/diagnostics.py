"""Explains which coefficients have no robust standard error, and why."""

import numpy as np

from glmkit._arrays import Array
from glmkit._messages import format_values
from glmkit._model.fitted_model import FittedModel
from glmkit._model.robust.sandwich import SandwichCovariance

_MAX_LISTED_COEFFICIENTS = 5


def describe_inestimable_errors(model: FittedModel) -> list[str]:
    """One message for each cause."""
    covariance = model.covariance
    if not isinstance(covariance, SandwichCovariance) or covariance.constant_df is not None:
        return []
    is_finite, is_estimable = (
        np.isfinite(model.solution.estimates),
        covariance.is_estimable(model.working_to_coefficients),
    )
    clusters, messages = format_values(model.design.specification.clusters), []
    if (is_inestimable := is_finite & ~is_estimable).any():
        if clusters:
            cause = (
                f"each depends on a parameter that a single cluster of {clusters} determines, so the variation "
                "between clusters does not measure its error. To test it, cluster at a lower level or merge its levels."
            )
        else:
            cause = (
                f"each depends on a row of leverage 1, whose residual is always 0 and gives {covariance.estimator} no "
                "variance. To test it, merge levels that have one row, or use vcov=None."
            )
        messages.append(f"{_describe_coefficients(model, is_inestimable)}: {cause}")
    is_negative = is_finite & is_estimable & np.isnan(model.standard_errors)
    if not covariance.is_semidefinite and is_negative.any():
        messages.append(
            f"{_describe_coefficients(model, is_negative)}: the multiway variance for the clusters {clusters} is "
            "negative, which can occur with few clusters. Cluster on one column."
        )
    return messages


def _describe_coefficients(model: FittedModel, is_selected: Array) -> str:
    design, names = model.design, dict.fromkeys(model.labels.get_level_values(-1)[is_selected])
    terms = dict.fromkeys(
        design.formula.get_term_name(subterm.term)
        for subterm in design.subterms
        if subterm.term and any(name in names for name in subterm.column_names)
    )
    suffix = f" (in the terms {format_values(terms)})" if terms.keys() - names.keys() else ""
    return f"The standard errors and tests of {format_values(names, _MAX_LISTED_COEFFICIENTS)}{suffix} are NaN"
