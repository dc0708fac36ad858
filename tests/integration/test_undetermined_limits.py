"""Limits that separation leaves undetermined are NaN. Expected signs come from linear programs on the raw columns."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog

import glmkit as gk

pytestmark = pytest.mark.filterwarnings("ignore::glmkit.GlmkitWarning", "error::RuntimeWarning")

SEEDS = range(6)
GAP_DATA = pd.DataFrame({"x": [1, 2, 4, 9, 11, 12], "y": [0, 0, 0, 1, 1, 1]})


def compute_expected_limits(combinations, margins):
    """±inf where every direction with `margins @ direction >= 0` agrees, 0 where none moves it, and otherwise NaN."""

    def can_increase(combination):
        return -linprog(-combination, A_ub=-margins, b_ub=np.zeros(len(margins)), bounds=(-1, 1)).fun > 1e-7

    limits = {(False, False): 0, (True, False): inf, (False, True): -inf, (True, True): nan}
    return np.array([limits[can_increase(row), can_increase(-row)] for row in combinations])


def zero_finite_values(values):
    return np.where(np.isfinite(values), 0, values)


def simulate_predictors(seed, row_count):
    rng = np.random.default_rng(seed)
    x, z = rng.integers(-3, 4, (2, row_count)) if seed % 2 else rng.normal(size=(2, row_count))
    return pd.DataFrame({"x": x, "z": z})


def build_matrix(data):
    return np.column_stack([np.ones(len(data)), data.x, data.z])


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit"])
@pytest.mark.parametrize(("origin", "unit"), [(0, 1), (1e6, 1), (0, 1e-9), (0, 1e9)])
def test_predictions_inside_gap_are_nan(glm, link, origin, unit):
    fit = glm("y ~ x", GAP_DATA.assign(x=origin + unit * GAP_DATA.x), "binomial", link=link)
    x = origin + unit * np.array([-50, 4, 4.01, 6.5, 8.99, 9, 50])
    assert_allclose(fit.predict(x=x).estimate, [0, 0, nan, nan, nan, 1, 1], atol=1e-100)
    assert_array_equal(fit.predict(x=x, scale="link").estimate, [-inf, -inf, nan, nan, nan, inf, inf])


@pytest.mark.parametrize("option", ["weights", "freq"])
def test_row_of_zero_weight_does_not_narrow_gap(option):
    data = pd.concat([GAP_DATA.assign(w=2), pd.DataFrame({"x": [6], "y": [0], "w": [0]})], ignore_index=True)
    fit = gk.glm("y ~ x + offset(x / 5)", data, "binomial", **{option: "w"})
    assert_allclose(fit.predict(x=[4, 5, 6, 9]).estimate, [0, nan, nan, 1])


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_limits_match_linear_program(seed, family):
    data, new = simulate_predictors(seed, 14), simulate_predictors(seed + 100, 25)
    matrix = build_matrix(data)
    if family == "binomial":
        data["y"] = (data.x + data.z + np.arange(14) % 2 / 100 > 0) * 1
        margins = matrix * (2 * data[["y"]].to_numpy() - 1)
    else:
        data["y"] = 3 * (data.index == (data.x + data.z / 10).idxmax())
        margins = np.vstack([-matrix, matrix[data.y > 0]])
    fit = gk.glm("y ~ x + z", data, family)
    assert_array_equal(zero_finite_values(fit.params), compute_expected_limits(np.eye(3), margins))
    expected = compute_expected_limits(build_matrix(new), margins)
    assert_array_equal(zero_finite_values(fit.predict(new, scale="link").estimate), expected)
    assert_array_equal(fit.predict(new).estimate.isna(), np.isnan(expected))
    assert fit.fittedvalues.notna().all()


@pytest.mark.parametrize("row_count", [3000, 60_000])
@pytest.mark.parametrize("is_lazy", [False, True])
def test_signs_are_undetermined_in_large_data(row_count, is_lazy):
    data = simulate_predictors(0, row_count)
    data = data.assign(x=data.x + np.sign(data.x) / 10, y=(data.x > 0) * 1)
    fit = gk.glm("y ~ x + z", dd.from_pandas(data, 3) if is_lazy else data, "binomial")
    assert_array_equal(fit.params, [nan, inf, nan])
    assert_allclose(fit.predict(x=[-1, -0.05, 0.05, 1], z=0).estimate, [0, nan, nan, 1])
    assert_allclose(fit.predict(x=1, z=[-1000, 1000]).estimate, [nan, nan])
    assert_allclose(np.asarray(fit.fittedvalues), data.y, atol=1e-100)


@pytest.mark.parametrize("family", ["ordinal", "multinomial"])
def test_only_outcomes_adjacent_to_gap_are_nan(family):
    fit = gk.glm("y ~ x", {"x": [1, 2, 5, 6, 9, 10], "y": [0, 0, 1, 1, 2, 2]}, family)
    probabilities = fit.predict(x=[0, 3, 5.5, 8, 12]).pivot(index="x", columns="outcome", values="estimate")
    assert_allclose(probabilities, [[1, 0, 0], [nan, nan, 0], [0, 1, 0], [0, nan, nan], [0, 0, 1]], atol=1e-100)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("family", ["ordinal", "multinomial"])
def test_categorical_link_limits_match_linear_program(seed, family):
    data, new = simulate_predictors(seed, 15), simulate_predictors(seed + 100, 10)
    data["y"] = pd.qcut(data.x + data.z + np.arange(15) / 1000, 3, labels=False)
    rows, outcomes = list(zip(build_matrix(data), data.y)), np.eye(3)
    if family == "ordinal":
        margins = [np.r_[-row[1:], np.eye(2)[cut]] * (1 if y <= cut else -1) for row, y in rows for cut in (0, 1)]
        combinations = [np.r_[-row[1:], cut] for row in build_matrix(new) for cut in np.eye(2)]
    else:
        margins = [np.kron((outcomes[y] - other)[1:], row) for row, y in rows for other in outcomes]
        combinations = [np.kron(outcome, row) for row in build_matrix(new) for outcome in np.eye(2)]
    fit = gk.glm("y ~ x + z", data, family)
    expected = compute_expected_limits(combinations, np.array(margins))
    assert_array_equal(zero_finite_values(fit.predict(new, scale="link").estimate), expected)
    assert fit.fittedvalues.notna().all(axis=None)


@pytest.mark.parametrize("seed", SEEDS)
def test_multinomial_probabilities_do_not_depend_on_baseline(seed):
    data, new = simulate_predictors(seed, 20), simulate_predictors(seed + 100, 100)
    data["y"] = pd.qcut(np.arctan2(data.x + 0.1, data.z + 0.2), 4, labels=False)
    original = gk.glm("y ~ x + z", data, "multinomial").predict(new).estimate.to_numpy().reshape(-1, 4)
    relabelled = gk.glm("I(3 - y) ~ z + x", data, "multinomial").predict(new).estimate.to_numpy().reshape(-1, 4)
    assert np.isnan(original).any()
    assert_allclose(original, relabelled[:, ::-1], atol=1e-7)


def test_means_and_contrasts_inside_gap_are_nan():
    fit = gk.glm("y ~ x", GAP_DATA, "binomial")
    at = {"x": [2, 5, 8, 10]}
    assert_allclose(fit.means("x", at=at).estimate, [0, nan, nan, 1])
    assert_array_equal(fit.contrasts("x", at=at).estimate, [-inf] * 6)


@pytest.mark.parametrize("labels", ["abc", "cab", "bca"])
def test_mean_over_oppositely_separated_levels_is_nan(labels):
    data = {"g": np.repeat(list(labels), 4), "h": list("uv") * 6, "y": [0] * 4 + [1] * 4 + [0, 1, 1, 0]}
    assert gk.glm("y ~ g + h", data, "binomial").means("h").estimate.isna().all()


def test_slope_of_completely_separated_fit_is_nan():
    assert gk.glm("y ~ x", GAP_DATA, "binomial").slopes("x").estimate.isna().all()


def test_held_out_row_inside_gap_makes_score_nan():
    fits = {formula: gk.glm(formula, GAP_DATA, "binomial") for formula in ("y ~ x", "y ~ 1")}
    assert_allclose(gk.compare(fits, cv="loo").table["cv_mse"], [nan, 0.6**2])


def test_separation_with_too_many_extreme_rows_reports_only_proved_signs(tmp_path):
    values = np.random.default_rng(0).normal(size=(1500, 12))
    values[0] = [8, 8, *[0.1] * 10]
    data = pd.DataFrame(values).add_prefix("x").assign(y=np.arange(1500) == 0)
    with pytest.warns(gk.GlmkitWarning, match="Too many rows are separated"):
        fit = gk.glm("y ~ .", data, "binomial")
    assert_array_equal(fit.fittedvalues, data.y)
    margins = fit.design_matrix().to_numpy() * np.where(data.y, 1, -1)[:, None]
    assert fit.params["Intercept"] == -inf
    for unit, estimate in zip(np.eye(13), fit.params):
        if not np.isnan(estimate):  # no direction of separation has the opposite sign
            assert linprog(np.sign(estimate) * unit, -margins, np.zeros(1500), bounds=(-1, 1)).fun > -1e-9
    fit.save_model(tmp_path / "model.json")
    assert_array_equal(gk.load_model(tmp_path / "model.json").predict(data)["estimate"], data.y)
