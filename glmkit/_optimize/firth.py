"""Firth's mean bias reduction, which solves an adjusted score equation.

Each row's score gains half its leverage times the ratio of the inverse link's second derivative to its first.
"""

from collections import deque
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from glmkit._arrays import Array
from glmkit._linalg.cholesky import Cholesky
from glmkit._linalg.matrices import compute_sandwich
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit._optimize.derivative_sums import ScoreSums, assemble_gradient, sum_scores
from glmkit._optimize.linear_predictor import LinearPredictor
from glmkit._optimize.objective import Objective
from glmkit._optimize.problem import Problem, Reparameterization
from glmkit.exceptions import FitError

_MAX_ITERATIONS = 500
_HISTORY_LENGTH = 6
_MAX_STEP_NORM = 2.0
_ANDERSON_RCOND = 1e-10
# Thresholds on the decrement, which is the squared length of a step in standard errors.
_CONVERGED_DECREMENT = 1e-21
_ACCELERATION_DECREMENT = 0.05
_FULL_STEP_DECREMENT = 4.0
_RESTART_DECREMENT_RATIO = 4.0


class _Iterate(NamedTuple):
    parameters: Array
    step: Array
    decrement: float


def solve_firth(problem: Problem, reparameterization: Reparameterization, parameters: Array) -> tuple[Array, float]:
    """The root of the adjusted score, and its loss. Fisher scoring converges only linearly, so it is accelerated."""
    objective, previous = Objective(problem, reparameterization), parameters
    history: deque[_Iterate] = deque(maxlen=_HISTORY_LENGTH)
    for _ in range(_MAX_ITERATIONS):
        loss, score, hessian = objective.evaluate(parameters, "expected")
        if hessian is None or not (factor := Cholesky(hessian)).min_relative_pivot:
            parameters = (parameters + previous) / 2
            history.clear()
            continue
        score = score + _compute_adjustment(problem, reparameterization, parameters, factor.compute_inverse())
        step = factor.solve(score)
        decrement = float(score @ step)
        if decrement < _CONVERGED_DECREMENT:
            return parameters, loss
        has_grown = bool(history) and decrement > _RESTART_DECREMENT_RATIO * history[-1].decrement
        if has_grown or decrement > _ACCELERATION_DECREMENT:
            history.clear()
        history.append(_Iterate(parameters, step, decrement))
        previous = parameters
        if len(history) > 1:
            parameters = _extrapolate_iterates(history, np.sqrt(hessian.diagonal()))
            continue
        step_length = 0.5 if decrement < _FULL_STEP_DECREMENT else 1.0  # with high leverage, a full step overshoots
        if problem.family.link.is_logarithmic:
            step_length = min(step_length, _MAX_STEP_NORM / objective.compute_step_norm(step))
        parameters = parameters + step_length * step
    raise FitError(
        f'method="firth" did not converge in {_MAX_ITERATIONS} iterations. Use the logit or log link, or simplify '
        "the model."
    )


def _extrapolate_iterates(history: Sequence[_Iterate], scales: Array) -> Array:
    """Anderson acceleration: half a step from the combination of recent iterates whose scaled step is shortest."""
    parameters, step, _ = history[-1]
    parameter_changes = np.diff([iterate.parameters for iterate in history], axis=0).T
    step_changes = np.diff([iterate.step for iterate in history], axis=0).T
    scaled_changes, scaled_step = step_changes * scales[:, None], step * scales
    weights = np.linalg.lstsq(scaled_changes, scaled_step, rcond=_ANDERSON_RCOND)[0]
    return parameters + step / 2 - (parameter_changes + step_changes / 2) @ weights


def _compute_adjustment(
    problem: Problem, reparameterization: Reparameterization, parameters: Array, covariance: Array
) -> Array:
    predictor = LinearPredictor.from_parameters(problem.family, reparameterization, parameters)
    sum_block = partial(_sum_adjustment, predictor, compute_sandwich(reparameterization.coding, covariance))
    return assemble_gradient(problem.reduce_blocks(sum_block, reparameterization.residual_columns), reparameterization)


def _sum_adjustment(predictor: LinearPredictor, block_covariance: Array, block: MatrixBlock) -> ScoreSums:
    state, family = predictor.compute_state(block), predictor.family
    curvature = family.compute_derivatives(state, predictor.auxiliary, block.y, block.weights, "expected").curvature
    assert curvature is not None
    leverage = curvature.linear[0, 0] * block.compute_quadratic_forms(block_covariance)
    return sum_scores(block, (leverage * family.link.compute_derivative_ratio(state) / 2)[None], 1)
