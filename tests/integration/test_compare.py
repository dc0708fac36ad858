"""Model comparison against R's AIC, anova and boot::cv.glm."""

import numpy as np
import pandas as pd
import pytest
import r_reference as r
from numpy.testing import assert_allclose
from scipy import stats

import glmkit as gk

TEST_COLUMNS = ["df", "statistic", "p_value"]
CV_COLUMNS = ["cv_mse", "cv_deviance"]


def fit_polynomials(*degrees):
    return {f"degree {k}": gk.glm(f"dist ~ poly(speed, {k})", r.load_table("cars")) for k in degrees}


@pytest.mark.parametrize("name", r.list_cases("compare"))
def test_results_match_r(name):
    expected = r.get_record("compare", name)
    fits = [r.fit_model(name, formula=expected["smaller"]), r.get_cached_fit(name)]
    comparison = gk.compare(fits, cv="loo" if "cv_mse" in expected["result"] else None)
    r.assert_table(comparison.table, expected["result"])


def test_leave_one_out_errors_match_reference_by_degree():
    comparison = gk.compare(fit_polynomials(1, 2, 3), cv="loo")
    assert list(comparison.table.index) == ["degree 1", "degree 2", "degree 3"]
    assert_allclose(comparison.table["cv_mse"], [246.41, 243.03, 246.83], atol=0.005)
    assert comparison.notes == []


@pytest.mark.parametrize("name", ["gaussian_line", "gamma"])
def test_one_fold_per_row_equals_leave_one_out(name):
    fits = [r.get_cached_fit(name)] * 2
    r.assert_same(gk.compare(fits, cv=len(r.load_model_data(name)), seed=0).table, gk.compare(fits, cv="loo").table)


@pytest.mark.parametrize(
    ("formula", "family", "options"),
    [
        ("dist ~ ns(speed, df=3)", "gaussian", {}),
        ("dist ~ speed", "negbin", {}),
        ("dist ~ speed", "poisson", {"method": "firth"}),
    ],
    ids=["knots", "theta", "firth"],
)
def test_leave_one_out_equals_refitting(formula, family, options):
    data = r.load_table("cars").iloc[1::2]
    errors = [
        row.dist
        - gk.glm(formula, data.drop(row.Index), family, **options).predict({"speed": [row.speed]})["estimate"].item()
        for row in data.itertuples()
    ]
    table = gk.compare([gk.glm(formula, data, family, **options)] * 2, cv="loo").table
    assert_allclose(table["cv_mse"], np.mean(np.square(errors)), rtol=1e-6)


@pytest.mark.parametrize("family", ["ordinal", "multinomial"])
def test_categorical_cv_deviance_matches_closed_form(family):
    counts = np.array([4, 7, 3])
    fit = gk.glm("y ~ 1", {"y": np.repeat([1, 2, 3], counts)}, family=family)
    expected = -2 * np.average(np.log((counts - 1) / (counts.sum() - 1)), weights=counts)
    assert_allclose(gk.compare([fit, fit], cv="loo").table["cv_deviance"], expected, rtol=1e-6)


@pytest.mark.parametrize("seed", [None, 1])
def test_models_share_folds(seed):
    raw = gk.glm("dist ~ speed + I(speed^2)", r.load_table("cars"))
    table = gk.compare([r.get_cached_fit("gaussian_curve"), raw], cv=5, seed=seed).table
    assert_allclose(table[CV_COLUMNS].iloc[0], table[CV_COLUMNS].iloc[1], rtol=1e-8)


def test_seed_determines_folds():
    first, repeated, other = (gk.compare(fit_polynomials(1, 2), cv=5, seed=seed).table for seed in (1, 1, 2))
    assert first.equals(repeated)
    assert not first.equals(other)


@pytest.mark.parametrize("cv", [5, "loo"])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_frequencies_equal_repeated_rows(family, cv):
    def build_table(data, **options):
        fits = [gk.glm(formula, data, family, **options) for formula in ("dist ~ 1", "dist ~ speed")]
        return gk.compare(fits, cv=cv, seed=1).table

    r.assert_same(build_table(r.load_table("cars"), freq="w"), build_table(r.repeat_rows(r.load_table("cars"), "w")))


def test_clustered_cross_validation_holds_out_clusters():
    data = r.load_table("cars")
    errors = pd.concat(
        rows.dist - np.polyval(np.polyfit(data.speed.drop(rows.index), data.dist.drop(rows.index), 1), rows.speed)
        for _, rows in data.groupby("block")
    )
    table = gk.compare([r.get_cached_fit("gaussian_line", "cluster")] * 2, cv=data.block.nunique(), seed=0).table
    assert_allclose(table["cv_mse"], (errors**2).mean())


def test_level_missing_from_training_fold_is_reported():
    fit = gk.glm("bwt ~ factor(ptl)", r.load_table("birthwt"))
    assert gk.compare([r.get_cached_fit("gaussian"), fit], cv="loo").notes


def test_robust_fits_are_compared_by_wald_tests():
    smaller = r.fit_model("binomial", formula="low ~ lwt + smoke", vcov="HC1")
    larger = r.get_cached_fit("binomial", "HC1")
    expected = larger.test("age = 0, race[T.black] = 0, race[T.other] = 0")
    r.assert_same(gk.compare([smaller, larger]).table[TEST_COLUMNS].iloc[1:], expected[TEST_COLUMNS])


def test_nested_test_is_independent_of_model_order():
    descending, ascending = (gk.compare(fit_polynomials(*degrees)).table for degrees in [(3, 1), (1, 3)])
    assert descending["p_value"].iloc[1] == pytest.approx(ascending["p_value"].iloc[1])


@pytest.mark.parametrize(
    "change",
    [
        {"formula": "low ~ ht + ui + ftv + ptl + I(lwt^2) + I(age^2)"},
        {"formula": "low ~ age + lwt + race + smoke + ht", "link": "probit"},
        {"formula": "low ~ age + lwt + race + smoke + ht + offset(ui)"},
    ],
    ids=["other terms", "other link", "other offset"],
)
def test_non_nested_models_have_no_test(change):
    table = gk.compare([r.get_cached_fit("binomial"), r.fit_model("binomial", **change)]).table
    assert table[TEST_COLUMNS].isna().to_numpy().all()
    assert table["delta_aic"].notna().all()


@pytest.mark.parametrize(
    ("change", "masked_column"),
    [
        (lambda data: {"data": data.iloc[1:]}, "delta_aic"),
        (lambda data: {"data": data.assign(dist=data.dist + 1)}, "delta_aic"),
        (lambda data: {"formula": "log(dist) ~ speed"}, "delta_aic"),
        (lambda data: {"family": "poisson"}, "delta_aic"),
        (lambda data: {"family": "gamma"}, "deviance"),
    ],
    ids=["other rows", "other values", "other response", "discrete and continuous", "other family"],
)
def test_incomparable_statistics_are_nan_with_note(change, masked_column):
    comparison = gk.compare(
        [r.get_cached_fit("gaussian_line"), r.fit_model("gaussian_line", **change(r.load_table("cars")))]
    )
    assert comparison.table[[masked_column, "p_value"]].iloc[1].isna().all()
    assert comparison.notes


@pytest.mark.parametrize("families", [("poisson", "negbin"), ("gaussian", "gamma")])
def test_aic_is_comparable_within_discrete_or_continuous_families(families):
    fits = [r.fit_model("gaussian_line", family=family) for family in families]
    table = gk.compare(fits).table
    assert_allclose(table["aic"], [fit.aic for fit in fits])
    assert table["mse"].notna().all()


@pytest.mark.parametrize("cv", [1, 51, "all"])
def test_invalid_cv_raises_error(cv):
    with pytest.raises(gk.GlmkitError, match="cv"):
        gk.compare(fit_polynomials(1, 2), cv=cv)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_leave_one_out_standard_error_matches_refits(family):
    data = r.load_table("cars").iloc[::3]
    repeated = r.repeat_rows(data, "w")
    squared_errors = [
        (
            row.dist
            - gk.glm("dist ~ speed", repeated.drop(row.Index), family).predict(speed=row.speed)["estimate"].item()
        )
        ** 2
        for row in repeated.itertuples()
    ]
    comparison = gk.compare([gk.glm("dist ~ speed", data, family, freq="w")], cv="loo")
    assert_allclose(comparison.std_errors["cv_mse"], stats.sem(squared_errors), rtol=1e-6)


def test_fold_standard_error_weights_folds_by_size():
    data = r.load_table("cars").assign(block=lambda frame: np.digitize(frame.index, [5, 20, 30]))
    groups = [rows for _, rows in data.groupby("block")]
    fold_means = np.array([((rows.dist - data.dist.drop(rows.index).mean()) ** 2).mean() for rows in groups])
    variance = np.cov(fold_means, aweights=list(map(len, groups)), ddof=0)
    comparison = gk.compare([gk.glm("dist ~ 1", data, cluster="block")], cv=4)
    assert_allclose(comparison.std_errors, np.sqrt(variance / 3))


def test_standard_errors_exist_only_for_comparable_cross_validated_scores():
    fits = [r.fit_model("gaussian_line", family=family) for family in ("gaussian", "poisson")]
    assert gk.compare(fits).std_errors is None
    assert gk.compare(fits, cv=3, seed=0).std_errors.notna().all().to_dict() == {"cv_mse": True, "cv_deviance": False}
