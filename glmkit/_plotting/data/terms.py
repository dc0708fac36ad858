"""The contribution of each term to its linear predictor, and the partial residuals of the rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from glmkit._arrays import Array
from glmkit._data.rows import EncodedRows
from glmkit._data.tables import Table
from glmkit._formula.contrasts import Subterm
from glmkit._inference.estimability import is_inestimable, project_on_null_space
from glmkit._inference.grid import expand_grid, get_typical_values, validate_predictors
from glmkit._inference.mean_evaluator import MeanEvaluator
from glmkit._inference.residuals import FittedBlock
from glmkit._inference.result_tables import build_wald_columns
from glmkit._linalg.matrices import to_dense
from glmkit._linalg.matrix_layout import build_matrix_layout
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit._messages import validate_choice
from glmkit._model.fitted_model import FittedModel
from glmkit._model.model_with_data import ModelWithData
from glmkit._plotting.data.dimensions import Dimension, Dimensions, build_dimension, select_axis_scale
from glmkit._plotting.data.groups import compute_group_ranges
from glmkit._plotting.data.predictions import INTERVAL_COLUMNS
from glmkit._plotting.data.roles import MAX_LEVELS
from glmkit._plotting.data.sampling import sample_training_rows
from glmkit.exceptions import DataError, FitError

MAX_RESIDUALS = 5_000
SURFACE_GRID_SIZE = 50
_CURVE_GRID_SIZE = 300
_MAX_PANELS = 36
_MAX_MATRIX_ENTRIES = 20_000_000
_DIVERGENCE_TOLERANCE = 1e-7


@dataclass(frozen=True)
class TermGroup:
    """The terms of one linear predictor that share a panel: those whose variables are among `variables`."""

    predictor_index: int
    part: str
    variables: tuple[str, ...]


@dataclass(frozen=True)
class TermPanel:
    group: TermGroup
    dimensions: Dimensions  # x, and either hue or y (of a surface)
    fixed_values: dict[str, object]  # of any variables beyond the first two
    curves: pd.DataFrame  # a coordinate for each role, and INTERVAL_COLUMNS
    residuals: pd.DataFrame | None  # a coordinate for each role, and `residual`


def build_term_panels(
    model: FittedModel, names: Sequence[str], part: str | None, level: float, with_residuals: bool
) -> list[TermPanel]:
    """`names` selects the terms that use any of these variables. If it is empty, all are selected."""
    validate_predictors(model, names)
    validate_choice("part", part, (None, *dict.fromkeys(model.family.predictor_parts)))
    groups = [
        group
        for group in _find_term_groups(model)
        if part in (None, group.part) and (not names or set(names) & set(group.variables))
    ]
    if not groups:
        raise FitError("plot_terms has no term to draw: there is only an intercept or an offset. Use plot().")
    if len(groups) > _MAX_PANELS:
        raise DataError(
            f"plot_terms would have {len(groups)} panels, and the limit is {_MAX_PANELS}. Pass terms=[...]."
        )
    sample = None
    if with_residuals and isinstance(model, ModelWithData):
        table, rows = sample_training_rows(model, [], MAX_RESIDUALS)
        sample = table, rows, _compute_working_residuals(model, rows)
    return [_build_panel(_TermEvaluator(model, group), level, sample) for group in groups]


def _get_variables(model: FittedModel, subterm: Subterm) -> tuple[str, ...]:
    predictors = model.design.formula.predictors
    return tuple(dict.fromkeys(name for index in subterm.predictors for name in predictors[index].columns))


def _find_term_groups(model: FittedModel) -> Iterator[TermGroup]:
    """An interaction's panel includes its main effects, without which it would depend on the contrasts."""
    for predictor_index, part in enumerate(model.family.predictor_parts):
        used = [_get_variables(model, subterm) for subterm in model.design.subterms if subterm.part == part]
        variable_sets = {frozenset(variables): variables for variables in reversed(used) if variables}
        for variables in dict.fromkeys(variable_sets[frozenset(variables)] for variables in used if variables):
            if not any(frozenset(variables) < other for other in variable_sets):
                yield TermGroup(predictor_index, part, variables)


@dataclass(frozen=True)
class _TermEvaluator:
    model: FittedModel
    group: TermGroup

    @cached_property
    def subterms(self) -> list[tuple[Subterm, Array]]:
        """The subterms of the group, each with its columns of the model matrix."""
        selected, start = [], 0
        for subterm in self.model.design.subterms:
            variables, stop = _get_variables(self.model, subterm), start + len(subterm.column_names)
            if subterm.part == self.group.part and variables and set(variables) <= set(self.group.variables):
                selected.append((subterm, np.arange(start, stop)))
            start = stop
        return selected

    @cached_property
    def column_indices(self) -> Array:
        return np.concatenate([indices for _, indices in self.subterms])

    def compute_columns(self, rows: EncodedRows) -> Array:
        """Return the group's uncentred columns, for the rows in use."""
        if not rows.row_count:
            return np.empty((0, len(self.column_indices)))
        layout = build_matrix_layout([subterm for subterm, _ in self.subterms], rows, rows.row_count, centred=False)
        return to_dense(MatrixBlock(layout, rows, slice(0, rows.row_count)).to_sparse() @ layout.coding)

    def encode_values(self, values: pd.DataFrame) -> EncodedRows:
        """Encode rows in which the variables that `values` lacks are typical."""
        design = self.model.design
        others = get_typical_values(self.model, [name for name in design.formula.variables if name not in values])
        return design.encode_new_rows(Table(values.assign(**others)), strict=False)

    def compute_gradients(self, columns: Array) -> tuple[Array, Array]:
        """Return the derivatives in the parameters of these combinations of columns, and whether each is finite."""
        model, layout, index = self.model, self.model.parameter_layout, self.group.predictor_index
        centered_columns = columns @ model.matrix_layout.uncentering[self.column_indices]
        working_rows = centered_columns @ model.solution.reparameterization.centered_to_working
        gradients = np.zeros((len(columns), layout.size))
        gradients[:, layout.predictor_slices[index]] = working_rows[:, layout.column_slices[index]]
        is_determined = ~is_inestimable(project_on_null_space(model, centered_columns))
        if (separation := model.solution.separation) is not None:
            is_determined &= (np.abs(gradients @ separation.undetermined_space) < _DIVERGENCE_TOLERANCE).all(axis=1)
        return gradients, is_determined

    def compute_center(self, columns: Array, weights: Array) -> Array:
        """Return the columns at which the contribution is zero, from those of a grid with the levels' frequencies.

        For a single variable, it is their mean in the data. It needs no rows, so a loaded model has the same.
        """
        model, variables = self.model, self.group.variables
        if all(subterm.smooth_name is not None and len(subterm.predictors) == 1 for subterm, _ in self.subterms):
            return np.zeros(columns.shape[1])  # a smooth sums to zero over the data
        is_determined = self.compute_gradients(columns - columns[weights.argmax()])[1]
        center = np.average(columns[is_determined], axis=0, weights=weights[is_determined])
        if len(variables) > 1 or model.get_column_summary(variables[0]).level_counts is not None:
            return center
        start = 0
        for subterm, indices in self.subterms:
            own, start = slice(start, start + len(indices)), start + len(indices)
            if model.design.formula.predictors[subterm.predictors[0]].is_column and len(subterm.predictors) == 1:
                center[own] = model.get_column_summary(variables[0]).mean
            elif not any(subterm.codings):
                center[own] = model.matrix_layout.column_centers[indices]
        return center


def _choose_dimensions(model: FittedModel, variables: Sequence[str]) -> Dimensions:
    """Numbers come first, and then the factors with the most levels."""
    candidates = [select_axis_scale(build_dimension([model], name, "x"), [model], None) for name in variables]
    x, *others = sorted(
        candidates, key=lambda dimension: -np.inf if dimension.is_continuous else -len(dimension.values)
    )
    second = next((other for other in others if other.is_continuous or len(other.values) <= MAX_LEVELS), None)
    if second is None:
        return {"x": x}
    return {"x": x, "y": second} if second.is_continuous else {"hue": second, "x": x}


def _get_frequencies(model: FittedModel, dimension: Dimension, coordinates: Array) -> Array:
    """Return the frequency in the data of each coordinate, or equal weights if the values were not counted."""
    counts = model.get_column_summary(dimension.name).level_counts
    if counts is None:
        return np.ones(len(coordinates))
    totals = pd.Series(counts.totals, dimension.encode_column(pd.Series(counts.values)))
    return totals.reindex(coordinates, fill_value=0).to_numpy()


def _build_coordinates(model: FittedModel, dimensions: Dimensions) -> pd.DataFrame:
    """Return a grid that includes the distinct values of a number that has few."""
    axes = {}
    for role, dimension in dimensions.items():
        axes[role] = dimension.build_grid(SURFACE_GRID_SIZE if "y" in dimensions else _CURVE_GRID_SIZE)
        if dimension.is_continuous and (counts := model.get_column_summary(dimension.name).level_counts) is not None:
            axes[role] = np.union1d(axes[role], dimension.encode_column(pd.Series(counts.values)))
    if np.prod([len(axis) for axis in axes.values()]) * model.parameter_layout.size > _MAX_MATRIX_ENTRIES:
        raise DataError(f"{dimensions['x'].name!r} has too many levels for plot_terms. Choose other terms with terms=.")
    return expand_grid(axes)


def _build_panel(evaluator: _TermEvaluator, level: float, sample: tuple[Table, EncodedRows, Array] | None) -> TermPanel:
    model, variables = evaluator.model, evaluator.group.variables
    dimensions = _choose_dimensions(model, variables)
    curves = _build_coordinates(model, dimensions)
    values = {d.name: d.decode_coordinates(curves[role].to_numpy()) for role, d in dimensions.items()}
    rows = evaluator.encode_values(pd.DataFrame(values))
    indices, columns = rows.get_indices(), evaluator.compute_columns(rows)
    weights = np.prod([_get_frequencies(model, d, curves[role].to_numpy()) for role, d in dimensions.items()], axis=0)
    center = evaluator.compute_center(columns, weights[indices])

    gradients, is_determined = evaluator.compute_gradients(columns - center)
    estimates = np.where(is_determined, gradients @ model.solution.parameters, np.nan)
    errors, df = np.sqrt(model.covariance.compute_variance(gradients)), model.covariance.compute_table_df(gradients)
    intervals = pd.DataFrame(build_wald_columns(estimates, errors, df, level), indices)
    curves = curves.join(intervals[INTERVAL_COLUMNS])
    if isinstance(model, ModelWithData) and "hue" in dimensions and dimensions["x"].is_continuous:
        ranges = compute_group_ranges(model, dimensions).iloc[curves["hue"].astype(int)]
        curves = curves[curves["x"].between(ranges["x_min"].to_numpy(), ranges["x_max"].to_numpy())]

    fixed_values = get_typical_values(model, [name for name in variables if name not in values])
    if sample is None or fixed_values:
        return TermPanel(evaluator.group, dimensions, fixed_values, curves, None)
    table, sample_rows, working_residuals = sample
    gradients, is_determined = evaluator.compute_gradients(evaluator.compute_columns(sample_rows) - center)
    residuals = pd.DataFrame({role: d.encode_rows(table, sample_rows.get_indices()) for role, d in dimensions.items()})
    residuals["residual"] = gradients @ model.solution.parameters + working_residuals[evaluator.group.predictor_index]
    return TermPanel(evaluator.group, dimensions, {}, curves, residuals[is_determined].dropna())


def _compute_working_residuals(model: FittedModel, rows: EncodedRows) -> Array:
    """Return linear predictors × rows: the score over the information, which is a GLM's working residual.

    A family with no Fisher information for each row uses its mean, which the mean squared score estimates.
    """
    family, predictor, count = model.family, model.solution.predictor, model.family.predictor_count

    def compute_block_values(block: MatrixBlock) -> Array:
        fitted = FittedBlock.from_predictor(predictor, block)
        _, score, curvature = family.compute_derivatives(
            fitted.state, model.auxiliary, family.get_response(block), None, "expected"
        )
        assert curvature is not None
        ones = np.ones(block.row_count)
        information = [
            ones * np.nan if family.is_full_likelihood else ones * curvature.linear[k, k] for k in range(count)
        ]
        values = np.vstack([score[:count], information])
        if family.is_single_index:
            values[0], values[count] = fitted.compute_working_residuals(), 1
        return values

    with np.errstate(all="ignore"):
        values = MeanEvaluator.from_model(model).evaluate_rows(rows, 2 * count, compute_block_values)
        score, information = np.split(values[:, rows.get_indices()], 2)
        residuals = score / np.where(np.isnan(information), np.mean(score**2, axis=1, keepdims=True), information)
    return np.where(np.isfinite(residuals), residuals, np.nan)
