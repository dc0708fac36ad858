"""The interface of a conditional density, and the chain rule for its derivatives.

Inputs and derivatives are keyed by role, so that a density need not know which other parts the model has, nor whether
its dispersion is a linear predictor or an auxiliary parameter.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from glmkit._arrays import Array
from glmkit._data.summaries import ResponseSummary
from glmkit._families.base import ScaledDistribution
from glmkit._families.exponential import ExponentialFamily, build_range_error
from glmkit._families.links import Link
from glmkit.exceptions import DataError

MEAN, ZERO, DISPERSION, POWER = range(4)  # the roles, in the order of a family's inputs

MAX_LOG_MEAN = 150.0  # the fourth power of a count's mean does not overflow below this
MAX_LOG_DISPERSION = 600.0
# A row whose outcome has a probability this close to 1 is saturated. One input causes that, by the looser bound.
SATURATED_GAP, CAUSE_GAP = 1e-8, 1e-3

type RoleValues = dict[int, Array | float]


@dataclass
class LogDensity:
    value: Array
    score: dict[int, Array]
    curvature: dict[tuple[int, int], Array]  # minus the second derivatives, for each pair k ≤ j of roles

    def apply_chain_rule(self, role: int, first: Array | float, second: Array | float) -> None:
        """Change the variable of `role`. `first` and `second` are the old variable's derivatives in the new one."""
        for pair, curvature in self.curvature.items():
            if pair == (role, role):
                self.curvature[pair] = curvature * first**2 - self.score[role] * second
            elif role in pair:
                self.curvature[pair] = curvature * first
        self.score[role] = self.score[role] * first


class RoleMargin(NamedTuple):
    """A `Margin` by role. Its direction is 0 in a row whose likelihood does not depend on those inputs."""

    direction: RoleValues
    gap: Array


def select_rows(inputs: RoleValues, index: Array) -> RoleValues:
    return {role: values[index] if isinstance(values, np.ndarray) else values for role, values in inputs.items()}


class Density(ABC):
    """The distribution of a response, given the linear predictor of its mean and any other inputs."""

    name: str
    start_family: ClassVar[type[ExponentialFamily]]  # the GLM that gives start values
    roles: tuple[int, ...] = (MEAN,)
    dispersion_name = "dispersion"  # in `Fit.stats`
    dispersion_description = "log dispersion"
    nonconvergence_advice = ""
    shape_start_values: tuple[float, ...] = ()
    is_discrete = is_probability = is_truncated = has_zero_mass = False
    uses_prior_weights = False  # whether `y` has a second row of trials or precisions
    has_monotone_margins = True

    def __init__(self, link: Link, has_dispersion_formula: bool = False) -> None:
        self.link, self.has_dispersion_formula = link, has_dispersion_formula

    @abstractmethod
    def compute_log_density(self, inputs: RoleValues, y: Array) -> LogDensity: ...

    @abstractmethod
    def compute_variance(self, inputs: RoleValues) -> Array:
        """The variance at unit weight."""

    @abstractmethod
    def get_distribution(self, inputs: RoleValues, weights: Array) -> ScaledDistribution: ...

    @abstractmethod
    def validate_response(self, name: str, summary: ResponseSummary, has_hurdle: bool) -> None: ...

    def compute_mean(self, inputs: RoleValues) -> tuple[Array, RoleValues]:
        """The mean, and its derivatives."""
        eta = np.asarray(inputs[MEAN])
        eta = np.minimum(eta, MAX_LOG_MEAN) if self.link.is_log and self.is_discrete else eta
        mean = self.link.compute_mean(eta)
        return mean, {MEAN: self.link.compute_derivative(eta, mean)}

    def get_mean_range(self) -> tuple[float, float]:
        return 0.0, 1.0 if self.is_probability else np.inf

    def compute_margins(self, inputs: RoleValues, y: Array) -> list[RoleMargin]:
        """By default only the mean can diverge, to 0 where the response is 0."""
        gap = np.where(y <= 0, np.abs(self.compute_mean(inputs)[0]), np.inf)
        can_vanish = np.isinf(self.link.eta_at_zero)
        fixed = np.full(len(y), np.inf)
        mean_margin = RoleMargin(
            {MEAN: np.sign(self.link.eta_at_zero) if can_vanish else 1.0}, gap if can_vanish else fixed
        )
        is_informative = (gap >= SATURATED_GAP).astype(float)
        return [mean_margin, *(RoleMargin({role: is_informative}, fixed) for role in self.roles[1:])]

    def reduce_divergence(self, rates: RoleValues) -> RoleValues:
        """The rates of divergence, without any component whose limit the finite parameters already represent."""
        return rates

    def compute_start_inputs(self, relative_variance: float) -> RoleValues:
        """Start values of the other inputs, from the mean ratio of the squared errors to `compute_variance` at 0."""
        return {DISPERSION: np.log(relative_variance)} if DISPERSION in self.roles else {}

    def transform_auxiliary(self, role: int, value: float) -> tuple[str, float, float]:
        """The name of an auxiliary parameter in `Fit.stats`, its value there, and the derivative of that value."""
        return self.dispersion_name, np.exp(value), np.exp(value)

    def describe_boundary_estimate(self, inputs: RoleValues) -> str | None:
        """A warning, if one of the auxiliary `inputs` is at a limit."""
        return None

    def _invert_link(self, inputs: RoleValues) -> Array:
        return self.link.compute_mean(np.asarray(inputs[MEAN]))

    def _compute_log_mean(self, eta: Array | float) -> Array:
        if not self.link.is_log:
            return np.log(self.link.compute_mean(np.asarray(eta)))
        return np.minimum(eta, MAX_LOG_MEAN) if self.is_discrete else np.asarray(eta)

    def _convert_from_log_mean(self, density: LogDensity, eta: Array | float) -> LogDensity:
        """Change derivatives in the logarithm of the mean to derivatives in `eta`."""
        if not self.link.is_log:
            eta = np.asarray(eta)
            mean = self.link.compute_mean(eta)
            first = self.link.compute_derivative(eta, mean) / mean
            density.apply_chain_rule(MEAN, first, first * (self.link.compute_derivative_ratio(eta) - first))
        return density

    def _convert_from_mean(self, density: LogDensity, eta: Array | float, mean: Array) -> LogDensity:
        """Change derivatives in the mean to derivatives in `eta`."""
        if not self.link.is_identity:
            first = self.link.compute_derivative(np.asarray(eta), mean)
            density.apply_chain_rule(MEAN, first, first * self.link.compute_derivative_ratio(np.asarray(eta)))
        return density

    def _build_range_error(self, name: str, summary: ResponseSummary, requirement: str, remedy: str) -> DataError:
        return build_range_error(self.name, name, summary, requirement, remedy)


def compute_dispersion(inputs: RoleValues) -> Array:
    """The exponential of the dispersion input, which is finite even where that has diverged."""
    return np.exp(np.clip(inputs[DISPERSION], -MAX_LOG_DISPERSION, MAX_LOG_DISPERSION))
