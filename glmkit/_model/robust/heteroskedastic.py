"""HC0 to HC3, for independent rows."""

from dataclasses import replace
from functools import partial

import numpy as np

from glmkit._arrays import Array
from glmkit._families.base import compute_outer_products
from glmkit._linalg.matrices import compute_sandwich, to_dense
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit._model.final_pass import finalize_solution
from glmkit._model.robust.sandwich import SandwichCovariance, SandwichInputs
from glmkit._optimize.derivative_sums import CurvatureSums, assemble_hessian, sum_curvature
from glmkit._optimize.linear_predictor import LinearPredictor

_LEVERAGE_EXPONENTS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}
_UNIT_LEVERAGE_TOLERANCE = 1e-9
_STALE_LEVERAGE_TOLERANCE = 1e-3  # bounds the error of a leverage whose bread precedes the last Newton step


def estimate_heteroskedastic_covariance(inputs: SandwichInputs, estimator: str) -> SandwichCovariance:
    problem, solution, exponent = inputs.problem, inputs.solution, _LEVERAGE_EXPONENTS[estimator]
    meat, unit_leverage_rows, min_complement = _compute_meat(inputs, exponent)
    if problem.has_multiple_blocks and min_complement < _STALE_LEVERAGE_TOLERANCE:
        inputs = replace(inputs, bread=finalize_solution(problem, solution)[1].unscaled_covariance)
        meat, unit_leverage_rows, _ = _compute_meat(inputs, exponent)
    if estimator == "HC1":
        meat *= np.divide(inputs.observation_count, inputs.observation_count - inputs.coefficient_count)
    return SandwichCovariance(
        compute_sandwich(inputs.bread, meat),
        inputs.df,
        estimator=estimator,
        inestimable_directions=inputs.bread[:, : unit_leverage_rows.shape[1]] @ unit_leverage_rows.T,
        unscaled_variances=inputs.bread.diagonal(),
    )


def _compute_meat(inputs: SandwichInputs, exponent: int) -> tuple[Array, Array, float]:
    """The meat, the weighted rows of leverage 1 in the working columns, and the minimum of 1 - leverage."""
    predictor, reparameterization = inputs.solution.predictor, inputs.solution.reparameterization
    coding, rank = reparameterization.coding, reparameterization.rank
    column_bread = compute_sandwich(coding, inputs.bread[:rank, :rank]) if exponent else None
    sums, row_blocks, complements = inputs.problem.reduce_blocks(
        partial(_sum_score_products, predictor, column_bread, exponent), reparameterization.residual_columns
    )
    meat = to_dense(assemble_hessian(sums, reparameterization))
    return meat, np.vstack([np.zeros((0, coding.shape[0])), *row_blocks]) @ coding, min(complements, default=1.0)


def _sum_score_products(
    predictor: LinearPredictor, column_bread: Array | None, exponent: int, block: MatrixBlock
) -> tuple[CurvatureSums, list[Array], list[float]]:
    family, state = predictor.family, predictor.compute_state(block)
    _, scores, curvature = family.compute_derivatives(
        state, predictor.auxiliary, family.get_response(block), block.prior_weights, "expected" if exponent else None
    )
    weights, unit_leverage_rows, min_complements = block.fill_ones(block.freq), [], []
    if curvature is not None and column_bread is not None:
        working_weights = curvature.linear[0, 0]
        complements = 1 - working_weights * block.compute_quadratic_forms(column_bread)
        min_complements.append(complements.min(initial=1))
        has_unit_leverage = complements <= _UNIT_LEVERAGE_TOLERANCE
        weights = np.where(has_unit_leverage, 0, weights / complements**exponent)
        if has_unit_leverage.any():
            rows = block.to_sparse()[np.flatnonzero(has_unit_leverage)].toarray()
            unit_leverage_rows.append(rows * np.sqrt(working_weights[has_unit_leverage])[:, None])
    products = compute_outer_products(scores, weights, family.predictor_count)
    return sum_curvature(block, products), unit_leverage_rows, min_complements
