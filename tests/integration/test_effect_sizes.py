"""Sums of squares and whole-fit statistics, against reference/model_tests.R."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from r_reference import REFERENCE_DIRECTORY, load_table

import glmkit as gk

EXPECTED = json.loads((REFERENCE_DIRECTORY / "model_tests.json").read_text())
FORMULA = "bwt ~ age + factor(race) * smoke"


@pytest.mark.parametrize("vcov", [None, "HC3"])
@pytest.mark.parametrize("anova_type", [1, 2, 3])
def test_sums_of_squares_equal_car(anova_type, vcov):
    table = gk.glm(FORMULA, load_table("birthwt"), weights="w", vcov=vcov).anova(anova_type)
    expected = np.array(EXPECTED["sum_squares"][str(anova_type)])
    assert_allclose(table["sum_squares"], expected, rtol=1e-8)
    assert_allclose(table["partial_eta_squared"], expected / (expected + EXPECTED["sum_squares"]["residual"]))


@pytest.mark.parametrize("formula", EXPECTED["linear"])
def test_least_squares_statistics_equal_r(formula):
    statistics, expected = gk.glm(formula, load_table("birthwt"), weights="w").stats, EXPECTED["linear"][formula]
    assert_allclose(statistics[list(expected)], list(expected.values()), rtol=1e-7)


def test_f_statistic_uses_robust_errors():
    fit = gk.glm(FORMULA, load_table("birthwt"), weights="w", vcov="HC3")
    assert fit.stats["f_statistic"] == pytest.approx(EXPECTED["robust_f"])


def test_intercept_only_fit_has_no_f_test():
    assert gk.glm("dist ~ 1", gk.dataset("cars")).stats[["f_statistic", "f_p_value"]].isna().all()


@pytest.mark.parametrize("family", ["poisson", "negbin"])
def test_pseudo_r_squared_equals_r(family):
    fit = gk.glm("art ~ kid5 + ment", gk.dataset("biochemists"), family)
    assert fit.stats["pseudo_r_squared"] == pytest.approx(EXPECTED["pseudo_r_squared"][family])
    assert "sum_squares" not in fit.anova() and "f_statistic" not in fit.stats


def test_statistics_print_without_a_shared_exponent():
    statistics = gk.glm("dist ~ speed", gk.dataset("cars")).stats
    printed = dict(line.split() for line in str(statistics).splitlines())
    assert (printed["nobs"], printed["deviance"], printed["f_p_value"]) == ("50", "11,353.52", "1.48984e-12")
    assert isinstance(statistics, pd.Series) and statistics.dtype == float
