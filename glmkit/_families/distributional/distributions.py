"""The distributions that SciPy lacks. Their parameters broadcast against their arguments."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from glmkit._arrays import Array
from glmkit._families.base import TINY, Distribution

# A series is summed over this many standard deviations on each side of its mode, and a few more terms for skewness.
_SERIES_HALF_WIDTH, _SERIES_EXTRA_TERMS = 8.5, 6
_MIN_NODES_PER_DEVIATION = 1.3  # the trapezoidal rule then has a relative error near exp(-2 * (1.3 * pi) ** 2)
_NEGLIGIBLE_TERM = 1e-14  # relative to the sum
_MAX_COUNT = 2.0**53


def build_series_nodes(mode: Array, deviation: Array, resolution: Array | None = None) -> tuple[Array, Array]:
    """The indices j ≥ 1 at which to sum a bell-shaped series, as nodes × rows, and each row's spacing of them.

    `resolution` is the width of the narrowest feature of the terms, if it is less than their standard `deviation`.
    """
    max_step = (deviation if resolution is None else resolution) / _MIN_NODES_PER_DEVIATION
    step = np.floor(max_step).clip(1)
    half_width = _SERIES_HALF_WIDTH * deviation + _SERIES_EXTRA_TERMS
    first = np.maximum(np.floor(mode - half_width), 1)
    node_count = int(np.nan_to_num((mode + half_width - first) / step).max(initial=0)) + 2
    return first + np.multiply.outer(np.arange(node_count), step), step


@dataclass(frozen=True)
class ZeroMixture:
    """0 with `zero_probability`, and otherwise a draw from `conditional`."""

    conditional: Distribution
    zero_probability: Array
    conditional_probability: Array
    is_discrete: bool

    def cdf(self, x: Array | float, /) -> Array:
        return self.zero_probability * np.greater_equal(x, 0) + self._scale(self.conditional.cdf(x))

    def sf(self, x: Array | float, /) -> Array:
        return self.zero_probability * np.less(x, 0) + self._scale(self.conditional.sf(x))

    def pmf(self, x: Array | float, /) -> Array:
        mass = self.zero_probability * np.equal(x, 0)
        return mass + self._scale(self.conditional.pmf(x)) if self.is_discrete else mass

    def rvs(self, *, size: tuple[int, ...], random_state: np.random.Generator) -> Array:
        draws = self.conditional.rvs(size=size, random_state=random_state)
        return np.where(random_state.random(size) < self.zero_probability, 0, draws)

    def _scale(self, probability: Array) -> Array:
        return np.where(self.conditional_probability == 0, 0, self.conditional_probability * probability)


@dataclass(frozen=True)
class TruncatedCounts:
    """A count from `counts`, given that it is positive."""

    counts: Distribution

    def cdf(self, x: Array | float, /) -> Array:
        # Each difference is accurate where the probabilities in it are small.
        zero_probability, positive_probability = self.counts.pmf(0), self.counts.sf(0)
        from_below = (self.counts.cdf(x) - zero_probability) / positive_probability
        return np.where(np.less(x, 1), 0, np.where(zero_probability < 0.5, from_below, 1 - self.sf(x)))

    def sf(self, x: Array | float, /) -> Array:
        return self.counts.sf(np.maximum(x, 0)) / self.counts.sf(0)

    def pmf(self, x: Array | float, /) -> Array:
        return np.greater(x, 0) * self.counts.pmf(x) / self.counts.sf(0)

    def rvs(self, *, size: tuple[int, ...], random_state: np.random.Generator) -> Array:
        """By inversion of the upper tail, since rejecting zeros is slow where they are likely."""
        tail = (1 - random_state.random(size)) * self.counts.sf(0)
        lower, upper = np.zeros(size), np.ones(size)
        while (is_below := (self.counts.sf(upper) > tail) & (upper < _MAX_COUNT)).any():
            lower, upper = np.where(is_below, upper, lower), np.where(is_below, 4 * upper, upper)
        while (upper - lower > 1).any():
            middle = np.ceil((lower + upper) / 2)
            is_below = (self.counts.sf(middle) > tail) & (middle < _MAX_COUNT)
            lower, upper = np.where(is_below, middle, lower), np.where(is_below, upper, middle)
        return upper


@dataclass(frozen=True)
class CompoundPoissonGamma:
    """The sum of a Poisson number, with mean `rate`, of gamma amounts."""

    rate: Array
    shape: float
    scale: Array

    @classmethod
    def from_tweedie(cls, mean: Array, dispersion: Array | float, power: float) -> CompoundPoissonGamma:
        rate = mean ** (2 - power) / (dispersion * (2 - power))
        return cls(rate, (2 - power) / (power - 1), dispersion * (power - 1) * mean ** (power - 1))

    def cdf(self, x: Array | float, /) -> Array:
        return np.where(np.less(x, 0), 0, np.minimum(np.exp(-self.rate) + self._sum_tails(special.gammainc, x), 1))

    def sf(self, x: Array | float, /) -> Array:
        return np.where(np.less(x, 0), 1, np.minimum(self._sum_tails(special.gammaincc, x), 1))

    def pmf(self, x: Array | float, /) -> Array:
        return np.exp(-self.rate) * np.equal(x, 0)

    def rvs(self, *, size: tuple[int, ...], random_state: np.random.Generator) -> Array:
        return random_state.gamma(random_state.poisson(self.rate, size) * self.shape, self.scale)

    def _sum_tails(self, compute_gamma_tail: np.ufunc, x: Array | float) -> Array:
        rate, scaled = np.broadcast_arrays(self.rate, np.maximum(x, 0) / np.maximum(self.scale, 1e-150))
        deviation = np.sqrt(rate)
        nodes, step = build_series_nodes(rate, deviation, deviation / np.sqrt(1 + self.shape))
        rate, scaled, nodes = rate.ravel(), scaled.ravel(), nodes.reshape(len(nodes), -1)
        totals, log_rate, index = np.zeros(len(rate)), np.log(np.maximum(rate, TINY)), np.arange(len(rate))
        for row in nodes:
            j, own_rate = row[index], rate[index]
            probability = np.exp(j * log_rate[index] - own_rate - special.gammaln(j + 1))
            term = probability * compute_gamma_tail(j * self.shape, scaled[index])
            totals[index] += term
            # The terms are bell-shaped. Those of the lower tail decrease at least from the Poisson mode on.
            is_past_mode = j > own_rate if compute_gamma_tail is special.gammainc else term > 0
            index = index[~(is_past_mode & (term <= _NEGLIGIBLE_TERM * totals[index]))]
            if not len(index):
                break
        return totals.reshape(step.shape) * step
