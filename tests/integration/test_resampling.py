"""simulate and bootstrap."""

import numpy as np
import pandas as pd
import pytest
import r_reference as r
from numpy.testing import assert_allclose
from scipy import stats

import glmkit as gk

VARIANCES = {
    "gaussian_weights": lambda mu, statistics, w: statistics["dispersion"] / w,
    "binomial": lambda mu, statistics, w: mu * (1 - mu),
    "firth": lambda mu, statistics, w: mu * (1 - mu),
    "poisson_offset": lambda mu, statistics, w: mu,
    "negbin": lambda mu, statistics, w: mu + mu**2 / statistics["theta"],
    "gamma_inverse": lambda mu, statistics, w: statistics["dispersion"] * mu**2 / w,
    "inverse_gaussian": lambda mu, statistics, w: statistics["dispersion"] * mu**3,
    "tweedie": lambda mu, statistics, w: statistics["dispersion"] * mu**1.5,
}


@pytest.mark.parametrize("name", VARIANCES)
def test_simulations_match_model_mean_and_variance(name):
    fit = r.get_cached_fit(name)
    draws = fit.simulate(1000, seed=1)
    assert draws.shape == (len(fit.fittedvalues), 1000)
    deviation = np.sqrt(VARIANCES[name](fit.fittedvalues, fit.stats, r.load_model_data(name).w))
    standardised = draws.astype(float).sub(fit.fittedvalues, axis=0).div(deviation, axis=0)
    assert_allclose(standardised.mean(axis=1), 0, atol=4.5 / np.sqrt(1000))
    assert standardised.to_numpy().var() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("name", ["binomial_trials", "guess_probit"])
def test_simulated_proportions_have_binomial_variance(name):
    fit, data = r.get_cached_fit(name), r.load_model_data(name)
    trials = data["Total"] if name == "binomial_trials" else data["Correct"] + data["Incorrect"]
    mu = fit.fittedvalues
    standardised = fit.simulate(1000, seed=1).sub(mu, axis=0).div(np.sqrt(mu * (1 - mu) / trials), axis=0)
    assert standardised.to_numpy().mean() == pytest.approx(0, abs=0.03)
    assert standardised.to_numpy().var() == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("name", ["ordinal_numbers", "multinomial_crossed"])
def test_simulated_categories_match_predicted_probabilities(name):
    draws = r.get_cached_fit(name).simulate(200, seed=1).to_numpy()
    for outcome, probability in (
        r.get_cached_fit(name).predict().groupby("outcome", observed=True)["estimate"].mean().items()
    ):
        assert (draws == outcome).mean() == pytest.approx(probability, abs=0.01)


def test_simulation_from_quasi_family_raises_error():
    with pytest.raises(gk.GlmkitError, match="quasi"):
        r.get_cached_fit("quasibinomial").simulate(1, seed=0)


@pytest.mark.parametrize(
    "call",
    [
        lambda fit, seed: fit.simulate(5, seed=seed),
        lambda fit, seed: fit.bootstrap(5, seed=seed),
        lambda fit, seed: fit.bootstrap(5, kind="parametric", seed=seed),
    ],
    ids=["simulate", "cases", "parametric"],
)
def test_seed_determines_draws(call):
    first, repeated, other = (call(r.get_cached_fit("poisson_offset"), seed) for seed in (1, 1, 2))
    assert first.equals(repeated)
    assert not first.equals(other)


def assert_bootstrap_distribution(draws, estimates, errors):
    """Resampled coefficients have `estimates` as their centre and `errors` as their scale."""
    assert_allclose((draws.median().to_numpy() - estimates) / errors, 0, atol=0.5)
    assert_allclose(stats.iqr(draws, axis=0, scale="normal") / errors, 1, atol=0.35)


@pytest.mark.parametrize("name", ["gaussian_weights", "binomial", "gamma_inverse", "negbin", "ordinal"])
def test_case_bootstrap_matches_r_robust_errors(name):
    draws = r.get_cached_fit(name).bootstrap(200, seed=1)
    assert list(draws.columns) == list(r.get_cached_fit(name).params.index)
    assert len(draws) == 200
    assert_bootstrap_distribution(
        draws, r.get_cached_fit(name).params, np.array(r.get_record("robust", name, "HC0")["std_error"])
    )


@pytest.mark.parametrize("name", ["negbin_offset", "ordinal", "guess", "firth_probit", "firth_poisson"])
def test_parametric_bootstrap_matches_r_standard_errors(name):
    expected = pd.DataFrame(r.get_record("coefs", name))
    draws = r.get_cached_fit(name).bootstrap(200, kind="parametric", seed=1)
    assert_bootstrap_distribution(draws, expected["estimate"], expected["std_error"])


def test_multinomial_bootstrap_has_column_per_outcome_and_term():
    draws = r.get_cached_fit("multinomial").bootstrap(10, seed=1)
    assert draws.shape == (10, 14)
    assert np.isfinite(draws.to_numpy()).all()


@pytest.mark.parametrize("kind", ["cases", "parametric"])
def test_bootstrap_with_freq_matches_repeated_rows(kind):
    data = r.load_table("cars").assign(n=lambda d: 10 * d.w)
    expanded_fit = r.fit_model("gaussian_line", data=r.repeat_rows(data, "n"), vcov="HC0" if kind == "cases" else None)
    draws = r.fit_model("gaussian_line", data=data, freq="n").bootstrap(200, kind=kind, seed=1)
    assert_bootstrap_distribution(draws, expanded_fit.params, expanded_fit.bse)


def test_clustered_bootstrap_resamples_clusters():
    data = {"y": np.repeat([0.0, 1.0, 10.0], 7), "site": np.repeat(list("abc"), 7)}
    totals = 3 * gk.glm("y ~ 1", data, cluster="site").bootstrap(300, seed=1)["Intercept"]
    assert set(totals.round(8)) == {0, 1, 2, 3, 10, 11, 12, 20, 21, 30}


def test_resamples_missing_level_are_kept_and_counted():
    # One mother has ptl = 3, and a resample misses her with probability 1/e.
    fit = gk.glm("bwt ~ age + factor(ptl)", r.load_table("birthwt"))
    with pytest.warns(gk.GlmkitWarning, match="level"):
        draws = fit.bootstrap(200, seed=1)
    assert len(draws) == 200
    assert draws.attrs["lost_levels"] == draws.isna().any(axis=1).sum()
    assert draws.iloc[:, -1].isna().mean() == pytest.approx(1 / np.e, abs=0.1)
    assert draws["age"].notna().all()


def test_resample_missing_baseline_does_not_recode_coefficients():
    data = {"g": ["a"] + ["b"] * 10 + ["c"] * 10, "y": [0.0] + [5.0] * 10 + [7.0] * 10}
    with pytest.warns(gk.GlmkitWarning, match="level"):
        draws = gk.glm("y ~ g", data).bootstrap(50, seed=1)
    assert draws.attrs["lost_levels"] > 0
    assert_allclose(draws.fillna(dict(zip(draws.columns, [0, 5, 7]))), [[0, 5, 7]] * 50, atol=1e-8)


NEARLY_SEPARATED = {"x": range(20), "y": [0] * 9 + [1, 0] + [1] * 9}


def test_separated_resamples_are_infinite_and_counted():
    with pytest.warns(gk.GlmkitWarning, match="(?i)separat"):
        draws = gk.glm("y ~ x", NEARLY_SEPARATED, family="binomial").bootstrap(100, seed=1)
    assert len(draws) == 100
    assert draws.attrs["separated"] == (draws["x"] == np.inf).sum()
    # A resample overlaps only if it holds both of the swapped rows.
    assert draws.attrs["separated"] / 100 == pytest.approx(2 * 0.95**20 - 0.9**20, abs=0.15)
    assert draws.attrs["failed"] == 0


def test_firth_resamples_are_finite():
    draws = gk.glm("y ~ x", NEARLY_SEPARATED, family="binomial", method="firth").bootstrap(50, seed=1)
    assert np.isfinite(draws.to_numpy()).all()


@pytest.mark.parametrize("options", [{"kind": "wild"}, {"n": 0}], ids=str)
def test_invalid_bootstrap_argument_raises_error(options):
    with pytest.raises(gk.GlmkitError, match=next(iter(options))):
        r.get_cached_fit("gaussian_line").bootstrap(**options)


@pytest.mark.parametrize(
    ("call", "title"),
    [
        (lambda fit: fit.bootstrap(3, seed=0), "Bootstrap"),
        (lambda fit: fit.anova(), "Testing terms"),
        (lambda fit: fit.coefs(ci="profile"), "Profiling"),
        (lambda fit: gk.compare([fit], cv=3, seed=0), "Cross-validation"),
    ],
)
def test_progress_bar_appears_after_display_delay(sample, monkeypatch, capsys, call, title):
    fit = gk.glm("y ~ x", sample)
    for delay_seconds, is_displayed in [(1e6, False), (0, True)]:
        monkeypatch.setattr("glmkit._progress.DISPLAY_DELAY_SECONDS", delay_seconds)
        call(fit)
        assert (title in capsys.readouterr().err) == is_displayed
