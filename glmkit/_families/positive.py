"""The base class of families for strictly positive responses."""

import numpy as np

from glmkit._arrays import Array
from glmkit._data.summaries import ResponseSummary
from glmkit._families.base import Family
from glmkit._families.exponential import ExponentialFamily


class PositiveFamily(ExponentialFamily):
    has_dispersion = True

    def validate_response(
        self, name: str, summary: ResponseSummary, has_weights: bool, has_trials: bool = False
    ) -> Family:
        if summary.minimum <= 0:
            zero_remedy = 'family="tweedie", family="quasipoisson" or family="gamma" with hurdle="~ 1" allows zeros'
            remedy = zero_remedy if summary.minimum == 0 else 'family="gaussian" allows any number'
            raise self._build_range_error(name, summary, "values above zero", f"Instead, {remedy}.")
        return self

    def compute_loglik_constants(self, y: Array, weights: Array, trials: Array | None, freq: Array) -> Array:
        return np.array([freq @ weights, (freq * weights) @ np.log(y)])
