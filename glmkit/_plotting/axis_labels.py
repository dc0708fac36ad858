"""Axis labels, titles and tick labels. The user's text is never parsed as mathtext."""

from collections.abc import Sequence
from datetime import tzinfo

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from glmkit._plotting.data.dimensions import Dimension
from glmkit._plotting.figures import get_root_figure, get_size_inches
from glmkit._plotting.text import wrap_text
from glmkit._plotting.theme import ArtistStyle, FontSize, estimate_character_count
from glmkit._reporting.labels import Labels

_MAX_RELATIVE_FIGURE_WIDTH = 2.5  # relative to the theme's figure width
_LINE_HEIGHT = 2.2  # in character widths
_ROTATED_LABEL_SPACING = 2.5  # in character widths
_MAX_HORIZONTAL_LINES = 4
_LOG_MULTIPLES = ((1, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,))


def format_axis_label(dimension: Dimension, labels: Labels) -> str:
    if dimension.name in labels.entries:
        return labels.get_name(dimension.name)
    is_duration = dimension.is_continuous and dimension.dtype.kind == "m"
    return f"{dimension.name} (days)" if is_duration else dimension.name


def set_axis_labels(ax: Axes, x_label: object = None, y_label: object = None, title: str | None = None) -> None:
    """Set each label that is not None, wrapped to the size of `ax`."""
    width, height = get_size_inches(ax)
    for set_label, text, length in ((ax.set_xlabel, x_label, width), (ax.set_ylabel, y_label, height)):
        if text is not None:
            line_width = estimate_character_count(length, mpl.rcParams["axes.labelsize"])
            set_label(wrap_text(text, line_width), parse_math=False)
    if title is not None:
        ax.set_title(wrap_text(title, estimate_character_count(width)), parse_math=False, fontsize="medium")


def set_level_ticks(axis: Axis, labels: Sequence[str], resize_figure: bool = False, min_line_width: int = 40) -> None:
    """Set tick labels at 0, 1, … without overlap: wrap them, then rotate them, then skip some.

    With `resize_figure`, the figure widens to fit more labels, and gains the height of rotated ones.
    """
    ax = axis.axes
    is_x_axis = axis is ax.xaxis
    font_size = mpl.rcParams["xtick.labelsize" if is_x_axis else "ytick.labelsize"]
    if is_x_axis and resize_figure:
        _widen_figure(ax, len(labels), font_size)
    tick_spacing = get_size_inches(ax)[0 if is_x_axis else 1] / len(labels)
    characters_per_tick = estimate_character_count(tick_spacing, font_size)
    lines_per_tick = estimate_character_count(100 * tick_spacing, font_size) / (100 * _LINE_HEIGHT)
    max_label_length = max(map(len, labels))
    max_word_length = max((len(word) for label in labels for word in label.split()), default=0)
    fits_horizontally = (
        max_word_length < characters_per_tick and max_label_length <= _MAX_HORIZONTAL_LINES * characters_per_tick
    )
    style: ArtistStyle = {}
    step = 1
    if is_x_axis and fits_horizontally:
        labels = [wrap_text(label, characters_per_tick - 1) for label in labels]
    else:
        step = int(np.ceil(1 / lines_per_tick))
        line_width = max_label_length if lines_per_tick < 2.5 else int(1.3 * max_label_length / int(lines_per_tick))
        line_width = max(line_width, 28 if is_x_axis else min_line_width)
        labels = [label if "\n" in label else wrap_text(label, line_width) for label in labels]
        if is_x_axis:
            fits_diagonally = lines_per_tick >= 1.5 * (1 + max(label.count("\n") for label in labels))
            style = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if fits_diagonally else {"rotation": 90}
        if is_x_axis and resize_figure:
            figure = get_root_figure(ax)
            label_height = 8 * min(max_label_length, line_width) / estimate_character_count(10, font_size)
            figure.set_figheight(figure.get_figheight() + label_height)
    axis.set_ticks(np.arange(len(labels))[::step], labels[::step], parse_math=False, **style)


def _widen_figure(ax: Axes, label_count: int, font_size: FontSize) -> None:
    figure = get_root_figure(ax)
    required_width = 100 * _ROTATED_LABEL_SPACING * label_count / estimate_character_count(100, font_size)
    max_scale = _MAX_RELATIVE_FIGURE_WIDTH * mpl.rcParams["figure.figsize"][0] / figure.get_figwidth()
    figure.set_figwidth(figure.get_figwidth() * max(min(required_width / get_size_inches(ax)[0], max_scale), 1))


def set_log_ticks(axis: Axis) -> None:
    """Label a logarithmic axis with plain numbers. Call it after its limits are set."""
    lower, upper = axis.get_view_interval()
    if upper / lower < 5:
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]))
    elif upper / lower < 1e3:
        axis.set_major_locator(LogLocator(subs=_choose_log_multiples(axis, lower, upper)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    axis.set_minor_formatter(NullFormatter())


def _choose_log_multiples(axis: Axis, lower: float, upper: float) -> tuple[int, ...]:
    """The densest multiples of the powers of ten whose labels do not overlap."""
    candidates = _LOG_MULTIPLES[int(upper / lower >= 12) :]
    if axis is not axis.axes.xaxis:
        return candidates[0]
    character_count = estimate_character_count(get_size_inches(axis.axes)[0], mpl.rcParams["xtick.labelsize"])
    label_length = max(len(f"{10.0 ** np.floor(np.log10(end)):,g}") for end in (lower, upper))
    min_ratio = (upper / lower) ** ((label_length + 1) / character_count)
    non_overlapping = (own for own in candidates if np.divide([*own[1:], 10], own).min() >= min_ratio)
    return next(non_overlapping, candidates[-1] if upper / lower >= 100 else (1, 3))


def set_dimension_ticks(axis: Axis, dimension: Dimension, labels: Labels, resize_figure: bool = False) -> None:
    """Call it after the limits of `axis` are set."""
    if not dimension.is_continuous:
        set_level_ticks(axis, dimension.format_levels(labels), resize_figure)
    elif dimension.is_log:
        set_log_ticks(axis)
    elif dimension.dtype.kind == "M":
        axis.axis_date(dimension.timezone)
        set_date_ticks(axis, dimension.timezone, max_ticks=7)


def set_date_ticks(axis: Axis, timezone: tzinfo | None, max_ticks: int) -> None:
    locator = AutoDateLocator(timezone, maxticks=max_ticks, minticks=max_ticks // 2)
    axis.set_major_locator(locator)
    axis.set_major_formatter(ConciseDateFormatter(locator, timezone))
