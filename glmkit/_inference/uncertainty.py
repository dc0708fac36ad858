"""The variance and degrees of freedom of functions of the linear predictors, row by row."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from glmkit._arrays import Array
from glmkit._data.rows import NEW_GROUP
from glmkit._inference.mean_evaluator import MeanEvaluator
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit._model.covariance import Covariance
from glmkit._optimize.mixed.random_effects import Linearization
from glmkit._optimize.parameter_layout import ParameterLayout


class StandardErrors(NamedTuple):
    std_error: Array  # outputs × rows
    df: float | Array  # an array only if the covariance has a df for each combination


class RowUncertainty(Protocol):
    def compute_errors(self, jacobian: Array, variance_derivative: Array | None = None) -> StandardErrors:
        """`jacobian` is outputs × inputs × rows, or outputs × inputs × 1 if it is the same in every row.

        `variance_derivative` is outputs × rows, in the result of `compute_marginal_variance`.
        """

    def compute_marginal_variance(self) -> Array | None:
        """The variance of each row's random effects, if its mean is averaged over them."""

    def for_new_observations(self) -> RowUncertainty:
        """The uncertainty for one new group, in place of that of an average over the groups."""


@dataclass(frozen=True)
class DenseUncertainty:
    """For rows of the model matrix that are given as a dense array. The last four fields are for mixed models."""

    covariance: Covariance
    working_rows: Array  # rows × working columns
    parameter_layout: ParameterLayout
    shift: Linearization | None = None  # what the modes add to the first linear predictor
    marginal_variance: Linearization | None = None  # of the random effects that the mean is averaged over
    new_group_variance: Array | None = None  # of the random effects of groups that were not fitted
    new_group_df: Array | float = np.inf  # of that variance: the fewest levels of its factors, less 1

    def compute_marginal_variance(self) -> Array | None:
        return None if self.marginal_variance is None else self.marginal_variance.value

    def for_new_observations(self) -> DenseUncertainty:
        if self.marginal_variance is None:
            return self
        return replace(self, marginal_variance=None, new_group_variance=self.marginal_variance.value)

    def compute_errors(self, jacobian: Array, variance_derivative: Array | None = None) -> StandardErrors:
        gradients = self.parameter_layout.build_gradients(self.working_rows, jacobian)
        residual_variance = np.zeros(gradients.shape[:2])
        for derivative, term in ((jacobian[:, 0], self.shift), (variance_derivative, self.marginal_variance)):
            if derivative is not None and term is not None:
                gradients = gradients + derivative[:, :, None] * term.gradient
                residual_variance += derivative**2 * term.residual_variance
        variance, df = self.covariance.compute_variance(gradients), self.covariance.compute_table_df(gradients)
        group_variance: Array | float = 0.0
        if self.new_group_variance is not None:
            group_variance = jacobian[:, 0] ** 2 * self.new_group_variance
        total = variance + group_variance + residual_variance
        if np.ndim(df) and (is_combined := total > variance).any():
            # Satterthwaite's rule for a sum. The first two variances are estimated from the same groups, so their
            # errors are added as if perfectly correlated.
            between_error = (variance / np.sqrt(df) + group_variance / np.sqrt(self.new_group_df)) / total
            combined_df = 1 / (between_error**2 + (residual_variance / total) ** 2 / self.covariance.df)
            df = np.where(is_combined, np.minimum(combined_df, self.covariance.df), df)
        return StandardErrors(np.sqrt(total), df)


@dataclass(frozen=True)
class BlockUncertainty:
    """For a block of rows. Dense gradients are built only if they are needed, in chunks."""

    covariance: Covariance
    evaluator: MeanEvaluator
    block: MatrixBlock
    is_for_new_observations: bool = False

    def compute_marginal_variance(self) -> Array | None:
        return self.evaluator.compute_marginal_variance(self.block)

    def for_new_observations(self) -> BlockUncertainty:
        return replace(self, is_for_new_observations=True)

    def compute_errors(self, jacobian: Array, variance_derivative: Array | None = None) -> StandardErrors:
        evaluator, constant_df = self.evaluator, self.covariance.constant_df
        if constant_df is not None and evaluator.solution.random_effects is evaluator.averaged_effects is None:
            return StandardErrors(np.sqrt(evaluator.compute_variance(self.block, jacobian)), constant_df)
        jacobian = np.broadcast_to(jacobian, (*jacobian.shape[:2], self.block.row_count))
        std_error, df = np.empty((2, len(jacobian), self.block.row_count))
        for rows, chunk in evaluator.split_block(self.block):
            derivative = None if variance_derivative is None else variance_derivative[:, rows]
            std_error[:, rows], df[:, rows] = self._to_dense(chunk).compute_errors(jacobian[:, :, rows], derivative)
        return StandardErrors(std_error, df if constant_df is None else constant_df)

    def _to_dense(self, chunk: MatrixBlock) -> DenseUncertainty:
        evaluator = self.evaluator
        layout = evaluator.solution.reparameterization.parameter_layout
        dense = DenseUncertainty(self.covariance, evaluator.build_working_rows(chunk), layout)
        if (effects := evaluator.solution.random_effects) is not None:
            variance = effects.linearize_marginal_variance(chunk, only_new_groups=True).value
            group_codes = [codes[chunk.row_index] for codes in chunk.rows.groups]
            is_new = np.array(group_codes) == NEW_GROUP
            df = np.where(is_new, np.array(effects.columns.level_counts)[:, None] - 1, np.inf).min(axis=0)
            return replace(dense, shift=effects.linearize_shift(chunk), new_group_variance=variance, new_group_df=df)
        if (effects := evaluator.averaged_effects) is not None:
            min_df = min(effects.columns.level_counts) - 1
            dense = replace(dense, marginal_variance=effects.linearize_marginal_variance(chunk), new_group_df=min_df)
        return dense.for_new_observations() if self.is_for_new_observations else dense
