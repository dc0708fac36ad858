"""The sorted conditional modes of a mixed model, with their intervals."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from glmkit._arrays import Array
from glmkit._data.rows import sample_stratified_indices
from glmkit._inference.random_effect_tables import build_random_effect_table, require_random_effects
from glmkit._messages import validate_choice
from glmkit._model.fitted_model import FittedModel
from glmkit._plotting.axis_labels import set_axis_labels, set_level_ticks
from glmkit._plotting.data.dimensions import Dimension, resolve_plot_labels
from glmkit._plotting.figures import create_wrapped_axes
from glmkit._plotting.notes import draw_note
from glmkit._plotting.options import Style
from glmkit._plotting.text import format_confidence_level, label_levels
from glmkit._plotting.theme import Color, build_reference_line_style, resolve_colors
from glmkit._reporting.labels import Labels

_MAX_LABELED_LEVELS = 40
_MAX_LEVELS = 1_000
_EXTREME_LEVEL_COUNT = 50  # at each end, of a sample of the levels
_LEVELS_PER_PANEL_HEIGHT = 16


def plot_random_effects(
    model: FittedModel,
    *,
    group: str | None,
    term: str | None,
    level: float,
    style: Style,
    ax: Axes | None,
) -> Axes | Array:
    require_random_effects(model, "plot_random_effects()")
    table = build_random_effect_table(model, level)
    for name, value in (("group", group), ("term", term)):
        validate_choice(name, value, (None, *table[name].unique()))
        table = table if value is None else table[table[name] == value]
    dimensions = (Dimension(g.name, "factor", tuple(g.levels), g.levels.dtype) for g in model.design.groupings)
    labels, (color,) = resolve_plot_labels(style.labels, [model], dimensions), resolve_colors(style)
    panels = table.groupby(["group", "term"], sort=False, observed=True)
    labeled_count = max((size for size in panels.size() if size <= _MAX_LABELED_LEVELS), default=0)
    axes = create_wrapped_axes(len(panels), ax, max(labeled_count / _LEVELS_PER_PANEL_HEIGHT, 1))
    sentences = [f"Conditional modes, with {format_confidence_level(level)} intervals."]
    for panel_ax, ((group_name, term_name), rows) in zip(axes, panels):
        _draw_panel(panel_ax, rows.sort_values("estimate", kind="stable"), group_name, color, labels)
        set_axis_labels(panel_ax, x_label=f"Random effect: {labels.get_name(term_name)}")
        if len(rows) > _MAX_LEVELS:
            sentences.append(f"{labels.get_name(group_name)}: the extremes and a sample of {len(rows):,} levels.")
        if not rows["estimate"].any():
            sentences.append(f"{labels.get_name(group_name)}: the variance of {labels.get_name(term_name)} is zero.")
    if style.show_note:
        draw_note(axes[0], dict.fromkeys(sentences), owns_figure=ax is None)
    return axes.item() if len(axes) == 1 else axes


def _draw_panel(ax: Axes, rows: pd.DataFrame, group_name: str, color: Color, labels: Labels) -> None:
    """`rows` are sorted by their estimates."""
    level_count, is_labeled = len(rows), len(rows) <= _MAX_LABELED_LEVELS
    indices = sample_stratified_indices(None, level_count, _MAX_LEVELS)
    if level_count > _MAX_LEVELS:
        indices = np.union1d(indices, np.arange(-_EXTREME_LEVEL_COUNT, _EXTREME_LEVEL_COUNT) % level_count)
    rows, positions = rows.iloc[indices], indices if is_labeled else indices + 1
    linewidth, alpha = (1.2, None) if is_labeled else (0.7, 0.3)
    ax.hlines(positions, rows["conf_low"], rows["conf_high"], color=color, linewidth=linewidth, alpha=alpha)
    ax.plot(rows["estimate"], positions, color=color, linestyle="", marker="o", markersize=4.5 if is_labeled else 1.5)
    ax.axvline(0, **build_reference_line_style())
    if is_labeled:
        ax.set_ylim(-0.7, level_count - 0.3)
        set_level_ticks(ax.yaxis, label_levels(group_name, rows["level"].tolist(), labels))
    set_axis_labels(ax, y_label=labels.get_name(group_name) + ("" if is_labeled else ", by rank"))
