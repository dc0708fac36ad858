"""Coverage of the intervals of mixed models."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

import glmkit as gk
from benchmarks.trials import CoverageCase, contains_truth

INTERCEPT, SLOPE, TREATMENT = 0.2, 0.5, 0.4
INTERCEPT_SD, SLOPE_SD = 0.8, 0.4


def simulate_fit(family: str, group_count: int, rng: np.random.Generator) -> tuple[gk.Fit, np.ndarray]:
    """A fit to unequal groups, half of them treated, and each group's true intercept."""
    group = np.repeat(np.arange(group_count), rng.integers(4, 20, group_count))
    x, intercepts = rng.normal(size=len(group)), rng.normal(INTERCEPT, INTERCEPT_SD, group_count)
    eta = intercepts[group] + rng.normal(SLOPE, SLOPE_SD, group_count)[group] * x + TREATMENT * (group % 2)
    match family:
        case "gaussian":
            y = rng.normal(eta)
        case "binomial":
            y = rng.binomial(1, expit(eta))
        case _:
            y = rng.poisson(np.exp(eta))
    data = pd.DataFrame({"y": y, "x": x, "treated": group % 2, "g": group})
    return gk.glm("y ~ x + treated + (x | g)", data, family), intercepts


def check_treatment(family: str, group_count: int, rng: np.random.Generator) -> bool:
    return contains_truth(simulate_fit(family, group_count, rng)[0].coefs().tail(1), TREATMENT)


def check_deviation(rng: np.random.Generator) -> bool:
    return contains_truth(simulate_fit("gaussian", 15, rng)[0].get_variance_components().head(1), INTERCEPT_SD)


def check_group_mean(rng: np.random.Generator) -> bool:
    fit, intercepts = simulate_fit("gaussian", 30, rng)
    return contains_truth(fit.predict({"x": [0], "treated": [0], "g": [0]}), intercepts[0])


def check_population_mean(rng: np.random.Generator) -> bool:
    table = simulate_fit("poisson", 60, rng)[0].predict({"x": [0], "treated": [0]}, random_effects="average")
    return contains_truth(table, np.exp(INTERCEPT + INTERCEPT_SD**2 / 2))


CASES = {
    "mixed-linear": CoverageCase(partial(check_treatment, "gaussian", 10), "a linear effect between 10 groups", 600),
    "mixed-logistic": CoverageCase(
        partial(check_treatment, "binomial", 60), "a logistic effect between 60 groups", 300
    ),
    "mixed-poisson": CoverageCase(partial(check_treatment, "poisson", 60), "a Poisson effect between 60 groups", 300),
    "mixed-sd": CoverageCase(check_deviation, "a standard deviation between 15 groups", 150),
    "mixed-group": CoverageCase(check_group_mean, "one group's own mean", 600),
    "mixed-average": CoverageCase(check_population_mean, "a Poisson population mean", 300),
}
