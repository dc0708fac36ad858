"""Conversion to and from statsmodels' links. statsmodels is slow to import, so this is loaded only when used."""

from copy import deepcopy

import numpy as np
lazy from statsmodels.genmod.families import links

from glmkit._arrays import Array
from glmkit._families.links import LINKS, GuessLapseLink, Link, PowerLink, Tails
from glmkit._families.statsmodels_import import import_statsmodels
from glmkit._messages import format_suggestion
from glmkit.exceptions import DataError

import_statsmodels()

_LINK_CLASSES = {
    "identity": links.Identity,
    "log": links.Log,
    "logit": links.Logit,
    "probit": links.Probit,
    "cloglog": links.CLogLog,
    "cauchit": links.Cauchy,
    "inverse": links.InversePower,
    "inverse_squared": links.InverseSquared,
    "sqrt": links.Sqrt,
}
_MEAN_MARGIN = 1e-12  # keeps a mean strictly between a link's floor and ceiling
_LARGE_ETA, _LIMIT_TOLERANCE = 1e12, 1e-5  # a mean this close to 0 or 1 at that eta is taken to tend to it
_MAX_EXPONENT = 700  # exp() overflows above this
_MIN_PROBABILITY = 1e-300
_DIFFERENCE_STEP = 1e-5


def convert_statsmodels_link(link: object) -> Link:
    if isinstance(link, type) and issubclass(link, links.Link):
        link = link()
    if not isinstance(link, links.Link):
        raise DataError(
            f"link must be a name or a statsmodels link, not {link!r}. {format_suggestion('', LINKS, 'names')}"
        )
    for name, link_class in _LINK_CLASSES.items():
        if type(link) is link_class and (name != "probit" or link.dbn.name == "norm"):
            return LINKS[name]
    if type(link) is links.Power and link.power:
        return PowerLink("power", link.power)
    return StatsmodelsLinkAdapter(link)


def to_statsmodels_link(link: Link) -> links.Link:
    if isinstance(link, StatsmodelsLinkAdapter):
        return deepcopy(link.link)
    if isinstance(link, PowerLink) and link.name not in _LINK_CLASSES:
        return links.Power(link.power)
    return _ExportedLink(link) if isinstance(link, GuessLapseLink) else _LINK_CLASSES[link.name]()


class _ExportedLink(links.Link):
    """A link that statsmodels lacks, behind statsmodels' interface."""

    def __init__(self, link: Link) -> None:
        self.link = link

    def __call__(self, mean: Array) -> Array:
        return self.link.compute_eta(np.clip(mean, self.link.floor + _MEAN_MARGIN, self.link.ceiling - _MEAN_MARGIN))

    def inverse(self, eta: Array) -> Array:
        return self.link.compute_mean(np.asarray(eta, dtype=float))

    def inverse_deriv(self, eta: Array) -> Array | float:
        return self.link.compute_derivative(np.asarray(eta, dtype=float), self.inverse(eta))

    def deriv(self, mean: Array) -> Array | float:
        return 1 / self.inverse_deriv(self(mean))

    def deriv2(self, mean: Array) -> Array | float:
        return -self.link.compute_derivative_ratio(self(mean)) * self.deriv(mean) ** 2


class StatsmodelsLinkAdapter(Link):
    """A statsmodels link that glmkit lacks, behind glmkit's interface."""

    def __init__(self, link: links.Link) -> None:
        self.link, self.name = deepcopy(link), type(link).__name__.lower()
        with np.errstate(all="ignore"):
            limits = self.link.inverse(np.array([-_LARGE_ETA, _LARGE_ETA]))
        for eta, mean in zip((-np.inf, np.inf), limits):
            if abs(mean) < _LIMIT_TOLERANCE:
                self.eta_at_zero = eta
            if abs(mean - 1) < _LIMIT_TOLERANCE:
                self.eta_at_one = eta
        self.is_logarithmic = bool(limits[0] == 0)

    def compute_eta(self, mean: Array) -> Array:
        return self.link(mean)

    def compute_mean(self, eta: Array) -> Array:
        return self.link.inverse(self._clip_eta(eta))

    def _clip_eta(self, eta: Array) -> Array:
        return np.clip(eta, -_MAX_EXPONENT, _MAX_EXPONENT) if self.is_logarithmic else eta

    def compute_derivative(self, eta: Array, mean: Array) -> Array:
        return np.nan_to_num(self.link.inverse_deriv(self._clip_eta(eta)), nan=0.0)

    def compute_derivative_ratio(self, eta: Array) -> Array:
        step = _DIFFERENCE_STEP * (np.abs(eta) + self.is_logarithmic)
        difference = self.compute_derivative(eta + step, eta) - self.compute_derivative(eta - step, eta)
        ratio = difference / (2 * step * self.compute_derivative(eta, eta))
        return np.nan_to_num(ratio, nan=0.0, posinf=0.0, neginf=0.0)

    def compute_tails(self, eta: Array) -> Tails:
        mean = self.compute_mean(eta)
        derivative = self.compute_derivative(eta, mean)
        lower_tail = np.maximum(mean, _MIN_PROBABILITY) if np.isinf(self.eta_at_zero) else mean
        upper_tail = np.maximum(1 - mean, _MIN_PROBABILITY) if np.isinf(self.eta_at_one) else 1 - mean
        hazard = derivative / np.where(upper_tail > _MIN_PROBABILITY, upper_tail, np.inf)
        return Tails(np.log(lower_tail), np.log(upper_tail), derivative / lower_tail, hazard)
