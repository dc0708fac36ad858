"""Likelihoods that can have several maxima: those with a guess or lapse rate, zero inflation or a shape parameter."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import product

import numpy as np

from glmkit._arrays import Array
from glmkit._optimize.guess_lapse_search import find_better_starts
from glmkit._optimize.inflation_search import find_inflation_starts
from glmkit._optimize.maximize import maximize_likelihood
from glmkit._optimize.objective import Objective
from glmkit._optimize.problem import Problem
from glmkit._optimize.solution import Solution

_STEEPNESS_FACTORS = (3, 8)
_MIN_IMPROVEMENT = 1e-6
_LARGE_PROBLEM_SHAPE_COUNT = 2


def search_other_maxima(problem: Problem, solution: Solution) -> Solution:
    """The highest maximum that a global search finds, or `solution` if none is higher."""
    if problem.family.has_zero_inflation:
        maxima = (_maximize_from(problem, solution, start) for start in find_inflation_starts(problem, solution))
        return _select_improvement(solution, maxima)
    if not problem.family.has_asymptotes or problem.uses_firth:
        return solution
    if solution.loss == np.inf and problem.family.auxiliary_count > 1:
        solution = _fit_without_asymptotes(problem, solution) or solution
    for parameters in find_better_starts(problem, solution):
        candidate = _maximize_from(problem, solution, parameters)
        if candidate and candidate.get_loss() < solution.get_loss():
            return candidate
    return solution


def _maximize_from(problem: Problem, solution: Solution, parameters: Array) -> Solution | None:
    """The maximum that is reached from `parameters`, which replace those of `solution`."""
    layout = solution.reparameterization.parameter_layout
    is_shape_free = problem.fixed_shape is None and bool(parameters[layout.shape_slice].any())
    free = layout.replace_shape(np.ones(layout.size, dtype=bool), is_shape_free)
    start = replace(solution, parameters=parameters, free=free, separation=None, engine="blocks")
    maximum = maximize_likelihood(problem, start)
    if maximum is None and is_shape_free:  # Newton's method fails where the maximum is at the bound of 0
        held = replace(start, parameters=layout.replace_shape(parameters, 0), free=layout.replace_shape(free, False))
        return maximize_likelihood(problem, held)
    is_shape_held = layout.has_shape and problem.fixed_shape is None and not is_shape_free
    if maximum and is_shape_held and problem.family.has_zero_inflation:
        return estimate_shape(problem, maximum, start)
    return maximum


def _fit_without_asymptotes(problem: Problem, template: Solution) -> Solution | None:
    """With both rates held at 0, for a model that does not identify them, such as one with only an intercept."""
    free = np.arange(len(template.free)) < template.reparameterization.parameter_layout.coefficient_count
    return maximize_likelihood(problem, replace(template, free=free))


def _select_improvement(solution: Solution, candidates: Iterable[Solution | None]) -> Solution:
    max_loss = solution.get_loss() - _MIN_IMPROVEMENT
    improvements = [candidate for candidate in candidates if candidate and candidate.get_loss() < max_loss]
    return min(improvements, key=Solution.get_loss, default=solution)


def try_steeper_starts(problem: Problem, solution: Solution) -> Solution:
    """The highest of `solution` and the maxima that are reached from multiples of its parameters."""
    if solution.separation:
        return solution
    starts = _build_steeper_starts(problem, solution)
    return _select_improvement(solution, (maximize_likelihood(problem, start) for start in starts))


def estimate_shape(problem: Problem, boundary: Solution, start: Solution) -> Solution | None:
    """Free the shape parameter, which `boundary` holds at 0. A local maximum there may not be the highest."""
    must_improve = _is_increasing_in_shape(problem, boundary)
    candidates = [boundary] if must_improve else []
    if not must_improve or problem.family.has_asymptotes or (boundary.separation and problem.family.is_full_likelihood):
        candidates += [
            trial
            for trial in _fit_fixed_shapes(problem, start if boundary.separation else boundary)
            if trial.get_loss() < boundary.get_loss() or _is_increasing_in_shape(problem, trial)
        ]
    if not candidates:
        return boundary
    best, *others = sorted(candidates, key=Solution.get_loss)
    # A separated start cannot return to a finite maximum, so the best finite start is tried too.
    finite = [candidate for candidate in others if not candidate.separation]
    selected = [best, *finite[:1]] if best.separation else [best]
    layout = boundary.reparameterization.parameter_layout
    starts = (replace(candidate, free=layout.replace_shape(candidate.free, True)) for candidate in selected)
    maxima = [maximum for start in starts if (maximum := maximize_likelihood(problem, start))]
    if not maxima and (must_improve or best.get_loss() < boundary.get_loss()):
        return None
    return min([*maxima, boundary], key=Solution.get_loss)


def _build_steeper_starts(problem: Problem, origin: Solution) -> list[Solution]:
    """With a guess or lapse rate, a steeper curve can be a second maximum."""
    if not problem.family.has_asymptotes or problem.has_multiple_blocks:
        return []
    return [replace(origin, parameters=factor * origin.parameters) for factor in _STEEPNESS_FACTORS]


def _fit_fixed_shapes(problem: Problem, origin: Solution) -> list[Solution]:
    """The maxima with the shape parameter held at each of the family's positive start values."""
    layout = origin.reparameterization.parameter_layout
    shapes = [shape for shape in problem.family.shape_start_values if shape > 0]
    if problem.has_multiple_blocks:
        shapes = shapes[:_LARGE_PROBLEM_SHAPE_COUNT]
    starts = (
        replace(start, parameters=layout.replace_shape(start.parameters, shape))
        for start, shape in product([origin, *_build_steeper_starts(problem, origin)], shapes)
    )
    return [maximum for start in starts if (maximum := maximize_likelihood(problem, start))]


def _is_increasing_in_shape(problem: Problem, solution: Solution) -> bool:
    gradient = (
        Objective(problem, solution.reparameterization, solution.direction).evaluate(solution.parameters).gradient
    )
    return bool(gradient[solution.reparameterization.parameter_layout.shape_slice].item() > 0)
