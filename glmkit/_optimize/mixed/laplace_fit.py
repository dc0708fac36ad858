"""Fits a generalized linear mixed model by maximising the Laplace or quadrature approximation."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from glmkit._arrays import Array
from glmkit._data.rows import EncodedRows
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit._linalg.random_matrix import RandomMatrix
from glmkit._optimize.mixed.covariance_structure import CovarianceStructure
from glmkit._optimize.mixed.identification import (
    describe_terms,
    validate_columns,
    validate_crossed_size,
    validate_replication,
)
from glmkit._optimize.mixed.laplace import LaplaceCriterion, LaplacePoint, OuterParameters
from glmkit._optimize.mixed.marginal_fit import MarginalFit
from glmkit._optimize.mixed.outer_search import compute_difference_hessian, invert_hessian, minimize_criterion
from glmkit._optimize.mixed.part_limits import solve_with_part_limits
from glmkit._optimize.mixed.random_columns import RandomColumns
from glmkit._optimize.mixed.random_effects import RandomEffects
from glmkit._optimize.mixed.variance_search import (
    ALTERNATIVE_DEVIATIONS,
    LARGE_TOLERANCE,
    SMALL_TOLERANCE,
    build_search_error,
    build_start,
    estimate_moment_variances,
    find_best_minimum,
    project_modes,
    project_to_boundary,
    zero_negligible_parameters,
)
from glmkit._optimize.problem import Problem
from glmkit._optimize.solution import Solution
from glmkit.exceptions import DataError, FitError

_MAX_SMALL_ROWS = 2_000
_SMALL_INNER_TOLERANCE, _LARGE_INNER_TOLERANCE = 1e-17, 1e-12
_MIN_START_VARIANCE, _MAX_START_VARIANCE = 0.01, 2.0
_MIN_START_SHAPE = 0.1  # its square root
_MAX_FINAL_DECREMENT = 1e-5
_MAX_REFINEMENTS = 5


class LaplaceSetup(NamedTuple):
    block: MatrixBlock
    columns: RandomColumns
    matrix: RandomMatrix
    effect_scale: float
    dispersion: float
    row_scores: Array  # in the first linear predictor, at the start
    working_weights: Array
    is_small: bool

    @property
    def tolerance(self) -> float:
        return SMALL_TOLERANCE if self.is_small else LARGE_TOLERANCE

    def build_criterion(
        self, structure: CovarianceStructure, start: Solution, searched: Array, quadrature_points: int = 1
    ) -> LaplaceCriterion:
        outer = OuterParameters(start, searched, self.effect_scale, structure.parameter_count)
        inner_tolerance = _SMALL_INNER_TOLERANCE if self.is_small else _LARGE_INNER_TOLERANCE
        return LaplaceCriterion(self.block, self.matrix, structure, outer, inner_tolerance, quadrature_points)


def fit_laplace_mixed(problem: Problem, start: Solution) -> Solution:
    """`start` is the fit without random effects. A coefficient of the mean that is infinite there stays so."""
    return solve_with_part_limits(problem, start, partial(_maximize_marginal_likelihood, problem))


def _maximize_marginal_likelihood(problem: Problem, start: Solution) -> Solution:
    setup, searched = prepare_laplace(problem, start), get_searched_parameters(problem, start)
    structure = CovarianceStructure(setup.columns.get_covariance_blocks())
    criterion = setup.build_criterion(structure, start, searched, problem.quadrature_points)
    deviations: list[list[Array] | float] = [estimate_start_deviations(problem, setup, structure)]
    if setup.is_small:
        deviations += ALTERNATIVE_DEVIATIONS
    starts = (pack_start(criterion, build_start(structure, values), setup.dispersion) for values in deviations)
    result = find_best_minimum(criterion, starts, setup.tolerance, describe_terms(problem))

    for _ in range(_MAX_REFINEMENTS):  # the Hessian for the standard errors also verifies the maximum
        point, roots = project_to_boundary(criterion, result, structure, criterion.outer.covariance_slice.start)
        point = zero_negligible_parameters(criterion, point, criterion.outer.shape_indices)
        hessian = criterion.approximate_hessian(point)
        if problem.needs_exact_hessian:
            hessian = compute_difference_hessian(criterion, point, hessian)
        result = minimize_criterion(criterion, point, _MAX_FINAL_DECREMENT, hessian)
        if result.point is point and result.has_converged:
            return _build_solution(criterion, setup.columns, point, roots, 2 * invert_hessian(hessian))
    raise build_search_error(describe_terms(problem))


def get_searched_parameters(problem: Problem, start: Solution) -> Array:
    return start.reparameterization.parameter_layout.replace_shape(start.free, problem.fixed_shape is None)


def prepare_laplace(problem: Problem, start: Solution, columns: RandomColumns | None = None) -> LaplaceSetup:
    family = problem.family
    rows = problem.rows.require_in_memory(
        DataError(
            f"On Dask data, {describe_terms(problem)} can be fitted only in a linear model (gaussian, identity "
            f"link, no second formula), and not in this {family.name} model. Fit data.compute(), or replace the term "
            "with cluster=."
        )
    )
    _validate_problem(problem, rows, start)
    all_rows = slice(0, rows.row_count)
    block = MatrixBlock(problem.layout, rows, all_rows, start.reparameterization.residual_columns)
    state, response = start.predictor.compute_state(block), family.get_response(block)
    loss, scores, curvature = family.compute_derivatives(
        state, start.predictor.auxiliary, response, block.weights, "expected"
    )
    assert curvature is not None
    counts = block.weights if family.variance_power and problem.random_designs else block.freq
    dispersion = max(loss, 1e-300) / block.fill_ones(counts).sum() if family.has_dispersion else 1.0
    weights = np.abs(curvature.linear[0, 0]) / dispersion
    is_unitless = family.link.is_logarithmic or family.link.is_sigmoid
    effect_scale = 1.0 if is_unitless else float(np.sqrt(block.fill_ones(block.freq).sum() / weights.sum()))
    columns = columns or RandomColumns.from_problem(problem, effect_scale)
    matrix = columns.build_matrix(rows, all_rows)
    validate_crossed_size(problem, matrix.pattern)
    return LaplaceSetup(
        block,
        columns,
        matrix,
        columns.effect_scale,
        dispersion,
        scores[0] / dispersion,
        weights,
        rows.row_count <= _MAX_SMALL_ROWS,
    )


def _validate_problem(problem: Problem, rows: EncodedRows, start: Solution) -> None:
    family, designs = problem.family, problem.random_designs
    if problem.quadrature_points > 1 and len(designs[0].column_names) > 1:
        raise DataError(
            f"quadrature_points needs one scalar random term, but {designs[0].name} has "
            f"{len(designs[0].column_names)} effects. Omit it to use the Laplace approximation."
        )
    if family.is_probability and family.is_discrete and rows.weights is None:
        validate_replication(problem, rows.get_frequencies().sum())
    first_predictor = start.reparameterization.parameter_layout.predictor_slices[0]
    if designs and start.separation is not None and not start.free[first_predictor].any():
        raise FitError(
            f"The fixed effects separate the response completely, so {describe_terms(problem)} has no variation to "
            'explain. Remove the separating term, or remove the random terms and use method="firth".'
        )


def estimate_start_deviations(problem: Problem, setup: LaplaceSetup, structure: CovarianceStructure) -> list[Array]:
    validate_columns(problem, structure, setup.matrix.compute_gram(np.ones(setup.block.row_count)))
    gram, scores = setup.matrix.compute_gram(setup.working_weights), setup.matrix.multiply_transposed(setup.row_scores)
    return [
        np.sqrt(values.clip(_MIN_START_VARIANCE, _MAX_START_VARIANCE))
        for values in estimate_moment_variances(gram, scores)
    ]


def pack_start(criterion: LaplaceCriterion, covariance_parameters: Array, dispersion: float) -> Array:
    outer = criterion.outer
    start = outer.pack(outer.start.parameters, covariance_parameters, dispersion)
    start[outer.shape_indices] = np.maximum(start[outer.shape_indices], _MIN_START_SHAPE)  # 0 is a stationary point
    return start


def _build_solution(
    criterion: LaplaceCriterion, columns: RandomColumns, point: LaplacePoint, roots: list[Array], covariance: Array
) -> Solution:
    """`covariance` is that of the outer parameters."""
    outer, size = criterion.outer, len(point.working)
    rates, fixed, variance = outer.compute_rates(point.parameters), outer.working_slice, outer.covariance_slice
    working_covariance = np.zeros((size, size))
    working_covariance[np.ix_(outer.searched, outer.searched)] = covariance[fixed, fixed] * np.outer(rates, rates)

    # The variance parameters are a regression on the working parameters, plus independent errors.
    slopes = covariance[variance, fixed] @ np.linalg.pinv(covariance[fixed, fixed], hermitian=True)
    eigenvalues, axes = np.linalg.eigh(covariance[variance, variance] - slopes @ covariance[fixed, variance])
    sources = np.hstack([np.zeros((len(slopes), size)), axes * np.sqrt(eigenvalues.clip(0))])
    sources[:, np.flatnonzero(outer.searched)] = slopes / np.where(rates == 0, np.inf, rates)

    free = outer.searched.copy()
    free[outer.searched] = rates != 0
    return replace(
        outer.start,
        parameters=point.working,
        free=free,
        loss=point.value,
        random_effects=build_laplace_effects(criterion, columns, point, roots, sources),
        marginal_fit=MarginalFit(working_covariance, point.parameters),
    )


def build_laplace_effects(
    criterion: LaplaceCriterion, columns: RandomColumns, point: LaplacePoint, roots: list[Array], sources: Array
) -> RandomEffects:
    """`sources` has the derivatives of the covariance parameters in each source of error."""
    structure, mode, size = criterion.structure, point.mode, len(point.working)
    parameters = point.parameters[criterion.outer.covariance_slice]
    directions = structure.apply_derivatives(parameters, mode.gram.pattern, mode.scores)
    mode_derivatives = (directions - mode.cholesky.solve_unscaled(mode.gram.multiply(directions))) @ sources
    mode_derivatives[:, :size] -= mode.cholesky.solve_unscaled(criterion.get_cross(point))
    return RandomEffects(
        columns=columns,
        term_roots=tuple(roots),
        modes=project_modes(structure, mode.gram, roots, point.effects),
        gram=mode.gram.scale(1.0),
        parameter_count=size,
        mode_derivatives=mode_derivatives,
        covariance_derivatives=tuple(
            np.tensordot(sources[placed.parameters].T, block.compute_derivatives(parameters[placed.parameters]), axes=1)
            for block, placed in structure.iterate_unstructured()
        ),
        dispersion=point.dispersion,
        quadrature_points=criterion.quadrature_points,
    )
