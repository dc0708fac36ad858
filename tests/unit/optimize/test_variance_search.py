"""The choice among the results of several starts."""

from typing import NamedTuple

import numpy as np
import pytest

import glmkit as gk
from glmkit._optimize.mixed.variance_search import find_best_minimum


class Point(NamedTuple):
    parameters: np.ndarray
    value: float
    gradient: np.ndarray


class SingularCriterion:
    """x² + log(3 - x) has a minimum at (3 - √7) / 2, and a singularity at 3 like a Laplace approximation's."""

    def evaluate(self, parameters, near=None):
        (x,) = parameters
        return Point(parameters, x**2 + np.log(3 - x), 2 * parameters - 1 / (3 - x)) if x < 3 else None

    def approximate_hessian(self, point):
        return np.array([[2.0]])


def test_a_divergent_search_does_not_discard_the_regular_minimum():
    result = find_best_minimum(SingularCriterion(), np.array([[2.99], [1.0], [2.99]]), 1e-12, "(1 | g)")
    assert result.point.parameters == pytest.approx([(3 - np.sqrt(7)) / 2], abs=1e-5)


def test_only_divergent_searches_raise():
    with pytest.raises(gk.FitError, match="did not converge"):
        find_best_minimum(SingularCriterion(), np.array([[2.99]]), 1e-12, "(1 | g)")
