"""The Gaussian family."""

import numpy as np
import scipy

from glmkit._arrays import Array
from glmkit._families.base import TINY, ScaledDistribution
from glmkit._families.exponential import ExponentialFamily


class Gaussian(ExponentialFamily):
    name = "gaussian"
    statsmodels_name = "gaussian"
    default_link = canonical_link = "identity"
    variance_power = 0
    has_dispersion = True

    def compute_unit_deviance(self, y: Array, mean: Array, auxiliary: Array) -> Array:
        return (y - mean) ** 2

    def compute_loglik_constants(self, y: Array, weights: Array, trials: Array | None, freq: Array) -> Array:
        return np.array([freq.sum(), freq @ np.log(weights)])

    def compute_saturated_loglik(self, dispersion: float, constants: Array) -> float:
        count, log_weights = constants
        return float(log_weights - count * np.log(2 * np.pi * dispersion)) / 2

    def compute_explained_variation(self, deviance: float, null_deviance: float) -> dict[str, float]:
        return {"r_squared": 1 - deviance / null_deviance if null_deviance else np.nan}

    def get_distribution(self, mean: Array, auxiliary: Array, dispersion: float, weights: Array) -> ScaledDistribution:
        return scipy.stats.norm(mean, np.sqrt(np.maximum(dispersion / weights, TINY))), 1
