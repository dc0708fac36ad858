"""Large matrix products, on threads. SciPy's sparse products release the interpreter lock but use one core."""

import numpy as np
from scipy import sparse

from glmkit._arrays import Array, Matrix
from glmkit._data.blocks import map_blocks
from glmkit._linalg.matrices import to_dense

MAX_SPARSE_PRODUCT_DENSITY = 0.07  # above this, a dense product is faster than a sparse one
_CHUNK_ENTRIES, _MIN_CHUNK_ROWS = 250_000, 64


def prefers_sparse_product(matrix: sparse.csr_array) -> bool:
    return matrix.nnz < MAX_SPARSE_PRODUCT_DENSITY * matrix.shape[0] * matrix.shape[1]


def choose_chunk_rows(column_count: int) -> int:
    return max(_CHUNK_ENTRIES // max(column_count, 1), _MIN_CHUNK_ROWS)


def multiply_to_dense(left: Matrix, right: Matrix) -> Array:
    """left @ right, for dense or sparse operands."""
    if isinstance(left, np.ndarray):
        return left @ right
    left, product = left.tocsr(), np.empty((left.shape[0], right.shape[1]))
    right = np.ascontiguousarray(right) if isinstance(right, np.ndarray) else right.tocsr()

    def store_chunk(rows: slice) -> None:
        product[rows] = to_dense(left[rows] @ right)

    for _ in map_blocks(store_chunk, len(product), choose_chunk_rows(right.shape[1])):
        pass
    return product
