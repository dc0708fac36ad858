"""Rejects a random term whose effects are all linear combinations of the fixed effects."""

from functools import partial

import numpy as np
from scipy import linalg

from glmkit._arrays import Array, Matrix
from glmkit._formula.random_design import RandomDesign
from glmkit._linalg.matrices import compute_sandwich, get_random_projection, to_dense
from glmkit._linalg.model_matrix import GramParts, MatrixBlock, assemble_gram
from glmkit._optimize.mixed.random_columns import RandomColumns, RandomTerm
from glmkit._optimize.problem import Problem
from glmkit._optimize.solution import Solution
from glmkit.exceptions import DataError

_RESIDUAL_TOLERANCE = 1e-10  # relative, for a sum of squares


def validate_unconfounded(problem: Problem, start: Solution, fixed_indices: Array | None = None) -> None:
    """`fixed_indices` are those of the unpenalized working columns of the mean, which by default are all of them."""
    if fixed_indices is None:
        fixed_indices = np.arange(start.reparameterization.parameter_layout.predictor_slices[0].stop)
    max_rank = len(fixed_indices) + problem.family.is_categorical

    def is_candidate(design: RandomDesign) -> bool:
        return problem.group_level_counts[design.group_index] <= max_rank

    if not any(map(is_candidate, problem.random_designs)):
        return
    coding = start.reparameterization.coding[:, fixed_indices]
    for term in RandomColumns.from_problem(problem, 1.0).terms:
        if is_candidate(term.design) and _is_in_span(problem, start, coding, term):
            raise DataError(
                f"{term.design.name} is not identified: the fixed effects can reproduce any of its effects, as when "
                "its grouping factor is also a fixed factor. Remove the fixed factor, or this term. For b nested in a "
                "fixed factor a, write (1 | a:b) in place of (1 | a / b)."
            )


def _is_in_span(problem: Problem, start: Solution, coding: Matrix, term: RandomTerm) -> bool:
    """Regresses one random combination of the term's columns: almost surely, it is in the span only if they all are."""
    shape = (len(term.whitening), problem.group_level_counts[term.design.group_index])
    effects = get_random_projection(shape[0] * shape[1])[:, 0].reshape(shape)
    gram_parts, cross, products = problem.reduce_blocks(
        partial(_sum_products, term, effects), start.reparameterization.residual_columns
    )
    gram = to_dense(compute_sandwich(coding.T, assemble_gram(gram_parts, coding.shape[0])))
    scales = np.sqrt(gram.diagonal())
    cross = (coding.T @ cross.T) / scales[:, None]
    residual = products - cross.T @ linalg.pinvh(gram / np.outer(scales, scales)) @ cross
    squares = residual[0, 0]
    if problem.family.is_categorical and residual[1, 1] > _RESIDUAL_TOLERANCE * products[1, 1]:
        squares -= residual[0, 1] ** 2 / residual[1, 1]  # the cuts act as an intercept
    return bool(squares < _RESIDUAL_TOLERANCE * products[0, 0])


def _sum_products(term: RandomTerm, effects: Array, block: MatrixBlock) -> tuple[GramParts, Array, Array]:
    """The products of the fixed columns, the combination with `effects`, and a constant."""
    codes = block.rows.groups[term.design.group_index][block.row_index]
    combination = (term.compute_values(block.rows, block.row_slice) * effects[:, codes]).sum(axis=0)
    targets = np.array([combination, np.ones(block.row_count)])
    return block.compute_gram(None), block.multiply_transposed(targets), targets @ targets.T
