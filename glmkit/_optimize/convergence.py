"""The stopping rules of Newton's method. Tolerances on the decrement are in squared standard errors."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from glmkit._arrays import Array
from glmkit._families.base import Family
from glmkit._optimize.newton_step import HessianFactor, NewtonStep
from glmkit._optimize.objective import Objective

CONVERGED_DECREMENT = 1e-20
PLATEAU_DECREMENT = 1e-12
DIVERGENCE_DECREMENT = 1e-2
_MIN_DIVERGENCE_ITERATIONS = 4
_FAST_CONTRACTION, _SLOW_CONTRACTION = 1e-2, 0.1  # ratios of successive decrements
_DECREMENT_ROUNDING = 1e-29  # relative to HessianFactor.parameter_norm
_PLATEAU_ROUNDING = 1e-20  # likewise
_SOLVE_ROUNDING = 1e-14  # of one least-squares step, before the condition number amplifies it
_EXACT_STEP_CONTRACTION = 1e-12
_MIN_ETA_MOVEMENT = 1e-2
_EARLY_STOP_STEP_NORM, _REUSE_HESSIAN_STEP_NORM = 1e-3, 1e-2

# "diverging": the loss falls slowly while the steps stay long, as under separation. "plateau": it no longer falls.
type NewtonStatus = Literal["converged", "diverging", "plateau", "failed"]


@dataclass(frozen=True)
class NewtonOptions:
    tolerance: float = CONVERGED_DECREMENT
    max_iterations: int = 300
    max_start_loss: float = np.inf  # a start whose loss is not below this fails at once
    constraint: Array | None = None  # `constraint @ parameters` keeps its starting value
    stop_on_divergence: bool = False
    continue_on_plateau: bool = False
    reuses_hessian: bool = False  # near the maximum, as a large problem does anyway


class NewtonResult(NamedTuple):
    parameters: Array
    loss: float
    status: NewtonStatus
    iteration_count: int
    loss_unit: float = 1.0  # the rise in the loss at a distance of one standard error


def get_final_step_tolerance(family: Family) -> float:
    """The longest step to leave to the covariance pass, whose expected information can differ from the observed."""
    return 2e-8 if family.reports_observed_information else 2e-9


class ConvergenceMonitor:
    """Compares each Newton step with the one before."""

    def __init__(self, objective: Objective, options: NewtonOptions) -> None:
        self._objective, self._options = objective, options
        self._problem, self._family = objective.problem, objective.problem.family
        self._iteration = 0
        self._previous_decrement = self._previous_norm = np.nan
        self.can_reuse_hessian = False

    def record_step(self, step: NewtonStep, step_length: float) -> None:
        self._iteration += 1
        self._previous_norm = step.norm
        self._previous_decrement = step.decrement if step_length == 1 else np.nan

    def check_convergence(
        self, parameters: Array, loss: float, factor: HessianFactor, step: NewtonStep
    ) -> NewtonResult | None:
        """The result, if the iteration should stop."""
        options, iteration = self._options, self._iteration
        loss_unit, contraction = self._estimate_loss_unit(loss, step), self._estimate_contraction(factor, step)
        is_moving = self._objective.can_diverge and (not factor.is_regular or self._moves_eta(parameters, step))
        next_decrement = step.decrement * min(contraction, 1)
        threshold = options.tolerance * loss_unit + _DECREMENT_ROUNDING * factor.parameter_norm
        has_converged = (next_decrement <= threshold and not is_moving) or self._can_stop_early(step, contraction)
        if has_converged and factor.is_regular:
            return NewtonResult(parameters + step.vector, loss - step.decrement, "converged", iteration + 1, loss_unit)

        if iteration and contraction > _SLOW_CONTRACTION:
            is_flat = step.decrement <= PLATEAU_DECREMENT * loss_unit + _PLATEAU_ROUNDING * factor.parameter_norm
            if is_flat and not (options.continue_on_plateau and is_moving and factor.is_regular):
                status: NewtonStatus = "plateau" if is_moving or not factor.is_regular else "converged"
                return NewtonResult(parameters, loss, status, iteration, loss_unit)
            is_slow = iteration >= _MIN_DIVERGENCE_ITERATIONS and step.decrement <= DIVERGENCE_DECREMENT * loss_unit
            if options.stop_on_divergence and is_moving and is_slow:
                return NewtonResult(parameters, loss, "diverging", iteration, loss_unit)

        # Omitting the Hessian saves most of a pass, unless the pass is mostly reading or overhead.
        is_close = contraction < _FAST_CONTRACTION and step.norm < _REUSE_HESSIAN_STEP_NORM
        is_close &= self._family.link.is_logarithmic or step.decrement < loss_unit
        self.can_reuse_hessian = (
            is_close and (self._problem.is_large or options.reuses_hessian) and self._problem.is_in_memory
        )
        return None

    def _estimate_loss_unit(self, loss: float, step: NewtonStep) -> float:
        row_count = self._problem.rows.row_count
        if not self._family.has_dispersion:
            return min(self._problem.response.weight_sum / row_count, 1.0)
        return max(loss - step.decrement if self._family.is_least_squares else loss, 0) / row_count

    def _estimate_contraction(self, factor: HessianFactor, step: NewtonStep) -> float:
        """The expected ratio of the next decrement to this one."""
        if self._iteration:
            return step.decrement / max(self._previous_decrement, 1e-300)
        if self._family.is_least_squares and factor.is_regular:  # one step leaves only its rounding error
            return (_SOLVE_ROUNDING / factor.cholesky.min_relative_pivot**2) ** 2
        return 1.0

    def _moves_eta(self, parameters: Array, step: NewtonStep) -> bool:
        """Whether the step could change some row's linear predictor materially."""
        link = self._family.link
        eta_unit = 1.0 if link.is_logarithmic else self._objective.compute_step_norm(parameters)
        if link.is_sigmoid:  # eta has no units, so parameters of exactly 0 do not make every step a long one
            eta_unit = max(eta_unit, 1.0)
        movement = step.vector**2 @ self._objective.reparameterization.parameter_sums_of_squares
        return bool(movement > (_MIN_ETA_MOVEMENT * eta_unit) ** 2)

    def _can_stop_early(self, step: NewtonStep, contraction: float) -> bool:
        """A pass over many rows is costly, and the pass that computes the covariance takes one more step."""
        if not self._problem.is_large:
            return False
        if self._family.is_least_squares:
            return contraction < _EXACT_STEP_CONTRACTION
        if not (self._family.link.is_logarithmic and self._iteration):
            return False
        ratio = step.norm / self._previous_norm
        next_norm = step.norm * (ratio if self.can_reuse_hessian else ratio**2)  # linear or quadratic convergence
        is_close = step.norm < _EARLY_STOP_STEP_NORM and contraction < _FAST_CONTRACTION
        return is_close and next_norm < get_final_step_tolerance(self._family)
