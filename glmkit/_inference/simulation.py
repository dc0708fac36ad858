"""Draws responses from a fitted model."""

from functools import partial

import numpy as np
import pandas as pd

from glmkit._arrays import Array, validate_dense_size
from glmkit._data.rows import EncodedRows
from glmkit._data.tables import Table
from glmkit._families.base import Family
from glmkit._inference.classification import get_outcome_dtype
from glmkit._inference.mean_evaluator import MeanEvaluator
from glmkit._inference.residuals import resolve_seed
from glmkit._inference.result_tables import validate_count
from glmkit._inference.row_results import map_training_rows, select_complete_rows
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit._model.model_with_data import ModelWithData
from glmkit._model.options import Seed
from glmkit._optimize.mixed.random_effects import RandomEffects
from glmkit.exceptions import FitError

_MAX_BATCH_ENTRIES = 1_000_000


def simulate_responses(model: ModelWithData, n: int, seed: Seed) -> pd.DataFrame:
    """Return `n` draws for each complete row, as a Dask DataFrame if the table is lazy. Each has new random effects."""
    validate_count("n", n)
    if (row_count := model.table.get_row_count()) is not None:
        validate_dense_size("The simulations", row_count, n)
    outcome_dtype = get_outcome_dtype(model) if model.family.is_categorical else None
    evaluator, effects = MeanEvaluator.from_model(model, random_effects="zero"), model.solution.random_effects
    return map_training_rows(
        model, partial(_simulate_rows, evaluator, effects, model.dispersion, outcome_dtype, n, resolve_seed(seed))
    )


def _simulate_rows(
    evaluator: MeanEvaluator,
    effects: RandomEffects | None,
    dispersion: float,
    outcome_dtype: pd.CategoricalDtype | None,
    draw_count: int,
    seed: int,
    table: Table,
    rows: EncodedRows,
) -> pd.DataFrame:
    family, predictor = evaluator.family, evaluator.solution.predictor
    new_effects = None if effects is None else _draw_effects(effects, draw_count, seed)

    def compute_inputs(block: MatrixBlock) -> Array:
        shifts = None if effects is None or new_effects is None else (effects.build_matrix(block) @ new_effects).T
        inputs = predictor.compute_eta(block), predictor.compute_divergence(block), shifts
        return np.vstack([values for values in inputs if values is not None])

    divergence_count = 0 if predictor.direction is None else family.predictor_count + family.auxiliary_count
    ends = np.cumsum([family.predictor_count, divergence_count, 0 if effects is None else draw_count])
    inputs = evaluator.evaluate_rows(rows, ends[-1], compute_inputs)
    weights = np.ones(rows.table_length) if rows.weights is None else rows.weights
    is_valid = np.isfinite(inputs).all(axis=0) & (weights > 0)
    eta, divergence, shifts = np.split(inputs[:, is_valid], ends[:-1])
    draws, rng = np.full((draw_count, rows.table_length), np.nan), rows.create_generator(seed)
    batch_size = max(_MAX_BATCH_ENTRIES // max(eta.shape[1], 1), 1)
    for start in range(0, draw_count, batch_size):
        count = min(batch_size, draw_count - start)
        batch_eta = np.tile(eta, count)
        if effects is not None:
            batch_eta[0] += shifts[start : start + count].ravel()
        with np.errstate(all="ignore"):
            state = family.compute_state(
                batch_eta, evaluator.auxiliary, np.tile(divergence, count) if divergence_count else None
            )
            if effects is not None:
                _validate_means(family, family.compute_mean(state, evaluator.auxiliary))
            batch = family.draw_responses(
                state, evaluator.auxiliary, dispersion, np.tile(weights[is_valid], count), rng
            )
        draws[start : start + count, is_valid] = batch.reshape(count, -1)
    names = [f"sim_{number}" for number in range(1, draw_count + 1)]
    if outcome_dtype is None:
        return select_complete_rows(pd.DataFrame(draws.T, table.index, names, copy=False), rows)
    codes = np.nan_to_num(draws, nan=-1).astype(int)
    columns = {name: pd.Categorical.from_codes(column, dtype=outcome_dtype) for name, column in zip(names, codes)}
    return select_complete_rows(pd.DataFrame(columns, table.index), rows)


def _draw_effects(effects: RandomEffects, draw_count: int, seed: int) -> Array:
    """Effects × draws. The stream differs from that of every partition's responses, and is the same in each."""
    rng = np.random.default_rng([seed, 0, 1])
    return np.column_stack([effects.draw_effects(rng).modes for _ in range(draw_count)])


def _validate_means(family: Family, mean: Array) -> None:
    lowest, highest = family.get_mean_range()
    if not ((mean >= lowest) & (mean <= highest)).all():
        raise FitError(
            f"A new random effect gave a mean outside the range of the {family.name} family, which the "
            f'{family.link.name} link allows. Refit with link="{family.unbounded_link}" to simulate.'
        )
