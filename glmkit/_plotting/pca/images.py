"""Reconstructed matrices as grayscale images."""

import math
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes

from glmkit._arrays import Array
from glmkit._plotting.figures import create_axes_grid


def plot_images(
    images: Mapping[str, Array], min_value: float, max_value: float, *, ax: Axes | None = None
) -> Axes | Array:
    """Draw a panel for each image, titled by its key. All panels share one grayscale range."""
    column_count = len(images) if len(images) <= 4 else 3
    row_count = math.ceil(len(images) / column_count)
    height, width = next(iter(images.values())).shape
    aspect_ratio = float(np.clip(height / width, 0.25, 2))
    panel_width = 0.5 if len(images) > 1 else 1
    relative_size = (panel_width * column_count, row_count * (panel_width * aspect_ratio * 4 / 3 + 0.12))
    axes = create_axes_grid(row_count, column_count, ax, relative_size).ravel()
    for unused_panel in axes[len(images) :]:
        unused_panel.remove()
    for panel, (title, image) in zip(axes, images.items()):
        aspect = "equal" if aspect_ratio == height / width else "auto"
        panel.imshow(image, cmap="gray", vmin=min_value, vmax=max_value, aspect=aspect)
        panel.set_title(title, fontsize="medium")
        panel.set_axis_off()
    return axes[0] if len(images) == 1 else axes[: len(images)]
