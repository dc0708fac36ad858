"""R's `as.numeric`, `as.integer`, `as.logical`, `as.character` and `as.Date`."""

from collections.abc import Callable
from functools import wraps

import numpy as np
import pandas as pd

from glmkit._data.columns import build_series_like, get_column_kind, normalize_dtype
from glmkit._data.factors import FactorCodes
from glmkit._formula.encoders import EncoderFitter
from glmkit._formula.factor_functions import encode_factor, format_as_text
from glmkit._formula.operands import FactorSpecification, Value, get_values, to_operand, to_series
from glmkit.exceptions import DataError

_BOOLEAN_BY_TEXT = dict.fromkeys(("TRUE", "true", "True", "T"), True) | dict.fromkeys(
    ("FALSE", "false", "False", "F"), False
)
_DEFAULT_DATE_FORMATS = ("%Y-%m-%d", "%Y/%m/%d")


def _preserve_scalar(convert: Callable[..., pd.Series]) -> Callable[..., Value]:
    """Extend a conversion of a Series to arrays and scalars."""

    @wraps(convert)
    def convert_value(x: Value, *arguments: Value, **options: Value) -> Value:
        result = convert(normalize_dtype(to_series(x)), *arguments, **options)
        return result if np.ndim(get_values(x)) else result.iloc[0]

    return convert_value


def _is_factor(x: Value) -> bool:
    return isinstance(x, FactorSpecification) or isinstance(getattr(x, "dtype", None), pd.CategoricalDtype)


def _compute_level_numbers(fit_encoder: EncoderFitter, x: Value) -> pd.Series:
    codes, _ = encode_factor(fit_encoder, x)
    return build_series_like(to_series(x), np.where(codes < 0, np.nan, codes + 1.0))


def convert_to_numeric(fit_encoder: EncoderFitter, /, x: Value) -> Value:
    """The values of `x`. For a factor whose levels are text, the level numbers from 1."""
    if _is_factor(x):
        values = to_series(x)
        levels = pd.Series(values.cat.categories) if isinstance(values.dtype, pd.CategoricalDtype) else values
        has_text_levels = get_column_kind(normalize_dtype(levels)) == "label"
        return _compute_level_numbers(fit_encoder, x) if has_text_levels else to_operand(x)
    return x if isinstance(x, np.ndarray) and x.ndim > 1 else _parse_numbers(x)


def convert_to_integer(fit_encoder: EncoderFitter, /, x: Value) -> Value:
    """`x` rounded toward zero. For a factor, the level numbers from 1."""
    return _compute_level_numbers(fit_encoder, x) if _is_factor(x) else np.trunc(_parse_numbers(x))


@_preserve_scalar
def _parse_numbers(x: pd.Series) -> pd.Series:
    if get_column_kind(x) != "label":
        return to_operand(x)
    try:
        return to_operand(pd.to_numeric(x))
    except ValueError as error:
        raise DataError(
            f"the text is not numeric ({error}). For the numbers of its levels, put the column inside factor()"
        ) from None


@_preserve_scalar
def convert_to_logical(x: pd.Series) -> pd.Series:
    if get_column_kind(x) == "label":
        return x.astype(object).map(_BOOLEAN_BY_TEXT).astype("boolean")
    return (to_operand(x) != 0).astype("boolean").mask(x.isna())


@_preserve_scalar
def convert_to_text(x: pd.Series) -> pd.Series:
    factor = FactorCodes.from_column(x)
    texts = np.array([*map(format_as_text, factor.values.tolist()), None], dtype=object)
    return build_series_like(x, pd.array(texts[factor.codes], dtype="str"))


@_preserve_scalar
def convert_to_date(x: pd.Series, format: str | None = None, origin: Value = "1970-01-01") -> pd.Series:
    """The calendar day of a time, of text in `format`, or of a number of days since `origin`."""
    if get_column_kind(x) == "label":
        dates, *alternatives = (
            pd.to_datetime(x.astype(object), format=candidate, exact=False, errors="coerce")
            for candidate in (_DEFAULT_DATE_FORMATS if format is None else [format])
        )
        dates = dates.fillna(alternatives[0]) if alternatives else dates
    elif get_column_kind(x) == "date":
        dates = x
    else:
        dates = pd.Timestamp(origin) + pd.to_timedelta(np.floor(to_operand(x)), unit="D")
    return (dates.dt.tz_convert(None) if dates.dt.tz else dates).dt.normalize()
