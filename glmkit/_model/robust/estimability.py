"""Finds the parameter directions that a single cluster determines.

Let each cluster have a random multiplier. A direction whose information lies in one cluster is a generalized
eigenvector of the multiplied information, and the multiplier has zero variance under that information. This takes
three Gram matrices, whatever the number of clusters.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg

from glmkit._arrays import Array
from glmkit._linalg.cholesky import Cholesky
from glmkit._linalg.matrices import to_dense
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit._model.robust.sandwich import SandwichInputs
from glmkit._optimize.derivative_sums import CurvatureSums, assemble_hessian, sum_curvature
from glmkit._optimize.linear_predictor import LinearPredictor

_MULTIPLIER_VARIANCE_TOLERANCE = 1e-8
_MIN_VARIANCE_RATIO = 1e-6  # of robust to model-based variance; below it, a direction may be inestimable


class ParameterSubspaces(NamedTuple):
    """Two bases (parameters × directions) that together whiten the information."""

    single_cluster: Array
    shared: Array


def has_variance_in_all_directions(inputs: SandwichInputs, covariance: Array) -> bool:
    """A sufficient condition, which needs no pass over the rows, for the absence of single-cluster directions."""
    if inputs.problem.uses_firth:  # the unpenalized scores do not vanish in those directions
        return False
    excess = covariance - _MIN_VARIANCE_RATIO * inputs.dispersion * inputs.bread
    return Cholesky(excess[np.ix_(inputs.free_indices, inputs.free_indices)]).min_relative_pivot > 0


def split_parameter_space(inputs: SandwichInputs, dimension: int, cluster_count: int) -> ParameterSubspaces:
    # Shared directions have eigenvalues near 0, so multipliers far from 0 keep the eigenvectors accurate.
    multipliers = np.random.default_rng(0).uniform(1, 2, cluster_count)
    multipliers[::2] *= -1
    solution, free = inputs.solution, inputs.free_indices
    moments = inputs.problem.reduce_blocks(
        partial(_sum_information_moments, solution.predictor, dimension, multipliers),
        solution.reparameterization.residual_columns,
    )
    information, first_moment, second_moment = (
        to_dense(assemble_hessian(sums, solution.reparameterization))[np.ix_(free, free)] for sums in moments
    )
    means, vectors = linalg.eigh(first_moment, information)
    variances = (vectors * (second_moment @ vectors)).sum(axis=0) - means**2
    is_single_cluster = np.abs(variances) < _MULTIPLIER_VARIANCE_TOLERANCE
    directions = np.zeros((len(inputs.bread), len(free)))
    directions[free] = vectors
    return ParameterSubspaces(directions[:, is_single_cluster], directions[:, ~is_single_cluster])


def _sum_information_moments(
    predictor: LinearPredictor, dimension: int, multipliers: Array, block: MatrixBlock
) -> tuple[CurvatureSums, ...]:
    family, state = predictor.family, predictor.compute_state(block)
    row_multipliers = multipliers[block.rows.clusters[dimension][block.row_index]]
    moments = []
    for power in range(3):
        weights = block.fill_ones(block.weights) * row_multipliers**power
        curvature = family.compute_derivatives(
            state, predictor.auxiliary, predictor.family.get_response(block), weights, family.information
        ).curvature
        assert curvature is not None
        moments.append(sum_curvature(block, curvature))
    return tuple(moments)
