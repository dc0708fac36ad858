"""The warnings about estimates that are infinite."""

from collections.abc import Container

import numpy as np

from glmkit._messages import format_values
from glmkit._model.fitted_model import FittedModel
from glmkit._model.model_with_data import ModelWithData
from glmkit._model.smooth_separation import SMOOTH_SEPARATION_ADVICE, find_separating_smooths
from glmkit._optimize.solution import Solution
from glmkit.exceptions import emit_warning


def get_diverging_names(solution: Solution, parts: Container[str] | None = None) -> list[str]:
    """Return the names of the coefficients, in `parts` or in all, that separation leaves without a finite estimate."""
    _, labels, is_aliased = solution.coefficient_map
    indices = np.flatnonzero(~np.isfinite(solution.estimates) & ~is_aliased).tolist()
    if len(solution.family.parts) > 1:
        labels = list(zip(solution.layout.column_parts.tolist(), labels))
        indices = [index for index in indices if parts is None or solution.layout.column_parts[index] in parts]
    diverging = [labels[index] for index in indices]
    return [f"{label[1]} ({label[0]})" if isinstance(label, tuple) else str(label) for label in diverging]


def get_separated_names(model: FittedModel) -> list[str]:
    """As `get_diverging_names`, without the coefficients that `describe_limits` explains."""
    explained = _describe_part_limits(model)
    names = get_diverging_names(model.solution, [part for part in model.family.parts if part not in explained])
    direction = model.solution.direction
    if direction is not None and direction[model.parameter_layout.shape_slice].any():  # the intercept follows it
        return [name for name in names if name.removesuffix(" (mean)") != "Intercept"]
    return names


def describe_limits(model: FittedModel) -> list[str]:
    """A sentence for each limit of the fit at which the model reduces to a simpler one."""
    boundary = model.family.describe_boundary_estimate(model.auxiliary)
    return [*_describe_part_limits(model).values(), *([boundary] if boundary else [])]


def emit_fit_warnings(model: ModelWithData) -> None:
    separation = model.solution.separation
    if separation is not None and not separation.direction.any():
        emit_warning(
            "Some terms vary only among the rows whose response is 0, which say nothing about the positive amounts, "
            f"so these coefficients have no finite estimate: {format_values(get_separated_names(model))}. They and "
            "the predictions that depend on them are NaN. Merge those levels, or add the term to hurdle=."
        )
    elif separation is not None and (get_separated_names(model) or not describe_limits(model)):
        remedy = 'method="firth" gives finite estimates'
        if not model.family.supports_firth:
            remedy += " for the binomial and Poisson families; here, merge sparse levels or drop the term"
        elif not model.supports_firth:
            remedy = "For finite estimates, merge sparse levels or drop the term"
        limits = "The others, and the predictions, are limiting values, or NaN where the limit is undetermined."
        if not separation.cone.is_complete:
            limits = (
                "Too many rows are separated to find every limit: a coefficient is NaN unless its sign was proved, "
                "and predictions follow one of the solutions that fit equally well."
            )
        emit_warning(
            "Separation: the predictors fit some rows perfectly, so these coefficients have no finite estimate: "
            f"{format_values(get_separated_names(model))}. {limits} {remedy}."
        )
    for smooth in find_separating_smooths(model):
        emit_warning(f"Separation: {smooth.description} {SMOOTH_SEPARATION_ADVICE}")
    for message in describe_limits(model):
        emit_warning(message)


def _describe_part_limits(model: FittedModel) -> dict[str, str]:
    """By part, if its linear predictor diverges to one side only, at which the family has a simpler form."""
    descriptions = {}
    for part, (lower, upper) in zip(model.family.parts[1:], model.statistics.limit_fractions):
        if bool(lower) != bool(upper):
            rows = "every row" if lower + upper == 1 else f"{100 * (lower + upper):.3g}% of the rows"
            if description := model.family.describe_part_limit(part, 1 if upper else -1, rows):
                names = format_values(get_diverging_names(model.solution, [part]))
                descriptions[part] = f"{description} These coefficients have no finite estimate: {names}."
    return descriptions
