"""The terms of a fitted model, and the coefficients that belong to each."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from glmkit._arrays import Array
from glmkit._model.fitted_model import FittedModel


class ModelTerm(NamedTuple):
    part: str
    predictors: tuple[int, ...]

    def is_marginal_to(self, other: ModelTerm) -> bool:
        return self.part == other.part and set(self.predictors) < set(other.predictors)


def list_terms(model: FittedModel) -> list[ModelTerm]:
    """The terms that have columns, other than intercepts."""
    return list(
        dict.fromkeys(ModelTerm(subterm.part, subterm.term) for subterm in model.design.subterms if subterm.term)
    )


def has_multiple_parts(model: FittedModel) -> bool:
    return len(model.family.parts) > 1


def has_smooths(model: FittedModel) -> bool:
    return bool(model.design.formula.smooth_terms)


def is_smooth_term(model: FittedModel, term: ModelTerm) -> bool:
    return term.part == "mean" and term.predictors in model.design.formula.smooth_terms


def is_mixed(model: FittedModel) -> bool:
    return bool(model.design.random_designs)


def is_linear_mixed(model: FittedModel) -> bool:
    return is_mixed(model) and model.family.is_least_squares


def is_ordinary_least_squares(model: FittedModel) -> bool:
    """Whether the estimates minimise a weighted sum of squares with no penalty."""
    return model.family.is_least_squares and not (is_mixed(model) or has_smooths(model))


def build_term_labels(model: FittedModel, terms: list[ModelTerm]) -> dict[str, list[str]]:
    """The `term` column of a table, after a `part` column if the model has several."""
    names = {"term": [model.design.formula.get_term_name(term.predictors) for term in terms]}
    return {"part": [term.part for term in terms], **names} if has_multiple_parts(model) else names


def get_coefficient_indices(model: FittedModel, terms: Iterable[ModelTerm]) -> Array:
    """The indices of the terms' reported coefficients, other than aliased ones."""
    layout, family = model.matrix_layout, model.family
    columns = np.concatenate([np.zeros(0, dtype=int), *(layout.get_term_columns(t.predictors, t.part) for t in terms)])
    if not family.reports_intercept:
        columns -= 1
    outcome_count = len(family.coefficient_outcomes or [None])
    indices = (columns + len(layout.column_names) * np.arange(outcome_count)[:, None]).ravel()
    return indices[~model.solution.coefficient_map.is_aliased[indices]]
