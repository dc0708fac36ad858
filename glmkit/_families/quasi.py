"""Quasi-likelihood families with an arbitrary variance function."""

from collections.abc import Callable, Hashable
from copy import copy

import numpy as np
from numpy.polynomial.legendre import leggauss

from glmkit._arrays import Array
from glmkit._data.summaries import ResponseSummary
from glmkit._families.base import Derivatives, Family, Information
from glmkit._families.binomial import QuasiBinomial
from glmkit._families.exponential import ExponentialFamily
from glmkit._families.links import LINKS, Link
from glmkit.exceptions import DataError

type VarianceFunction = Callable[[Array], Array]

PROBE_MEANS = np.array([0.13, 0.37, 0.81])  # two variance functions are taken to be equal if they agree here
# The deviance can be infinite at an end of the mean's range, so its integral stops this far from it.
_PROPORTION_MARGIN = 1e-8
_RELATIVE_MARGIN = 1e-12  # of the mean response
_ZERO_VARIANCE = 1e-9  # relative to the variance at a mean of 0.5
_DIFFERENCE_STEP = 1e-5
_NODES, _NODE_WEIGHTS = leggauss(40)


class Quasi(ExponentialFamily):
    """For a mean that is positive, or unbounded if its variance at 0 is not 0."""

    name = "quasi"
    default_link = "log"
    statsmodels_name = "gaussian"  # with its variance and deviance replaced
    has_dispersion, has_likelihood = True, False

    def __init__(self, link: Link, variance_function: VarianceFunction) -> None:
        super().__init__(link)
        self.variance_function = variance_function
        self.margin = _PROPORTION_MARGIN
        self.is_canonical = self.supports_aggregation = False
        near_zero = _evaluate_variance(variance_function, np.array([1e-7, 1e-6]))
        has_lower_bound = self.is_probability or _vanishes_at(variance_function, 0.0)
        self.variance_power = round(float(np.log10(near_zero[1] / near_zero[0])), 3) if has_lower_bound else 0
        # The deviance is integrated on this scale, where the integrand is smooth.
        self._integration_link = LINKS["logit" if self.is_probability else "log" if has_lower_bound else "identity"]

    @property
    def deviance_kind(self) -> str:
        return f"{self.name} {_evaluate_variance(self.variance_function, PROBE_MEANS)}"

    @property
    def likelihood_key(self) -> tuple[Hashable, ...]:
        return *super().likelihood_key, self.deviance_kind

    def validate_response(
        self, name: str, summary: ResponseSummary, has_weights: bool, has_trials: bool = False
    ) -> Family:
        lowest, highest = self.get_mean_range()
        if summary.minimum < lowest or summary.maximum > highest:
            requirement = f"values from {lowest:g} to {highest:g}, where its variance function is positive"
            raise self._build_range_error(name, summary, requirement, "Use another variance function.")
        family = copy(self)
        if not self.is_probability:
            family.margin = _RELATIVE_MARGIN * (summary.weighted_sum / summary.weight_sum or 1.0)
        return family

    def compute_variance(self, mean: Array, auxiliary: Array) -> Array:
        return _evaluate_variance(self.variance_function, mean)

    def compute_log_variance_derivative(self, mean: Array, auxiliary: Array) -> Array:
        link = self._integration_link
        step = _DIFFERENCE_STEP * link.compute_derivative(link.compute_eta(mean), mean)
        ratio = self.compute_variance(mean + step, auxiliary) / self.compute_variance(mean - step, auxiliary)
        return np.nan_to_num(np.log(ratio) / (2 * step), posinf=0, neginf=0)

    def compute_unit_deviance(self, y: Array, mean: Array, auxiliary: Array) -> Array:
        """Twice the integral of (y − t) / V(t) from `mean` to `y`, by Gauss–Legendre quadrature."""
        link = self._integration_link
        start, stop = link.compute_eta(np.array([self._clip_to_margin(mean, y), self._clip_to_margin(y, y)]))
        eta = start + (stop - start) * (_NODES[:, None] + 1) / 2
        values = link.compute_mean(eta)
        integrand = (y - values) * link.compute_derivative(eta, values) / self.compute_variance(values, auxiliary)
        return (stop - start) * (_NODE_WEIGHTS @ integrand)

    def compute_derivatives(
        self, state: Array, auxiliary: Array, y: Array, weights: Array | None, information: Information | None
    ) -> Derivatives:
        derivatives = ExponentialFamily.compute_derivatives(self, state, auxiliary, y, weights, information)
        mean = self.link.compute_mean(state)
        is_constant = self._clip_to_margin(mean, y) != mean  # the deviance of these rows
        derivatives.score[:, is_constant] = 0
        if derivatives.curvature is not None:
            derivatives.curvature.linear[0, 0][is_constant] = 0
        return derivatives

    def _clip_to_margin(self, mean: Array, y: Array) -> Array:
        """`mean`, kept `margin` inside its range in the rows where `y` is at that end of the range."""
        lowest, highest = self.get_mean_range()
        lower_bounds = np.where(y == lowest, lowest + self.margin, -np.inf)
        return np.clip(mean, lower_bounds, np.where(y == highest, highest - self.margin, np.inf))


class QuasiProportion(Quasi, QuasiBinomial):
    """For a mean between 0 and 1. It has the binomial's response and margins, and none of its likelihood."""

    statsmodels_name = "binomial"
    compute_deviance = ExponentialFamily.compute_deviance

    def for_aggregated_rows(self) -> QuasiProportion:
        return self


def create_quasi_family(link: Link, variance_function: VarianceFunction, is_proportion: bool) -> Quasi:
    try:
        variances = _evaluate_variance(variance_function, PROBE_MEANS)
    except (TypeError, ValueError) as error:
        raise DataError(
            f"The family's variance must be a function from an array of means to their variances, "
            f"such as statsmodels' varfuncs.Power(2), not {variance_function!r}."
        ) from error
    if not (np.isfinite(variances) & (variances > 0)).all():
        raise DataError(
            f"The family's variance function must be positive, but gives {variances} at the means {PROBE_MEANS}."
        )
    family_class = QuasiProportion if is_proportion or _vanishes_at(variance_function, 1.0) else Quasi
    return family_class(link, variance_function)


def _evaluate_variance(variance_function: VarianceFunction, mean: Array) -> Array:
    with np.errstate(all="ignore"):
        variances = np.asarray(variance_function(np.ravel(mean)), dtype=float)
    return np.broadcast_to(variances, np.size(mean)).reshape(np.shape(mean))


def _vanishes_at(variance_function: VarianceFunction, mean: float) -> bool:
    at_mean, typical = _evaluate_variance(variance_function, np.array([mean, 0.5]))
    return not at_mean > _ZERO_VARIANCE * typical
