"""Quasi-likelihood and Tweedie fits against R's glm and statmod::tweedie."""

import numpy as np
import pytest
import r_reference as r
import statsmodels.api as sm
from numpy.testing import assert_allclose

import glmkit as gk


@pytest.mark.parametrize("name", r.list_cases("coefs", "quasi") + r.list_cases("coefs", "tweedie"))
def test_equals_r(name, engine):
    r.assert_equals_r(r.fit_model(name, engine=engine), name)


@pytest.mark.parametrize("name", ["quasipoisson", "quasibinomial"])
def test_likelihood_statistics_are_nan(name):
    assert r.get_cached_fit(name).stats[["loglik", "aic", "bic"]].isna().all()


def test_proportions_with_trials_equal_two_columns():
    fit = r.fit_model("quasibinomial", formula="Menarche / Total ~ Age", weights="Total")
    r.assert_equals_r(fit, "quasibinomial")


@pytest.mark.parametrize(
    ("formula", "table", "family", "plain"),
    [
        ("Menarche / Total ~ Age", "menarche", "quasibinomial", sm.families.Binomial),
        ("Volume ~ Girth", "trees", "quasipoisson", sm.families.Poisson),
    ],
)
def test_non_integer_response_is_accepted(formula, table, family, plain):
    data = r.load_table(table)
    left, right = formula.split(" ~ ")
    model = sm.GLM(data.eval(left).to_numpy(), sm.add_constant(data[right].to_numpy()), family=plain())
    expected = model.fit(scale="X2", tol_criterion="params", tol=1e-10)
    fit = gk.glm(formula, data, family=family)
    assert_allclose(fit.params, expected.params, rtol=1e-8)
    assert_allclose(fit.bse, expected.bse, rtol=1e-7)


@pytest.mark.parametrize("name", ["quasipoisson", "quasibinomial", "tweedie"])
def test_frequencies_equal_repeated_rows(name):
    with_frequencies, expanded = (
        r.fit_model(name, freq="w"),
        r.fit_model(name, data=r.repeat_rows(r.load_model_data(name), "w")),
    )
    r.assert_same(with_frequencies.coefs(), expanded.coefs())
    r.assert_same(with_frequencies.stats, expanded.stats)


@pytest.mark.parametrize("family", ["quasipoisson", "quasibinomial", sm.families.Tweedie(var_power=1.5)])
def test_negative_response_raises_data_error(family):
    with pytest.raises(gk.DataError, match="amount"):
        gk.glm("amount ~ x", {"amount": [0.1, -0.2, 0.5, 0.9], "x": np.arange(4)}, family=family)
