"""The base class of families with one mean and a variance function."""

from abc import abstractmethod

import numpy as np

from glmkit._arrays import Array
from glmkit._data.summaries import ResponseSummary
from glmkit._families.base import TINY, Curvature, Derivatives, Family, Information, Margin, apply_weights, sum_weighted
from glmkit._families.links import Link
from glmkit.exceptions import DataError

_MIN_LOG_MEAN = -700.0  # exp() underflows below this
BOUNDARY_TOLERANCE = 1e-10
LIMIT_MEAN = 1e-149  # a mean below this comes from an infinite linear predictor under an algebraic link


class ExponentialFamily(Family):
    """A subclass sets `name`, `default_link` and `variance_power`, and defines `compute_unit_deviance`."""

    canonical_link = ""
    has_working_response = True

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self.is_canonical = link.name == self.canonical_link
        self.supports_aggregation = True

    @property
    def is_least_squares(self) -> bool:
        return self.is_canonical and self.variance_power == 0

    @property
    def is_single_index(self) -> bool:
        return True

    @abstractmethod
    def compute_unit_deviance(self, y: Array, mean: Array, auxiliary: Array) -> Array: ...

    def compute_variance(self, mean: Array, auxiliary: Array) -> Array | float:
        match self.variance_power:  # a general power is slow
            case 0:
                return 1.0
            case 1:
                return mean
            case 3:
                return mean * mean**2
        return mean**self.variance_power

    def compute_log_variance_derivative(self, mean: Array, auxiliary: Array) -> Array | float:
        """d log V / d mean."""
        return self.variance_power / mean if self.variance_power else 0.0

    def compute_deviance(self, state: Array, auxiliary: Array, y: Array) -> Array:
        return self._compute_clipped_deviance(y, *self._compute_clipped_mean(state), auxiliary)

    def compute_derivatives(
        self, state: Array, auxiliary: Array, y: Array, weights: Array | None, information: Information | None
    ) -> Derivatives:
        mean, log_clipping = self._compute_clipped_mean(state)
        derivative = self.link.compute_derivative(state, mean)
        score, curvature = y - mean, derivative
        if not self.is_canonical or self.variance_power > 1:
            ratio = derivative / np.maximum(self.compute_variance(mean, auxiliary), TINY)
            score *= ratio
            curvature = derivative * ratio
        if information == "observed" and not self.is_canonical:
            variance_term = derivative * self.compute_log_variance_derivative(mean, auxiliary)
            curvature = curvature - score * (self.link.compute_derivative_ratio(state) - variance_term)
        working_weights = curvature if isinstance(curvature, np.ndarray) else np.full(len(y), curvature)
        return Derivatives(
            sum_weighted(self._compute_clipped_deviance(y, mean, log_clipping, auxiliary), weights),
            apply_weights(score, weights)[None],
            information and Curvature({(0, 0): apply_weights(working_weights, weights)}),
        )

    def compute_mean(self, state: Array, auxiliary: Array) -> Array:
        mean = self.get_link(auxiliary).compute_mean(state)
        return (np.where(np.abs(mean) < LIMIT_MEAN, 0, mean) if self.link.has_algebraic_tail else mean)[None]

    def compute_jacobian(self, state: Array, auxiliary: Array) -> Array:
        link = self.get_link(auxiliary)
        jacobian = np.zeros((1, 1 + self.auxiliary_count, len(state)))
        jacobian[0, 0] = link.compute_derivative(state, link.compute_mean(state))
        return jacobian

    def get_mean_range(self) -> tuple[float, float]:
        return (0.0 if self.variance_power else -np.inf), (1.0 if self.is_probability else np.inf)

    def is_on_boundary(self, mean: Array, response_mean: float) -> bool:
        is_bounded = self.variance_power and self.link.eta_at_zero == 0
        return bool(is_bounded and mean.min(initial=np.inf) < BOUNDARY_TOLERANCE * response_mean)

    def compute_margins(self, state: Array, auxiliary: Array, y: Array) -> list[Margin]:
        gap = np.where(y <= 0, np.abs(self.link.compute_mean(state)), np.inf)
        return [Margin(np.full((1, len(y)), np.sign(self.link.eta_at_zero)), gap)]

    def compute_null_parameters(
        self, summary: ResponseSummary, outcome_totals: tuple[float, ...]
    ) -> tuple[Array, Array]:
        mean = summary.weighted_sum / summary.weight_sum
        if mean <= 0 and (self.variance_power or self.link.name not in ("identity", "inverse")):
            mean = max(summary.maximum / 10, 0) or 0.1
        with np.errstate(all="ignore"):
            return self.link.compute_eta(np.array([mean])), np.zeros(self.auxiliary_count)

    def compute_working_response(self, y: Array, null_eta: Array) -> tuple[Array, Array]:
        mean = self.compute_start_mean(y, float(self.link.compute_mean(null_eta)[0]))
        eta = self.link.compute_eta(mean)
        derivative = self.link.compute_derivative(eta, mean)
        weights = np.ones(len(y)) * derivative**2 / self.compute_variance(mean, np.zeros(self.auxiliary_count))
        return eta + (y - mean) / derivative, weights

    def compute_start_mean(self, y: Array, null_mean: float) -> Array:
        """Valid means halfway between the responses and their mean."""
        mean = (y + null_mean) / 2
        return mean if self.is_least_squares else np.where(mean * null_mean > 0, mean, null_mean / 10)

    def _compute_clipped_mean(self, state: Array) -> tuple[Array, Array | None]:
        """A mean that does not underflow, and the logarithm of the true mean's ratio to it, if any is clipped."""
        if not self.link.is_log or not state.min(initial=0) < _MIN_LOG_MEAN:
            return self.link.compute_mean(state), None
        return np.exp(np.maximum(state, _MIN_LOG_MEAN)), np.minimum(state - _MIN_LOG_MEAN, 0)

    def _compute_clipped_deviance(self, y: Array, mean: Array, log_clipping: Array | None, auxiliary: Array) -> Array:
        deviance = self.compute_unit_deviance(y, mean, auxiliary)
        if self.variance_power and not self.link.is_log:
            deviance[~(mean > 0)] = np.nan
        return deviance if log_clipping is None or self.variance_power != 1 else deviance - 2 * y * log_clipping

    def _build_range_error(self, name: str, summary: ResponseSummary, requirement: str, remedy: str) -> DataError:
        return build_range_error(self.name, name, summary, requirement, remedy)


def build_range_error(
    family_name: str, name: str, summary: ResponseSummary, requirement: str, remedy: str
) -> DataError:
    return DataError(
        f"The response {name!r} runs from {summary.minimum:g} to {summary.maximum:g}, and the {family_name} family "
        f"needs {requirement}. {remedy}"
    )
