"""The means and the scatter matrix of the variables, summed over blocks of rows and partitions."""

from dataclasses import dataclass
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np

from glmkit._arrays import Array
from glmkit._data.blocks import reduce_blocks
from glmkit._data.tables import AnyTable, Table
from glmkit._messages import build_missing_error, describe_missing_values, format_count
from glmkit._pca.variables import Variables
from glmkit.exceptions import DataError

_BLOCK_ENTRIES = 400_000
_MIN_BLOCK_ROWS = 1024
_MIN_QR_ASPECT_RATIO = 8  # rows per variable in a block, since merging two triangular factors takes a QR too
_SHIFT_SAMPLE_SIZE = 32


@dataclass(frozen=True)
class Scatter:
    """`matrix` is X′X of the centred columns or, if `is_factored`, an R with R′R = X′X.

    The means are `shift + shifted_mean`, stored separately so that large ones lose no digits when blocks merge.
    """

    row_count: int
    shift: Array
    shifted_mean: Array
    matrix: Array
    is_factored: bool

    def __add__(self, other: Scatter) -> Scatter:
        row_count = self.row_count + other.row_count
        mean_difference = (other.shift - self.shift) + (other.shifted_mean - self.shifted_mean)
        correction = mean_difference * np.sqrt(self.row_count * other.row_count / row_count)
        if self.is_factored:
            matrix = _compute_r_factor(np.vstack([self.matrix, other.matrix, correction]))
        else:
            matrix = self.matrix + other.matrix + np.outer(correction, correction)
        shifted_mean = self.shifted_mean + mean_difference * (other.row_count / row_count)
        return Scatter(row_count, self.shift, shifted_mean, matrix, self.is_factored)


class ScatterSums(NamedTuple):
    scatter: Scatter | None  # None if no row is complete
    missing_counts: Array
    infinite_counts: Array


def build_block(columns: list[Array], row_selection: slice | Array) -> Array:
    """A new float64 array of variables × rows."""
    selected = [column[row_selection] for column in columns]
    return np.array(selected, dtype=float)


def get_block_row_count(variable_count: int) -> int:
    return max(_BLOCK_ENTRIES // variable_count, _MIN_BLOCK_ROWS)


def reject_infinite_values(names: list[str], infinite_counts: Array) -> None:
    for index in np.flatnonzero(infinite_counts):
        raise DataError(
            f"{names[index]!r} is infinite in {format_count(infinite_counts[index], 'row')}. Correct those values, "
            "or replace them with NaN."
        )


def compute_scatter(variables: Variables, table: AnyTable, *, factored: bool, allow_missing: bool) -> Scatter:
    """The scatter of the complete rows, in one pass."""
    sums = table.map_reduce(partial(_sum_partition, variables, factored), variables.columns)
    names = variables.names
    reject_infinite_values(names, sums.infinite_counts)
    missing_counts = {names[index]: int(sums.missing_counts[index]) for index in np.flatnonzero(sums.missing_counts)}
    if missing_counts and not allow_missing:
        raise build_missing_error(missing_counts)
    if sums.scatter is None or sums.scatter.row_count < 2:
        row_count = 0 if sums.scatter is None else sums.scatter.row_count
        advice = "Pass more rows."
        if missing_counts:
            advice = f"{describe_missing_values(missing_counts)} Leave those columns out."
        raise DataError(f"A PCA needs two or more complete rows, and has {format_count(row_count, 'row')}. {advice}")
    return sums.scatter


def _sum_partition(variables: Variables, factored: bool, table: Table) -> ScatterSums:
    return sum_columns(variables.evaluate(table, is_training=True), factored)


def sum_columns(columns: list[Array], factored: bool) -> ScatterSums:
    block_size = get_block_row_count(len(columns))
    if factored:
        block_size = max(block_size, _MIN_QR_ASPECT_RATIO * len(columns))
    return reduce_blocks(partial(_sum_block, columns, factored), len(columns[0]), block_size)


def _sum_block(columns: list[Array], factored: bool, row_slice: slice) -> ScatterSums:
    block = build_block(columns, row_slice)
    missing_counts = infinite_counts = np.zeros(len(block), dtype=int)
    if not np.isfinite(block @ np.ones(block.shape[1])).all():
        is_complete = np.isfinite(block).all(axis=0)
        incomplete = block[:, ~is_complete]
        missing_counts, infinite_counts = np.isnan(incomplete).sum(axis=1), np.isinf(incomplete).sum(axis=1)
        block = block.compress(is_complete, axis=1)
    row_count = block.shape[1]
    if not row_count:
        return ScatterSums(None, missing_counts, infinite_counts)
    # The shift is near the mean, and exactly the value of a constant column.
    sampled = block[:, :: ceil(row_count / _SHIFT_SAMPLE_SIZE)]
    shift = block[:, 0] + (sampled - block[:, :1]).mean(axis=1)
    block -= shift[:, None]
    shifted_mean = block @ np.ones(row_count) / row_count
    if factored:
        matrix = _compute_r_factor((block - shifted_mean[:, None]).T)
    else:
        matrix = block @ block.T - row_count * np.outer(shifted_mean, shifted_mean)
    return ScatterSums(Scatter(row_count, shift, shifted_mean, matrix, factored), missing_counts, infinite_counts)


def _compute_r_factor(matrix: Array) -> Array:
    """An R with R′R = matrix′ matrix. A wide matrix is its own."""
    return np.asarray(np.linalg.qr(matrix, mode="r")) if len(matrix) > matrix.shape[1] else matrix
