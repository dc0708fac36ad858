"""The inverse Gaussian family."""

import numpy as np
import scipy

from glmkit._arrays import Array
from glmkit._families.base import ScaledDistribution
from glmkit._families.positive import PositiveFamily


class InverseGaussian(PositiveFamily):
    name = "inverse_gaussian"
    statsmodels_name = "inverse_gaussian"
    default_link = canonical_link = "inverse_squared"
    variance_power = 3
    quantile_dispersion_uses_deviance = True  # as in R's statmod

    def compute_unit_deviance(self, y: Array, mean: Array, auxiliary: Array) -> Array:
        return (y / mean - 1) ** 2 / y

    def compute_saturated_loglik(self, dispersion: float, constants: Array) -> float:
        count, log_y = constants
        return float(-count * np.log(2 * np.pi * dispersion) - 3 * log_y) / 2

    def get_distribution(self, mean: Array, auxiliary: Array, dispersion: float, weights: Array) -> ScaledDistribution:
        return scipy.stats.invgauss(mean * dispersion / weights, scale=weights / dispersion), 1
