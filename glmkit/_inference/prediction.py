"""Predictions for new rows, or for the training data."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from glmkit._arrays import Array
from glmkit._data.partitions import to_table
from glmkit._data.rows import EncodedRows
from glmkit._data.tables import AnyTable, Table
from glmkit._formula.design import Design
from glmkit._inference.classification import build_class_columns, get_outcome_dtype, validate_class_scale
from glmkit._inference.estimability import describe_separation_remedy, format_cell, is_inestimable, warn_undetermined
from glmkit._inference.intervals import IntervalCalculator
from glmkit._inference.mean_evaluator import MeanEvaluator
from glmkit._inference.observation_weights import ObservationWeights, resolve_weights
from glmkit._inference.result_tables import append_result_columns, build_result_frame, expand_by_outcome
from glmkit._inference.row_results import map_training_rows, select_complete_rows
from glmkit._inference.uncertainty import BlockUncertainty
from glmkit._linalg.matrices import to_dense
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit._messages import format_count, format_values, validate_choice
from glmkit._model.covariance import Covariance
from glmkit._model.fitted_model import FittedModel
from glmkit._model.model_with_data import ModelWithData
from glmkit.exceptions import DataError, emit_warning

SCALES = ("response", "link", "original", "class")
_MAX_LISTED_COEFFICIENTS = 3


@dataclass(frozen=True)
class _Predictor:
    """Holds no rows of data, so it is cheap to send to a worker."""

    design: Design
    evaluator: MeanEvaluator
    covariance: Covariance
    calculator: IntervalCalculator
    weights: ObservationWeights | None  # given for a prediction interval
    predicts_class: bool
    outcome_dtype: pd.CategoricalDtype | None

    def predict_table(self, table: Table) -> pd.DataFrame:
        return self.predict_rows(table, self.design.encode_new_rows(table))

    def predict_rows(self, table: Table, rows: EncodedRows) -> pd.DataFrame:
        names, output_count = self.calculator.column_names, self.calculator.output_count
        rows = replace(rows, weights=None if self.weights is None else self.weights.compute_weights(table))
        scale = "link" if self.calculator.is_link_scale else "response"
        results = self.evaluator.evaluate_rows(rows, len(names) * output_count, self._predict_block, scale=scale)
        results = results.reshape(len(names), output_count, rows.table_length)
        columns = table.get_output_columns(_list_variables(self.design, table))
        if self.calculator.outcomes is None and not self.predicts_class:
            return select_complete_rows(build_result_frame(columns, table.index, dict(zip(names, results[:, 0]))), rows)
        if rows.complete_index is not None:
            results = results[..., rows.complete_index]
        predictors = select_complete_rows(table.to_frame(columns), rows)
        if self.predicts_class:
            return append_result_columns(predictors, build_class_columns(results[0], self.outcome_dtype))
        return expand_by_outcome(predictors, self.calculator.outcomes, dict(zip(names, results)))

    def _predict_block(self, block: MatrixBlock) -> Array:
        predictor = self.evaluator.solution.predictor
        columns = self.calculator.compute_intervals(
            predictor.compute_eta(block),
            predictor.compute_divergence(block),
            BlockUncertainty(self.covariance, self.evaluator, block),
            block.prior_weights,
        )
        return columns.reshape(-1, block.row_count)


def _list_variables(design: Design, table: AnyTable) -> list[str]:
    """The predictors, and the grouping columns that `table` has."""
    return [*design.formula.variables, *(name for name in design.formula.group_variables if name in table)]


def compute_predictions(
    model: FittedModel,
    new: object = None,
    *,
    scale: str = "response",
    interval: str = "confidence",
    level: float = 0.95,
    weights: object = None,
    part: str | None = None,
    random_effects: str = "conditional",
) -> pd.DataFrame:
    """A pandas frame, or a Dask frame for Dask rows. `weights` affects only a prediction interval."""
    validate_choice("scale", scale, SCALES)
    if predicts_class := scale == "class":
        validate_class_scale(model.family.select_part(part))
        if interval == "prediction":
            raise DataError('scale="class" has no interval. Remove interval="prediction", or use scale="response".')
    calculator = IntervalCalculator.from_model(
        model, "response" if predicts_class else scale, interval, level, part, random_effects
    )
    training = model if isinstance(model, ModelWithData) else None
    table, source = training.table if training and new is None else to_table(new), None
    if interval == "prediction":
        table, source = resolve_weights(model, table, weights)
    if scale == "link" and interval == "confidence" and random_effects == "average":
        random_effects = "zero"  # the effects average to 0 on this scale
    evaluator = MeanEvaluator.from_model(model, part=part, random_effects=random_effects)
    predictor = _Predictor(
        model.design, evaluator, model.covariance, calculator, source, predicts_class, get_outcome_dtype(model)
    )
    weight_columns = () if source is None else source.column_names
    if training and new is None:
        return map_training_rows(replace(training, table=table), predictor.predict_rows, names=weight_columns)
    if not table.is_lazy:
        return table.map_partitions(predictor.predict_table, None)
    variables = _list_variables(model.design, table)
    if training is None:
        return table.map_partitions(predictor.predict_table, [*variables, *weight_columns])
    example = training.training.sample_table.take_rows(np.arange(0), variables)
    example = example.with_series(
        {name: pd.Series(1.0, example.index) for name in weight_columns if name not in variables}
    )
    return table.map_partitions(predictor.predict_table, [*variables, *weight_columns], example)


def warn_undetermined_predictions(model: FittedModel, grid: pd.DataFrame, predictions: pd.DataFrame) -> None:
    """Say why `predictions` for `grid` are NaN, unless the reason is a missing value in `grid`."""
    solution, index = model.solution, predictions.index[predictions["estimate"].isna()].unique().to_numpy()
    if not len(index) or not (solution.separation or solution.reparameterization.aliased.any()):
        return
    grid = grid.iloc[index]
    rows = model.design.encode_new_rows(Table(grid))
    if not rows.row_count:
        return
    label = format_cell(grid, rows.get_indices()[0])
    columns = to_dense(MatrixBlock(solution.layout, rows, slice(0, 1)).to_sparse() @ solution.layout.coding)[0]
    is_cause = is_inestimable(columns @ MeanEvaluator.from_model(model).null_space)
    if not is_cause.any():
        warn_undetermined("prediction", rows.row_count, label, describe_separation_remedy(model))
        return
    names = np.array(solution.layout.column_names)[solution.reparameterization.aliased][is_cause].tolist()
    emit_warning(
        f"NaN for {format_count(rows.row_count, 'prediction')} that the data cannot estimate. The first, {label}, "
        f"depends on aliased coefficients: {format_values(names, _MAX_LISTED_COEFFICIENTS)}. A combination of levels "
        "has no rows, or predictors are collinear, and a predictor that is not given is held at its mean or mode. "
        "Give values that occur together, or remove the aliased term."
    )


def compute_fitted_values(model: ModelWithData) -> pd.Series | pd.DataFrame:
    """A Series or, for a categorical response, a column for each outcome."""
    frame = map_training_rows(model, partial(_build_fitted_frame, MeanEvaluator.from_model(model)))
    return frame if model.family.is_categorical else frame["fitted"]


def _build_fitted_frame(evaluator: MeanEvaluator, table: Table, rows: EncodedRows) -> pd.DataFrame:
    columns = list(evaluator.family.outcomes or ["fitted"])
    return select_complete_rows(pd.DataFrame(evaluator.compute_means(rows).T, table.index, columns, copy=False), rows)
