"""The heat map of loadings."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from glmkit._plotting.axis_labels import set_level_ticks
from glmkit._plotting.figures import create_axes
from glmkit._plotting.notes import draw_note

_MAX_COMPONENTS = 12
_MAX_ANNOTATED_VARIABLES = 50
_DARK_CELL_THRESHOLD = 0.6  # relative to the largest loading


def plot_loadings(loadings: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    values = loadings.to_numpy()[:, :_MAX_COMPONENTS]
    row_count, column_count = values.shape
    names = [str(name) for name in loadings.index]
    owns_figure = ax is None
    width = 0.3 + 0.1 * column_count + min(max(map(len, names)), 40) / 80
    ax = create_axes(ax, (max(width, 0.7), float(np.clip(0.2 + 0.045 * row_count, 0.55, 2.5))))
    limit = np.abs(values).max()
    image = ax.imshow(values, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto", interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, label="Loading", aspect=max(row_count, 15)).outline.set_visible(False)
    if row_count <= _MAX_ANNOTATED_VARIABLES:
        for (row, column), value in np.ndenumerate(values):
            color = "white" if abs(value) > _DARK_CELL_THRESHOLD * limit else "black"
            text = f"{value:z.{2 if limit < 100 else 0}f}".replace("-", "−")
            ax.text(column, row, text, ha="center", va="center", color=color, fontsize="small")
    ax.set_xticks(range(column_count), loadings.columns[:column_count])
    set_level_ticks(ax.yaxis, names)
    ax.tick_params(length=0)
    ax.grid(False)
    ax.spines[:].set_visible(False)
    if loadings.shape[1] > column_count:
        draw_note(ax, [f"The first {column_count} of {loadings.shape[1]:,} components."], owns_figure=owns_figure)
    return ax
