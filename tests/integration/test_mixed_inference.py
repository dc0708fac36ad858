"""Tests, tables, resampling and comparison of mixed models, against reference/model_tests.R."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from r_reference import REFERENCE_DIRECTORY, assert_table
from scipy import stats
from sklearn.model_selection import LeaveOneGroupOut

import glmkit as gk
from glmkit._inference.group_resampling import GroupResampler, find_outer_grouping

EXPECTED = json.loads((REFERENCE_DIRECTORY / "model_tests.json").read_text())


@pytest.fixture(scope="module")
def sleep():
    data = gk.dataset("sleepstudy")
    data["arm"] = np.array(list("abc"))[data["Subject"].astype(int) % 3]
    data["phase"] = np.where(data["Days"] % 3 == 0, "u", "v")
    return data[np.arange(1, len(data) + 1) % 7 != 0]


@pytest.fixture(scope="module")
def factorial(sleep):
    return gk.glm("Reaction ~ Days + arm * phase + (Days | Subject)", sleep)


@pytest.fixture(scope="module")
def slopes(sleep):
    return gk.glm("Reaction ~ Days + (Days | Subject)", sleep)


@pytest.mark.parametrize("anova_type", [1, 2, 3])
def test_anova_equals_lmertest(factorial, anova_type):
    assert_table(factorial.anova(anova_type), EXPECTED["mixed_anova"][str(anova_type)], rtol=3e-4)


def test_coefficients_and_joint_test_equal_lmertest(factorial):
    assert_table(factorial.coefs(), EXPECTED["mixed_coefs"], rtol=3e-4)
    assert_table(factorial.test("Days = 0, arm[T.b] = 0"), pd.DataFrame([EXPECTED["mixed_test"]]), rtol=3e-4)


def test_binomial_anova_equals_glmmtmb():
    fit = gk.glm("cbind(incidence, size - incidence) ~ factor(period) + (1 | herd)", gk.dataset("cbpp"), "binomial")
    assert_table(fit.anova(), {"df": [3], "statistic": [EXPECTED["binomial_mixed_lrt"]]}, rtol=1e-4)
    variance = fit.get_variance_components()["estimate"].item() ** 2
    assert fit.stats["icc"] == pytest.approx(variance / (variance + np.pi**2 / 3))


def test_random_effect_tables_equal_lme4(slopes):
    components = slopes.get_variance_components()
    assert components["quantity"].tolist() == ["sd", "sd", "cor", "sd"] and components["group"].iloc[-1] == "Residual"
    assert_allclose(components["estimate"], EXPECTED["mixed_components"], rtol=1e-3)
    assert components.eval("conf_low < estimate < conf_high").all()
    expected = EXPECTED["mixed_effects"]
    assert_table(slopes.get_random_effects(), expected | {"term": [t.strip("()") for t in expected["term"]]}, rtol=1e-4)


@pytest.mark.parametrize("method", ["get_variance_components", "get_random_effects"])
def test_tables_need_random_effects(sleep, method):
    with pytest.raises(gk.FitError, match="has none"):
        getattr(gk.glm("Reaction ~ Days", sleep), method)()


def test_r_squared_equals_nakagawa(slopes):
    expected = EXPECTED["mixed_r_squared"]
    assert_allclose(slopes.stats[list(expected)], list(expected.values()), rtol=1e-4)
    assert "r_squared" not in slopes.stats


def test_compare_refits_by_ml_and_allows_for_the_boundary(sleep, slopes):
    fits = [gk.glm("Reaction ~ Days", sleep), gk.glm("Reaction ~ Days + (1 | Subject)", sleep), slopes]
    comparison = gk.compare(fits)
    assert_table(comparison.table, EXPECTED["mixed_compare"] | {"df": [np.nan, 1, 2]}, rtol=1e-6)
    _, first, second = comparison.table["statistic"]
    expected = [stats.chi2.sf(first, 1) / 2, stats.chi2.sf(second, [1, 2]).mean()]
    assert_allclose(comparison.table["p_value"][1:], expected)
    assert "maximum likelihood" in comparison.notes[0]


def test_compare_tests_a_correlation_without_a_boundary(sleep, slopes):
    row = gk.compare([gk.glm("Reaction ~ Days + (Days || Subject)", sleep), slopes]).table.iloc[1]
    assert row["p_value"] == pytest.approx(stats.chi2.sf(row["statistic"], 1))


def test_compare_does_not_test_different_groups(sleep, slopes):
    assert gk.compare([gk.glm("Reaction ~ Days + (1 | arm)", sleep), slopes]).table["p_value"].isna().all()


def test_cross_validation_predicts_whole_new_groups(sleep):
    data = sleep[sleep["arm"] == "a"]
    fit = gk.glm("Reaction ~ Days + (1 | Subject)", data, method="ml")
    errors = []
    for training, test in LeaveOneGroupOut().split(data, groups=data["Subject"]):
        intercept, slope = fit.update(data=data.iloc[training]).params
        errors += list(data["Reaction"].iloc[test] - intercept - slope * data["Days"].iloc[test])
    assert gk.compare([fit], cv="loo").table["cv_mse"].item() == pytest.approx(np.mean(np.square(errors)))


@pytest.mark.parametrize("kind", ["cases", "parametric"])
def test_bootstrap_includes_the_variance_between_groups(sleep, kind):
    fit = gk.glm("Reaction ~ 1 + (1 | Subject)", sleep)
    assert fit.bootstrap(80, kind, seed=0).std().item() == pytest.approx(fit.bse.item(), rel=0.25)


def test_resampled_nested_groups_are_distinct(sleep):
    model = gk.glm("Reaction ~ Days + (1 | Subject / phase)", sleep)._model
    problem = GroupResampler(model.problem, model.problem.rows, find_outer_grouping(model))(np.random.default_rng(0))
    assert sorted(len(np.unique(codes)) for codes in problem.rows.groups) == [18, 36]


def test_crossed_groups_need_the_parametric_bootstrap(sleep):
    fit = gk.glm("Reaction ~ 1 + (1 | Subject) + (1 | Days)", sleep)
    with pytest.raises(gk.FitError, match="crossed"):
        fit.bootstrap(5)
    assert np.isfinite(fit.coefs(ci="bootstrap", n=5, seed=0)["conf_low"]).all()


def test_summary_names_groups_and_singular_terms(slopes):
    text = repr(slopes)
    assert all(phrase in text for phrase in ("REML", "18 in Subject", "Residual", "Satterthwaite"))
    assert "Singular" not in text
    data = pd.DataFrame({"g": np.repeat(range(6), 4), "y": np.tile([1.0, 2, 4, 7], 6)})
    assert "variance of (1 | g) is zero" in repr(gk.glm("y ~ 1 + (1 | g)", data))
