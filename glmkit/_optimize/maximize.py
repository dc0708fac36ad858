"""Local maximisation of a likelihood whose supremum may be at infinity."""

from dataclasses import replace

import numpy as np

from glmkit._families.base import Family
from glmkit._optimize.convergence import DIVERGENCE_DECREMENT, NewtonOptions, NewtonResult
from glmkit._optimize.newton import run_newton
from glmkit._optimize.objective import Objective
from glmkit._optimize.problem import Problem
from glmkit._optimize.separation import find_separation
from glmkit._optimize.solution import Solution
from glmkit.exceptions import FitError

_MAX_RESTARTS = 20
# In loss units: the largest gap of a margin that may be separated, while the loss still falls and after it has stopped.
_DIVERGING_GAP = 10 * DIVERGENCE_DECREMENT
_STALLED_GAP = 1e-5
_LOSS_ROUNDING = 1e-9


def build_convergence_error(family: Family) -> FitError:
    is_unbounded = family.link.is_identity and family.get_mean_range()[0] < 0
    if (
        family.link.name == family.unbounded_link
        or family.link.is_sigmoid
        or (is_unbounded and family.is_full_likelihood)
    ):
        if family.nonconvergence_advice:
            return FitError(f"The {family.name} fit did not converge. {family.nonconvergence_advice}")
        return FitError(
            "The fit did not converge, as can happen when some rows are fitted almost perfectly. "
            "Look for extreme values in the data, or simplify the model."
        )
    return FitError(
        f"With the {family.link.name} link, the {family.name} likelihood has no maximum at which every mean is valid: "
        f'it increases toward the boundary of their range. Use link="{family.unbounded_link}", under which every '
        f"mean is valid, or simplify the model. {family.nonconvergence_advice}".rstrip()
    )


def maximize_likelihood(problem: Problem, start: Solution, max_start_loss: float = np.inf) -> Solution | None:
    """Run Newton's method, and take each direction of separation to its limit, until the other parameters converge."""
    family, current = problem.family, start
    options = NewtonOptions(stop_on_divergence=family.has_monotone_margins)
    result = _run_newton_from(problem, current, replace(options, max_start_loss=max_start_loss))
    for _ in range(_MAX_RESTARTS):
        current = replace(current, parameters=result.parameters, loss=result.loss)
        if result.status == "converged":
            return replace(current, iteration_count=result.iteration_count)
        if result.status == "failed" and not (result.iteration_count and family.can_separate):
            return None
        max_gap = (_DIVERGING_GAP if result.status == "diverging" else _STALLED_GAP) * result.loss_unit
        if separated := extend_separation(problem, current, max_gap):
            # The limit is accepted only if its loss is no higher than that of the finite parameters.
            max_loss = result.loss + _LOSS_ROUNDING * (abs(result.loss) + result.loss_unit)
            limit_result = _run_newton_from(problem, separated, replace(options, max_start_loss=max_loss))
            if limit_result.iteration_count or limit_result.status != "failed":
                current, result = separated, limit_result
                continue
        if result.status != "diverging":
            return _continue_on_plateau(problem, current) if result.status == "plateau" else None
        result = _run_newton_from(problem, current, NewtonOptions())
    return None


def _run_newton_from(problem: Problem, start: Solution, options: NewtonOptions) -> NewtonResult:
    objective = Objective(problem, start.reparameterization, start.direction)
    return run_newton(objective, start.parameters, start.free, options)


def extend_separation(problem: Problem, solution: Solution, max_gap: float) -> Solution | None:
    """`solution` with a separation of more dimensions than it has, if there is one."""
    if not problem.family.can_separate:
        return None
    separation = find_separation(problem, solution.reparameterization, solution.parameters, solution.direction, max_gap)
    if separation is None or (solution.separation and separation.frozen.sum() <= solution.separation.frozen.sum()):
        return None
    return replace(solution, separation=separation, free=solution.estimated & ~separation.frozen)


def _continue_on_plateau(problem: Problem, start: Solution) -> Solution | None:
    """A nearly flat maximum without separation is accepted if its Hessian is invertible."""
    result = _run_newton_from(problem, start, NewtonOptions(continue_on_plateau=True))
    return replace(start, parameters=result.parameters, loss=result.loss) if result.status == "converged" else None
