"""The products of the implicit model matrix, against the dense matrix that patsy builds."""

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose

import glmkit as gk
from glmkit._linalg.matrices import compute_sandwich, to_dense
from glmkit._linalg.model_matrix import MatrixBlock, assemble_gram

ROW_COUNT = 2500  # enough for the chunked product of thin matrices
WIDE_FORMULAS = [" + ".join(f"np.sin({k + 1} * x)" for k in range(count)) for count in (12, 39)]


@pytest.fixture(
    params=["1", "x + z", "g + h", "g * x + h:z + h", "0 + g:h + x", "C(g, Sum) * x * z", "many + x", *WIDE_FORMULAS]
)
def design(request):
    """A block, its coding, and the centred model matrix from patsy."""
    rng = np.random.default_rng(0)
    numbers = {name: rng.normal(3, 2, ROW_COUNT) for name in "xyz"}
    factors = {
        name: pd.Categorical(rng.permutation(ROW_COUNT) % count) for name, count in [("g", 3), ("h", 4), ("many", 300)]
    }
    data = pd.DataFrame(numbers | factors)
    problem = gk.glm(f"y ~ {request.param}", data)._model.problem
    layout = problem.layout
    matrix = patsy.dmatrix(request.param, data, return_type="dataframe")[layout.column_names].to_numpy()
    return MatrixBlock(layout, problem.rows, slice(0, ROW_COUNT)), layout.coding, matrix @ to_dense(layout.uncentering)


def test_products_with_vectors_equal_dense(design):
    block, coding, matrix = design
    rng = np.random.default_rng(1)
    coefficients, vectors = rng.normal(size=(matrix.shape[1], 2)), rng.normal(size=(2, ROW_COUNT))
    assert_allclose(block.multiply(coding @ coefficients), (matrix @ coefficients).T, atol=1e-10)
    assert_allclose(block.multiply_transposed(vectors) @ coding, vectors @ matrix, atol=1e-9)
    assert_allclose(to_dense(block.to_sparse() @ coding), matrix, atol=1e-12)


@pytest.mark.parametrize("min_weight", [0, -1])
@pytest.mark.parametrize("count", [1, 4])
def test_weighted_grams_equal_dense(design, min_weight, count):
    block, coding, matrix = design
    weights = list(np.random.default_rng(2).uniform(min_weight, 2, (count, ROW_COUNT)))
    for parts, row_weights in zip(block.compute_grams(weights), weights, strict=True):
        gram = to_dense(compute_sandwich(coding.T, assemble_gram(parts, coding.shape[0])))
        assert_allclose(gram, (matrix.T * row_weights) @ matrix, atol=1e-8)


def test_overwriting_gram_equals_dense(design):
    block, coding, matrix = design
    weights = np.random.default_rng(2).uniform(0, 2, ROW_COUNT)
    gram = compute_sandwich(coding.T, assemble_gram(block.compute_gram(weights, overwrite=True), coding.shape[0]))
    assert_allclose(to_dense(gram), (matrix.T * weights) @ matrix, atol=1e-8)


def test_quadratic_forms_equal_dense(design):
    block, coding, matrix = design
    root = np.random.default_rng(3).normal(size=(matrix.shape[1], 5))
    actual = block.compute_quadratic_forms(compute_sandwich(coding, root @ root.T))
    assert_allclose(actual, np.sum((matrix @ root) ** 2, axis=1), atol=1e-9)
