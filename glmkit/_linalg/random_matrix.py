"""The model matrix of the random effects, held as level codes and the values of each factor's columns."""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from glmkit._arrays import Array
from glmkit._linalg.block_matrix import BlockMatrix, BlockPattern, LevelPairs, sum_by_code
from glmkit._linalg.model_matrix import MatrixBlock


def encode_level_pairs(first: Array, second: Array, second_count: int) -> tuple[Array, LevelPairs]:
    """A code for each pair of levels, and the distinct pairs."""
    codes, keys = pd.factorize(first * second_count + second)
    return codes, LevelPairs(*np.divmod(keys, second_count))


class RandomMatrix:
    """For each factor, `codes` has the level of each row, and `values` is columns × rows."""

    def __init__(self, codes: Sequence[Array], values: Sequence[Array], level_counts: Sequence[int]) -> None:
        self.codes = [factor_codes.astype(np.intp, copy=False) for factor_codes in codes]
        self.values, self.level_counts = values, level_counts

    @cached_property
    def _pairs(self) -> dict[tuple[int, int], tuple[Array, LevelPairs]]:
        factor_pairs = combinations(range(len(self.codes)), 2)
        return {(f, g): encode_level_pairs(self.codes[f], self.codes[g], self.level_counts[g]) for f, g in factor_pairs}

    @cached_property
    def pattern(self) -> BlockPattern:
        pairs = {factors: level_pairs for factors, (_, level_pairs) in self._pairs.items()}
        return BlockPattern(self.level_counts, [len(values) for values in self.values], pairs)

    def multiply(self, flat: Array) -> Array:
        """Z @ flat."""
        result = np.zeros(len(self.codes[0]))
        for effects, codes, values in zip(self.pattern.split_vector(flat), self.codes, self.values):
            if effects.shape[1] == 1:
                result += effects[:, 0] @ values
                continue
            for column_effects, column in zip(effects, values):
                result += column_effects.take(codes, mode="clip") * column
        return result

    def multiply_transposed(self, vectors: Array) -> Array:
        """Z.T @ vectors.T, for one vector or a matrix with one in each row."""
        rows, parts = np.atleast_2d(vectors), []
        for codes, values, count in zip(self.codes, self.values, self.level_counts):
            if count == 1:
                parts.append(values @ rows.T)
            else:
                parts += [sum_by_code(rows * column, codes, count).T for column in values]
        flat = np.concatenate(parts)
        return flat if vectors.ndim == 2 else flat[:, 0]

    def compute_cross(self, block: MatrixBlock, weights: Array) -> Array:
        """Z.T @ diag(weights) @ the expanded fixed-effects matrix of `block`."""
        cross = np.empty((self.pattern.dimension, block.column_count))
        cross[:, block.start :] = self.multiply_transposed(block.dense * weights)
        for start, cell_count, cells, cell_values in block.indicators:
            row_weights = weights if cell_values is None else weights * cell_values
            for target, codes, values in zip(self.pattern.split_vector(cross), self.codes, self.values):
                sums = sum_by_code(values * row_weights, codes * cell_count + cells, target.shape[1] * cell_count)
                target[..., start : start + cell_count] = sums.reshape(len(values), -1, cell_count)
        return cross

    def compute_gram(self, weights: Array) -> BlockMatrix:
        """Z.T @ diag(weights) @ Z."""
        stacks = {}
        for f, (codes, values, count) in enumerate(zip(self.codes, self.values, self.level_counts)):
            weighted = values * weights
            if count == 1:
                stacks[f, f] = (weighted @ values.T)[..., None]
            else:
                stacks[f, f] = stack = np.empty((len(values), len(values), count))
                for k, column in enumerate(weighted):
                    stack[k, k:] = stack[k:, k] = sum_by_code(values[k:] * column, codes, count)
            for g in range(f + 1, len(self.codes)):
                pair_codes, pairs = self._pairs[f, g]
                stacks[f, g] = np.array(
                    [sum_by_code(self.values[g] * column, pair_codes, len(pairs.first)) for column in weighted]
                )
        return BlockMatrix(self.pattern, stacks)

    def compute_quadratic_forms(self, matrix: BlockMatrix) -> Array:
        """The diagonal of Z @ matrix @ Z.T."""
        result = np.zeros(len(self.codes[0]))
        for (f, g), stack in matrix.stacks.items():
            left, right = self.values[f], self.values[g]
            if stack.shape[2] == 1:
                result += np.einsum("ai,ai->i", left, (stack[..., 0] * (1 if f == g else 2)) @ right)
                continue
            codes = self.codes[f] if f == g else self._pairs[f, g][0]
            for k, column in enumerate(left):
                for j in range(k if f == g else 0, len(right)):
                    entries = stack[k, j] if (f, k) == (g, j) else 2 * stack[k, j]
                    result += entries.take(codes, mode="clip") * column * right[j]
        return result
