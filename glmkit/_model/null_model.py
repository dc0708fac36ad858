"""The model with no terms, and the constants of the log-likelihood, which the same pass sums."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from glmkit._arrays import Array
from glmkit._families.base import Family, sum_weighted
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit._optimize.problem import Problem
from glmkit._optimize.solver import compute_loss, solve_problem


class NullSums(NamedTuple):
    loglik_constants: Array  # see Family.compute_loglik
    deviance: float


def build_null_summation(problem: Problem, auxiliary: Array) -> Callable[[MatrixBlock], NullSums]:
    """Sums at the mean of the response. A shape parameter keeps its value in `auxiliary`."""
    family = problem.family
    eta, null_auxiliary = family.compute_null_parameters(problem.response, problem.outcome_totals)
    return partial(_sum_null_terms, family, eta, auxiliary if family.estimates_shape else null_auxiliary)


def compute_null_loss(problem: Problem, auxiliary: Array, saturated_loss: float) -> float:
    """The loss of the maximum-likelihood fit with only the intercepts and the offset."""
    intercepts = [subterm for subterm in problem.layout.subterms if not subterm.predictors]
    problem = replace(problem.with_subterms(intercepts), uses_firth=False)
    if intercepts:
        problem = replace(problem, family=problem.family.for_null_model(auxiliary))
    if problem.family.is_full_likelihood:
        problem = replace(problem, fixed_shape=None)
    if intercepts or (problem.family.is_full_likelihood and problem.family.auxiliary_count):
        return compute_loss(problem, solve_problem(problem))
    eta = np.zeros(problem.family.predictor_count)
    return problem.reduce_blocks(partial(_sum_null_terms, problem.family, eta, auxiliary)).deviance + saturated_loss


def _sum_null_terms(family: Family, constant_eta: Array, auxiliary: Array, block: MatrixBlock) -> NullSums:
    weights, freq = block.fill_ones(block.prior_weights), block.fill_ones(block.freq)
    constants = family.compute_loglik_constants(block.y, weights, block.select_values(block.rows.trials), freq)
    eta = np.repeat(constant_eta[:, None], block.row_count, axis=1)
    block.add_offsets(eta, family.predictor_parts)
    deviances = family.compute_deviance(
        family.compute_state(eta, auxiliary, None), auxiliary, family.get_response(block)
    )
    return NullSums(constants, sum_weighted(deviances, block.weights))
