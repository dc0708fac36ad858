"""The Poisson and quasi-Poisson families."""

import numpy as np
import scipy
from scipy import special

from glmkit._arrays import Array
from glmkit._data.summaries import ResponseSummary
from glmkit._families.base import Family, ScaledDistribution
from glmkit._families.exponential import ExponentialFamily
from glmkit._families.links import Link
from glmkit._messages import format_count


class Poisson(ExponentialFamily):
    name = "poisson"
    statsmodels_name = "poisson"
    default_link = canonical_link = "log"
    variance_power = 1
    is_discrete = True
    supports_firth = True
    overdispersion_remedy: str | None = 'family="quasipoisson" or family="negbin"'
    excess_zero_remedy: str | None = 'family="negbin"'

    def __init__(self, link: Link, models_rates: bool = False) -> None:
        super().__init__(link)
        self.models_rates = models_rates  # whether the counts are the response times its weight

    def validate_response(
        self, name: str, summary: ResponseSummary, has_weights: bool, has_trials: bool = False
    ) -> Family:
        if summary.minimum < 0:
            raise self._build_range_error(name, summary, "counts, which cannot be negative", 'Use family="gaussian".')
        if self.has_likelihood and summary.non_integer_count:
            if summary.weighted_non_integer_count or type(self) is not Poisson:
                raise self._build_range_error(
                    name,
                    summary,
                    f"whole numbers, which it is not in {format_count(summary.non_integer_count, 'row')}",
                    "For a rate, model the count and add offset(log(exposure)). For other amounts, use "
                    'family="quasipoisson".',
                )
            return Poisson(self.link, models_rates=True)
        return self

    def compute_unit_deviance(self, y: Array, mean: Array, auxiliary: Array) -> Array:
        deviance = np.log(np.maximum(y, 1e-150) / mean)
        deviance *= y
        deviance += mean - y
        return 2 * deviance

    def compute_loglik_constants(self, y: Array, weights: Array, trials: Array | None, freq: Array) -> Array:
        y, weights = (y * weights, freq) if self.models_rates else (y, weights * freq)
        return np.array([weights @ (special.xlogy(y, y) - y - special.gammaln(y + 1))])

    def get_distribution(self, mean: Array, auxiliary: Array, dispersion: float, weights: Array) -> ScaledDistribution:
        multiplier = weights if self.models_rates else 1
        return scipy.stats.poisson(mean * multiplier), multiplier


class QuasiPoisson(Poisson):
    name = "quasipoisson"
    deviance_kind = "poisson"
    has_dispersion, has_likelihood, supports_firth = True, False, False
    overdispersion_remedy = excess_zero_remedy = None
    compute_loglik_constants = Family.compute_loglik_constants
    get_distribution = Family.get_distribution
