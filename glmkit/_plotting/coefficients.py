"""A forest plot of the coefficients of one or more models."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.transforms import offset_copy

from glmkit._arrays import Array
from glmkit._model.fitted_model import FittedModel
from glmkit._plotting.axis_labels import set_axis_labels, set_level_ticks, set_log_ticks
from glmkit._plotting.data.coefficients import VALUE_COLUMNS, Forest, ForestLine, build_forest
from glmkit._plotting.data.dimensions import resolve_plot_labels
from glmkit._plotting.figures import create_axes, get_root_figure
from glmkit._plotting.legends import create_legend_handle, draw_legend
from glmkit._plotting.notes import draw_note
from glmkit._plotting.options import ForestOptions, Style
from glmkit._plotting.text import format_confidence_level, wrap_text
from glmkit._plotting.theme import (
    POINTS_PER_INCH,
    Color,
    build_reference_line_style,
    get_background_color,
    get_foreground_color,
    resolve_colors,
)
from glmkit._reporting.tables.cells import format_coefficients, format_ratios

_MAX_LABEL_WIDTH = 44
_MAX_LOG_LIMIT = 600  # exp() of it is finite
_MAX_PRINTED_VALUES = 80
_MAX_RELATIVE_HEIGHT = 4
_INDENT = "    "
_MARKERS = "sDo^v"


def plot_coefs(models: Mapping[str, FittedModel], options: ForestOptions, style: Style, ax: Axes | None) -> Axes:
    model_list, exp = list(models.values()), options.exp
    forest = build_forest(model_list, options, resolve_plot_labels(style.labels, model_list))
    colors = resolve_colors(style, list(models))
    owns_figure = ax is None
    prints_values = owns_figure and len(forest.lines) * len(models) <= _MAX_PRINTED_VALUES
    labels = [_format_line(line, prints_values) for line in forest.lines]
    ax = create_axes(ax, _compute_figure_size(labels, len(models), prints_values))

    table = _position_estimates(forest, len(models))
    limits = _compute_limits(table[VALUE_COLUMNS[:3]].to_numpy(), exp)
    ax.set(xscale="log" if exp else "linear", xlim=limits, ylim=(len(labels) - 0.4, -0.6))
    if exp:
        set_log_ticks(ax.xaxis)
    ax.axvline(1 if exp else 0, **build_reference_line_style())
    markers = [_MARKERS[index % len(_MARKERS)] for index in range(len(models))]
    for model_index, rows in table[~table["is_reference"]].groupby("model"):
        size = 5.5 if len(table) <= 100 else 2.5
        _draw_estimates(ax, rows, exp, colors[model_index], markers[model_index], size)
    references = table.loc[table["is_reference"], "position"]
    if len(references):
        x, facecolor, edgecolor = (
            np.full(len(references), float(exp)),
            get_background_color(),
            get_foreground_color(0.6),
        )
        ax.scatter(x, references, s=20, marker="s", facecolor=facecolor, edgecolor=edgecolor, zorder=3)

    _set_line_labels(ax, forest.lines, labels)
    interval = f"({format_confidence_level(options.level)} CI)"
    set_axis_labels(ax, f"{_join_quantities(forest.quantities)} {interval}")
    if prints_values:
        _print_values(ax, table, exp, colors if len(models) > 1 else [get_foreground_color()])
    if len(models) > 1:
        entries = [(create_legend_handle(c, marker=marker), name) for name, c, marker in zip(models, colors, markers)]
        draw_legend(ax, entries, owns_figure=owns_figure, is_above=True)
    if style.show_note:
        draw_note(ax, _describe_forest(forest, exp), owns_figure=owns_figure)
    return ax


def _position_estimates(forest: Forest, model_count: int) -> pd.DataFrame:
    """Add `position`, which dodges the models. A reference level that they all share is kept once."""
    table = forest.estimates
    is_shared = np.array([line.kind == "reference" for line in forest.lines])[table["line"]]
    offsets = np.where(is_shared, 0, 0.8 * (table["model"] - (model_count - 1) / 2) / model_count)
    table = table.assign(position=table["line"] + offsets)
    return table[~(is_shared & table["line"].duplicated())]


def _draw_estimates(ax: Axes, rows: pd.DataFrame, exp: bool, color: Color, marker: str, marker_size: float) -> None:
    is_finite = np.isfinite(rows["estimate"])
    values, positions = rows.loc[is_finite, VALUE_COLUMNS[:3]].to_numpy().T, rows.loc[is_finite, "position"]
    if exp:
        values = np.exp(np.clip(values, -_MAX_LOG_LIMIT, _MAX_LOG_LIMIT))
    ax.hlines(positions, *np.clip(values[1:], *ax.get_xlim()), color=color, linewidth=marker_size / 4)
    ax.plot(values[0], positions, color=color, linestyle="", marker=marker, markersize=marker_size)
    for estimate, position in rows.loc[~is_finite, ["estimate", "position"]].to_numpy():
        _annotate_nonfinite_estimate(ax, estimate, position, color)


def _format_line(line: ForestLine, prints_values: bool) -> str:
    label = f"{line.label} (reference)" if line.kind == "reference" and not prints_values else line.label
    indent = _INDENT if line.kind in ("level", "reference") else ""
    return indent + wrap_text(label, _MAX_LABEL_WIDTH).replace("\n", "\n" + indent)


def _set_line_labels(ax: Axes, lines: list[ForestLine], labels: list[str]) -> None:
    """Align the labels on the left, as in a table."""
    set_level_ticks(ax.yaxis, labels, min_line_width=_MAX_LABEL_WIDTH + len(_INDENT))
    texts = ax.get_yticklabels()
    for index, text in zip(ax.get_yticks(), texts):
        text.set(ha="left", multialignment="left")
        if lines[int(index)].kind == "section":
            text.set_fontweight("bold")
    width = max(text.get_window_extent().width for text in texts) * POINTS_PER_INCH / ax.figure.dpi
    ax.tick_params(axis="y", length=0, pad=width + 8)
    ax.spines["left"].set_visible(ax.spines["right"].get_visible())


def _print_values(ax: Axes, table: pd.DataFrame, exp: bool, colors: list[Color]) -> None:
    transform = offset_copy(ax.get_yaxis_transform(), get_root_figure(ax), x=8, units="points")
    font_size = "medium" if len(colors) == 1 else "small"
    for row in table.itertuples():
        color = get_foreground_color(0.7) if row.is_reference else colors[row.model]
        text = "Reference" if row.is_reference else _format_values(np.array(row[-5:-1]), exp)
        if text:
            ax.text(1, row.position, text, transform=transform, va="center", color=color, fontsize=font_size)


def _format_values(values: Array, exp: bool) -> str:
    """`values` are those of VALUE_COLUMNS."""
    if not np.isfinite(values[0]):
        return ""
    with np.errstate(over="ignore"):
        center, low, high = np.exp(values[:3]) if exp else values[:3]
        texts = (
            format_ratios(center, low, high, None) if exp else format_coefficients([center, low, high], values[3], None)
        )
    estimate, lower, upper = (text.replace("-", "−") for text in texts)
    return estimate if np.isnan(values[1:3]).any() else f"{estimate} ({lower}, {upper})"


def _join_quantities(names: list[str]) -> str:
    return " or ".join([names[0], *(name.lower() for name in names[1:])])


def _describe_forest(forest: Forest, exp: bool) -> Iterator[str]:
    if forest.omitted_terms:
        yield f"Not shown: {', '.join(forest.omitted_terms)}."
    if exp and forest.has_levels:
        yield "Intercepts and cut points are exponentiated, and are not ratios."


def _compute_figure_size(labels: list[str], model_count: int, prints_values: bool) -> tuple[float, float]:
    label_lines = [label.split("\n") for label in labels]
    line_height = max(0.052, 0.042 * model_count, 0.04 * max(map(len, label_lines)))
    width = 0.62 + 0.28 * prints_values + max(len(line) for lines in label_lines for line in lines) / 80
    return max(width, 1), min(max(len(labels) * line_height + 0.16, 0.35), _MAX_RELATIVE_HEIGHT)


def _compute_limits(link_values: Array, exp: bool) -> Array:
    """Return x limits that contain every finite value and the null value."""
    finite_values = np.append(link_values[np.isfinite(link_values)], 0)
    margin = 0.06 * (np.ptp(finite_values) or 10)
    limits = np.array([finite_values.min() - margin, finite_values.max() + margin])
    return np.exp(np.clip(limits, -_MAX_LOG_LIMIT, _MAX_LOG_LIMIT)) if exp else limits


def _annotate_nonfinite_estimate(ax: Axes, estimate: float, position: float, color: Color) -> None:
    if np.isnan(estimate):
        text, x_fraction, alignment = "not estimable", 0.5, "center"
    elif estimate > 0:
        text, x_fraction, alignment = "diverges →", 0.99, "right"
    else:
        text, x_fraction, alignment = "← diverges", 0.01, "left"
    ax.text(
        x_fraction,
        position,
        text,
        transform=ax.get_yaxis_transform(),
        ha=alignment,
        va="center",
        color=color,
        fontsize="small",
        backgroundcolor=get_background_color(),
    )
