"""Operations on matrices that are dense when small and sparse when large."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from glmkit._arrays import Array, Matrix

# Below this many entries, making a sparse array costs more than multiplying by a dense one.
SPARSE_THRESHOLD = 20_000


def build_matrix(entries: Sequence[tuple[Array, Array, Array]], shape: tuple[int, int]) -> Matrix:
    """A matrix from arrays of rows, columns and values."""
    rows, columns, values = map(np.concatenate, zip(*entries))
    if shape[0] * shape[1] > SPARSE_THRESHOLD:
        return sparse.csc_array((values, (rows, columns)), shape=shape)
    matrix = np.zeros(shape)
    matrix[rows, columns] = values
    return matrix


def build_identity(size: int) -> Matrix:
    return np.eye(size) if size * size <= SPARSE_THRESHOLD else sparse.eye_array(size, format="csc")


def to_dense(matrix: Matrix) -> Array:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def stack_blocks(blocks: list[list[Matrix]]) -> Matrix:
    """A matrix of blocks, sparse if any of them is."""
    if all(isinstance(block, np.ndarray) for row in blocks for block in row):
        return np.block(blocks)
    return sparse.block_array([[sparse.coo_array(block) for block in row] for row in blocks], format="csc")


def compute_sandwich(outer: Matrix, symmetric: Matrix) -> Matrix:
    """outer @ symmetric @ outer.T, with a sparse factor always on the left, where it is quick."""
    return outer @ (outer @ symmetric).T


def get_random_projection(count: int) -> Array:
    """Two columns of fixed, arbitrary weights. Vectors that differ almost surely have different projections."""
    return np.random.default_rng(0).uniform(1, 2, (count, 2))


def select_submatrix(symmetric: Matrix, keep: Array) -> Matrix:
    return symmetric if keep.all() else symmetric[np.flatnonzero(keep)][:, np.flatnonzero(keep)]


def add_diagonal(matrix: Matrix, values: Array) -> Matrix:
    return matrix + (np.diag(values) if isinstance(matrix, np.ndarray) else sparse.diags_array(values, format="csc"))
