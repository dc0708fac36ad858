"""False positives of the default clustered test, for a treatment that has no effect and is assigned by cluster."""

from functools import partial

import numpy as np
from scipy.special import expit

import glmkit as gk
from benchmarks.trials import NOMINAL_LEVEL, CoverageCase, compute_simulation_error

MAX_FALSE_POSITIVE_RATE = 0.075
MIN_CLUSTER_SIZE, MAX_CLUSTER_SIZE = 8, 80
CLUSTER_EFFECT_SD = 0.5
DESIGNS = [(5, 2), (8, 4), (20, 3), (50, 2), (50, 25)]  # the numbers of clusters, and of treated clusters
FAMILIES = {"linear": "gaussian", "logistic": "binomial", "poisson": "poisson"}


def check_null_effect(
    family: str, cluster_count: int, treated_count: int, rng: np.random.Generator, vcov: str | None = None
) -> bool:
    """Return whether the test accepts the true null hypothesis. A NaN p-value counts as a false positive."""
    sizes = np.exp(rng.uniform(np.log(MIN_CLUSTER_SIZE), np.log(MAX_CLUSTER_SIZE), cluster_count)).astype(int)
    cluster = np.repeat(np.arange(cluster_count), sizes)
    x = rng.normal(size=len(cluster))
    eta = 0.2 + 0.4 * x + rng.normal(0, CLUSTER_EFFECT_SD, cluster_count)[cluster]
    match family:
        case "gaussian":
            y = rng.normal(eta)
        case "binomial":
            y = rng.binomial(1, expit(eta))
        case _:
            y = rng.poisson(np.exp(eta))
    data = {"y": y, "x": x, "treated": (cluster < treated_count).astype(int), "id": cluster}
    fit = gk.glm("y ~ treated + x", data, family, cluster="id", vcov=vcov)
    return bool(fit.pvalues["treated"] >= 1 - NOMINAL_LEVEL)


def get_accepted_range(trial_count: int) -> tuple[float, float]:
    """A test may be conservative, so only the lower limit binds."""
    return 1 - MAX_FALSE_POSITIVE_RATE - 2 * compute_simulation_error(MAX_FALSE_POSITIVE_RATE, trial_count), 1


CASES = {
    f"clusters-{model}-{cluster_count}-{treated_count}": CoverageCase(
        partial(check_null_effect, family, cluster_count, treated_count),
        f"a null {model} effect in {treated_count} of {cluster_count} unequal clusters",
        get_accepted_range=get_accepted_range,
    )
    for model, family in FAMILIES.items()
    for cluster_count, treated_count in DESIGNS
} | {
    "clusters-control": CoverageCase(
        partial(check_null_effect, "gaussian", 20, 3, vcov="HC0"),
        "3 of 20 clusters with HC0: a control that must undercover",
        get_accepted_range=lambda trial_count: (0, get_accepted_range(trial_count)[0]),
    )
}
