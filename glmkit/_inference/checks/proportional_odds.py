"""The check of an ordinal model's assumption that each term has the same coefficients at every cut."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from glmkit._arrays import Array
from glmkit._families.base import TINY, Curvature, apply_weights
from glmkit._inference.checks.findings import CheckResults, Finding
from glmkit._inference.residuals import FittedBlock
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit._model.model_with_data import ModelWithData
from glmkit._optimize.derivative_sums import (
    CurvatureSums,
    ScoreSums,
    assemble_gradient,
    assemble_hessian,
    sum_curvature,
    sum_scores,
)
from glmkit._optimize.linear_predictor import LinearPredictor
from glmkit._optimize.parameter_layout import ParameterLayout

_FAMILYWISE_ERROR_RATE = 0.01
_MAX_PARAMETER_COUNT = 3000  # of the model with separate coefficients at each cut


def check_proportional_odds(model: ModelWithData) -> CheckResults:
    """For each term, the score test of giving it separate coefficients at each cut."""
    reparameterization, formula = model.solution.reparameterization, model.design.formula
    terms = [term for term in formula.terms if term not in formula.smooth_terms]
    cut_count, rank = model.family.output_count - 1, reparameterization.rank
    is_testable = cut_count > 1 and model.solution.separation is None and cut_count * rank <= _MAX_PARAMETER_COUNT
    # Scores at the modes of random effects do not have the reference distribution.
    if not (model.family.is_ordered and is_testable and terms) or model.solution.random_effects is not None:
        return {}
    score_sums, curvature_sums = model.problem.reduce_blocks(
        partial(_sum_by_cut, model.solution.predictor), reparameterization.residual_columns
    )
    by_cut = replace(reparameterization, parameter_layout=ParameterLayout((slice(0, rank),) * cut_count, 0, False))
    score, information = assemble_gradient(score_sums, by_cut), assemble_hessian(curvature_sums, by_cut)
    scaled_columns, later_cuts = np.diag(1 / np.sqrt(reparameterization.sums_of_squares)), np.eye(cut_count)[:, 1:]
    # The fitted model has common coefficients, and an intercept for each cut.
    intercept = scaled_columns[:, :1]
    common, intercepts = np.tile(scaled_columns, (cut_count, 1)), np.kron(later_cuts, intercept)
    null_basis = np.hstack([common, intercepts])

    def compute_statistic(basis: Array) -> float:
        projected_score = score @ basis
        return float(projected_score @ np.linalg.pinv(basis.T @ information @ basis, hermitian=True) @ projected_score)

    findings, null_statistic = [], compute_statistic(null_basis)  # not 0 if the fit has a penalty
    for term in terms:
        is_in_term = np.isin(np.flatnonzero(~reparameterization.aliased), model.matrix_layout.get_term_columns(term))
        term_columns = scaled_columns[:, is_in_term]
        deviations = np.kron(later_cuts, term_columns)
        basis = np.hstack([null_basis, deviations])
        statistic = max(compute_statistic(basis) - null_statistic, 0)
        p_value = special.chdtrc((cut_count - 1) * is_in_term.sum(), statistic)
        if is_in_term.any() and p_value < _FAMILYWISE_ERROR_RATE / len(terms):
            name = formula.get_term_name(term)
            description = (
                f"The model gives {name} the same effect at every cut of the scale, but the data show different "
                f"effects at different cuts (p = {p_value:.2g})."
            )
            advice = 'Compare it with family="multinomial", which lets them differ.'
            findings.append(Finding(name, p_value, description, advice))
    return {"unequal odds": findings}


def _sum_by_cut(predictor: LinearPredictor, block: MatrixBlock) -> tuple[ScoreSums, CurvatureSums]:
    """The score and expected information of the model that has a linear predictor for each cut."""
    fitted = FittedBlock.from_predictor(predictor, block)
    probabilities, cut_count = np.maximum(fitted.mean, TINY), len(fitted.state)
    density = np.asarray(fitted.family.link.compute_derivative(fitted.state, fitted.state))
    information = {(k, j): np.zeros(block.row_count) for k in range(cut_count) for j in range(k, cut_count)}
    for cut in range(cut_count):
        diagonal = density[cut] ** 2 * (1 / probabilities[cut] + 1 / probabilities[cut + 1])
        information[cut, cut] = apply_weights(diagonal, block.weights)
        if cut:
            off_diagonal = -density[cut - 1] * density[cut] / probabilities[cut]
            information[cut - 1, cut] = apply_weights(off_diagonal, block.weights)
    outcome_scores = (np.arange(len(probabilities))[:, None] == block.y) / probabilities
    scores = apply_weights(density * (outcome_scores[:-1] - outcome_scores[1:]), block.weights)
    return sum_scores(block, scores, cut_count), sum_curvature(block, Curvature(information))
