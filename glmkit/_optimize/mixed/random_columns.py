"""The columns of the random terms, orthonormalised so that the fit does not depend on a slope's units or origin."""

from dataclasses import dataclass

import numpy as np

from glmkit._arrays import Array, validate_dense_size
from glmkit._data.rows import EncodedRows
from glmkit._formula.random_design import RandomDesign
from glmkit._linalg.matrices import to_dense
from glmkit._linalg.matrix_layout import MatrixLayout, build_matrix_layout
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit._linalg.random_matrix import RandomMatrix
from glmkit._optimize.mixed.covariance_structure import CovarianceBlock, UnstructuredCovariance
from glmkit._optimize.problem import Problem
from glmkit.exceptions import DataError

MAX_COLUMNS_PER_LEVEL = 30
_SAMPLE_SIZE = 20_000
_DEPENDENCE_TOLERANCE = 1e-11


@dataclass(frozen=True)
class RandomTerm:
    design: RandomDesign
    layout: MatrixLayout
    whitening: Array  # maps the effects of the working columns to those of the term's own columns

    def compute_values(self, rows: EncodedRows, row_slice: slice) -> Array:
        """The working columns × rows."""
        return MatrixBlock(self.layout, rows, row_slice).multiply(self.layout.coding @ self.whitening)


@dataclass(frozen=True)
class RandomColumns:
    terms: tuple[RandomTerm, ...]
    level_counts: tuple[int, ...]  # of each grouping factor
    effect_scale: float  # the change in a typical row's linear predictor for a working effect of 1

    @classmethod
    def from_problem(cls, problem: Problem, effect_scale: float) -> RandomColumns:
        sample, terms = problem.rows.sample_rows(_SAMPLE_SIZE), []
        for design in problem.random_designs:
            if len(design.column_names) > MAX_COLUMNS_PER_LEVEL:
                raise DataError(
                    f"{design.name} has {len(design.column_names):,} correlated effects for each level, and the limit "
                    f"is {MAX_COLUMNS_PER_LEVEL}. For a factor f, write (1 | g) + (1 | g:f) in place of (f | g)."
                )
            layout = build_matrix_layout(design.subterms, sample.sample_rows(1), 1, centred=False)
            values = MatrixBlock(layout, sample, slice(0, sample.row_count)).multiply(to_dense(layout.coding))
            terms.append(RandomTerm(design, layout, effect_scale * _compute_whitening(values)))
        columns = cls(tuple(terms), problem.group_level_counts, effect_scale)
        effect_count = sum(len(term.whitening) * columns.level_counts[term.design.group_index] for term in terms)
        validate_dense_size(
            "The products of random and fixed effects", effect_count, problem.layout.expanded_column_count
        )
        return columns

    def get_covariance_blocks(self) -> list[tuple[int, CovarianceBlock]]:
        return [(term.design.group_index, UnstructuredCovariance(len(term.whitening))) for term in self.terms]

    def compute_values(self, rows: EncodedRows, row_slice: slice) -> list[Array]:
        """For each grouping factor, the working columns of its terms × rows."""
        by_factor: list[list[Array]] = [[] for _ in self.level_counts]
        for term in self.terms:
            by_factor[term.design.group_index].append(term.compute_values(rows, row_slice))
        return [np.concatenate(values) if len(values) > 1 else values[0] for values in by_factor]

    def build_matrix(self, rows: EncodedRows, row_slice: slice) -> RandomMatrix:
        row_index = row_slice if rows.index is None else rows.index[row_slice]
        codes = [factor_codes[row_index] for factor_codes in rows.groups]
        return RandomMatrix(codes, self.compute_values(rows, row_slice), self.level_counts)


def _compute_whitening(values: Array) -> Array:
    """T, such that T.T @ values has orthogonal rows with a mean square of 1. A dependent row is only scaled."""
    whitening, whitened = np.eye(len(values)), values.copy()
    for k, column in enumerate(values):
        scale = np.sqrt(np.mean(column**2))
        projections = whitened[:k] @ column / len(column)
        residual = column - projections @ whitened[:k]
        residual_scale = np.sqrt(np.mean(residual**2))
        if residual_scale > _DEPENDENCE_TOLERANCE * scale:
            whitening[:, k] = (whitening[:, k] - whitening[:, :k] @ projections) / residual_scale
            whitened[k] = residual / residual_scale
        else:
            whitening[k, k], whitened[k] = 1 / (scale or 1.0), 0
    return whitening
