"""The formula functions that build a vector (`c`, `seq`, `rep`, `a:b`) or summarize one (`mean`, `quantile`)."""

import builtins
import math
from numbers import Real
from typing import Literal, get_args

import numpy as np
import pandas as pd

from glmkit._arrays import Array
from glmkit._data.columns import get_column_kind
from glmkit._formula.encoders import EncoderFitter
from glmkit._formula.factor_functions import build_interaction
from glmkit._formula.operands import FactorSpecification, Value, to_operand, to_series
from glmkit._formula.transforms import validate_integer
from glmkit.exceptions import FormulaError

MAX_VECTOR_LENGTH = 50_000_000
_STEP_TOLERANCE = 1e-10  # R's allowance for rounding when it counts the steps of a sequence
_QUARTILE_PROBABILITIES = (0, 0.25, 0.5, 0.75, 1)
type _QuantileMethod = Literal[  # NumPy's names for R's types 1 to 9
    "inverted_cdf",
    "averaged_inverted_cdf",
    "closest_observation",
    "interpolated_inverted_cdf",
    "hazen",
    "weibull",
    "linear",
    "median_unbiased",
    "normal_unbiased",
]
_QUANTILE_METHODS: tuple[_QuantileMethod, ...] = get_args(_QuantileMethod.__value__)


def concatenate_values(*values: Value) -> Value:
    """R's `c`: an array if every element is a number, so that arithmetic is elementwise, and otherwise a list."""
    elements = [element for value in values if value is not None for element in (value if np.ndim(value) else [value])]
    return np.array(elements) if all(isinstance(element, Real) for element in elements) else elements


def apply_colon_operator(fit_encoder: EncoderFitter, left: Value, right: Value) -> Value:
    """R's `left:right` inside a call: a sequence between two numbers, or the interaction of two factors."""
    if all(isinstance(side, Real) for side in (left, right)):
        return build_sequence(left, right)
    if all(isinstance(side, FactorSpecification) or _is_label_column(side) for side in (left, right)):
        return build_interaction(fit_encoder, left, right, sep=":", lex_order=True)
    raise FormulaError("inside a function, a:b needs two numbers or two factors. For a product, write a * b")


def _is_label_column(value: Value) -> bool:
    return isinstance(value, pd.Series) and get_column_kind(value) == "label"


def build_sequence(
    from_: Value = None,
    to: float | None = None,
    by: float | None = None,
    length_out: int | None = None,
    *,
    length: int | None = None,
    along_with: Value = None,
) -> Array:
    """R's `seq`. `length` is the usual abbreviation of `length.out`."""
    count = len(along_with) if along_with is not None else length if length_out is None else length_out
    if to is None and by is None and count is None:
        return build_index_sequence(from_) if np.ndim(from_) else build_sequence(1, from_)
    for name, value in (("from", from_), ("to", to), ("by", by)):
        if value is not None and not (isinstance(value, Real) and math.isfinite(value)):
            raise FormulaError(f"{name} must be one finite number, not {_describe_value(value)}")
    if count is None:
        start, stop = 1 if from_ is None else from_, 1 if to is None else to
        return _build_stepped_sequence(start, stop, (1 if stop >= start else -1) if by is None else by)
    count = validate_integer("length.out", count, 0, MAX_VECTOR_LENGTH)
    if from_ is not None and to is not None:
        if by is not None:
            raise FormulaError("seq takes at most three of from, to, by and length.out")
        return np.linspace(from_, to, count)
    steps = np.arange(count) * (1 if by is None else by)
    return (1 if from_ is None else from_) + steps if to is None else to - steps[::-1]


def _describe_value(value: Value) -> str:
    return "a column or vector" if np.ndim(value) else repr(value)


def _build_stepped_sequence(start: float, stop: float, step: float) -> Array:
    if start == stop:
        return np.array([start])
    if (stop - start) * step <= 0:
        raise FormulaError(f"by={step:g} does not lead from {start:g} to {stop:g}. Change its sign or size")
    count = np.floor((stop - start) / step + _STEP_TOLERANCE) + 1
    values = start + step * np.arange(validate_integer("the length of a sequence", count, 1, MAX_VECTOR_LENGTH))
    return values if values.dtype.kind == "i" else (np.minimum if step > 0 else np.maximum)(values, stop)


def build_index_sequence(x: Value) -> Array:
    """R's `seq_along`."""
    return np.arange(1, len(x) + 1)


def build_counting_sequence(length_out: int) -> Array:
    """R's `seq_len`."""
    return build_sequence(length_out=length_out)


def repeat_values(x: Value, times: Value = 1, *, each: int = 1, length_out: int | None = None) -> Array:
    """R's `rep`."""
    values, each = np.atleast_1d(x), validate_integer("each", each, 1, MAX_VECTOR_LENGTH)
    counts = [validate_integer("times", count, 0, MAX_VECTOR_LENGTH) for count in np.atleast_1d(times).tolist()]
    length = sum(counts) if np.ndim(times) else len(values) * each * counts[0]
    for size in (len(values) * each, length if length_out is None else length_out):
        length = validate_integer("the length of the result", size, 0, MAX_VECTOR_LENGTH)
    values = np.repeat(values, each)
    return np.repeat(values, counts) if np.ndim(times) and length_out is None else np.resize(values, length)


def compute_statistic(method: str, x: Value, *, na_rm: bool = True) -> float:
    """A method of Series, such as "mean". Missing values are skipped whatever `na_rm` is."""
    return getattr(pd.Series(to_operand(x)), method)()


def compute_extreme(function: np.ufunc, *values: Value, na_rm: bool = True) -> float:
    return function.reduce(np.concatenate([np.atleast_1d(to_operand(value)) for value in values]))


def compute_range(*values: Value, na_rm: bool = True) -> Value:
    """R's `range` of a column or vector, and Python's `range` of integers."""
    if not any(map(np.ndim, values)):
        return builtins.range(*values)
    return np.array([compute_extreme(np.fmin, *values), compute_extreme(np.fmax, *values)])


def compute_quantiles(
    x: Value, probs: Value = _QUARTILE_PROBABILITIES, na_rm: bool = True, names: bool = True, type: int = 7
) -> Value:
    method = _QUANTILE_METHODS[validate_integer("type", type, 1, len(_QUANTILE_METHODS)) - 1]
    probabilities = np.asarray(probs, dtype=float)
    if not ((probabilities >= 0) & (probabilities <= 1)).all():
        raise FormulaError(f"probs must be from 0 to 1, not {probabilities.tolist()}. Divide percentages by 100")
    return np.quantile(to_operand(to_series(x)).dropna().to_numpy(), probabilities, method=method)


def compute_interquartile_range(x: Value, na_rm: bool = True, type: int = 7) -> float:
    lower, upper = compute_quantiles(x, (0.25, 0.75), type=type)
    return upper - lower
