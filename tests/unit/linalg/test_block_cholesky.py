"""The random-effects matrix and its block factorisation, against dense linear algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

from glmkit._linalg import block_matrix
from glmkit._linalg.block_cholesky import BlockCholesky
from glmkit._linalg.random_matrix import RandomMatrix

ROW_COUNT = 300


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize(
    ("factors", "expected_chain_length"),
    [("a", 1), ("ax", 1), ("bac", 3), ("xcayb", 3), ("xy", 1), ("abo", 2), ("o", 0)],
)
def test_factorization_equals_dense(factors, expected_chain_length, is_sparse, monkeypatch):
    if is_sparse:
        monkeypatch.setattr(block_matrix, "_SMALL_MATRIX_ENTRIES", 0)
        monkeypatch.setattr(block_matrix, "MAX_SPARSE_PRODUCT_DENSITY", 2)
    rng = np.random.default_rng(0)
    finest = rng.integers(1, 40, ROW_COUNT)  # level 0 has no rows
    crossed = {"x": rng.integers(7, size=ROW_COUNT), "y": rng.integers(5, size=ROW_COUNT)}
    all_codes = {"a": finest, "b": finest // 4, "c": finest // 12, "o": 0 * finest} | crossed
    codes, sizes = [all_codes[name] for name in factors], [1 + (k + 1) % 3 for k in range(len(factors))]
    values, counts = [rng.normal(size=(size, ROW_COUNT)) for size in sizes], [own.max() + 1 for own in codes]
    roots, weights = [rng.normal(size=(size, size)) for size in sizes], rng.uniform(0.5, 2, ROW_COUNT)
    dense = np.hstack(
        [np.eye(n)[own] * column[:, None] for own, rows, n in zip(codes, values, counts) for column in rows]
    )
    scaled = dense @ block_diag(*(np.kron(root, np.eye(count)) for root, count in zip(roots, counts)))
    expected = np.eye(dense.shape[1]) + (scaled.T * weights) @ scaled

    matrix = RandomMatrix(codes, values, counts)
    cholesky, vectors = BlockCholesky(matrix.compute_gram(weights), roots), rng.normal(size=(dense.shape[1], 2))
    assert len(matrix.pattern.elimination_order[0]) == expected_chain_length
    assert cholesky.log_determinant == pytest.approx(np.linalg.slogdet(expected)[1])
    assert_allclose(cholesky.solve(vectors), np.linalg.solve(expected, vectors), atol=1e-10)
    assert_allclose(matrix.multiply(vectors[:, 0]), dense @ vectors[:, 0], atol=1e-12)
    assert_allclose(matrix.multiply_transposed(weights), weights @ dense, atol=1e-12)
    leverages = matrix.compute_quadratic_forms(cholesky.compute_selected_inverse())
    assert_allclose(leverages, np.einsum("ij,ji->i", dense, np.linalg.solve(expected, dense.T)), rtol=1e-9)
