"""Residuals, influence and checks of a model's assumptions."""

import pandas as pd

from glmkit._data.tables import TableLike
from glmkit._methods.base import FitBase, RowFrame, RowSeries
from glmkit._model.options import Seed
lazy from glmkit._inference.checks import run_checks
lazy from glmkit._inference.collinearity import compute_vif
lazy from glmkit._inference.influence import augment_data
lazy from glmkit._inference.metrics import compute_metrics
lazy from glmkit._inference.residuals import compute_residuals


class DiagnosticMethods(FitBase):
    def residuals(self, kind: str = "deviance", *, seed: Seed = None) -> RowSeries | RowFrame:
        """Compute the residual of each complete row.

        Parameters
        ----------
        kind : {"deviance", "response", "pearson", "working", "quantile"}, default "deviance"
            The type of residual.
        seed : int or numpy.random.Generator, optional
            The seed of randomized quantile residuals.

        Returns
        -------
        pandas.Series
            The residuals, with the index of the data. It is a Dask Series for Dask data.

        Examples
        --------
        >>> len(fit.residuals("pearson"))
        189
        """
        return compute_residuals(self._get_model_with_data("residuals"), kind, seed)

    def augment(self) -> RowFrame:
        """Append fitted values, residuals, leverage and Cook's distance to the data.

        Returns
        -------
        pandas.DataFrame
            The complete rows of the data, with the added columns. It is a Dask DataFrame for Dask data. In a mixed
            model, all are conditional on the random effects, and Cook's distance is that of the fixed effects.

        Examples
        --------
        >>> round(float(fit.augment()["leverage"].sum()), 6)
        6.0
        """
        return augment_data(self._get_model_with_data("augment"))

    def check(self) -> pd.DataFrame:
        """Test the assumptions of the model.

        Returns
        -------
        pandas.DataFrame
            A row for each problem found, with a suggested remedy. `.attrs["tests"]` lists the tests that ran.

        Examples
        --------
        >>> len(fit.check())
        0
        """
        return run_checks(self._get_model_with_data("check"))

    def compute_metrics(self, new: TableLike | None = None) -> pd.Series:
        """Score the predictions against the observed responses.

        Parameters
        ----------
        new : table, optional
            Rows with the response and the predictors; by default, the training data. The fit's `weights` and `freq`
            apply if `new` has those columns. Incomplete rows are skipped.

        Returns
        -------
        pandas.Series
            `deviance` and `mse` per observation. A binary or categorical response also has `auc`, `brier` and
            `accuracy`, which count each trial. With more than two levels, `auc` is the mean over the levels of each
            against the rest.

        Examples
        --------
        >>> round(float(fit.compute_metrics()["auc"]), 2)
        0.68
        """
        model = self._get_model_with_data("compute_metrics() without new rows") if new is None else self._model
        return compute_metrics(model, new)

    def vif(self) -> pd.DataFrame:
        """Compute the generalized variance inflation factor of each term.

        Returns
        -------
        pandas.DataFrame
            A row for each term, with its factor in `gvif`.

        Examples
        --------
        >>> bool(fit.vif()["gvif"].max() < 2)
        True
        """
        return compute_vif(self._get_model_with_data("vif"))
