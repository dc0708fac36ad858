"""The sums that a linear mixed model needs from the rows. After one pass, the cost depends on the levels alone."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from glmkit._arrays import Array
from glmkit._data.blocks import reduce_blocks
from glmkit._data.rows import EncodedRows
from glmkit._linalg.block_matrix import BlockMatrix, BlockPattern, LevelPairs, sum_by_code
from glmkit._linalg.matrices import compute_sandwich, to_dense
from glmkit._linalg.model_matrix import GramParts, MatrixBlock, assemble_gram
from glmkit._linalg.random_matrix import encode_level_pairs
from glmkit._optimize.mixed.random_columns import RandomColumns
from glmkit._optimize.mixed.reml import LinearSums
from glmkit._optimize.problem import Problem
from glmkit._optimize.solution import Solution

_MIN_BLOCK_ROWS, _MAX_BLOCK_ENTRIES = 65_536, 2_000_000


@dataclass(frozen=True)
class _GramSum:
    """Z′WZ of some rows. Other rows can have other pairs of levels."""

    gram: BlockMatrix

    def __add__(self, other: _GramSum) -> _GramSum:
        pattern, stacks, pairs = self.gram.pattern, {}, {}
        for (f, g), stack in self.gram.stacks.items():
            if f == g:
                stacks[f, g] = stack + other.gram.stacks[f, g]
                continue
            levels = LevelPairs(*map(np.concatenate, zip(pattern.pairs[f, g], other.gram.pattern.pairs[f, g])))
            codes, pairs[f, g] = encode_level_pairs(*levels, pattern.level_counts[g])
            joined = np.concatenate([stack, other.gram.stacks[f, g]], axis=2)
            stacks[f, g] = sum_by_code(joined, codes, len(pairs[f, g].first))
        return _GramSum(BlockMatrix(BlockPattern(pattern.level_counts, pattern.sizes, pairs), stacks))


type _BlockSums = tuple[_GramSum, Array, Array, GramParts, Array, Array]


def compute_linear_sums(problem: Problem, start: Solution, columns: RandomColumns) -> LinearSums:
    """The response is the residual from `start`, so that the sums of squares lose no digits to its mean."""
    dense_count = len(problem.layout.groups[-1].numeric_columns)
    block_size = max(min(_MIN_BLOCK_ROWS, _MAX_BLOCK_ENTRIES // dense_count), 2 * max(columns.level_counts))
    sums = problem.rows.map_reduce(partial(_sum_rows, start, columns, block_size))
    assert sums is not None
    gram, random_fixed, random_response, fixed_parts, fixed_response, (squares, count, log_weight_sum) = sums
    coding = start.reparameterization.coding
    fixed_gram = to_dense(compute_sandwich(coding.T, assemble_gram(fixed_parts, coding.shape[0])))
    border = (coding.T @ fixed_response)[:, None]
    products = np.block([[fixed_gram, border], [border.T, np.array([[squares]])]])
    return LinearSums(
        gram.gram, np.column_stack([random_fixed @ coding, random_response]), products, count, log_weight_sum
    )


def _sum_rows(start: Solution, columns: RandomColumns, block_size: int, rows: EncodedRows) -> _BlockSums | None:
    def sum_block(row_slice: slice) -> _BlockSums:
        block = MatrixBlock(start.layout, rows, row_slice, start.reparameterization.residual_columns)
        matrix, weights = columns.build_matrix(rows, row_slice), block.fill_ones(block.weights)
        residuals = block.y - start.predictor.compute_eta(block)[0]
        weighted, freq = residuals * weights, block.fill_ones(block.freq)
        log_weight_sum = 0.0 if block.prior_weights is None else freq @ np.log(block.prior_weights)
        return (
            _GramSum(matrix.compute_gram(weights)),
            matrix.compute_cross(block, weights),
            matrix.multiply_transposed(weighted),
            block.compute_gram(block.weights),
            block.multiply_transposed(weighted[None])[0],
            np.array([weighted @ residuals, freq.sum(), log_weight_sum]),
        )

    return (
        reduce_blocks(sum_block, rows.row_count, block_size, rows.partition_index is None) if rows.row_count else None
    )
