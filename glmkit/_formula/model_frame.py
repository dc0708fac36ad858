"""The model frame: every variable of a model evaluated on one table, with the indices of the rows in use."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Literal

import numpy as np

from glmkit._arrays import Array
from glmkit._data.columns import find_missing_rows, to_float_array
from glmkit._data.factors import FactorCodes
from glmkit._data.summaries import count_non_integers
from glmkit._data.tables import Table
from glmkit._formula.call_sites import PartitionPoints, TransformNotFitted, TransformState
from glmkit._formula.evaluation import EvaluatedExpression, combine_masks, evaluate_expression
from glmkit._formula.expressions import Expression
from glmkit._formula.formula import Formula
from glmkit._formula.grouping import evaluate_group
from glmkit._formula.row_subset import FALSE, UNKNOWN, Condition
from glmkit._messages import format_count
from glmkit.exceptions import DataError, FormulaError

type ResponseKind = Literal["number", "binary", "ordinal", "nominal"]

OFFSET_COLUMN = "(offset)"  # holds `offset=` when it is an array


@dataclass(frozen=True)
class ModelSpecification:
    """A formula, the kind of response that the family requires, and the columns of the per-row options."""

    formula: Formula
    response_kind: ResponseKind
    weights: str | None = None
    freq: str | None = None
    clusters: tuple[str, ...] = ()
    case_weights: str | None = None  # integer weights of a categorical response, which multiply `freq`
    subset: Condition | None = None
    offset_argument: Expression | None = None  # `offset=`, which is also the last term of `formula`

    @property
    def response(self) -> Expression:
        assert self.formula.response is not None
        return self.formula.response

    @property
    def subset_expressions(self) -> tuple[Expression, ...]:
        return () if self.subset is None else tuple(self.subset.iterate_expressions())

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of all columns that the fit reads."""
        options = (name for name in (self.weights, self.freq, self.case_weights, *self.clusters) if name is not None)
        subset = (name for expression in self.subset_expressions for name in expression.columns)
        variables = (*self.formula.variables, *self.formula.group_variables)
        return tuple(dict.fromkeys((*self.response.columns, *variables, *options, *subset)))


@dataclass(frozen=True)
class ModelFrame:
    """Every array but the two indices has the length of the table."""

    table_length: int
    response: EvaluatedExpression
    predictors: list[EvaluatedExpression]
    offset: Array | None
    y: Array | None  # None for a categorical response
    weights: Array | None
    trials: Array | None
    freq: Array | None
    clusters: tuple[FactorCodes, ...]
    complete_index: Array | None  # the rows in the subset that have no missing value; None for all
    used_index: Array | None  # the complete rows that have positive weight; None for all
    is_excluded: Array | None  # the rows outside the subset
    is_dropped: Array | None  # the other rows that have a missing value
    missing_counts: dict[str, int]
    groups: tuple[FactorCodes, ...]  # for each of Formula.group_expressions
    part_offsets: dict[str, Array]


def build_model_frame(
    specification: ModelSpecification, table: Table, fit_transforms: bool = False, points: PartitionPoints | None = None
) -> ModelFrame:
    """Evaluate the model's variables on `table`.

    With `fit_transforms`, stateful transforms are fitted to these rows. If `points` is given, they add to it and
    raise TransformNotFitted instead. As in R, they see the rows outside the subset too.
    """

    def create_state(counts: Array | None) -> TransformState | None:
        return TransformState(counts, points) if fit_transforms else None

    names = (specification.weights, specification.freq, specification.case_weights)
    weight_columns = {name: to_float_array(table.get_column(name), name) for name in names if name is not None}
    is_excluded = is_subset_unknown = None
    if specification.subset is not None:
        counts = None if specification.freq is None else np.nan_to_num(weight_columns[specification.freq], posinf=0)
        truth = specification.subset.evaluate(table, create_state(None if counts is None else counts.clip(0)))
        is_excluded, is_subset_unknown = truth == FALSE, truth == UNKNOWN
    weights, freq = _resolve_weights(specification, weight_columns, is_excluded)

    response = evaluate_expression(
        specification.response,
        table,
        create_state(_count_observations(weights, freq)),
        as_labels=specification.response_kind in ("ordinal", "nominal"),
    )
    y, trials = _resolve_response(response, specification.response_kind, is_excluded)
    if trials is not None:
        weights = trials if weights is None else weights * trials
    counts = _count_observations(weights, freq)
    formula = specification.formula
    expressions = (*formula.predictors, *formula.all_offsets)
    values = _evaluate_expressions(expressions, table, create_state(counts), evaluate_expression)
    groups = _evaluate_expressions(formula.group_expressions, table, create_state(counts), evaluate_group)
    clusters = tuple(FactorCodes.from_column(table.get_raw_column(name)) for name in specification.clusters)

    missing_masks = _collect_missing_masks(
        [
            *chain.from_iterable(
                _attribute_missing_rows(expression, value, table)
                for expression, value in zip(formula.expressions, (response, *values, *groups), strict=True)
            ),
            *((name, find_missing_rows(column)) for name, column in weight_columns.items()),
            *((name, codes.find_missing()) for name, codes in zip(specification.clusters, clusters)),
            ("(subset)", is_subset_unknown),
        ],
        is_excluded,
    )
    is_dropped = combine_masks(*missing_masks.values())
    is_incomplete = combine_masks(is_dropped, is_excluded)
    used_index = complete_index = None if is_incomplete is None else np.flatnonzero(~is_incomplete)
    if counts is not None and not counts.all():
        used_index = np.flatnonzero(counts if is_incomplete is None else (counts != 0) & ~is_incomplete)
    for expression, value in zip(formula.expressions, (response, *values, *groups)):
        value.validate_finite(used_index, expression.is_column)

    predictor_count = len(formula.predictors)
    offset, part_offsets = sum_offsets_by_part(formula, values[predictor_count:])
    return ModelFrame(
        table_length=len(table),
        response=response,
        predictors=values[:predictor_count],
        offset=offset,
        y=y,
        weights=weights,
        trials=trials,
        freq=freq,
        clusters=clusters,
        complete_index=complete_index,
        used_index=used_index,
        is_excluded=is_excluded,
        is_dropped=is_dropped,
        missing_counts={name: int(mask.sum()) for name, mask in missing_masks.items()},
        groups=tuple(value.factor_codes for value in groups if value.factor_codes is not None),
        part_offsets=part_offsets,
    )


def sum_offsets_by_part(formula: Formula, values: list[EvaluatedExpression]) -> tuple[Array | None, dict[str, Array]]:
    """Return the offset of the mean and those of the other parts, from the values of `formula.all_offsets`."""
    remaining = iter(values)
    offset = sum_offsets([next(remaining) for _ in formula.offsets])
    sums = {name: sum_offsets([next(remaining) for _ in part.offsets]) for name, part in formula.parts.items()}
    return offset, {name: total for name, total in sums.items() if total is not None}


def sum_offsets(offsets: list[EvaluatedExpression]) -> Array | None:
    for offset in offsets:
        if len(offset.columns) != 1:
            raise FormulaError(f"{offset.name} must be one numeric column.")
    return sum((offset.columns[0] for offset in offsets[1:]), offsets[0].columns[0]) if offsets else None


def _evaluate_expressions(
    expressions: tuple[Expression, ...],
    table: Table,
    state: TransformState | None,
    evaluate: Callable[[Expression, Table, TransformState | None], EvaluatedExpression],
) -> list[EvaluatedExpression]:
    values = []
    for expression in expressions:
        with suppress(TransformNotFitted):  # the other transforms collect their points in the same pass
            values.append(evaluate(expression, table, state))
    if len(values) < len(expressions):
        raise TransformNotFitted
    return values


def _attribute_missing_rows(
    expression: Expression, value: EvaluatedExpression, table: Table
) -> list[tuple[str, Array | None]]:
    """Name the columns that caused the missing rows of `value`, or else the expression."""
    if value.missing is None or expression.is_column:
        return [(value.name, value.missing)]
    masks = [(name, table.get_column(name).isna().to_numpy() & value.missing) for name in expression.columns]
    unexplained = value.missing & ~np.logical_or.reduce([mask for _, mask in masks])
    return [(name, mask) for name, mask in [*masks, (value.name, unexplained)] if mask.any()]


def _collect_missing_masks(named_masks: list[tuple[str, Array | None]], is_excluded: Array | None) -> dict[str, Array]:
    """Merge the masks by name, and restrict them to the subset."""
    masks: dict[str, Array] = {}
    for name, mask in named_masks:
        if mask is not None:
            masks[name] = masks[name] | mask if name in masks else mask
    if is_excluded is None:
        return masks
    return {name: selected for name, mask in masks.items() if (selected := mask & ~is_excluded).any()}


def _resolve_weights(
    specification: ModelSpecification, columns: dict[str, Array], is_excluded: Array | None
) -> tuple[Array | None, Array | None]:
    """Return the validated prior weights and frequencies."""
    weights = freq = None
    if (name := specification.weights) is not None:
        weights = _validate_weights(columns[name], name, "weights", is_excluded)
    if (name := specification.freq) is not None:
        freq = np.rint(_validate_weights(columns[name], name, "freq", is_excluded))
        if (name := specification.case_weights) is not None:
            freq *= np.rint(_validate_weights(columns[name], name, "weights", is_excluded))
    return weights, freq


def _validate_weights(values: Array, name: str, option: str, is_excluded: Array | None) -> Array:
    """Return `values`, with zeros in place of any invalid value outside the subset."""
    label = option if name == f"({option})" else f"{option} ({name!r})"
    is_invalid = (values < 0) | (values == np.inf)
    if invalid_count := _count_in_subset(is_invalid, is_excluded):
        raise DataError(
            f"{label} is negative or infinite in {format_count(invalid_count, 'row')}. Both freq and weights must be "
            "zero or more: correct those rows, or set them to 0 to exclude them."
        )
    if option == "freq" and (count := count_non_integers(values if is_excluded is None else values[~is_excluded])):
        raise DataError(
            f"{label} counts observations, but is not a whole number in {format_count(count, 'row')}. "
            "Pass it as weights= instead."
        )
    return values if is_excluded is None else np.where(is_invalid, 0.0, values)


def _count_in_subset(mask: Array, is_excluded: Array | None) -> int:
    return int(np.count_nonzero(mask if is_excluded is None else mask & ~is_excluded))


def _count_observations(weights: Array | None, freq: Array | None) -> Array | None:
    """Return the number of observations in each row, which is 0 if its weight is 0. None means 1 in every row."""
    counts = None if freq is None else np.nan_to_num(freq)
    if weights is None or weights.all():
        return counts
    return np.where(weights == 0, 0.0, 1.0 if counts is None else counts)


def _resolve_response(
    value: EvaluatedExpression, kind: ResponseKind, is_excluded: Array | None
) -> tuple[Array | None, Array | None]:
    """Return the numeric response and, if it was given as successes and failures, the trials."""
    if len(value.columns) == 2 and kind == "binary":
        successes, failures = (column.astype(float) for column in value.columns)
        for label, column in (("successes", successes), ("failures", failures)):
            if negative_count := _count_in_subset(column < 0, is_excluded):
                raise DataError(
                    f"In {value.name}, the {label} are negative in {format_count(negative_count, 'row')}, down to "
                    f"{np.nanmin(column):g}. A binomial response is cbind(successes, failures), each zero or more."
                )
        trials = successes + failures
        with np.errstate(invalid="ignore", divide="ignore"):
            return successes / trials, trials
    if len(value.columns) > 1 or (value.factor_codes is None and not value.columns):
        raise DataError(
            f"The response {value.name} has {len(value.columns)} columns. Give one, or use "
            'family="binomial" for successes and failures.'
        )
    return (value.columns[0] if value.columns else None), None
