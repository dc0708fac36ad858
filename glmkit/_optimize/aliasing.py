"""Finds a Reparameterization: drops aliased columns, and reorthogonalises nearly dependent ones.

A Gram matrix squares the condition number, so it cannot resolve a column that earlier columns almost determine.
Such a column is replaced by its residual, computed row by row, and the Gram matrix is computed again. That is as
accurate as a QR factorisation, and leaves factors as integer codes.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from glmkit._arrays import Array, Matrix
from glmkit._data.rows import EncodedRows
from glmkit._linalg.cholesky import Cholesky
from glmkit._linalg.matrices import build_identity, compute_sandwich, stack_blocks, to_dense
from glmkit._linalg.matrix_layout import MatrixLayout
from glmkit._linalg.model_matrix import GramParts, MatrixBlock, assemble_gram
from glmkit._linalg.rank import find_dependent_columns
from glmkit._messages import build_magnitude_error
from glmkit._optimize.parameter_layout import ParameterLayout
from glmkit._optimize.problem import Problem, Reparameterization

MIN_RELATIVE_PIVOT = 1e-5  # the least fraction of a column's sum of squares that earlier columns may leave
_ALIASING_TOLERANCE = 1e-11  # a residual this small, relative to its column, is zero
_ROUNDING_TOLERANCE = 4 * np.finfo(float).eps  # as is one this small relative to the uncentred values
_MAX_SUM_OF_SQUARES, _MIN_COLUMN_SCALE = 1e290, 1e-140
_SUBSAMPLE_ROWS, _SUBSAMPLE_ROWS_PER_COLUMN = 1_000, 5


def find_reparameterization(problem: Problem, sample: EncodedRows | None = None) -> tuple[Reparameterization, Matrix]:
    """The working columns and their Gram matrix. If `sample` has full rank, the other rows are not read."""
    layout = problem.layout
    size, parts = len(layout.column_scales), layout.column_parts
    samples = [] if sample is None else [sample]
    if sample is not None and len(layout.groups) == 1:  # with no factor, no level can be absent from fewer rows
        samples.insert(0, sample.sample_rows(_SUBSAMPLE_ROWS + _SUBSAMPLE_ROWS_PER_COLUMN * size))
    for candidate in [*(replace(problem, rows=rows) for rows in samples), problem]:
        row_ratio = problem.rows.row_count / candidate.rows.row_count
        gram = _compute_gram(candidate, layout.coding, None, parts) * row_ratio
        squares = gram.diagonal()
        uncentered_norms = np.sqrt(squares + squares / layout.column_scales**2 * layout.column_centers**2)
        validate_magnitudes(layout, squares)
        has_full_rank = (squares > (_ROUNDING_TOLERANCE * uncentered_norms) ** 2).all()
        if has_full_rank and Cholesky(gram).min_relative_pivot > MIN_RELATIVE_PIVOT:
            identity = Reparameterization(
                centered_to_working=build_identity(size),
                coding=layout.coding,
                residual_columns=None,
                aliased=np.zeros(size, dtype=bool),
                null_space=np.zeros((size, 0)),
                sums_of_squares=squares,
                column_scales=layout.column_scales,
                parameter_layout=ParameterLayout.from_column_parts(parts.tolist(), problem.family),
            )
            return identity, gram
    return _reorthogonalize_columns(
        problem, to_dense(gram), np.maximum(uncentered_norms, np.abs(layout.column_centers))
    )


def _reorthogonalize_columns(
    problem: Problem, gram: Array, uncentered_norms: Array
) -> tuple[Reparameterization, Array]:
    layout = problem.layout
    size, norms, parts = len(gram), np.sqrt(gram.diagonal()), layout.column_parts
    residuals: dict[int, Array] = {}  # for each replaced column, the combination of columns that replaces it
    null_vectors: dict[int, Array] = {}
    kept = np.arange(size)
    while True:
        centered_to_working, coding, residual_columns = build_working_columns(layout, kept, residuals)
        if residuals:
            gram = to_dense(_compute_gram(problem, coding, residual_columns, parts[kept]))
        thresholds = np.maximum(
            _ALIASING_TOLERANCE * norms[kept], _ROUNDING_TOLERANCE * (uncentered_norms @ abs(centered_to_working))
        )
        is_zero = np.sqrt(gram.diagonal()) <= thresholds
        null_vectors.update(zip(kept[is_zero], to_dense(centered_to_working[:, np.flatnonzero(is_zero)]).T))
        gram, kept, centered_to_working = (
            gram[~is_zero][:, ~is_zero],
            kept[~is_zero],
            centered_to_working[:, np.flatnonzero(~is_zero)],
        )
        residuals = {index: column for index, column in residuals.items() if index not in null_vectors}
        is_dependent, combinations = find_dependent_columns(gram, MIN_RELATIVE_PIVOT * gram.diagonal())
        if not is_dependent.any():
            break
        residuals.update(zip(kept[is_dependent], (centered_to_working @ combinations).T))

    centered_to_working, coding, residual_columns = build_working_columns(layout, kept, residuals)
    residual_scales = np.sqrt(gram.diagonal() / problem.rows.row_count)
    reparameterization = Reparameterization(
        centered_to_working=centered_to_working,
        coding=coding,
        residual_columns=residual_columns,
        aliased=~np.isin(np.arange(size), kept),
        null_space=np.array([null_vectors[index] for index in sorted(null_vectors)]).reshape(len(null_vectors), size).T,
        sums_of_squares=gram.diagonal(),
        column_scales=np.where(np.isin(kept, list(residuals)), residual_scales, layout.column_scales[kept]),
        parameter_layout=ParameterLayout.from_column_parts(parts[kept].tolist(), problem.family),
    )
    return reparameterization, gram


def build_working_columns(
    layout: MatrixLayout, kept: Array, residuals: dict[int, Array]
) -> tuple[Matrix, Matrix, Array | None]:
    """The `centered_to_working`, `coding` and `residual_columns` fields of a Reparameterization."""
    coding = layout.coding
    expanded_count, size = coding.shape
    if not residuals:
        return build_identity(size)[:, kept], coding[:, kept], None
    replacements, count = np.column_stack(list(residuals.values())), len(residuals)
    replacement_indices = {column: size + k for k, column in enumerate(residuals)}
    selected = [replacement_indices.get(column, column) for column in kept]
    extended = stack_blocks([[coding, np.zeros((expanded_count, count))], [np.zeros((count, size)), np.eye(count)]])
    return (
        stack_blocks([[build_identity(size), replacements]])[:, selected],
        extended[:, selected],
        coding @ replacements,
    )


def _compute_gram(problem: Problem, coding: Matrix, residual_columns: Array | None, column_parts: Array) -> Matrix:
    """With zeros between parts of the model, since columns of different linear predictors cannot alias."""
    gram = compute_sandwich(
        coding.T, assemble_gram(problem.reduce_blocks(_sum_unweighted_gram, residual_columns), coding.shape[0])
    )
    if len(set(problem.family.predictor_parts)) == 1:
        return gram
    masked = gram * (column_parts[:, None] == column_parts)
    return masked if isinstance(masked, np.ndarray) else sparse.csc_array(masked)


def _sum_unweighted_gram(block: MatrixBlock) -> GramParts:
    return block.compute_gram(None)


def validate_magnitudes(layout: MatrixLayout, squares: Array) -> None:
    is_extreme = ~(squares < _MAX_SUM_OF_SQUARES) | ~(layout.column_scales > _MIN_COLUMN_SCALE)
    if is_extreme.any():
        raise build_magnitude_error(layout.column_names[np.flatnonzero(is_extreme)[0]])
