"""Chooses smoothing parameters by REML: the smooths are the effects of one more factor, which has a single level."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from glmkit._arrays import Array
from glmkit._linalg.block_cholesky import BlockCholesky
from glmkit._linalg.block_matrix import BlockMatrix, BlockPattern, LevelPairs
from glmkit._linalg.matrices import to_dense
from glmkit._linalg.random_matrix import RandomMatrix
from glmkit._optimize.mixed.covariance_structure import (
    CovarianceBlock,
    CovarianceStructure,
    FlatCovariance,
    PenaltyCovariance,
)
from glmkit._optimize.mixed.identification import describe_terms
from glmkit._optimize.mixed.laplace import LaplacePoint
from glmkit._optimize.mixed.laplace_fit import (
    LaplaceSetup,
    build_laplace_effects,
    estimate_start_deviations,
    get_searched_parameters,
    pack_start,
    prepare_laplace,
)
from glmkit._optimize.mixed.linear_fit import build_linear_effects, sum_linear_problem
from glmkit._optimize.mixed.linear_fit import estimate_start_deviations as estimate_linear_deviations
from glmkit._optimize.mixed.marginal_fit import MarginalFit
from glmkit._optimize.mixed.reml import LinearCriterion, LinearPoint, LinearSums
from glmkit._optimize.mixed.variance_search import (
    ALTERNATIVE_DEVIATIONS,
    build_search_error,
    build_start,
    find_best_minimum,
    project_to_boundary,
    zero_negligible_parameters,
)
from glmkit._optimize.problem import Problem
from glmkit._optimize.smoothing import invert_penalized_information
from glmkit._optimize.solution import Solution
from glmkit.exceptions import FitError

_TOLERANCE = 1e-9
_MIN_RELATIVE_INFORMATION = 1e-12


class SmoothBlock(NamedTuple):
    parameters: Array  # the indices of its penalized working parameters
    penalties: Array  # the diagonal of each of its penalties, as penalties × parameters


class PenalizedParameters(NamedTuple):
    """The working parameters that REML integrates over."""

    unpenalized: Array  # indices
    smooths: Sequence[SmoothBlock]

    @property
    def penalized(self) -> Array:
        return np.array([index for smooth in self.smooths for index in smooth.parameters], dtype=np.intp)


@dataclass(frozen=True)
class SmoothnessFit:
    """The Bayesian covariance is the dispersion times the inverse of `information + diag(penalty)`."""

    parameters: Array  # the working parameters
    penalty: Array
    information: Array  # with any random effects integrated out


def select_smoothness_from_sums(
    products: Array, observation_count: float, indices: PenalizedParameters, known_dispersion: float | None = None
) -> SmoothnessFit:
    """For weighted least squares. `products` is [X z]′W[X z], for the working columns X and the response z."""
    empty = BlockMatrix(BlockPattern((), (), {}), {})
    sums = LinearSums(empty, np.zeros((0, len(products))), products, observation_count)
    return _search_sums(sums, [], [], indices, known_dispersion, "the smooths")[0]


def select_smoothness(
    problem: Problem, start: Solution, indices: PenalizedParameters
) -> tuple[SmoothnessFit, Solution]:
    """The exact REML fit from the rows, with any random effects. The penalized parameters of `start` are 0.

    With random effects, the Solution has them, and its loss integrates them out. Otherwise its loss is None.
    """
    start = replace(start, loss=None)
    if problem.family.is_least_squares and problem.random_designs:
        return _fit_linear_mixed(problem, start, indices)
    setup = prepare_laplace(problem, start)
    try:
        return _fit_laplace(problem, start, indices, setup)
    except FitError:
        if problem.family.is_canonical:
            raise
    # Where the likelihood is not concave, as with a guess rate, the Laplace integral over the unpenalized parameters
    # can be singular. Maximizing over them selects the smoothness by ML.
    return _fit_laplace(problem, start, indices._replace(unpenalized=indices.unpenalized[:0]), setup)


def _build_penalty_blocks(indices: PenalizedParameters, information: Array) -> list[PenaltyCovariance]:
    """Scaled so that a parameter of 1 shrinks about half of the columns, whose `information` is given."""
    blocks, ends = [], np.cumsum([smooth.penalties.shape[1] for smooth in indices.smooths])
    for smooth, own in zip(indices.smooths, np.split(information, ends[:-1])):
        own = np.maximum(own, _MIN_RELATIVE_INFORMATION * own.max()) if own.max() > 0 else np.ones(len(own))
        is_penalized = smooth.penalties > 0
        scales = [np.exp(np.mean(np.log(own[mask] / row[mask]))) for row, mask in zip(smooth.penalties, is_penalized)]
        blocks.append(PenaltyCovariance(smooth.penalties * np.array(scales)[:, None]))
    return blocks


def _assemble_penalty(
    indices: PenalizedParameters, structure: CovarianceStructure, parameters: Array, size: int
) -> Array:
    penalty = np.zeros(size)
    penalty[indices.penalized] = np.concatenate(
        [
            placed.block.compute_precisions(parameters[placed.parameters])
            for placed in structure.blocks
            if isinstance(placed.block, PenaltyCovariance)
        ]
    )
    return penalty


def _append_smooth_factor(sums: LinearSums, indices: PenalizedParameters) -> LinearSums:
    pattern, penalized, remaining = sums.gram.pattern, indices.penalized, np.append(indices.unpenalized, -1)
    last, pairs, stacks = len(pattern.sizes), dict(pattern.pairs), dict(sums.gram.stacks)
    for f, cross in enumerate(pattern.split_vector(sums.cross[:, penalized])):
        pairs[f, last] = LevelPairs(np.arange(cross.shape[1]), np.zeros(cross.shape[1], dtype=np.intp))
        stacks[f, last] = np.ascontiguousarray(cross.transpose(0, 2, 1))
    stacks[last, last] = sums.products[np.ix_(penalized, penalized)][..., None]
    return replace(
        sums,
        gram=BlockMatrix(BlockPattern((*pattern.level_counts, 1), (*pattern.sizes, len(penalized)), pairs), stacks),
        cross=np.vstack([sums.cross, sums.products[penalized]])[:, remaining],
        products=sums.products[np.ix_(remaining, remaining)],
    )


def _search_sums(
    sums: LinearSums,
    random_blocks: list[tuple[int, CovarianceBlock]],
    deviations: list[Array],
    indices: PenalizedParameters,
    known_dispersion: float | None,
    description: str,
) -> tuple[SmoothnessFit, LinearPoint, list[Array]]:
    """Also returns the optimum, and the roots of the random terms. The information ignores those terms."""
    extended, last = _append_smooth_factor(sums, indices), len(sums.gram.pattern.sizes)
    blocks = _build_penalty_blocks(indices, extended.gram.stacks[last, last][..., 0].diagonal())
    structure = CovarianceStructure([*random_blocks, *((last, block) for block in blocks)])
    criterion = LinearCriterion(extended, structure, True, known_dispersion)
    result = find_best_minimum(criterion, [build_start(structure, deviations)], _TOLERANCE, description)
    point, roots = project_to_boundary(criterion, result, structure)
    parameters = np.zeros(len(sums.products) - 1)
    parameters[indices.unpenalized] = point.fit.coefficients
    parameters[indices.penalized] = point.fit.modes[len(sums.cross) :]
    penalty = _assemble_penalty(indices, structure, point.parameters, len(parameters))
    return SmoothnessFit(parameters, penalty, sums.products[:-1, :-1]), point, roots


def _fit_linear_mixed(
    problem: Problem, start: Solution, indices: PenalizedParameters
) -> tuple[SmoothnessFit, Solution]:
    columns, sums = sum_linear_problem(problem, start)
    blocks, deviations = columns.get_covariance_blocks(), estimate_linear_deviations(sums)
    fit, point, roots = _search_sums(sums, blocks, deviations, indices, None, describe_terms(problem))
    structure = CovarianceStructure(blocks)
    random_parameters = point.parameters[: structure.parameter_count]
    cholesky = BlockCholesky(sums.gram, structure.compute_roots(random_parameters)[0])
    regressions = cholesky.solve_unscaled(sums.cross)
    products, combination = sums.products - sums.cross.T @ regressions, np.append(-fit.parameters, 1)
    loss = cholesky.log_determinant + combination @ products @ combination / point.dispersion - sums.log_weight_sum
    loss += sums.observation_count * np.log(2 * np.pi * point.dispersion)
    effects = build_linear_effects(columns, sums, roots, regressions, fit.parameters, point.dispersion)
    fit = replace(fit, parameters=start.parameters + fit.parameters, information=products[:-1, :-1])
    # Satterthwaite's df treat the penalty as known: one more observation of each penalized parameter.
    penalized_sums = replace(
        sums,
        products=sums.products + np.diag(np.append(fit.penalty, 0)),
        observation_count=sums.observation_count + len(indices.penalized),
    )
    covariance = point.dispersion * invert_penalized_information(fit.information, fit.penalty, start.free)
    marginal_fit = MarginalFit(covariance, random_parameters, LinearCriterion(penalized_sums, structure, True))
    return fit, replace(start, parameters=fit.parameters, loss=loss, random_effects=effects, marginal_fit=marginal_fit)


def _fit_laplace(
    problem: Problem, start: Solution, indices: PenalizedParameters, setup: LaplaceSetup
) -> tuple[SmoothnessFit, Solution]:
    reparameterization, matrix, last = start.reparameterization, setup.matrix, len(setup.matrix.codes)
    integrated, flat_count = np.append(indices.penalized, indices.unpenalized), len(indices.unpenalized)
    units = setup.effect_scale / reparameterization.parameter_scales[integrated]
    units[: len(indices.penalized)] = 1
    values = setup.block.multiply(to_dense(reparameterization.coding[:, integrated]) * units)
    information = np.square(values[: len(indices.penalized)]) @ setup.working_weights
    own_blocks: list[CovarianceBlock] = [*_build_penalty_blocks(indices, information), FlatCovariance(flat_count)]
    random_blocks = setup.columns.get_covariance_blocks()
    structure = CovarianceStructure([*random_blocks, *((last, block) for block in own_blocks)])
    extended = RandomMatrix(
        [*matrix.codes, np.zeros(values.shape[1], dtype=np.intp)], [*matrix.values, values], [*matrix.level_counts, 1]
    )
    searched = get_searched_parameters(problem, start)
    searched[integrated] = False
    criterion = setup._replace(matrix=extended).build_criterion(structure, start, searched)
    criterion = replace(criterion, uses_precisions=not problem.random_designs)
    deviations = estimate_start_deviations(problem, setup, structure) if last else []
    starts = [
        pack_start(criterion, build_start(structure, values), setup.dispersion)
        for values in (deviations, *(ALTERNATIVE_DEVIATIONS if last and setup.is_small else ()))
    ]
    result = find_best_minimum(criterion, starts, max(setup.tolerance, _TOLERANCE), describe_terms(problem))
    point, roots = project_to_boundary(criterion, result, structure, criterion.outer.covariance_slice.start)
    point = zero_negligible_parameters(criterion, point, criterion.outer.shape_indices)

    covariance_parameters = point.parameters[criterion.outer.covariance_slice]
    parameters = point.working.copy()
    parameters[integrated] += units * point.effects[matrix.pattern.dimension :]
    free = start.free.copy()
    free[searched] = criterion.outer.compute_rates(point.parameters) != 0
    solution = replace(start, parameters=parameters, free=free)
    likelihood = criterion.build_likelihood(point.working, point.dispersion)
    curvature = likelihood.compute_derivatives(point.mode.shift, problem.family.information).curvature
    assert curvature is not None
    information = criterion.compute_fixed_information(curvature)
    if last:
        plain = setup.build_criterion(CovarianceStructure(random_blocks), solution, np.zeros_like(searched))
        count = plain.structure.parameter_count
        final: LaplacePoint | None = plain.evaluate(
            plain.outer.pack(parameters, covariance_parameters[:count], point.dispersion)
        )
        if final is None:
            raise build_search_error(describe_terms(problem))
        cross = plain.compute_cross(curvature)
        cholesky = BlockCholesky(matrix.compute_gram(curvature.linear[0, 0]), final.mode.cholesky.roots)
        information = information - cross.T @ cholesky.solve_unscaled(cross)
        effects = build_laplace_effects(plain, setup.columns, final, roots, np.zeros((count, len(parameters))))
        solution = replace(solution, loss=final.value, random_effects=effects)
    penalty = _assemble_penalty(indices, structure, covariance_parameters, len(parameters))
    return SmoothnessFit(parameters, penalty * point.dispersion, information * point.dispersion), solution
