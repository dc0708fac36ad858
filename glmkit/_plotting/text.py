"""Formatting and wrapping of the text in a plot."""

import re
import textwrap
from collections.abc import Hashable, Iterable, Sequence

import numpy as np
import pandas as pd

from glmkit._reporting.labels import Labels, format_level

_NAME_BREAKPOINTS = re.compile(r"(?<=[_:])|(?=\[)")
_MIN_LINE_WIDTH = 8
_ROUNDING_TOLERANCE = 1e-12


def format_value(value: object) -> str:
    """Format a level or a fixed predictor value as short text."""
    if isinstance(value, np.datetime64 | pd.Timestamp):
        timestamp = pd.Timestamp(value)
        return f"{timestamp:%Y-%m-%d}" if timestamp == timestamp.normalize() else f"{timestamp:%Y-%m-%d %H:%M}"
    if isinstance(value, float | np.floating):
        return f"{value:.0f}" if 1e3 <= abs(float(value)) < 1e15 else f"{value:.4g}"
    return str(value)


def format_levels(levels: Iterable[object]) -> list[str]:
    """Format levels as short text, or at full precision if two short forms would be equal."""
    levels = list(levels)
    labels = [format_value(level) for level in levels]
    return labels if len(set(labels)) == len(labels) else [str(level) for level in levels]


def label_levels(variable: str, levels: Sequence[Hashable], labels: Labels) -> list[str]:
    """Return the user's label for each level that has one, and otherwise its short text."""
    return [
        text if (label := labels.get_level(variable, level)) == format_level(level) else label
        for level, text in zip(levels, format_levels(levels))
    ]


def format_confidence_level(level: float) -> str:
    return f"{100 * level:g}%"


def format_proportion(proportion: float) -> str:
    """Format as a percentage, without rounding a value inside (0, 1) to 0% or 100%."""
    if _ROUNDING_TOLERANCE < proportion < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= proportion < 1 - _ROUNDING_TOLERANCE else f"{proportion:.1%}"


def wrap_text(text: object, width: int) -> str:
    """Break lines at spaces; a word longer than `width` breaks at `_`, `:` or `[`, and then at any character."""
    width = max(width, _MIN_LINE_WIDTH)
    lines = []
    for paragraph in str(text).split("\n"):
        line = ""
        for word in re.findall(r"\s*\S+", paragraph):
            for fragment in _NAME_BREAKPOINTS.split(word) if len(word.strip()) > width else [word]:
                if line.strip() and len(line + fragment) > width:
                    lines += textwrap.wrap(line, width)
                    line, fragment = "", fragment.lstrip()
                line += fragment
        lines += textwrap.wrap(line, width) or [""]
    return "\n".join(lines)
