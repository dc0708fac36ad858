"""Screens start values of a zero-inflated likelihood.

Its zeros can be attributed to the mean or to the zero part, at either end of each predictor, so it can have several
maxima. Each start changes the zero part only, and is followed for a few steps, on a sample if the rows are many.
"""

from dataclasses import replace

import numpy as np

from glmkit._arrays import Array
from glmkit._optimize.convergence import NewtonOptions
from glmkit._optimize.newton import run_newton
from glmkit._optimize.objective import Objective
from glmkit._optimize.problem import Problem
from glmkit._optimize.solution import Solution
from glmkit._optimize.start_values import build_sample_objective, fit_constant, get_min_sample_size

_OPTIONS = NewtonOptions(tolerance=1e-5, max_iterations=40, stop_on_divergence=True)
_CONSTANT_LOG_ODDS = (-3.0, 0.5)
_SLOPED_LOG_ODDS = -1.5
_SLOPE_FACTORS = (-1.0, 3.0)  # multiples of the estimated slopes, scaled so that the largest effect is 1
_RANDOM_DIRECTION_COUNT, _RANDOM_SLOPE = 2, 1.5
_FINALIST_COUNT = 2
# In loss units: the least improvement, what an unfinished search may still gain, and the error of a sample's ranking.
_MIN_IMPROVEMENT, _UNFINISHED_GAIN, _SAMPLING_MARGIN = 1e-6, 0.05, 4.0
_MIN_ROWS_PER_SAMPLED_ROW = 2


def find_inflation_starts(problem: Problem, solution: Solution) -> list[Array]:
    """Parameter vectors that may lead to a higher maximum than `solution`, most promising first."""
    size = get_min_sample_size(problem)
    if problem.rows.row_count > _MIN_ROWS_PER_SAMPLED_ROW * size:
        return _screen_on_sample(problem, solution, size)
    if not problem.is_in_memory:
        problem = replace(problem, rows=problem.rows.sample_rows(problem.rows.row_count).compact_rows())
    objective, finalists = Objective(problem, solution.reparameterization), []
    for start in _build_starts(problem, solution, _RANDOM_DIRECTION_COUNT):
        result = run_newton(objective, start, solution.estimated, _OPTIONS)
        if result.loss - _UNFINISHED_GAIN * (result.status != "converged") < solution.get_loss() - _MIN_IMPROVEMENT:
            finalists.append(result)
    return [result.parameters for result in sorted(finalists, key=lambda result: result.loss)[:_FINALIST_COUNT]]


def _screen_on_sample(problem: Problem, solution: Solution, size: int) -> list[Array]:
    """The other maxima of a sample that are nearly as high as the one that corresponds to `solution`."""
    sample, free = problem.rows.sample_rows(size).compact_rows(), solution.estimated
    center = solution.parameters.copy()
    center[solution.reparameterization.parameter_layout.predictor_slices[1]] = 0
    objective = build_sample_objective(problem, solution.reparameterization, sample, center, free)
    if objective is None:
        return []
    reference, *results = (
        run_newton(objective, start, free, _OPTIONS)
        for start in [solution.parameters, *_build_starts(objective.problem, solution, 0)]
    )
    finalists = [
        result
        for result in sorted(results, key=lambda result: result.loss)
        if result.loss < reference.loss + _SAMPLING_MARGIN
        and (solution.separation or abs(result.loss - reference.loss) > _UNFINISHED_GAIN)
    ]
    return [result.parameters for result in finalists[:_FINALIST_COUNT]]


def _build_starts(problem: Problem, solution: Solution, random_count: int) -> list[Array]:
    reparameterization = solution.reparameterization
    zero_slice = reparameterization.parameter_layout.predictor_slices[1]
    scales = reparameterization.parameter_scales[zero_slice]

    def build_start(log_odds: float, effects: Array | float = 0.0) -> Array:
        start = solution.parameters.copy()
        start[zero_slice] = fit_constant(problem, reparameterization, 1, log_odds)[zero_slice] + effects / scales
        return start

    starts = [build_start(log_odds) for log_odds in _CONSTANT_LOG_ODDS]
    is_slope = np.arange(len(scales)) >= problem.layout.has_intercept("zero")
    if not is_slope.any():
        return starts
    effects = solution.parameters[zero_slice] * scales * is_slope
    effects /= np.abs(effects).max() or 1.0
    direction_count = min(random_count, int(is_slope.sum()) - 1)
    directions = np.random.default_rng(0).normal(size=(direction_count, len(scales))) * is_slope
    directions *= _RANDOM_SLOPE / np.abs(directions).max(axis=1, keepdims=True)
    slopes = [*(factor * effects for factor in _SLOPE_FACTORS), *directions, *-directions]
    return starts + [build_start(_SLOPED_LOG_ODDS, values) for values in slopes]
