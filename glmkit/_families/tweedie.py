"""The Tweedie family with a fixed variance power."""

import numpy as np

from glmkit._arrays import Array
from glmkit._data.summaries import ResponseSummary
from glmkit._families.base import Family
from glmkit._families.distributional.distributions import CompoundPoissonGamma
from glmkit._families.exponential import ExponentialFamily
from glmkit._families.gamma import Gamma
from glmkit._families.gaussian import Gaussian
from glmkit._families.poisson import Poisson
from glmkit.exceptions import DataError


class Tweedie(ExponentialFamily):
    name = "tweedie"
    statsmodels_name = "tweedie"
    default_link = "log"
    has_dispersion, has_likelihood = True, False

    def with_power(self, power: float) -> Tweedie:
        if power < 0 or 0 < power < 1:
            raise DataError(f"No Tweedie distribution has var_power={power:g}. Use 0, or 1 or more.")
        family = Tweedie(self.link)
        family.variance_power, family.name = power, f"tweedie (power {power:g})"
        return family

    def validate_response(
        self, name: str, summary: ResponseSummary, has_weights: bool, has_trials: bool = False
    ) -> Family:
        if self.variance_power and (summary.minimum < 0 or (summary.minimum == 0 and self.variance_power >= 2)):
            requirement = "values above zero" if self.variance_power >= 2 else "values of zero or more"
            raise self._build_range_error(
                name, summary, requirement, 'Use a var_power below 2 for zeros, or family="gaussian".'
            )
        return self

    def compute_unit_deviance(self, y: Array, mean: Array, auxiliary: Array) -> Array:
        special_cases: dict[float, type[ExponentialFamily]] = {0: Gaussian, 1: Poisson, 2: Gamma}
        if self.variance_power in special_cases:
            return special_cases[self.variance_power](self.link).compute_unit_deviance(y, mean, auxiliary)
        first_exponent, second_exponent = 1 - self.variance_power, 2 - self.variance_power
        scaled = np.minimum(mean**first_exponent, 1e300)
        return 2 * (
            y**second_exponent / (first_exponent * second_exponent)
            - y * scaled / first_exponent
            + mean * scaled / second_exponent
        )

    def draw_samples(
        self, mean: Array, auxiliary: Array, dispersion: float, weights: Array, rng: np.random.Generator
    ) -> Array:
        if not 1 < self.variance_power < 2:
            return super().draw_samples(mean, auxiliary, dispersion, weights, rng)
        distribution = CompoundPoissonGamma.from_tweedie(mean, dispersion / weights, self.variance_power)
        return distribution.rvs(size=mean.shape, random_state=rng)
