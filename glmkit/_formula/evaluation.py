"""An expression's value on one table, as numeric columns or factor codes, with its missing and invalid rows."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pandas as pd

from glmkit._arrays import Array
from glmkit._data.columns import get_column_kind, normalize_dtype, to_numeric_array
from glmkit._data.factors import FactorCodes
from glmkit._data.tables import Table
from glmkit._data.text_validation import validate_text_labels
from glmkit._formula.call_sites import ROW_DEPENDENCE_MESSAGE, TransformState
from glmkit._formula.diagnostics import describe_invalid_values
from glmkit._formula.encoders import EncodingFunction
from glmkit._formula.expressions import Expression
from glmkit._formula.operands import ColumnPair, FactorSpecification, Value, get_values
from glmkit._messages import format_count
from glmkit.exceptions import DataError, FormulaError

_MAX_REPEATED_ROWS = 20_000_000  # to which freq is expanded for a summary such as x.mean()
_MAX_VALIDATED_LABELS = 20_000
_ROW_TOLERANCE = 1e-9  # relative, between a row evaluated alone and with the others


@dataclass(frozen=True)
class EvaluatedExpression:
    name: str
    columns: tuple[Array, ...] = ()
    factor_codes: FactorCodes | None = None
    factor_specification: FactorSpecification | None = None  # the coding that C() or a similar function requested
    missing: Array | None = None  # mask of the rows in which a column that it uses is missing
    invalid: Array | None = None  # mask of the other rows in which it is infinite or NaN
    invalid_message: str = ""  # the cause and remedy, with a field {rows} for their number

    def validate_finite(self, used: Array | None, is_column: bool) -> None:
        """Raise DataError if it is invalid in any of the rows at the indices `used`, or in any row for None."""
        if self.invalid is None:
            return
        if not (invalid_count := np.count_nonzero(self.invalid if used is None else self.invalid[used])):
            return
        rows = format_count(invalid_count, "row")
        if is_column:
            raise DataError(
                f"{self.name!r} is infinite in {rows}. Correct those values, or replace them with NaN to drop the rows."
            )
        raise DataError(f"{self.name} {self.invalid_message.format(rows=rows)}")


def combine_masks(*masks: Array | None) -> Array | None:
    """The union of boolean masks, where None is an empty mask."""
    present = [mask for mask in masks if mask is not None]
    return reduce(np.logical_or, present) if present else None


def evaluate_expression(
    expression: Expression, table: Table, training: TransformState | None = None, as_labels: bool = False
) -> EvaluatedExpression:
    """With `training`, the expression fits its state to these rows, and is tested for dependence between them."""
    if training is None or expression.is_column:
        return _evaluate_rows(expression, table, training, as_labels)
    _validate_compared_text(expression, table)
    has_vector = not expression.columns or any(map(pd.api.types.is_list_like, expression.namespace.values()))
    if expression.compiled.is_elementwise and not has_vector:
        return _evaluate_rows(expression, table, training, as_labels)
    if training.counts is not None and training.points is None and expression.columns:
        _fit_to_repeated_rows(expression, table, training.counts)
    value = _evaluate_rows(expression, table, training, as_labels)
    if not _is_row_independent(expression, table, value, as_labels):
        if training.points is not None:
            raise FormulaError(f"In {expression.name}: {ROW_DEPENDENCE_MESSAGE}.")
        if training.counts is not None and training.counts.max() > 1:
            raise FormulaError(
                f"The value of {expression.name} in one row depends on other rows, and cannot allow for freq. "
                "Compute it as a column first."
            )
        expression.is_row_independent = False
    return value


def _validate_compared_text(expression: Expression, table: Table) -> None:
    for index in expression.compiled.compared_indices - expression.compiled.factor_indices:
        name = expression.columns[index]
        if get_column_kind(column := table.get_column(name)) != "label":
            continue
        factor = FactorCodes.from_column(column.dropna())
        if not factor.has_declared_order:
            remedy = "If the values are labels as they stand, use a categorical dtype."
            validate_text_labels(name, factor.count_levels(None).to_dict(_MAX_VALIDATED_LABELS), remedy)


def _fit_to_repeated_rows(expression: Expression, table: Table, counts: Array) -> None:
    """Fit the summaries, which take no weights, to each row repeated `counts` times."""
    if counts.sum() > _MAX_REPEATED_ROWS:
        expression.evaluate(table, TransformState(counts))
        if expression.constants:
            raise DataError(f"{expression.name} needs the rows repeated, and there are too many. Use center().")
        return
    if _needs_all_levels(expression):
        expression.evaluate(table, TransformState(counts))
        expression.fitted = expression.copy_unfitted().fitted
    row_indices = np.repeat(np.arange(len(table)), counts.astype(int))
    expression.evaluate(table.take_rows(row_indices, expression.columns), TransformState(None))


def _needs_all_levels(expression: Expression) -> bool:
    """Whether it has encoders, which must also see the rows of zero weight."""
    return any(isinstance(function, EncodingFunction) for function in expression.namespace.values())


def _evaluate_rows(
    expression: Expression, table: Table, training: TransformState | None, as_labels: bool
) -> EvaluatedExpression:
    result = expression.evaluate(table, training)
    specification = replace(result, values=None) if isinstance(result, FactorSpecification) else None
    result = get_values(result)
    # Normalizing would convert nullable integers to floats, which cannot distinguish large IDs.
    is_integer_factor = (
        specification and isinstance(result, pd.Series) and pd.api.types.infer_dtype(result) == "integer"
    )
    keeps_dtype = expression.is_column or (is_integer_factor and len(result) == len(table))
    columns = [result] if keeps_dtype else _split_columns(expression.name, result, len(table))
    if len(columns) == 1 and (specification or as_labels or _holds_labels(columns[0])):
        factor_codes = _build_factor_codes(expression, table, pd.Series(columns[0], copy=False))
        value = EvaluatedExpression(expression.name, factor_codes=factor_codes, factor_specification=specification)
        return _classify_undefined_rows(expression, table, value, factor_codes.find_missing())
    if specification:
        raise FormulaError(f"In {expression.name}: a factor is made from one column.")
    value = EvaluatedExpression(expression.name, tuple(map(to_numeric_array, columns)))
    return _classify_undefined_rows(expression, table, value, combine_masks(*map(_find_non_finite, value.columns)))


def _holds_labels(column: pd.Series | Array) -> bool:
    return isinstance(column, pd.Series) and get_column_kind(column) in ("label", "bool")


def _classify_undefined_rows(
    expression: Expression, table: Table, value: EvaluatedExpression, undefined: Array | None
) -> EvaluatedExpression:
    """Divide the rows with no finite value or level into missing ones, which are dropped, and invalid ones."""
    missing = None
    passes_missing = expression.is_column or expression.compiled.handles_missing
    if undefined is not None and (passes_missing or expression.compiled.produces_missing):
        missing = undefined if value.factor_codes else combine_masks(*map(np.isnan, value.columns))
    if not passes_missing:
        inputs = map(table.get_column, expression.columns)
        missing = combine_masks(missing, *(column.isna().to_numpy() for column in inputs if column.hasnans))
    if undefined is None:
        return value if missing is None else replace(value, missing=missing)
    message = "" if expression.is_column else describe_invalid_values(expression.compiled)
    invalid = undefined if missing is None else undefined & ~missing
    return replace(value, missing=missing, invalid=invalid, invalid_message=message)


def _find_non_finite(values: Array) -> Array | None:
    if values.dtype.kind != "f":
        return None
    with np.errstate(all="ignore"):
        # A dot product is the fastest reduction that reads every value.
        if np.isfinite(values @ values if values.dtype == np.float64 else values.sum(dtype=float)):
            return None
    return ~np.isfinite(values)


def _split_columns(name: str, result: Value, row_count: int) -> list[pd.Series | Array]:
    if isinstance(result, ColumnPair):
        parts = [
            np.full(row_count, part) if np.isscalar(part) else part for part in (result.successes, result.failures)
        ]
        return [to_numeric_array(column) for part in parts for column in _split_columns(name, part, row_count)]
    if isinstance(result, pd.Series | pd.Categorical | pd.Index | list) and len(result) == row_count:
        return [normalize_dtype(result if isinstance(result, pd.Series) else pd.Series(result))]
    array = np.asarray(result) if isinstance(result, np.ndarray | pd.DataFrame) else np.empty(())
    if array.ndim not in (1, 2) or len(array) != row_count:
        raise FormulaError(f"{name} does not give one value for each of the {row_count:,} rows. Use a column in it.")
    return [normalize_dtype(pd.Series(array, copy=False))] if array.ndim == 1 else list(array.T)


def _build_factor_codes(expression: Expression, table: Table, column: pd.Series) -> FactorCodes:
    factor = FactorCodes.from_column(column)
    if factor.values.dtype.kind == "f" and not factor.has_declared_order:
        # Arithmetic is in floating point, but C(year // 10) should still have integer levels.
        has_integer_inputs = all(table.get_raw_column(name).dtype.kind in "iub" for name in expression.columns)
        is_integer_valued = has_integer_inputs and not expression.compiled.has_division
        if is_integer_valued and (factor.values % 1 == 0).all():
            return replace(factor, values=factor.values.astype(np.int64))
    return factor


def _is_row_independent(expression: Expression, table: Table, value: EvaluatedExpression, as_labels: bool) -> bool:
    """Whether a few test rows, each evaluated alone, have the values that they had in the whole table."""
    undefined = combine_masks(value.missing, value.invalid)
    defined_indices = np.arange(len(table)) if undefined is None else np.flatnonzero(~undefined)
    if not len(defined_indices) or not expression.columns:
        return bool(expression.columns)
    ranges = [float(np.ptp(column[defined_indices].astype(float))) for column in value.columns]
    for row_index in _select_test_rows(expression, table, value, defined_indices):
        try:
            row = _evaluate_rows(
                expression, table.take_rows(np.array([row_index]), expression.columns), None, as_labels
            )
        except DataError, FormulaError:
            return False
        if not _is_same_row(row, value, row_index, ranges):
            return False
    return True


def _select_test_rows(expression: Expression, table: Table, value: EvaluatedExpression, row_indices: Array) -> Array:
    """The first and last of `row_indices`, one between them, and those at the extremes of the inputs and result."""
    inputs = map(table.get_column, expression.columns)
    arrays = [to_numeric_array(column) for column in inputs if get_column_kind(column) != "label"]
    arrays += [value.factor_codes.codes] if value.factor_codes else value.columns[:2]
    positions = {0, len(row_indices) // 3, len(row_indices) - 1}
    positions |= {int(find_extreme(array[row_indices])) for array in arrays for find_extreme in (np.argmin, np.argmax)}
    return row_indices[sorted(positions)]


def _is_same_row(row: EvaluatedExpression, value: EvaluatedExpression, row_index: int, ranges: list[float]) -> bool:
    if value.factor_codes and row.factor_codes:
        code, expected_code = row.factor_codes.codes[0], value.factor_codes.codes[row_index]
        return bool(code >= 0 and row.factor_codes.values[code] == value.factor_codes.values[expected_code])
    return len(row.columns) == len(value.columns) and all(
        np.isclose(float(actual[0]), float(expected[row_index]), rtol=_ROW_TOLERANCE, atol=_ROW_TOLERANCE * extent)
        for actual, expected, extent in zip(row.columns, value.columns, ranges)
    )
