"""Colors, marker styles and font metrics, derived from the user's matplotlib theme."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.colors import ListedColormap, is_color_like, to_rgb
from matplotlib.font_manager import FontProperties
from matplotlib.patheffects import AbstractPathEffect, withStroke

from glmkit._arrays import Array
from glmkit._messages import format_values
from glmkit._plotting.options import Style
from glmkit._reporting.labels import format_level
from glmkit.exceptions import DataError

type Color = tuple[float, float, float]
type FontSize = str | float
type ArtistStyle = dict[str, Any]  # keyword arguments of a matplotlib artist, each with its own type

POINTS_PER_INCH = 72
_CHARACTER_WIDTH_RATIO = 0.56  # mean character width / font size
_MAX_VECTOR_POINTS = 2_000  # larger scatters are rasterized in PDF and SVG output
_MAX_ORDERED_QUALITATIVE_COLORS = 4
_COLORBLIND_PALETTE_ORDER = (0, 1, 2, 4, 3, 9, 7, 5, 6, 8)


def has_default_params(*keys: str) -> bool:
    return all(mpl.rcParams[key] == mpl.rcParamsDefault[key] for key in keys)  # type: ignore[index]


def get_palette(color_count: int, ordered: bool = False) -> list[Color]:
    """Return the user's color cycle if it is long enough, and otherwise colorblind-safe colors."""
    if not has_default_params("axes.prop_cycle"):
        user_colors = mpl.rcParams["axes.prop_cycle"].by_key().get("color", [])
        if color_count <= len(user_colors):
            return [to_rgb(color) for color in user_colors[:color_count]]
    qualitative = sns.color_palette("colorblind")
    if color_count > len(qualitative) or (ordered and color_count > _MAX_ORDERED_QUALITATIVE_COLORS):
        return [to_rgb(tuple(color)) for color in build_colormap()(np.linspace(0, 1, color_count))]
    return [qualitative[index] for index in _COLORBLIND_PALETTE_ORDER[:color_count]]


def resolve_colors(style: Style, levels: Sequence[object] = (None,), ordered: bool = False) -> list[Color]:
    """Return a color for each of `levels`, from `style.color`, `style.palette` or the theme."""
    palette = style.palette
    if style.color is not None:
        if palette is not None or len(levels) > 1:
            raise DataError("color= is for a plot of one series. For several series, pass only palette=.")
        return [_parse_color("color", style.color)]
    if palette is None:
        return get_palette(len(levels), ordered)
    if isinstance(palette, str):
        try:
            return [to_rgb(color) for color in sns.color_palette(palette, len(levels))]
        except ValueError:
            raise DataError(f'palette={palette!r} is not a seaborn palette, such as "Set2" or "viridis".') from None
    if isinstance(palette, Mapping):
        colors = {format_level(level): color for level, color in palette.items()}
        if missing := [level for level in levels if format_level(level) not in colors]:
            raise DataError(f"palette has no color for {format_values(missing)}. Give one for every level.")
        return [_parse_color("palette", colors[format_level(level)]) for level in levels]
    if not pd.api.types.is_list_like(palette) or len(palette) < len(levels):
        raise DataError(f"palette must be a name, a dict by level, or a list of at least {len(levels)} colors.")
    return [_parse_color("palette", color) for color, _ in zip(palette, levels)]


def _parse_color(argument: str, color: object) -> Color:
    if not is_color_like(color):
        raise DataError(f'{argument} has {color!r}, which is not a matplotlib color, such as "navy" or "#1f77b4".')
    return to_rgb(color)  # type: ignore[arg-type]


def get_accent_color() -> Color:
    """Return a text color that contrasts with the palette's first. The fourth is red in most themes."""
    if has_default_params("axes.prop_cycle"):
        return sns.color_palette("colorblind")[3]
    return get_palette(4)[3]


def build_colormap() -> ListedColormap:
    """Return viridis without its lightest tenth, which has too little contrast with white."""
    return ListedColormap(mpl.colormaps["viridis"](np.linspace(0, 0.9, 256)))


def get_background_color() -> Color:
    facecolor = mpl.rcParams["axes.facecolor"]
    return to_rgb("white" if facecolor == "none" else facecolor)


def get_foreground_color(intensity: float = 1.0) -> Color:
    """Interpolate between the background (`intensity` 0) and the text color (`intensity` 1)."""
    background = np.array(get_background_color())
    red, green, blue = background + intensity * (np.array(to_rgb(mpl.rcParams["text.color"])) - background)
    return red, green, blue


def build_scatter_style(point_count: int) -> ArtistStyle:
    """Marker area and opacity decrease with `point_count`, to limit overplotting."""
    density = max(point_count / 100, 1)
    return {
        "s": max(0.7 * mpl.rcParams["lines.markersize"] ** 2 / density**0.35, 3),
        "alpha": max(0.75 / density**0.3, 0.08),
        "linewidths": 0,
        "rasterized": point_count > _MAX_VECTOR_POINTS,
    }


def compute_relative_areas(weights: pd.Series) -> Array:
    """Return marker area factors proportional to `weights`, clipped to a legible range."""
    return np.clip(weights / weights.mean(), 0.25, 6).to_numpy()


def build_reference_line_style() -> ArtistStyle:
    return {"color": get_foreground_color(0.4), "linewidth": 0.8, "linestyle": "--", "zorder": 0}


def build_text_outline() -> list[AbstractPathEffect]:
    """Return path effects that keep text legible over other artists."""
    return [withStroke(linewidth=2, foreground=get_background_color())]


def estimate_character_count(inches: float, font_size: FontSize = "medium") -> int:
    """Estimate how many characters fit in a length."""
    character_width = _CHARACTER_WIDTH_RATIO * FontProperties(size=font_size).get_size_in_points()
    return int(inches * POINTS_PER_INCH / character_width)
