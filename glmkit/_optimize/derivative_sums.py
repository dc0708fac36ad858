"""Sums the derivatives of each row into a gradient and a Hessian in the working parameters.

The `sum_` functions run on each block and give sums in Z's columns, which add up across blocks. The `assemble_`
functions run once, on the totals.
"""

import numpy as np

from glmkit._arrays import Array, Matrix
from glmkit._families.base import Curvature
from glmkit._linalg.matrices import compute_sandwich, stack_blocks, to_dense
from glmkit._linalg.model_matrix import GramParts, MatrixBlock, assemble_gram
from glmkit._optimize.problem import Reparameterization

type ScoreSums = tuple[Array, Array]  # linear predictors × Z's columns, and the auxiliary parameters
type CurvatureSums = tuple[dict[tuple[int, int], GramParts], Array | None, Array | None]  # the fields of Curvature


def sum_scores(block: MatrixBlock, scores: Array, predictor_count: int) -> ScoreSums:
    return block.multiply_transposed(scores[:predictor_count]), scores[predictor_count:].sum(axis=1)


def sum_curvature(block: MatrixBlock, curvature: Curvature, overwrite: bool = False) -> CurvatureSums:
    """With `overwrite`, this is the last use of `block`."""
    cross = None if curvature.cross is None else block.multiply_transposed(curvature.cross)
    grams = dict(zip(curvature.linear, block.compute_grams(list(curvature.linear.values()), overwrite)))
    return grams, cross, curvature.auxiliary


def assemble_gradient(sums: ScoreSums, reparameterization: Reparameterization) -> Array:
    linear, auxiliary = sums
    working = reparameterization.coding.T @ linear.T
    column_slices = reparameterization.parameter_layout.column_slices
    return np.concatenate([*(working[columns, k] for k, columns in enumerate(column_slices)), auxiliary])


def assemble_hessian(sums: CurvatureSums, reparameterization: Reparameterization) -> Matrix:
    """The Hessian of minus the log-likelihood. Without sums for the auxiliary parameters, it has no rows for them."""
    gram_parts, cross, auxiliary = sums
    coding, column_slices = reparameterization.coding, reparameterization.parameter_layout.column_slices
    grams = {
        pair: compute_sandwich(coding.T, assemble_gram(parts, coding.shape[0])) for pair, parts in gram_parts.items()
    }
    linear = grams[0, 0]
    if len(column_slices) > 1:
        grams = {pair: to_dense(gram) for pair, gram in grams.items()}
        blocks: list[list[Array]] = [
            [grams[min(k, j), max(k, j)][rows, columns] for j, columns in enumerate(column_slices)]
            for k, rows in enumerate(column_slices)
        ]
        linear = np.block(blocks)
    if cross is None or auxiliary is None:
        return linear
    per_predictor = np.split(coding.T @ cross.T, len(column_slices), axis=1)
    border = np.vstack([working[columns] for working, columns in zip(per_predictor, column_slices)])
    return stack_blocks([[linear, border], [border.T, auxiliary]])
