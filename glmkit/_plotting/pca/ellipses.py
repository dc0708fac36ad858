"""Data ellipses."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Ellipse
from scipy import special

from glmkit._arrays import Array
from glmkit._plotting.theme import Color

ELLIPSE_LEVEL = 0.95


def draw_data_ellipse(ax: Axes, points: Array, color: Color) -> None:
    """The contour that holds 95% of a normal fit to `points`, as in R's `car::dataEllipse`. It needs three."""
    if len(points) < 3:
        return
    variances, axes = np.linalg.eigh(np.cov(points.T))
    minor, major = 2 * np.sqrt(2 * special.fdtri(2, len(points) - 1, ELLIPSE_LEVEL) * variances.clip(0))
    major_x, major_y = axes[:, 1]
    angle = np.degrees(np.arctan2(major_y, major_x))
    center = tuple(points.mean(axis=0))
    ax.add_patch(Ellipse(center, major, minor, angle=angle, edgecolor=color, facecolor=(*color, 0.08), linewidth=1.2))
