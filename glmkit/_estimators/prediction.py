"""Point predictions that are defined for every complete row, as scikit-learn's scorers require."""

import numpy as np

from glmkit._arrays import Array
from glmkit._data.tables import Table
from glmkit._inference.mean_evaluator import MeanEvaluator
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit._messages import describe_missing_values, format_count
from glmkit._model.fitted_model import FittedModel
from glmkit.exceptions import emit_warning


class _UnmaskedEvaluator(MeanEvaluator):
    def find_undetermined_outputs(self, block: MatrixBlock, scale: str = "response") -> Array:
        return np.zeros((self.family.count_outputs(scale), block.row_count), dtype=bool)


def predict_means(model: FittedModel, table: Table) -> Array:
    """Return the means, as outputs × rows, with NaN in the rows that have a missing value."""
    rows, evaluator = model.design.encode_new_rows(table), MeanEvaluator.from_model(model)
    means = evaluator.compute_means(rows)
    complete_indices = rows.get_indices()
    if incomplete_count := rows.table_length - rows.row_count:
        counts = {name: int(table.get_column(name).isna().sum()) for name in model.design.formula.variables}
        emit_warning(
            f"{describe_missing_values(counts)} The predictions for {format_count(incomplete_count, 'row')} are NaN, "
            "which a scorer cannot use. Impute the values in an earlier step, or drop those rows.".lstrip()
        )
    indices = complete_indices[np.isnan(means).any(axis=0)[complete_indices]]
    if len(indices) and (model.solution.separation or model.solution.reparameterization.aliased.any()):
        emit_warning(
            f"The training data do not determine the predictions for {format_count(len(indices), 'row')}, because of "
            "aliasing or separation. They use one of the solutions that fit equally well. Simplify the formula."
        )
        unmasked = _UnmaskedEvaluator.from_model(model)
        means[:, indices] = unmasked.compute_means(rows.select_rows(indices))[:, indices]
    return means
