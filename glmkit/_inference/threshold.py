"""The value of a predictor at which the predicted mean reaches a target."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
lazy from scipy.optimize.elementwise import find_root

from glmkit._arrays import Array
from glmkit._data.columns import convert_from_days
from glmkit._families.base import Family
from glmkit._inference.cell_estimates import (
    CellPredictors,
    compute_cell_predictors,
    compute_mean_estimates,
    convert_to_link_scale,
    find_missing_outputs,
)
from glmkit._inference.effect_covariance import get_effect_covariance, resolve_random_mode
from glmkit._inference.effect_estimates import Estimates, compute_errors, has_df_column
from glmkit._inference.estimability import describe_separation_remedy
from glmkit._inference.grid import (
    GridValues,
    Names,
    build_grid,
    is_factor,
    merge_grid_values,
    to_name_list,
    validate_predictor,
)
from glmkit._inference.linear_basis import compute_linear_basis, iterate_linear_basis
from glmkit._inference.mean_function import MeanFunction
from glmkit._inference.reference_grid import ReferenceGrid, complete_reference_grid, select_fitted_groups
from glmkit._inference.result_tables import append_result_columns, compute_critical_value
from glmkit._messages import format_values
from glmkit._model.fitted_model import FittedModel
from glmkit.exceptions import DataError, FitError

_BY_POINT_COUNT = 5  # values of a continuous by= variable
_INSIDE_POINT_COUNT = 200  # search points within the data's range
_OUTSIDE_POINT_COUNT = 100  # and on each side of it
_MAX_EXTRAPOLATION = 1e6  # as a multiple of the data's range
_MAX_TIME_EXTRAPOLATION = 10  # dates overflow beyond a few centuries
_ROOT_TOLERANCE = 1e-13  # as a fraction of the bracket
_DERIVATIVE_STEP = 1e-4  # likewise


class _CurveValues(NamedTuple):
    distance: Array  # from the target, on the link scale
    std_error: Array
    df: Array
    margin: Array  # the half-width of the confidence band


@dataclass(frozen=True)
class _Curves:
    """The mean on the link scale along one variable, for each combination of a setting and a target."""

    model: FittedModel
    mean_function: MeanFunction
    name: str
    grid: ReferenceGrid  # a cell for each curve
    target_eta: Array
    # 1 × inputs × curves: of the distance, since an estimated guess or lapse rate moves `target_eta`. It is None if
    # the mean is not the inverse link of one linear predictor.
    jacobian: Array | None
    level: float

    def evaluate(self, curve_indices: Array, x: Array) -> _CurveValues:
        """The arguments are broadcast together. The distance is NaN where the curve is not finite and estimable."""
        model, shape = self.model, np.broadcast_shapes(curve_indices.shape, x.shape)
        curve_indices, x = (np.broadcast_to(values, shape).ravel() for values in (curve_indices, x))
        cells = self.grid.cells.iloc[curve_indices]
        cells[self.name] = x
        distance, std_error, df = np.empty((3, len(x)))
        covariance = get_effect_covariance(model, self.grid.random_mode)
        for rows, basis in iterate_linear_basis(model, replace(self.grid, cells=cells), strict=False):
            distances = self._compute_distances(compute_cell_predictors(model, basis), curve_indices[rows])
            distance[rows], std_error[rows], df[rows] = compute_errors(covariance, distances)
        margin = compute_critical_value(self.level, df) * std_error
        return _CurveValues(*(values.reshape(shape) for values in (distance, std_error, df, margin)))

    def _compute_distances(self, cells: CellPredictors, curve_indices: Array) -> Estimates:
        model, family, target_eta = self.model, self.mean_function.family, self.target_eta[curve_indices]
        if self.jacobian is None:
            (means,) = compute_mean_estimates(model, self.mean_function, cells)
            eta, gradients = convert_to_link_scale(means, family.link)
            return Estimates(np.where(np.isfinite(eta), eta - target_eta, np.nan), gradients)
        predictor = int(np.argmax(family.get_link_combinations()[0][0]))
        is_missing = find_missing_outputs(model, family, cells, "link")[0]
        if cells.divergence is not None:
            is_missing |= cells.divergence[predictor] != 0
        (gradients,) = cells.build_gradients(model.parameter_layout, self.jacobian[..., curve_indices])
        return Estimates(np.where(is_missing, np.nan, cells.eta[predictor] - target_eta), gradients)

    def find_roots(
        self, function: Callable[[_CurveValues], Array], curve_indices: Array, start: Array, end: Array
    ) -> Array:
        """For each curve, the value between `start` and `end` at which `function` is zero."""
        if not len(curve_indices):
            return np.zeros(0)

        def evaluate_fraction(fraction: Array, indices: Array, start: Array, end: Array) -> Array:
            return function(self.evaluate(indices.astype(np.intp), (1 - fraction) * start + fraction * end))

        tolerances = {"xatol": _ROOT_TOLERANCE}
        fraction = find_root(evaluate_fraction, (0.0, 1.0), args=(curve_indices, start, end), tolerances=tolerances).x
        return (1 - fraction) * start + fraction * end


def compute_threshold(
    model: FittedModel,
    name: str,
    p: ArrayLike | None,
    by: Names,
    at: GridValues | None,
    part: str | None,
    random_effects: str,
    level: float,
) -> pd.DataFrame:
    validate_predictor(model, name)
    mean_function = MeanFunction.from_model(model, part, random_effects)
    family, by_names, at = mean_function.family, to_name_list(by, "by"), merge_grid_values(at, {})
    if family.is_categorical:
        raise FitError(f"A {family.name} fit has no single mean to reach a threshold. Fit one outcome as binomial.")
    if is_factor(model, name) or name in (*by_names, *at):
        raise DataError(f"{name!r} must be a numeric predictor, and not in by= or at=, to have a threshold.")
    if model.solution.separation is not None and model.solution.separation.frozen.sum() == model.rank:
        raise FitError(
            "The fit is separated, so its curve is a step whose location is undetermined. "
            + describe_separation_remedy(model)
        )
    targets = _get_targets(family, model.auxiliary, p)
    shown_names = list(dict.fromkeys((*by_names, *at)))
    x = _build_search_points(model, name)
    settings = build_grid(model, by_names, at | {name: model.get_column_summary(name).minimum}, _BY_POINT_COUNT)
    settings = settings.drop(columns=model.nesting.get_dependent_factors([name, *shown_names]))
    settings = select_fitted_groups(model, settings)
    cells = settings.iloc[np.repeat(np.arange(len(settings)), len(targets))].reset_index(drop=True)
    random_mode = resolve_random_mode(model, part, random_effects)
    grid = complete_reference_grid(model, cells).with_random_mode(model, random_mode)
    compute_linear_basis(model, grid)  # raises for an unknown level, which the search would take as a missing value

    targets = np.tile(targets, len(settings))
    curves = _Curves(
        model, mean_function, name, grid, *_transform_targets(mean_function, random_mode, targets, p is None), level
    )
    columns = _solve_curves(curves, x, targets)
    if not has_df_column(model.covariance):
        del columns["df"]
    if (dtype := model.design.dtypes[name]).kind in "Mm":  # std_error stays in days
        for column in ("estimate", "conf_low", "conf_high"):
            columns[column] = convert_from_days(np.where(np.isfinite(columns[column]), columns[column], np.nan), dtype)
    return append_result_columns(cells[shown_names], {"term": name, "p": targets, **columns})


def _transform_targets(
    mean_function: MeanFunction, random_mode: str, targets: Array, is_midpoint: bool
) -> tuple[Array, Array | None]:
    """The `target_eta` and `jacobian` of `_Curves`."""
    family, auxiliary = mean_function.family, mean_function.auxiliary
    has_estimated_asymptote = family.is_probability and family.predictor_count == 1
    if random_mode == "average" or not (family.is_single_index or has_estimated_asymptote):
        return np.asarray(family.link.compute_eta(targets), dtype=float), None
    target_eta = np.asarray(family.get_link(auxiliary).compute_eta(targets), dtype=float)
    # The midpoint above an estimated floor moves with that floor, as does a bioassay's median lethal dose.
    if family.is_single_index or (is_midpoint and family.get_link(auxiliary).floor != family.link.floor):
        return target_eta, family.get_link_combinations()[0][:, :, None].repeat(len(targets), axis=2)
    jacobian = mean_function.compute_means(target_eta[None], None).jacobian
    return target_eta, jacobian / jacobian[:, :1]


def _get_targets(family: Family, auxiliary: Array, p: ArrayLike | None) -> Array:
    link, (minimum, maximum) = family.get_link(auxiliary), family.get_mean_range()
    if family.is_probability:
        minimum, maximum = link.floor, link.ceiling
    if p is None and not family.is_probability:
        raise DataError(f"A {family.name} mean has no upper bound, so it has no midpoint. Give the target as p=.")
    try:
        targets = np.asarray((minimum + maximum) / 2 if p is None else p, dtype=float).ravel()
    except TypeError, ValueError:
        raise DataError(f"p takes a number or a list of numbers, not {p!r}.") from None
    if not len(targets) or not ((targets > minimum) & (targets < maximum)).all():
        raise DataError(f"p={p!r} is outside the curve's range. Give values between {minimum:g} and {maximum:g}.")
    return targets


def _build_search_points(model: FittedModel, name: str) -> Array:
    """Evenly spaced within the data's range, and geometrically spaced outside it and towards zero."""
    summary = model.get_column_summary(name)
    minimum, maximum = summary.minimum, summary.maximum
    max_multiple = _MAX_TIME_EXTRAPOLATION if model.design.dtypes[name].kind in "Mm" else _MAX_EXTRAPOLATION
    distances = (maximum - minimum) * np.geomspace(0.01, max_multiple, _OUTSIDE_POINT_COUNT)
    points = [np.linspace(minimum, maximum, _INSIDE_POINT_COUNT), minimum - distances, maximum + distances]
    if minimum > 0:
        points.append(minimum * np.geomspace(1e-12, 1, _OUTSIDE_POINT_COUNT))
    return np.unique(np.concatenate(points))


def _solve_curves(curves: _Curves, x: Array, targets: Array) -> dict[str, Array]:
    """Each curve's threshold, with a delta-method error. It is NaN for a curve that does not reach its target."""
    summary = curves.model.get_column_summary(curves.name)
    values = curves.evaluate(np.arange(len(targets))[:, None], x)
    crossings = np.array(
        [_find_crossing(curves, x, distance, target) for distance, target in zip(values.distance, targets)]
    )
    solved = np.flatnonzero(crossings >= 0)
    left, right = x[crossings[solved]], x[crossings[solved] + 1]
    estimate = curves.find_roots(lambda values: values.distance, solved, left, right)

    # Far from zero, a short step would be lost to rounding.
    is_well_scaled = summary.maximum - summary.minimum > 1e-6 * np.abs(estimate)
    step = np.where(is_well_scaled, _DERIVATIVE_STEP, 0.5) * (right - left)
    stencil = np.array([estimate - step, estimate, estimate + step])
    nearby = curves.evaluate(solved, stencil)
    slope = (nearby.distance[2] - nearby.distance[0]) / (stencil[2] - stencil[0])
    solved_values = _CurveValues(*(array[solved] for array in values))
    limits = _find_limits(curves, x, solved, solved_values, crossings[solved], estimate)
    limits[:, np.isnan(nearby.margin[1])] = np.nan

    results = np.full((5, len(targets)), np.nan)
    results[:, solved] = estimate, nearby.std_error[1] / np.abs(slope), nearby.df[1], *limits
    results[2, np.isnan(results[1])] = np.nan
    return dict(zip(("estimate", "std_error", "df", "conf_low", "conf_high"), results))


def _find_crossing(curves: _Curves, x: Array, distance: Array, target: float) -> int:
    """The index of the search point just before the crossing nearest to the data, or -1 if there is none."""
    summary = curves.model.get_column_summary(curves.name)
    crossings = np.flatnonzero((np.sign(distance[:-1]) * np.sign(distance[1:]) <= 0) & (distance[1:] != 0))
    locations = x[crossings]
    inside = locations[(locations >= summary.minimum) & (locations < summary.maximum)]
    if len(inside) > 1:
        raise FitError(
            f"The curve crosses {target:g} more than once, near {curves.name} = "
            f"{format_values(f'{location:.3g}' for location in inside)}. Use predict() on a grid instead."
        )
    extrapolation = np.maximum(summary.minimum - locations, locations - summary.maximum).clip(0)
    return int(crossings[np.argmin(extrapolation)]) if len(crossings) else -1


def _find_limits(
    curves: _Curves, x: Array, curve_indices: Array, values: _CurveValues, crossings: Array, estimate: Array
) -> Array:
    """Fieller's limits, as 2 × curves: the nearest points at which the confidence band excludes the target."""
    excludes_target = np.abs(values.distance) > values.margin
    point_indices = np.arange(len(x))
    is_below = point_indices <= crossings[:, None]
    outer = np.array(
        [
            np.where(excludes_target & is_below, point_indices, -1).max(axis=1, initial=-1),
            np.where(excludes_target & ~is_below, point_indices, len(x)).min(axis=1, initial=len(x)),
        ]
    )
    # Otherwise the band contains the target to the end of the curve's domain, which for log(x) is 0.
    ends_at_zero = np.isnan(values.distance[:, 0]) & (curves.model.get_column_summary(curves.name).minimum > 0)
    limits = np.array([np.where(ends_at_zero, 0, -np.inf), np.full(len(estimate), np.inf)])
    sides, rows = np.nonzero((outer >= 0) & (outer < len(x)))
    outer = outer[sides, rows]
    is_adjacent = outer == crossings[rows] + sides
    inner = np.where(is_adjacent, estimate[rows], x[np.where(sides == 0, outer + 1, outer - 1)])
    roots = curves.find_roots(lambda band: np.abs(band.distance) - band.margin, curve_indices[rows], inner, x[outer])
    # An exact fit has a band of no width, so the bracket has no change of sign.
    limits[sides, rows] = np.where(np.isnan(roots), inner, roots)
    return limits
