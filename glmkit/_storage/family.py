"""Encodes a family by its name in the registry, with its link and any fixed parameters."""

from typing import cast

lazy from statsmodels.genmod.families import links, varfuncs

from glmkit._families.base import Family, FamilyOptions
from glmkit._families.links import LINKS, GuessLapseLink, Link, PowerLink
from glmkit._families.negative_binomial import NegativeBinomial
from glmkit._families.quasi import Quasi, VarianceFunction, create_quasi_family
from glmkit._families.registry import create_family, resolve_family_name
from glmkit._families.tweedie import Tweedie
from glmkit._model.model_with_data import ModelWithData
from glmkit._storage.expressions import UserFunctions
from glmkit._storage.fields import Field, Record
lazy from glmkit._families.statsmodels_links import StatsmodelsLinkAdapter, convert_statsmodels_link

_STATSMODELS_LINKS = {"loglog": "LogLog", "logc": "LogC"}  # those that have no parameter, and that glmkit lacks


def encode_family(model: ModelWithData) -> Record:
    options, family = model.options, model.family
    record: Record = {"name": family.name, "link": _encode_link(family.link)}
    if isinstance(options.family, str):
        record["name"] = resolve_family_name(options.family)
    elif options.family_options.has_part_formula:
        record["name"] = create_family(options.family, options.link, FamilyOptions()).name
    elif isinstance(family, NegativeBinomial):
        record["fixed_alpha"] = float(family.alpha(model.auxiliary))
    elif isinstance(family, Tweedie):
        record |= {"name": "tweedie", "fixed_power": float(family.variance_power)}
    elif isinstance(family, Quasi):
        record |= {"variance": _encode_variance(family.variance_function), "proportion": family.is_probability}
    for name, rate in (("guess", options.guess), ("lapse", options.lapse)):
        record[name] = rate if isinstance(rate, str | None) else float(rate)
    return record


def _encode_link(link: Link) -> Record:
    link = link.inner if isinstance(link, GuessLapseLink) else link
    if type(link) is type(LINKS.get(link.name)):
        return {"name": link.name}
    if isinstance(link, PowerLink):
        return {"name": "power", "power": float(link.power)}
    assert isinstance(link, StatsmodelsLinkAdapter)
    if type(link.link) is links.NegativeBinomial:
        return {"name": "negative_binomial", "alpha": float(link.link.alpha)}
    is_listed = link.name in _STATSMODELS_LINKS and type(link.link) is getattr(links, _STATSMODELS_LINKS[link.name])
    return {"name": link.name if is_listed else "custom"}


def _encode_variance(
    function: varfuncs.VarianceFunction | varfuncs.Power | varfuncs.NegativeBinomial | varfuncs.Binomial,
) -> Record:
    if type(function) is varfuncs.Power:
        return {"name": "power", "parameter": float(function.power)}
    if type(function) is varfuncs.NegativeBinomial:
        return {"name": "negative_binomial", "parameter": float(function.alpha)}
    if type(function) is varfuncs.Binomial:
        return {"name": "binomial", "parameter": float(function.n)}
    return {"name": "constant" if type(function) is varfuncs.VarianceFunction else "custom"}


def decode_family(field: Field, part_options: set[str], functions: UserFunctions) -> Family:
    """The family before `with_outcomes` and `validate_response`."""
    link = _decode_link(field["link"], functions)
    if not field["variance"].is_null:
        variance = _decode_variance(field["variance"], functions)
        return create_quasi_family(link, variance, field["proportion"].read_boolean())
    if not field["fixed_alpha"].is_null:
        return NegativeBinomial(link, field["fixed_alpha"].read_number())
    if not field["fixed_power"].is_null:
        return Tweedie(link).with_power(field["fixed_power"].read_number())
    options = FamilyOptions(
        guess=field["guess"].read_optional(_read_rate),
        lapse=field["lapse"].read_optional(_read_rate),
        has_zero_inflation="zero_inflation" in part_options,
        has_hurdle="hurdle" in part_options,
        has_dispersion_formula="dispersion" in part_options,
    )
    return create_family(field["name"].read_string(), link, options)


def _read_rate(field: Field) -> float | str:
    return "estimate" if field.value == "estimate" else field.read_number()


def _decode_link(field: Field, functions: UserFunctions) -> Link:
    match name := field["name"].read_choice((*LINKS, *_STATSMODELS_LINKS, "power", "negative_binomial", "custom")):
        case "power":
            return PowerLink(name, field["power"].read_number())
        case "negative_binomial":
            return convert_statsmodels_link(links.NegativeBinomial(field["alpha"].read_number()))
        case "custom":
            return convert_statsmodels_link(functions.get_function("link", "The family"))
    return LINKS.get(name) or convert_statsmodels_link(getattr(links, _STATSMODELS_LINKS[name]))


def _decode_variance(field: Field, functions: UserFunctions) -> VarianceFunction:
    classes = {"power": varfuncs.Power, "negative_binomial": varfuncs.NegativeBinomial, "binomial": varfuncs.Binomial}
    match name := field["name"].read_choice((*classes, "constant", "custom")):
        case "constant":
            return varfuncs.constant
        case "custom":
            return cast("VarianceFunction", functions.get_function("variance", "The family"))
    return classes[name](field["parameter"].read_number())
