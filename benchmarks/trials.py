"""A coverage case: a simulated trial, and the coverage rates that are accepted for it."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

NOMINAL_LEVEL = 0.95
FINITE_SAMPLE_TOLERANCE = 0.005  # most of the intervals are exact only asymptotically


def contains_truth(table: pd.DataFrame, truth: float | list[float]) -> bool:
    """Return whether every row's interval contains its true value. An interval with a NaN limit does not."""
    if len(table) != np.size(truth):
        raise ValueError(f"expected {np.size(truth)} intervals, got {len(table)}")
    return bool(((table["conf_low"] <= truth) & (table["conf_high"] >= truth)).all())


def compute_simulation_error(rate: float, trial_count: int) -> float:
    return math.sqrt(rate * (1 - rate) / trial_count)


def get_nominal_range(trial_count: int) -> tuple[float, float]:
    margin = FINITE_SAMPLE_TOLERANCE + 3 * compute_simulation_error(NOMINAL_LEVEL, trial_count)
    return NOMINAL_LEVEL - margin, min(NOMINAL_LEVEL + margin, 1)


def get_control_range(trial_count: int) -> tuple[float, float]:
    """A control is known to undercover, which shows that the simulation can detect undercoverage."""
    return 0, get_nominal_range(trial_count)[0]


class CoverageCase(NamedTuple):
    run_trial: Callable[[np.random.Generator], float]
    description: str
    trial_count: int = 1_000
    get_accepted_range: Callable[[int], tuple[float, float]] = get_nominal_range
