"""Residuals, influence and variance inflation, against R's stats, statmod and car."""

import numpy as np
import pandas as pd
import pytest
import r_reference as r
from numpy.testing import assert_allclose
from scipy import stats

import glmkit as gk

INFLUENCE_COLUMNS = ["fitted", "residual", "std_residual", "leverage", "cooks_distance"]


@pytest.mark.parametrize("name", r.list_cases("augment"))
def test_augment_equals_r(name):
    r.assert_rows(r.get_cached_fit(name).augment(), r.get_record("augment", name), atol=1e-8)


@pytest.mark.parametrize("name", r.list_cases("residuals"))
def test_residuals_equal_r(name):
    table = pd.DataFrame({kind: r.get_cached_fit(name).residuals(kind) for kind in ("response", "pearson", "working")})
    r.assert_rows(table, r.get_record("residuals", name), atol=1e-8)


@pytest.mark.parametrize("name", r.list_cases("quantile"))
def test_quantile_residuals_equal_r(name):
    r.assert_rows(r.get_cached_fit(name).residuals("quantile").to_frame("quantile"), r.get_record("quantile", name))


@pytest.mark.parametrize(
    ("name", "response", "distribution"),
    [
        ("binomial", "low", lambda fit, data: stats.bernoulli(fit.fittedvalues)),
        ("binomial_trials", "Menarche", lambda fit, data: stats.binom(data.Total, fit.fittedvalues)),
        ("poisson_offset", "Claims", lambda fit, data: stats.poisson(fit.fittedvalues)),
        ("negbin", "Days", lambda fit, data: stats.nbinom(t := fit.stats["theta"], t / (t + fit.fittedvalues))),
    ],
)
def test_discrete_quantile_residuals_are_uniform_within_step(name, response, distribution):
    fit, data = r.get_cached_fit(name), r.load_model_data(name)
    residuals = fit.residuals("quantile", seed=1)
    fitted_distribution = distribution(fit, data)
    step_fraction = (stats.norm.cdf(residuals) - fitted_distribution.cdf(data[response] - 1)) / fitted_distribution.pmf(
        data[response]
    )
    assert ((step_fraction > -1e-9) & (step_fraction < 1 + 1e-9)).all()
    assert stats.kstest(step_fraction, "uniform").pvalue > 0.001
    assert residuals.equals(fit.residuals("quantile", seed=1))
    assert not residuals.equals(fit.residuals("quantile", seed=2))


def test_extreme_count_has_finite_quantile_residual():
    residuals = gk.glm("y ~ 1", {"y": [1, 2] * 50 + [60]}, family="poisson").residuals("quantile", seed=0)
    assert 10 < residuals.iloc[-1] < 30


def test_augment_preserves_index_and_data_columns():
    data = r.load_table("cars").assign(fitted="mine").set_axis(range(150, 100, -1))
    data.loc[140, "speed"] = np.nan
    table = r.fit_model("gaussian_line", data=data).augment().dropna(subset="fitted")
    assert (table["fitted_"] == "mine").all()
    assert list(table.index) == list(data.index.drop(140))
    assert_allclose(table["dist"] - table["fitted"], table["residual"], atol=1e-9)


def test_frequencies_give_influence_of_one_observation():
    data = r.load_table("birthwt")
    with_frequencies = r.repeat_rows(r.fit_model("binomial", freq="w").augment().assign(w=data.w), "w")
    r.assert_same(
        with_frequencies[INFLUENCE_COLUMNS],
        r.fit_model("binomial", data=r.repeat_rows(data, "w")).augment()[INFLUENCE_COLUMNS],
    )


@pytest.mark.parametrize("name", ["ordinal_numbers", "multinomial_crossed"])
def test_squared_categorical_residuals_sum_to_deviance(name):
    assert (r.get_cached_fit(name).residuals() ** 2).sum() == pytest.approx(r.get_record("stats", name)["deviance"])


def test_unknown_residual_kind_raises_error():
    with pytest.raises(gk.GlmkitError, match="pearson"):
        r.get_cached_fit("binomial").residuals("person")


@pytest.mark.parametrize("name", r.list_cases("vif"))
def test_vif_equals_r(name):
    r.assert_table(r.get_cached_fit(name).vif(), r.get_record("vif", name))
