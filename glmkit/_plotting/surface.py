"""A fitted surface over two predictors, with the observations and their residuals."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.mplot3d import Axes3D
from mpl_toolkits.mplot3d.art3d import Line3DCollection
from mpl_toolkits.mplot3d.axis3d import Axis

from glmkit._arrays import Array
from glmkit._inference.grid import expand_grid, merge_grid_values
from glmkit._messages import validate_name
from glmkit._model.fitted_model import FittedModel
from glmkit._model.model_with_data import ModelWithData
from glmkit._plotting.axis_labels import format_axis_label, set_date_ticks
from glmkit._plotting.captions import (
    RESIDUAL_LINES_SENTENCE,
    describe_hidden_predictors,
    describe_points,
    describe_random_effects,
)
from glmkit._plotting.data.dimensions import Dimension, build_dimension, resolve_plot_labels
from glmkit._plotting.data.observations import sample_points
from glmkit._plotting.data.predictions import CoordinatePredictor
from glmkit._plotting.data.roles import validate_predictors
from glmkit._plotting.data.view import ModelView
from glmkit._plotting.figures import create_axes_grid
from glmkit._plotting.legends import draw_legend
from glmkit._plotting.notes import draw_note
from glmkit._plotting.options import Style
from glmkit._plotting.text import label_levels, wrap_text
from glmkit._plotting.theme import (
    Color,
    build_scatter_style,
    compute_relative_areas,
    get_foreground_color,
    get_palette,
    resolve_colors,
)
from glmkit.exceptions import DataError

_MESH_SIZE = 36
_MAX_POINTS = 1_000
_MAX_TICKS = 5


def plot_surface(
    model: FittedModel,
    x: str,
    y: str,
    *,
    at: Mapping[str, object] | None,
    part: str | None,
    random_effects: str | None,
    style: Style,
    ax: Axes | None,
) -> Axes3D:
    validate_name(x=x, y=y)
    at = merge_grid_values(at, {})
    validate_predictors([model], [x, y, *at])
    if x == y:
        raise DataError(f"A surface needs two different predictors, not {x!r} twice. For one, use plot({x!r}).")
    if ax is not None and not isinstance(ax, Axes3D):
        raise DataError('A surface needs a 3-D Axes as ax. Create one with figure.add_subplot(projection="3d").')
    dimensions = {role: build_dimension([model], name, "surface", at.get(name)) for role, name in (("x", x), ("y", y))}
    labels = resolve_plot_labels(style.labels, [model])
    view = ModelView.from_model(model, [x, y], at, labels, part=part, random_effects=random_effects)
    colors = resolve_colors(style, view.outcomes or [None])
    grid = expand_grid({role: _build_mesh_coordinates(dimension) for role, dimension in dimensions.items()})
    estimates = CoordinatePredictor(model, view, dimensions, at, level=0.95).predict(grid)["estimate"]

    owns_figure = ax is None
    ax3d: Axes3D = create_axes_grid(ax=ax, relative_size=(1.05, 1.2), projection="3d").item()
    ax3d.computed_zorder = False  # depth sorting of whole artists would put every point behind the surface
    x_mesh, y_mesh = grid.to_numpy().T.reshape(2, _MESH_SIZE, _MESH_SIZE)
    surfaces = estimates.to_numpy().reshape(_MESH_SIZE, _MESH_SIZE, -1).transpose(2, 0, 1)
    for z_mesh, color in zip(surfaces, colors):
        ax3d.plot_surface(
            x_mesh, y_mesh, z_mesh, color=color, alpha=0.3, edgecolor=(*color, 0.3), linewidth=0.3, shade=False
        )
    sentences = [*describe_hidden_predictors([view]), *describe_random_effects(view)]
    if estimates.isna().any():
        sentences.append("The surface is not drawn where the data do not determine it.")
    if view.outcomes is not None:
        outcome_labels = label_levels(view.response_name, view.outcomes, labels)
        entries = [(Patch(color=color, alpha=0.6), label) for color, label in zip(colors, outcome_labels)]
        draw_legend(ax3d, entries, view.response_label, owns_figure=owns_figure)
    elif isinstance(model, ModelWithData) and view.is_observable:
        points, row_count = sample_points(model, view, dimensions, _MAX_POINTS), model.problem.rows.row_count
        _draw_points(ax3d, points, get_palette(2)[1])
        sentences += [RESIDUAL_LINES_SENTENCE, *describe_points(points, row_count, row_count > _MAX_POINTS)]
    for axis, dimension in zip((ax3d.xaxis, ax3d.yaxis), dimensions.values()):
        _label_axis(axis, format_axis_label(dimension, labels))
        if dimension.dtype.kind == "M":
            set_date_ticks(axis, dimension.timezone, _MAX_TICKS)
    _label_axis(ax3d.zaxis, view.axis_label)
    if owns_figure:
        ax3d.set_box_aspect(None, zoom=0.92)  # a 3-D Axes reserves no space for its labels
    draw_note(ax3d, sentences if style.show_note else [], owns_figure=owns_figure)
    return ax3d


def _build_mesh_coordinates(dimension: Dimension) -> Array:
    name = dimension.name
    if not dimension.is_continuous:
        raise DataError(f"{name!r} is a factor, and a surface needs numbers. Use plot(hue={name!r}) instead.")
    if len(dimension.values) < 2:
        raise DataError(f"{name!r} has one value, and a surface needs a range. Give at least two in at=.")
    return dimension.build_grid(_MESH_SIZE)


def _draw_points(ax: Axes3D, points: pd.DataFrame, color: Color) -> None:
    """Draw each observation, with a line to its fitted value."""
    style = build_scatter_style(len(points))
    style["s"] *= compute_relative_areas(points["weight"])
    observed, fitted = (points[["x", "y", column]].to_numpy() for column in ("observed", "fitted"))
    if len(points):
        segments, line_color = np.stack([observed, fitted], axis=1), get_foreground_color(0.8)
        ax.add_collection(Line3DCollection(segments, colors=[line_color], linewidths=0.9, alpha=0.8 * style["alpha"]))
    ax.scatter(*observed.T, color=color, depthshade=False, zorder=3, **style)


def _label_axis(axis: Axis, label: str) -> None:
    text = wrap_text(label, 36)
    axis.set_label_text(text, parse_math=False)
    axis.labelpad = 8 + 8 * text.count("\n")
    axis.set_major_locator(MaxNLocator(_MAX_TICKS, steps=[1, 2, 5, 10]))
