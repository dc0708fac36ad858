"""Encoded rows: arrays of numbers and factor codes, in memory or encoded again from each partition."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Protocol

import numpy as np

from glmkit._arrays import Array
from glmkit._data.blocks import map_columns
from glmkit._data.column_views import view_as_matrices
from glmkit._data.tables import AnyTable, Table
from glmkit.exceptions import GlmkitError

# A lazy source answers a request for more rows than this with its whole cached sample.
_MAX_SUBSAMPLE_ROWS = 4096
_VALUES_PER_CACHE_LINE = 8

# The codes in `EncodedRows.groups` of a row that belongs to no fitted group.
OMITTED_GROUP = -1  # the grouping column is absent or missing
NEW_GROUP = -2  # the level was not seen in fitting


class RowSource(Protocol):
    """The encoded rows of an `AnyTable`, in memory or in Dask partitions."""

    @property
    def is_lazy(self) -> bool:
        """Whether each `map_reduce` takes a pass over partitions."""

    @property
    def row_count(self) -> int:
        """The number of rows in use."""

    @property
    def cached_sample(self) -> EncodedRows:
        """The rows that are available without a pass: all of them in memory, and otherwise a sample."""

    def sample_rows(self, size: int) -> EncodedRows:
        """A deterministic sample of `cached_sample`. A lazy source may exceed a `size` above 4,096."""

    def require_in_memory(self, error: GlmkitError) -> EncodedRows:
        """The rows themselves, for a call that needs all of them at once. A lazy source raises `error`."""

    def get_encoder(self) -> Callable[[Table], EncodedRows]:
        """The function from a partition of the source's table to that partition's rows."""

    def map_reduce[T](self, function: Callable[[EncodedRows], T]) -> T:
        """The results of `function` on the rows of each partition, merged by `merge_results`."""

    def map_rows(self, transform: Callable[[EncodedRows], EncodedRows]) -> RowSource:
        """A source that applies `transform` to the rows of each partition."""


@dataclass(frozen=True)
class EncodedRows:
    """A `RowSource` in memory. Every array is as long as the table, and may be a view of its columns."""

    table_length: int
    predictor_values: tuple[tuple[Array, ...], ...]  # for each predictor, its numeric columns or its codes
    offset: Array | None = None
    y: Array | None = None
    weights: Array | None = None  # prior weights, times the trials of a two-column response
    trials: Array | None = None
    freq: Array | None = None
    clusters: tuple[Array, ...] = ()  # for each cluster dimension, codes into Design.cluster_levels
    index: Array | None = None  # the rows in use; None for all
    complete_index: Array | None = None  # the rows with nothing missing, of any weight; None for all
    partition_index: int | None = None  # None unless these are the rows of one partition of a lazy table
    groups: tuple[Array, ...] = ()  # for each of Design.groupings, codes into its levels
    part_offsets: dict[str, Array] = field(default_factory=dict)  # of the parts other than the mean that have one

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_matrix_cache"}

    @cached_property
    def _matrix_cache(self) -> dict[tuple[tuple[int, int], ...], list[Array]]:
        return {}

    def get_column_matrices(self, indices: tuple[tuple[int, int], ...]) -> list[Array]:
        """`view_as_matrices` of the numeric columns with these (predictor, column) indices."""
        if indices not in self._matrix_cache:
            self._matrix_cache[indices] = view_as_matrices([self.predictor_values[k][j] for k, j in indices])
        return self._matrix_cache[indices]

    @property
    def is_lazy(self) -> bool:
        return False

    @property
    def cached_sample(self) -> EncodedRows:
        return self

    @property
    def row_count(self) -> int:
        return self.table_length if self.index is None else len(self.index)

    def get_offset(self, part: str) -> Array | None:
        return self.offset if part == "mean" else self.part_offsets.get(part)

    def get_indices(self) -> Array:
        return np.arange(self.table_length) if self.index is None else self.index

    def get_frequencies(self) -> Array:
        """The number of observations that each row in use represents."""
        return np.ones(self.row_count) if self.freq is None else self.freq[self.get_indices()]

    def select_rows(self, index: Array | None) -> EncodedRows:
        return replace(self, index=index)

    def with_frequencies(self, counts: Array) -> EncodedRows:
        """The same rows, with `counts` as the frequencies of those in use."""
        freq = np.zeros(self.table_length)
        freq[slice(None) if self.index is None else self.index] = counts
        return replace(self, freq=freq, index=np.flatnonzero(freq))

    def sample_rows(self, size: int) -> EncodedRows:
        if self.row_count <= size:
            return self
        return self.select_rows(sample_stratified_indices(self.index, self.row_count, size))

    def compact_rows(self) -> EncodedRows:
        """Contiguous copies of the rows in use, which are faster to read repeatedly."""
        index = self.get_indices()
        predictor_values = map_columns(
            lambda columns: tuple(column[index] for column in columns),
            self.predictor_values,
            min(self.table_length, _VALUES_PER_CACHE_LINE * len(index)),
        )
        offset, y, weights, trials, freq = (
            None if array is None else array[index]
            for array in (self.offset, self.y, self.weights, self.trials, self.freq)
        )
        clusters = tuple(codes[index] for codes in self.clusters)
        return EncodedRows(
            len(index),
            tuple(predictor_values),
            offset,
            y,
            weights,
            trials,
            freq,
            clusters,
            groups=tuple(codes[index] for codes in self.groups),
            part_offsets={part: values[index] for part, values in self.part_offsets.items()},
        )

    def create_generator(self, seed: int) -> np.random.Generator:
        """A random generator that depends only on `seed` and the partition."""
        return np.random.default_rng([seed, self.partition_index or 0])

    def require_in_memory(self, error: GlmkitError) -> EncodedRows:
        return self

    def get_encoder(self) -> Callable[[Table], EncodedRows]:
        return lambda table: self

    def map_reduce[T](self, function: Callable[[EncodedRows], T]) -> T:
        return function(self)

    def map_rows(self, transform: Callable[[EncodedRows], EncodedRows]) -> EncodedRows:
        return transform(self)


@dataclass(frozen=True)
class PartitionedRows:
    """A lazy `RowSource`. Each pass reads and encodes the partitions again."""

    table: AnyTable
    column_names: tuple[str, ...]
    encode: Callable[[Table], EncodedRows]
    row_count: int
    cached_sample: EncodedRows

    @property
    def is_lazy(self) -> bool:
        return True

    def sample_rows(self, size: int) -> EncodedRows:
        return self.cached_sample if size > _MAX_SUBSAMPLE_ROWS else self.cached_sample.sample_rows(size)

    def require_in_memory(self, error: GlmkitError) -> EncodedRows:
        raise error

    def get_encoder(self) -> Callable[[Table], EncodedRows]:
        return self.encode

    def map_reduce[T](self, function: Callable[[EncodedRows], T]) -> T:
        return self.table.map_reduce(partial(_encode_and_apply, self.encode, function), self.column_names)

    def map_rows(self, transform: Callable[[EncodedRows], EncodedRows]) -> PartitionedRows:
        encode = partial(_encode_and_apply, self.encode, transform)
        return replace(self, encode=encode, cached_sample=transform(self.cached_sample))


def _encode_and_apply[T](
    encode: Callable[[Table], EncodedRows], function: Callable[[EncodedRows], T], table: Table
) -> T:
    return function(encode(table))


def sample_stratified_indices(index: Array | None, row_count: int, size: int) -> Array:
    """One row from each of `size` equal strata, so that neither sorted nor periodic data bias the sample."""
    if row_count <= size:
        return np.arange(row_count) if index is None else index
    edges = np.arange(size + 1) * row_count // size
    sampled = edges[:-1] + (np.random.default_rng(0).random(size) * np.diff(edges)).astype(np.intp)
    return sampled if index is None else index[sampled]
