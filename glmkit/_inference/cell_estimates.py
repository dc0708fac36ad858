"""The linear predictors and the means of a reference grid's cells, with their gradients."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from glmkit._arrays import Array, Matrix
from glmkit._families.base import DIRECTION_TOLERANCE, Family
from glmkit._families.links import Link
from glmkit._inference.effect_covariance import linearize_random_gradients
from glmkit._inference.effect_estimates import Estimates, compress_matrix, scale_rows, stack_columns
from glmkit._inference.estimability import is_inestimable, project_on_null_space
from glmkit._inference.linear_basis import LinearBasis
from glmkit._inference.mean_function import MeanFunction
from glmkit._inference.uncertainty import DenseUncertainty
from glmkit._linalg.matrices import to_dense
from glmkit._model.fitted_model import FittedModel
from glmkit._optimize.parameter_layout import ParameterLayout


class CellPredictors(NamedTuple):
    working_rows: Array  # cells × working columns
    eta: Array  # linear predictors × cells
    divergence: Array | None  # inputs × cells: the direction in which separation takes each, or 0
    is_aliased: Array
    is_defined: Array
    marginal_variance: Array | None  # given if the means are averaged over the random effects
    random_gradients: Matrix  # of that variance, or else of the modes' sum, in the columns of `effect_covariance`

    def build_gradients(
        self, layout: ParameterLayout, jacobian: Array, variance_derivative: Array | None = None
    ) -> list[Matrix]:
        """A matrix for each output, in the columns of `effect_covariance`. `jacobian` is as in `RowUncertainty`."""
        gradients = list(map(compress_matrix, layout.build_gradients(self.working_rows, jacobian)))
        if not self.random_gradients.shape[1]:
            return gradients
        factors = jacobian[:, 0] if self.marginal_variance is None else variance_derivative
        factors = np.broadcast_to(0.0 if factors is None else factors, (len(jacobian), len(self.working_rows)))
        return [stack_columns(own, scale_rows(self.random_gradients, row)) for own, row in zip(gradients, factors)]


def build_cell_uncertainty(model: FittedModel, cells: CellPredictors, random_mode: str) -> DenseUncertainty:
    uncertainty = DenseUncertainty(model.covariance, cells.working_rows, model.parameter_layout)
    if random_mode == "zero":
        return uncertainty
    linearization = linearize_random_gradients(model, random_mode, cells.random_gradients)
    if cells.marginal_variance is None:
        return replace(uncertainty, shift=linearization)
    return replace(uncertainty, marginal_variance=linearization._replace(value=cells.marginal_variance))


def compute_cell_predictors(model: FittedModel, basis: LinearBasis) -> CellPredictors:
    solution, layout = model.solution, model.parameter_layout
    working_rows = basis.columns @ solution.reparameterization.centered_to_working
    eta = layout.compute_inputs(working_rows, solution.parameters)[: layout.predictor_count] + basis.offset.T
    divergence = None
    if solution.direction is not None:
        divergence = layout.compute_inputs(working_rows, solution.direction)
        divergence[np.abs(divergence) <= DIRECTION_TOLERANCE] = 0
    effects, marginal_variance, random_gradients = model.random_effects, None, basis.random_columns
    if effects is not None and basis.random_mode == "conditional":
        eta[0] += basis.random_columns @ effects.modes
    elif effects is not None and basis.random_mode == "average":
        term_values = np.split(to_dense(basis.random_columns).T, np.cumsum(list(map(len, effects.term_roots)))[:-1])
        marginal_variance, random_gradients = effects.differentiate_marginal_variance(term_values)
    is_aliased = is_inestimable(project_on_null_space(model, basis.columns)) & basis.is_defined
    return CellPredictors(
        working_rows, eta, divergence, is_aliased, basis.is_defined, marginal_variance, random_gradients
    )


def find_missing_outputs(model: FittedModel, family: Family, cells: CellPredictors, scale: str) -> Array:
    """A mask, outputs × cells, of the values on the "link" or "response" scale that the data do not determine."""
    solution = model.solution if family is model.family else replace(model.solution, family=family)
    return solution.find_undetermined_outputs(cells.working_rows, scale) | cells.is_aliased | ~cells.is_defined


def compute_mean_estimates(model: FittedModel, mean_function: MeanFunction, cells: CellPredictors) -> list[Estimates]:
    """For each output, the cells' means, or NaN where they are missing."""
    with np.errstate(all="ignore"):
        means, jacobian, derivative = mean_function.compute_means(cells.eta, cells.divergence, cells.marginal_variance)
    means = np.where(find_missing_outputs(model, mean_function.family, cells, "response"), np.nan, means)
    jacobian = np.where(np.isfinite(means)[:, None], jacobian, 0)
    gradients = cells.build_gradients(model.parameter_layout, jacobian, np.where(np.isfinite(means), derivative, 0))
    return list(map(Estimates, means, gradients))


def convert_to_link_scale(means: Estimates, link: Link) -> Estimates:
    with np.errstate(all="ignore"):
        eta = link.compute_eta(means.values)
        return means.apply_function(eta, np.ones(len(eta)) / link.compute_derivative(eta, means.values))
