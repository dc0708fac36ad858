"""Baseline-category logits against R's nnet::multinom and statsmodels' MNLogit."""

import numpy as np
import pandas as pd
import pytest
import r_reference as r
import statsmodels.api as sm
from numpy.testing import assert_allclose

import glmkit as gk


@pytest.mark.parametrize("name", r.list_cases("coefs", "multinomial"))
def test_results_match_r(name):
    r.assert_equals_r(r.get_cached_fit(name), name)


def test_results_match_statsmodels():
    data = r.load_table("womenlf")
    x = sm.add_constant(np.column_stack([data.hincome, data.children == "present"]))
    expected = sm.MNLogit(data.partic.cat.codes.to_numpy(), x).fit(tol=1e-12, disp=False)
    fit = gk.glm("partic ~ hincome + children", data, family="multinomial")
    assert list(fit.params.index) == ["Intercept", "hincome", "children[T.present]"]
    assert list(fit.params.columns) == ["not.work", "parttime"]
    assert_allclose(fit.params, expected.params, rtol=1e-8)
    assert_allclose(fit.bse, expected.bse, rtol=1e-8)
    assert fit.llf == pytest.approx(expected.llf, rel=1e-10)


def test_weights_and_freq_give_equal_estimates():
    r.assert_coefs(r.fit_model("multinomial", freq=None, weights="Freq"), "multinomial")


def test_text_baseline_is_first_sorted_level():
    data = r.load_table("womenlf").astype({"partic": str})
    r.assert_coefs(r.fit_model("multinomial_crossed", data=data), "multinomial_crossed")


def test_unused_level_is_not_baseline():
    data = r.load_table("womenlf")
    data["partic"] = data.partic.cat.set_categories(["absent", "fulltime", "not.work", "other", "parttime"])
    r.assert_equals_r(r.fit_model("multinomial_crossed", data=data), "multinomial_crossed")


def test_probabilities_are_independent_of_baseline():
    data = r.load_table("womenlf")
    data["partic"] = data.partic.cat.reorder_categories(["parttime", "fulltime", "not.work"])
    fit = r.fit_model("multinomial_crossed", data=data)
    assert list(fit.params.columns) == ["fulltime", "not.work"]
    r.assert_predictions(fit, "multinomial_crossed")


def test_two_level_model_equals_logistic_regression():
    fit = r.fit_model("binomial", family="multinomial")
    r.assert_same(fit.coefs().drop(columns="outcome"), r.get_cached_fit("binomial").coefs())


def test_singleton_level_matches_closed_form():
    fit = gk.glm("y ~ 1", {"y": ["a"] * 8 + ["b"] * 4 + ["c"]}, family="multinomial")
    assert_allclose(fit.params.loc["Intercept"], np.log([4 / 8, 1 / 8]))
    assert_allclose(fit.bse.loc["Intercept"], np.sqrt([1 / 8 + 1 / 4, 1 / 8 + 1]))


def test_empty_cell_gives_limiting_estimates():
    data = pd.DataFrame({"g": list("uuuvv"), "y": list("abcab"), "n": [4, 2, 6, 3, 9]})
    with pytest.warns(gk.GlmkitWarning, match="(?i)separat"):
        fit = gk.glm("y ~ g", data, family="multinomial", freq="n")
    assert_allclose(fit.params, [np.log([2 / 4, 6 / 4]), [np.log(6), -np.inf]], rtol=1e-6)
    assert_allclose(fit.bse.loc["g[T.v]"], [np.sqrt(1 / 4 + 1 / 2 + 1 / 3 + 1 / 9), np.nan], rtol=1e-6)
    assert_allclose(fit.predict({"g": ["v"]})["estimate"], [0.25, 0.75, 0], atol=1e-7)


def test_extrapolated_probabilities_sum_to_one():
    predicted = r.get_cached_fit("multinomial_crossed").predict(hincome=[-1e5, 1e5])
    assert_allclose(predicted.groupby("hincome")["estimate"].sum(), 1)


def test_limits_are_in_unit_interval():
    predicted = r.get_cached_fit("multinomial_crossed").predict(hincome=[1, 45], children=["absent", "present"])
    bounds = predicted[["conf_low", "estimate", "conf_high"]].to_numpy()
    assert (np.diff(bounds, prepend=0, append=1) > 0).all()


def test_single_level_response_raises_data_error():
    with pytest.raises(gk.DataError, match="choice"):
        gk.glm("choice ~ x", {"choice": ["a"] * 4, "x": range(4)}, family="multinomial")
