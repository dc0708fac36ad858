"""Converts Polars and Arrow columns to pandas through narwhals. Polars input never needs pyarrow."""

from collections import Counter

import numpy as np
import pandas as pd
lazy import narwhals as nw
lazy import pyarrow as pa


def get_library_name(data: object) -> str:
    """The top-level package that defines the type of `data`."""
    return type(data).__module__.partition(".")[0]


class ForeignFrame:
    """A snapshot of a Polars or Arrow table, whose columns are converted one at a time."""

    def __init__(self, native: object) -> None:
        """Raise TypeError if `native` is not a table in memory."""
        self._pandas_category_counts: dict[str, int] = {}
        if get_library_name(native) == "pyarrow" and isinstance(native, pa.Table | pa.RecordBatch):
            table = pa.table(native)
            self.columns: list[str] = table.column_names
            self._pandas_category_counts = _get_pandas_category_counts(table)
            name_counts = Counter(self.columns)  # narwhals rejects repeated names, even of unused columns
            self._frame = nw.from_native(table.select([name for name in name_counts if name_counts[name] == 1]))
        else:
            self._frame = nw.from_native(native, eager_only=True).clone()
            self.columns = self._frame.columns

    def __len__(self) -> int:
        return len(self._frame)

    def __getitem__(self, name: str) -> pd.Series:
        series = self._frame.get_column(name)
        was_pandas_categorical = (
            name in self._pandas_category_counts
            and series.dtype == nw.Categorical
            and len(_get_categories(series)) == self._pandas_category_counts[name]
        )
        return (_convert_categorical(series) if was_pandas_categorical else _convert_series(series)).rename(name)


def _get_pandas_category_counts(table: pa.Table) -> dict[str, int]:
    """The number of categories of each column that the schema records as a pandas categorical."""
    columns = (table.schema.pandas_metadata or {}).get("columns", [])
    return {
        column["field_name"]: column["metadata"]["num_categories"]
        for column in columns
        if column["pandas_type"] == "categorical"
    }


def convert_foreign_array[T](values: T) -> T | pd.Series:
    """A Polars Series or an Arrow array as a pandas Series. Any other value is returned unchanged."""
    library = get_library_name(values)
    if library not in ("polars", "pyarrow"):
        return values
    native = pa.chunked_array([values]) if library == "pyarrow" and isinstance(values, pa.Array) else values
    series = nw.from_native(native, series_only=True, pass_through=True)
    return _convert_series(series) if isinstance(series, nw.Series) else values


def convert_arrow_backed(column: pd.Series) -> pd.Series:
    """A pandas column of an ArrowDtype, converted like a column of an Arrow table."""
    return convert_foreign_array(column.array.__arrow_array__()).set_axis(column.index).rename(column.name)


def _convert_series(series: nw.Series) -> pd.Series:
    dtype = series.dtype
    if dtype.is_integer():
        return _convert_integers(series)
    if nw.is_ordered_categorical(series):
        return _convert_categorical(series).cat.as_ordered()
    if dtype == nw.Categorical:
        # The dictionary is in order of appearance, which must not decide the reference level.
        decoded = _decode_dictionary(series)
        return decoded if decoded.dtype.kind == "O" else decoded.astype("category")
    if dtype.is_nested() or dtype == nw.Unknown:
        return pd.Series(series.to_list(), dtype=object)
    if dtype == nw.String and series.implementation.is_pyarrow():
        return series.to_native().to_pandas()  # creates no Python strings
    column = pd.Series(series.to_numpy(), copy=False)
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        return column.dt.tz_localize("UTC").dt.tz_convert(dtype.time_zone)
    return column


def _convert_integers(series: nw.Series) -> pd.Series:
    """Integers without a cast to float, which would merge large identifiers."""
    if series.dtype in (nw.Int128, nw.UInt128):
        limits = np.iinfo(np.int64)
        if (series.min() or 0) < limits.min or (series.max() or 0) > limits.max:
            return pd.Series(series.to_list(), dtype=object)
        series = series.cast(nw.Int64)
    if not series.null_count():
        return pd.Series(series.to_numpy(), copy=False)
    return pd.Series(pd.arrays.IntegerArray(series.fill_null(0).to_numpy(), series.is_null().to_numpy()))


def _convert_categorical(series: nw.Series) -> pd.Series:
    """A pandas categorical with the categories of `series`, in their order."""
    if isinstance(series.dtype, nw.Enum):
        categories = list(series.dtype.categories)
        codes = series.replace_strict(categories, range(len(categories)), return_dtype=nw.Int32).fill_null(-1)
        return pd.Series(pd.Categorical.from_codes(codes.to_numpy(), categories))
    levels = _get_categories(series)
    return pd.Series(pd.Categorical.from_codes(levels.get_indexer(_decode_dictionary(series)), levels))


def _get_categories(series: nw.Series) -> pd.Index:
    """The distinct values in the dictionaries of an Arrow column's chunks."""
    native = series.to_native()
    dictionaries = pa.chunked_array([chunk.dictionary for chunk in native.chunks], native.type.value_type)
    return pd.Index(convert_foreign_array(dictionaries).dropna().unique())


def _decode_dictionary(series: nw.Series) -> pd.Series:
    """The value of each row. Arrow's own `to_numpy` replaces the nulls of a dictionary with other values."""
    native = series.to_native()
    if series.implementation.is_pyarrow():
        return convert_foreign_array(native.cast(native.type.value_type))
    return _convert_series(series.cast(nw.String))
