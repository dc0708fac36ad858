"""Convergence, separation, prior weights and unequal variance in models with smooths."""

import json
import re
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import glmkit as gk
from glmkit._optimize import smooth_iteration, smooth_solver

REFERENCE_DIRECTORY = Path(__file__).parents[1] / "reference"
GRID = np.linspace(-2, 2, 300)
IS_CENTRAL = np.abs(GRID) < 1


@pytest.fixture
def counts():
    return pd.DataFrame({"x": GRID, "y": np.random.default_rng(0).poisson(np.exp(1 + np.sin(2 * GRID)))})


def test_unconverged_penalty_falls_back_to_exact_search(counts, monkeypatch):
    expected = gk.glm("y ~ s(x)", counts, "poisson")
    monkeypatch.setattr(smooth_solver, "MAX_EXACT_ROW_COUNT", 10)
    monkeypatch.setattr(smooth_iteration, "_MAX_ITERATIONS", 1)
    np.testing.assert_allclose(gk.glm("y ~ s(x)", counts, "poisson").fittedvalues, expected.fittedvalues, rtol=1e-10)


def test_unconverged_penalty_on_dask_is_an_error(counts, monkeypatch):
    monkeypatch.setattr(smooth_iteration, "_MAX_ITERATIONS", 1)
    table = dd.from_pandas(pd.concat([counts] * 700, ignore_index=True), npartitions=2)
    with pytest.raises(gk.FitError, match="smoothing parameters did not converge"):
        gk.glm("y ~ s(x, k=5)", table, "poisson")


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_separation_by_a_curve_is_reported(family):
    amounts = np.random.default_rng(0).poisson(5, len(GRID)) if family == "poisson" else 1
    with pytest.warns(gk.GlmkitWarning, match=r"Separation: s\(x\) fits about"):
        fit = gk.glm("y ~ s(x)", pd.DataFrame({"x": GRID, "y": IS_CENTRAL * amounts}), family)
    assert fit.check().query("check == 'separation'")["term"].tolist() == ["s(x)"]


def test_steep_linear_smooth_is_not_separation():
    y = np.random.default_rng(0).logistic(size=3000) < 25 * np.tile(GRID, 10)
    fit = gk.glm("y ~ s(x)", pd.DataFrame({"x": np.tile(GRID, 10), "y": y}), "binomial")
    assert "separation" not in fit.check()["check"].tolist()


@pytest.mark.parametrize("term", ["s(x)", "(1 | g)"])
def test_separation_warning_omits_firth_where_it_is_refused(counts, term):
    table = counts.assign(g=np.arange(300) % 10, is_rare=np.arange(300) % 37 == 0)
    with pytest.warns(gk.GlmkitWarning, match="Separation") as warnings:
        gk.glm(f"y ~ is_rare + {term}", table.assign(y=table["y"] * ~table["is_rare"]), "poisson")
    assert not any("firth" in str(warning.message) for warning in warnings)


def test_unequal_variance_along_a_smooth_has_a_working_remedy():
    fit = gk.glm("accel ~ s(times, k=20)", gk.dataset("mcycle"))
    advice = fit.check().query("check == 'unequal variance'")["advice"].item()
    assert fit.update(dispersion=re.search(r'dispersion="(.*?)"', advice)[1]).aic < fit.aic - 50


def test_equal_variance_along_a_smooth_has_no_finding():
    rng = np.random.default_rng(0)
    for _ in range(20):
        x = rng.exponential(size=100)
        fit = gk.glm("y ~ s(x)", pd.DataFrame({"x": x, "y": np.sin(2 * x) + rng.normal(0, 0.3, 100)}))
        assert "unequal variance" not in fit.check()["check"].tolist()


@pytest.mark.parametrize("max_exact_row_count", [10, 10_000])
@pytest.mark.parametrize("scale", [0.01, 1, 1000])
@pytest.mark.parametrize("family", ["gamma", "inverse_gaussian"])
def test_prior_weights_are_precisions_as_in_mgcv(family, scale, max_exact_row_count, monkeypatch):
    monkeypatch.setattr(smooth_solver, "MAX_EXACT_ROW_COUNT", max_exact_row_count)
    table = pd.read_csv(REFERENCE_DIRECTORY / "data" / "smooths_airquality.csv").dropna()
    fit = gk.glm("ozone ~ s(wind)", table, family, link="log", weights=scale * (1 + table["solar"] % 4))
    expected = json.loads((REFERENCE_DIRECTORY / "smooth_weights.json").read_text())[family]
    assert fit.get_smooth_terms()["edf"].item() == pytest.approx(expected, rel=0.02)
