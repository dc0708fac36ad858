"""Prediction intervals of two-part models, against draws from the sampling distribution of all coefficients."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import glmkit as gk

NEW_X = 2.5


def draw_linear_predictors(fit, part_count):
    """Parts × draws at `NEW_X`, for parts that each have an intercept and a slope."""
    draws = stats.qmc.MultivariateNormalQMC(fit.params, fit.cov_params(), rng=0).random(2**15)
    return (draws.reshape(-1, part_count, 2) @ [1, NEW_X]).T


def predict_limits(fit):
    return fit.predict(x=NEW_X, interval="prediction")[["conf_low", "conf_high"]].to_numpy()[0]


def test_interval_includes_the_uncertainty_of_the_dispersion():
    rng = np.random.default_rng(0)
    x = rng.normal(size=40)
    fit = gk.glm("y ~ x", pd.DataFrame({"x": x, "y": rng.normal(x, np.exp(x / 4))}), dispersion="~ x")
    mean, log_variance = draw_linear_predictors(fit, 2)
    probabilities = [stats.norm.cdf(limit, mean, np.exp(log_variance / 2)).mean() for limit in predict_limits(fit)]
    np.testing.assert_allclose(probabilities, [0.025, 0.975], atol=1e-3)


def test_interval_includes_the_uncertainty_of_three_parts():
    rng = np.random.default_rng(1)
    x = rng.normal(size=150)
    y = rng.gamma(4, np.exp(x / 3)) * (rng.logistic(size=150) > x)
    fit = gk.glm("y ~ x", pd.DataFrame({"x": x, "y": y}), "gamma", link="log", hurdle="~ x", dispersion="~ x")
    mean, zero, dispersion = draw_linear_predictors(fit, 3)
    low, high = predict_limits(fit)
    tail = special.expit(-zero) * stats.gamma.sf(high, np.exp(-dispersion), scale=np.exp(mean + dispersion))
    assert low == 0
    assert tail.mean() == pytest.approx(0.025, abs=3e-4)


def test_zero_inflated_binomial_interval_is_a_proportion_of_the_trials():
    rng = np.random.default_rng(2)
    x = rng.normal(size=200)
    successes = rng.binomial(50, special.expit(x / 3)) * (rng.logistic(size=200) > x - 1)
    table = pd.DataFrame({"x": x, "successes": successes, "failures": 50 - successes})
    fit = gk.glm("cbind(successes, failures) ~ x", table, "binomial", zero_inflation="~ x")
    mean, zero = draw_linear_predictors(fit, 2)
    tails = special.expit(-zero) * stats.binom.sf(np.arange(51)[:, None], 50, special.expit(mean))
    prediction = fit.predict(x=NEW_X, interval="prediction", weights=50)
    assert prediction["conf_high"].item() == pytest.approx(np.argmax(tails.mean(axis=1) <= 0.025) / 50)
    assert stats.kstest(fit.residuals("quantile", seed=0), "norm").pvalue > 0.05
    assert fit.simulate(50, seed=0).to_numpy().mean() == pytest.approx(fit.fittedvalues.mean(), abs=0.01)


@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("amount", {"family": "gamma", "link": "log", "weights": "w"}),
        ("cost", {"family": "tweedie"}),
        ("share", {"family": "beta", "dispersion": "~ z"}),
        ("cost", {"family": "gamma", "link": "log", "hurdle": "~ z"}),
    ],
)
def test_limits_of_many_rows_equal_those_of_a_few(response, options):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.standard_t(5, 3000), "z": rng.normal(size=3000), "w": rng.integers(1, 4, 3000)})
    mean = np.exp(1 + 0.4 * data.x)
    data = data.assign(amount=rng.gamma(2, mean), cost=rng.gamma(2 * rng.poisson(mean)), share=rng.beta(3 * mean, 9))
    fit = gk.glm(f"{response} ~ x", data, **options)
    data.loc[7, "x"] = np.nan
    many, few = (fit.predict(rows, interval="prediction").filter(like="conf") for rows in (data, data.iloc[:300]))
    np.testing.assert_allclose(many.iloc[:300], few, rtol=1e-8)
