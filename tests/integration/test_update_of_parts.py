"""`update` of random terms and part formulas equals a direct fit of the changed model."""

import pytest
from pandas.testing import assert_series_equal

import glmkit as gk


def assert_same_fit(actual, expected):
    assert_series_equal(actual.params, expected.params)
    assert actual.llf == pytest.approx(expected.llf)


def test_random_term_is_added_and_removed():
    sleep = gk.dataset("sleepstudy")
    fixed, mixed = gk.glm("Reaction ~ Days", sleep), gk.glm("Reaction ~ Days + (Days || Subject)", sleep)
    assert_same_fit(fixed.update(". ~ . + (Days || Subject)"), mixed)
    assert_same_fit(mixed.update(". ~ . - (Days || Subject)"), fixed)
    assert_same_fit(mixed.update(data=sleep[:90]), gk.glm(mixed.formula, sleep[:90]))


def test_part_is_changed_kept_and_removed():
    students = gk.dataset("biochemists")
    fit = gk.glm("art ~ fem + ment", students, "poisson", hurdle="~ .")
    assert_same_fit(fit.update(". ~ . - fem"), gk.glm("art ~ ment", students, "poisson", hurdle="~ fem + ment"))
    expected = gk.glm(fit.formula, students, "poisson", zero_inflation="~ ment + kid5")
    assert_same_fit(fit.update(hurdle=None, zero_inflation="~ . - fem + kid5"), expected)
    assert_same_fit(fit.update(hurdle=None), gk.glm(fit.formula, students, "poisson"))


def test_kept_part_uses_earlier_variables():
    power = 0.5
    fit = gk.glm("art ~ fem", gk.dataset("biochemists"), "poisson", hurdle="~ I(ment^power)")
    power = 1
    assert_same_fit(fit.update(), fit)
    assert len(fit.update(hurdle="~ . + I(ment^power)").params.dropna()) == len(fit.params) + power
