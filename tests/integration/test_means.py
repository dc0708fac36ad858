"""Marginal means and their contrasts against R's emmeans."""

import numpy as np
import pytest
import r_reference as r
from numpy.testing import assert_allclose

import glmkit as gk

pytestmark = pytest.mark.filterwarnings("ignore:NaN for .* that the data cannot estimate")  # R gives NA there too


def run_case(topic, case):
    name, errors, _ = case.split("/")
    options = dict(r.get_record(topic, case)["call"])
    table = getattr(r.get_cached_fit(name, errors), topic)(options.pop("term"), **options)
    expected = r.get_record(topic, case)["result"]
    keys = [column for column, values in expected.items() if isinstance(values[0], str)]
    return table, expected, keys


@pytest.mark.parametrize("case", r.list_cases("means"))
def test_means_equal_r(case):
    table, expected, keys = run_case("means", case)
    r.assert_table(table, expected, keys=keys, rtol=r.get_tolerance(case))


@pytest.mark.parametrize("case", r.list_cases("contrasts"))
def test_contrasts_equal_r(case):
    table, expected, keys = run_case("contrasts", case)
    # R finds Tukey's and Dunnett's quantiles to about four digits, and their tail areas to 1e-8.
    exact = "adjust" in r.get_record("contrasts", case)["call"] and "tukey" not in case
    r.assert_table(table, expected, keys=keys, **({} if exact else {"limits_tol": 5e-4, "p_atol": 1e-7}))


def test_levels_and_pairs_follow_factor_order():
    fit = r.get_cached_fit("gaussian_balanced")
    assert list(fit.means("tension")["tension"]) == ["L", "M", "H"]
    assert list(fit.contrasts("tension")["contrast"]) == ["L - M", "L - H", "M - H"]


@pytest.mark.parametrize("coding", ["C(race)", "factor(race)", "C(race, Sum)"])
def test_numeric_column_declared_as_factor_has_equal_means(coding):
    fit = gk.glm(f"low ~ age + lwt + {coding} + smoke", gk.dataset("birthwt"), family="binomial")
    table = fit.means("race")
    assert list(table["race"]) == [1, 2, 3]
    assert_allclose(table["estimate"], r.get_record("means", "binomial/model/race")["result"]["estimate"], rtol=1e-6)


@pytest.mark.parametrize("call", ["means", "contrasts"])
def test_frequencies_equal_repeated_rows(call):
    repeated_fit = r.fit_model("gaussian", data=r.repeat_rows(r.load_table("birthwt"), "w"))
    r.assert_same(getattr(r.fit_model("gaussian", freq="w"), call)("race"), getattr(repeated_fit, call)("race"))


def test_only_results_that_depend_on_empty_cell_are_nan():
    fit = r.get_cached_fit("poisson_empty_cell")
    with pytest.warns(gk.GlmkitWarning, match="Age='F3'"):
        assert list(fit.means("Age")["estimate"].isna()) == [False, False, False, True]
    with pytest.warns(gk.GlmkitWarning, match="NaN for 3 contrasts"):
        table = fit.contrasts("Age", adjust="none")
    assert list(table["estimate"].isna()) == list(table["contrast"].str.contains("F3"))


def test_separated_level_has_limiting_mean():
    with pytest.warns(gk.GlmkitWarning):
        fit = gk.glm("y ~ g", {"g": list("aabbcc"), "y": [2, 4, 0, 0, 5, 7]}, family="poisson")
    assert_allclose(fit.means("g")["estimate"], [3, 0, 6], atol=1e-7)
    assert_allclose(fit.contrasts("g")["estimate"], [np.inf, np.log(0.5), -np.inf], rtol=1e-6)


def test_multinomial_contrasts_are_differences_in_each_log_odds():
    fit = r.get_cached_fit("multinomial_weights")
    table = fit.contrasts("children", adjust="none").set_index("outcome").loc[list(fit.params.columns)]
    assert_allclose(table["estimate"], -fit.params.loc["children[T.present]"])
    assert_allclose(table["std_error"], fit.bse.loc["children[T.present]"])


@pytest.mark.parametrize(
    ("term", "options", "message_keyword"),
    [("rase", {}, "race"), ("race", {"ref": "green"}, "green"), ("race", {"adjust": "tuky"}, "tukey")],
)
def test_unknown_name_raises_error(term, options, message_keyword):
    with pytest.raises(gk.GlmkitError, match=message_keyword):
        r.get_cached_fit("binomial").contrasts(term, **options)
