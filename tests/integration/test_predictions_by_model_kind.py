"""Predictions, residuals, simulations and checks of mixed, two-part and smooth models."""

import json
from functools import cache

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from r_reference import REFERENCE_DIRECTORY
from scipy import integrate, special, stats

import glmkit as gk
from glmkit._inference import mean_evaluator
from glmkit._inference.count_frequencies import compute_count_frequencies

REFERENCE = json.loads((REFERENCE_DIRECTORY / "predictions.json").read_text())
ROWS = REFERENCE["rows"]
SLEEP_FORMULA = "Reaction ~ Days + (Days | Subject)"
HERD_FORMULA = "cbind(incidence, size - incidence) ~ C(period) + (1 | herd)"


@cache
def simulate_table(group_count=25, group_size=12):
    """Each response follows the model of `MODELS` that uses it."""
    rng = np.random.default_rng(5)
    row_count = group_count * group_size
    g, x, z = np.arange(row_count) // group_size, rng.uniform(-1, 1, row_count), rng.uniform(-1, 1, row_count)
    eta, effect = 0.5 + 0.7 * x, 0.7 * rng.normal(size=group_count)[g]
    is_positive, mean = rng.random(row_count) > 0.3, np.exp(eta + 0.7)
    table = pd.DataFrame({"g": g, "x": x, "z": z, "n": 10, "w": rng.uniform(0.5, 2, row_count)})
    table = table.assign(
        linear=eta + effect + rng.normal(size=row_count),
        weighted=eta + effect + rng.normal(size=row_count) / np.sqrt(table.w),
        count=rng.poisson(np.exp(eta + effect)),
        overdispersed=rng.negative_binomial(2, 2 / (2 + mean * np.exp(effect))),
        successes=rng.binomial(10, special.expit(eta + effect)),
        amount=rng.gamma(5, np.exp(eta + effect) / 5),
        rating=pd.cut(eta + effect + rng.logistic(size=row_count), [-np.inf, 0, 1, np.inf]).codes,
        inflated=rng.poisson(mean) * is_positive,
        inflated_mixed=rng.poisson(mean * np.exp(effect)) * is_positive,
        inflated_successes=rng.binomial(10, special.expit(eta)) * is_positive,
        positive=stats.poisson.isf(rng.random(row_count) * -np.expm1(-mean), mean),
        cost=rng.gamma(3, mean / 3) * is_positive,
        claims=rng.gamma(2 * rng.poisson(np.exp(eta / 2)), np.exp(eta / 2) / 2),
        proportion=rng.beta(10 * special.expit(eta), 10 * special.expit(-eta)),
        spread=eta + rng.normal(size=row_count) * np.exp(z),
        curved=eta + np.sin(3 * z) + rng.normal(size=row_count) / 2,
        curved_count=rng.poisson(np.exp(eta + np.sin(3 * z) + effect)),
    )
    table.loc[3, "x"] = np.nan
    return table.assign(hurdled=table.positive * is_positive)


MODELS = {
    "linear mixed": ("linear ~ x + (1 | g)", "gaussian", {}),
    "weighted mixed": ("weighted ~ x + I(2 * x) + (1 | g)", "gaussian", {"weights": "w"}),
    "poisson mixed": ("count ~ x + offset(log(n)) + (1 | g)", "poisson", {}),
    "negbin mixed": ("overdispersed ~ x + (1 | g)", "negbin", {}),
    "binomial mixed": ("cbind(successes, n - successes) ~ x + (1 | g)", "binomial", {}),
    "gamma mixed": ("amount ~ x + (1 | g)", "gamma", {"link": "log"}),
    "ordinal mixed": ("rating ~ x + (1 | g)", "ordinal", {}),
    "inflated": ("inflated ~ x", "poisson", {"zero_inflation": "~ z"}),
    "inflated binomial": (
        "cbind(inflated_successes, n - inflated_successes) ~ x",
        "binomial",
        {"zero_inflation": "~ 1"},
    ),
    "inflated mixed": ("inflated_mixed ~ x + (1 | g)", "poisson", {"zero_inflation": "~ 1"}),
    "hurdle": ("hurdled ~ x", "poisson", {"hurdle": "~ z"}),
    "hurdle gamma": ("cost ~ x", "gamma", {"hurdle": "~ 1", "link": "log"}),
    "truncated": ("positive ~ x", "truncated_poisson", {}),
    "tweedie": ("claims ~ x", "tweedie", {}),
    "beta": ("proportion ~ x", "beta", {}),
    "dispersion": ("spread ~ x", "gaussian", {"dispersion": "~ z"}),
    "smooth": ("curved ~ x + s(z)", "gaussian", {}),
    "smooth mixed": ("curved_count ~ x + s(z) + (1 | g)", "poisson", {}),
    "smooth inflated": ("inflated ~ s(x)", "poisson", {"zero_inflation": "~ 1"}),
}


@cache
def fit_model(name):
    formula, family, options = MODELS[name]
    return gk.glm(formula, simulate_table(), family, **options)


def assert_matches_reference(predictions, expected, error_tolerance=0.01):
    predictions = predictions.iloc[ROWS]
    assert_allclose((predictions["estimate"] - expected["estimate"]) / expected["std_error"], 0, atol=0.01)
    assert_allclose(predictions["std_error"], expected["std_error"], rtol=error_tolerance)


def list_findings(fit):
    return fit.check()["check"].tolist()


@pytest.mark.filterwarnings("ignore::glmkit.GlmkitWarning")
@pytest.mark.parametrize("name", MODELS)
def test_every_call_is_finite_or_raises_fit_error(name):
    fit, table = fit_model(name), simulate_table()
    new = table.iloc[[0, 50, 100]].assign(g=[0, 4, 999])
    is_categorical, has_classes = MODELS[name][1] == "ordinal", MODELS[name][1] in ("ordinal", "binomial")
    supported = [
        *(fit.predict(new, random_effects=mode) for mode in ("conditional", "zero", "average")),
        *(fit.predict(new, part=part) for part in fit._model.family.parts),
        fit.predict(scale="link"),
        fit.predict(x=[0.0, 0.5]),
        fit.fittedvalues,
        fit.residuals(),
        fit.residuals("quantile", seed=1),
        fit.augment(),
        fit.compute_metrics(),
        fit.compute_metrics(table.drop(columns="g")),
        fit.design_matrix(),
        fit.simulate(2, seed=1),
    ]
    conditional_calls = [
        (not is_categorical, lambda: fit.predict(new, interval="prediction")),
        (not is_categorical, lambda: fit.predict(new, interval="prediction", random_effects="average")),
        (not is_categorical, lambda: fit.residuals("pearson")),
        (not is_categorical, lambda: fit.residuals("working")),
        (has_classes, lambda: fit.predict(new, scale="class")),
        (False, fit.to_statsmodels),
    ]
    for is_supported, call in conditional_calls:
        if is_supported:
            supported.append(call())
        else:
            with pytest.raises(gk.FitError, match=r"Use \w+"):
                call()
    for index, result in enumerate(supported):
        assert len(result) and pd.DataFrame(result).notna().all(axis=None), index
        assert np.isfinite(pd.DataFrame(result).select_dtypes("number").to_numpy(float)).all(), index
    assert list_findings(fit) == (["aliasing"] if name == "weighted mixed" else [])


@pytest.mark.parametrize("name", ["inflated", "inflated binomial", "hurdle", "hurdle gamma", "tweedie", "beta"])
def test_prediction_limits_are_quantiles_of_simulations(name):
    fit = fit_model(name)
    draws = fit.simulate(1500, seed=2).iloc[:8].to_numpy()
    limits = fit.predict(simulate_table().dropna().iloc[:8], interval="prediction", level=0.8)
    assert_allclose(draws.mean(axis=1), limits["estimate"], rtol=0.12)
    for column, probability in (("conf_low", 0.1), ("conf_high", 0.9)):
        limit = limits[[column]].to_numpy()
        assert ((draws < limit).mean(axis=1) < probability + 0.04).all()
        assert ((draws <= limit).mean(axis=1) > probability - 0.04).all()
    assert stats.kstest(fit.residuals("quantile", seed=3), "norm").pvalue > 0.01


def test_linear_mixed_model_matches_lme4():
    augmented = gk.glm(SLEEP_FORMULA, gk.dataset("sleepstudy")).augment().iloc[ROWS]
    for column, expected in REFERENCE["linear"].items():
        assert_allclose(augmented[column], expected, rtol=2e-3)


def test_logistic_mixed_model_matches_glmmtmb():
    fit, expected = gk.glm(HERD_FORMULA, gk.dataset("cbpp"), "binomial"), REFERENCE["logistic"]
    for mode in ("conditional", "zero"):
        assert_matches_reference(fit.predict(scale="link", random_effects=mode), expected[mode])
    average = fit.predict(period=1, random_effects="average")
    assert_allclose(average[["estimate", "std_error"]].iloc[0], expected["average"], rtol=2e-3)
    assert_allclose(fit.residuals("pearson").iloc[ROWS], expected["pearson"], atol=1e-3)


def test_two_part_models_match_glmmtmb_and_pscl():
    students = gk.dataset("biochemists")
    inflated = gk.glm("art ~ fem + ment", students, "negbin", zero_inflation="~ ment")
    for part, expected in REFERENCE["inflated"].items():
        assert_matches_reference(inflated.predict(part=None if part == "overall" else part), expected)
    hurdle, expected = gk.glm("art ~ fem + ment", students, "poisson", hurdle="~ ment"), REFERENCE["hurdle"]
    assert_allclose(hurdle.fittedvalues.iloc[ROWS], expected["fitted"], rtol=1e-4)
    assert_allclose(hurdle.residuals("pearson").iloc[ROWS], expected["pearson"], rtol=1e-4)
    frequencies = compute_count_frequencies(hurdle._model)
    assert_allclose(frequencies["expected"][:6], expected["frequencies"], rtol=1e-4)
    assert frequencies["observed"][:6].tolist() == np.bincount(students.art)[:6].tolist()
    assert frequencies["expected"].sum() == pytest.approx(len(students))
    assert list_findings(hurdle)[0] == "overdispersion"
    with pytest.raises(gk.DataError, match="every part"):
        hurdle.predict(part="zero", interval="prediction")


def test_smooth_model_matches_mgcv():
    fit = gk.glm("accel ~ s(times)", gk.dataset("mcycle"))
    assert_matches_reference(fit.predict(), REFERENCE["smooth"])
    assert_allclose(fit.augment()["leverage"].iloc[ROWS], REFERENCE["smooth"]["leverage"], rtol=0.01)


def test_omitted_and_unseen_groups():
    fit = fit_model("linear mixed")
    omitted, unseen = fit.predict(x=0.5), fit.predict(x=0.5, g=999)
    columns = ["estimate", "std_error", "df"]
    assert_allclose(omitted[columns], fit.predict(x=0.5, g=1, random_effects="zero")[columns])
    group_sd, residual_sd = fit.get_variance_components()["estimate"]
    assert_allclose(unseen["estimate"], omitted["estimate"])
    assert_allclose(unseen["std_error"], np.hypot(omitted["std_error"], group_sd))
    assert 10 < unseen["df"].item() < 25
    limits = fit.predict(x=0.5, g=999, interval="prediction")[["conf_low", "conf_high"]]
    assert_allclose(np.diff(limits) / 2, 2.02 * np.hypot(unseen["std_error"].item(), residual_sd), rtol=0.03)
    assert_allclose(fit.predict(x=0.5, random_effects="average", interval="prediction")[limits.columns], limits)


@pytest.mark.parametrize(("name", "inverse_link"), [("binomial mixed", special.expit), ("negbin mixed", np.exp)])
def test_average_integrates_over_the_groups(name, inverse_link):
    fit = fit_model(name)
    eta, group_sd = fit.predict(x=0.5, scale="link")["estimate"].item(), fit.get_variance_components()["estimate"][0]
    expected = integrate.quad(lambda z: inverse_link(eta + group_sd * z) * stats.norm.pdf(z), -12, 12)[0]
    assert fit.predict(x=0.5, g=3, random_effects="average")["estimate"].item() == pytest.approx(expected, rel=1e-7)


def test_average_under_an_inverse_link_suggests_the_log_link():
    with pytest.raises(gk.FitError, match='link="log"'):
        table = simulate_table().assign(amount=lambda table: table.amount + 5)
        gk.glm("amount ~ x + (1 | g)", table, "gamma", link="inverse").predict(random_effects="average")


def test_simulations_share_new_effects_across_partitions():
    table = simulate_table().dropna().sample(frac=1, random_state=0).reset_index(drop=True)
    fit = gk.glm("linear ~ x + (1 | g)", dd.from_pandas(table, npartitions=3))
    errors = fit.simulate(100, seed=1).compute().sub(fit.predict(table, random_effects="zero")["estimate"], axis=0)
    group_sd, residual_sd = fit.get_variance_components()["estimate"]
    group_means = errors.groupby(table.g).mean()
    assert group_means.var(axis=1).mean() == pytest.approx(group_sd**2 + residual_sd**2 / 12, rel=0.1)
    assert errors.groupby(table.g).var().mean(axis=None) == pytest.approx(residual_sd**2, rel=0.03)
    lazy = fit.predict(dd.from_pandas(table, npartitions=2)).compute()
    assert_allclose(lazy[["estimate", "std_error"]], fit.predict(table)[["estimate", "std_error"]])


@pytest.mark.filterwarnings("ignore::glmkit.GlmkitWarning")
def test_checks_report_faults_of_mixed_models():
    table = simulate_table()
    assert "few groups" in list_findings(gk.glm("linear ~ x + (1 | g)", table[table.g < 4]))
    centered = table.assign(linear=table.linear - table.groupby("g").linear.transform("mean"))
    assert list_findings(gk.glm("linear ~ 1 + (1 | g)", centered)) == ["singular fit"]
    assert "overdispersion" in list_findings(gk.glm("overdispersed ~ x + (1 | g)", table, "poisson"))
    assert "curvature" in list_findings(gk.glm("curved_count ~ x + I(z + 0.5 * z**2) + (1 | g)", table, "poisson"))
    findings = gk.glm("inflated_mixed ~ x + (1 | g)", table, "poisson").check().set_index("check")
    assert "zero_inflation=" in findings.loc["excess zeros", "advice"]
    rng = np.random.default_rng(0)
    pairs = pd.DataFrame({"g": np.arange(600) // 2, "x": rng.normal(size=600)})
    pairs["y"] = rng.binomial(1, special.expit(pairs.x + 3 * rng.normal(size=300)[pairs.g]))
    assert list_findings(gk.glm("y ~ x + (1 | g)", pairs, "binomial")) == ["quadrature"]
    assert list_findings(gk.glm("y ~ x + (1 | g)", pairs, "binomial", quadrature_points=25)) == []


def test_crossed_model_with_frequencies_equals_one_with_repeated_rows():
    table = simulate_table().assign(f=lambda table: 1 + table.g % 3, h=np.arange(300) % 7)
    table["linear"] += table.h / 3
    counted = gk.glm("linear ~ x + (1 | g) + (1 | h)", table, freq="f")
    repeated = gk.glm("linear ~ x + (1 | g) + (1 | h)", table.loc[table.index.repeat(table.f)])
    assert_allclose(counted.predict(x=0, g=1, h=[2, 99]), repeated.predict(x=0, g=1, h=[2, 99]), rtol=1e-4)
    assert_allclose(counted.augment()["leverage"], repeated.augment()["leverage"].groupby(level=0).first(), rtol=1e-4)


def test_chunked_predictions_equal_those_of_one_chunk(monkeypatch):
    fit = fit_model("binomial mixed")
    expected = [fit.predict(), fit.predict(random_effects="average"), fit.augment()]
    monkeypatch.setattr(mean_evaluator, "_MAX_GRADIENT_ENTRIES", 1)
    for result, frame in zip([fit.predict(), fit.predict(random_effects="average"), fit.augment()], expected):
        pd.testing.assert_frame_equal(result, frame)


def test_checks_recommend_the_models_that_remedy_their_findings():
    table = simulate_table()
    assert 'dispersion="~ z"' in gk.glm("spread ~ x + z", table).check()["advice"].item()
    assert "s(z)" in gk.glm("I(z**2 + curved / 10) ~ x + z", table).check()["advice"][0]
    with pytest.warns(gk.GlmkitWarning, match="vanishes"):
        assert list_findings(gk.glm("positive ~ x", table, "poisson", zero_inflation="~ 1")) == ["boundary estimate"]
