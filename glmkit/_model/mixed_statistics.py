"""The statistics and the covariance of a mixed model."""

from functools import partial

import numpy as np

from glmkit._arrays import Array
from glmkit._families.base import sum_weighted
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit._model.covariance import Covariance
from glmkit._model.final_pass import FitStatistics, compute_limit_fractions, get_observation_counts
from glmkit._model.satterthwaite import SatterthwaiteCovariance, differentiate_covariance
from glmkit._optimize.linear_predictor import LinearPredictor
from glmkit._optimize.mixed.marginal_fit import MarginalFit
from glmkit._optimize.problem import Problem
from glmkit._optimize.solution import Solution


def compute_mixed_statistics(problem: Problem, solution: Solution, covariance: Array) -> FitStatistics:
    """The deviance is minus twice the marginal log-likelihood. The residuals are conditional on the modes."""
    assert solution.random_effects is not None
    pearson, squared_error, observation_count = problem.reduce_blocks(
        partial(_sum_residuals, solution.predictor), solution.reparameterization.residual_columns
    )
    shape_variance = covariance.diagonal()[solution.reparameterization.parameter_layout.shape_slice].sum()
    return FitStatistics(
        loss=solution.get_loss(),
        deviance=solution.get_loss(),
        pearson=pearson,
        mse=squared_error / observation_count,
        unscaled_covariance=covariance / solution.random_effects.dispersion,
        shape_information=1 / shape_variance if shape_variance else np.inf,
        null_sums=None,
        limit_fractions=compute_limit_fractions(problem, solution),
    )


def build_mixed_covariance(fit: MarginalFit) -> Covariance:
    if fit.linear_criterion is None:
        return Covariance(fit.covariance, np.inf)
    differentiate = partial(differentiate_covariance, fit.linear_criterion, fit.outer_parameters)
    return SatterthwaiteCovariance(fit.covariance, fit.linear_criterion.df, differentiate)


def _sum_residuals(predictor: LinearPredictor, block: MatrixBlock) -> Array:
    family, state = predictor.family, predictor.compute_state(block)
    mean, counts = family.compute_mean(state, predictor.auxiliary), get_observation_counts(family, block)
    squared_errors = family.compute_squared_errors(mean, block.y)
    pearson = family.sum_pearson(state, predictor.auxiliary, mean, squared_errors, block)
    return np.array(
        [pearson, sum_weighted(squared_errors, counts), block.row_count if counts is None else counts.sum()]
    )
