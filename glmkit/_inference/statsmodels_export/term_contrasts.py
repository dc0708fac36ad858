"""The constraint matrices of a formula's terms, over the coefficients that are not aliased."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from glmkit._arrays import Array, validate_dense_size
from glmkit._formula.contrasts import Subterm
from glmkit._formula.design import Design
from glmkit._inference.mean_evaluator import ESTIMABILITY_TOLERANCE
from glmkit._inference.statsmodels_export.encoder import FormulaEncoder
from glmkit._linalg.matrices import to_dense
from glmkit._messages import format_values
from glmkit.exceptions import DataError


class PairwiseContrasts(NamedTuple):
    matrix: Array  # pairs × coefficients
    labels: list[str]
    is_estimable: Array
    coding: Array  # levels × columns of the term


def build_term_constraints(encoder: FormulaEncoder) -> dict[str, Array]:
    """For each term that has a coefficient, the rows of the identity matrix that select its coefficients."""
    retained = np.flatnonzero(encoder.is_retained)
    identity, constraints = np.eye(len(retained)), {}
    for term in encoder.design.terms:
        if (is_in_term := np.isin(retained, encoder.layout.get_term_columns(term))).any():
            constraints[encoder.design.formula.get_term_name(term)] = identity[is_in_term]
    return constraints


def build_pairwise_contrasts(
    encoder: FormulaEncoder, term_name: str, factor_labels: Sequence[object] | None
) -> PairwiseContrasts:
    """Each later level minus each earlier one, which is statsmodels' order."""
    subterm = _find_factor_subterm(encoder.design, term_name)
    entries, levels = subterm.codings[0], encoder.design.predictors[subterm.predictors[0]].levels
    assert entries is not None and levels is not None
    if factor_labels is not None and len(factor_labels) != len(levels):
        raise DataError(f"factor_labels has {len(factor_labels)} labels, but {term_name} has {len(levels)} levels.")
    names = levels if factor_labels is None else factor_labels
    validate_dense_size("The pairwise contrasts", len(levels) * (len(levels) - 1) // 2, len(encoder.is_retained))
    coding = np.zeros((len(levels), len(subterm.column_names)))
    coding[entries.levels, entries.columns] = entries.values
    earlier, later = np.triu_indices(len(levels), 1)
    matrix = np.zeros((len(earlier), len(encoder.is_retained)))
    matrix[:, encoder.layout.get_term_columns(subterm.term)] = coding[later] - coding[earlier]
    null_space = to_dense(encoder.evaluator.solution.layout.uncentering @ encoder.evaluator.null_space)
    is_estimable = (np.abs(matrix @ null_space) <= ESTIMABILITY_TOLERANCE).all(axis=1)
    if not is_estimable.any():
        raise DataError(f"No difference between levels of {term_name} is estimable, because other terms alias it.")
    labels = [f"{names[second]}-{names[first]}" for first, second in zip(earlier.tolist(), later.tolist())]
    return PairwiseContrasts(matrix[:, encoder.is_retained], labels, is_estimable, coding)


def _find_factor_subterm(design: Design, term_name: str) -> Subterm:
    factors = {
        design.formula.get_term_name(subterm.term): subterm
        for subterm in design.subterms
        if len(subterm.term) == 1 and subterm.codings and subterm.codings[0] is not None
    }
    if term_name not in factors:
        raise DataError(
            f"term_name={term_name!r} must be the main effect of a factor. "
            f"The model has these: {format_values(factors) if factors else 'none'}."
        )
    return factors[term_name]
