"""Functions of the coefficients, by the delta method."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from glmkit._arrays import Array
from glmkit._inference.coefficient_labels import build_reported_labels
from glmkit._inference.coefficients import label_coefficients
from glmkit._inference.result_tables import build_wald_columns
from glmkit._messages import format_suggestion
from glmkit._model.fitted_model import FittedModel
from glmkit.exceptions import DataError

type CoefficientFunction = Callable[[pd.Series | pd.DataFrame], ArrayLike | Mapping[str, float] | pd.Series]

_RELATIVE_STEP = 1e-5  # of a central difference: times the estimate, kept between the next fraction and 1 of its error
_MIN_ERROR_FRACTION = 1e-3
_MIN_RELATIVE_STEP = 1e-8  # times the estimate, so that rounding does not dominate


def compute_delta_errors(model: FittedModel, gradients: Array) -> tuple[Array, float | Array]:
    """The standard errors and df of functions whose gradients in the reported coefficients are the rows given."""
    working_gradients = gradients @ model.working_to_coefficients
    covariance = model.covariance
    return np.sqrt(covariance.compute_variance(working_gradients)), covariance.compute_table_df(working_gradients)


def apply_delta_method(model: FittedModel, function: CoefficientFunction, level: float) -> pd.DataFrame:
    if not callable(function):
        raise DataError(f"derive takes a function of the coefficients, as in lambda b: 2 * b['x'], not {function!r}.")
    estimates = model.solution.estimates
    result = _evaluate_function(model, function, estimates)
    gradients = np.zeros((len(result), len(estimates)))
    steps = _compute_steps(estimates, model.standard_errors)
    for index in np.flatnonzero(steps > 0).tolist():
        step = np.zeros(len(estimates))
        step[index] = steps[index]
        above = _evaluate_function(model, function, estimates + step).to_numpy()
        below = _evaluate_function(model, function, estimates - step).to_numpy()
        with np.errstate(invalid="ignore"):  # the function may be infinite on both sides
            gradients[:, index] = (above - below) / (2 * steps[index])
    is_differentiable = np.isfinite(result.to_numpy()) & np.isfinite(gradients).all(axis=1)
    gradients[~is_differentiable] = 0
    std_error, df = compute_delta_errors(model, gradients)
    columns = build_wald_columns(result.to_numpy(), np.where(is_differentiable, std_error, np.nan), df, level)
    return pd.DataFrame({"term": result.index, **columns})


def _compute_steps(estimates: Array, errors: Array) -> Array:
    """The step of each finite coefficient. One with a NaN error has a step too, so that the NaN propagates."""
    magnitudes = np.abs(estimates)
    scales = np.where(errors > 0, errors, np.where(magnitudes > 0, magnitudes, 1))
    steps = _RELATIVE_STEP * np.clip(magnitudes, _MIN_ERROR_FRACTION * scales, scales)
    return np.where(np.isfinite(estimates), np.maximum(steps, _MIN_RELATIVE_STEP * magnitudes), 0)


def _evaluate_function(model: FittedModel, function: CoefficientFunction, coefficients: Array) -> pd.Series:
    try:
        with np.errstate(all="ignore"):
            result = function(label_coefficients(model, coefficients))
    except KeyError as error:
        labels = build_reported_labels(model)
        suggestion = format_suggestion(error.args[0], labels, "coefficients")
        if labels.names[0] == "part":
            example = next((label for label in labels if label[1] == error.args[0]), labels[-1])
            suggestion = f"Give the part and the term, as in b[{example[0]!r}, {example[1]!r}]. {suggestion}"
        raise DataError(f"{error} is not a coefficient. {suggestion}") from None
    if isinstance(result, Mapping | pd.Series):
        return pd.Series(result, dtype=float)
    values = np.ravel(result)
    labels = ["derived"] if len(values) == 1 else [f"derived[{index}]" for index in range(len(values))]
    return pd.Series(values, labels, dtype=float)
