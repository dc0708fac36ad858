"""Validates and normalizes the options of a fit."""

from copy import deepcopy
from dataclasses import replace
from numbers import Integral

from glmkit._families.base import Family
from glmkit._formula.formula import Formula
from glmkit._messages import validate_choice
from glmkit._model.options import ROW_OPTIONS, FitOptions
from glmkit._model.robust.selection import validate_covariance_options
from glmkit.exceptions import DataError

MAX_QUADRATURE_POINTS = 100


def normalize_options(options: FitOptions, family: Family) -> FitOptions:
    """Return the validated options in their canonical case, with copies of the mutable values."""
    values = vars(options)
    options = replace(
        options,
        **{name: values[name].lower() for name in ("method", "missing", "engine") if isinstance(values[name], str)},
        vcov=options.vcov.upper() if isinstance(options.vcov, str) else options.vcov,
    )
    if options.method is not None:
        validate_choice("method", options.method, ("ml", "reml", "firth"))
    validate_choice("missing", options.missing, ("drop", "raise"))
    validate_choice("engine", options.engine, ("auto", "statsmodels", "blocks"))
    validate_covariance_options(options, family)
    if options.method == "firth" and not family.supports_firth:
        unsupported = "an estimated lapse rate" if options.lapse == "estimate" else f"the {family.name} family"
        unsupported = "an estimated guess rate" if options.guess == "estimate" else unsupported
        raise DataError(
            f'method="firth" is for the binomial and Poisson families, and not for {unsupported}. Use method="ml".'
        )
    return replace(options, **{name: deepcopy(values[name]) for name in ("family", "link", *ROW_OPTIONS)})


def validate_formula_options(options: FitOptions, family: Family, formula: Formula) -> None:
    """Reject the options that have no meaning for the terms of `formula`."""
    is_linear = family.is_least_squares and not formula.parts
    has_smooths = bool(formula.smooth_terms)
    if has_smooths and (options.method in ("ml", "firth") or options.quadrature_points not in (None, 1)):
        option = f'method="{options.method}"' if options.method in ("ml", "firth") else "quadrature_points"
        raise DataError(
            f"{option} cannot be combined with {formula.get_term_name(formula.smooth_terms[0])}, whose smoothness is "
            "chosen by REML with the Laplace approximation. Omit it, or use a regression spline such as ns(x, df=4)."
        )
    if options.method == "reml" and not has_smooths and not (formula.random_terms and is_linear):
        raise DataError(
            'method="reml" is for a linear mixed model (gaussian, with the identity link, a random term and no '
            'second formula) or a model with a smooth s(x). Omit method, or use method="ml".'
        )
    if options.quadrature_points is not None:
        _validate_quadrature_points(options.quadrature_points, formula, is_linear)
    if not formula.random_terms:
        return
    term = formula.random_terms[0].name
    for name in ("cluster", "vcov"):
        if getattr(options, name) is not None:
            raise DataError(
                f"{name}= cannot be combined with the random term {term}: the errors of a mixed model already allow "
                f"for its groups. Remove {name}=, or remove the random terms."
            )
    if options.method == "firth":
        raise DataError(f'method="firth" cannot be combined with the random term {term}. Remove one of the two.')


def _validate_quadrature_points(count: object, formula: Formula, is_linear: bool) -> None:
    if isinstance(count, bool) or not isinstance(count, Integral) or not 1 <= int(count) <= MAX_QUADRATURE_POINTS:
        raise DataError(f"quadrature_points must be an integer from 1 to {MAX_QUADRATURE_POINTS}, not {count!r}.")
    terms = formula.random_terms
    if not terms:
        raise DataError("quadrature_points needs a random term, such as (1 | g). Add one, or omit quadrature_points.")
    if is_linear:
        raise DataError("The likelihood of a linear mixed model is exact, and needs no quadrature_points. Omit it.")
    if count != 1 and (len(terms) > 1 or len(terms[0].terms) > 1):
        raise DataError(
            f"quadrature_points needs one scalar random term, such as (1 | g), but the model has "
            f"{' + '.join(term.name for term in terms)}. Omit it to use the Laplace approximation."
        )
