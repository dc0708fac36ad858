"""Fletcher's (2012) correction of the Pearson dispersion for skewness, which a model with smooths uses as mgcv does."""

from dataclasses import replace
from functools import partial

import numpy as np

from glmkit._arrays import Array
from glmkit._families.base import sum_weighted
from glmkit._families.exponential import ExponentialFamily
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit._optimize.linear_predictor import LinearPredictor
from glmkit._optimize.problem import Problem
from glmkit._optimize.solution import Solution

_MIN_DIVISOR = 0.1


def add_dispersion_divisor(problem: Problem, solution: Solution) -> Solution:
    """The divisor is 1 plus the mean of V′(μ) (y - μ) / V(μ), for the variance function V."""
    family, smoothing = problem.family, solution.smoothing
    has_variance_function = isinstance(family, ExponentialFamily) and family.variance_power != 0
    if smoothing is None or not (family.has_dispersion and has_variance_function):
        return solution
    total, count = problem.reduce_blocks(
        partial(_sum_skewness_terms, solution.predictor), solution.reparameterization.residual_columns
    )
    return replace(solution, smoothing=replace(smoothing, dispersion_divisor=max(1 + total / count, _MIN_DIVISOR)))


def _sum_skewness_terms(predictor: LinearPredictor, block: MatrixBlock) -> Array:
    family = predictor.family
    assert isinstance(family, ExponentialFamily)
    mean = family.compute_mean(predictor.compute_state(block), predictor.auxiliary)[0]
    terms = family.compute_log_variance_derivative(mean, predictor.auxiliary) * (block.y - mean)
    terms[~np.isfinite(terms)] = 0  # a separated row has no residual
    return np.array([sum_weighted(terms, block.freq), block.fill_ones(block.freq).sum()])
