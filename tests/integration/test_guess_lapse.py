"""Guess and lapse rates against the links of R's psyphy."""

import numpy as np
import pandas as pd
import pytest
import r_reference as r
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import glmkit as gk


@pytest.mark.parametrize("name", ["guess", "guess_probit", "guess_cloglog", *r.list_cases("coefs", "lapse")])
def test_fit_equals_r(name):
    r.assert_equals_r(r.get_cached_fit(name), name)


def test_single_trials_need_no_starting_values(psychophysics):
    r.assert_equals_r(r.fit_model("guess_trials", data=psychophysics), "guess_trials", psychophysics)


def test_predictions_are_bounded_by_guess_and_lapse_rates():
    predicted = r.get_cached_fit("guess_probit").predict(Contr=[1e-9, 1e9])
    assert_allclose(predicted[["conf_low", "estimate", "conf_high"]], [[0.25] * 3, [0.98] * 3], atol=1e-9)


def test_zero_rates_equal_binomial_fit():
    r.assert_same(r.fit_model("binomial", guess=0, lapse=0).coefs(), r.get_cached_fit("binomial").coefs())


@pytest.mark.parametrize("name", ["guess", "lapse"])
def test_frequencies_equal_two_column_response(name):
    trials = r.load_table("ecc2").melt(["Contr", "task", "Size"], ["Correct", "Incorrect"], value_name="n")
    formula = "hit ~" + r.get_record("model", name)["formula"].split("~")[1]
    fit = r.fit_model(name, formula=formula, data=trials.assign(hit=trials.variable == "Correct"), freq="n")
    r.assert_coefs(fit, name)


@pytest.mark.parametrize("guess", [None, 0.5])
def test_estimated_lapse_maximises_the_likelihood(guess):
    x = np.linspace(-4, 6, 11)

    def compute_probability(intercept, slope, lapse):
        return (guess or 0) + (1 - (guess or 0) - lapse) * special.expit(intercept + slope * x)

    hits = np.random.default_rng(2).binomial(300, compute_probability(0.5, 1.5, 0.08))
    best = optimize.minimize(
        lambda b: -stats.binom.logpmf(hits, 300, compute_probability(*b)).sum(),
        [0.5, 1.5, 0.08],
        method="Nelder-Mead",
        options={"xatol": 1e-8, "fatol": 1e-10},
    )
    data = pd.DataFrame({"x": x, "hits": hits})
    fit = gk.glm("cbind(hits, 300 - hits) ~ x", data, family="binomial", guess=guess, lapse="estimate")
    assert_allclose([*fit.params, fit.stats["lapse"]], best.x, rtol=1e-5)
    assert fit.llf == pytest.approx(-best.fun)
    assert "lapse" in repr(fit).lower()


def test_estimated_lapse_rate_increases_standard_errors():
    estimated = r.get_cached_fit("lapse")
    fixed = r.fit_model("lapse", lapse=estimated.stats["lapse"])
    assert_allclose(fixed.params, estimated.params, rtol=1e-6)
    assert (estimated.bse > fixed.bse).all()


@pytest.mark.filterwarnings("ignore::glmkit.GlmkitWarning")
def test_lapse_estimate_of_zero_equals_fit_without_lapse():
    # In R this model's deviance rises with the lapse rate from zero onwards.
    fit = r.fit_model("guess", lapse="estimate")
    assert fit.stats["lapse"] == 0
    assert_allclose(fit.params, r.get_record("coefs", "guess")["estimate"], rtol=1e-6)
    assert np.isfinite(fit.bse).all()


@pytest.mark.parametrize(("hits", "limit"), [(20, np.inf), (3, -np.inf)], ids=["perfect", "below chance"])
def test_group_outside_mean_range_diverges(hits, limit):
    data = {"g": ["a", "b"], "hits": [14, hits]}
    with pytest.warns(gk.GlmkitWarning):
        fit = gk.glm("cbind(hits, 20 - hits) ~ g", data, family="binomial", guess=0.25)
    assert_allclose(fit.params, [special.logit((0.7 - 0.25) / 0.75), limit], rtol=1e-6)


@pytest.mark.parametrize(
    "rates", [{"guess": -0.1}, {"guess": 4}, {"lapse": -0.1}, {"lapse": "auto"}, {"guess": 0.5, "lapse": 0.5}], ids=str
)
def test_invalid_rates_raise_error(rates):
    with pytest.raises(gk.GlmkitError, match="guess|lapse"):
        r.fit_model("binomial", **rates)


def test_rates_require_binomial_family():
    with pytest.raises(gk.GlmkitError, match="binomial"):
        r.fit_model("poisson", guess=0.25)
