"""What a column holds, whatever its dtype: numbers, times or labels."""

import datetime
from decimal import Decimal
from numbers import Real
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api.extensions import ExtensionArray, ExtensionDtype
from pandas.io.stata import StataMissingValue

from glmkit._arrays import Array
from glmkit._data.conversion import convert_arrow_backed
from glmkit._data.text_normalization import normalize_text
from glmkit._data.text_validation import describe_non_numeric_values
from glmkit._messages import format_values
from glmkit.exceptions import DataError

type ColumnKind = Literal["number", "date", "duration", "bool", "label"]
type ColumnDtype = np.dtype | ExtensionDtype
type ColumnValues = ArrayLike | ExtensionArray | pd.Series | pd.Index

_KINDS: dict[str, ColumnKind] = {**dict.fromkeys("iuf", "number"), "M": "date", "m": "duration", "b": "bool"}
_ONE_DAY = pd.Timedelta(days=1).as_unit("s")
_MICROSECONDS_PER_DAY = 86_400e6
_MAX_INSPECTED_ROWS = 100_000


def mask_stata_missing(column: pd.Series) -> pd.Series:
    """The column with None for the missing codes (., .a, ...) that `read_stata(convert_missing=True)` leaves."""
    if column.dtype != object or not len(column) or isinstance(column.iloc[0], str):
        return column
    if StataMissingValue not in set(map(type, column.to_numpy())):
        return column
    return column.where([not isinstance(value, StataMissingValue) for value in column.to_numpy()], None)


def normalize_dtype(column: pd.Series) -> pd.Series:
    """The same values in the simplest dtype that holds them. A column of a NumPy dtype is not copied."""
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in _KINDS:
        return column
    if isinstance(dtype, pd.StringDtype | pd.DatetimeTZDtype):
        return column
    if isinstance(dtype, pd.CategoricalDtype):
        return normalize_text(column)
    if isinstance(dtype, pd.SparseDtype):
        return normalize_dtype(column.sparse.to_dense())
    if isinstance(dtype, pd.PeriodDtype):
        return column.dt.start_time
    if dtype.kind == "c":
        raise DataError(f"{column.name!r} holds complex numbers. Use its real part or its modulus.")
    if dtype.kind in "iufb":
        if not column.hasnans:
            return column.astype(dtype.numpy_dtype)
        if dtype.kind == "b":
            return column.astype("boolean")
        return build_series_like(column, column.to_numpy(dtype=float, na_value=np.nan))
    if isinstance(dtype, pd.ArrowDtype):
        return normalize_dtype(convert_arrow_backed(column))
    return _normalize_objects(column.astype(object))


def _normalize_objects(column: pd.Series) -> pd.Series:
    if pd.api.types.infer_dtype(column, skipna=True) == "string":
        return column
    is_present = column.notna()
    value_types = set(map(type, column[is_present]))

    def has_only(*classes: type) -> bool:
        return all(issubclass(value_type, classes) for value_type in value_types)

    if value_types and has_only(bool, np.bool_):
        return normalize_dtype(column.where(is_present, None).astype("boolean"))
    if value_types and has_only(datetime.timedelta, np.timedelta64):
        return pd.to_timedelta(column)
    if has_only(Real, Decimal, np.bool_):
        return column.where(is_present, np.nan).astype(float)
    if has_only(datetime.date, np.datetime64):
        has_time_zone = any(getattr(value, "tzinfo", None) for value in column[is_present])
        return pd.to_datetime(column, utc=has_time_zone)
    if has_only(datetime.time):
        return pd.to_timedelta(column.map(lambda time: time.replace(tzinfo=None).isoformat(), na_action="ignore"))
    if any(value_type.__hash__ is None for value_type in value_types):
        raise DataError(f"{column.name!r} holds lists or other containers. Give each cell one value.")
    return column


def build_series_like(column: pd.Series, values: ColumnValues) -> pd.Series:
    return pd.Series(values, index=column.index, name=column.name, copy=False)


def get_column_kind(column: pd.Series) -> ColumnKind:
    """The kind of a column whose dtype is normalized."""
    return _KINDS.get(column.dtype.kind, "label")


def to_numeric_array(values: ColumnValues, name: str | None = None) -> Array:
    """A numeric array, not copied if it is one already. Dates and durations are counted in days."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "iufb":
        return values
    column = normalize_dtype(values if isinstance(values, pd.Series) else pd.Series(values))
    kind = get_column_kind(column)
    if kind == "date":
        epoch = pd.Timestamp(0, unit="s", tz=column.dt.tz and "UTC")
        return ((column - epoch) / _ONE_DAY).to_numpy()
    if kind == "duration":
        return (column / _ONE_DAY).to_numpy()
    if kind != "label":
        is_numpy_dtype = isinstance(column.dtype, np.dtype)
        return column.to_numpy() if is_numpy_dtype else column.to_numpy(dtype=float, na_value=np.nan)
    if isinstance(column.dtype, pd.CategoricalDtype):
        categories = normalize_dtype(pd.Series(column.cat.categories))
        if get_column_kind(categories) != "label":
            return np.append(to_numeric_array(categories), np.nan)[column.cat.codes]
    if column.isna().all():
        return np.full(len(column), np.nan)
    name = name or str(column.name)
    labels = list(column.dropna().head(_MAX_INSPECTED_ROWS).unique())
    raise DataError(f"{name!r} must hold numbers, but holds text. {describe_non_numeric_values(name, labels)}")


def to_float_array(values: ColumnValues, name: str | None = None) -> Array:
    return to_numeric_array(values, name).astype(float, copy=False)


def convert_from_days(days: ColumnValues, dtype: ColumnDtype) -> pd.DatetimeIndex | pd.TimedeltaIndex:
    """The inverse of `to_numeric_array` for a `dtype` of dates or durations."""
    durations = pd.to_timedelta(np.round(np.asarray(days, dtype=float) * _MICROSECONDS_PER_DAY).astype("m8[us]"))
    if dtype.kind == "m":
        return durations
    time_zone = getattr(dtype, "tz", None)
    dates = pd.Timestamp(0, unit="s") + durations
    return dates.tz_localize("UTC").tz_convert(time_zone) if time_zone else dates


def find_missing_rows(values: Array) -> Array | None:
    """The mask of NaN values, or None if there are none."""
    if values.dtype.kind != "f" or not np.isnan(values.min(initial=0)):
        return None
    return np.isnan(values)


def cast_column(column: pd.Series, dtype: ColumnDtype) -> pd.Series:
    """A normalized column of new data, cast to the kind of the training column's `dtype`."""
    expected_kind, actual_kind = _KINDS.get(dtype.kind, "label"), get_column_kind(column)
    name = str(column.name)
    if expected_kind == "label":
        return column
    if expected_kind in ("number", "bool"):
        if actual_kind in ("date", "duration"):
            raise DataError(f"{name!r} held numbers in fitting, but holds {actual_kind}s here. Pass numbers.")
        return build_series_like(column, to_numeric_array(column)) if actual_kind == "label" else column
    if actual_kind == "number":
        return build_series_like(column, convert_from_days(column, dtype))
    try:
        if expected_kind == "duration":
            return pd.to_timedelta(column)
        dates = column if actual_kind == "date" else pd.to_datetime(column.astype(object), format="ISO8601")
    except ValueError, TypeError:
        examples = format_values(column.dropna().head(3))
        raise DataError(
            f"{name!r} held {expected_kind}s in fitting, but holds {examples} here. Pass {expected_kind}s."
        ) from None
    time_zone = getattr(dtype, "tz", None)
    return dates.dt.tz_convert(time_zone) if dates.dt.tz else dates.dt.tz_localize(time_zone)
