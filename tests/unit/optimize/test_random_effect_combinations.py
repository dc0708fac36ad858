"""The variance of sparse combinations of random effects, against the solve that dense ones use."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import glmkit as gk


@pytest.mark.parametrize("terms", ["(x | a)", "(x | a) + (1 | b)"])
def test_sparse_combinations_equal_dense(terms):
    rng = np.random.default_rng(0)
    a, b, x = rng.integers(12, size=300), rng.integers(8, size=300), rng.normal(size=300)
    y = rng.normal(size=12)[a] + rng.normal(size=12)[a] * x + rng.normal(size=8)[b] + rng.normal(size=300)
    effects = gk.glm(f"y ~ x + {terms}", {"y": y, "x": x, "a": a, "b": b})._model.random_effects
    size = len(effects.modes)
    combinations = np.vstack([np.eye(size), np.eye(size) + np.eye(size, k=12), rng.normal(size=(3, size))])
    expected = effects.linearize_combinations(combinations).residual_variance
    assert_allclose(effects.linearize_combinations(sparse.csr_array(combinations)).residual_variance, expected)
