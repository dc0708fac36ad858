"""Clustered HC0 and HC1, in one or several dimensions."""

from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from glmkit._arrays import Array, Matrix
from glmkit._linalg.cholesky import Cholesky
from glmkit._linalg.matrices import to_dense
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit._model.robust.estimability import has_variance_in_all_directions, split_parameter_space
from glmkit._model.robust.sandwich import SandwichCovariance, SandwichInputs, compute_row_scores
from glmkit._optimize.linear_predictor import LinearPredictor

_MIN_DENSE_FILL = 1 / 8


class _CellScores(NamedTuple):
    """Sums of scores for combinations of cluster codes."""

    codes: Array  # dimensions × cells
    scores: Matrix  # cells × columns


def estimate_clustered_covariance(
    inputs: SandwichInputs, estimator: str, cluster_counts: tuple[int, ...]
) -> SandwichCovariance:
    """Cameron, Gelbach and Miller's inclusion-exclusion sum over the subsets of the cluster dimensions."""
    cells, dimensions = _compute_cell_scores(inputs), range(len(cluster_counts))
    matrix, inestimable = np.zeros_like(inputs.bread), [np.zeros((len(inputs.bread), 0))]
    for size in range(1, len(dimensions) + 1):
        for subset in combinations(dimensions, size):
            scores = _sum_by_cell(cells.codes[list(subset)], cells.scores).scores
            count = scores.shape[0]
            component = inputs.compute_covariance_from_meat(scores.T @ scores) * count / (count - 1)
            matrix += component if size % 2 else -component
            if size == 1 and not has_variance_in_all_directions(inputs, component):
                inestimable.append(split_parameter_space(inputs, subset[0], cluster_counts[subset[0]]).single_cluster)
    if estimator == "HC1":
        matrix *= np.divide(inputs.observation_count - 1, inputs.observation_count - inputs.coefficient_count)
    free = np.ix_(inputs.free_indices, inputs.free_indices)
    return SandwichCovariance(
        matrix,
        min(cluster_counts) - 1,
        estimator=estimator,
        inestimable_directions=np.hstack(inestimable),
        unscaled_variances=inputs.bread.diagonal(),
        cluster_counts=cluster_counts,
        is_semidefinite=len(dimensions) == 1 or Cholesky(matrix[free]).min_relative_pivot > 0,
    )


def _compute_cell_scores(inputs: SandwichInputs) -> _CellScores:
    solution = inputs.solution
    blocks = inputs.problem.reduce_blocks(
        partial(_sum_block_scores, solution.predictor), solution.reparameterization.residual_columns
    )
    codes, scores = zip(*blocks)
    if not sparse.issparse(scores[0]):
        return _sum_by_cell(np.hstack(codes), np.vstack(scores))
    cells = _sum_by_cell(np.hstack(codes), sparse.vstack(scores, format="csr"))
    # The size of a sparse array is its number of stored entries.
    is_dense = cells.scores.size > _MIN_DENSE_FILL * cells.scores.shape[0] * cells.scores.shape[1]
    return cells._replace(scores=to_dense(cells.scores)) if is_dense else cells


def _sum_block_scores(predictor: LinearPredictor, block: MatrixBlock) -> list[_CellScores]:
    dimensions = [dimension[block.row_index] for dimension in block.rows.clusters]
    codes = np.array(dimensions)
    return [_sum_by_cell(codes, compute_row_scores(predictor, block, block.weights))]


def _sum_by_cell(codes: Array, scores: Matrix) -> _CellScores:
    row_count = codes.shape[1]
    cell_indices = np.zeros(row_count, dtype=np.int64)
    for dimension in codes:  # renumbering after each dimension prevents overflow
        cell_indices = pd.factorize(cell_indices * (int(dimension.max()) + 1) + dimension)[0]
    cell_codes = np.empty((len(codes), cell_indices.max() + 1), dtype=codes.dtype)
    cell_codes[:, cell_indices] = codes
    indicators = sparse.csc_array(
        (np.ones(row_count), cell_indices, np.arange(row_count + 1)), shape=(cell_codes.shape[1], row_count)
    )
    return _CellScores(cell_codes, indicators.tocsr() @ scores)
