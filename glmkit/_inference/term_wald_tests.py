"""Wald tests of terms, for fits whose terms have no likelihood-ratio test or a better F test."""

from functools import reduce

import numpy as np
from scipy.linalg import block_diag

from glmkit._arrays import Array
from glmkit._formula.contrasts import ContrastCoding, Subterm
from glmkit._inference.model_terms import ModelTerm, get_coefficient_indices, has_smooths, is_linear_mixed
from glmkit._inference.result_tables import JointTest, build_joint_test_row
from glmkit._inference.submodels import TermSet
from glmkit._inference.wald import compute_wald_test, is_invertible, orthonormalize_constraints
from glmkit._linalg.cholesky import Cholesky
from glmkit._linalg.matrices import compute_sandwich, to_dense
from glmkit._linalg.model_matrix import GramParts, MatrixBlock, assemble_gram
from glmkit._model.assembly import assemble_model
from glmkit._model.fitted_model import FittedModel
from glmkit._model.loaded_model import LoadedModel
from glmkit._model.model_with_data import require_rows
from glmkit._optimize.solver import solve_problem

type Exclusions = dict[ModelTerm, TermSet]  # for each term, the terms that are absent from both models in its test


def compute_term_wald_tests(
    model: FittedModel, subterms: tuple[Subterm, ...], exclusions: Exclusions, is_marginal: bool
) -> list[JointTest]:
    """`is_marginal` is true for type 3 tests, whose `subterms` may be coded differently from the design's."""
    if subterms is not model.design.subterms:
        model = require_rows(model, "anova(type=3) with a factor in an interaction")
        problem = model.problem.with_subterms(list(subterms))
        model = assemble_model(model.table, model.options, model.training, problem, solve_problem(problem))
    # With one term the types have the same hypothesis, for which lmerTest takes the sequential contrasts.
    is_sequential = is_linear_mixed(model) and not has_smooths(model) and not (is_marginal and len(exclusions) > 1)
    inverse_gram = compute_inverse_gram(model) if is_sequential and exclusions else None
    tests = []
    for term, excluded in exclusions.items():
        term_count = len(get_coefficient_indices(model, [term]))
        indices = get_coefficient_indices(model, [term, *sorted(excluded)])
        if not term_count or not np.isfinite(model.solution.estimates[indices]).all():
            tests.append(build_joint_test_row(np.nan, term_count, model.covariance.df))
            continue
        constraints = to_dense(model.working_to_coefficients[indices])
        if inverse_gram is not None:
            constraints = _build_sequential_contrasts(constraints, inverse_gram)[:term_count]
        elif len(indices) > term_count:
            constraints = _decorrelate_constraints(model, constraints, constraints[term_count:])
        elif is_linear_mixed(model) and subterms is not model.design.subterms:
            constraints = _restore_coding(model, term, constraints)
        tests.append(compute_wald_test(model, constraints))
    return tests


def _decorrelate_constraints(model: FittedModel, constraints: Array, excluded: Array) -> Array:
    """The combinations of `constraints` whose estimates are uncorrelated with those of `excluded`."""
    basis, _ = orthonormalize_constraints(model, constraints)
    excluded_basis, _ = orthonormalize_constraints(model, excluded)
    # car takes the correlations from the robust covariance. A small-sample test needs constraints that do not depend
    # on the residuals, so it takes them from the information, as does a test whose robust covariance is singular.
    metric = model.covariance.matrix
    if model.covariance.constant_df is None or not is_invertible(compute_sandwich(basis, metric)):
        metric = model.statistics.unscaled_covariance
    complement = np.linalg.qr(basis @ metric @ excluded_basis.T, mode="complete").Q[:, len(excluded_basis) :]
    return complement.T @ basis


def compute_inverse_gram(model: FittedModel) -> Array:
    if isinstance(model, LoadedModel) and model.inverse_gram is not None:
        return model.inverse_gram
    model = require_rows(model, "anova")
    reparameterization = model.solution.reparameterization
    gram_parts = model.problem.reduce_blocks(_sum_gram, reparameterization.residual_columns)
    coding = reparameterization.coding
    return Cholesky(compute_sandwich(coding.T, assemble_gram(gram_parts, coding.shape[0]))).compute_inverse()


def _sum_gram(block: MatrixBlock) -> GramParts:
    return block.compute_gram(block.freq)


def _build_sequential_contrasts(coefficients: Array, inverse_gram: Array) -> Array:
    """The Doolittle contrasts of least squares: each coefficient in the model without the later `coefficients`."""
    triangle = np.linalg.qr((coefficients[::-1] @ np.linalg.cholesky(inverse_gram)).T, mode="r")
    return np.linalg.solve(triangle.T / triangle.diagonal(), coefficients[::-1])[::-1]


def _restore_coding(model: FittedModel, term: ModelTerm, constraints: Array) -> Array:
    """A term's sum-coded `constraints` as the contrasts of the formula, on which Satterthwaite's joint df depend."""
    original, recoded = (
        [subterm for subterm in subterms if (subterm.part, subterm.term) == term]
        for subterms in (model.design.subterms, model.matrix_layout.subterms)
    )
    if [s.column_counts for s in original] != [s.column_counts for s in recoded]:
        return constraints
    blocks = (
        reduce(np.kron, reversed(list(map(_build_coding_change, old.codings, new.codings, old.column_counts))))
        for old, new in zip(original, recoded)
    )
    change = block_diag(*blocks)
    return change @ constraints if len(change) == len(constraints) else constraints


def _build_coding_change(original: ContrastCoding | None, recoded: ContrastCoding | None, column_count: int) -> Array:
    """The map from a predictor's `recoded` coefficients to its `original` ones."""
    if original is None or recoded is None or original.level_count == column_count:
        return np.eye(column_count)
    matrices = np.zeros((2, original.level_count, column_count))
    for matrix, coding in zip(matrices, (original, recoded)):
        matrix[coding.levels, coding.columns] = coding.values
        matrix -= matrix.mean(axis=0)
    return np.linalg.lstsq(*matrices)[0]
