"""Validates and orders the levels of categorical predictors and responses."""

import numpy as np
import pandas as pd

from glmkit._data.factors import FactorCodes, Level, LevelCounts
from glmkit._data.summaries import count_non_integers
from glmkit._data.text_validation import describe_non_numeric_values, validate_text_labels
from glmkit._formula.contrasts import build_coefficient_limit_error
from glmkit._formula.expressions import Expression
from glmkit._formula.model_frame import ResponseKind
from glmkit._formula.operands import FactorSpecification
from glmkit._formula.term_algebra import MAX_COEFFICIENT_COUNT
from glmkit._messages import format_suggestion, format_values
from glmkit.exceptions import DataError

MAX_OUTCOME_COUNT = 200
_MAX_VALIDATED_LABELS = 20_000
_MAX_DESCRIBED_LABELS = 2000

type Levels = tuple[Level, ...]


def validate_level_count(expression: Expression, counts: LevelCounts, factor: FactorSpecification | None) -> None:
    if len(counts.values) > MAX_COEFFICIENT_COUNT:
        _validate_text_column(expression, counts, factor)
        raise build_coefficient_limit_error(expression.name, len(counts.values))


def resolve_predictor_levels(expression: Expression, counts: LevelCounts, factor: FactorSpecification | None) -> Levels:
    """Return the levels of a predictor, with the reference level first."""
    validate_level_count(expression, counts, factor)
    levels = _order_levels(expression, counts, factor)
    if len(levels) < 2:
        raise DataError(
            f"{expression.name} has only one level, {format_values(levels)}, in the rows that are fitted, so its "
            "effect cannot be estimated. Remove it from the formula."
        )
    return levels


def resolve_outcomes(
    response: Expression, kind: ResponseKind, counts: LevelCounts, factor: FactorSpecification | None
) -> Levels:
    """Return the levels of a categorical response, in the order in which the family interprets them."""
    name = response.name
    is_boolean = counts.values.dtype.kind == "b"
    is_numeric = counts.values.dtype.kind in "iuf" and counts.order is None
    has_explicit_levels = factor is not None and factor.levels is not None
    is_reordered = has_explicit_levels or (factor is not None and factor.reference is not None)
    if is_boolean and kind in ("number", "binary") and not is_reordered:
        return (False, True)
    if kind == "number":
        _validate_text_column(response, counts, factor)
        raise _build_non_numeric_error(name, counts)
    if is_numeric and factor is None and kind != "binary" and count_non_integers(counts.values.to_numpy()):
        raise DataError(
            f"The response {name!r} has fractions, from {counts.values.min():g} to {counts.values.max():g}, and this "
            'family needs categories. Use family="gaussian", or make it a categorical.'
        )
    if len(counts.values) > MAX_OUTCOME_COUNT:
        _validate_text_column(response, counts, factor)
        raise DataError(
            f"The response {name!r} has {len(counts.values):,} levels, and the limit is {MAX_OUTCOME_COUNT}. "
            "Merge levels, or use a family for a numeric response."
        )
    levels = _order_levels(response, counts, factor, ignore_case=kind == "binary")
    if kind == "binary" and len(levels) == 1 and counts.order is not None and len(counts.order) == 2:
        return tuple(counts.order.tolist())
    _validate_outcome_count(name, kind, levels)
    if kind == "ordinal" and not (counts.ordered or is_numeric or is_boolean or has_explicit_levels):
        raise DataError(
            f"The response {name!r} has no order, and an ordinal model needs one. Put its levels "
            f"({format_values(levels)}) in order: data[{name!r}] = pd.Categorical(data[{name!r}], "
            "categories=[lowest, ..., highest], ordered=True)."
        )
    return levels


def _validate_outcome_count(name: str, kind: ResponseKind, levels: Levels) -> None:
    if len(levels) < 2:
        raise DataError(
            f"The response {name!r} has only one level, {format_values(levels)}. A model needs two or more."
        )
    if kind == "binary" and len(levels) > 2:
        raise DataError(
            f"The response {name!r} has {len(levels)} levels ({format_values(levels)}), and a binomial one has two. "
            f'Use family="multinomial" or family="ordinal", or model one level: I({name} == {levels[-1]!r}).'
        )


def _build_non_numeric_error(name: str, counts: LevelCounts) -> DataError:
    labels = counts.values[:_MAX_DESCRIBED_LABELS].tolist()
    if counts.values.dtype.kind in "iuf":
        description = describe_non_numeric_values(name, labels)
    else:
        description = f"It holds {format_values(labels, 5)}."
    family = 'family="binomial"' if len(labels) <= 2 else 'family="multinomial" or family="ordinal"'
    return DataError(
        f"The response {name!r} holds labels, and this family needs numbers. {description} For labels, use {family}."
    )


def _validate_text_column(expression: Expression, counts: LevelCounts, factor: FactorSpecification | None) -> None:
    if factor is None and counts.order is None and counts.values.dtype.kind == "O" and expression.is_column:
        validate_text_labels(expression.columns[0], counts.to_dict(_MAX_VALIDATED_LABELS))


def _order_levels(
    expression: Expression, counts: LevelCounts, factor: FactorSpecification | None, ignore_case: bool = False
) -> Levels:
    _validate_text_column(expression, counts, factor)
    levels = counts.get_sorted_levels(ignore_case)
    if factor is not None and factor.levels is not None:
        observed = FactorCodes(np.arange(len(levels)), pd.Index(levels, dtype=object))
        indices = observed.recode(factor.levels)
        observed.validate_levels(expression.name, indices, factor.levels)
        levels = tuple(factor.levels[index] for index in np.sort(indices))
    if factor is not None and factor.reference is not None:
        (index,) = FactorCodes(np.zeros(1), pd.Index([factor.reference], dtype=object)).find_level_indices(levels)
        if index < 0:
            suggestion = format_suggestion(factor.reference, levels, "levels")
            raise DataError(f"In {expression.name}: {factor.reference!r} is not a level. {suggestion}")
        levels = (levels[index], *levels[:index], *levels[index + 1 :])
    return levels
