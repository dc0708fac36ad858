"""Unicode normalization, so that two encodings of one string are one level."""

import unicodedata

import numpy as np
import pandas as pd

from glmkit._arrays import Array

_MAX_LISTED_VALUES = 100  # with fewer, a Python loop is faster than pandas' string methods


def normalize_string[T](value: T) -> T | str:
    """A string in the composed form NFC. Any other value is returned unchanged."""
    return unicodedata.normalize("NFC", value) if isinstance(value, str) else value


def merge_equivalent_strings(codes: Array, values: pd.Index) -> tuple[Array, pd.Index]:
    """Codes and distinct values in NFC. The arguments themselves are returned if `values` is in NFC already."""
    if values.dtype.kind != "O" or isinstance(values, pd.MultiIndex | pd.IntervalIndex | pd.PeriodIndex):
        return codes, values
    if len(values) > _MAX_LISTED_VALUES and isinstance(values.dtype, pd.StringDtype) and values.str.isascii().all():
        return codes, values
    original = values.tolist()
    normalized = [normalize_string(value) for value in original]
    if normalized == original:
        return codes, values
    new_codes, new_values = pd.Index(normalized, dtype=values.dtype).factorize()
    return np.append(new_codes, -1).astype(codes.dtype)[codes], new_values


def normalize_text(column: pd.Series) -> pd.Series:
    """A column with its strings in NFC. It is not copied if they are in NFC already."""
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    if column.dtype.kind != "O":
        return column
    codes, values = (column.array.codes, column.array.categories) if is_categorical else pd.factorize(column)
    codes, new_values = merge_equivalent_strings(codes, values)
    if new_values is values:
        return column
    categorical = pd.Categorical.from_codes(codes, new_values, ordered=is_categorical and column.array.ordered)
    normalized = pd.Series(categorical, index=column.index, name=column.name)
    return normalized if is_categorical else normalized.astype(column.dtype)
