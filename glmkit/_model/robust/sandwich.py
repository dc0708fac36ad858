"""The inputs and the result that all sandwich estimators share."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from glmkit._arrays import Array, Matrix
from glmkit._linalg.matrices import compute_sandwich, to_dense
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit._model.covariance import Covariance
from glmkit._optimize.linear_predictor import LinearPredictor
from glmkit._optimize.problem import Problem
from glmkit._optimize.solution import Solution

# A smaller share of a combination's model-based variance in the inestimable directions is rounding error.
_INESTIMABLE_SHARE_TOLERANCE = 1e-10


@dataclass(frozen=True, kw_only=True)
class SandwichCovariance(Covariance):
    """A robust covariance. Residuals are zero along `inestimable_directions`, so they give no variance there."""

    estimator: str
    inestimable_directions: Array  # parameters × directions, each of unit model-based variance
    unscaled_variances: Array  # the diagonal of the bread
    cluster_counts: tuple[int, ...] = ()
    lag_count: int | None = None
    is_semidefinite: bool = True  # a multiway estimate is a difference of matrices, so it may not be

    @property
    def constant_df(self) -> float | None:
        return self.df if self.is_semidefinite and not self.inestimable_directions.size else None

    def is_estimable(self, gradients: Matrix) -> Array:
        """Whether each combination is orthogonal to the inestimable directions."""
        if not self.inestimable_directions.size:
            return np.ones(gradients.shape[:-1], dtype=bool)
        omitted_variance = ((gradients @ self.inestimable_directions) ** 2).sum(axis=-1)
        return omitted_variance <= _INESTIMABLE_SHARE_TOLERANCE * (gradients**2 @ self.unscaled_variances)

    def compute_variance(self, gradients: Matrix) -> Array:
        variance = np.asarray(((gradients @ self.matrix) * gradients).sum(axis=-1))
        variance = variance.clip(0) if self.is_semidefinite else np.where(variance < 0, np.nan, variance)
        return np.where(self.is_estimable(gradients), variance, np.nan)


@dataclass(frozen=True)
class SandwichInputs:
    """What an estimator needs from a fit."""

    problem: Problem
    solution: Solution
    bread: Array  # the inverse information, with zeros for fixed parameters
    dispersion: float
    observation_count: int
    coefficient_count: int
    df: float  # of the model-based tests

    @property
    def free_indices(self) -> Array:
        return np.flatnonzero(self.bread.diagonal() > 0)

    def compute_covariance_from_meat(self, meat: Matrix) -> Array:
        """The covariance for a meat whose rows follow `compute_row_scores`."""
        layout, coding = self.solution.reparameterization.parameter_layout, self.solution.reparameterization.coding
        blocks = [*(coding[:, columns] for columns in layout.column_slices), sparse.eye_array(layout.auxiliary_count)]
        working_meat = compute_sandwich(sparse.block_diag(blocks, format="csr").T, meat)
        return compute_sandwich(self.bread, to_dense(working_meat))


def compute_row_scores(predictor: LinearPredictor, block: MatrixBlock, weights: Array | None) -> Matrix:
    """Each row's score in the block's columns, for each linear predictor, and then in the auxiliary parameters."""
    state, predictor_count = predictor.compute_state(block), predictor.family.predictor_count
    input_scores = predictor.family.compute_derivatives(
        state, predictor.auxiliary, predictor.family.get_response(block), weights, None
    ).score
    auxiliary_scores = input_scores[predictor_count:]
    if len(block.dense) == block.column_count:
        return np.vstack([*(block.dense * score for score in input_scores[:predictor_count]), auxiliary_scores]).T
    columns = block.to_sparse()
    parts = [sparse.diags_array(score) @ columns for score in input_scores[:predictor_count]]
    return sparse.hstack([*parts, sparse.csr_array(auxiliary_scores.T)], format="csr")
