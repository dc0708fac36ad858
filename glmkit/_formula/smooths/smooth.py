"""A Smooth: a spline fitted to the training data, with its constraint absorbed and its penalties diagonal."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from glmkit._arrays import Array, validate_dense_size
from glmkit._data.blocks import reduce_blocks
from glmkit._formula.smooths.bases import Basis, Coordinates
from glmkit._formula.smooths.cubic import Spline, build_cubic_spline, build_tensor_spline
from glmkit._formula.smooths.knots import compute_quantile_knots, select_thin_plate_knots
from glmkit._formula.smooths.options import SmoothOptions
from glmkit._formula.smooths.thin_plate import build_thin_plate_curve, build_thin_plate_surface
from glmkit.exceptions import DataError

_BLOCK_ENTRIES = 400_000  # of the temporary arrays, which then stay in cache
_MIN_PENALTY_SHARE = 1e-10  # of the sum of two penalties; less is rounding error

type Penalties = tuple[tuple[float, ...], ...]  # the diagonal of each penalty matrix


@dataclass(frozen=True)
class Smooth:
    basis: Basis
    penalties: Penalties  # 0 for the unpenalized columns, which are first
    is_limited_by_data: bool  # whether too few distinct values remain for a larger `k` to enlarge the basis

    def compute_columns(self, coordinates: Coordinates, use_threads: bool = False) -> tuple[Array, ...]:
        row_count = len(coordinates[0])
        validate_dense_size("The columns of a smooth", row_count, self.basis.column_count)
        columns = np.empty((self.basis.column_count, row_count))

        def fill_block(block: slice) -> None:
            columns[:, block] = self.basis.evaluate([x[block].astype(float, copy=False) for x in coordinates])

        if row_count:  # rows with a missing value are evaluated too, and never used
            reduce_blocks(fill_block, row_count, _choose_block_size(self.basis), use_threads)
        return tuple(columns)


def find_distinct_points(options: SmoothOptions, coordinates: Coordinates) -> list[Array]:
    """The sorted sets from which knots are chosen. A thin-plate surface has one, of complex numbers."""
    if options.kind == "tp" and len(coordinates) == 2:
        return [np.unique(coordinates[0] + 1j * coordinates[1])]
    return [np.unique(x) for x in coordinates]


def build_spline(options: SmoothOptions, point_sets: list[Array]) -> Spline[Basis]:
    """The basis of `options`, reduced to the number of distinct points if that is less than `k`."""
    points, size = point_sets[0], options.sizes[0]
    variables = [points.real, points.imag] if np.iscomplexobj(points) else point_sets
    if any(values.min() == values.max() for values in variables):
        raise DataError("a variable has only one value in the rows that are fitted. Remove it from the formula")
    if options.kind == "te":
        first, second = map(build_cubic_spline, map(compute_quantile_knots, point_sets, options.sizes))
        return build_tensor_spline(first, second)
    if options.kind == "cc":
        return build_cubic_spline(_place_cyclic_knots(options, points), is_cyclic=True)
    if options.kind == "cr":
        return build_cubic_spline(np.array(options.knots) if options.knots else compute_quantile_knots(points, size))
    knots = select_thin_plate_knots(points)
    if np.iscomplexobj(knots):
        return build_thin_plate_surface(np.array([knots.real, knots.imag]), size)
    return build_thin_plate_curve(knots, size)


def _place_cyclic_knots(options: SmoothOptions, values: Array) -> Array:
    knots = np.array(options.knots)
    if len(knots) == 2:
        if values[0] < knots[0] or values[-1] > knots[1]:
            raise DataError(
                f"the values run from {values[0]:g} to {values[-1]:g}, beyond the cycle from {knots[0]:g} to "
                f"{knots[1]:g}. Correct the knots, or reduce the variable modulo the period"
            )
        values = np.union1d(values, knots)
    if len(knots) <= 2:
        knots = compute_quantile_knots(values, options.sizes[0])
    if len(knots) < 3:
        raise DataError("a cyclic smooth needs 3 distinct values, and there are 2. Use the variable as a factor")
    return knots


def sum_basis_columns(basis: Basis, coordinates: Coordinates, weights: Array, use_threads: bool = False) -> Array:
    def sum_block(block: slice) -> Array:
        return basis.sum_columns([x[block] for x in coordinates], weights[block])

    if not len(weights):
        return np.zeros(basis.column_count)
    return reduce_blocks(sum_block, len(weights), _choose_block_size(basis), use_threads)


def build_smooth(spline: Spline[Basis], column_sums: Array | None, is_limited_by_data: bool) -> Smooth:
    """With the `column_sums` of the basis over the training rows, every function sums to 0 over those rows."""
    unpenalized = spline.null_space
    penalized = linalg.null_space(unpenalized.T)
    if column_sums is not None:  # the first unpenalized function is the constant, which absorbs the mean
        constant = unpenalized[:, 0]
        centering = np.eye(len(constant)) - np.outer(constant, column_sums / (column_sums @ constant))
        unpenalized, penalized = centering @ unpenalized[:, 1:], centering @ penalized
    at_knots = spline.knot_values
    # Subtracting unpenalized functions changes no penalty, and keeps the columns far from collinear.
    penalized = penalized - unpenalized @ np.linalg.lstsq(at_knots @ unpenalized, at_knots @ penalized)[0]
    penalties = [penalized.T @ penalty @ penalized for penalty in spline.penalties]
    rotation, diagonals = _diagonalize_penalties(penalties, at_knots @ penalized)
    transform = np.hstack([unpenalized, penalized @ rotation])
    scales = np.sqrt(np.mean((at_knots @ transform) ** 2, axis=0))
    diagonals = np.pad(diagonals, [(0, 0), (unpenalized.shape[1], 0)]) / scales**2
    diagonals /= diagonals.max(axis=1, keepdims=True)
    return Smooth(
        spline.basis.transform_columns(transform / scales), tuple(map(tuple, diagonals.tolist())), is_limited_by_data
    )


def _diagonalize_penalties(penalties: list[Array], knot_values: Array) -> tuple[Array, Array]:
    """A change of basis that makes one or two penalties with a positive definite sum diagonal, and the diagonals."""
    if not penalties:
        return np.zeros((0, 0)), np.zeros((0, 0))
    penalties = [penalty / np.trace(penalty) for penalty in penalties]
    eigenvalues, vectors = np.linalg.eigh(sum(penalties))
    min_eigenvalue = np.finfo(float).eps * eigenvalues[-1]
    eigenvalues = np.maximum(eigenvalues, min_eigenvalue)
    whitening = vectors / np.sqrt(eigenvalues)
    if len(penalties) == 1:  # the remaining freedom makes the columns orthogonal over the knots
        right_vectors = np.linalg.svd(knot_values @ whitening, full_matrices=False)[2]
        return whitening @ right_vectors.T, np.ones((1, len(whitening)))
    shares, rotation = np.linalg.eigh(whitening.T @ penalties[0] @ whitening)
    diagonals = np.array([shares, 1 - shares])
    return whitening @ rotation, np.where(diagonals > _MIN_PENALTY_SHARE, diagonals, 0)


def _choose_block_size(basis: Basis) -> int:
    return _BLOCK_ENTRIES // basis.temporary_count
