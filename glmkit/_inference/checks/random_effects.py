"""Checks of a mixed model: too few groups, a singular covariance, and the accuracy of Laplace's approximation."""

from dataclasses import replace

import numpy as np

from glmkit._inference.checks.findings import CheckResults, Finding
from glmkit._messages import format_count, format_values
from glmkit._model.model_with_data import ModelWithData
from glmkit._optimize.mixed.random_effects import RandomEffects, TermEstimates
from glmkit._optimize.solver import solve_problem
from glmkit.exceptions import GlmkitError

_MIN_GROUP_COUNT = 5
_QUADRATURE_POINTS = 25
_MAX_COEFFICIENT_CHANGE = 0.25  # in standard errors
_MAX_RELATIVE_SD_CHANGE, _NEGLIGIBLE_SD_CHANGE = 0.1, 0.1  # the latter on the scale of the link


def check_random_effects(model: ModelWithData) -> CheckResults:
    if (effects := model.solution.random_effects) is None:
        return {}
    groupings = [grouping for grouping in model.design.groupings if grouping.level_count < _MIN_GROUP_COUNT]
    singular_terms = [estimates for estimates in effects.get_term_estimates() if estimates.is_singular]
    return {
        "few groups": [_describe_few_groups(grouping.name, grouping.level_count) for grouping in groupings],
        "singular fit": [_describe_singular_term(model, estimates) for estimates in singular_terms],
    } | _check_laplace_approximation(model, effects)


def _describe_few_groups(name: str, level_count: int) -> Finding:
    description = (
        f"{name} has only {format_count(level_count, 'level')}, which is too few groups to estimate the variance "
        "between them reliably."
    )
    return Finding(name, level_count, description, "Fit it as a fixed factor, or collect more groups.")


def _describe_singular_term(model: ModelWithData, estimates: TermEstimates) -> Finding:
    design = estimates.term.design
    group = model.design.groupings[design.group_index].name
    if zero_names := [name for name, deviation in zip(design.column_names, estimates.deviations) if not deviation]:
        description = (
            f"In {design.name}, the variance of {format_values(zero_names)} is estimated as zero: the levels of "
            f"{group} differ in it no more than chance and the fixed effects would make them."
        )
        removed = design.name if len(zero_names) == len(design.column_names) else f"it from {design.name}"
        return Finding(group, 0.0, description, f"The fit is valid. Removing {removed} gives the same estimates.")
    correlations = estimates.correlations[np.triu_indices(len(design.column_names), 1)]
    extreme = correlations[np.abs(correlations).argmax()]
    description = f"In {design.name}, a correlation of the effects is estimated as {extreme:+.0f}."
    if abs(extreme) < 1:
        description = f"In {design.name}, one effect is perfectly correlated with a combination of the others."
    advice = "The data cannot support this covariance. Remove a slope, or write || to fix the correlations at 0."
    return Finding(group, extreme, description, advice)


def _check_laplace_approximation(model: ModelWithData, effects: RandomEffects) -> CheckResults:
    """Refit by adaptive quadrature, which is available for one scalar term."""
    estimates = effects.get_term_estimates()
    is_scalar = len(estimates) == 1 and len(estimates[0].deviations) == 1
    is_exact = model.family.is_least_squares or effects.quadrature_points > 1
    if is_exact or not is_scalar or estimates[0].is_singular:
        return {}
    try:
        solution = solve_problem(
            replace(model.problem, quadrature_points=_QUADRATURE_POINTS, needs_exact_hessian=False)
        )
    except GlmkitError:  # quadrature does not apply to this model
        return {}
    assert solution.random_effects is not None
    changes = np.nan_to_num(np.abs(solution.estimates - model.solution.estimates) / model.standard_errors)
    laplace_sd, quadrature_sd = (
        estimates[0].deviations[0],
        solution.random_effects.get_term_estimates()[0].deviations[0],
    )
    sd_change, unit = abs(quadrature_sd - laplace_sd), abs(estimates[0].term.whitening.item())
    is_sd_changed = sd_change > max(_MAX_RELATIVE_SD_CHANGE * laplace_sd, _NEGLIGIBLE_SD_CHANGE * unit)
    largest_change = changes.max(initial=0)
    if not (is_sd_changed or largest_change > _MAX_COEFFICIENT_CHANGE):
        return {"quadrature": []}
    design = estimates[0].term.design
    description = (
        f"Laplace's approximation is inaccurate for these data: quadrature moves the standard deviation in "
        f"{design.name} from {laplace_sd:.3g} to {quadrature_sd:.3g}, and the coefficients by up to "
        f"{largest_change:.2f} standard errors."
    )
    group = model.design.groupings[design.group_index].name
    advice = f"Refit with quadrature_points={_QUADRATURE_POINTS}."
    return {"quadrature": [Finding(group, largest_change, description, advice)]}
