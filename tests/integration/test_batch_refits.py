"""Refits that share passes over large data equal separate refits, and take fewer multiplications."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmkit as gk
from glmkit._inference import cross_validation, profile, submodels
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit._optimize import batch_refits

ROW_COUNT = 24_000
CALLS = {
    "anova": lambda fit: fit.anova()[["df", "statistic"]],
    "sequential": lambda fit: fit.anova(1)[["df", "statistic"]],
    "profile": lambda fit: fit.coefs(ci="profile")[["conf_low", "conf_high"]],
    "cv": lambda fit: gk.compare([fit], cv=4, seed=0).table[["cv_mse", "cv_deviance"]],
}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(ROW_COUNT, 20))).add_prefix("x")
    eta = frame.to_numpy() @ rng.normal(0, 0.1, 20)
    return frame.assign(
        g=rng.choice(list("abc"), ROW_COUNT),
        n=rng.integers(0, 4, ROW_COUNT),
        hit=eta + rng.logistic(size=ROW_COUNT) > 0,
        grade=np.digitize(eta + rng.logistic(size=ROW_COUNT), [-1, 1]),
        count=rng.negative_binomial(3, 3 / (3 + np.exp(eta))),
        y=rng.gamma(5, np.exp(eta)),
    )


@pytest.fixture(autouse=True)
def use_small_blocks(monkeypatch):
    monkeypatch.setattr("glmkit._optimize.problem.choose_block_size", lambda *_: 8192)


def disable_batches(monkeypatch):
    for module in (cross_validation, profile, submodels):
        monkeypatch.setattr(module, "supports_batch_refits", lambda *_: False)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("hit ~ x0 * g", {"family": "binomial", "link": "probit", "freq": "n"}),
        ("count ~ x0 + x1 + offset(x2 / 10)", {"family": "negbin"}),
        ("y ~ x0 + g", {"family": "gamma", "link": "log", "weights": "n"}),
        ("y ~ x0 * g", {"weights": "n"}),
        ("grade ~ x0 + x1", {"family": "ordinal"}),
        ("grade ~ x0", {"family": "multinomial"}),
    ],
)
def test_results_equal_separate_refits(data, formula, options, monkeypatch):
    fit = gk.glm(formula, data, **options)
    results = {name: call(fit) for name, call in CALLS.items()}
    disable_batches(monkeypatch)
    monkeypatch.setattr(profile, "_LARGE_PROBLEM_TOLERANCE", 1e-6)
    for name, call in CALLS.items():
        assert_allclose(results[name], call(fit), rtol=1e-8, atol=1e-8, equal_nan=False, err_msg=name)


def test_unconverged_refits_are_solved_separately(data, monkeypatch):
    fit = gk.glm("hit ~ x0 + x1", data, "binomial")
    expected = {name: call(fit) for name, call in CALLS.items()}
    monkeypatch.setattr(batch_refits, "_MAX_PASS_COUNT", 0)
    for name, call in CALLS.items():
        assert_allclose(call(fit), expected[name], rtol=1e-6, equal_nan=False)


def test_fold_that_holds_a_whole_level_is_nan(data):
    fit = gk.glm("y ~ x0 + rare", data.assign(rare=data.index == 0))
    assert CALLS["cv"](fit).isna().all(axis=None)


@pytest.mark.parametrize("name", ["anova", "profile"])
def test_batches_take_a_third_of_the_multiplications(data, name, monkeypatch):
    fit = gk.glm("hit ~ . - g - n - grade - count - y", data, "binomial")

    def count_multiplications(method_name, count_per_entry):
        method = getattr(MatrixBlock, method_name)

        def call_method(block, argument, *options):
            counts.append(block.dense.size * count_per_entry(block, argument))
            return method(block, argument, *options)

        monkeypatch.setattr(MatrixBlock, method_name, call_method)

    counts = []
    count_multiplications("multiply", lambda block, coefficients: coefficients.shape[1])
    count_multiplications("multiply_transposed", lambda block, vectors: len(vectors))
    count_multiplications("compute_gram", lambda block, weights: len(block.dense) / 2)
    CALLS[name](fit)
    batch_count = sum(counts)
    counts.clear()
    disable_batches(monkeypatch)
    CALLS[name](fit)
    assert 0 < 3 * batch_count < sum(counts)


def test_dask_batches_with_missing_rows_equal_separate_refits(data, monkeypatch):
    partitioned = dd.from_pandas(data.assign(x1=data["x1"].where(data.index % 50 > 0)), npartitions=2)
    fit = gk.glm("count ~ x0 + x1", partitioned, "poisson")
    results = {name: CALLS[name](fit) for name in ("anova", "cv")}
    disable_batches(monkeypatch)
    for name, result in results.items():
        assert_allclose(result, CALLS[name](fit), rtol=1e-8, equal_nan=False)
