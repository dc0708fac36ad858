"""Adjustments for making several comparisons at once, as emmeans makes them."""

from functools import lru_cache

import numpy as np
from scipy import special
lazy from scipy.interpolate import CubicSpline
lazy from scipy.optimize.elementwise import find_root

from glmkit._arrays import Array
from glmkit._inference.result_tables import compute_critical_value, compute_two_sided_p

ADJUSTMENTS = ("tukey", "dunnett", "sidak", "bonferroni", "holm", "fdr", "none")

# The studentized range is integrated by evenly spaced sums, which converge very fast for its smooth integrands.
_MAX_NORMAL_RANGE = 40.0  # a larger range has probability 0
_SPLINE_KNOT_COUNT = 600
_SCALE_TAIL_PROBABILITY = 1e-14  # omitted at each end of the variance estimate's distribution
_MIN_SCALE_NODE_COUNT = 48
_MAX_LOG_VARIANCE_STEP = 0.25
_MAX_EXACT_VALUE_COUNT = 2000  # more values with one df are interpolated
_CHUNK_SIZE = 4096


def adjust_comparisons(method: str, statistic: Array, df: float | Array, level: float) -> tuple[Array, Array]:
    """Adjusted p-values, and the critical values of simultaneous intervals.

    `statistic` is families × comparisons, and `df` is a scalar or has that shape. A NaN comparison counts too.
    """
    comparison_count = statistic.shape[1]
    df = np.asarray(df, dtype=float)
    p_values = compute_two_sided_p(statistic, df)
    if method == "none" or comparison_count <= 1:
        return p_values, np.asarray(compute_critical_value(level, df))
    if method == "sidak":
        critical_values = compute_critical_value(level ** (1 / comparison_count), df)
        return _adjust_sidak(p_values, comparison_count), np.asarray(critical_values)

    bonferroni_p_values = np.minimum(comparison_count * p_values, 1)
    bonferroni_level = 1 - (1 - level) / comparison_count
    if method in ("bonferroni", "holm", "fdr"):  # a stepwise method has no limits of its own
        adjusted = bonferroni_p_values if method == "bonferroni" else _adjust_stepwise(method, p_values)
        return adjusted, np.asarray(compute_critical_value(bonferroni_level, df))

    def compute_tail(t: Array, df: Array) -> Array:
        return _compute_familywise_tail(method, t, comparison_count, df)

    distinct_df, df_indices = np.unique(df, return_inverse=True)
    bracket = (0.0, 2 * compute_critical_value(bonferroni_level, distinct_df))
    roots = find_root(lambda t, df: compute_tail(t, df) - (1 - level), bracket, args=(distinct_df,))
    return np.clip(compute_tail(statistic, df), p_values, bonferroni_p_values), roots.x[df_indices]


def _adjust_sidak(p_values: Array, comparison_count: int) -> Array:
    with np.errstate(divide="ignore"):
        return -np.expm1(comparison_count * np.log1p(-p_values))


def _adjust_stepwise(method: str, p_values: Array) -> Array:
    """Holm's step-down method, or Benjamini and Hochberg's step-up method for "fdr"."""
    order, count = np.argsort(p_values, axis=1), p_values.shape[1]
    ascending, ranks = np.take_along_axis(p_values, order, axis=1), np.arange(1, count + 1)
    if method == "holm":
        scaled = ascending * ranks[::-1]
        stepped = np.maximum.accumulate(scaled, axis=1)
    else:
        stepped = np.fmin.accumulate((ascending * count / ranks)[:, ::-1], axis=1)[:, ::-1]
    return np.take_along_axis(np.minimum(stepped, 1), np.argsort(order, axis=1), axis=1)


def _compute_familywise_tail(method: str, t: Array, comparison_count: int, df: Array) -> Array:
    mean_count = (1 + np.sqrt(1 + 8 * comparison_count)) / 2  # of means that have this many pairs
    tukey_tail = compute_range_tail(np.sqrt(2) * np.abs(t), mean_count, df)
    if method == "tukey":
        return tukey_tail
    # emmeans approximates Dunnett's distribution by a mixture of Tukey's and Šidák's.
    sidak_tail = _adjust_sidak(compute_two_sided_p(t, df), comparison_count)
    return ((comparison_count - 1) * tukey_tail + sidak_tail) / comparison_count


def compute_range_tail(q: Array, mean_count: float, df: float | Array) -> Array:
    """The upper tail of the studentized range. SciPy's takes milliseconds for each value."""
    if not np.ndim(df) and q.size > _MAX_EXACT_VALUE_COUNT:
        return _interpolate_range_tail(q, mean_count, df)
    flat_q, flat_df = (values.ravel() for values in np.broadcast_arrays(q, np.asarray(df, dtype=float)))
    tail = np.full(q.size, np.nan)
    is_normal = np.isinf(flat_df)
    tail[is_normal] = _compute_normal_range_tail(flat_q[is_normal], mean_count)
    studentized = np.flatnonzero(~is_normal & (flat_df > 0))
    for start in range(0, len(studentized), _CHUNK_SIZE):
        chunk = studentized[start : start + _CHUNK_SIZE]
        scales, weights = _build_scale_quadrature(flat_df[chunk])
        tail[chunk] = (weights * _compute_normal_range_tail(scales * flat_q[chunk], mean_count)).sum(axis=0)
    return tail.reshape(q.shape)


def _interpolate_range_tail(q: Array, mean_count: float, df: float | Array) -> Array:
    """By a spline of the log tail in log(1 + q), which stays accurate if a few values of `q` are very large."""
    knots = np.linspace(0, np.log1p(q[np.isfinite(q)].max(initial=1)), _MAX_EXACT_VALUE_COUNT)
    tail = compute_range_tail(np.expm1(knots), mean_count, df)
    is_positive = tail > 0  # false after underflow, and for an invalid df
    if not is_positive.any():
        return np.full(q.shape, np.nan)
    knots, positions = knots[is_positive], np.log1p(q)
    log_tail = CubicSpline(knots, np.log(tail[is_positive]))(np.minimum(positions, knots[-1]))
    return np.where(positions > knots[-1], 0, np.exp(log_tail))


def _build_scale_quadrature(df: Array) -> tuple[Array, Array]:
    """Nodes and weights, each nodes × len(df), for the ratio of an estimated standard deviation to the true one."""
    lower = np.log(2 * special.gammaincinv(df / 2, _SCALE_TAIL_PROBABILITY))
    upper = np.log(special.chdtri(df, _SCALE_TAIL_PROBABILITY))
    node_count = max(_MIN_SCALE_NODE_COUNT, int((upper - lower).max() / _MAX_LOG_VARIANCE_STEP))
    log_chi_squares = np.linspace(lower, upper, node_count)
    chi_squares = np.exp(log_chi_squares)
    return np.sqrt(chi_squares / df), special.softmax(df / 2 * log_chi_squares - chi_squares / 2, axis=0)


def _compute_normal_range_tail(q: Array, mean_count: float) -> Array:
    log_tail = _fit_normal_range_spline(mean_count)(np.sqrt(np.minimum(q, _MAX_NORMAL_RANGE)))
    return np.where(q > _MAX_NORMAL_RANGE, 0, np.exp(log_tail))


@lru_cache(maxsize=64)
def _fit_normal_range_spline(mean_count: float) -> CubicSpline:
    """The log upper tail of the range of standard normal variables, as a function of the range's square root."""
    knots = np.linspace(0, np.sqrt(_MAX_NORMAL_RANGE), _SPLINE_KNOT_COUNT)
    maxima = np.linspace(-8, 26, 227)
    cdf = special.ndtr(maxima)
    maximum_density = special.softmax((mean_count - 1) * np.log(cdf) - maxima**2 / 2)
    # Given the maximum, the probability that one other variable is more than the range below it.
    exceedance = np.minimum(special.ndtr(maxima - knots[:, None] ** 2) / cdf, 1)
    with np.errstate(divide="ignore"):
        tail = -np.expm1((mean_count - 1) * np.log1p(-exceedance)) @ maximum_density
    return CubicSpline(knots, np.log(tail))
