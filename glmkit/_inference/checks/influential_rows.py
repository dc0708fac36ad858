"""The check for rows with a large Cook's distance."""

from functools import partial
from typing import NamedTuple

import numpy as np

from glmkit._inference.checks.findings import CheckResults, Finding
from glmkit._inference.influence import INFLUENCE_COLUMNS, compute_influence
from glmkit._inference.mean_evaluator import MeanEvaluator
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit._messages import format_count, format_values
from glmkit._model.model_with_data import ModelWithData

_MAX_COOKS_DISTANCE = 1
_MAX_LISTED_ROWS = 6


class _InfluentialRow(NamedTuple):
    cooks_distance: float
    partition_index: int | None
    row_index: int


def check_influential_rows(model: ModelWithData, evaluator: MeanEvaluator) -> CheckResults:
    if model.df_resid < 1:
        return {}
    # Overdispersion would make every row look influential. A categorical response has no Pearson statistic.
    dispersion = float(np.fmax(model.dispersion, model.statistics.pearson / model.df_resid))
    find_rows = partial(_find_influential_rows, evaluator, dispersion, model.rank)
    rows = sorted(
        model.problem.reduce_blocks(find_rows, model.solution.reparameterization.residual_columns), reverse=True
    )
    if not rows:
        return {"influential rows": []}
    labels = [
        model.training.sample_table.index[row_index] if partition is None else f"{row_index} of partition {partition}"
        for _, partition, row_index in rows[:_MAX_LISTED_ROWS]
    ]
    description = (
        f"The estimates depend strongly on {format_count(len(rows), 'row')}: {format_values(labels)} "
        f"(Cook's distance up to {rows[0].cooks_distance:.1f}, where {_MAX_COOKS_DISTANCE} is large)."
    )
    advice = "Check for errors in the data, and see whether your conclusions hold without these rows."
    return {"influential rows": [Finding("", rows[0].cooks_distance, description, advice)]}


def _find_influential_rows(
    evaluator: MeanEvaluator, dispersion: float, rank: int, block: MatrixBlock
) -> list[_InfluentialRow]:
    distances = compute_influence(evaluator, dispersion, rank, block)[INFLUENCE_COLUMNS.index("cooks_distance")]
    if evaluator.family.is_categorical:
        distances /= block.fill_ones(block.prior_weights) ** 2  # its weights count cases, and this is one case's
    row_indices = block.rows.get_indices()[block.row_slice]
    return [
        _InfluentialRow(distances[index], block.rows.partition_index, int(row_indices[index]))
        for index in np.flatnonzero(distances > _MAX_COOKS_DISTANCE)
    ]
