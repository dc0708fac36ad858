"""The Cholesky factorisation and the rank-revealing sweeps, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from glmkit._linalg.cholesky import Cholesky
from glmkit._linalg.rank import compute_null_space, find_dependent_columns


def build_gram(level_count, rng):
    """The Gram matrix of a factor's indicators and three numeric columns."""
    indicators = np.eye(level_count)[np.arange(4 * level_count) % level_count]
    x = np.column_stack([indicators, rng.normal(size=(len(indicators), 3))])
    return x.T @ x


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("level_count", [3, 300])
def test_cholesky_solve_and_inverse_equal_numpy(level_count, convert):
    rng = np.random.default_rng(0)
    gram = build_gram(level_count, rng)
    cholesky, vector = Cholesky(convert(gram)), rng.normal(size=len(gram))
    assert_allclose(cholesky.solve(vector), np.linalg.solve(gram, vector), atol=1e-12)
    assert_allclose(cholesky.compute_inverse(), np.linalg.inv(gram), atol=1e-12)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_cholesky_eliminates_one_of_two_crossed_factors(convert):
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.normal(size=900), *(np.eye(count)[rng.integers(count, size=900)] for count in (280, 300))])
    gram, vector = x.T @ x + np.eye(581), rng.normal(size=581)
    cholesky = Cholesky(convert(gram))
    assert cholesky._eliminated.sum() >= 300
    assert_allclose(cholesky.solve(vector), np.linalg.solve(gram, vector), atol=1e-12)
    assert_allclose(cholesky.compute_inverse(), np.linalg.inv(gram), atol=1e-12)


def test_min_relative_pivot_is_one_minus_squared_correlation():
    assert Cholesky(np.array([[4, 0.6 * 6], [0.6 * 6, 9]])).min_relative_pivot == pytest.approx(1 - 0.6**2)


@pytest.mark.parametrize("matrix", [[[1, 2], [2, 1]], [[0, 0], [0, 1]], [[np.nan, 0], [0, 1]]])
def test_indefinite_matrix_has_zero_pivot(matrix):
    assert Cholesky(np.array(matrix, dtype=float)).min_relative_pivot == 0


@pytest.fixture
def dependent_columns():
    """80 columns, which span two panels of the sweep. Columns 5, 40 and 70 depend on earlier ones."""
    x = np.random.default_rng(1).normal(size=(200, 80))
    x[:, 5], x[:, 40], x[:, 70] = x[:, 0] - 2 * x[:, 3], 0, x[:, 1] + x[:, 66]
    return x


def test_sweep_finds_later_of_dependent_columns(dependent_columns):
    gram = dependent_columns.T @ dependent_columns
    is_dependent, combinations = find_dependent_columns(gram, 1e-9 * gram.diagonal())
    assert np.flatnonzero(is_dependent).tolist() == [5, 40, 70]
    assert_allclose(combinations[is_dependent], np.eye(3))
    assert_allclose(dependent_columns @ combinations, 0, atol=1e-10)


def test_null_space_has_full_dimension(dependent_columns):
    null_space = compute_null_space(dependent_columns.T @ dependent_columns, np.zeros(80))
    assert np.linalg.matrix_rank(null_space) == null_space.shape[1] == 3
    assert_allclose(dependent_columns @ null_space, 0, atol=1e-10)
