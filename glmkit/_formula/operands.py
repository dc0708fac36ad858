"""The values that expressions compute with, and the operators whose R meaning differs from Python's."""

import datetime
import operator
from collections.abc import Hashable
from dataclasses import dataclass
from functools import reduce
from numbers import Integral
from typing import Any, Literal

import numpy as np
import pandas as pd

from glmkit._data.columns import build_series_like, to_float_array
from glmkit.exceptions import FormulaError

# Whatever a part of a formula evaluates to: a Series, an array, a scalar, or an object of the caller's.
type Value = Any

_MAX_POWER_BITS = 1024
_MAX_REPEATED_LENGTH = 1_000_000
_TIME_TYPES = (datetime.date, datetime.timedelta, np.datetime64, np.timedelta64)


@dataclass(frozen=True)
class FactorSpecification:
    """Values that the formula declares to be a factor, and their requested coding."""

    values: Value
    contrast: Value = None
    levels: tuple[Hashable, ...] | None = None
    reference: Hashable = None


@dataclass(frozen=True)
class ColumnPair:
    """The value of `cbind(successes, failures)`."""

    successes: Value
    failures: Value


def get_values(value: Value) -> Value:
    """The values of a declared factor, or `value` itself."""
    return value.values if isinstance(value, FactorSpecification) else value


def to_series(value: Value) -> pd.Series:
    values = get_values(value)
    return values if isinstance(values, pd.Series) else pd.Series(values if np.ndim(values) else [values])


def to_operand(value: Value) -> Value:
    """A value in floating point, so that arithmetic cannot wrap or overflow."""
    value = get_values(value)
    if isinstance(value, pd.Series):
        return value if value.dtype == np.float64 else build_series_like(value, to_float_array(value))
    if isinstance(value, np.ndarray) and value.ndim:
        return to_float_array(value)
    return to_float_array([value])[0] if isinstance(value, _TIME_TYPES) else value


def to_boolean(value: Value) -> Value:
    return to_operand(value) != 0


def apply_logical_operator(name: Literal["and_", "or_"], *values: Value) -> Value:
    return reduce(getattr(operator, name), map(to_boolean, values))


def apply_bounded_operator(name: Literal["pow", "mul", "mod"], left: Value, right: Value) -> Value:
    """`**`, `*` or `%`, whose results on Python's integers, strings and lists can otherwise have any size."""
    first, second = (side.item() if isinstance(side, np.ndarray) and not side.ndim else side for side in (left, right))
    are_integers = isinstance(first, int) and isinstance(second, Integral)
    if name == "pow" and are_integers and abs(first) > 1 and (first.bit_length() - 1) * int(second) > _MAX_POWER_BITS:
        raise FormulaError("a power of two integers is too large for floating point")
    if name == "mod" and isinstance(first, str | bytes):
        raise FormulaError("% needs numbers, and its left operand is text")
    for sequence, count in ((first, second), (second, first)):
        is_repetition = isinstance(sequence, str | bytes | list | tuple) and isinstance(count, Integral)
        if name == "mul" and is_repetition and len(sequence) * int(count) > _MAX_REPEATED_LENGTH:
            raise FormulaError(f"* would repeat a list or text beyond {_MAX_REPEATED_LENGTH:,} elements. Use rep()")
    return getattr(operator, name)(left, right)


def is_member(value: Value, candidates: Value) -> Value:
    """R's `value %in% candidates`."""
    if np.ndim(value) == 0:
        return value in candidates
    return pd.Series(value).isin(candidates if pd.api.types.is_list_like(candidates) else [candidates])


def select_columns(matrix: Value, numbers: Value) -> Value:
    """R's `matrix[, numbers]`, in which columns count from 1 and negative numbers exclude them."""
    matrix, numbers = np.asarray(matrix), np.atleast_1d(numbers)
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    valid_numbers = np.arange(1, matrix.shape[1] + 1)
    is_numeric = numbers.dtype.kind in "iuf"
    if is_numeric and np.isin(numbers, valid_numbers).all():
        indices = numbers.astype(int) - 1
    elif is_numeric and np.isin(numbers, -valid_numbers).all():
        indices = np.flatnonzero(~np.isin(-valid_numbers, numbers))
    else:
        raise FormulaError(f"in [, j], j must be a column number from 1 to {matrix.shape[1]}, not {numbers.tolist()}")
    return matrix[:, indices[0]] if len(indices) == 1 else matrix[:, indices]
