"""Links, with the derivatives that Newton's method needs.

statsmodels' own links clip probabilities near 0 and 1, which moves the maximum when one x is far out.
The usual ones are therefore written here in logarithms. Any other is wrapped as statsmodels defines it.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from glmkit._arrays import Array
from glmkit._messages import format_suggestion
from glmkit.exceptions import DataError

# The value of a linear predictor that has diverged. It is finite, so that 0 times it is 0.
INFINITE_ETA = 1e150


class Tails(NamedTuple):
    log_p: Array
    log_q: Array  # of 1 − p
    reverse_hazard: Array  # d log p / dη
    hazard: Array  # −d log q / dη


class Link:
    name: str
    eta_at_zero: float = np.nan  # the η at which the mean reaches 0
    eta_at_one: float = np.nan  # the η at which it reaches 1, for a probability
    floor, ceiling = 0.0, 1.0
    is_logarithmic = False  # whether a change of a few units in η is large, whatever the units of the data

    @property
    def is_identity(self) -> bool:
        return self.name == "identity"

    @property
    def is_log(self) -> bool:
        return self.name == "log"

    @property
    def is_sigmoid(self) -> bool:
        """Whether the inverse link is a distribution function on the real line."""
        return self.eta_at_one == -self.eta_at_zero == np.inf

    @property
    def has_algebraic_tail(self) -> bool:
        """Whether the mean approaches 0 as 1 / |η|, so that it does not underflow at INFINITE_ETA."""
        return self.name in ("inverse", "cauchit")

    def compute_eta(self, mean: Array) -> Array:
        raise NotImplementedError

    def compute_mean(self, eta: Array) -> Array:
        raise NotImplementedError

    def compute_derivative(self, eta: Array, mean: Array) -> Array | float:
        raise NotImplementedError

    def compute_derivative_ratio(self, eta: Array) -> Array | float:
        """The second derivative of the mean, over its first."""
        raise NotImplementedError

    def compute_tails(self, eta: Array) -> Tails:
        mean = self.compute_mean(eta)
        slope = self.compute_derivative(eta, mean)
        return Tails(np.log(mean), np.log1p(-mean), slope / mean, slope / (1 - mean))


class PowerLink(Link):
    """η = mean ** power. Except for the identity, η must be positive; the inverse also allows negative means."""

    def __init__(self, name: str, power: float) -> None:
        self.name, self.power = name, power
        self.eta_at_zero, self.eta_at_one = 0.0 if power > 0 else np.inf, 1.0

    def compute_eta(self, mean: Array) -> Array:
        return np.float_power(mean, self.power)

    def compute_mean(self, eta: Array) -> Array:
        if abs(self.power) == 1:
            return eta if self.power == 1 else 1 / eta
        return np.where(eta >= 0, eta ** (1 / self.power), np.nan)

    def compute_derivative(self, eta: Array, mean: Array) -> Array | float:
        return 1.0 if self.power == 1 else mean / (self.power * eta)

    def compute_derivative_ratio(self, eta: Array) -> Array | float:
        return 0.0 if self.power == 1 else (1 / self.power - 1) / eta


class LogLink(Link):
    name, eta_at_zero, eta_at_one, is_logarithmic = "log", -np.inf, 0.0, True

    def compute_eta(self, mean: Array) -> Array:
        return np.log(mean)

    def compute_mean(self, eta: Array) -> Array:
        return np.exp(eta)

    def compute_derivative(self, eta: Array, mean: Array) -> Array | float:
        return mean

    def compute_derivative_ratio(self, eta: Array) -> Array | float:
        return 1.0

    def compute_tails(self, eta: Array) -> Tails:
        q = -np.expm1(eta)
        return Tails(eta, np.log(q), np.ones_like(eta), np.exp(eta) / q)


class SigmoidLink(Link):
    """A distribution function."""

    eta_at_zero, eta_at_one, is_logarithmic = -np.inf, np.inf, True

    def compute_mean(self, eta: Array) -> Array:
        return np.exp(self.compute_tails(eta).log_p)

    def compute_derivative(self, eta: Array, mean: Array) -> Array | float:
        tails = self.compute_tails(eta)
        return np.exp(tails.log_p) * tails.reverse_hazard


class LogitLink(SigmoidLink):
    name = "logit"

    def compute_eta(self, mean: Array) -> Array:
        return special.logit(mean)

    def compute_mean(self, eta: Array) -> Array:
        return 1 / (1 + np.exp(-eta))

    def compute_derivative(self, eta: Array, mean: Array) -> Array | float:
        odds = np.exp(-np.abs(eta))  # of the less likely outcome
        return odds / (1 + odds) ** 2

    def compute_derivative_ratio(self, eta: Array) -> Array | float:
        return -np.tanh(eta / 2)

    def compute_tails(self, eta: Array) -> Tails:
        log_p, log_q = np.minimum(eta, 0), np.minimum(-eta, 0)
        odds = np.exp(log_p + log_q)  # of the less probable outcome
        excess, larger = np.log1p(odds), 1 / (1 + odds)
        log_p -= excess
        log_q -= excess
        is_positive = (eta > 0).astype(float)  # a maximum selects faster than np.where, and than two more exponentials
        return Tails(log_p, log_q, np.maximum(odds, 1 - is_positive) * larger, np.maximum(odds, is_positive) * larger)


class ProbitLink(SigmoidLink):
    name = "probit"

    def compute_eta(self, mean: Array) -> Array:
        return special.ndtri(mean)

    def compute_mean(self, eta: Array) -> Array:
        return special.ndtr(eta)

    def compute_derivative_ratio(self, eta: Array) -> Array | float:
        return -eta

    def compute_tails(self, eta: Array) -> Tails:
        scaled = special.erfcx(np.abs(eta) * np.sqrt(0.5))
        log_small = np.log(scaled / 2) - eta * eta / 2
        small = np.exp(log_small)
        hazard = np.sqrt(2 / np.pi) / scaled
        return _reflect_tails(eta, log_small, np.log1p(-small), hazard, hazard * small / (1 - small))


class CauchitLink(SigmoidLink):
    name, is_logarithmic = "cauchit", False

    def compute_eta(self, mean: Array) -> Array:
        return np.tan(np.pi * (mean - 0.5))

    def compute_derivative_ratio(self, eta: Array) -> Array | float:
        return -2 * eta / (1 + eta * eta)

    def compute_tails(self, eta: Array) -> Tails:
        small = np.arctan2(1, np.abs(eta)) / np.pi
        density = 1 / (np.pi * (1 + eta * eta))
        return _reflect_tails(eta, np.log(small), np.log1p(-small), density / small, density / (1 - small))


def _reflect_tails(eta: Array, log_small: Array, log_large: Array, small_rate: Array, large_rate: Array) -> Tails:
    """The tails of a symmetric distribution, from its smaller and its larger one."""
    left = (eta < 0).astype(float)  # multiplying is quicker than np.where on a mask with no pattern
    right = 1 - left
    return Tails(
        left * log_small + right * log_large,
        left * log_large + right * log_small,
        left * small_rate + right * large_rate,
        left * large_rate + right * small_rate,
    )


class CLogLogLink(SigmoidLink):
    name = "cloglog"

    def compute_eta(self, mean: Array) -> Array:
        return np.log(-np.log1p(-mean))

    def compute_mean(self, eta: Array) -> Array:
        return -np.expm1(-np.exp(eta))

    def compute_derivative_ratio(self, eta: Array) -> Array | float:
        return 1 - np.exp(np.minimum(eta, 300))

    def compute_tails(self, eta: Array) -> Tails:
        clipped = np.clip(eta, -300, 300)
        hazard = np.exp(clipped)
        p = -np.expm1(-hazard)
        return Tails(np.log(p) + np.minimum(eta - clipped, 0), -hazard, hazard * np.exp(-hazard) / p, hazard)


class GuessLapseLink(Link):
    """guess + (1 − guess − lapse)·F(η), for a distribution function F."""

    def __init__(self, inner: Link, guess: float, lapse: float) -> None:
        self.inner, self.name, self.floor, self.ceiling = inner, inner.name, guess, 1 - lapse
        self.eta_at_zero, self.eta_at_one, self.is_logarithmic = (
            inner.eta_at_zero,
            inner.eta_at_one,
            inner.is_logarithmic,
        )
        self.lapse, self.span = lapse, 1 - guess - lapse

    def compute_eta(self, mean: Array) -> Array:
        return self.inner.compute_eta((mean - self.floor) / self.span)

    def compute_mean(self, eta: Array) -> Array:
        return self.floor + self.span * self.inner.compute_mean(eta)

    def compute_derivative(self, eta: Array, mean: Array) -> Array | float:
        return self.span * self.inner.compute_derivative(eta, (mean - self.floor) / self.span)

    def compute_derivative_ratio(self, eta: Array) -> Array | float:
        return self.inner.compute_derivative_ratio(eta)

    def compute_tails(self, eta: Array) -> Tails:
        inner = self.inner.compute_tails(eta)
        log_p, reverse_hazard = self._add_asymptote(self.floor, inner.log_p, inner.reverse_hazard)
        log_q, hazard = self._add_asymptote(self.lapse, inner.log_q, inner.hazard)
        return Tails(log_p, log_q, reverse_hazard, hazard)

    def _add_asymptote(self, base: float, log_tail: Array, rate: Array) -> tuple[Array, Array]:
        if base == 0:
            return log_tail + np.log(self.span), rate
        part = self.span * np.exp(log_tail)
        return np.log(base + part), rate * part / (base + part)


LINKS: dict[str, Link] = {
    link.name: link
    for link in (
        PowerLink("identity", 1),
        LogLink(),
        LogitLink(),
        ProbitLink(),
        CLogLogLink(),
        CauchitLink(),
        PowerLink("inverse", -1),
        PowerLink("inverse_squared", -2),
        PowerLink("sqrt", 0.5),
    )
}
_LINK_ALIASES = {
    "softmax": "logit",
    "logistic": "logit",
    "1/mu^2": "inverse_squared",
    "cauchy": "cauchit",
    "inverse_power": "inverse",
}


def normalize_name(name: str) -> str:
    return "_".join(name.lower().replace(".", " ").replace("-", " ").split())


def get_link_by_name(link: str) -> Link:
    name = _LINK_ALIASES.get(normalize_name(link), normalize_name(link))
    if name not in LINKS:
        raise DataError(f"link={link!r} is not known. {format_suggestion(link, LINKS, 'links')}")
    return LINKS[name]
