"""A panel for each term: its contribution to the linear predictor, with partial residuals."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm

from glmkit._arrays import Array
from glmkit._model.fitted_model import FittedModel
from glmkit._model.model_with_data import ModelWithData
from glmkit._plotting.axis_labels import format_axis_label, set_axis_labels, set_dimension_ticks
from glmkit._plotting.captions import describe_sample
from glmkit._plotting.data.dimensions import resolve_plot_labels
from glmkit._plotting.data.predictions import INTERVAL_COLUMNS
from glmkit._plotting.data.terms import MAX_RESIDUALS, TermGroup, TermPanel, build_term_panels
from glmkit._plotting.figures import create_wrapped_axes
from glmkit._plotting.legends import create_legend_handle, draw_legend
from glmkit._plotting.limits import (
    VerticalLimits,
    choose_limits,
    concatenate_columns,
    describe_clipped_points,
    mark_clipped_points,
)
from glmkit._plotting.notes import draw_note
from glmkit._plotting.options import AxisLimits, Style, validate_limits
from glmkit._plotting.text import format_confidence_level, label_levels
from glmkit._plotting.theme import (
    Color,
    build_reference_line_style,
    build_scatter_style,
    get_foreground_color,
    resolve_colors,
)
from glmkit._reporting.labels import Labels

_DODGE_WIDTH = 0.6
_MAX_LEGEND_ENTRIES = 10
_PART_TITLES = {"mean": "Mean", "zero": "Probability of zero"}


def plot_terms(
    model: FittedModel,
    names: Sequence[str],
    *,
    part: str | None,
    show_residuals: bool,
    level: float,
    y_limits: AxisLimits,
    style: Style,
    ax: Axes | None,
) -> Axes | Array:
    validate_limits(y_limits)
    panels = build_term_panels(model, names, part, level, show_residuals)
    labels = resolve_plot_labels(style.labels, [model], (d for panel in panels for d in panel.dimensions.values()))
    colors = [_resolve_panel_colors(panel, style) for panel in panels]
    axes = create_wrapped_axes(len(panels), ax)
    sentences = [f"Bands and bars are {format_confidence_level(level)} confidence intervals."]
    if all("y" in panel.dimensions for panel in panels):
        sentences.clear()
    sentences += _describe_panels(model, panels, labels)
    for index in dict.fromkeys(panel.group.predictor_index for panel in panels):
        own = [item for item in zip(panels, axes, colors) if item[0].group.predictor_index == index]
        lines = [panel for panel, *_ in own if "y" not in panel.dimensions]
        residuals = concatenate_columns([panel.residuals for panel in lines], "residual")
        curves = [panel.curves for panel in lines]
        band_edges = concatenate_columns(curves, "conf_low", "conf_high")
        limits = choose_limits(concatenate_columns(curves, "estimate"), band_edges, residuals, y_limits)
        sentences += describe_clipped_points(residuals, limits)
        for panel, panel_ax, panel_colors in own:
            effect_label = _format_effect_label(model, panel.group, labels)
            if "y" in panel.dimensions:
                _draw_surface(panel_ax, panel, effect_label, labels)
            else:
                _draw_curves(panel_ax, panel, panel_colors, limits, labels)
                set_axis_labels(panel_ax, y_label=effect_label)
            x = panel.dimensions["x"]
            set_dimension_ticks(panel_ax.xaxis, x, labels)
            set_axis_labels(panel_ax, format_axis_label(x, labels), title=_format_title(model, panel.group, labels))
    if style.show_note:
        draw_note(axes[0], dict.fromkeys(sentences), owns_figure=ax is None)
    return axes.item() if len(axes) == 1 else axes


def _resolve_panel_colors(panel: TermPanel, style: Style) -> list[Color]:
    """`style.color` is for the panels with one series, and `style.palette` for the others."""
    if (hue := panel.dimensions.get("hue")) is None:
        return resolve_colors(Style(color=style.color))
    return resolve_colors(Style(palette=style.palette), hue.levels, hue.is_ordered)


def _draw_curves(ax: Axes, panel: TermPanel, colors: list[Color], limits: VerticalLimits, labels: Labels) -> None:
    x, hue, rng = panel.dimensions["x"], panel.dimensions.get("hue"), np.random.default_rng(0)
    width = 0 if x.is_continuous else _DODGE_WIDTH / len(colors)
    for index, color in enumerate(colors):
        offset = width * (index - (len(colors) - 1) / 2)
        if (points := panel.residuals) is not None:
            style = build_scatter_style(4 * len(points))
            points = points[points["hue"] == index] if hue else points
            positions = points["x"].to_numpy() + offset + 0.4 * width * rng.uniform(-1, 1, len(points))
            point_color = color if hue else get_foreground_color(0.55)
            ax.scatter(positions, points["residual"], color=point_color, **style)
            mark_clipped_points(ax, positions, points["residual"].to_numpy(), limits, point_color)
        curve = panel.curves[panel.curves["hue"] == index] if hue else panel.curves
        positions, (estimate, lower, upper) = curve["x"].to_numpy() + offset, curve[INTERVAL_COLUMNS].to_numpy().T
        if x.is_continuous:
            ax.fill_between(positions, lower, upper, color=color, alpha=0.25, linewidth=0)
            ax.plot(positions, estimate, color=color)
        else:
            ax.vlines(positions, lower, upper, color=color, zorder=3)
            ax.plot(positions, estimate, color=color, linestyle="-" if hue else "", marker="o", markersize=5, zorder=3)
    ax.axhline(0, **build_reference_line_style())
    if x.is_log:
        ax.set_xscale("log")
    if not x.is_continuous:
        ax.set_xlim(-0.5, len(x.values) - 0.5)
    if limits.upper > limits.lower:
        ax.set_ylim(limits.lower, limits.upper)
    if hue and len(colors) <= _MAX_LEGEND_ENTRIES:
        entries = [(create_legend_handle(color), label) for color, label in zip(colors, hue.format_levels(labels))]
        draw_legend(ax, entries, labels.get_name(hue.name), owns_figure=False, font_size="small")


def _draw_surface(ax: Axes, panel: TermPanel, effect_label: str, labels: Labels) -> None:
    """Draw filled contours over two numbers, with the positions of the rows."""
    x, y = panel.dimensions["x"], panel.dimensions["y"]
    mesh = panel.curves.pivot(index="y", columns="x", values="estimate")
    if mesh.notna().any(axis=None):
        contours = ax.contourf(mesh.columns, mesh.index, mesh, levels=12, cmap="RdBu_r", norm=CenteredNorm())
        ax.figure.colorbar(contours, ax=ax).set_label(effect_label, parse_math=False)
    if (points := panel.residuals) is not None:
        ax.scatter(points["x"], points["y"], color=get_foreground_color(), **build_scatter_style(10 * len(points)))
    ax.set(xscale="log" if x.is_log else "linear", yscale="log" if y.is_log else "linear")
    ax.set(xlim=x.limits, ylim=y.limits)
    set_dimension_ticks(ax.yaxis, y, labels)
    set_axis_labels(ax, y_label=format_axis_label(y, labels))


def _format_effect_label(model: FittedModel, group: TermGroup, labels: Labels) -> str:
    link_name = {"zero": "logit", "dispersion": "log"}.get(group.part, model.family.link.name)
    if link_name == "identity":
        return f"Effect on {labels.get_expression(model.design.specification.response)}"
    return f"Effect on the {link_name} scale"


def _format_title(model: FittedModel, group: TermGroup, labels: Labels) -> str | None:
    """Name the linear predictor, if the model has several."""
    family = model.family
    if family.coefficient_outcomes is not None and family.outcomes is not None:
        outcomes = label_levels(model.design.specification.response.columns[0], family.outcomes, labels)
        return f"{outcomes[group.predictor_index + 1]} vs. {outcomes[0]}"
    if group.part == "dispersion":
        return family.dispersion_quantity.capitalize()
    return _PART_TITLES[group.part] if family.predictor_count > 1 else None


def _describe_panels(model: FittedModel, panels: Sequence[TermPanel], labels: Labels) -> Iterator[str]:
    for panel in panels:
        names = " × ".join(map(labels.get_name, panel.group.variables))
        if panel.residuals is not None and isinstance(model, ModelWithData):
            yield "Points on contours are the rows." if "y" in panel.dimensions else "Points are partial residuals."
            yield from describe_sample(MAX_RESIDUALS, model.problem.rows.row_count)
        if panel.fixed_values:
            items = (f"{labels.get_name(k)} = {label_levels(k, [v], labels)[0]}" for k, v in panel.fixed_values.items())
            yield f"{names} is shown at {', '.join(items)}."
        if panel.curves["estimate"].isna().any():
            yield f"{names} is not drawn where the data do not determine a finite effect."
