"""Families with a zero part: a structural zero with probability logistic(zeta), and otherwise a density's response."""

from abc import abstractmethod

import numpy as np
from scipy import special

from glmkit._arrays import Array
from glmkit._data.summaries import ResponseSummary
from glmkit._families.base import Family, ScaledDistribution
from glmkit._families.distributional.density import (
    CAUSE_GAP,
    SATURATED_GAP,
    ZERO,
    Density,
    LogDensity,
    RoleMargin,
    RoleValues,
    select_rows,
)
from glmkit._families.distributional.distributions import ZeroMixture
from glmkit._families.distributional.family import DistributionalFamily
from glmkit._families.links import LINKS, Tails
from glmkit.exceptions import DataError

_MIN_START_PROBABILITY = 1e-3


class ZeroPartFamily(DistributionalFamily):
    zero_roles = (ZERO,)

    def get_mean_range(self) -> tuple[float, float]:
        return 0.0, self.density.get_mean_range()[1]

    def compute_response_variance(self, state: Array, auxiliary: Array, weights: Array | None) -> Array:
        inputs = self._get_inputs(state, auxiliary)
        zero, conditional = _compute_probabilities(inputs)
        between = zero * self.density.compute_mean(inputs)[0] ** 2
        if self.density.uses_prior_weights and weights is not None:  # all trials of a row share one structural zero
            between *= weights
        return _multiply_probability(conditional, self.density.compute_variance(inputs) + between)

    def get_response_distribution(
        self, state: Array, auxiliary: Array, dispersion: float, weights: Array
    ) -> ScaledDistribution:
        inputs = self._get_inputs(state, auxiliary)
        zero, conditional = _compute_probabilities(inputs)
        # Where every response is a structural zero, the other inputs are arbitrary and may have diverged.
        inputs |= {role: np.where(conditional == 0, 0.5, inputs[role]) for role in self.roles[: len(state)]}
        distribution, multiplier = self.density.get_distribution(inputs, weights)
        return ZeroMixture(distribution, zero, conditional, self.is_discrete), multiplier

    def _compute_mean(self, inputs: RoleValues) -> tuple[Array, RoleValues]:
        zero, conditional = _compute_probabilities(inputs)
        mean, derivatives = self.density.compute_mean(inputs)
        mean = _multiply_probability(conditional, mean)
        derivatives = {role: _multiply_probability(conditional, values) for role, values in derivatives.items()}
        return mean, derivatives | {ZERO: -zero * mean}

    @abstractmethod
    def _compute_start_log_odds(self, zero_fraction: float) -> float: ...


class Hurdle(ZeroPartFamily):
    """Every zero is structural, so the likelihood is a logistic regression's times that of the positive responses."""

    def __init__(self, density: Density) -> None:
        super().__init__(density)
        self.name, self.has_zero_mass = f"hurdle {density.name.removeprefix('truncated_')}", not density.is_discrete
        self.overdispersion_remedy = self.overdispersion_remedy and 'family="negbin"'

    def validate_response(
        self, name: str, summary: ResponseSummary, has_weights: bool, has_trials: bool = False
    ) -> Family:
        super().validate_response(name, summary, has_weights, has_trials)
        if summary.minimum > 0:
            raise DataError(
                f"The response {name!r} has no zeros, so hurdle= has nothing to model. Remove hurdle=, and use "
                f'family="{self.density.name}".'
            )
        return self

    def compute_working_response(self, y: Array, null_eta: Array) -> tuple[Array, Array]:
        response, weights = super().compute_working_response(y, null_eta)
        return response, weights * (y > 0)

    def _compute_log_density(self, inputs: RoleValues, y: Array) -> LogDensity:
        tails, index = _compute_tails(inputs), np.flatnonzero(y > 0)
        positive = self.density.compute_log_density(select_rows(inputs, index), y[index])

        def expand_rows(values: Array) -> Array:
            expanded = np.zeros(len(y))
            expanded[index] = values
            return expanded

        value, zero_score = tails.log_p, tails.reverse_hazard.copy()
        value[index], zero_score[index] = tails.log_q[index] + positive.value, -tails.hazard[index]
        curvature = {pair: expand_rows(values) for pair, values in positive.curvature.items()}
        curvature |= dict.fromkeys((_pair_with_zero(role) for role in positive.score), np.zeros(len(y)))
        return LogDensity(
            value,
            {role: expand_rows(score) for role, score in positive.score.items()} | {ZERO: zero_score},
            curvature | {(ZERO, ZERO): tails.hazard * tails.reverse_hazard},
        )

    def _compute_role_margins(self, inputs: RoleValues, y: Array) -> list[RoleMargin]:
        (zero, conditional), is_zero = _compute_probabilities(inputs), y == 0
        margins = [_release_rows(margin, is_zero) for margin in self.density.compute_margins(inputs, y)]
        return [*margins, RoleMargin({ZERO: np.where(is_zero, 1.0, -1.0)}, np.where(is_zero, conditional, zero))]

    def _compute_start_log_odds(self, zero_fraction: float) -> float:
        return float(special.logit(np.clip(zero_fraction, _MIN_START_PROBABILITY, 1 - _MIN_START_PROBABILITY)))


class ZeroInflated(ZeroPartFamily):
    """A zero is either structural or the density's own."""

    has_zero_inflation = True

    def __init__(self, density: Density) -> None:
        super().__init__(density)
        self.name, self.has_monotone_margins = f"zero-inflated {density.name}", False

    def describe_parts(self) -> dict[str, str]:
        return super().describe_parts() | {"zero": "log odds of an extra zero"}

    def describe_part_limit(self, part: str, sign: int, rows: str) -> str | None:
        if (part, sign) != ("zero", -1):
            return super().describe_part_limit(part, sign, rows)
        return (
            f"The zero inflation vanishes in {rows}: the {self.density.name} family accounts for the zeros there, so "
            "the probability of an extra zero tends to 0. This fit is that limit, which has no zero inflation in "
            "those rows. Simplify or remove zero_inflation=."
        )

    def _compute_log_density(self, inputs: RoleValues, y: Array) -> LogDensity:
        tails, density = _compute_tails(inputs), self.density.compute_log_density(inputs, y)
        zero, conditional = tails.hazard, tails.reverse_hazard
        index = np.flatnonzero(self._get_values(y) == 0)
        value = density.value + tails.log_q
        log_structural, log_sampled = tails.log_p[index], value[index]
        # The posterior probabilities that a zero is structural, and that it is sampled from the density.
        posterior = LINKS["logit"].compute_tails(log_structural - log_sampled)
        structural, sampled = posterior.hazard, posterior.reverse_hazard
        value[index] = np.maximum(log_structural, log_sampled) - np.maximum(posterior.log_p, posterior.log_q)
        variance = structural * sampled

        zero_score, zero_curvature = -zero, zero * conditional
        zero_score[index] = structural * conditional[index] - sampled * zero[index]
        zero_curvature[index] -= variance
        scores = {role: score[index] for role, score in density.score.items()}
        for (k, j), curvature in density.curvature.items():
            curvature[index] = sampled * curvature[index] - variance * scores[k] * scores[j]
        for role, score in scores.items():
            density.score[role][index] = sampled * score
            density.curvature[_pair_with_zero(role)] = cross = np.zeros(len(value))
            cross[index] = variance * score
        return LogDensity(value, density.score | {ZERO: zero_score}, density.curvature | {(ZERO, ZERO): zero_curvature})

    def _compute_role_margins(self, inputs: RoleValues, y: Array) -> list[RoleMargin]:
        tails, is_zero = _compute_tails(inputs), self._get_values(y) == 0
        zero, conditional = tails.hazard, tails.reverse_hazard
        log_density = self.density.compute_log_density(inputs, y).value
        positive_gap = np.where(is_zero, -np.expm1(log_density), np.inf)
        is_saturated = conditional * positive_gap < SATURATED_GAP
        is_density_cause = is_saturated & (positive_gap < CAUSE_GAP)
        margins = [
            _release_rows(
                RoleMargin(margin.direction, np.where(is_density_cause, margin.gap * conditional, margin.gap)),
                is_saturated & ~is_density_cause,
            )
            for margin in self.density.compute_margins(inputs, y)
        ]
        lower_gap = np.where(is_zero, special.expit(inputs[ZERO] - log_density), zero)
        upper_gap = np.where(is_zero, conditional, np.inf)
        zero_margin = RoleMargin({ZERO: np.where(upper_gap < lower_gap, 1.0, -1.0)}, np.minimum(lower_gap, upper_gap))
        return [*margins, _release_rows(zero_margin, is_density_cause)]

    def _compute_start_log_odds(self, zero_fraction: float) -> float:
        return float(special.logit(max(zero_fraction / 2, _MIN_START_PROBABILITY)))


def _compute_tails(inputs: RoleValues) -> Tails:
    """Under the logit link, `hazard` is the probability of a structural zero, and `reverse_hazard` its complement."""
    return LINKS["logit"].compute_tails(np.asarray(inputs[ZERO]))


def _compute_probabilities(inputs: RoleValues) -> tuple[Array, Array]:
    """Of a structural zero, and of a response from the density."""
    return special.expit(inputs[ZERO]), special.expit(-inputs[ZERO])


def _multiply_probability(probability: Array, values: Array | float) -> Array:
    return np.where(probability == 0, 0, probability * values)


def _pair_with_zero(role: int) -> tuple[int, int]:
    return min(role, ZERO), max(role, ZERO)


def _release_rows(margin: RoleMargin, is_released: Array) -> RoleMargin:
    """`margin`, without the rows whose likelihood does not depend on it."""
    return RoleMargin({role: np.where(is_released, 0, values) for role, values in margin.direction.items()}, margin.gap)
