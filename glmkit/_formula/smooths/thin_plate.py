"""Thin-plate regression splines: the full spline, truncated to the leading eigenvectors of its kernel matrix.

See Wood (2003), Thin plate regression splines, Journal of the Royal Statistical Society B 65, 95-114.
"""

from collections.abc import Callable
from functools import partial
from math import comb

import numpy as np
from scipy import linalg
lazy from scipy.sparse.linalg import LinearOperator, eigsh

from glmkit._arrays import Array
from glmkit._formula.smooths.bases import PiecewiseCubic, RadialBasis, compute_radial_kernel
from glmkit._formula.smooths.cubic import Spline, build_cubic_spline, stack_pieces

_MAX_DENSE_KNOTS, _MAX_DENSE_KNOTS_PER_VECTOR = 100, 5  # beyond both, Lanczos iteration is faster
_MAX_STORED_KNOTS = 300  # with more, running sums multiply faster than the kernel matrix
_MIN_RELATIVE_EIGENVALUE = 1e-14  # smaller ones are rounding error

type KernelProduct = Callable[[Array], Array]  # multiplies the kernel matrix by knots × columns


def build_thin_plate_curve(knots: Array, size: int) -> Spline[PiecewiseCubic]:
    """With the kernel |r|³, each function is a natural cubic spline in the increasing `knots`."""
    if size >= len(knots):
        return build_cubic_spline(knots)
    origin, width = float(knots[0]), float(knots[-1] - knots[0])
    breaks = (knots - origin) / width
    x = breaks - np.median(breaks)  # where most knots are, the sums of powers then cancel least
    polynomials = np.column_stack([np.ones(len(x)), x])
    multiply: KernelProduct = partial(_sum_signed_powers, x, 3)
    if len(x) <= _MAX_STORED_KNOTS:
        distances = np.abs(x[:, None] - x)
        multiply = (distances * distances**2).dot
    weights, penalty = _truncate_kernel(multiply, polynomials, size)
    values = np.hstack([_sum_signed_powers(x, 3, weights), polynomials])
    slopes = np.hstack([3 * _sum_signed_powers(x, 2, weights), np.tile([0.0, 1.0], (len(x), 1))])
    padded = np.pad(weights, [(0, 0), (0, 2)])
    curvatures, third_derivatives = (6 * _sum_signed_powers(x, power, padded) for power in (1, 0))
    basis = PiecewiseCubic(origin, width, breaks, stack_pieces(values, slopes, curvatures, third_derivatives[:-1]))
    return _append_polynomials(basis, penalty, values)


def build_thin_plate_surface(knots: Array, size: int) -> Spline[RadialBasis]:
    """`knots` is 2 × knots. The truncation depends on the units, which the two variables should share."""
    origin = knots.mean(axis=1)
    knots = knots - origin[:, None]
    kernel, scales = compute_radial_kernel(knots, knots), np.append(1.0, knots.std(axis=1))
    polynomials = np.column_stack([np.ones(knots.shape[1]), knots.T]) / scales
    weights, penalty = _truncate_kernel(kernel.dot, polynomials, size)
    basis = RadialBasis(linalg.block_diag(weights, np.diag(1 / scales)), origin, knots)
    return _append_polynomials(basis, penalty, np.hstack([kernel @ weights, polynomials]))


def _append_polynomials[B: (PiecewiseCubic, RadialBasis)](basis: B, penalty: Array, knot_values: Array) -> Spline[B]:
    """The spline whose last columns, beyond those of `penalty`, are the unpenalized polynomials."""
    penalties = (np.pad(penalty, (0, basis.column_count - len(penalty))),) if len(penalty) else ()
    return Spline(basis, penalties, np.eye(basis.column_count)[:, len(penalty) :], knot_values)


def _truncate_kernel(multiply: KernelProduct, polynomials: Array, size: int) -> tuple[Array, Array]:
    """The weights of the knots in each penalized function, which are orthogonal to `polynomials`, and the penalty."""
    knot_count = len(polynomials)
    if knot_count <= max(_MAX_DENSE_KNOTS, _MAX_DENSE_KNOTS_PER_VECTOR * size):
        eigenvalues, vectors = np.linalg.eigh(multiply(np.eye(knot_count)))
    else:
        operator = LinearOperator((knot_count, knot_count), lambda v: multiply(v.reshape(-1, 1)), dtype=float)
        start = np.random.default_rng(0).standard_normal(knot_count)
        eigenvalues, vectors = eigsh(operator, size, v0=start, tol=1e-12)
    leading = np.argsort(-np.abs(eigenvalues))[:size]
    eigenvalues, vectors = eigenvalues[leading], vectors[:, leading]
    combinations = linalg.null_space(polynomials.T @ vectors)
    roughness, rotation = np.linalg.eigh(combinations.T @ (eigenvalues[:, None] * combinations))
    is_resolved = roughness > _MIN_RELATIVE_EIGENVALUE * abs(eigenvalues[0])
    weights = vectors @ combinations @ (rotation[:, is_resolved] / np.sqrt(roughness[is_resolved]))
    return weights, np.eye(weights.shape[1])


def _sum_signed_powers(x: Array, power: int, weights: Array) -> Array:
    """The sum over j of ±weights[j] (x[i] - x[j])^power, with + for j ≤ i, in linear time for increasing `x`."""
    x, total = x[:, None], np.zeros(weights.shape)
    for order in range(power + 1):  # Horner's rule in x[i]
        partial_sums = np.cumsum(weights, axis=0)
        total = total * x + comb(power, order) * (2 * partial_sums - partial_sums[-1])
        weights = weights * -x
    return total
