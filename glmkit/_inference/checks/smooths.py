"""The checks of smooths: a basis that is too small, and concurvity. Both use a sample of the rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from glmkit._arrays import Array
from glmkit._formula.contrasts import Subterm
from glmkit._formula.evaluation import evaluate_expression
from glmkit._formula.smooths.options import MAX_BASIS_SIZE
from glmkit._formula.smooths.smooth import build_smooth, build_spline, find_distinct_points
from glmkit._inference.checks.findings import CheckResults, Finding
from glmkit._linalg.matrices import to_dense
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit._model.model_with_data import ModelWithData
from glmkit._optimize.smoothing import SmoothColumns, locate_smooths
from glmkit.exceptions import DataError

_MAX_SAMPLE_ROWS, _MAX_SAMPLE_ENTRIES = 20_000, 10_000_000
_FAMILYWISE_ERROR_RATE = 0.005
_MIN_EXPLAINED_FRACTION = 0.001  # of the Pearson statistic; less is not reported, however many rows there are
_CURVE_GROWTH, _SURFACE_GROWTH = 4, 2  # the factor by which the test raises k
_MIN_RESIDUAL_DF = 5
_RANK_TOLERANCE = 1e-9  # relative, for the eigenvalues of a Gram matrix
_MAX_CONCURVITY = 0.9


class _WorkingRegression(NamedTuple):
    """The weighted least-squares problem of the last iteration, without its penalty."""

    root_weights: Array
    span: Array  # rows × orthonormal columns
    residuals: Array  # orthogonal to `span`
    freq: Array


def check_basis_size(model: ModelWithData) -> CheckResults:
    """Score tests of the functions that a larger `k` would add."""
    solution = model.solution
    has_dependent_rows = model.options.vcov == "HAC" or model.options.cluster is not None
    if solution.smoothing is None or solution.separation or has_dependent_rows or model.is_perfect_fit:
        return {}
    block, smooths = _draw_block(model), locate_smooths(model.matrix_layout, solution.reparameterization)
    regression = _build_working_regression(model, block)
    larger_bases = {index: _build_larger_basis(model, block, index) for index in {s.subterm.term[0] for s in smooths}}
    findings = []
    for smooth in smooths:
        if (larger := larger_bases[smooth.subterm.term[0]]) is None:
            continue
        sizes, columns = larger
        p_value = _test_added_columns(regression, columns, _get_by_values(smooth.subterm, block))
        if p_value < _FAMILYWISE_ERROR_RATE / len(smooths):
            name, k = str(smooth.subterm.smooth_name), f"c{sizes}" if len(sizes) > 1 else sizes[0]
            description = f"The basis of {name} is too small: a larger one improves the fit (p = {p_value:.2g})."
            findings.append(Finding(name, p_value, description, f"Raise k, as in k={k}, or add knots."))
    return {"basis size": findings}


def check_concurvity(model: ModelWithData) -> CheckResults:
    """The adjusted R² of each fitted smooth on the columns of the other smooths."""
    solution = model.solution
    smooths = locate_smooths(model.matrix_layout, solution.reparameterization)
    if len({smooth.subterm.term for smooth in smooths}) < 2:
        return {}
    block, findings = _draw_block(model), []
    freq, mean = block.fill_ones(block.freq), model.parameter_layout.predictor_slices[0]
    coefficients = solution.uncentered_columns[:, mean] @ solution.parameters[mean]
    columns = []
    for smooth in smooths:
        values = np.column_stack([*map(block.select_values, block.rows.predictor_values[smooth.subterm.term[0]])])
        values *= _get_by_values(smooth.subterm, block)[:, None]
        columns.append(np.sqrt(freq)[:, None] * (values - np.average(values, axis=0, weights=freq)))
    for smooth, own_columns in zip(smooths, columns):
        others = {
            str(other.subterm.smooth_name): other_columns
            for other, other_columns in zip(smooths, columns)
            if _can_duplicate(model, smooth, other)
        }
        curve = own_columns @ coefficients[smooth.columns]
        if not others or not curve.any():
            continue
        if (share := _compute_adjusted_r2(curve, np.hstack(list(others.values())), freq.sum())) > _MAX_CONCURVITY:
            closest = max(others, key=lambda name: _compute_adjusted_r2(curve, others[name], freq.sum()))
            name = str(smooth.subterm.smooth_name)
            description = f"Other smooths, chiefly {closest}, can reproduce {share:.0%} of the variation of {name}."
            advice = "Their separate shapes and tests are unreliable. Remove one of them, or interpret only their sum."
            findings.append(Finding(name, share, description, advice))
    return {"concurvity": findings}


def _can_duplicate(model: ModelWithData, smooth: SmoothColumns, other: SmoothColumns) -> bool:
    """Smooths of one variable with different `by` values, such as a curve and its deviations, overlap by design."""
    first, second = smooth.subterm.term, other.subterm.term
    predictors = model.design.formula.predictors
    has_same_variables = predictors[first[0]].columns == predictors[second[0]].columns
    return first != second and not (has_same_variables and first[1:] != second[1:])


def _draw_block(model: ModelWithData) -> MatrixBlock:
    size = min(_MAX_SAMPLE_ROWS, _MAX_SAMPLE_ENTRIES // len(model.solution.parameters))
    sample = model.problem.rows.cached_sample.sample_rows(size)
    residual_columns = model.solution.reparameterization.residual_columns
    return MatrixBlock(model.matrix_layout, sample, slice(0, sample.row_count), residual_columns)


def _get_by_values(subterm: Subterm, block: MatrixBlock) -> Array:
    if len(subterm.predictors) == 1:
        return np.ones(block.row_count)
    values, coding = block.select_values(block.rows.predictor_values[subterm.predictors[1]][0]), subterm.codings[1]
    return values if coding is None else (values == coding.levels[0]).astype(float)


def _build_working_regression(model: ModelWithData, block: MatrixBlock) -> _WorkingRegression:
    family, predictor = model.family, model.solution.predictor
    _, scores, curvature = family.compute_derivatives(
        predictor.compute_state(block), predictor.auxiliary, family.get_response(block), block.weights, "expected"
    )
    assert curvature is not None
    root_weights = np.sqrt(curvature.linear[0, 0].clip(np.finfo(float).tiny))
    coding = model.solution.reparameterization.coding[:, model.parameter_layout.column_slices[0]]
    span = _orthonormalize((block.multiply(to_dense(coding)) * root_weights).T)
    residuals = scores[0] / root_weights
    return _WorkingRegression(root_weights, span, residuals - span @ (residuals @ span), block.fill_ones(block.freq))


def _build_larger_basis(model: ModelWithData, block: MatrixBlock, index: int) -> tuple[tuple[int, ...], Array] | None:
    """A larger `k` and its rows × columns, or None if no larger basis exists."""
    expression, smooth = model.design.formula.predictors[index], model.design.predictors[index].smooth
    assert expression.smooth is not None and smooth is not None
    options = expression.smooth.options
    values = evaluate_expression(expression, model.training.sample_table).columns
    coordinates = [block.select_values(column) for column in values]
    max_growth = _CURVE_GROWTH if len(coordinates) == 1 else _SURFACE_GROWTH
    growth = min(max_growth, (MAX_BASIS_SIZE / int(np.prod(options.sizes))) ** (1 / len(options.sizes)))
    sizes = tuple(int(size * growth) for size in options.sizes)
    if smooth.is_limited_by_data or sizes == options.sizes:
        return None
    options = replace(options, sizes=sizes, knots=options.knots if len(options.knots) == 2 else ())
    try:
        spline = build_spline(options, find_distinct_points(options, coordinates))
    except DataError:  # the sample lacks the distinct values
        return None
    return sizes, np.column_stack(build_smooth(spline, None, False).compute_columns(coordinates))


def _test_added_columns(regression: _WorkingRegression, columns: Array, by_values: Array) -> float:
    """The larger of the model-based and the robust p-value, so that unequal variance causes no finding."""
    root_weights, span, residuals, freq = regression
    constant = (root_weights * by_values)[:, None]
    span = np.hstack([span, _orthonormalize(constant, span)])  # no k would add a constant to a centred smooth
    added = _orthonormalize(columns * constant, span)
    scores, added_count, total = residuals @ added, added.shape[1], residuals @ residuals
    df_resid = freq.sum() - span.shape[1] - added_count
    if df_resid < _MIN_RESIDUAL_DF or not scores @ scores > _MIN_EXPLAINED_FRACTION * total:
        return 1.0
    f_statistic = scores @ scores / added_count / (max(total - scores @ scores, 0) / df_resid)
    row_scores = added * (residuals / np.sqrt(freq))[:, None]
    robust_statistic = scores @ linalg.pinvh(row_scores.T @ row_scores) @ scores
    return max(special.fdtrc(added_count, df_resid, f_statistic), special.chdtrc(added_count, robust_statistic))


def _compute_adjusted_r2(curve: Array, columns: Array, observation_count: float) -> float:
    span = _orthonormalize(columns)
    if (df_resid := observation_count - 1 - span.shape[1]) < _MIN_RESIDUAL_DF:
        return 0.0
    unexplained = max(1 - np.sum((curve @ span) ** 2) / (curve @ curve), 0)
    return float(1 - unexplained * (observation_count - 1) / df_resid)


def _orthonormalize(columns: Array, excluded: Array | None = None) -> Array:
    """An orthonormal basis of the part of `columns` that is orthogonal to the orthonormal `excluded`."""
    columns = columns / np.maximum(np.linalg.norm(columns, axis=0), np.finfo(float).tiny)
    if excluded is not None:
        columns -= excluded @ (excluded.T @ columns)
    eigenvalues, vectors = np.linalg.eigh(columns.T @ columns)
    is_kept = eigenvalues > _RANK_TOLERANCE
    return columns @ (vectors[:, is_kept] / np.sqrt(eigenvalues[is_kept]))
