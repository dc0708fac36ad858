"""The interface of a table, and the table in memory, whose columns are converted on first use."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from copy import copy
from typing import Protocol

import numpy as np
import pandas as pd

from glmkit._arrays import Array
from glmkit._data.columns import ColumnDtype, mask_stata_missing, normalize_dtype
from glmkit._data.conversion import convert_foreign_array
from glmkit._data.conversion import get_library_name as get_library_name
from glmkit._data.snapshots import count_values, take_snapshot
from glmkit._messages import format_count, format_suggestion
from glmkit.exceptions import DataError, GlmkitError

type TableLike = object  # a pandas, Polars or Dask DataFrame, an Arrow table or a dict of columns


class AnyTable(Protocol):
    """Named columns, in memory or in Dask partitions. A table in memory is its own single partition."""

    is_lazy: bool
    column_names: list[str]  # what `.` expands to: no index levels, and no columns added by `with_column`
    column_labels: Mapping[str, object]  # the caller's label of each of `column_names`, which need not be a string
    partition_count: int
    pass_count: int  # passes over lazy data so far

    def __contains__(self, name: object) -> bool:
        """Whether `name` is a column, an added column or a named level of the index."""

    def get_dtype(self, name: str) -> ColumnDtype:
        """The normalized dtype of a column. It takes no pass over lazy data."""

    def get_row_count(self) -> int | None:
        """The number of rows, or None if counting them would take a pass."""

    def require_in_memory(self, error: GlmkitError) -> Table:
        """The table itself, for a call that needs all rows at once. A lazy table raises `error`."""

    def with_column(self, name: str, values: object, argument: str) -> AnyTable:
        """A table with one more column. `argument` names `values` in error messages."""

    def map_reduce[T](self, function: Callable[[Table], T], names: Iterable[str]) -> T:
        """The results of `function` on each partition, merged by `merge_results`. It reads the columns `names`."""

    def map_partitions(
        self, function: Callable[[Table], pd.DataFrame], names: Iterable[str] | None, example: Table | None = None
    ) -> pd.DataFrame:
        """The concatenated frames that `function` returns, as a Dask DataFrame if the table is lazy.

        `names` is None for all columns. A lazy table infers the result's dtypes from `function(example)`, where
        `example` defaults to a table with no rows.
        """


def describe_unknown_column(name: str, names: Iterable[str]) -> str:
    """The suggestion that ends a message about a `name` that is not among the column `names`."""
    names = list(names)
    advice = format_suggestion(name, names, "columns")
    if any(column != name and column.strip() == name for column in names):
        return f"{advice} To remove spaces around the names, set data.columns = data.columns.str.strip()."
    for separator in ";\t|,":
        if any(separator in column and name in column.replace('"', "").split(separator) for column in names):
            return f"{advice} The file seems to have been read with the wrong separator: try sep={separator!r}."
    if any(column.startswith(("Unnamed: ", "sep=")) for column in names[1:] or names):
        return f"{advice} If the file has lines above its header, read it with skiprows=."
    return advice


def require_columns(table: AnyTable, names: Iterable[str], description: str = "data") -> None:
    for name in names:
        if name not in table:
            suggestion = describe_unknown_column(name, table.column_names)
            raise DataError(f"The {description} have no column {name!r}. {suggestion}")


class Table:
    """An `AnyTable` in memory. Later edits to the caller's data do not reach it."""

    is_lazy = False
    partition_count = 1
    pass_count = 0

    def __init__(self, data: TableLike, partition_index: int | None = None, added_names: Collection[str] = ()) -> None:
        """`added_names` are columns of a partition that `with_column` added to the caller's Dask DataFrame."""
        self.partition_index = partition_index  # None unless this table is one partition of a lazy table
        self._source = take_snapshot(data)
        self._added_columns: dict[str, pd.Series] = {}
        self._raw_columns: dict[str, pd.Series] = {}
        self._normalized_columns: dict[str, pd.Series] = {}
        if isinstance(self._source, pd.DataFrame):
            self.index = self._source.index
            if added_names:
                self._added_columns = {name: self._source.pop(name) for name in added_names}
        else:
            self.index = pd.RangeIndex(len(self._source))
        labels = self._source.columns.tolist() if isinstance(self._source, pd.DataFrame) else self._source.columns
        self.column_names = [str(label) for label in labels]
        self.column_labels: Mapping[str, object] = dict(zip(self.column_names, labels))
        self._column_indices = {name: index for index, name in enumerate(self.column_names)}
        level_names = [None if label is None else str(label) for label in self.index.names]
        self._index_levels = {
            name: level
            for level, name in enumerate(level_names)
            if name is not None and name not in self.column_labels and level_names.count(name) == 1
        }
        self._repeated_names = {name for name, count in Counter(self.column_names).items() if count > 1}

    def __len__(self) -> int:
        return len(self.index)

    def __contains__(self, name: object) -> bool:
        return name in self.column_labels or name in self._added_columns or name in self._index_levels

    def get_raw_column(self, name: str) -> pd.Series:
        """A column in its own dtype, which keeps large integers exact beside missing values."""
        if name in self._added_columns:
            return self._added_columns[name]
        if name not in self._raw_columns:
            self._raw_columns[name] = mask_stata_missing(self._read_column(name))
        return self._raw_columns[name]

    def _read_column(self, name: str) -> pd.Series:
        require_columns(self, [name])
        if name in self._index_levels:
            return pd.Series(self.index.get_level_values(self._index_levels[name]), index=self.index, name=name)
        if name in self._repeated_names:
            raise DataError(f"The data have more than one column named {name!r}. Rename or drop one.")
        if isinstance(self._source, pd.DataFrame):
            # By position, because a lookup by label enters warnings.catch_warnings, which is not thread-safe.
            return self._source.iloc(axis=1)[self._column_indices[name]]
        return self._source[name]

    def get_column(self, name: str) -> pd.Series:
        """A column with its dtype normalized."""
        if name not in self._normalized_columns:
            self._normalized_columns[name] = normalize_dtype(self.get_raw_column(name))
        return self._normalized_columns[name]

    def get_dtype(self, name: str) -> ColumnDtype:
        return self.get_column(name).dtype

    def get_row_count(self) -> int:
        return len(self)

    def require_in_memory(self, error: GlmkitError) -> Table:
        return self

    def to_frame(self, names: Iterable[str] | None = None) -> pd.DataFrame:
        if names is None and isinstance(self._source, pd.DataFrame):
            return self._source.copy(deep=False)
        columns = {name: self.get_raw_column(name) for name in (self.column_names if names is None else names)}
        return pd.DataFrame(columns, index=self.index, copy=False)

    def is_index_level(self, name: str) -> bool:
        return name in self._index_levels

    def get_output_columns(self, names: Iterable[str]) -> dict[str, pd.Series]:
        """The raw columns, without the levels of the index, whose names would be ambiguous as columns too."""
        return {name: self.get_raw_column(name) for name in names if not self.is_index_level(name)}

    def take_rows(self, row_indices: Array, names: Iterable[str]) -> Table:
        return Table(self.to_frame(names).iloc[row_indices].reset_index(drop=True))

    def with_column(self, name: str, values: object, argument: str) -> Table:
        """A pandas Series is aligned on the index, and any other array by position."""
        if isinstance(values, pd.Series) and not values.index.equals(self.index):
            if not values.index.is_unique or not self.index.isin(values.index).all():
                raise DataError(
                    f"{argument} is a Series whose index does not match the data's. Give it the same index, "
                    "or pass .to_numpy() to match rows by position."
                )
            values = values.reindex(self.index)
        values = convert_foreign_array(values)
        shape = (count_values(values),) if isinstance(values, range) else np.shape(values)  # type: ignore[call-overload]
        if shape != (len(self),):
            size = format_count(shape[0], "value") if len(shape) == 1 else f"shape {shape}"
            raise DataError(
                f"{argument} has {size}, but the data have {format_count(len(self), 'row')}. "
                "Give a column's name, or one value for each row."
            )
        column = pd.Series(values, name=name, copy=True).set_axis(self.index)
        return self.with_series({name: mask_stata_missing(column)})

    def with_series(self, columns: Mapping[str, pd.Series]) -> Table:
        """A table with `columns` added or replaced. Each must have this table's index."""
        table = copy(self)
        table._added_columns = {**self._added_columns, **columns}
        table._normalized_columns = {
            name: column for name, column in self._normalized_columns.items() if name not in columns
        }
        return table

    def map_reduce[T](self, function: Callable[[Table], T], names: Iterable[str]) -> T:
        return function(self)

    def map_partitions(
        self, function: Callable[[Table], pd.DataFrame], names: Iterable[str] | None, example: Table | None = None
    ) -> pd.DataFrame:
        return function(self)
