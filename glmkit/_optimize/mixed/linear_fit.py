"""Fits a linear mixed model by REML or maximum likelihood."""

from dataclasses import replace

import numpy as np

from glmkit._arrays import Array
from glmkit._optimize.mixed.covariance_structure import CovarianceStructure
from glmkit._optimize.mixed.identification import (
    describe_terms,
    validate_columns,
    validate_crossed_size,
    validate_replication,
)
from glmkit._optimize.mixed.linear_sums import compute_linear_sums
from glmkit._optimize.mixed.marginal_fit import MarginalFit
from glmkit._optimize.mixed.random_columns import RandomColumns
from glmkit._optimize.mixed.random_effects import RandomEffects
from glmkit._optimize.mixed.reml import LinearCriterion, LinearSums
from glmkit._optimize.mixed.variance_search import (
    ALTERNATIVE_DEVIATIONS,
    LARGE_TOLERANCE,
    SMALL_TOLERANCE,
    build_start,
    estimate_moment_variances,
    find_best_minimum,
    project_modes,
    project_to_boundary,
)
from glmkit._optimize.problem import Problem
from glmkit._optimize.solution import Solution

_MAX_SMALL_EFFECTS = 500
_MIN_START_VARIANCE, _MAX_EXPLAINED_FRACTION = 0.0025, 0.95


def fit_linear_mixed(problem: Problem, start: Solution) -> Solution:
    """`start` is the least-squares fit of the fixed effects."""
    columns, sums = sum_linear_problem(problem, start)
    structure = CovarianceStructure(columns.get_covariance_blocks())
    criterion = LinearCriterion(sums, structure, problem.uses_reml)
    starts, tolerance = [build_start(structure, estimate_start_deviations(sums))], LARGE_TOLERANCE
    if sums.gram.pattern.dimension <= _MAX_SMALL_EFFECTS:
        starts += [build_start(structure, deviation) for deviation in ALTERNATIVE_DEVIATIONS]
        tolerance = SMALL_TOLERANCE
    result = find_best_minimum(criterion, starts, tolerance, describe_terms(problem))
    point, roots = project_to_boundary(criterion, result, structure)
    fit = point.fit
    effects = build_linear_effects(columns, sums, roots, fit.regressions, fit.coefficients, point.dispersion)
    return replace(
        start,
        parameters=start.parameters + fit.coefficients,
        loss=point.value,
        random_effects=replace(effects, uses_reml=problem.uses_reml),
        marginal_fit=MarginalFit(point.dispersion * fit.inverse_root @ fit.inverse_root.T, point.parameters, criterion),
    )


def sum_linear_problem(problem: Problem, start: Solution) -> tuple[RandomColumns, LinearSums]:
    """The validated random terms, and the sums for the residuals from `start`."""
    sample = problem.rows.sample_rows(4096)
    mean_weight = 1.0 if sample.weights is None else float(sample.weights[sample.get_indices()].mean())
    columns = RandomColumns.from_problem(problem, 1 / np.sqrt(mean_weight))
    sums = compute_linear_sums(problem, start, columns)
    validate_replication(problem, sums.observation_count)
    validate_crossed_size(problem, sums.gram.pattern)
    validate_columns(problem, CovarianceStructure(columns.get_covariance_blocks()), sums.gram)
    return columns, sums


def estimate_start_deviations(sums: LinearSums) -> list[Array]:
    total_variance = max(sums.products[-1, -1], 1e-300) / sums.observation_count
    variances = estimate_moment_variances(sums.gram, sums.cross[:, -1] / np.sqrt(total_variance))
    fractions = [values.clip(_MIN_START_VARIANCE, 1) for values in variances]
    residual_fraction = 1 - min(sum(values.sum() for values in fractions), _MAX_EXPLAINED_FRACTION)
    return [np.sqrt(values / residual_fraction) for values in fractions]


def build_linear_effects(
    columns: RandomColumns,
    sums: LinearSums,
    roots: list[Array],
    regressions: Array,
    coefficients: Array,
    dispersion: float,
) -> RandomEffects:
    """`roots` are relative to the residual standard deviation."""
    structure = CovarianceStructure(columns.get_covariance_blocks())
    return RandomEffects(
        columns=columns,
        term_roots=tuple(root * np.sqrt(dispersion) for root in roots),
        modes=project_modes(structure, sums.gram, roots, regressions @ np.append(-coefficients, 1)),
        gram=sums.gram.scale(1 / dispersion),
        parameter_count=len(coefficients),
        mode_derivatives=-regressions[:, :-1],
        covariance_derivatives=tuple(np.zeros((len(coefficients), *root.shape)) for root in roots),
        dispersion=dispersion,
    )
