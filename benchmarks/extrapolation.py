"""Coverage of prediction intervals far outside the data, where the uncertainty of the mean dominates."""

from functools import partial

import numpy as np
from scipy.special import expit

import glmkit as gk
from benchmarks.trials import CoverageCase, contains_truth

MIN_COVERAGE = 0.93
ROW_COUNT = 50
NEW_X = 5.0  # the data span 0 to 1
BINOMIAL_TRIAL_COUNT = 20
SHAPE = 4  # of the gamma distribution, and the negative binomial's theta


def draw_response(family: str, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if family == "binomial":
        return rng.binomial(BINOMIAL_TRIAL_COUNT, expit(-1 + 0.3 * x)) / BINOMIAL_TRIAL_COUNT
    mean = np.exp(2 + 0.5 * x)
    if family == "poisson":
        return rng.poisson(mean)
    amount = rng.gamma(SHAPE, mean / SHAPE)
    return amount if family == "gamma" else rng.poisson(amount)


def check_extrapolation(family: str, rng: np.random.Generator) -> bool:
    x = np.append(rng.uniform(0, 1, ROW_COUNT), NEW_X)
    y = draw_response(family, x, rng)
    data = {"x": x[:-1], "y": y[:-1], "n": np.full(ROW_COUNT, BINOMIAL_TRIAL_COUNT)}
    options = {"weights": "n"} if family == "binomial" else {"link": "log"}
    fit = gk.glm("y ~ x", data, family, **options)
    return contains_truth(fit.predict({"x": [NEW_X], "n": [BINOMIAL_TRIAL_COUNT]}, interval="prediction"), y[-1])


CASES = {
    f"extrapolation-{family}": CoverageCase(
        partial(check_extrapolation, family),
        f"a new {family} observation at x = {NEW_X:g}, from {ROW_COUNT} rows in (0, 1)",
        trial_count=2_000,
        get_accepted_range=lambda _: (MIN_COVERAGE, 1),
    )
    for family in ("poisson", "negbin", "binomial", "gamma")
}
