"""The panel, color, line style and dodge offset of each series: a combination of group, outcome and model."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from glmkit._arrays import Array
from glmkit._plotting.axis_labels import set_axis_labels
from glmkit._plotting.data.chart import Chart
from glmkit._plotting.figures import create_axes_grid
from glmkit._plotting.legends import LegendEntry, create_legend_handle, draw_legend
from glmkit._plotting.options import Style
from glmkit._plotting.text import label_levels
from glmkit._plotting.theme import ArtistStyle, Color, get_foreground_color, resolve_colors

type LineStyle = str | tuple[int, tuple[int, ...]]
type SeriesKey = Mapping[str, int]  # a level index for any of the roles hue, outcome, model, col and row

_LINE_STYLES: list[LineStyle] = ["-", "--", ":", "-.", (0, (7, 2)), (0, (5, 1, 1, 1, 1, 1)), (0, (1, 3))]
_MARKERS = "osD^vPX"
_MAX_UNWRAPPED_PANELS = 4
_DODGE_WIDTH = 0.8  # in units of the distance between levels
_CONNECTED_DODGE_WIDTH = 0.45
_MAX_OVERLAID_OUTCOMES = 4  # of curves with bands
_MAX_LEGEND_ENTRIES = 60


class Dodge(NamedTuple):
    offset: float  # from the level's tick
    width: float


class SeriesLayout:
    """The first of `style_roles` is mapped to color, and the others to line style and marker."""

    def __init__(self, chart: Chart, style: Style, ax: Axes | None) -> None:
        grouping = {role: dimension for role, dimension in chart.dimensions.items() if role != "x"}
        self.owns_figure = ax is None
        self.titles = {role: chart.labels.get_name(dimension.name) for role, dimension in grouping.items()}
        self.labels = {role: dimension.format_levels(chart.labels) for role, dimension in grouping.items()}
        levels: dict[str | None, Sequence[object]] = {role: dimension.levels for role, dimension in grouping.items()}
        ordered_roles = {role for role, dimension in grouping.items() if dimension.is_ordered}
        categorical_layers = [layer for layer in chart.layers if "outcome" in layer.curves]
        self.outcomes = list(
            dict.fromkeys(outcome for layer in categorical_layers for outcome in layer.curves["outcome"].unique())
        )
        if categorical_layers:
            view = categorical_layers[0].view
            self.titles["outcome"], levels["outcome"] = view.response_label, self.outcomes
            self.labels["outcome"] = label_levels(view.response_name, self.outcomes, chart.labels)
            if view.family.is_ordered:
                ordered_roles.add("outcome")
        if len(chart.layers) > 1:
            self.titles["model"], self.labels["model"] = "Model", [layer.name for layer in chart.layers]
            levels["model"] = self.labels["model"]

        self.column_role = "col" if "col" in grouping else None
        self.row_role = "row" if "row" in grouping else None
        has_many_curves = chart.has_continuous_curves and len(self.outcomes) > _MAX_OVERLAID_OUTCOMES
        has_other_colors = "hue" in grouping or len(chart.layers) > 1
        if (
            len(categorical_layers) == len(chart.layers)
            and self.owns_figure
            and (has_other_colors or (has_many_curves and not grouping))
        ):
            if self.column_role is None:
                self.column_role = "outcome"
            elif self.row_role is None:
                self.row_role = "outcome"
        panel_roles = (self.column_role, self.row_role)
        self.style_roles = [
            role for role in ("hue", "outcome", "model") if role in self.labels and role not in panel_roles
        ]
        self.color_role = self.style_roles[0] if self.style_roles else None
        self.colors = resolve_colors(style, levels.get(self.color_role, [None]), self.color_role in ordered_roles)
        x, hue = chart.dimensions.get("x"), grouping.get("hue")
        # A hue that is the same column as x has one level at each tick, so it is neither dodged nor connected.
        self.undodged_role = "hue" if x and hue and hue.name == x.name else None
        self.connects_levels = any(role not in (self.undodged_role, "model") for role in self.style_roles)
        self.axes = self._create_panels(ax)

    def count_levels(self, role: str | None) -> int:
        return 1 if role is None else len(self.labels[role])

    def _create_panels(self, ax: Axes | None) -> Array:
        """Return the Axes as row levels × column levels. A single long row or column is wrapped in the figure."""
        shape = (self.count_levels(self.row_role), self.count_levels(self.column_role))
        panel_count, column_count = math.prod(shape), shape[1]
        if min(shape) == 1 and panel_count > _MAX_UNWRAPPED_PANELS:
            min_row_count = math.ceil(panel_count / _MAX_UNWRAPPED_PANELS)
            column_count = max(math.ceil(panel_count / min_row_count), math.ceil(math.sqrt(panel_count)))
        row_count = math.ceil(panel_count / column_count)
        relative_size = (max(0.42 * column_count + 0.1, 1), max(0.5 * row_count + 0.25, 0.8))
        grid = create_axes_grid(row_count, column_count, ax, relative_size if panel_count > 1 else (1, 1))
        self.left_axes = list(grid[:, 0])
        self.bottom_axes = list(grid.flat[max(panel_count - column_count, 0) : panel_count])
        for unused_panel in grid.flat[panel_count:]:
            unused_panel.remove()
        axes = grid.flat[:panel_count].reshape(shape)
        for indices, panel in np.ndenumerate(axes):
            title_lines = [
                f"{self.titles[role]} = {self.labels[role][index]}"
                for role, index in zip((self.row_role, self.column_role), indices)
                if role is not None
            ]
            set_axis_labels(panel, title="\n".join(title_lines) or None)
        return axes

    def iterate_series(
        self, table: pd.DataFrame, base_key: SeriesKey
    ) -> Iterator[tuple[Axes, SeriesKey, pd.DataFrame]]:
        """Yield the rows of each series, once for each of its panels. Without a panel role, it is in all of them."""
        roles = [role for role in self.labels if role in table]
        for level_indices, rows in table.groupby(roles) if roles else [((), table)]:
            key = {**dict(zip(roles, level_indices)), **base_key}
            panel_index = tuple(
                key[role] if role is not None and role in key else slice(None)
                for role in (self.row_role, self.column_role)
            )
            for ax in np.ravel(self.axes[panel_index]):
                yield ax, key, rows

    def get_color(self, key: SeriesKey, neutral_intensity: float = 0.85) -> Color:
        """A series that has no level of the color role is gray."""
        if self.color_role is None:
            return self.colors[0]
        return self.colors[key[self.color_role]] if self.color_role in key else get_foreground_color(neutral_intensity)

    def get_line_style_and_marker(self, key: SeriesKey) -> tuple[LineStyle, str]:
        index = 0
        for role in self.style_roles[1:]:
            index = index * self.count_levels(role) + key.get(role, 0)
        return _LINE_STYLES[index % len(_LINE_STYLES)], _MARKERS[index % len(_MARKERS)]

    def compute_dodge(self, key: SeriesKey) -> Dodge:
        offset, width = 0.0, _CONNECTED_DODGE_WIDTH if self.connects_levels else _DODGE_WIDTH
        for role in self.style_roles:
            if role != self.undodged_role:
                width /= self.count_levels(role)
                if role in key:
                    offset += width * (key[role] - (self.count_levels(role) - 1) / 2)
        return Dodge(offset, width)

    def draw_legend(self, use_lines: bool) -> None:
        if self.color_role is None or self.count_levels(self.color_role) > _MAX_LEGEND_ENTRIES:
            return
        entries: list[LegendEntry] = []
        for role in self.style_roles:
            prefix = "" if role in (self.color_role, "model") else f"{self.titles[role]} = "
            for index, label in enumerate(self.labels[role]):
                line_style, marker = self.get_line_style_and_marker({role: index})
                style: ArtistStyle = {"linestyle": line_style, "linewidth": 2}
                if not use_lines:
                    style = {"linestyle": line_style if self.connects_levels else "", "marker": marker}
                entries.append((create_legend_handle(self.get_color({role: index}), **style), prefix + label))
        draw_legend(self.axes.flat[0], entries, self.titles[self.color_role], owns_figure=self.owns_figure)
