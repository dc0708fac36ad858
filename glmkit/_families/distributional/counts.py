"""The Poisson, negative binomial and binomial densities."""

import numpy as np
import scipy
from scipy import special

from glmkit._arrays import Array
from glmkit._data.summaries import ResponseSummary
from glmkit._families.base import TINY, ScaledDistribution
from glmkit._families.binomial import Binomial
from glmkit._families.distributional.density import (
    CAUSE_GAP,
    DISPERSION,
    MEAN,
    SATURATED_GAP,
    Density,
    LogDensity,
    RoleMargin,
    RoleValues,
)
from glmkit._families.distributional.gamma_functions import sum_log_rising_factorial_by_row
from glmkit._families.links import Link
from glmkit._families.negative_binomial import differentiate_log_zero_probability, sum_log_rising_factorial
from glmkit._families.poisson import Poisson
from glmkit._messages import format_count

_MAX_LOG_THETA = 100.0
_MIN_SCIPY_DISPERSION = 1e-9  # of alpha * mean; SciPy's negative binomial loses its mean to rounding below this
_MAX_SCIPY_MEAN = 1e15


class PoissonDensity(Density):
    name = "poisson"
    start_family = Poisson
    is_discrete = True

    def compute_log_density(self, inputs: RoleValues, y: Array) -> LogDensity:
        log_mean = self._compute_log_mean(inputs[MEAN])
        mean = np.exp(log_mean)
        value = y * log_mean - mean - special.gammaln(y + 1)
        return self._convert_from_log_mean(LogDensity(value, {MEAN: y - mean}, {(MEAN, MEAN): mean}), inputs[MEAN])

    def compute_alpha(self, inputs: RoleValues) -> Array | float:
        """1 / theta."""
        return 0.0

    def compute_variance(self, inputs: RoleValues) -> Array:
        mean = self.compute_mean(inputs)[0]
        return mean * (1 + self.compute_alpha(inputs) * mean)

    def get_distribution(self, inputs: RoleValues, weights: Array) -> ScaledDistribution:
        return scipy.stats.poisson(np.minimum(self.compute_mean(inputs)[0], _MAX_SCIPY_MEAN)), 1

    def validate_response(self, name: str, summary: ResponseSummary, has_hurdle: bool) -> None:
        if summary.minimum < 0:
            raise self._build_range_error(name, summary, "counts, which cannot be negative", 'Use family="gaussian".')
        if summary.non_integer_count:
            raise self._build_range_error(
                name,
                summary,
                f"whole numbers, which it is not in {format_count(summary.non_integer_count, 'row')}",
                "For a rate, model the count and add offset(log(exposure)). For amounts with zeros, use "
                'family="tweedie", or family="gamma" with hurdle="~ 1".',
            )


class NegativeBinomialDensity(PoissonDensity):
    """The dispersion input is log(theta) with a formula. Without one it is the shape parameter log(1 + 1 / theta)."""

    name = "negbin"
    roles = (MEAN, DISPERSION)
    dispersion_name, dispersion_description = "theta", "log theta"
    has_monotone_margins = False

    def __init__(self, link: Link, has_dispersion_formula: bool = False) -> None:
        super().__init__(link, has_dispersion_formula)
        self.shape_start_values = () if has_dispersion_formula else (0.0, 0.7)
        self.overdispersion_sign = -1.0 if has_dispersion_formula else 1.0  # of the input, as theta tends to 0

    def compute_alpha(self, inputs: RoleValues) -> Array | float:
        clipped = np.clip(inputs[DISPERSION], -_MAX_LOG_THETA, _MAX_LOG_THETA)
        return np.exp(-clipped) if self.has_dispersion_formula else float(np.expm1(clipped))

    def compute_log_density(self, inputs: RoleValues, y: Array) -> LogDensity:
        log_mean, alpha = self._compute_log_mean(inputs[MEAN]), self.compute_alpha(inputs)
        mean = np.exp(log_mean)
        if isinstance(alpha, np.ndarray):
            rising, rising_derivative, rising_curvature = sum_log_rising_factorial_by_row(y, alpha)
            log_zero = -np.log1p(alpha * mean) / alpha
        else:
            rising, rising_derivative, rising_curvature = sum_log_rising_factorial(y, abs(alpha))
            log_zero = -np.log1p(alpha * mean) / alpha if alpha > 0 else -mean if alpha == 0 else mean * np.nan
        shrinkage = 1 / (1 + alpha * mean)
        shrunk, score = mean * shrinkage, (y - mean) * shrinkage
        first, second = differentiate_log_zero_probability(mean, alpha)
        density = LogDensity(
            rising + y * log_mean + (1 + alpha * y) * log_zero - special.gammaln(y + 1),
            {MEAN: score, DISPERSION: rising_derivative - y * shrunk + first},
            {
                (MEAN, MEAN): (1 + alpha * y) * shrunk * shrinkage,
                (MEAN, DISPERSION): score * shrunk,
                (DISPERSION, DISPERSION): rising_curvature - y * shrunk**2 + second,
            },
        )
        alpha_derivatives = (-alpha, alpha) if self.has_dispersion_formula else (1 + alpha, 1 + alpha)
        density.apply_chain_rule(DISPERSION, *alpha_derivatives)
        return self._convert_from_log_mean(density, inputs[MEAN])

    def get_distribution(self, inputs: RoleValues, weights: Array) -> ScaledDistribution:
        mean = np.clip(self.compute_mean(inputs)[0], 1e-290, _MAX_SCIPY_MEAN)
        alpha = self.compute_alpha(inputs)
        if not np.any(alpha):
            return super().get_distribution(inputs, weights)
        excess = np.maximum(alpha * mean, _MIN_SCIPY_DISPERSION)
        return scipy.stats.nbinom(mean / excess, 1 / (1 + excess)), 1

    def compute_margins(self, inputs: RoleValues, y: Array) -> list[RoleMargin]:
        margins = super().compute_margins(inputs, y)
        if not self.has_dispersion_formula:
            return margins
        mean, alpha = self.compute_mean(inputs)[0], self.compute_alpha(inputs)
        positive_gap = np.where(y == 0, np.log1p(alpha * mean) / alpha, np.inf)
        is_saturated = positive_gap < SATURATED_GAP
        is_mean_cause, is_theta_cause = is_saturated & (mean < CAUSE_GAP), is_saturated & (mean >= CAUSE_GAP)
        mean_direction = np.where(is_theta_cause, 0, margins[0].direction[MEAN])
        theta_direction = np.select([is_mean_cause, is_theta_cause], [0.0, -1.0], 1.0)
        return [
            RoleMargin(
                {MEAN: mean_direction}, np.minimum(margins[0].gap, np.where(is_mean_cause, positive_gap, np.inf))
            ),
            RoleMargin({DISPERSION: theta_direction}, np.where(is_saturated, positive_gap, alpha * (1 + mean))),
        ]

    def compute_start_inputs(self, relative_variance: float) -> RoleValues:
        return {DISPERSION: 0.0}

    def transform_auxiliary(self, role: int, value: float) -> tuple[str, float, float]:
        theta = 1 / np.expm1(value) if value else np.inf
        return "theta", theta, theta * (1 + theta) if value else np.nan

    def describe_boundary_estimate(self, inputs: RoleValues) -> str | None:
        if inputs.get(DISPERSION) != 0:
            return None
        return "The counts are not overdispersed, so theta is infinite and this is the fit of the Poisson family."


class BinomialDensity(Density):
    name = "binomial"
    start_family = Binomial
    is_discrete = is_probability = uses_prior_weights = True

    def compute_log_density(self, inputs: RoleValues, y: Array) -> LogDensity:
        (proportion, trials), eta = y, np.asarray(inputs[MEAN])
        successes, failures = trials * proportion, trials * (1 - proportion)
        tails, derivative_ratio = self.link.compute_tails(eta), self.link.compute_derivative_ratio(eta)
        success_score, failure_score = successes * tails.reverse_hazard, failures * tails.hazard
        log_choose = -special.betaln(successes + 1, failures + 1) - np.log1p(trials)
        curvature = success_score * (tails.reverse_hazard - derivative_ratio)
        curvature += failure_score * (tails.hazard + derivative_ratio)
        return LogDensity(
            np.where(proportion > 0, log_choose, 0) + successes * tails.log_p + failures * tails.log_q,
            {MEAN: success_score - failure_score},
            {(MEAN, MEAN): curvature},
        )

    def compute_variance(self, inputs: RoleValues) -> Array:
        mean = self.compute_mean(inputs)[0]
        return np.maximum(mean * (1 - mean), TINY)

    def get_distribution(self, inputs: RoleValues, weights: Array) -> ScaledDistribution:
        return Binomial(self.link).get_distribution(self.compute_mean(inputs)[0], np.zeros(0), 1.0, weights)

    def compute_margins(self, inputs: RoleValues, y: Array) -> list[RoleMargin]:
        (margin,) = Binomial(self.link).compute_margins(np.asarray(inputs[MEAN]), np.zeros(0), y[0])
        # A structural zero explains a response of 0 even where the probability tends to 1.
        failure_probability = 1 - self.compute_mean(inputs)[0]
        is_structural = (y[0] == 0) & (failure_probability < SATURATED_GAP)
        direction = np.where(is_structural, 1.0, margin.direction[0])
        return [RoleMargin({MEAN: direction}, np.where(is_structural, failure_probability, margin.gap))]

    def validate_response(self, name: str, summary: ResponseSummary, has_hurdle: bool) -> None:
        """The family validates it, since that depends on whether there are trials."""
