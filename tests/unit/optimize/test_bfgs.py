"""The two-loop recursion, against SciPy's dense BFGS update."""

import numpy as np
from numpy.testing import assert_allclose
from scipy.optimize import BFGS

from glmkit._optimize.bfgs import InverseHessian


def test_product_equals_that_of_the_dense_update():
    rng = np.random.default_rng(0)
    hessian = np.cov(rng.normal(size=(6, 30)))
    actual, expected = InverseHessian(lambda vector: 2 * vector), BFGS(init_scale=2.0)
    expected.initialize(6, "inv_hess")
    for step in rng.normal(size=(4, 6)):
        actual = actual.update(step, hessian @ step)
        expected.update(step, hessian @ step)
    vector = rng.normal(size=6)
    assert_allclose(actual.multiply(vector), expected.dot(vector), rtol=1e-12)


def test_negative_curvature_gives_no_update():
    assert InverseHessian(np.copy).update(np.ones(2), -np.ones(2)) is None
