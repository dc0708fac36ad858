"""Inverts a distribution function for many rows at once, by the secant method with bisection as a safeguard."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebvander2d

from glmkit._arrays import Array
from glmkit._data.rows import sample_stratified_indices

# Quantiles beyond these are reported as infinite or as zero.
MAX_QUANTILE, MIN_POSITIVE_QUANTILE = 1e100, 1e-100
_DEVIATE_TOLERANCE = 1e-6
_BRACKET_TOLERANCE = 1e-12  # relative
_MIN_UNRESOLVED_COUNT = 1e7  # above it, a count is found to `_DEVIATE_TOLERANCE` and not to the unit
_UNGUARDED_ITERATIONS = 8  # after these, every second step is a bisection
_MAX_ITERATIONS = 120
_MIN_ROWS_FOR_PILOT, _PILOT_ROWS, _PILOT_DEGREES = 2_000, 200, (6, 3)

type DeviateFunction = Callable[[Array, Array], Array]


class _SearchStart(NamedTuple):
    position: Array  # asinh(quantile / unit)
    step_per_deviate: Array  # its derivative in the normal deviate


@dataclass(frozen=True)
class QuantileSearch:
    """Searches in asinh(quantile / unit), in which the normal deviate of a skewed distribution is nearly linear.

    SciPy's elementwise root finders need a bracket of finite values, and do not keep to integers.
    """

    lowest: Array  # the ends of each row's support
    highest: Array
    scale: Array  # of a distribution that has no lower bound
    is_discrete: bool

    def find_quantiles(self, compute_deviate: DeviateFunction, target: float, center: Array, spread: Array) -> Array:
        """The least values whose deviate is at least `target`, starting from a normal approximation.

        `compute_deviate(index, values)` gives Φ⁻¹ of the distribution function, for the rows in `index`.
        """
        unit = np.where(self.lowest < 0, self.scale, 1.0 if self.is_discrete else MIN_POSITIVE_QUANTILE)
        center_position, relative_spread = np.arcsinh(center / unit), spread / np.hypot(center, unit)
        step_per_deviate = np.clip(relative_spread, _BRACKET_TOLERANCE, 1)
        start = _SearchStart(center_position + target * step_per_deviate, step_per_deviate)
        search = partial(self._search_rows, compute_deviate, target, unit)
        if len(center) >= _MIN_ROWS_FOR_PILOT and not self.is_discrete:
            features = np.array([center_position, np.log(relative_spread)])
            start = _correct_start(search, start, features, unit)
        quantiles = search(np.arange(len(center)), start)[0]
        quantiles = np.where(np.abs(quantiles) < MIN_POSITIVE_QUANTILE, 0.0, quantiles)
        return np.where(np.abs(quantiles) > MAX_QUANTILE / 2, np.copysign(np.inf, quantiles), quantiles)

    def _search_rows(
        self, compute_deviate: DeviateFunction, target: float, unit: Array, index: Array, start: _SearchStart
    ) -> tuple[Array, Array]:
        """The quantiles of the rows in `index`, and the last secant of each. Other rows have NaN."""
        quantiles, secants = np.full((2, len(unit)), np.nan)
        unit, proposal, step_per_deviate = unit[index], start.position[index], start.step_per_deviate[index]
        # The quantile is in (lower, upper].
        lower = np.maximum(self.lowest[index], -MAX_QUANTILE) - self.is_discrete
        upper = np.minimum(self.highest[index], MAX_QUANTILE)
        previous, previous_residual = np.full((2, len(index)), np.nan)
        for iteration in range(_MAX_ITERATIONS):
            value = self._keep_in_bracket(proposal, lower, upper, unit)
            residual = compute_deviate(index, value) - target
            lower, upper = np.where(residual < 0, value, lower), np.where(residual < 0, upper, value)
            is_closed = upper - lower <= np.maximum(_BRACKET_TOLERANCE * (unit + np.abs(value)), self.is_discrete)
            is_accurate = np.abs(residual) < _DEVIATE_TOLERANCE
            if self.is_discrete:
                is_accurate &= value > _MIN_UNRESOLVED_COUNT
            position = np.arcsinh(value / unit)
            secant = (position - previous) / (residual - previous_residual)
            has_secant = np.isfinite(secant) & (secant > 0)
            step_per_deviate = np.where(has_secant, secant, step_per_deviate * (2 if iteration else 1))
            proposal = position - np.where(np.isinf(residual), 4 * np.sign(residual), residual) * step_per_deviate
            # The step that is already known adds several digits, so the result hardly depends on the start.
            refined = np.where(has_secant | (iteration == 0), np.clip(unit * np.sinh(proposal), lower, upper), value)
            quantiles[index] = np.where(is_accurate, value if self.is_discrete else refined, upper)
            secants[index] = np.where(is_accurate & has_secant, secant, np.nan)
            if iteration >= _UNGUARDED_ITERATIONS and iteration % 2:
                proposal[:] = np.nan
            is_active = ~(is_closed | is_accurate)
            if not is_active.any():
                break
            index, lower, upper, unit, proposal, step_per_deviate, previous, previous_residual = (
                values[is_active]
                for values in (index, lower, upper, unit, proposal, step_per_deviate, position, residual)
            )
        return quantiles, secants

    def _keep_in_bracket(self, proposal: Array, lower: Array, upper: Array, unit: Array) -> Array:
        """The value at `proposal`, or the bracket's midpoint if `proposal` is NaN or outside the bracket."""
        value = unit * np.sinh(proposal)
        midpoint = unit * np.sinh((np.arcsinh(lower / unit) + np.arcsinh(upper / unit)) / 2)
        if self.is_discrete:
            value = np.where(np.isfinite(value), value, midpoint)
            return np.clip(np.rint(value), lower + 1, np.maximum(upper - 1, lower + 1))
        return np.where((lower < value) & (value < upper), value, midpoint)


def _correct_start(
    search: Callable[[Array, _SearchStart], tuple[Array, Array]], start: _SearchStart, features: Array, unit: Array
) -> _SearchStart:
    """Solve a few rows, and predict the others from two `features`. The search then needs half the iterations."""
    index = sample_stratified_indices(None, len(unit), _PILOT_ROWS)
    quantiles, secants = search(index, start)
    solved = np.flatnonzero(np.isfinite(secants) & np.isfinite(features).all(axis=0))
    if 2 * len(solved) < _PILOT_ROWS:
        return start
    first, second = (
        np.interp(values, (values[solved].min(), values[solved].max()), (-1, 1)) for values in np.nan_to_num(features)
    )
    basis = chebvander2d(first, second, _PILOT_DEGREES)
    errors = np.array([np.arcsinh(quantiles / unit) - start.position, np.log(secants / start.step_per_deviate)])
    errors = errors[:, solved].T
    predicted = basis @ np.linalg.lstsq(basis[solved], errors, rcond=1e-8)[0]
    shift, log_ratio = predicted.clip(errors.min(axis=0), errors.max(axis=0)).T  # a polynomial extrapolates badly
    return _SearchStart(start.position + shift, start.step_per_deviate * np.exp(log_ratio))
