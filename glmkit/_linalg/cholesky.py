"""Cholesky factorisation, with closed-form elimination of a diagonal block."""

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from glmkit._arrays import Array, Matrix
from glmkit._linalg.matrices import to_dense
from glmkit._linalg.products import multiply_to_dense, prefers_sparse_product

_MIN_ELIMINATION_SIZE = 250  # rows


class Cholesky:
    """Solves with a symmetric matrix, if it is positive definite.

    `min_relative_pivot` is the smallest fraction of a diagonal entry that elimination leaves, and is 0 for a matrix
    that is not positive definite. In a large matrix, rows with zeros in each other's columns (the levels of
    a large factor) are eliminated first, at almost no cost.
    """

    def __init__(self, matrix: Matrix) -> None:
        diagonal = matrix.diagonal()
        self.size, self.min_relative_pivot = len(diagonal), 0.0
        self._eliminated: Array | None = None
        if self.size and not diagonal.min() > 0:
            return
        is_dense = isinstance(matrix, np.ndarray)
        if not is_dense or (self.size > _MIN_ELIMINATION_SIZE and np.count_nonzero(matrix[self.size // 2]) < self.size):
            self._eliminated = _find_diagonal_block(matrix)
            self._remaining = np.flatnonzero(~self._eliminated)
            self._pivots, diagonal = diagonal[self._eliminated], diagonal[self._remaining]
            matrix = self._eliminate_pivots(matrix, self._eliminated)
        self._factor: Array
        self._factor, failed = lapack.dpotrf(matrix) if len(matrix) else (matrix, 0)
        min_pivot = (self._factor.diagonal() ** 2 / diagonal).min(initial=1.0)
        self.min_relative_pivot = float(min_pivot) if not failed and min_pivot > 0 else 0.0

    def _eliminate_pivots(self, matrix: Matrix, eliminated: Array) -> Array:
        """Store the multipliers, and return the Schur complement."""
        columns = (
            matrix[self._remaining].T if isinstance(matrix, np.ndarray) else matrix.tocsc()[:, self._remaining].tocsr()
        )
        if not isinstance(columns, np.ndarray) and not prefers_sparse_product(columns):
            columns = columns.toarray()
        roots = np.sqrt(self._pivots)[:, None]
        scaled = columns[np.flatnonzero(eliminated)] * (1 / roots)
        self._multipliers = scaled * (1 / roots)
        if not isinstance(scaled, np.ndarray):
            self._multipliers = self._multipliers.tocsr()
        schur = to_dense(columns[self._remaining])
        schur -= multiply_to_dense(scaled.T, scaled)
        return schur

    def solve(self, vector: Array) -> Array:
        if self._eliminated is None:
            return self._solve_schur_complement(vector)
        solution = np.empty(self.size)
        remaining = self._solve_schur_complement(vector[self._remaining] - vector[self._eliminated] @ self._multipliers)
        solution[self._remaining] = remaining
        solution[self._eliminated] = vector[self._eliminated] / self._pivots - self._multipliers @ remaining
        return solution

    def _solve_schur_complement(self, vector: Array) -> Array:
        return lapack.dpotrs(self._factor, vector)[0] if len(vector) else vector

    def compute_inverse(self) -> Array:
        root = lapack.dtrtri(self._factor)[0] if len(self._factor) else self._factor
        if self._eliminated is None:
            return root @ root.T
        if isinstance(self._multipliers, np.ndarray):
            inverse_root = np.empty((self.size, len(root)))
            inverse_root[self._remaining], inverse_root[self._eliminated] = root, -self._multipliers @ root
            inverse = inverse_root @ inverse_root.T
        else:
            identity = sparse.eye_array(len(root), format="csr")
            order = np.argsort(np.concatenate([np.flatnonzero(self._eliminated), self._remaining]))
            expansion = sparse.vstack([-self._multipliers, identity], format="csr")[order]
            inverse = multiply_to_dense(expansion, multiply_to_dense(expansion, root @ root.T).T)
        inverse[self._eliminated, self._eliminated] += 1 / self._pivots
        return inverse


def _find_diagonal_block(matrix: Matrix) -> Array:
    """A mask of the longest run of rows that have no entry in each other's columns."""
    indices = np.arange(matrix.shape[0])
    if isinstance(matrix, np.ndarray):
        reversed_lower = np.tril(matrix != 0, -1)[:, ::-1]
        earliest_starts = np.where(reversed_lower.any(axis=1), len(indices) - reversed_lower.argmax(axis=1), 0)
    else:
        lower, earliest_starts = sparse.tril(matrix, -1), np.zeros(len(indices), dtype=np.int64)
        np.maximum.at(earliest_starts, lower.row, lower.col.astype(np.int64) + 1)
    starts = np.maximum.accumulate(earliest_starts)  # of the longest run that ends at each row
    end = np.argmax(indices - starts)
    return (starts[end] <= indices) & (indices <= end)
