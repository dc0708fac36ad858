"""Two variables with their principal axes, and the projection on the first component."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from glmkit._arrays import Array
from glmkit._plotting.axis_labels import set_axis_labels
from glmkit._plotting.captions import describe_sample
from glmkit._plotting.figures import create_axes
from glmkit._plotting.legends import create_legend_handle, draw_legend
from glmkit._plotting.notes import draw_note
from glmkit._plotting.pca.arrows import draw_arrow
from glmkit._plotting.text import format_proportion
from glmkit._plotting.theme import build_scatter_style, get_foreground_color, get_palette

_MAX_PROJECTION_LINES = 300


def plot_axes(
    values: pd.DataFrame,
    projections: Array,
    center: Array,
    axis_vectors: Array,
    variance_proportions: Array,
    scales: Array,
    row_count: int,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Each row of `axis_vectors` is one standard deviation along a component. `scales` are the variables' divisors."""
    owns_figure = ax is None
    ax = create_axes(ax)
    points = values.to_numpy()
    data_color, projection_color, second_axis_color = get_palette(3)
    if len(points) <= _MAX_PROJECTION_LINES:
        segments = list(np.stack([points, projections], axis=1))
        ax.add_collection(LineCollection(segments, colors=[get_foreground_color(0.2)], linewidths=0.6, zorder=0))
    entries = []
    for positions, color, label in ((points, data_color, "Data"), (projections, projection_color, "Projected on PC1")):
        ax.scatter(*positions.T, color=color, **build_scatter_style(len(points)))
        entries.append((create_legend_handle(color, marker="o", linestyle=""), label))
    axis_colors = (get_foreground_color(), second_axis_color)
    for number, (vector, proportion, color) in enumerate(zip(axis_vectors, variance_proportions, axis_colors), 1):
        draw_arrow(ax, center, center + 2 * vector, color, line_width=2)
        entries.append((create_legend_handle(color, linewidth=2), f"PC{number} ({format_proportion(proportion)})"))
    ax.update_datalim(center + 2 * axis_vectors)
    ax.set_aspect(scales[0] / scales[1], adjustable="datalim")  # orthogonal axes are drawn at a right angle
    set_axis_labels(ax, values.columns[0], values.columns[1])
    draw_legend(ax, entries, owns_figure=owns_figure)
    sentences = ["Arrows are two standard deviations long.", *describe_sample(len(points), row_count)]
    draw_note(ax, sentences, owns_figure=owns_figure)
    return ax
