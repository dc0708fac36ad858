"""Drawing of the observations, curves and confidence bands of one or more models."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from glmkit._arrays import Array
from glmkit._model.fitted_model import FittedModel
from glmkit._plotting.axis_labels import (
    format_axis_label,
    set_axis_labels,
    set_dimension_ticks,
    set_level_ticks,
    set_log_ticks,
)
from glmkit._plotting.captions import describe_chart, describe_omissions
from glmkit._plotting.data.chart import Chart, Layer, build_chart
from glmkit._plotting.data.dimensions import has_continuous_x
from glmkit._plotting.data.predictions import INTERVAL_COLUMNS
from glmkit._plotting.figures import get_size_inches
from glmkit._plotting.jitter import apply_jitter
from glmkit._plotting.limits import (
    VerticalLimits,
    compute_vertical_limits,
    describe_clipped_points,
    mark_clipped_points,
)
from glmkit._plotting.notes import draw_note
from glmkit._plotting.options import PlotOptions
from glmkit._plotting.series import Dodge, SeriesKey, SeriesLayout
from glmkit._plotting.theme import (
    POINTS_PER_INCH,
    ArtistStyle,
    Color,
    build_scatter_style,
    compute_relative_areas,
    get_background_color,
)
from glmkit.exceptions import emit_warning

_MAX_BANDS_PER_PANEL = 12  # more would hide each other and the observations
_MAX_MODELS_WITH_BANDS = 4  # lower, because models of the same data overlap
_MAX_FULL_WIDTH_LINES = 30
_OBSERVATION_INTENSITY = 0.6  # of gray observations


def plot_predictions(models: Mapping[str, FittedModel], options: PlotOptions, ax: Axes | None) -> Axes | Array:
    chart = build_chart(models, options)
    y_limits = compute_vertical_limits(chart, options)
    layout = SeriesLayout(chart, options.style, ax)
    renderer = ChartRenderer(chart, layout, options, y_limits)
    for model_index, layer in enumerate(chart.layers):
        renderer.draw_points(layer, model_index)
        renderer.draw_means(layer, model_index)
    for model_index, layer in enumerate(chart.layers):
        renderer.draw_curves(layer, model_index)
    renderer.set_limits()
    renderer.label_axes()
    layout.draw_legend(use_lines=chart.has_continuous_curves)
    if options.style.show_note:
        sentences = describe_chart(
            chart,
            options,
            renderer.has_bands and (renderer.has_bars or chart.has_continuous_curves),
            explain_marks=layout.owns_figure,
        )
        sentences += describe_clipped_points(np.concatenate([[], *renderer.drawn_observations]), y_limits)
        draw_note(layout.axes.flat[0], sentences, owns_figure=layout.owns_figure)
    elif omissions := " ".join(describe_omissions(chart)):
        emit_warning(omissions)
    return layout.axes.item() if layout.axes.size == 1 else layout.axes.squeeze()


class ChartRenderer:
    def __init__(self, chart: Chart, layout: SeriesLayout, options: PlotOptions, y_limits: VerticalLimits) -> None:
        self.chart, self.layout, self.options = chart, layout, options
        self.rng = np.random.default_rng(options.seed)
        self.x = chart.dimensions.get("x")
        self.x_level_count = len(self.x.values) if self.x else 1
        self.is_x_discrete = not has_continuous_x(chart.dimensions)
        self.shares_observations = sum(layer.draws_observations for layer in chart.layers) == 1
        series_per_panel = math.prod(layout.count_levels(role) for role in layout.style_roles)
        has_too_many_bands = series_per_panel > _MAX_BANDS_PER_PANEL or len(chart.layers) > _MAX_MODELS_WITH_BANDS
        self.has_bands = not (has_too_many_bands and chart.has_continuous_curves)
        self.has_bars = not (layout.connects_levels and series_per_panel > _MAX_BANDS_PER_PANEL)
        self.line_style: ArtistStyle = (
            {"linewidth": 0.6, "alpha": 0.6} if series_per_panel > _MAX_FULL_WIDTH_LINES else {}
        )
        self.band_alpha = 0.2 if series_per_panel <= 3 else 0.12
        self.y_limits = y_limits
        self.drawn_observations: list[Array] = []
        self.marker_size = self._compute_marker_size()

    def draw_points(self, layer: Layer, model_index: int) -> None:
        layout, points = self.layout, layer.observations.points
        if points is None or points.empty:
            return
        style = build_scatter_style(len(points) // layout.axes.size)
        style["rasterized"] = build_scatter_style(len(points))["rasterized"]
        if layer.observations.means is not None or self.is_x_discrete:
            style["alpha"] *= 0.5
        points = apply_jitter(
            points,
            self.options.jitter,
            self.rng,
            dodge_width=self._compute_dodge({}).width,
            is_probability=layer.view.is_probability,
            hue_count=len(layout.labels.get("hue", ())),
            is_log_x=self.x is not None and self.x.is_log,
        )
        points = points.assign(area=style.pop("s") * compute_relative_areas(points["weight"]))
        for ax, key, rows in layout.iterate_series(points, self._get_observation_key(model_index)):
            x = rows["x"] + self._compute_dodge(key).offset
            if self.options.show_residuals:
                color = layout.get_color({**key, "model": model_index})
                ax.vlines(x, rows["observed"], rows["fitted"], color=color, linewidth=0.7, alpha=0.7 * style["alpha"])
            if layer.draws_observations:
                color = layout.get_color(key, _OBSERVATION_INTENSITY)
                ax.scatter(x, rows["observed"], s=rows["area"], color=color, **style)
                self._mark_clipped(ax, x, rows["observed"], color)

    def draw_means(self, layer: Layer, model_index: int) -> None:
        layout, observations, area = self.layout, layer.observations, self.marker_size**2
        if observations.means is None:
            return
        if layer.view.is_categorical:
            area *= 0.6
        means = self._recode_outcomes(observations.means, layer.view.outcomes)
        if layer.draws_observations:
            for ax, key, rows in layout.iterate_series(means, self._get_observation_key(model_index)):
                colors = (layout.get_color(key, _OBSERVATION_INTENSITY), get_background_color())
                face, edge = reversed(colors) if self.is_x_discrete else colors
                x = rows["x"] + self._compute_mean_offset(key)
                ax.scatter(x, rows["observed"], s=1.1 * area, facecolor=face, edgecolor=edge, linewidths=0.9, zorder=3)
                self._mark_clipped(ax, x, rows["observed"], colors[0])
        for ax, key, rows in layout.iterate_series(means, {"model": model_index}):
            color, x = layout.get_color(key), rows["x"] + self._compute_mean_offset(key)
            if self.options.show_residuals and observations.points is None:
                ax.vlines(x, rows["observed"], rows["fitted"], color=color, linewidth=0.7)
            if observations.draws_fitted_means:
                ax.scatter(x, rows["fitted"], s=0.6 * area, color=color, marker="x", linewidths=1, zorder=4)

    def draw_curves(self, layer: Layer, model_index: int) -> None:
        layout, curves, size = self.layout, layer.curves, self.marker_size
        if "outcome" in curves:
            outcomes = curves["outcome"].cat
            curves = self._recode_outcomes(curves.assign(outcome=outcomes.codes), outcomes.categories)
        # matplotlib omits infinite coordinates, so an unbounded interval ends far outside the limits.
        margin = 10 * (self.y_limits.upper - self.y_limits.lower)
        finite_bounds = {np.inf: self.y_limits.upper + margin, -np.inf: self.y_limits.lower - margin}
        curves = curves.replace({"conf_low": finite_bounds, "conf_high": finite_bounds})
        for ax, key, rows in layout.iterate_series(curves, {"model": model_index}):
            color = layout.get_color(key)
            line_style, marker = layout.get_line_style_and_marker(key)
            rows = rows.drop_duplicates("x")  # a group with one value of x is drawn as a point
            x = rows["x"].to_numpy() + self._compute_dodge(key).offset
            estimate, lower, upper = rows[INTERVAL_COLUMNS].to_numpy().T
            if layer.is_continuous and len(rows) > 1:
                if self.has_bands:
                    ax.fill_between(x, lower, upper, color=color, alpha=self.band_alpha, linewidth=0)
                ax.plot(x, estimate, color=color, linestyle=line_style, **self.line_style)
            else:
                if self.has_bars:
                    ax.vlines(x, lower, upper, color=color, linewidth=size / 4, zorder=2.5)
                line_style = line_style if layout.connects_levels and self.is_x_discrete else ""
                ax.plot(
                    x,
                    estimate,
                    color=color,
                    linestyle=line_style,
                    marker=marker,
                    markersize=size,
                    zorder=3.5,
                    **self.line_style,
                )

    def set_limits(self) -> None:
        """Give every panel the same limits."""
        first_ax, *other_axes = self.layout.axes.flat
        for ax in other_axes:
            ax.sharex(first_ax)
            ax.sharey(first_ax)
        if self.x and self.x.is_log:
            first_ax.set_xscale("log")
        if self.options.log_y:
            first_ax.set_yscale("log")
        first_ax.autoscale_view()
        if self.y_limits.is_clipped:
            first_ax.set_ylim(self.y_limits.lower, self.y_limits.upper)
        if self.is_x_discrete:
            first_ax.set_xlim(-0.5, self.x_level_count - 0.5)
        elif len(self.layout.bottom_axes) > 2 and self.x and not self.x.is_log:
            first_ax.locator_params("x", nbins=5)  # the default lets labels such as -0.75 overlap in narrow panels

    def label_axes(self) -> None:
        layout, x, views = self.layout, self.x, [layer.view for layer in self.chart.layers]
        if len({view.axis_label for view in views}) == 1:
            y_label = views[0].axis_label
        else:
            y_label = "; ".join(dict.fromkeys(view.quantity for view in views))
        if "outcome" in (layout.column_role, layout.row_role):  # the panels' titles name the outcomes
            y_label = y_label.replace(f" of each level of {views[0].response_label}", "")
        first_ax = layout.axes.flat[0]
        x_label = format_axis_label(x, self.chart.labels) if x else None
        for ax in layout.axes.flat:
            is_bottom, is_left = ax in layout.bottom_axes, ax in layout.left_axes
            if x:
                set_dimension_ticks(ax.xaxis, x, self.chart.labels, layout.owns_figure and ax is first_ax)
            else:
                set_level_ticks(ax.xaxis, ["All rows"])
            if self.options.log_y:
                set_log_ticks(ax.yaxis)
            set_axis_labels(ax, x_label if is_bottom else None, y_label if is_left else None)
            if layout.owns_figure:
                ax.tick_params(labelbottom=is_bottom, labelleft=is_left)

    def _mark_clipped(self, ax: Axes, x: pd.Series, observed: pd.Series, color: Color) -> None:
        self.drawn_observations.append(observed.to_numpy())
        mark_clipped_points(ax, x.to_numpy(), observed.to_numpy(), self.y_limits, color)

    def _get_observation_key(self, model_index: int) -> SeriesKey:
        return {} if self.shares_observations else {"model": model_index}

    def _compute_dodge(self, key: SeriesKey) -> Dodge:
        return self.layout.compute_dodge(key) if self.is_x_discrete else Dodge(0.0, 0.0)

    def _compute_mean_offset(self, key: SeriesKey) -> float:
        """Shift a level's observed means to the left of the model's interval, which would hide them."""
        offset, width = self._compute_dodge(key)
        is_shared = "model" in self.layout.style_roles and "model" not in key
        is_between_models = is_shared and len(self.chart.layers) % 2 == 0
        return offset if is_between_models else offset - min(0.3 * width, 0.1)

    def _compute_marker_size(self) -> float:
        if not self.is_x_discrete:
            return 7 if self.layout.axes.size == 1 else 6
        level_spacing = POINTS_PER_INCH * get_size_inches(self.layout.axes.flat[0])[0] / self.x_level_count
        return float(np.clip(0.5 * level_spacing * self._compute_dodge({}).width, 2.5, 7))

    def _recode_outcomes(self, table: pd.DataFrame, outcomes: Sequence[object] | None) -> pd.DataFrame:
        """Convert `outcome` from an index into one model's `outcomes` to an index into those of all models."""
        if outcomes is None:
            return table.drop(columns="outcome", errors="ignore")
        indices = np.array([self.layout.outcomes.index(outcome) for outcome in outcomes])
        return table.assign(outcome=indices[table["outcome"]])
