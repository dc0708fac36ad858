"""The line search, on functions of one parameter whose accepted step lengths have closed forms."""

from types import SimpleNamespace

import numpy as np
import pytest

from glmkit._optimize.line_search import MAX_BACKTRACKS, MAX_ETA_CHANGE, search_line
from glmkit._optimize.newton_step import NewtonStep
from glmkit._optimize.objective import ObjectiveValue


class ScalarObjective:
    def __init__(self, compute_loss, is_logarithmic=False):
        self.compute_loss, self.requests = compute_loss, []
        self.problem = SimpleNamespace(family=SimpleNamespace(link=SimpleNamespace(is_logarithmic=is_logarithmic)))

    def compute_step_norm(self, step):
        return abs(step.item())

    def evaluate(self, parameters, information):
        self.requests.append(information)
        return ObjectiveValue(self.compute_loss(parameters.item()), np.zeros(1), None)


def run_search(objective, start, step, reuse_hessian=False):
    newton_step = NewtonStep(np.array([step]), decrement=1.0, norm=abs(step))
    return search_line(objective, np.array([start]), objective.compute_loss(start), newton_step, 0.0, reuse_hessian)


@pytest.mark.parametrize(("step", "expected_length"), [(1.0, 1.0), (2.0, 0.5), (3.0, 0.5), (4.0, 0.25)])
def test_step_is_halved_until_loss_falls(step, expected_length):
    result = run_search(ScalarObjective(lambda x: 10 + (x - 1) ** 2), 0.0, step)
    assert (result.step_length, result.parameters.item()) == (expected_length, expected_length * step)


def test_infinite_loss_quarters_step():
    objective = ScalarObjective(lambda x: 10 + (x - 1) ** 2 if x < 1.5 else np.inf)
    assert run_search(objective, 0.0, 16.0).step_length == 1 / 16
    assert len(objective.requests) == 3


def test_logarithmic_link_caps_change_in_eta():
    result = run_search(ScalarObjective(lambda x: 1000 - x, is_logarithmic=True), 2.0, 100.0)
    assert result.parameters.item() == pytest.approx(2 + MAX_ETA_CHANGE + 2)


def test_invalid_direction_fails_after_max_backtracks():
    objective = ScalarObjective(lambda x: np.inf if x else 1.0)
    assert run_search(objective, 0.0, 1.0) is None
    assert len(objective.requests) == MAX_BACKTRACKS


def test_step_length_underflow_at_boundary_fails():
    assert run_search(ScalarObjective(lambda x: 5 - x if x <= 1 else np.inf), 1.0, 1.0) is None


@pytest.mark.parametrize(("reuse_hessian", "expected"), [(False, "observed"), (True, None)])
def test_hessian_is_requested_unless_reused(reuse_hessian, expected):
    objective = ScalarObjective(lambda x: (x - 1) ** 2)
    run_search(objective, 0.0, 1.0, reuse_hessian)
    assert objective.requests == [expected]
