"""Every table, test, resample and comparison, on every kind of model."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from r_reference import REFERENCE_DIRECTORY, assert_table
from scipy import stats
from sklearn.model_selection import PredefinedSplit

import glmkit as gk

EXPECTED = json.loads((REFERENCE_DIRECTORY / "model_tests.json").read_text())
MODELS = {
    "linear": ("y ~ x * h", {}),
    "linear mixed": ("y ~ x * h + (1 | g)", {"weights": "w"}),
    "crossed": ("y ~ x + h + (1 | g) + (1 | item)", {}),
    "poisson mixed": ("count ~ x * h + offset(log(w)) + (1 | g)", {"family": "poisson"}),
    "gamma mixed": ("amount ~ x + h + (1 | g)", {"family": "gamma", "link": "log"}),
    "ordinal mixed": ("grade ~ x + h + (1 | g)", {"family": "ordinal"}),
    "zero-inflated": ("inflated ~ x * h", {"family": "poisson", "zero_inflation": "~ x"}),
    "hurdle": ("inflated ~ x + h", {"family": "negbin", "hurdle": "~ h", "freq": "w"}),
    "dispersion": ("y ~ x + h", {"dispersion": "~ h", "weights": "w"}),
    "beta": ("share ~ x + h", {"family": "beta"}),
    "smooth": ("y ~ x * h + s(z, k=5)", {}),
    "poisson smooth": ("count ~ x + h + s(z, k=5, by=h)", {"family": "poisson"}),
    "mixed smooth": ("y ~ x + h + s(z, k=5) + (1 | g)", {}),
    "zero-inflated mixed": ("inflated ~ x + h + (1 | g)", {"family": "poisson", "zero_inflation": "~ 1"}),
    "zero-inflated smooth": ("inflated ~ x + h + s(z, k=5)", {"family": "poisson", "zero_inflation": "~ 1"}),
}
CALLS = {
    "params": lambda fit: pd.concat([fit.params, fit.bse, fit.tvalues, fit.pvalues, fit.conf_int()], axis=1),
    "cov_params": lambda fit: fit.cov_params(),
    "coefs": lambda fit: fit.coefs(),
    "profile": lambda fit: fit.coefs(ci="profile"),
    "stats": lambda fit: fit.stats.to_frame(),
    "anova 1": lambda fit: fit.anova(1),
    "anova 2": lambda fit: fit.anova(2),
    "anova 3": lambda fit: fit.anova(3),
    "test": lambda fit: fit.test("x = 0, h[T.v] = 0"),
    "vif": lambda fit: fit.vif(),
    "components": lambda fit: fit.get_variance_components(),
    "effects": lambda fit: fit.get_random_effects(),
    "cases": lambda fit: fit.bootstrap(2, seed=0),
    "parametric": lambda fit: fit.bootstrap(2, "parametric", seed=0),
    "compare": lambda fit: gk.compare([fit.update(". ~ . - x - x:h"), fit], cv=2, seed=0).table.iloc[1:],
}


@cache
def fit_model(name):
    rng, row_count = np.random.default_rng(1), 160
    g, item = np.divmod(np.arange(row_count), 16)
    x, z, h = rng.normal(size=row_count), rng.uniform(-2, 2, row_count), rng.choice(["u", "v"], row_count)
    eta = 1 + 0.4 * x + 0.5 * np.sin(2 * z) + rng.normal(0, 0.5, 10)[g]
    y, count = eta + rng.normal(size=row_count) + rng.normal(size=16)[item], rng.poisson(np.exp(eta))
    data = pd.DataFrame({"x": x, "z": z, "h": h, "g": g, "item": item, "y": y, "count": count}).assign(
        w=rng.integers(1, 3, row_count),
        amount=rng.gamma(5, np.exp(eta)),
        grade=np.digitize(y, [0, 2]),
        inflated=count * (rng.random(row_count) > 0.3),
        share=1 / (1 + np.exp(-y)),
    )
    formula, options = MODELS[name]
    return gk.glm(formula, data, **options)


def get_refusal_reason(name, call):
    formula = MODELS[name][0]
    if call in ("components", "effects") and "|" not in formula:
        return "needs random effects"
    if call == "profile" and "s(z" in formula:
        return "penalties of smooths"
    return "crossed" if (name, call) == ("crossed", "cases") else None


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("name", MODELS)
def test_call_is_finite_or_raises_fit_error(name, call):
    if reason := get_refusal_reason(name, call):
        with pytest.raises(gk.FitError, match=reason):
            CALLS[call](fit_model(name))
    else:
        numbers = CALLS[call](fit_model(name)).select_dtypes("number")
        assert numbers.size and np.isfinite(numbers).all(axis=None), numbers


@pytest.mark.parametrize("name", MODELS)
def test_summary_lists_every_part_of_the_model(name):
    fit, (formula, options) = fit_model(name), MODELS[name]
    for text in (repr(fit), fit._repr_html_()):
        assert ("Random effects" in text, "Smooth terms" in text) == ("|" in formula, "s(z" in formula)
        assert ("mean part" in text) == bool(options.keys() & {"zero_inflation", "hurdle", "dispersion"})
        assert "NaN" not in text


def test_zero_inflated_inference_equals_glmmtmb():
    articles, expected = gk.dataset("biochemists"), EXPECTED["inflated"]
    fit = gk.glm("art ~ kid5 + ment", articles, "poisson", zero_inflation="~ phd + ment")
    labels = {"part": ["mean", "mean", "zero", "zero"], "term": ["kid5", "ment", "phd", "ment"]}
    assert_table(fit.anova(), labels | {"statistic": expected["statistic"]}, atol=1e-4)
    assert_allclose(fit.coefs(ci="profile")[["conf_low", "conf_high"]][:3], expected["profile"], atol=2e-4)
    assert fit.test("zero:ment = 0")["statistic"].item() == pytest.approx(fit.tvalues["zero", "ment"] ** 2)
    assert fit.test("ment = 0")["statistic"].item() == pytest.approx(fit.tvalues["mean", "ment"] ** 2)
    fits = [gk.glm("art ~ kid5 + ment", articles, "poisson"), fit.update(zero_inflation="~ phd"), fit]
    table = gk.compare(fits).table
    assert_allclose(table["statistic"], [np.nan, np.nan, expected["statistic"][3]], atol=1e-4)
    assert_allclose(table["aic"].iloc[[0, 2]], [fits[0].aic, expected["aic"]])


def test_parametric_terms_beside_smooths_equal_mgcv():
    fit = gk.glm("bwt ~ factor(race) + smoke + s(lwt) + s(age)", gk.dataset("birthwt"))
    table = fit.anova()
    assert table["term"].tolist() == ["factor(race)", "smoke", "s(lwt)", "s(age)"]
    assert_table(table[:2], EXPECTED["smooth_anova"], rtol=1e-3)
    assert fit.stats["adj_r_squared"] == pytest.approx(EXPECTED["smooth_adj_r_squared"], rel=1e-3)
    assert len(fit.params) == 4
    counts = gk.compare([fit.update(". ~ factor(race) + smoke"), fit]).table["n_params"]
    assert counts.diff().iloc[1] == pytest.approx(fit.get_smooth_terms()["edf"].sum())


def test_held_out_deviance_across_count_families_is_the_log_likelihood():
    articles, splitter = gk.dataset("biochemists"), PredefinedSplit(np.arange(915) % 2 - 1)
    poisson = gk.glm("art ~ ment", articles, "poisson")
    table = gk.compare([poisson, poisson.update(family="negbin"), poisson.update(hurdle="~ 1")], cv=splitter).table
    test = articles[1::2]
    means = poisson.update(data=articles[::2]).predict(test)["estimate"]
    negbin = poisson.update(data=articles[::2], family="negbin")
    theta = negbin.stats["theta"]
    logliks = [
        stats.poisson.logpmf(test["art"], means),
        stats.nbinom.logpmf(test["art"], theta, theta / (theta + negbin.predict(test)["estimate"])),
    ]
    assert_allclose(table["cv_deviance"][:2], -2 * np.mean(logliks, axis=1))


def test_aic_of_a_density_is_not_compared_with_a_mass_at_zero():
    articles = gk.dataset("biochemists")
    fits = [gk.glm("art ~ ment", articles), gk.glm("art ~ ment", articles, "gamma", link="log", hurdle="~ 1")]
    assert gk.compare(fits).table["aic"].isna().all()
