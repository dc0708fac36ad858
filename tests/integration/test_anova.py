"""Tests of terms and of hypotheses against R's anova, car::Anova and car::linearHypothesis."""

import numpy as np
import pytest
import r_reference as r

import glmkit as gk


@pytest.mark.parametrize("case", r.list_cases("anova"))
def test_anova_equals_r(case):
    name, anova_type = case.split("/")
    r.assert_table(r.get_cached_fit(name).anova(type=int(anova_type)), r.get_record("anova", case), atol=1e-7)


@pytest.mark.parametrize("case", r.list_cases("wald_anova"))
def test_robust_anova_equals_r(case):
    name, errors, anova_type = case.split("/")
    r.assert_table(r.get_cached_fit(name, errors).anova(type=int(anova_type)), r.get_record("wald_anova", case))


@pytest.mark.parametrize("case", r.list_cases("test"))
def test_hypothesis_equals_r(case):
    expected = r.get_record("test", case)
    r.assert_table(r.get_cached_fit(*case.split("/")).test(expected["text"]), expected["result"])


def test_default_type_is_2():
    r.assert_table(r.get_cached_fit("gaussian").anova(), r.get_record("anova", "gaussian", 2))


def test_submodels_keep_guess_rate():
    table = r.get_cached_fit("guess").anova()
    r.assert_table(table[table["term"] == "task"], r.get_record("anova_one_term", "guess"))


def test_type_3_is_invariant_to_contrast_coding():
    fit = r.fit_model("gaussian", formula='bwt ~ lwt + relevel(race, ref="other") * smoke')
    expected = {column: values for column, values in r.get_record("anova", "gaussian", 3).items() if column != "term"}
    r.assert_table(fit.anova(type=3), expected)


@pytest.mark.parametrize("anova_type", [1, 2, 3])
@pytest.mark.parametrize("name", ["gaussian", "binomial_crossed", "negbin"])
def test_frequencies_equal_repeated_rows(name, anova_type):
    expanded = r.fit_model(name, data=r.repeat_rows(r.load_model_data(name), "w"))
    r.assert_same(r.fit_model(name, freq="w").anova(type=anova_type), expanded.anova(type=anova_type))


def test_submodels_use_rows_of_full_model():
    data = r.load_table("birthwt")
    data["lwt"] = data.lwt.where(data.age > 19)
    r.assert_same(r.fit_model("binomial", data=data).anova(), r.fit_model("binomial", data=data.dropna()).anova())


def test_separating_term_has_limiting_likelihood_ratio():
    with pytest.warns(gk.GlmkitWarning):
        table = gk.glm("y ~ x", {"x": range(6), "y": [0, 0, 0, 1, 1, 1]}, family="binomial").anova()
    assert table["statistic"].item() == pytest.approx(12 * np.log(2))


@pytest.mark.parametrize("name", ["firth", "lapse"])
def test_anova_supports_firth_and_lapse_fits(name):
    table = r.get_cached_fit(name).anova()
    assert len(table) == 4
    assert (table["statistic"] > 0).all()
    assert table["p_value"].between(0, 1).all()


def test_redundant_hypothesis_adds_no_df():
    fit = r.get_cached_fit("binomial")
    r.assert_same(fit.test("age = 0, lwt = 0, age = lwt"), fit.test("age = 0, lwt = 0"))


def test_unknown_coefficient_raises_error():
    with pytest.raises(gk.GlmkitError, match="smok"):
        r.get_cached_fit("binomial").test("smok = 0")


def test_unknown_type_raises_error():
    with pytest.raises(gk.GlmkitError, match="type"):
        r.get_cached_fit("binomial").anova(type=4)


def test_exact_fit_has_nan_p_values(sample):
    fits = [gk.glm(f"I(2 + x) ~ {terms}", sample) for terms in ("x", "x + z")]
    assert fits[1].anova()["p_value"].isna().all() and gk.compare(fits).table["p_value"].isna().all()


def test_failed_submodel_affects_only_its_term(sample):
    no_intercept, expected = (gk.glm(f"y ~ {terms}", sample, "gamma").anova(1) for terms in ("0 + g + x", "g + x"))
    assert no_intercept["p_value"].isna().tolist() == [True, False]
    assert no_intercept["p_value"][1] == pytest.approx(expected["p_value"][1])
