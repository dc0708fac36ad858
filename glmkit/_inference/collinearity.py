"""Generalized variance inflation factors."""

import numpy as np
import pandas as pd
from scipy.linalg import LinAlgError, cholesky, solve_triangular

from glmkit._arrays import Array
from glmkit._inference.model_terms import (
    ModelTerm,
    build_term_labels,
    get_coefficient_indices,
    is_smooth_term,
    list_terms,
)
from glmkit._linalg.cholesky import Cholesky
from glmkit._linalg.matrices import compute_sandwich
from glmkit._model.fitted_model import FittedModel

type Term = tuple[int, ...]

_PSEUDOINVERSE_TOLERANCE = 1e-15


class VarianceInflation:
    """Fox and Monette's GVIF, from the correlations of one part's finite coefficients other than intercepts.

    The correlations are model-based, because a clustered covariance can be singular without any collinearity.
    The block of the largest term is factorised once and never inverted: a GVIF is symmetric in a term and its
    complement, so every factor follows from the blocks of the other terms.
    """

    def __init__(self, model: FittedModel, part: str = "mean") -> None:
        correlation = compute_sandwich(model.working_to_coefficients, model.statistics.unscaled_covariance)
        errors = np.sqrt(correlation.diagonal().clip(0))
        is_finite = np.isfinite(model.solution.estimates) & (errors > 0)
        errors[~is_finite] = 1
        correlation /= errors
        correlation /= errors[:, None]
        self.term_indices: dict[Term, Array] = {}  # into the coefficients
        for term in list_terms(model):
            indices = get_coefficient_indices(model, [term])
            if term.part == part and is_finite[indices].any():
                self.term_indices[term.predictors] = indices[is_finite[indices]]
        self._largest = max(self.term_indices, key=lambda term: len(self.term_indices[term]), default=())
        self._other_indices = self._concatenate_indices([term for term in self.term_indices if term != self._largest])
        marginal = correlation[np.ix_(self._other_indices, self._other_indices)]
        conditional = marginal
        if len(marginal):
            largest = self.term_indices[self._largest]
            cross = correlation[np.ix_(largest, self._other_indices)]
            conditional = marginal - _compute_inverse_form(correlation[np.ix_(largest, largest)], cross)
        # Of the other terms, with the coefficients of the largest term estimated and with them known.
        self._marginal_precision, self._precision = _invert_symmetric(marginal), _invert_symmetric(conditional)

    def compute_factors(self, terms: list[Term]) -> list[float]:
        """The GVIF of each of `terms`, in a model with no other terms."""
        is_selected = np.isin(self._other_indices, self._concatenate_indices(terms))
        indices, selected = self._other_indices[is_selected], np.ix_(is_selected, is_selected)
        precision = self._precision[selected]
        covariance = _invert_symmetric(self._marginal_precision[selected] if self._largest in terms else precision)
        factors = []
        for term in terms:
            is_in_block = np.isin(indices, self.term_indices[term]) | (term == self._largest)
            block = np.ix_(is_in_block, is_in_block)
            log_factor = np.linalg.slogdet(precision[block]).logabsdet + np.linalg.slogdet(covariance[block]).logabsdet
            factors.append(float(np.exp(log_factor)))
        return factors

    def _concatenate_indices(self, terms: list[Term]) -> Array:
        return np.concatenate([np.zeros(0, dtype=int), *(self.term_indices[term] for term in terms)])


def _compute_inverse_form(symmetric: Array, columns: Array) -> Array:
    """columns.T @ inverse(symmetric) @ columns."""
    try:
        whitened = solve_triangular(cholesky(symmetric, lower=True, check_finite=False), columns, lower=True)
    except LinAlgError:
        return columns.T @ _invert_symmetric(symmetric) @ columns
    return whitened.T @ whitened


def _invert_symmetric(matrix: Array) -> Array:
    """The inverse, or the pseudoinverse of a matrix that is singular to working precision."""
    factor = Cholesky(matrix)
    if factor.min_relative_pivot > _PSEUDOINVERSE_TOLERANCE:
        return factor.compute_inverse()
    return np.linalg.pinv(matrix, rcond=_PSEUDOINVERSE_TOLERANCE, hermitian=True)


def compute_vif(model: FittedModel) -> pd.DataFrame:
    terms, dfs, factors = [], [], []
    for part in model.family.parts:
        inflation = VarianceInflation(model, part)
        for (predictors, indices), factor in zip(
            inflation.term_indices.items(), inflation.compute_factors(list(inflation.term_indices))
        ):
            # A smooth inflates the variances of other terms, but its own are shrunk by its penalty.
            if not is_smooth_term(model, term := ModelTerm(part, predictors)):
                terms.append(term)
                dfs.append(len(indices))
                factors.append(factor)
    return pd.DataFrame({**build_term_labels(model, terms), "df": dfs, "gvif": factors})
