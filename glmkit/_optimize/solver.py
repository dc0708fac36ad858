"""`solve_problem`: the one entry point from a Problem to its Solution."""

from dataclasses import replace
from functools import partial

import numpy as np

from glmkit._arrays import Matrix
from glmkit._data.blas_threads import limit_blas_threads
from glmkit._optimize.aggregation import aggregate_rows
from glmkit._optimize.aliasing import find_reparameterization
from glmkit._optimize.convergence import NewtonOptions
from glmkit._optimize.firth import solve_firth
from glmkit._optimize.maximize import build_convergence_error, maximize_likelihood
from glmkit._optimize.multistart import estimate_shape, search_other_maxima, try_steeper_starts
from glmkit._optimize.newton import run_newton
from glmkit._optimize.objective import Objective
from glmkit._optimize.problem import Problem
from glmkit._optimize.quasi_newton import prefers_quasi_newton, run_quasi_newton
from glmkit._optimize.solution import Solution
from glmkit._optimize.start_values import StartValues, draw_start_sample, generate_start_values
from glmkit._optimize.statsmodels_engine import fit_with_statsmodels, get_unsupported_reason, is_small_problem
from glmkit.exceptions import DataError
lazy from glmkit._optimize.mixed.confounding import validate_unconfounded
lazy from glmkit._optimize.mixed.identification import validate_family
lazy from glmkit._optimize.mixed.laplace_fit import fit_laplace_mixed
lazy from glmkit._optimize.mixed.linear_fit import fit_linear_mixed
lazy from glmkit._optimize.smooth_solver import solve_smooth_problem

_WARM_START_OPTIONS = NewtonOptions(tolerance=1e-18, max_iterations=30, stop_on_divergence=True, reuses_hessian=True)
_POLISH_OPTIONS = NewtonOptions(max_iterations=3, stop_on_divergence=True)


def solve_problem(problem: Problem, start: Solution | None = None, engine: str = "blocks") -> Solution:
    """`start` is a solution for the same columns on other rows."""
    if any(subterm.smooth_name for subterm in problem.layout.subterms):
        return _solve_with_smooths(problem, engine)
    if problem.random_designs:
        return _solve_mixed(problem, engine)
    engine = _select_engine(problem, engine)
    with limit_blas_threads(), np.errstate(all="ignore"):
        if start is not None and (solution := _solve_from_warm_start(problem, start)):
            return search_other_maxima(problem, solution)
        aggregated = aggregate_rows(problem) if engine == "blocks" else None
        if aggregated is None:
            return _solve_from_cold_start(problem, engine)
        return replace(_solve_from_cold_start(aggregated, engine), family=problem.family, loss=None)


def compute_loss(problem: Problem, solution: Solution) -> float:
    """The loss on the original rows, which a solution from aggregated rows does not hold."""
    if solution.loss is not None:
        return solution.loss
    return Objective(problem, solution.reparameterization, solution.direction).evaluate(solution.parameters).loss


def _solve_with_smooths(problem: Problem, engine: str) -> Solution:
    if engine == "statsmodels":
        raise DataError('statsmodels\' GLM cannot fit smooths. Use engine="auto".')
    if problem.random_designs:
        validate_family(problem)
    with limit_blas_threads(), np.errstate(all="ignore"):
        return solve_smooth_problem(problem, partial(_solve_from_cold_start, engine="blocks"))


def _solve_mixed(problem: Problem, engine: str) -> Solution:
    if engine == "statsmodels":
        raise DataError('statsmodels\' GLM cannot fit random effects. Use engine="auto".')
    validate_family(problem)
    with limit_blas_threads(), np.errstate(all="ignore"):
        fixed_problem = replace(problem, random_designs=())
        is_linear = problem.family.is_least_squares
        start = _solve_from_cold_start(fixed_problem, "blocks", accepts_sample_fit=is_linear)
        validate_unconfounded(problem, start)
        return (fit_linear_mixed if is_linear else fit_laplace_mixed)(problem, start)


def _select_engine(problem: Problem, engine: str) -> str:
    if engine == "statsmodels" and (reason := get_unsupported_reason(problem)):
        raise DataError(f'statsmodels\' GLM cannot fit {reason}. Use engine="auto".')
    if engine != "auto":
        return engine
    return "statsmodels" if not get_unsupported_reason(problem) and is_small_problem(problem) else "blocks"


def _solve_from_warm_start(problem: Problem, start: Solution) -> Solution | None:
    """None unless the rank is unchanged and the maximum is finite and interior."""
    is_shape_fixed = not start.free[start.reparameterization.parameter_layout.shape_slice].all()
    if start.separation or problem.uses_firth or is_shape_fixed:
        return None
    result = run_newton(Objective(problem, start.reparameterization), start.parameters, start.free, _WARM_START_OPTIONS)
    return replace(start, parameters=result.parameters, loss=result.loss) if result.status == "converged" else None


def _solve_from_cold_start(problem: Problem, engine: str, accepts_sample_fit: bool = False) -> Solution:
    sample = draw_start_sample(problem) if engine == "blocks" else None
    reparameterization, gram = find_reparameterization(problem, sample)
    layout = reparameterization.parameter_layout
    free = layout.replace_shape(np.ones(layout.size, dtype=bool), False)
    template = Solution(problem.family, problem.layout, reparameterization, np.zeros(layout.size), free, np.inf)
    solution = _solve_with_statsmodels(problem, template, gram) if engine == "statsmodels" else None
    if solution is None:
        starts = generate_start_values(problem, reparameterization, free, sample)
        solutions = (
            replace(template, parameters=start.parameters)
            if accepts_sample_fit and start.sample_objective
            else _solve_from_start_values(problem, template, start)
            for start in starts
        )
        solution = next(filter(None, solutions), template)
    solution = search_other_maxima(problem, solution)
    if solution is template:
        raise build_convergence_error(problem.family)
    return solution


def _solve_with_statsmodels(problem: Problem, template: Solution, gram: Matrix) -> Solution | None:
    parameters = fit_with_statsmodels(problem, template.reparameterization, gram)
    if parameters is None:
        return None
    # statsmodels' `converged` does not imply a zero score, so Newton steps verify it and polish the last digits.
    result = run_newton(Objective(problem, template.reparameterization), parameters, template.free, _POLISH_OPTIONS)
    if result.status != "converged":
        return None
    return replace(
        template,
        parameters=result.parameters,
        loss=result.loss,
        engine="statsmodels",
        iteration_count=result.iteration_count,
    )


def _solve_from_start_values(problem: Problem, template: Solution, start: StartValues) -> Solution | None:
    if problem.uses_firth:
        parameters, loss = solve_firth(problem, template.reparameterization, start.parameters)
        return replace(template, parameters=parameters, loss=loss)
    if problem.family.estimates_shape:
        return _solve_with_shape(problem, template, start)
    parameters = start.parameters
    if start.sample_objective is not None and prefers_quasi_newton(problem):
        result = run_quasi_newton(Objective(problem, template.reparameterization), parameters, start.sample_objective)
        if result.status == "converged":
            return replace(
                template, parameters=result.parameters, loss=result.loss, iteration_count=result.iteration_count
            )
        parameters = result.parameters
    solution = maximize_likelihood(problem, replace(template, parameters=parameters), start.max_loss)
    return solution and try_steeper_starts(problem, solution)


def _solve_with_shape(problem: Problem, template: Solution, start: StartValues) -> Solution | None:
    """For a family with a shape parameter, whose maximum can be at its lower bound of 0."""
    layout = template.reparameterization.parameter_layout
    if problem.fixed_shape is not None:
        parameters = layout.replace_shape(start.parameters, problem.fixed_shape)
        return maximize_likelihood(problem, replace(template, parameters=parameters))
    if start.parameters[layout.shape_slice].item() > 0:  # a sample has shown that the maximum is interior
        interior_start = replace(template, parameters=start.parameters, free=layout.replace_shape(template.free, True))
        if solution := _solve_from_warm_start(problem, interior_start):
            return solution
    boundary_start = replace(template, parameters=layout.replace_shape(start.parameters, 0))
    boundary_solution = maximize_likelihood(problem, boundary_start, start.max_loss)
    return boundary_solution and estimate_shape(problem, boundary_solution, boundary_start)
