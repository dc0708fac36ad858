"""Limits of the zero and dispersion parts, which random effects or smooths in the mean part can change.

They can absorb a zero inflation, and can reveal one that a negative binomial's theta had absorbed.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from glmkit._optimize.maximize import extend_separation
from glmkit._optimize.objective import Objective
from glmkit._optimize.problem import Problem
from glmkit._optimize.solution import Solution
from glmkit._optimize.start_values import fit_constant
from glmkit.exceptions import FitError

_MAX_GAP = 1e-4  # of a margin that may be separated where the search of a marginal likelihood stops
_LOSS_TOLERANCE = 1e-4
_SMOOTH_LOSS_TOLERANCE = 0.02  # the loss varies to first order with the error in the smoothing parameters
_MAX_EXTENSIONS = 4
_START_INPUTS = {"zero": -2.0, "dispersion": 0.0}

type MarginalSolver = Callable[[Solution], Solution]  # from a start without random effects or penalized columns


def solve_with_part_limits(problem: Problem, start: Solution, solve: MarginalSolver) -> Solution:
    """The best of the maxima from `start` and from a finite zero or dispersion part, each taken to its limit."""
    if not problem.family.is_full_likelihood or problem.family.has_monotone_margins:
        return solve(start)
    solutions, errors = [], []
    for candidate in (start, *_build_finite_starts(problem, start)):
        try:
            solutions.append(_approach_limit(problem, candidate, solve))
        except FitError as error:
            errors.append(error)
    if not solutions:
        raise errors[0]
    best, *others = solutions
    return next((other for other in others if not _is_as_good(problem, best, other)), best)


def _is_as_good(problem: Problem, solution: Solution, reference: Solution) -> bool:
    if solution.loss is not None and reference.loss is not None and solution.smoothing is None:
        return solution.loss <= reference.loss + _LOSS_TOLERANCE
    loss, reference_loss = (
        Objective(problem, fit.reparameterization, fit.direction).evaluate(fit.parameters).loss
        if fit.loss is None
        else fit.loss
        for fit in (solution, reference)
    )
    return loss <= reference_loss + _SMOOTH_LOSS_TOLERANCE


def _build_finite_starts(problem: Problem, start: Solution) -> list[Solution]:
    """`start` with each diverging part after the mean reset to a constant, or nothing if none diverges."""
    if start.direction is None:
        return []
    layout, parameters = start.reparameterization.parameter_layout, start.parameters.copy()
    for predictor, part in enumerate(problem.family.predictor_parts[1:], 1):
        if start.direction[indices := layout.predictor_slices[predictor]].any():
            constant = fit_constant(problem, start.reparameterization, predictor, _START_INPUTS[part])
            parameters[indices] = constant[indices]
    if np.array_equal(parameters, start.parameters):
        return []
    return [replace(start, parameters=parameters, free=start.estimated, separation=None)]


def _approach_limit(problem: Problem, start: Solution, solve: MarginalSolver) -> Solution:
    solution = solve(start)
    with suppress(FitError):
        for _ in range(_MAX_EXTENSIONS):
            if (separated := extend_separation(problem, solution, _MAX_GAP)) is None:
                break
            assert separated.separation is not None
            frozen, parameters = separated.separation.frozen, solution.parameters.copy()
            if solution.smoothing is not None:
                parameters[solution.smoothing.penalty > 0] = 0
            free = start.estimated & ~frozen
            limit = solve(replace(start, parameters=parameters, free=free, separation=separated.separation))
            if not _is_as_good(problem, limit, solution):
                break
            solution = limit
    return solution
