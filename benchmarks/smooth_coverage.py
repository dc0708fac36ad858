"""Coverage of the bands of smooths, and false positives of their tests."""

from functools import partial

import numpy as np

import glmkit as gk
from benchmarks.smooth_workloads import FORMULA, compute_true_link, simulate_table
from benchmarks.trials import NOMINAL_LEVEL, CoverageCase, compute_simulation_error

# The bands cover on average over the curve, and the smoothing parameters are treated as known.
BAND_TOLERANCE, MAX_FALSE_POSITIVE_RATE = 0.02, 0.075
FAMILIES = {"linear": "gaussian", "logistic": "binomial", "poisson": "poisson"}


def check_band(family: str, rng: np.random.Generator) -> float:
    """Return the fraction of random points at which the band contains the true linear predictor."""
    fit, points = gk.glm(FORMULA, simulate_table(400, family, rng), family), simulate_table(100, rng=rng)
    band = fit.predict(points, scale="link")
    return compute_true_link(points).between(band["conf_low"], band["conf_high"]).mean()


def check_null_smooth(family: str, rng: np.random.Generator) -> bool:
    """Return whether the test accepts a smooth that has no effect."""
    fit = gk.glm(f"{FORMULA} + s(noise)", simulate_table(400, family, rng), family)
    return bool(fit.get_smooth_terms()["p_value"].iloc[-1] >= 1 - NOMINAL_LEVEL)


def get_band_range(trial_count: int) -> tuple[float, float]:
    margin = BAND_TOLERANCE + 2 * compute_simulation_error(NOMINAL_LEVEL, trial_count)
    return NOMINAL_LEVEL - margin, min(NOMINAL_LEVEL + margin, 1)


def get_test_range(trial_count: int) -> tuple[float, float]:
    return 1 - MAX_FALSE_POSITIVE_RATE - 2 * compute_simulation_error(MAX_FALSE_POSITIVE_RATE, trial_count), 1


CASES = {
    f"smooth-band-{model}": CoverageCase(
        partial(check_band, family), f"three {model} smooths at random points", get_accepted_range=get_band_range
    )
    for model, family in FAMILIES.items()
} | {
    f"smooth-test-{model}": CoverageCase(
        partial(check_null_smooth, family), f"a null {model} smooth", get_accepted_range=get_test_range
    )
    for model, family in FAMILIES.items()
}
