"""Checks of how well the data identify the coefficients: separation, aliasing and collinearity."""

import numpy as np

from glmkit._inference.checks.findings import CheckResults, Finding
from glmkit._inference.collinearity import VarianceInflation
from glmkit._messages import format_count, format_values
from glmkit._model.fit_warnings import describe_limits, get_separated_names
from glmkit._model.fitted_model import FittedModel
from glmkit._model.model_with_data import ModelWithData
from glmkit._model.smooth_separation import SMOOTH_SEPARATION_ADVICE, find_separating_smooths

_MAX_VARIANCE_INFLATION = 10  # for each coefficient


def check_separation(model: ModelWithData) -> CheckResults:
    findings = [
        Finding(smooth.name, smooth.row_fraction, smooth.description, SMOOTH_SEPARATION_ADVICE)
        for smooth in find_separating_smooths(model)
    ]
    if not (names := get_separated_names(model)):
        return {"separation": findings} if model.family.can_separate else {}
    advice = "Merge rare levels with others."
    if model.supports_firth:
        advice = 'Refit with method="firth" for finite estimates, or merge rare levels with others.'
    if "Intercept" in names:
        advice += " If the baseline level is fitted perfectly, choose another with relevel()."
    description = (
        "The predictors fit some rows perfectly, so there is no finite estimate of "
        f"{format_count(len(names), 'coefficient')}: {format_values(names)}."
    )
    return {"separation": [Finding(", ".join(names), len(names), description, advice), *findings]}


def check_limits(model: FittedModel) -> CheckResults:
    """Estimates at which a model with a second formula reduces to a simpler one, such as a vanishing inflation."""
    if not model.family.is_full_likelihood:
        return {}
    advice = "The estimates are those of the limit, and the simpler model fits those rows as well."
    return {"boundary estimate": [Finding("", np.nan, description, advice) for description in describe_limits(model)]}


def check_aliasing(model: FittedModel) -> CheckResults:
    layout = model.matrix_layout
    is_parametric = [subterm.smooth_name is None for subterm in layout.subterms for _ in subterm.column_names]
    indices = np.flatnonzero(model.solution.reparameterization.aliased & np.array(is_parametric, dtype=bool))
    labels = zip(np.array(layout.column_names, dtype=object)[indices], layout.column_parts[indices])
    if not (names := [name if part == "mean" else f"{name} ({part})" for name, part in labels]):
        return {"aliasing": []}
    description = (
        f"{format_count(len(names), 'coefficient')} cannot be estimated: {format_values(names)}. "
        "Each is a linear combination of earlier terms, or is for a combination of levels that has no rows."
    )
    advice = "Remove the redundant term, or merge levels. The other coefficients are valid."
    return {"aliasing": [Finding(", ".join(names), len(names), description, advice)]}


def check_collinearity(model: FittedModel) -> CheckResults:
    """Among main effects of different variables only: x and I(x^2), or x and x:z, are correlated by design."""
    formula, inflation = model.design.formula, VarianceInflation(model)
    term_by_columns: dict[tuple[str, ...], tuple[int, ...]] = {}
    for term in inflation.term_indices:
        if len(term) == 1 and term not in formula.smooth_terms:
            term_by_columns.setdefault(formula.predictors[term[0]].columns, term)
    terms, findings = list(term_by_columns.values()), []
    if len(terms) < 2:
        return {}
    for term, gvif in zip(terms, inflation.compute_factors(terms)):
        variance_ratio = gvif ** (1 / len(inflation.term_indices[term]))
        if variance_ratio > _MAX_VARIANCE_INFLATION:
            name = formula.get_term_name(term)
            description = (
                f"{name} is largely predictable from the other predictors, which makes its standard error "
                f"{variance_ratio**0.5:.1f} times as large (GVIF {gvif:.1f}, among the main effects)."
            )
            advice = "Predictions are unaffected. To interpret its coefficient, drop or combine correlated predictors."
            findings.append(Finding(name, gvif, description, advice))
    return {"collinearity": findings}
