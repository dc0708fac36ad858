"""Tail probabilities of a weighted sum of independent chi-square variables with one degree of freedom each."""

import numpy as np
from scipy import special

from glmkit._arrays import Array

_MAX_LOG_DISTANCE = 30  # along the ray, relative to the saddle point
_STEPS_PER_TILT = 6
_SADDLE_FRACTIONS = special.expit(np.linspace(-8, 12, 200))  # of the distance to the first branch point


def compute_mixture_tail(statistic: float, weights: Array, df_resid: float) -> float:
    """P(sum of weights × χ²₁ > statistic × χ²(df_resid) / df_resid). The last ratio is 1 if `df_resid` is infinite.

    This inverts the moment generating function along a ray from the saddle point, where the integrand hardly
    oscillates, so that a tiny probability keeps its relative accuracy.
    """
    if not 0 < statistic < np.inf:
        return float(np.heaviside(-statistic, 1))
    statistic, weights = statistic / weights.max(), weights / weights.max()

    def compute_log_integrand(s: Array) -> Array:
        scale_term = s * statistic if np.isinf(df_resid) else df_resid / 2 * special.log1p(2 * s * statistic / df_resid)
        return -np.log(1 - 2 * np.outer(s, weights)).sum(axis=1) / 2 - scale_term - np.log(s)

    candidates = _SADDLE_FRACTIONS / 2
    saddle = candidates[np.argmin(compute_log_integrand(candidates))]
    # A tilt from the vertical damps the oscillation, but nears the branch points, whose order grows with the weights.
    tilt = 1 / np.sqrt(8 + len(weights) / 8)
    step = tilt / _STEPS_PER_TILT
    offsets = saddle * np.exp(np.arange(-_MAX_LOG_DISTANCE, _MAX_LOG_DISTANCE, step) + 1j * (np.pi / 2 - tilt))
    with np.errstate(under="ignore"):
        integral = np.exp(compute_log_integrand(saddle + offsets)) @ offsets * step
    return float(np.clip(integral.imag / np.pi, 0, 1))
