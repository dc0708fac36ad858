"""Profile, prediction and bootstrap intervals."""

import numpy as np
import pandas as pd
import pytest
import r_reference as r
from numpy.testing import assert_allclose
from scipy import optimize, stats

import glmkit as gk

LIMITS = list(r.LIMIT_COLUMNS)


@pytest.mark.parametrize("case", r.list_cases("profile"))
def test_profile_equals_r(case):
    name, level = case.split("/")
    expected = pd.DataFrame(r.get_record("profile", case)).set_index("term")
    table = r.get_cached_fit(name).coefs(ci="profile", level=float(level)).set_index("term").loc[expected.index]
    # R interpolates along the profile, which is good to a small fraction of a standard error.
    assert_allclose((table[LIMITS] - expected[LIMITS]).div(table["std_error"], axis=0), 0, atol=2e-4)


def test_exp_transforms_only_estimate_and_limits():
    table = r.get_cached_fit("binomial").coefs(ci="profile")
    table[["estimate", *LIMITS]] = np.exp(table[["estimate", *LIMITS]])
    r.assert_same(r.get_cached_fit("binomial").coefs(ci="profile", exp=True), table)


def test_two_level_multinomial_profile_equals_logistic():
    table = r.fit_model("binomial", family="multinomial").coefs(ci="profile")
    r.assert_table(table, r.get_record("profile", "binomial", 0.95), atol=2e-4)


def test_profiles_with_frequencies_equal_repeated_rows():
    expanded = r.fit_model("binomial", data=r.repeat_rows(r.load_table("birthwt"), "w"))
    r.assert_same(r.fit_model("binomial", freq="w").coefs(ci="profile"), expanded.coefs(ci="profile"), 1e-5)


def test_infinite_coefficient_has_one_finite_limit():
    with pytest.warns(gk.GlmkitWarning):
        table = gk.glm("y ~ 0 + g", {"g": list("aabb"), "y": [2, 4, 0, 0]}, family="poisson").coefs(ci="profile")
    # Two zero counts with mean m have a deviance of 4m.
    assert_allclose(table[LIMITS].iloc[1], [-np.inf, np.log(stats.chi2.ppf(0.95, 1) / 4)], atol=1e-4)


def test_profile_solves_likelihood_ratio_equation():
    def compute_excess_deviance(rate):
        return 2 * (3 * np.log(3 / rate) - 3 + rate) - stats.chi2.ppf(0.95, 1)

    table = gk.glm("y ~ 1", {"y": [1, 0, 2]}, family="poisson").coefs(ci="profile", exp=True)
    expected = [optimize.brentq(compute_excess_deviance, *bracket) / 3 for bracket in [(0.01, 3), (3, 30)]]
    assert_allclose(table[LIMITS].iloc[0], expected, rtol=1e-5)


@pytest.mark.parametrize("case", r.list_cases("prediction"))
def test_gaussian_prediction_interval_equals_r(case):
    name, level = case.split("/")
    r.assert_rows(
        r.get_cached_fit(name).predict(interval="prediction", level=float(level)), r.get_record("prediction", case)
    )


def test_prediction_interval_back_transforms_to_original_scale():
    fit = gk.glm("log(dist) ~ speed", r.load_table("cars"))
    logged = fit.predict(speed=[10, 20], interval="prediction")
    original = fit.predict(speed=[10, 20], interval="prediction", scale="original")
    assert_allclose(original[LIMITS], np.exp(logged[LIMITS]))


RESPONSE_SAMPLERS = {
    "poisson": lambda rng, mean: rng.poisson(mean),
    "negbin": lambda rng, mean: rng.negative_binomial(3, 3 / (3 + mean)),
    "gamma": lambda rng, mean: rng.gamma(2, mean / 2),
    "inverse_gaussian": lambda rng, mean: rng.wald(mean, 200),
}


@pytest.mark.parametrize("family", RESPONSE_SAMPLERS)
def test_prediction_intervals_cover_new_observations(family):
    rng = np.random.default_rng(3)
    x = rng.uniform(0, 1, 4000)
    data = pd.DataFrame({"x": x, "y": RESPONSE_SAMPLERS[family](rng, np.exp(4 + x))})
    fit = gk.glm("y ~ x", data[:2000], family=family, link="log")
    new = data[2000:]
    intervals = fit.predict(new, interval="prediction", level=0.9)
    assert (intervals["conf_low"] >= 0).all()
    assert (new["y"] < intervals["conf_low"]).mean() == pytest.approx(0.05, abs=0.02)
    assert (new["y"] > intervals["conf_high"]).mean() == pytest.approx(0.05, abs=0.02)


@pytest.mark.parametrize("name", ["ordinal", "multinomial"])
def test_categorical_prediction_interval_raises_error(name):
    with pytest.raises(gk.GlmkitError, match="(?i)prediction"):
        r.get_cached_fit(name).predict(interval="prediction")


@pytest.mark.parametrize("name", ["gaussian_line", "ordinal", "multinomial"])
def test_bootstrap_intervals_approximate_robust_intervals(name):
    robust = r.get_cached_fit(name, "HC0").coefs(level=0.8)
    table = r.get_cached_fit(name).coefs(ci="bootstrap", n=300, seed=1, level=0.8)
    assert_allclose(table["estimate"], robust["estimate"])
    assert_allclose((table[LIMITS] - robust[LIMITS]).div(robust["std_error"], axis=0), 0, atol=0.45)


def test_seed_determines_bootstrap_intervals():
    first, repeated, other = (
        r.get_cached_fit("gaussian_line").coefs(ci="bootstrap", n=50, seed=seed) for seed in (1, 1, 2)
    )
    assert first.equals(repeated)
    assert not first.equals(other)


@pytest.mark.parametrize("options", [{"ci": "exact"}, {"level": 95}, {"level": 0}], ids=str)
def test_invalid_interval_option_raises_error(options):
    with pytest.raises(gk.GlmkitError, match=next(iter(options))):
        r.get_cached_fit("binomial").coefs(**options)


def test_profile_of_many_rows_equals_profile_of_frequencies():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.integers(5, size=100_000), "rare": np.arange(100_000) < 40})
    data["y"] = rng.poisson(np.exp(0.2 * data.x - 2))
    fits = [gk.glm("y ~ x + rare", data, "poisson")]
    fits.append(fits[0].update(data=data.value_counts().reset_index(), freq="count"))
    expanded, with_frequencies = (fit.coefs(ci="profile") for fit in fits)
    assert_allclose(
        (expanded[LIMITS] - with_frequencies[LIMITS]).div(with_frequencies["std_error"], axis=0), 0, atol=1e-4
    )
