"""Clustered and Newey-West inference against clubSandwich and sandwich (reference/clustered.R) and closed forms."""

import json
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from r_reference import assert_table
from scipy import stats

import glmkit as gk
from glmkit._model.robust import leverage_adjusted

REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "clustered.json").read_text())
DATA = pd.DataFrame(REFERENCE["data"])
COUNT_FORMULA = "count ~ arm + x + h + offset(log(exposure))"
MODELS = {
    "gaussian": {"formula": "y ~ arm + x + h"},
    "weighted": {"formula": "y ~ arm + x + h", "weights": "w"},
    "binomial": {"formula": "event ~ arm + x + h", "family": "binomial"},
    "probit": {"formula": "event ~ arm + x + h", "family": "binomial", "link": "probit"},
    "poisson": {"formula": COUNT_FORMULA, "family": "poisson"},
    "gamma": {"formula": "y ~ arm + x + h", "family": "gamma", "link": "log"},
    "negbin": {"formula": COUNT_FORMULA, "family": "negbin"},
}
ESTIMATORS = {
    **{name: {"cluster": "site", "vcov": name} for name in ("HC0", "HC1", "HC3")},
    "two_way": {"cluster": ["site", "year"]},
    "three_way_hc1": {"cluster": ["site", "year", "shift"], "vcov": "HC1"},
    "newey_west": {"vcov": "HAC"},
    "newey_west_30": {"vcov": "HAC", "lags": 30},
}
ALL_ESTIMATORS = {"CR2": {"cluster": "site"}, **ESTIMATORS}
ignore_negative_variance = pytest.mark.filterwarnings("ignore:.*multiway variance", "ignore:The joint test")


def fit_model(name, data=DATA, **options):
    return gk.glm(data=data, **MODELS[name] | options)


def assert_same_inference(actual, expected):
    pd.testing.assert_frame_equal(actual.coefs(), expected.coefs(), rtol=1e-6)
    pd.testing.assert_frame_equal(actual.anova(), expected.anova(), rtol=1e-6)


def compute_cr2_by_definition(design, response, clusters, combination):
    """The standard error and Satterthwaite df of least squares, from the full hat matrix."""
    pseudoinverse = np.linalg.pinv(design)
    annihilator = np.eye(len(design)) - design @ pseudoinverse
    columns = []
    for rows in (np.flatnonzero(clusters == label) for label in np.unique(clusters)):
        values, vectors = np.linalg.eigh(annihilator[np.ix_(rows, rows)])
        values, vectors = values[values > 1e-10], vectors[:, values > 1e-10]
        adjustment = vectors / np.sqrt(values) @ vectors.T
        columns.append(annihilator[:, rows] @ adjustment @ (combination @ pseudoinverse)[rows])
    gram = np.inner(columns, columns)
    return np.linalg.norm(np.array(columns) @ response), np.trace(gram) ** 2 / (gram**2).sum()


@pytest.mark.parametrize("name", MODELS)
def test_default_tests_equal_clubsandwich(name):
    fit, expected = fit_model(name, cluster="site"), REFERENCE[name]
    assert_table(fit.coefs(), expected["coefs"])
    assert_allclose(fit.pvalues, expected["coefs"]["p_value"], rtol=1e-5)
    assert_table(fit.test("arm[T.b] = 0, arm[T.c] = 0, x = 0"), expected["joint"])
    for anova_type in (2, 3):
        assert_table(fit.anova(anova_type), expected["anova"])


@pytest.mark.parametrize("name", ["gaussian", "weighted", "binomial"])
def test_predictions_means_and_contrasts_equal_clubsandwich(name):
    fit, expected = fit_model(name, cluster="site"), REFERENCE[name]
    for key, table in (
        ("predictions", fit.predict(DATA.head(4), scale="link")),
        ("means", fit.means("arm", scale="link")),
    ):
        assert_table(table, {column: values for column, values in expected[key].items() if column != "p_value"})
    assert_table(fit.contrasts("arm", adjust="none"), expected["contrasts"])


def test_slopes_and_derived_quantities_equal_clubsandwich():
    fit = fit_model("gaussian", cluster="site")
    expected = pd.DataFrame(REFERENCE["gaussian"]["coefs"]).iloc[[3]]
    assert_table(fit.slopes("x"), expected)
    assert_table(fit.derive(lambda coefficients: coefficients["x"]), expected)


def test_comparison_uses_htz_test():
    fits = [gk.glm(formula, DATA, cluster="site") for formula in ("y ~ h", "y ~ arm + x + h")]
    assert_table(gk.compare(fits).table.tail(1), REFERENCE["gaussian"]["joint"])


@pytest.mark.parametrize("vcov", ["CR2", "HC2", "cr2"])
def test_explicit_cr2_equals_default(vcov):
    assert_table(fit_model("poisson", cluster="site", vcov=vcov).coefs(), REFERENCE["poisson"]["coefs"])


def test_more_coefficients_than_clusters_equal_clubsandwich():
    fit = gk.glm("y ~ x + h + factor(year) + factor(shift) + arm", DATA, cluster="site")
    assert_table(fit.coefs(), REFERENCE["wide"]["coefs"])
    assert_table(fit.anova().iloc[[3]], REFERENCE["wide"]["joint"])


@ignore_negative_variance
@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("name", MODELS)
def test_errors_equal_sandwich(name, estimator):
    expected = np.array([np.nan if error == "NaN" else error for error in REFERENCE[name][estimator]])
    assert_allclose(fit_model(name, **ESTIMATORS[estimator]).bse, expected, rtol=1e-6)


@pytest.mark.parametrize(("estimator", "df"), [("HC0", 11), ("HC3", 11), ("two_way", 6)])
def test_df_is_smallest_cluster_count_minus_one(estimator, df):
    fit = fit_model("poisson", **ESTIMATORS[estimator])
    table = fit.coefs()
    assert "df" not in table
    assert_allclose(table["p_value"], 2 * stats.t.sf(table["statistic"].abs(), df))
    assert fit.test("x = 0")["df_resid"].item() == df


@ignore_negative_variance
@pytest.mark.parametrize("estimator", ALL_ESTIMATORS)
def test_dask_equals_memory(estimator):
    options = ALL_ESTIMATORS[estimator]
    actual, expected = (fit_model("poisson", data, **options) for data in (dd.from_pandas(DATA, 5), DATA))
    assert_same_inference(actual, expected)


@ignore_negative_variance
@pytest.mark.parametrize("estimator", ALL_ESTIMATORS)
def test_frequencies_equal_repeated_rows(estimator):
    data = DATA.assign(repeats=np.arange(len(DATA)) % 9, x=DATA["x"].mask(DATA.index == 5))
    expanded = data.loc[data.index.repeat(data["repeats"])]
    options = ALL_ESTIMATORS[estimator]
    assert_same_inference(
        fit_model("weighted", data, freq="repeats", **options), fit_model("weighted", expanded, **options)
    )


def test_aliased_column_does_not_change_cr2():
    table = gk.glm("y ~ arm + x + h + I(2 * x)", DATA, cluster="site").coefs()
    assert_table(table.head(5), REFERENCE["gaussian"]["coefs"])
    assert table.iloc[5, 1:].isna().all()


def test_separated_level_equals_fit_without_its_rows():
    data = DATA.assign(event=DATA["event"].where(DATA["arm"] != "c", 0))
    with pytest.warns(gk.GlmkitWarning, match="Separation"):
        table = fit_model("binomial", data, cluster="site").coefs().drop(index=2)
    assert_table(table, fit_model("binomial", data.query("arm != 'c'"), cluster="site").coefs())


def test_split_plot_equals_exact_f_test():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"plot": np.repeat(np.arange(8), 4), "dose": list("abcd") * 8})
    data = data.assign(
        variety=np.where(data["plot"] < 4, "u", "v"), y=rng.normal(size=32) + rng.normal(size=8).repeat(4)
    )
    plot_means = data.groupby("plot")["y"].mean()
    expected = stats.f_oneway(plot_means[:4], plot_means[4:])
    test = gk.glm("y ~ variety * dose", data, cluster="plot").anova().iloc[0]
    assert_allclose(test[["statistic", "df_resid", "p_value"]].astype(float), [expected.statistic, 6, expected.pvalue])


def test_cluster_fixed_effects_have_nan_tests():
    with pytest.warns(gk.GlmkitWarning, match=r"terms 'factor\(site\)'.*cluster of 'site'"):
        fit = gk.glm("y ~ x + h + factor(site)", DATA, weights="w", cluster="site")
    table = fit.coefs()
    assert_table(table.iloc[1:3], REFERENCE["fixed_effects"]["coefs"])
    assert table.drop(index=[1, 2])[["std_error", "df", "p_value", "conf_low"]].isna().all(axis=None)
    assert_table(fit.test("x = 0, h[T.v] = 0"), REFERENCE["fixed_effects"]["joint"])
    assert fit.anova()["p_value"].isna().tolist() == [False, False, True]
    assert fit.predict(DATA.head(2))["std_error"].isna().all()
    assert "single cluster" in " ".join(repr(fit).split())


@ignore_negative_variance
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        *(("y ~ x + treated", ALL_ESTIMATORS[name]) for name in ("CR2", "HC0", "HC3", "two_way")),
        ("count ~ x + treated", {"family": "poisson", "cluster": "site"}),
        ("event ~ x + treated", {"family": "binomial", "method": "firth", "cluster": "site"}),
        ("shift ~ x + treated", {"family": "ordinal", "cluster": "site"}),
        ("h ~ x + treated", {"family": "multinomial", "cluster": "site"}),
    ],
)
def test_coefficient_from_single_cluster_has_nan_error(formula, options):
    with pytest.warns(gk.GlmkitWarning, match="'treated'.*'site'"):
        table = gk.glm(formula, DATA.assign(treated=1.0 * (DATA["site"] == 12)), **options).coefs()
    assert table.loc[table["p_value"].isna(), "term"].tolist() == ["treated"]


def test_thousand_fixed_effects_equal_demeaned_fit():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"firm": np.repeat(np.arange(1000), 4), "x": rng.normal(size=4000), "y": rng.normal(size=4000)})
    with pytest.warns(gk.GlmkitWarning, match="firm"):
        actual = gk.glm("y ~ x + C(firm)", data, cluster="firm").coefs().dropna()
    demeaned = data[["x", "y"]] - data.groupby("firm").transform("mean")
    assert_table(actual, gk.glm("y ~ 0 + x", demeaned, cluster=data["firm"]).coefs())


@pytest.mark.parametrize(
    ("level_count", "cluster_count", "outlier"), [(2, 30, 1), (2, 30, 1e4), (14, 40, 1), (80, 60, 1)]
)
def test_many_combinations_equal_definition(level_count, cluster_count, outlier):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"g": np.arange(320) % level_count, "x": rng.normal(size=320), "y": rng.normal(size=320)})
    data.loc[0, "x"] = outlier
    clusters = rng.integers(cluster_count, size=320)
    table = gk.glm("y ~ x + C(g)", data, cluster=clusters).predict(pd.concat([data] * 40))
    design = pd.get_dummies(data[["x", "g"]], columns=["g"]).to_numpy(float)
    for row in (0, 7):
        error, df = compute_cr2_by_definition(design, data["y"], clusters, design[row])
        assert_allclose(table.iloc[row][["std_error", "df"]].astype(float), [error, df], rtol=1e-6)
    assert_allclose(table["conf_high"] - table["estimate"], stats.t.ppf(0.975, table["df"]) * table["std_error"])


def test_many_blocks_equal_frequencies_and_statsmodels():
    expanded = DATA.loc[DATA.index.repeat(400)]
    expected = fit_model("poisson", DATA.assign(repeats=400), freq="repeats", cluster="site")
    assert_same_inference(fit_model("poisson", expanded, cluster="site"), expected)
    errors = sm.OLS(expanded["y"], sm.add_constant(expanded["x"])).fit(cov_type="HAC", cov_kwds={"maxlags": 9}).bse
    assert_allclose(gk.glm("y ~ x", expanded, vcov="HAC", lags=9).bse, errors)


@pytest.mark.parametrize("vcov", ["HC2", "HC3"])
@pytest.mark.parametrize("repeats", [1, 400])
def test_unit_leverage_gives_nan_error(vcov, repeats):
    others = DATA.loc[DATA.index[1:].repeat(repeats)].assign(first=0)
    with pytest.warns(gk.GlmkitWarning, match="'first'.*leverage 1"):
        fit = gk.glm("y ~ x + first", pd.concat([DATA.head(1).assign(first=1), others]), "gamma", link="log", vcov=vcov)
    assert_allclose(fit.bse, [*gk.glm("y ~ x", others, "gamma", link="log", vcov=vcov).bse, np.nan], rtol=1e-5)


def test_negative_multiway_variance_warns():
    name = next(name for name in MODELS if "NaN" in REFERENCE[name]["three_way_hc1"])
    with pytest.warns(gk.GlmkitWarning, match="negative"):
        fit_model(name, **ESTIMATORS["three_way_hc1"])


def test_default_is_hc0_above_thousand_clusters():
    data = DATA.loc[DATA.index.repeat(10)]
    assert "CR2" in repr(gk.glm("y ~ x", data, cluster=np.arange(1200) % 1000))
    assert "on 1,000 df and 95% intervals; HC0" in repr(gk.glm("y ~ x", data, cluster=np.arange(1200) % 1001))


def test_size_limit_rejects_explicit_cr2_and_warns_for_default(monkeypatch):
    monkeypatch.setattr(leverage_adjusted, "MAX_CLUSTER_SUM_ENTRIES", 100)
    with pytest.raises(gk.DataError, match="HC0"):
        fit_model("gaussian", cluster="site", vcov="CR2")
    with pytest.warns(gk.GlmkitWarning, match="uses HC0"):
        assert_allclose(fit_model("gaussian", cluster="site").bse, REFERENCE["gaussian"]["HC0"])


@pytest.mark.parametrize(
    ("estimator", "expected"),
    [
        ("CR2", "CR2 robust errors for 12 clusters in 'site'"),
        ("two_way", "HC0 robust errors for 12 clusters in 'site' and 7 clusters in 'year'"),
        ("newey_west", "Newey-West (HAC) errors with 4 lags"),
    ],
)
def test_summary_names_estimator_and_cluster_count(estimator, expected):
    assert expected in " ".join(repr(fit_model("poisson", **ALL_ESTIMATORS[estimator])).split())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vcov": "CR2"}, "requires cluster="),
        ({"vcov": "HAC", "cluster": "site"}, "excludes cluster="),
        ({"lags": 2}, 'vcov="HAC"'),
        ({"vcov": "HAC", "lags": -1}, "lags=-1"),
        ({"vcov": "HAC", "lags": 1.5}, "lags=1.5"),
        ({"vcov": "HAC", "lags": 120}, "less than the number of observations"),
        ({"vcov": "CR2", "cluster": ["site", "year"]}, "multiway"),
        ({"vcov": "CR2", "cluster": "site", "family": "ordinal"}, "ordinal"),
    ],
)
def test_invalid_options_raise_data_error(options, message):
    with pytest.raises(gk.DataError, match=message):
        gk.glm("shift ~ x", DATA, **options)


@pytest.mark.parametrize("vcov", ["CR2", "HC0"])
def test_more_constraints_than_clusters_give_nan_with_warning(vcov):
    fit = gk.glm("y ~ C(year)", DATA, cluster="shift", vcov=vcov)
    with pytest.warns(gk.GlmkitWarning, match="6 constraints.*'shift'"):
        assert fit.anova()["p_value"].isna().all()


@pytest.mark.filterwarnings("ignore:The standard errors and tests of")
def test_average_slope_beside_cluster_effects_equals_statsmodels():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=2000), "g": rng.integers(25, size=2000)})
    data["y"] = rng.poisson(np.exp(0.05 * data.x + rng.normal(0, 0.5, 25)[data.g]))
    fit = gk.glm("y ~ x + C(g)", data, "poisson", cluster="g", vcov="HC1")
    expected = smf.glm("y ~ x + C(g)", data, family=sm.families.Poisson())
    expected = expected.fit(cov_type="cluster", cov_kwds={"groups": data.g}, tol=1e-12).get_margeff()
    assert_allclose(fit.slopes("x")["std_error"], expected.margeff_se[-1], rtol=1e-6)
    assert np.isfinite(fit.update(vcov="CR2").slopes("x")[["std_error", "df"]]).all(axis=None)
    with pytest.warns(gk.GlmkitWarning, match="Some slopes have NaN standard errors"):
        assert fit.slopes("g")["std_error"].isna().all()
