"""The library functions and constants that a saved term may use. None can run code, modify an argument or read a file.

A name may be added to these tables but never removed, since earlier files can use it.
"""

import math
from collections.abc import Callable, Sized
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import patsy

from glmkit._formula.encoders import EncodingFunction
from glmkit._formula.functions import (
    CONSTANTS,
    CORE_FUNCTIONS,
    OPERATOR_FUNCTIONS,
    OVERRIDABLE_FUNCTIONS,
    VECTOR_FUNCTIONS,
    make_picklable,
)
from glmkit._formula.operands import Value
from glmkit._formula.transforms import STATEFUL_TRANSFORMS
from glmkit._storage.values import CODING_CLASSES
from glmkit.exceptions import FormulaError

MAX_VECTOR_LENGTH = 10_000  # of a vector that a saved term generates

_UFUNC_NAMES = """
    abs absolute acos acosh add arccos arccosh arcsin arcsinh arctan arctan2 arctanh asin asinh atan atan2 atanh cbrt
    ceil copysign cos cosh deg2rad degrees divide equal exp exp2 expm1 fabs float_power floor floor_divide fmax fmin
    fmod greater greater_equal heaviside hypot isfinite isinf isnan less less_equal log log10 log1p log2 logaddexp
    logical_and logical_not logical_or logical_xor maximum minimum mod multiply negative not_equal pow power rad2deg
    radians reciprocal remainder rint sign sin sinh sqrt square subtract tan tanh true_divide trunc
"""
_SUMMARY_NAMES = ("mean", "median", "std", "var", "min", "max", "sum")
SUMMARY_METHODS = (*_SUMMARY_NAMES, "quantile")

# The maximum number of positional arguments. In NumPy the next one is often `out`.
POSITIONAL_LIMITS: dict[str, int] = {
    **{f"numpy.{name}": getattr(np, name).nin for name in _UFUNC_NAMES.split()},
    **{f"numpy.{prefix}{name}": 1 for name in _SUMMARY_NAMES for prefix in ("", "nan")},
    **{f"numpy.{name}": 1 for name in ("array", "asarray", "column_stack", "float64", "nan_to_num", "sinc")},
    **{f"numpy.{name}": 2 for name in ("around", "round", "isin", "datetime64", "timedelta64")},
    **{f"numpy.{prefix}{name}": 2 for name in ("quantile", "percentile") for prefix in ("", "nan")},
    **{f"numpy.{name}": 3 for name in ("where", "clip", "interp", "digitize", "select", "linspace", "arange")},
    **{f"math.{name}": 2 for name in ("log", "exp", "sqrt")},
    **{"pandas.Timestamp": 1, "pandas.Timedelta": 2, "pandas.cut": 2, "pandas.isna": 1, "pandas.notna": 1},
}
_KEYWORD_NAMES = """
    a_max a_min bins days ddof decimals default endpoint hours include_lowest interpolation labels left max method min
    minutes nan num period q right seconds skipna step unit weeks
"""
LIBRARY_KEYWORDS = frozenset(_KEYWORD_NAMES.split())

_MODULES = {"numpy": np, "pandas": pd, "math": math, "patsy": patsy}
_PATHS = (
    *POSITIONAL_LIMITS,
    *(f"{module}.{name}" for module in ("numpy", "math") for name in ("pi", "e", "inf", "nan")),
    *(f"patsy.{name}" for name in (*CODING_CLASSES, "ContrastMatrix", "cr", "cc", "te")),
)
_ORIGINALS: dict[str, object] = _MODULES | {
    path: make_picklable(getattr(_MODULES[path.partition(".")[0]], path.partition(".")[2])) for path in _PATHS
}


class RestrictedModule(SimpleNamespace):
    """The listed attributes of a module, and its name in `_path`."""


def _validate_length(length: float) -> None:
    if not length <= MAX_VECTOR_LENGTH:
        raise FormulaError(f"a saved term can generate a vector of at most {MAX_VECTOR_LENGTH:,} values")


def _call_with_length_limit(function: Callable[..., Sized], /, *arguments: Value, **options: Value) -> Value:
    result = function(*arguments, **options)
    if isinstance(result, range):
        _validate_length((result.stop - result.start) // result.step)
    elif isinstance(result, np.ndarray):
        _validate_length(result.size)
    return result


def _call_on_numbers(function: np.ufunc, /, *arguments: Value) -> Value:
    """On Python's integers and strings, which NumPy holds as objects, powers and products have no size limit."""
    if any(np.asarray(argument).dtype.kind not in "biufm" for argument in arguments):
        raise FormulaError(f"np.{function.__name__} needs numbers of at most 64 bits")
    return function(*arguments)


def _build_evenly_spaced(start: float, stop: float, num: int = 50, endpoint: bool = True) -> Value:
    _validate_length(num * np.size(start) * np.size(stop))
    return np.linspace(start, stop, num, endpoint)


def _build_range(start: float, stop: float | None = None, step: float = 1) -> Value:
    start, stop = (0, start) if stop is None else (start, stop)
    _validate_length((stop - start) / step)
    return np.arange(start, stop, step)


def _cut_at_limits(x: Value, bins: Value, **options: Value) -> Value:
    if not pd.api.types.is_list_like(bins):
        raise FormulaError("pd.cut needs a list of limits. For a number of bins, use cut(x, 3)")
    return pd.cut(x, bins, **options)


def _limit_length(function: Value) -> Value:
    if isinstance(function, EncodingFunction):
        return EncodingFunction(_limit_length(function.function))
    return partial(_call_with_length_limit, function)


def _build_library() -> dict[str, object]:
    library = {path: value for path, value in _ORIGINALS.items() if path not in _MODULES}
    library |= {"numpy.linspace": _build_evenly_spaced, "numpy.arange": _build_range, "pandas.cut": _cut_at_limits}
    for name in ("power", "pow", "multiply", "square"):
        library[f"numpy.{name}"] = partial(_call_on_numbers, getattr(np, name))
    for module in _MODULES:
        members = {path.partition(".")[2]: library[path] for path in _PATHS if path.startswith(f"{module}.")}
        library[module] = RestrictedModule(_path=module, **members)
    return library


LIBRARY = _build_library()  # by path, such as "numpy" or "numpy.log"
RESERVED_FUNCTIONS: dict[str, object] = {
    **STATEFUL_TRANSFORMS,
    **CORE_FUNCTIONS,
    **{name: _limit_length(function) for name, function in OPERATOR_FUNCTIONS.items()},
}
DEFAULT_FUNCTIONS: dict[str, object] = {  # those that a caller's function can replace
    **{
        name: _limit_length(function) if name in (VECTOR_FUNCTIONS - {"c"}) | {"range"} else function
        for name, function in OVERRIDABLE_FUNCTIONS.items()
    },
    **CODING_CLASSES,
    **{"int": int, "float": float, "list": list},
}
DEFAULT_CONSTANTS = CONSTANTS | {"np": LIBRARY["numpy"], "pd": LIBRARY["pandas"]}


def find_library_path(value: object) -> str | None:
    """The key in `LIBRARY` of a module or function that the caller imported."""
    for path, original in _ORIGINALS.items():
        if value is original or (path.startswith("patsy.") and type(value) is type(original) and value == original):
            return path
    return None
