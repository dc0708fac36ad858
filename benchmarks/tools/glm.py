"""From a formula and a DataFrame to a GLM's estimates and standard errors."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from benchmarks.estimates import Estimates
from benchmarks.workload import TimedCall, Tool


@dataclass(frozen=True)
class ModelSpecification:
    """One model of `y`, in parts from which each tool's formula is built."""

    family: str
    terms: tuple[str, ...]
    factors: tuple[str, ...] = ()  # main effects that pyfixest absorbs
    link: str | None = None
    weights: str | None = None
    exposure: str | None = None
    robust: bool = False  # HC0
    incomplete: bool = False  # tells glum to drop rows, which it does not do itself

    @property
    def predictors(self) -> str:
        return " + ".join(self.terms + self.factors)

    @property
    def formula(self) -> str:
        return f"y ~ {self.predictors}"

    @property
    def has_dispersion(self) -> bool:
        return self.family in ("gaussian", "gamma")


def _make_estimates(estimate: pd.Series, std_error: pd.Series) -> Estimates:
    # patsy numbers a spline's columns from 0 and formulaic from 1, so their labels would mismatch.
    is_comparable = [not name.startswith("bs(") for name in estimate.index]
    return (
        Estimates(estimate, std_error)
        if all(is_comparable)
        else Estimates(estimate[is_comparable], std_error[is_comparable])
    )


def fit_glmkit(model: ModelSpecification, data: pd.DataFrame):
    import glmkit as gk

    offset = f" + offset(log({model.exposure}))" if model.exposure else ""
    vcov = "HC0" if model.robust else None
    return gk.glm(model.formula + offset, data, model.family, link=model.link, weights=model.weights, vcov=vcov)


def fit_statsmodels(model: ModelSpecification, data: pd.DataFrame):
    import statsmodels.formula.api as smf
    from statsmodels.genmod import families

    link = getattr(families.links, model.link.title())() if model.link else None
    return smf.glm(
        model.formula,
        data,
        family=getattr(families, model.family.title())(link),
        var_weights=data[model.weights] if model.weights else None,
        exposure=data[model.exposure] if model.exposure else None,
    ).fit(cov_type="HC0" if model.robust else "nonrobust")


def run_glmkit(model: ModelSpecification, data: pd.DataFrame) -> Estimates:
    fit = fit_glmkit(model, data)
    return _make_estimates(fit.params, fit.bse)


def run_statsmodels(model: ModelSpecification, data: pd.DataFrame) -> Estimates:
    fit = fit_statsmodels(model, data)
    return _make_estimates(fit.params, fit.bse)


def run_glum(model: ModelSpecification, data: pd.DataFrame) -> Estimates:
    import tabmat
    from glum import GeneralizedLinearRegressor

    if model.incomplete:
        data = data.dropna()
    # Encoded once for the fit and the errors; glum's own `formula=` would encode the rows twice.
    x = tabmat.from_formula(
        f"1 + {model.predictors}",
        data,
        ensure_full_rank=True,
        add_column_for_intercept=False,
        categorical_format="{name}[T.{category}]",
    )
    y = data["y"].to_numpy(float)
    options = {
        "sample_weight": data[model.weights].to_numpy() if model.weights else None,
        "offset": np.log(data[model.exposure].to_numpy()) if model.exposure else None,
    }
    fit = GeneralizedLinearRegressor(family=model.family, link=model.link or "auto", alpha=0, gradient_tol=1e-7).fit(
        x, y, **options
    )
    dispersion = None if model.has_dispersion else 1
    errors = fit.std_errors(x, y, dispersion=dispersion, robust=model.robust, expected_information=True, **options)
    names = ["Intercept", *x.column_names]
    # glum multiplies every covariance by n / (n - p).
    total_weight = data[model.weights].sum() if model.weights else len(y)
    errors *= np.sqrt(1 - len(names) / total_weight)
    return _make_estimates(pd.Series([fit.intercept_, *fit.coef_], names), pd.Series(errors, names))


def run_pyfixest(model: ModelSpecification, data: pd.DataFrame) -> Estimates:
    import pyfixest as pf

    absorbed = " + ".join(name.removeprefix("C(").removesuffix(")") for name in model.factors)
    formula = "y ~ " + " + ".join(model.terms) + (f" | {absorbed}" if absorbed else "")
    options = {
        "vcov": "hetero" if model.robust else "iid",
        "ssc": pf.ssc(k_adj=model.has_dispersion, G_adj=False),
        "copy_data": False,
        "store_data": False,
        "lean": True,
    }
    if model.family == "gaussian":
        fit = pf.feols(formula, data, weights=model.weights, **options)
    elif model.family == "poisson":
        if model.exposure:
            data = data.assign(log_exposure=np.log(data[model.exposure]))
            options["offset"] = "log_exposure"
        fit = pf.fepois(formula, data, weights=model.weights, separation_check=["fe"], **options)
    else:
        fit = pf.feglm(formula, data, family=model.link or "logit", **options)
    return _make_estimates(fit.coef(), fit.se())


def run_scikit_learn(model: ModelSpecification, data: pd.DataFrame, solver: str = "newton-cholesky") -> Estimates:
    """Fit a logistic model of numeric columns. scikit-learn has no standard errors, so NumPy computes them."""
    from sklearn.linear_model import LogisticRegression

    x = data[list(model.terms)].to_numpy()
    fit = LogisticRegression(alpha=0, solver=solver, tol=1e-6).fit(x, data["y"].to_numpy())
    root_weights = np.sqrt(fit.predict_proba(x).prod(axis=1))[:, None]
    weighted = np.hstack([root_weights, x * root_weights])
    errors = np.sqrt(np.diag(np.linalg.inv(weighted.T @ weighted)))
    names = ["Intercept", *model.terms]
    return Estimates(pd.Series([*fit.intercept_, *fit.coef_[0]], names), pd.Series(errors, names))


FITTERS = {
    "glmkit": run_glmkit,
    "statsmodels": run_statsmodels,
    "glum": run_glum,
    "pyfixest": run_pyfixest,
    "scikit-learn": run_scikit_learn,
    "scikit-learn-lbfgs": lambda model, data: run_scikit_learn(model, data, "lbfgs"),
}


def make_tools(model: ModelSpecification, *peers: str) -> dict[str, Tool]:
    """Return tools that fit `model` with glmkit and with each of `peers`."""

    def make_tool(name: str) -> Tool:
        def prepare_call(data: pd.DataFrame) -> TimedCall:
            return lambda: FITTERS[name](model, data)

        return prepare_call

    return {name: make_tool(name) for name in ("glmkit", *peers)}
