"""The check for unequal variance: regressions of the residuals' magnitude on each predictor and the fitted values.

These are Levene's test for a factor, and Glejser's for a numeric covariate or the leading columns of a smooth.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from glmkit._arrays import Array
from glmkit._inference.checks.covariates import Covariates, find_numeric_predictors, has_testable_residuals
from glmkit._inference.checks.findings import CheckResults, Finding
from glmkit._inference.influence import compute_leverage, compute_residual_fraction
from glmkit._inference.mean_evaluator import MeanEvaluator
from glmkit._inference.residuals import FittedBlock
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit._model.model_with_data import ModelWithData

_FAMILYWISE_ERROR_RATE = 0.002
_MIN_VARIATION = 0.1  # of the expected magnitude: its standard deviation across rows, over its mean
_MIN_LEVEL_SIZE = 5  # the residuals within a smaller level are too dependent for Levene's test
_CONSTANT_TOLERANCE = 1e-10  # a covariate's centred sum of squares, over its uncentred one
_SMOOTH_COLUMN_COUNT = 4  # the first columns of a basis are its smoothest functions
_FITTED_VALUES = "the fitted values"


class _Sums(NamedTuple):
    """Sums over rows of the powers 0, 1 and 2 of the magnitude, which index the first axis."""

    by_covariate: Array  # 3 × 3 × covariates, times the powers 0, 1 and 2 of each covariate
    by_level: tuple[Array, ...]  # 3 × levels, for each factor
    by_smooth: tuple[Array, ...]  # for each smooth, the Gram matrix of a constant, its columns and the magnitude


class _VarianceTest(NamedTuple):
    p_value: float
    variation: float
    name: str
    pattern: str
    dispersion_terms: str = ""  # for the advice, if they differ from `name`


def check_unequal_variance(model: ModelWithData, evaluator: MeanEvaluator) -> CheckResults:
    if not model.family.has_dispersion or model.has_robust_errors or not has_testable_residuals(model):
        return {}
    predictors = model.design.predictors
    smooth_indices = [index for index, info in enumerate(predictors) if info.smooth is not None]
    numeric_indices = [index for index in find_numeric_predictors(model) if index not in smooth_indices]
    level_counts = {index: len(info.levels) for index, info in enumerate(predictors) if info.levels is not None}
    covariates = Covariates.from_model(model, numeric_indices, includes_offset=True)
    sums = model.problem.reduce_blocks(
        partial(_sum_magnitudes, evaluator, covariates, level_counts, smooth_indices),
        model.solution.reparameterization.residual_columns,
    )
    names = [*(predictors[index].name for index in numeric_indices), _FITTED_VALUES]
    candidates = [
        *(_test_factor(predictors[index].name, by_level) for index, by_level in zip(level_counts, sums.by_level)),
        *(_test_covariate(name, sums.by_covariate[:, :, index]) for index, name in enumerate(names)),
        *(_test_smooth(model, index, gram) for index, gram in zip(smooth_indices, sums.by_smooth)),
    ]
    if not (tests := [test for test in candidates if test is not None]):
        return {}
    threshold = _FAMILYWISE_ERROR_RATE / len(tests)
    significant = [test for test in tests if test.p_value < threshold and test.variation > _MIN_VARIATION]
    if not significant:
        return {"unequal variance": []}
    # A lone predictor has the p-value of the fitted values, up to rounding, and is the more useful to name.
    test = min(significant, key=lambda test: test.p_value * (2 if test.name == _FITTED_VALUES else 1))
    description = (
        f"The variance of the residuals {test.pattern} {test.name} (p = {test.p_value:.2g}), so the standard errors "
        "and prediction intervals are unreliable."
    )
    term = "" if test.name == _FITTED_VALUES else test.name
    remedies = []
    if model.family.has_likelihood and model.family.variance_power in (0, 2) and term:  # gaussian or gamma
        remedies.append(f'dispersion="~ {test.dispersion_terms or term}"')
    if model.solution.random_effects is None:
        remedies.append('vcov="HC3"')
    opening = f"Refit with {' or '.join(remedies)}, or model" if remedies else "Model"
    advice = f"{opening} the variance with weights=, a transformed response or another family."
    return {"unequal variance": [Finding(term, test.p_value, description, advice)]}


def _test_covariate(name: str, sums: Array) -> _VarianceTest | None:
    count = sums[0, 0]
    covariate_squares = sums[0, 2] - sums[0, 1] ** 2 / count
    if not (covariate_squares > _CONSTANT_TOLERANCE * sums[0, 2] and count > 2):
        return None
    cross_product = sums[1, 1] - sums[1, 0] * sums[0, 1] / count
    return _VarianceTest(*_run_f_test(cross_product**2 / covariate_squares, 1, sums[:, 0]), name, "changes with")


def _test_smooth(model: ModelWithData, index: int, gram: Array) -> _VarianceTest | None:
    totals = np.array([gram[0, 0], gram[0, -1], gram[-1, -1]])
    centered = gram[1:, 1:] - np.outer(gram[0, 1:], gram[0, 1:]) / gram[0, 0]
    if not np.isfinite(centered).all():
        return None
    slopes, _, rank, _ = np.linalg.lstsq(centered[:-1, :-1], centered[:-1, -1], rcond=_CONSTANT_TOLERANCE)
    if not rank or totals[0] < _MIN_LEVEL_SIZE * (rank + 1):
        return None
    names = (name if name.isidentifier() else f"`{name}`" for name in model.design.formula.predictors[index].columns)
    terms = " + ".join(f"ns({name}, {rank})" for name in names)
    p_value, variation = _run_f_test(slopes @ centered[:-1, -1], int(rank), totals)
    return _VarianceTest(p_value, variation, model.design.predictors[index].name, "changes along", terms)


def _test_factor(name: str, sums: Array) -> _VarianceTest | None:
    sums = sums[:, sums[0] >= _MIN_LEVEL_SIZE]
    if (level_count := sums.shape[1]) < 2:
        return None
    totals = sums.sum(axis=1)
    explained = (sums[1] ** 2 / sums[0]).sum() - totals[1] ** 2 / totals[0]
    return _VarianceTest(*_run_f_test(explained, level_count - 1, totals), name, "differs between the levels of")


def _run_f_test(explained: float, df: int, totals: Array) -> tuple[float, float]:
    """The p-value and the variation of a regression of the magnitude that has the sum of squares `explained`."""
    count, total, total_of_squares = totals
    df_resid, residual = count - df - 1, total_of_squares - total**2 / count - explained
    return special.fdtrc(df, df_resid, (explained / df) / (residual / df_resid)), np.sqrt(explained * count) / total


def _sum_magnitudes(
    evaluator: MeanEvaluator,
    covariates: Covariates,
    level_counts: dict[int, int],
    smooth_indices: list[int],
    block: MatrixBlock,
) -> _Sums:
    fitted = FittedBlock.from_predictor(evaluator.solution.predictor, block)
    residual_fraction = compute_residual_fraction(compute_leverage(evaluator, fitted))
    if fitted.family.has_likelihood:
        magnitude = np.abs(fitted.compute_deviance_residuals()) / np.sqrt(residual_fraction)
    else:  # a quasi family specifies only the second moment
        magnitude = fitted.compute_pearson_residuals() ** 2 / residual_fraction
    is_defined = np.isfinite(magnitude)
    counts, magnitude = block.fill_ones(block.freq) * is_defined, np.where(is_defined, magnitude, 0)
    powers = np.array([counts, counts * magnitude, counts * magnitude**2])
    values = covariates.compute_values(block)
    by_covariate = np.stack([powers @ (values**exponent).T for exponent in range(3)], axis=1)
    by_level = []
    for index, level_count in level_counts.items():
        codes = block.rows.predictor_values[index][0][block.row_index]
        by_level.append(np.array([np.bincount(codes, power, level_count) for power in powers]))
    by_smooth = []
    for index in smooth_indices:
        columns = map(block.select_values, block.rows.predictor_values[index][:_SMOOTH_COLUMN_COUNT])
        values = np.array([np.ones(block.row_count), *columns, magnitude])
        by_smooth.append(values * counts @ values.T)
    return _Sums(by_covariate, tuple(by_level), tuple(by_smooth))
