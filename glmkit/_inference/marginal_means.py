"""Estimated marginal means: predictions averaged over a reference grid on the link scale."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from glmkit._arrays import Array
from glmkit._inference.cell_estimates import build_cell_uncertainty, compute_cell_predictors, find_missing_outputs
from glmkit._inference.effect_covariance import resolve_random_mode
from glmkit._inference.estimability import (
    describe_separation_remedy,
    format_cell,
    warn_empty_parents,
    warn_inestimable,
    warn_undetermined,
)
from glmkit._inference.grid import GridValues
from glmkit._inference.intervals import IntervalCalculator
from glmkit._inference.level_frequencies import weight_by_frequency
from glmkit._inference.linear_basis import compute_linear_basis, iterate_linear_basis
from glmkit._inference.reference_grid import ReferenceGrid, build_reference_grid, complete_reference_grid
from glmkit._inference.result_tables import expand_by_outcome
from glmkit._model.fitted_model import FittedModel
from glmkit._model.model_with_data import ModelWithData
from glmkit.exceptions import emit_warning


@dataclass(frozen=True, kw_only=True)
class MeansRequest:
    """The arguments of `Fit.means`, which select the means that `Fit.contrasts` compares too."""

    term_names: list[str]
    by_names: list[str]
    at: GridValues | None
    scale: str
    weights: str
    part: str | None
    random_effects: str
    level: float

    def build_calculator(self, model: FittedModel) -> IntervalCalculator:
        return IntervalCalculator.from_model(
            model, self.scale, "confidence", self.level, self.part, self.random_effects
        )

    def build_grid(self, model: FittedModel) -> ReferenceGrid:
        grid = build_reference_grid(model, self.by_names + self.term_names, self.at)
        grid = grid.with_random_mode(model, resolve_random_mode(model, self.part, self.random_effects))
        if self.weights == "equal":
            return grid
        assert isinstance(model, ModelWithData)
        return weight_by_frequency(model, grid, self.at or {})


class _CellMeans(NamedTuple):
    columns: dict[str, Array]  # each is outputs × cells
    is_defined: Array
    is_aliased: Array
    divergence_signs: Array  # of the first linear predictor


def compute_marginal_means(model: FittedModel, request: MeansRequest) -> pd.DataFrame:
    calculator, grid = request.build_calculator(model), request.build_grid(model)
    means = _compute_cell_means(model, grid, calculator, request.scale)
    _explain_missing_means(model, grid, means)
    parent_names = [name for name in grid.cells if name not in (*request.term_names, *request.by_names)]
    cells = grid.cells[request.term_names + parent_names + request.by_names]
    return expand_by_outcome(cells, calculator.outcomes, means.columns).reset_index(drop=True)


def compute_averaged_predictions(
    model: FittedModel,
    grid: pd.DataFrame,
    *,
    scale: str = "response",
    level: float = 0.95,
    part: str | None = None,
    random_effects: str = "conditional",
) -> pd.DataFrame:
    """Predictions for the rows of `grid`, averaged over the predictors that it omits.

    A nested factor is averaged within its parents. A combination of levels that cannot occur is NaN, with no warning.
    """
    calculator = IntervalCalculator.from_model(model, scale, "confidence", level, part, random_effects)
    random_mode = resolve_random_mode(model, part, random_effects)
    reference_grid = complete_reference_grid(model, grid).with_random_mode(model, random_mode)
    means = _compute_cell_means(model, reference_grid, calculator, scale)
    return expand_by_outcome(grid, calculator.outcomes, means.columns)


def _compute_cell_means(
    model: FittedModel, grid: ReferenceGrid, calculator: IntervalCalculator, scale: str
) -> _CellMeans:
    cell_count, output_count = len(grid.cells), calculator.output_count
    results = np.empty((len(calculator.column_names), output_count, cell_count))
    is_defined, is_aliased = np.empty((2, cell_count), dtype=bool)
    divergence_signs = np.zeros(cell_count)
    for cell_slice, basis in iterate_linear_basis(model, grid):
        cells = compute_cell_predictors(model, basis)
        uncertainty = build_cell_uncertainty(model, cells, grid.random_mode)
        results[..., cell_slice] = np.where(
            find_missing_outputs(model, calculator.family, cells, "link" if scale == "link" else "response"),
            np.nan,
            calculator.compute_intervals(cells.eta, cells.divergence, uncertainty),
        )
        is_defined[cell_slice], is_aliased[cell_slice] = basis.is_defined, cells.is_aliased
        if cells.divergence is not None:
            divergence_signs[cell_slice] = np.sign(cells.divergence[0])
    return _CellMeans(dict(zip(calculator.column_names, results)), is_defined, is_aliased, divergence_signs)


def _explain_missing_means(model: FittedModel, grid: ReferenceGrid, means: _CellMeans) -> None:
    """Warn once for each cause of a mean that is NaN, or is at its limit for every cell."""

    def format_label(index: int) -> str:
        return format_cell(grid.cells, index) or "the overall mean"

    if len(undefined := np.flatnonzero(~means.is_defined).tolist()):
        warn_empty_parents(grid, "mean", len(undefined), format_label(undefined[0]))
    if len(aliased := np.flatnonzero(means.is_aliased).tolist()):
        first = compute_linear_basis(model, grid.select_cells(slice(aliased[0], aliased[0] + 1)))
        warn_inestimable(model, "mean", len(aliased), format_label(aliased[0]), first.columns[0])
    is_missing = np.isnan(means.columns["estimate"]).any(axis=0)
    signs = means.divergence_signs
    if len(signs) > 1 and signs[0] and (signs == signs[0]).all() and not is_missing.any():
        emit_warning(
            "Every mean is at its limit, because each averages over a level that is fitted perfectly. Leave that "
            f"level out with at=. {describe_separation_remedy(model)}"
        )
    undetermined = np.flatnonzero(is_missing & means.is_defined & ~means.is_aliased).tolist()
    if len(undetermined) and model.solution.separation is not None:
        warn_undetermined("mean", len(undetermined), format_label(undetermined[0]), describe_separation_remedy(model))
