"""Backtracking line search with Armijo's condition."""

from typing import NamedTuple

import numpy as np

from glmkit._arrays import Array
from glmkit._optimize.newton_step import NewtonStep
from glmkit._optimize.objective import Objective, ObjectiveValue

ARMIJO_FRACTION = 1e-4  # of the predicted fall in the loss that a step must achieve
MAX_BACKTRACKS = 50
MAX_ETA_CHANGE = 6.0  # on a logarithmic link scale; a longer step can end on a plateau of the likelihood
LOSS_ROUNDING, _PARAMETER_ROUNDING = 1e-11, 1e-14  # relative errors of a computed loss
_OVERSHOOT_RATIO = 10  # a trial loss this many times the current loss calls for faster backtracking
_SHORT_STEP_LENGTH, _NEGLIGIBLE_CHANGE = 1e-3, 1e-13


class LineSearchResult(NamedTuple):
    parameters: Array
    value: ObjectiveValue
    step_length: float


def search_line(
    objective: Objective, parameters: Array, loss: float, step: NewtonStep, parameter_norm: float, reuse_hessian: bool
) -> LineSearchResult | None:
    """Shorten `step` until the loss falls sufficiently. None if no step length makes progress."""
    current_norm = objective.compute_step_norm(parameters)
    step_length = 1.0
    if objective.problem.family.link.is_logarithmic:
        step_length = min(1.0, (MAX_ETA_CHANGE + current_norm) / step.norm)
    rounding_error = LOSS_ROUNDING * abs(loss) + _PARAMETER_ROUNDING * parameter_norm
    for _ in range(MAX_BACKTRACKS):
        trial = parameters + step_length * step.vector
        value = objective.evaluate(trial, None if reuse_hessian else "observed")
        if value.loss <= loss - ARMIJO_FRACTION * step_length * step.decrement + rounding_error:
            # If step_length underflowed, the maximum is on the boundary of the link's domain.
            underflowed = (
                step_length < _SHORT_STEP_LENGTH and step_length * step.norm < _NEGLIGIBLE_CHANGE * current_norm
            )
            return None if underflowed else LineSearchResult(trial, value, step_length)
        step_length /= 2 if np.isfinite(value.loss) and value.loss < _OVERSHOOT_RATIO * abs(loss) else 4
    return None
