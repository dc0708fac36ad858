"""The layout of a model matrix that is never built.

The centred model matrix is Z @ coding. For each group of factors, Z has an indicator of each cell times each of the
group's numeric columns, of which the first is the constant 1. The last group has no factors, so its columns are
dense. Factors stay as integer codes, and their contrasts are in `coding`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod

import numpy as np

from glmkit._arrays import Array, Matrix
from glmkit._data.rows import EncodedRows
from glmkit._formula.contrasts import Subterm
from glmkit._linalg.centering import find_absorbing_columns
from glmkit._linalg.contrast_entries import (
    SparseEntries,
    build_contrast_entries,
    get_contrast_columns,
    get_level_counts,
)
from glmkit._linalg.matrices import build_matrix

LAYOUT_SAMPLE_SIZE = 1024  # rows from which centres and scales are estimated
# From this many rows, small factors are crossed into one group of at most this many cells, which shares its sums.
_MIN_ROWS_TO_CROSS, _MAX_CROSSED_CELLS = 50_000, 512

type ColumnProduct = tuple[tuple[int, int], ...]  # (predictor, column) pairs
type Factors = tuple[int, ...]  # predictor indices


@dataclass(frozen=True)
class NumericColumn:
    """A product of numeric predictor columns, minus its centre."""

    product: ColumnProduct
    center: float = 0.0
    scale: float = 1.0


@dataclass(frozen=True)
class FactorGroup:
    factors: Factors
    shape: tuple[int, ...]  # the number of levels of each
    numeric_columns: tuple[NumericColumn, ...]
    start: int  # the first column in Z, where each numeric column has `cell_count` consecutive columns

    @property
    def cell_count(self) -> int:
        return prod(self.shape)

    @cached_property
    def plain_columns(self) -> tuple[ColumnProduct, Array] | None:
        """The indices and centres of the columns after the constant, unless one is a product of several."""
        columns = self.numeric_columns[1:]
        if any(len(column.product) != 1 for column in columns):
            return None
        return tuple(column.product[0] for column in columns), np.array([[column.center] for column in columns])


@dataclass(frozen=True)
class MatrixLayout:
    subterms: tuple[Subterm, ...]
    groups: tuple[FactorGroup, ...]
    coding: Matrix  # Z's columns × the centred model matrix's columns
    uncentering: Matrix  # maps coefficients of the centred columns to coefficients of the original columns
    column_scales: Array  # the magnitude of a typical nonzero entry of each column
    column_centers: Array
    dtype: type[np.floating] = np.float64  # of the dense columns in a block, and so the precision of its products

    @property
    def expanded_column_count(self) -> int:
        """The number of columns of Z."""
        return self.coding.shape[0]

    @property
    def column_names(self) -> list[str]:
        return [name for subterm in self.subterms for name in subterm.column_names]

    @cached_property
    def column_parts(self) -> Array:
        """The part of the model that each column belongs to."""
        return np.array([subterm.part for subterm in self.subterms for _ in subterm.column_names], dtype=str)

    @property
    def has_numeric_columns(self) -> bool:
        return any(len(group.numeric_columns) > 1 for group in self.groups)

    def has_intercept(self, part: str) -> bool:
        """Whether the first column of a part of the model is the constant 1."""
        return next((not subterm.predictors for subterm in self.subterms if subterm.part == part), False)

    def get_term_columns(self, term: tuple[int, ...], part: str = "mean") -> Array:
        return np.array(self._term_columns.get((part, term), []), dtype=int)

    @cached_property
    def _term_columns(self) -> dict[tuple[str, tuple[int, ...]], list[int]]:
        columns: dict[tuple[str, tuple[int, ...]], list[int]] = {}
        for index, key in enumerate((s.part, s.term) for s in self.subterms for _ in s.column_names):
            columns.setdefault(key, []).append(index)
        return columns


def compute_column_values(
    values: Sequence[tuple[Array, ...]], factors: ColumnProduct, row_index: Array | slice
) -> Array:
    columns = [values[predictor][column][row_index] for predictor, column in factors]
    return prod(columns[1:], start=columns[0].astype(float)) if len(columns) > 1 else columns[0]


def build_matrix_layout(
    subterms: Sequence[Subterm], sample: EncodedRows, row_count: int, centred: bool = True
) -> MatrixLayout:
    """`sample` gives the centres and scales, and `row_count` is the number of rows to be fitted."""
    sample_index = sample.get_indices()

    def create_column(index: int, factors: ColumnProduct, can_center: bool) -> NumericColumn:
        return _build_numeric_column(sample, sample_index, factors, can_center)

    return assemble_matrix_layout(subterms, row_count, create_column, centred)


def assemble_matrix_layout(
    subterms: Sequence[Subterm],
    row_count: int,
    create_column: Callable[[int, ColumnProduct, bool], NumericColumn],
    centred: bool = True,
) -> MatrixLayout:
    """`create_column` takes the index of a product's first column, the product, and whether it may have a centre."""
    size = sum(len(subterm.column_names) for subterm in subterms)
    assignments = _assign_groups(subterms, row_count >= _MIN_ROWS_TO_CROSS)
    numeric_columns = {factors: {NumericColumn(()): 0} for factors in (*sorted(set(assignments) - {()}), ())}
    scales, centers = np.ones(size), np.zeros(size)
    uncentering = [SparseEntries(np.arange(size), np.arange(size), np.ones(size))]
    placements = []  # of each subterm, once for each product of its numeric columns
    factor_subterms: dict[str, list[tuple[int, Subterm]]] = {subterm.part: [] for subterm in subterms}
    start = 0

    for subterm, factors in zip(subterms, assignments):
        strides = np.multiply.accumulate([1, *subterm.column_counts])
        numeric = [k for k, coding in enumerate(subterm.codings) if coding is None]
        contrast_columns = get_contrast_columns(subterm, strides)
        absorbing = find_absorbing_columns(subterm, factor_subterms[subterm.part]) if numeric and centred else None
        for columns in product(*(range(subterm.column_counts[k]) for k in numeric)):
            first = start + sum(strides[k] * column for k, column in zip(numeric, columns))
            column_product = tuple((subterm.predictors[k], column) for k, column in zip(numeric, columns))
            column = create_column(first, column_product, absorbing is not None)
            position = numeric_columns[factors].setdefault(column, len(numeric_columns[factors]))
            placements.append((subterm, factors, position, first, strides))
            scales[first + contrast_columns], centers[first + contrast_columns] = column.scale, column.center
            if absorbing is not None:
                absorbed = first + contrast_columns[absorbing.columns]
                uncentering.append(SparseEntries(absorbing.rows, absorbed, -column.center * absorbing.values))
        if not numeric:
            factor_subterms[subterm.part].append((start, subterm))
        start += len(subterm.column_names)

    level_counts = {index: count for subterm in subterms for index, count in get_level_counts(subterm).items()}
    groups, expanded_count = {}, 0
    for factors, own_columns in numeric_columns.items():
        groups[factors] = FactorGroup(
            factors, tuple(map(level_counts.__getitem__, factors)), tuple(own_columns), expanded_count
        )
        expanded_count += groups[factors].cell_count * len(own_columns)
    coding = [SparseEntries(np.zeros(0, int), np.zeros(0, int), np.zeros(0))]
    for subterm, factors, position, first, strides in placements:
        group = groups[factors]
        entries = build_contrast_entries(subterm, dict(zip(factors, group.shape)), strides)
        coding.append(
            SparseEntries(
                group.start + position * group.cell_count + entries.rows, first + entries.columns, entries.values
            )
        )
    return MatrixLayout(
        tuple(subterms),
        tuple(groups.values()),
        build_matrix(coding, (expanded_count, size)),
        build_matrix(uncentering, (size, size)),
        scales,
        centers,
    )


def _build_numeric_column(
    sample: EncodedRows, row_index: Array, factors: ColumnProduct, is_centered: bool
) -> NumericColumn:
    if not factors:
        return NumericColumn(())
    values = compute_column_values(sample.predictor_values, factors, row_index).astype(float, copy=False)
    with np.errstate(all="ignore"):
        center = float(values[0] + (values - values[0]).sum() / len(values)) if is_centered else 0.0
        scale = float(np.abs(values - center).sum() / len(values))
    return NumericColumn(factors, center, scale or abs(center) or 1.0)


def _assign_groups(subterms: Sequence[Subterm], cross_small_factors: bool) -> list[Factors]:
    """The factors of the group that holds each subterm. One with no numeric predictor can join any larger group."""
    level_counts = {index: count for subterm in subterms for index, count in get_level_counts(subterm).items()}
    required = [frozenset(get_level_counts(subterm)) for subterm in subterms]
    with_numbers = {factors for factors, subterm in zip(required, subterms) if factors and None in subterm.codings}

    def count_cells(factors: frozenset[int]) -> int:
        return prod(level_counts[index] for index in factors)

    shared: list[frozenset[int]] = []
    for factors in sorted(dict.fromkeys(required), key=count_cells, reverse=True):
        if not factors or any(factors <= group for group in (*with_numbers, *shared)):
            continue
        candidates = [k for k, group in enumerate(shared) if count_cells(group | factors) <= _MAX_CROSSED_CELLS]
        if cross_small_factors and candidates:
            shared[candidates[0]] |= factors
        else:
            shared.append(factors)

    def find_group(factors: frozenset[int]) -> frozenset[int]:
        if not factors or factors in with_numbers:
            return factors
        return next(group for group in (*sorted(with_numbers, key=sorted), *shared) if factors <= group)

    return [tuple(sorted(find_group(factors))) for factors in required]
