"""The weighted totals of the rows' means, with their gradients in the parameters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from glmkit._arrays import Array, Matrix
from glmkit._data.rows import EncodedRows
from glmkit._inference.effect_estimates import compress_matrix, stack_columns, stack_rows
from glmkit._inference.mean_evaluator import MeanEvaluator
from glmkit._inference.mean_function import MeanFunction
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit._optimize.derivative_sums import assemble_gradient, sum_scores
from glmkit._optimize.problem import reduce_matrix_blocks


class MeanTotals(NamedTuple):
    """Each has a row for each setting and output, the latter varying fastest."""

    means: Array
    gradients: Matrix  # in the columns of `effect_covariance`
    derivatives: Array  # in a constant that is added to each linear predictor

    @classmethod
    def concatenate(cls, totals: Sequence[MeanTotals]) -> MeanTotals:
        means, gradients, derivatives = zip(*totals)
        return cls(np.concatenate(means), compress_matrix(stack_rows(gradients)), np.concatenate(derivatives))


@dataclass(frozen=True)
class MeanSummation:
    """Sums over rows whose `weights` are their numbers of observations. It holds no data."""

    evaluator: MeanEvaluator
    mean_function: MeanFunction

    def sum_rows(self, rows: EncodedRows) -> MeanTotals:
        return self._reduce_blocks(self._sum_block, rows)

    def sum_shifted_rows(self, rows: EncodedRows, shifts: Array, divergence: Array | None = None) -> MeanTotals:
        """A setting for each column of `shifts` (linear predictors × settings) and `divergence` (inputs × settings).

        The rows must satisfy `is_finite_and_determined`. The gradients treat the shifts as constants.
        """
        return self._reduce_blocks(partial(self._sum_shifted_block, shifts, divergence), rows)

    def is_finite_and_determined(self, rows: EncodedRows) -> bool:
        """Whether neither aliasing nor separation affects any linear predictor of any row."""
        if self.evaluator.solution.separation is None and not self.evaluator.null_space.shape[1]:
            return True
        return not self._reduce_blocks(lambda block: int(find_irregular_rows(self.evaluator, block).sum()), rows)

    def _reduce_blocks[T](self, function: Callable[[MatrixBlock], T], rows: EncodedRows) -> T:
        solution = self.evaluator.solution
        residual_columns = solution.reparameterization.residual_columns
        return reduce_matrix_blocks(solution.layout, residual_columns, self.evaluator.block_size, function, rows)

    def _sum_block(self, block: MatrixBlock) -> MeanTotals:
        predictor = self.evaluator.solution.predictor
        totals = self._sum_means(block, predictor.compute_eta(block), predictor.compute_divergence(block))
        totals.means[self.evaluator.find_undetermined_outputs(block).any(axis=1)] = np.nan
        return totals

    def _sum_shifted_block(self, shifts: Array, divergence: Array | None, block: MatrixBlock) -> MeanTotals:
        eta, totals = self.evaluator.solution.predictor.compute_eta(block), []
        for setting in range(shifts.shape[1]):
            rates = None if divergence is None else divergence[:, [setting]].repeat(block.row_count, axis=1)
            totals.append(self._sum_means(block, eta + shifts[:, [setting]], rates))
        return MeanTotals.concatenate(totals)

    def _sum_means(self, block: MatrixBlock, eta: Array, divergence: Array | None) -> MeanTotals:
        weights, reparameterization = block.fill_ones(block.prior_weights), self.evaluator.solution.reparameterization
        variance = None
        if (effects := self.evaluator.averaged_effects) is not None:
            term_values = [term.compute_values(block.rows, block.row_slice) for term in effects.columns.terms]
            variance, variance_gradients = effects.differentiate_marginal_variance(term_values)
        means, jacobian, variance_derivative = self.mean_function.compute_means(eta, divergence, variance)
        jacobian = jacobian * weights
        gradients = np.array(
            [assemble_gradient(sum_scores(block, own, len(eta)), reparameterization) for own in jacobian]
        )
        if variance is not None:
            gradients = stack_columns(gradients, (variance_derivative * weights) @ variance_gradients)
        elif (effects := self.evaluator.solution.random_effects) is not None:
            gradients = stack_columns(gradients, sparse.csr_array(jacobian[:, 0]) @ effects.build_matrix(block))
        return MeanTotals(np.atleast_1d(means @ weights), gradients, jacobian[:, : len(eta)].sum(axis=2))


def find_irregular_rows(evaluator: MeanEvaluator, block: MatrixBlock) -> Array:
    """A mask of the rows with an input that diverges or is undetermined."""
    is_irregular = evaluator.find_undetermined_outputs(block, "link").any(axis=0)
    is_irregular |= evaluator.find_undetermined_rows(block)
    divergence = evaluator.solution.predictor.compute_divergence(block)
    return is_irregular if divergence is None else is_irregular | divergence.any(axis=0)
