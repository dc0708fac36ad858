"""Fits with a guess or lapse rate and few trials, against an exhaustive search of steps and a grid of finite curves."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import glmkit as gk

pytestmark = pytest.mark.filterwarnings("ignore::glmkit.GlmkitWarning")

FORMULA = "cbind(k, n - k) ~ x"
# There is a finite local maximum, and the step between x = 5 and x = 6 is higher.
STEP_DATA = pd.DataFrame({"x": range(1, 8), "k": [7, 6, 7, 9, 4, 10, 10], "n": 10})


def simulate_trials(seed, guess):
    rng = np.random.default_rng(seed)
    x, n = np.linspace(-2, 2, rng.integers(4, 10)), rng.choice([3, 5, 10, 20])
    probability = guess + (0.96 - guess) * special.expit(rng.normal(0, 0.7) + rng.uniform(0.5, 3) * x)
    return pd.DataFrame({"x": x, "k": rng.binomial(n, probability), "n": n})


def search_logliks(data, guess, lapse):
    """The highest log-likelihood among a grid of finite curves, and among all steps."""
    x, k, n = data.x.to_numpy(), data.k.to_numpy(), data.n.to_numpy()
    slopes = np.geomspace(0.1, 30, 40) * [[-1], [1]]
    curves = special.expit(slopes.reshape(-1, 1, 1) * (x - np.linspace(-3, 3, 61)[:, None]))
    steps = np.array([sign * (x - threshold) for sign in (-1, 1) for threshold in x])
    finite_loglik = step_loglik = -np.inf
    for rate in [0, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3] if lapse == "estimate" else [lapse]:
        mean = guess + (1 - guess - rate) * curves
        finite_loglik = max(finite_loglik, compute_logliks(k, n, mean).max())
        mean = np.select([steps < 0, steps > 0], [guess, 1 - rate], np.clip(k / n, guess, 1 - rate))
        step_loglik = max(step_loglik, compute_logliks(k, n, mean).max())
    return finite_loglik, step_loglik


def compute_logliks(k, n, mean):
    return (special.xlogy(k, mean) + special.xlog1py(n - k, -mean) + np.log(special.comb(n, k))).sum(axis=-1)


@pytest.mark.parametrize("seed", range(15))
@pytest.mark.parametrize(("guess", "lapse"), [(0.5, 0), (0.5, 0.02), (0, 0.05), (0.25, "estimate")])
def test_fit_is_no_lower_than_brute_force_maximum(seed, guess, lapse):
    data = simulate_trials(seed, guess)
    fit = gk.glm(FORMULA, data, "binomial", guess=guess, lapse=lapse)
    finite_loglik, step_loglik = search_logliks(data, guess, lapse)
    assert fit.llf == pytest.approx(stats.binom.logpmf(data.k, data.n, fit.fittedvalues).sum())
    assert fit.llf > max(finite_loglik, step_loglik) - 1e-6
    assert fit.llf > step_loglik + 1e-9 or not np.isfinite(fit.params).all()


@pytest.mark.parametrize("seed", range(8))
def test_interaction_reaches_maximum_of_each_group(seed):
    groups = {name: simulate_trials(3 * seed + index, 0.5) for index, name in enumerate("abc")}
    data = pd.concat(groups, names=["g"]).reset_index("g")
    fit = gk.glm(f"{FORMULA} * g", data, "binomial", guess=0.5, lapse=0.02)
    assert fit.llf > sum(max(search_logliks(group, 0.5, 0.02)) for group in groups.values()) - 1e-6


@pytest.mark.parametrize("is_lazy", [False, True])
def test_step_is_reported_as_separation(is_lazy):
    with pytest.warns(gk.GlmkitWarning, match="Separation"):
        fit = gk.glm(FORMULA, dd.from_pandas(STEP_DATA, 2) if is_lazy else STEP_DATA, "binomial", guess=0.5)
    assert_array_equal(fit.params, [-np.inf, np.inf])
    assert_allclose(fit.predict(x=[5, 5.5, 6]).estimate, [0.5, np.nan, 1])


def test_step_is_found_with_frequencies_offset_missing_row_and_aliasing():
    trials = pd.concat([STEP_DATA.assign(y=1, count=STEP_DATA.k), STEP_DATA.assign(y=0, count=10 - STEP_DATA.k)])
    trials = pd.concat([trials, pd.DataFrame({"x": [np.nan], "y": 1, "count": 3})], ignore_index=True)
    fit = gk.glm("y ~ x + I(2 * x) + offset(x / 3)", trials, "binomial", guess=0.5, freq="count")
    assert fit.llf == pytest.approx(50 * np.log(0.5))


@pytest.mark.parametrize(
    ("k", "guess", "link"), [([1, 2, 2, 1, 1, 3, 3, 3], 0.25, "logit"), ([2, 1, 2, 0, 3, 3, 1, 2, 3], 0.5, "probit")]
)
def test_step_is_found_when_newton_fails_from_default_start(k, guess, link):
    data = pd.DataFrame({"x": np.linspace(-2, 2, len(k)), "k": k, "n": 3})
    fit = gk.glm(FORMULA, data, "binomial", guess=guess, lapse="estimate", link=link)
    assert fit.llf > search_logliks(data, guess, "estimate")[1] - 1e-6
    assert fit.params["x"] == np.inf


def test_step_between_close_predictor_values_is_found():
    data = pd.DataFrame({"x": [0, 1, 2, 3, 4, 5, 5.001, 6], "k": [0, 1, 0, 1, 1, 0, 1, 1], "n": 1})
    fit = gk.glm(FORMULA, data, "binomial", guess=0.5)
    assert fit.llf == pytest.approx(6 * np.log(0.5))


def test_step_with_estimated_lapse_rate_of_zero_is_found():
    rng = np.random.default_rng(238)
    x = np.sort(rng.uniform(-2, 2, rng.integers(20, 60)))
    k = np.where(np.isin(np.arange(len(x)), [0, 1, 2, 3, 4, 10, 13]), 0, 1)
    fit = gk.glm(
        FORMULA, pd.DataFrame({"x": x, "k": k, "n": 1}), "binomial", guess=0.5, lapse="estimate", link="cloglog"
    )
    assert fit.llf == pytest.approx(14 * np.log(0.5))
