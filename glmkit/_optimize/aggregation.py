"""Aggregates rows that have the same predictors, when all predictors are factors."""

from dataclasses import replace
from functools import partial
from math import prod

import numpy as np

from glmkit._arrays import Array
from glmkit._data.blocks import reduce_blocks
from glmkit._data.rows import EncodedRows
from glmkit._optimize.problem import Problem

_MIN_ROWS = 20_000
_MIN_ROWS_PER_CELL = 8
_MAX_CELLS = 1 << 17
_BLOCK_SIZE = 65_536


def aggregate_rows(problem: Problem) -> Problem | None:
    """A problem with one row per cell. It has the same maximum, but a different deviance."""
    layout, row_count = problem.layout, problem.rows.row_count
    if row_count < _MIN_ROWS or layout.has_numeric_columns or not problem.family.supports_aggregation:
        return None
    level_counts = {factor: count for group in layout.groups for factor, count in zip(group.factors, group.shape)}
    if problem.has_offset or prod(level_counts.values()) > min(row_count // _MIN_ROWS_PER_CELL, _MAX_CELLS):
        return None
    weights, response_sums = problem.rows.map_reduce(partial(_sum_cells, level_counts))
    cells = np.flatnonzero(weights)
    codes = dict(zip(level_counts, np.unravel_index(cells, tuple(level_counts.values())))) if level_counts else {}
    predictor_count = len(problem.rows.sample_rows(1).predictor_values)
    values = tuple((codes[index],) if index in codes else () for index in range(predictor_count))
    means = np.clip(response_sums[cells] / weights[cells], problem.response.minimum, problem.response.maximum)
    rows = EncodedRows(len(cells), values, y=means, weights=weights[cells])
    return replace(problem, rows=rows, family=problem.family.for_aggregated_rows())


def _sum_cells(level_counts: dict[int, int], rows: EncodedRows) -> Array:
    """The total weight and the weighted response sum of each cell, as 2 × cells."""
    cell_count = prod(level_counts.values())

    def sum_block(row_slice: slice) -> Array:
        assert rows.y is not None
        row_index = row_slice if rows.index is None else rows.index[row_slice]
        codes = np.zeros(row_slice.stop - row_slice.start, dtype=np.intp)
        for factor, count in level_counts.items():
            codes *= count
            codes += rows.predictor_values[factor][0][row_index]
        factors = [values[row_index] for values in (rows.weights, rows.freq) if values is not None]
        weights = prod(factors) if factors else None
        y = rows.y[row_index] if weights is None else rows.y[row_index] * weights
        return np.array([np.bincount(codes, weights, cell_count), np.bincount(codes, y, cell_count)])

    if not rows.row_count:
        return np.zeros((2, cell_count))
    return reduce_blocks(sum_block, rows.row_count, max(_BLOCK_SIZE, 2 * cell_count), rows.partition_index is None)
