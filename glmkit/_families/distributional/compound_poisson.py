"""The Tweedie density for a power between 1 and 2: a Poisson number of gamma amounts.

The density of a positive amount is a series over that number, j. The derivatives of its logarithm are moments of the
terms' own derivatives, under the distribution of j given the amount.
"""

import numpy as np
from scipy import special

from glmkit._arrays import Array
from glmkit._data.summaries import ResponseSummary
from glmkit._families.base import ScaledDistribution
from glmkit._families.distributional.density import (
    DISPERSION,
    MEAN,
    POWER,
    Density,
    LogDensity,
    RoleValues,
    compute_dispersion,
)
from glmkit._families.distributional.distributions import CompoundPoissonGamma, build_series_nodes
from glmkit._families.distributional.gamma_functions import evaluate_gamma_functions
from glmkit._families.poisson import Poisson

_MAX_POWER_LOGIT = 8.0
_MAX_MODE = 1e9  # of j; rounding error dominates the terms beyond it
_ROWS_PER_BATCH = 2048


class TweedieDensity(Density):
    """The power input is the logit of power - 1."""

    name = "tweedie"
    start_family = Poisson
    roles = (MEAN, DISPERSION, POWER)
    has_zero_mass = True
    nonconvergence_advice = (
        'The power may tend to 2, as it can if there are no zeros: use family="gamma" with link="log". Or it may tend '
        'to 1, as it can for counts: use family="poisson" or family="negbin".'
    )

    def compute_log_density(self, inputs: RoleValues, y: Array) -> LogDensity:
        power, log_mean = _compute_power(inputs), np.maximum(self._compute_log_mean(inputs[MEAN]), -600)
        log_dispersion = np.broadcast_to(np.log(compute_dispersion(inputs)), y.shape)
        lower, upper = power - 1, 2 - power
        # The exponent is -(amount + rate), where rate is the expected number of events.
        amount = y * np.exp(-lower * log_mean - log_dispersion) / lower
        rate = np.exp(upper * log_mean - log_dispersion) / upper
        amount_slope, rate_slope = log_mean + 1 / lower, log_mean - 1 / upper  # minus d log / d power
        total, mean_score = amount + rate, lower * amount - upper * rate
        power_score = amount * amount_slope + rate * rate_slope
        density = LogDensity(
            -total,
            {MEAN: mean_score, DISPERSION: total.copy(), POWER: power_score.copy()},
            {
                (MEAN, MEAN): lower**2 * amount + upper**2 * rate,
                (MEAN, DISPERSION): mean_score,
                (MEAN, POWER): mean_score * log_mean,
                (DISPERSION, DISPERSION): total,
                (DISPERSION, POWER): power_score,
                (POWER, POWER): amount * (amount_slope**2 + lower**-2) + rate * (rate_slope**2 + upper**-2),
            },
        )
        positive = np.flatnonzero(y > 0)
        for start in range(0, len(positive), _ROWS_PER_BATCH):
            index = positive[start : start + _ROWS_PER_BATCH]
            series = _sum_series(y[index], log_dispersion[index], power)
            density.value[index] += series.value
            for role, score in series.score.items():
                density.score[role][index] += score
            for pair, curvature in series.curvature.items():
                density.curvature[pair][index] += curvature
        # Beyond its bound the power is constant, so that Newton's method stops at a singular Hessian.
        slope = lower * upper if np.abs(inputs[POWER]) < _MAX_POWER_LOGIT else 0.0
        density.apply_chain_rule(POWER, slope, slope * (upper - lower))
        return self._convert_from_log_mean(density, inputs[MEAN])

    def compute_variance(self, inputs: RoleValues) -> Array:
        return compute_dispersion(inputs) * self.compute_mean(inputs)[0] ** _compute_power(inputs)

    def get_distribution(self, inputs: RoleValues, weights: Array) -> ScaledDistribution:
        mean, dispersion = self.compute_mean(inputs)[0], compute_dispersion(inputs)
        return CompoundPoissonGamma.from_tweedie(mean, dispersion, _compute_power(inputs)), 1

    def compute_start_inputs(self, relative_variance: float) -> RoleValues:
        return super().compute_start_inputs(relative_variance) | {POWER: 0.0}

    def transform_auxiliary(self, role: int, value: float) -> tuple[str, float, float]:
        if role != POWER:
            return super().transform_auxiliary(role, value)
        power = _compute_power({POWER: value})
        return "power", power, (power - 1) * (2 - power)

    def validate_response(self, name: str, summary: ResponseSummary, has_hurdle: bool) -> None:
        if summary.minimum < 0:
            raise self._build_range_error(name, summary, "values of zero or more", 'Use family="gaussian".')


def _compute_power(inputs: RoleValues) -> float:
    return 1 + float(special.expit(np.clip(inputs[POWER], -_MAX_POWER_LOGIT, _MAX_POWER_LOGIT)))


def _sum_series(y: Array, log_dispersion: Array, power: float) -> LogDensity:
    """The logarithm of the sum over j of z ** j / (j! Γ(j * shape) y), with derivatives in the other two arguments."""
    lower, upper, log_y = power - 1, 2 - power, np.log(y)
    shape, log_scaled = upper / lower, log_y - log_dispersion - np.log(lower)
    log_z = shape * log_scaled - log_dispersion - np.log(upper)
    mode = np.exp(upper * log_y - log_dispersion) / upper
    is_valid = mode < _MAX_MODE
    mode = np.where(is_valid, mode, 1)
    j, step = build_series_nodes(mode, np.sqrt(mode * lower))
    log_gamma, digamma, trigamma = _evaluate_denominators(j, shape)
    terms = j * log_z - log_gamma
    maximum = terms.max(axis=0)
    weights = np.exp(terms - maximum)
    total = weights.sum(axis=0)
    weights /= total

    def compute_expectation(values: Array) -> Array:
        return np.einsum("ij,ij->j", weights, values)

    # Derivatives in the power: shape has -1 / lower ** 2, and log_z has `slope` and then `second_slope`.
    slope = -(log_scaled + upper) / lower**2 + 1 / upper
    second_slope = (2 * (log_scaled + upper) + 1 + lower) / lower**3 + 1 / upper**2
    term_slopes = j * slope + digamma / lower**2
    mean_j, mean_slope = compute_expectation(j), compute_expectation(term_slopes)
    mean_second = mean_j * second_slope - compute_expectation(2 * lower * digamma + trigamma) / lower**4
    j, term_slopes = j - mean_j, term_slopes - mean_slope
    return LogDensity(
        np.where(is_valid, maximum + np.log(total * step) - log_y, np.nan),
        {DISPERSION: -mean_j / lower, POWER: mean_slope},
        {
            (DISPERSION, DISPERSION): -compute_expectation(j * j) / lower**2,
            (DISPERSION, POWER): compute_expectation(j * term_slopes) / lower - mean_j / lower**2,
            (POWER, POWER): -compute_expectation(term_slopes**2) - mean_second,
        },
    )


def _evaluate_denominators(j: Array, shape: float) -> tuple[Array, ...]:
    """log(j! Γ(j * shape)) and its first two derivatives in `shape`, from a table if that is smaller than `j`."""
    is_tabulated = j.max() < j.size
    counts = np.arange(1.0, j.max() + 1) if is_tabulated else j
    log_gamma, digamma, trigamma = evaluate_gamma_functions(counts * shape)
    values = special.gammaln(counts + 1) + log_gamma, counts * digamma, counts**2 * trigamma
    if not is_tabulated:
        return values
    index = j.astype(np.intp) - 1
    return tuple(table.take(index) for table in values)
