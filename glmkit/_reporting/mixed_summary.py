"""The lines of a summary that describe random effects."""

import numpy as np

from glmkit._inference.model_terms import has_smooths
from glmkit._messages import format_values
from glmkit._model.fitted_model import FittedModel
from glmkit._optimize.mixed.random_effects import RandomEffects, TermEstimates


def describe_groups(model: FittedModel) -> str:
    return "groups: " + ", ".join(f"{grouping.level_count:,} in {grouping.name}" for grouping in model.design.groupings)


def describe_estimation(model: FittedModel, effects: RandomEffects) -> str:
    if model.family.is_least_squares:
        return "REML" if effects.uses_reml or has_smooths(model) else "maximum likelihood"
    if effects.quadrature_points > 1:
        return f"adaptive Gauss-Hermite quadrature with {effects.quadrature_points} points"
    return "Laplace approximation"


def list_singular_terms(effects: RandomEffects) -> list[str]:
    """For each random term whose covariance is singular, the cause and a simpler term."""
    return [_describe_singular_term(estimates) for estimates in effects.get_term_estimates() if estimates.is_singular]


def _describe_singular_term(estimates: TermEstimates) -> str:
    name, columns = estimates.term.design.name, np.array(estimates.term.design.column_names)
    is_zero = estimates.deviations == 0
    if is_zero.all():
        return f"Singular fit: the variance of {name} is zero. Simplify the model by removing that term."
    if is_zero.any():
        return (
            f"Singular fit: the variance of {format_values(columns[is_zero])} in {name} is zero. Simplify the term by "
            "removing that effect."
        )
    cause = f"the effects in {name} are linearly dependent"
    if pairs := np.argwhere(np.triu(np.abs(estimates.correlations) == 1, 1)).tolist():
        first, second = columns[pairs[0]]
        cause = f"the correlation of {first} and {second} in {name} is {estimates.correlations[*pairs[0]]:+.0f}"
    return f"Singular fit: {cause}. Simplify the term: write || to omit its correlations, or remove a slope."
