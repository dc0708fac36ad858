"""Takes the caller's data, from any supported library, in a form that later edits do not reach."""

from collections.abc import Mapping, Sized

import pandas as pd

from glmkit._data.conversion import ForeignFrame, convert_foreign_array
from glmkit.exceptions import DataError

MAX_GENERATED_ROWS = 10_000_000


def take_snapshot(data: object) -> pd.DataFrame | ForeignFrame:
    if isinstance(data, pd.DataFrame):
        return data.copy(deep=False)  # copy-on-write isolates it from later edits
    if isinstance(data, pd.Series):
        return data.to_frame().T.infer_objects()  # one row of a frame
    if isinstance(data, Mapping):
        return _build_frame(data)
    try:
        return ForeignFrame(data)
    except TypeError:
        advice = " Call .collect() on it first." if hasattr(data, "collect") else ""
        raise DataError(
            "The data must be a pandas, Polars or Dask DataFrame, an Arrow table or a dict of columns, "
            f"not {type(data).__name__}.{advice}"
        ) from None


def count_values(values: Sized) -> int:
    """`len`, which overflows for a range of more than 2**63 values."""
    if isinstance(values, range):
        return (values[-1] - values[0]) // values.step + 1 if values else 0
    return len(values)


def _build_frame(mapping: Mapping[object, object]) -> pd.DataFrame:
    columns = {}
    for name, values in mapping.items():
        converted = convert_foreign_array(values)
        columns[name] = values if converted is values else pd.Series(converted).array  # no index to align on
    lengths = {
        name: count_values(values)
        for name, values in columns.items()
        if isinstance(values, Sized) and pd.api.types.is_list_like(values)
    }
    # A range takes no memory until it is a column, so only stored columns justify more rows than the limit.
    stored_lengths = [length for name, length in lengths.items() if not isinstance(columns[name], range)]
    for name, length in lengths.items():
        if length > max([MAX_GENERATED_ROWS, *stored_lengths]):
            raise DataError(
                f"{name!r} is a range of {length:,} values, and the limit is {MAX_GENERATED_ROWS:,}. "
                "Use a shorter range or a larger step."
            )
    has_rows = any(map(pd.api.types.is_list_like, columns.values()))
    try:
        return pd.DataFrame(columns, index=None if has_rows else [0], copy=True)
    except (ValueError, TypeError) as error:
        raise DataError(
            f"The columns do not form a table ({error}). Their lengths are {lengths}. Give each one value "
            "for each row, or use gk.expand_grid for every combination."
        ) from None
