"""The names that a formula can use with no import."""

from collections.abc import Callable, Mapping
from functools import partial, reduce

import numpy as np
import pandas as pd
import patsy
from scipy import special

from glmkit._formula import conversions, factor_functions, vectors
from glmkit._formula.binning import cut_into_bins
from glmkit._formula.encoders import EncodingFunction
from glmkit._formula.factor_functions import PackedCoding, pack_coding
from glmkit._formula.operands import ColumnPair, Value, to_boolean, to_operand
from glmkit._formula.patsy_transforms import PatsyFunction
from glmkit._formula.smooths.call import stack_variables
from glmkit.exceptions import FormulaError

type FormulaFunction = Callable[..., Value]


def make_picklable(value: Value) -> Value:
    """A picklable form of one of patsy's codings or stateful transforms. Any other value is returned unchanged."""
    if callable(value) and hasattr(value, "__patsy_stateful_transform__"):
        return PatsyFunction(value.__patsy_stateful_transform__)
    return pack_coding(value)


def _apply_numeric(function: FormulaFunction, *values: Value, **options: Value) -> Value:
    return function(*map(to_operand, values), **options)


def _apply_pairwise(function: np.ufunc, *values: Value) -> Value:
    return reduce(function, map(to_operand, values))


def _compute_log(x: Value, base: float | None = None) -> Value:
    return np.log(to_operand(x)) if base is None else np.log(to_operand(x)) / np.log(base)


def _round_values(x: Value, digits: int = 0, *, decimals: int | None = None) -> Value:
    return np.round(to_operand(x), digits if decimals is None else decimals)


def _return_unchanged(x: Value) -> Value:
    return x


def _bind_columns(*columns: Value) -> ColumnPair:
    if len(columns) != 2:
        raise FormulaError("cbind takes two columns, the successes and the failures")
    return ColumnPair(*columns)


def _choose_values(test: Value, yes: Value, no: Value) -> Value:
    """R's `ifelse`."""
    if any(isinstance(value, float) and np.isnan(value) for value in (yes, no)):
        # NumPy would convert NA to the text "nan" beside text, and to a number beside booleans.
        yes, no = (value if np.asarray(value).dtype.kind in "iuf" else np.asarray(value, object) for value in (yes, no))
    return np.where(to_boolean(test), yes, no)


def _wrap_numeric(**functions: FormulaFunction) -> dict[str, FormulaFunction]:
    return {name: partial(_apply_numeric, function) for name, function in functions.items()}


FACTOR_FUNCTIONS: dict[str, FormulaFunction] = {
    "C": factor_functions.declare_factor,
    **dict.fromkeys(("factor", "as_factor", "ordered"), EncodingFunction(factor_functions.build_factor)),
    "relevel": factor_functions.set_reference_level,
}

# These take precedence over the caller's functions, and act on each row alone.
CORE_FUNCTIONS: dict[str, FormulaFunction] = {
    **FACTOR_FUNCTIONS,
    **_wrap_numeric(log2=np.log2, log10=np.log10, log1p=np.log1p, exp=np.exp, sqrt=np.sqrt),
    **_wrap_numeric(abs=np.abs, cos=np.cos, sin=np.sin),
    "log": _compute_log,
    "I": _return_unchanged,
    "offset": to_operand,
    "cbind": _bind_columns,
}

# A caller's function of the same name takes precedence over these.
OVERRIDABLE_FUNCTIONS: dict[str, FormulaFunction] = {
    **_wrap_numeric(tan=np.tan, asin=np.asin, acos=np.acos, atan=np.atan, atan2=np.atan2),
    **_wrap_numeric(sinh=np.sinh, cosh=np.cosh, tanh=np.tanh, asinh=np.asinh, acosh=np.acosh, atanh=np.atanh),
    **_wrap_numeric(expm1=np.expm1, floor=np.floor, ceiling=np.ceil, trunc=np.trunc, sign=np.sign),
    **_wrap_numeric(lgamma=special.gammaln, is_finite=np.isfinite),
    **{name: partial(vectors.compute_statistic, name) for name in ("mean", "median", "var", "sum")},
    **{name: make_picklable(getattr(patsy, name)) for name in ("cr", "cc", "te", "ContrastMatrix")},
    **dict.fromkeys(("as_numeric", "as_double"), EncodingFunction(conversions.convert_to_numeric)),
    **dict.fromkeys(("as_vector", "drop", "droplevels"), _return_unchanged),
    **dict.fromkeys(("seq", "seq_int"), vectors.build_sequence),
    "qlogis": lambda p: special.logit(to_operand(p)),
    "plogis": lambda q: special.expit(to_operand(q)),
    "qnorm": lambda p, mean=0, sd=1: mean + sd * special.ndtri(to_operand(p)),
    "pnorm": lambda q, mean=0, sd=1: special.ndtr((to_operand(q) - mean) / sd),
    "round": _round_values,
    "pmax": partial(_apply_pairwise, np.maximum),
    "pmin": partial(_apply_pairwise, np.minimum),
    "s": stack_variables,
    "ifelse": _choose_values,
    "is_na": pd.isna,
    "sd": partial(vectors.compute_statistic, "std"),
    "max": partial(vectors.compute_extreme, np.fmax),
    "min": partial(vectors.compute_extreme, np.fmin),
    "range": vectors.compute_range,
    "quantile": vectors.compute_quantiles,
    "IQR": vectors.compute_interquartile_range,
    "length": np.size,
    "c": vectors.concatenate_values,
    "rep": vectors.repeat_values,
    "seq_len": vectors.build_counting_sequence,
    "seq_along": vectors.build_index_sequence,
    "cut": EncodingFunction(cut_into_bins),
    "interaction": EncodingFunction(factor_functions.build_interaction),
    "as_ordered": EncodingFunction(factor_functions.build_ordered_factor),
    "as_integer": EncodingFunction(conversions.convert_to_integer),
    "as_logical": conversions.convert_to_logical,
    "as_character": conversions.convert_to_text,
    "as_Date": conversions.convert_to_date,
}

# The calls that `python_source` writes for R's operators.
OPERATOR_FUNCTIONS: dict[str, FormulaFunction] = {"_colon": EncodingFunction(vectors.apply_colon_operator)}

# These can give a value for each row without using a column.
VECTOR_FUNCTIONS = frozenset({"c", "rep", "seq", "seq_int", "seq_len", "_colon"})

MISSING_CONSTANTS = ("NA", "NA_real_", "NA_integer_", "NA_character_", "NaN")

CONSTANTS: dict[str, object] = {
    **{name: getattr(patsy, name) for name in ("Treatment", "Sum", "Poly", "Helmert", "Diff")},
    **{
        f"contr_{coding.__name__.lower()}": PackedCoding(coding, {})
        for coding in (patsy.Treatment, patsy.Sum, patsy.Poly, patsy.Helmert)
    },
    **{builtin_type.__name__: builtin_type for builtin_type in (int, float, str, bool)},
    **dict.fromkeys(MISSING_CONSTANTS, np.nan),
    "np": np,
    "pd": pd,
    "pi": np.pi,
    "Inf": np.inf,
    "TRUE": True,
    "FALSE": False,
    "T": True,
    "F": False,
    "NULL": None,
}


def find_overridden_names(variables: Mapping[str, object]) -> frozenset[str]:
    """The names in `OVERRIDABLE_FUNCTIONS` for which `variables` has a function of the caller's."""
    return frozenset(name for name, value in variables.items() if name in OVERRIDABLE_FUNCTIONS and callable(value))
