"""R's spellings of operators, constants and functions, against R (reference/formula_spellings.R)."""

import json
import pickle
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose

import glmkit as gk

REFERENCE = json.loads((Path(__file__).parents[2] / "reference" / "formula_spellings.json").read_text())
DATA = pd.DataFrame(REFERENCE["data"])
ROW_NUMBER_TERMS = ["I(1:24)", "seq_along(x)", "I(1:length(x))", "factor(rep(1:3, each=8))", "I(rep(c(1, 5, 2), 8))"]
LABELLED_TERMS = [term for term, case in REFERENCE["cases"].items() if case["levels"] and "contr." not in term]


@pytest.mark.parametrize("term", REFERENCE["cases"])
def test_term_matches_r(term):
    expected = REFERENCE["cases"][term]
    fit = gk.glm(f"y ~ {term}", DATA)
    assert fit.nobs == expected["nobs"]
    assert_allclose(fit.params, expected["coefficients"], rtol=1e-8, atol=1e-10)
    updated = fit.update(". ~ .")
    assert list(updated.params.index) == list(fit.params.index)
    assert_allclose(updated.params, fit.params)
    if term in ROW_NUMBER_TERMS:
        with pytest.raises(gk.DataError, match="depends on other rows"):
            fit.predict(DATA.head(2))
    else:
        expected_means = fit.fittedvalues.dropna().iloc[[4, 7]]
        restored = pickle.loads(pickle.dumps(fit))
        assert_allclose(restored.predict(DATA.loc[expected_means.index])["estimate"], expected_means)


@pytest.mark.parametrize("term", LABELLED_TERMS)
def test_level_labels_match_r(term):
    fit = gk.glm(f"y ~ 0 + {term}", DATA)
    labels = [str(level).replace(" ", "") for level in fit._model.design.predictors[-1].levels]
    assert labels == [label.replace(" ", "") for label in REFERENCE["cases"][term]["levels"]]


@pytest.mark.parametrize(
    "term", ["cut(x, 3)", "interaction(f, g)", 'factor(event, labels=c("no", "yes"))', "as.integer(factor(k))"]
)
def test_encoded_term_is_equal_on_partitions_and_with_frequencies(term):
    expected = REFERENCE["cases"][term]["coefficients"]
    partitions = dd.from_pandas(DATA.sort_values(["f", "event", "k"], ignore_index=True), 4)
    assert_allclose(gk.glm(f"y ~ {term}", partitions).params, expected, rtol=1e-8)
    counts = np.arange(len(DATA)) % 3 + 1
    repeated = gk.glm(f"y ~ {term}", DATA.loc[DATA.index.repeat(counts)])
    assert_allclose(gk.glm(f"y ~ {term}", DATA, freq=counts).params, repeated.params, rtol=1e-8)


@pytest.mark.parametrize(
    "term", ["cut(x, 3)", "interaction(f, g)", "as.logical(event)", "as.character(k)", "as.Date(day)"]
)
def test_missing_input_drops_row(term):
    incomplete = DATA.assign(**{name: DATA[name].drop(10) for name in ("x", "f", "event", "k", "day")})
    fit = gk.glm(f"y ~ {term}", incomplete)
    assert fit.nobs == len(DATA) - 1
    assert_allclose(fit.params, gk.glm(f"y ~ {term}", DATA.drop(10)).params)


def test_labels_cover_levels_whose_rows_have_no_weight():
    fit = gk.glm('y ~ factor(f, labels=c("A", "B", "C"))', DATA, freq=(DATA.f != "a") * 2)
    assert_allclose(fit.params, gk.glm("y ~ f", DATA[DATA.f != "a"]).params)


def test_labelled_response_keeps_order_of_levels():
    expected = gk.glm("k ~ z", DATA, "ordinal").params.to_numpy()
    for response in ("as.ordered(k)", 'ordered(k, labels=c("z", "y", "x", "w"))'):
        assert_allclose(gk.glm(f"{response} ~ z", DATA, "ordinal").params, expected)


def test_as_integer_counts_unused_categories():
    data = DATA.astype({"f": pd.CategoricalDtype(["c", "unused", "b", "a"])})
    assert_allclose(gk.glm("y ~ as.integer(f)", data).design_matrix().iloc[:3, 1], [3, 4, 1])


@pytest.mark.parametrize(
    "arguments",
    [
        "bins=[0, 3, 6, 9]",
        "bins=3, labels=False",
        "[1, 3, 9], include_lowest=True",
        "[1, 5, 10], False",
        "4, right=False",
    ],
)
def test_cut_accepts_pandas_arguments(arguments):
    binned = eval(f"pd.cut(DATA.x, {arguments})")
    assert_allclose(gk.glm(f"y ~ cut(x, {arguments})", DATA).params, gk.glm("y ~ b", DATA.assign(b=binned)).params)


@pytest.mark.parametrize("function", ["cut", "pd.cut"])
def test_binned_term_prints_predicts_and_plots(function):
    data = {"age": [20, 30, 33.5, 40, 49, 35], "y": [1.0, 2, 3, 7, 8, 9]}
    fit = gk.glm(f"y ~ {function}(age, [18, 33.5, 49])", data)
    assert fit.params.index[1].endswith("[T.(33.5, 49]]")
    assert_allclose(fit.predict(age=[33.5, 33.6])["estimate"], [2, 8])
    (curve,) = fit.plot().lines
    assert_allclose(np.unique(curve.get_ydata().round(8)), [2, 8])


def test_dollar_operator_reads_column_of_data():
    d = DATA
    expected = gk.glm("y ~ log(x) + f", d[:20])
    for fit in (
        gk.glm("d$y ~ log(d$x) + d$f", d[:20]),
        gk.glm("d$y ~ log(d$`x`) + f", d[:20].to_dict("series")),
        gk.glm("textbook$y ~ log(textbook$x) + textbook$f", d[:20]),
        gk.glm("y ~ log(x) + z", d[:20]).update(". ~ . - d$z + d$f"),
    ):
        pd.testing.assert_series_equal(fit.params, expected.params)
        assert_allclose(fit.predict(x=2, f="a")["estimate"], expected.predict(x=2, f="a")["estimate"])


def test_dollar_operator_reads_other_frame_or_dict():
    other, options = DATA.assign(x=DATA.z), {"degree": 2}  # noqa: F841
    fit = gk.glm("y ~ other$x + poly(x, options$degree)", DATA)
    assert_allclose(fit.params, gk.glm("y ~ z + poly(x, 2)", DATA).params)
    assert_allclose(fit.update(". ~ . + g").params, gk.glm("y ~ z + poly(x, 2) + g", DATA).params)


def test_python_colons_keep_their_meaning():
    knots = [2, 4, 6, 8]  # noqa: F841
    fit = gk.glm("y ~ ns(x, knots=knots[1:3]) + f.map({'a': 1, 'b': 4, 'c': 2}) + z.map(lambda v: abs(v))", DATA)
    data = DATA.assign(score=DATA.f.map({"a": 1, "b": 4, "c": 2}))
    assert_allclose(fit.params, gk.glm("y ~ ns(x, knots=c(4, 6)) + score + abs(z)", data).params)


def test_quoted_integer_names_column():
    fit = gk.glm("Q(1) ~ Q(2020) + log(Q(2020))", DATA.rename(columns={"y": 1, "x": 2020}))
    assert_allclose(fit.params, gk.glm("y ~ x + log(x)", DATA).params)
    assert_allclose(fit.predict({2020: DATA.x})["estimate"], fit.fittedvalues)


@pytest.mark.parametrize("options", ["center=False", "center=False, ddof=1", "rescale=False", "False, False"])
def test_standardize_matches_patsy(options):
    term = f"standardize(x, {options})"
    assert_allclose(gk.glm(f"y ~ {term}", DATA).design_matrix(), patsy.dmatrix(term, DATA))


def test_comparison_ignores_unicode_form():
    data = DATA.assign(g=DATA.g.map({"u": "cafe\u0301", "v": "tea"}))
    expected = gk.glm("y ~ I(g == 'u')", DATA).params.to_numpy()
    for term in ("I(g == 'caf\u00e9')", "I(g %in% c('cafe\u0301'))"):
        assert_allclose(gk.glm(f"y ~ {term}", data).params, expected)


@pytest.mark.parametrize("term", ["I(k %in% -1:2)", "I(!k %in% 2:3)", "I(x * k %in% 3:-1)", "ns(x, knots=2:2 * 2)"])
def test_r_operators_are_printed_as_written(term):
    assert gk.glm(f"y ~ {term}", DATA).params.index[1].partition("[")[0] == term
