"""A model's predictions at plot coordinates."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from glmkit._arrays import Array
from glmkit._data.tables import Table
from glmkit._inference.grid import get_typical_value
from glmkit._inference.marginal_means import compute_averaged_predictions
from glmkit._inference.prediction import compute_predictions
from glmkit._model.fitted_model import FittedModel
from glmkit._plotting.data.dimensions import Dimensions, has_predictor
from glmkit._plotting.data.view import ModelView
from glmkit.exceptions import DataError

INTERVAL_COLUMNS = ["estimate", "conf_low", "conf_high"]


@dataclass(frozen=True)
class CoordinatePredictor:
    model: FittedModel
    view: ModelView
    dimensions: Dimensions
    at: Mapping[str, object]
    level: float
    new_weight: float | None = None  # of a new observation, if the intervals are prediction intervals

    def predict(self, coordinates: pd.DataFrame) -> pd.DataFrame:
        """Append INTERVAL_COLUMNS to `coordinates`, which has a column for each role.

        For a categorical response, each row is repeated for each `outcome`.
        """
        values = {
            self.dimensions[role].name: self.dimensions[role].decode_coordinates(coordinates[role].to_numpy())
            for role in coordinates
            if has_predictor(self.model, self.dimensions[role].name)
        }
        if len((group_values := self.view.group_values).columns):
            keys = pd.MultiIndex.from_frame(coordinates[group_values.index.names].astype(float))
            values |= {name: column.array for name, column in group_values.reindex(keys).items()}
        grid = pd.DataFrame(values | self.view.fixed_values | self.view.offset_values, pd.RangeIndex(len(coordinates)))
        try:
            results = self._predict_grid(grid)
        except DataError:
            # An automatic grid can include values at which a term is undefined, such as an empty bin of cut().
            axis_names = [dimension.name for dimension in self.dimensions.values() if dimension.is_continuous]
            if all(name in self.at for name in axis_names) or not (is_defined := self._find_defined_rows(grid)).any():
                raise
            results = self._predict_defined_rows(grid, is_defined)
        family = self.model.family
        has_pole = family.link.eta_at_zero == np.inf and family.get_mean_range()[0] == 0
        if has_pole and self.view.scale != "link":  # a negative mean is beyond the pole of the inverse link
            results["estimate"] = results["estimate"].mask(results["estimate"] < 0, np.inf)
        repeated_coordinates = coordinates.iloc[results.index].reset_index(drop=True)
        return pd.concat([repeated_coordinates, results.reset_index(drop=True)], axis=1)

    def _predict_grid(self, grid: pd.DataFrame) -> pd.DataFrame:
        view = self.view
        predict = compute_averaged_predictions if view.averaged_factors else compute_predictions
        if self.new_weight is not None:
            predict = partial(compute_predictions, interval="prediction", weights=self.new_weight)
        table = predict(
            self.model, grid, scale=view.scale, level=self.level, part=view.part, random_effects=view.random_effects
        )
        return table[["outcome", *INTERVAL_COLUMNS] if self._has_outcome_column(table) else INTERVAL_COLUMNS]

    def _has_outcome_column(self, table: pd.DataFrame) -> bool:
        """A predictor may be named "outcome" too, and an ordinal fit has one output on the link scale."""
        return self.view.is_categorical and "outcome" in table

    def _find_defined_rows(self, grid: pd.DataFrame) -> Array:
        averaged_values = {name: get_typical_value(self.model, name) for name in self.view.averaged_factors}
        rows = self.model.design.encode_new_rows(Table(grid.assign(**averaged_values)), strict=False)
        return np.isin(np.arange(len(grid)), rows.get_indices())

    def _predict_defined_rows(self, grid: pd.DataFrame, is_defined: Array) -> pd.DataFrame:
        """Predict with a defined row substituted for each undefined one, and then set those results to NaN."""
        source_indices = np.where(is_defined, grid.index, np.argmax(is_defined))
        results = self._predict_grid(grid.iloc[source_indices].reset_index(drop=True))
        results.loc[~is_defined[results.index], INTERVAL_COLUMNS] = np.nan
        return results
