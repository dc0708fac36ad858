"""Matrices that view a table's columns, and fits that read them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import glmkit as gk
from glmkit._data.column_views import view_as_matrices

VALUES = np.random.default_rng(0).normal(5, 1, size=(14, 400))


@pytest.mark.parametrize(
    ("columns", "expected_sizes"),
    [
        (list(VALUES), [14]),
        (list(VALUES[::-2]), [7]),
        (list(np.asfortranarray(VALUES)), [1] * 14),
        ([VALUES[index] for index in (0, 1, 2, 4, 5, 5)], [3, 2, 1]),
        ([row.copy() for row in VALUES[:3]], [1, 1, 1]),
        ([VALUES[0], VALUES[1].view(np.int64), VALUES[2, ::-1]], [1, 1, 1]),
    ],
)
def test_matrices_hold_the_columns_without_copies(columns, expected_sizes):
    matrices = view_as_matrices(columns)
    assert [len(matrix) for matrix in matrices] == expected_sizes
    for row, column in zip((row for matrix in matrices for row in matrix), columns, strict=True):
        assert_array_equal(row, column, strict=True)
        assert np.shares_memory(row, column)


@pytest.mark.parametrize("dtype", [float, np.float32, np.int16])
@pytest.mark.parametrize("storage", ["one block", "by rows", "separate"])
def test_fit_does_not_depend_on_how_columns_are_stored(storage, dtype):
    values = (100 * VALUES).astype(dtype)
    tables = {
        "one block": pd.DataFrame(values.T, copy=False),
        "by rows": pd.DataFrame(np.ascontiguousarray(values.T), copy=False),
        "separate": pd.DataFrame(dict(enumerate(row.copy() for row in values)), copy=False),
    }
    fit = gk.glm("x5 ~ .", tables[storage].add_prefix("x"), engine="blocks")
    matrix = np.vstack([np.ones(400), np.delete(values, 5, axis=0)]).T
    assert_allclose(fit.params, np.linalg.lstsq(matrix, values[5].astype(float))[0], rtol=1e-9)
    assert_allclose(pickle.loads(pickle.dumps(fit)).fittedvalues, fit.fittedvalues, rtol=1e-12)
