"""Profile likelihood limits for a mixed model's coefficients and variance components."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations
from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import brentq

from glmkit._arrays import Array
from glmkit._data.blas_threads import limit_blas_threads
from glmkit._optimize.mixed.covariance_structure import CovarianceStructure
from glmkit._optimize.mixed.laplace_fit import get_searched_parameters, prepare_laplace
from glmkit._optimize.mixed.linear_sums import compute_linear_sums
from glmkit._optimize.mixed.outer_search import (
    Criterion,
    CriterionPoint,
    compute_difference_hessian,
    invert_hessian,
    minimize_criterion,
)
from glmkit._optimize.mixed.random_effects import RandomEffects
from glmkit._optimize.mixed.reml import LinearCriterion, LinearPoint
from glmkit._optimize.problem import Problem
from glmkit._optimize.solution import Solution

_TOLERANCE = 1e-6
_ROOT_TOLERANCE = 1e-4  # in standard errors
_SECANT_TOLERANCE = 1e-3  # the product of the last two misses, to which the interpolation error is proportional
_MAX_SECANT_STEPS, _MAX_DOUBLINGS = 4, 12
_PENALTY_WEIGHT, _BOUND_PENALTY_WEIGHT = 1e2, 1e5  # relative to the curvature of the profile
_DIFFERENCE_STEP = 1e-6
_SADDLE_OFFSET = 0.05
_MAX_WALD_ERROR = 0.05  # of a log standard deviation or Fisher's z; below this the profile is nearly quadratic

type Quantity = Callable[[Array], float]


class _Component(NamedTuple):
    quantity: Quantity
    unit: float | None  # the typical size of a standard deviation
    deviation_indices: tuple[int, ...] = ()  # the components that a correlation relates


class _WrappedPoint[Point](NamedTuple):
    parameters: Array
    value: float
    gradient: Array
    inner: Point


@dataclass(frozen=True)
class _UnprofiledCriterion:
    """A linear criterion with the log dispersion as its last parameter."""

    criterion: LinearCriterion

    def _fix_dispersion(self, parameters: Array) -> LinearCriterion:
        return replace(self.criterion, known_dispersion=float(np.exp(parameters[-1])))

    def evaluate(
        self, parameters: Array, near: _WrappedPoint[LinearPoint] | None = None
    ) -> _WrappedPoint[LinearPoint] | None:
        if (inner := self._fix_dispersion(parameters).evaluate(parameters[:-1])) is None:
            return None
        gradient = np.append(inner.gradient, self.criterion.df - inner.fit.residual_sum / inner.dispersion)
        return _WrappedPoint(parameters, inner.value, gradient, inner)

    def approximate_hessian(self, point: _WrappedPoint[LinearPoint]) -> Array:
        inner, criterion = point.inner, self._fix_dispersion(point.parameters)
        directions = criterion.structure.apply_derivatives(inner.parameters, criterion.sums.gram.pattern, inner.scores)
        border = (inner.scores @ directions)[:, None] / inner.dispersion
        corner = np.full((1, 1), inner.fit.residual_sum / inner.dispersion)
        return np.block([[criterion.approximate_hessian(inner), border], [border.T, corner]])


@dataclass(frozen=True)
class _PenalizedCriterion[Point: CriterionPoint]:
    """Pulls a quantity toward a target. Whatever the weight, the minimum lies on the quantity's profile."""

    criterion: Criterion[Point]
    quantity: Quantity
    target: float
    weight: float

    def evaluate(self, parameters: Array, near: _WrappedPoint[Point] | None = None) -> _WrappedPoint[Point] | None:
        if (inner := self.criterion.evaluate(parameters, None if near is None else near.inner)) is None:
            return None
        gap = self.quantity(parameters) - self.target
        gradient = inner.gradient + 2 * self.weight * gap * _differentiate(self.quantity, parameters)
        return (
            _WrappedPoint(parameters, inner.value + self.weight * gap**2, gradient, inner)
            if np.isfinite(gradient).all()
            else None
        )

    def approximate_hessian(self, point: _WrappedPoint[Point]) -> Array:
        gradient = _differentiate(self.quantity, point.parameters)
        return self.criterion.approximate_hessian(point.inner) + 2 * self.weight * np.outer(gradient, gradient)


def _differentiate(quantity: Quantity, parameters: Array) -> Array:
    steps = _DIFFERENCE_STEP * np.eye(len(parameters))
    return np.array([quantity(parameters + step) - quantity(parameters - step) for step in steps]) / (
        2 * _DIFFERENCE_STEP
    )


class MixedProfile:
    """The criterion that was fitted, around its minimum. Beside smooths, the coefficients are held fixed.

    The components are each term's standard deviations and then its correlations, in row order of the upper
    triangle, and last the residual standard deviation of a linear model.
    """

    def __init__(self, problem: Problem, solution: Solution) -> None:
        assert solution.random_effects is not None
        self._effects: RandomEffects = solution.random_effects
        self._is_linear = problem.family.is_least_squares
        self._solution = solution
        self._structure = CovarianceStructure(self._effects.columns.get_covariance_blocks())
        self._holds_coefficients = solution.smoothing is not None
        with limit_blas_threads(), np.errstate(all="ignore"):
            self._criterion, parameters, self._offset = (
                self._build_linear if self._is_linear else self._build_laplace
            )(problem)
            point = self._criterion.evaluate(parameters)
        assert point is not None
        self._point: CriterionPoint = point

    def _pack_roots(self, unit: float) -> Array:
        blocks = (block for block, _ in self._structure.iterate_unstructured())
        return np.concatenate(
            [block.to_parameters(root / unit) for block, root in zip(blocks, self._effects.term_roots)]
        )

    def _build_linear(self, problem: Problem) -> tuple[Criterion, Array, int]:
        solution, dispersion = self._solution, self._effects.dispersion
        criterion = solution.marginal_fit.linear_criterion if solution.marginal_fit else None
        if criterion is None:
            sums = compute_linear_sums(problem, replace(solution, random_effects=None), self._effects.columns)
            sums = replace(sums, cross=sums.cross[:, -1:], products=sums.products[-1:, -1:])
            criterion = LinearCriterion(sums, self._structure, uses_reml=False)
        return _UnprofiledCriterion(criterion), np.append(self._pack_roots(np.sqrt(dispersion)), np.log(dispersion)), 0

    def _build_laplace(self, problem: Problem) -> tuple[Criterion, Array, int]:
        solution = self._solution
        searched = get_searched_parameters(problem, solution) & (not self._holds_coefficients)
        setup = prepare_laplace(problem, solution, self._effects.columns)
        criterion = setup.build_criterion(self._structure, solution, searched, problem.quadrature_points)
        parameters = criterion.outer.pack(solution.parameters, self._pack_roots(1.0), self._effects.dispersion)
        self._get_working = criterion.outer.get_working
        return criterion, parameters, criterion.outer.covariance_slice.start

    @cached_property
    def _components(self) -> list[_Component]:
        components: list[_Component] = []
        residual_deviation = np.sqrt(self._effects.dispersion) if self._is_linear else 1.0
        for index, term in enumerate(self._effects.columns.terms):
            units, start = np.linalg.norm(term.whitening, axis=1) * residual_deviation, len(components)
            compute = partial(self._compute_component, index)
            components += [_Component(partial(compute, k, k), unit) for k, unit in enumerate(units)]
            pairs = combinations(range(len(units)), 2)
            components += [_Component(partial(compute, k, j), None, (start + k, start + j)) for k, j in pairs]
        if self._is_linear:
            components.append(_Component(lambda parameters: float(np.exp(parameters[-1] / 2)), residual_deviation))
        return components

    def _compute_component(self, term_index: int, k: int, j: int, parameters: Array) -> float:
        block, placed = list(self._structure.iterate_unstructured())[term_index]
        root = self._effects.columns.terms[term_index].whitening @ block.build_factor(
            parameters[self._offset :][placed.parameters]
        )
        if k != j:
            return float(root[k] @ root[j] / np.sqrt((root[k] @ root[k]) * (root[j] @ root[j])))
        return float(np.linalg.norm(root[k]) * (np.exp(parameters[-1] / 2) if self._is_linear else 1))

    @cached_property
    def component_errors(self) -> Array:
        """The delta-method standard error of each component, which is 0 or NaN on the boundary."""
        with limit_blas_threads(), np.errstate(all="ignore"):
            approximation = self._criterion.approximate_hessian(self._point)
            covariance = 2 * invert_hessian(compute_difference_hessian(self._criterion, self._point, approximation))
            gradients = np.array(
                [_differentiate(quantity, self._point.parameters) for quantity, *_ in self._components]
            )
            return np.sqrt(((gradients @ covariance) * gradients).sum(axis=1))

    def compute_component_limits(self, critical_value: float) -> Array:
        """components × 2. They are Wald limits where those are as good, and beside smooths."""
        limits: list[Array | list[float]] = []
        with limit_blas_threads(), np.errstate(all="ignore"):
            for (quantity, unit, deviation_indices), error in zip(self._components, self.component_errors):
                estimate = quantity(self._point.parameters)
                transformed_error = error / np.float64(1 - estimate**2 if unit is None else estimate)
                is_precise = 1e-6 < transformed_error < (np.inf if self._holds_coefficients else _MAX_WALD_ERROR)
                if is_precise or np.isnan(estimate):
                    limits.append(compute_wald_component_limits(estimate, error, unit is None, critical_value))
                    continue
                if any(limits[index][0] == 0 for index in deviation_indices):  # any correlation fits at that limit
                    limits.append([-1.0, 1.0])
                    continue
                scale, bounds = (
                    (max(error, 0.1), (-1.0, 1.0))
                    if unit is None
                    else (error if estimate else 0.1 * unit, (0.0, np.inf))
                )
                limits.append(
                    [self._find_limit(quantity, scale or 0.1 * estimate, bound, critical_value) for bound in bounds]
                )
        return np.array(limits)

    def compute_coefficient_limits(self, combination: Array, critical_value: float) -> Array:
        """For `combination @ parameters`. As in lme4, a linear model is profiled by maximum likelihood."""
        assert self._solution.marginal_fit is not None and not self._holds_coefficients
        error = float(np.sqrt(combination @ self._solution.marginal_fit.covariance @ combination))
        with limit_blas_threads(), np.errstate(all="ignore"):
            if self._is_linear:
                return self._compute_linear_limits(combination, error, critical_value)

            def compute_combination(parameters: Array) -> float:
                return float(combination @ self._get_working(parameters))

            return np.array(
                [self._find_limit(compute_combination, error, bound, critical_value) for bound in (-np.inf, np.inf)]
            )

    def _compute_linear_limits(self, combination: Array, error: float, critical_value: float) -> Array:
        assert isinstance(self._criterion, _UnprofiledCriterion) and isinstance(self._point, _WrappedPoint)
        criterion, start = replace(self._criterion.criterion, uses_reml=False), self._point.parameters[:-1]

        def minimize(value: float | None) -> LinearPoint:
            constrained = replace(criterion, constraint=None if value is None else (combination, value))
            point = constrained.evaluate(start)
            assert point is not None
            return minimize_criterion(constrained, point, _TOLERANCE).point

        best = minimize(None)
        origin = combination @ (self._solution.parameters - self._point.inner.fit.coefficients)

        def compute_point(target: float, weight: float) -> tuple[float, float]:
            return origin + target, minimize(target).value - best.value

        estimate = float(combination @ best.fit.coefficients)
        return np.array(
            [_find_crossing(compute_point, estimate, error, bound, critical_value) for bound in (-np.inf, np.inf)]
        )

    def _find_limit(self, quantity: Quantity, scale: float, bound: float, critical_value: float) -> float:
        estimate = quantity(self._point.parameters)
        start = np.where(self._point.parameters == 0, _SADDLE_OFFSET, self._point.parameters)

        def compute_point(target: float, weight: float) -> tuple[float, float]:
            nonlocal start
            penalized = _PenalizedCriterion(self._criterion, quantity, target, weight / scale**2)
            if (point := penalized.evaluate(start)) is None:
                return np.nan, np.inf
            point = minimize_criterion(penalized, point, _TOLERANCE).point
            start = point.parameters
            return quantity(start), point.inner.value - self._point.value

        return _find_crossing(compute_point, estimate, scale, bound, critical_value)


def _find_crossing(
    compute_point: Callable[[float, float], tuple[float, float]],
    estimate: float,
    scale: float,
    bound: float,
    critical_value: float,
) -> float:
    """Where, between `estimate` and `bound`, the criterion has risen by `critical_value` squared.

    `compute_point` takes a target and a penalty weight to a point of the profile near it, and the rise there.
    """
    if estimate == bound:
        return bound
    points: dict[float, tuple[float, float]] = {estimate: (estimate, 0.0)}

    def compute_excess(target: float) -> float:
        if target not in points:
            points[target] = compute_point(target, _PENALTY_WEIGHT)
        return float(np.sqrt(np.clip(points[target][1], 0, 1e6))) - critical_value

    # The root of the rise is nearly linear, so a few secant steps usually suffice.
    direction = np.sign(bound - estimate)
    previous, previous_root, goal = estimate, 0.0, estimate + direction * critical_value * scale
    for _ in range(_MAX_SECANT_STEPS):
        target = goal + (goal - estimate) / _PENALTY_WEIGHT  # the penalty stops short by about this much
        if not (0 < direction * (target - estimate) < min(abs(bound - estimate), 4 * critical_value * scale)):
            break
        root, position = compute_excess(target) + critical_value, points[target][0]
        goal = position + (critical_value - root) * (position - previous) / np.float64(root - previous_root)
        if abs((critical_value - root) * (critical_value - previous_root)) < _SECANT_TOLERANCE:
            return float(goal)
        previous, previous_root = position, root

    inner, distance = estimate, critical_value * scale
    for _ in range(_MAX_DOUBLINGS):
        outer = min(estimate + distance, bound) if bound > estimate else max(estimate - distance, bound)
        if compute_excess(outer) > 0:
            root = brentq(compute_excess, inner, outer, xtol=_ROOT_TOLERANCE * scale)
            compute_excess(root)
            return points[root][0]
        if outer == bound:  # the penalty stops short of the bound, so interpolate between that point and the bound
            (position, rise), bound_rise = points[outer], compute_point(bound, _BOUND_PENALTY_WEIGHT)[1]
            if bound_rise <= critical_value**2:
                return bound
            return position + (bound - position) * (critical_value**2 - rise) / (bound_rise - rise)
        inner, distance = outer, 2 * distance
    return bound


def compute_wald_component_limits(estimate: float, error: float, is_correlation: bool, critical_value: float) -> Array:
    """Symmetric in the log standard deviation, or in Fisher's z."""
    half_widths = np.array([-critical_value, critical_value]) * error
    with np.errstate(all="ignore"):
        if is_correlation:
            return np.tanh(np.arctanh(estimate) + half_widths / (1 - estimate**2))
        return estimate * np.exp(half_widths / estimate)
