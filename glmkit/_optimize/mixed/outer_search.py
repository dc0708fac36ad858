"""Minimises a REML or Laplace criterion over its few parameters, from exact gradients and an approximate Hessian."""

from typing import NamedTuple, Protocol

import numpy as np

from glmkit._arrays import Array

_MAX_ITERATIONS = 150
_MAX_QUASI_NEWTON_ITERATIONS = 20  # after these, each Hessian comes from differences of the gradient
_MAX_STEP = 2.0  # plus the magnitude of the parameter; the parameters are scaled to be of order 1
_MAX_SECANT_STEP = 0.3  # relative; over a longer step the criterion is far from quadratic
_ARMIJO_FRACTION = 1e-4
_MAX_BACKTRACKS, _MAX_EXPANSIONS = 25, 12
_VALUE_ROUNDING = 1e-12
_STALLED_DECREMENT = 1e-5  # a search that cannot improve on a point with this decrement has converged
_MIN_EIGENVALUE, _NEGATIVE_EIGENVALUE = 1e-9, -1e-4  # of the Hessian scaled to a unit diagonal
_MIN_CURVATURE = 1e-6
_DIFFERENCE_STEP = 1e-3  # in standard errors
_MAX_DIFFERENCE_SD = 1.0
_SINGULAR_GRADIENT = 1e3  # relative to the criterion; it grows without bound where a log determinant tends to -inf


class CriterionPoint(Protocol):
    @property
    def parameters(self) -> Array: ...

    @property
    def value(self) -> float:
        """Minus twice the log of the marginal or restricted likelihood."""

    @property
    def gradient(self) -> Array: ...


class Criterion[Point: CriterionPoint](Protocol):
    def evaluate(self, parameters: Array, near: Point | None = None) -> Point | None:
        """None outside the criterion's domain. `near` is a point from which an inner iteration may start."""

    def approximate_hessian(self, point: Point) -> Array: ...


class SearchResult[Point](NamedTuple):
    point: Point
    hessian: Array
    has_converged: bool


def minimize_criterion[Point: CriterionPoint](
    criterion: Criterion[Point], point: Point, tolerance: float, hessian: Array | None = None
) -> SearchResult[Point]:
    """Stop when the Newton decrement is below `tolerance`. `hessian` is a better approximation at the start."""
    approximation = criterion.approximate_hessian(point)
    correction = np.zeros_like(approximation) if hessian is None else hessian - approximation
    use_differences = False
    for iteration in range(_MAX_ITERATIONS):
        hessian = approximation + correction
        if use_differences and np.abs(point.gradient).max() > _SINGULAR_GRADIENT * (abs(point.value) + 1e2):
            return SearchResult(point, hessian, False)
        if use_differences or iteration >= _MAX_QUASI_NEWTON_ITERATIONS:
            use_differences, hessian = True, compute_difference_hessian(criterion, point, approximation)
        step, descent_direction = _compute_step(hessian, point.gradient)
        decrement = -float(point.gradient @ step)
        if decrement < tolerance:
            accepted = None if descent_direction is None else _leave_saddle(criterion, point, descent_direction)
            if accepted is None:
                return SearchResult(point, hessian, True)
        elif (accepted := _search_line(criterion, point, step)) is None:
            if use_differences:
                return SearchResult(point, hessian, decrement < _STALLED_DECREMENT)
            use_differences = True
            continue
        elif use_differences and decrement < _STALLED_DECREMENT and point.value - accepted.value < tolerance:
            return SearchResult(accepted, hessian, True)
        previous_approximation, approximation = approximation, criterion.approximate_hessian(accepted)
        correction = _update_correction(correction, (previous_approximation + approximation) / 2, point, accepted)
        point = accepted
    return SearchResult(point, approximation + correction, decrement < _STALLED_DECREMENT)


def compute_difference_hessian[Point: CriterionPoint](
    criterion: Criterion[Point], point: Point, approximation: Array
) -> Array:
    """Differences of the gradient along the axes of `approximation`, so that correlation amplifies no error."""
    scales, eigenvalues, axes = _decompose(approximation)
    directions = axes / scales[:, None] / np.sqrt(np.maximum(np.abs(eigenvalues), _MIN_EIGENVALUE))
    relative_lengths = (np.abs(directions) / (1 + np.abs(point.parameters))[:, None]).max(axis=0, initial=0)
    directions *= _DIFFERENCE_STEP / np.maximum(relative_lengths / _MAX_DIFFERENCE_SD, 1)
    changes = approximation @ directions
    for k, direction in enumerate(directions.T):
        for sign in (1, -1):  # one side can be outside the domain
            if (moved := criterion.evaluate(point.parameters + sign * direction, point)) is not None:
                changes[:, k] = sign * (moved.gradient - point.gradient)
                break
    along_axes, inverse = directions.T @ changes, np.linalg.inv(directions)
    return inverse.T @ (along_axes + along_axes.T) / 2 @ inverse


def invert_hessian(hessian: Array, min_eigenvalue: float = 1e-6) -> Array:
    """The pseudo-inverse, which gives no variance to directions that the data do not identify."""
    scales, eigenvalues, axes = _decompose(hessian)
    is_identified = eigenvalues > min_eigenvalue
    root = axes[:, is_identified] / np.sqrt(eigenvalues[is_identified]) / scales[:, None]
    return root @ root.T


def _decompose(hessian: Array) -> tuple[Array, Array, Array]:
    scales = np.sqrt(np.maximum(np.abs(hessian.diagonal()), _MIN_CURVATURE))
    eigenvalues, axes = np.linalg.eigh(hessian / np.outer(scales, scales))
    return scales, eigenvalues, axes


def _compute_step(hessian: Array, gradient: Array) -> tuple[Array, Array | None]:
    """The Newton step with the eigenvalues made positive, and a direction of negative curvature if there is one."""
    scales, eigenvalues, axes = _decompose(hessian)
    step = -(axes @ (axes.T @ (gradient / scales) / np.maximum(np.abs(eigenvalues), _MIN_EIGENVALUE))) / scales
    return step, axes[:, 0] / scales if eigenvalues.min(initial=0) < _NEGATIVE_EIGENVALUE else None


def _limit_step(point: CriterionPoint, step: Array) -> Array:
    return step / max((np.abs(step) / (_MAX_STEP + np.abs(point.parameters))).max(), 1)


def _search_line[Point: CriterionPoint](criterion: Criterion[Point], point: Point, step: Array) -> Point | None:
    step, rounding_error = _limit_step(point, step), _VALUE_ROUNDING * (abs(point.value) + 1e2)
    for backtracks in range(_MAX_BACKTRACKS):
        slope, trial = float(point.gradient @ step), criterion.evaluate(point.parameters + step, point)
        if trial is not None and trial.value <= point.value + _ARMIJO_FRACTION * slope + rounding_error:
            return trial if backtracks else _expand_step(criterion, trial, step, slope)
        if -slope < rounding_error:
            break
        excess = np.inf if trial is None else trial.value - point.value - slope
        step = step * np.clip(-slope / (2 * excess), 0.1, 0.5)  # to the minimum of the interpolating parabola
    return None


def _expand_step[Point: CriterionPoint](criterion: Criterion[Point], point: Point, step: Array, slope: float) -> Point:
    """Continue while the slope has hardly flattened, as when a variance starts decades too small."""
    for _ in range(_MAX_EXPANSIONS):
        if point.gradient @ step > slope / 2:
            break
        step = _limit_step(point, 2 * step)
        slope, trial = float(point.gradient @ step), criterion.evaluate(point.parameters + step, point)
        if trial is None or not trial.value < point.value:
            break
        point = trial
    return point


def _leave_saddle[Point: CriterionPoint](criterion: Criterion[Point], point: Point, direction: Array) -> Point | None:
    direction = direction / np.abs(direction).max()
    for length in (0.3, -0.3, 0.03, -0.03, 0.003):
        trial = criterion.evaluate(point.parameters + length * direction, point)
        if trial is not None and trial.value < point.value - _STALLED_DECREMENT * 1e-3:
            return trial
    return None


def _update_correction(correction: Array, approximation: Array, start: CriterionPoint, end: CriterionPoint) -> Array:
    """The symmetric rank-one update of the difference between the Hessian and its approximation."""
    step = end.parameters - start.parameters
    if (np.abs(step) / (_MAX_SECANT_STEP + np.abs(end.parameters))).max() > _MAX_SECANT_STEP:
        return np.zeros_like(correction)
    residual = end.gradient - start.gradient - (approximation + correction) @ step
    scales = np.sqrt(np.maximum(np.abs(approximation.diagonal()), _MIN_CURVATURE))
    if abs(residual @ step) <= 0.05 * np.linalg.norm(residual / scales) * np.linalg.norm(step * scales):
        return correction
    return correction + np.outer(residual, residual) / (residual @ step)
