"""The distribution of a new observation: the family's, integrated over the sampling distribution of its mean."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy import special

from glmkit._arrays import Array
from glmkit._families.base import TINY
from glmkit._inference.mean_distribution import MeanDistribution
from glmkit._inference.part_uncertainty import PartUncertainty
from glmkit._inference.quantile_search import MAX_QUANTILE, MIN_POSITIVE_QUANTILE, QuantileSearch
from glmkit._inference.response_distribution import ResponseDistribution

# Pairs of a bound and a node count. Gauss–Hermite quadrature is accurate while the confidence limits of the mean
# are within the bound of its estimate, in standard deviations of the response.
_HERMITE_RULES = ((0.1, 2), (0.4, 4), (1.0, 7))
_GRADED_NODE_COUNT = 40
_GRADED_MARGIN = 3.5  # standard errors that the graded nodes extend beyond the critical value
_MIN_TRANSITION_WIDTH = 0.01  # in standard errors
_MAX_COMPLEMENT_DEVIATE = 4.0  # up to here 1 - cdf is accurate, and SciPy's sf can be 25 times slower
_MAX_CRITICAL_VALUE = 7.5  # SciPy's tail probabilities lose accuracy beyond it


@dataclass(frozen=True)
class PredictiveDistribution:
    response: ResponseDistribution
    means: MeanDistribution  # of the first linear predictor, with one-dimensional arrays
    parts: PartUncertainty | None = None  # of the other linear predictors

    def select_rows(self, index: Array) -> PredictiveDistribution:
        parts = self.parts and self.parts.select_rows(index)
        return PredictiveDistribution(self.response.select_rows(index), self.means.select_rows(index), parts)

    def compute_limits(self, noise_critical_value: float, mean_critical_value: float | Array) -> tuple[Array, Array]:
        """Equal-tailed limits. The two critical values carry the df of the dispersion and of the mean's error."""
        mean = self.means.compute_mean(0.0)
        if self.response.family.is_least_squares:
            noise_margin = noise_critical_value * self.response.compute_noise(mean)
            margin = np.hypot(noise_margin, mean_critical_value * self.means.std_error)
            return mean - margin, mean + margin
        # Both sources are integrated as normal, at the tail probability that gives the t limits of either alone.
        critical_value = min(noise_critical_value, _MAX_CRITICAL_VALUE)
        std_error = self.means.std_error * mean_critical_value / critical_value
        return replace(self, means=replace(self.means, std_error=std_error))._find_limits(critical_value)

    def _find_limits(self, critical_value: float) -> tuple[Array, Array]:
        mean, mean_limits = self.means.compute_mean(0.0), np.array(self.means.compute_limits(critical_value))
        noise = self.response.compute_noise(np.array([mean, *mean_limits])).min(axis=0)
        relative_margin = np.abs(mean_limits - mean).max(axis=0) / noise
        bounds = [bound for bound, _ in _HERMITE_RULES]
        node_counts: list[int | None] = [node_count for _, node_count in _HERMITE_RULES]
        rule_index = np.searchsorted(bounds, relative_margin)  # NaN sorts last, and so gets the graded rule
        is_defined = ~np.isnan(mean_limits).any(axis=0) & (self.response.weights > 0) & (self.response.dispersion > 0)
        limits = np.full(mean_limits.shape, np.nan)
        for limit, mean_limit, sign in zip(limits, mean_limits, (-1, 1)):
            # The mean itself is at the end of its range with at least the tail probability.
            is_saturated = is_defined & (mean_limit == self.means.mean_range[sign > 0])
            limit[is_saturated] = mean_limit[is_saturated]
            for rule, node_count in enumerate([*node_counts, None]):
                if len(index := np.flatnonzero(is_defined & ~is_saturated & (rule_index == rule))):
                    limit[index] = self.select_rows(index)._find_quantile(sign * critical_value, node_count)
        return limits[0], limits[1]

    def _clip_mean(self, mean: Array) -> Array:
        """A mean for which SciPy's distributions are defined."""
        lowest = -MAX_QUANTILE if self.means.mean_range[0] < 0 else MIN_POSITIVE_QUANTILE
        return np.clip(mean, lowest, MAX_QUANTILE)

    def _find_quantile(self, deviate: float, node_count: int | None) -> Array:
        """The quantile at the probability Φ(`deviate`). A `node_count` of None selects the graded rule."""
        low, high = map(self._clip_mean, self.means.compute_limits(1.0))
        center = self._clip_mean(self.means.compute_mean(0.0))
        center = np.where(np.isnan(center), low, center)
        noise = self.response.compute_noise(center)
        family, multiplier = self.response.family, self.response.compute_multiplier(center)
        lowest, highest = (multiplier * end for end in self.means.mean_range)
        search = QuantileSearch(lowest, highest, noise * multiplier, family.is_discrete)

        def compute_deviate(index: Array, quantile: Array) -> Array:
            rows = self.select_rows(index)
            if node_count is None:
                # A count's distribution function changes most where the mean is midway to the next count.
                response = (quantile + family.is_discrete / 2) / multiplier[index]
                nodes, node_weights = rows._build_graded_rule(response, abs(deviate) + _GRADED_MARGIN)
            else:
                nodes, node_weights = (values[:, None] for values in hermegauss(node_count))
            is_upper = deviate > _MAX_COMPLEMENT_DEVIATE
            tails = rows._compute_tails(nodes, quantile, is_upper)
            tail = (tails * node_weights).sum(axis=0) / node_weights.sum(axis=0)
            return (-1 if is_upper else 1) * special.ndtri(np.clip(tail, 0, 1))

        if family.has_zero_mass:  # an upper bound of 0 ends the search at its first step
            is_zero = compute_deviate(np.arange(len(center)), np.zeros(len(center))) >= deviate
            search = replace(search, highest=np.where(is_zero, 0, highest))
        mean_error = np.minimum(high - center, center - low)
        spread = np.hypot(noise, mean_error)
        return search.find_quantiles(compute_deviate, deviate, center * multiplier, spread * multiplier) / multiplier

    def _compute_tails(self, nodes: Array, quantile: Array, is_upper: bool) -> Array:
        """Nodes × rows, for a mean at `nodes` standard errors, integrated over the other linear predictors."""
        means = self._clip_mean(self.means.compute_mean(nodes))
        if self.parts is None:
            return self.response.compute_tail(means, quantile, is_upper)
        tails = np.zeros(means.shape)
        for shifts, weight in self.parts.generate_shifts(nodes):
            tails += weight * self.response.compute_tail(means, quantile, is_upper, shifts)
        return tails

    def _build_graded_rule(self, response: Array, max_deviate: float) -> tuple[Array, Array]:
        """Nodes × rows and their weights, for a mean that is more uncertain than the response.

        The integrand is then nearly a step, at the mean that equals `response`. A sinh transform of the midpoint
        rule puts the nodes densest there.
        """
        link, std_error = self.means.link, np.maximum(self.means.std_error, TINY)
        eta = link.compute_eta(response)
        center = (eta - self.means.eta) / std_error
        width = self.response.compute_noise(response) / np.abs(link.compute_derivative(eta, response) * std_error)
        center = np.clip(np.nan_to_num(center), -max_deviate, max_deviate)
        width = np.clip(np.nan_to_num(width, nan=max_deviate), _MIN_TRANSITION_WIDTH, max_deviate)
        start, stop = (np.arcsinh((end - center) / width) for end in (-max_deviate, max_deviate))
        grid = start + (stop - start) * (np.arange(_GRADED_NODE_COUNT)[:, None] + 0.5) / _GRADED_NODE_COUNT
        nodes = center + width * np.sinh(grid)
        return nodes, np.cosh(grid) * np.exp(-(nodes**2) / 2)
