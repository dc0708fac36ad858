"""Solves a Problem that has smooths, with the smoothing parameters chosen by REML."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from glmkit._arrays import Array
from glmkit._linalg.matrices import to_dense
from glmkit._optimize.maximize import build_convergence_error
from glmkit._optimize.mixed.confounding import validate_unconfounded
from glmkit._optimize.mixed.laplace_fit import fit_laplace_mixed
from glmkit._optimize.mixed.linear_fit import fit_linear_mixed
from glmkit._optimize.mixed.marginal_fit import MarginalFit
from glmkit._optimize.mixed.part_limits import solve_with_part_limits
from glmkit._optimize.mixed.smoothness import select_smoothness
from glmkit._optimize.objective import Objective
from glmkit._optimize.problem import Problem
from glmkit._optimize.smooth_iteration import find_penalized_parameters, fit_least_squares, iterate_working_model
from glmkit._optimize.smoothing import Smoothing, invert_penalized_information
from glmkit._optimize.solution import Solution
from glmkit._optimize.unpenalized_columns import solve_unpenalized
from glmkit.exceptions import DataError, FitError

MAX_EXACT_ROW_COUNT = 10_000  # with more rows, the search uses sums over the rows
_RESPONSE_ROUNDING = 1e-14
_DEVIANCE_ROUNDING = 1e-14  # of a unit deviance that is computed from logarithms
_MAX_RELATIVE_PENALTY = 1e12


def solve_smooth_problem(problem: Problem, solve: Callable[[Problem], Solution]) -> Solution:
    """`solve` fits a Problem that has neither smooths nor random terms."""
    family = problem.family
    if family.predictor_parts.count("mean") > 1:
        raise DataError(
            f"The {family.name} family has a linear predictor for each outcome, and a smooth needs a single one. "
            "Use a regression spline such as ns(x, df=4)."
        )
    start = solve_unpenalized(problem, solve)
    validate_unconfounded(problem, start, find_penalized_parameters(start).unpenalized)
    return solve_with_part_limits(problem, start, partial(_solve_from_start, problem))


def _solve_from_start(problem: Problem, start: Solution) -> Solution:
    family = problem.family
    indices = find_penalized_parameters(start)
    if not problem.random_designs and (not indices.smooths or _is_exact_fit(problem, start)):
        return _suppress_penalized_columns(problem, start)
    if not indices.smooths:  # each variable has two values, so the smooths are lines
        solution = (fit_linear_mixed if family.is_least_squares else fit_laplace_mixed)(problem, start)
        assert solution.marginal_fit is not None and solution.random_effects is not None
        information = np.linalg.pinv(solution.marginal_fit.covariance / solution.random_effects.dispersion)
        return replace(
            solution, smoothing=Smoothing(np.zeros(len(information)), information, np.ones(len(information)))
        )
    if problem.random_designs:
        return _search_rows(problem, start)
    if family.is_least_squares:
        return _attach_smoothing(*fit_least_squares(problem, start))
    rows = problem.rows
    if rows.cached_sample.row_count == rows.row_count:  # the sample of a small partitioned table is all of it
        rows = rows.cached_sample
    problem = replace(problem, rows=rows)
    if rows.is_lazy:
        return _attach_smoothing(*iterate_working_model(problem, start))
    # As in mgcv, the terms of other parts are at the joint mode, whereas the search on rows would optimise them.
    has_part_terms = any(subterm.part != "mean" and subterm.predictors for subterm in problem.layout.subterms)
    if has_part_terms or rows.row_count > MAX_EXACT_ROW_COUNT:
        with suppress(FitError):  # the penalty can alternate between two optima of the working model
            return _attach_smoothing(*iterate_working_model(problem, start))
    return _search_rows(problem, start)


def _search_rows(problem: Problem, start: Solution) -> Solution:
    fit, solution = select_smoothness(problem, start, find_penalized_parameters(start))
    return _attach_smoothing(solution, fit.penalty, fit.information)


def _is_exact_fit(problem: Problem, solution: Solution) -> bool:
    """Whether the loss is rounding error, from which no variance can be estimated."""
    response, family = problem.response, problem.family
    if solution.loss is None or not family.loss_is_deviance:
        return False
    magnitude = max(abs(response.minimum), abs(response.maximum))
    if family.variance_power == 0:
        return solution.loss <= response.weight_sum * (_RESPONSE_ROUNDING * magnitude) ** 2
    unit = magnitude ** (2 - family.variance_power) if family.has_dispersion else 1.0
    return abs(solution.loss) <= response.weight_sum * _DEVIANCE_ROUNDING * unit


def _suppress_penalized_columns(problem: Problem, start: Solution) -> Solution:
    objective = Objective(problem, start.reparameterization, start.direction)
    if (information := objective.evaluate(start.parameters, problem.family.information).hessian) is None:
        raise build_convergence_error(problem.family)
    information = to_dense(information)
    penalized, penalty = find_penalized_parameters(start).penalized, np.zeros(len(information))
    diagonal = information.diagonal()[penalized]
    penalty[penalized] = _MAX_RELATIVE_PENALTY * np.where(diagonal > 0, diagonal, 1)
    return _attach_smoothing(start, penalty, information)


def _attach_smoothing(solution: Solution, penalty: Array, information: Array) -> Solution:
    free = solution.free
    if solution.family.conditions_on_shape:
        free = solution.reparameterization.parameter_layout.replace_shape(free, False)
    unscaled = invert_penalized_information(information, penalty, free)
    smoothing = Smoothing(penalty, information, edf=np.clip(1 - unscaled.diagonal() * penalty, 0, 1))
    if solution.random_effects is None or solution.marginal_fit is not None:
        return replace(solution, smoothing=smoothing)
    marginal_fit = MarginalFit(unscaled * solution.random_effects.dispersion, np.zeros(0))
    return replace(solution, smoothing=smoothing, marginal_fit=marginal_fit)
