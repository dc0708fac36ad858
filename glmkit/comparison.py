"""The result of `compare`."""

from collections.abc import Hashable

import pandas as pd
lazy from matplotlib.axes import Axes

from glmkit._equivalents import EquivalentHints
from glmkit._inference.model_comparison import ComparisonResult
from glmkit._model.model_with_data import ModelWithData
from glmkit._plotting.mixin import PredictionPlotMixin
from glmkit._reporting.text_table import TextSummary, format_table
lazy from glmkit._plotting.scores import plot_scores


class Comparison(EquivalentHints, PredictionPlotMixin):
    """A comparison of fits, as `compare` returns it.

    Attributes
    ----------
    table : pandas.DataFrame
        A row for each model. `n_params` counts coefficients and the variances and correlations of random effects.
        The AIC also counts any dispersion, theta or estimated rate.
    std_errors : pandas.DataFrame or None
        The standard errors of `cv_mse` and `cv_deviance`, from their variation between folds. None without `cv`.
    notes : list of str
        The reason for each NaN in the table, and how mixed models and smooths were compared.
    """

    def __init__(self, models: dict[Hashable, ModelWithData], result: ComparisonResult) -> None:
        self._models = models
        self.table: pd.DataFrame = result.table
        self.std_errors: pd.DataFrame | None = result.std_errors
        self.notes: list[str] = result.notes

    def __repr__(self) -> str:
        return repr(self._build_summary())

    def _repr_html_(self) -> str:
        return self._build_summary()._repr_html_()

    def _build_summary(self) -> TextSummary:
        formatted = format_table(self.table.dropna(axis=1, how="all").reset_index().astype({"model": str}))
        for name in formatted.columns.intersection(["n_params", "df"]):
            counts = self.table[name].map(lambda count: f"{round(count, 2):g}", na_action="ignore")
            formatted[name] = counts.fillna("").tolist()
        return TextSummary("Model comparison", [], formatted.replace("NaN", ""), self.notes)

    def _get_named_models(self) -> dict[str, ModelWithData]:
        return {str(name): model for name, model in self._models.items()}

    def plot_scores(self, score: str | None = None, *, ax: Axes | None = None) -> Axes:
        """Draw one score for each model.

        A cross-validated score is drawn as points with standard errors, and any other as bars.

        Parameters
        ----------
        score : str, optional
            A column of `table`. By default "cv_mse" after cross-validation, and "mse" otherwise.
        ax : matplotlib.axes.Axes, optional
            The Axes to draw on. By default a new figure is created.

        Returns
        -------
        matplotlib.axes.Axes
            The Axes of the plot.

        Examples
        --------
        >>> cars = gk.dataset("cars")
        >>> ax = gk.compare([gk.glm("dist ~ 1", cars), gk.glm("dist ~ speed", cars)]).plot_scores("aic")
        """
        return plot_scores(self.table, score, self.std_errors, ax=ax)
