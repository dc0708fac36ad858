"""The function that Newton's method minimises: minus twice the log-likelihood, plus a penalty."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from glmkit._arrays import Array, Matrix
from glmkit._families.base import Information
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit._optimize.derivative_sums import (
    CurvatureSums,
    ScoreSums,
    assemble_gradient,
    assemble_hessian,
    sum_curvature,
    sum_scores,
)
from glmkit._optimize.linear_predictor import LinearPredictor
from glmkit._optimize.penalties import Penalty
from glmkit._optimize.problem import Problem, Reparameterization

_NORMAL_SKEW_RATIO, _MAX_SKEW_RATIO = np.pi / 2, 1e4  # of a column's mean square to its squared mean magnitude


class ObjectiveValue(NamedTuple):
    loss: float  # infinite where a mean is outside the family's range
    gradient: Array  # of the penalised log-likelihood, which is -loss / 2
    hessian: Matrix | None  # minus its second derivatives, if they were requested


@dataclass(frozen=True)
class Objective:
    problem: Problem
    reparameterization: Reparameterization
    divergence_direction: Array | None = None  # under separation, the parameters are at infinity along this
    penalty: Penalty | None = None

    @property
    def can_diverge(self) -> bool:
        return self.problem.family.can_separate and not (self.penalty and self.penalty.is_coercive)

    def evaluate(self, parameters: Array, information: Information | None = None) -> ObjectiveValue:
        """One pass over the rows. The Hessian is computed only if `information` names its kind."""
        value, penalty = self._evaluate_likelihood(parameters, information), self.penalty
        if penalty is None or value.loss == np.inf:
            return value
        return ObjectiveValue(
            value.loss + penalty.compute_value(parameters),
            value.gradient - penalty.compute_gradient(parameters),
            None if value.hessian is None else penalty.add_to_hessian(value.hessian),
        )

    def compute_step_norm(self, step: Array) -> float:
        """The largest change that one entry of `step` makes in a typical row's linear predictor."""
        return float(np.abs(step * self.reparameterization.parameter_scales).max(initial=1e-300))

    def compute_influential_step_norm(self, step: Array) -> float:
        """As `compute_step_norm`, for the rows that dominate a skewed column, such as the ones of a rare indicator."""
        scales = self.reparameterization.parameter_scales
        mean_squares = self.reparameterization.parameter_sums_of_squares / self.problem.rows.row_count
        skew_ratios = np.clip(mean_squares / scales**2 / _NORMAL_SKEW_RATIO, 1, _MAX_SKEW_RATIO)
        return self.compute_step_norm(step * skew_ratios)

    def _evaluate_likelihood(self, parameters: Array, information: Information | None) -> ObjectiveValue:
        problem, reparameterization = self.problem, self.reparameterization
        predictor = LinearPredictor.from_parameters(
            problem.family, reparameterization, parameters, self.divergence_direction
        )
        loss, scores, curvature = problem.reduce_blocks(
            partial(_sum_derivatives, predictor, information, not problem.caches_block),
            reparameterization.residual_columns,
        )
        if np.isfinite(loss) and scores is not None:
            gradient = assemble_gradient(scores, reparameterization)
            if np.isfinite(gradient).all():
                return ObjectiveValue(loss, gradient, curvature and assemble_hessian(curvature, reparameterization))
        return ObjectiveValue(np.inf, np.full(len(parameters), np.nan), None)


def _sum_derivatives(
    predictor: LinearPredictor, information: Information | None, overwrite: bool, block: MatrixBlock
) -> tuple[float, ScoreSums | None, CurvatureSums | None]:
    family, state = predictor.family, predictor.compute_state(block)
    y = family.get_response(block)
    loss, score, curvature = family.compute_derivatives(state, predictor.auxiliary, y, block.weights, information)
    if not np.isfinite(loss):
        return np.inf, None, None
    scores = sum_scores(block, score, family.predictor_count)
    return loss, scores, curvature and sum_curvature(block, curvature, overwrite)
