"""Means, contrasts, slopes and thresholds of mixed, two-part and smooth models."""

import json
import re
from functools import cache

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import r_reference as r
from numpy.testing import assert_allclose

import glmkit as gk

REFERENCE = json.loads((r.REFERENCE_DIRECTORY / "model_effects.json").read_text())
RECORDS = REFERENCE["records"]
DATA = pd.DataFrame(REFERENCE["data"]).assign(
    amount=lambda data: np.exp(data["y"] / 2),
    share=lambda data: 1 / (1 + np.exp(-data["y"])),
    grade=lambda data: pd.cut(data["y"], [-np.inf, -0.5, 0.7, np.inf], labels=False),
    guessed=lambda data: data["hit"] | (data.index % 4 == 0),
    number=lambda data: data["id"].str[1:].astype(int),
    site=lambda data: "site " + (data["number"] // 6).astype(str),
)
LINEAR_MIXED = "y ~ arm * x + g + (x | id)"


@cache
def fit_model(formula, family="gaussian", **options):
    return gk.glm(formula, DATA, family, **options)


@pytest.mark.parametrize("name", RECORDS)
def test_model_effects_equal_r(name):
    record = RECORDS[name]
    table = getattr(fit_model(**record["model"]), record["method"])(**record["call"])
    r.assert_table(table, {column: np.atleast_1d(own) for column, own in record["table"].items()}, rtol=2e-3)


@pytest.mark.parametrize("random_effects", ["conditional", "zero", "average"])
@pytest.mark.parametrize(
    "model", [(LINEAR_MIXED,), ("hit ~ arm + g + x + (x | id)", "binomial")], ids=["linear", "logit"]
)
def test_means_of_single_cells_equal_predictions(model, random_effects):
    fit = fit_model(*model)
    at = {"id": ["s03", "s05"], "arm": "drug", "g": "b", "x": 1.5}
    expected = fit.predict(fit.grid(at=at), random_effects=random_effects).drop(columns="x")
    r.assert_same(fit.means("id", at=at, random_effects=random_effects), expected)


def test_grid_has_a_grouping_column_only_if_named():
    fit = fit_model(LINEAR_MIXED)
    assert "id" not in fit.grid("g")
    assert fit.grid("id")["id"].tolist() == sorted(set(DATA["id"]))


def test_effects_by_group_use_the_modes():
    fit = fit_model("y ~ x + (x | id)")
    modes = fit.get_random_effects().pivot(index="level", columns="term", values="estimate")
    intercepts, slopes = fit.params["Intercept"] + modes["Intercept"], fit.params["x"] + modes["x"]
    by_group = fit.slopes("x", by="id")
    assert_allclose(by_group["estimate"], slopes, rtol=1e-7)
    assert_allclose(fit.threshold("x", p=0, by="id")["estimate"], -intercepts / slopes, rtol=1e-7)
    # Three routes to the error of one group's slope.
    r.assert_same(fit.contrasts("x", by="id", at={"x": [1, 0]}), by_group, rtol=1e-5)
    r.assert_same(fit.contrasts("x", by="id", at={"x": [1, 0]}, scale="response"), by_group, rtol=1e-5)
    assert_allclose(fit.contrasts("id", at={"x": 0}, ref="s01")["estimate"], intercepts[1:] - intercepts.iloc[0])


def test_mixed_effects_on_dask_equal_those_in_memory():
    formula = "y ~ g + x + (x | number)"
    fit, lazy_fit = fit_model(formula), gk.glm(formula, dd.from_pandas(DATA, npartitions=3))
    for compute_table in (lambda fit: fit.means("g", by="number"), lambda fit: fit.slopes(by="number")):
        r.assert_same(compute_table(lazy_fit), compute_table(fit), rtol=1e-4)


def test_nested_groups_have_a_mean_for_each_fitted_combination():
    fit = fit_model("y ~ x + (1 | site / id)")
    assert len(fit.means(["site", "id"])) == DATA["id"].nunique()
    with pytest.raises(gk.DataError, match="Name 'site' too"):
        fit.means("id")
    with pytest.raises(gk.DataError, match="not one of its levels"):
        fit.means(at={"site": "site 9"})
    with pytest.raises(gk.DataError, match="grouping column"):
        fit.slopes("site")


def test_many_level_slopes_of_a_population_mean_equal_averaged_predictions():
    fit = fit_model("hit ~ site + x + (x | id)", "binomial")
    sites = sorted(set(DATA["site"]))
    averages = [fit.predict(DATA.assign(site=site), random_effects="average")["estimate"].mean() for site in sites]
    assert_allclose(fit.slopes("site")["estimate"], np.array(averages[1:]) - averages[0], rtol=1e-6)


@pytest.mark.parametrize(
    ("model", "options", "call"),
    [
        (("guessed ~ x", "binomial"), {"guess": "estimate"}, {"p": 0.7}),
        (("count ~ x", "poisson"), {"hurdle": "~ x"}, {"p": 2.5}),
        (("y ~ x", "gaussian"), {"dispersion": "~ x"}, {"p": 1.4, "part": "dispersion"}),
        (("hit ~ x + (1 | id)", "binomial"), {}, {"p": 0.6, "random_effects": "average"}),
    ],
)
def test_prediction_at_the_threshold_equals_the_target(model, options, call):
    fit, call = fit_model(*model, **options), dict(call)
    target = call.pop("p")
    threshold = fit.threshold("x", target, **call).iloc[0]
    predicted = fit.predict(x=threshold["estimate"] + np.array([-1e-4, 0, 1e-4]), **call)
    assert predicted["estimate"][1] == pytest.approx(target)
    slope = np.ptp(predicted["estimate"]) / 2e-4
    assert threshold["std_error"] == pytest.approx(predicted["std_error"][1] / slope, rel=1e-4)
    assert threshold["conf_low"] < threshold["estimate"] < threshold["conf_high"]


def test_default_threshold_above_an_estimated_floor_is_the_median_dose():
    data = {"dose": range(8), "dead": [11, 9, 14, 19, 29, 41, 46, 49]}
    fit = gk.glm("cbind(dead, 50 - dead) ~ dose", data, "binomial", guess="estimate")
    columns = ["estimate", "std_error"]
    r.assert_same(fit.threshold("dose")[columns], fit.derive(lambda b: -b["Intercept"] / b["dose"])[columns], 1e-5)


def test_vanishing_inflation_leaves_the_effects_of_the_count_model():
    data = DATA.assign(count=DATA["count"] + 2)
    with pytest.warns(gk.GlmkitWarning, match="vanishes"):
        fit = gk.glm("count ~ g + x", data, "poisson", zero_inflation="~ g")
    expected = gk.glm("count ~ g + x", data, "poisson")
    r.assert_same(fit.contrasts("g"), expected.contrasts("g"), 1e-5)
    r.assert_same(fit.slopes(), expected.slopes(), 1e-5)
    with pytest.warns(gk.GlmkitWarning, match="undetermined.*remove their term"):
        assert fit.contrasts("g", part="zero")["estimate"].isna().all()


def test_derive_and_harmonics_use_the_labels_of_parts():
    fit = fit_model("count ~ cos(x) + sin(x)", "poisson", zero_inflation="~ cos(x) + sin(x)")
    table = fit.derive(lambda b: {part: np.hypot(b[part, "cos(x)"], b[part, "sin(x)"]) for part in ("mean", "zero")})
    amplitudes = fit.harmonics().query("quantity == 'amplitude'")
    assert amplitudes["part"].tolist() == ["mean", "zero"]
    assert_allclose(amplitudes[["estimate", "std_error"]], table[["estimate", "std_error"]], rtol=1e-5)
    with pytest.raises(gk.DataError, match=r"b\['mean', 'cos\(x\)'\]"):
        fit.derive(lambda b: b["cos(x)"])


MODELS = {
    "linear mixed": (LINEAR_MIXED, "gaussian", {}),
    "crossed logistic": ("hit ~ arm + g + x + (1 | id) + (1 | site)", "binomial", {}),
    "ordinal mixed": ("grade ~ arm + g + x + (1 | id)", "ordinal", {}),
    "inverse gamma": ("amount ~ arm + g + x", "gamma", {"link": "inverse"}),
    "multinomial": ("grade ~ arm + g + x", "multinomial", {}),
    "zero-inflated": ("count ~ arm + g + x", "negbin", {"zero_inflation": "~ g"}),
    "hurdle": ("count ~ arm + g + x", "poisson", {"hurdle": "~ g + x"}),
    "dispersion": ("amount ~ arm + g + x", "gamma", {"dispersion": "~ g + x", "link": "log"}),
    "beta": ("share ~ arm + g + x", "beta", {}),
    "tweedie": ("count ~ arm + g + x", "tweedie", {}),
    "truncated": ("I(count + 1) ~ arm + g + x", "truncated_poisson", {}),
    "estimated guess": ("guessed ~ arm + g + x", "binomial", {"guess": "estimate"}),
    "smooth": ("hit ~ arm + g + s(x, by=arm)", "binomial", {}),
    "mixed smooth": ("wave ~ arm + g + s(x) + (1 | id)", "gaussian", {}),
    "zero-inflated mixed": ("count ~ arm + g + x + (1 | id)", "poisson", {"zero_inflation": "~ g"}),
    "zero-inflated smooth": ("count ~ arm + g + s(x)", "poisson", {"zero_inflation": "~ g"}),
}
CALLS = [
    ("means", {"term": "g", "by": "arm"}),
    ("means", {"term": "g", "scale": "link", "weights": "proportional"}),
    ("contrasts", {"term": "g"}),
    ("contrasts", {"term": "g", "exp": True}),
    ("contrasts", {"term": "g", "ratio": True}),
    ("contrasts", {"term": "g", "scale": "response", "custom": "poly"}),
    ("slopes", {}),
    ("slopes", {"term": "x", "by": "arm", "pairwise": True}),
    ("slopes", {"term": "g", "ratio": True}),
    ("threshold", {"term": "x"}),
]
DOCUMENTED_REASONS = "cross zero|gives no ratio|no single|more than once"


@pytest.mark.parametrize("name", MODELS)
def test_every_effect_is_finite_or_raises_a_reason(name):
    formula, family, options = MODELS[name]
    fit = fit_model(formula, family, **options)
    variants = [{}]
    if "|" in formula:
        variants += [{"random_effects": "zero"}, {"random_effects": "average"}, {"by": "id"}]
    variants += [{"part": "zero"}] * bool({"zero_inflation", "hurdle"} & set(options))
    variants += [{"part": "dispersion"}] * ("dispersion" in options)
    tables = [fit.derive(lambda b: np.ravel(b)[1] * 2)]
    for variant in variants:
        for method, arguments in CALLS:
            if method == "threshold":  # a target that every curve reaches
                if "by" in variant or variant.get("part") == "zero" and "hurdle" not in options:
                    continue
                arguments = arguments | {"p": fit.predict(x=2, **variant)["estimate"].iloc[0]}
            try:
                tables.append(getattr(fit, method)(**arguments | variant))
            except (gk.DataError, gk.FitError) as error:
                assert re.search(DOCUMENTED_REASONS, str(error)), error
    assert len(tables) > 6 * len(variants)
    for table in tables:
        assert np.isfinite(table[["estimate", "std_error"]]).all(axis=None), table
        assert table[list(r.LIMIT_COLUMNS)].notna().all(axis=None), table
        assert ("df" in table) == ("df" in fit.coefs())
    with pytest.raises(gk.FitError, match="harmonic|no pair"):
        fit.harmonics()
