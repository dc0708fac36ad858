"""The registry of families, and the family that the arguments of `glm` select."""

import re

from glmkit._families.base import Family, FamilyOptions
from glmkit._families.binomial import Binomial, QuasiBinomial
from glmkit._families.catalog import FAMILY_ALIASES
from glmkit._families.gamma import Gamma
from glmkit._families.gaussian import Gaussian
from glmkit._families.inverse_gaussian import InverseGaussian
from glmkit._families.links import Link, get_link_by_name, normalize_name
from glmkit._families.multinomial import Multinomial
from glmkit._families.negative_binomial import NegativeBinomial
from glmkit._families.ordinal import Ordinal
from glmkit._families.poisson import Poisson, QuasiPoisson
from glmkit._messages import format_suggestion, format_values
from glmkit.exceptions import DataError
lazy from glmkit._families.distributional.composition import compose_family
lazy from glmkit._families.statsmodels_adapter import convert_statsmodels_family
lazy from glmkit._families.statsmodels_links import convert_statsmodels_link

FAMILIES: list[type[Family]] = [
    Gaussian,
    Binomial,
    Poisson,
    Gamma,
    InverseGaussian,
    QuasiBinomial,
    QuasiPoisson,
    NegativeBinomial,
    Ordinal,
    Multinomial,
]

# The default links of the families that exist only as compositions of a density.
_COMPOSED_FAMILY_LINKS = {"beta": "logit", "tweedie": "log", "truncated_poisson": "log", "truncated_negbin": "log"}
_R_FAMILY_NAMES = {"nbinom2": "negbin", "truncated_nbinom2": "truncated_negbin", "beta_family": "beta"}
_R_FAMILY_CALL = re.compile(r"""\s*([\w.]+)\(\s*(?:link\s*=\s*)?["']?([^"')]*)["']?\s*\)\s*""")


def create_family(family: object, link: object, options: FamilyOptions) -> Family:
    """`family` and `link` are names or statsmodels objects."""
    if not isinstance(family, str):
        return _convert_statsmodels_family(family, link, options)
    name = resolve_family_name(family)
    family_class = next((family_class for family_class in FAMILIES if family_class.name == name), None)
    default_link = family_class.default_link if family_class else _COMPOSED_FAMILY_LINKS[name]
    family_link = _create_link(default_link if link is None else link)
    if family_class is None or options.has_part_formula:
        return compose_family(name, family_link, options)
    return family_class.from_options(family_link, options)


def resolve_family_name(spelling: str) -> str:
    if name := _find_family_name(spelling):
        return name
    if (call := _R_FAMILY_CALL.fullmatch(spelling)) and (name := _find_family_name(call[1])):
        link_argument = f', link="{call[2]}"' if call[2] else ""
        raise DataError(f'family={spelling!r} is an R call. Write family="{name}"{link_argument}.')
    names = _list_family_names()
    suggestion = format_suggestion(spelling, [*names, *FAMILY_ALIASES], "families").partition("The families")[0]
    raise DataError(
        f"family={spelling!r} is not known. {suggestion}The families are: {format_values(names, len(names))}. "
        "For extra zeros, add zero_inflation= or hurdle=."
    )


def _list_family_names() -> list[str]:
    return [*(family_class.name for family_class in FAMILIES), *_COMPOSED_FAMILY_LINKS]


def _find_family_name(spelling: str) -> str | None:
    names = FAMILY_ALIASES | _R_FAMILY_NAMES | {name: name for name in _list_family_names()}
    key = normalize_name(spelling).replace("_", "")
    return next((name for alias, name in names.items() if alias.replace("_", "") == key), None)


def _create_link(link: object) -> Link:
    if isinstance(link, Link):
        return link
    return get_link_by_name(link) if isinstance(link, str) else convert_statsmodels_link(link)


def _convert_statsmodels_family(family: object, link: object, options: FamilyOptions) -> Family:
    rate_options = FamilyOptions(options.guess, options.lapse)
    converted = convert_statsmodels_family(family, None if link is None else _create_link(link), rate_options)
    if converted is None:
        names = _list_family_names()
        raise DataError(
            f"family must be a name or one of statsmodels' own families, not {family!r}. "
            f"The names are: {format_values(names, len(names))}."
        )
    if not options.has_part_formula:
        return converted
    if isinstance(converted, NegativeBinomial) or not converted.has_likelihood:
        raise DataError(
            f"zero_inflation=, hurdle= and dispersion= estimate every parameter, but this {type(family).__name__} "
            'object fixes its variance. Pass the family by name, such as family="negbin" or family="tweedie".'
        )
    return compose_family(converted.name, converted.link, options)
