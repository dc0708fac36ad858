"""The sentences of a caption: the fixed predictors, the meaning of the marks, and what could not be drawn."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from glmkit._plotting.data.chart import Chart, Layer
from glmkit._plotting.data.dimensions import Dimensions, has_continuous_x
from glmkit._plotting.data.view import ModelView
from glmkit._plotting.options import PlotOptions
from glmkit._plotting.text import format_confidence_level, format_value, label_levels
from glmkit._plotting.theme import compute_relative_areas
from glmkit._reporting.labels import Labels

_MAX_LISTED_PREDICTORS = 30
_MAX_LISTED_GROUPS = 4
_MIN_VISIBLE_AREA_DIFFERENCE = 0.01

RESIDUAL_LINES_SENTENCE = "Stems end at the rows' own fitted values."


def describe_sample(sample_size: int, total_count: int, noun: str = "rows") -> Iterator[str]:
    if sample_size < total_count:
        yield f"Points are an even sample of {sample_size:,} of the {total_count:,} {noun}."


def describe_points(points: pd.DataFrame, row_count: int, is_sample: bool) -> Iterator[str]:
    if is_sample:
        yield from describe_sample(len(points), row_count)
    if len(points) and np.ptp(compute_relative_areas(points["weight"])) > _MIN_VISIBLE_AREA_DIFFERENCE:
        yield "Larger points carry more weight."


def describe_hidden_predictors(views: Sequence[ModelView]) -> Iterator[str]:
    """List the fixed and the averaged predictors. Models may fix a predictor at different values."""
    values_by_name: dict[str, list[str]] = {}
    for view in views:
        for name, value in view.relevant_fixed_values.items():
            values_by_name.setdefault(view.labels.get_name(name), []).extend(label_levels(name, [value], view.labels))
    items = [f"{name} = {' or '.join(dict.fromkeys(values))}" for name, values in values_by_name.items()]
    if items:
        omitted_count = len(items) - _MAX_LISTED_PREDICTORS
        suffix = f", and {omitted_count:,} more as in grid()" if omitted_count > 0 else ""
        yield f"Held at {', '.join(items[:_MAX_LISTED_PREDICTORS])}{suffix}."
    if averaged := dict.fromkeys(view.labels.get_name(name) for view in views for name in view.averaged_factors):
        yield f"Averaged over {', '.join(averaged)}, with nested levels taken within their parent level."


def describe_random_effects(view: ModelView) -> Iterator[str]:
    """Say which curve of a mixed model is drawn."""
    groups = " and ".join(map(view.labels.get_name, view.omitted_groups))
    if view.typical_groups:
        yield f"Estimates are for a typical {groups} (random effects of zero), and are not means of the pooled data."
    elif groups:
        kind = "" if view.random_effects == "conditional" else "population means, "
        yield f"Estimates are {kind}averaged over {groups}."
    if names := [view.labels.get_name(name) for name in view.group_values]:
        yield f"Each group has its own {', '.join(names)}."


def describe_chart(chart: Chart, options: PlotOptions, has_bands: bool, explain_marks: bool) -> list[str]:
    """Without `explain_marks`, omit the sentences about standard marks, to save space in the user's Axes."""
    layers = chart.layers
    sentences = list(describe_hidden_predictors([layer.view for layer in layers]))
    has_unadjusted_data = any(
        layer.view.fixed_values and layer.draws_observations and not layer.observations.draws_fitted_means
        for layer in layers
    )
    if explain_marks and has_unadjusted_data and chart.has_continuous_curves:
        sentences.append("The data are of all rows.")
    if not has_bands:
        sentences.append(f"With so many curves, the {options.interval} bands are left out.")
    elif explain_marks or options.interval == "prediction":
        marks = "Bands" if chart.has_continuous_curves else "Bars"
        sentences.append(f"{marks} are {format_confidence_level(options.level)} {options.interval} intervals.")
    for layer in layers:
        sentences += describe_random_effects(layer.view)
        if explain_marks and layer.draws_observations and layer.observations.means is not None:
            sentences.append(_describe_means(layer.view, chart.dimensions))
        sentences += _describe_layer(layer, options)
    for dimension in chart.dimensions.values():
        if dimension.kind == "nearest" and any(layer.draws_observations for layer in layers):
            sentences.append(f"Each row goes with the nearest {chart.labels.get_name(dimension.name)} shown.")
    if len({layer.view.quantity for layer in layers}) > 1:
        quantities = "; ".join(f"{layer.name}: {layer.view.quantity}" for layer in layers)
        sentences.append(f"The models differ in what they predict ({quantities}).")
    elif len({layer.row_count for layer in layers} - {None}) > 1:
        sentences.append("The models were fitted to different rows, and the data are those of the largest set.")
    return list(dict.fromkeys([*sentences, *describe_omissions(chart)]))


def _describe_means(view: ModelView, dimensions: Dimensions) -> str:
    noun = "back-transformed means" if view.is_back_transformed else "proportions" if view.is_probability else "means"
    if has_continuous_x(dimensions):
        return f"Circles are observed {noun} in bins."
    return f"Open circles are {'unadjusted' if view.fixed_values else 'observed'} {noun}."


def _describe_layer(layer: Layer, options: PlotOptions) -> Iterator[str]:
    observations = layer.observations
    if layer.new_weight not in (None, 1):
        unit = "trials" if layer.view.family.weights_count_observations else "units of weight"
        yield f"The new observation has {format_value(layer.new_weight)} {unit}."
    if layer.draws_observations and observations.points is not None:
        yield from describe_points(observations.points, layer.row_count or 0, observations.is_sample)
        if options.has_jitter:
            yield "Points are jittered."
    if observations.draws_fitted_means:
        yield "Crosses are the same rows' fitted means."
    if any(table["observed"].isna().any() for table in observations.get_tables()):
        yield "Data with no finite value on this scale are left out."
    if options.show_residuals and observations.has_off_curve_fitted_values:
        yield RESIDUAL_LINES_SENTENCE
    if layer.view.is_back_transformed:
        yield f"The fit to {layer.view.design.specification.response.name} is a median on this scale."


def describe_omissions(chart: Chart) -> Iterator[str]:
    """Explain each curve, estimate and interval that is not drawn."""
    for layer in chart.layers:
        prefix = f"{layer.name}: " if len(chart.layers) > 1 else ""
        if len(layer.empty_groups):
            groups, x_name = (
                _format_groups(layer.empty_groups, chart.dimensions, chart.labels),
                chart.dimensions["x"].name,
            )
            yield f"{prefix}No rows, and so no curve, for {groups}; at= can give a range of {x_name}."
        curves = layer.curves
        is_missing = curves["estimate"].isna()
        is_infinite = np.isinf(curves["estimate"]) & layer.is_separated
        lacks_interval = np.isfinite(curves["estimate"]) & curves[["conf_low", "conf_high"]].isna().any(axis=1)
        if layer.is_separated:
            missing_cause, interval_cause = "the data do not determine it, under separation", "of separation"
        else:
            missing_cause, interval_cause = "the data do not determine it", "its standard error is not estimable"
        for is_omitted, subject, cause in (
            (is_missing, "estimate", missing_cause),
            (is_infinite, "finite estimate", "of separation"),
            (lacks_interval, "interval", interval_cause),
        ):
            if is_omitted.any():
                yield f"{prefix}No {subject}{_locate_rows(layer, is_omitted, chart.dimensions)}, because {cause}."


def _locate_rows(layer: Layer, is_selected: pd.Series, dimensions: Dimensions) -> str:
    """Return a phrase that names the groups of the selected rows of `layer.curves`."""
    if is_selected.all():
        return ""
    roles = [role for role in dimensions if role in layer.curves and not dimensions[role].is_continuous]
    if not roles:
        return f" at some values of {dimensions['x'].name}" if "x" in dimensions else " for some outcomes"
    fractions = is_selected.groupby([layer.curves[role] for role in roles]).mean()
    fractions = fractions[fractions > 0]
    groups = _format_groups(fractions.index.to_frame(index=False), dimensions, layer.view.labels)
    return f" for {groups}" if (fractions == 1).all() else f" for part of {groups}"


def _format_groups(groups: pd.DataFrame, dimensions: Dimensions, labels: Labels) -> str:
    """Format rows of level indices, with a column for each role."""
    levels = {role: dimensions[role].format_levels(labels) for role in groups}
    names = {role: labels.get_name(dimensions[role].name) for role in groups}
    items = [
        ", ".join(dict.fromkeys(f"{names[role]} = {levels[role][index]}" for role, index in group.items()))
        for group in groups.head(_MAX_LISTED_GROUPS).astype(int).to_dict("records")
    ]
    if len(groups) > _MAX_LISTED_GROUPS:
        items.append(f"and {len(groups) - _MAX_LISTED_GROUPS:,} more")
    return "; ".join(items)
