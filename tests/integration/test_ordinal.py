"""Cumulative-link models against R's ordinal::clm."""

import numpy as np
import pandas as pd
import pytest
import r_reference as r
from numpy.testing import assert_allclose
from scipy.special import expit, logit

import glmkit as gk


@pytest.mark.parametrize("name", r.list_cases("coefs", "ordinal"))
def test_results_match_r(name):
    r.assert_equals_r(r.get_cached_fit(name), name)


def test_params_list_slopes_before_named_cut_points():
    fit = r.get_cached_fit("ordinal")
    assert list(fit.params.index[-2:]) == ["Low|Medium", "Medium|High"]
    assert_allclose(fit.params.iloc[-2:], [-0.4961, 0.6907], atol=5e-5)
    assert "Intercept" not in fit.params
    assert "Low|Medium" in repr(fit)


def test_weights_and_freq_give_equal_estimates():
    fit = r.fit_model("ordinal", freq=None, weights="Freq")
    r.assert_coefs(fit, "ordinal")
    assert fit.deviance == pytest.approx(r.get_record("stats", "ordinal")["deviance"])


def test_repeated_rows_equal_frequencies():
    r.assert_equals_r(r.fit_model("ordinal", data=r.repeat_rows(r.load_table("housing"), "Freq"), freq=None), "ordinal")


def test_predictions_sum_to_one_over_ordered_outcomes():
    predicted = r.get_cached_fit("ordinal").predict(Infl=["Low", "High"])
    for _, rows in predicted.groupby("Infl", observed=True):
        assert list(rows["outcome"]) == ["Low", "Medium", "High"]
        assert rows["estimate"].sum() == pytest.approx(1)
    assert len(predicted) == 6


def test_singleton_level_limits_are_in_unit_interval():
    predicted = r.get_cached_fit("ordinal_numbers").predict(age=[14, 45, 90])
    bounds = predicted[["conf_low", "estimate", "conf_high"]].to_numpy()
    assert (np.diff(bounds, prepend=0, append=1) > 0).all()


@pytest.mark.parametrize("index", [0, 2, 3])
def test_unused_response_level_has_no_cut_point(index):
    data = r.load_table("housing")
    levels = ["Low", "Medium", "High"]
    levels.insert(index, "Unused")
    r.assert_coefs(r.fit_model("ordinal", data=data.assign(Sat=data.Sat.cat.set_categories(levels))), "ordinal")


def test_zero_frequency_level_is_unused():
    data = r.load_table("housing")
    zero_frequency_fit = r.fit_model("ordinal", data=data.assign(Freq=data.Freq.where(data.Sat != "Medium", 0)))
    r.assert_same(zero_frequency_fit.coefs(), r.fit_model("ordinal", data=data[data.Sat != "Medium"]).coefs())


def test_null_model_cut_points_equal_cumulative_logits():
    fit = gk.glm("y ~ 1", {"y": [2] * 3 + [10] * 5 + [9] * 2}, family="ordinal")
    assert list(fit.params.index) == ["2|9", "9|10"]
    assert_allclose(fit.params, logit([0.3, 0.5]), atol=1e-9)


def test_two_level_model_equals_logistic_regression():
    logistic = r.get_cached_fit("binomial")
    ordinal = r.fit_model("binomial", family="ordinal")
    assert_allclose(ordinal.params, [*logistic.params.iloc[1:], -logistic.params.iloc[0]], rtol=1e-7)
    assert ordinal.deviance == pytest.approx(logistic.deviance)


@pytest.mark.parametrize("dtype", [str, object, pd.CategoricalDtype(["High", "Low", "Medium"])])
def test_unordered_response_raises_data_error(dtype):
    data = r.load_table("housing").astype({"Sat": str}).astype({"Sat": dtype})
    with pytest.raises(gk.DataError, match="(?s)Sat.*ordered"):
        r.fit_model("ordinal", data=data)


@pytest.mark.parametrize("score", [[1, 2.5, 3, 1, 2.5, 3], [2] * 6], ids=["fractions", "one level"])
def test_fractional_or_constant_response_raises_data_error(score):
    with pytest.raises(gk.DataError, match="score"):
        gk.glm("score ~ x", {"score": score, "x": range(6)}, family="ordinal")


def test_quasi_complete_separation_gives_limiting_estimates():
    data = pd.DataFrame({"g": ["a"] * 10 + ["b"] * 4, "y": [1] * 2 + [2] * 5 + [3] * 7})
    with pytest.warns(gk.GlmkitWarning, match="(?i)separat"):
        fit = gk.glm("y ~ g", data, family="ordinal")
    assert fit.params["g[T.b]"] == np.inf
    assert np.isnan(fit.bse["g[T.b]"])
    assert_allclose(expit(fit.params.iloc[1:]), [0.2, 0.7], rtol=1e-6)
    assert_allclose(fit.predict({"g": ["b"]})["estimate"], [0, 0, 1], atol=1e-9)


def test_complete_separation_has_zero_deviance():
    with pytest.warns(gk.GlmkitWarning, match="(?i)separat"):
        fit = gk.glm("y ~ x", {"x": range(1, 10), "y": np.repeat([1, 2, 3], 3)}, family="ordinal")
    assert fit.params["x"] == np.inf
    assert fit.deviance == pytest.approx(0, abs=1e-6)


def test_aliased_coefficient_is_nan():
    fit = r.fit_model("ordinal_numbers", formula="ftv ~ age + race + smoke + I(2 * age + 1)")
    coefs = fit.coefs()
    assert list(coefs.index[coefs["estimate"].isna()]) == [4]
    r.assert_table(coefs.drop(4), r.get_record("coefs", "ordinal_numbers"))
