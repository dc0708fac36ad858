"""How well a model predicts the observed responses of its training data or of new rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special
lazy from sklearn import metrics

from glmkit._arrays import Array
from glmkit._data.partitions import to_table
from glmkit._data.rows import EncodedRows
from glmkit._data.tables import Table, require_columns
from glmkit._families.base import Family, sum_weighted
from glmkit._formula.design import Design
from glmkit._inference.classification import has_classes
from glmkit._inference.mean_evaluator import MeanEvaluator
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit._messages import format_count, format_values
from glmkit._model.fitted_model import FittedModel
from glmkit._model.model_with_data import ModelWithData
from glmkit.exceptions import DataError, FitError

# Beyond this many values from Dask partitions, probabilities whose log odds round to the same multiple of the step
# are merged, which bounds the memory and changes the AUC by less than 1e-6.
_MAX_EXACT_VALUE_COUNT, _LOG_ODDS_STEP = 2_000_000, 1e-4
_INFINITE_DEVIANCE = 1e100  # a larger sum comes from an outcome that was predicted with probability 0


@dataclass(frozen=True)
class BinaryPredictions:
    """Weighted events and non-events, in the form of scikit-learn's metrics. A row of several trials has both."""

    observed: Array  # booleans
    probability: Array
    weights: Array  # positive: trials or prior weights, times frequencies

    @classmethod
    def from_proportions(cls, proportion: Array, probability: Array, weights: Array) -> BinaryPredictions:
        counts = np.array([weights * (1 - proportion), weights * proportion])
        row_index, observed = np.nonzero(counts.T > 0)
        return cls(observed.astype(bool), probability[row_index], counts[observed, row_index])

    def __add__(self, other: BinaryPredictions) -> BinaryPredictions:
        observed, probability, weights = map(np.concatenate, zip(vars(self).values(), vars(other).values()))
        if len(observed) <= _MAX_EXACT_VALUE_COUNT:
            return BinaryPredictions(observed, probability, weights)
        steps, inverse = np.unique(np.rint(special.logit(probability) / _LOG_ODDS_STEP), return_inverse=True)
        totals = np.bincount(inverse, weights)
        proportion = np.bincount(inverse, weights * observed) / totals
        return BinaryPredictions.from_proportions(proportion, special.expit(steps * _LOG_ODDS_STEP), totals)

    def compute_auc(self) -> float:
        """The area under the ROC curve, or NaN unless both outcomes occur."""
        if self.observed.all() or not self.observed.any():
            return np.nan
        return float(metrics.roc_auc_score(self.observed, self.probability, sample_weight=self.weights))


class _ScoredRows(NamedTuple):
    """The rows in use of one partition."""

    y: Array
    mean: Array  # outputs × rows
    deviance: Array  # at unit weight
    weights: Array  # prior weights times frequencies
    counts: Array  # of observations


class _MetricSums(NamedTuple):
    regression: Array  # the observation count, the deviance and the squared error
    classification: Array  # the total weight, and the Brier score and accuracy times it
    by_outcome: tuple[BinaryPredictions, ...]  # each outcome against the rest; one for a binary response


def compute_metrics(model: FittedModel, new: object = None) -> pd.Series:
    """`model` must hold its training rows if `new` is None."""
    sums = _reduce_scored_rows(model, new, partial(_sum_metrics, model.family))
    observation_count, deviance, squared_error = sums.regression
    values = {
        "deviance": np.inf if deviance > _INFINITE_DEVIANCE else deviance / observation_count,
        "mse": squared_error / observation_count,
    }
    if sums.by_outcome:
        areas = [area for predictions in sums.by_outcome if not np.isnan(area := predictions.compute_auc())]
        values["auc"] = float(np.mean(areas)) if areas else np.nan
        values |= zip(("brier", "accuracy"), sums.classification[1:] / sums.classification[0])
    return pd.Series(values, dtype=float)


def collect_binary_predictions(model: FittedModel, new: object, operation: str) -> BinaryPredictions:
    """The events and their fitted probabilities. `model` must hold its training rows if `new` is None."""
    family = model.family
    if not has_classes(family) or family.output_count > 2:
        raise FitError(
            f"{operation} needs a binary response, and this is a {family.name} model of "
            f'{model.design.specification.response.name}. Fit a response of two levels with family="binomial".'
        )
    return _reduce_scored_rows(model, new, _split_outcomes)[-1]


def _split_outcomes(rows: _ScoredRows) -> tuple[BinaryPredictions, ...]:
    if len(rows.mean) <= 2:
        return (BinaryPredictions.from_proportions(rows.y, rows.mean[-1], rows.weights),)
    return tuple(BinaryPredictions(rows.y == code, mean, rows.weights) for code, mean in enumerate(rows.mean))


def _sum_metrics(family: Family, rows: _ScoredRows) -> _MetricSums:
    squared_error = sum_weighted(family.compute_squared_errors(rows.mean, rows.y), rows.counts)
    regression = np.array([rows.counts.sum(), sum_weighted(rows.deviance, rows.weights), squared_error])
    if not has_classes(family):
        return _MetricSums(regression, np.zeros(3), ())
    by_outcome = _split_outcomes(rows)
    if len(by_outcome) == 1:
        observed, probability, weights = vars(by_outcome[0]).values()
        labels, predicted = [0, 1], probability > 0.5
    else:
        observed, probability, weights = rows.y, rows.mean.T, rows.weights
        labels, predicted = list(range(len(rows.mean))), rows.mean.argmax(axis=0)
    observed = observed.astype(int)
    brier = metrics.brier_score_loss(observed, probability.clip(0, 1), sample_weight=weights, labels=labels)
    accuracy = metrics.accuracy_score(observed, predicted.astype(int), sample_weight=weights)
    return _MetricSums(regression, weights.sum() * np.array([1, brier, accuracy]), by_outcome)


def _reduce_scored_rows[T](model: FittedModel, new: object, function: Callable[[_ScoredRows], T]) -> T:
    score_rows = partial(_score_rows, MeanEvaluator.from_model(model), function)
    if new is None:
        assert isinstance(model, ModelWithData)
        result = model.problem.rows.map_reduce(score_rows)
    else:
        table, specification = to_table(new), model.design.specification
        require_columns(table, specification.response.columns, "new data")
        weights, freq = (name if name in table else None for name in (specification.weights, specification.freq))
        case_weights = specification.case_weights if specification.case_weights in table else None
        if freq is None:
            freq, case_weights = case_weights, None
        specification = replace(
            specification, weights=weights, freq=freq, case_weights=case_weights, clusters=(), subset=None
        )
        design = replace(model.design, specification=specification, cluster_levels=())
        names = [name for name in specification.columns if name in table or name not in design.formula.group_variables]
        result = table.map_reduce(partial(_score_table, design, model.family, score_rows), names)
    if result is None:
        raise DataError("new has no complete row with a positive weight. Give rows with the response and predictors.")
    return result


def _score_table[T](design: Design, family: Family, score_rows: Callable[[EncodedRows], T], table: Table) -> T | None:
    if not len(table):
        return None
    predictors = design.encode_new_rows(table)
    absent = {name: pd.Series(0, table.index) for name in design.formula.group_variables if name not in table}
    observed = design.encode_training_rows(table.with_series(absent))
    rows = replace(predictors, y=observed.y, weights=observed.weights, freq=observed.freq, index=observed.index)
    assert rows.y is not None
    y, name = rows.y[rows.get_indices()], design.specification.response.name
    lowest, highest = (0, family.output_count - 1) if family.is_categorical else family.get_mean_range()
    if invalid_count := np.count_nonzero((y < lowest) | (y > highest)):
        expected = f"from {lowest:g} to {highest:g}"
        if design.outcomes:
            expected = f"one of {format_values(design.outcomes)}"
        raise DataError(f"In new, {name} must be {expected}, and is not in {format_count(invalid_count, 'row')}.")
    if has_classes(family) and family.has_likelihood and rows.weights is None and (y % 1).any():
        raise DataError(f"In new, {name} holds proportions. Add the column of trials that was weights= in the fit.")
    return score_rows(rows)


def _score_rows[T](evaluator: MeanEvaluator, function: Callable[[_ScoredRows], T], rows: EncodedRows) -> T | None:
    if not rows.row_count:
        return None
    family, auxiliary = evaluator.family.for_aggregated_rows(), evaluator.auxiliary  # new rows may hold proportions

    def score_block(block: MatrixBlock) -> Array:
        state = evaluator.solution.predictor.compute_state(block)
        deviance = family.compute_deviance(state, auxiliary, family.get_response(block))
        return np.vstack([deviance, family.compute_mean(state, auxiliary)])

    index = rows.get_indices()
    values = evaluator.evaluate_rows(rows, 1 + family.output_count, score_block)[:, index]
    if undetermined_count := np.count_nonzero(np.isnan(values[1:]).any(axis=0)):
        raise FitError(
            f"The model has no prediction for {format_count(undetermined_count, 'row')} of new, because of aliased or "
            "infinite coefficients. predict(new) is NaN in those rows: remove them, or simplify the formula."
        )
    assert rows.y is not None
    freq = rows.get_frequencies()
    weights = freq if rows.weights is None else freq * rows.weights[index]
    counts = weights if family.is_categorical else freq
    with np.errstate(all="ignore"):
        return function(_ScoredRows(rows.y[index].astype(float), values[1:], values[0], weights, counts))
