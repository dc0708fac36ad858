"""The fitted random effects: their covariance, their conditional modes and the uncertainty of both."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import batched
from typing import NamedTuple

import numpy as np
from scipy import sparse

from glmkit._arrays import Array, Matrix
from glmkit._data.rows import NEW_GROUP
from glmkit._linalg.block_cholesky import BlockCholesky
from glmkit._linalg.block_matrix import BlockMatrix, BlockPattern
from glmkit._linalg.matrices import to_dense
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit._optimize.mixed.random_columns import RandomColumns, RandomTerm

_SOLVE_CHUNK_ENTRIES = 2_000_000
_CORRELATION_ROUNDING = 1e-12


class Linearization(NamedTuple):
    """An estimate for each row. Its variance is that of `gradient @ parameters`, plus `residual_variance`."""

    value: Array
    gradient: Array  # rows × working parameters
    residual_variance: Array  # given the working parameters


class TermEstimates(NamedTuple):
    """In the units of the term's own columns."""

    term: RandomTerm
    deviations: Array
    correlations: Array  # NaN beside a standard deviation of 0
    modes: Array  # columns × levels
    is_singular: bool  # whether a variance is 0, or some effects are perfectly correlated


@dataclass(frozen=True)
class RandomEffects:
    """All arrays are for the working columns of `columns`.

    The derivatives are in the working parameters, and then in independent, standardised sources of error that stand
    for the variance parameters given the working ones.
    """

    columns: RandomColumns
    term_roots: tuple[Array, ...]  # a square root of each term's covariance
    modes: Array  # a flat vector
    gram: BlockMatrix  # the information in the effects from the rows
    parameter_count: int  # of working parameters
    mode_derivatives: Array  # effects × sources
    covariance_derivatives: tuple[Array, ...]  # for each term, sources × columns × columns
    dispersion: float
    uses_reml: bool = False
    quadrature_points: int = 1

    @property
    def pattern(self) -> BlockPattern:
        return self.gram.pattern

    @property
    def variance_parameter_count(self) -> int:
        return sum(len(root) * (len(root) + 1) // 2 for root in self.term_roots)

    def _iterate_terms(self) -> Iterator[tuple[RandomTerm, Array, int, slice]]:
        """Each term with its root, its factor, and its columns among the factor's."""
        starts = [0] * len(self.columns.level_counts)
        for term, root in zip(self.columns.terms, self.term_roots):
            factor = term.design.group_index
            yield term, root, factor, slice(starts[factor], starts[factor] + len(root))
            starts[factor] += len(root)

    @cached_property
    def _cholesky(self) -> BlockCholesky:
        roots = [np.zeros((size, size)) for size in self.pattern.sizes]
        for _, root, factor, columns in self._iterate_terms():
            roots[factor][columns, columns] = root
        return BlockCholesky(self.gram, roots)

    @cached_property
    def _conditional_covariance(self) -> BlockMatrix:
        return self._cholesky.compute_selected_inverse().transform(self._cholesky.roots)

    def get_term_estimates(self) -> list[TermEstimates]:
        """One for each random term, in the formula's order."""
        modes, estimates = self.pattern.split_vector(self.modes), []
        for term, root, factor, columns in self._iterate_terms():
            own_root = term.whitening @ root
            deviations = np.linalg.norm(own_root, axis=1)
            with np.errstate(invalid="ignore"):
                correlations = own_root @ own_root.T / np.outer(deviations, deviations)
            correlations = np.where(
                np.abs(correlations) > 1 - _CORRELATION_ROUNDING, np.sign(correlations), correlations
            )
            is_singular = bool(np.linalg.matrix_rank(root) < len(root))
            estimates.append(
                TermEstimates(term, deviations, correlations, term.whitening @ modes[factor][columns], is_singular)
            )
        return estimates

    def compute_mode_errors(self) -> list[Array]:
        """For each term, the conditional standard deviations as columns × levels, given all parameters as in lme4."""
        errors = []
        for term, _, factor, columns in self._iterate_terms():
            stack = self._conditional_covariance.stacks[factor, factor][columns, columns]
            errors.append(np.sqrt(np.einsum("ka,abl,kb->kl", term.whitening, stack, term.whitening).clip(0)))
        return errors

    def draw_effects(self, rng: np.random.Generator) -> RandomEffects:
        """A copy whose modes are new effects from the fitted distribution."""
        effects = rng.standard_normal(len(self.modes))
        by_factor = self.pattern.split_vector(effects)
        for _, root, factor, columns in self._iterate_terms():
            by_factor[factor][columns] = root @ by_factor[factor][columns]
        return replace(self, modes=effects)

    def _read_block(self, block: MatrixBlock) -> list[tuple[Array, Array]]:
        """For each factor, the levels of the rows and their values, which are 0 if the level was not fitted."""
        pairs = []
        for codes, values in zip(block.rows.groups, self.columns.compute_values(block.rows, block.row_slice)):
            codes = codes[block.row_index].astype(np.intp)
            pairs.append((codes, values) if codes.min(initial=0) >= 0 else (codes.clip(0), values * (codes >= 0)))
        return pairs

    def compute_shift(self, block: MatrixBlock) -> Array:
        """What the modes add to the linear predictor of each row. An omitted or new group adds 0."""
        shift = np.zeros(block.row_count)
        for (codes, values), modes in zip(self._read_block(block), self.pattern.split_vector(self.modes)):
            shift += np.einsum("ki,ki->i", modes.take(codes, axis=1), values)
        return shift

    def build_matrix(self, block: MatrixBlock) -> Matrix:
        """The sparse rows × effects matrix whose product with `modes` is `compute_shift`."""
        pattern, factors = self.pattern, self._read_block(block)
        if not factors:
            return sparse.csr_array((block.row_count, pattern.dimension))
        indices = [
            pattern.slices[f].start + pattern.level_counts[f] * np.arange(len(values))[:, None] + codes
            for f, (codes, values) in enumerate(factors)
        ]
        values = np.concatenate([values for _, values in factors])
        entries = (values.T.ravel(), np.concatenate(indices).T.ravel(), np.arange(block.row_count + 1) * len(values))
        return sparse.csr_array(entries, shape=(block.row_count, pattern.dimension))

    def linearize_combinations(self, combinations: Matrix) -> Linearization:
        """`combinations @ modes`, for any dense or sparse matrix. `linearize_shift` is faster for rows of data."""
        if sparse.issparse(combinations):
            combinations = sparse.csr_array(combinations)
            covariance = self._conditional_covariance.assemble_diagonal()
            variances = ((combinations @ covariance) * combinations).sum(axis=1)
            remaining = np.flatnonzero(self._spans_blocks(combinations))
        else:
            variances, remaining = np.empty(len(combinations)), np.arange(len(combinations))
        for indices in batched(remaining, max(_SOLVE_CHUNK_ENTRIES // len(self.modes), 1), strict=False):
            chunk = to_dense(combinations[list(indices)]).T
            variances[list(indices)] = np.einsum("qi,qi->i", chunk, self._cholesky.solve_unscaled(chunk))
        return self._split_sources(combinations @ self.modes, combinations @ self.mode_derivatives, variances)

    def _spans_blocks(self, combinations: sparse.csr_array) -> Array:
        """Whether each row has effects of several levels that can be conditionally correlated."""
        pattern, row_count = self.pattern, combinations.shape[0]
        if len(pattern.sizes) == 1:
            return np.zeros(row_count, dtype=bool)
        levels = np.concatenate(
            [
                pattern.slices[f].start + np.tile(np.arange(pattern.level_counts[f]), pattern.sizes[f])
                for f in pattern.factors
            ]
        )
        rows, columns = combinations.nonzero()
        is_change = (np.diff(rows) == 0) & (np.diff(levels[columns]) != 0)
        return np.bincount(rows[1:][is_change], minlength=row_count) > 0

    def linearize_shift(self, block: MatrixBlock) -> Linearization:
        """`compute_shift` with its uncertainty, which leaves out the variance between groups for a new group."""
        matrix = self.build_matrix(block)
        return self._split_sources(
            matrix @ self.modes, matrix @ self.mode_derivatives, self.compute_conditional_variance(block)
        )

    def compute_conditional_variance(self, block: MatrixBlock) -> Array:
        """The variance of each row's shift, given all the parameters."""
        factors, variances = self._read_block(block), np.zeros(block.row_count)
        for f, (codes, values) in enumerate(factors):
            for g, (other_codes, other_values) in enumerate(factors[f:], f):
                rows = np.flatnonzero(values.any(axis=0) & other_values.any(axis=0))
                stack = self._get_covariance_stack(f, g, codes[rows], other_codes[rows])
                variances[rows] += (1 if f == g else 2) * np.einsum(
                    "ai,abi,bi->i", values[:, rows], stack, other_values[:, rows]
                )
        return variances.clip(0)

    def _get_covariance_stack(self, f: int, g: int, first: Array, second: Array) -> Array:
        """The conditional covariance of the effects of pairs of levels, including pairs that no fitted row has."""
        pattern = self.pattern
        if pattern.level_counts[f] < pattern.level_counts[g]:
            return self._get_covariance_stack(g, f, second, first).transpose(1, 0, 2)
        index = first if f == g else pattern.find_pairs(f, g, first, second)
        stack, size = self._conditional_covariance.get_stack(f, g).take(index, axis=2), pattern.sizes[g]
        absent = np.flatnonzero(index < 0)
        levels, chunk_size = np.unique(second[absent]), max(_SOLVE_CHUNK_ENTRIES // (size * len(self.modes)), 1)
        for start in range(0, len(levels), chunk_size):
            chunk = levels[start : start + chunk_size]
            units = np.zeros((len(self.modes), size, len(chunk)))
            pattern.split_vector(units)[g][:, chunk, :, np.arange(len(chunk))] = np.eye(size)
            solved = pattern.split_vector(self._cholesky.solve_unscaled(units))[f]
            rows = absent[np.isin(second[absent], chunk)]
            stack[..., rows] = solved[:, first[rows], :, np.searchsorted(chunk, second[rows])].transpose(1, 2, 0)
        return stack

    def linearize_marginal_variance(self, block: MatrixBlock, only_new_groups: bool = False) -> Linearization:
        """The variance that the random terms add to each row's linear predictor, or only those of its new groups."""
        term_values = []
        for term in self.columns.terms:
            values, groups = term.compute_values(block.rows, block.row_slice), block.rows.groups
            if only_new_groups:
                values = values * (groups[term.design.group_index][block.row_index] == NEW_GROUP if groups else 0)
            term_values.append(values)
        return self._split_sources(*self.differentiate_marginal_variance(term_values), 0.0)

    def differentiate_marginal_variance(self, term_values: Sequence[Array]) -> tuple[Array, Array]:
        """From each term's working columns × rows: the marginal variances, and their derivatives as rows × sources."""
        row_count = term_values[0].shape[1]
        variances, derivatives = np.zeros(row_count), np.zeros((row_count, self.mode_derivatives.shape[1]))
        for values, root, term_derivatives in zip(term_values, self.term_roots, self.covariance_derivatives):
            variances += np.square(root.T @ values).sum(axis=0)
            products = (values[:, None] * values).reshape(len(values) ** 2, row_count)
            derivatives += products.T @ term_derivatives.reshape(-1, len(products)).T
        return variances, derivatives

    def _split_sources(self, value: Array, derivatives: Array, variance: Array | float) -> Linearization:
        gradient, residual = derivatives[:, : self.parameter_count], derivatives[:, self.parameter_count :]
        return Linearization(value, gradient, np.maximum(variance, 0) + np.square(residual).sum(axis=1))
