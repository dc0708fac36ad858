"""subset= and offset=, against R (reference/row_options.R) and against equivalent fits."""

import json
import pickle
from pathlib import Path

import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import glmkit as gk

REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "row_options.json").read_text())


def load_incomplete_births():
    births = gk.dataset("birthwt")
    index = np.arange(len(births))
    return births.assign(age=births["age"].mask(index % 10 == 0), ftv=births["ftv"].mask(index % 7 == 2))


def assert_matches_reference(fit, expected):
    assert_allclose(fit.params, expected["estimate"], rtol=1e-6)
    assert_allclose(fit.bse, expected["std_error"], rtol=1e-6)
    names = ["nobs", "dropped", "aic", "null_deviance"]
    assert_allclose(fit.stats[names], [expected[name] for name in names], rtol=1e-8)


@pytest.mark.parametrize("condition", REFERENCE["subsets"])
def test_subset_with_missing_values_matches_r(condition):
    fit = gk.glm("low ~ lwt + smoke", load_incomplete_births(), "binomial", subset=condition)
    assert_matches_reference(fit, REFERENCE["subsets"][condition])


def test_transforms_use_all_rows_and_unused_levels_are_dropped():
    fit = gk.glm("bwt ~ ns(lwt, 3) + scale(age) + factor(race)", gk.dataset("birthwt"), subset="race > 1")
    assert_matches_reference(fit, REFERENCE["transforms"])


@pytest.mark.parametrize("form", ["expression", "column", "series", "array", "dask"])
def test_offset_argument_adds_to_formula_offset_as_in_r(form):
    data = gk.dataset("insurance").assign(log_holders=lambda frame: np.log(frame["Holders"]))
    offsets = {"column": "log_holders", "series": data["log_holders"][::-1], "array": data["log_holders"].to_numpy()}
    fit = gk.glm(
        "Claims ~ C(District) + offset(as.numeric(Holders > 100))",
        dd.from_pandas(data, 3) if form == "dask" else data,
        "poisson",
        offset=offsets.get(form, "log(Holders)"),
        subset="Holders > 20",
    )
    assert_matches_reference(fit, REFERENCE["offset"])


@pytest.mark.parametrize(
    "build_subset",
    [
        lambda data: "x > 2 and not g == 'c'",
        lambda data: "(x > 2) & ~(g == 'c')",
        lambda data: "is selected",
        lambda data: data["is selected"][::-1],
        lambda data: data["is selected"].tolist(),
        lambda data: data["is selected"].astype("boolean"),
        lambda data: pl.Series(data["is selected"].to_numpy()),
    ],
)
def test_every_subset_form_equals_filtering(sample, assert_same_fit, build_subset):
    data = sample.assign(**{"is selected": (sample["x"] > 2) & (sample["g"] != "c")})
    expected = gk.glm("y ~ x + g", data[data["is selected"]])
    assert_same_fit(gk.glm("y ~ x + g", data, subset=build_subset(data)), expected)


@pytest.mark.parametrize(
    "compute_result",
    [
        lambda fit: fit.stats,
        lambda fit: fit.predict(),
        lambda fit: fit.predict("x"),
        lambda fit: fit.fittedvalues,
        lambda fit: fit.augment(),
        lambda fit: fit.design_matrix(),
        lambda fit: fit.means("g"),
        lambda fit: fit.slopes("x", by="h"),
        lambda fit: fit.anova(),
        lambda fit: fit.check(),
        lambda fit: fit.simulate(2, seed=1),
        lambda fit: fit.bootstrap(3, seed=1),
        lambda fit: fit.to_statsmodels().params,
        lambda fit: fit.update(". ~ . + w").coefs(),
        lambda fit: pickle.loads(pickle.dumps(fit)).update(link="sqrt").coefs(),
        lambda fit: gk.compare([fit.update(". ~ . - g"), fit], cv=3, seed=1).table,
    ],
)
def test_results_with_subset_equal_results_on_filtered_data(sample, compute_result):
    data = sample.assign(z=sample["z"].mask(sample.index % 11 == 0), f=sample.index % 3)
    options = {"family": "poisson", "weights": "w", "freq": "f", "offset": "log(n)"}
    actual = compute_result(gk.glm("count ~ x + z + g", data, subset="x > 2", **options))
    expected = compute_result(gk.glm("count ~ x + z + g", data[data["x"] > 2], **options))
    assert_frame_equal(pd.DataFrame(actual), pd.DataFrame(expected), rtol=1e-6)


def test_plot_draws_only_subset_rows(sample):
    ax = gk.glm("y ~ x", sample, subset="x > 3").plot("x")
    assert ax.dataLim.x0 == pytest.approx(sample.query("x > 3")["x"].min())
    plt.close("all")


@pytest.mark.parametrize("form", ["text", "mask"])
def test_dask_subset_may_exclude_whole_partitions(sample, assert_same_fit, form):
    data = sample.sort_values("x", ignore_index=True)
    partitions = dd.from_pandas(data, 3)
    options = {"subset": "x > 3", "offset": "z"}
    if form == "mask":
        options = {"subset": partitions["x"] > 3, "offset": partitions["z"]}
    fit = gk.glm("y ~ scale(x) + g", partitions, **options)
    expected = gk.glm("y ~ scale(x) + g + offset(z)", data, subset=data["x"] > 3)
    assert_same_fit(fit, expected)
    assert_allclose(fit.predict().compute()["estimate"], expected.fittedvalues)
    assert fit.augment().compute().index.equals(data.index[data["x"] > 3])
    assert_same_fit(fit.update(". ~ . - g"), expected.update(". ~ . - g"))
    assert np.isfinite(gk.compare([fit], cv=3, seed=0).table["cv_mse"]).all()


def test_invalid_values_outside_subset_are_ignored(sample, assert_same_fit):
    is_selected = sample["x"] > 2
    data = sample.assign(
        x=sample["x"].where(is_selected, 0), w=sample["w"].where(is_selected, -1), n=sample["n"].where(is_selected, 0)
    ).assign(z=sample["z"].where(is_selected))
    formula, options = "cbind(s, n - s) ~ log(x) + z", {"family": "binomial", "weights": "w", "missing": "raise"}
    assert_same_fit(gk.glm(formula, data, subset="x > 0", **options), gk.glm(formula, data[is_selected], **options))


def test_subset_removes_unused_response_levels(sample, assert_same_fit):
    expected = gk.glm("g ~ x", sample.query("g != 'a'"), "binomial")
    assert_same_fit(gk.glm("g ~ x", sample, "binomial", subset="g != 'a'"), expected)


def test_different_subsets_are_not_compared(sample):
    fits = [gk.glm("y ~ x", sample, subset=sample.index % 2 == remainder) for remainder in (0, 1)]
    comparison = gk.compare(fits)
    assert comparison.table["aic"].isna().all()
    assert "same subset" in comparison.notes[0]


def test_dot_excludes_columns_named_by_subset_and_offset(sample):
    data = sample[["y", "x", "z"]].assign(train=sample["w"] > 1)
    assert list(gk.glm("y ~ .", data, subset="train", offset="z").params.index) == ["Intercept", "x"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"subset": "x"}, "True or False"),
        ({"subset": np.arange(90) % 2}, "boolean mask"),
        ({"subset": [True, False]}, "subset has 2 values"),
        ({"subset": "x > 99"}, "False in all 90 rows"),
        ({"subset": "xx > 2"}, "In subset=.*Did you mean 'x'"),
        ({"subset": "g = 'a'"}, "=="),
        ({"subset": "x > 2 &"}, "operand"),
        ({"subset": ""}, "operand"),
        ({"subset": {"x": 2}}, "subset"),
        ({"offset": "log(nn)"}, "In offset=.*Did you mean 'n'"),
        ({"offset": "g"}, "'g'|numeric"),
        ({"offset": [1, 2]}, "offset has 2 values"),
        ({"offset": "z", "family": "multinomial"}, "offset"),
    ],
)
def test_invalid_subset_or_offset_raises_error(sample, options, message):
    with pytest.raises(gk.GlmkitError, match=message):
        gk.glm("count ~ x", sample, **options)


def test_offset_expression_is_evaluated_on_new_rows(sample):
    fit = gk.glm("count ~ ns(x, 3) + g", sample, "poisson", offset="log(n)")
    expected = gk.glm("count ~ ns(x, 3) + g + offset(log(n))", sample, "poisson")
    assert_frame_equal(fit.predict(sample.head()), expected.predict(sample.head()))
    assert_frame_equal(fit.means("g"), expected.means("g"))
    table = gk.compare([fit, expected], cv=3, seed=0).table
    assert_allclose(table["cv_deviance"].iloc[0], table["cv_deviance"].iloc[1])


def test_array_offset_must_be_given_for_new_rows(sample):
    fit = gk.glm("count ~ g", sample, "poisson", offset=np.log(sample["n"]))
    rates = sample.groupby("g")["count"].sum() / sample.groupby("g")["n"].sum()
    with pytest.raises(gk.DataError, match=r"predict\(new, offset="):
        fit.predict(sample)
    assert_allclose(fit.predict(sample, offset=np.log(sample["n"]))["estimate"], fit.fittedvalues)
    assert_allclose(fit.predict("g", offset=np.log(10))["estimate"], 10 * rates)
    assert_allclose(fit.means("g")["estimate"], rates)


def test_predict_rejects_offset_that_is_computed_from_columns(sample):
    with pytest.raises(gk.DataError, match="computed from columns"):
        gk.glm("y ~ x", sample, offset="z").predict(sample, offset=0)
