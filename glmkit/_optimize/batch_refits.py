"""Refits near a known maximum that share each pass over the rows.

Each refit starts from the quadratic approximation of the likelihood at that maximum, and takes BFGS steps from its
Hessian. A pass then needs two matrix products for all refits, and no Gram matrix. There is no line search: a refit
that does not converge quickly has the result None, and the caller solves it with `solve_problem`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched
from typing import NamedTuple

import numpy as np

from glmkit._arrays import Array
from glmkit._data.blas_threads import limit_blas_threads
from glmkit._data.rows import EncodedRows
from glmkit._families.base import Family
from glmkit._linalg.cholesky import Cholesky
from glmkit._linalg.matrices import to_dense
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit._optimize.bfgs import InverseHessian
from glmkit._optimize.derivative_sums import assemble_gradient
from glmkit._optimize.linear_predictor import BlockCoefficients
from glmkit._optimize.objective import Objective, ObjectiveValue
from glmkit._optimize.problem import Problem, Reparameterization, reduce_matrix_blocks
from glmkit._optimize.solution import Solution

BATCH_SIZE = 48
_MAX_PARAMETER_COUNT = 400  # each refit holds a dense inverse Hessian
_MAX_PASS_COUNT = 12
_HESSIAN_ERROR_MARGIN = 10  # the Hessian's error in a new direction can exceed its error along the last step
_MIN_INFORMATION_FRACTION = 1e-4  # that a subset of the rows must retain in every direction

type RowCounter = Callable[[EncodedRows], Array]  # the frequency in a refit of each row in use


@dataclass(frozen=True)
class Refit:
    parameters: Array
    inverse_hessian: InverseHessian  # singular in the directions that the refit constrains
    previous_decrement: float  # the squared length, in the Hessian's metric, of the step that reached `parameters`
    loss_tolerance: float = np.inf
    decrement_tolerance: float = np.inf  # bounds the squared distance from the maximum, in the same metric
    count_rows: RowCounter | None = None


class RefitResult(NamedTuple):
    parameters: Array
    loss: float
    gradient: Array  # at the last point that was evaluated


class _Evaluation(NamedTuple):
    parameters: Array
    value: ObjectiveValue


def supports_batch_refits(problem: Problem, solution: Solution) -> bool:
    """Whether passes are costly, and the likelihood has one unpenalised maximum, which is finite."""
    return (
        problem.has_multiple_blocks
        and len(solution.parameters) <= _MAX_PARAMETER_COUNT
        and problem.family.has_monotone_margins
        and len(problem.family.parts) == 1
        and not problem.uses_firth
        and solution.separation is None
        and solution.random_effects is None
        and solution.smoothing is None
    )


def build_constrained_refit(parameters: Array, covariance: Array, constraints: Array, values: Array) -> Refit:
    """The refit subject to `constraints @ parameters = values`, from the maximum and its inverse Hessian."""
    is_free = covariance.diagonal() > 0
    root = np.zeros((len(parameters), np.count_nonzero(is_free)))
    root[is_free] = np.linalg.cholesky(covariance[np.ix_(is_free, is_free)])
    orthonormal, triangle = np.linalg.qr((constraints @ root).T, mode="complete")
    count = len(constraints)
    distances = np.linalg.solve(triangle[:count].T, values - constraints @ parameters)
    directions = root @ orthonormal
    start, unconstrained = parameters + directions[:, :count] @ distances, directions[:, count:]
    return Refit(start, InverseHessian((unconstrained @ unconstrained.T).dot), float(distances @ distances))


def build_subset_refit(
    parameters: Array, total: ObjectiveValue, omitted: ObjectiveValue, count_rows: RowCounter
) -> Refit | None:
    """The refit without some rows, from the derivatives of all rows and of those. None if it may lose rank."""
    if total.hessian is None or omitted.hessian is None:
        return None
    hessian = to_dense(total.hessian) - to_dense(omitted.hessian)
    if not Cholesky(hessian - _MIN_INFORMATION_FRACTION * to_dense(total.hessian)).min_relative_pivot:
        return None
    inverse, gradient = InverseHessian(Cholesky(hessian).solve), total.gradient - omitted.gradient
    step = inverse.multiply(gradient)
    return Refit(parameters + step, inverse, float(gradient @ step), count_rows=count_rows)


def solve_refits(objective: Objective, refits: Sequence[Refit]) -> list[RefitResult | None]:
    with limit_blas_threads(), np.errstate(all="ignore"):
        return [
            result for batch in batched(refits, BATCH_SIZE, strict=False) for result in _solve_batch(objective, batch)
        ]


def _solve_batch(objective: Objective, refits: Sequence[Refit]) -> list[RefitResult | None]:
    results: list[RefitResult | None] = [None] * len(refits)
    active, previous = dict(enumerate(refits)), dict[int, _Evaluation]()
    for _ in range(_MAX_PASS_COUNT):
        if not active:
            break
        for index, value in zip(list(active), _evaluate_refits(objective, list(active.values()))):
            refit = active.pop(index)
            if not np.isfinite(value.loss) or not np.isfinite(value.gradient).all():
                continue
            inverse_hessian = _update_inverse_hessian(refit, value, previous.get(index))
            if inverse_hessian is None:
                continue
            step = inverse_hessian.multiply(value.gradient)
            decrement = abs(float(value.gradient @ step))
            if _has_converged(refit, decrement):
                results[index] = RefitResult(refit.parameters + step, value.loss - decrement, value.gradient)
                continue
            previous[index] = _Evaluation(refit.parameters, value)
            active[index] = replace(
                refit, parameters=refit.parameters + step, inverse_hessian=inverse_hessian, previous_decrement=decrement
            )
    return results


def _has_converged(refit: Refit, decrement: float) -> bool:
    """Whether the result is within the tolerances after one more step, whose error is that of the Hessian."""
    contraction = decrement / max(refit.previous_decrement, 1e-300)
    hessian_error = min(_HESSIAN_ERROR_MARGIN * np.sqrt(contraction), 1)
    return bool(
        decrement * hessian_error <= refit.loss_tolerance and decrement * hessian_error**2 <= refit.decrement_tolerance
    )


def _update_inverse_hessian(refit: Refit, value: ObjectiveValue, previous: _Evaluation | None) -> InverseHessian | None:
    if previous is None:
        return refit.inverse_hessian
    return refit.inverse_hessian.update(
        refit.parameters - previous.parameters, previous.value.gradient - value.gradient
    )


def _evaluate_refits(objective: Objective, refits: list[Refit]) -> list[ObjectiveValue]:
    """The loss and the gradient of every refit, in one pass."""
    problem, reparameterization = objective.problem, objective.reparameterization
    vectors = [BlockCoefficients.from_parameters(refit.parameters, reparameterization) for refit in refits]
    sum_block = partial(
        _sum_block_scores,
        problem.family,
        np.hstack([vector.coefficients for vector in vectors]),
        [vector.auxiliary for vector in vectors],
    )
    reduce_rows = partial(reduce_matrix_blocks, problem.layout, reparameterization.residual_columns, problem.block_size)
    sums = problem.rows.map_reduce(partial(_sum_row_scores, reduce_rows, sum_block, [r.count_rows for r in refits]))
    return [_assemble_value(reparameterization, *refit_sums) for refit_sums in zip(*sums)]


def _assemble_value(
    reparameterization: Reparameterization, loss: float, linear: Array, auxiliary: Array
) -> ObjectiveValue:
    return ObjectiveValue(float(loss), assemble_gradient((linear, auxiliary), reparameterization), None)


type _BatchSums = tuple[Array, Array, Array]  # the loss and the two parts of ScoreSums, stacked over the refits


def _sum_row_scores(
    reduce_rows: Callable[[Callable[[MatrixBlock], _BatchSums], EncodedRows], _BatchSums],
    sum_block: Callable[[list[Array | None], MatrixBlock], _BatchSums],
    counters: list[RowCounter | None],
    rows: EncodedRows,
) -> _BatchSums:
    return reduce_rows(partial(sum_block, [count_rows and count_rows(rows) for count_rows in counters]), rows)


def _sum_block_scores(
    family: Family, coefficients: Array, auxiliaries: list[Array], frequencies: list[Array | None], block: MatrixBlock
) -> _BatchSums:
    refit_count, predictor_count = len(auxiliaries), family.predictor_count
    buffer = block.multiply(coefficients)  # holds the linear predictors, and then the scores
    losses, auxiliary_scores = np.empty(refit_count), np.empty((refit_count, family.auxiliary_count))
    for index, (eta, auxiliary, freq) in enumerate(zip(np.split(buffer, refit_count), auxiliaries, frequencies)):
        if block.offset is not None:
            eta[0] += block.offset
        weights = block.weights if freq is None else block.fill_ones(block.prior_weights) * freq[block.row_slice]
        state = family.compute_state(eta, auxiliary, None)
        losses[index], scores, _ = family.compute_derivatives(
            state, auxiliary, family.get_response(block), weights, None
        )
        auxiliary_scores[index] = scores[predictor_count:].sum(axis=1)
        eta[:] = scores[:predictor_count]
    return losses, block.multiply_transposed(buffer).reshape(refit_count, predictor_count, -1), auxiliary_scores
