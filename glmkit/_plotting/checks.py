"""The four diagnostic panels."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from glmkit._arrays import Array
from glmkit._model.model_with_data import ModelWithData
from glmkit._model.options import Seed
from glmkit._plotting.axis_labels import set_axis_labels
from glmkit._plotting.captions import describe_sample
from glmkit._plotting.data.diagnostics import Diagnostics, compute_diagnostics
from glmkit._plotting.figures import create_axes_grid
from glmkit._plotting.legends import draw_legend
from glmkit._plotting.notes import draw_note
from glmkit._plotting.point_labels import draw_point_labels
from glmkit._plotting.text import format_value, wrap_text
from glmkit._plotting.theme import Color, build_reference_line_style, build_scatter_style, get_palette

_LABELED_ROW_COUNT = 3
_MAX_LABEL_OBSTACLES = 200


def plot_checks(model: ModelWithData, *, seed: Seed = 0) -> Array:
    diagnostics = compute_diagnostics(model, seed)
    observations, outliers, trends = diagnostics.observations, diagnostics.outliers, diagnostics.trends
    axes = create_axes_grid(2, 2, relative_size=(1.35, 1.4))
    residual_ax, qq_ax, spread_ax, leverage_ax = axes.flat
    residual_ax.figure.get_layout_engine().set(hspace=0.08, wspace=0.05)
    point_color, accent_color = get_palette(2)
    deviance_label = "Standardized deviance residual"
    residual_label = "Quantile residual" if diagnostics.uses_quantile_residuals else deviance_label
    fitted_label = "Expected position among the outcomes" if model.family.is_categorical else "Fitted value"
    for ax, x, y, labels in (
        (residual_ax, "fitted", "residual", (fitted_label, residual_label, "Residuals against fitted values")),
        (qq_ax, "normal_quantile", "residual", ("Normal quantile", residual_label, "Normal Q–Q")),
        (spread_ax, "fitted", "spread", (fitted_label, "√|residual|", "Spread against fitted values")),
        (leverage_ax, "leverage", "std_residual", ("Leverage", deviance_label, "Influence")),
    ):
        if ax is spread_ax and diagnostics.frequencies is not None:
            _draw_frequencies(ax, diagnostics.frequencies, point_color, accent_color)
            continue
        ax.scatter(observations[x], observations[y], color=point_color, **build_scatter_style(len(observations)))
        if len(outliers):
            ax.scatter(outliers[x], outliers[y], color=point_color, s=14, linewidths=0)
        if x == "fitted":
            ax.plot(trends[x], trends[y], color=accent_color)
        ax.locator_params(nbins=5)
        set_axis_labels(ax, *labels)
    residual_ax.axhline(0, **build_reference_line_style())
    leverage_ax.axhline(0, **build_reference_line_style())
    qq_ax.axline((0, 0), slope=1, **build_reference_line_style())

    influential_rows = diagnostics.influential_rows[["leverage", "std_residual"]]
    ring_positions = influential_rows.to_numpy()[: None if diagnostics.is_sample else _LABELED_ROW_COUNT]
    leverage_ax.scatter(*ring_positions.T, s=45, facecolor="none", edgecolor=accent_color, linewidths=1.2)
    leverage_ax.margins(0.1)
    draw_note(residual_ax, _describe_diagnostics(diagnostics), owns_figure=True)
    row_labels = [wrap_text(format_value(label), 24) for label in influential_rows.index[:_LABELED_ROW_COUNT]]
    obstacles = np.vstack([ring_positions, observations[influential_rows.columns].to_numpy()[:_MAX_LABEL_OBSTACLES]])
    styles = [{"fontsize": "small"}] * len(row_labels)
    draw_point_labels(leverage_ax, ring_positions[:_LABELED_ROW_COUNT], row_labels, styles, obstacles)
    return axes


def _draw_frequencies(ax: Axes, frequencies: pd.DataFrame, observed_color: Color, expected_color: Color) -> None:
    lower_bounds = frequencies["count_low"].to_numpy()
    width = lower_bounds[-1] - lower_bounds[-2]
    centers = lower_bounds + (width - 1) / 2
    centers[0] -= width - 1  # the bar of the zeros is as wide as the others
    bars = ax.bar(centers, frequencies["observed"], 0.85 * width, color=observed_color, alpha=0.6)
    (line,) = ax.plot(centers, frequencies["expected"], color=expected_color, marker="o", markersize=4)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    x_label = f"Count (the last bar is {lower_bounds[-1]:,} or more)"
    if width > 1:
        x_label = f"Count (0, then bins of {width:,}; the last is {lower_bounds[-1]:,} or more)"
    set_axis_labels(ax, x_label, "Frequency", "Observed and expected counts")
    draw_legend(ax, [(bars[0], "Observed"), (line, "Expected")], owns_figure=False, font_size="small")


def _describe_diagnostics(diagnostics: Diagnostics) -> list[str]:
    sentences = ["Lines through residuals join means in bins. Rings mark the rows with the largest Cook's distances."]
    if diagnostics.uses_quantile_residuals:
        sentences.append("Quantile residuals, randomized within ties, are normal if the model is right.")
    if diagnostics.is_sample:
        sentences += describe_sample(len(diagnostics.observations), diagnostics.observation_count, "observations")
        marks = "rings and the outliers" if len(diagnostics.outliers) else "rings"
        sentences.append(f"The {marks} are chosen from them all.")
    counted = (
        diagnostics.observation_count if diagnostics.frequencies is None else diagnostics.frequencies["observed"].sum()
    )
    if counted < diagnostics.observation_count:
        sentences.append(f"Frequencies are of a sample of {counted:,.0f}.")
    if diagnostics.observations.empty:
        sentences.append("The fit is exact, so there are no residuals to draw.")
    return sentences
