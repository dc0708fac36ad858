"""The last pass of a fit, for both engines: the inverse information and the statistics, on the original rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from glmkit._arrays import Array, Matrix
from glmkit._families.base import Family, sum_weighted
from glmkit._families.links import INFINITE_ETA
from glmkit._linalg.cholesky import Cholesky
from glmkit._linalg.matrices import add_diagonal, select_submatrix
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit._model.null_model import NullSums, build_null_summation
from glmkit._optimize.convergence import get_final_step_tolerance
from glmkit._optimize.derivative_sums import (
    CurvatureSums,
    ScoreSums,
    assemble_gradient,
    assemble_hessian,
    sum_curvature,
    sum_scores,
)
from glmkit._optimize.linear_predictor import LinearPredictor
from glmkit._optimize.maximize import build_convergence_error, maximize_likelihood
from glmkit._optimize.newton_step import compute_step, factorize_hessian
from glmkit._optimize.objective import Objective
from glmkit._optimize.problem import Problem
from glmkit._optimize.solution import Solution
from glmkit.exceptions import FitError

_MAX_FINAL_STEPS, _MAX_FINAL_STEP_NORM = 10, 1e-2
_MAX_NORMAL_DEVIATE, _MAX_OUTLIER_RATIO = 7, 1e6  # the first is in mean absolute deviations


@dataclass(frozen=True)
class FitStatistics:
    loss: float  # minus twice the log-likelihood, up to a constant
    deviance: float
    pearson: float
    mse: float
    unscaled_covariance: Array  # the inverse information, with zeros for parameters that are held fixed
    shape_information: float  # the observed information of a conditioned shape parameter, with the means fixed
    null_sums: NullSums | None  # summed in the same pass if another would read the partitions again
    # For each part after the mean: the fractions of the rows in which its linear predictor is -inf, and +inf.
    limit_fractions: tuple[tuple[float, float], ...] = ()


def finalize_solution(problem: Problem, solution: Solution) -> tuple[Solution, FitStatistics]:
    """On many rows Newton's method stops one step early, because this pass gives that step at no cost."""
    objective = Objective(problem, solution.reparameterization)
    for _ in range(_MAX_FINAL_STEPS):
        statistics, step, outlier_ratio = _run_statistics_pass(problem, solution)
        if problem.uses_firth or solution.smoothing or not problem.is_large:
            break
        norm = max(objective.compute_influential_step_norm(step), outlier_ratio * objective.compute_step_norm(step))
        if norm < get_final_step_tolerance(problem.family) or not problem.family.link.is_logarithmic:
            return replace(solution, parameters=solution.parameters + step), statistics
        solution = _refine_solution(problem, solution, step)
    return solution, statistics


def _refine_solution(problem: Problem, solution: Solution, scoring_step: Array) -> Solution:
    objective, family = Objective(problem, solution.reparameterization, solution.direction), problem.family
    # A sample's Hessian can hide a flat direction, which can be a separation.
    if objective.compute_step_norm(scoring_step) > _MAX_FINAL_STEP_NORM:
        return maximize_likelihood(problem, solution) or solution
    if family.reports_observed_information:
        return replace(solution, parameters=solution.parameters + scoring_step)
    # Steps with the expected information diverge if it is under half the observed, as outliers can make it.
    value = objective.evaluate(solution.parameters, "observed")
    factor = factorize_hessian(objective, solution.parameters, value.hessian, solution.free)
    step = compute_step(objective, factor, value.gradient, solution.free, None)
    return replace(solution, parameters=solution.parameters + step.vector)


def _run_statistics_pass(problem: Problem, solution: Solution) -> tuple[FitStatistics, Array, float]:
    """The statistics at `solution`, the next Newton step, and how far the most extreme row amplifies a step."""
    family, reparameterization, predictor = problem.family, solution.reparameterization, solution.predictor
    response_mean = abs(problem.response.weighted_sum / problem.response.weight_sum)
    sum_null_terms = None if problem.is_in_memory else build_null_summation(problem, predictor.auxiliary)
    probe, overwrite = _build_outlier_probe(problem), not problem.caches_block
    totals, scores, null_sums, outlier_ratios, curvature = problem.reduce_blocks(
        partial(_sum_statistics, predictor, response_mean, sum_null_terms, probe, overwrite),
        reparameterization.residual_columns,
    )
    loss, deviance, pearson, squared_error, observation_count, boundary_count, shape_information = totals
    if boundary_count or not np.isfinite(loss) or curvature is None:
        raise build_convergence_error(family)
    free = solution.free
    if family.conditions_on_shape:
        free = reparameterization.parameter_layout.replace_shape(free, False)
    information = assemble_hessian(curvature, reparameterization)
    if solution.smoothing is not None:
        information = add_diagonal(information, solution.smoothing.penalty)
    covariance = _invert_information(information, free)
    mse = squared_error / observation_count
    deviance = deviance if family.is_full_likelihood else max(deviance, 0.0)
    limit_fractions = compute_limit_fractions(problem, solution)
    statistics = FitStatistics(loss, deviance, pearson, mse, covariance, shape_information, null_sums, limit_fractions)
    return statistics, covariance @ assemble_gradient(scores, reparameterization), max(outlier_ratios)


def _build_outlier_probe(problem: Problem) -> Array | None:
    """Weights for the dense columns, under which a row of normal values stays below 1. No sample reveals an outlier."""
    columns = problem.layout.groups[-1].numeric_columns
    if not (problem.is_large and problem.family.link.is_logarithmic):
        return None
    weights = np.array([(-1) ** index / column.scale for index, column in enumerate(columns)])
    return weights / (_MAX_NORMAL_DEVIATE * np.sqrt(len(columns)))


def _compute_outlier_ratio(probe: Array | None, block: MatrixBlock) -> float:
    if probe is None:
        return 0.0
    columns = block.dense[: len(probe)]
    products: Array = probe @ columns
    return min(float(abs(products).max()), _MAX_OUTLIER_RATIO)


def compute_limit_fractions(problem: Problem, solution: Solution) -> tuple[tuple[float, float], ...]:
    """See `FitStatistics.limit_fractions`. It is empty without separation."""
    if solution.separation is None or len(problem.family.parts) == 1:
        return ()
    count_rows = partial(_count_limit_rows, solution.predictor)
    counts = problem.reduce_blocks(count_rows, solution.reparameterization.residual_columns)
    return tuple(map(tuple, (counts / problem.rows.row_count).tolist()))


def _count_limit_rows(predictor: LinearPredictor, block: MatrixBlock) -> Array:
    return (predictor.compute_state(block)[1:, :, None] == [-INFINITE_ETA, INFINITE_ETA]).sum(axis=1)


def _invert_information(information: Matrix, free: Array) -> Array:
    cholesky = Cholesky(select_submatrix(information, free))
    if not cholesky.min_relative_pivot:
        raise FitError(
            "The Hessian is singular at the maximum, so the coefficients are not all identified. Check for extreme "
            "values or weights, or remove terms from the formula."
        )
    if free.all():
        return cholesky.compute_inverse()
    covariance = np.zeros((len(free), len(free)))
    covariance[np.ix_(free, free)] = cholesky.compute_inverse()
    return covariance


def _sum_statistics(
    predictor: LinearPredictor,
    response_mean: float,
    sum_null_terms: Callable[[MatrixBlock], NullSums] | None,
    outlier_probe: Array | None,
    overwrite: bool,
    block: MatrixBlock,
) -> tuple[Array, ScoreSums, NullSums | None, list[float], CurvatureSums | None]:
    family, state, auxiliary, y = predictor.family, predictor.compute_state(block), predictor.auxiliary, block.y
    response = family.get_response(block)
    loss, score, curvature = family.compute_derivatives(state, auxiliary, response, block.weights, family.information)
    mean = family.compute_mean(state, auxiliary)
    squared_errors, counts = family.compute_squared_errors(mean, y), get_observation_counts(family, block)
    deviance, shape_information = loss, 0.0
    if not family.loss_is_deviance:
        deviance = sum_weighted(family.compute_deviance(state, auxiliary, response), block.weights)
    if family.conditions_on_shape:
        shape_information = curvature.auxiliary[-1, -1] if curvature and curvature.auxiliary is not None else np.nan
    totals = [
        loss,
        deviance,
        family.sum_pearson(state, auxiliary, mean, squared_errors, block),
        sum_weighted(squared_errors, counts),
        block.row_count if counts is None else counts.sum(),
        family.is_on_boundary(mean, response_mean),
        shape_information,
    ]
    return (
        np.array(totals),
        sum_scores(block, score, family.predictor_count),
        sum_null_terms(block) if sum_null_terms else None,
        [_compute_outlier_ratio(outlier_probe, block)],
        curvature and sum_curvature(block, curvature, overwrite),
    )


def get_observation_counts(family: Family, block: MatrixBlock) -> Array | None:
    """The number of observations in each row. As in R, the weights of a categorical response count cases."""
    return block.weights if family.is_categorical else block.freq
