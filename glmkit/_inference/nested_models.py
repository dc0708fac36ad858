"""Whether two models describe the same observations, whether one is nested in the other, and the test between them."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg import block_diag, null_space

from glmkit._arrays import Array
from glmkit._data.blocks import reduce_blocks
from glmkit._data.rows import EncodedRows
from glmkit._data.tables import Table
from glmkit._formula.design import Design
from glmkit._inference.anova import compute_likelihood_ratio_test
from glmkit._inference.model_terms import has_smooths, is_mixed
from glmkit._inference.nested_random_terms import (
    build_boundary_test_row,
    count_variances,
    has_nested_random_terms,
)
from glmkit._inference.result_tables import JointTest, build_joint_test_row
from glmkit._inference.wald import compute_wald_test, requires_wald_tests
from glmkit._linalg.cholesky import Cholesky
from glmkit._linalg.matrices import compute_sandwich, get_random_projection, to_dense
from glmkit._linalg.model_matrix import GramParts, MatrixBlock, assemble_gram
from glmkit._model.fitted_model import FittedModel
from glmkit._model.model_with_data import ModelWithData
from glmkit._optimize.solution import Solution

type PairedFunction[T] = Callable[[MatrixBlock, MatrixBlock], T]  # of the same rows in the reduced and the full model

_SIGNATURE_TOLERANCE = 1e-12
_NESTING_TOLERANCE = 1e-14  # the share of a column's sum of squares that may lie outside the full model


def compute_observation_signature(model: ModelWithData) -> Array:
    """Checksums that are equal only if the same responses and weights are in the same order."""
    return model.problem.rows.map_reduce(_compute_checksums)


def _compute_checksums(rows: EncodedRows) -> Array:
    """The table's length, then random combinations of the row indices, the response, `weights` and `freq`."""
    indices, multipliers = rows.get_indices(), np.random.default_rng(rows.partition_index or 0).random(rows.row_count)
    columns = [
        np.ones(rows.row_count) if column is None else column[indices] for column in (rows.y, rows.weights, rows.freq)
    ]
    return np.array([rows.table_length, *(multipliers @ column for column in (indices, *columns))])


def has_same_observations(first: Array, second: Array) -> bool:
    # Indices are not comparable between tables of different lengths, as when one was filtered before fitting.
    has_same_indices = first[0] != second[0] or first[1] == second[1]
    return bool(has_same_indices and np.allclose(first[2:], second[2:], rtol=_SIGNATURE_TOLERANCE, atol=0))


def is_same_likelihood(first: FittedModel, second: FittedModel) -> bool:
    return first.family.likelihood_key == second.family.likelihood_key and first.uses_firth == second.uses_firth


def count_parameters(model: FittedModel) -> float:
    """The coefficients, with a smooth's effective number, and the variances and correlations of random effects."""
    return model.estimated_parameter_count - model.family.has_dispersion - model.family.nuisance_count


def compute_nested_test(
    reduced: ModelWithData, full: ModelWithData, dispersion_model: ModelWithData
) -> JointTest | None:
    """The test of `reduced` against `full`, or None if they are not nested."""
    df = count_parameters(full) - count_parameters(reduced)
    if df > 0 and (has_smooths(full) or has_smooths(reduced)):
        df = max(df, 1.0)  # on a small fraction of a degree of freedom, any difference would be significant
    if df <= 0 or not is_same_likelihood(reduced, full) or reduced.table.is_lazy != full.table.is_lazy:
        return None
    if reduced.family.predictor_parts != full.family.predictor_parts or not has_nested_random_terms(
        reduced.design, full.design
    ):
        return None
    uses_wald, embeddings = requires_wald_tests(full), {}
    for part in dict.fromkeys(full.family.predictor_parts):
        if (embedding := _find_embedding(reduced, full, part, uses_wald)) is None:
            return None
        embeddings[part] = embedding
    if dispersion_model.is_perfect_fit or (uses_wald and full.solution.separation is not None):
        return build_joint_test_row(np.nan, df, full.covariance.df)
    if is_mixed(full):
        chi_square = 2 * (full.loglik - reduced.loglik)
        if count_variances(full.design) > count_variances(reduced.design):
            return build_boundary_test_row(chi_square, df)
        return build_joint_test_row(chi_square, df, np.inf)
    if not uses_wald:
        return compute_likelihood_ratio_test(dispersion_model, reduced.statistics.loss - full.statistics.loss, df)
    return _compute_embedding_test(full, [embeddings[part] for part in full.family.predictor_parts])


def _compute_embedding_test(full: FittedModel, embeddings: list[Array]) -> JointTest:
    """The Wald test that each linear predictor is in the subspace that its embedding defines."""
    norms, layout = np.sqrt(full.solution.reparameterization.sums_of_squares), full.parameter_layout
    blocks = [
        null_space(embedding[:, :-1].T * norms[columns]).T * norms[columns]
        for embedding, columns in zip(embeddings, layout.column_slices)
    ]
    constraints = block_diag(*blocks)
    constants = constraints @ np.concatenate([embedding[:, -1] for embedding in embeddings])
    return compute_wald_test(full, np.pad(constraints, ((0, 0), (0, layout.auxiliary_count))), constants)


def _find_embedding(reduced: ModelWithData, full: ModelWithData, part: str, by_column: bool) -> Array | None:
    """The coefficients in `full` of the columns of `reduced`, then of the difference in offsets, for one part.

    None if any of those is outside the column space of `full`. Unless `by_column`, one random combination replaces
    the columns: almost surely, it is in that space only if they all are.
    """
    predictor = full.family.predictor_parts.index(part)
    columns, reparameterization = reduced.parameter_layout.column_slices[predictor], reduced.solution.reparameterization
    norms = np.sqrt(reparameterization.sums_of_squares[columns])
    combinations = np.eye(len(norms)) if by_column else get_random_projection(len(norms))[:, :1]
    probes = to_dense(reparameterization.coding[:, columns] @ (combinations / norms[:, None]))
    compute_targets = partial(_compute_targets, probes, part)
    coding = full.solution.reparameterization.coding[:, full.parameter_layout.column_slices[predictor]]
    gram_parts, cross_products, total_squares = _reduce_paired_blocks(
        reduced, full, partial(_sum_normal_equations, compute_targets)
    )
    cholesky = Cholesky(compute_sandwich(coding.T, assemble_gram(gram_parts, coding.shape[0])))
    embedding = np.column_stack([cholesky.solve(coding.T @ products) for products in cross_products])
    residual_squares = _reduce_paired_blocks(
        reduced, full, partial(_sum_squared_residuals, compute_targets, coding @ embedding)
    )
    return None if (residual_squares > _NESTING_TOLERANCE * total_squares).any() else embedding


def _compute_targets(probes: Array, part: str, reduced: MatrixBlock, full: MatrixBlock) -> Array:
    return np.vstack([reduced.multiply(probes), _get_offset(reduced, part) - _get_offset(full, part)])


def _get_offset(block: MatrixBlock, part: str) -> Array:
    offset = block.select_values(block.rows.get_offset(part))
    return np.zeros(block.row_count) if offset is None else offset


def _sum_normal_equations(
    compute_targets: PairedFunction[Array], reduced: MatrixBlock, full: MatrixBlock
) -> tuple[GramParts, Array, Array]:
    targets = compute_targets(reduced, full)
    return full.compute_gram(None), full.multiply_transposed(targets), (targets**2).sum(axis=1)


def _sum_squared_residuals(
    compute_targets: PairedFunction[Array], coefficients: Array, reduced: MatrixBlock, full: MatrixBlock
) -> Array:
    return ((compute_targets(reduced, full) - full.multiply(coefficients)) ** 2).sum(axis=1)


def _reduce_paired_blocks[T](reduced: ModelWithData, full: ModelWithData, function: PairedFunction[T]) -> T:
    reduce_rows = partial(_reduce_paired_rows, (reduced.solution, full.solution), full.block_size, function)
    if not full.table.is_lazy:
        result = reduce_rows([reduced.problem.rows.cached_sample, full.problem.rows.cached_sample])
    else:  # a row source encodes one design, and each partition needs both
        designs = (reduced.design, full.design)
        column_names = [name for design in designs for name in design.specification.columns]
        result = full.table.map_reduce(partial(_reduce_partition, designs, reduce_rows), column_names)
    assert result is not None
    return result


def _reduce_partition[T](designs: tuple[Design, ...], reduce_rows: Callable[[list[EncodedRows]], T], table: Table) -> T:
    return reduce_rows([design.encode_training_rows(table) for design in designs])


def _reduce_paired_rows[T](
    solutions: tuple[Solution, ...], block_size: int, function: PairedFunction[T], row_sets: list[EncodedRows]
) -> T | None:
    def process_block(row_slice: slice) -> T:
        reduced, full = (
            MatrixBlock(solution.layout, rows, row_slice, solution.reparameterization.residual_columns)
            for solution, rows in zip(solutions, row_sets)
        )
        return function(reduced, full)

    row_count, is_threaded = row_sets[0].row_count, row_sets[0].partition_index is None
    return reduce_blocks(process_block, row_count, block_size, is_threaded) if row_count else None
