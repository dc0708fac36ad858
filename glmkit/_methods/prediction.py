"""Fitted values, grids of predictor values and predictions."""

import pandas as pd

from glmkit._data.tables import TableLike
from glmkit._inference.grid import GridValues, build_grid, merge_grid_values, to_name_list, validate_predictor
from glmkit._inference.prediction import compute_fitted_values, compute_predictions, warn_undetermined_predictions
from glmkit._methods.base import FitBase, RowFrame, RowSeries
from glmkit._methods.keywords import resolve_predictor_keywords
from glmkit._model.options import RowValues
from glmkit._model.row_options import attach_new_offset
from glmkit.exceptions import DataError


class PredictionMethods(FitBase):
    @property
    def fittedvalues(self) -> RowSeries | RowFrame:
        """The fitted mean of each complete row, or a column of probabilities for each outcome."""
        return compute_fitted_values(self._get_model_with_data("fittedvalues"))

    @resolve_predictor_keywords
    def grid(self, /, *names: str, at: GridValues | None = None, **values: object) -> pd.DataFrame:
        """Build every combination of predictor values.

        The predictors that are not named are held at their mean or mode, and an exposure at 1 (0, if it
        was logged beforehand).

        Parameters
        ----------
        *names : str
            Predictors that span their range or their levels.
        at : dict, optional
            Values for predictors, for names that cannot be keywords.
        **values : scalar or array-like
            Values for predictors.

        Returns
        -------
        pandas.DataFrame
            A row for each combination, and a column for each predictor.

        Examples
        --------
        >>> fit.grid("race", smoke=[0, 1]).shape
        (6, 4)
        """
        return build_grid(self._model, to_name_list(names, "grid"), merge_grid_values(at, values))

    @resolve_predictor_keywords
    def predict(
        self,
        /,
        new: TableLike | str | None = None,
        *,
        at: GridValues | None = None,
        scale: str = "response",
        interval: str = "confidence",
        level: float = 0.95,
        weights: RowValues | None = None,
        offset: RowValues | None = None,
        part: str | None = None,
        random_effects: str = "conditional",
        **values: object,
    ) -> RowFrame:
        """Predict, with intervals: for new rows, on a grid of values, or else for the training rows.

        If a predictor has the name of a parameter, such as `level`, a value that is valid for both raises
        DataError. Give the predictor in `at` or in `new`.

        Parameters
        ----------
        new : table or str, optional
            The rows to predict for, or the name of a predictor that spans its range or levels.
        at : dict, optional
            Values for predictors, for names that cannot be keywords.
        scale : {"response", "link", "original", "class"}, default "response"
            The scale of the result. "original" inverts a logarithm or square root of the response. "class" gives the
            likeliest level in `estimate`, and its `probability` in place of the interval.
        interval : {"confidence", "prediction"}, default "confidence"
            Whether the interval is for the mean or for a new observation.
        level : float, default 0.95
            The confidence level of the limits.
        weights : float, str or array-like, optional
            The prior weights or trials of the new observations, for a prediction interval. A weighted or
            `cbind` fit requires them, unless the rows have those columns.
        offset : float, str or array-like, optional
            The offset of the new rows, if `offset` was an array in the fit.
        part : {"mean", "zero", "dispersion"}, optional
            One part of a model with a second formula. By default, the prediction is of the overall mean.
        random_effects : {"conditional", "zero", "average"}, default "conditional"
            For a mixed model. "conditional" uses the effects of each given group, with their uncertainty. An omitted
            group has effect zero; so has a new level, whose error includes the variance between groups. "zero"
            ignores the groups, and "average" integrates over them, for the mean of the population.
        **values : scalar or array-like
            Values for predictors, which are crossed as in `grid`.

        Returns
        -------
        pandas.DataFrame
            The predictors, `estimate`, `std_error`, `conf_low` and `conf_high`. It is a Dask DataFrame if the rows
            are.

        Examples
        --------
        >>> fit.predict(age=20, smoke=[0, 1])["estimate"].round(2).tolist()
        [0.15, 0.33]
        """
        values = merge_grid_values(at, values)
        rows: object = new
        grid = None
        if isinstance(new, str) or (new is None and values):
            rows = grid = build_grid(self._model, to_name_list(new), values)
        elif values:
            name = next(iter(values))
            validate_predictor(self._model, name)
            raise DataError(f"Give new rows or values such as {name}=, not both. Add it to the new data.")
        if offset is not None:
            rows = attach_new_offset(self._model.design.formula, rows, offset)
        model = self._get_model_with_data("predict() without new rows") if rows is None else self._model
        predictions = compute_predictions(
            model,
            rows,
            scale=scale,
            interval=interval,
            level=level,
            weights=weights,
            part=part,
            random_effects=random_effects,
        )
        if grid is not None:
            warn_undetermined_predictions(model, grid, predictions)
        return predictions
