"""Factors as integer codes, and level counts that add up across partitions."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from glmkit._arrays import Array
from glmkit._data.conversion import convert_arrow_backed
from glmkit._data.text_normalization import merge_equivalent_strings, normalize_string
from glmkit._messages import format_suggestion, format_values
from glmkit.exceptions import DataError

type Level = Hashable  # a value of the caller's column

_MIN_BINCOUNT_ROWS = 1 << 16
_MAX_COPIED_LEVELS = 10_000


@dataclass(frozen=True)
class FactorCodes:
    """For each row, an index into `values`, or -1 where the value is missing."""

    codes: Array
    values: pd.Index
    has_declared_order: bool = False  # whether the caller chose the order of `values`, as in a categorical
    ordered: bool = False  # whether that order is an ordinal scale

    @classmethod
    def from_column(cls, column: pd.Series) -> FactorCodes:
        if isinstance(column.dtype, pd.ArrowDtype):
            column = convert_arrow_backed(column)
        if isinstance(column.dtype, pd.CategoricalDtype):
            codes, values = merge_equivalent_strings(column.array.codes, column.array.categories)
            return cls(codes, values, has_declared_order=True, ordered=bool(column.array.ordered))
        if column.dtype.kind == "b":
            if column.hasnans:
                codes = column.to_numpy(dtype=np.int8, na_value=-1)
            else:
                codes = column.to_numpy(dtype=bool).view(np.int8)
            return cls(codes, pd.Index([False, True]), has_declared_order=True)
        codes, values = merge_equivalent_strings(*_factorize(column))
        return cls(codes.astype(get_code_dtype(len(values))), values)

    def find_missing(self) -> Array | None:
        """The mask of missing rows, or None if there are none."""
        return self.codes < 0 if self.codes.min(initial=0) < 0 else None

    def count_levels(self, row_indices: Array | None, weights: Array | None = None) -> LevelCounts:
        """The total weight of each value in the rows `row_indices`, none of which may be missing."""
        totals = np.zeros(len(self.values))
        codes = self.codes if row_indices is None else self.codes[row_indices]
        weights = weights if row_indices is None or weights is None else weights[row_indices]
        block_size = max(_MIN_BINCOUNT_ROWS, 8 * len(totals))  # bincount copies its input to int64
        for start in range(0, len(codes), block_size):
            row_slice = slice(start, start + block_size)
            totals += np.bincount(codes[row_slice], None if weights is None else weights[row_slice], len(totals))
        is_present = totals > 0
        order = self.values if self.has_declared_order and is_present.any() else None
        values = self.values if is_present.all() else self.values[is_present]
        return LevelCounts(values, totals[is_present], order, self.ordered)

    def find_level_indices(self, levels: Sequence[Level] | pd.Index) -> Array:
        """The index in `levels` of each of `values`, or -1. The number 4 matches 4.0 and "4"."""
        if isinstance(levels, pd.Index):
            return _get_indexer(levels, self.values)
        values = self.values.tolist()
        index_by_level = {level: index for index, level in enumerate(levels)}
        indices = [index_by_level.get(value, -1) for value in values]
        if -1 in indices:
            index_by_text = {format_level(level): index for index, level in enumerate(levels)}
            indices = [
                index_by_text.get(format_level(value), -1) if index < 0 else index
                for index, value in zip(indices, values)
            ]
        return np.array(indices, dtype=np.intp)

    def recode(self, levels: Sequence[Level] | pd.Index) -> Array:
        """Codes into `levels`, with -1 for a value that is missing or is not among them."""
        indices = self.find_level_indices(levels)
        if np.array_equal(indices, np.arange(len(indices))):
            return self.codes
        return np.append(indices, -1).astype(get_code_dtype(len(levels)))[self.codes]

    def validate_levels(self, name: str, recoded: Array, levels: Sequence[Level]) -> None:
        """Raise DataError if `recoded`, the result of `recode(levels)`, lost a value that was not missing."""
        if recoded is self.codes or recoded.min(initial=0) >= 0:
            return
        unknown_values = self.values[np.unique(self.codes[(recoded < 0) & (self.codes >= 0)])].tolist()
        if unknown_values:
            raise DataError(
                f"{name!r} has a value that is not one of its levels: {format_values(unknown_values, 5)}. "
                f"{format_suggestion(unknown_values[0], levels, 'known levels')}"
            )


@dataclass(frozen=True)
class LevelCounts:
    """The values that occur, their total weights, and their declared order, if there is one."""

    values: pd.Index
    totals: Array
    order: pd.Index | None = None
    ordered: bool = False

    def __add__(self, other: LevelCounts) -> LevelCounts:
        if not len(self.values) or not len(other.values):
            return self if len(self.values) else other
        codes, values = self.values.append(other.values).factorize()
        totals = np.bincount(codes, np.concatenate([self.totals, other.totals]))
        ordered = self.ordered and other.ordered
        if self.order is None or other.order is None:
            return LevelCounts(values, totals, None, ordered)
        # A partition may have only some of the categories. An order is kept if the other is a subsequence of it.
        shorter, longer = sorted([self.order, other.order], key=len)
        if longer[longer.isin(shorter)].equals(shorter):
            return LevelCounts(values, totals, longer, ordered)
        return LevelCounts(values, totals, values[_argsort_levels(values.tolist())], ordered=False)

    def to_dict(self, max_count: int | None = None) -> dict[Level, float]:
        values = self.values if max_count is None or len(self.values) <= max_count else self.values[:max_count]
        return dict(zip(values.tolist(), self.totals[:max_count].tolist()))

    def get_sorted_levels(self, ignore_case: bool = False) -> tuple[Level, ...]:
        """The values that occur, in their declared order or else sorted."""
        values = self.values.tolist()
        if self.order is None:
            return tuple(values[index] for index in _argsort_levels(values, ignore_case))
        present_values = set(values)
        return tuple(level for level in self.order.tolist() if level in present_values)


def get_code_dtype(level_count: int) -> np.dtype:
    """The smallest signed integer dtype that holds the codes of `level_count` levels."""
    return np.min_scalar_type(-level_count - 1)


def _factorize(column: pd.Series) -> tuple[Array, pd.Index]:
    """`pd.factorize`, which for a Series of integers enters warnings.catch_warnings and is not thread-safe."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iu":
        codes, values = pd.factorize(column.to_numpy())
        return codes, pd.Index(values)
    return pd.factorize(column)


def _get_indexer(levels: pd.Index, values: pd.Index) -> Array:
    """`levels.get_indexer`, whose first call on strings enters warnings.catch_warnings and is not thread-safe."""
    if levels is values:
        return np.arange(len(values))
    # With many more levels than values, as in one partition, the hash table cached in `levels` is worth keeping.
    if isinstance(levels.dtype, pd.StringDtype) and len(levels) <= max(_MAX_COPIED_LEVELS, 2 * len(values)):
        dtype = np.dtype(object)
        levels, values = (pd.Index(index.to_numpy(dtype=dtype), dtype=dtype) for index in (levels, values))
    return levels.get_indexer(values)


def _argsort_levels(levels: list[Level], ignore_case: bool = False) -> list[int]:
    keys = [(level.casefold(), level) if ignore_case and isinstance(level, str) else level for level in levels]
    objects = np.fromiter(keys, object, len(keys))  # of types that need not be comparable
    try:
        return sorted(range(len(levels)), key=lambda index: objects[index])
    except TypeError:  # numbers mixed with strings
        return sorted(range(len(levels)), key=lambda index: str(levels[index]))


def format_level(level: Hashable) -> str:
    """A string that is equal for equivalent levels of different types."""
    if isinstance(level, pd.Timestamp) and level == level.normalize():
        return str(level.date())
    if not isinstance(level, float):
        return normalize_string(str(level))
    if level.is_integer():
        return str(int(level))
    # A float32 level such as 0.1 gains digits when it becomes a Python float.
    single_precision = np.float32(level)
    return str(single_precision if float(single_precision) == level else level)
