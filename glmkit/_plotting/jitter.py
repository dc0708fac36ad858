"""Uniform noise that separates coincident points."""

import numpy as np
import pandas as pd

from glmkit._plotting.options import Jitter

_DODGE_FRACTION = 0.35  # the default half-widths, relative to the dodge width,
_SPACING_FRACTION = 0.3  # to the smallest spacing between values,
_RANGE_FRACTION = 0.02  # and to the range of x
_MAX_PROBABILITY_JITTER = 0.05


def apply_jitter(
    points: pd.DataFrame,
    jitter: Jitter,
    rng: np.random.Generator,
    *,
    dodge_width: float,
    is_probability: bool,
    hue_count: int,
    is_log_x: bool = False,
) -> pd.DataFrame:
    """Return `points` with noise added to `x` and `observed`. `dodge_width` is 0 for a continuous x."""
    if is_log_x and isinstance(jitter, bool | np.bool_):  # the default width is uniform on the axis
        logged = points.assign(x=np.log(points["x"]))
        logged = apply_jitter(logged, jitter, rng, dodge_width=0, is_probability=is_probability, hue_count=hue_count)
        return logged.assign(x=np.exp(logged["x"])) if jitter else points
    x_noise, y_noise = rng.uniform(-1, 1, (2, len(points)))
    is_continuous = dodge_width == 0
    x_width, y_width = _DODGE_FRACTION * dodge_width, 0.0
    if isinstance(jitter, bool | np.bool_):
        if not jitter:
            return points
        if is_continuous:
            x_width = min(_SPACING_FRACTION * _compute_min_spacing(points["x"]), _RANGE_FRACTION * np.ptp(points["x"]))
        y_width = _SPACING_FRACTION * _compute_min_spacing(points["observed"])
        if is_probability:
            y_width = min(y_width, _MAX_PROBABILITY_JITTER)
        if is_probability and is_continuous and "hue" in points:
            # Each hue gets a disjoint interval of the noise, so that the last one drawn does not hide the others.
            y_noise = 1 - (2 * points["hue"].to_numpy() + 1 + y_noise) / hue_count
    elif jitter is not None:
        widths = np.asarray(jitter, dtype=float)
        if widths.ndim:
            x_width, y_width = widths
        else:
            x_width, y_width = (0.0, widths.item()) if is_continuous else (widths.item(), 0.0)
    return points.assign(x=points["x"] + x_width * x_noise, observed=points["observed"] + y_width * y_noise)


def _compute_min_spacing(values: pd.Series) -> float:
    spacings = np.diff(np.unique(values.dropna()))
    return float(spacings.min()) if len(spacings) else 0.0
