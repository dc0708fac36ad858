"""The covariates against which residuals are tested: single numeric predictors, and the linear predictor."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from glmkit._arrays import Array
from glmkit._inference.mean_evaluator import MeanEvaluator
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit._model.model_with_data import ModelWithData
from glmkit._optimize.linear_predictor import LinearPredictor

_SAMPLE_SIZE = 1024


@dataclass(frozen=True)
class Covariates:
    predictor: LinearPredictor
    predictor_indices: tuple[int, ...]
    includes_offset: bool  # in the linear predictor
    centers: Array | float = 0.0  # approximate means, subtracted to avoid cancellation

    @classmethod
    def from_model(
        cls,
        model: ModelWithData,
        predictor_indices: Iterable[int],
        includes_offset: bool,
        random_effects: str = "conditional",
    ) -> Covariates:
        covariates = cls(
            MeanEvaluator.from_model(model, random_effects=random_effects).solution.predictor,
            tuple(predictor_indices),
            includes_offset,
        )
        sample = model.problem.rows.sample_rows(_SAMPLE_SIZE)
        block = MatrixBlock(
            model.matrix_layout, sample, slice(0, sample.row_count), model.solution.reparameterization.residual_columns
        )
        return replace(covariates, centers=covariates.compute_values(block).mean(axis=1, keepdims=True))

    def compute_values(self, block: MatrixBlock) -> Array:
        """Covariates × rows, with the linear predictor last."""
        columns = [block.select_values(block.rows.predictor_values[index][0]) for index in self.predictor_indices]
        eta = self.predictor.compute_eta(block)[0]
        if block.offset is not None and not self.includes_offset:
            eta -= block.offset
        return np.array([*columns, eta]) - self.centers


def find_numeric_predictors(model: ModelWithData) -> list[int]:
    """The indices of the predictors that are one numeric column."""
    predictors = enumerate(model.design.predictors)
    return [index for index, predictor in predictors if predictor.levels is None and predictor.column_count == 1]


def has_testable_residuals(model: ModelWithData) -> bool:
    """Whether the mean has one finite linear predictor that varies, and the residuals are more than rounding error."""
    return (
        (model.family.is_single_index or model.family.is_full_likelihood)
        and bool(model.design.formula.terms)
        and model.solution.separation is None
        and model.df_resid > 2
        and not model.is_perfect_fit
    )
