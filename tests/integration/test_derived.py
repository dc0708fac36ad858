"""Slopes, thresholds, harmonics and other functions of the coefficients."""

import numpy as np
import pytest
import r_reference as r
import statsmodels.api as sm
from numpy.testing import assert_allclose

import glmkit as gk

ANNUAL_TERMS = "cos(2*pi*t/12) + sin(2*pi*t/12)"


@pytest.mark.parametrize("case", r.list_cases("slopes"))
def test_slopes_equal_finite_differences_in_r(case):
    name, errors, term = case.split("/")
    expected = r.get_record("slopes", case)
    keys = ["outcome"] if "outcome" in expected else []
    r.assert_table(r.get_cached_fit(name, errors).slopes(term), expected, keys=keys, rtol=1e-5)


@pytest.mark.parametrize(
    ("table", "response", "terms", "options", "model"),
    [
        ("birthwt", "low", ["age", "lwt"], {"family": "binomial"}, sm.Logit),
        ("cars", "dist", ["speed"], {"family": "poisson"}, sm.Poisson),
    ],
)
def test_slopes_equal_statsmodels(table, response, terms, options, model):
    data = r.load_table(table)
    effects = model(data[response], sm.add_constant(data[terms])).fit(tol=1e-12, disp=False).get_margeff()
    fit = gk.glm(f"{response} ~ {' + '.join(terms)}", data, **options)
    expected = {"term": terms[:1], "estimate": effects.margeff[:1], "std_error": effects.margeff_se[:1]}
    r.assert_table(fit.slopes(terms[0]), expected | {"p_value": effects.pvalues[:1]})


def test_slopes_by_group_are_those_of_separate_lines():
    data = r.load_table("birthwt")
    table = gk.glm("bwt ~ lwt * race", data).slopes("lwt", by="race").set_index("race")
    for race, rows in data.groupby("race", observed=True):
        assert table.loc[race, "estimate"] == pytest.approx(np.polyfit(rows.lwt, rows.bwt, 1)[0], rel=1e-6)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_slopes_scale_with_predictor_units(unit):
    data = r.load_table("birthwt")
    table = r.fit_model("binomial_crossed", data=data.assign(lwt=data.lwt * unit)).slopes("lwt")
    expected = r.get_record("slopes", "binomial_crossed/model/lwt")
    r.assert_table(table[["estimate", "std_error"]] * unit, expected, rtol=1e-5)


def test_slopes_with_frequencies_equal_repeated_rows():
    repeated_fit = r.fit_model("binomial", data=r.repeat_rows(r.load_table("birthwt"), "w"))
    r.assert_same(r.fit_model("binomial", freq="w").slopes("age"), repeated_fit.slopes("age"))


@pytest.mark.parametrize("case", r.list_cases("threshold"))
def test_threshold_equals_r(case):
    expected = r.get_record("threshold", case)
    options = dict(expected["call"])
    table = r.get_cached_fit(*case.split("/")).threshold(options.pop("term"), **options)
    r.assert_table(table, expected["result"], rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "term", "p"),
    [("binomial_trials", "Age", 0.5), ("guess", "Contr", 0.625), ("guess_probit", "Contr", 0.615)],
)
def test_default_threshold_is_midpoint_of_mean_range(name, term, p):
    r.assert_same(r.get_cached_fit(name).threshold(term), r.get_cached_fit(name).threshold(term, p=p))


@pytest.mark.parametrize("name", ["guess_cloglog", "lapse"])
def test_thresholds_by_group_predict_their_target(name):
    table = r.get_cached_fit(name).threshold("Contr", p=[0.5, 0.9], by="task", at={"Size": 20.6})
    assert len(table) == 4
    new = {"Contr": table["estimate"], "task": table["task"], "Size": [20.6] * 4}
    assert_allclose(r.get_cached_fit(name).predict(new)["estimate"], table["p"], rtol=1e-6)


def test_nonsignificant_slope_gives_unbounded_threshold_interval():
    fit = gk.glm("low ~ age", r.load_table("birthwt"), family="binomial")
    table = fit.threshold("age", p=0.3)
    assert table["estimate"].item() == pytest.approx((np.log(3 / 7) - fit.params.iloc[0]) / fit.params["age"])
    assert not np.isfinite(table[list(r.LIMIT_COLUMNS)].to_numpy()).all()


@pytest.mark.parametrize("p", [0.2, 0.99, 50])
def test_target_outside_mean_range_raises_error(p):
    with pytest.raises(gk.GlmkitError, match=str(p)):
        r.get_cached_fit("guess_probit").threshold("Contr", p=p)


def assert_harmonics(fit, name):
    table = fit.harmonics()
    assert table.set_index("quantity").loc["period", "estimate"] == pytest.approx(12)
    r.assert_table(table[table["quantity"] != "period"], r.get_record("harmonics", name), keys=["quantity"])


def test_harmonics_of_oxford_equal_r(oxford):
    assert_harmonics(gk.glm(f"meanTemp ~ {ANNUAL_TERMS}", oxford), "oxford")


@pytest.mark.parametrize("terms", [ANNUAL_TERMS, "sin(pi*t/6) + cos(pi*t/6)"])
def test_harmonics_of_nottingham_equal_r(terms):
    assert_harmonics(gk.glm(f"temp ~ {terms}", r.load_table("nottingham")), "nottingham")


def test_harmonics_with_uneven_months_and_robust_errors_equal_r():
    data = r.load_table("nottingham").query("t % 12 < 7 or t < 30")
    assert_harmonics(
        gk.glm(f"temp ~ {ANNUAL_TERMS}", data, family="gamma", link="log", vcov="HC1"), "nottingham_uneven"
    )


def test_each_harmonic_is_recovered():
    t = np.linspace(0, 20, 200)
    data = {"t": t, "y": 1 + 2 * np.cos(t - 2.5) + 0.5 * np.cos(3 * t + 1)}
    table = gk.glm("y ~ cos(t) + cos(3*t) + sin(t) + sin(3*t)", data).harmonics()
    expected = {
        "amplitude": [2, 0.5],
        "phase": [-2.5, 1],
        "period": [2 * np.pi, 2 * np.pi / 3],
        "peak": [2.5, (2 * np.pi - 1) / 3],
    }
    for quantity, values in expected.items():
        assert_allclose(table.loc[table["quantity"] == quantity, "estimate"], values, rtol=1e-6)


def test_harmonics_without_sine_raise_error():
    with pytest.raises(gk.GlmkitError, match="sin"):
        gk.glm("temp ~ cos(2*pi*t/12)", r.load_table("nottingham")).harmonics()


@pytest.mark.parametrize("case", r.list_cases("derive"))
def test_derive_equals_r(case):
    fit = r.get_cached_fit(*case.split("/"))
    first, second = fit.params.index[:2]
    r.assert_table(fit.derive(lambda b: -b[first] / b[second]), r.get_record("derive", case), rtol=1e-5)


@pytest.mark.parametrize("name", ["gaussian", "binomial"])
def test_derive_of_one_coefficient_equals_coefs_row(name):
    columns = ["estimate", "std_error", *r.LIMIT_COLUMNS]
    expected = r.get_cached_fit(name).coefs(level=0.9).query("term == 'lwt'")
    r.assert_same(r.get_cached_fit(name).derive(lambda b: b["lwt"], level=0.9)[columns], expected[columns])


def test_derive_is_nan_only_for_functions_of_aliased_coefficient():
    fit = r.get_cached_fit("poisson_empty_cell")
    table = fit.derive(lambda b: 2 * b["Intercept"])
    assert table["std_error"].item() == pytest.approx(2 * fit.bse["Intercept"])
    assert fit.derive(lambda b: b["Age[T.F3]:Lrn[T.SL]"])["estimate"].isna().all()


@pytest.mark.parametrize("term", ["np.where(n >= 10, 1, 0)", "floor(n / 2)", "I((n >= 10) * x)"])
def test_slope_of_step_function_raises_fit_error(sample, term):
    with pytest.raises(gk.FitError, match="jump"):
        gk.glm(f"y ~ {term}", sample).slopes("n")


@pytest.mark.parametrize("z", [[0.02, 1, 10, 1e3, 1e5, 1e6], [1, 10, 1e3, 1e5, 1e6, 1e9]])
def test_slope_of_logarithm_is_accurate_over_wide_range(z):
    fit = gk.glm("y ~ log(z)", {"z": z, "y": [1, 3, 4, 6, 9, 10]})
    assert fit.slopes("z")["estimate"].item() == pytest.approx(np.mean(fit.params["log(z)"] / np.array(z)), rel=1e-6)


def test_slope_at_hinge_averages_one_sided_derivatives(sample):
    fit = gk.glm("y ~ pmax(n, 10)", sample)
    fraction = (sample.n > 10).mean() + (sample.n == 10).mean() / 2
    assert fit.slopes("n")["estimate"].item() == pytest.approx(fraction * fit.params.iloc[1], rel=1e-6)
