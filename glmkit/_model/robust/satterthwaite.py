"""Degrees of freedom for CR2, from the eigendecomposition of each cluster's whitened Gram matrix S.

For orthonormal combinations A, let H = A S (I - S)^(-1/2) for each cluster. The q × q covariance between the adjusted
scores of clusters g and h is P = A S A' if g = h, and -H_g H_h' otherwise. The CR2 estimate has total variance
Σ tr(P²) + tr(P)² over all pairs, and its df are those of the Wishart distribution with the same total variance.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from glmkit._arrays import Array
from glmkit._linalg.matrices import get_random_projection

_CHUNK_ENTRIES = 1 << 19
_MAX_MOMENT_SIZE = 2500  # rows of a matrix of second moments
# Above this, |H|⁴ is so large that subtracting a cluster's product with itself from a total loses precision.
_MAX_STABLE_LEVERAGE = 1 - 1e-4
_MIN_DEDUPLICATION_RANK = 12  # below it, evaluating a combination costs about as much as sorting it


@dataclass(frozen=True)
class ClusterLeverages:
    """Clusters are in descending order of their maximum leverage, and are padded with zeros to one rank."""

    leverages: Array  # clusters × cluster rank
    factors: Array  # clusters × cluster rank × whitened columns; S = F'F

    @classmethod
    def from_spectra(cls, spectra: list[tuple[Array, Array]]) -> Self:
        leverages = np.zeros((len(spectra), max(len(values) for values, _ in spectra)))
        factors = np.zeros((*leverages.shape, spectra[0][1].shape[1]))
        for index, (values, factor) in enumerate(sorted(spectra, key=lambda spectrum: -spectrum[0].max(initial=0))):
            leverages[index, : len(values)], factors[index, : len(values)] = values, factor
        return cls(leverages, factors)

    def compute_wishart_df(self, combinations: Array) -> float:
        """The df of the covariance estimate of orthonormal combinations."""
        count = len(combinations)
        return count * (count + 1) / float(self._compute_total_variance(combinations[None])[0])

    def compute_satterthwaite_df(self, combinations: Array) -> Array:
        """The df of each combination of unit norm."""
        cluster_count, cluster_rank, rank = self.factors.shape
        inverse: Array | slice = slice(None)
        if rank >= _MIN_DEDUPLICATION_RANK:
            keys = np.einsum("ij,j->i", combinations, get_random_projection(rank)[:, 0])
            _, first_indices, inverse = np.unique(keys, return_index=True, return_inverse=True)
            combinations = combinations[first_indices]
        monomial_count = rank * (rank + 1) // 2
        direct_cost = cluster_count * rank * (2 * cluster_rank + min(cluster_count, rank))
        # The quartic form is one large matrix product, which is several times faster for each operation.
        is_quartic_faster = len(combinations) > rank**2 and monomial_count**2 < 8 * direct_cost
        if is_quartic_faster and rank**2 <= _MAX_MOMENT_SIZE and not self._unstable_count:
            variances = _evaluate_in_chunks(self._evaluate_quartic_form, combinations, monomial_count)
        else:
            variances = _evaluate_in_chunks(self._compute_total_variance, combinations[:, None], cluster_count * rank)
        return (2 / variances)[inverse]

    @property
    def can_be_pooled(self) -> bool:
        return not self._unstable_count

    def pool_clusters(self) -> PooledLeverages:
        adjusted = (self.factors.mT / np.sqrt(1 - self.leverages)[:, None]) @ self.factors
        return PooledLeverages(*map(_mix_matrices, (self.factors.mT @ self.factors, adjusted, adjusted @ adjusted)))

    @cached_property
    def _unstable_count(self) -> int:
        return int((self.leverages > _MAX_STABLE_LEVERAGE).any(axis=1).sum())

    def _compute_total_variance(self, combinations: Array) -> Array:
        """For each of several sets of combinations: sets × q × whitened columns."""
        cluster_count, cluster_rank, rank = self.factors.shape
        set_count, size, _ = combinations.shape
        projections: Array = combinations.reshape(-1, rank) @ self.factors.reshape(-1, rank).T
        projections = projections.reshape(-1, cluster_count, cluster_rank)
        adjusted = (projections / np.sqrt(1 - self.leverages)).swapaxes(0, 1) @ self.factors
        adjusted = np.ascontiguousarray(adjusted.reshape(cluster_count, set_count, size, rank).swapaxes(0, 1))
        projections = projections.reshape(set_count, size, cluster_count, cluster_rank).swapaxes(1, 2)
        total = _sum_trace_terms(projections @ projections.mT)
        # Moments cost time linear in the number of clusters, and pairs quadratic.
        uses_moments = rank < cluster_count and size * rank <= _MAX_MOMENT_SIZE
        paired_count = self._unstable_count if uses_moments else cluster_count
        total += _sum_over_pairs(adjusted, paired_count)
        return total + _sum_by_moments(adjusted[:, paired_count:]) if uses_moments else total

    @cached_property
    def _quartic_form(self) -> Array:
        """Q such that the total variance for one combination a is z'Qz, where z is the upper triangle of aa'."""
        cluster_count, _, rank = self.factors.shape
        rows, columns = np.triu_indices(rank)

        def pack_quadratic_forms(matrices: Array) -> Array:
            return (matrices[:, rows, columns] + matrices[:, columns, rows]) * np.where(rows == columns, 0.5, 1)

        adjustments = (self.factors.mT / np.sqrt(1 - self.leverages)[:, None]) @ self.factors
        flattened = adjustments.reshape(cluster_count, -1)
        moments = (flattened.T @ flattened).reshape(rank, rank, rank, rank).swapaxes(1, 2).reshape(-1, rank, rank)
        all_pairs, self_pairs, grams = map(
            pack_quadratic_forms, (moments, adjustments @ adjustments, self.factors.mT @ self.factors)
        )
        return 2 * (all_pairs.T @ all_pairs - self_pairs.T @ self_pairs + grams.T @ grams)

    def _evaluate_quartic_form(self, combinations: Array) -> Array:
        columns = np.ascontiguousarray(combinations.T)
        monomials = np.vstack([column * columns[index:] for index, column in enumerate(columns)])
        return np.einsum("ij,ij->j", self._quartic_form @ monomials, monomials)


@dataclass(frozen=True)
class PooledLeverages:
    """Gives the df of `ClusterLeverages`, to within rounding error, with no matrix that belongs to one cluster.

    The total variance depends on each stack of matrices only through its second moments, which an orthogonal mixing of
    the clusters preserves.
    """

    grams: Array  # mixtures of S
    adjusted_grams: Array  # mixtures of B = S (I - S)^(-1/2)
    adjusted_squares: Array  # mixtures of B²

    def compute_wishart_df(self, combinations: Array) -> float:
        return len(combinations) * (len(combinations) + 1) / float(self._compute_total_variance(combinations[None])[0])

    def compute_satterthwaite_df(self, combinations: Array) -> Array:
        count, rank, _ = self.adjusted_grams.shape
        return 2 / _evaluate_in_chunks(self._compute_total_variance, combinations[:, None], count * rank)

    def _compute_total_variance(self, combinations: Array) -> Array:
        (set_count, size, rank), count = combinations.shape, len(self.adjusted_grams)
        grams, adjusted, squares = (
            (combinations.reshape(-1, rank) @ stack).reshape(-1, set_count, size, rank).swapaxes(0, 1)
            for stack in (self.grams, self.adjusted_grams, self.adjusted_squares)
        )
        uses_moments = rank < count and size * rank <= _MAX_MOMENT_SIZE
        distinct_pairs = _sum_by_moments(adjusted) if uses_moments else _sum_over_pairs(adjusted, count)
        all_pairs, transposed = distinct_pairs + _sum_trace_terms(adjusted @ adjusted.mT), combinations.mT[:, None]
        return _sum_trace_terms(grams @ transposed) + all_pairs - _sum_trace_terms(squares @ transposed)


def _mix_matrices(matrices: Array) -> Array:
    """The principal axes of a stack of symmetric matrices, scaled so that they have its second moments."""
    rows, columns = np.triu_indices(matrices.shape[1])
    _, singular_values, axes = np.linalg.svd(matrices[:, rows, columns], full_matrices=False)
    mixed = np.empty((len(axes), *matrices.shape[1:]))
    mixed[:, rows, columns] = mixed[:, columns, rows] = singular_values[:, None] * axes
    return mixed


def _evaluate_in_chunks(function: Callable[[Array], Array], values: Array, entries_per_value: int) -> Array:
    chunk_size = max(_CHUNK_ENTRIES // max(entries_per_value, 1), 1)
    results = (function(values[start : start + chunk_size]) for start in range(0, len(values), chunk_size))
    return np.concatenate([np.zeros(0), *results])


def _sum_trace_terms(matrices: Array) -> Array:
    """Σ tr(P²) + tr(P)² over the second axis of sets × matrices × q × q."""
    return np.einsum("ngst,ngts->n", matrices, matrices) + (np.einsum("ngss->ng", matrices) ** 2).sum(axis=1)


def _sum_over_pairs(adjusted: Array, paired_count: int) -> Array:
    """The terms for pairs of distinct clusters, of which at least one is among the first `paired_count`."""
    set_count, cluster_count, size, rank = adjusted.shape
    stacked, total = adjusted.reshape(set_count, -1, rank), np.zeros(set_count)
    chunk_size = max(_CHUNK_ENTRIES // (set_count * cluster_count * size**2), 8 // size, 1)
    for start in range(0, paired_count, chunk_size):
        stop = min(start + chunk_size, paired_count)
        products = stacked[:, start * size : stop * size] @ stacked[:, start * size :].mT
        products = products.reshape(set_count, stop - start, size, -1, size).swapaxes(2, 3)
        products *= np.triu(np.ones(products.shape[1:3]), 1)[..., None, None]
        total += 2 * _sum_trace_terms(products.reshape(set_count, -1, size, size))
    return total


def _sum_by_moments(adjusted: Array) -> Array:
    """The terms for all pairs of distinct clusters, from the second moments of H."""
    set_count, cluster_count, size, rank = adjusted.shape
    flattened = adjusted.reshape(set_count, cluster_count, size * rank)
    moments = (flattened.mT @ flattened).reshape(set_count, size, rank, size, rank)
    all_pairs = np.einsum("nsitj,nsitj->n", moments, moments + moments.swapaxes(1, 3))
    return all_pairs - _sum_trace_terms(adjusted @ adjusted.mT)
