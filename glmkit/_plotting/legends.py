"""Legends."""

import math
from collections.abc import Sequence

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.typing import LineStyleType, MarkerType

from glmkit._plotting.figures import get_root_figure
from glmkit._plotting.text import wrap_text
from glmkit._plotting.theme import ArtistStyle, Color, FontSize

type LegendEntry = tuple[Artist, str]

_MAX_LEGEND_ROWS = 18
_MAX_COLUMNS_ABOVE = 3


def create_legend_handle(
    color: Color,
    *,
    linestyle: LineStyleType | None = None,
    linewidth: float | None = None,
    marker: MarkerType | None = None,
) -> Line2D:
    return Line2D([], [], color=color, linestyle=linestyle, linewidth=linewidth, marker=marker)


def draw_legend(
    ax: Axes,
    entries: Sequence[LegendEntry],
    title: object = None,
    *,
    owns_figure: bool,
    location: str = "best",
    is_above: bool = False,
    font_size: FontSize | None = None,
) -> None:
    """Draw at `location` in the Axes or, with `owns_figure`, enlarge the figure and draw outside its panels."""
    if not entries:
        return
    figure = get_root_figure(ax)
    column_count = math.ceil(len(entries) / _MAX_LEGEND_ROWS)
    style: ArtistStyle = {"ncols": column_count, "fontsize": "small" if len(entries) > 8 else font_size}
    parent = figure if owns_figure and (is_above or len(figure.axes) > 1) else ax
    if not owns_figure:
        style |= {"loc": location, "title_fontsize": font_size}
    elif is_above:
        style |= {"loc": "outside upper center", "ncols": min(len(entries), _MAX_COLUMNS_ABOVE), "frameon": False}
    elif parent is ax:
        style |= {"loc": "upper left", "bbox_to_anchor": (1.02, 1), "borderaxespad": 0, "frameon": False}
    else:
        style |= {"loc": "outside right upper", "frameon": False}
    # The labels are set afterwards, because matplotlib hides one that starts with an underscore.
    legend = parent.legend([handle for handle, _ in entries], ["-"] * len(entries), alignment="left", **style)
    for text, (_, label) in zip(legend.get_texts(), entries):
        text.set(text=wrap_text(label, 28 if len(entries) <= 10 else 60), parse_math=False)
    if title is not None:
        legend.set_title(wrap_text(title, 24 * column_count))
        legend.get_title().set_parse_math(False)
    if owns_figure:
        width, height = (pixels / figure.dpi for pixels in legend.get_window_extent().size)
        if is_above:
            figure.set_size_inches(max(figure.get_figwidth(), width + 0.2), figure.get_figheight() + height)
        else:
            figure.set_size_inches(figure.get_figwidth() + 0.8 * width, max(figure.get_figheight(), height + 1))
