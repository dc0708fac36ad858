"""A model's curves: its predictions along x for each group, on an adaptive grid."""

from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from glmkit._arrays import Array
from glmkit._inference.grid import expand_grid
from glmkit._model.fitted_model import FittedModel
from glmkit._model.model_with_data import ModelWithData
from glmkit._plotting.data.dimensions import (
    Dimension,
    Dimensions,
    get_factor_levels,
    has_column,
    has_continuous_x,
    has_factor_predictor,
    has_predictor,
)
from glmkit._plotting.data.groups import GROUP_ROLES, compute_group_ranges
from glmkit._plotting.data.predictions import CoordinatePredictor

_INITIAL_GRID_SIZE = 200
_MIN_REQUESTED_GRID_SIZE = 30  # fewer values of x in `at` are supplemented with the initial grid
_MAX_GRID_SIZE = 10_000
_MAX_PREDICTION_ROWS = 500_000
_MAX_REFINEMENTS = 12
_INTERPOLATION_TOLERANCE = 0.002  # relative to the range of the estimates: about one pixel
_ROUNDING_TOLERANCE = 1e-10
_PROBE_FRACTION = 0.382  # the golden section, which detects a cycle that is aliased with the grid


class Curves(NamedTuple):
    table: pd.DataFrame  # a column for each role on which the curves depend, with x varying fastest
    empty_groups: pd.DataFrame  # the level indices of the groups that have no rows, and therefore no curve


def has_continuous_curve(model: FittedModel, dimensions: Dimensions) -> bool:
    """Whether the model predicts over an interval of x, rather than at some levels."""
    if not has_continuous_x(dimensions) or len(dimensions["x"].values) == 1:
        return False
    return not has_factor_predictor(model, dimensions["x"].name)


def compute_curves(predictor: CoordinatePredictor) -> Curves:
    model, dimensions = predictor.model, predictor.dimensions
    roles = [role for role in GROUP_ROLES if role in dimensions and has_predictor(model, dimensions[role].name)]
    if not has_continuous_curve(model, dimensions):
        if "x" not in dimensions:
            return Curves(predictor.predict(_build_groups(model, dimensions, roles)).assign(x=0.0), pd.DataFrame())
        return Curves(predictor.predict(_build_groups(model, dimensions, [*roles, "x"])), pd.DataFrame())

    x = dimensions["x"]
    grid = np.array(x.values)
    if len(grid) < _MIN_REQUESTED_GRID_SIZE:
        grid = np.union1d(grid, x.build_grid(_INITIAL_GRID_SIZE))
    if x.name in predictor.at or not has_column(model, x.name):
        groups = _build_groups(model, dimensions, roles).assign(x_min=grid[0], x_max=grid[-1])
    else:
        groups = _build_groups_with_ranges(predictor, roles)
    is_empty = groups["x_min"].isna()
    if is_empty.all():  # the levels in `at` select no rows, so they are a request to extrapolate
        groups, is_empty = groups.assign(x_min=grid[0], x_max=grid[-1]), ~is_empty
    table = _refine_grid(partial(_predict_groups, predictor, groups[~is_empty]), grid)
    return Curves(table, groups[is_empty].drop(columns=["x_min", "x_max"]))


def _build_groups(model: FittedModel, dimensions: Dimensions, roles: list[str]) -> pd.DataFrame:
    """Return each combination of the coordinates of `roles` at which the model can predict."""
    if not roles:
        return pd.DataFrame(index=[0])
    groups = expand_grid({role: _get_model_coordinates(model, dimensions[role]) for role in roles})
    for first, second in combinations(roles, 2):
        if dimensions[first].name == dimensions[second].name:  # one column in two roles
            groups = groups[groups[first] == groups[second]]
    existing_groups = groups[_find_existing_groups(model, dimensions, groups)]
    return existing_groups if len(existing_groups) else groups


def _find_existing_groups(model: FittedModel, dimensions: Dimensions, groups: pd.DataFrame) -> Array:
    """Return a mask that excludes the combinations of a nested level with a parent level other than its own."""
    nesting = model.nesting
    level_codes = {
        dimension.name: nesting.encode_levels(dimension.name, pd.Series(dimension.levels))[groups[role]]
        for role, dimension in dimensions.items()
        if role in groups and dimension.name in nesting.levels and not dimension.is_continuous
    }
    exists = np.ones(len(groups), dtype=bool)
    for child in level_codes.keys() & nesting.combinations.keys():
        names = [name for name in (*nesting.get_parents(child), child) if name in level_codes]
        group_codes = pd.MultiIndex.from_arrays([level_codes[name] for name in names])
        is_unknown_level = np.any([level_codes[name] < 0 for name in names], axis=0)  # such as a new number in `at`
        exists &= is_unknown_level | group_codes.isin(pd.MultiIndex.from_frame(nesting.combinations[child][names]))
    return exists


def _get_model_coordinates(model: FittedModel, dimension: Dimension) -> Array:
    """Return the coordinates at which this model can predict. Another model in the plot may have more levels."""
    if has_factor_predictor(model, dimension.name):
        coordinates = dimension.encode_column(pd.Series(get_factor_levels(model, dimension.name)))
        coordinates = np.unique(coordinates[~np.isnan(coordinates)])
        return coordinates if dimension.is_continuous else coordinates.astype(int)
    return np.array(dimension.values) if dimension.is_continuous else np.arange(len(dimension.values))


def _build_groups_with_ranges(predictor: CoordinatePredictor, predictor_roles: list[str]) -> pd.DataFrame:
    """Return the groups with `x_min` and `x_max` of their rows, which are NaN for a group that gets no curve."""
    model, dimensions = predictor.model, predictor.dimensions
    assert isinstance(model, ModelWithData)
    x_min, x_max = dimensions["x"].limits
    # Each panel has its own range even if its column is not a predictor. One curve serves all such hues.
    panel_roles = [role for role in ("col", "row") if role in dimensions and dimensions[role].name in model.table]
    roles = [role for role in GROUP_ROLES if role in predictor_roles or role in panel_roles]
    groups = _build_groups(model, dimensions, roles)
    if not roles:
        return groups.assign(x_min=x_min, x_max=x_max)
    groups = groups.merge(compute_group_ranges(model, {role: dimensions[role] for role in ("x", *roles)}), on=roles)
    if any(dimensions[role].kind == "nearest" and dimensions[role].name in predictor.at for role in roles):
        return groups.fillna({"x_min": x_min, "x_max": x_max})  # `at` requests values that no row is nearest to
    return groups


def _predict_groups(predictor: CoordinatePredictor, groups: pd.DataFrame, grid: Array) -> pd.DataFrame:
    """Predict each group at `grid`, mapped from the range of the x axis to the range of the group."""
    dimension = predictor.dimensions["x"]
    axis_min, axis_max = dimension.limits
    x_min, x_max = groups[["x_min"]].to_numpy(), groups[["x_max"]].to_numpy()
    start, stop = dimension.to_axis_positions(np.array(dimension.limits))
    lower, upper, positions = map(dimension.to_axis_positions, (x_min, x_max, grid))
    rescaled_grid = dimension.from_axis_positions(lower + (positions - start) / (stop - start) * (upper - lower))
    rescaled_grid = np.clip(rescaled_grid, x_min, x_max)  # a binned term is undefined just outside the range
    x = np.where((x_min == axis_min) & (x_max == axis_max), grid, rescaled_grid)
    coordinates = groups.drop(columns=["x_min", "x_max"]).iloc[np.repeat(np.arange(len(groups)), len(grid))]
    return predictor.predict(coordinates.assign(x=x.ravel()))


def _refine_grid(predict: Callable[[Array], pd.DataFrame], grid: Array) -> pd.DataFrame:
    """Subdivide the intervals of `grid` until linear interpolation is accurate, and return the predictions."""
    table = predict(grid)
    for _ in range(_MAX_REFINEMENTS):
        if len(grid) > _MAX_GRID_SIZE or not 0 < len(table) < _MAX_PREDICTION_ROWS:
            break
        probes = grid[:-1] + _PROBE_FRACTION * np.diff(grid)
        is_inaccurate = _find_inaccurate_intervals(
            _reshape_estimates(table, len(grid)), _reshape_estimates(predict(probes), len(probes))
        )
        if not is_inaccurate.any():
            break
        # Adjacent intervals are subdivided too, because a probe can lie on the chord by chance.
        is_subdivided = np.convolve(is_inaccurate, np.ones(3), "same") > 0
        grid = np.union1d(grid, [probes[is_subdivided], (probes + grid[1:])[is_subdivided] / 2])
        table = predict(grid)
    return table


def _find_inaccurate_intervals(grid_estimates: Array, probe_estimates: Array) -> Array:
    estimates = np.concatenate([grid_estimates, probe_estimates], axis=1)
    finite_estimates = estimates[np.isfinite(estimates)]
    estimate_range = np.ptp(finite_estimates) if len(finite_estimates) else 0
    with np.errstate(invalid="ignore"):
        errors = np.abs(grid_estimates[:, :-1] + _PROBE_FRACTION * np.diff(grid_estimates) - probe_estimates)
        tolerances = _INTERPOLATION_TOLERANCE * estimate_range + _ROUNDING_TOLERANCE * np.abs(probe_estimates)
        return (errors > tolerances).any(axis=0)


def _reshape_estimates(table: pd.DataFrame, grid_size: int) -> Array:
    """Return the estimates as curves × grid points."""
    outcome_count = table["outcome"].nunique() if "outcome" in table else 1
    return table["estimate"].to_numpy().reshape(-1, grid_size, outcome_count).transpose(0, 2, 1).reshape(-1, grid_size)
