"""Factorises I + Λ′AΛ for a BlockMatrix A: nested factors are eliminated in closed form, and the rest is dense."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import lapack

from glmkit._arrays import Array, Matrix
from glmkit._data.blocks import map_blocks
from glmkit._linalg.block_matrix import BlockMatrix, SubmatrixAssembler, multiply_stacks, sum_by_code
from glmkit._linalg.products import choose_chunk_rows, multiply_to_dense


def invert_stack(stack: Array) -> tuple[Array, float]:
    """The inverse of each symmetric block, and the sum of their log determinants: NaN unless all are definite."""
    inverse, log_determinant = stack.copy(), 0.0
    for k in range(len(stack)):  # the sweep operator
        pivots = inverse[k, k].copy()
        log_determinant += np.log(pivots).sum()
        multipliers = inverse[k] / pivots
        inverse -= inverse[k][:, None] * multipliers
        inverse[k] = inverse[:, k] = multipliers
        inverse[k, k] = -1 / pivots
    return -inverse, log_determinant


class BlockCholesky:
    """`roots` has the Λ of each factor. `log_determinant` is NaN if the matrix is not positive definite."""

    def __init__(self, gram: BlockMatrix, roots: Sequence[Array]) -> None:
        self.pattern, self.roots = gram.pattern, roots
        self._chain, self._rest = self.pattern.elimination_order
        self._rest_slices = [self.pattern.slices[f] for f in self._rest]
        matrix = gram.transform([root.T for root in roots])
        for f in self.pattern.factors:
            matrix.stacks[f, f] += np.eye(self.pattern.sizes[f])[..., None]
        self.log_determinant = 0.0
        self._pivot_inverses: dict[int, Array] = {}
        self._multipliers: dict[tuple[int, int], Array] = {}
        self._chain_matrices: dict[tuple[int, int], Matrix] = {}  # the multipliers, assembled
        self._rest_matrices: dict[int, Matrix] = {}
        schur = matrix.assemble(self._rest, self._rest, dense=True) if self._rest else np.zeros((0, 0))
        for position, factor in enumerate(self._chain):
            self._eliminate(matrix, schur, factor, self._chain[position + 1 :])
        if self._rest:
            self._dense_factor, failed = lapack.dpotrf(schur.T, overwrite_a=True)
            self.log_determinant += np.nan if failed else 2 * np.log(self._dense_factor.diagonal()).sum()

    def _eliminate(self, matrix: BlockMatrix, schur: Array, f: int, ancestors: list[int]) -> None:
        pattern, multipliers = self.pattern, self._multipliers
        self._pivot_inverses[f], log_determinant = invert_stack(matrix.get_stack(f, f))
        self.log_determinant += log_determinant
        for g in (*ancestors, *self._rest):
            pivot_inverses = self._pivot_inverses[f].take(pattern.get_pairs(f, g).first, axis=2)
            multipliers[f, g] = multiply_stacks(pivot_inverses, matrix.get_stack(f, g))
        for position, g in enumerate(ancestors):
            self._chain_matrices[f, g] = pattern.get_assembler([f], [g]).assemble([multipliers[f, g]])
            for h in (*ancestors[position:], *self._rest):
                nesting_index, parent_index = pattern.get_parent_pairs(f, g, h)
                update = multiply_stacks(matrix.get_stack(g, f).take(nesting_index, axis=2), multipliers[f, h])
                target = matrix.get_stack(g, h)
                target -= sum_by_code(update, parent_index, target.shape[2])
        if self._rest:
            assembler = pattern.get_assembler([f], self._rest)
            self._rest_matrices[f] = assembler.assemble([multipliers[f, g] for g in self._rest])
            schur -= multiply_to_dense(matrix.assemble([f], self._rest).T, self._rest_matrices[f])

    def solve(self, flat: Array) -> Array:
        slices, solution = self.pattern.slices, flat.reshape(len(flat), -1).copy()
        for (f, g), multipliers in self._chain_matrices.items():
            solution[slices[g]] -= multipliers.T @ solution[slices[f]]
        if self._rest:
            rest = np.concatenate([solution[rows] for rows in self._rest_slices])
            for f, multipliers in self._rest_matrices.items():
                rest -= multipliers.T @ solution[slices[f]]
            rest, start = lapack.dpotrs(self._dense_factor, rest)[0], 0
            for rows in self._rest_slices:
                solution[rows], start = rest[start : start + rows.stop - rows.start], start + rows.stop - rows.start
        by_factor = self.pattern.split_vector(solution)
        for position, f in reversed(list(enumerate(self._chain))):
            by_factor[f][:] = np.einsum("abl,blc->alc", self._pivot_inverses[f], by_factor[f])
            for g in self._chain[position + 1 :]:
                solution[slices[f]] -= self._chain_matrices[f, g] @ solution[slices[g]]
            if self._rest:
                solution[slices[f]] -= self._rest_matrices[f] @ rest
        return solution.reshape(flat.shape)

    def solve_unscaled(self, flat: Array) -> Array:
        """Λ (I + Λ′AΛ)⁻¹ Λ′ @ flat, which is (Σ⁻¹ + A)⁻¹ @ flat even where Σ = ΛΛ′ is singular."""
        scaled = self.pattern.transform_vector([root.T for root in self.roots], flat)
        return self.pattern.transform_vector(self.roots, self.solve(scaled))

    def compute_selected_inverse(self) -> BlockMatrix:
        """The blocks of the inverse that are in the pattern, by Takahashi's recurrence."""
        pattern = self.pattern
        shapes = {
            (f, g): (pattern.sizes[f], pattern.sizes[g], len(pattern.get_pairs(f, g).first))
            for f in pattern.factors
            for g in pattern.factors[f:]
        }
        inverse = BlockMatrix(pattern, {pair: np.zeros(shape) for pair, shape in shapes.items()})
        if self._rest:
            upper = lapack.dpotri(self._dense_factor)[0]
            dense_inverse = upper + upper.T
            np.fill_diagonal(dense_inverse, upper.diagonal())
            dense_inverse = np.ascontiguousarray(dense_inverse.T if dense_inverse.flags.f_contiguous else dense_inverse)
            assembler = pattern.get_assembler(self._rest, self._rest)
            for pair, stack in assembler.split_entries(dense_inverse.take(assembler.flat_index)):
                inverse.get_stack(*pair)[:] = stack
        for position, f in reversed(list(enumerate(self._chain))):
            if self._rest:
                assembler = pattern.get_assembler([f], self._rest)
                for pair, stack in assembler.split_entries(
                    _sample_product(self._rest_matrices[f], dense_inverse, assembler)
                ):
                    inverse.get_stack(*pair)[:] = -stack
            self._substitute_ancestors(inverse, f, self._chain[position + 1 :])
            diagonal = inverse.get_stack(f, f)
            diagonal += self._pivot_inverses[f]
            for g in (*self._chain[position + 1 :], *self._rest):
                products = multiply_stacks(self._multipliers[f, g], inverse.get_stack(g, f))
                diagonal -= sum_by_code(products, pattern.get_pairs(f, g).first, pattern.level_counts[f])
        return inverse

    def _substitute_ancestors(self, inverse: BlockMatrix, f: int, ancestors: list[int]) -> None:
        """Add to the blocks in the rows of factor f the terms that involve a factor in which it is nested."""
        for position, g in enumerate(ancestors):
            for h in (*ancestors[position:], *self._rest):
                nesting_index, parent_index = self.pattern.get_parent_pairs(f, g, h)
                known = inverse.get_stack(g, h).take(parent_index, axis=2)
                target = inverse.get_stack(f, h)
                target -= multiply_stacks(self._multipliers[f, g].take(nesting_index, axis=2), known)
                if h != g:
                    target = inverse.get_stack(f, g)
                    products = multiply_stacks(self._multipliers[f, h], known.transpose(1, 0, 2))
                    target -= sum_by_code(products, nesting_index, target.shape[2])


def _sample_product(left: Matrix, right: Array, assembler: SubmatrixAssembler) -> Array:
    """The entries of left @ right at the assembler's indices, without holding the whole product if it is large."""
    if assembler.prefers_dense:
        return (left @ right).take(assembler.flat_index)
    assert not isinstance(left, np.ndarray)  # the assembler is sparse unless it prefers dense
    entries, width, row_starts = np.empty(len(assembler.rows)), right.shape[1], left.indptr

    def store_chunk(rows: slice) -> None:
        chunk = assembler.row_order[row_starts[rows.start] : row_starts[rows.stop]]
        entries[chunk] = (left[rows] @ right).take(assembler.flat_index[chunk] - rows.start * width)

    for _ in map_blocks(store_chunk, left.shape[0], choose_chunk_rows(width)):
        pass
    return entries
