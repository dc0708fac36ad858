"""Mixed models against lmerTest, glmmTMB, glmer and clmm (reference/mixed.R), and against statsmodels."""

import json
from functools import cache
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import glmkit as gk
from glmkit._optimize.mixed import identification
from glmkit._optimize.mixed.profile import MixedProfile

REFERENCE_DIRECTORY = Path(__file__).parents[1] / "reference"
RECORDS = json.loads((REFERENCE_DIRECTORY / "mixed.json").read_text())
LINEAR = "Reaction ~ Days + (Days | Subject)"
COUNTS = "y ~ lbase + period + (period | subject)"


def load_table(name):
    table = pd.read_csv(REFERENCE_DIRECTORY / "data" / f"mixed_{name}.csv.gz")
    return table.assign(w=1 + (1 + np.arange(len(table))) % 3)


@cache
def fit_recorded(name):
    arguments = RECORDS[name]["model"]
    return gk.glm(**arguments | {"data": load_table(arguments["data"])})


def get_deviations(fit):
    return np.concatenate([term.deviations for term in fit._model.random_effects.get_term_estimates()])


def assert_same_mixed_fit(actual, expected, rtol=1e-5):
    assert_allclose(actual.params.dropna(), expected.params.dropna(), rtol=rtol)
    assert_allclose(actual.bse.dropna(), expected.bse.dropna(), rtol=100 * rtol)
    assert_allclose(get_deviations(actual), get_deviations(expected), rtol=10 * rtol)
    assert actual.llf == pytest.approx(expected.llf, abs=1e-6)


@pytest.mark.parametrize("name", RECORDS)
def test_fit_equals_r(name):
    fit, expected = fit_recorded(name), RECORDS[name]["expected"]
    table = fit.coefs()
    assert_allclose((table["estimate"] - expected["estimate"]) / expected["std_error"], 0, atol=0.01)
    assert_allclose(table["std_error"], expected["std_error"], rtol=0.01)
    assert_allclose(np.sort(get_deviations(fit)), expected["sd"], rtol=0.005, atol=1e-4)
    if "df" in expected:
        assert_allclose(table["df"], expected["df"], rtol=0.01)
        assert_allclose(np.sqrt(fit.stats["dispersion"]), expected["sigma"], rtol=1e-4)
        assert_allclose(fit.fittedvalues.head(5), expected["fitted"], rtol=1e-4)
    if "loglik" in expected:
        assert fit.llf == pytest.approx(expected["loglik"], abs=0.001)
    if "aic" in expected:
        assert fit.aic == pytest.approx(expected["aic"], abs=0.002)


def test_linear_fit_equals_statsmodels():
    sleep = gk.dataset("sleepstudy")
    expected = smf.mixedlm("Reaction ~ Days", sleep, groups="Subject", re_formula="~ Days").fit(
        gtol=1e-6, method="bfgs"
    )
    fit = gk.glm(LINEAR, sleep)
    assert_allclose(fit.params, expected.fe_params, rtol=1e-7)
    assert_allclose(get_deviations(fit), np.sqrt(np.diag(expected.cov_re)), rtol=1e-4)
    assert fit.llf == pytest.approx(expected.llf, abs=1e-6)


def test_boundary_variance_is_exactly_zero():
    (term,) = fit_recorded("dyestuff_boundary")._model.random_effects.get_term_estimates()
    assert (term.deviations.item(), term.is_singular, term.modes.any()) == (0, True, False)


@pytest.fixture(params=[("sleepstudy", LINEAR, "gaussian", "Days"), ("epil", COUNTS, "poisson", "period")], ids=str)
def case(request):
    name, formula, family, slope = request.param
    return load_table(name), formula, family, slope


@pytest.mark.parametrize(("scale", "origin"), [(1e-6, 0), (86_400, 1.7e9)])
def test_fit_is_invariant_to_units_of_slope(case, scale, origin):
    data, formula, family, slope = case
    expected, actual = (
        gk.glm(formula, table, family) for table in (data, data.assign(**{slope: data[slope] * scale + origin}))
    )
    assert_allclose(actual.fittedvalues, expected.fittedvalues, rtol=1e-6)
    assert actual.tvalues[slope] == pytest.approx(expected.tvalues[slope], rel=1e-5)


def test_frequencies_equal_repeated_rows(case):
    data, formula, family, _ = case
    repeated = data.loc[data.index.repeat(data["w"])]
    assert_same_mixed_fit(gk.glm(formula, data, family, freq="w"), gk.glm(formula, repeated, family))


def test_missing_rows_and_aliased_columns_are_dropped(case):
    data, formula, family, slope = case
    is_kept = np.arange(len(data)) % 7 > 0
    incomplete = data.assign(**{slope: data[slope].where(is_kept)})
    actual = gk.glm(f"{formula} + I(2 * {slope})", incomplete, family)
    assert actual.params.isna().sum() == 1
    assert_same_mixed_fit(actual, gk.glm(formula, data[is_kept], family))


@pytest.mark.parametrize("name", ["sleep", "obrien"])
def test_linear_fit_on_dask_equals_fit_in_memory(name):
    arguments = RECORDS[name]["model"]
    shuffled = load_table(arguments["data"]).sample(frac=1, random_state=0, ignore_index=True)
    actual = gk.glm(arguments["formula"], dd.from_pandas(shuffled, 3))
    assert_same_mixed_fit(actual, fit_recorded(name))


def test_other_families_are_refused_on_dask():
    with pytest.raises(gk.DataError, match=r"Dask.*\(period \| subject\).*compute"):
        gk.glm(COUNTS, dd.from_pandas(load_table("epil"), 2), "poisson")


def test_level_with_only_zeros_diverges_and_leaves_other_estimates():
    data = load_table("epil")
    data = data.assign(y=data["y"].where(data["subject"] > 5, 0), early=data["subject"] <= 5)
    with pytest.warns(gk.GlmkitWarning, match="Separation"):
        fit = gk.glm("y ~ lbase + early + (1 | subject)", data, "poisson")
    expected = gk.glm("y ~ lbase + (1 | subject)", data[~data["early"]], "poisson")
    assert_allclose(fit.params, [*expected.params, -np.inf], rtol=1e-5)


@pytest.mark.parametrize(
    ("formula", "family", "pattern"),
    [
        ("Reaction ~ Days + (1 | row)", "gaussian", r"\(1 \| row\) is not identified.*residual variance"),
        ("I(Reaction > 300) ~ Days + (1 | row)", "binomial", r"\(1 \| row\) is not identified"),
        ("Reaction ~ Days + (constant | Subject)", "gaussian", r"\(constant \| Subject\).*linearly dependent"),
        ("Reaction ~ Days + (1 | Subject)", "quasipoisson", "no likelihood"),
        ("w ~ Days + (1 | Subject)", "multinomial", "ambiguous"),
    ],
)
def test_unidentified_term_raises_data_error(formula, family, pattern):
    with pytest.raises(gk.DataError, match=pattern):
        gk.glm(formula, load_table("sleepstudy").assign(row=range(180), constant=2.0), family)


def test_crossed_limit_raises_data_error_but_spares_nested_factors(monkeypatch):
    monkeypatch.setattr(identification, "MAX_CROSSED_EFFECTS", 5)
    with pytest.raises(gk.DataError, match=r"\(1 \| sample\) has 6 effects crossed.*limit is 5"):
        gk.glm("diameter ~ (1 | plate) + (1 | sample)", load_table("Penicillin"))
    assert_same_mixed_fit(gk.glm("strength ~ (1 | batch / cask)", load_table("Pastes")), fit_recorded("pastes"))


def test_psychophysics_with_random_observers(psychophysics):
    formula = "correct ~ patchsize * C(eccent) + (patchsize | observer)"
    mixed = gk.glm(formula, psychophysics, "binomial", guess=0.25)
    pooled = gk.glm("correct ~ patchsize * C(eccent)", psychophysics, "binomial", guess=0.25)
    separate = gk.glm("correct ~ patchsize * C(eccent) + patchsize * observer", psychophysics, "binomial", guess=0.25)
    assert pooled.llf < mixed.llf < separate.llf
    # With thousands of trials for each observer, the modes are hardly shrunk.
    assert_allclose(mixed.fittedvalues, separate.fittedvalues, atol=0.02)
    assert mixed.bse["Intercept"] > pooled.bse["Intercept"]


@pytest.mark.parametrize("name", ["sleep_ml", "cbpp", "dyestuff_ml"])
def test_profile_limits_equal_r(name):
    fit = fit_recorded("dyestuff_boundary").update(method="ml") if name == "dyestuff_ml" else fit_recorded(name)
    model, critical_value = fit._model, 1.959964
    profile = MixedProfile(model.problem, model.solution)
    coefficient_limits = [
        profile.compute_coefficient_limits(row, critical_value) for row in model.working_to_coefficients
    ]
    expected = json.loads((REFERENCE_DIRECTORY / "mixed_profiles.json").read_text())[name]
    assert_allclose([*profile.compute_component_limits(critical_value), *coefficient_limits], expected, rtol=2e-3)
