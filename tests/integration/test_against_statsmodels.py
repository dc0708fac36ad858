"""Agreement with statsmodels, and each convention on which glmkit follows R instead."""

from functools import cache

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.genmod.generalized_linear_model import GLMResultsWrapper

import glmkit as gk

pytestmark = pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.DomainWarning")

LINKS = {
    "identity": sm.families.links.Identity,
    "log": sm.families.links.Log,
    "logit": sm.families.links.Logit,
    "probit": sm.families.links.Probit,
    "cloglog": sm.families.links.CLogLog,
    "cauchit": sm.families.links.Cauchy,
    "inverse": sm.families.links.InversePower,
    "inverse_squared": sm.families.links.InverseSquared,
    "sqrt": sm.families.links.Sqrt,
}
FAMILIES = {  # R's default link comes first
    "gaussian": (sm.families.Gaussian, ["identity", "log", "inverse"]),
    "binomial": (sm.families.Binomial, ["logit", "probit", "cloglog", "cauchit", "log"]),
    "poisson": (sm.families.Poisson, ["log", "identity", "sqrt"]),
    "gamma": (sm.families.Gamma, ["inverse", "log", "identity"]),
    "inverse_gaussian": (sm.families.InverseGaussian, ["inverse_squared", "inverse", "log", "identity"]),
}


def fit_statsmodels(formula, data, family=None, **options):
    model = sm.GLM(*patsy.dmatrices(formula, data, return_type="dataframe"), family, **options)
    result = model.fit(tol_criterion="params", tol=1e-12, maxiter=200)
    assert result.converged
    return result


@cache
def simulate_case(family, link, weighting, offset, terms):
    rng = np.random.default_rng(1)
    rows = 200
    data = pd.DataFrame(rng.uniform(-1, 1, (rows, 3)), columns=["x", "z", "o"])
    data = data.assign(g=rng.choice(["a", "b", "c"], rows), w=rng.integers(1, 5, rows))
    typical_mean = 0.35 if family == "binomial" else 8.0
    data["o"] *= 0.05 * typical_mean * LINKS[link]().deriv(typical_mean)  # moves the mean by 5%, whatever the link
    mu = typical_mean * np.exp(0.15 * data.x - 0.1 * data.z + 0.1 * (data.g == "b"))
    trials = data.w if weighting == "weights" else 1
    data["y"] = {
        "gaussian": lambda: rng.normal(mu),
        "binomial": lambda: rng.binomial(trials, mu) / trials,
        "poisson": lambda: rng.poisson(mu),
        "gamma": lambda: rng.gamma(20, mu / 20),
        "inverse_gaussian": lambda: rng.wald(mu, 200),
    }[family]()
    options = {"weights": {"var_weights": data.w}, "freq": {"freq_weights": data.w}, None: {}}[weighting]
    model = FAMILIES[family][0](LINKS[link]())
    return data, fit_statsmodels(f"y ~ {terms}", data, model, offset=data.o if offset else None, **options)


@pytest.mark.parametrize("terms", ["x + z", "x * g + I(z ** 2)"])
@pytest.mark.parametrize("offset", ["", " + offset(o)"])
@pytest.mark.parametrize("weighting", [None, "weights", "freq"])
@pytest.mark.parametrize(("family", "link"), [(f, link) for f, (_, links) in FAMILIES.items() for link in links])
def test_estimates_and_predictions_equal_statsmodels(glm, family, link, weighting, offset, terms):
    data, expected = simulate_case(family, link, weighting, offset, terms)
    fit = glm(f"y ~ {terms}{offset}", data, family, link=link, **({weighting: "w"} if weighting else {}))
    assert fit.params.to_dict() == pytest.approx(expected.params.to_dict(), rel=1e-8, abs=1e-10)
    assert fit.bse.to_dict() == pytest.approx(expected.bse.to_dict(), rel=1e-8)
    assert (fit.deviance, fit.df_resid) == pytest.approx((expected.deviance, expected.df_resid), rel=1e-8)
    assert_allclose(fit.fittedvalues, expected.mu, rtol=1e-8)

    rows, g = expected.model.exog[:5], expected.family.link
    eta = g(expected.mu[:5])
    error = np.sqrt(np.diag(rows @ expected.cov_params().to_numpy() @ rows.T))
    quantile = stats.norm.ppf(0.95) if family in ("binomial", "poisson") else stats.t.ppf(0.95, fit.df_resid)
    limits = np.sort(g.inverse(eta[:, None] + np.outer(error, [-quantile, quantile])))
    predicted = fit.predict(data.head(), level=0.9)
    assert_allclose(predicted.estimate, expected.mu[:5], rtol=1e-8)
    assert_allclose(predicted.std_error, error * abs(g.inverse_deriv(eta)), rtol=1e-8)
    assert_allclose(predicted[["conf_low", "conf_high"]], limits, rtol=1e-8)


@pytest.mark.parametrize("family", FAMILIES)
def test_default_link_residuals_and_covariance_equal_statsmodels(glm, family):
    data, expected = simulate_case(family, FAMILIES[family][1][0], "weights", "", "x + z")
    fit = glm("y ~ x + z", data, family, weights="w")
    assert_allclose(fit.cov_params(), expected.cov_params(), rtol=1e-7)
    assert_allclose(fit.tvalues, expected.tvalues, rtol=1e-7)
    assert fit.stats["null_deviance"] == pytest.approx(expected.null_deviance, rel=1e-8)
    assert fit.stats["dispersion"] == pytest.approx(expected.scale, rel=1e-8)
    for kind in ["deviance", "pearson", "response"]:
        assert_allclose(fit.residuals(kind), getattr(expected, f"resid_{kind}"), atol=1e-8)
    working = (data.y - expected.mu) * expected.family.link.deriv(expected.mu)
    assert_allclose(fit.residuals("working"), working, atol=1e-8)


@pytest.mark.parametrize(("formula", "family"), [("hit ~ x + z", "binomial"), ("count ~ x + z", "poisson")])
def test_known_dispersion_inference_equals_statsmodels(glm, sample, formula, family):
    expected = fit_statsmodels(formula, sample, FAMILIES[family][0]())
    fit = glm(formula, sample, family)
    assert_allclose(fit.pvalues, expected.pvalues, rtol=1e-6)
    assert_allclose(fit.conf_int(), expected.conf_int(), rtol=1e-7)
    assert_allclose([fit.llf, fit.aic, fit.stats["bic"]], [expected.llf, expected.aic, expected.bic_llf])
    ratios = fit.coefs(exp=True, level=0.8)
    assert ratios.term.tolist() == ["Intercept", "x", "z"]
    assert_allclose(ratios.estimate, np.exp(expected.params), rtol=1e-7)
    assert_allclose(ratios[["conf_low", "conf_high"]], np.exp(expected.conf_int(0.2)), rtol=1e-7)
    assert_allclose(ratios.std_error, expected.bse, rtol=1e-8)


@pytest.mark.parametrize(
    "family",
    [
        sm.families.Tweedie(var_power=1.5),
        sm.families.NegativeBinomial(alpha=0.5),
        sm.families.Poisson(sm.families.links.Power(0.25), check_link=False),
    ],
)
def test_family_accepts_statsmodels_object(glm, sample, family):
    expected = fit_statsmodels("count ~ x + z", sample, family)
    fit = glm("count ~ x + z", sample, family)
    assert_allclose([*fit.params, *fit.bse, fit.deviance], [*expected.params, *expected.bse, expected.deviance])


def test_link_accepts_statsmodels_object(glm, sample):
    link = sm.families.links.LogLog()
    expected = fit_statsmodels("hit ~ x + z", sample, sm.families.Binomial(link))
    assert_allclose(glm("hit ~ x + z", sample, "binomial", link=link).params, expected.params)


@pytest.mark.parametrize("weighting", ["weights", "freq"])
@pytest.mark.parametrize("family", FAMILIES)
def test_exported_result_equals_statsmodels_fit(glm, family, weighting):
    data, expected = simulate_case(family, "log", weighting, " + offset(o)", "x + z")
    fit = glm("y ~ x + z + offset(o)", data, family, link="log", **{weighting: "w"})
    result = fit.to_statsmodels()
    assert isinstance(result, GLMResultsWrapper) and result.converged
    assert list(result.params.index) == ["Intercept", "x", "z"]
    for member in ["params", "bse", "deviance", "df_resid", "fittedvalues", "resid_pearson"]:
        assert_allclose(getattr(result, member), getattr(expected, member), rtol=1e-7, atol=1e-9)
    assert_allclose(result.get_hat_matrix_diag(observed=False), expected.get_hat_matrix_diag(observed=False), rtol=1e-6)
    # Given proportions with weights, statsmodels leaves the trials out of its log-likelihood.
    assert_allclose(result.llf, fit.llf if family == "binomial" else expected.llf, rtol=1e-7)
    assert "Intercept" in str(result.summary())


def test_estimated_dispersion_gives_t_tests_and_aic_parameter(glm, sample):
    ols = sm.OLS(*patsy.dmatrices("y ~ x + z", sample)).fit()
    fit = glm("y ~ x + z", sample)
    assert_allclose(fit.pvalues, ols.pvalues, rtol=1e-6)
    assert_allclose(fit.conf_int(), ols.conf_int())
    assert_allclose([fit.llf, fit.aic, fit.stats["bic"]], [ols.llf, ols.aic + 2, ols.bic + np.log(len(sample))])
    assert fit.stats["r_squared"] == pytest.approx(ols.rsquared)
    assert not np.allclose(fit.conf_int(), fit_statsmodels("y ~ x + z", sample).conf_int())


def test_gaussian_prediction_interval_equals_ols(glm, sample):
    ols = sm.OLS(*patsy.dmatrices("y ~ x", sample)).fit()
    predicted = glm("y ~ x", sample).predict(x=[0, 3], interval="prediction")
    assert_allclose(predicted[["conf_low", "conf_high"]], ols.get_prediction([[1, 0], [1, 3]]).conf_int(obs=True))


@pytest.mark.parametrize(("formula", "family"), [("count ~ x", "poisson"), ("hit ~ x", "binomial")])
def test_quasi_family_scales_errors_and_has_nan_aic(glm, sample, formula, family):
    expected = fit_statsmodels(formula, sample, FAMILIES[family][0]())
    fit = glm(formula, sample, f"quasi{family}")
    assert_allclose(fit.bse, expected.bse * np.sqrt(expected.pearson_chi2 / expected.df_resid))
    assert_allclose(fit.pvalues, 2 * stats.t.sf(abs(fit.tvalues), expected.df_resid))
    assert np.isnan(fit.aic)


def test_boolean_response_has_opposite_signs_to_statsmodels(glm, sample):
    data = sample.assign(hit=sample.hit == 1)
    flipped = fit_statsmodels("hit ~ x", data, sm.families.Binomial())
    assert_allclose(glm("hit ~ x", data, "binomial").params, -flipped.params)


def test_terms_keep_formula_order_with_main_effects_first(sample):
    formula = "y ~ x:z + x + h"
    assert list(fit_statsmodels(formula, sample).params.index) == ["Intercept", "h[T.v]", "x:z", "x"]
    assert list(gk.glm(formula, sample).params.index) == ["Intercept", "x", "h[T.v]", "x:z"]


def test_scale_divides_by_n_minus_one(sample):
    ratio = gk.glm("y ~ scale(x)", sample).params / fit_statsmodels("y ~ scale(x)", sample).params
    assert ratio["scale(x)"] == pytest.approx(np.sqrt(len(sample) / (len(sample) - 1)))


def test_predictions_include_offset(glm, sample):
    expected = fit_statsmodels("s ~ x", sample, sm.families.Poisson(), offset=np.log(sample.n))
    fit = glm("s ~ x + offset(log(n))", sample, "poisson")
    assert_allclose(fit.predict(sample).estimate, expected.predict(expected.model.exog) * sample.n)


def test_null_model_omits_intercept_when_model_does(glm, sample):
    expected = fit_statsmodels("y ~ 0 + x", sample)
    assert expected.null_deviance == pytest.approx(((sample.y - sample.y.mean()) ** 2).sum())
    assert glm("y ~ 0 + x", sample).stats["null_deviance"] == pytest.approx((sample.y**2).sum())
