"""Each cluster's Gram matrices and scores, over only the columns that are nonzero in it."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from glmkit._arrays import Array, Matrix
from glmkit._data.rows import EncodedRows
from glmkit._linalg.matrices import to_dense
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit._model.robust.sandwich import SandwichInputs
from glmkit._optimize.linear_predictor import LinearPredictor

_MAX_DENSE_COLUMNS = 64  # up to here, a dense block is faster than a search for each cluster's columns
_MIN_DENSE_FILL = 1 / 16
_MIN_WORKING_WEIGHT = 1e-100  # below it, a row is separated and carries no information


@dataclass(frozen=True)
class ClusterSums:
    """With working weights W and input scores s: Z'WZ and Z's, then optionally Z'Z and Z'Ws."""

    columns: Array  # sorted indices into the columns of Z
    grams: Array  # 1 or 2 × columns × columns
    scores: Array  # 1 or 2 × columns

    def __add__(self, other: ClusterSums) -> ClusterSums:
        if np.array_equal(self.columns, other.columns):
            return ClusterSums(self.columns, self.grams + other.grams, self.scores + other.scores)
        columns = np.union1d(self.columns, other.columns)
        scores = np.zeros((len(self.scores), len(columns)))
        grams = np.zeros((*scores.shape, len(columns)))
        for part in (self, other):
            indices = np.searchsorted(columns, part.columns)
            grams[:, indices[:, None], indices] += part.grams
            scores[:, indices] += part.scores
        return ClusterSums(columns, grams, scores)


def compute_cluster_sums(inputs: SandwichInputs, include_unweighted: bool) -> list[ClusterSums]:
    solution = inputs.solution
    sums = inputs.problem.map_rows(_sort_by_cluster).reduce_blocks(
        partial(_sum_block_clusters, solution.predictor, include_unweighted),
        solution.reparameterization.residual_columns,
    )
    return [sums[code] for code in sorted(sums)]


def count_cluster_columns(inputs: SandwichInputs, cluster_count: int) -> Array:
    """The number of columns of Z that are nonzero in each cluster."""
    pattern = inputs.problem.reduce_blocks(
        partial(_find_nonzero_pattern, cluster_count), inputs.solution.reparameterization.residual_columns
    )
    return np.diff(pattern.indptr).astype(np.int64)


def _find_nonzero_pattern(cluster_count: int, block: MatrixBlock) -> sparse.csr_array:
    entries = block.to_sparse().tocoo()
    codes = block.rows.clusters[0][block.row_index][entries.row]
    shape = (cluster_count, block.column_count)
    return sparse.csr_array((np.ones(len(codes), dtype=bool), (codes, entries.col)), shape=shape)


def _sort_by_cluster(rows: EncodedRows) -> EncodedRows:
    indices = rows.get_indices()
    return rows.select_rows(indices[np.argsort(rows.clusters[0][indices], kind="stable")])


def _sum_block_clusters(
    predictor: LinearPredictor, include_unweighted: bool, block: MatrixBlock
) -> dict[int, ClusterSums]:
    _, scores, curvature = predictor.family.compute_derivatives(
        predictor.compute_state(block),
        predictor.auxiliary,
        predictor.family.get_response(block),
        block.prior_weights,
        "expected",
    )
    assert curvature is not None
    working_weights, frequencies = curvature.linear[0, 0], block.fill_ones(block.freq)
    weights, row_scores = [working_weights], [scores[0]]
    if include_unweighted:
        weights.append(working_weights > _MIN_WORKING_WEIGHT)
        row_scores.append(working_weights * scores[0])
    root_weights, weighted_scores = np.sqrt(np.array(weights) * frequencies), np.array(row_scores) * frequencies

    if len(block.dense) == block.column_count:
        design = block.dense.T
    else:
        design = block.to_sparse() if block.column_count > _MAX_DENSE_COLUMNS else block.to_sparse().toarray()
    codes, starts = np.unique(block.rows.clusters[0][block.row_index], return_index=True)
    return {
        code: _sum_cluster(design[rows], root_weights[:, rows], weighted_scores[:, rows])
        for code, rows in zip(codes.tolist(), map(slice, starts, [*starts[1:], block.row_count]))
    }


def _sum_cluster(design: Matrix, root_weights: Array, scores: Array) -> ClusterSums:
    columns = np.arange(design.shape[1])
    if not isinstance(design, np.ndarray):
        columns = np.flatnonzero(np.bincount(design.indices))
        nonzero = design[:, columns]
        is_dense = nonzero.nnz > _MIN_DENSE_FILL * nonzero.shape[0] * nonzero.shape[1]
        design = nonzero.toarray() if is_dense else nonzero
    scaled_designs = (design * roots[:, None] for roots in root_weights)
    return ClusterSums(columns, np.array([to_dense(scaled.T @ scaled) for scaled in scaled_designs]), scores @ design)
