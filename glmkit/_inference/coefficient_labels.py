"""The coefficients that a fit reports, and their labels."""

import numpy as np
import pandas as pd

from glmkit._arrays import Array
from glmkit._inference.model_terms import has_multiple_parts
from glmkit._model.fitted_model import FittedModel


def get_reported_indices(model: FittedModel) -> Array:
    """The indices into `model.labels` of the coefficients that tables list: all but those of smooths."""
    return np.flatnonzero(~model.solution.is_smooth_coefficient)


def build_reported_labels(model: FittedModel) -> pd.Index:
    """The labels of the reported coefficients, with a level for the outcome or the part if there are several."""
    return model.labels.copy() if model.solution.smoothing is None else model.labels[get_reported_indices(model)]


def build_hypothesis_names(model: FittedModel) -> dict[str, int]:
    """The index into `model.labels` for each name in a hypothesis. The mean part's prefix is optional."""
    labels = list(zip(build_reported_labels(model), get_reported_indices(model).tolist()))
    names = {":".join(map(str, label)) if isinstance(label, tuple) else label: index for label, index in labels}
    if has_multiple_parts(model):
        return {name: index for (part, name), index in labels if part == "mean"} | names
    return names
