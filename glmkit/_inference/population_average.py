"""The population's mean: a family's mean, integrated over a normal random effect in the first linear predictor."""

from typing import NamedTuple

import numpy as np

from glmkit._arrays import Array
from glmkit._families.base import Family
from glmkit._families.links import PowerLink
from glmkit.exceptions import FitError

# The trapezoid rule converges geometrically for these integrands, and unlike Gauss–Hermite quadrature it resolves
# an inverse link that is steep relative to the effect's standard deviation. These steps give about 8 digits.
_MAX_DEVIATE_STEP, _MAX_ETA_STEP = 0.75, 0.5
_MAX_DEVIATE = 7.0
_MAX_HALF_NODE_COUNT = 500
_MIN_STANDARD_DEVIATION = 1e-5  # the derivative in the variance is a difference quotient over it


class AverageMeans(NamedTuple):
    mean: Array  # outputs × rows
    jacobian: Array  # outputs × inputs × rows
    variance_derivative: Array  # outputs × rows: the derivative of `mean` in the variance of the random effects


def validate_random_effects(family: Family, random_effects: str) -> None:
    """Raise FitError if a mixed model of `family` has no mean of this kind."""
    if random_effects == "average" and isinstance(family.link, PowerLink) and family.link.power < 0:
        raise FitError(
            f"The mean over the groups does not exist under the {family.link.name} link, because a normal random "
            'effect can bring the linear predictor to 0. Refit with link="log", or use random_effects="zero".'
        )


def _build_normal_rule(standard_deviation: Array, is_bounded: bool) -> tuple[Array, Array]:
    """Standard normal deviates and their weights, to integrate a function of eta + standard_deviation × deviate.

    Unless `is_bounded`, the function may grow exponentially, which moves the mass of the integrand upward.
    """
    largest = float(np.max(standard_deviation, initial=_MIN_STANDARD_DEVIATION, where=np.isfinite(standard_deviation)))
    limit = _MAX_DEVIATE + (0 if is_bounded else largest)
    half_count = min(int(np.ceil(limit / min(_MAX_DEVIATE_STEP, _MAX_ETA_STEP / largest))), _MAX_HALF_NODE_COUNT)
    deviates = np.linspace(-limit, limit, 2 * half_count + 1)
    weights = np.exp(-(deviates**2) / 2)
    return deviates, weights / weights.sum()


def compute_average_means(
    family: Family, eta: Array, auxiliary: Array, divergence: Array | None, variance: Array | float
) -> AverageMeans:
    """`eta` is predictors × rows, without random effects, and `variance` is that of each row's random effects."""
    validate_random_effects(family, "average")
    variance = np.broadcast_to(variance, eta.shape[1:])

    def evaluate_shifted(shift: Array | float) -> tuple[Array, Array]:
        state = family.compute_state(np.vstack([eta[0] + shift, eta[1:]]), auxiliary, divergence)
        return family.compute_mean(state, auxiliary), family.compute_jacobian(state, auxiliary)

    link = family.link
    with np.errstate(all="ignore"):
        if family.is_single_index and not family.get_link_combinations()[0][0, 0]:  # a part without random effects
            mean, jacobian = evaluate_shifted(0.0)
            return AverageMeans(mean, jacobian, np.zeros(mean.shape))
        if family.is_single_index and link.is_log:
            mean, jacobian = evaluate_shifted(variance / 2)
            return AverageMeans(mean, jacobian, mean / 2)
        if link.is_identity or (family.is_single_index and isinstance(link, PowerLink) and link.power == 0.5):
            mean, jacobian = evaluate_shifted(0.0)
            derivative = np.full(mean.shape, 0.0 if link.is_identity else 1.0)
            return AverageMeans(mean + derivative * variance, jacobian, derivative)
        standard_deviation = np.maximum(np.sqrt(variance), _MIN_STANDARD_DEVIATION)
        mean = np.zeros((family.output_count, eta.shape[1]))
        jacobian, derivative = np.zeros((len(mean), len(eta) + len(auxiliary), eta.shape[1])), np.zeros(mean.shape)
        for deviate, weight in zip(*_build_normal_rule(standard_deviation, family.is_probability)):
            node_mean, node_jacobian = evaluate_shifted(deviate * standard_deviation)
            mean += weight * node_mean
            jacobian += weight * node_jacobian
            derivative += weight * deviate * node_jacobian[:, 0]
        if divergence is not None:  # the weights sum to 1 only up to rounding, and a limit must stay exact
            mean = np.where((divergence != 0).any(axis=0) & (jacobian == 0).all(axis=1), node_mean, mean)
    return AverageMeans(mean, jacobian, derivative / (2 * standard_deviation))
