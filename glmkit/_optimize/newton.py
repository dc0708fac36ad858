"""Newton's method with a line search. It sees the data only through an Objective."""

import numpy as np

from glmkit._arrays import Array
from glmkit._optimize.convergence import ConvergenceMonitor, NewtonOptions, NewtonResult
from glmkit._optimize.line_search import search_line
from glmkit._optimize.newton_step import compute_step, factorize_hessian
from glmkit._optimize.objective import Objective, ObjectiveValue


def run_newton(
    objective: Objective, parameters: Array, free: Array, options: NewtonOptions, value: ObjectiveValue | None = None
) -> NewtonResult:
    """Minimise `objective` over the mask `free`, from `parameters`, where it has `value` if that is known."""
    value = value or objective.evaluate(parameters, "observed")
    if not value.loss < options.max_start_loss:
        return NewtonResult(parameters, value.loss, "failed", 0)
    monitor = ConvergenceMonitor(objective, options)

    for iteration in range(1, options.max_iterations + 1):
        if value.hessian is not None:
            factor = factorize_hessian(objective, parameters, value.hessian, free)
        step = compute_step(objective, factor, value.gradient, free, options.constraint)
        if not np.isfinite(step.decrement):
            return NewtonResult(parameters, value.loss, "failed", iteration)

        if result := monitor.check_convergence(parameters, value.loss, factor, step):
            return result

        accepted = search_line(
            objective, parameters, value.loss, step, factor.parameter_norm, monitor.can_reuse_hessian
        )
        if accepted is None:
            return NewtonResult(parameters, value.loss, "failed", iteration)
        parameters, value, step_length = accepted
        monitor.record_step(step, step_length)

    return NewtonResult(parameters, value.loss, "failed", options.max_iterations)
