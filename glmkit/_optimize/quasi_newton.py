"""L-BFGS from a sample's estimates. With dense columns, a gradient costs a fraction of a Hessian."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from glmkit._arrays import Array, Matrix
from glmkit._linalg.cholesky import Cholesky
from glmkit._optimize.bfgs import InverseHessian
from glmkit._optimize.convergence import NewtonResult, get_final_step_tolerance
from glmkit._optimize.line_search import LOSS_ROUNDING
from glmkit._optimize.objective import Objective, ObjectiveValue
from glmkit._optimize.problem import Problem

_MIN_DENSE_PARAMETERS = 10
_MAX_EXACT_HESSIAN_PARAMETERS = 50  # dense ones; with more, the extra gradients that a sample's Hessian needs cost less
_MAX_SINGLE_PRECISION_EXPONENT, _MIN_SINGLE_PRECISION_PIVOT = 10, 1e-2
_MAX_ITERATIONS = 12
_FIRST_RATIO_MARGIN = 3
_MAX_CONTRACTION = 0.2  # of successive decrements; above it, the sample misrepresents the Hessian


class _FirstStep(NamedTuple):
    value: ObjectiveValue  # at the start
    step: Array
    inverse_hessian: InverseHessian
    is_hessian_at_end: bool  # of the step, so that an update by the step's average curvature would worsen it


def prefers_quasi_newton(problem: Problem) -> bool:
    family = problem.family
    is_regular = family.link.is_logarithmic and family.has_monotone_margins and not family.estimates_shape
    return is_regular and problem.is_in_memory and _count_dense_parameters(problem) >= _MIN_DENSE_PARAMETERS


def uses_third_order_step(problem: Problem) -> bool:
    return prefers_quasi_newton(problem) and _count_dense_parameters(problem) < _MAX_EXACT_HESSIAN_PARAMETERS


def _count_dense_parameters(problem: Problem) -> int:
    return len(problem.layout.groups[-1].numeric_columns) * problem.family.predictor_count // len(problem.family.parts)


def run_quasi_newton(objective: Objective, parameters: Array, sample_objective: Objective) -> NewtonResult:
    """Full steps, while they contract quickly. A failed result has the best parameters so far."""
    compute_first_step = (
        _compute_third_order_step if uses_third_order_step(objective.problem) else _compute_sample_hessian_step
    )
    if (first := compute_first_step(objective, parameters, sample_objective)) is None:
        return NewtonResult(parameters, np.inf, "failed", 0)
    value, step, inverse_hessian, is_hessian_at_end = first
    tolerance = get_final_step_tolerance(objective.problem.family)
    decrements = [float(value.gradient @ step)]
    while len(decrements) <= _MAX_ITERATIONS:
        trial = objective.evaluate(parameters + step)
        if not trial.loss <= value.loss + LOSS_ROUNDING * abs(value.loss):
            break
        if len(decrements) > 1 or not is_hessian_at_end:
            inverse_hessian = inverse_hessian.update(step, value.gradient - trial.gradient) or inverse_hessian
        parameters, value, step = parameters + step, trial, inverse_hessian.multiply(trial.gradient)
        decrements.append(float(value.gradient @ step))
        if not 0 < decrements[-1] < _MAX_CONTRACTION * decrements[-2]:
            break
        if objective.compute_influential_step_norm(step) * _predict_step_ratio(decrements) < tolerance / 2:
            return NewtonResult(parameters + step, value.loss - decrements[-1], "converged", len(decrements))
    return NewtonResult(parameters, value.loss, "failed", len(decrements) - 1)


def _predict_step_ratio(decrements: list[float]) -> float:
    """The length of the next step over that of the last. An underestimate costs a second pass for the covariance."""
    ratios = np.sqrt(np.divide(decrements[1:], decrements[:-1]))
    return float(ratios[-2:].max() if len(ratios) > 1 else _FIRST_RATIO_MARGIN * ratios[0])


def _compute_sample_hessian_step(objective: Objective, start: Array, sample_objective: Objective) -> _FirstStep | None:
    hessian = sample_objective.evaluate(start, "observed").hessian
    if hessian is None or not (inverse := _invert_hessian(hessian * _get_row_ratio(objective, sample_objective))):
        return None
    value = objective.evaluate(start)
    return _FirstStep(value, inverse.multiply(value.gradient), inverse, False) if np.isfinite(value.loss) else None


def _compute_third_order_step(objective: Objective, start: Array, sample_objective: Objective) -> _FirstStep | None:
    """Newton's step on all rows, corrected by the sample's estimate of how the Hessian changes along it."""
    if (before := sample_objective.evaluate(start, "observed").hessian) is None:
        return None
    value = _reduce_precision(objective, before).evaluate(start, "observed")
    if value.hessian is None or not (inverse := _invert_hessian(value.hessian)):
        return None
    step = inverse.multiply(value.gradient)
    if (after := sample_objective.evaluate(start + step, "observed").hessian) is None:
        return None
    change = (after - before) * _get_row_ratio(objective, sample_objective)
    if not (inverse := _invert_hessian(value.hessian + change)):
        return None
    return _FirstStep(value, step - inverse.multiply(change @ step) / 2, inverse, True)


def _reduce_precision(objective: Objective, sample_hessian: Matrix) -> Objective:
    """With products in single precision, if all columns are dense and the first step does not need more."""
    layout = objective.problem.layout
    if (
        len(layout.groups) > 1
        or objective.reparameterization.residual_columns is not None
        or np.abs(np.log10(layout.column_scales)).max() > _MAX_SINGLE_PRECISION_EXPONENT
        or Cholesky(sample_hessian).min_relative_pivot < _MIN_SINGLE_PRECISION_PIVOT
    ):
        return objective
    return replace(objective, problem=replace(objective.problem, layout=replace(layout, dtype=np.float32)))


def _invert_hessian(hessian: Matrix) -> InverseHessian | None:
    cholesky = Cholesky(hessian)
    return InverseHessian(cholesky.solve) if cholesky.min_relative_pivot else None


def _get_row_ratio(objective: Objective, sample_objective: Objective) -> float:
    return objective.problem.rows.row_count / sample_objective.problem.rows.row_count
