"""Starting values for Newton's method."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from glmkit._arrays import Array
from glmkit._data.rows import EncodedRows
from glmkit._families.base import Family, apply_weights
from glmkit._linalg.cholesky import Cholesky
from glmkit._linalg.matrices import add_diagonal, compute_sandwich
from glmkit._linalg.model_matrix import GramParts, MatrixBlock, assemble_gram
from glmkit._optimize.convergence import NewtonOptions
from glmkit._optimize.linear_predictor import LinearPredictor
from glmkit._optimize.newton import run_newton
from glmkit._optimize.objective import Objective
from glmkit._optimize.penalties import RidgePenalty
from glmkit._optimize.problem import Problem, Reparameterization
from glmkit._optimize.quasi_newton import uses_third_order_step

_SAMPLE_DIVISOR, _MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS, _SAMPLE_ROWS_PER_PARAMETER = 12, 6_000, 100_000, 40
_THIRD_ORDER_SAMPLE_DIVISOR = 24  # that step allows a less accurate start
_MIN_ROWS_PER_SAMPLED_ROW = 4
_RIDGE_ROWS = 0.3  # this many rows' information bounds a level that the sample lacks, or has only zeros for
_RIDGE_SAMPLE_ROWS = 2_000
_SAMPLE_TOLERANCE_PER_PARAMETER = 0.01  # a hundredth of the sampling error
_SHAPE_ITERATIONS = 20
_FALLBACK_RIDGE = 1e-9

type RegressionTarget = Callable[[MatrixBlock], tuple[Array, Array | None]]  # a response and its weights


class StartValues(NamedTuple):
    parameters: Array
    max_loss: float = np.inf  # the start is rejected if its loss on all rows is not below this
    sample_objective: Objective | None = None  # the objective that `parameters` minimise, if they are a sample's


def draw_start_sample(problem: Problem) -> EncodedRows | None:
    """A sample to fit first, or None if the problem has too few rows to gain from one."""
    row_count = problem.rows.row_count
    divisor = _THIRD_ORDER_SAMPLE_DIVISOR if uses_third_order_step(problem) else _SAMPLE_DIVISOR
    size = max(min(row_count // divisor, _MAX_SAMPLE_ROWS), get_min_sample_size(problem))
    if problem.is_in_memory and row_count < _MIN_ROWS_PER_SAMPLED_ROW * size:
        return None
    return problem.rows.sample_rows(size).compact_rows()


def get_min_sample_size(problem: Problem) -> int:
    family = problem.family
    parameter_count = len(problem.layout.column_scales) * family.predictor_count // len(family.parts)
    return max(_MIN_SAMPLE_ROWS, _SAMPLE_ROWS_PER_PARAMETER * parameter_count)


def generate_start_values(
    problem: Problem, reparameterization: Reparameterization, free: Array, sample: EncodedRows | None
) -> Iterator[StartValues]:
    """The starting values to try, in order."""
    if sample is not None and sample.row_count and (start := _fit_sample(problem, reparameterization, free, sample)):
        yield start
    family = problem.family
    if family.is_full_likelihood:
        yield from map(StartValues, _build_moment_starts(problem, reparameterization))
        return
    candidates = [_fit_null_model(problem, reparameterization)]
    if family.has_working_response and not family.is_least_squares:
        null_eta, _ = family.compute_null_parameters(problem.response, problem.outcome_totals)
        candidates.append(_regress(problem, reparameterization, partial(_compute_working_response, family, null_eta)))
        if problem.has_offset and np.isfinite([family.link.eta_at_zero, family.link.eta_at_one]).any():
            shift = _compute_offset_shift(problem, reparameterization)
            candidates += [candidates[0] + shift, candidates[0] - shift]
        objective = Objective(problem, reparameterization)
        candidates.sort(key=lambda parameters: objective.evaluate(parameters).loss)
    yield from map(StartValues, candidates)


def build_sample_objective(
    problem: Problem, reparameterization: Reparameterization, sample: EncodedRows, center: Array, free: Array
) -> Objective | None:
    """The loss of a sample, with a weak ridge toward `center`. None if it has no Hessian there."""
    objective = Objective(_select_sample(problem, sample), reparameterization)
    subsample = sample.sample_rows(_RIDGE_SAMPLE_ROWS)
    hessian = Objective(_select_sample(problem, subsample), reparameterization).evaluate(center, "expected").hessian
    if hessian is None:
        return None
    squared_scales = reparameterization.parameter_scales**2
    information = np.where(free, hessian.diagonal() / squared_scales / subsample.row_count, 0)
    row_information = np.full(len(center), information.max(initial=0))
    if problem.family.is_full_likelihood:  # each part has its own units
        layout = reparameterization.parameter_layout
        for parameters in (*layout.predictor_slices, layout.auxiliary_slice):
            row_information[parameters] = information[parameters].max(initial=0)
    return replace(objective, penalty=RidgePenalty(_RIDGE_ROWS * row_information * squared_scales * free, center))


def _select_sample(problem: Problem, sample: EncodedRows) -> Problem:
    fraction, response = sample.row_count / problem.rows.row_count, problem.response
    response = replace(
        response, weight_sum=response.weight_sum * fraction, weighted_sum=response.weighted_sum * fraction
    )
    return replace(problem, rows=sample, response=response)


def _fit_sample(
    problem: Problem, reparameterization: Reparameterization, free: Array, sample: EncodedRows
) -> StartValues | None:
    if problem.family.is_full_likelihood:
        start = _build_moment_starts(_select_sample(problem, sample), reparameterization)[0]
    else:
        start = _fit_null_model(_select_sample(problem, sample), reparameterization)
    objective = build_sample_objective(problem, reparameterization, sample, start, free)
    if objective is None:
        return None
    options = NewtonOptions(tolerance=_SAMPLE_TOLERANCE_PER_PARAMETER * len(start))
    start_value = objective.evaluate(start, "observed")
    result = run_newton(objective, start, free, options, start_value)
    if result.status == "failed":
        return None
    max_loss = problem.rows.row_count * (2 * abs(start_value.loss) / sample.row_count + 1)
    if problem.family.estimates_shape and problem.fixed_shape is None:
        assert isinstance(objective.penalty, RidgePenalty)
        objective = replace(objective, penalty=replace(objective.penalty, center=result.parameters))
        joint = run_newton(
            objective, result.parameters, free | True, replace(options, max_iterations=_SHAPE_ITERATIONS)
        )
        result = joint if joint.status == "converged" else result
    return StartValues(result.parameters, max_loss, objective)


def _fit_null_model(problem: Problem, reparameterization: Reparameterization) -> Array:
    """The parameters whose linear predictors are closest to those of the model with no terms."""
    null_eta, auxiliary = problem.family.compute_null_parameters(problem.response, problem.outcome_totals)
    parameters = np.append(np.zeros(reparameterization.parameter_layout.coefficient_count), auxiliary)
    return parameters + sum(fit_constant(problem, reparameterization, *item) for item in enumerate(null_eta))


def fit_constant(problem: Problem, reparameterization: Reparameterization, predictor: int, eta: float) -> Array:
    """A parameter vector under which one linear predictor is closest to `eta`, with zeros for the other inputs."""
    layout, part = reparameterization.parameter_layout, problem.family.predictor_parts[predictor]
    if problem.layout.has_intercept(part) and problem.rows.sample_rows(1).get_offset(part) is None:
        return eta * (np.arange(layout.size) == layout.predictor_slices[predictor].start)
    return _regress(problem, reparameterization, partial(_get_constant_target, eta, part), predictor)


def _build_moment_starts(problem: Problem, reparameterization: Reparameterization) -> list[Array]:
    """Starts for a full likelihood, best first: a fit of the mean, and moment estimates of the other inputs."""
    family, layout = problem.family, reparameterization.parameter_layout
    null_eta, _ = family.compute_null_parameters(problem.response, problem.outcome_totals)
    starts = [
        fit_constant(problem, reparameterization, 0, null_eta[0]),
        _regress(problem, reparameterization, partial(_compute_working_response, family, null_eta)),
    ]
    for parameters in starts:
        sum_moments = partial(
            _sum_start_moments, LinearPredictor.from_parameters(family, reparameterization, parameters)
        )
        inputs = family.compute_start_inputs(problem.reduce_blocks(sum_moments, reparameterization.residual_columns))
        for predictor in range(1, family.predictor_count):
            parameters += fit_constant(problem, reparameterization, predictor, inputs[predictor - 1])
        parameters[layout.auxiliary_slice] = inputs[family.predictor_count - 1 :]
    objective = Objective(problem, reparameterization)
    return sorted(starts, key=lambda parameters: objective.evaluate(parameters).loss)


def _sum_start_moments(predictor: LinearPredictor, block: MatrixBlock) -> Array:
    return predictor.family.sum_start_moments(predictor.compute_eta(block)[0], block.y, block.weights)


def _compute_offset_shift(problem: Problem, reparameterization: Reparameterization) -> Array:
    """A change of parameters that adds the range of the offsets to every row, to bring all means into range."""
    offset = problem.rows.sample_rows(problem.rows.row_count).offset
    offset_range = 0.0 if offset is None else float(np.nanmax(offset) - np.nanmin(offset))
    return _regress(problem, reparameterization, lambda block: (np.full(block.row_count, offset_range), None))


def _get_constant_target(eta: float, part: str, block: MatrixBlock) -> tuple[Array, Array | None]:
    target, offset = np.full(block.row_count, eta), block.select_values(block.rows.get_offset(part))
    return target if offset is None else target - offset, block.weights


def _compute_working_response(family: Family, null_eta: Array, block: MatrixBlock) -> tuple[Array, Array | None]:
    """The working response and weights of the first step of iteratively reweighted least squares."""
    response, weights = family.compute_working_response(block.y, null_eta)
    return response if block.offset is None else response - block.offset, apply_weights(weights, block.weights)


def _regress(
    problem: Problem, reparameterization: Reparameterization, target: RegressionTarget, predictor: int = 0
) -> Array:
    """A parameter vector with the least-squares coefficients of one linear predictor, and zeros elsewhere."""
    layout = reparameterization.parameter_layout
    columns = layout.column_slices[predictor]
    coding, squares = reparameterization.coding[:, columns], reparameterization.sums_of_squares[columns]
    gram_parts, products = problem.reduce_blocks(
        partial(_sum_normal_equations, target), reparameterization.residual_columns
    )
    gram = compute_sandwich(coding.T, assemble_gram(gram_parts, coding.shape[0]))
    cholesky = Cholesky(gram)
    if not cholesky.min_relative_pivot:  # a sample can lack some levels
        cholesky = Cholesky(add_diagonal(gram, _FALLBACK_RIDGE * squares * np.max(gram.diagonal() / squares)))
    parameters = np.zeros(layout.size)
    if cholesky.min_relative_pivot:
        parameters[layout.predictor_slices[predictor]] = cholesky.solve(coding.T @ products)
    return parameters


def _sum_normal_equations(target: RegressionTarget, block: MatrixBlock) -> tuple[GramParts, Array]:
    response, weights = target(block)
    return block.compute_gram(weights), block.multiply_transposed(apply_weights(response, weights)[None])[0]
