"""The points of an ROC curve, and the bins of a calibration plot."""

import numpy as np
import pandas as pd
lazy from sklearn.metrics import roc_curve
lazy from statsmodels.stats.proportion import proportion_confint

from glmkit._arrays import Array
from glmkit._inference.metrics import BinaryPredictions
from glmkit._inference.result_tables import compute_critical_value
from glmkit._plotting.data.observations import (
    MIN_EVENTS_PER_BIN,
    compute_bin_edges,
    compute_event_weights,
)
from glmkit._plotting.data.view import MAX_RARE_FREQUENCY
from glmkit.exceptions import DataError

_MAX_DEFAULT_BINS = 10
_MAX_CURVE_POINTS = 20_000


def compute_roc_curve(predictions: BinaryPredictions) -> Array:
    """Return (false positive rate, true positive rate) × points."""
    if predictions.observed.all() or not predictions.observed.any():
        raise DataError("plot_roc needs both outcomes, and these rows have only one. Give rows with both as new.")
    curve = np.array(roc_curve(predictions.observed, predictions.probability, sample_weight=predictions.weights)[:2])
    if curve.shape[1] <= _MAX_CURVE_POINTS:
        return curve
    # The first and last points in each step of the path length preserve the corners of long segments.
    is_step_end = np.diff(np.floor(curve.sum(axis=0) * _MAX_CURVE_POINTS / 4)) > 0
    return curve[:, np.append(True, is_step_end) | np.append(is_step_end, True)]


def compute_calibration(predictions: BinaryPredictions, bin_count: int | None, level: float) -> pd.DataFrame:
    """Return `predicted`, `observed` and its Wilson limits, in bins of the predicted probability."""
    compute_critical_value(level, np.inf)  # validates `level`
    observed, probability, weights = predictions.observed, predictions.probability, predictions.weights
    event_count = min(weights @ observed, weights @ ~observed)
    if bin_count is None:
        bin_count = int(np.clip(event_count / MIN_EVENTS_PER_BIN, 3, _MAX_DEFAULT_BINS))
    is_rare = event_count < MAX_RARE_FREQUENCY * weights.sum()
    bin_weights = compute_event_weights(probability, weights, weights, is_probability=True) if is_rare else weights
    bin_indices = np.searchsorted(compute_bin_edges(probability, bin_weights, bin_count), probability, side="right")
    totals, predicted, events = (np.bincount(bin_indices, weights * values) for values in (1, probability, observed))
    lower, upper = proportion_confint(events, totals, 1 - level, method="wilson")
    return pd.DataFrame(
        {"predicted": predicted / totals, "observed": events / totals, "conf_low": lower, "conf_high": upper}
    )
