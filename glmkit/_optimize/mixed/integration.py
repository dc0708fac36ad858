"""Integrates the conditional likelihood over the random effects: by Laplace's method or adaptive quadrature."""

from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy import special

from glmkit._arrays import Array
from glmkit._families.base import apply_weights
from glmkit._linalg.block_matrix import BlockMatrix
from glmkit._linalg.random_matrix import RandomMatrix
from glmkit._optimize.mixed.conditional_model import ConditionalLikelihood, ConditionalMode
from glmkit._optimize.mixed.log_determinant import sum_level_products


class Integral(NamedTuple):
    """Minus twice the log of the integral, and its derivatives with the mode u and M = I + Λ′AΛ held fixed."""

    value: float
    row_loss: float  # the expected loss of the rows
    row_scores: Array  # their expected scores, as inputs × rows
    root_gradients: list[Array]  # half the gradient in each factor's Λ
    curvature_gradient: BlockMatrix  # the gradient in M
    mode_gradient: Array | float  # the gradient in u


def apply_laplace(mode: ConditionalMode) -> Integral:
    value = mode.loss + mode.spherical @ mode.spherical + mode.cholesky.log_determinant
    root_gradients = sum_level_products(mode.gram.pattern, -mode.scores, mode.spherical)
    return Integral(value, mode.loss, mode.row_scores, root_gradients, mode.cholesky.compute_selected_inverse(), 0.0)


def apply_quadrature(
    likelihood: ConditionalLikelihood, matrix: RandomMatrix, mode: ConditionalMode, point_count: int
) -> Integral:
    """Gauss–Hermite quadrature for one scalar term, centred and scaled at each level's mode."""
    family, root, codes = likelihood.family, mode.cholesky.roots[0].item(), matrix.codes[0]
    nodes, node_weights = hermegauss(point_count)
    precisions = 1 + root**2 * mode.gram.stacks[0, 0][0, 0]
    offsets = nodes[:, None] / np.sqrt(precisions)  # nodes × levels
    points = mode.spherical + offsets

    def sum_deviances(spherical: Array) -> Array:
        deviances = family.compute_deviance(*likelihood.compute_state(matrix.multiply(root * spherical)), likelihood.y)
        sums = np.bincount(codes, apply_weights(deviances, likelihood.weights), len(spherical))
        return np.where(np.isnan(sums), np.inf, sums)

    excess_losses = np.array([sum_deviances(point) for point in points]) - sum_deviances(mode.spherical)
    log_terms = (np.log(node_weights / node_weights.sum()) + nodes**2 / 2)[:, None] - (excess_losses + points**2) / 2
    log_integrals = special.logsumexp(log_terms, axis=0)
    posterior = np.exp(log_terms - log_integrals)

    row_scores, level_scores = np.zeros(mode.row_scores.shape), np.empty(points.shape)
    for node, (point, probabilities) in enumerate(zip(points, posterior)):
        scores = likelihood.compute_derivatives(matrix.multiply(root * point), None).score
        scores = np.where(probabilities[codes] > 0, scores, 0) * probabilities[codes]
        row_scores += scores
        level_scores[node] = matrix.multiply_transposed(scores[0])
    point_gradients = 2 * (posterior * points - root * level_scores)
    precision_gradient = (1 - (point_gradients * offsets).sum(axis=0) / 2) / precisions
    return Integral(
        value=mode.loss + (np.log(precisions) - 2 * log_integrals).sum(),
        row_loss=mode.loss + (posterior * np.where(posterior > 0, excess_losses, 0)).sum(),
        row_scores=row_scores,
        root_gradients=[np.full((1, 1), -(level_scores * points).sum())],
        curvature_gradient=BlockMatrix(matrix.pattern, {(0, 0): precision_gradient[None, None]}),
        mode_gradient=point_gradients.sum(axis=0),
    )
