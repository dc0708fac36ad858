"""Two-part and distributional models: derivatives, distributions, row options, limits and errors."""

import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from statsmodels.tools.numdiff import approx_fprime

import glmkit as gk
from glmkit._families.distributional.gamma_functions import evaluate_gamma_functions, sum_log_rising_factorial_by_row
from glmkit._optimize.objective import Objective

MODELS = {
    "inflated_poisson": ("count", {"family": "poisson", "zero_inflation": "~ z"}),
    "inflated_negbin": ("count", {"family": "negbin", "zero_inflation": "~ z"}),
    "inflated_dispersion": ("count", {"family": "negbin", "zero_inflation": "~ z", "dispersion": "~ z"}),
    "inflated_binomial": (
        "cbind(hits, trials - hits)",
        {"family": "binomial", "zero_inflation": "~ z", "link": "probit"},
    ),
    "hurdle_poisson": ("count", {"family": "poisson", "hurdle": "~ z", "link": "sqrt"}),
    "hurdle_negbin": ("count", {"family": "negbin", "hurdle": "~ z"}),
    "hurdle_gamma": ("cost", {"family": "gamma", "hurdle": "~ z", "dispersion": "~ z"}),
    "truncated_negbin": ("I(count + 1)", {"family": "truncated_negbin", "dispersion": "~ z"}),
    "beta": ("share", {"family": "beta", "link": "cloglog"}),
    "tweedie": ("cost", {"family": "tweedie"}),
    "tweedie_dispersion": ("cost", {"family": "tweedie", "dispersion": "~ z"}),
    "gaussian": ("share", {"dispersion": "~ z", "link": "log", "weights": "trials"}),
    "guess": ("cbind(right, 30 - right)", {"family": "binomial", "guess": "estimate"}),
    "guess_lapse": ("cbind(right, 30 - right)", {"family": "binomial", "guess": "estimate", "lapse": "estimate"}),
}
FULL_MODELS = [name for name in MODELS if not name.startswith("guess")]


@pytest.fixture(scope="module")
def data():
    rng, row_count = np.random.default_rng(3), 400
    x, z = rng.uniform(-1, 1, (2, row_count))
    is_sampled, mean = rng.random(row_count) > special.expit(z - 1), np.exp(1.3 + 0.5 * x)
    trials = rng.integers(4, 15, row_count)
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "g": rng.choice(list("abc"), row_count),
            "n": rng.integers(1, 4, row_count),
            "trials": trials,
            "count": is_sampled * rng.negative_binomial(2, 2 / (2 + mean)),
            "hits": is_sampled * rng.binomial(trials, special.expit(x)),
            "cost": is_sampled * rng.gamma(2, mean / 2),
            "share": rng.beta(mean, 5),
            "right": rng.binomial(30, 0.2 + 0.7 * special.expit(6 * x)),
        }
    )


def fit_case(name, data, terms="x + g", **extra_options):
    response, options = MODELS[name]
    return gk.glm(f"{response} ~ {terms}", data, **options | extra_options)


def get_state(model):
    return model.problem.reduce_blocks(model.solution.predictor.compute_state)


@pytest.mark.parametrize("name", MODELS)
def test_derivatives_match_differences(data, name):
    model = fit_case(name, data, freq="n")._model
    errors = np.sqrt(model.covariance.matrix.diagonal())
    center = model.solution.parameters + errors * np.random.default_rng(0).uniform(0.2, 0.6, len(errors))
    objective, zero = Objective(model.problem, model.solution.reparameterization), np.zeros(len(center))
    value = objective.evaluate(center, "observed")
    gradient = approx_fprime(
        zero, lambda step: -objective.evaluate(center + errors * step).loss / 2, 1e-3, centered=True
    )
    hessian = approx_fprime(
        zero, lambda step: -objective.evaluate(center + errors * step).gradient * errors, 1e-3, centered=True
    )
    assert_allclose(value.gradient * errors, gradient, atol=1e-5 * np.abs(gradient).max())
    assert_allclose(value.hessian * np.outer(errors, errors), hessian, atol=1e-6 * np.abs(hessian).max())


@pytest.mark.parametrize("name", MODELS)
def test_jacobian_matches_differences(data, name):
    model = fit_case(name, data)._model
    eta = model.problem.reduce_blocks(model.solution.predictor.compute_eta)[:, :5]
    for family in [model.family, *map(model.family.select_part, model.family.parts)]:

        def compute_mean(step, family=family):
            auxiliary = model.auxiliary + step[len(eta) :]
            return family.compute_mean(family.compute_state(eta + step[: len(eta), None], auxiliary, None), auxiliary)[
                0
            ]

        expected = approx_fprime(np.zeros(len(eta) + len(model.auxiliary)), compute_mean, 1e-6, centered=True)
        jacobian = family.compute_jacobian(family.compute_state(eta, model.auxiliary, None), model.auxiliary)
        assert_allclose(jacobian[0].T, expected, rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize("name", FULL_MODELS)
def test_draws_have_stated_moments_and_distribution(data, name):
    model, draw_count = fit_case(name, data)._model, 20_000
    family, auxiliary, state = model.family, model.auxiliary, get_state(model)[:, :1]
    weights = np.full(1, 9.0 if name in ("inflated_binomial", "gaussian") else 1.0)
    draws = family.draw_responses(state.repeat(draw_count, axis=1), auxiliary, 1.0, weights, np.random.default_rng(0))
    variance = (family.compute_response_variance(state, auxiliary, weights) / weights).item()
    assert draws.mean() == pytest.approx(
        family.compute_mean(state, auxiliary).item(), abs=4 * np.sqrt(variance / draw_count)
    )
    assert draws.var() == pytest.approx(variance, rel=0.08)
    distribution, multiplier = family.get_response_distribution(state, auxiliary, 1.0, weights)
    for value in np.quantile(draws, [0.05, 0.5, 0.9], method="lower"):
        quantile = np.rint(value * multiplier) if family.is_discrete else value
        assert distribution.cdf(quantile).item() == pytest.approx(np.mean(draws <= value), abs=0.012)
        assert (distribution.cdf(quantile) + distribution.sf(quantile)).item() == pytest.approx(1)


@pytest.mark.parametrize("name", MODELS)
def test_frequencies_equal_repeated_rows(data, name):
    fit, expected = (
        fit_case(name, data, freq="n", vcov="HC0"),
        fit_case(name, data.loc[data.index.repeat(data["n"])], vcov="HC0"),
    )
    assert_allclose([fit.params, fit.bse], [expected.params, expected.bse], rtol=1e-5)
    for statistic in ("aic", "deviance", "null_deviance"):
        assert fit.stats[statistic] == pytest.approx(expected.stats[statistic])


@pytest.mark.parametrize("name", ["inflated_negbin", "inflated_binomial", "hurdle_gamma"])
def test_partitions_and_aliasing_leave_fit_unchanged(data, name):
    data = data.assign(twice=2 * data["x"], z=data["z"].mask(data.index < 5))
    fit, expected = fit_case(name, dd.from_pandas(data, npartitions=2), "x + twice"), fit_case(name, data.dropna(), "x")
    assert fit.params.isna().sum() == 1
    assert_allclose([fit.params.dropna(), fit.bse.dropna()], [expected.params, expected.bse], rtol=1e-5)
    assert fit.aic == pytest.approx(expected.aic)


def test_constant_variance_formula_has_likelihood_of_weighted_least_squares(data):
    fit, expected = (gk.glm("share ~ x", data, weights="n", dispersion=formula) for formula in ("~ 1", None))
    assert fit.aic == pytest.approx(expected.aic)
    assert_allclose(fit.params.to_numpy()[:2], expected.params)


@pytest.mark.parametrize("scale", [1e-8, 1e8])
@pytest.mark.parametrize("name", ["hurdle_gamma", "tweedie", "gaussian"])
def test_fit_is_equivariant_in_units(data, name, scale):
    fit, expected = (
        fit_case(name, data.assign(cost=data["cost"] * scale, share=data["share"] * scale)),
        fit_case(name, data),
    )
    assert_allclose(fit.fittedvalues / scale, expected.fittedvalues, rtol=1e-6)


@pytest.mark.parametrize("formula", ["~ 1", "~ g"])
def test_vanishing_inflation_is_reported_as_its_limit(data, formula):
    data = data.assign(y=np.random.default_rng(0).binomial(4, 0.5, len(data)))
    with pytest.warns(gk.GlmkitWarning, match="zero inflation vanishes in every row") as records:
        fit = gk.glm("y ~ x", data, "poisson", zero_inflation=formula)
    expected = gk.glm("y ~ x", data, "poisson")
    assert len(records) == 1 and fit.params["zero", "Intercept"] == -np.inf
    assert_allclose([fit.params["mean"], fit.bse["mean"]], [expected.params, expected.bse], rtol=1e-6)
    assert_allclose(fit.fittedvalues, expected.fittedvalues, rtol=1e-6)
    assert fit.llf == pytest.approx(expected.llf)


@pytest.mark.parametrize(("mean_terms", "zero_terms"), [("x + g", "g"), ("x + g", "1"), ("x", "g")])
@pytest.mark.parametrize(
    ("response", "family", "option"),
    [
        ("count", "poisson", "zero_inflation"),
        ("count", "negbin", "zero_inflation"),
        ("count", "negbin", "hurdle"),
        ("cost", "gamma", "hurdle"),
    ],
)
def test_level_of_only_zeros_leaves_other_levels_unchanged(data, response, family, option, mean_terms, zero_terms):
    data = data.assign(y=data[response].where(data["g"] != "c", 0))
    options = {"family": family, "link": "log", option: f"~ {zero_terms}"}
    with pytest.warns(gk.GlmkitWarning, match=r"no finite estimate: 'g\[T.c\]"):
        fit = gk.glm(f"y ~ {mean_terms}", data, **options)
    expected = gk.glm(f"y ~ {mean_terms}", data.query("g != 'c'"), **options)
    shared = expected.params["mean"].index
    assert_allclose(
        [fit.params["mean"][shared], fit.bse["mean"][shared]],
        [expected.params["mean"], expected.bse["mean"]],
        rtol=1e-5,
    )
    if (option, zero_terms) == ("hurdle", "1"):
        assert np.isnan(fit.params["mean", "g[T.c]"])
    else:
        assert fit.llf == pytest.approx(expected.llf)
        assert (fit.fittedvalues[data["g"] == "c"] == 0).all()


def test_theta_of_underdispersed_level_is_infinite(data):
    data = data.assign(y=data["count"].where(data["g"] != "c", 2 + data["n"]))
    with pytest.warns(gk.GlmkitWarning, match="not overdispersed in"):
        fit = gk.glm("y ~ g", data, "negbin", dispersion="~ g")
    levels = [gk.glm("y ~ 1", rows, "poisson" if level == "c" else "negbin") for level, rows in data.groupby("g")]
    assert fit.params["dispersion", "g[T.c]"] == np.inf
    assert fit.llf == pytest.approx(sum(level.llf for level in levels))


def test_truncated_negbin_reaches_logarithmic_series():
    y = np.minimum(np.random.default_rng(0).zipf(2.0, 300), 200)
    with pytest.warns(gk.GlmkitWarning, match="logarithmic series"):
        fit = gk.glm("y ~ 1", {"y": y}, "truncated_negbin")
    expected = optimize.minimize_scalar(
        lambda p: -stats.logser.logpmf(y, p).sum(), bounds=(0.01, 0.9999), options={"xatol": 1e-9}
    )
    assert fit.llf == pytest.approx(-expected.fun, abs=1e-5)
    assert fit.stats["theta"] == 0 and fit.params.iloc[0] == -np.inf
    assert_allclose(fit.fittedvalues, y.mean(), rtol=1e-6)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(6))
def test_inflated_fit_reaches_highest_maximum(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, 120)
    y = rng.poisson(np.exp(0.3 * x)) * (rng.random(120) > special.expit(x**2 - 2))

    def compute_loss(b):
        zero = special.expit(b[2] + b[3] * x)
        return -np.log(zero * (y == 0) + (1 - zero) * stats.poisson.pmf(y, np.exp(b[0] + b[1] * x))).sum()

    starts = [[0, 0, intercept, slope] for intercept, slope in [(0, 0), (-3, 2), (-3, -2)]]
    expected = min(optimize.minimize(compute_loss, start).fun for start in starts)
    assert gk.glm("y ~ x", {"x": x, "y": y}, "poisson", zero_inflation="~ x").llf > -expected - 1e-4


def test_gamma_functions_match_direct_evaluation():
    x = np.geomspace(1e-6, 1e8, 50)
    expected = [special.gammaln(x), special.digamma(x), special.polygamma(1, x)]
    assert_allclose(evaluate_gamma_functions(x), expected, rtol=1e-11, atol=1e-13)
    y, alpha = (values.ravel() for values in np.meshgrid([0.0, 1, 2, 7, 300], np.geomspace(1e-12, 1e12, 25)))
    j = np.arange(300)[:, None] * (np.arange(300)[:, None] < y)
    expected = [np.log1p(alpha * j), j / (1 + alpha * j), (j / (1 + alpha * j)) ** 2]
    assert_allclose(sum_log_rising_factorial_by_row(y, alpha), np.sum(expected, axis=1), rtol=1e-4)


@pytest.mark.parametrize(
    ("response", "options", "message"),
    [
        ("I(hits / trials)", {"family": "beta"}, "strictly between 0 and 1.*quasibinomial"),
        ("cost", {"family": "beta"}, "divide by 100"),
        ("count", {"family": "truncated_negbin"}, 'no zero.*family="negbin"'),
        ("I(count + 1)", {"family": "poisson", "hurdle": "~ 1"}, "has no zeros.*truncated_poisson"),
        ("count", {"family": "poisson", "hurdle": "~ 1", "zero_inflation": "~ 1"}, "only one"),
        ("cost", {"family": "poisson", "zero_inflation": "~ 1"}, "whole numbers.*tweedie"),
        ("cost", {"family": "gamma", "zero_inflation": "~ 1"}, "with hurdle="),
        ("cost", {"family": "gamma", "dispersion": "~ 1"}, "hurdle="),
        ("count", {"family": "poisson", "dispersion": "~ z"}, 'family="negbin"'),
        ("I(count > 0)", {"family": "binomial", "zero_inflation": "~ 1"}, "several trials"),
        ("I(0 * count)", {"family": "tweedie"}, "0 in every row"),
        ("share", {"family": "beta", "vcov": "HC3"}, "HC0"),
        ("share", {"family": "beta", "guess": 0.2}, "guess and lapse"),
    ],
)
def test_bad_input_names_remedy(data, response, options, message):
    with pytest.raises(gk.DataError, match=message):
        gk.glm(f"{response} ~ x", data, **options)


def test_unbounded_likelihood_is_an_error(data):
    with pytest.raises(gk.FitError, match="dispersion can tend to 0"):
        gk.glm("y ~ g", data.assign(y=data["share"].where(data["g"] != "c", 0.5)), dispersion="~ g")
    with pytest.raises(gk.FitError, match='family="gamma"'):
        gk.glm("y ~ x", data.assign(y=np.exp(3 * data["share"] + data["z"] ** 2) ** 2), "tweedie")


@pytest.mark.filterwarnings("ignore::glmkit.GlmkitWarning")
def test_catalog_examples_fit():
    for row in gk.families().itertuples():
        table, _, call = row.example.partition(": ")
        formula, _, option = call.partition('="')
        options = {}
        if option:
            formula, _, name = formula.rpartition(", ")
            options[name] = option.removesuffix('"')
        assert np.isfinite(gk.glm(formula, gk.dataset(table), row.family, **options).aic)


def test_inflation_that_random_effects_absorb_vanishes():
    rng, site = np.random.default_rng(1), np.repeat(np.arange(20), 10)
    data = {"site": site, "y": rng.binomial(12, special.expit(rng.normal(-2, 1.5, 20)[site]))}
    assert np.isfinite(gk.glm("y ~ 1", data, "poisson", zero_inflation="~ 1").params).all()
    with pytest.warns(gk.GlmkitWarning, match="zero inflation vanishes in every row"):
        fit = gk.glm("y ~ (1 | site)", data, "poisson", zero_inflation="~ 1")
    assert fit.params["zero", "Intercept"] == -np.inf
    assert fit.llf == pytest.approx(gk.glm("y ~ (1 | site)", data, "poisson").llf)


def test_inflation_that_theta_absorbs_is_found_with_random_effects():
    rng, site = np.random.default_rng(2), np.repeat(np.arange(20), 15)
    data = {"site": site, "y": rng.poisson(np.exp(rng.normal(1.5, 1.5, 20))[site]) * (rng.random(300) > 0.08)}
    with pytest.warns(gk.GlmkitWarning, match="vanishes"):
        gk.glm("y ~ 1", data, "negbin", zero_inflation="~ 1")
    with warnings.catch_warnings(action="ignore"):
        fit = gk.glm("y ~ (1 | site)", data, "negbin", zero_inflation="~ 1")
    assert fit.llf > gk.glm("y ~ (1 | site)", data, "poisson", zero_inflation="~ 1").llf - 1e-4


def test_inflation_that_smooth_absorbs_vanishes():
    x = np.linspace(0, 6, 300)
    data = {"x": x, "y": np.random.default_rng(1).binomial(12, special.expit(2 * np.cos(x) - 2))}
    with pytest.warns(gk.GlmkitWarning, match="zero inflation vanishes in every row"):
        fit = gk.glm("y ~ s(x)", data, "poisson", zero_inflation="~ 1")
    assert_allclose(fit.fittedvalues, gk.glm("y ~ s(x)", data, "poisson").fittedvalues, rtol=1e-3)
