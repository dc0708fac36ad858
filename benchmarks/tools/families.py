"""Ordinal, multinomial and negative binomial fits of `y` on every other column."""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks.estimates import Estimates
from benchmarks.workload import TimedCall


def _get_predictors(data: pd.DataFrame) -> list[str]:
    return list(data.columns.drop("y"))


def _build_formula(data: pd.DataFrame) -> str:
    return "y ~ " + " + ".join(_get_predictors(data))


def _flatten_estimates(estimate: np.ndarray | pd.DataFrame, std_error: np.ndarray | pd.DataFrame) -> Estimates:
    """Flatten tables of terms by outcomes to an integer index, since each tool labels outcomes differently."""
    return Estimates(pd.Series(np.ravel(estimate)), pd.Series(np.ravel(std_error)))


def prepare_glmkit(family: str, data: pd.DataFrame) -> TimedCall:
    import glmkit as gk

    def run_call() -> Estimates:
        fit = gk.glm(_build_formula(data), data, family)
        return (_flatten_estimates if family == "multinomial" else Estimates)(fit.params, fit.bse)

    return run_call


def prepare_ordered_model(data: pd.DataFrame) -> TimedCall:
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    def run_call() -> Estimates:
        model = OrderedModel.from_formula(_build_formula(data), data, distr="logit")
        fit = model.fit(method="bfgs", disp=False)
        slopes = _get_predictors(data)  # its cut points are logs of increments
        return Estimates(fit.params[slopes], fit.bse[slopes])

    return run_call


def prepare_mnlogit(data: pd.DataFrame) -> TimedCall:
    import statsmodels.formula.api as smf

    def run_call() -> Estimates:
        fit = smf.mnlogit(_build_formula(data), data.assign(y=data["y"].cat.codes)).fit(disp=False)
        return _flatten_estimates(fit.params, fit.bse)

    return run_call


def prepare_softmax_regression(solver: str, data: pd.DataFrame) -> TimedCall:
    from sklearn.linear_model import LogisticRegression

    def run_call() -> Estimates:
        x = data[_get_predictors(data)].to_numpy()
        fit = LogisticRegression(alpha=0, solver=solver, tol=1e-6).fit(x, data["y"].cat.codes)
        coefficients = np.column_stack([fit.intercept_, fit.coef_])
        errors = _compute_softmax_errors(np.column_stack([np.ones(len(x)), x]), fit.predict_proba(x)[:, 1:])
        return _flatten_estimates((coefficients[1:] - coefficients[0]).T, errors.T)

    return run_call


def _compute_softmax_errors(x: np.ndarray, p: np.ndarray) -> np.ndarray:
    outcomes = range(p.shape[1])
    blocks = {(j, k): (x.T * (p[:, j] * ((j == k) - p[:, k]))) @ x for j in outcomes for k in range(j + 1)}
    information = np.block([[blocks[max(j, k), min(j, k)] for k in outcomes] for j in outcomes])
    return np.sqrt(np.diag(np.linalg.inv(information))).reshape(len(outcomes), -1)


def prepare_negative_binomial(data: pd.DataFrame) -> TimedCall:
    import statsmodels.formula.api as smf

    def run_call() -> Estimates:
        fit = smf.negativebinomial(_build_formula(data), data).fit(disp=False, maxiter=200)
        return Estimates(fit.params.drop("alpha"), fit.bse.drop("alpha"))

    return run_call


ORDINAL = {"glmkit": partial(prepare_glmkit, "ordinal"), "statsmodels": prepare_ordered_model}
MULTINOMIAL = {
    "glmkit": partial(prepare_glmkit, "multinomial"),
    "statsmodels": prepare_mnlogit,
    "scikit-learn": partial(prepare_softmax_regression, "newton-cholesky"),
    "scikit-learn-lbfgs": partial(prepare_softmax_regression, "lbfgs"),
}
NEGBIN = {"glmkit": partial(prepare_glmkit, "negbin"), "statsmodels": prepare_negative_binomial}
