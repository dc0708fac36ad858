"""The distribution of a response as a function of the mean of its first linear predictor."""

from dataclasses import dataclass, replace

import numpy as np

from glmkit._arrays import Array
from glmkit._families.base import Family

_NEGLIGIBLE_LOG_ODDS = -30.0


@dataclass(frozen=True)
class ResponseDistribution:
    """Each method takes `mean` as rows or as nodes × rows, and holds the other linear predictors at `eta`."""

    family: Family
    auxiliary: Array
    dispersion: float
    weights: Array
    eta: Array  # predictors × rows
    divergence: Array | None  # inputs × rows

    def select_rows(self, index: Array) -> ResponseDistribution:
        divergence = None if self.divergence is None else self.divergence[:, index]
        return replace(self, weights=self.weights[index], eta=self.eta[:, index], divergence=divergence)

    def compute_noise(self, mean: Array) -> Array:
        """The standard deviation of the response, without any extra zeros."""
        if not self.family.is_full_likelihood:
            variance: Array = np.broadcast_to(self.family.compute_variance(mean, self.auxiliary), mean.shape)
        else:
            is_zero_part = np.array(self.family.predictor_parts)[:, None] == "zero"
            without_zeros = replace(self, eta=np.where(is_zero_part, _NEGLIGIBLE_LOG_ODDS, self.eta), divergence=None)
            state, weights = without_zeros._build_flat_state(mean)
            variance = np.broadcast_to(self.family.compute_response_variance(state, self.auxiliary, weights), mean.size)
        return np.sqrt(self.dispersion * variance.reshape(mean.shape) / self.weights)

    def compute_multiplier(self, mean: Array) -> Array:
        """The factor from the response to the values that `compute_tail` takes, such as the number of trials."""
        if not self.family.is_full_likelihood:
            multiplier = self.family.get_distribution(mean, self.auxiliary, self.dispersion, self.weights)[1]
        else:
            state, weights = self._build_flat_state(mean)
            multiplier = self.family.get_response_distribution(state, self.auxiliary, self.dispersion, weights)[1]
        return np.broadcast_to(multiplier, mean.shape)

    def compute_tail(self, mean: Array, value: Array, is_upper: bool, shifts: Array | None = None) -> Array:
        """The probability above each row's `value` if `is_upper`, and otherwise at or below it.

        `shifts` are added to the other linear predictors. Each has the shape of `mean`.
        """
        if not self.family.is_full_likelihood:
            distribution = self.family.get_distribution(mean, self.auxiliary, self.dispersion, self.weights)[0]
        else:
            state, weights = self._build_flat_state(mean, shifts)
            distribution = self.family.get_response_distribution(state, self.auxiliary, self.dispersion, weights)[0]
            value = np.broadcast_to(value, mean.shape).ravel()
        return (distribution.sf(value) if is_upper else distribution.cdf(value)).reshape(mean.shape)

    def _build_flat_state(self, mean: Array, shifts: Array | None = None) -> tuple[Array, Array]:
        """The state and the weight of each entry of `mean`."""
        rows = self.select_rows(np.arange(mean.size) % len(self.weights))
        eta = np.vstack([self.family.link.compute_eta(mean.ravel()), rows.eta[1:]])
        if shifts is not None:
            eta[1:] += shifts.reshape(len(shifts), -1)
        return self.family.compute_state(eta, self.auxiliary, rows.divergence), rows.weights
