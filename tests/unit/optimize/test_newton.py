"""Newton's method with a penalty, a constraint and fixed parameters, against closed forms of least squares."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import glmkit as gk
from glmkit._optimize.convergence import NewtonOptions
from glmkit._optimize.newton import run_newton
from glmkit._optimize.objective import Objective
from glmkit._optimize.penalties import RidgePenalty

ALL_FREE = np.ones(3, dtype=bool)


@pytest.fixture
def regression(sample):
    """The problem, its working columns (which centring leaves as they are without an intercept), and the response."""
    model = gk.glm("y ~ 0 + x + z + w", sample)._model
    return model.problem, model.solution.reparameterization, sample[["x", "z", "w"]].to_numpy(), sample["y"].to_numpy()


def test_ridge_penalty_gives_ridge_estimate(regression):
    problem, reparameterization, x, y = regression
    penalty = RidgePenalty(np.array([50.0, 10, 3]), np.array([1.0, 0, -1]))
    result = run_newton(Objective(problem, reparameterization, penalty=penalty), np.zeros(3), ALL_FREE, NewtonOptions())
    expected = np.linalg.solve(x.T @ x + np.diag(penalty.weights), x.T @ y + penalty.weights * penalty.center)
    assert_allclose(result.parameters, expected)
    assert result.loss == pytest.approx(
        np.sum((y - x @ expected) ** 2) + penalty.weights @ (expected - penalty.center) ** 2
    )


def test_constraint_keeps_its_starting_value(regression):
    problem, reparameterization, x, y = regression
    options = NewtonOptions(constraint=np.array([1.0, -1, 0]))
    result = run_newton(Objective(problem, reparameterization), np.zeros(3), ALL_FREE, options)
    shared, last = np.linalg.lstsq(np.column_stack([x[:, 0] + x[:, 1], x[:, 2]]), y)[0]
    assert_allclose(result.parameters, [shared, shared, last])


def test_fixed_parameter_acts_as_offset(regression):
    problem, reparameterization, x, y = regression
    start, free = np.array([2.0, 0, 0]), np.array([False, True, True])
    result = run_newton(Objective(problem, reparameterization), start, free, NewtonOptions())
    assert_allclose(result.parameters, [2, *np.linalg.lstsq(x[:, 1:], y - 2 * x[:, 0])[0]])


def test_start_above_max_loss_fails_without_iterating(regression):
    result = run_newton(Objective(*regression[:2]), np.zeros(3), ALL_FREE, NewtonOptions(max_start_loss=0))
    assert (result.status, result.iteration_count) == ("failed", 0)
