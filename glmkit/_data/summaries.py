"""Summaries of a column that add up across partitions."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from glmkit._arrays import Array
from glmkit._data.columns import get_column_kind, to_numeric_array
from glmkit._data.factors import FactorCodes, LevelCounts
from glmkit._data.tables import Table

# A numeric column with no more distinct values than this has them counted.
MAX_COUNTED_VALUES = 12
_SCREENED_ROW_COUNT = 500  # the leading rows that rule out most columns with many distinct values
_INTEGER_ABSOLUTE_TOLERANCE = 1e-7
_INTEGER_RELATIVE_TOLERANCE = 1e-10


@dataclass(frozen=True)
class ColumnSummary:
    """The range and mean of numbers (days, for times), and the level counts of a factor or of few distinct numbers."""

    minimum: float = np.inf
    maximum: float = -np.inf
    total: float = 0.0
    count: float = 0.0
    level_counts: LevelCounts | None = None
    is_factor: bool = False

    @property
    def mean(self) -> float:
        return self.total / self.count

    def __add__(self, other: ColumnSummary) -> ColumnSummary:
        if not self.count or not other.count:
            return self if self.count else other
        level_counts = None
        if self.level_counts is not None and other.level_counts is not None:
            level_counts = self.level_counts + other.level_counts
            if not self.is_factor and len(level_counts.values) > MAX_COUNTED_VALUES:
                level_counts = None
        return ColumnSummary(
            min(self.minimum, other.minimum),
            max(self.maximum, other.maximum),
            self.total + other.total,
            self.count + other.count,
            level_counts,
            self.is_factor,
        )


def summarize_column(
    table: Table, name: str, row_indices: Array | None, freq: Array | None, as_factor: bool
) -> ColumnSummary:
    column = table.get_column(name)
    if as_factor or get_column_kind(column) in ("label", "bool"):
        factor = FactorCodes.from_column(table.get_raw_column(name) if get_column_kind(column) == "number" else column)
        if (missing := factor.find_missing()) is not None:
            row_indices = np.flatnonzero(~missing) if row_indices is None else row_indices[~missing[row_indices]]
        level_counts = factor.count_levels(row_indices, freq)
        return ColumnSummary(count=level_counts.totals.sum(), level_counts=level_counts, is_factor=True)
    values = to_numeric_array(column)
    selection = slice(None) if row_indices is None else row_indices
    values, weights = values[selection], None if freq is None else freq[selection]
    if not np.isfinite(values.sum(dtype=float)):
        finite = np.isfinite(values)
        values, weights = values[finite], None if weights is None else weights[finite]
    if not len(values):
        return ColumnSummary()
    value_counts = None
    if len(pd.unique(values[:_SCREENED_ROW_COUNT])) <= MAX_COUNTED_VALUES:
        value_counts = FactorCodes.from_column(pd.Series(values, copy=False)).count_levels(None, weights)
    return ColumnSummary(
        float(values.min()),
        float(values.max()),
        float(values.sum(dtype=float) if weights is None else values @ weights),
        len(values) if weights is None else float(weights.sum()),
        value_counts if value_counts is not None and len(value_counts.values) <= MAX_COUNTED_VALUES else None,
    )


@dataclass(frozen=True)
class ResponseSummary:
    """The statistics from which a family validates a response and computes start values."""

    minimum: float = np.inf
    maximum: float = -np.inf
    weight_sum: float = 0.0
    weighted_sum: float = 0.0
    non_integer_count: int = 0  # rows that are not integers
    weighted_non_integer_count: int = 0  # rows whose product with their weight is not an integer either

    def __add__(self, other: ResponseSummary) -> ResponseSummary:
        return ResponseSummary(
            min(self.minimum, other.minimum),
            max(self.maximum, other.maximum),
            self.weight_sum + other.weight_sum,
            self.weighted_sum + other.weighted_sum,
            self.non_integer_count + other.non_integer_count,
            self.weighted_non_integer_count + other.weighted_non_integer_count,
        )


def count_non_integers(values: Array) -> int:
    """The number of values that are not integers, beyond rounding error."""
    if values.dtype.kind != "f":
        return 0
    with np.errstate(invalid="ignore"):
        distances = np.abs(values - np.rint(values))
    if not (is_fractional := distances > _INTEGER_ABSOLUTE_TOLERANCE).any():
        return 0
    return int(np.count_nonzero(is_fractional & (distances > _INTEGER_RELATIVE_TOLERANCE * np.abs(values))))
