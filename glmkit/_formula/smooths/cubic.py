"""Cubic regression splines, whose coefficients are their values at the knots, and their tensor products.

See Wood (2017), Generalized Additive Models, 2nd edition, sections 5.3 and 5.6.
"""

from dataclasses import dataclass

import numpy as np

from glmkit._arrays import Array
from glmkit._formula.smooths.bases import Basis, PiecewiseCubic, TensorBasis

_GAUSS_NODES = 0.5 + np.array([-0.5, 0.5]) / np.sqrt(3)  # on [0, 1], exact for the square of a linear function


@dataclass(frozen=True)
class Spline[B: Basis]:
    """A basis before its constraint, with the integrated squared curvature as its penalty."""

    basis: B
    penalties: tuple[Array, ...]
    null_space: Array  # columns × the combinations that no penalty affects
    knot_values: Array  # knots × columns


def build_cubic_spline(knots: Array, is_cyclic: bool = False) -> Spline[PiecewiseCubic]:
    """The natural or periodic splines that are 1 at one of the increasing `knots`, and 0 at the others."""
    origin, width = float(knots[0]), float(knots[-1] - knots[0])
    breaks = (knots - origin) / width
    lengths, size = np.diff(breaks)[:, None], len(knots) - is_cyclic
    values = np.eye(size)[np.arange(len(knots)) % size]
    starts, ends = values[:-1], values[1:]
    # The first derivative is continuous where curvature_gram @ second derivatives = -slope_gram @ values.
    slope_gram = (ends - starts).T @ ((ends - starts) / lengths)
    left, right = (starts + node * (ends - starts) for node in _GAUSS_NODES)
    curvature_gram = (left.T @ (left * lengths) + right.T @ (right * lengths)) / 2
    interior = slice(None) if is_cyclic else slice(1, -1)
    curvatures = np.zeros((size, size))
    curvatures[interior] = -np.linalg.solve(curvature_gram[interior, interior], slope_gram[interior])
    penalty = -slope_gram @ curvatures

    curvatures = values @ curvatures
    chords = (ends - starts) / lengths
    slopes = np.vstack(
        [
            chords - lengths * (2 * curvatures[:-1] + curvatures[1:]) / 6,
            chords[-1] + lengths[-1] * (curvatures[-2] + 2 * curvatures[-1]) / 6,
        ]
    )
    coefficients = stack_pieces(values, slopes, curvatures, np.diff(curvatures, axis=0) / lengths)
    null_space = np.ones((size, 1)) if is_cyclic else np.column_stack([np.ones(size), breaks])
    basis = PiecewiseCubic(origin, width, breaks, coefficients, is_cyclic)
    return Spline(basis, (penalty,) if size > null_space.shape[1] else (), null_space, np.eye(size))


def stack_pieces(values: Array, slopes: Array, curvatures: Array, third_derivatives: Array) -> Array:
    """`PiecewiseCubic.coefficients`, from derivatives at each break. The third derivative is that between breaks."""
    coefficients = np.zeros((len(values) + 1, 4, values.shape[1]))
    coefficients[1:, 0], coefficients[1:, 1] = values, slopes
    coefficients[1:-1, 2], coefficients[1:-1, 3] = curvatures[:-1] / 2, third_derivatives / 6
    coefficients[0, :2] = coefficients[1, :2]
    return coefficients


def build_tensor_spline(first: Spline[PiecewiseCubic], second: Spline[PiecewiseCubic]) -> Spline[TensorBasis]:
    """The products of two cubic splines, with a penalty for the curvature along each variable."""
    first_identity, second_identity = np.eye(first.basis.column_count), np.eye(second.basis.column_count)
    penalties = (
        *(np.kron(penalty, second_identity) for penalty in first.penalties),
        *(np.kron(first_identity, penalty) for penalty in second.penalties),
    )
    identity = np.kron(first_identity, second_identity)
    basis = TensorBasis(identity, (first.basis, second.basis))
    return Spline(basis, penalties, np.kron(first.null_space, second.null_space), identity)
