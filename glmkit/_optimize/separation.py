"""Separation: a direction in which the likelihood rises for ever.

Margins that are nearly won are candidates. A direction must leave every other margin as it is, and a linear
program looks among those directions for one that widens the candidates. It is shown only a few of them, and
then any that its answer fails, so that the rows are never gathered in one place.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import null_space, qr
from scipy.optimize import linprog, nnls

from glmkit._arrays import Array
from glmkit._data.reduction import merge_results
from glmkit._families.base import Curvature, Margin, apply_weights, compute_outer_products
from glmkit._linalg.cholesky import Cholesky
from glmkit._linalg.matrices import get_random_projection, to_dense
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit._linalg.rank import compute_null_space
from glmkit._optimize.derivative_sums import assemble_hessian, expand_to_parameters, sum_curvature
from glmkit._optimize.linear_predictor import DIRECTION_TOLERANCE, BlockCoefficients, LinearPredictor
from glmkit._optimize.problem import Problem, Reparameterization

_MOST_ROUNDS = 60
_ROWS_PER_BLOCK = 200
_MOST_MARGINS = 2000
_MOST_WORK = 2e7


@dataclass(frozen=True)
class Separation:
    direction: Array
    undetermined_space: Array  # parameters × the directions that the remaining likelihood does not determine
    frozen: Array  # one parameter for each of those, which may be held at any value
    widened: Array | None  # how each distinct separated margin moves along `open`, if there are few enough

    def limits(self, ways: Array, along_open: Array) -> Array:
        """±inf for combinations of the parameters that every such direction takes one way, and NaN for the others.

        `ways` has their signs along `direction`, and `along_open` has a row of their movements for each.
        """
        limits = np.where(ways == 0, np.nan, np.copysign(np.inf, ways))
        if self.widened is not None and len(ways) * self.widened.size < _MOST_WORK:
            for k in np.flatnonzero(ways):
                # By Farkas' lemma, the sign is certain just if it is a positive mixture of the margins.
                wanted = ways[k] * along_open[k] / np.linalg.norm(along_open[k])
                with suppress(RuntimeError):  # out of iterations
                    limits[k] = limits[k] if nnls(self.widened.T, wanted)[1] < 1e-6 else np.nan
        return limits


def find_separation(
    problem: Problem, basis: Reparameterization, theta: Array, direction: Array | None, nearly: float
) -> Separation | None:
    """`nearly` is the weighted probability below which a margin is a candidate."""
    family = problem.family
    point = LinearPredictor.from_parameters(family, basis, theta, direction)
    spread = expand_to_parameters(problem, basis.column_scales, 1.0)
    gram = assemble_hessian(
        problem.reduce_blocks(partial(_unwon_sums, point, nearly), basis.derived), basis, family.predictor_count
    )
    if Cholesky(gram).min_relative_pivot > 1e-6 and (gram.diagonal() > 1e-18 * spread[: gram.shape[0]] ** 2).all():
        return None
    gram, size = to_dense(gram), gram.shape[0]
    floors = 1e-20 * expand_to_parameters(problem, basis.sums_of_squares, 1.0)[:size]
    space = np.pad(compute_null_space(gram, floors), ((0, len(theta) - size), (0, 0)))
    space /= np.abs(space * spread[:, None]).max(axis=0)
    # Newton's method has been running along the direction, so its own position is the first guess.
    scaled = space * spread[:, None]
    guess = np.linalg.lstsq(scaled, theta * spread)[0] if space.size else np.zeros(0)
    seen = np.zeros((0, space.shape[1]))
    for _ in range(_MOST_ROUNDS):
        if not space.shape[1]:
            return None
        guess /= np.abs(space @ guess * spread).max() or 1.0
        axes = [BlockCoefficients.from_parameters(axis, basis, family.predictor_count) for axis in space.T]
        failed, widened = problem.reduce_blocks(partial(_unwidened, point, nearly, axes, guess), basis.derived)
        if not failed:
            pivots = qr((space * spread[:, None]).T, mode="r", pivoting=True)[1][: space.shape[1]]
            way = BlockCoefficients.from_parameters(space @ guess, basis, family.predictor_count)
            if not widened or problem.reduce_blocks(partial(_strays, point, nearly, way), basis.derived):
                return None
            margins = None if any(part is None for part in widened) else _distinct(np.vstack(widened))
            return Separation(space @ guess, space, np.isin(np.arange(len(theta)), pivots), margins)
        seen = np.unique(np.vstack([seen, *failed]), axis=0)
        guess, stuck = _widest(seen)
        if stuck.any():
            narrower = null_space(seen[stuck], rcond=1e-9)
            space, guess, seen = space @ narrower, guess @ narrower, seen[~stuck] @ narrower
    return None


def _margins(point: LinearPredictor, nearly: float, block: MatrixBlock) -> list[tuple[Margin, Array]]:
    margins = point.family.compute_margins(point.compute_state(block), point.auxiliary, block.y)
    return [(margin, apply_weights(margin.gap, block.weights) < nearly) for margin in margins]


def _unwon_sums(point: LinearPredictor, nearly: float, block: MatrixBlock) -> tuple[Any, ...]:
    products = (
        compute_outer_products(m.direction, ~won, point.family.predictor_count)
        for m, won in _margins(point, nearly, block)
    )
    return sum_curvature(block, Curvature(*reduce(merge_results, products)))


def _unwidened(
    point: LinearPredictor, nearly: float, axes: list[BlockCoefficients], guess: Array, block: MatrixBlock
) -> tuple[list[Array], list[Any]]:
    """The worst candidates that could move but are not widened by `guess`, and those that it does widen."""
    failed, widened = [], []
    for margin, won in _margins(point, nearly, block):
        if not won.any():
            continue
        direction = margin.direction[:, won]
        moves = np.column_stack(
            [(axis.compute_inputs(block)[: len(direction), won] * direction).sum(axis=0) for axis in axes]
        )
        moves[np.abs(moves) <= DIRECTION_TOLERANCE] = 0
        moves = moves[moves.any(axis=1)]
        gains = moves @ guess
        bad = np.flatnonzero(gains <= 2 * DIRECTION_TOLERANCE)
        if len(gains) > len(bad):
            widened.append(_distinct(np.delete(moves, bad, axis=0)))
        if len(bad):
            distinct = np.unique(moves[bad], axis=0)
            failed.append(distinct[np.argsort(distinct @ guess)[: _ROWS_PER_BLOCK + 2 * len(axes)]])
    return failed, widened


def _strays(point: LinearPredictor, nearly: float, way: BlockCoefficients, block: MatrixBlock) -> int:
    """How many margins move that should not, as when columns are only nearly dependent."""
    inputs = way.compute_inputs(block)
    moves = [(inputs[: len(m.direction)] * m.direction).sum(axis=0)[~won] for m, won in _margins(point, nearly, block)]
    return sum(int(np.count_nonzero(np.abs(own) > DIRECTION_TOLERANCE)) for own in moves)


def _distinct(rows: Array) -> Array | None:
    """The rows that differ by more than rounding, or None if there are too many."""
    first = np.unique((rows @ get_random_projection(rows.shape[1])[:, 0]).round(9), return_index=True)[1]
    return rows[first] if len(first) <= _MOST_MARGINS else None


def _widest(rows: Array) -> tuple[Array, Array]:
    """A direction that narrows none of the rows and widens as many as can be, and those it cannot widen."""
    count, size = rows.shape
    rows = rows / np.abs(rows).max(axis=1, keepdims=True).clip(1e-300)
    result = linprog(
        np.concatenate([np.zeros(size), -np.ones(count)]),
        A_ub=sparse.hstack([sparse.csr_array(-rows), sparse.eye_array(count)]),
        b_ub=np.zeros(count),
        bounds=[(None, None)] * size + [(0, 1)] * count,
    )
    if result.x is None:
        return np.zeros(size), np.ones(count, dtype=bool)
    return result.x[:size], result.x[size:] < 0.5
