"""The tables that a plot of one or more models displays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from glmkit._arrays import Array
from glmkit._inference.grid import get_exposure_variables, get_typical_value, is_factor
from glmkit._model.fitted_model import FittedModel
from glmkit._model.model_with_data import ModelWithData
from glmkit._plotting.data.curves import compute_curves, has_continuous_curve
from glmkit._plotting.data.dimensions import (
    Dimensions,
    get_column_names,
    has_column,
    has_continuous_x,
    has_factor_predictor,
    has_predictor,
    resolve_plot_labels,
    select_axis_scale,
)
from glmkit._plotting.data.group_values import find_group_values
from glmkit._plotting.data.groups import count_groups
from glmkit._plotting.data.observations import (
    MIN_EVENTS_PER_BIN,
    compute_bin_starts,
    compute_binned_means,
    sample_points,
)
from glmkit._plotting.data.predictions import CoordinatePredictor
from glmkit._plotting.data.roles import build_dimensions
from glmkit._plotting.data.view import ModelView
from glmkit._plotting.options import PlotOptions
from glmkit._reporting.labels import Labels
from glmkit.exceptions import DataError

MAX_POINTS = 10_000
MAX_BINARY_POINTS = 1_000  # more are overplotted into two lines
MAX_JITTERED_POINTS = 100_000
_BACKGROUND_POINTS = 2_000  # the size of the sample drawn behind binned means
_MIN_ROWS_TO_BIN = 200  # of a rare binary outcome
_MIN_ROWS_PER_VALUE = 20
_MAX_RARE_BINS = 12


class ObservationLayout(NamedTuple):
    max_points: int
    bin_starts: Array | None  # None if no means are drawn


class Observations(NamedTuple):
    points: pd.DataFrame | None = None
    means: pd.DataFrame | None = None
    is_sample: bool = False  # whether `points` omits some rows
    has_off_curve_fitted_values: bool = False  # whether the rows' fitted values can differ from the curves
    draws_fitted_means: bool = False

    def get_tables(self) -> list[pd.DataFrame]:
        return [table for table in (self.points, self.means) if table is not None]


@dataclass(frozen=True)
class Layer:
    """One model's tables. Of the layers with the same `view.quantity`, only one `draws_observations`."""

    name: str
    view: ModelView
    curves: pd.DataFrame
    empty_groups: pd.DataFrame
    is_continuous: bool  # whether `curves` are lines, rather than points with intervals
    is_separated: bool
    row_count: int | None  # None if the model holds no rows
    new_weight: float | None  # of a new observation, if the intervals are prediction intervals
    draws_observations: bool
    observations: Observations


@dataclass(frozen=True)
class Chart:
    dimensions: Dimensions
    layers: list[Layer]
    labels: Labels

    @property
    def has_continuous_curves(self) -> bool:
        return any(layer.is_continuous for layer in self.layers)


def build_chart(models: Mapping[str, FittedModel], options: PlotOptions) -> Chart:
    model_list = list(models.values())
    dimensions = dict(build_dimensions(model_list, options.column_names, options.at, options.part))
    if "x" in dimensions:
        dimensions["x"] = select_axis_scale(dimensions["x"], model_list, options.log_x)
    labels = resolve_plot_labels(options.style.labels, model_list, dimensions.values())
    displayed = get_column_names(dimensions)
    group_values = {name: find_group_values(model, dimensions, options.at) for name, model in models.items()}
    views = {
        name: ModelView.from_model(
            model,
            displayed,
            {**_get_shared_levels(model, model_list), **options.at},
            labels,
            scale=options.scale,
            part=options.part,
            random_effects=options.random_effects,
            group_values=group_values[name],
        )
        for name, model in models.items()
    }
    observed_models = {name: model for name, model in models.items() if isinstance(model, ModelWithData)}
    sources = _select_observation_sources(observed_models, views, displayed) if options.show_data else {}
    layouts = {
        name: _choose_observation_layout(observed_models[name], views[name], dimensions, options)
        for name in set(sources.values())
    }
    layers = []
    for name, model in models.items():
        view, observations = views[name], Observations()
        draws_observations = sources.get(name) == name
        if name in sources:
            observations = _compute_observations(
                observed_models[name], view, dimensions, layouts[sources[name]], draws_observations, options
            )
        new_weight = _choose_new_weight(model, view, options)
        curves = compute_curves(CoordinatePredictor(model, view, dimensions, options.at, options.level, new_weight))
        layer = Layer(
            name=name,
            view=view,
            curves=curves.table,
            empty_groups=curves.empty_groups,
            is_continuous=has_continuous_curve(model, dimensions),
            is_separated=model.solution.separation is not None,
            row_count=observed_models[name].problem.rows.row_count if name in observed_models else None,
            new_weight=new_weight,
            draws_observations=draws_observations,
            observations=observations,
        )
        layers.append(layer)
    return Chart(dimensions, layers, labels)


def _choose_new_weight(model: FittedModel, view: ModelView, options: PlotOptions) -> float | None:
    """Return the weight of the observation that a prediction interval is for: by default, the mean weight."""
    if options.interval != "prediction":
        return None
    if view.averaged_factors:
        raise DataError(
            f'interval="prediction" is for one observation, and this plot averages over {view.averaged_factors[0]!r}. '
            "Choose one of its levels with at=."
        )
    if options.weight is not None:
        return options.weight
    mean_weight = model.response.weight_sum / model.nobs
    return max(round(mean_weight), 1) if model.family.weights_count_observations else mean_weight


def _get_shared_levels(model: FittedModel, models: Sequence[FittedModel]) -> dict[str, object]:
    """Fix a numeric predictor that another model treats as a factor at that model's level, for comparability."""
    exposures = get_exposure_variables(model)
    numeric_names = [
        name for name in model.design.formula.variables if not is_factor(model, name) and name not in exposures
    ]
    return {
        name: get_typical_value(other, name)
        for other in models
        for name in numeric_names
        if has_factor_predictor(other, name) and other.design.dtypes[name] == model.design.dtypes[name]
    }


def _select_observation_sources(
    models: Mapping[str, ModelWithData], views: Mapping[str, ModelView], displayed: Sequence[str]
) -> dict[str, str]:
    """Map each model whose observations can be drawn to the model of the same quantity that has the most rows."""
    drawable = [
        name
        for name, model in models.items()
        if all(has_column(model, column) for column in displayed) and views[name].is_observable
    ]
    largest_by_quantity: dict[str, str] = {}
    for name in sorted(drawable, key=lambda name: -models[name].problem.rows.row_count):
        largest_by_quantity.setdefault(views[name].quantity, name)
    return {name: largest_by_quantity[views[name].quantity] for name in drawable}


def _choose_observation_layout(
    model: ModelWithData, view: ModelView, dimensions: Dimensions, options: PlotOptions
) -> ObservationLayout:
    row_count, is_continuous = model.problem.rows.row_count, has_continuous_x(dimensions)
    can_draw_points = not view.is_categorical and not (view.scale == "link" and model.family.is_discrete)
    max_points = MAX_JITTERED_POINTS if options.has_jitter else MAX_POINTS
    # Coincident binary points do not show the proportion of successes, and flatten the curve of a rare outcome.
    is_overplotted = view.is_binary and (
        not is_continuous
        or bool(model.design.specification.freq)
        or row_count > (MAX_BINARY_POINTS if view.rare_event_count is None else _MIN_ROWS_TO_BIN)
    )
    is_legible = options.has_jitter or options.show_residuals or not is_overplotted
    bin_count = options.bin_count
    if bin_count is not None:
        max_points = max_points if options.has_jitter else 0
    elif can_draw_points and is_legible and not is_continuous:
        return ObservationLayout(max_points if options.has_jitter else _BACKGROUND_POINTS, None)
    elif can_draw_points and is_legible and row_count <= max_points and not model.table.is_lazy:
        return ObservationLayout(max_points, None)
    else:
        bin_count = _choose_bin_count(model, view, dimensions)
        if not options.has_jitter:
            max_points = 0 if view.is_binary else _BACKGROUND_POINTS
    bin_starts = compute_bin_starts(model, view, dimensions, bin_count)
    return ObservationLayout(max_points if can_draw_points else 0, bin_starts)


def _choose_bin_count(model: ModelWithData, view: ModelView, dimensions: Dimensions) -> int:
    if has_continuous_x(dimensions):
        level_counts = model.get_column_summary(dimensions["x"].name).level_counts
        # With a rare outcome, the proportion at an infrequent value is 0 or far above the curve.
        if level_counts is not None and (
            view.rare_event_count is None or level_counts.totals.min() >= _MIN_ROWS_PER_VALUE
        ):
            return len(level_counts.values)
    group_count = count_groups(dimensions)
    bin_count: float = np.sqrt(model.nobs / group_count / view.family.output_count) / 2
    if view.rare_event_count is not None:
        bin_count = min(bin_count, view.rare_event_count / group_count / MIN_EVENTS_PER_BIN, _MAX_RARE_BINS)
    return int(np.clip(bin_count, 3, 20 if group_count * view.family.output_count == 1 else 10))


def _compute_observations(
    model: ModelWithData,
    view: ModelView,
    dimensions: Dimensions,
    layout: ObservationLayout,
    draws_observations: bool,
    options: PlotOptions,
) -> Observations:
    is_off_curve = bool(view.fixed_values or view.averaged_factors or view.typical_groups) or any(
        dimension.kind == "nearest" and has_predictor(model, dimension.name) for dimension in dimensions.values()
    )
    needs_rows = draws_observations or options.show_residuals
    is_default = options.bin_count is None and not options.show_residuals
    has_one_curve_per_group = has_continuous_x(dimensions) and not view.is_categorical
    draws_fitted_means = is_off_curve and layout.bin_starts is not None and (has_one_curve_per_group or not is_default)
    points = means = None
    if layout.max_points and needs_rows:
        points = sample_points(model, view, dimensions, layout.max_points)
    if layout.bin_starts is not None and (needs_rows or draws_fitted_means):
        means = compute_binned_means(model, view, dimensions, layout.bin_starts)
    is_sample = layout.max_points < model.problem.rows.row_count
    return Observations(points, means, is_sample, is_off_curve or bool(view.omitted_groups), draws_fitted_means)
