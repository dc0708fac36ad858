"""Fits of many dense columns, which start with L-BFGS, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from threadpoolctl import threadpool_limits

import glmkit as gk
from glmkit._optimize import solver

ROW_COUNT = 30_000


@pytest.fixture(params=[12, 52], ids=["third-order step", "sample Hessian"])
def data(request):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(3, 1, size=(ROW_COUNT, request.param))).add_prefix("x")
    return data.assign(y=rng.poisson(np.exp(0.3 * (data.x0 - data.x1))))


@pytest.fixture
def statuses(monkeypatch):
    statuses, run = [], solver.run_quasi_newton

    def record_status(*arguments):
        result = run(*arguments)
        statuses.append(result.status)
        return result

    monkeypatch.setattr(solver, "run_quasi_newton", record_status)
    return statuses


@pytest.mark.parametrize("rare_effect", [0, 400])
def test_fit_equals_statsmodels(data, statuses, rare_effect):
    data.loc[[5, 6], "y"] += rare_effect
    data.loc[[5, 6], "x2"] += rare_effect  # influential rows, which the sample's Hessian lacks
    fit = gk.glm("y ~ .", data, "poisson", engine="blocks")
    model = sm.GLM(data.y, sm.add_constant(data.drop(columns="y")), sm.families.Poisson())
    expected = model.fit(tol_criterion="params", tol=1e-10)
    assert statuses == ["failed" if rare_effect and data.shape[1] > 50 else "converged"]
    assert_allclose(fit.params, expected.params, atol=1e-10)
    assert_allclose(fit.bse, expected.bse, rtol=1e-6 if rare_effect else 1e-8)


def make_logistic_table(row_count=60_000):
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(row_count, 12))).add_prefix("x")
    return data.assign(y=1 * (rng.logistic(size=row_count) < 0.5 * (data.x0 - data.x1)))


def fit_with_statsmodels(y, columns, **options):
    model = sm.GLM(y, sm.add_constant(columns.astype(float)), sm.families.Binomial(), **options)
    return model.fit(tol_criterion="params", tol=1e-11)


@pytest.mark.parametrize(
    ("shift", "scale", "collinearity"),
    [(0, 1, 0), (1e9, 1, 0), (0, 1e-30, 0), (0, 1e30, 0), (0, 1, 100), (0, 1, 1e4)],
    ids=["plain", "large mean", "tiny unit", "huge unit", "collinear", "residual column"],
)
def test_single_precision_pass_does_not_affect_the_results(statuses, shift, scale, collinearity):
    data = make_logistic_table()
    data["x11"] = (data.x11 + shift) - shift
    fit = gk.glm("y ~ .", data.assign(x11=(data.x11 + collinearity * data.x10 + shift) * scale), "binomial")
    expected = fit_with_statsmodels(data.y, data.drop(columns="y"))
    assert statuses == ["converged"]
    units = pd.Series({"x0": 1, "x11": scale})
    assert_allclose(fit.params[units.index] * units, expected.params[units.index], atol=1e-10)
    assert_allclose(fit.bse[units.index] * units, expected.bse[units.index], rtol=1e-8)
    assert fit.deviance == pytest.approx(expected.deviance, rel=1e-12)


def test_third_order_step_with_weights_freq_offset_missing_rows_aliasing_and_a_factor(statuses):
    data, rng = make_logistic_table(), np.random.default_rng(2)
    data = data.assign(g=rng.choice(list("abc"), len(data)), twice=2 * data.x0, x2=data.x2.where(data.index % 9 > 0))
    weights, freq, offset = *rng.integers(1, 4, (2, len(data))), rng.normal(0, 0.2, len(data))
    fit = gk.glm("y ~ .", data, "binomial", weights=weights, freq=freq, offset=offset)
    assert np.isnan(fit.params["twice"])
    used = data.x2.notna()
    columns = pd.get_dummies(data[used].drop(columns=["y", "twice"]), drop_first=True)
    expected = fit_with_statsmodels(data.y[used], columns, freq_weights=(weights * freq)[used], offset=offset[used])
    assert statuses == ["converged"]
    assert_allclose(fit.params.filter(like="x"), expected.params.filter(like="x"), atol=1e-10)
    assert_allclose(fit.bse.filter(like="x"), expected.bse.filter(like="x"), rtol=1e-8)


def test_standard_errors_of_rare_indicators_are_accurate():
    data = make_logistic_table(120_000)
    for name, frequency in zip(data.columns[2:12], np.geomspace(0.02, 0.001, 10)):
        data[name] = 1.0 * (data[name] < data[name].quantile(frequency))
    fit = gk.glm("y ~ .", data, "binomial")
    assert_allclose(fit.bse, fit_with_statsmodels(data.y, data.drop(columns="y")).bse, rtol=1e-8)


@pytest.mark.parametrize("column_count", [12, 52])
def test_results_do_not_depend_on_the_thread_count(column_count):
    rng = np.random.default_rng(3)
    data = pd.DataFrame(rng.normal(size=(200_000, column_count))).add_prefix("x")
    data["y"] = rng.logistic(size=len(data)) < data.x0
    tables = []
    for thread_count in (1, 3):
        with threadpool_limits(thread_count, "blas"):
            tables.append(gk.glm("y ~ .", data, "binomial").coefs())
    pd.testing.assert_frame_equal(*tables, check_exact=True)


@pytest.mark.parametrize("exposure", [1, 1e-13])
def test_separation_is_found_in_rows_that_the_sample_lacks(data, exposure):
    data.loc[[5, 6], "y"] = 0
    is_rare = data.index.isin([5, 6])
    with pytest.warns(gk.GlmkitWarning, match="rare"):
        fit = gk.glm(
            "y ~ .", data.assign(rare=1.0 * is_rare), "poisson", offset=np.log(exposure) * is_rare, engine="blocks"
        )
    assert fit.params["rare"] == -np.inf


@pytest.mark.parametrize("column_count", [3, 12])
@pytest.mark.parametrize("seed", range(3))
def test_standard_errors_are_accurate_beside_an_outlier_that_no_sample_has(column_count, seed):
    data = make_logistic_table().iloc[:, -1 - column_count :]
    data.iloc[5 + seed, 0] *= 1e5
    data["y"] = 1 * (np.random.default_rng(seed).normal(size=len(data)) < data.x11)
    fit = gk.glm("y ~ .", data, "binomial", link="probit")
    matrix = fit.design_matrix().to_numpy()
    eta = matrix @ fit.params.to_numpy()
    weights = np.exp(2 * stats.norm.logpdf(eta) - stats.norm.logcdf(eta) - stats.norm.logsf(eta))
    assert_allclose(fit.bse, np.sqrt(np.linalg.inv(matrix.T * weights @ matrix).diagonal()), rtol=1e-7)
