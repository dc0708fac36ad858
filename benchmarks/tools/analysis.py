"""Post-fit analyses. The `one-fit` tool is glmkit's fit of the same model, as a baseline."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from benchmarks.estimates import Estimates
from benchmarks.tools.glm import ModelSpecification, fit_glmkit, fit_statsmodels
from benchmarks.workload import TimedCall, Tool

RESAMPLE_COUNT = 1_000


def make_bootstrap_tools(model: ModelSpecification) -> dict[str, Tool]:
    def prepare_glmkit(data: pd.DataFrame, resample_count: int = RESAMPLE_COUNT) -> TimedCall:
        def run_call() -> Estimates:
            draws = fit_glmkit(model, data).bootstrap(resample_count, seed=0)
            return Estimates(draws.mean(), draws.std())

        return run_call

    def prepare_statsmodels(data: pd.DataFrame, resample_count: int = RESAMPLE_COUNT) -> TimedCall:
        def run_call() -> Estimates:
            rng = np.random.default_rng(1)
            samples = (data.sample(frac=1, replace=True, random_state=rng) for _ in range(resample_count))
            draws = pd.DataFrame([fit_statsmodels(model, sample).params for sample in samples])
            return Estimates(draws.mean(), draws.std())

        return run_call

    return {"glmkit": prepare_glmkit, "statsmodels": prepare_statsmodels}


def make_leave_one_out_tools(model: ModelSpecification) -> dict[str, Tool]:
    """Time the cross-validated error of a Gaussian model that is already fitted."""

    def prepare_glmkit(data: pd.DataFrame) -> TimedCall:
        import glmkit as gk

        fit = fit_glmkit(model, data)
        return lambda: Estimates(gk.compare({"model": fit}, cv="loo").table["cv_mse"])

    def prepare_statsmodels(data: pd.DataFrame) -> TimedCall:
        import statsmodels.formula.api as smf

        fit = smf.ols(model.formula, data).fit()
        return lambda: Estimates(pd.Series({"model": fit.get_influence().ess_press / fit.nobs}))

    return {"glmkit": prepare_glmkit, "statsmodels": prepare_statsmodels, "one-fit": _make_fit_tool(model)}


def cross_validate(fit) -> None:
    import glmkit as gk

    gk.compare({"model": fit}, cv=10, seed=0)


def make_post_fit_tools(model: ModelSpecification, analyze_fit: Callable) -> dict[str, Tool]:
    """Time `analyze_fit`, which no peer can compute at this size."""

    def prepare_glmkit(data: pd.DataFrame) -> TimedCall:
        fit = fit_glmkit(model, data)

        def run_call() -> None:
            analyze_fit(fit)

        return run_call

    return {"glmkit": prepare_glmkit, "one-fit": _make_fit_tool(model)}


def _make_fit_tool(model: ModelSpecification) -> Tool:
    def prepare_call(data: pd.DataFrame) -> TimedCall:
        def run_call() -> None:
            fit_glmkit(model, data).coefs()

        return run_call

    return prepare_call
