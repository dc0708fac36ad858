"""Two-part and distributional models against glmmTMB, pscl (reference/two_part.R) and statsmodels."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from statsmodels.discrete.truncated_model import HurdleCountModel, TruncatedLFPoisson
from statsmodels.othermod.betareg import BetaModel

import glmkit as gk

DIRECTORY = Path(__file__).parents[1] / "reference"
RECORDS = json.loads((DIRECTORY / "two_part.json").read_text())
FILES = {"gasoline": "two_part_gasoline.csv", "grouseticks": "mixed_grouseticks.csv.gz"}


def load_table(name):
    if name == "authors":
        return load_table("biochemists").query("art > 0")
    path = DIRECTORY / "data" / FILES[name] if name in FILES else Path(gk.__file__).parent / "datasets" / f"{name}.csv"
    data = pd.read_csv(path)
    return data.assign(w=1 + (data.index + 1) % 3, cluster=(data.index + 1) % 30)


def assert_agreement(fit, estimates, errors, loglik):
    assert_allclose((fit.params.to_numpy() - estimates) / errors, 0, atol=0.01)
    assert_allclose(fit.bse, errors, rtol=0.01)
    assert fit.llf == pytest.approx(loglik, abs=0.001)


@pytest.mark.parametrize("name", RECORDS["models"])
def test_fit_matches_glmmtmb(name):
    record = RECORDS["models"][name]
    options = dict(record["call"])
    fit = gk.glm(options.pop("formula"), load_table(options.pop("data")), **options)
    assert_agreement(fit, record["estimates"], record["errors"], record["loglik"])
    assert fit.aic == pytest.approx(record["aic"], abs=0.002)
    for statistic, expected in dict(record["statistics"]).items():
        assert fit.stats[statistic] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("inflated", {"family": "poisson", "zero_inflation": "~ ment"}),
        ("hurdle", {"family": "negbin", "hurdle": "~ ment"}),
    ],
)
def test_means_residuals_and_null_model_match_pscl(name, options):
    record, fit = RECORDS[name], gk.glm("art ~ fem + ment", load_table("biochemists"), **options)
    assert_allclose(fit.fittedvalues[:20], record["means"], rtol=1e-4)
    assert_allclose(fit.residuals("pearson")[:20], record["pearson"], rtol=1e-4)
    assert fit.stats["null_deviance"] == pytest.approx(-2 * record["null_loglik"], abs=0.002)
    model = fit._model
    state = model.problem.reduce_blocks(model.solution.predictor.compute_state)[:, :1]
    distribution = model.family.get_response_distribution(state, model.auxiliary, 1.0, np.ones(1))[0]
    assert_allclose(distribution.pmf(np.arange(5)), record["probabilities"], rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "options", "df"), [("robust", {"vcov": "HC0"}, np.inf), ("clustered", {"cluster": "cluster"}, 29)]
)
def test_sandwich_errors_match_r(name, options, df):
    fit = gk.glm("art ~ fem + ment", load_table("biochemists"), "poisson", zero_inflation="~ ment", **options)
    assert_allclose(fit.bse, RECORDS["inflated"][name], rtol=2e-3)
    assert fit._model.covariance.df == df


def test_estimated_guess_rate_matches_direct_maximum():
    record, aphids = RECORDS["bioassay"], pd.read_csv(DIRECTORY / "data" / "two_part_deguelin.csv")
    fit = gk.glm("cbind(r, n - r) ~ log10dose", aphids, "binomial", link="probit", guess="estimate")
    assert_agreement(fit, record["estimates"][:2], record["errors"][:2], record["loglik"])
    assert_allclose(
        fit.stats[["guess", "guess_std_error"]].astype(float), [record["estimates"][2], record["errors"][2]], rtol=1e-3
    )
    assert fit.aic == pytest.approx(6 - 2 * record["loglik"], abs=0.002)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["poisson", "negbin", "truncated", "hurdle", "beta"])
def test_fit_matches_statsmodels(name):
    data = load_table("authors" if name == "truncated" else "biochemists")
    data = data.assign(y=(data["art"] + 0.5) / 21 if name == "beta" else data["art"])
    y, x = data["y"].to_numpy(), sm.add_constant(data[["kid5", "phd"]].to_numpy(dtype=float))
    if name in ("poisson", "negbin"):
        model_class = sm.ZeroInflatedPoisson if name == "poisson" else sm.ZeroInflatedNegativeBinomialP
        model, order = model_class(y, x, exog_infl=sm.add_constant(data["ment"].to_numpy(dtype=float))), [2, 3, 4, 0, 1]
        fit = gk.glm("y ~ kid5 + phd", data, name, zero_inflation="~ ment")
    elif name == "truncated":
        model, order, fit = TruncatedLFPoisson(y, x), [0, 1, 2], gk.glm("y ~ kid5 + phd", data, "truncated_poisson")
    elif name == "hurdle":  # its zero part has another link, so only the positive counts' part is comparable
        model, order = HurdleCountModel(y, x), [3, 4, 5]
        fit = gk.glm("y ~ kid5 + phd", data, "poisson", hurdle="~ kid5")
    else:
        model, order = BetaModel(y, x, exog_precision=x[:, :2]), [0, 1, 2, 3, 4]
        fit = gk.glm("y ~ kid5 + phd", data, "beta", dispersion="~ kid5")
    expected = model.fit(method="bfgs", maxiter=1000, gtol=1e-8, disp=False)
    assert_allclose((fit.params.to_numpy()[: len(order)] - expected.params[order]) / expected.bse[order], 0, atol=0.01)
    if name != "poisson":  # statsmodels' analytic Hessian omits the block between the two parts
        assert_allclose(fit.bse.to_numpy()[: len(order)], expected.bse[order], rtol=0.01)
    if name != "hurdle":
        assert fit.llf == pytest.approx(expected.llf, abs=0.001)
