"""Composes the family that a density's name and the part formulas select."""

from glmkit._families.base import Family, FamilyOptions
from glmkit._families.distributional.compound_poisson import TweedieDensity
from glmkit._families.distributional.continuous import BetaDensity, GammaDensity, GaussianDensity
from glmkit._families.distributional.counts import BinomialDensity, NegativeBinomialDensity, PoissonDensity
from glmkit._families.distributional.density import DISPERSION, Density
from glmkit._families.distributional.family import DistributionalFamily
from glmkit._families.distributional.truncation import TruncatedDensity
from glmkit._families.distributional.zero_part import Hurdle, ZeroInflated
from glmkit._families.links import Link
from glmkit.exceptions import DataError

_DENSITIES: dict[str, type[Density]] = {
    density.name: density
    for density in (
        PoissonDensity,
        NegativeBinomialDensity,
        BinomialDensity,
        GaussianDensity,
        GammaDensity,
        BetaDensity,
        TweedieDensity,
    )
}
_ZERO_INFLATED_NAMES = ("poisson", "negbin", "binomial")
_HURDLE_NAMES = ("poisson", "negbin", "gamma")


def compose_family(name: str, link: Link, options: FamilyOptions) -> Family:
    _validate_options(name, options)
    density = _DENSITIES[name.removeprefix("truncated_")](link, options.has_dispersion_formula)
    if isinstance(density, PoissonDensity) and (options.has_hurdle or name != density.name):
        density = TruncatedDensity(density)
    if options.has_hurdle:
        return Hurdle(density)
    return ZeroInflated(density) if options.has_zero_inflation else DistributionalFamily(density)


def _validate_options(name: str, options: FamilyOptions) -> None:
    base_name = name.removeprefix("truncated_").removeprefix("quasi")
    if options.has_zero_inflation and options.has_hurdle:
        raise DataError(
            "zero_inflation= and hurdle= are two models of the same zeros, so give only one. Use zero_inflation= if "
            "the counts can also be zero by chance, and hurdle= if all zeros have one cause. In update(), set "
            "the other to None."
        )
    if options.has_zero_inflation and name not in _ZERO_INFLATED_NAMES:
        remedy = 'For amounts with zeros, use family="gamma" with hurdle=, or family="tweedie" alone.'
        if base_name in _ZERO_INFLATED_NAMES:
            remedy = f'Use family="{base_name}".'
        raise DataError(f"zero_inflation= is for the poisson, negbin and binomial families, not {name}. {remedy}")
    if options.has_hurdle and name not in _HURDLE_NAMES:
        remedy = 'Use family="gamma" for amounts, or family="negbin" for counts.'
        if base_name in _HURDLE_NAMES:
            remedy = f'Use family="{base_name}", which hurdle= truncates.'
        elif base_name == "binomial":
            remedy = 'Use family="binomial" with zero_inflation=.'
        raise DataError(f"hurdle= is for the poisson, negbin and gamma families, not {name}. {remedy}")
    density = _DENSITIES.get(name.removeprefix("truncated_"))
    if options.has_dispersion_formula and (density is None or DISPERSION not in density.roles):
        remedy = "Remove it, or change the family."
        if base_name == "poisson":
            remedy = f'Use family="{"truncated_negbin" if name.startswith("truncated") else "negbin"}".'
        raise DataError(
            f"dispersion= is for the gaussian, gamma, negbin, beta and tweedie families, not {name}. {remedy}"
        )
    if options.guess is not None or options.lapse is not None:
        raise DataError(
            f'guess and lapse are for family="binomial" without zero_inflation=, not for this {name} model. '
            "Remove them, or change the model."
        )
