"""Validates the arguments of the PCA plots, and computes what each one draws."""

from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike, NDArray

from glmkit._data.tables import AnyTable
from glmkit._messages import format_count, format_values, validate_choice, validate_name
from glmkit._pca.model import PCAModel
from glmkit._pca.sampling import sample_complete_rows
from glmkit._plotting.pca.biplot import plot_biplot
from glmkit._plotting.pca.images import plot_images
from glmkit._plotting.pca.principal_axes import plot_axes
from glmkit._plotting.pca.scree import plot_scree
from glmkit._plotting.text import format_proportion
from glmkit.exceptions import DataError

_MAX_POINTS = 5_000
_DEFAULT_COMPONENT_COUNTS = (1, 4, 16)
_HUE_COLUMN = "(hue)"


def draw_scree(model: PCAModel, parallel_analysis: pd.DataFrame | None, ax: Axes | None) -> Axes:
    return plot_scree(model.build_summary(), parallel_analysis, ax=ax)


def draw_biplot(
    model: PCAModel,
    table: AnyTable,
    hue: Hashable | ArrayLike,
    components: tuple[int, int],
    labels: bool | None,
    ellipse: bool,
    ax: Axes | None,
) -> Axes:
    names = [f"PC{number}" for number in np.ravel(components)]
    if len(names) != 2 or len(set(names) & set(model.component_names)) != 2:
        raise DataError(
            f"A biplot needs two different components, as in components=(1, 2), but was given "
            f"{components!r} and this PCA keeps {format_count(model.component_count, 'component')}."
        )
    values, groups = _sample_points(model, table, hue)
    loadings = model.build_loadings()[names]
    scores = ((values - model.components.mean) / model.components.scale) @ loadings
    return plot_biplot(
        scores, loadings, model.build_summary(), groups, labels, model.components.row_count, ellipse=ellipse, ax=ax
    )


def draw_principal_axes(model: PCAModel, table: AnyTable, x: Hashable, y: Hashable, ax: Axes | None) -> Axes:
    components = model.components
    indices = _find_variable_pair(model.variables.names, x, y)
    values, _ = _sample_points(model, table, None)
    directions = (components.loadings[:, :2] * components.scale[:, None]).T[:, indices]
    first_scores = ((values - components.mean) / components.scale).to_numpy() @ components.loadings[:, 0]
    center, scale, ratios = components.mean[indices], components.scale[indices], components.variance_ratios[:2]
    first_direction, lengths = directions[0], components.component_std[:2, None]
    projections, arrows = center + np.outer(first_scores, first_direction), directions * lengths
    return plot_axes(values.iloc[:, indices], projections, center, arrows, ratios, scale, components.row_count, ax=ax)


def draw_reconstructions(
    model: PCAModel, table: AnyTable, k: float | Iterable[float] | None, add_mean: bool, original: bool, ax: Axes | None
) -> Axes | NDArray[np.object_]:
    table = table.require_in_memory(
        DataError(
            "plot_reconstruction draws every cell, so it needs the data in memory. Call .compute() on "
            "the data first, or use reconstruct(), which is lazy."
        )
    )
    components = model.components
    if k is None:
        k = [min(count, len(components.component_std)) for count in _DEFAULT_COMPONENT_COUNTS]
    images = {}
    for requested in k if isinstance(k, Iterable) else [k]:
        count = components.resolve_count(requested, "k", min_count=0)
        proportion = format_proportion(components.variance_ratios[:count].sum())
        title = f"{format_count(count, 'component')}\n{proportion} of the variance"
        images[title] = model.reconstruct_rows(table, count, add_mean).to_numpy()
    if not images:
        raise DataError("k is empty. List numbers of components, as in [1, 4, 16].")
    values, _ = sample_complete_rows(model.variables, table, fraction=1)
    original_image = values.to_numpy() - (0 if add_mean else components.mean)
    if original:
        images["The data" if add_mean else "The data, less\ntheir column means"] = original_image
    return plot_images(images, original_image.min(), original_image.max(), ax=ax)


def _find_variable_pair(names: list[str], x: Hashable, y: Hashable) -> list[int]:
    """The indices of `x` and `y` in `names`. One that is None defaults to the first other variable."""
    requested_names = []
    for argument, label in (("x", x), ("y", y)):
        if label is not None:
            if str(label) not in names:  # a tuple is the label of a MultiIndex column
                validate_name(**{argument: label})
            validate_choice(argument, str(label), names)
            requested_names.append(str(label))
    pair = list(dict.fromkeys([*requested_names, *names]))[:2]
    if len(pair) < 2:
        raise DataError(f"plot_axes needs two variables, and this PCA has only {format_values(names)}.")
    if x is None and y is not None:
        pair.reverse()
    return [names.index(name) for name in pair]


def _sample_points(
    model: PCAModel, table: AnyTable, hue: Hashable | ArrayLike
) -> tuple[pd.DataFrame, pd.Series | None]:
    fraction = _MAX_POINTS / model.components.row_count
    if not pd.api.types.is_list_like(hue):
        return sample_complete_rows(model.variables, table, fraction, None if hue is None else str(hue))
    table = table.with_column(_HUE_COLUMN, hue, "hue")
    values, groups = sample_complete_rows(model.variables, table, fraction, _HUE_COLUMN)
    assert groups is not None
    return values, groups.rename(getattr(hue, "name", None))
