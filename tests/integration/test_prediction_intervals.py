"""Prediction intervals against closed forms, numerical integration and simulated coverage."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import glmkit as gk

LIMITS = ["conf_low", "conf_high"]
# The inverse link, the intercept and slope, and the response's distribution given its mean.
MODELS = {
    ("poisson", "log"): (np.exp, 2, 0.5, stats.poisson),
    ("poisson", "sqrt"): (np.square, 3, 1, stats.poisson),
    ("negbin", "log"): (np.exp, 2, 0.4, lambda mean: stats.nbinom(4, 4 / (4 + mean))),
    ("binomial", "logit"): (special.expit, -1, 0.2, lambda mean: stats.binom(30, mean)),
    ("gamma", "log"): (np.exp, 1, 0.5, lambda mean: stats.gamma(2, scale=mean / 2)),
    ("gamma", "inverse"): (np.reciprocal, 1, 0.5, lambda mean: stats.gamma(10, scale=mean / 10)),
    ("inverse_gaussian", "log"): (np.exp, 0, 0.2, lambda mean: stats.invgauss(mean / 10, scale=10)),
    ("gaussian", "log"): (np.exp, 2, 0.3, stats.norm),
}


def simulate_fit(family, link, rng, row_count=40):
    inverse_link, intercept, slope, distribution = MODELS[family, link]
    x = rng.uniform(0, 1, row_count)
    y = distribution(inverse_link(intercept + slope * x)).rvs(random_state=rng)
    response = "cbind(y, 30 - y)" if family == "binomial" else "y"
    return gk.glm(f"{response} ~ x", {"x": x, "y": y}, family, link=link, engine="blocks")


def test_count_interval_includes_error_of_mean():
    fit = gk.glm("count ~ offset(log(exposure))", {"count": [3, 5, 4, 6, 2], "exposure": [1] * 5}, "poisson")
    limits = fit.predict(exposure=1000, interval="prediction")[LIMITS].iloc[0]
    # The mean is lognormal with variance 1 / 20, and the Poisson noise adds little to that.
    assert_allclose(limits, 4000 * np.exp(np.array([-1.96, 1.96]) / np.sqrt(20)), rtol=0.005)


@pytest.mark.parametrize(("family", "link"), [("poisson", "log"), ("poisson", "sqrt"), ("binomial", "logit")])
@pytest.mark.parametrize("level", [0.5, 0.95, 0.999])
def test_count_limits_are_quantiles_of_mixture(family, link, level):
    inverse_link, _, _, distribution = MODELS[family, link]
    fit, x = simulate_fit(family, link, np.random.default_rng(0)), [0.5, 1, 2, 4, 8]
    eta = fit.predict(x=x, scale="link")
    nodes = np.linspace(-6, 6, 20_001)[:, None]
    etas = eta.estimate.to_numpy() + nodes * eta.std_error.to_numpy()
    mixture = distribution(inverse_link(etas.clip(0) if link == "sqrt" else etas))
    counts = fit.predict(x=x, interval="prediction", level=level)[LIMITS] * (30 if family == "binomial" else 1)
    for name, probability in zip(LIMITS, [(1 - level) / 2, (1 + level) / 2]):
        below, through = (
            np.average(mixture.cdf(np.rint(counts[name].to_numpy()) - step), 0, stats.norm.pdf(nodes[:, 0]))
            for step in (1, 0)
        )
        tolerance = 0.002 * (1 - level)
        assert (below < probability + tolerance).all() and (through > probability - tolerance).all()


@pytest.mark.parametrize("x", [0.5, 3, 10, 40])
def test_gaussian_log_link_limits_are_quantiles_of_mixture(x):
    fit = simulate_fit("gaussian", "log", np.random.default_rng(0))
    eta, nodes = fit.predict(x=x, scale="link").iloc[0], np.linspace(-7, 7, 100_001)
    means, density = np.exp(eta.estimate + nodes * eta.std_error), stats.norm.pdf(nodes)
    tail = stats.norm.cdf(stats.t.ppf(0.025, fit.df_resid))

    def compute_excess(value, probability):
        return np.average(special.ndtr((value - means) / fit.stats["dispersion"] ** 0.5), weights=density) - probability

    expected = [optimize.brentq(compute_excess, -10, means.max() + 10, (p,), rtol=1e-7) for p in (tail, 1 - tail)]
    assert_allclose(fit.predict(x=x, interval="prediction")[LIMITS].iloc[0], expected, rtol=5e-3)


@pytest.mark.parametrize(("family", "link"), MODELS)
def test_coverage_far_outside_data(family, link):
    inverse_link, intercept, slope, distribution = MODELS[family, link]
    rng, x = np.random.default_rng(1), np.array([3.0, 6.0])
    fits = [simulate_fit(family, link, rng) for _ in range(40)]
    low, high = np.array([fit.predict({"x": x}, interval="prediction")[LIMITS] for fit in fits]).transpose(2, 0, 1)
    if family == "binomial":
        low, high = np.rint(30 * low), np.rint(30 * high)
    truth = distribution(inverse_link(intercept + slope * x))
    coverage = (truth.cdf(high) - truth.cdf(low - 1e-9)).mean(axis=1)
    assert coverage.mean() + 2 * stats.sem(coverage) >= 0.93


def test_unbounded_mean_gives_unbounded_limit():
    fit = gk.glm("y ~ x", {"x": [1, 2, 3, 4, 5, 6], "y": [2, 3, 7, 6, 11, 10]}, "gamma")
    limits = fit.predict(x=7, interval="prediction").iloc[0]
    assert 0 < limits.conf_low < limits.estimate and limits.conf_high == np.inf


def test_estimated_lapse_widens_interval():
    x = np.arange(-4.0, 5)
    data = {"x": x, "k": np.rint(200 * (0.5 + 0.45 * special.expit(2 * x)))}
    fit = gk.glm("cbind(k, 200 - k) ~ x", data, "binomial", guess=0.5, lapse="estimate")
    many_trials = fit.predict(x=[0, 9], interval="prediction", weights=10**7)
    assert_allclose(many_trials[LIMITS], fit.predict(x=[0, 9])[LIMITS], atol=2e-4)


def test_weighted_limits_equal_statsmodels(sample):
    fit, new = gk.glm("y ~ x", sample, weights="w"), pd.DataFrame({"x": [0, 3, 7], "w": [0.1, 1, 4]})
    reference = sm.WLS(sample.y, sm.add_constant(sample.x), sample.w).fit()
    expected = reference.get_prediction(sm.add_constant(new.x), weights=new.w).conf_int(obs=True)
    for data, weights in [(new, None), (new[["x"]], [0.1, 1, 4]), (new.rename(columns={"w": "v"}), "v")]:
        assert_allclose(fit.predict(data, interval="prediction", weights=weights)[LIMITS], expected)
    assert_allclose(fit.predict(x=7, interval="prediction", weights=4)[LIMITS], expected[2:])
    partitioned = dd.from_pandas(new.rename(columns={"w": "v"}), 2)
    assert_allclose(fit.predict(partitioned, interval="prediction", weights="v").compute()[LIMITS], expected)
    expected = reference.get_prediction().conf_int(obs=True)
    assert_allclose(fit.predict(interval="prediction")[LIMITS], expected)
    partitioned = dd.from_pandas(sample.assign(v=sample.w), 2)
    lazy_fit = gk.glm("y ~ x", partitioned, weights="w")
    for weights in (None, "v", partitioned.v):
        assert_allclose(lazy_fit.predict(interval="prediction", weights=weights).compute()[LIMITS], expected)


@pytest.mark.parametrize("family", ["gaussian", "gamma", "inverse_gaussian"])
def test_scale_of_weights_does_not_change_limits(sample, family):
    first, second = (
        gk.glm("y ~ x", data, family, link="log", weights="w").predict(data[:5], interval="prediction")
        for data in (sample, sample.assign(w=100 * sample.w))
    )
    assert_allclose(first[LIMITS], second[LIMITS], rtol=1e-5)


@pytest.mark.parametrize("is_array", [False, True])
def test_weighted_fit_requires_new_weights(sample, is_array):
    fit = gk.glm("y ~ x", sample, weights=sample.w.to_numpy() if is_array else "w")
    with pytest.raises(gk.DataError, match="weights="):
        fit.predict({"x": [11]}, interval="prediction")


def test_binomial_interval_uses_new_trials(sample):
    fit = gk.glm("cbind(s, n - s) ~ x", sample, "binomial")
    expected = fit.predict({"x": [2]}, interval="prediction", weights=40)
    assert 0 < expected.conf_low.item() < expected.conf_high.item() < 1
    pd.testing.assert_frame_equal(fit.predict({"x": [2], "n": [40]}, interval="prediction"), expected)
    with pytest.raises(gk.DataError, match="trials"):
        fit.predict({"x": [2]}, interval="prediction")


@pytest.mark.parametrize("weights", [0, -1, np.inf, [1, -1], [1, 2, 3], "absent"], ids=str)
def test_invalid_weights_raise_data_error(sample, weights):
    with pytest.raises(gk.DataError, match="weights"):
        gk.glm("y ~ x", sample, weights="w").predict({"x": [1, 2]}, interval="prediction", weights=weights)


@pytest.mark.parametrize("family", ["gaussian", "gamma"])
def test_missing_weight_gives_nan_limits(sample, family):
    fit = gk.glm("y ~ x", sample, family, weights="w")
    table = fit.predict({"x": [1, 2], "w": [np.nan, 1]}, interval="prediction")
    assert table[["estimate", *LIMITS]].isna().to_numpy().tolist() == [[False, True, True], [False] * 3]


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_clustered_prediction_has_satterthwaite_df(sample, family):
    fit, x = gk.glm("count ~ x", sample, family, cluster="n"), np.r_[0.0, 3.0, np.linspace(1, 5, 130_000)]
    table = fit.predict({"x": x}, scale="link")
    for index in (0, 1, len(x) - 1):
        intercept = gk.glm("count ~ x", sample.assign(x=sample.x - x[index]), family, cluster="n").coefs().iloc[0]
        columns = ["estimate", "std_error", "df", *LIMITS]
        assert_allclose(table[columns].iloc[index], intercept[columns].astype(float), rtol=1e-6)
    confidence, prediction = (fit.predict(x=[3, 9], interval=kind) for kind in ("confidence", "prediction"))
    assert (prediction.conf_low < confidence.conf_low).all() and (prediction.conf_high > confidence.conf_high).all()
    assert "df" not in fit.update(vcov="HC0").predict(x=1)


@pytest.mark.parametrize("interval", ["confidence", "prediction"])
def test_statsmodels_power_link_equals_named_link(sample, interval):
    power, named = (
        gk.glm("count ~ z", sample, "poisson", link=link).predict(z=[0, 3, 30], interval=interval)
        for link in (sm.families.links.Power(0.5), "sqrt")
    )
    pd.testing.assert_frame_equal(power, named)
