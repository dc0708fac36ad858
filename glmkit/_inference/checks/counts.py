"""Checks of a count response: overdispersion and excess zeros."""

from functools import partial
from typing import NamedTuple

import numpy as np

from glmkit._families.base import sum_weighted
from glmkit._inference.checks.findings import CheckResults, Finding
from glmkit._inference.count_frequencies import compute_expected_cdf
from glmkit._inference.influence import compute_leverage
from glmkit._inference.mean_evaluator import MeanEvaluator
from glmkit._inference.residuals import FittedBlock
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit._messages import format_count
from glmkit._model.model_with_data import ModelWithData

_CRITICAL_VALUE = 3.0
_MIN_DISPERSION = 1.2
_MIN_ZERO_RATIO, _MIN_EXCESS_ZEROS = 1.1, 2


class _CountSums(NamedTuple):
    pearson: float
    pearson_df: float  # its expected value
    pearson_variance: float
    zero_count: float
    expected_zero_count: float
    zero_count_variance: float
    fraction_count: float  # responses that are not whole numbers


def check_counts(model: ModelWithData, evaluator: MeanEvaluator) -> CheckResults:
    family = model.family
    # A response of 0 and 1 cannot be overdispersed, and robust errors allow for overdispersion.
    has_one_trial = family.is_probability and model.problem.rows.cached_sample.weights is None
    tests_dispersion = family.overdispersion_remedy is not None and not has_one_trial and not model.has_robust_errors
    tests_zeros = family.excess_zero_remedy is not None
    if model.df_resid < 1 or not (tests_dispersion or tests_zeros):
        return {}
    sums = model.problem.reduce_blocks(
        partial(_sum_counts, evaluator), model.solution.reparameterization.residual_columns
    )
    results = {}
    if tests_dispersion and (sums.fraction_count or not family.is_probability):
        results["overdispersion"] = _find_overdispersion(model, sums)
    if tests_zeros:
        results["excess zeros"] = _find_excess_zeros(model, sums)
    return results


def _find_overdispersion(model: ModelWithData, sums: _CountSums) -> list[Finding]:
    family, response = model.family, model.design.specification.response.name
    is_mixed = model.solution.random_effects is not None
    df = sums.pearson_df - (0 if is_mixed else model.nobs - model.df_resid)
    dispersion = sums.pearson / max(df, 1)
    if not (dispersion > _MIN_DISPERSION and sums.pearson - df > _CRITICAL_VALUE * sums.pearson_variance**0.5):
        return []
    consequence = f"should be about {np.sqrt(dispersion):.1f} times as large"
    remedy = family.overdispersion_remedy
    if is_mixed or family.is_full_likelihood:
        consequence = "are likely to be too small"
    if is_mixed and family.is_probability:
        remedy = "a random intercept for each row, as (1 | row_id)"
    elif is_mixed and not family.is_full_likelihood:
        remedy = 'family="negbin"'
    description = (
        f"{response} varies {dispersion:.1f} times as much as the {family.name} family allows, so the standard "
        f"errors {consequence}."
    )
    return [Finding(response, dispersion, description, f"Refit with {remedy}, or add a predictor that is missing.")]


def _find_excess_zeros(model: ModelWithData, sums: _CountSums) -> list[Finding]:
    observed, expected = sums.zero_count, sums.expected_zero_count
    is_large_excess = observed > _MIN_ZERO_RATIO * expected + _MIN_EXCESS_ZEROS
    if not (is_large_excess and observed - expected > _CRITICAL_VALUE * np.sqrt(sums.zero_count_variance)):
        return []
    response, remedy = model.design.specification.response.name, model.family.excess_zero_remedy
    description = f"{response} has {format_count(observed, 'zero')}, where the model expects about {expected:,.0f}."
    opening = f"Try {remedy}, or model" if remedy else "Model"
    advice = f'{opening} the zeros with zero_inflation="~ 1" or hurdle="~ 1".'
    return [Finding(response, np.divide(observed, expected), description, advice)]


def _sum_counts(evaluator: MeanEvaluator, block: MatrixBlock) -> _CountSums:
    fitted = FittedBlock.from_predictor(evaluator.solution.predictor, block)
    family, mean, variance = fitted.family, fitted.mean[0], fitted.compute_variance() / fitted.weights
    zero_probability = compute_expected_cdf(evaluator, block, np.zeros(1))[0]
    is_tested = np.ones(block.row_count, dtype=bool)
    if "zero" in family.parts:  # the variance of the extra zeros would hide that of the counts
        distribution = family.get_response_distribution(fitted.state, fitted.auxiliary, 1.0, fitted.weights)[0]
        positive_probability, is_tested = distribution.sf(np.zeros(block.row_count)), block.y > 0
        variance = (variance + mean**2) / positive_probability - (mean / positive_probability) ** 2
        mean = mean / positive_probability
    counts = block.fill_ones(block.freq) * is_tested
    has_variance = variance > 0
    count_variance = variance * fitted.weights**2
    # Each random effect absorbs part of a degree of freedom.
    leverage = 0 if evaluator.solution.random_effects is None else compute_leverage(evaluator, fitted)
    return _CountSums(
        sum_weighted(np.where(has_variance, (block.y - mean) ** 2 / variance, 0), counts),
        float((counts * (1 - leverage)).sum()),
        sum_weighted(np.nan_to_num(np.where(has_variance, 2 + 1 / count_variance, 0), posinf=0), counts),
        sum_weighted(block.y == 0, block.freq),
        sum_weighted(zero_probability, block.freq),
        sum_weighted(zero_probability * (1 - zero_probability), block.freq),
        sum_weighted(block.y % 1 != 0, block.freq),
    )
