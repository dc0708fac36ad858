"""The likeliest level of a binary or categorical response."""

import numpy as np
import pandas as pd

from glmkit._arrays import Array
from glmkit._families.base import Family
from glmkit._model.fitted_model import FittedModel
from glmkit.exceptions import FitError


def has_classes(family: Family) -> bool:
    """Whether the mean holds the probabilities of the levels of the response."""
    return family.is_probability and family.is_discrete


def get_outcome_dtype(model: FittedModel) -> pd.CategoricalDtype | None:
    """The dtype of the response's levels, or None if it is a number."""
    outcomes = model.design.outcomes
    return pd.CategoricalDtype(list(outcomes), ordered=model.family.is_ordered) if outcomes else None


def validate_class_scale(family: Family) -> None:
    if not has_classes(family):
        raise FitError(
            f'scale="class" needs a binary or categorical response, and this is a {family.name} model. '
            'Use scale="response".'
        )


def build_class_columns(mean: Array, dtype: pd.CategoricalDtype | None) -> dict[str, Array | pd.Categorical]:
    """The likeliest level and its probability, from `mean` as outputs × rows. A tie goes to the first level."""
    probabilities = np.vstack([1 - mean, mean]) if len(mean) == 1 else mean
    probability = probabilities.max(axis=0)
    codes = np.where(np.isnan(probability), -1, probabilities.argmax(axis=0))
    levels = pd.Categorical.from_codes(codes, dtype=dtype) if dtype else pd.arrays.IntegerArray(codes, codes < 0)
    return {"estimate": levels, "probability": probability}
