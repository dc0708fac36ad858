"""Marginal means of nested factors, ratios, exposures and Satterthwaite df, against reference/means.R."""

import json
import tracemalloc
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import r_reference as r
from numpy.testing import assert_allclose

import glmkit as gk
from glmkit._inference.marginal_means import compute_averaged_predictions

REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "means.json").read_text())
DATA = pd.DataFrame(REFERENCE["data"])
TUKEY_TOLERANCES = {"limits_tol": 5e-4, "p_atol": 1e-7}  # R finds Tukey's quantiles to about four digits

pytestmark = [
    pytest.mark.filterwarnings("error:NaN for"),
    pytest.mark.filterwarnings("ignore:.*aliased.*", append=True),
]


def assert_matches_reference(table, expected, **tolerances):
    expected = pd.DataFrame({name: np.atleast_1d(values) for name, values in expected.items()})
    keys = [name for name in expected if not pd.api.types.is_numeric_dtype(expected[name])]
    r.assert_table(table, expected, keys=keys, **tolerances)


@pytest.mark.parametrize("case", REFERENCE["nested"])
def test_nested_means_and_contrasts_equal_emmeans(case):
    record = REFERENCE["nested"][case]
    fit = gk.glm(record["formula"], DATA, record["family"])
    assert_matches_reference(fit.means(**record["call"]), record["means"])
    if "contrasts" in record:
        assert_matches_reference(fit.contrasts(**record["call"]), record["contrasts"], **TUKEY_TOLERANCES)


@pytest.mark.parametrize("case", ["three_stages", "by_data", "reused_labels"])
def test_nested_means_on_dask_equal_emmeans(case):
    record = REFERENCE["nested"][case]
    fit = gk.glm(record["formula"], dd.from_pandas(DATA, 4))
    assert_matches_reference(fit.means(**record["call"]), record["means"])


@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"freq": "w"}])
def test_nesting_ignores_rows_that_are_not_fitted(options):
    crossing_row = DATA.iloc[[0]].assign(g="b", w=0, y=1.0 if options else np.nan)
    data = pd.concat([DATA.assign(w=1), crossing_row], ignore_index=True)
    r.assert_same(gk.glm("y ~ g + site", data, **options).means("g"), gk.glm("y ~ g / site", DATA).means("g"))


def test_one_crossing_row_outside_the_sample_refutes_nesting():
    data = pd.concat([DATA] * 400 + [DATA.iloc[[0]].assign(g="b")], ignore_index=True)
    assert gk.glm("y ~ g + site", data)._model.nesting.get_parents("site") == ()
    assert gk.glm("y ~ g + site", data.iloc[:-1])._model.nesting.get_parents("site") == ("g",)


def test_choosing_nested_levels_drops_the_other_parents():
    table = gk.glm("y ~ g / site", DATA).means(at={"site": ["s1", "s2"]})
    assert_allclose(table["estimate"], DATA.groupby("site")["y"].mean()[["s1", "s2"]].mean())


def test_nested_contrasts_take_a_reference_level():
    table = gk.glm("y ~ g / site", DATA).contrasts("site", ref="s1")
    site_means = DATA.groupby("site")["y"].mean()
    assert_allclose(table["estimate"], site_means.iloc[1:] - site_means.iloc[0])


def test_group_with_one_nested_level_has_no_contrast():
    assert list(gk.glm("y ~ g / site", DATA).contrasts("site", by="g")["g"]) == ["a", "a", "a", "b"]


def test_averaged_predictions_infer_parents_and_keep_the_index():
    fit = gk.glm("y ~ g / site + x", DATA)
    grid = pd.DataFrame({"site": ["s4", "s1"], "x": [1.0, 2.0]}, index=[7, 3])
    table = compute_averaged_predictions(fit._model, grid)
    r.assert_same(table, fit.predict(grid.assign(g=["b", "a"])))
    assert list(table.index) == [7, 3]
    assert list(compute_averaged_predictions(fit._model, grid.assign(g="a"))["estimate"].isna()) == [True, False]


def test_threshold_averages_nested_levels_within_parents():
    fit = gk.glm("y ~ g / site + x", DATA)
    for row in fit.threshold("x", p=5, by="g").itertuples():
        assert fit.means(at={"g": row.g, "x": row.estimate})["estimate"].item() == pytest.approx(5)


@pytest.mark.parametrize("method", ["means", "contrasts"])
@pytest.mark.parametrize(
    ("formula", "cause"), [("y ~ g * sex", r"aliased coefficients: 'g\[T.c\]:sex"), ("y ~ id + g + sex", "'id' in")]
)
def test_remaining_nan_warns_with_its_cause(method, formula, cause):
    fit = gk.glm(formula, DATA.query("g != 'c' or sex == 'f'"))
    with pytest.warns(gk.GlmkitWarning, match=cause):
        table = getattr(fit, method)("g")
    assert list(table["estimate"].isna()) == ([False, False, True] if method == "means" else [False, True, True])


def test_mean_inside_a_separating_gap_is_nan_with_a_warning():
    with pytest.warns(gk.GlmkitWarning):
        fit = gk.glm("y ~ x", {"x": [1, 2, 3, 10, 11, 12], "y": [0, 0, 0, 1, 1, 1]}, "binomial")
    with pytest.warns(gk.GlmkitWarning, match="separation.*x=6"):
        assert_allclose(fit.means("x", at={"x": [3, 6, 10]})["estimate"], [0, np.nan, 1])


def test_slope_at_a_separating_boundary_is_infinite():
    with pytest.warns(gk.GlmkitWarning):
        fit = gk.glm("y ~ x", {"x": [1, 2, 3, 3, 4, 5], "y": [0, 0, 0, 1, 1, 1]}, "binomial")
    assert_allclose(fit.slopes("x")[["estimate", "std_error"]], [[np.inf, np.nan]])


@pytest.mark.parametrize(
    "response", ["log10(y)", "log2(y)", "log(y)", "log(y, 3)", "log(y, base=0.5)", "np.log10(y)", "log2(y / 7)"]
)
def test_exp_gives_geometric_mean_ratios_in_any_base(response):
    table = gk.glm(f"{response} ~ g + x", DATA).contrasts("g", exp=True)
    assert_matches_reference(table, REFERENCE["ratios"], **TUKEY_TOLERANCES)
    r.assert_same(table, gk.glm("log(y) ~ g + x", DATA).contrasts("g", exp=True))


@pytest.mark.parametrize(
    ("response", "family", "link", "remedy"),
    [
        ("I(y > 4)", "binomial", "probit", {"link": "logit"}),
        ("I(y > 4)", "binomial", "cauchit", {"link": "logit"}),
        ("y", "gamma", "inverse", {"link": "log"}),
        ("y", "gaussian", "identity", {"link": "log"}),
        ("count", "poisson", "sqrt", {"link": "log"}),
        ("sqrt(y)", "gaussian", "identity", {"formula": "`y` ~ .", "link": "log"}),
        ("sqrt(count)", "gaussian", "identity", {"formula": "`count` ~ .", "link": "log"}),
        ("cut(y, c(0, 3, 5, 99))", "ordinal", "cloglog", {"link": "logit"}),
    ],
)
def test_exp_without_a_ratio_names_the_link_and_a_working_call(response, family, link, remedy):
    fit = gk.glm(f"{response} ~ g", DATA, family, link=link)
    with pytest.raises(gk.DataError, match=f"{link} link") as error:
        fit.contrasts("g", exp=True)
    assert f'"{next(iter(remedy.values()))}"' in str(error.value)
    assert (fit.update(**remedy).contrasts("g", exp=True)["estimate"] > 0).all()


@pytest.mark.parametrize("offset", ["log_n", "log_half + log_two", "log_n - log(1)", "-minus_log_n"])
def test_precomputed_log_offset_is_held_at_zero(offset):
    n = 1 + DATA["x"]
    data = DATA.assign(n=n, log_n=np.log(n), log_half=np.log(n / 2), log_two=np.log(2), minus_log_n=-np.log(n))
    fit = gk.glm(f"count ~ g + offset({offset})", data, "poisson")
    rates = data.groupby("g")["count"].sum() / data.groupby("g")["n"].sum()
    assert_allclose(fit.means("g")["estimate"], rates, rtol=1e-7)
    assert_allclose(fit.predict("g")["estimate"], rates, rtol=1e-7)


@pytest.mark.parametrize(
    ("formula", "family"), [("y ~ g + offset(x)", "gaussian"), ("count ~ x + offset(x)", "poisson")]
)
def test_other_offsets_are_held_at_their_mean(formula, family):
    assert gk.glm(formula, DATA, family).grid()["x"].item() == pytest.approx(DATA["x"].mean())


def test_repeated_at_value_is_compared_once():
    fit = gk.glm("y ~ x * g", DATA)
    table = fit.contrasts("x", by="g", at={"x": [1, 3, 1], "g": ["b", "a", "b"]})
    pd.testing.assert_frame_equal(table, fit.contrasts("x", by="g", at={"x": [1, 3], "g": ["b", "a"]}))
    with pytest.raises(gk.DataError, match="only one value"):
        fit.contrasts("x", at={"x": [1, 1]})


def test_reference_contrasts_of_many_cells_use_linear_memory():
    fit = gk.glm("y ~ x + count", DATA)
    tracemalloc.start()
    try:
        table = fit.contrasts(["x", "count"], at={"x": range(200), "count": range(200)}, ref=(0, 0))
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(table) == 39_999 and peak_bytes < 100e6
    assert table["estimate"].iloc[-1] == pytest.approx(199 * fit.params[["x", "count"]].sum())


@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        ("means", {"term": [["g"]]}),
        ("means", {"term": {"g": "a"}}),
        ("means", {"term": "g", "by": 3}),
        ("means", {"term": "g", "at": ["x"]}),
        ("means", {"term": "g", "at": {"x": {"low": 1}}}),
        ("means", {"term": "g", "at": {"g": [["a"], ["b"]]}}),
        ("contrasts", {"term": "g", "ref": ["a"]}),
        ("contrasts", {"term": "g", "ref": {"g": "a"}}),
        ("contrasts", {"term": "g", "adjust": ["holm"]}),
        ("slopes", {"term": {"x": 1}}),
        ("slopes", {"term": "x", "by": [["g"]]}),
        ("threshold", {"term": ["x"], "p": 4}),
        ("threshold", {"term": "x", "p": {"x": 4}}),
        ("threshold", {"term": "x", "p": 4, "at": ["g"]}),
        ("derive", {"function": ["x"]}),
    ],
)
def test_container_in_place_of_a_name_raises_data_error(method, arguments):
    with pytest.raises(gk.DataError):
        getattr(gk.glm("y ~ g + x", DATA), method)(**arguments)


def test_binary_columns_are_averaged_in_one_formula_evaluation(monkeypatch):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(2, size=(300, 40))).add_prefix("b").assign(y=rng.normal(size=300))
    fit = gk.glm("y ~ .", data)
    design_type, calls = type(fit._model.design), []
    encode = design_type.encode_new_rows
    monkeypatch.setattr(design_type, "encode_new_rows", lambda *args: calls.append(args) or encode(*args))
    assert fit.means()["estimate"].item() == pytest.approx(fit.params.iloc[0] + fit.params.iloc[1:].sum() / 2)
    assert len(calls) == 2  # the intercept, and all the main effects


@pytest.mark.parametrize("adjust", ["tukey", "dunnett", "sidak", "bonferroni", "holm", "none"])
def test_clustered_contrasts_use_each_row_df(adjust):
    fit = gk.glm("y ~ g + x", DATA, cluster="id")
    table = fit.contrasts("g", adjust=adjust, ref="a" if adjust == "dunnett" else None)
    assert_matches_reference(table, REFERENCE["clustered"][adjust], **TUKEY_TOLERANCES)


def test_clustered_derived_quantities_have_satterthwaite_df():
    fit, expected = gk.glm("y ~ g + x", DATA, cluster="id"), REFERENCE["clustered"]
    assert_matches_reference(fit.means("g"), expected["means"])
    assert_matches_reference(fit.slopes("x"), expected["slope"])
    assert_matches_reference(fit.derive(lambda b: b["g[T.b]"] / b["x"]), expected["ratio"])
    assert_matches_reference(fit.threshold("x", p=4, at={"g": "a"}), expected["threshold"])
    harmonics = gk.glm("y ~ cos(x) + sin(x)", DATA, cluster="id").harmonics()
    assert_matches_reference(harmonics.iloc[:1], expected["amplitude"])


def test_clustered_threshold_limits_are_where_the_band_meets_the_target():
    fit = gk.glm("y ~ x", DATA, cluster="id")
    limits = fit.threshold("x", p=4.5)[["conf_low", "conf_high"]].to_numpy()[0]
    band = fit.predict(x=limits)
    assert_allclose([band["conf_high"].iloc[0], band["conf_low"].iloc[1]], 4.5)


@pytest.mark.parametrize("offset", ["x", DATA["x"].to_numpy()], ids=["name", "array"])
def test_offset_argument_is_held_at_zero(offset):
    expected = DATA.groupby("g")["count"].sum() / np.exp(DATA["x"]).groupby(DATA["g"]).sum()
    assert_allclose(gk.glm("count ~ g", DATA, "poisson", offset=offset).means("g")["estimate"], expected, rtol=1e-7)


def test_errors_that_clusters_cannot_estimate_are_nan():
    with pytest.warns(gk.GlmkitWarning):
        fit = gk.glm("y ~ g + x", DATA, cluster="g")
    with pytest.warns(gk.GlmkitWarning, match="Some slopes"):
        slopes = fit.slopes("g")
    for table in (fit.contrasts("g"), slopes, fit.derive(lambda b: 2 * b["g[T.b]"])):
        assert table["estimate"].notna().all()
        assert table[["std_error", "p_value", "conf_low"]].isna().all(axis=None)


def test_range_too_long_for_len_raises_data_error():
    with pytest.raises(gk.DataError, match="limit"):
        gk.expand_grid(x=range(10**30))
    with pytest.raises(gk.DataError, match="limit"):
        gk.glm("y ~ x", DATA).means(at={"x": range(10**30)})
