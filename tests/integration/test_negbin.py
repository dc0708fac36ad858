"""The negative binomial with theta estimated, against R's MASS::glm.nb."""

import numpy as np
import pytest
import r_reference as r
from numpy.testing import assert_allclose
from scipy import stats

import glmkit as gk


@pytest.mark.parametrize("name", r.list_cases("coefs", "negbin"))
def test_fit_equals_r(name, engine):
    r.assert_equals_r(r.fit_model(name, engine=engine), name)


def test_summary_shows_theta():
    assert "theta" in repr(r.get_cached_fit("negbin")).lower()


def test_frequencies_equal_repeated_rows():
    frequency_fit = r.fit_model("negbin", freq="w")
    repeated_fit = r.fit_model("negbin", data=r.repeat_rows(r.load_table("quine"), "w"))
    r.assert_same(frequency_fit.coefs(), repeated_fit.coefs())
    r.assert_same(frequency_fit.stats, repeated_fit.stats)


def test_counts_without_overdispersion_give_the_poisson_limit():
    data = {"x": range(12), "y": [4, 5, 4, 5, 6, 5, 6, 7, 6, 7, 8, 7]}
    with pytest.warns(gk.GlmkitWarning, match="(?i)poisson"):
        fit = gk.glm("y ~ x", data, family="negbin")
    poisson = gk.glm("y ~ x", data, family="poisson")
    assert fit.stats["theta"] == np.inf
    r.assert_same(fit.coefs(), poisson.coefs())
    r.assert_same(fit.predict(x=[20]), poisson.predict(x=[20]))
    assert fit.llf == pytest.approx(poisson.llf)


@pytest.mark.parametrize(("theta", "mean"), [(0.05, 3), (2, 1e5), (200, 100)])
def test_extreme_thetas_and_means_reach_the_maximum(theta, mean):
    y = np.random.default_rng(1).negative_binomial(theta, theta / (theta + mean), 1000)
    fit = gk.glm("y ~ 1", {"y": y}, family="negbin")
    size = fit.stats["theta"] * np.array([0.999, 1, 1.001])
    loglik = stats.nbinom.logpmf(y[:, None], size, size / (size + y.mean())).sum(axis=0)
    assert loglik.argmax() == 1
    assert fit.llf == pytest.approx(loglik[1], rel=1e-9)


def test_separated_level_does_not_change_theta():
    data = r.load_table("quine")
    with pytest.warns(gk.GlmkitWarning):
        fit = gk.glm("Days ~ Age", data.assign(Days=data.Days.where(data.Age != "F3", 0)), family="negbin")
    subset_fit = gk.glm("Days ~ Age", data[data.Age != "F3"], family="negbin")
    assert_allclose(fit.params, [*subset_fit.params, -np.inf], rtol=1e-6)
    assert fit.stats["theta"] == pytest.approx(subset_fit.stats["theta"], rel=1e-6)


@pytest.mark.parametrize("bad", [-1, 2.5])
def test_non_count_response_raises_data_error(bad):
    with pytest.raises(gk.DataError, match="visits"):
        gk.glm("visits ~ x", {"visits": [0, 9, bad, 30, 1], "x": range(5)}, family="negbin")


def test_theta_reaches_global_maximum_with_outlying_count():
    """The Poisson is a local maximum here. The expected values are MASS::glm.nb's."""
    data = {
        "x": [1.5, -0.5, 0.2, -0.8, -0.1, -0.3, -0.7, 1.3, -0.8, 0.2, -0.6, -0.4],
        "g": [1, 0, 0, 1, 1, 0, 1, 0, 0, 1, 1, 0],
        "y": [174, 0, 3, 0, 1, 0, 0, 0, 0, 1, 0, 1],
    }
    fit = gk.glm("y ~ x + g", data, "negbin")
    assert [fit.stats["theta"], fit.llf, fit.params["g"]] == pytest.approx([0.5639, -17.792, 0.203], abs=1e-3)
