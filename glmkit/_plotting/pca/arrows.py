"""Arrows in data coordinates."""

from matplotlib.axes import Axes

from glmkit._arrays import Array
from glmkit._plotting.theme import Color


def draw_arrow(ax: Axes, start: Array, end: Array, color: Color, line_width: float = 1.2) -> None:
    style = {"arrowstyle": "-|>", "color": color, "linewidth": line_width, "shrinkA": 0, "shrinkB": 0}
    ax.annotate("", tuple(end), tuple(start), arrowprops=style, in_layout=False)
