"""The derivative of log det(I + Λ′AΛ) in the covariance of the random effects, which REML and Laplace share."""

from collections.abc import Sequence

import numpy as np

from glmkit._arrays import Array
from glmkit._linalg.block_matrix import BlockMatrix, BlockPattern


def differentiate_log_determinant(
    gram: BlockMatrix, inverse: BlockMatrix, roots: Sequence[Array], root_inverses: Sequence[Array]
) -> list[Array]:
    """For each factor, the sum over its levels of the diagonal blocks of AΛ(I + Λ′AΛ)⁻¹Λ⁻¹."""
    factors, gradients = gram.pattern.factors, []
    for f in factors:
        total = np.zeros(roots[f].shape)
        for g in factors:
            stack, inverse_stack = gram.get_stack(f, g), inverse.get_stack(f, g)
            scaled = (stack[..., 0] @ roots[g])[..., None] if stack.shape[2] == 1 else roots[g].T @ stack
            total += scaled.reshape(len(stack), -1) @ inverse_stack.reshape(len(stack), -1).T
        gradients.append(total @ root_inverses[f])
    return gradients


def sum_level_products(pattern: BlockPattern, left: Array, right: Array) -> list[Array]:
    """For each factor, the sum over its levels of left @ right.T."""
    return [
        left[rows].reshape(size, -1) @ right[rows].reshape(size, -1).T
        for rows, size in zip(pattern.slices, pattern.sizes)
    ]


def symmetrize(matrix: Array) -> Array:
    return (matrix + matrix.T) / 2
