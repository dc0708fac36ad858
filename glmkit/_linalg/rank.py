"""Null spaces and linearly dependent columns of a Gram matrix."""

import numpy as np
from scipy.linalg import lapack, solve_triangular

from glmkit._arrays import Array

_PIVOT_TOLERANCE = 1e-12
_PANEL_WIDTH = 64


def compute_null_space(gram: Array, thresholds: Array) -> Array:
    """Columns that span the null space of a Gram matrix. A diagonal entry below its threshold counts as zero.

    The largest pivots go first. From the left, a rare level that completes a dependency would be lost in the
    rounding of the common ones.
    """
    nonzero = np.flatnonzero(gram.diagonal() > thresholds)
    norms = np.sqrt(gram.diagonal()[nonzero])
    null = np.eye(len(gram))
    if not len(nonzero):
        return null
    factor, order, rank, _ = lapack.dpstrf(
        gram[np.ix_(nonzero, nonzero)] / np.outer(norms, norms), tol=_PIVOT_TOLERANCE
    )
    kept, dependent = order[:rank] - 1, order[rank:] - 1
    coefficients = solve_triangular(factor[:rank, :rank], factor[:rank, rank:], check_finite=False)
    null[np.ix_(nonzero[kept], nonzero[dependent])] = -coefficients * norms[dependent] / norms[kept, None]
    return np.delete(null, nonzero[kept], axis=1)


def find_dependent_columns(gram: Array, thresholds: Array) -> tuple[Array, Array]:
    """Sweep a Gram matrix from the left, skipping columns that earlier ones explain.

    A column is skipped when its residual sum of squares is at most its threshold. Returns the mask of
    those columns and, for each, the combination of columns that is its residual.
    """
    size = len(gram)
    factor = np.zeros((size, size))
    is_dependent = np.zeros(size, dtype=bool)
    for start in range(0, size, _PANEL_WIDTH):
        stop = min(start + _PANEL_WIDTH, size)
        panel = gram[start:stop, start:] - factor[:start, start:stop].T @ factor[:start, start:]
        for j in range(start, stop):
            own_column, later_columns = factor[start:j, j], factor[start:j, j:]
            row = panel[j - start, j - start :] - own_column @ later_columns
            is_dependent[j] = not row[0] > thresholds[j]
            if not is_dependent[j]:
                factor[j, j:] = row / np.sqrt(row[0])
    residuals = np.zeros((size, is_dependent.sum()))
    residuals[is_dependent, np.arange(is_dependent.sum())] = 1
    if is_dependent.any() and not is_dependent.all():
        kept = factor[~is_dependent]
        residuals[~is_dependent] = -solve_triangular(kept[:, ~is_dependent], kept[:, is_dependent], check_finite=False)
    return is_dependent, residuals
