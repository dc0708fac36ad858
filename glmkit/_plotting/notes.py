"""Drawing of a plot's caption."""

from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from glmkit._plotting.figures import get_root_figure, get_size_inches
from glmkit._plotting.text import wrap_text
from glmkit._plotting.theme import ArtistStyle, estimate_character_count, get_foreground_color

_MAX_NOTE_FRACTION = 0.4  # of the height of the user's Axes


def draw_note(ax: Axes, sentences: Iterable[str], *, owns_figure: bool) -> None:
    """Draw the sentences at the top of the user's Axes or, with `owns_figure`, below the figure."""
    text = " ".join(sentences)
    if not text:
        return
    style: ArtistStyle = {"fontsize": "small", "color": get_foreground_color(0.7), "parse_math": False, "ha": "left"}
    if owns_figure:
        figure = get_root_figure(ax)
        text = wrap_text(text, estimate_character_count(figure.get_figwidth(), "small"))
        figure.supxlabel(text, x=0.01, **style)
        line_height = 22 / estimate_character_count(10, "small")
        figure.set_figheight(figure.get_figheight() + line_height * text.count("\n"))
        return
    text = wrap_text(text, estimate_character_count(get_size_inches(ax)[0], "small"))
    note = Axes.text(ax, 0.01, 0.99, text, transform=ax.transAxes, va="top", **style)
    if ax.name == "rectilinear":
        _reserve_top_margin(ax, min(note.get_window_extent().height / ax.bbox.height + 0.02, _MAX_NOTE_FRACTION))


def _reserve_top_margin(ax: Axes, height_fraction: float) -> None:
    """Extend the y limits, so that the top `height_fraction` of `ax` holds neither data nor the legend."""
    if (legend := ax.get_legend()) is not None:
        legend.set_bbox_to_anchor((0, 0, 1, 1 - height_fraction))
    lower, upper = ax.get_ylim()
    scale = ax.yaxis.get_transform()
    scaled_lower, scaled_upper = scale.transform([lower, upper])
    (extended_upper,) = scale.inverted().transform(
        [scaled_lower + (scaled_upper - scaled_lower) / (1 - height_fraction)]
    )
    if ax.get_aspect() == "auto":
        if isinstance(ax.yaxis.get_major_locator(), MaxNLocator):  # a tick in the margin could read P = 1.2
            ax.set_yticks([tick for tick in ax.get_yticks() if lower <= tick <= upper])
        ax.set_ylim(lower, extended_upper)
    else:  # with a fixed aspect, the view limits are derived from the data limits
        ax.update_datalim([(np.mean(ax.get_xlim()), ax.dataLim.y1 + extended_upper - upper)])
        ax.autoscale_view()
