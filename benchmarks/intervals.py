"""One trial for each kind of interval: simulate data, fit them, and return whether it contains the true value."""

from itertools import combinations

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit, logit

import glmkit as gk
from benchmarks.trials import CoverageCase, contains_truth, get_control_range

INTERCEPT, SLOPE = -0.4, 0.8
GROUP_EFFECTS = {"a": 0.0, "b": 0.5, "c": -0.3, "d": 0.2}
NEW_DATA = {"x": [1.0]}
NEW_ETA = INTERCEPT + SLOPE * NEW_DATA["x"][0]


def _contains_slope(coefs: pd.DataFrame) -> bool:
    return contains_truth(coefs[coefs["term"] == "x"], SLOPE)


def _simulate_predictor(rng: Generator, row_count: int) -> tuple[np.ndarray, np.ndarray]:
    x = rng.uniform(-2, 2, row_count)
    return x, INTERCEPT + SLOPE * x


def _fit_logistic(rng: Generator, row_count: int = 300):
    x, eta = _simulate_predictor(rng, row_count)
    return gk.glm("y ~ x", {"x": x, "y": rng.binomial(1, expit(eta))}, "binomial")


def _fit_gaussian(rng: Generator, row_count: int):
    x, eta = _simulate_predictor(rng, row_count)
    return gk.glm("y ~ x", {"x": x, "y": rng.normal(eta)})


def _fit_unbalanced_counts(rng: Generator):
    """Fit Poisson counts in four groups, crossed unevenly with two blocks whose effects cancel."""
    group = np.repeat(list(GROUP_EFFECTS), [20, 30, 40, 60])
    second_block = rng.random(len(group)) < np.where(group == "b", 0.8, 0.3)
    eta = 1.5 + pd.Series(GROUP_EFFECTS)[group].to_numpy() + np.where(second_block, 0.3, -0.3)
    data = {"group": group, "block": np.where(second_block, "v", "u"), "y": rng.poisson(np.exp(eta))}
    return gk.glm("y ~ group + block", data, "poisson")


def _simulate_clusters(rng: Generator) -> dict[str, np.ndarray]:
    cluster = np.repeat(np.arange(150), 6)
    x = rng.uniform(-2, 2, 150)[cluster]
    return {"x": x, "id": cluster, "y": rng.normal(INTERCEPT + SLOPE * x + rng.normal(size=150)[cluster])}


def check_wald(rng: Generator) -> bool:
    return _contains_slope(_fit_logistic(rng).coefs())


def check_wald_t(rng: Generator) -> bool:
    return _contains_slope(_fit_gaussian(rng, 8).coefs())


def check_profile(rng: Generator) -> bool:
    return _contains_slope(_fit_logistic(rng, 100).coefs(ci="profile"))


def check_bootstrap(rng: Generator) -> bool:
    return _contains_slope(_fit_gaussian(rng, 150).coefs(ci="bootstrap", n=300, seed=int(rng.integers(2**31))))


def check_robust(rng: Generator) -> bool:
    x, eta = _simulate_predictor(rng, 200)
    return _contains_slope(gk.glm("y ~ x", {"x": x, "y": rng.normal(eta, 0.2 + x**2)}, vcov="HC3").coefs())


def check_clustered(rng: Generator) -> bool:
    return _contains_slope(gk.glm("y ~ x", _simulate_clusters(rng), cluster="id").coefs())


def check_clusters_ignored(rng: Generator) -> bool:
    return _contains_slope(gk.glm("y ~ x", _simulate_clusters(rng)).coefs())


def check_confidence_band(rng: Generator) -> bool:
    return contains_truth(_fit_logistic(rng).predict(NEW_DATA), expit(NEW_ETA))


def check_prediction_band(rng: Generator) -> bool:
    return contains_truth(_fit_gaussian(rng, 15).predict(NEW_DATA, interval="prediction"), rng.normal(NEW_ETA))


def check_gamma_prediction_band(rng: Generator) -> bool:
    x, eta = _simulate_predictor(rng, 200)
    fit = gk.glm("y ~ x", {"x": x, "y": rng.gamma(4, np.exp(eta) / 4)}, "gamma", link="log")
    return contains_truth(fit.predict(NEW_DATA, interval="prediction"), rng.gamma(4, np.exp(NEW_ETA) / 4))


def check_means(rng: Generator) -> bool:
    table = _fit_unbalanced_counts(rng).means("group")
    return contains_truth(table[table["group"] == "b"], np.exp(1.5 + GROUP_EFFECTS["b"]))


def check_contrasts(rng: Generator) -> bool:
    truth = {f"{a} - {b}": GROUP_EFFECTS[a] - GROUP_EFFECTS[b] for a, b in combinations(GROUP_EFFECTS, 2)}
    table = _fit_unbalanced_counts(rng).contrasts("group").set_index("contrast")
    return contains_truth(table.loc[list(truth)], list(truth.values()))


def check_slopes(rng: Generator) -> bool:
    x, eta = _simulate_predictor(rng, 300)
    p = expit(eta)
    fit = gk.glm("y ~ x", {"x": x, "y": rng.binomial(1, p)}, "binomial")
    return contains_truth(fit.slopes("x"), np.mean(SLOPE * p * (1 - p)))


def check_threshold(rng: Generator) -> bool:
    return contains_truth(_fit_logistic(rng).threshold("x", p=0.6), (logit(0.6) - INTERCEPT) / SLOPE)


def check_derive(rng: Generator) -> bool:
    return contains_truth(_fit_logistic(rng, 600).derive(lambda b: -b["Intercept"] / b["x"]), -INTERCEPT / SLOPE)


def check_ordinal(rng: Generator) -> bool:
    x, eta = _simulate_predictor(rng, 300)
    cuts = np.array([-1.0, 1.0])
    y = pd.Categorical.from_codes(np.searchsorted(cuts, rng.logistic(eta)), ["low", "mid", "high"], ordered=True)
    table = gk.glm("y ~ x", pd.DataFrame({"x": x, "y": y}), "ordinal").predict(NEW_DATA)
    return contains_truth(table[table["outcome"] == "mid"], np.diff(expit(cuts - NEW_ETA)).item())


def check_negbin(rng: Generator) -> bool:
    x, eta = _simulate_predictor(rng, 300)
    y = rng.poisson(rng.gamma(2, np.exp(eta + 1.5) / 2))
    return _contains_slope(gk.glm("y ~ x", {"x": x, "y": y}, "negbin").coefs())


CASES = {
    "wald": CoverageCase(check_wald, "a logistic slope"),
    "wald-t": CoverageCase(check_wald_t, "a Gaussian slope from 8 rows"),
    "profile": CoverageCase(check_profile, "a logistic slope from 100 rows", 500),
    "bootstrap": CoverageCase(check_bootstrap, "a Gaussian slope, 300 resample_count", 300),
    "robust": CoverageCase(check_robust, "HC3, with unequal variances"),
    "clustered": CoverageCase(check_clustered, "150 clusters of 6 rows"),
    "clusters-ignored": CoverageCase(
        check_clusters_ignored,
        "the same data with model-based errors: a control that must undercover",
        300,
        get_control_range,
    ),
    "confidence-band": CoverageCase(check_confidence_band, "a logistic probability"),
    "prediction-band": CoverageCase(check_prediction_band, "a new Gaussian observation, from 15 rows"),
    "gamma-prediction-band": CoverageCase(check_gamma_prediction_band, "a new gamma observation", 500),
    "means": CoverageCase(check_means, "a Poisson marginal mean, unbalanced"),
    "contrasts": CoverageCase(check_contrasts, "all six Tukey intervals at once", 500),
    "slopes": CoverageCase(check_slopes, "a logistic average marginal effect"),
    "threshold": CoverageCase(check_threshold, "the x at which p is 0.6"),
    "derive": CoverageCase(check_derive, "a ratio of coefficients"),
    "ordinal": CoverageCase(check_ordinal, "the middle outcome's probability", 500),
    "negbin": CoverageCase(check_negbin, "a slope, with theta estimated", 500),
}
