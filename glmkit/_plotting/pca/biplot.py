"""The biplot: scores as points, and loadings as arrows."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from glmkit._arrays import Array
from glmkit._data.columns import get_column_kind
from glmkit._data.factors import FactorCodes
from glmkit._data.summaries import MAX_COUNTED_VALUES
from glmkit._plotting.axis_labels import set_axis_labels
from glmkit._plotting.captions import describe_sample
from glmkit._plotting.figures import create_axes
from glmkit._plotting.legends import create_legend_handle, draw_legend
from glmkit._plotting.notes import draw_note
from glmkit._plotting.pca.arrows import draw_arrow
from glmkit._plotting.pca.ellipses import ELLIPSE_LEVEL, draw_data_ellipse
from glmkit._plotting.point_labels import draw_point_labels
from glmkit._plotting.text import format_levels, format_proportion, format_value, wrap_text
from glmkit._plotting.theme import (
    ArtistStyle,
    Color,
    build_colormap,
    build_scatter_style,
    build_text_outline,
    get_accent_color,
    get_foreground_color,
    get_palette,
)
from glmkit.exceptions import DataError

_MAX_DEFAULT_ROW_LABELS = 50
_MAX_ROW_LABELS = 200
_MAX_ARROWS = 15
_MAX_HUE_LEVELS = 60
_LABEL_WIDTH = 24


def plot_biplot(
    scores: pd.DataFrame,
    loadings: pd.DataFrame,
    summary: pd.DataFrame,
    hue: pd.Series | None,
    label_rows: bool | None,
    row_count: int,
    *,
    ellipse: bool,
    ax: Axes | None = None,
) -> Axes:
    """`scores` and `loadings` have two columns. `scores` may be a sample of the `row_count` rows."""
    if label_rows is None:
        label_rows = len(scores) <= _MAX_DEFAULT_ROW_LABELS and scores.index.inferred_type == "string"
    points = scores.to_numpy()
    longest_indices = np.argsort(-np.linalg.norm(loadings, axis=1), kind="stable")[:_MAX_ARROWS]
    drawn_loadings = loadings.iloc[np.sort(longest_indices)]
    score_radius = np.quantile(np.linalg.norm(points, axis=1), 0.95) or 1.0
    arrow_scale = float(f"{score_radius / np.linalg.norm(drawn_loadings, axis=1).max():.2g}")
    arrows = drawn_loadings * arrow_scale
    arrow_ends = arrows.to_numpy()

    is_continuous = hue is not None and get_column_kind(hue) == "number" and hue.nunique() > MAX_COUNTED_VALUES
    if ellipse and hue is not None and is_continuous:
        raise DataError(f"ellipse=True needs groups, and hue {hue.name!r} is continuous. Bin it, as with pd.cut.")

    data_width, data_height = np.ptp(np.vstack([points, arrow_ends, [0, 0]]), axis=0)
    relative_width = 1.6 if label_rows else 1.1
    aspect_ratio = float(np.clip(1.15 * data_height / data_width, 0.55, 1))
    owns_figure = ax is None
    ax = create_axes(ax, (relative_width, relative_width * aspect_ratio * 4 / 3))
    if hue is None:
        ax.scatter(*points.T, color=get_palette(1)[0], **build_scatter_style(len(points)))
        if ellipse:
            draw_data_ellipse(ax, points, get_palette(1)[0])
    elif is_continuous:
        _scatter_with_colorbar(ax, points, hue)
    else:
        _scatter_with_legend(ax, points, hue, ellipse, owns_figure)
    arrow_color = get_accent_color() if hue is None else get_foreground_color(0.85)
    for end in arrow_ends:
        draw_arrow(ax, np.zeros(2), end, arrow_color)
    for draw_line in (ax.axhline, ax.axvline):
        draw_line(0, color=get_foreground_color(0.15), linewidth=0.8, zorder=0)
    ax.update_datalim(arrow_ends)
    ax.margins(0.1)
    ax.set_aspect("equal", adjustable="datalim")

    x_label, y_label = (f"{name} ({format_proportion(summary[name].iloc[1])} of the variance)" for name in scores)
    set_axis_labels(ax, x_label, y_label)
    selection = f", for the {len(arrows)} longest of {len(loadings):,}" if len(arrows) < len(loadings) else ""
    sentences = [f"Arrows are loadings × {arrow_scale:g}{selection}.", *describe_sample(len(points), row_count)]
    if ellipse:
        sentences.insert(1, f"An ellipse holds {ELLIPSE_LEVEL:.0%} of a normal distribution fitted to its points.")
    draw_note(ax, sentences, owns_figure=owns_figure)
    _draw_labels(ax, arrows, arrow_color, scores, label_rows)
    return ax


def _draw_labels(ax: Axes, arrows: pd.DataFrame, arrow_color: Color, scores: pd.DataFrame, label_rows: bool) -> None:
    """Label the arrows and then, with `label_rows`, the points in decreasing distance from the origin."""
    arrow_ends, points, outline = arrows.to_numpy(), scores.to_numpy(), build_text_outline()
    labels = [wrap_text(name, _LABEL_WIDTH) for name in arrows.index]
    styles: list[ArtistStyle] = [{"color": arrow_color, "fontweight": "bold", "path_effects": outline}] * len(arrows)
    anchors, angles = arrow_ends, np.arctan2(arrow_ends[:, 1], arrow_ends[:, 0])
    if label_rows:
        indices = np.argsort(-np.linalg.norm(points, axis=1))[:_MAX_ROW_LABELS]
        labels += [wrap_text(format_value(name), _LABEL_WIDTH) for name in scores.index[indices]]
        styles += [{"color": get_foreground_color(0.75), "fontsize": "x-small", "path_effects": outline}] * len(indices)
        anchors = np.vstack([arrow_ends, points[indices]])
        angles = np.append(angles, np.full(len(indices), np.nan))
    arrow_points = (arrow_ends * np.linspace(0, 1, 40)[:, None, None]).reshape(-1, 2)
    obstacles = np.vstack([arrow_points, points]) if len(points) <= _MAX_ROW_LABELS else arrow_points
    draw_point_labels(ax, anchors, labels, styles, obstacles, angles)


def _scatter_with_colorbar(ax: Axes, points: Array, hue: pd.Series) -> None:
    colormap = build_colormap().with_extremes(bad=get_foreground_color(0.3))
    style = build_scatter_style(len(points))
    collection = ax.scatter(
        points[:, 0], points[:, 1], c=hue.to_numpy(float), cmap=colormap, plotnonfinite=True, **style
    )
    colorbar = ax.figure.colorbar(collection, ax=ax, shrink=0.6)
    assert colorbar.solids is not None
    colorbar.solids.set_alpha(1)
    colorbar.set_label("" if hue.name is None else str(hue.name), parse_math=False)


def _scatter_with_legend(ax: Axes, points: Array, hue: pd.Series, ellipse: bool, owns_figure: bool) -> None:
    title = None if hue.name is None else str(hue.name)
    factor = FactorCodes.from_column(hue)
    levels = factor.count_levels(np.flatnonzero(factor.codes >= 0)).get_sorted_levels()
    if len(levels) > _MAX_HUE_LEVELS:
        raise DataError(f"hue {title!r} has {len(levels):,} levels, and the limit is {_MAX_HUE_LEVELS}. Merge some.")
    codes = factor.recode(levels)
    is_ordered = get_column_kind(hue) == "number" or factor.ordered
    colors = [*get_palette(len(levels), is_ordered), get_foreground_color(0.3)]  # code -1, missing, takes the last
    ax.scatter(*points.T, color=np.array(colors)[codes], **build_scatter_style(len(points)))
    for code in range(len(levels)) if ellipse else ():
        draw_data_ellipse(ax, points[codes == code], colors[code])
    labels = format_levels(levels)
    if (codes < 0).any():
        labels.append("(missing)")
    entries = [(create_legend_handle(color, marker="o", linestyle=""), label) for color, label in zip(colors, labels)]
    draw_legend(ax, entries, title, owns_figure=owns_figure)
