"""A Problem is rows, a matrix layout and a family. A Reparameterization is the columns that are solved for."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from glmkit._arrays import Array, Matrix
from glmkit._data.blocks import map_blocks, reduce_blocks
from glmkit._data.rows import EncodedRows, RowSource
from glmkit._data.summaries import ResponseSummary
from glmkit._families.base import Family
from glmkit._formula.contrasts import Subterm
from glmkit._formula.random_design import RandomDesign
from glmkit._linalg.matrix_layout import LAYOUT_SAMPLE_SIZE, MatrixLayout, build_matrix_layout
from glmkit._linalg.model_matrix import MatrixBlock, choose_block_size
from glmkit._optimize.parameter_layout import ParameterLayout

_MIN_LARGE_COLUMNS = 1_000


@dataclass(frozen=True)
class Reparameterization:
    """The working columns: independent, well-conditioned combinations of the centred model matrix's columns.

    They equal Z @ coding, where Z is the expanded matrix of indicators and numbers that `matrix_layout` describes.
    """

    centered_to_working: Matrix  # centred columns × working columns
    coding: Matrix  # Z's columns, then the residual columns × working columns
    residual_columns: (
        Array | None
    )  # Z's columns × residual columns, which replace nearly dependent columns by their residuals
    aliased: Array  # a mask of the centred columns that earlier columns determine
    null_space: Array  # for each aliased column, a combination of centred columns that is zero in every row
    sums_of_squares: Array  # of each working column
    column_scales: Array  # the magnitude of a typical nonzero entry of each working column
    parameter_layout: ParameterLayout

    @property
    def rank(self) -> int:
        return self.coding.shape[1]

    @cached_property
    def parameter_scales(self) -> Array:
        """The change in a typical row's input for a unit change in each parameter."""
        return self.parameter_layout.expand_columns(self.column_scales, 1.0)

    @cached_property
    def parameter_sums_of_squares(self) -> Array:
        return self.parameter_layout.expand_columns(self.sums_of_squares, 1.0)


@dataclass(frozen=True)
class Problem:
    rows: RowSource
    layout: MatrixLayout
    family: Family
    response: ResponseSummary
    outcome_totals: tuple[float, ...] = ()
    uses_firth: bool = False
    fixed_shape: float | None = None  # a value at which to hold the family's shape parameter
    random_designs: tuple[RandomDesign, ...] = ()
    group_level_counts: tuple[int, ...] = ()  # for each array of codes in `rows.groups`
    uses_reml: bool = False  # for a linear mixed model
    quadrature_points: int = 1
    needs_exact_hessian: bool = True  # of a marginal likelihood; false if only approximate estimates are used

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_block_cache"}

    def with_subterms(self, subterms: Sequence[Subterm]) -> Problem:
        sample = self.rows.sample_rows(LAYOUT_SAMPLE_SIZE)
        return replace(self, layout=build_matrix_layout(subterms, sample, self.rows.row_count))

    def map_rows(self, transform: Callable[[EncodedRows], EncodedRows]) -> Problem:
        return replace(self, rows=self.rows.map_rows(transform))

    @cached_property
    def block_size(self) -> int:
        return choose_block_size(self.layout, self.family.temporary_array_count)

    @cached_property
    def has_multiple_blocks(self) -> bool:
        """Whether the rows fill more than one block."""
        return self.rows.row_count > self.block_size

    @cached_property
    def is_large(self) -> bool:
        """Whether a Hessian and its factorisation cost much more than the overhead of an iteration."""
        return self.has_multiple_blocks or self.layout.expanded_column_count >= _MIN_LARGE_COLUMNS

    @property
    def is_in_memory(self) -> bool:
        return not self.rows.is_lazy

    @property
    def has_offset(self) -> bool:
        return self.rows.sample_rows(1).offset is not None

    @cached_property
    def caches_block(self) -> bool:
        """Whether every pass receives the same MatrixBlock, which therefore must not be overwritten."""
        return self.is_in_memory and not self.has_multiple_blocks

    @cached_property
    def _block_cache(self) -> list[tuple[MatrixBlock, Array | None]]:
        """The only block of a small problem, and the residual columns that it was built with."""
        return []

    def reduce_blocks[T](self, function: Callable[[MatrixBlock], T], residual_columns: Array | None = None) -> T:
        """The sum of `function` over all blocks, in memory or in partitions."""
        if not self.caches_block:
            threaded_row_count = self.rows.row_count if self.is_in_memory else 0
            size = choose_block_size(self.layout, self.family.temporary_array_count, threaded_row_count)
            return self.rows.map_reduce(partial(reduce_matrix_blocks, self.layout, residual_columns, size, function))
        block = next(
            (block for block, own_residual_columns in self._block_cache if own_residual_columns is residual_columns),
            None,
        )
        if block is None:
            block = MatrixBlock(self.layout, self.rows.cached_sample, slice(0, self.rows.row_count), residual_columns)
            self._block_cache[:] = [(block, residual_columns)]
        with np.errstate(all="ignore"):
            return function(block)


def reduce_matrix_blocks[T](
    layout: MatrixLayout,
    residual_columns: Array | None,
    block_size: int,
    function: Callable[[MatrixBlock], T],
    rows: EncodedRows,
) -> T:
    """The sum of `function` over the blocks of `rows`. With no rows it is None, which `merge_results` skips."""
    if not rows.row_count:
        return None  # type: ignore[return-value]
    return reduce_blocks(
        lambda row_slice: function(MatrixBlock(layout, rows, row_slice, residual_columns)),
        rows.row_count,
        block_size,
        rows.partition_index is None,
    )


def map_matrix_blocks[T](
    layout: MatrixLayout,
    residual_columns: Array | None,
    block_size: int,
    function: Callable[[MatrixBlock], T],
    rows: EncodedRows,
) -> Iterator[T]:
    if rows.row_count:
        yield from map_blocks(
            lambda row_slice: function(MatrixBlock(layout, rows, row_slice, residual_columns)),
            rows.row_count,
            block_size,
            rows.partition_index is None,
        )
