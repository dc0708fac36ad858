"""Workloads for zero-inflated, hurdle and beta models, against statsmodels."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.estimates import Estimates
from benchmarks.simulate import get_true_slopes
from benchmarks.workload import SpeedupTarget, TimedCall, Workload

PREDICTORS = list(get_true_slopes(8).index)
TERMS = " + ".join(PREDICTORS)
THETA, PRECISION = 2.0, 12.0


def simulate_table(family: str, row_count: int) -> pd.DataFrame:
    """Counts have extra zeros, whose probability depends on every predictor."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.standard_normal((row_count, len(PREDICTORS))), columns=PREDICTORS)
    slopes = get_true_slopes(len(PREDICTORS)).to_numpy()
    eta = 1 + data.to_numpy() @ slopes
    if family == "beta":
        return data.assign(y=rng.beta(PRECISION * expit(eta), PRECISION * expit(-eta)))
    is_sampled = rng.random(row_count) > expit(data.to_numpy() @ slopes[::-1] - 1)
    mean = rng.gamma(THETA, np.exp(eta) / THETA) if family == "negbin" else np.exp(eta)
    return data.assign(y=is_sampled * rng.poisson(mean))


def _select_mean_part(estimate: np.ndarray, std_error: np.ndarray, start: int = 0) -> Estimates:
    """Only the mean part is compared, since statsmodels' hurdle has another link for the zeros."""
    rows = slice(start, start + 1 + len(PREDICTORS))
    return Estimates(pd.Series(np.asarray(estimate)[rows]), pd.Series(np.asarray(std_error)[rows]))


def prepare_glmkit(options: dict[str, str], data: pd.DataFrame) -> TimedCall:
    import glmkit as gk

    def run_call() -> Estimates:
        fit = gk.glm(f"y ~ {TERMS}", data, **options)
        return _select_mean_part(fit.params, fit.bse)

    return run_call


def prepare_statsmodels(name: str, data: pd.DataFrame) -> TimedCall:
    import statsmodels.api as sm
    from statsmodels.discrete.truncated_model import HurdleCountModel
    from statsmodels.othermod.betareg import BetaModel

    def run_call() -> Estimates:
        y, x = data["y"].to_numpy(), sm.add_constant(data[PREDICTORS].to_numpy())
        if name == "zero-inflated":
            model = sm.ZeroInflatedNegativeBinomialP(y, x, exog_infl=x)
        else:
            model = HurdleCountModel(y, x) if name == "hurdle" else BetaModel(y, x)
        fit = model.fit(maxiter=500, disp=False)
        return _select_mean_part(fit.params, fit.bse, 0 if name == "beta" else x.shape[1])

    return run_call


def _make_workload(
    name: str, description: str, options: dict[str, str], speedup: float, max_megabytes: float | None = None
) -> Workload:
    tools = {"glmkit": partial(prepare_glmkit, options), "statsmodels": partial(prepare_statsmodels, name)}
    make_data = partial(simulate_table, options["family"])
    # statsmodels stops early, at its default tolerance.
    return Workload(
        name, description, 200_000, make_data, tools, (SpeedupTarget(speedup),), max_megabytes, tolerance=0.05
    )


WORKLOADS = [
    _make_workload(
        "zero-inflated",
        "negative binomial, 8 numeric columns in both parts",
        {"family": "negbin", "zero_inflation": f"~ {TERMS}"},
        speedup=20,
        max_megabytes=100,
    ),
    _make_workload(
        "hurdle", "Poisson, 8 numeric columns in both parts", {"family": "poisson", "hurdle": f"~ {TERMS}"}, 5
    ),
    _make_workload("beta", "8 numeric columns", {"family": "beta"}, 5),
]
