"""Creation and measurement of figures and Axes."""

import math
from typing import cast

import matplotlib as mpl
import numpy as np
import seaborn as sns
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from glmkit._arrays import Array
from glmkit._plotting.theme import has_default_params
from glmkit.exceptions import DataError

_MAX_UNSCALED_FONT_SIZE = 13


def create_axes_grid(
    row_count: int = 1,
    column_count: int = 1,
    ax: Axes | None = None,
    relative_size: tuple[float, float] = (1, 1),
    projection: str | None = None,
) -> Array:
    """Return a 2-D array that holds `ax`, or the Axes of a new figure of `relative_size` times the theme's size."""
    if ax is not None:
        if not isinstance(ax, Axes):
            raise DataError(f"ax must be one matplotlib Axes, not {type(ax).__name__}.")
        if row_count * column_count > 1:
            raise DataError(f"This plot has {row_count * column_count} panels, and ax holds one. Omit ax.")
        return np.array([[ax]])
    figure_size = np.multiply(mpl.rcParams["figure.figsize"], relative_size)
    if has_default_params("figure.figsize"):
        figure_size *= max(mpl.rcParams["font.size"] / _MAX_UNSCALED_FONT_SIZE, 1)
    figure, axes = plt.subplots(
        row_count,
        column_count,
        squeeze=False,
        layout="constrained",
        figsize=figure_size,
        subplot_kw={"projection": projection},
    )
    if projection is None and has_default_params("axes.edgecolor", "axes.spines.top", "axes.grid"):
        sns.despine(figure)
    return axes


def create_wrapped_axes(panel_count: int, ax: Axes | None = None, relative_height: float = 1) -> Array:
    """Return a flat array of independent panels, in rows of similar length."""
    row_count = math.ceil(panel_count / max(3, math.ceil(math.sqrt(panel_count))))
    column_count = math.ceil(panel_count / row_count)
    size = (0.52 * column_count + 0.1, (0.68 * row_count + 0.15) * relative_height)
    if ax is not None:
        row_count, column_count = 1, panel_count
    axes = create_axes_grid(row_count, column_count, ax, size if panel_count > 1 else (0.9, 0.9)).ravel()
    for unused_panel in axes[panel_count:]:
        unused_panel.remove()
    return axes[:panel_count]


def create_axes(ax: Axes | None = None, relative_size: tuple[float, float] = (1, 1)) -> Axes:
    """Return `ax`, or the only Axes of a new figure."""
    return create_axes_grid(ax=ax, relative_size=relative_size)[0, 0]


def get_root_figure(ax: Axes) -> Figure:
    return cast(Figure, ax.get_figure(root=True))


def get_size_inches(ax: Axes) -> Array:
    return np.divide(ax.bbox.size, ax.figure.dpi)
