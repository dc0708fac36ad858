"""The arguments of `s()` that choose its basis."""

from dataclasses import dataclass
from math import prod

import numpy as np

from glmkit._formula.operands import Value
from glmkit._formula.transforms import validate_integer
from glmkit.exceptions import FormulaError

MAX_BASIS_SIZE = 500
_MIN_CURVE_SIZE, _MIN_SURFACE_SIZE = 3, 4
_DEFAULT_CURVE_SIZE, _DEFAULT_SURFACE_SIZE, _DEFAULT_MARGIN_SIZE = 10, 30, 5
_KINDS_BY_VARIABLE_COUNT = {1: ("tp", "cr", "cc"), 2: ("tp", "te")}


@dataclass(frozen=True)
class SmoothOptions:
    kind: str  # the argument `bs`
    sizes: tuple[int, ...]  # the argument `k`: one for each margin of a tensor product, and otherwise one
    knots: tuple[float, ...] = ()  # all the knots, or the two ends of a cycle


def build_smooth_options(variable_count: int, k: Value = None, bs: Value = "tp", knots: Value = None) -> SmoothOptions:
    kinds = _KINDS_BY_VARIABLE_COUNT[variable_count]
    if not isinstance(bs, str) or bs not in kinds:
        variables = "one variable" if variable_count == 1 else "two variables"
        remedy = ". For a random effect, write (1 | g)" if isinstance(bs, str) and bs == "re" else ""
        raise FormulaError(f"for {variables}, bs must be one of {', '.join(map(repr, kinds))}, not {bs!r}{remedy}")
    knots = _validate_knots(knots, bs)
    if len(knots) > 2:
        if k is not None and _resolve_sizes(k, bs, variable_count) != (len(knots),):
            raise FormulaError(f"k is {k}, but there are {len(knots)} knots. Remove k")
        k = len(knots)
    return SmoothOptions(bs, _resolve_sizes(k, bs, variable_count), knots)


def _resolve_sizes(k: Value, kind: str, variable_count: int) -> tuple[int, ...]:
    if np.ndim(k) == 0 and k == -1:  # mgcv's spelling of the default
        k = None
    if kind != "te":
        is_curve = variable_count == 1
        if k is None:
            return (_DEFAULT_CURVE_SIZE if is_curve else _DEFAULT_SURFACE_SIZE,)
        return (validate_integer("k", k, _MIN_CURVE_SIZE if is_curve else _MIN_SURFACE_SIZE, MAX_BASIS_SIZE),)
    values = np.atleast_1d(_DEFAULT_MARGIN_SIZE if k is None else k).tolist()
    if len(values) not in (1, 2):
        raise FormulaError("k must be one number, or one for each variable, as in k=c(5, 8)")
    sizes = tuple(validate_integer("k", size, _MIN_CURVE_SIZE, MAX_BASIS_SIZE) for size in (values[0], values[-1]))
    if prod(sizes) > MAX_BASIS_SIZE:
        raise FormulaError(
            f"k gives {sizes[0]} × {sizes[1]} basis functions, and the limit is {MAX_BASIS_SIZE}. Lower k"
        )
    return sizes


def _validate_knots(knots: Value, kind: str) -> tuple[float, ...]:
    if knots is None:
        return ()
    if kind not in ("cr", "cc"):
        raise FormulaError('knots are for bs="cr" and bs="cc". Choose one of those, or remove knots')
    values = np.atleast_1d(knots)
    min_count = 2 if kind == "cc" else _MIN_CURVE_SIZE
    is_numeric = values.ndim == 1 and values.dtype.kind in "iuf" and np.isfinite(values).all()
    if not is_numeric or len(np.unique(values)) < max(len(values), min_count):
        raise FormulaError(f"knots must be {min_count} or more distinct finite numbers, as in knots=c(0, 6, 12)")
    return tuple(np.sort(values).astype(float).tolist())
