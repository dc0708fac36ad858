"""The coefficients, their covariance and the statistics of a fit."""

import pandas as pd

from glmkit._inference.coefficient_labels import build_reported_labels
from glmkit._inference.coefficients import (
    build_coefficient_table,
    build_covariance_table,
    build_statistics_series,
    compute_aic,
    compute_bic,
    compute_p_values,
    label_coefficients,
)
from glmkit._inference.random_effect_tables import build_component_table, build_random_effect_table
from glmkit._methods.base import FitBase
from glmkit._model.options import Seed
from glmkit._reporting.statistics_series import StatisticsSeries
from glmkit._reporting.summary import build_summary
from glmkit._reporting.text_table import TextSummary

type CoefficientValues = pd.Series | pd.DataFrame  # a multinomial fit has a column for each outcome


class EstimateMethods(FitBase):
    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    @property
    def formula(self) -> str:
        """The formula, as text."""
        return self._model.design.formula.text

    @property
    def family(self) -> str:
        """The name of the family."""
        return self._model.family.name

    @property
    def link(self) -> str:
        """The name of the link function."""
        return self._model.family.link.name

    @property
    def engine(self) -> str:
        """The engine that computed the estimates: "statsmodels" or "blocks"."""
        return self._model.solution.engine

    @property
    def passes(self) -> int:
        """The number of passes over the Dask table so far; 0 for data in memory."""
        return self._get_model_with_data("passes").table.pass_count

    @property
    def params(self) -> CoefficientValues:
        """The coefficients: NaN where aliased or undetermined, and ±inf where they diverge under separation.

        With a second formula the index has the levels `part` and `term`. The basis coefficients of smooths are omitted.
        """
        return label_coefficients(self._model, self._model.solution.estimates)

    @property
    def bse(self) -> CoefficientValues:
        """The standard errors of the coefficients."""
        return label_coefficients(self._model, self._model.standard_errors)

    @property
    def tvalues(self) -> CoefficientValues:
        """The Wald statistics of the coefficients."""
        return self.params / self.bse.where(self.bse > 0)

    @property
    def pvalues(self) -> CoefficientValues:
        """The two-sided p-values of the Wald tests."""
        return compute_p_values(self._model)

    @property
    def deviance(self) -> float:
        """The residual deviance."""
        return float(self._model.statistics.deviance)

    @property
    def llf(self) -> float:
        """The maximized log-likelihood; NaN for a quasi family."""
        return float(self._model.loglik)

    @property
    def aic(self) -> float:
        """Akaike's information criterion, as R computes it."""
        return compute_aic(self._model)

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, as R computes it."""
        return compute_bic(self._model)

    @property
    def null_deviance(self) -> float:
        """The deviance of the model with only the intercept and the offset."""
        return float(self._model.null_deviance)

    @property
    def nobs(self) -> int:
        """The number of observations fitted, counting `freq`."""
        return self._model.nobs

    @property
    def df_resid(self) -> float:
        """The residual degrees of freedom, which count the effective parameters of smooths."""
        return self._model.df_resid

    @property
    def stats(self) -> pd.Series:
        """The statistics of the whole fit, such as nobs, dropped, deviance and aic."""
        return StatisticsSeries(build_statistics_series(self._model))

    def summary(self) -> TextSummary:
        """Build the summary that the fit displays.

        Returns
        -------
        TextSummary
            An object that prints as text, and displays as HTML in a notebook.

        Examples
        --------
        >>> print(fit.summary().title)
        low ~ age + lwt + factor(race) + smoke
        """
        return build_summary(self._model)

    def get_variance_components(self, *, level: float = 0.95) -> pd.DataFrame:
        """Build the table of the standard deviations and correlations of the random effects.

        Parameters
        ----------
        level : float, default 0.95
            The confidence level of the profile likelihood limits.

        Returns
        -------
        pandas.DataFrame
            `group`, `quantity` ("sd" or "cor"), `term`, `estimate`, `conf_low` and `conf_high`, in the order of the
            formula. A linear model has a last row for the residual.

        Examples
        --------
        >>> sleep = gk.glm("Reaction ~ Days + (1 | Subject)", gk.dataset("sleepstudy"))
        >>> sleep.get_variance_components()["estimate"].round(2).tolist()
        [37.12, 30.99]
        """
        return build_component_table(self._model, level)

    def get_random_effects(self, *, level: float = 0.95) -> pd.DataFrame:
        """Build the table of the conditional modes of the random effects.

        Parameters
        ----------
        level : float, default 0.95
            The confidence level of the limits.

        Returns
        -------
        pandas.DataFrame
            `group`, `level`, `term`, `estimate`, `std_error`, `conf_low` and `conf_high`. The errors are conditional on
            the estimated parameters, as in lme4.

        Examples
        --------
        >>> sleep = gk.glm("Reaction ~ Days + (1 | Subject)", gk.dataset("sleepstudy"))
        >>> sleep.get_random_effects()["estimate"].head(2).round(2).tolist()
        [40.78, -77.85]
        """
        return build_random_effect_table(self._model, level)

    def conf_int(self, alpha: float | None = None, *, level: float = 0.95) -> pd.DataFrame:
        """Compute Wald confidence limits, in the layout of statsmodels.

        Parameters
        ----------
        alpha : float, optional
            One minus the confidence level. It overrides `level`.
        level : float, default 0.95
            The confidence level of the limits.

        Returns
        -------
        pandas.DataFrame
            A row for each coefficient, with the limits in columns 0 and 1.

        Examples
        --------
        >>> fit.conf_int().loc["smoke"].round(2).tolist()
        [0.31, 1.8]
        """
        limits = self.coefs(level=level if alpha is None else 1 - alpha)[["conf_low", "conf_high"]]
        return pd.DataFrame(limits.to_numpy(), build_reported_labels(self._model))

    def cov_params(self) -> pd.DataFrame:
        """Compute the covariance matrix of the coefficients.

        Returns
        -------
        pandas.DataFrame
            A row and a column for each coefficient; NaN for one that has no finite estimate.

        Examples
        --------
        >>> fit.cov_params().shape
        (6, 6)
        """
        return build_covariance_table(self._model)

    def coefs(
        self, exp: bool = False, ci: str = "wald", *, level: float = 0.95, n: int = 1000, seed: Seed = None
    ) -> pd.DataFrame:
        """Build the table of coefficients.

        Parameters
        ----------
        exp : bool, default False
            Whether to exponentiate the estimates and limits, giving odds or rate ratios.
        ci : {"wald", "profile", "bootstrap"}, default "wald"
            The method of the limits. Bootstrap limits are percentiles of resampled cases, or of parametric draws if
            random effects are crossed. A fit with smooths has no profile limits.
        level : float, default 0.95
            The confidence level of the limits.
        n : int, default 1000
            The number of bootstrap resamples.
        seed : int or numpy.random.Generator, optional
            The seed of the random draws.

        Returns
        -------
        pandas.DataFrame
            A row for each coefficient, with its estimate, standard error, test and limits.

        Examples
        --------
        >>> fit.coefs(exp=True, ci="profile").iloc[-1][["estimate", "conf_low"]].astype(float).round(2).tolist()
        [2.87, 1.38]
        """
        model = self._model if ci == "wald" else self._get_model_with_data(f"coefs(ci={ci!r})")
        return build_coefficient_table(model, exp, ci, level, n, seed)
