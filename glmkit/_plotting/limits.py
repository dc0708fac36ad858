"""The vertical limits of a plot, and the marks of the observations beyond them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from glmkit._arrays import Array
from glmkit._messages import format_count
from glmkit._plotting.data.chart import Chart
from glmkit._plotting.options import AxisLimits, PlotOptions
from glmkit._plotting.text import format_proportion, format_value
from glmkit._plotting.theme import Color
from glmkit.exceptions import DataError

_MAX_BAND_RANGE_RATIO = 10  # relative to the range of the estimates and observations
_POLE_LIMIT_RATIO = 3  # relative to the largest observation
_FENCE_RATIO = 3  # Tukey's outer fences, in interquartile ranges
_MIN_CLIPPING_GAIN = 2  # the least magnification for which points are left off the axis
_MIN_CLIPPED_POINTS = 30  # the quartiles of fewer points do not identify a tail
_MARGIN = 0.05


class VerticalLimits(NamedTuple):
    lower: float
    upper: float
    is_clipped: bool  # whether the limits replace matplotlib's, which contain every artist

    def add_margin(self) -> VerticalLimits:
        margin = _MARGIN * (self.upper - self.lower)
        return VerticalLimits(self.lower - margin, self.upper + margin, self.is_clipped)


def compute_vertical_limits(chart: Chart, options: PlotOptions) -> VerticalLimits:
    """Return limits that contain the estimates, and the bands and points unless they would flatten the estimates."""
    layers = chart.layers

    def concatenate_values(tables: Sequence[pd.DataFrame | None], *columns: str) -> Array:
        values = concatenate_columns(tables, *columns)
        with np.errstate(all="ignore"):
            return np.log(values) if options.log_y else values

    estimates = concatenate_values([layer.curves for layer in layers], "estimate")
    band_edges = concatenate_values([layer.curves for layer in layers], "conf_low", "conf_high")
    means = concatenate_values([layer.observations.means for layer in layers], "observed")
    points = concatenate_values([layer.observations.points for layer in layers], "observed")
    if options.log_y and not np.isfinite(estimates).any():
        raise DataError("logy=True needs positive estimates, and this plot has none. Omit logy.")
    has_pole = any(
        layer.is_continuous and layer.view.scale != "link" and np.isinf(layer.curves["estimate"]).any()
        for layer in layers
    )
    if has_pole and not options.log_y and isinstance(options.y_limits, str | None):
        observed = np.concatenate([means, points])
        reference_values = observed if len(observed) else np.sort(estimates)[: len(estimates) // 4]
        lower, upper = min(0, _compute_finite_range(estimates, observed)[0]), _compute_finite_range(reference_values)[1]
        return VerticalLimits(lower, _POLE_LIMIT_RATIO * upper, True).add_margin()
    is_bounded = not options.log_y and all(layer.view.is_probability and layer.view.scale != "link" for layer in layers)
    requested = options.y_limits
    if requested is None and (is_bounded or options.show_residuals):
        requested = "data"
    limits = choose_limits(np.concatenate([estimates, means]), band_edges, points, requested, is_bounded)
    if options.log_y and (requested is None or isinstance(requested, str)):
        return VerticalLimits(np.exp(limits.lower), np.exp(limits.upper), limits.upper > limits.lower)
    return limits


def concatenate_columns(tables: Sequence[pd.DataFrame | None], *columns: str) -> Array:
    return np.concatenate([[], *(table[column] for table in tables if table is not None for column in columns)])


def choose_limits(
    estimates: Array, band_edges: Array, points: Array, requested: AxisLimits, is_bounded: bool = False
) -> VerticalLimits:
    """`requested` is None to exclude the tails of `points`, "data" to include them, or the limits themselves."""
    if requested is not None and not isinstance(requested, str):
        return VerticalLimits(requested[0], requested[1], True)
    full_range = _compute_finite_range(estimates, band_edges, points)
    limits = _limit_bands(_compute_finite_range(estimates, points), band_edges, is_bounded)
    points = points[np.isfinite(points)]
    if requested is None and len(points) >= _MIN_CLIPPED_POINTS:
        inner_limits = _limit_bands(_compute_finite_range(estimates, _compute_fences(points)), band_edges, is_bounded)
        if 0 < _MIN_CLIPPING_GAIN * np.ptp(inner_limits) < np.ptp(limits):
            limits = inner_limits
    is_clipped = (limits != full_range).any() or (limits[1] > limits[0] and np.isinf(band_edges).any())
    return VerticalLimits(limits[0], limits[1], bool(is_clipped)).add_margin()


def _limit_bands(core_range: Array, band_edges: Array, is_bounded: bool) -> Array:
    """Extend `core_range` to contain the bands, unless they are far wider."""
    (lower, upper), core_width = _compute_finite_range(core_range, band_edges), np.ptp(core_range)
    if not is_bounded and 0 < _MAX_BAND_RANGE_RATIO * core_width < upper - lower:
        return np.array([max(lower, core_range[0] - core_width), min(upper, core_range[1] + core_width)])
    return np.array([lower, upper])


def _compute_fences(points: Array) -> Array:
    """Return Tukey's outer fences, widened to the outer deciles and narrowed to the range of `points`."""
    low_decile, low_quartile, high_quartile, high_decile = np.quantile(points, [0.1, 0.25, 0.75, 0.9])
    distance = _FENCE_RATIO * (high_quartile - low_quartile)
    fences = min(low_quartile - distance, low_decile), max(high_quartile + distance, high_decile)
    return np.clip(fences, points.min(), points.max())


def _compute_finite_range(*arrays: Array) -> Array:
    values = np.concatenate(arrays)
    values = values[np.isfinite(values)]
    return np.array([values.min(), values.max()] if len(values) else [0.0, 1.0])


def mark_clipped_points(ax: Axes, x: Array, y: Array, limits: VerticalLimits, color: Color) -> None:
    """Draw a triangle at the limit for each point beyond it."""
    for is_beyond, limit, marker in ((y > limits.upper, limits.upper, "^"), (y < limits.lower, limits.lower, "v")):
        if limits.is_clipped and (count := np.count_nonzero(is_beyond)):
            edge_y, alpha = np.full(count, limit), 0.8 if count < 30 else 0.4
            ax.scatter(x[is_beyond], edge_y, s=14, marker=marker, color=color, alpha=alpha, linewidths=0, clip_on=False)


def describe_clipped_points(y: Array, limits: VerticalLimits) -> Iterator[str]:
    for beyond, side, extreme in ((y[y > limits.upper], "above", np.max), (y[y < limits.lower], "below", np.min)):
        if limits.is_clipped and len(beyond):
            count = f"{format_count(len(beyond), 'point')} ({format_proportion(len(beyond) / len(y))})"
            yield f"Triangles mark {count} {side} the axis, as far as {format_value(extreme(beyond))}."
