"""The base class of families whose response is one of several outcomes."""

import numpy as np

from glmkit._arrays import Array
from glmkit._families.base import Family, Outcomes
from glmkit._families.links import Link
from glmkit._linalg.model_matrix import MatrixBlock


class CategoricalFamily(Family):
    outcomes: Outcomes
    default_link = "logit"
    unbounded_link = "logit"
    deviance_kind = "categorical"
    is_categorical = is_discrete = is_probability = weights_count_observations = True
    is_canonical = True
    information = "observed"
    has_distinct_expected_information = True

    def __init__(self, link: Link, outcomes: Outcomes = ()) -> None:
        super().__init__(link)
        self.outcomes = outcomes

    def with_outcomes(self, outcomes: Outcomes | None) -> Family:
        return type(self)(self.link, outcomes or ())

    def compute_squared_errors(self, mean: Array, y: Array) -> Array:
        """The Brier score, summed over the outcomes."""
        return 1 - 2 * mean[y.astype(np.intp), np.arange(len(y))] + np.einsum("ij,ij->j", mean, mean)

    def sum_pearson(
        self, state: Array, auxiliary: Array, mean: Array, squared_errors: Array, block: MatrixBlock
    ) -> float:
        return np.nan

    def draw_samples(
        self, mean: Array, auxiliary: Array, dispersion: float, weights: Array, rng: np.random.Generator
    ) -> Array:
        return (np.cumsum(mean[:-1], axis=0) < rng.random(mean.shape[1:])).sum(axis=0)
