"""Numerically difficult fits. Expected values come from R, an independent maximisation or a closed form."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy import inf, log, nan
from numpy.testing import assert_allclose
from scipy import stats

import glmkit as gk

pytestmark = pytest.mark.filterwarnings("error::glmkit.GlmkitWarning")
ignore_glmkit_warnings = pytest.mark.filterwarnings("ignore::glmkit.GlmkitWarning")

SMALL_DATA = pd.DataFrame(
    {"x": [1, 2, 3, 4, 5, 6], "y": [2, 3, 7, 6, 11, 10], "n": [12, 20, 15, 10, 25, 14], "w": [1, 2, 0, 1, 3, 1]}
)


def assert_close(actual, expected, atol=1e-6):
    assert_allclose(actual, expected, rtol=0, atol=atol)


def build_series(*y):
    return pd.DataFrame({"x": np.arange(1, len(y) + 1), "y": y})


@pytest.mark.parametrize("unit", [1e13, 1e-13])
@pytest.mark.parametrize(("left", "family"), [("y", "gaussian"), ("hit", "binomial"), ("count", "poisson")])
def test_fit_is_invariant_to_predictor_scale(glm, sample, left, family, unit):
    expected = glm(f"{left} ~ x + z", sample, family)
    fit = glm(f"{left} ~ x + z", sample.assign(x=sample.x * unit), family)
    assert_allclose([fit.params * [1, unit, 1], fit.bse * [1, unit, 1]], [expected.params, expected.bse])
    assert fit.df_resid == expected.df_resid


@pytest.mark.parametrize(("terms", "origin"), [("n", 1.7e9), ("n", 1e13), ("n + I(n^2) + I(n^3)", 2000)])
@pytest.mark.parametrize(("left", "family"), [("y", "gaussian"), ("count", "poisson")])
def test_fit_is_invariant_to_predictor_origin(glm, sample, left, family, terms, origin):
    shifted = sample.assign(n=sample.n + origin)
    fit, expected = glm(f"{left} ~ {terms}", shifted, family), glm(f"{left} ~ {terms}", sample, family)
    assert fit.df_resid == expected.df_resid
    assert_allclose(
        [fit.params.iloc[-1], fit.bse.iloc[-1]], [expected.params.iloc[-1], expected.bse.iloc[-1]], rtol=1e-6
    )
    columns = ["estimate", "std_error"]
    assert_allclose(fit.predict(shifted)[columns], expected.predict(sample)[columns], rtol=1e-6)


def test_aliased_column_has_nan_coefficient(glm):
    fit = glm("y ~ x + z", SMALL_DATA.assign(z=2 * SMALL_DATA.x + 1))
    assert_close([fit.params, fit.bse], [[0.2, 1.8, nan], [1.380821, 0.354562, nan]])
    assert fit.df_resid == 4
    with pytest.warns(gk.GlmkitWarning, match="aliased coefficients: 'z'"):
        assert_close(fit.predict(x=2, z=[5, 6]).estimate, [3.8, nan])
    assert "alias" in str(fit.summary()).lower()


@ignore_glmkit_warnings
@pytest.mark.parametrize("copy", ["x / 3 + 0.1", "0.1 * x + 0.7 * z", "1e9 * x", "0 * x", "0 * x + 0.3"])
def test_aliasing_is_detected_despite_rounding_error(glm, sample, copy):
    fit = glm("count ~ x + z + copy + h", sample.assign(copy=sample.eval(copy)), "poisson")
    expected = glm("count ~ x + z + h", sample, "poisson")
    assert np.isnan(fit.params["copy"])
    assert_allclose([fit.params.drop("copy"), fit.bse.drop("copy")], [expected.params, expected.bse])
    assert (fit.df_resid, fit.aic) == pytest.approx((expected.df_resid, expected.aic))


@pytest.mark.parametrize("cell", [("c", "v"), ("a", "u")])
def test_empty_cell_has_nan_coefficient(glm, sample, cell):
    data = sample[(sample.g != cell[0]) | (sample.h != cell[1])]
    fit = glm("count ~ g * h", data, "poisson")
    assert fit.params.isna().tolist() == [False] * 5 + [True]
    with pytest.warns(gk.GlmkitWarning, match="NaN for 1 prediction"):
        predicted = fit.predict(g=["a", "b", "c"], h=["u", "v"])
    assert_allclose(predicted.estimate, data.groupby(["g", "h"])["count"].mean().unstack().to_numpy().ravel())


def fit_separated_model(glm, *args, term, **options):
    with pytest.warns(gk.GlmkitWarning, match="firth") as caught:
        fit = glm(*args, **options)
    assert any(term in str(warning.message) for warning in caught)
    return fit


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@pytest.mark.parametrize("unit", [1, 1e9, 1e-9])
def test_complete_separation_gives_infinite_coefficients(glm, link, unit):
    data = build_series(0, 0, 0, 1, 1, 1)
    fit = fit_separated_model(glm, "y ~ dose", data.assign(dose=data.x * unit), "binomial", link=link, term="dose")
    assert_close([fit.params, fit.bse], [[-inf, inf], [nan, nan]])
    assert_close([fit.deviance, *fit.fittedvalues], [0, *data.y], atol=1e-12)


def test_firth_is_finite_under_separation(glm):
    fit = glm("y ~ x", build_series(0, 0, 0, 1, 1, 1), "binomial", method="firth")
    assert_close([fit.params, fit.bse], [[-3.95119, 1.12891], [3.18703, 0.85491]], atol=1e-5)


def test_quasi_complete_separation_keeps_boundary_mean(glm):
    data = {"dose": [1, 2, 3, 3, 3, 4, 5], "y": [0, 0, 0, 1, 1, 1, 1]}
    fit = fit_separated_model(glm, "y ~ dose", data, "binomial", term="dose")
    assert_close([*fit.params, fit.deviance], [-inf, inf, 3.819085])
    assert_close(fit.predict(dose=[2, 3, 4]).estimate, [0, 2 / 3, 1])


def test_separated_level_keeps_other_coefficients_finite(glm):
    data = {"g": list("aaaaaabbb"), "x": [1, 2, 3, 4, 5, 6, 1, 2, 3], "y": [0, 0, 1, 0, 1, 1, 1, 1, 1]}
    fit = fit_separated_model(glm, "y ~ g + x", data, "binomial", term="g[T.b]")
    assert_close([fit.params, fit.bse], [[-4.249097, inf, 1.214028], [3.387850, nan, 0.912586]])
    assert_close(fit.deviance, 4.955974)


@pytest.mark.parametrize(
    ("y", "params", "errors", "means"),
    [
        ([2, 4, 0, 0, 5, 7], [log(3), -inf, log(2)], [0.408248, nan, 0.5], [3, 0, 6]),
        ([0, 0, 2, 4, 5, 7], [-inf, inf, inf], [nan, nan, nan], [0, 3, 6]),
    ],
)
def test_level_with_zero_counts_diverges(glm, y, params, errors, means):
    fit = fit_separated_model(glm, "y ~ g", {"g": list("aabbcc"), "y": y}, "poisson", term="g[T.b]")
    assert_close([fit.params, fit.bse], [params, errors])
    assert_close([fit.deviance, *fit.predict(g=["a", "b", "c"]).estimate], [1.014490, *means])


def test_level_with_no_successes_diverges(glm, sample):
    formula, data = "cbind(s, n - s) ~ x + g", sample.assign(s=sample.s.where(sample.g != "c", 0))
    fit, subset_fit = (
        fit_separated_model(glm, formula, data, "binomial", term="g[T.c]"),
        glm(formula, data[data.g != "c"], "binomial"),
    )
    assert_allclose(
        [*fit.params, *fit.bse, fit.deviance], [*subset_fit.params, -inf, *subset_fit.bse, nan, subset_fit.deviance]
    )


def test_undetermined_sign_is_nan(glm):
    data = {"dose": [-2, -2, -1, -1, 1, 1, 2, 2], "z": [-1, 1] * 4, "y": [0] * 4 + [1] * 4}
    fit = fit_separated_model(glm, "y ~ dose + z", data, "binomial", term="dose")
    assert fit.params["dose"] == inf
    assert not np.isfinite(fit.params).any()


@pytest.mark.parametrize(
    ("formula", "data", "family", "params"),
    [
        ("y ~ x", build_series(3, 5, 7, 9), "gaussian", [1, 2]),
        ("y ~ x", build_series(4, 4, 4), "gaussian", [4, 0]),
        ("y ~ x", build_series(3, 5), "gaussian", [1, 2]),
        ("y ~ x", build_series(2, 4, 8, 16), "poisson", [0, log(2)]),
        ("y ~ x", build_series(1, 1 / 2, 1 / 3, 1 / 4), "gamma", [0, 1]),
        ("y ~ C(x)", build_series(1, 10**6), "poisson", [0, log(10**6)]),
        ("cbind(y, 10**6 - y) ~ C(x)", build_series(1, 10**6 - 1), "binomial", [-log(999_999), 2 * log(999_999)]),
    ],
)
@pytest.mark.filterwarnings("ignore::glmkit.GlmkitWarning", "error:(?s).*firth:glmkit.GlmkitWarning")
def test_exact_fit_is_not_separation(glm, formula, data, family, params):
    fit = glm(formula, data, family)
    assert_close([*fit.params, fit.deviance], [*params, 0])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_steep_effect_is_not_separation(glm):
    x, y = np.r_[-60:0, -0.01, 0.01, 1:61], np.r_[[0] * 60, 1, 0, [1] * 60]
    expected = sm.Logit(y, sm.add_constant(x)).fit(disp=False, tol=1e-12)
    fit = glm("y ~ x", {"x": x, "y": y}, "binomial")
    assert_close([fit.params, fit.bse], [expected.params, expected.bse])


@pytest.mark.parametrize(
    ("left", "y", "family", "link", "expected"),
    [
        ("y", [1, 39, 10, 3, 3, 2], "gamma", None, [0.00880764, 0.0370889, 7.573025]),
        ("y", [3, 0, 0, 1, 11, 16], "poisson", "identity", [-0.477569, 1.612639, 28.147469]),
        ("cbind(y, 10 - y)", [0, 2, 9, 10, 9], "binomial", "log", [-1.532567, 0.296592, 22.479197]),
    ],
)
def test_line_search_recovers_from_invalid_step(glm, left, y, family, link, expected):
    fit = glm(f"{left} ~ x", build_series(*y), family, link=link)
    assert_close([*fit.params, fit.deviance], expected)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_exactly_fitted_outlier_does_not_change_fit(glm, sample, link):
    expected = glm("hit ~ x", sample, "binomial", link=link)
    fit = glm("hit ~ x", pd.concat([sample, sample[:1].assign(x=1e4, hit=1)]), "binomial", link=link)
    assert_allclose(
        [*fit.params, *fit.bse, fit.deviance], [*expected.params, *expected.bse, expected.deviance], rtol=1e-6
    )


def test_underflowing_poisson_mean_does_not_change_fit(glm, sample):
    expected = glm("count ~ x", sample, "poisson")
    fit = glm("count ~ x", pd.concat([sample, sample[:1].assign(x=-1e4, count=0)]), "poisson")
    assert_allclose([fit.params, fit.bse], [expected.params, expected.bse])


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(("link", "slope"), [("inverse", lambda mu: -(mu**2)), ("identity", np.ones_like)])
def test_skewed_gamma_fit_has_zero_score(glm, link, slope, seed):
    data = build_series(*np.random.default_rng(seed).lognormal(0, 1.5, 8))
    fit = glm("y ~ x", data, "gamma", link=link)
    mu = fit.fittedvalues
    assert (mu > 0).all()
    assert_allclose(fit.design_matrix().T @ ((data.y - mu) * slope(mu) / mu**2) * fit.bse, 0, atol=1e-6)


@pytest.mark.parametrize(
    ("y", "family", "link", "suggested_link"),
    [([0, 0, 0, 1, 5, 9], "poisson", "identity", "log"), ([0, 1, 0, 1, 1], "binomial", "log", "logit")],
)
def test_boundary_maximum_raises_fit_error(glm, y, family, link, suggested_link):
    with pytest.raises(gk.FitError, match=f'{link} link.*link="{suggested_link}"'):
        glm("y ~ x", build_series(*y), family, link=link)
    assert np.isfinite(glm("y ~ x", build_series(*y, *y), family, link=suggested_link).params).all()


@pytest.mark.parametrize(
    ("left", "y", "family", "link", "means"),
    [
        ("y", [1, 1_000_000], "poisson", "identity", [1, 1_000_000]),
        ("cbind(y, 10**6 - y)", [500_000, 999_999], "binomial", "log", [0.5, 0.999_999]),
    ],
)
def test_maximum_near_boundary_is_reached(glm, left, y, family, link, means):
    assert_allclose(glm(f"{left} ~ x", build_series(*y), family, link=link).fittedvalues, means, rtol=1e-8)


@pytest.mark.parametrize("link", ["cauchit", "logit", "probit"])
def test_balanced_response_has_zero_intercept(glm, link):
    data = {"x": [1, 2], "k": [6, 2], "n": [9, 7]}
    assert_close(glm("cbind(k, n - k) ~ 1", data, "binomial", link=link).params, [0], atol=1e-8)
    # The saturated model against p = 1/2.
    counts, trials = np.array([6, 3, 2, 5]), np.array([9, 9, 7, 7])
    table = glm("cbind(k, n - k) ~ x", data, "binomial", link=link).anova()
    assert_allclose(table["statistic"], [2 * counts @ log(2 * counts / trials)])


def test_family_object_is_reusable(glm, sample):
    family = sm.families.Binomial()
    grouped, single = glm("cbind(y, n - y) ~ x", SMALL_DATA, family), glm("hit ~ x", sample, family)
    assert_close(grouped.aic, 26.466613)
    assert single.llf == pytest.approx(stats.bernoulli.logpmf(sample.hit, single.fittedvalues).sum())


def test_zero_weight_excludes_row(glm):
    fit = glm("y ~ x", SMALL_DATA, weights="w")
    assert_close([fit.params, fit.bse], [[-0.734043, 2.095745], [1.676761, 0.406674]])
    assert_close([fit.nobs, fit.df_resid, fit.aic, fit.fittedvalues[2]], [5, 3, 22.631075, 5.553191])


def test_null_deviance_and_predictions_include_offset(glm):
    fit = glm("y ~ x + offset(log(n))", SMALL_DATA, "poisson")
    assert_close([*fit.params, fit.deviance, fit.stats["null_deviance"]], [-1.958775, 0.266794, 3.001092, 10.120708])
    assert_close(fit.predict(x=7, n=100).estimate, 91.28184, atol=1e-5)
    assert_close(fit.predict(x=7).estimate, 0.9128184)


def test_null_deviance_without_intercept_equals_r(glm):
    fit = glm("y ~ 0 + x", SMALL_DATA, "poisson")
    assert_close([*fit.params, fit.stats["null_deviance"]], [0.437613, 90.913516])
    exposed = glm("y ~ 0 + x + offset(log(n))", SMALL_DATA, "poisson")
    assert exposed.stats["null_deviance"] == pytest.approx(sm.families.Poisson().deviance(SMALL_DATA.y, SMALL_DATA.n))


def test_gamma_fit_equals_r(glm):
    fit = glm("y ~ x", SMALL_DATA, "gamma")
    assert_close([*fit.params, fit.stats["dispersion"], fit.aic], [0.350219, -0.045587, 0.155015, 29.924100])


@pytest.mark.parametrize(
    ("family", "distribution"),
    [
        ("gaussian", lambda mu, phi: stats.norm(mu, np.sqrt(phi))),
        ("gamma", lambda mu, phi: stats.gamma(1 / phi, scale=mu * phi)),
        ("inverse_gaussian", lambda mu, phi: stats.invgauss(mu * phi, scale=1 / phi)),
    ],
)
def test_loglik_uses_mean_deviance_as_dispersion(glm, sample, family, distribution):
    fit, n = glm("y ~ x", sample, family, link="log"), len(sample)
    loglik = distribution(fit.fittedvalues, fit.deviance / n).logpdf(sample.y).sum()
    assert_allclose(fit.stats[["loglik", "aic", "bic"]], [loglik, 6 - 2 * loglik, 3 * log(n) - 2 * loglik])


def test_quasibinomial_dispersion_is_weighted_by_trials(glm):
    fit = glm("cbind(y, n - y) ~ x", SMALL_DATA, "quasibinomial")
    assert_close([fit.stats["dispersion"], *fit.bse, fit.aic], [1.157849, 0.628682, 0.150945, nan])


@pytest.mark.parametrize(("vcov", "error"), [("HC0", 0.03496), ("HC1", 0.03806), ("HC3", 0.04878)])
def test_robust_errors_equal_r_sandwich(glm, vcov, error):
    fit = glm("Claims ~ District + Group + Age + offset(log(Holders))", gk.dataset("insurance"), "poisson", vcov=vcov)
    assert_close(fit.bse["District[T.2]"], error, atol=1e-5)


@pytest.mark.parametrize("vcov", ["HC0", "HC1", "HC2", "HC3"])
def test_gaussian_robust_errors_equal_statsmodels_wls(glm, sample, vcov):
    expected = sm.WLS(sample.y, sm.add_constant(sample.x), sample.w).fit(cov_type=vcov)
    assert_allclose(glm("y ~ x", sample, weights="w", vcov=vcov).bse, expected.bse)


@pytest.mark.parametrize("slope", [0, 2])
def test_summary_reports_exact_fit(glm, sample, slope):
    fit = glm("I(3 + slope * x) ~ x + z", sample)
    assert "The fit is exact" in repr(fit) and "exact" not in repr(glm("y ~ x + z", sample))
    assert np.isfinite(fit.tvalues.dropna()).all() and np.isfinite(fit.coefs()["statistic"].dropna()).all()


def test_large_integer_predictor_is_not_aliased(glm, sample):
    fit = glm("y ~ I(n + 1e15) + x", sample)
    assert_allclose(fit.tvalues[1:], smf.ols("y ~ n + x", sample).fit().tvalues[1:], rtol=1e-8)


def test_constant_that_varies_only_by_rounding_is_aliased(glm):
    rng = np.random.default_rng(0)
    fractions = rng.dirichlet(np.ones(30), 200)
    data = {"y": rng.normal(size=200), "total": sum(fractions.T) * 0.7 / 0.7}
    assert np.ptp(data["total"]) > 0 and np.isnan(glm("y ~ total", data).params["total"])


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_response_with_overflowing_square_raises_data_error(glm, sample, unit):
    with pytest.raises(gk.DataError, match="Change its units"):
        glm("I(y * unit) ~ x", sample)


def test_contrast_of_levels_without_events_is_nan(glm):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": np.repeat(list("abcde"), 30), "x": rng.normal(size=150)})
    data["y"] = data["g"].isin(["b", "d"]) * rng.integers(2, size=150)
    with pytest.warns(gk.GlmkitWarning, match="Separation"):
        fit = glm("y ~ x + g", data, "binomial")
    assert_allclose(fit.params.drop("x"), [-np.inf, np.inf, np.nan, np.inf, np.nan])
    with pytest.warns(gk.GlmkitWarning, match="separation leaves undetermined"):
        assert_allclose(fit.contrasts("g", ref="c")["estimate"], [np.nan, np.inf, np.inf, np.nan])
    with pytest.warns(gk.GlmkitWarning, match="Every mean is at its limit"):
        assert list(fit.means("x", at={"x": [0, 1]})["estimate"]) == [0, 0]


@pytest.mark.parametrize("seed", range(4))
def test_large_gamma_fit_is_at_its_maximum_where_fisher_scoring_diverges(seed):
    rng = np.random.default_rng(seed)
    x, z = rng.standard_t(2, (2, 40_000))
    y = rng.gamma(2, np.exp((x - z).clip(-5, 5)))  # misspecified in the tails
    fit = gk.glm("y ~ x + z", {"x": x, "z": z, "y": y}, "gamma", link="log")
    matrix = fit.design_matrix().to_numpy()
    ratios = y * np.exp(-matrix @ fit.params.to_numpy())
    assert_allclose(np.linalg.solve(matrix.T * ratios @ matrix, (ratios - 1) @ matrix), 0, atol=1e-9)
    assert fit.deviance == pytest.approx(2 * (ratios - 1 - np.log(ratios)).sum(), rel=1e-10)
    assert fit.stats["dispersion"] == pytest.approx(((ratios - 1) ** 2).sum() / fit.df_resid, rel=1e-6)
