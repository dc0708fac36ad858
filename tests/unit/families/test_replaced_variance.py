"""statsmodels families whose `variance` was replaced, against R's glm with the same variance function."""

import json
import pickle
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.genmod import families
from statsmodels.genmod.families import links, varfuncs

import glmkit as gk

REFERENCE = json.loads((Path(__file__).parents[2] / "reference" / "quasi_variance.json").read_text())
DATA = pd.DataFrame(REFERENCE["data"])
CASES = {
    "square": ("count ~ x", families.Poisson, varfuncs.Power(2)),
    "quadratic": ("count ~ x", families.Poisson, lambda mean: mean + 0.3 * mean**2),
    "unbounded": ("count ~ x", families.Gaussian, lambda mean: 1 + mean**2),
    "wedderburn": ("share ~ x", families.Binomial, lambda mean: (mean * (1 - mean)) ** 2),
}


def replace_variance(family, variance):
    family.variance = variance
    return family


@pytest.mark.parametrize("case", CASES)
def test_estimates_equal_r(glm, case):
    formula, family_class, variance = CASES[case]
    fit = glm(formula, DATA, replace_variance(family_class(), variance))
    assert_allclose(fit.params, REFERENCE[case]["estimate"], rtol=1e-6)
    assert_allclose(fit.bse, REFERENCE[case]["std_error"], rtol=1e-6)
    assert fit.family == "quasi" and np.isnan(fit.aic)
    result = fit.to_statsmodels()
    assert_allclose([result.deviance, result.pearson_chi2 / fit.df_resid], fit.stats[["deviance", "dispersion"]])
    assert "Intercept" in str(fit) and "Intercept" in str(result.summary())


@pytest.mark.parametrize(
    ("response", "family", "variance", "equivalent", "link"),
    [
        ("y", families.Poisson(), varfuncs.Power(2), "gamma", "log"),
        ("y", families.Gamma(links.Log()), varfuncs.constant, "gaussian", "log"),
        ("count", families.Gaussian(links.Log()), varfuncs.mu, "quasipoisson", "log"),
        ("s / n", families.Gaussian(links.Logit(), check_link=False), varfuncs.binary, "quasibinomial", "logit"),
    ],
)
def test_known_variance_equals_named_family(sample, response, family, variance, equivalent, link):
    formula, options = f"{response} ~ x + g + offset(z / 10)", {"weights": "w", "freq": "n"}
    family = replace_variance(family, variance)
    fit = pickle.loads(pickle.dumps(gk.glm(formula, sample, family, **options)))
    expected = gk.glm(formula, sample, equivalent, link=link, **options)
    for compute_table in (gk.Fit.coefs, gk.Fit.predict, lambda fit: fit.anova()[["statistic", "p_value"]]):
        pd.testing.assert_frame_equal(compute_table(fit), compute_table(expected), rtol=1e-5)
    assert_allclose([fit.deviance, fit.null_deviance], [expected.deviance, expected.null_deviance], rtol=1e-6)
    assert_allclose(gk.glm(formula, dd.from_pandas(sample, 2), family, **options).params, fit.params, rtol=1e-6)


def test_subclass_variance_is_used():
    class SquareVariance(families.Poisson):
        def __init__(self):
            super().__init__()
            self.variance = varfuncs.mu_squared

    assert_allclose(gk.glm("count ~ x", DATA, SquareVariance).params, REFERENCE["square"]["estimate"], rtol=1e-6)


@pytest.mark.parametrize("power", [1, 1.5, 2, 3])
@pytest.mark.parametrize("terms", ["0 + g", "g"])
def test_level_of_zeros_is_separated(glm, power, terms):
    data = DATA.assign(g=list("bbaaaaaaaaaa"), count=[0, 0, *DATA["count"][2:]])
    with pytest.warns(gk.GlmkitWarning):
        fit = glm(f"count ~ {terms}", data, replace_variance(families.Gamma(links.Log()), lambda mean: 2 * mean**power))
    assert_allclose(fit.params, [np.log(data["count"][2:].mean()), -np.inf])


@pytest.mark.parametrize("variance", [2, "mu^2", lambda mean: -mean])
def test_invalid_variance_raises_data_error(variance):
    with pytest.raises(gk.DataError, match="variance"):
        gk.glm("count ~ x", DATA, replace_variance(families.Poisson(), variance))


def test_response_outside_range_raises_data_error():
    with pytest.raises(gk.DataError, match="count.*from 0 to 1"):
        gk.glm("count ~ x", DATA, replace_variance(families.Binomial(), CASES["wedderburn"][2]))
