"""Random small problems with separation or outliers, against a linear program and a general optimiser."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import glmkit as gk

SEEDS = range(25)


def fit_without_warnings(*arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gk.GlmkitWarning)
        return gk.glm(*arguments, **options)


def simulate_small_table(seed):
    rng = np.random.default_rng(seed)
    rows = rng.integers(8, 40)
    x = rng.integers(-3, 4, rows) if seed % 2 else rng.normal(size=rows)
    data = pd.DataFrame({"x": x, "z": rng.normal(size=rows), "g": rng.permutation(np.arange(rows) % 3).astype(str)})
    return rng, data.astype({"g": "category"}), rng.choice([0.5, 3]) * x + rng.normal(0, 2, 3)[data.g.astype(int)]


def find_separable_margins(margins, fixed=None):
    """Which rows of `margins` some direction makes positive, while it makes none negative and keeps `fixed` at 0."""
    count, size = margins.shape
    equal = {} if fixed is None else {"A_eq": np.pad(fixed, ((0, 0), (0, count))), "b_eq": np.zeros(len(fixed))}
    result = optimize.linprog(
        np.r_[np.zeros(size), -np.ones(count)],
        A_ub=np.hstack([-margins, np.eye(count)]),
        b_ub=np.zeros(count),
        bounds=[(None, None)] * size + [(0, 1)] * count,
        **equal,
    )
    return result.x[size:] > 0.5


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_binomial_separation_matches_linear_program(seed, link):
    rng, data, eta = simulate_small_table(seed)
    data["y"] = (rng.logistic(eta) > 0) * 1
    fit = fit_without_warnings("y ~ g * x + z" if seed % 3 else "y ~ g + x", data, "binomial", link=link)
    separated = find_separable_margins(fit.design_matrix().to_numpy() * (2 * data[["y"]].to_numpy() - 1))
    assert list(np.isinf(fit.predict(scale="link")["estimate"])) == list(separated)
    assert_allclose(fit.fittedvalues[separated], data.y[separated], atol=1e-100)


@pytest.mark.parametrize("seed", SEEDS)
def test_poisson_separation_matches_linear_program(seed):
    rng, data, eta = simulate_small_table(seed)
    data["y"] = rng.poisson(np.exp(np.minimum(eta - 1, 4)))
    fit = fit_without_warnings("y ~ g * x + z", data, "poisson")
    matrix, zero = fit.design_matrix().to_numpy(), (data.y == 0).to_numpy()
    limits = np.isinf(fit.predict(scale="link")["estimate"])
    assert list(limits[zero]) == list(find_separable_margins(-matrix[zero], matrix[~zero]))
    assert_allclose(matrix.T @ (data.y - fit.fittedvalues), 0, atol=1e-6)


@pytest.mark.parametrize("seed", SEEDS)
def test_multinomial_separation_matches_linear_program(seed):
    rng, data, eta = simulate_small_table(seed)
    data["y"] = pd.qcut(rng.logistic(eta), 3, labels=False)
    fit = fit_without_warnings("y ~ g + x", data, "multinomial")
    matrix, indicators = fit.design_matrix().to_numpy(), np.eye(3)[data.y]
    margins = [np.kron((own - other)[1:], row) for own, row in zip(indicators, matrix) for other in np.eye(3)]
    assert list((fit.fittedvalues.to_numpy() == 0).ravel()) == list(find_separable_margins(np.array(margins)))
    assert_allclose(matrix.T @ (indicators - fit.fittedvalues.to_numpy()), 0, atol=1e-6)


@pytest.mark.parametrize("seed", SEEDS)
def test_ordinal_separation_matches_linear_program(seed):
    rng, data, eta = simulate_small_table(seed)
    data["y"] = pd.qcut(rng.logistic(eta), 3, labels=False)
    fit = fit_without_warnings("y ~ g + x", data, "ordinal")
    rows = zip(fit.design_matrix().to_numpy(), data.y)
    margins = [np.r_[-row, np.eye(2)[cut]] * (1 if y <= cut else -1) for row, y in rows for cut in (0, 1)]
    assert np.isfinite(fit.params).all() != find_separable_margins(np.array(margins)).any()


LOG_LIKELIHOODS = {
    ("binomial", "logit"): lambda y, eta: -np.logaddexp(0, np.where(y, -eta, eta)),
    ("binomial", "probit"): lambda y, eta: stats.norm.logcdf(np.where(y, eta, -eta)),
    ("poisson", "log"): lambda y, eta: stats.poisson.logpmf(y, 1) + 1 + y * eta - np.exp(eta),
}


@pytest.mark.parametrize("outlier", [-1e5, -2000, 50, 2000, 1e5])
@pytest.mark.parametrize("rows", [60, 60_000])
@pytest.mark.parametrize(("family", "link"), LOG_LIKELIHOODS)
def test_fit_converges_with_extreme_predictor_value(family, link, rows, outlier):
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows)
    y = rng.poisson(np.exp(x)) if family == "poisson" else (rng.logistic(2 * x) > 0) * 1
    x[7], y[7] = outlier, 1
    fit = gk.glm("y ~ x", {"x": x, "y": y}, family, link=link)

    def compute_loglik(b):
        return LOG_LIKELIHOODS[family, link](y, b[0] + b[1] * x).sum()

    estimates, errors = fit.params.to_numpy(), fit.bse.to_numpy()
    assert fit.llf == pytest.approx(compute_loglik(estimates), rel=1e-9)
    with np.errstate(over="ignore"):
        assert all(
            compute_loglik(estimates + 1e-3 * errors * step) < compute_loglik(estimates)
            for step in [*np.eye(2), *-np.eye(2)]
        )


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_firth_solves_the_adjusted_score(seed, family):
    rng, data, eta = simulate_small_table(seed)
    data["y"] = (rng.logistic(eta) > 0) * 1
    fit = gk.glm("y ~ g + x + z", data, family, method="firth")
    matrix, mean = fit.design_matrix().to_numpy(), fit.fittedvalues.to_numpy()
    weights, derivative_ratio = (mean * (1 - mean), 1 - 2 * mean) if family == "binomial" else (mean, 1)
    leverage = (np.linalg.qr(matrix * np.sqrt(weights)[:, None])[0] ** 2).sum(axis=1)
    assert_allclose(matrix.T @ (data.y - mean + leverage * derivative_ratio / 2), 0, atol=1e-7)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_deviance_with_rare_levels_equals_sum_over_levels(seed, family):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=3000), "g": rng.choice(list("bcde"), 3000)})
    data["y"] = rng.poisson(np.exp(data.x / 2)) if family == "poisson" else (rng.logistic(data.x / 2) > 0) * 1
    data.loc[:4, "g"] = list("rrraa")  # the baseline is one of them
    expected = sum(fit_without_warnings("y ~ x", rows, family).deviance for _, rows in data.groupby("g"))
    assert fit_without_warnings("y ~ x * g", data, family).deviance == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("successes", [[14, 10, 12, 19, 19, 20, 19], [9, 12, 11, 13, 19, 19, 20]])
def test_estimated_lapse_rate_reaches_global_maximum(successes):
    x, successes = np.linspace(-2, 2, 7), np.array(successes)
    fit = gk.glm(
        "cbind(successes, 20 - successes) ~ x",
        {"x": x, "successes": successes},
        "binomial",
        guess=0.5,
        lapse="estimate",
    )

    def compute_loss(b):
        return -stats.binom.logpmf(successes, 20, 0.5 + (0.5 - b[2]) * stats.logistic.cdf(b[0] + b[1] * x)).sum()

    bounds = [(-20, 20), (0, 30), (1e-6, 0.3)]
    best = min(optimize.minimize(compute_loss, [0, slope, 0.03], bounds=bounds).fun for slope in (1, 3, 6))
    assert -fit.llf == pytest.approx(best, abs=1e-4)


@pytest.mark.parametrize(
    ("successes", "n", "lapse", "better"),
    [
        ([18, 13, 19, 20, 29, 36, 37], 40, "estimate", (-17.004, 3.423, 0.0806)),
        ([10, 7, 11, 17, 20, 18, 16], 20, 0.02, (-16.582, 4.407, 0.02)),
    ],
)
def test_guess_rate_fit_finds_steeper_maximum(successes, n, lapse, better):
    x = np.arange(1, 8)
    fit = gk.glm(
        "cbind(successes, n - successes) ~ x",
        {"x": x, "successes": successes, "n": n},
        "binomial",
        guess=0.5,
        lapse=lapse,
    )
    probability = 0.5 + (0.5 - better[2]) * stats.logistic.cdf(better[0] + better[1] * x)
    assert fit.llf == pytest.approx(stats.binom.logpmf(successes, n, probability).sum(), abs=1e-4)
