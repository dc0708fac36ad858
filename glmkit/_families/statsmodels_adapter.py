"""Conversion to and from statsmodels' families. statsmodels is slow to import, so this is loaded only when used."""

from copy import deepcopy

import numpy as np
lazy from statsmodels.genmod import families

from glmkit._arrays import Array
from glmkit._families.base import Family, FamilyOptions
from glmkit._families.binomial import Binomial
from glmkit._families.gamma import Gamma
from glmkit._families.gaussian import Gaussian
from glmkit._families.inverse_gaussian import InverseGaussian
from glmkit._families.links import Link
from glmkit._families.negative_binomial import NegativeBinomial
from glmkit._families.poisson import Poisson
from glmkit._families.quasi import PROBE_MEANS, Quasi, create_quasi_family
from glmkit._families.statsmodels_import import import_statsmodels
from glmkit._families.statsmodels_links import convert_statsmodels_link, to_statsmodels_link
from glmkit._families.tweedie import Tweedie
from glmkit.exceptions import DataError

import_statsmodels()

_STATSMODELS_CLASSES: dict[type[Family], type[families.Family]] = {
    Gaussian: families.Gaussian,
    Binomial: families.Binomial,
    NegativeBinomial: families.NegativeBinomial,
    Poisson: families.Poisson,
    Gamma: families.Gamma,
    InverseGaussian: families.InverseGaussian,
    Tweedie: families.Tweedie,
}
_CLASSES_BY_NAME = {key.statsmodels_name: value for key, value in _STATSMODELS_CLASSES.items()}
_LARGE_PROBE_MEANS = np.array([2.7, 61.0, 1900.0])
_VARIANCE_TOLERANCE = 1e-9


def convert_statsmodels_family(family: object, link: Link | None, options: FamilyOptions) -> Family | None:
    """The equivalent of one of statsmodels' own families, or None for anything else. `link` replaces its link."""
    if isinstance(family, type) and issubclass(family, families.Family):
        family = family()
    for family_class, statsmodels_class in _STATSMODELS_CLASSES.items():
        if isinstance(family, statsmodels_class) and type(family)._resid_dev is statsmodels_class._resid_dev:
            return _convert_instance(family, family_class, link or convert_statsmodels_link(family.link), options)
    return None


def _convert_instance(
    family: families.Family, family_class: type[Family], link: Link, options: FamilyOptions
) -> Family:
    converted = family_class.from_options(link, options)
    if isinstance(converted, Tweedie):
        converted = converted.with_power(family.var_power)
    elif isinstance(converted, NegativeBinomial):
        converted = NegativeBinomial(link, family.alpha)
    if _has_same_variance(family, converted):
        return converted
    if options != FamilyOptions():
        raise DataError("guess and lapse need the binomial variance. Remove them, or restore the family's variance.")
    return create_quasi_family(link, deepcopy(family.variance), converted.is_probability)


def _has_same_variance(family: families.Family, converted: Family) -> bool:
    means = PROBE_MEANS if converted.is_probability else np.append(PROBE_MEANS, _LARGE_PROBE_MEANS)
    expected = converted.compute_variance(means, np.zeros(converted.auxiliary_count))
    try:
        with np.errstate(all="ignore"):
            return np.allclose(family.variance(means), expected, rtol=_VARIANCE_TOLERANCE, atol=0)
    except TypeError, ValueError:  # `create_quasi_family` reports what is wrong with it
        return False


def to_statsmodels_family(family: Family, auxiliary: Array) -> families.Family:
    link = to_statsmodels_link(family.get_link(auxiliary))
    statsmodels_class = _CLASSES_BY_NAME[family.statsmodels_name]
    if isinstance(family, Quasi):
        converted = statsmodels_class(link, check_link=False)
        converted.variance = _ExportedVariance(family)
        converted._resid_dev = converted.variance.compute_unit_deviance
    elif isinstance(family, Tweedie):
        converted = families.Tweedie(link, var_power=family.variance_power, check_link=False)
    elif isinstance(family, NegativeBinomial):
        alpha = family.alpha(auxiliary)
        converted = (
            families.NegativeBinomial(link, alpha, check_link=False)
            if alpha
            else families.Poisson(link, check_link=False)
        )
    else:
        converted = statsmodels_class(link, check_link=False)
    converted.safe_links = [type(link)]  # GLM would emit a DomainWarning for any other link
    return converted


class _ExportedVariance:
    """The variance function of a quasi family and its deviance, behind statsmodels' interface."""

    def __init__(self, family: Quasi) -> None:
        self.family = family

    def __call__(self, mean: Array) -> Array:
        return self.family.compute_variance(mean, np.zeros(0))

    def deriv(self, mean: Array) -> Array:
        return self(mean) * self.family.compute_log_variance_derivative(mean, np.zeros(0))

    def compute_unit_deviance(self, y: Array, mean: Array) -> Array:
        return self.family.compute_unit_deviance(y, mean, np.zeros(0))
