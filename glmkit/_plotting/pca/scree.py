"""The scree plot."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from glmkit._messages import format_count
from glmkit._plotting.axis_labels import set_axis_labels
from glmkit._plotting.figures import create_axes
from glmkit._plotting.legends import draw_legend
from glmkit._plotting.notes import draw_note
from glmkit._plotting.text import format_proportion
from glmkit._plotting.theme import build_text_outline, get_background_color, get_palette

_MAX_BARS = 50
_MAX_LABELED_BARS = 10


def plot_scree(summary: pd.DataFrame, parallel_analysis: pd.DataFrame | None, *, ax: Axes | None = None) -> Axes:
    owns_figure = ax is None
    ax = create_axes(ax)
    _, proportions, cumulative_proportions = summary.to_numpy()[:, :_MAX_BARS]
    bar_count = len(proportions)
    positions = np.arange(1, bar_count + 1)
    bar_color, line_color = get_palette(2)
    bars = ax.bar(positions, proportions, color=bar_color)
    if parallel_analysis is None:
        marker_size = 5 if bar_count <= 20 else 2.5
        (line,) = ax.plot(positions, cumulative_proportions, color=line_color, marker="o", markersize=marker_size)
        entries, sentences, top = [(bars[0], "Each"), (line, "Cumulative")], [], cumulative_proportions[-1]
    else:  # the cumulative line would compress the bars that are compared with the thresholds
        thresholds = parallel_analysis["threshold"].to_numpy()[:bar_count] / parallel_analysis["variance"].sum()
        (line,) = ax.plot(positions, thresholds, color=line_color, linestyle="--", marker="_")
        entries, top = [(bars[0], "Observed"), (line, "Threshold")], max(proportions[0], thresholds[0])
        sentences = [f"Parallel analysis retains {format_count(parallel_analysis['retained'].sum(), 'component')}."]
    if bar_count <= _MAX_LABELED_BARS:
        ax.set_xticks(positions, summary.columns)
        labels = ax.bar_label(bars, [format_proportion(value) for value in proportions], padding=3, fontsize="small")
        for label in labels:
            label.set_path_effects(build_text_outline())
        if proportions[0] > 0.1:  # the line starts at the top of the first bar, so that label moves inside the bar
            labels[0].set(position=(0, -7), va="top", color=get_background_color(), path_effects=[])
    else:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlim=(0.4, bar_count + 0.6), ylim=(0, 1.05 * top))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    set_axis_labels(ax, "Principal component", "Share of the variance")
    draw_legend(ax, entries, owns_figure=owns_figure)
    if summary.shape[1] > bar_count:
        sentences.append(f"The first {bar_count} of {summary.shape[1]:,} components.")
    draw_note(ax, sentences, owns_figure=owns_figure)
    return ax
