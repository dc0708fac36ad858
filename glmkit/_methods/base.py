"""Access to the model behind a `Fit`, and the types that the signatures of its methods share."""

from typing import Protocol

import pandas as pd

from glmkit._equivalents import EquivalentHints
from glmkit._model.fitted_model import FittedModel
from glmkit._model.model_with_data import ModelWithData, require_rows


class DaskCollection(Protocol):
    """A lazy Dask DataFrame or Series."""

    def compute(self) -> pd.DataFrame | pd.Series: ...


type RowFrame = pd.DataFrame | DaskCollection  # lazy if the data are a Dask DataFrame
type RowSeries = pd.Series | DaskCollection


class FitBase(EquivalentHints):
    """Methods read `_model` if they need no rows of data, and call `_get_model_with_data` otherwise."""

    def __init__(self, model: FittedModel) -> None:
        self._model = model

    def _get_model_with_data(self, operation: str) -> ModelWithData:
        """Return the model with its training rows, which the public member `operation` requires."""
        return require_rows(self._model, operation)
