"""Truncation of a count density at zero."""

import numpy as np

from glmkit._arrays import Array
from glmkit._data.summaries import ResponseSummary
from glmkit._families.base import DIRECTION_TOLERANCE, ScaledDistribution
from glmkit._families.distributional.counts import NegativeBinomialDensity, PoissonDensity
from glmkit._families.distributional.density import (
    CAUSE_GAP,
    DISPERSION,
    MAX_LOG_MEAN,
    MEAN,
    SATURATED_GAP,
    Density,
    LogDensity,
    RoleMargin,
    RoleValues,
)
from glmkit._families.distributional.distributions import TruncatedCounts
from glmkit._families.poisson import Poisson

_MIN_DISTRIBUTION_LOG_MEAN = -30.0  # the count is 1 to 13 digits below this
_MIN_THETA = 1e-7


class TruncatedDensity(Density):
    """A count, given that it is positive. The linear predictor is that of the mean before truncation."""

    start_family = Poisson
    is_discrete = is_truncated = True

    def __init__(self, counts: PoissonDensity) -> None:
        super().__init__(counts.link, counts.has_dispersion_formula)
        self.counts, self.name, self.roles = counts, f"truncated_{counts.name}", counts.roles
        self.shape_start_values, self.has_monotone_margins = counts.shape_start_values, counts.has_monotone_margins
        self.dispersion_description = counts.dispersion_description

    def compute_log_density(self, inputs: RoleValues, y: Array) -> LogDensity:
        clipped = self._clip_inputs(inputs)
        density = self.counts.compute_log_density(clipped, y)
        zero, positive_probability = self._compute_zero_probability(clipped)
        odds = np.exp(zero.value) / positive_probability
        density.value += (y - 1) * (inputs[MEAN] - clipped[MEAN]) - np.log(positive_probability)
        scaled_score = {role: odds * score for role, score in zero.score.items()}
        for role in self.roles:
            density.score[role] = density.score[role] + scaled_score[role]
        for k, j in density.curvature:
            correction = odds * zero.curvature[k, j] - scaled_score[k] * zero.score[j] / positive_probability
            density.curvature[k, j] = density.curvature[k, j] + correction
        return density

    def compute_mean(self, inputs: RoleValues) -> tuple[Array, RoleValues]:
        clipped = self._clip_inputs(inputs)
        zero, positive_probability = self._compute_zero_probability(clipped)
        untruncated, derivatives = self.counts.compute_mean(clipped)
        mean, odds = untruncated / positive_probability, np.exp(zero.value) / positive_probability
        return mean, {
            role: derivatives.get(role, 0.0) / positive_probability + mean * odds * zero.score[role]
            for role in self.roles
        }

    def compute_variance(self, inputs: RoleValues) -> Array:
        mean, untruncated = self.compute_mean(inputs)[0], self.counts.compute_mean(inputs)[0]
        return np.maximum(mean * (1 + untruncated * (1 + self.counts.compute_alpha(inputs)) - mean), 0)

    def get_mean_range(self) -> tuple[float, float]:
        return 1.0, np.inf

    def get_distribution(self, inputs: RoleValues, weights: Array) -> ScaledDistribution:
        lowest = _MIN_DISTRIBUTION_LOG_MEAN - np.log1p(self.counts.compute_alpha(inputs))
        return TruncatedCounts(self.counts.get_distribution(self._clip_inputs(inputs, lowest), weights)[0]), 1

    def compute_margins(self, inputs: RoleValues, y: Array) -> list[RoleMargin]:
        mean, alpha = self.counts.compute_mean(inputs)[0], self.counts.compute_alpha(inputs)
        gap = np.where((y == 1) & self.link.is_log, mean * (1 + alpha), np.inf)
        if not isinstance(self.counts, NegativeBinomialDensity):
            return [RoleMargin({MEAN: -1.0}, gap)]
        # As theta tends to 0 at a constant mean / theta, the distribution tends to the logarithmic series.
        sign, is_series = self.counts.overdispersion_sign, (alpha > 1 / CAUSE_GAP) & np.full(len(y), self.link.is_log)
        poisson_gap = alpha * (1 + mean) if self.has_dispersion_formula else np.inf
        theta_direction = np.where(gap < SATURATED_GAP, 0, np.where(is_series, sign, -sign))
        return [
            RoleMargin({MEAN: -1.0, DISPERSION: -sign * is_series}, gap),
            RoleMargin({DISPERSION: theta_direction}, np.where(is_series, 1 / np.maximum(alpha, 1), poisson_gap)),
        ]

    def reduce_divergence(self, rates: RoleValues) -> RoleValues:
        """The logarithmic series is evaluated at the finite theta where Newton's method stopped."""
        if not isinstance(self.counts, NegativeBinomialDensity):
            return rates
        series_rate = np.maximum(self.counts.overdispersion_sign * rates[DISPERSION], 0)
        mean_rate = rates[MEAN] + series_rate
        return rates | {
            MEAN: np.where(np.abs(mean_rate) > DIRECTION_TOLERANCE, mean_rate, 0),
            DISPERSION: np.where(series_rate > 0, 0, rates[DISPERSION]),
        }

    def compute_start_inputs(self, relative_variance: float) -> RoleValues:
        return self.counts.compute_start_inputs(relative_variance)

    def transform_auxiliary(self, role: int, value: float) -> tuple[str, float, float]:
        name, theta, derivative = self.counts.transform_auxiliary(role, value)
        return (name, 0.0, np.nan) if theta < _MIN_THETA else (name, theta, derivative)

    def describe_boundary_estimate(self, inputs: RoleValues) -> str | None:
        if DISPERSION in inputs and self.counts.compute_alpha(inputs) > 1 / _MIN_THETA:
            return (
                "The positive counts are so overdispersed that theta tends to 0 and the intercept of the mean to "
                "-inf. This fit is the limit, a logarithmic series distribution. Its other coefficients and its "
                "predictions are valid."
            )
        return self.counts.describe_boundary_estimate(inputs)

    def validate_response(self, name: str, summary: ResponseSummary, has_hurdle: bool) -> None:
        self.counts.validate_response(name, summary, has_hurdle)
        if summary.minimum == 0 and not has_hurdle:
            remedy = f'For counts with zeros, use family="{self.counts.name}", alone or with hurdle="~ 1".'
            raise self._build_range_error(name, summary, "counts of 1 or more, with no zero", remedy)

    def _clip_inputs(self, inputs: RoleValues, min_log_mean: Array | float = -MAX_LOG_MEAN) -> RoleValues:
        """Inputs at which the probability of a positive count does not underflow."""
        return inputs | {MEAN: np.maximum(inputs[MEAN], min_log_mean)} if self.link.is_log else inputs

    def _compute_zero_probability(self, inputs: RoleValues) -> tuple[LogDensity, Array]:
        """The log probability of a zero before truncation, and the probability of a positive count."""
        zero = self.counts.compute_log_density(inputs, np.zeros(np.shape(inputs[MEAN])))
        return zero, -np.expm1(zero.value)
