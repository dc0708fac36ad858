"""One block of rows of Z (see matrix_layout), and its products with vectors and matrices."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, overload

import numpy as np
from scipy import sparse

from glmkit._arrays import Array, Matrix
from glmkit._data.rows import EncodedRows
from glmkit._linalg.matrix_layout import ColumnProduct, MatrixLayout, NumericColumn, compute_column_values

# The parts of a symmetric matrix on or above its diagonal, by their first row and column. A vector is a diagonal.
type GramParts = dict[tuple[int, int], Array]

_MAX_THIN_COLUMNS, _CHUNK_ROWS, _BAND_COLUMNS = 32, 512, 8  # see _multiply_symmetric
_KERNEL_WIDTH = 4
_MIN_STACKED_COLUMNS, _MIN_COLUMNS_PER_CALL = 10, 4
_MIN_SPARSE_COLUMNS, _MAX_SPARSE_DENSITY = 250, 1 / 12


class IndicatorColumns(NamedTuple):
    """Consecutive columns of Z, one per cell of a group of factors. Each row has one nonzero entry among them."""

    start: int
    cell_count: int
    codes: Array  # each row's cell
    values: Array | None  # its entry, or None for 1


class MatrixBlock:
    """`residual_columns` holds combinations of Z's columns that are appended to it, as more dense rows."""

    def __init__(
        self, layout: MatrixLayout, rows: EncodedRows, row_slice: slice, residual_columns: Array | None = None
    ) -> None:
        self.rows, self.row_slice = rows, row_slice
        self.row_index: Array | slice = row_slice if rows.index is None else rows.index[row_slice]
        self.row_count = row_slice.stop - row_slice.start
        *groups, last = layout.groups
        self.start = last.start
        self.indicators: list[IndicatorColumns] = []
        for group in groups:
            codes = rows.predictor_values[group.factors[0]][0][self.row_index].astype(np.intp)
            for factor, count in zip(group.factors[1:], group.shape[1:]):
                codes *= count
                codes += rows.predictor_values[factor][0][self.row_index]
            for k, column in enumerate(group.numeric_columns):
                values = self._fill_column(column, np.empty(self.row_count)) if k else None
                self.indicators.append(
                    IndicatorColumns(group.start + k * group.cell_count, group.cell_count, codes, values)
                )
        dense_count = len(last.numeric_columns)
        residual_count = 0 if residual_columns is None else residual_columns.shape[1]
        dense = np.empty((dense_count + residual_count, self.row_count), layout.dtype)
        dense[0] = 1
        if dense_count >= _MIN_STACKED_COLUMNS and rows.index is None and last.plain_columns is not None:
            self._fill_plain_columns(*last.plain_columns, dense[1:dense_count])
        else:
            for column, row in zip(last.numeric_columns[1:], dense[1:]):
                self._fill_column(column, row)
        if residual_columns is not None:
            self.dense = dense[:dense_count]
            dense[dense_count:] = self.multiply(residual_columns)
        self.dense = dense
        self.column_count = self.start + len(dense)

    def _fill_plain_columns(self, indices: ColumnProduct, centers: Array, out: Array) -> None:
        """In few long calls, since threads contend for the interpreter between short ones."""
        matrices = self.rows.get_column_matrices(indices)
        # In single precision, a column must be centred before it is rounded.
        if len(matrices) > len(indices) / _MIN_COLUMNS_PER_CALL and out.dtype == float:
            np.concatenate([matrix[:, self.row_slice] for matrix in matrices], out=out)
            out -= centers
            return
        start = 0
        for matrix in matrices:
            own = slice(start, start := start + len(matrix))
            values, own_centers, target = matrix[:, self.row_slice], centers[own], out[own]
            np.subtract(values, own_centers, out=target, dtype=float)

    def _fill_column(self, column: NumericColumn, out: Array) -> Array:
        return np.subtract(
            compute_column_values(self.rows.predictor_values, column.product, self.row_index),
            column.center,
            out=out,
            dtype=float,
        )

    def _match_precision(self, values: Array) -> Array:
        return values.astype(self.dense.dtype, copy=False)

    @overload
    def select_values(self, values: Array) -> Array: ...
    @overload
    def select_values(self, values: Array | None) -> Array | None: ...
    def select_values(self, values: Array | None) -> Array | None:
        return None if values is None else values[self.row_index].astype(float, copy=False)

    @cached_property
    def y(self) -> Array:
        assert self.rows.y is not None
        return self.select_values(self.rows.y)

    @cached_property
    def offset(self) -> Array | None:
        return self.select_values(self.rows.offset)

    @cached_property
    def prior_weights(self) -> Array | None:
        return self.select_values(self.rows.weights)

    @cached_property
    def freq(self) -> Array | None:
        return self.select_values(self.rows.freq)

    @cached_property
    def weights(self) -> Array | None:
        """Prior weights times frequencies."""
        return (
            self.freq
            if self.prior_weights is None
            else self.prior_weights
            if self.freq is None
            else self.prior_weights * self.freq
        )

    def add_offsets(self, eta: Array, predictor_parts: tuple[str, ...]) -> None:
        """Add each part's offset, in place, to its first linear predictor."""
        if self.offset is not None:
            eta[0] += self.offset
        for part, offset in self.rows.part_offsets.items():
            eta[predictor_parts.index(part)] += offset[self.row_index]

    def fill_ones(self, values: Array | None) -> Array:
        return np.ones(self.row_count) if values is None else values

    def multiply(self, coefficients: Array) -> Array:
        """(Z @ coefficients).T."""
        if len(self.dense) == 1:
            result = np.repeat(coefficients[self.start :].T, self.row_count, axis=1)
        else:
            result = (self._match_precision(coefficients[self.start :].T) @ self.dense).astype(float, copy=False)
        for start, cell_count, codes, values in self.indicators:
            part = coefficients[start : start + cell_count].T.take(codes, axis=1, mode="clip")
            result += part if values is None else part * values
        return result

    def multiply_transposed(self, vectors: Array) -> Array:
        """vectors @ Z."""
        result = np.empty((len(vectors), self.column_count))
        # Unlike @, np.dot releases the interpreter lock for a small result.
        result[:, self.start :] = np.dot(self._match_precision(vectors), self.dense.T)
        for start, cell_count, codes, values in self.indicators:
            for row, vector in zip(result, vectors):
                row[start : start + cell_count] = np.bincount(
                    codes, vector if values is None else vector * values, cell_count
                )
        return result

    def compute_gram(self, weights: Array | None, overwrite: bool = False) -> GramParts:
        """Z.T @ diag(weights) @ Z. With `overwrite` it saves a copy, and the block has no further products."""
        is_wide = len(self.dense) > _BAND_COLUMNS and not self.indicators
        if is_wide and (weights is None or weights.min(initial=0) >= 0):
            # The product of a matrix with itself takes half the work.
            root = self.dense
            if weights is not None:
                root = np.multiply(root, np.sqrt(self._match_precision(weights)), out=root if overwrite else None)
            if overwrite:
                del self.dense
            return {(self.start, self.start): _multiply_by_transpose(root)}
        scaled = self.dense if weights is None else self.dense * weights
        parts = {(self.start, self.start): _multiply_symmetric(scaled, self.dense)}
        for position, (start, cell_count, codes, values) in enumerate(self.indicators):
            table = np.empty((cell_count, len(scaled)))
            for k, row in enumerate(scaled):
                table[:, k] = np.bincount(codes, row if values is None else row * values, cell_count)
            parts[start, self.start] = table
            row_weights = scaled[0] if values is None else scaled[0] * values
            for other, other_cell_count, pair_codes, other_values in self._pair_indicators(position):
                products = row_weights if other_values is None else row_weights * other_values
                if pair_codes is codes:
                    parts[start, other] = (
                        table[:, 0] if other_values is None else np.bincount(codes, products, cell_count)
                    )
                else:
                    parts[start, other] = np.bincount(pair_codes, products, cell_count * other_cell_count).reshape(
                        cell_count, other_cell_count
                    )
        return parts

    def compute_grams(self, weights: list[Array], overwrite: bool = False) -> list[GramParts]:
        """`compute_gram` for each of several weights, which share the columns' pairwise products if many."""
        count = len(self.dense)
        if self.indicators or len(weights) < max(count / 2, 3):
            return [self.compute_gram(row_weights, overwrite and len(weights) == 1) for row_weights in weights]
        stacked, sums = np.array(weights), np.empty((len(weights), count, count))
        for k, row in enumerate(self.dense):
            sums[:, k, k:] = sums[:, k:, k] = np.dot(stacked, (self.dense[k:] * row).T)
        return [{(self.start, self.start): matrix} for matrix in sums]

    def _pair_indicators(self, position: int) -> Iterator[tuple[int, int, Array, Array | None]]:
        """The indicators from `position` on, with codes for pairs of cells if they belong to another group."""
        codes = self.indicators[position][2]
        last, pair_codes = codes, codes
        for start, cell_count, other, values in self.indicators[position:]:
            if other is not last:
                last, pair_codes = other, codes * cell_count + other
            yield start, cell_count, pair_codes, values

    def compute_quadratic_forms(self, symmetric: Array) -> Array:
        """The diagonal of Z @ symmetric @ Z.T."""
        dense_product = symmetric[self.start :, self.start :] @ self.dense
        result = np.zeros(self.row_count)
        for position, (start, cell_count, codes, values) in enumerate(self.indicators):
            band = symmetric[start : start + cell_count]
            part = (2 * band[:, self.start :].T).take(codes, axis=1, mode="clip")
            dense_product += part if values is None else part * values
            for other, _, other_codes, other_values in self.indicators[position:]:
                if other_codes is codes:
                    entry = (band.diagonal(other) * (1 if other == start else 2)).take(codes, mode="clip")
                else:
                    entry = 2 * band[codes, other + other_codes]
                entry = entry if values is None else entry * values
                result += entry if other_values is None else entry * other_values
        return result + np.einsum("ij,ij->j", dense_product, self.dense)

    def to_sparse(self) -> sparse.csr_array:
        """Z itself, as a sparse array."""
        columns = [start + codes for start, _, codes, _ in self.indicators]
        columns += [np.full(self.row_count, self.start + k) for k in range(len(self.dense))]
        values = [self.fill_ones(values) for *_, values in self.indicators] + list(self.dense)
        ends = np.arange(self.row_count + 1) * len(values)
        entries = (np.column_stack(values).ravel(), np.column_stack(columns).ravel(), ends)
        return sparse.csr_array(entries, shape=(self.row_count, self.column_count))


def _multiply_by_transpose(matrix: Array) -> Array:
    """matrix @ matrix.T. One row beyond a multiple of the BLAS kernel's width costs less as a product of its own."""
    if len(matrix) % _KERNEL_WIDTH != 1 or len(matrix) > _MAX_THIN_COLUMNS:
        return np.dot(matrix, matrix.T).astype(float, copy=False)
    product = np.empty((len(matrix), len(matrix)))
    product[1:, 1:] = np.dot(matrix[1:], matrix[1:].T)
    product[0] = product[:, 0] = np.dot(matrix, matrix[0])
    return product


def _multiply_symmetric(left: Array, right: Array) -> Array:
    """left @ right.T, which is symmetric. Thin matrices go to BLAS in short chunks, which is faster."""
    rows, size = left.shape
    if rows > _MAX_THIN_COLUMNS or size < 4 * _CHUNK_ROWS:
        return np.dot(left, right.T)
    end = size - size % _CHUNK_ROWS
    left_chunks = left[:, :end].reshape(rows, -1, _CHUNK_ROWS).transpose(1, 0, 2)
    right_chunks = right[:, :end].reshape(rows, -1, _CHUNK_ROWS).transpose(1, 2, 0)
    product = left[:, end:] @ right[:, end:].T
    for band_start in range(0, rows, _BAND_COLUMNS):  # only the lower triangle, in bands
        band, before = slice(band_start, band_start + _BAND_COLUMNS), slice(band_start + _BAND_COLUMNS)
        product[band, before] += (left_chunks[:, band] @ right_chunks[:, :, before]).sum(axis=0)
        product[:band_start, band] = product[band, :band_start].T
    return product


def assemble_gram(parts: GramParts, column_count: int) -> Matrix:
    """The symmetric matrix, sparse if it is large and mostly empty."""
    if (
        column_count < _MIN_SPARSE_COLUMNS
        or sum(map(np.count_nonzero, parts.values())) > _MAX_SPARSE_DENSITY * column_count**2
    ):
        matrix = np.zeros((column_count, column_count))
        for (row, column), part in parts.items():
            part = np.diag(part) if part.ndim == 1 else part
            matrix[row : row + len(part), column : column + part.shape[1]] = part
            if row != column:
                matrix[column : column + part.shape[1], row : row + len(part)] = part.T
        return matrix
    entries = []
    for (row, column), part in parts.items():
        nonzero = np.nonzero(part)
        rows, columns, values = row + nonzero[0], column + nonzero[-1], part[nonzero]
        entries += [(rows, columns, values)] if row == column else [(rows, columns, values), (columns, rows, values)]
    rows, columns, values = map(np.concatenate, zip(*entries))
    return sparse.csr_array((values, (rows, columns)), shape=(column_count, column_count))


def choose_block_size(layout: MatrixLayout, temporary_count: int = 1, threaded_row_count: int = 0) -> int:
    """Enough rows to outweigh a block's cross-tabulations, and few enough to stay in cache.

    Threads that share `threaded_row_count` rows get longer blocks, with which they wait less for the interpreter.
    """
    *groups, last = layout.groups
    sizes = [group.cell_count * len(group.numeric_columns) for group in groups]
    cross_table_size = (sum(sizes) ** 2 - sum(size**2 for size in sizes)) // 2
    array_count = len(last.numeric_columns) + sum(len(group.numeric_columns) for group in groups) + temporary_count
    min_rows = min(max(1_000_000 // array_count, 1024), 8192)  # with many columns, BLAS does its own cache blocking
    cached_rows = min(max(320_000 // array_count, min_rows), 32_768)
    size = max(cached_rows, min(cross_table_size // 4, 16_000_000 // array_count))
    row_bytes = len(last.numeric_columns) * np.dtype(layout.dtype).itemsize
    return max(size, min(3 * size, threaded_row_count // 8, 4_800_000 // row_bytes))
