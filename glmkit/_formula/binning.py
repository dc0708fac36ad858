"""`cut`, with R's arguments and with pandas'."""

from itertools import pairwise
from typing import Literal

import numpy as np
import pandas as pd

from glmkit._arrays import Array
from glmkit._data.columns import build_series_like, get_column_kind
from glmkit._formula.encoders import EncoderFitter, RangeEncoder
from glmkit._formula.factor_functions import build_labelled_series
from glmkit._formula.operands import Value, to_operand, to_series
from glmkit._formula.transforms import MAX_COEFFICIENT_COUNT, validate_integer
from glmkit.exceptions import FormulaError

# What the compiler passes for R's labels=FALSE, whose bins count from 1. Those of pandas' False count from 0.
BIN_NUMBERS = "<bin numbers>"
_RANGE_MARGIN = 1e-3  # the fraction of the range by which R extends the outer breaks
_MAX_LABEL_DIGITS = 17


def cut_into_bins(
    fit_encoder: EncoderFitter,
    /,
    x: Value,
    breaks: Value = None,
    labels: Value = None,
    include_lowest: Value = False,
    right: bool = True,
    dig_lab: int = 3,
    ordered_result: bool = True,
    *,
    bins: Value = None,
    precision: int | None = None,
    duplicates: Literal["raise", "drop"] = "raise",
    ordered: bool = True,
) -> pd.Series:
    """The bin of each value, or NaN outside the breaks. The result is ordered whatever `ordered_result` is."""
    if (breaks is None) == (bins is None):
        raise FormulaError("give either breaks or bins: the number of intervals, or their limits as in c(0, 10, 20)")
    breaks = bins if breaks is None else breaks
    if labels is True:
        raise FormulaError("labels must be FALSE, or one label for each interval")
    x = to_series(x)
    if get_column_kind(x) in ("date", "duration") or isinstance(breaks, pd.IntervalIndex):
        is_numbered = isinstance(labels, str) and labels == BIN_NUMBERS
        binned = pd.cut(
            x, breaks, right, False if is_numbered else labels, include_lowest=include_lowest, duplicates=duplicates
        )
        return binned + 1 if is_numbered else binned
    x = to_operand(x)
    if np.size(breaks) == 1:
        bin_count = validate_integer("breaks", np.asarray(breaks).item(), 1, MAX_COEFFICIENT_COUNT)
        limits = _build_equal_breaks(fit_encoder(RangeEncoder(), x), bin_count)
    else:
        limits = _validate_breaks(breaks, duplicates)
    codes = _find_bins(x.to_numpy(), limits, right, include_lowest)
    if labels is False or (isinstance(labels, str) and labels == BIN_NUMBERS):
        first_number = 0 if labels is False else 1
        return build_series_like(x, np.where(codes < 0, np.nan, codes + first_number))
    if labels is None:
        digits = validate_integer("dig.lab", dig_lab if precision is None else max(precision, 1), 1, _MAX_LABEL_DIGITS)
        labels = _format_bins(limits, right, include_lowest, digits)
    labels = to_series(labels).tolist()
    if len(labels) != len(limits) - 1:
        raise FormulaError(
            f"labels has {len(labels)} values, but the breaks make {len(limits) - 1} intervals. Give one for each"
        )
    return build_labelled_series(x, codes, labels, ordered)


def _build_equal_breaks(extent: RangeEncoder, bin_count: int) -> Array:
    if extent.minimum == extent.maximum:
        margin = _RANGE_MARGIN * (abs(extent.minimum) or 1)
        return np.linspace(extent.minimum - margin, extent.maximum + margin, bin_count + 1)
    limits = np.linspace(extent.minimum, extent.maximum, bin_count + 1)
    limits[[0, -1]] += np.array([-1, 1]) * _RANGE_MARGIN * (extent.maximum - extent.minimum)
    return limits


def _validate_breaks(breaks: Value, duplicates: str) -> Array:
    limits = np.asarray(breaks, dtype=float)
    distinct = np.unique(limits[~np.isnan(limits)])
    if len(distinct) < 2 or (len(distinct) < len(limits) and duplicates != "drop"):
        raise FormulaError(
            f"breaks must be two or more distinct numbers, not {limits[:12].tolist()}. "
            'To merge equal breaks, pass duplicates="drop"'
        )
    return distinct


def _find_bins(x: Array, limits: Array, right: bool, include_lowest: bool) -> Array:
    """The index of each value's bin, or -1. With `right=False`, `include_lowest` closes the highest bin, as in R."""
    bin_count = len(limits) - 1
    codes = np.searchsorted(limits, x, side="left" if right else "right") - 1
    codes[codes == bin_count] = -1
    if include_lowest:
        codes[x == limits[0 if right else -1]] = 0 if right else bin_count - 1
    return codes


def _format_bins(limits: Array, right: bool, include_lowest: bool, min_digits: int) -> list[str]:
    for digits in range(min_digits, _MAX_LABEL_DIGITS + 1):
        texts = [_format_limit(limit, digits) for limit in limits]
        if len(set(texts)) == len(texts):
            break
    labels = [f"({low}, {high}]" if right else f"[{low}, {high})" for low, high in pairwise(texts)]
    if include_lowest and right:
        labels[0] = f"[{labels[0][1:]}"
    elif include_lowest:
        labels[-1] = f"{labels[-1][:-1]}]"
    return labels


def _format_limit(limit: float, digits: int) -> str:
    """`digits` significant digits, but every digit before the decimal point: 1995, where R writes 2e+03."""
    if np.isinf(limit):
        return "Inf" if limit > 0 else "-Inf"
    integer_digits = min(len(f"{abs(limit):.0f}"), _MAX_LABEL_DIGITS)
    return f"{limit + 0.0:.{max(digits, integer_digits)}g}"


def format_interval_level[T](level: T) -> T | str:
    """A pandas Interval as a label like those of `cut`. Any other level is returned unchanged."""
    if not isinstance(level, pd.Interval):
        return level
    low, high = (
        _format_limit(limit, 15) if isinstance(limit, float) else str(limit) for limit in (level.left, level.right)
    )
    return f"{'[' if level.closed_left else '('}{low}, {high}{']' if level.closed_right else ')'}"
