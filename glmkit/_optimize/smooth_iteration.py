"""Chooses smoothing parameters from parameters × parameters sums, with one pass over the rows for each Newton step.

See Wood, Goude and Shaw (2015), Generalized additive models for large data sets, Applied Statistics 64, 139-155.
Their working model holds the weights fixed. A linear term for the change in the weights is added here, so that the
iteration converges to the optimum of the Laplace approximation.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import minimize_scalar

from glmkit._arrays import Array
from glmkit._data.rows import EncodedRows
from glmkit._families.base import Family, Information
from glmkit._linalg.matrices import compute_sandwich, to_dense
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit._optimize.derivative_sums import ScoreSums, assemble_gradient, sum_scores
from glmkit._optimize.linear_predictor import LinearPredictor
from glmkit._optimize.maximize import build_convergence_error
from glmkit._optimize.mixed.conditional_model import ConditionalLikelihood
from glmkit._optimize.mixed.smoothness import PenalizedParameters, SmoothBlock, select_smoothness_from_sums
from glmkit._optimize.objective import Objective
from glmkit._optimize.problem import Problem
from glmkit._optimize.smoothing import invert_penalized_information, locate_smooths
from glmkit._optimize.solution import Solution
from glmkit.exceptions import FitError

_MAX_ITERATIONS = 50
_MAX_BACKTRACKS = 30
_CONVERGED_DECREMENT = 1e-3  # in squared standard errors, of a last step that is taken without another pass
_MAX_CORRECTED_DECREMENT = 1e3  # farther from the optimum, the change in the weights is not worth computing
_CORRECTION_ROW_COUNT = 50_000
_PRECISION_SAMPLE_SIZE = 4096
_LOSS_ROUNDING = 1e-11
_RESIDUAL_FLOOR = 1e-6  # relative to the sum of squares that the unpenalized columns leave
_MIN_RELATIVE_EIGENVALUE = 1e-12


class _Likelihood(NamedTuple):
    """An `ObjectiveValue` with a dense Hessian, which is NaN where the loss is not finite."""

    loss: float
    gradient: Array
    hessian: Array


class PenalizedFit(NamedTuple):
    solution: Solution
    penalty: Array
    information: Array


def find_penalized_parameters(solution: Solution, selected: Array | None = None) -> PenalizedParameters:
    """The unpenalized ones are from the mask `selected`, or by default from the first linear predictor."""
    blocks = []
    for smooth in locate_smooths(solution.layout, solution.reparameterization):
        if (is_penalized := smooth.penalties.any(axis=0)).any():
            blocks.append(SmoothBlock(smooth.parameters[is_penalized], smooth.penalties[:, is_penalized]))
    first_count = solution.reparameterization.parameter_layout.predictor_slices[0].stop
    indices = PenalizedParameters(np.arange(first_count) if selected is None else np.flatnonzero(selected), blocks)
    return indices._replace(unpenalized=np.setdiff1d(indices.unpenalized, indices.penalized))


def fit_least_squares(problem: Problem, start: Solution) -> PenalizedFit:
    """One pass is exact. `start` has penalized parameters of 0, and its residuals are the response."""
    loss, gradient, hessian = _evaluate_likelihood(problem, start, "observed")
    count, indices = _count_observations(problem), find_penalized_parameters(start)
    try:
        fit = select_smoothness_from_sums(_border_matrix(hessian, gradient, loss), count, indices)
    except FitError:  # the basis interpolates the response, so only a floor on the residuals bounds the criterion
        fit = select_smoothness_from_sums(
            _border_matrix(hessian, gradient, loss * (1 + _RESIDUAL_FLOOR)), count, indices
        )
    solution = replace(start, parameters=start.parameters + fit.parameters, loss=None)
    return PenalizedFit(solution, fit.penalty, hessian)


def iterate_working_model(problem: Problem, start: Solution) -> PenalizedFit:
    """Raises FitError unless both the parameters and the penalty converge."""
    family, solution, layout = problem.family, start, start.reparameterization.parameter_layout
    precisions = _sample_precisions(problem) if family.has_dispersion else None
    value = _evaluate_likelihood(problem, solution, "observed")
    penalty, correction = np.zeros(layout.size), np.zeros(layout.size)
    for iteration in range(1, 1 + _MAX_ITERATIONS):
        parameters, free, shape = solution.parameters, start.free.copy(), layout.shape_slice
        is_shape_frozen = start.separation is not None and start.separation.frozen[shape].any()
        if problem.fixed_shape is None and not is_shape_frozen:  # a shape parameter is bounded below by 0
            free[shape] = (parameters[shape] > 0) | (value.gradient[shape] > 0)
        hessian = _make_positive_definite(value.hessian, free)
        indices, penalized_loss = find_penalized_parameters(solution, free), value.loss + penalty @ parameters**2
        dispersion = 1.0
        if precisions is not None:
            dispersion = _estimate_dispersion(family, penalized_loss, len(indices.unpenalized), *precisions)
        shift = np.zeros(layout.size)  # the working response includes the penalized terms
        shift[indices.penalized] = parameters[indices.penalized]
        gradient = np.where(free, value.gradient - dispersion * correction / 2, 0)
        squares = value.loss + shift @ (2 * gradient + hessian @ shift)
        products = _border_matrix(hessian, gradient + hessian @ shift, squares)
        fit = select_smoothness_from_sums(products, problem.rows.row_count, indices, dispersion)
        penalty = fit.penalty

        covariance = invert_penalized_information(hessian, penalty, free)
        gradient = np.where(free, value.gradient - penalty * parameters, 0)
        step = covariance @ gradient
        decrement = step @ gradient / dispersion
        solution = replace(solution, free=free, loss=None, iteration_count=iteration)
        if decrement < _CONVERGED_DECREMENT:
            solution = _take_step(solution, step)
            if family.information == "expected" and family.has_distinct_expected_information:
                value = _evaluate_likelihood(problem, solution, "expected")
            return PenalizedFit(solution, penalty, value.hessian)
        solution, value = _search_line(problem, solution, value.loss, penalty, step)
        if decrement < _MAX_CORRECTED_DECREMENT:
            correction = _differentiate_log_determinant(problem, solution, covariance)
    raise FitError(
        f"The smoothing parameters did not converge in {_MAX_ITERATIONS} passes over the rows. Lower k, use a "
        "regression spline such as ns(x, df=4), or load the rows into memory, where an exact search is available."
    )


def _evaluate_likelihood(problem: Problem, solution: Solution, information: Information) -> _Likelihood:
    objective = Objective(problem, solution.reparameterization, solution.direction)
    loss, gradient, hessian = objective.evaluate(solution.parameters, information)
    return _Likelihood(loss, gradient, np.full((len(gradient),) * 2, np.nan) if hessian is None else to_dense(hessian))


def _border_matrix(matrix: Array, border: Array, corner: float) -> Array:
    return np.block([[matrix, border[:, None]], [border, corner]])


def _make_positive_definite(hessian: Array, free: Array) -> Array:
    """The Hessian of the `free` parameters with absolute eigenvalues, and zeros for the other parameters."""
    result, indices = np.zeros_like(hessian), np.ix_(free, free)
    scales = np.sqrt(np.maximum(np.abs(hessian.diagonal()[free]), np.finfo(float).tiny))
    scaled = hessian[indices] / scales / scales[:, None]
    eigenvalues, vectors = np.linalg.eigh(scaled)
    root = scales[:, None] * vectors * np.sqrt(np.maximum(np.abs(eigenvalues), _MIN_RELATIVE_EIGENVALUE))
    result[indices] = root @ root.T
    return result


def _take_step(solution: Solution, step: Array) -> Solution:
    parameters, shape = solution.parameters + step, solution.reparameterization.parameter_layout.shape_slice
    parameters[shape] = parameters[shape].clip(0)
    return replace(solution, parameters=parameters)


def _search_line(
    problem: Problem, solution: Solution, loss: float, penalty: Array, step: Array
) -> tuple[Solution, _Likelihood]:
    """Halve `step` until the penalized loss does not rise. The value is that of the likelihood alone."""
    max_loss = loss + penalty @ solution.parameters**2 + _LOSS_ROUNDING * abs(loss)
    for _ in range(_MAX_BACKTRACKS):
        trial = _take_step(solution, step)
        value = _evaluate_likelihood(problem, trial, "observed")
        if value.loss + penalty @ trial.parameters**2 <= max_loss:
            return trial, value
        step = step / 2
    raise build_convergence_error(problem.family)


def _count_observations(problem: Problem) -> float:
    return float(problem.rows.map_reduce(_sum_frequencies))


def _sum_frequencies(rows: EncodedRows) -> float:
    return float(rows.get_frequencies().sum())


def _sample_precisions(problem: Problem) -> tuple[Array, Array]:
    """A sample of the prior weights, and the number of observations that each represents."""
    sample = problem.rows.sample_rows(_PRECISION_SAMPLE_SIZE)
    freq = sample.get_frequencies()
    weights = np.ones(len(freq)) if sample.weights is None else sample.weights[sample.get_indices()]
    return weights, freq * (_count_observations(problem) / freq.sum())


def _estimate_dispersion(
    family: Family, penalized_loss: float, unpenalized_count: int, weights: Array, freq: Array
) -> float:
    """The REML estimate, given the smoothing parameters."""
    start = max(penalized_loss, np.finfo(float).tiny) / freq.sum()

    def compute_criterion(log_ratio: float) -> float:
        dispersion = start * np.exp(log_ratio)
        saturated_loglik = family.compute_precision_loglik(dispersion, weights, freq)
        return penalized_loss / dispersion - 2 * saturated_loglik - unpenalized_count * log_ratio

    return start * float(np.exp(minimize_scalar(compute_criterion, bounds=(-2, 2)).x))


def _differentiate_log_determinant(problem: Problem, solution: Solution, covariance: Array) -> Array:
    """The gradient in the parameters of log det(Hessian + penalty), estimated from a sample of the rows."""
    reparameterization, layout = solution.reparameterization, solution.reparameterization.parameter_layout
    first = layout.predictor_slices[0]
    coding = reparameterization.coding[:, layout.column_slices[0]]
    sample = problem.rows.cached_sample.sample_rows(_CORRECTION_ROW_COUNT)
    summation = partial(_sum_weight_derivatives, solution.predictor, compute_sandwich(coding, covariance[first, first]))
    sums = replace(problem, rows=sample).reduce_blocks(summation, reparameterization.residual_columns)
    gradient = assemble_gradient(sums, reparameterization) * problem.rows.row_count / sample.row_count
    return np.nan_to_num(gradient, posinf=0, neginf=0)


def _sum_weight_derivatives(predictor: LinearPredictor, covariance: Array, block: MatrixBlock) -> ScoreSums:
    family, eta, shift = predictor.family, predictor.compute_eta(block), np.zeros(block.row_count)
    input_scales = np.ones(family.predictor_count + family.auxiliary_count)
    if not (family.link.is_logarithmic or family.link.is_sigmoid):
        input_scales[0] = np.abs(eta[0]).mean()
    response, divergence = family.get_response(block), predictor.compute_divergence(block)
    likelihood = ConditionalLikelihood(
        family, response, block.weights, eta, predictor.auxiliary, divergence, input_scales
    )
    curvature = likelihood.compute_derivatives(shift).curvature
    assert curvature is not None
    derivatives = likelihood.differentiate_weights(shift, curvature.linear[0, 0])
    return sum_scores(block, derivatives * block.compute_quadratic_forms(covariance), family.predictor_count)
