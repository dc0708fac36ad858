"""Profile likelihood intervals."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import batched

import numpy as np

from glmkit._arrays import Array
from glmkit._data.blas_threads import limit_blas_threads
from glmkit._inference.model_terms import has_smooths, is_mixed
from glmkit._inference.result_tables import compute_critical_value
from glmkit._linalg.matrices import to_dense
from glmkit._model.model_with_data import ModelWithData
from glmkit._optimize.batch_refits import BATCH_SIZE, build_constrained_refit, solve_refits, supports_batch_refits
from glmkit._optimize.convergence import NewtonOptions
from glmkit._optimize.mixed.profile import MixedProfile
from glmkit._optimize.newton import run_newton
from glmkit._optimize.objective import Objective
from glmkit._progress import create_progress_bar
from glmkit.exceptions import FitError

# A root search takes one unchecked secant step from within its tolerance, which about squares the error.
_TOLERANCE = 1e-5
_LARGE_PROBLEM_TOLERANCE = 3e-3
_BATCH_LOSS_TOLERANCE = 1e-5  # in units of the dispersion
_BATCH_ROOT_TOLERANCE = 1e-2  # one more Newton step about cubes this error
_MAX_BATCH_ROOT_ITERATIONS = 4
_MAX_ROOT_ITERATIONS = 60
_MAX_ROOT = 1e6
_MIN_RELATIVE_BRACKET = 1e-9
_MAX_SECANT_GROWTH = 4
# Distances along the direction of separation: to try as a point inside the interval, and of the first step from it.
_INTERIOR_DISTANCES = (0, 4, 16, 64, 256, 1024)
_FIRST_STEP_DISTANCE = 4.0


def compute_profile_limits(model: ModelWithData, level: float) -> Array:
    """Where the deviance has risen by the square of a normal quantile, in units of the dispersion, as in R."""
    if model.has_robust_errors or model.uses_firth:
        option = 'method="firth"' if model.uses_firth else "robust or clustered errors"
        raise FitError(f'A profile of the plain likelihood does not allow for {option}. Use ci="wald" or "bootstrap".')
    if has_smooths(model):
        raise FitError(
            'A profile of the plain likelihood ignores the penalties of smooths. Use ci="wald" or "bootstrap".'
        )
    critical_value, estimates = float(compute_critical_value(level, np.inf)), model.solution.estimates
    limits = np.full((2, len(estimates)), np.nan)
    with limit_blas_threads(), np.errstate(all="ignore"):
        indices = np.flatnonzero(~np.isnan(estimates))
        if is_mixed(model):
            mixed_profile = MixedProfile(model.problem, model.solution)
            for index in create_progress_bar("Profiling", np.flatnonzero(np.isfinite(estimates)), "coefficient"):
                combination = to_dense(model.working_to_coefficients[[index]])[0]
                limits[:, index] = mixed_profile.compute_coefficient_limits(combination, critical_value)
            return limits
        if _supports_batch_search(model):
            for batch in map(list, batched(indices.tolist(), BATCH_SIZE // 2, strict=False)):
                limits[:, batch] = _find_limits_in_batch(model, batch, critical_value)
        for index in create_progress_bar("Profiling", indices[np.isnan(limits[:, indices]).any(axis=0)], "coefficient"):
            combination = to_dense(model.working_to_coefficients[[index]])[0]
            profile = _CoefficientProfile(model, combination, critical_value)
            if np.isfinite(estimates[index]):
                limits[:, index] = [profile.find_limit(sign) for sign in (-1, 1)]
            else:
                limits[:, index] = np.sort([estimates[index], profile.find_limit_under_separation()])
    return limits


def _supports_batch_search(model: ModelWithData) -> bool:
    has_bounded_parameter = model.family.estimates_shape and not model.family.conditions_on_shape
    return supports_batch_refits(model.problem, model.solution) and model.dispersion > 0 and not has_bounded_parameter


def _find_limits_in_batch(model: ModelWithData, indices: list[int], critical_value: float) -> Array:
    """Newton's method on the root deviance of all limits at once. A limit that does not converge is NaN."""
    parameters, covariance, dispersion = (
        model.solution.parameters,
        model.statistics.unscaled_covariance,
        model.dispersion,
    )
    combinations = np.tile(to_dense(model.working_to_coefficients[indices]), (2, 1))
    estimates, errors = combinations @ parameters, np.sqrt(model.covariance.compute_variance(combinations))
    errors[: len(indices)] *= -1
    steps = dispersion * (combinations @ covariance) / errors[:, None]  # in all parameters, for one standard error
    if model.family.is_least_squares:
        return (estimates + critical_value * errors).reshape(2, -1)
    objective = Objective(model.problem, model.solution.reparameterization)
    limits, distances = np.full(len(errors), np.nan), dict.fromkeys(range(len(errors)), critical_value)
    for _ in range(_MAX_BATCH_ROOT_ITERATIONS):
        refits = [
            build_constrained_refit(parameters, covariance, combinations[[k]], estimates[[k]] + distance * errors[k])
            for k, distance in distances.items()
        ]
        refits = [replace(refit, loss_tolerance=_BATCH_LOSS_TOLERANCE * dispersion) for refit in refits]
        for k, result in zip(list(distances), solve_refits(objective, refits)):
            distance = distances.pop(k)
            if result is None:
                continue
            root_deviance = np.sqrt((result.loss - model.statistics.loss) / dispersion)
            slope = -(result.gradient @ steps[k]) / (dispersion * root_deviance)
            distance += (critical_value - root_deviance) / slope
            if abs(critical_value - root_deviance) < _BATCH_ROOT_TOLERANCE:
                limits[k] = estimates[k] + distance * errors[k]
            elif 0 < distance < _MAX_SECANT_GROWTH * critical_value:
                distances[k] = distance
    return limits.reshape(2, -1)


@dataclass(frozen=True)
class _CoefficientProfile:
    model: ModelWithData
    combination: Array  # the coefficient is `combination @ parameters`
    critical_value: float

    @property
    def tolerance(self) -> float:
        return _LARGE_PROBLEM_TOLERANCE if self.model.problem.has_multiple_blocks else _TOLERANCE

    def find_limit(self, sign: int) -> float:
        """The lower (`sign` = -1) or upper limit of a finite coefficient."""
        solution, covariance = self.model.solution, self.model.covariance
        estimate = self.combination @ solution.parameters
        standard_error = np.sqrt(covariance.compute_variance(self.combination))
        if not standard_error > 0:
            return float(estimate + standard_error)
        # The change in all parameters for one standard error of the coefficient, if the likelihood is quadratic.
        step = sign * (covariance.matrix @ self.combination) / standard_error

        def compute_statistic(distance: float) -> float:
            return self._compute_root_deviance(solution.parameters + distance * step, solution.free, solution.direction)

        distance = _find_root(compute_statistic, self.critical_value, self.critical_value, self.tolerance)
        return float(estimate + sign * standard_error * distance)

    def find_limit_under_separation(self) -> float:
        """The finite limit of a diverging coefficient, by a search against the direction of separation."""
        solution = self.model.solution
        assert solution.separation is not None
        direction = solution.separation.direction

        def compute_statistic(distance: float) -> float:
            return self._compute_root_deviance(solution.parameters + distance * direction, solution.estimated, None)

        start = next((d for d in _INTERIOR_DISTANCES if compute_statistic(d) < self.critical_value), None)
        if start is None:
            return np.nan
        distance = start - _find_root(
            lambda step: compute_statistic(start - step), self.critical_value, _FIRST_STEP_DISTANCE, self.tolerance
        )
        return float(self.combination @ solution.parameters + distance * (self.combination @ direction))

    def _compute_root_deviance(self, start: Array, free: Array, direction: Array | None) -> float:
        """The square root of the scaled increase in deviance with the coefficient held, or inf if no fit is valid."""
        model = self.model
        if model.family.conditions_on_shape:
            free = model.parameter_layout.replace_shape(free, False)
        objective = Objective(model.problem, model.solution.reparameterization, direction)
        options = NewtonOptions(constraint=self.combination, tolerance=self.tolerance / 10)
        result = run_newton(objective, start, free, options)
        if result.status == "failed":
            return np.inf
        return float(np.sqrt(max(result.loss - model.statistics.loss, 0) / model.dispersion))


def _find_root(function: Callable[[float], float], target: float, x: float, tolerance: float) -> float:
    """Where a function that increases from about 0 at 0 equals `target`, by bracketed secant steps from `x`."""
    lower, upper = 0.0, np.inf
    previous_x = previous_value = 0.0
    for _ in range(_MAX_ROOT_ITERATIONS):
        value = function(x)
        lower, upper = (x, upper) if value < target else (lower, x)
        secant = x + (target - value) * (x - previous_x) / np.float64(value - previous_value)
        if abs(value - target) < tolerance:
            return float(secant if np.isfinite(secant) else x)
        if x > _MAX_ROOT or upper - lower < _MIN_RELATIVE_BRACKET * lower:
            return np.inf if upper == np.inf else np.nan
        if np.isfinite(value):
            previous_x, previous_value = x, value
        if lower < secant < min(upper, _MAX_SECANT_GROWTH * x):
            x = secant
        else:
            x = 2 * x if upper == np.inf else (lower + upper) / 2
    return np.nan
