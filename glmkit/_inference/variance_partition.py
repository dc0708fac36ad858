"""The intraclass correlation and Nakagawa's R² of a mixed model, on the scale of its linear predictor."""

from functools import partial

import numpy as np

from glmkit._arrays import Array
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit._model.final_pass import get_observation_counts
from glmkit._model.model_with_data import ModelWithData
from glmkit._optimize.solution import Solution

# The variance of the distribution whose quantile function is the link.
_LATENT_VARIANCES = {"logit": np.pi**2 / 3, "probit": 1.0, "cloglog": np.pi**2 / 6, "loglog": np.pi**2 / 6}


def compute_variance_partition(model: ModelWithData) -> dict[str, float]:
    """Empty where the residual variance has no definition. A random slope adds its mean variance over the rows."""
    solution = model.solution
    if model.family.predictor_count > 1 or solution.separation is not None:
        return {}
    count, fixed_sum, fixed_squares, random_sum, inverse_weight_sum = model.problem.reduce_blocks(
        partial(_sum_variances, solution, _compute_reference_eta(model)), solution.reparameterization.residual_columns
    )
    residual = _compute_residual_variance(model, inverse_weight_sum / count)
    if not np.isfinite(residual):
        return {}
    fixed, random = max(fixed_squares - fixed_sum**2 / count, 0) / (count - 1), random_sum / count
    total = fixed + random + residual
    return {
        "icc": random / (random + residual),
        "r_squared_marginal": fixed / total,
        "r_squared_conditional": (fixed + random) / total,
    }


def _compute_reference_eta(model: ModelWithData) -> float:
    """The fixed part of one row's linear predictor, which is subtracted so that its variance does not cancel."""
    solution, row = model.solution, model.problem.rows.sample_rows(1)
    block = MatrixBlock(solution.layout, row, slice(0, 1), solution.reparameterization.residual_columns)
    return float(block.multiply(solution.predictor.finite.coefficients)[0, 0])


def _sum_variances(solution: Solution, reference_eta: float, block: MatrixBlock) -> Array:
    assert solution.random_effects is not None
    counts = block.fill_ones(get_observation_counts(solution.family, block))
    fixed = block.multiply(solution.predictor.finite.coefficients)[0] - reference_eta
    random = solution.random_effects.linearize_marginal_variance(block).value
    return (
        np.array([np.ones(block.row_count), fixed, fixed**2, random, 1 / block.fill_ones(block.prior_weights)]) @ counts
    )


def _compute_residual_variance(model: ModelWithData, mean_inverse_weight: float) -> float:
    """The latent variance under a sigmoid link, or the lognormal approximation at the mean under a log link."""
    family, link = model.family, model.family.get_link(model.auxiliary)
    if family.is_least_squares:
        return model.dispersion * mean_inverse_weight
    if family.weights_count_observations and (link.floor, link.ceiling) == (0, 1) and link.is_sigmoid:
        return _LATENT_VARIANCES.get(link.name, np.nan)
    if not (link.is_log and family.is_single_index) or family.is_probability:
        return np.nan
    mean = model.response.weighted_sum / model.response.weight_sum
    state = family.compute_state(np.log([[mean]]), model.auxiliary, None)
    variance = model.dispersion * np.sum(family.compute_response_variance(state, model.auxiliary, None))
    return float(np.log1p(variance * (mean_inverse_weight if family.has_dispersion else 1) / mean**2))
