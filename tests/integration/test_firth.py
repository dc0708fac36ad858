"""Mean bias reduction against R's brglm2."""

import numpy as np
import pytest
import r_reference as r
from numpy.testing import assert_allclose

import glmkit as gk


@pytest.mark.parametrize("name", r.list_cases("coefs", "firth"))
def test_fit_equals_r(name):
    r.assert_equals_r(r.get_cached_fit(name), name)


@pytest.mark.filterwarnings("error::glmkit.GlmkitWarning")
def test_complete_separation_has_finite_estimates():
    fit = gk.glm("y ~ x", {"x": range(1, 7), "y": [0, 0, 0, 1, 1, 1]}, family="binomial", method="firth")
    assert_allclose(fit.params, [-3.95119, 1.12891], atol=1e-5)
    assert_allclose(fit.bse, [3.18703, 0.85491], atol=1e-5)
    assert "firth" in repr(fit).lower()


def test_saturated_binomial_fit_adds_half_to_each_cell():
    data = {"g": ["a", "b", "c"], "s": [0, 3, 7], "f": [5, 4, 0]}
    fit = gk.glm("cbind(s, f) ~ 0 + g", data, family="binomial", method="firth")
    assert_allclose(fit.params, np.log([0.5 / 5.5, 3.5 / 4.5, 7.5 / 0.5]), rtol=1e-7)


def test_saturated_poisson_fit_adds_half_to_each_total():
    data = {"g": list("aabbcc"), "y": [2, 4, 0, 0, 5, 7]}
    fit = gk.glm("y ~ 0 + g", data, family="poisson", method="firth")
    assert_allclose(np.exp(fit.params), np.array([6.5, 0.5, 12.5]) / 2, rtol=1e-7)


@pytest.mark.parametrize("name", ["firth", "firth_probit", "firth_poisson"])
def test_frequencies_equal_repeated_rows(name):
    repeated_fit = r.fit_model(name, data=r.repeat_rows(r.load_model_data(name), "w"))
    r.assert_same(r.fit_model(name, freq="w").coefs(), repeated_fit.coefs())


def test_aliased_column_leaves_the_others_unchanged():
    coefs = r.fit_model("firth", formula="low ~ age + lwt + race + smoke + I(age + lwt)").coefs()
    assert np.isnan(coefs["estimate"].iloc[-1])
    r.assert_table(coefs.iloc[:-1], r.get_record("coefs", "firth"))


@pytest.mark.parametrize("name", ["gaussian", "gamma", "negbin", "ordinal", "multinomial"])
def test_unsupported_family_raises_error(name):
    with pytest.raises(gk.GlmkitError, match="(?i)firth"):
        r.fit_model(name, method="firth")


def test_unknown_method_raises_error():
    with pytest.raises(gk.GlmkitError, match="firth"):
        r.fit_model("binomial", method="frith")
