"""Each row's leverage, standardized residual and Cook's distance."""

from functools import partial

import numpy as np
import pandas as pd

from glmkit._arrays import Array
from glmkit._data.rows import EncodedRows
from glmkit._data.tables import Table
from glmkit._families.base import TINY, apply_weights
from glmkit._inference.mean_evaluator import MeanEvaluator
from glmkit._inference.residuals import FittedBlock
from glmkit._inference.result_tables import append_result_columns
from glmkit._inference.row_results import map_training_rows, select_complete_rows
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit._model.model_with_data import ModelWithData

_LEVERAGE_TOLERANCE = 1e-10  # a row whose leverage is this close to 1 has no residual

INFLUENCE_COLUMNS = ("fitted", "residual", "std_residual", "leverage", "cooks_distance")


def compute_leverage(evaluator: MeanEvaluator, fitted: FittedBlock) -> Array:
    """Of one copy of each row. The covariance of `evaluator` must be unscaled."""
    family, mean = fitted.family, fitted.mean
    jacobian = family.compute_jacobian(fitted.state, fitted.auxiliary)
    mean_variance = evaluator.compute_variance(fitted.block, jacobian)
    if (effects := evaluator.solution.random_effects) is not None:
        mean_variance += jacobian[:, 0] ** 2 * effects.compute_conditional_variance(fitted.block) / effects.dispersion
    response_variance = mean * (family.output_count - 1) if family.is_categorical else fitted.compute_variance()
    return apply_weights((mean_variance / np.maximum(response_variance, TINY)).sum(axis=0), fitted.block.prior_weights)


def compute_residual_fraction(leverage: Array) -> Array:
    """1 − leverage, or NaN for a row that the model fits exactly."""
    return np.where(leverage < 1 - _LEVERAGE_TOLERANCE, 1 - leverage, np.nan)


def compute_influence(evaluator: MeanEvaluator, dispersion: float, rank: int, block: MatrixBlock) -> Array:
    """`INFLUENCE_COLUMNS` × rows, for one copy of each row. The covariance of `evaluator` must be unscaled.

    In a mixed model, the leverage includes the random effects, and Cook's distance is that of the fixed effects.
    """
    fitted = FittedBlock.from_predictor(evaluator.solution.predictor, block)
    family, leverage = fitted.family, compute_leverage(evaluator, fitted)
    residual_fraction = compute_residual_fraction(leverage)
    response = family.get_response(block)
    score = family.compute_derivatives(fitted.state, fitted.auxiliary, response, block.prior_weights, None).score
    df = rank - (0 if evaluator.solution.smoothing is None else evaluator.solution.smoothing.removed_df)
    cooks_distance = evaluator.compute_variance(block, score[None])[0] / (residual_fraction**2 * dispersion * df)
    residual = fitted.compute_deviance_residuals()
    fitted_value = fitted.compute_outcome_probabilities()[1] if family.is_categorical else fitted.mean[0]
    std_residual = residual / np.sqrt(dispersion * residual_fraction)
    return np.array([fitted_value, residual, std_residual, np.minimum(leverage, 1), cooks_distance])


def augment_data(model: ModelWithData) -> pd.DataFrame:
    evaluator = MeanEvaluator.from_model(model, model.statistics.unscaled_covariance)
    append_columns = partial(_append_influence_columns, evaluator, model.dispersion, model.rank)
    return map_training_rows(model, append_columns, all_columns=True)


def _append_influence_columns(
    evaluator: MeanEvaluator, dispersion: float, rank: int, table: Table, rows: EncodedRows
) -> pd.DataFrame:
    compute_block = partial(compute_influence, evaluator, dispersion, rank)
    results = evaluator.evaluate_rows(rows, len(INFLUENCE_COLUMNS), compute_block)
    return select_complete_rows(append_result_columns(table.to_frame(), dict(zip(INFLUENCE_COLUMNS, results))), rows)
