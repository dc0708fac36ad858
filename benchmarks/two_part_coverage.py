"""Coverage cases for two-part and distributional models: a slope of each part, and the overall mean."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import Generator
from scipy.special import expit

import glmkit as gk
from benchmarks.trials import CoverageCase, contains_truth

ROW_COUNT = 1_000
INTERCEPT, SLOPE = 1.0, 0.5
PART_INTERCEPT, PART_SLOPE = -1.0, 0.8  # of the zero or the dispersion part
THETA, PRECISION, POWER, GUESS = 3.0, 10.0, 1.5, 0.2

type Sampler = Callable[[Generator, np.ndarray, np.ndarray], np.ndarray]  # from the two linear predictors


def _add_zeros(rng: Generator, values: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
    return values * (rng.random(len(values)) > expit(log_odds))


def _draw_inflated_counts(rng: Generator, eta: np.ndarray, part_eta: np.ndarray) -> np.ndarray:
    return _add_zeros(rng, rng.poisson(rng.gamma(THETA, np.exp(eta) / THETA)), part_eta)


def _draw_hurdle_counts(rng: Generator, eta: np.ndarray, part_eta: np.ndarray) -> np.ndarray:
    counts = np.zeros(len(eta))
    while (is_zero := counts == 0).any():
        counts[is_zero] = rng.poisson(np.exp(eta[is_zero]))
    return _add_zeros(rng, counts, part_eta)


def _draw_costs(rng: Generator, eta: np.ndarray, part_eta: np.ndarray) -> np.ndarray:
    return _add_zeros(rng, rng.gamma(THETA, np.exp(eta) / THETA), part_eta)


def _draw_proportions(rng: Generator, eta: np.ndarray, part_eta: np.ndarray) -> np.ndarray:
    return rng.beta(PRECISION * expit(eta), PRECISION * expit(-eta))


def _draw_tweedie(rng: Generator, eta: np.ndarray, part_eta: np.ndarray) -> np.ndarray:
    events = rng.poisson(np.exp((2 - POWER) * eta) / (2 - POWER))
    return rng.gamma(events * (2 - POWER) / (POWER - 1), (POWER - 1) * np.exp((POWER - 1) * eta))


def _draw_measurements(rng: Generator, eta: np.ndarray, part_eta: np.ndarray) -> np.ndarray:
    return rng.normal(eta, np.exp(part_eta / 2))


def _fit_sample(draw_response: Sampler, options: dict[str, str], rng: Generator) -> gk.Fit:
    x = rng.uniform(-2, 2, ROW_COUNT)
    y = draw_response(rng, INTERCEPT + SLOPE * x, PART_INTERCEPT + PART_SLOPE * x)
    return gk.glm("y ~ x", {"x": x, "y": y}, **options)


def _run_slope_trial(draw_response: Sampler, options: dict[str, str], part: str, rng: Generator) -> bool:
    slopes = _fit_sample(draw_response, options, rng).coefs().query("term == 'x'")
    return contains_truth(slopes.head(1), SLOPE) if part == "mean" else contains_truth(slopes.tail(1), PART_SLOPE)


def _run_mean_trial(draw_response: Sampler, options: dict[str, str], rng: Generator) -> bool:
    expected = np.exp(INTERCEPT + SLOPE) * expit(-PART_INTERCEPT - PART_SLOPE)
    return contains_truth(_fit_sample(draw_response, options, rng).predict({"x": [1.0]}), expected)


def _run_bioassay_trial(rng: Generator) -> bool:
    x = np.linspace(-10, 4, 15)
    data = {"x": x, "dead": rng.binomial(200, GUESS + (1 - GUESS) * expit(INTERCEPT + SLOPE * x))}
    fit = gk.glm("cbind(dead, 200 - dead) ~ x", data, "binomial", guess="estimate")
    return contains_truth(fit.coefs().query("term == 'x'"), SLOPE)


_INFLATED = _draw_inflated_counts, {"family": "negbin", "zero_inflation": "~ x"}
_COSTS = _draw_costs, {"family": "gamma", "link": "log", "hurdle": "~ x"}
_SLOPE_CASES = {
    "inflated-mean": (*_INFLATED, "mean"),
    "inflated-zero": (*_INFLATED, "zero"),
    "hurdle-mean": (_draw_hurdle_counts, {"family": "poisson", "hurdle": "~ x"}, "mean"),
    "beta": (_draw_proportions, {"family": "beta"}, "mean"),
    "tweedie": (_draw_tweedie, {"family": "tweedie"}, "mean"),
    "dispersion": (_draw_measurements, {"family": "gaussian", "dispersion": "~ x"}, "dispersion"),
}
CASES = {
    f"two-part-{name}": CoverageCase(
        partial(_run_slope_trial, sampler, options, part), f"a slope of the {part} part, {options['family']}"
    )
    for name, (sampler, options, part) in _SLOPE_CASES.items()
} | {
    "two-part-overall-count": CoverageCase(partial(_run_mean_trial, *_INFLATED), "the mean of zero-inflated counts"),
    "two-part-overall-cost": CoverageCase(partial(_run_mean_trial, *_COSTS), "the mean of a hurdle gamma model"),
    "two-part-guess": CoverageCase(_run_bioassay_trial, "a slope with an estimated guess rate"),
}
