"""A test for each term: by likelihood ratio, or by Wald statistic."""

from dataclasses import replace
from itertools import groupby

import numpy as np
import pandas as pd
from scipy.linalg import solve_triangular

from glmkit._formula.contrasts import Subterm, apply_sum_coding, build_subterms
from glmkit._formula.design import Design
from glmkit._inference.model_terms import (
    ModelTerm,
    build_term_labels,
    get_coefficient_indices,
    has_multiple_parts,
    has_smooths,
    is_linear_mixed,
    is_mixed,
    is_ordinary_least_squares,
    is_smooth_term,
    list_terms,
)
from glmkit._inference.result_tables import JointTest, build_joint_test_row
from glmkit._inference.smooth_terms import build_smooth_table
from glmkit._inference.submodels import TermSet, fit_submodels
from glmkit._inference.term_wald_tests import Exclusions, compute_term_wald_tests
from glmkit._inference.wald import requires_wald_tests
from glmkit._linalg.matrices import to_dense
from glmkit._messages import validate_choice
from glmkit._model.fitted_model import FittedModel
from glmkit._model.model_with_data import ModelWithData, require_rows
from glmkit.exceptions import DataError

_ANOVA_TYPES = {1: 1, 2: 2, 3: 3, "I": 1, "II": 2, "III": 3}


def compute_anova(model: FittedModel, type: int | str) -> pd.DataFrame:
    if hasattr(type, "anova"):
        raise DataError("anova() tests the terms of one fit. To test one fit against another, use gk.compare([a, b]).")
    validate_choice("type", type, _ANOVA_TYPES)
    anova_type, terms = _ANOVA_TYPES[type], [term for term in list_terms(model) if not is_smooth_term(model, term)]
    subterms = _build_sum_coded_subterms(model.design) if anova_type == 3 else model.design.subterms
    exclusions = {term: _get_excluded_terms(terms, term, anova_type) for term in terms}
    uses_wald = requires_wald_tests(model) or is_linear_mixed(model) or has_smooths(model)
    has_sums_of_squares = is_ordinary_least_squares(model)
    differences = _compute_loss_differences(model, subterms, exclusions) if has_sums_of_squares or not uses_wald else []
    if uses_wald:
        tests = compute_term_wald_tests(model, subterms, exclusions, anova_type == 3)
    else:
        tests = [compute_likelihood_ratio_test(model, *difference) for difference in differences]
    columns = list(tests[0] if tests else build_joint_test_row(np.nan, 0, model.covariance.df))
    table = pd.DataFrame(build_term_labels(model, terms)).join(pd.DataFrame(tests, columns=columns))
    if has_sums_of_squares:
        sums = table["sum_squares"] = pd.Series([loss if df else np.nan for loss, df in differences], dtype=float).clip(
            0
        )
        table["partial_eta_squared"] = sums / (sums + model.statistics.deviance)
    if has_smooths(model):
        constants = {"part": "mean"} if has_multiple_parts(model) else {}
        smooth_rows = build_smooth_table(model).assign(**constants, df_resid=model.covariance.df)[table.columns]
        if model.family.has_dispersion and "df_resid" not in table:  # the other rows hold χ², not F
            smooth_rows["statistic"] *= smooth_rows["df"]
        table = pd.concat([table, smooth_rows], ignore_index=True) if terms else smooth_rows
    if model.is_perfect_fit:  # each of these is a ratio of rounding errors
        table[table.columns.intersection(["statistic", "p_value", "partial_eta_squared"])] = np.nan
    return table


def _build_sum_coded_subterms(design: Design) -> tuple[Subterm, ...]:
    """The design's own subterms if no factor is in an interaction, since the coding then changes no test."""
    if not any(
        len(subterm.term) > 1 and any(subterm.codings) and not subterm.smooth_name for subterm in design.subterms
    ):
        return design.subterms
    predictors, recoded = apply_sum_coding(design.predictors), []
    for part, group in groupby(design.subterms, lambda subterm: subterm.part):
        subterms = list(group)
        terms = list(dict.fromkeys(subterm.term for subterm in subterms if not subterm.smooth_name))
        recoded += [replace(subterm, part=part) for subterm in build_subterms(terms, predictors)]
        recoded += [subterm for subterm in subterms if subterm.smooth_name]
    return tuple(recoded)


def _get_excluded_terms(terms: list[ModelTerm], term: ModelTerm, anova_type: int) -> TermSet:
    if anova_type == 1:
        return frozenset(other for other in terms[terms.index(term) + 1 :] if other.part == term.part)
    return frozenset(filter(term.is_marginal_to, terms) if anova_type == 2 else ())


def _compute_loss_differences(
    model: FittedModel, subterms: tuple[Subterm, ...], exclusions: Exclusions
) -> list[tuple[float, int]]:
    """The increase in the loss when each term is dropped, and its degrees of freedom."""
    comparisons = [(excluded | {term}, excluded) for term, excluded in exclusions.items()]
    is_quadratic = is_ordinary_least_squares(model) and not model.solution.reparameterization.aliased.any()
    if is_quadratic and subterms is model.design.subterms and not isinstance(model, ModelWithData):
        return [_compute_sum_of_squares(model, term, excluded) for term, excluded in exclusions.items()]
    fits = fit_submodels(require_rows(model, "anova(), which refits this model,"), subterms, comparisons)
    pairs = ((fits[reduced], fits[full]) for reduced, full in comparisons)
    return [(reduced.loss - full.loss, full.coefficient_count - reduced.coefficient_count) for reduced, full in pairs]


def _compute_sum_of_squares(model: FittedModel, term: ModelTerm, excluded: TermSet) -> tuple[float, int]:
    """A least-squares loss is quadratic, so its increase follows from the inverse information, with no refit."""
    count = len(get_coefficient_indices(model, [term]))
    constraints = to_dense(model.working_to_coefficients[get_coefficient_indices(model, [*sorted(excluded), term])])
    root = np.linalg.cholesky(model.statistics.unscaled_covariance)
    basis = np.linalg.qr((constraints @ root).T).Q[:, len(constraints) - count :]
    return float(np.sum((basis.T @ solve_triangular(root, model.solution.parameters, lower=True)) ** 2)), count


def compute_likelihood_ratio_test(dispersion_model: FittedModel, loss_difference: float, df: float) -> JointTest:
    if is_mixed(dispersion_model):  # the marginal likelihood is maximised over any dispersion
        return build_joint_test_row(loss_difference, df, np.inf)
    with np.errstate(all="ignore"):
        chi_square = np.divide(loss_difference, dispersion_model.dispersion)
    return build_joint_test_row(chi_square, df, dispersion_model.df)
