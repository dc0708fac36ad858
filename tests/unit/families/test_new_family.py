"""A new family needs one class and one entry in the registry."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

from glmkit._families import registry
from glmkit._families.exponential import ExponentialFamily


class Exponential(ExponentialFamily):
    """Exponential waiting times: the gamma family with a dispersion of 1."""

    name = "exponential"
    default_link = "log"
    variance_power = 2

    def compute_unit_deviance(self, y, mean, auxiliary):
        return 2 * (y / mean - 1 - np.log(y / mean))

    def compute_loglik_constants(self, y, weights, trials, freq):
        return np.array([-(weights * freq) @ (1 + np.log(y))])

    def get_distribution(self, mean, auxiliary, dispersion, weights):
        return stats.expon(scale=mean), 1


@pytest.fixture
def fit(glm, sample, monkeypatch):
    monkeypatch.setattr(registry, "FAMILIES", [*registry.FAMILIES, Exponential])
    return glm("y ~ g + x", sample, "exponential")


def fit_reference(formula, data):
    model = smf.glm(formula, data, family=sm.families.Gamma(sm.families.links.Log()))
    return model.fit(scale=1.0, tol_criterion="params", tol=1e-10)


def test_predictions_equal_statsmodels(fit, sample):
    expected = fit_reference("y ~ g + x", sample).get_prediction(sample).summary_frame()
    assert_allclose(fit.predict()[["estimate", "std_error", "conf_low", "conf_high"]], expected, rtol=1e-7)
    assert fit.llf == pytest.approx(stats.expon(scale=expected["mean"]).logpdf(sample["y"]).sum())


def test_anova_equals_deviance_differences(fit, sample):
    full, *reduced = (fit_reference(f"y ~ {terms}", sample).deviance for terms in ("g + x", "x", "g"))
    assert_allclose(fit.anova()["statistic"], np.subtract(reduced, full), rtol=1e-7)


def test_means_equal_predictions_at_mean_covariate(fit, sample):
    expected = fit_reference("y ~ g + x", sample).predict(
        pd.DataFrame({"g": ["a", "b", "c"], "x": [sample["x"].mean()] * 3})
    )
    assert_allclose(fit.means("g")["estimate"], expected, rtol=1e-7)


def test_parametric_bootstrap_reproduces_standard_errors(fit, sample):
    assert_allclose(fit.bootstrap(200, "parametric", seed=0).std(), fit_reference("y ~ g + x", sample).bse, rtol=0.2)


def test_plot_draws_fitted_curve(fit, sample):
    ax = fit.plot("x", at={"g": "a"})
    x, y = ax.lines[-1].get_data()
    plt.close(ax.figure)
    assert_allclose(
        y, fit_reference("y ~ g + x", sample).predict(pd.DataFrame({"x": x, "g": ["a"] * len(x)})), rtol=1e-7
    )
