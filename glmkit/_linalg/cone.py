"""Membership tests for a convex cone with finitely many generators, vectorised over many vectors."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import cho_factor, cho_solve
lazy from scipy.optimize import lsq_linear, nnls

from glmkit._arrays import Array
from glmkit._linalg.cholesky import Cholesky
from glmkit._linalg.matrices import get_random_projection

# The largest distance between a cone and a unit vector that belongs to it.
_TOLERANCE = 1e-8
# Redundant generators are harmless, so pruning is skipped where it would take more multiplications than this.
_MAX_PRUNING_COST = 1e9
# A vector none of whose entries exceeds this is zero. Entries are scaled so that a typical one is about 1.
_ZERO_TOLERANCE = 1e-9
# With fewer vectors than this, projecting each is faster than preconditioning the generators.
_MIN_VECTORIZED_COUNT = 64
_MAX_CENTERING_STEPS = 40
_CENTERING_TOLERANCE = 0.1
_MAX_REFLECTIONS = 60
_MAX_BATCH_ENTRIES = 200_000
# Points in many dimensions are nearly all extreme, and a test costs time in proportion to the generators.
_MAX_GENERATORS, _MAX_GENERATORS_PER_DIMENSION = 300, 4


@dataclass(frozen=True)
class Cone:
    """The non-negative combinations of `generators`."""

    generators: Array  # unit rows
    axis: Array  # its product with every generator is positive
    center: Array  # a typical member; it affects only the speed of `contains`
    is_complete: bool = True  # false if `extend` reached its limit, so that `contains` can miss a member

    def compute_signs(self, vectors: Array) -> Array:
        """For each row of `vectors`: 0 if it is zero, 1 if it is a member, -1 if its negative is, and otherwise NaN.

        By Farkas' lemma, that is the sign of its product with every interior point of the dual cone.
        """
        is_nonzero = np.abs(vectors).max(axis=1) > _ZERO_TOLERANCE
        signs = np.where(is_nonzero, np.sign(vectors @ self.axis), 0)
        is_certain = signs != 0
        is_certain[is_certain] = self.contains(vectors[is_certain] * signs[is_certain, None])
        return np.where(is_nonzero & ~is_certain, np.nan, signs)

    def contains(self, vectors: Array) -> Array:
        """A mask of the rows of `vectors`, none of which is zero, that belong to the cone."""
        is_member = np.zeros(len(vectors), dtype=bool)
        if not len(self.generators) or not len(vectors):
            return is_member
        vectors = normalize_rows(vectors)
        if self._independent_inverse is not None:
            return _is_reconstructed(vectors, self._independent_inverse, self.generators)
        pending = np.arange(len(vectors))
        if len(vectors) > _MIN_VECTORIZED_COUNT:
            batches = np.array_split(vectors, 1 + len(vectors) * len(self.generators) // _MAX_BATCH_ENTRIES)
            is_member, is_decided = np.hstack([self._test_by_reflection(batch) for batch in batches])
            pending = pending[~is_decided]
        first, inverse = find_distinct_rows(vectors[pending] @ get_random_projection(vectors.shape[1]))
        is_member[pending] = self._test_by_projection(vectors[pending[first]])[inverse]
        return is_member

    def contains_combination(self, vectors: Array) -> bool:
        """Whether some non-negative combination of the rows of `vectors` is a nonzero member."""
        columns = np.vstack([self.generators, -normalize_rows(vectors)]).T
        is_generator = np.arange(columns.shape[1]) < len(self.generators)
        matrix, target = np.vstack([columns, is_generator]), np.append(np.zeros(len(columns)), 1)
        return bool(np.linalg.norm(matrix @ _solve_nonnegative(matrix, target) - target) <= _TOLERANCE)

    def select_nonmembers(self, vectors: Array, count: int) -> Array:
        """Up to `count` distinct unit rows outside the cone: those at the largest angles from `axis`."""
        outside = normalize_rows(vectors[~self.contains(vectors)])
        outside = outside[find_distinct_rows(outside @ get_random_projection(outside.shape[1]))[0]]
        return outside[np.argsort(outside @ self.axis)[:count]]

    def extend(self, vectors: Array) -> Cone:
        """The smallest cone that also contains the rows of `vectors`, or an incomplete one if that is too large."""
        cone, batch_size = self, 4 * len(self.axis)
        while len(vectors := cone.select_nonmembers(vectors, len(vectors))):
            generators = _drop_redundant_rows(np.vstack([cone.generators, vectors[:batch_size]]))
            cone, vectors = Cone(generators, self.axis, self.center), vectors[batch_size:]
            if len(generators) > _MAX_GENERATORS + _MAX_GENERATORS_PER_DIMENSION * len(self.axis):
                return replace(cone, is_complete=False)
        return cone

    @cached_property
    def _independent_inverse(self) -> Array | None:
        """The map from a vector to its unique weights, if the generators are linearly independent."""
        return _invert_independent_rows(self.generators)

    @cached_property
    def _preconditioned_generators(self) -> tuple[Array, Array]:
        """The generators, scaled so that least-squares weights are positive around `center`, and their pseudoinverse.

        The scales are those at the analytic centre of the dual cone, which damped Newton steps find.
        """
        scaled = self.generators / (self.generators @ self.axis)[:, None]
        target = len(self.generators) * self.center / (self.center @ self.axis)
        for _ in range(_MAX_CENTERING_STEPS):
            changes = (scaled.sum(axis=0) - target) @ np.linalg.pinv(scaled)
            if np.abs(changes).max() < _CENTERING_TOLERANCE:
                break
            scaled = scaled / (1 + changes / (1 + np.abs(changes).max()))[:, None]
        return scaled, np.linalg.pinv(scaled)

    def _test_by_reflection(self, vectors: Array) -> Array:
        """Two masks: the members, and the vectors for which either answer is proved.

        Each iteration reflects negative weights and restores the equations. Non-negative weights prove membership, and
        a hyperplane that separates a vector from the generators disproves it.
        """
        scaled, inverse = self._preconditioned_generators
        gram_inverse, heights = inverse @ inverse.T, scaled @ self.axis
        is_member, is_decided = masks = np.zeros((2, len(vectors)), dtype=bool)
        pending, weights = np.arange(len(vectors)), vectors @ inverse
        for _ in range(_MAX_REFLECTIONS):
            residuals = vectors - np.abs(weights, out=weights) @ scaled
            is_inside = np.linalg.norm(residuals, axis=1) <= _TOLERANCE
            is_member[pending[is_inside]] = is_decided[pending[is_inside]] = True
            pending, vectors, weights, residuals = (
                array[~is_inside] for array in (pending, vectors, weights, residuals)
            )
            if not len(pending):
                break
            weights += residuals @ inverse
            normals = residuals @ gram_inverse
            normals -= (normals @ (scaled.T / heights)).max(axis=1, keepdims=True) * self.axis
            is_outside = np.vecdot(vectors, normals) > _TOLERANCE * np.linalg.norm(normals, axis=1)
            is_decided[pending[is_outside]] = True
            pending, vectors, weights = pending[~is_outside], vectors[~is_outside], weights[~is_outside]
        return masks

    def _test_by_projection(self, vectors: Array) -> Array:
        """Project one vector at a time onto the cone. Its active set, or its residual, often decides others too."""
        is_member, pending = np.zeros(len(vectors), dtype=bool), np.arange(len(vectors))
        interval = countdown = 1
        while len(pending):
            index, pending = pending[0], pending[1:]
            weights = _solve_nonnegative(self.generators.T, vectors[index])
            residual = vectors[index] - weights @ self.generators
            distance = np.linalg.norm(residual)
            is_member[index] = distance <= _TOLERANCE
            countdown -= 1
            if countdown or len(pending) < 8:
                continue
            if is_member[index]:
                active = self.generators[weights > 0]
                is_member[pending] = is_decided = _is_reconstructed(vectors[pending], np.linalg.pinv(active), active)
            else:
                # The shift along `axis` removes rounding error, so that no generator is on the positive side.
                shift = (self.generators @ residual / (self.generators @ self.axis)).max(initial=0)
                normal = residual - shift * self.axis
                is_decided = vectors[pending] @ normal > _TOLERANCE * np.linalg.norm(normal)
            # Exponential backoff keeps the cost linear in the number of vectors where few are decided this way.
            interval = countdown = 1 if is_decided.sum() > len(pending) / 200 else 2 * interval
            pending = pending[~is_decided]
        return is_member


class HalfSpace(Cone):
    """The largest cone with this `axis`. A sign is then that of the one direction, and needs no generators."""

    def contains(self, vectors: Array) -> Array:
        return vectors @ self.axis > 0


def normalize_rows(vectors: Array) -> Array:
    return vectors / np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]


def find_distinct_rows(fingerprints: Array) -> tuple[Array, Array]:
    """Given two random projections of each row, the index of each distinct row, and each row's position among those."""
    rounded = fingerprints.round(11)
    return np.unique(rounded[:, 0] + 1j * rounded[:, 1], return_index=True, return_inverse=True)[1:]


def _is_reconstructed(vectors: Array, inverse: Array, generators: Array) -> Array:
    """Whether the non-negative part of the weights `vectors @ inverse` reproduces each vector."""
    residuals = np.maximum(vectors @ inverse, 0) @ generators - vectors
    return np.einsum("ij,ij->i", residuals, residuals) <= _TOLERANCE**2


def _invert_independent_rows(rows: Array) -> Array | None:
    if len(rows) > rows.shape[1] or Cholesky(gram := rows @ rows.T).min_relative_pivot < 1e-4:
        return None
    inverse = cho_solve(cho_factor(gram), rows).T
    return inverse if np.abs(rows @ inverse - np.eye(len(rows))).max() < _TOLERANCE / 100 else None


def _solve_nonnegative(matrix: Array, target: Array) -> Array:
    try:
        return nnls(matrix, target)[0]
    except RuntimeError:  # its iteration limit, reached by cycling on degenerate columns
        return lsq_linear(matrix, target, bounds=(0, np.inf), method="bvls", tol=1e-14).x


def _drop_redundant_rows(rows: Array) -> Array:
    """The rows that are not non-negative combinations of the others."""
    if rows.size**2 > _MAX_PRUNING_COST or _invert_independent_rows(rows) is not None:
        return rows
    is_kept = np.ones(len(rows), dtype=bool)
    for index in reversed(range(len(rows))):
        is_kept[index] = False
        others = rows[is_kept].T
        residual = others @ _solve_nonnegative(others, rows[index]) - rows[index] if others.size else rows[index]
        is_kept[index] = np.linalg.norm(residual) > _TOLERANCE / 100
    return rows[is_kept]
