"""The gamma family."""

import numpy as np
import scipy
from scipy import special

from glmkit._arrays import Array
from glmkit._families.base import ScaledDistribution
from glmkit._families.positive import PositiveFamily


def _compute_shape_term(shape: Array | np.float64) -> Array:
    return np.asarray(shape * np.log(shape) - shape - special.gammaln(shape))


class Gamma(PositiveFamily):
    name = "gamma"
    statsmodels_name = "gamma"
    default_link = canonical_link = "inverse"
    variance_power = 2

    def compute_unit_deviance(self, y: Array, mean: Array, auxiliary: Array) -> Array:
        ratio = y / mean
        return 2 * (ratio - 1 - np.log(ratio))

    def compute_saturated_loglik(self, dispersion: float, constants: Array) -> float:
        count, log_y = constants
        return float(count * _compute_shape_term(1 / np.float64(dispersion)) - log_y)

    def compute_precision_loglik(self, dispersion: float, weights: Array, freq: Array) -> float:
        return float(freq @ _compute_shape_term(weights / dispersion))

    def get_distribution(self, mean: Array, auxiliary: Array, dispersion: float, weights: Array) -> ScaledDistribution:
        return scipy.stats.gamma(weights / dispersion, scale=mean * dispersion / weights), 1
