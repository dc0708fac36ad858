"""Smooths against gam(method = "REML") from tests/reference/smooths.R, and their invariances."""

import json
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import glmkit as gk
from glmkit._optimize import smooth_solver
from glmkit.exceptions import DataError, FormulaError

REFERENCE_DIRECTORY = Path(__file__).parents[1] / "reference"
EXPECTED = json.loads((REFERENCE_DIRECTORY / "smooths.json").read_text())
CYCLE = "s(month, bs='cc', knots=c(0.5, 12.5))"
GAMMA = {"family": "gamma", "link": "log"}
MODELS = {
    "mcycle": ("mcycle", "accel ~ s(times)", {}),
    "mcycle_k": ("mcycle", "accel ~ s(times, k=30)", {}),
    "mcycle_cr": ("mcycle", "accel ~ s(times, bs='cr', k=15)", {"weights": "w"}),
    "mcycle_knots": ("mcycle", "accel ~ s(times, bs='cr', knots=c(5, 15, 20, 30, 40, 50))", {}),
    "wage": ("wage", "wage ~ education + s(age) + s(year)", {}),
    "wage_by": ("wage", "log(wage) ~ job + s(age, by=job)", {}),
    "wage_logistic": ("wage", "I(wage > 150) ~ year + education + s(age)", {"family": "binomial"}),
    "oxford": ("oxford", f"maxTemp ~ {CYCLE} + s(year)", {}),
    "oxford_rain": ("oxford", "rain ~ s(sun) + s(maxTemp)", GAMMA),
    "oxford_frost": ("oxford", "frost ~ s(minTemp) + s(year)", {"family": "quasipoisson"}),
    "nottingham": ("nottingham", f"temp ~ {CYCLE} + s(year)", {}),
    "nottingham_cycle": ("nottingham", "temp ~ s(month) + s(year, bs='cc', k=6)", {}),
    "trees": ("trees", "Volume ~ s(Height) + s(Girth)", GAMMA),
    "trees_offset": ("trees", "Volume ~ s(Girth) + offset(log(Height))", {"family": "inverse_gaussian", "link": "log"}),
    "ozone": ("airquality", "ozone ~ s(solar) + s(wind) + s(temp)", GAMMA),
    "ozone_tensor": ("airquality", "log(ozone) ~ s(wind, temp, bs='te')", {}),
    "ozone_by": ("airquality", "log(ozone) ~ s(temp) + s(temp, by=wind)", {}),
    "quakes_surface": ("quakes", "depth ~ s(long, lat)", {}),
    "quakes_poisson": ("quakes", "stations ~ s(mag) + s(depth)", {"family": "poisson"}),
    "quakes_quasi": ("quakes", "stations ~ s(mag) + s(long, lat, bs='te', k=c(4, 6))", {"family": "quasipoisson"}),
    "quakes_negbin": ("quakes", "stations ~ s(mag) + s(depth)", {"family": "negbin"}),
    "birthwt": ("birthwt", "low ~ smoke + s(age) + s(lwt)", {"family": "binomial"}),
    "menarche": ("menarche", "cbind(Menarche, Total - Menarche) ~ s(Age)", {"family": "binomial", "link": "cloglog"}),
    "many_values": ("many_values", "y ~ s(x)", {}),
}
# mgcv parameterizes these differently, so only the smooths and the linear predictor are compared.
EXTENDED_MODELS = {
    "quakes_ordinal": ("quakes", "size ~ s(mag) + s(depth)", {"family": "ordinal"}),
    "quakes_hurdle": ("quakes", "excess ~ s(mag) + s(depth)", {"family": "poisson", "hurdle": "~ mag"}),
    "mcycle_dispersion": ("mcycle", "accel ~ s(times, k=15)", {"dispersion": "~ times + I(times^2)"}),
    "solar_beta": ("airquality", "I(solar / 340) ~ s(temp)", {"family": "beta"}),
    "chicks": ("chicks", "log(weight) ~ diet + s(time) + (1 | chick)", {}),
    "epil": ("epil", "y ~ trt + s(base) + (1 | subject)", {"family": "poisson"}),
}

pytestmark = pytest.mark.filterwarnings("ignore:.*missing")


def read_data(name):
    path = REFERENCE_DIRECTORY / "data" / f"smooths_{name}.csv"
    data = pd.read_csv(path) if path.exists() else gk.dataset(name)
    if name == "quakes":
        return data.assign(excess=(data.stations - 17).clip(0), size=np.digitize(data.stations, [18, 30, 50]))
    return data.assign(w=np.where(data.times < 14, 20, 1)) if name == "mcycle" else data


def simulate_data(row_count=300, seed=0):
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(size=(2, row_count))
    eta = np.sin(2 * np.pi * x) + z
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "g": rng.choice(list("abc"), row_count),
            "y": rng.normal(eta, 0.4),
            "event": rng.binomial(1, expit(eta)),
            "count": rng.negative_binomial(3, 3 / (3 + np.exp(eta))),
            "size": rng.gamma(2, np.exp(eta) / 2),
            "n": rng.integers(0, 4, row_count),
        }
    )


def assert_same_fit(actual, expected, actual_rows, expected_rows=None, tolerance=1e-3):
    """`tolerance` is in standard errors for the curves, and relative for the errors and the effective df."""
    first = actual.predict(actual_rows)
    second = expected.predict(actual_rows if expected_rows is None else expected_rows)
    assert_allclose((first["estimate"] - second["estimate"]) / second["std_error"], 0, atol=tolerance)
    assert_allclose(first["std_error"], second["std_error"], rtol=tolerance)
    assert_allclose(actual.get_smooth_terms()["edf"], expected.get_smooth_terms()["edf"], rtol=tolerance)


@pytest.mark.parametrize("name", MODELS)
def test_fit_matches_mgcv(name, request):
    data_name, formula, options = MODELS[name]
    data = request.getfixturevalue("oxford") if data_name == "oxford" else read_data(data_name)
    fit, expected = gk.glm(formula, data, **options), EXPECTED[name]
    table, link = fit.get_smooth_terms(), fit.predict(data.iloc[expected["rows"]], scale="link")
    assert_allclose(table["edf"], expected["edf"], rtol=0.01, atol=0.005)
    assert_allclose((link["estimate"] - expected["link"]) / expected["link_se"], 0, atol=0.02)
    assert_allclose(link["std_error"], expected["link_se"], rtol=0.01)
    assert_allclose(table["df"], expected["df"], rtol=0.01)
    assert_allclose(table["p_value"], expected["p_value"], rtol=0.03, atol=1e-4)
    # mgcv's statistic has a cross term whose sign depends on its parameterization.
    assert_allclose(table["statistic"], expected["statistic"], rtol=0.15, atol=0.1)
    coefficients = fit.coefs()
    assert_allclose((coefficients["estimate"] - expected["estimates"]) / expected["std_errors"], 0, atol=0.02)
    assert_allclose(coefficients["std_error"], expected["std_errors"], rtol=0.01)
    assert fit.stats["df_resid"] == pytest.approx(expected["df_resid"], abs=0.05)
    assert fit.stats["deviance"] == pytest.approx(expected["deviance"], rel=2e-3)


@pytest.mark.parametrize("name", EXTENDED_MODELS)
def test_extended_fit_matches_mgcv(name):
    data_name, formula, options = EXTENDED_MODELS[name]
    data, expected = read_data(data_name), EXPECTED[name]
    fit = gk.glm(formula, data, **options)
    assert_allclose(fit.get_smooth_terms()["edf"], expected["edf"], rtol=0.02)
    if name != "quakes_ordinal":
        rows = data.iloc[expected["rows"]].drop(columns=["chick", "subject"], errors="ignore")
        link = fit.predict(rows, scale="link", **({"part": "mean"} if "part" in fit.coefs() else {}))
        assert_allclose((link["estimate"] - expected["link"]) / expected["link_se"], 0, atol=0.05)
        assert_allclose(link["std_error"], expected["link_se"], rtol=0.03)


def test_aic_counts_effective_degrees_of_freedom():
    fit, expected = gk.glm("accel ~ s(times)", read_data("mcycle")), EXPECTED["mcycle"]
    assert fit.stats["aic"] == pytest.approx(-2 * expected["loglik"] + 2 * (expected["edf"][0] + 2), abs=0.01)


@pytest.mark.parametrize("term", ["s(x)", "s(x, bs='cr')", "s(x, bs='cc')", "s(x, z, bs='te')", "s(z, by=x - shift)"])
@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (3600, 1.7e9)])
def test_fit_is_invariant_to_units(term, scale, shift):
    data = simulate_data()
    rescaled = data.assign(x=data.x * scale + shift)
    expected = gk.glm(f"y ~ {term}".replace("shift", "0"), data)
    assert_same_fit(gk.glm(f"y ~ {term}", rescaled), expected, rescaled, data)


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("event", "binomial"), ("size", "gamma")])
def test_freq_equals_repeated_rows(response, family):
    data, formula = simulate_data(), f"{response} ~ s(x) + s(z)"
    link = "log" if family == "gamma" else None
    actual = gk.glm(formula, data, family, link=link, freq="n")
    expected = gk.glm(formula, data.loc[data.index.repeat(data.n)], family, link=link)
    assert_same_fit(actual, expected, data)
    assert_allclose(actual.coefs()["estimate"], expected.coefs()["estimate"], rtol=1e-4)


def test_dask_equals_memory():
    data, formula = simulate_data(), "event ~ g + s(x, by=g, k=5) + s(z)"
    data.loc[:9, "z"] = np.nan
    assert_same_fit(gk.glm(formula, dd.from_pandas(data, 3), "binomial"), gk.glm(formula, data, "binomial"), data[10:])


@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("y", {"weights": "n"}),
        ("event", {"family": "binomial"}),
        ("event", {"family": "binomial", "link": "probit", "freq": "n"}),
        ("size", GAMMA),
        ("count", {"family": "negbin"}),
        ("count", {"family": "quasipoisson"}),
        ("I(count.clip(0, 3))", {"family": "ordinal"}),
    ],
)
def test_search_on_sums_equals_search_on_rows(response, options, monkeypatch):
    data, formula = simulate_data(2000), f"{response} ~ g + s(x) + s(z)"
    expected = gk.glm(formula, data, **options)
    monkeypatch.setattr(smooth_solver, "MAX_EXACT_ROW_COUNT", 0)
    tolerance = 0.05 if options.get("family") == "ordinal" else 0.01  # the sums integrate over the cut points too
    assert_same_fit(gk.glm(formula, data, **options), expected, data[:20], tolerance=tolerance)


@pytest.mark.parametrize("value_count", [2, 3, 6])
@pytest.mark.parametrize("basis", ["tp", "cr"])
def test_basis_shrinks_to_the_distinct_values(value_count, basis):
    data = simulate_data().assign(x=lambda data: np.floor(data.x * value_count))
    fit = gk.glm(f"y ~ s(x, bs='{basis}')", data)
    assert fit.design_matrix().shape[1] == value_count
    assert 1 - 1e-6 < fit.get_smooth_terms()["edf"].item() < value_count - 1 + 1e-6


def test_aliased_linear_part_leaves_the_fit_unchanged():
    data = simulate_data()
    fit = gk.glm("y ~ s(x) + x", data)
    assert_allclose(fit.predict(data)["estimate"], gk.glm("y ~ s(x)", data).predict(data)["estimate"], atol=1e-4)
    assert fit.coefs()["estimate"].notna().all()


def test_penalized_columns_need_no_data():
    data = simulate_data()
    data.loc[data.index[data.g == "c"][4:], "g"] = "a"
    prediction = gk.glm("y ~ g + s(x, by=g)", data).predict(x=[0.1, 0.5, 0.9], g="c")
    assert np.isfinite(prediction[["estimate", "std_error"]]).all(axis=None)


def test_separated_level_leaves_the_smooth_of_the_other_rows():
    data = simulate_data()
    data.loc[data.g == "c", "event"] = 0
    formula = "event ~ g + s(x, bs='cr', knots=c(0, 0.2, 0.4, 0.6, 0.8, 1))"
    with pytest.warns(match="eparat"):
        fit = gk.glm(formula, data, "binomial")
    assert fit.coefs().set_index("term").loc["g[T.c]", "estimate"] == -np.inf
    others = data[data.g != "c"]
    assert_same_fit(fit, gk.glm(formula, others, "binomial"), others)


def test_exact_line_is_fitted_exactly():
    data = simulate_data().assign(y=lambda data: 1 + 2 * data.x)
    fit = gk.glm("y ~ s(x)", data)
    assert_allclose(fit.predict(x=[0.25, 2.0])["estimate"], [1.5, 5.0])
    assert fit.get_smooth_terms()["edf"].item() == pytest.approx(1, abs=1e-3)


def test_noise_free_response_is_interpolated():
    data = simulate_data().assign(x=lambda data: np.floor(6 * data.x), y=lambda data: data.x**3)
    assert_allclose(gk.glm("y ~ s(x)", data).predict(data)["estimate"], data.y, atol=1e-3)


def test_smooth_that_multiplies_zero_has_no_effective_df():
    table = gk.glm("y ~ s(x, by=zero)", simulate_data().assign(zero=0.0)).get_smooth_terms()
    assert table["edf"].item() == pytest.approx(0, abs=1e-9)


def test_robust_covariance_matches_mgcv():
    data, expected = read_data("mcycle"), EXPECTED["mcycle_sandwich"]
    fit = gk.glm("accel ~ s(times)", data, vcov="HC1")
    assert_allclose(fit.predict(data.iloc[expected["rows"]])["std_error"], expected["link_se"], rtol=0.01)


def test_between_group_effect_has_between_group_df():
    data = simulate_data().assign(group=np.arange(300) % 10, treated=np.arange(300) % 2)
    data["y"] += np.random.default_rng(1).normal(size=10)[data.group]
    table = gk.glm("y ~ treated + s(x) + (1 | group)", data).coefs().set_index("term")
    assert table.loc["treated", "df"] == pytest.approx(8, abs=0.1)


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("count", "poisson")])
def test_straight_smooth_has_the_aic_of_the_mixed_model(response, family):
    data = simulate_data().assign(group=np.arange(300) % 30, step=lambda data: np.floor(3 * data.z))
    data["count"] *= 1 + data.group % 3
    data["y"] += data.group % 3
    fit = gk.glm(f"{response} ~ s(step) + (1 | group)", data, family)
    expected = gk.glm(f"{response} ~ step + (1 | group)", data, family, method="ml")
    assert fit.get_smooth_terms()["edf"].item() == pytest.approx(1, abs=1e-3)
    assert fit.stats["aic"] == pytest.approx(expected.stats["aic"], abs=0.05)


def test_ordered_by_omits_the_first_level():
    data = simulate_data().astype({"g": pd.CategoricalDtype(list("abc"), ordered=True)})
    table = gk.glm("y ~ g + s(x) + s(x, by=g)", data).get_smooth_terms()
    assert table["term"].tolist() == ["s(x)", "s(x, by=g)[b]", "s(x, by=g)[c]"]


def test_callers_function_named_s_has_priority():
    def s(values):
        return values**2

    data = simulate_data()
    fit = gk.glm("y ~ s(x)", data)
    assert_allclose(fit.params, gk.glm("y ~ I(x^2)", data).params)
    assert fit.get_smooth_terms().empty


def test_update_keeps_the_arguments():
    data, size = simulate_data(), 5
    fit = gk.glm("y ~ g + s(x, by=g, k=size)", data.drop(columns="size"))
    size = 8  # noqa: F841
    assert fit.update(". ~ . + z").design_matrix().shape[1] == 4 + 3 * 4


@pytest.mark.parametrize(
    ("term", "error", "message"),
    [
        ("s(g)", DataError, "is a factor"),
        ("s(C(n))", DataError, "is a factor"),
        ("s(0 * x)", DataError, "only one value"),
        ("s(x, k=501)", FormulaError, "from 3 to 500"),
        ("s(x, z, bs='te', k=30)", FormulaError, "30 × 30"),
        ("s(x, by=C(z))", DataError, "limit is 2,000"),
        ("s(x):g", FormulaError, "interaction"),
        ("exp(s(x))", FormulaError, "part of an expression"),
        ("s(x, z, n)", FormulaError, "one or two variables"),
        ("s(x, bs='re')", FormulaError, r"\(1 \| g\)"),
        ("s(x, fx=True)", FormulaError, "Remove fx="),
        ("s(x, knots=c(0, 1))", FormulaError, "knots are for"),
        ("s(x, bs='cc', knots=c(0, 0.5))", DataError, "beyond the cycle"),
    ],
)
def test_invalid_smooth_is_rejected(term, error, message):
    with pytest.raises(error, match=message):
        gk.glm(f"y ~ {term}", simulate_data())


def test_multinomial_smooth_is_rejected():
    with pytest.raises(DataError, match=r"ns\("):
        gk.glm("g ~ s(x)", simulate_data(), "multinomial")


def test_check_reports_a_small_basis():
    data = simulate_data(600)
    data["y"] += np.sin(40 * data.x)
    assert gk.glm("y ~ s(x) + s(z)", data).check().query("check == 'basis size'")["term"].tolist() == ["s(x)"]
    assert "basis size" not in gk.glm("y ~ s(x, k=40) + s(z)", data).check()["check"].tolist()


def test_check_reports_concurvity():
    data = simulate_data()
    assert gk.glm("y ~ s(x) + s(z)", data).check().empty
    data["copy"] = data.x**2 + data.n / 300
    assert "concurvity" in gk.glm("y ~ s(x) + s(copy)", data).check()["check"].tolist()
