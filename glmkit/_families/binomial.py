"""The binomial family, with an optional guessing floor and lapse rate, each fixed or estimated."""

from collections.abc import Hashable
from numbers import Real
from typing import Self

import numpy as np
import scipy
from scipy import special

from glmkit._arrays import Array
from glmkit._data.summaries import ResponseSummary
from glmkit._families.base import (
    TINY,
    Curvature,
    Derivatives,
    Family,
    FamilyOptions,
    Information,
    Margin,
    Outcomes,
    ScaledDistribution,
    apply_weights,
    sum_weighted,
)
from glmkit._families.exponential import BOUNDARY_TOLERANCE, ExponentialFamily
from glmkit._families.links import GuessLapseLink, Link, Tails
from glmkit.exceptions import DataError

_LAPSE_START_FRACTIONS = (0, 0.02, 0.1, 0.05, 0.2)
_GUESS_START_FRACTIONS = (0, 0.05, 0.25, 0.12, 0.5)
_ROOT_GUESS_START = 0.25
_MIN_RATE = 1e-12  # a square reaches its bound of 0 only to within rounding error
_PRODUCT_LENGTH, _MIN_PRODUCT_ROWS, _MIN_MEAN_LOG_PRODUCT = 16, 2_000, 1e-3  # see _sum_log1p


def _compute_saturated_loglik(y: Array) -> Array:
    failures = 1 - y
    p, q = np.maximum(y, TINY), np.maximum(failures, TINY)
    log_p, log_q = np.log(p), np.log(q)
    return y * log_p + failures * log_q


def _split_logit(eta: Array, y: Array) -> tuple[Array, Array]:
    """The odds of the less likely outcome, and the residual from the likelier one.

    The loss of a row is log1p(odds) - residual * eta, which takes half the time of both tails and is as accurate.
    """
    odds = np.copysign(eta, -1)
    return np.exp(odds, out=odds), y - ~np.signbit(eta)


def _compute_log1p(odds: Array, total: Array) -> Array:
    """Faster than np.log1p, given `total` = 1 + `odds`. The second term restores the digits that `total` lost."""
    return np.log(total) + (odds - (total - 1))


def _sum_log1p(odds: Array, total: Array, weights: Array | None) -> float:
    """The logarithm of a product saves most logarithms, and is accurate unless nearly all `odds` are tiny."""
    if weights is None and len(total) > _MIN_PRODUCT_ROWS and len(total) % _PRODUCT_LENGTH == 0:
        result = float(np.log(total.reshape(_PRODUCT_LENGTH, -1).prod(axis=0)).sum())
        if result > _MIN_MEAN_LOG_PRODUCT * len(total):
            return result
    return sum_weighted(_compute_log1p(odds, total), weights)


class Binomial(ExponentialFamily):
    name = "binomial"
    statsmodels_name = "binomial"
    default_link = canonical_link = unbounded_link = "logit"
    response_kind = "binary"
    variance_power = 1
    is_discrete = is_probability = weights_count_observations = True
    overdispersion_remedy: str | None = 'family="quasibinomial"'

    def __init__(self, link: Link, guess: float | None = 0.0, lapse: float | None = 0.0) -> None:
        """A rate of None is estimated.

        Only the last auxiliary parameter can have a bound, so beside a lapse rate the guess rate is a square.
        """
        super().__init__(link)
        self.base_link, self.guess, self.lapse = link, guess, lapse
        self.has_fractions = True  # false if every response is 0 or 1, whose saturated log-likelihood is 0
        self.auxiliary_count = (guess is None) + (lapse is None)
        self.supports_aggregation = not self.auxiliary_count
        self.supports_firth = self.has_likelihood and not self.auxiliary_count
        if guess != 0 or lapse != 0:
            self.link, self.has_asymptotes = GuessLapseLink(link, guess or 0.0, lapse or 0.0), True
            self.is_canonical = self.has_monotone_margins = False
        if self.auxiliary_count:
            fractions = _GUESS_START_FRACTIONS if lapse is not None else _LAPSE_START_FRACTIONS
            self.shape_start_values = tuple((1 - (guess or lapse or 0)) * fraction for fraction in fractions)
        if guess is None:
            self.information = "observed"

    @classmethod
    def from_options(cls, link: Link, options: FamilyOptions) -> Self:
        given = (options.guess, options.lapse)
        is_estimated = [isinstance(rate, str) and rate == "estimate" for rate in given]
        values = [0.0 if rate is None or is_free else rate for rate, is_free in zip(given, is_estimated)]
        rates = [float(rate) for rate in values if isinstance(rate, Real) and not rate < 0]
        if len(rates) < 2 or not sum(rates) < 1:
            raise DataError(
                f"guess={options.guess!r} and lapse={options.lapse!r} must be rates from 0, with a sum below 1, "
                'such as guess=0.25 and lapse=0.02. Either may also be "estimate".'
            )
        if (any(is_estimated) or any(rates)) and not link.is_sigmoid:
            raise DataError(f"guess and lapse need an S-shaped link, such as logit or probit, not {link.name}.")
        return cls(link, *(None if is_free else rate for rate, is_free in zip(rates, is_estimated)))

    @property
    def nuisance_count(self) -> int:
        return self.auxiliary_count

    @property
    def likelihood_key(self) -> tuple[Hashable, ...]:
        return *super().likelihood_key, self.guess is None

    def get_rates(self, auxiliary: Array) -> tuple[float, float]:
        """The guess rate and the lapse rate."""
        guess = float(auxiliary[0]) ** self.auxiliary_count if self.guess is None else self.guess
        return guess, float(auxiliary[-1]) if self.lapse is None else self.lapse

    def _compute_rate_slopes(self, auxiliary: Array) -> Array:
        """The derivative of each estimated rate in its auxiliary parameter."""
        return np.array([2 * auxiliary[0], 1.0]) if self.auxiliary_count == 2 else np.ones(1)

    @property
    def is_single_index(self) -> bool:
        return not self.estimates_shape

    def describe_response(self, name: str, outcomes: Outcomes | None) -> str | None:
        return f"Modelling the probability that {name} = {outcomes[1]}" if outcomes else None

    def for_aggregated_rows(self) -> Self:
        return type(self)(self.base_link, self.guess, self.lapse)

    def for_null_model(self, auxiliary: Array) -> Family:
        """An intercept alone does not identify two rates, so they keep their estimates."""
        return type(self)(self.base_link, *self.get_rates(auxiliary)) if self.auxiliary_count == 2 else self

    def get_link(self, auxiliary: Array) -> Link:
        return GuessLapseLink(self.base_link, *self.get_rates(auxiliary)) if self.auxiliary_count else self.link

    def validate_response(
        self, name: str, summary: ResponseSummary, has_weights: bool, has_trials: bool = False
    ) -> Family:
        if summary.minimum < 0 or summary.maximum > 1:
            has_two_values = summary.maximum - summary.minimum == 1 or (summary.minimum, summary.maximum) == (-1, 1)
            if has_two_values and not summary.non_integer_count:
                remedy = f"Say which value is the event, as in I({name} == {summary.maximum:g}), or use C({name})."
            elif summary.minimum < 0 or summary.non_integer_count:
                remedy = 'For percentages, divide by 100. For measurements, use family="gaussian".'
            else:
                remedy = (
                    'For successes out of n, write cbind(successes, n - successes). For counts use family="poisson", '
                    'and for categories family="ordinal" or family="multinomial".'
                )
            raise self._build_range_error(name, summary, "0 and 1, or proportions", remedy)
        if summary.non_integer_count and self.has_likelihood:
            if not has_weights:
                raise DataError(
                    f"The response {name!r} holds proportions, from {summary.minimum:g} to {summary.maximum:g}. "
                    'Give the number of trials behind each as weights="n", or use family="quasibinomial" if there is '
                    "none."
                )
            if has_trials:
                raise DataError(
                    f"The successes and failures in {name} are not all whole numbers. Give counts, or use "
                    'family="quasibinomial".'
                )
        family = self.for_aggregated_rows()
        family.has_fractions = has_weights or bool(summary.non_integer_count)
        return family

    def compute_variance(self, mean: Array, auxiliary: Array) -> Array:
        return mean * (1 - mean)

    def _compute_log_likelihood_ratio(self, tails: Tails, y: Array, failures: Array) -> Array:
        ratio = y * tails.log_p
        ratio += failures * tails.log_q
        if self.has_fractions:
            ratio -= _compute_saturated_loglik(y)
        return ratio

    def compute_unit_deviance(self, y: Array, mean: Array, auxiliary: Array) -> Array:
        return 2 * (special.rel_entr(y, mean) + special.rel_entr(1 - y, 1 - mean))

    def compute_deviance(self, state: Array, auxiliary: Array, y: Array) -> Array:
        """From the logarithms of the tails, which stay accurate where the mean rounds to 0 or 1."""
        if self.is_canonical:
            odds, residual = _split_logit(state, y)
            losses = _compute_log1p(odds, odds + 1) - residual * state
            return 2 * (losses + _compute_saturated_loglik(y) if self.has_fractions else losses)
        return -2 * self._compute_log_likelihood_ratio(self.get_link(auxiliary).compute_tails(state), y, 1 - y)

    def compute_derivatives(
        self, state: Array, auxiliary: Array, y: Array, weights: Array | None, information: Information | None
    ) -> Derivatives:
        if self.is_canonical:
            return self._compute_logit_derivatives(state, y, weights, information)
        link, failures = self.get_link(auxiliary), 1 - y
        tails = link.compute_tails(state)
        success_score, failure_score = y * tails.reverse_hazard, failures * tails.hazard
        loss = -2 * sum_weighted(self._compute_log_likelihood_ratio(tails, y, failures), weights)
        score, curvature = apply_weights(success_score - failure_score, weights)[None], None
        if information == "observed":
            derivative_ratio = link.compute_derivative_ratio(state)
            curvature = Curvature(
                {
                    (0, 0): apply_weights(
                        success_score * (tails.reverse_hazard - derivative_ratio)
                        + failure_score * (tails.hazard + derivative_ratio),
                        weights,
                    )
                }
            )
        elif information:
            curvature = Curvature({(0, 0): apply_weights(tails.reverse_hazard * tails.hazard, weights)})
        if not self.auxiliary_count:
            return Derivatives(loss, score, curvature)
        # The guess rate moves p by 1 − F and the lapse rate by −F. Each moves its slope in η by −slope / span.
        span, base = link.ceiling - link.floor, self.base_link.compute_tails(state)
        is_estimated = np.array([self.guess is None, self.lapse is None])
        log_movements = np.array([base.log_q, base.log_p])[is_estimated]
        signs, slopes = np.array([[1.0], [-1.0]])[is_estimated], self._compute_rate_slopes(auxiliary)[:, None]
        log_rates = [np.minimum(log_movements - log_tail, 300) for log_tail in (tails.log_p, tails.log_q)]
        success_rates, failure_rates = (signs * np.exp(values) for values in log_rates)
        rate_scores = apply_weights(y * success_rates - failures * failure_rates, weights)
        if curvature is not None:
            if information == "observed":
                cross = success_score * (success_rates + 1 / span) + failure_score * (failure_rates - 1 / span)
                products = apply_weights(y * success_rates, weights) @ success_rates.T
                products += apply_weights(failures * failure_rates, weights) @ failure_rates.T
            else:
                cross = tails.reverse_hazard * failure_rates
                products = apply_weights(success_rates, weights) @ failure_rates.T
            products *= slopes * slopes.T
            if information == "observed" and self.auxiliary_count == 2:
                products[0, 0] -= 2 * rate_scores[0].sum()
            curvature = Curvature(curvature.linear, apply_weights(cross * slopes, weights), products)
        is_valid = auxiliary[-1] >= 0 and span > 0
        return Derivatives(loss if is_valid else np.nan, np.vstack([score, rate_scores * slopes]), curvature)

    def _compute_logit_derivatives(
        self, eta: Array, y: Array, weights: Array | None, information: Information | None
    ) -> Derivatives:
        odds, score = _split_logit(eta, y)
        total = odds + 1
        loss = _sum_log1p(odds, total, weights) - float(apply_weights(score, weights) @ eta)
        if self.has_fractions:
            loss += sum_weighted(_compute_saturated_loglik(y), weights)
        smaller_tail = np.divide(odds, total, out=odds)
        curvature = Curvature({(0, 0): apply_weights(smaller_tail / total, weights)}) if information else None
        score += np.copysign(smaller_tail, eta, out=total)
        return Derivatives(2 * loss, apply_weights(score, weights)[None], curvature)

    def compute_jacobian(self, state: Array, auxiliary: Array) -> Array:
        jacobian = super().compute_jacobian(state, auxiliary)
        if self.auxiliary_count:
            curve = self.base_link.compute_mean(state)
            movements = np.array([1 - curve, -curve])[[self.guess is None, self.lapse is None]]
            jacobian[0, 1:] = movements * self._compute_rate_slopes(auxiliary)[:, None]
        return jacobian

    def is_on_boundary(self, mean: Array, response_mean: float) -> bool:
        is_at_zero = np.isfinite(self.link.eta_at_zero) and mean.min(initial=1) < BOUNDARY_TOLERANCE
        is_at_one = np.isfinite(self.link.eta_at_one) and mean.max(initial=0) > 1 - BOUNDARY_TOLERANCE
        return bool(is_at_zero or is_at_one)

    def compute_margins(self, state: Array, auxiliary: Array, y: Array) -> list[Margin]:
        link, tails = self.get_link(auxiliary), self.base_link.compute_tails(state)
        # Above a guessing floor any row can have its maximum at the floor, and likewise at a ceiling.
        can_reach_floor = ((y == 0) | (link.floor > 0)) & np.isinf(link.eta_at_zero)
        can_reach_ceiling = ((y == 1) | (link.ceiling < 1)) & np.isinf(link.eta_at_one)
        floor_gap, ceiling_gap = (
            np.where(can_reach_floor, np.exp(tails.log_p), np.inf),
            np.where(can_reach_ceiling, np.exp(tails.log_q), np.inf),
        )
        toward_floor = np.sign(link.eta_at_zero) if np.isinf(link.eta_at_zero) else -np.sign(link.eta_at_one)
        return [
            Margin(
                np.where(floor_gap < ceiling_gap, toward_floor, -toward_floor)[None], np.minimum(floor_gap, ceiling_gap)
            )
        ]

    def compute_null_parameters(
        self, summary: ResponseSummary, outcome_totals: tuple[float, ...]
    ) -> tuple[Array, Array]:
        fraction = (summary.weighted_sum / summary.weight_sum - self.link.floor) / (self.link.ceiling - self.link.floor)
        return self.base_link.compute_eta(
            np.array([fraction if 0 < fraction < 1 else np.clip(fraction, 0.02, 0.98)])
        ), np.array([_ROOT_GUESS_START, 0.0])[2 - self.auxiliary_count :]

    def compute_start_mean(self, y: Array, null_mean: float) -> Array:
        return (np.clip(y, self.link.floor, self.link.ceiling) + null_mean) / 2

    def get_auxiliary_statistics(self, auxiliary: Array, covariance: Array, information: float) -> dict[str, float]:
        statistics = {"lapse": self.lapse} if self.lapse else {}
        names = [name for name, rate in (("guess", self.guess), ("lapse", self.lapse)) if rate is None]
        rates = dict(zip(("guess", "lapse"), self.get_rates(auxiliary)))
        variances = covariance.diagonal()[len(covariance) - len(names) :]
        for name, slope, variance in zip(names, self._compute_rate_slopes(auxiliary), variances):
            is_interior = rates[name] > _MIN_RATE
            statistics[name] = rates[name] * is_interior
            statistics[f"{name}_std_error"] = abs(slope) * np.sqrt(variance) if is_interior else np.nan
        return statistics

    def compute_loglik_constants(self, y: Array, weights: Array, trials: Array | None, freq: Array) -> Array:
        trials = weights if trials is None else trials
        between = (y > 0) & (y < 1)
        y, trials, multiplicity = y[between], trials[between], (freq * weights / trials)[between]
        log_choose = -special.betaln(trials * y + 1, trials * (1 - y) + 1) - np.log1p(trials)
        return np.array([multiplicity @ (log_choose + trials * (y * np.log(y) + (1 - y) * np.log1p(-y)))])

    def get_distribution(self, mean: Array, auxiliary: Array, dispersion: float, weights: Array) -> ScaledDistribution:
        trials = np.maximum(np.rint(weights), 1)
        return scipy.stats.binom(trials.astype(np.int64), mean), trials


class QuasiBinomial(Binomial):
    name = "quasibinomial"
    has_dispersion, has_likelihood = True, False
    overdispersion_remedy = None
    compute_loglik_constants = Family.compute_loglik_constants
    get_distribution = Family.get_distribution

    @property
    def deviance_kind(self) -> str:
        return "binomial"
