"""One part of a model with several linear predictors, behind the interface that predictions use."""

import numpy as np

from glmkit._arrays import Array
from glmkit._data.summaries import ResponseSummary
from glmkit._families.base import Derivatives, Family, Information, Margin, Outcomes
from glmkit._families.links import Link


class PartFamily(Family):
    """It has the inputs and the state of the whole family. Its output is the inverse link of one linear predictor."""

    is_full_likelihood = True

    def __init__(self, whole: Family, part: str, link: Link) -> None:
        super().__init__(link)
        self.whole, self.part, self.predictor_index = whole, part, whole.predictor_parts.index(part)
        self.name = f"{whole.name} ({part} part)"
        self.predictor_parts, self.auxiliary_count = whole.predictor_parts, whole.auxiliary_count
        self.shape_start_values = whole.shape_start_values
        self.is_probability = part == "zero" or (part == "mean" and whole.is_probability)

    @property
    def is_single_index(self) -> bool:
        return True

    @property
    def nuisance_count(self) -> int:
        return self.whole.nuisance_count

    def select_part(self, part: str | None) -> Family:
        return self if part is None else self.whole.select_part(part)

    def compute_state(self, eta: Array, auxiliary: Array, divergence: Array | None) -> Array:
        return self.whole.compute_state(eta, auxiliary, divergence)

    def compute_mean(self, state: Array, auxiliary: Array) -> Array:
        return self.link.compute_mean(state[self.predictor_index])[None]

    def compute_jacobian(self, state: Array, auxiliary: Array) -> Array:
        eta = state[self.predictor_index]
        jacobian = np.zeros((1, self.predictor_count + self.auxiliary_count, len(eta)))
        jacobian[0, self.predictor_index] = self.link.compute_derivative(eta, self.link.compute_mean(eta))
        return jacobian

    def get_link_combinations(self) -> tuple[Array, Outcomes | None]:
        return np.eye(1, self.predictor_count + self.auxiliary_count, self.predictor_index), None

    def get_mean_range(self) -> tuple[float, float]:
        lowest = min(self.whole.get_mean_range()[0], 0.0) if self.part == "mean" else 0.0
        return lowest, 1.0 if self.is_probability else np.inf

    def compute_derivatives(
        self, state: Array, auxiliary: Array, y: Array, weights: Array | None, information: Information | None
    ) -> Derivatives:
        raise self._build_unsupported_error("likelihood of its own")

    def compute_deviance(self, state: Array, auxiliary: Array, y: Array) -> Array:
        raise self._build_unsupported_error("likelihood of its own")

    def compute_margins(self, state: Array, auxiliary: Array, y: Array) -> list[Margin]:
        raise self._build_unsupported_error("likelihood of its own")

    def compute_null_parameters(
        self, summary: ResponseSummary, outcome_totals: tuple[float, ...]
    ) -> tuple[Array, Array]:
        raise self._build_unsupported_error("likelihood of its own")
