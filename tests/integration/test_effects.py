"""Response-scale and custom contrasts, proportional weights, and slopes of several predictors or groups."""

import json

import dask.dataframe as dd
import marginaleffects
import numpy as np
import pandas as pd
import pytest
import r_reference as r
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import glmkit as gk
from glmkit._inference import mean_totals, slope_sums

RECORDS = json.loads((r.REFERENCE_DIRECTORY / "effects.json").read_text())
DATA = pd.DataFrame(json.loads((r.REFERENCE_DIRECTORY / "means.json").read_text())["data"]).assign(
    w=lambda data: 1 + (data.index + 1) % 3,
    hit=lambda data: (data["count"] > 4).astype(int),
    grade=lambda data: pd.cut(data["y"], [0, 3.5, 5.5, np.inf], labels=False),
)


def run_recorded_call(name, data):
    record = RECORDS[name]
    model, call = ({key: value for key, value in record[part].items() if value} for part in ("model", "call"))
    return getattr(gk.glm(data=data, **model), record["method"])(**call)


@pytest.mark.parametrize("name", RECORDS)
def test_effects_equal_emmeans(name):
    # R's quantile of the studentized range has four digits.
    r.assert_table(run_recorded_call(name, DATA), RECORDS[name]["table"], rtol=2e-6, limits_tol=2e-4)


@pytest.mark.parametrize("name", ["proportional_joint", "proportional_nested", "trend_pairs"])
def test_effects_on_dask_equal_emmeans(name):
    table = run_recorded_call(name, dd.from_pandas(DATA, npartitions=3))
    r.assert_table(table, RECORDS[name]["table"], rtol=2e-6, limits_tol=2e-4)


def test_proportional_weights_count_frequencies_and_skip_missing_rows():
    data = DATA.assign(x=DATA["x"].where(DATA.index % 7 > 0))
    expected = gk.glm("y ~ sex * g + x", r.repeat_rows(data.dropna(), "w")).means("sex", weights="proportional")
    r.assert_same(gk.glm("y ~ sex * g + x", data, freq="w").means("sex", weights="proportional"), expected)


@pytest.mark.parametrize("term", ["treated", "C(treated)"])
def test_marginal_risk_ratio_equals_marginaleffects(term):
    # Under Polars 2, marginaleffects accepts only integer columns.
    data = DATA[["hit", "treated", "w"]].assign(x=(10 * DATA["x"]).astype(int))
    result = smf.glm("hit ~ treated * x + w", data, family=sm.families.Binomial()).fit(tol=1e-12)
    expected = marginaleffects.avg_comparisons(result, variables="treated", comparison="lnratioavg")
    table = gk.glm(f"hit ~ {term} * x + w", data, "binomial").slopes("treated", ratio=True)
    assert table["term"].tolist() == ["treated: 1 / 0"]
    assert_allclose(table["std_error"], expected["std_error"], rtol=1e-3)  # by finite differences
    for column in ("estimate", *r.LIMIT_COLUMNS):
        assert_allclose(table[column], np.exp(expected[column].to_numpy()), rtol=1e-3)


@pytest.mark.parametrize(("response", "family"), [("count", "poisson"), ("grade", "ordinal")])
def test_slopes_of_all_predictors_equal_separate_calls(response, family):
    fit = gk.glm(f"{response} ~ g * x + sex + offset(log(w))", DATA, family, cluster="id")
    expected = pd.concat([fit.slopes(name) for name in ("g", "x", "sex")], ignore_index=True)
    pd.testing.assert_frame_equal(fit.slopes(), expected)
    assert fit.slopes(["sex", "x"], by="time")["term"].unique().tolist() == ["sex: m - f", "x"]


def test_pairwise_slopes_have_the_order_names_and_df_of_contrasts():
    fit = gk.glm("y ~ sex * C(g, levels=['c', 'a', 'b'])", DATA, cluster="w")
    table = fit.slopes("sex", by="g", pairwise=True, adjust="holm")
    weights = {"c - a": [-1, 1, 1, -1, 0, 0], "c - b": [-1, 1, 0, 0, 1, -1], "a - b": [0, 0, -1, 1, 1, -1]}
    expected = fit.contrasts(["g", "sex"], custom=weights, adjust="holm")
    pd.testing.assert_frame_equal(table.drop(columns="term"), expected)


@pytest.mark.parametrize("family", ["ordinal", "multinomial"])
def test_categorical_contrasts_and_pairwise_slopes_compare_each_outcome(family):
    fit = gk.glm("grade ~ sex + x", DATA, family)
    means = fit.means("sex")["estimate"].to_numpy().reshape(2, 3)
    assert_allclose(fit.contrasts("sex", scale="response")["estimate"], means[0] - means[1])
    assert_allclose(fit.contrasts("sex", ratio=True)["estimate"], means[0] / means[1])
    slopes = fit.slopes("x", by="g")["estimate"].to_numpy().reshape(3, 3)
    table = fit.slopes("x", by="g", pairwise=True)
    assert_allclose(table["estimate"], (slopes[[0, 0, 1]] - slopes[[1, 2, 2]]).ravel())
    assert table["outcome"].tolist() == [0, 1, 2] * 3


def test_ratio_under_a_log_link_equals_exp():
    fit = gk.glm("count ~ g + x", DATA, "poisson", cluster="id")
    pd.testing.assert_frame_equal(fit.contrasts("g", ratio=True), fit.contrasts("g", exp=True))


def test_exp_under_a_probit_link_names_ratio():
    with pytest.raises(gk.DataError, match=r"contrasts\(\.\.\., ratio=True\)"):
        gk.glm("hit ~ g", DATA, "binomial", link="probit").contrasts("g", exp=True)


def test_response_contrast_with_a_separated_or_aliased_cell():
    with pytest.warns(gk.GlmkitWarning):
        separated = gk.glm("count ~ g", DATA.assign(count=DATA["count"].where(DATA["g"] != "c", 0)), "poisson")
        aliased = gk.glm("count ~ g * sex", DATA.query("g != 'c' or sex == 'f'"), "poisson")
    table = separated.contrasts("g", ratio=True, ref="a")
    assert table["estimate"].iloc[1] == 0 and table["std_error"].isna().tolist() == [False, True]
    assert separated.contrasts("g", scale="response")["std_error"].isna().tolist() == [False, True, True]
    with pytest.warns(gk.GlmkitWarning, match="aliased"):
        assert aliased.contrasts("g", scale="response")["estimate"].isna().tolist() == [False, True, True]
    assert np.isfinite(aliased.contrasts("g", custom={"b - a": [-1, 1, 0]})["std_error"].item())


def test_constant_predictor_has_no_slope():
    fit = gk.glm("y ~ x + constant", DATA.assign(constant=3.0))
    assert fit.slopes()["estimate"].isna().tolist() == [False, True]
    with pytest.raises(gk.DataError, match="only one value"):
        fit.slopes("constant", ratio=True)


def test_slopes_of_all_predictors_omit_a_binned_one():
    with pytest.warns(gk.GlmkitWarning, match="omits 'x'"):
        assert gk.glm("y ~ I(x > 2) + sex", DATA).slopes()["term"].tolist() == ["sex: m - f"]


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("contrasts", {"term": "g", "custom": {"a": [1, -1]}}, "2 weights for 3 levels.*'a', 'b', 'c'"),
        ("contrasts", {"term": "g", "custom": {"a": [1, np.nan, 0]}}, "finite weights"),
        ("contrasts", {"term": "g", "custom": {"a": ["a", "b", "c"]}}, "finite weights"),
        ("contrasts", {"term": "g", "custom": {"a": [0, 0, 0]}}, "nonzero"),
        ("contrasts", {"term": "g", "custom": [-1, 0, 1]}, "dict"),
        ("contrasts", {"term": "g", "custom": np.ones(3)}, "dict"),
        ("contrasts", {"term": "g", "custom": "consec"}, "Did you mean 'consecutive'"),
        ("contrasts", {"term": "g", "custom": "poly", "ref": "a"}, "only one"),
        ("contrasts", {"term": "g", "ratio": True}, "cross zero"),
        ("contrasts", {"term": "g", "ratio": True, "scale": "link"}, "exp=True"),
        ("contrasts", {"term": "g", "exp": True, "scale": "response"}, "ratio=True"),
        ("means", {"weights": "cells"}, "proportional"),
        ("slopes", {"term": "g", "ratio": True}, "cross zero"),
        ("slopes", {"term": "x", "ratio": True}, "two-valued"),
        ("slopes", {"term": "x", "pairwise": True}, "by="),
        ("slopes", {"term": "x", "pairwise": "g"}, "True or False"),
        ("slopes", {"term": []}, "empty"),
    ],
)
def test_invalid_effect_arguments_raise_data_error(method, arguments, message):
    with pytest.raises(gk.DataError, match=message):
        getattr(gk.glm("I(y - y.mean()) ~ g + x", DATA), method)(**arguments)


def simulate_many_levels(level_count, rows_per_level):
    rng = np.random.default_rng(0)
    g = np.repeat(np.arange(level_count), rows_per_level)
    x = rng.normal(size=len(g))
    eta = rng.normal(size=level_count)[g] + x / 2
    grade = np.digitize(eta + rng.logistic(size=len(g)), [-1, 1])
    return pd.DataFrame({"g": g, "x": x, "h": rng.integers(2, size=len(g)), "grade": grade}).assign(
        count=rng.poisson(np.exp(eta - 1)), hit=grade > 0, y=eta + rng.normal(size=len(g))
    )


@pytest.mark.filterwarnings("ignore::glmkit.GlmkitWarning")  # some levels are separated
@pytest.mark.parametrize(
    ("formula", "family", "level_count"),
    [
        ("y ~ C(g, Sum) + x", "gaussian", 60),
        ("count ~ C(g) + x + offset(h)", "poisson", 90),
        ("hit ~ C(g) + x * h", "binomial", 90),
        ("grade ~ C(g) + x", "ordinal", 60),
        ("grade ~ C(g) + x", "multinomial", 6),
    ],
)
def test_shifted_levels_equal_encoding_each_level(monkeypatch, formula, family, level_count):
    fit = gk.glm(formula, simulate_many_levels(level_count, 8), family)
    table = fit.slopes("g", by="h")
    monkeypatch.setattr(slope_sums, "is_additive", lambda design, name: False)
    r.assert_same(table, fit.slopes("g", by="h"), rtol=1e-8)


@pytest.mark.filterwarnings("ignore::glmkit.GlmkitWarning")
def test_slopes_evaluate_the_rows_far_fewer_times_than_there_are_levels(monkeypatch):
    fit = gk.glm("hit ~ C(g) + x", simulate_many_levels(500, 8), "binomial")
    sum_means, calls = mean_totals.MeanSummation._sum_means, []
    monkeypatch.setattr(mean_totals.MeanSummation, "_sum_means", lambda *args: calls.append(1) or sum_means(*args))
    assert len(fit.slopes("g")) == 499 and 0 < len(calls) < 100
