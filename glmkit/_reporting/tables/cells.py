"""The text of the numbers in a table."""

import math
from collections.abc import Sequence

STAR_THRESHOLDS = (0.05, 0.01, 0.001)
_MIN_DECIMALS = 2
_MAX_RATIO_DECIMALS = 12
_MAX_FIXED_DECIMALS = 6  # a number that needs more is in scientific notation
_MAX_FIXED_RATIO = 1e5
_MAX_FIXED_COEFFICIENT = 1e12
_MIN_INTEGER_ERROR = 100  # a coefficient with a standard error this large has no decimals


def format_ratios(estimate: float, low: float, high: float, digits: int | None) -> list[str]:
    """The estimate and its limits, to two decimals unless that would hide the effect."""
    values = (estimate, low, high)
    if digits is None:
        candidates = range(_MIN_DECIMALS, _MAX_RATIO_DECIMALS)
        digits = next((count for count in candidates if not _hides_effect(*values, count)), _MIN_DECIMALS)
    return [format_ratio(value, digits) for value in values]


def _hides_effect(estimate: float, low: float, high: float, decimals: int) -> bool:
    """Whether rounding merges the estimate with a limit, or makes an interval that excludes 1 reach it."""
    rounded = [round(value, decimals) for value in (estimate, low, high)]
    if rounded[0] == 0:  # `format_ratio` gives each such value its own digits
        return False
    return rounded[0] in rounded[1:] or ((low > 1 or high < 1) and 1 in rounded)


def format_ratio(value: float, decimals: int) -> str:
    if value >= _MAX_FIXED_RATIO:
        return "∞" if math.isinf(value) else f"{value:.2e}"
    return f"{value:#.2g}" if value > 0 and round(value, decimals) == 0 else f"{value:.{decimals}f}"


def format_coefficients(values: Sequence[float], std_error: float, digits: int | None) -> list[str]:
    """Values with enough decimals for two significant digits of `std_error`, or else three of the first value."""
    if digits is None:
        unit = std_error if std_error > 1e-9 * abs(values[0]) else abs(values[0]) / 10 or 1
        digits = 0 if unit >= _MIN_INTEGER_ERROR else max(_MIN_DECIMALS, 1 - math.floor(math.log10(unit)))
        if max(map(abs, values)) >= _MAX_FIXED_COEFFICIENT or (digits > _MAX_FIXED_DECIMALS and abs(values[0]) < 1e-3):
            return [f"{value:.2e}" for value in values]
    return [f"{value:z.{digits}f}" for value in values]


def format_p_value(p_value: float) -> str:
    if math.isnan(p_value):
        return ""
    if p_value < 0.001:
        return "<0.001"
    return f"{p_value:.4f}" if 0.0495 <= p_value < 0.05 else f"{p_value:.3f}"  # 0.050 would read as not below 0.05


def format_stars(p_value: float) -> str:
    return "*" * sum(p_value < threshold for threshold in STAR_THRESHOLDS)
