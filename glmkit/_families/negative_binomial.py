"""The negative binomial family. It works in alpha = 1 / theta, so that the Poisson is alpha = 0."""

from collections.abc import Hashable

import numpy as np
import scipy
from numpy.polynomial.polynomial import polyval

from glmkit._arrays import Array
from glmkit._families.base import (
    Curvature,
    Derivatives,
    Information,
    ScaledDistribution,
    apply_weights,
    sum_weighted,
)
from glmkit._families.links import Link
from glmkit._families.poisson import Poisson

_MAX_TABULATED_COUNT = 10_000
_SERIES_ORDERS = np.arange(9)


class NegativeBinomial(Poisson):
    name = "negbin"
    statsmodels_name = "negbin"
    canonical_link = ""
    is_shape_conditioned = True  # as in R's glm.nb
    supports_firth = False
    overdispersion_remedy = None
    excess_zero_remedy = ""

    def __init__(self, link: Link, alpha: float | None = None) -> None:
        """An `alpha` of None is estimated."""
        super().__init__(link)
        self.fixed_alpha = alpha
        if alpha is None:
            self.auxiliary_count, self.shape_start_values = 1, (0.0, 0.2, 2.0, 0.03, 20.0)
            self.supports_aggregation = False

    @property
    def likelihood_key(self) -> tuple[Hashable, ...]:
        return *super().likelihood_key, self.fixed_alpha

    def alpha(self, auxiliary: Array) -> float:
        return float(auxiliary[0]) if self.fixed_alpha is None else self.fixed_alpha

    def describe_boundary_estimate(self, auxiliary: Array) -> str | None:
        if not self.estimates_shape or self.alpha(auxiliary):
            return None
        return (
            'The counts are not overdispersed, so theta is infinite and this is the Poisson fit. Use family="poisson".'
        )

    def compute_variance(self, mean: Array, auxiliary: Array) -> Array:
        return mean * (1 + self.alpha(auxiliary) * mean)

    def compute_log_variance_derivative(self, mean: Array, auxiliary: Array) -> Array:
        return 1 / mean + self.alpha(auxiliary) / (1 + self.alpha(auxiliary) * mean)

    def compute_unit_deviance(self, y: Array, mean: Array, auxiliary: Array) -> Array:
        alpha = self.alpha(auxiliary)
        if alpha == 0:
            return super().compute_unit_deviance(y, mean, auxiliary)
        log_ratio = np.log1p(alpha * y) - np.log1p(alpha * mean)
        return 2 * (y * np.log(np.maximum(y, 1e-150) / mean) - (y + 1 / alpha) * log_ratio)

    def compute_derivatives(
        self, state: Array, auxiliary: Array, y: Array, weights: Array | None, information: Information | None
    ) -> Derivatives:
        loss, score, curvature = super().compute_derivatives(state, auxiliary, y, weights, information)
        if not self.auxiliary_count:
            return Derivatives(loss, score, curvature)
        alpha, mean = self.alpha(auxiliary), self._compute_clipped_mean(state)[0]
        if alpha < 0:
            return Derivatives(np.nan, np.vstack([score, score]), None)
        rising, rising_derivative, rising_curvature = sum_log_rising_factorial(y, alpha)
        shrunk = mean / (1 + alpha * mean)
        first, second = differentiate_log_zero_probability(mean, alpha)
        alpha_score = rising_derivative - y * shrunk + first
        if curvature is not None:
            alpha_curvature, cross = sum_weighted(rising_curvature - y * shrunk**2 + second, weights), score * shrunk
            if information == "expected":  # alpha's has no closed form, but any positive curvature serves
                alpha_curvature, cross = abs(alpha_curvature), np.zeros_like(score)
            curvature = Curvature(curvature.linear, cross, np.array([[alpha_curvature]]))
        loss -= 2 * sum_weighted(_compute_saturated_excess(y, alpha, rising), weights)
        return Derivatives(loss, np.vstack([score, apply_weights(alpha_score, weights)]), curvature)

    def get_auxiliary_statistics(self, auxiliary: Array, covariance: Array, information: float) -> dict[str, float]:
        theta = 1 / self.alpha(auxiliary) if self.alpha(auxiliary) else np.inf
        if not self.auxiliary_count:
            return {"theta": theta}
        return {"theta": theta, "theta_std_error": theta**2 / np.sqrt(information) if theta < np.inf else np.nan}

    def compute_loglik_constants(self, y: Array, weights: Array, trials: Array | None, freq: Array) -> Array:
        constants = super().compute_loglik_constants(y, weights, trials, freq)
        if self.fixed_alpha:
            constants += (weights * freq) @ _compute_saturated_excess(
                y, self.fixed_alpha, sum_log_rising_factorial(y, self.fixed_alpha)[0]
            )
        return constants

    def get_distribution(self, mean: Array, auxiliary: Array, dispersion: float, weights: Array) -> ScaledDistribution:
        alpha = self.alpha(auxiliary)
        return (scipy.stats.nbinom(1 / alpha, 1 / (1 + alpha * mean)) if alpha else scipy.stats.poisson(mean)), 1


def _compute_saturated_excess(y: Array, alpha: float, rising: Array) -> Array:
    """How much the saturated log-likelihood exceeds the Poisson's."""
    return rising + y - (y + 1 / alpha) * np.log1p(alpha * y) if alpha else np.zeros(len(y))


def sum_log_rising_factorial(y: Array, alpha: float) -> tuple[Array, Array, Array]:
    """The sum over j < y of log(1 + j·alpha), its derivative in alpha, and minus its second.

    Differences of gamma functions give the same, but lose every digit as alpha nears 0.
    """
    if alpha == 0:
        return np.zeros(len(y)), y * (y - 1) / 2, y * (y - 1) * (2 * y - 1) / 6
    counts = np.rint(np.minimum(y, _MAX_TABULATED_COUNT)).astype(np.intp)
    j = np.arange(-1.0, counts.max(initial=0)).clip(0)
    ratio = j / (1 + alpha * j)
    value, derivative, curvature = (np.cumsum(terms).take(counts) for terms in (np.log1p(alpha * j), ratio, ratio**2))
    large = np.flatnonzero(y > _MAX_TABULATED_COUNT)
    if len(large):
        # Beyond the table, the sum is an integral plus the first two Euler–Maclaurin corrections.
        for sign, end in ((1, y[large]), (-1, np.full(1, float(_MAX_TABULATED_COUNT)))):
            t, shrunk = alpha * end, end / (1 + alpha * end)
            first, second = differentiate_log_zero_probability(end, alpha)
            value[large] += sign * (((1 + t) * np.log1p(t) - t) / alpha - np.log1p(t) / 2 + alpha / (1 + t) / 12)
            derivative[large] += sign * (end * shrunk - first - shrunk / 2 + 1 / (1 + t) ** 2 / 12)
            curvature[large] += sign * (end * shrunk**2 - second - shrunk**2 / 2 + shrunk / (1 + t) ** 2 / 6)
    return value, derivative, curvature


def differentiate_log_zero_probability(mean: Array, alpha: Array | float) -> tuple[Array, Array]:
    """The first derivative in alpha of −log(1 + alpha·mean) / alpha, and minus its second."""
    if not np.any(alpha):
        return mean**2 / 2, mean * mean**2 * (2 / 3)
    t = alpha * mean
    ratio = t / (1 + t)
    remainder = np.log1p(t) - ratio
    first, second = remainder / alpha**2, (2 * remainder - ratio**2) / alpha**3
    small = np.flatnonzero(t < 0.01)  # where those differences cancel
    if len(small):
        first[small] = mean[small] ** 2 * polyval(-t[small], (_SERIES_ORDERS + 1) / (_SERIES_ORDERS + 2))
        second[small] = (
            mean[small]
            * mean[small] ** 2
            * polyval(-t[small], (_SERIES_ORDERS + 1) * (_SERIES_ORDERS + 2) / (_SERIES_ORDERS + 3))
        )
    return first, second
