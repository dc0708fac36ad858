"""Symmetric matrices of small dense blocks, one for each pair of factor levels that occur together.

Factor f has `level_counts[f]` levels and `sizes[f]` columns per level. A stack of blocks has the shape
rows × columns × pairs. A flat vector lists each factor in turn, as columns × levels.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from glmkit._arrays import Array, Matrix
from glmkit._linalg.products import MAX_SPARSE_PRODUCT_DENSITY

_MAX_DENSE_ENTRIES = 20_000_000
_SMALL_MATRIX_ENTRIES = 20_000


class LevelPairs(NamedTuple):
    first: Array
    second: Array


def sum_by_code(values: Array, codes: Array, count: int) -> Array:
    """Sum the last axis of `values` within each code."""
    rows = values.reshape(-1, values.shape[-1])
    sums = rows.sum(axis=1) if count == 1 else np.array([np.bincount(codes, row, count) for row in rows])
    return sums.reshape(*values.shape[:-1], count)


def multiply_stacks(left: Array, right: Array) -> Array:
    return np.einsum("abl,bcl->acl", left, right)


class SubmatrixAssembler:
    """Builds the matrix of some factors' rows and columns from their stacks, reusing the index arrays."""

    def __init__(self, pattern: BlockPattern, row_factors: Sequence[int], column_factors: Sequence[int]) -> None:
        self.factor_pairs = [(f, g) for f in row_factors for g in column_factors]
        row_starts, column_starts = (
            list(accumulate((pattern.get_dimension(f) for f in factors), initial=0))
            for factors in (row_factors, column_factors)
        )
        self.shape = row_starts[-1], column_starts[-1]
        self._stack_shapes, rows, columns = [], [], []
        for f, row_start in zip(row_factors, row_starts):
            for g, column_start in zip(column_factors, column_starts):
                first, second = pattern.get_pairs(f, g)
                shape = (pattern.sizes[f], pattern.sizes[g], len(first))
                row_index = row_start + np.arange(shape[0])[:, None, None] * pattern.level_counts[f] + first
                column_index = column_start + np.arange(shape[1])[:, None] * pattern.level_counts[g] + second
                rows.append(np.broadcast_to(row_index, shape).ravel())
                columns.append(np.broadcast_to(column_index, shape).ravel())
                self._stack_shapes.append(shape)
        self.rows, self.columns = np.concatenate(rows), np.concatenate(columns)
        size = self.shape[0] * self.shape[1]
        is_full = len(self.rows) > MAX_SPARSE_PRODUCT_DENSITY * size and size < _MAX_DENSE_ENTRIES
        self.prefers_dense = is_full or size < _SMALL_MATRIX_ENTRIES

    @cached_property
    def row_order(self) -> Array:
        return np.argsort(self.rows, kind="stable")

    @cached_property
    def _sparse_structure(self) -> tuple[Array, Array]:
        row_ends = np.append(0, np.bincount(self.rows, minlength=self.shape[0]).cumsum())
        return self.columns[self.row_order].astype(np.int32), row_ends.astype(np.int32)

    @cached_property
    def flat_index(self) -> Array:
        return self.rows * self.shape[1] + self.columns

    def assemble(self, stacks: Sequence[Array], dense: bool = False) -> Matrix:
        values = np.concatenate([stack.ravel() for stack in stacks])
        if not (dense or self.prefers_dense):
            return sparse.csr_array((values[self.row_order], *self._sparse_structure), shape=self.shape)
        matrix = np.zeros(self.shape)
        matrix.ravel()[self.flat_index] = values
        return matrix

    def split_entries(self, values: Array) -> Iterator[tuple[tuple[int, int], Array]]:
        """Each pair of factors with its stack, from a value for each of `rows` and `columns`."""
        ends = np.cumsum([np.prod(shape) for shape in self._stack_shapes])
        for pair, shape, part in zip(self.factor_pairs, self._stack_shapes, np.split(values, ends[:-1])):
            yield pair, part.reshape(shape)


class BlockPattern:
    """Which pairs of levels have a block. `pairs` has an entry for each pair of factors f < g."""

    def __init__(
        self, level_counts: Sequence[int], sizes: Sequence[int], pairs: dict[tuple[int, int], LevelPairs]
    ) -> None:
        self.level_counts, self.sizes, self.pairs = tuple(level_counts), tuple(sizes), pairs
        self.factors = range(len(self.sizes))
        ends = list(accumulate(map(self.get_dimension, self.factors), initial=0))
        self.slices, self.dimension = [slice(start, stop) for start, stop in pairwise(ends)], ends[-1]
        self._assemblers: dict[tuple[tuple[int, ...], ...], SubmatrixAssembler] = {}
        self._pair_maps: dict[tuple[int, int, int], tuple[Array, Array]] = {}

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return BlockPattern, (self.level_counts, self.sizes, self.pairs)  # without the cached indices

    def get_dimension(self, factor: int) -> int:
        return self.level_counts[factor] * self.sizes[factor]

    def get_pairs(self, f: int, g: int) -> LevelPairs:
        if f == g:
            return LevelPairs(*[np.arange(self.level_counts[f])] * 2)
        return self.pairs[f, g] if f < g else LevelPairs(*reversed(self.pairs[g, f]))

    def find_pairs(self, f: int, g: int, first: Array, second: Array) -> Array:
        """The index of each given pair of levels among the blocks, or -1."""
        known, count = self.get_pairs(f, g), self.level_counts[g]
        return pd.Index(known.first * count + known.second).get_indexer(first * count + second)

    def get_assembler(self, row_factors: Sequence[int], column_factors: Sequence[int]) -> SubmatrixAssembler:
        key = (tuple(row_factors), tuple(column_factors))
        if key not in self._assemblers:
            self._assemblers[key] = SubmatrixAssembler(self, *key)
        return self._assemblers[key]

    def get_parent_pairs(self, child: int, parent: int, other: int) -> tuple[Array, Array]:
        """For each block of (child, other), the indices of its blocks of (child, parent) and (parent, other)."""
        if (child, parent, other) not in self._pair_maps:
            nesting, crossing = self.get_pairs(child, parent), self.get_pairs(child, other)
            pair_of_level = np.zeros(self.level_counts[child], dtype=np.intp)
            pair_of_level[nesting.first] = np.arange(len(nesting.first))
            nesting_index = pair_of_level[crossing.first]
            parent_index = self.find_pairs(parent, other, nesting.second[nesting_index], crossing.second)
            self._pair_maps[child, parent, other] = nesting_index, parent_index
        return self._pair_maps[child, parent, other]

    @cached_property
    def elimination_order(self) -> tuple[list[int], list[int]]:
        """The largest chain of factors in which each is nested in the next, and the remaining factors."""
        candidates = sorted((f for f in self.factors if self.level_counts[f] > 1), key=lambda f: -self.level_counts[f])
        best: list[int] = []
        for position, first in enumerate(candidates):
            chain = [first]
            for factor in candidates[position + 1 :]:
                if np.bincount(self.get_pairs(chain[-1], factor).first).max() == 1:
                    chain.append(factor)
            best = max(best, chain, key=lambda factors: sum(map(self.get_dimension, factors)))
        return best, [f for f in self.factors if f not in best]

    def split_vector(self, flat: Array) -> list[Array]:
        """A view for each factor, as columns × levels (× the trailing axis of `flat`)."""
        return [
            flat[self.slices[f]].reshape(self.sizes[f], self.level_counts[f], *flat.shape[1:]) for f in self.factors
        ]

    def transform_vector(self, matrices: Sequence[Array], flat: Array) -> Array:
        """Multiply the entries of every level by the matrix of its factor."""
        result = np.empty(flat.shape)
        for matrix, rows in zip(matrices, self.slices):
            np.dot(matrix, flat[rows].reshape(len(matrix), -1), out=result[rows].reshape(len(matrix), -1))
        return result


@dataclass(frozen=True)
class BlockMatrix:
    pattern: BlockPattern
    stacks: dict[tuple[int, int], Array]  # for each pair of factors f ≤ g

    def get_stack(self, f: int, g: int) -> Array:
        """A writable view."""
        return self.stacks[f, g] if f <= g else self.stacks[g, f].transpose(1, 0, 2)

    def assemble(self, row_factors: Sequence[int], column_factors: Sequence[int], dense: bool = False) -> Matrix:
        assembler = self.pattern.get_assembler(row_factors, column_factors)
        return assembler.assemble([self.get_stack(*pair) for pair in assembler.factor_pairs], dense)

    def assemble_diagonal(self) -> sparse.csr_array:
        """The sparse matrix of the blocks that pair each level with itself."""
        return sparse.block_diag([sparse.csr_array(self.assemble([f], [f])) for f in self.pattern.factors], "csr")

    @cached_property
    def _assembled(self) -> Matrix:
        return self.assemble(self.pattern.factors, self.pattern.factors)

    def multiply(self, flat: Array) -> Array:
        return self._assembled @ flat

    def scale(self, multiplier: float) -> BlockMatrix:
        return BlockMatrix(self.pattern, {pair: stack * multiplier for pair, stack in self.stacks.items()})

    def transform(self, matrices: Sequence[Array]) -> BlockMatrix:
        """R @ self @ R.T, where R applies each factor's matrix to each of its levels."""
        stacks = {}
        for (f, g), stack in self.stacks.items():
            left = (matrices[f] @ stack.reshape(len(stack), -1)).reshape(stack.shape)
            stacks[f, g] = (left[..., 0] @ matrices[g].T)[..., None] if stack.shape[2] == 1 else matrices[g] @ left
        return BlockMatrix(self.pattern, stacks)
