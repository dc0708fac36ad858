"""`to_statsmodels()` against statsmodels' own formula interface, and in marginaleffects."""

import pickle
import warnings

import marginaleffects
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from polars.series.categorical import CatNameSpace

import glmkit as gk

LIMITS = ["conf_low", "conf_high"]
MODELS = {
    "plain": ("y ~ x + g", "gaussian", {}),
    "dot": ("y ~ . - count - hit - s - n - w", "gaussian", {}),
    "transforms": ("log(y) ~ poly(x, 2) + ns(z, 3) + C(g, Sum)", "gaussian", {"weights": "w"}),
    "r_spelling": ("count ~ scale(x) + I(z^2) + I(n %in% c(5, 6, 7)) + factor(g)", "poisson", {"freq": "n"}),
    "offset": ("s ~ x + g + offset(log(n))", "poisson", {}),
    "offset_argument": ("s ~ x + g", "poisson", {"offset": "w"}),
    "subset": ("y ~ x + g", "gaussian", {"subset": "z > -1"}),
    "trials": ("cbind(s, n - s) ~ x * g", "binomial", {"link": "probit"}),
    "aliased": ("y ~ x + I(2 * x) + g", "gamma", {"link": "identity"}),
    "negbin": ("count ~ x + g", "negbin", {}),
    "guess": ("cbind(s, n - s) ~ x + g", "binomial", {"guess": 0.1}),
    "robust": ("count ~ x + g", "poisson", {"vcov": "HC3"}),
    "cluster": ("count ~ x + g", "poisson", {"cluster": "n"}),
    "cluster_hc1": ("count ~ x + g", "poisson", {"cluster": "n", "vcov": "HC1"}),
}


@pytest.fixture(params=MODELS)
def fit(request, sample):
    formula, family, options = MODELS[request.param]
    data = sample.assign(x=sample.x.mask(sample.index == 3)).set_axis(range(200, 110, -1))
    with warnings.catch_warnings(action="ignore", category=gk.GlmkitWarning):
        return gk.glm(formula, data, family, **options)


@pytest.fixture
def polars_1_behavior(monkeypatch):
    """marginaleffects 0.6 needs two behaviours that Polars 2 removed, for any model with a float or a factor."""
    is_in = pl.Series.is_in

    def is_in_with_coercion(series, other, **options):
        return is_in(series, [float(value) for value in other] if series.dtype.is_float() else other, **options)

    def get_categories(namespace):
        series = pl.Series._from_pyseries(namespace._s)
        return series.dtype.categories if series.dtype == pl.Enum else series.cast(pl.String).unique().sort()

    monkeypatch.setattr(pl.Series, "is_in", is_in_with_coercion)
    monkeypatch.setattr(CatNameSpace, "get_categories", get_categories, raising=False)


def fit_reference(formula, data, family=None, **options):
    return smf.glm(formula, data, family=family, **options).fit(tol_criterion="params", tol=1e-11)


def test_predict_applies_formula_to_frame():
    cars = gk.dataset("cars")
    result = gk.glm("dist ~ speed", cars).to_statsmodels()
    # Reference: predict(lm(dist ~ speed, cars), cars[c(1, 50), ]).
    assert_allclose(result.predict(cars.iloc[[0, 49]]), [-1.849460, 80.731124], rtol=1e-6)
    assert result.model.formula == "dist ~ speed"


def test_predictions_equal_those_of_fit(fit, sample):
    new = sample.iloc[[8, 2, 5]].assign(x=[0.5, np.nan, 4.5])
    result, expected = pickle.loads(pickle.dumps(fit.to_statsmodels())), fit.predict(new, level=0.9)
    pd.testing.assert_series_equal(result.predict(new), expected.estimate, check_names=False)
    frame = result.get_prediction(new).summary_frame(alpha=0.1)
    assert frame.index.equals(new.index)
    assert_allclose(frame, expected[["estimate", "std_error", *LIMITS]], rtol=1e-7)
    assert_allclose(result.predict(), fit.fittedvalues, rtol=1e-9)
    assert_allclose(result.predict(new, which="linear"), fit.predict(new, scale="link").estimate, rtol=1e-9)


def test_coefficient_tests_equal_those_of_fit(fit):
    result, expected = fit.to_statsmodels(), fit.coefs().dropna(subset="estimate")
    assert_allclose(result.pvalues, expected.p_value, rtol=1e-7)
    assert_allclose(result.conf_int(), expected[LIMITS], rtol=1e-7)
    assert_allclose(result.t_test(np.eye(len(expected))).pvalue, expected.p_value, rtol=1e-7)


def test_marginaleffects_accepts_result():
    result = gk.glm("dist ~ speed", gk.dataset("cars").astype(int)).to_statsmodels()
    # Reference: summary(lm(dist ~ speed, cars)).
    assert_allclose(marginaleffects.avg_slopes(result)["estimate"], 3.932409, rtol=1e-6)
    assert_allclose(marginaleffects.avg_slopes(result)["std_error"], 0.4155128, rtol=1e-2)  # by finite differences


@pytest.mark.usefixtures("polars_1_behavior")
def test_marginaleffects_results_equal_those_of_fit(fit):
    result = fit.to_statsmodels()
    predictions, expected = marginaleffects.predictions(result), fit.predict()
    assert_allclose(predictions["estimate"], expected.estimate, rtol=1e-9)
    assert_allclose(predictions["std_error"], expected.std_error, rtol=1e-3)
    # marginaleffects does not weight its averages by trials or frequencies.
    if fit.params.notna().all() and "cbind" not in fit.formula and "n" not in fit.grid().columns:
        for term in ("x", "g"):
            slopes, expected = marginaleffects.avg_slopes(result, variables=term), fit.slopes(term)
            assert_allclose(slopes["estimate"], expected.estimate, rtol=1e-4)
            assert_allclose(slopes["std_error"], expected.std_error, rtol=1e-2)


@pytest.mark.usefixtures("polars_1_behavior")
@pytest.mark.parametrize("term", ["x", "scale(x)"])
def test_marginaleffects_grid_uses_offset(sample, term):
    fit = gk.glm(f"s ~ {term} + g + offset(log(n))", sample, "poisson")
    result = fit.to_statsmodels()
    grid = marginaleffects.datagrid(model=result, x=[2.0], g=["b"], n=[1, 10])
    expected = fit.predict(x=2, g="b", n=[1, 10]).estimate
    assert_allclose(marginaleffects.predictions(result, newdata=grid)["estimate"], expected)
    assert marginaleffects.avg_predictions(result, by="g").shape[0] == 3


@pytest.mark.parametrize("factor", ["g", "C(g, Sum)", "C(g, Helmert)"])
def test_term_tests_equal_statsmodels(sample, factor):
    formula = f"count ~ {factor} + x + {factor}:x"
    result = gk.glm(formula, sample, "poisson").to_statsmodels()
    expected = fit_reference(formula, sample, sm.families.Poisson())
    for options in ({}, {"skip_single": True, "combine_terms": ["x"]}):
        pd.testing.assert_frame_equal(
            result.wald_test_terms(**options).table, expected.wald_test_terms(**options).table
        )
    pd.testing.assert_frame_equal(
        result.t_test_pairwise(factor).result_frame, expected.t_test_pairwise(factor).result_frame
    )


@pytest.mark.parametrize("vcov", [None, "HC1"])
def test_clustered_term_tests_equal_those_of_fit(sample, vcov):
    fit = gk.glm("y ~ x + g", sample, cluster="n", vcov=vcov)
    result = fit.to_statsmodels()
    assert_allclose(result.wald_test_terms().table.pvalue[["x", "g"]], fit.anova().p_value, rtol=1e-7)
    assert_allclose(result.t_test_pairwise("g").result_frame["P>|t|"], fit.contrasts("g", adjust="none").p_value)
    average = result.get_prediction(sample[:1], which="mean", average=True)
    assert_allclose(average.conf_int(), fit.predict(sample[:1])[LIMITS], rtol=1e-6)


@pytest.mark.filterwarnings("ignore::glmkit.GlmkitWarning")
def test_inestimable_results_are_nan(sample):
    result = gk.glm("y ~ I(g == 'c') + g", sample).to_statsmodels()
    means = sample.groupby("g").y.mean()
    assert_allclose(result.t_test_pairwise("g").result_frame.coef, [means["b"] - means["a"], np.nan, np.nan])
    assert result.wald_test_terms().table.df_constraint["g"] == 1
    result = gk.glm("y ~ g * h", sample.query("g != 'c' or h != 'v'")).to_statsmodels()
    assert result.predict({"g": ["c", "c"], "h": ["u", "v"]}).isna().tolist() == [False, True]


def test_explicit_offset_replaces_formula_offset(sample):
    result = gk.glm("s ~ x + offset(log(n))", sample, "poisson").to_statsmodels()
    expected = result.predict(sample)
    assert_allclose(result.predict(sample, offset=np.log(sample.n)), expected)
    assert_allclose(result.predict(sample[["x"]], exposure=sample.n), expected)


def test_predict_accepts_model_matrix_and_series(sample):
    fit = gk.glm("y ~ log(x) + g", sample)
    result, matrix = fit.to_statsmodels(), fit.design_matrix()
    for exog in (matrix, matrix.to_numpy()):
        assert_allclose(result.predict(exog), fit.fittedvalues)
    assert_allclose(result.predict(sample.iloc[4]), fit.fittedvalues[4])
    assert_allclose(result.model.fit(cov_type="HC0").predict(sample), fit.fittedvalues)


@pytest.mark.parametrize(
    ("options", "name"),
    [({}, "nonrobust"), ({"vcov": "HC3"}, "HC3"), ({"vcov": "HAC"}, "HAC"), ({"cluster": "n"}, "cluster-robust (CR2)")],
)
def test_summary_names_covariance(sample, options, name):
    summary = str(gk.glm("count ~ x", sample, "poisson", **options).to_statsmodels().summary())
    assert name in summary
    assert ("nonrobust" in summary) == (not options)


def test_pairwise_test_of_numeric_term_lists_factors(sample):
    with pytest.raises(gk.DataError, match="'x'.*'g'"):
        gk.glm("y ~ x + g", sample).to_statsmodels().t_test_pairwise("x")


@pytest.mark.filterwarnings("error")
def test_unusual_link_emits_no_warning(sample):
    assert gk.glm("y ~ x", sample, "gamma").to_statsmodels().family.link.power == -1


@pytest.mark.filterwarnings("ignore::glmkit.GlmkitWarning")
@pytest.mark.parametrize("options", [{"cluster": "n"}, {"vcov": "HC3"}], ids=str)
def test_inestimable_errors_do_not_affect_other_terms(sample, options):
    fit = gk.glm("y ~ x + first_row", sample.assign(first_row=sample.index == 0), **options)
    result, new = fit.to_statsmodels(), {"x": [sample.x[0], 2], "first_row": [True, False]}
    expected = fit.coefs().p_value
    assert expected.isna().tolist() == [False, False, True]
    assert_allclose(result.wald_test_terms().table.pvalue, expected)
    assert_allclose(result.t_test(np.eye(3)).pvalue, expected)
    assert_allclose(result.get_prediction(new).summary_frame(), fit.predict(new)[["estimate", "std_error", *LIMITS]])


def test_average_prediction_equals_statsmodels(sample):
    result = gk.glm("s ~ x + g + offset(log(n))", sample, "poisson").to_statsmodels()
    reference = fit_reference("s ~ x + g", sample, sm.families.Poisson(), offset=np.log(sample.n))
    expected = reference.get_prediction(sample[:9], offset=np.log(sample.n.to_numpy()[:9]), which="mean", average=True)
    actual = result.get_prediction(sample[:9], which="mean", average=True)
    assert_allclose(actual.summary_frame(), expected.summary_frame(), rtol=1e-6)
