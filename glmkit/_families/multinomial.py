"""The multinomial logit family."""

from collections.abc import Hashable
from itertools import combinations

import numpy as np
from scipy import sparse

from glmkit._arrays import Array, Matrix
from glmkit._data.summaries import ResponseSummary
from glmkit._families.base import (
    DIRECTION_TOLERANCE,
    Curvature,
    Derivatives,
    Information,
    Margin,
    Outcomes,
    apply_weights,
    sum_weighted,
)
from glmkit._families.categorical import CategoricalFamily
from glmkit._families.links import INFINITE_ETA, Link
from glmkit._linalg.cone import Cone
from glmkit._linalg.matrices import SPARSE_THRESHOLD
from glmkit.exceptions import DataError


class Multinomial(CategoricalFamily):
    """Log odds against the first outcome. The state holds them for every outcome, the first included."""

    name = "multinomial"
    response_kind = "nominal"
    supports_offset = False

    def __init__(self, link: Link, outcomes: Outcomes = ()) -> None:
        super().__init__(link, outcomes)
        self.predictor_parts = ("mean",) * (len(outcomes) - 1)
        if link.name != "logit":
            raise DataError(f"The multinomial family has only the logit link, not {link.name}. Remove link=.")

    @property
    def coefficient_outcomes(self) -> Outcomes:
        return self.outcomes[1:]

    def describe_response(self, name: str, outcomes: Outcomes | None) -> str:
        return f"Log odds against {name} = {self.outcomes[0]}"

    def compute_state(self, eta: Array, auxiliary: Array, divergence: Array | None) -> Array:
        state = np.zeros((len(eta) + 1, eta.shape[1]))
        state[1:] = eta
        if divergence is not None:
            rates = np.pad(divergence, ((1, 0), (0, 0)))
            state[rates < rates.max(axis=0) - DIRECTION_TOLERANCE] = -INFINITE_ETA
        return state

    def _compute_softmax(self, state: Array) -> tuple[Array, Array]:
        maximum = state.max(axis=0)
        odds = np.exp(state - maximum)
        normalizer = odds.sum(axis=0)
        odds /= normalizer
        return odds, maximum + np.log(normalizer)

    def compute_deviance(self, state: Array, auxiliary: Array, y: Array) -> Array:
        return 2 * (self._compute_softmax(state)[1] - state[y.astype(np.intp), np.arange(len(y))])

    def compute_derivatives(
        self, state: Array, auxiliary: Array, y: Array, weights: Array | None, information: Information | None
    ) -> Derivatives:
        p, log_total = self._compute_softmax(state)
        flat_index = y.astype(np.intp) * len(y) + np.arange(len(y))
        loss = 2 * sum_weighted(log_total - state.take(flat_index), weights)
        score = -p
        score.ravel()[flat_index] += 1
        curvature = None
        if information:
            scaled = apply_weights(p[1:], weights)
            curvature = Curvature({})
            for k in range(self.predictor_count):
                products = -scaled[k] * p[k + 1 :]
                products[0] = scaled[k] * (1 - p[k + 1])
                curvature.linear.update({(k, j): row for j, row in enumerate(products, k)})
        return Derivatives(loss, apply_weights(score[1:], weights), curvature)

    def compute_mean(self, state: Array, auxiliary: Array) -> Array:
        return self._compute_softmax(state)[0]

    def compute_jacobian(self, state: Array, auxiliary: Array) -> Array:
        p = self.compute_mean(state, auxiliary)
        return p[:, None] * (np.eye(len(p))[:, 1:, None] - p[None, 1:])

    def compute_margins(self, state: Array, auxiliary: Array, y: Array) -> list[Margin]:
        p, inputs = self.compute_mean(state, auxiliary), np.eye(self.predictor_count + 1)[1:]
        observed = inputs[:, y.astype(np.intp)]
        return [Margin(observed - inputs[:, [k]], p[k]) for k in range(len(p))]

    def compute_null_parameters(
        self, summary: ResponseSummary, outcome_totals: tuple[float, ...]
    ) -> tuple[Array, Array]:
        return np.log(np.array(outcome_totals[1:]) / outcome_totals[0]), np.zeros(0)

    def get_link_combinations(self) -> tuple[Array, Outcomes | None]:
        return np.eye(self.predictor_count), self.outcomes[1:]

    def find_undetermined_means(self, cone: Cone, movements: Array) -> Array:
        """A probability is determined if it tends to 0, or if the log odds among those that do not are finite."""
        movements = np.pad(movements, ((1, 0), (0, 0), (0, 0)))
        signs = np.zeros((self.output_count, self.output_count, movements.shape[1]))
        for first, second in combinations(range(self.output_count), 2):
            signs[first, second] = cone.compute_signs(movements[first] - movements[second])
            signs[second, first] = -signs[first, second]
        is_ambiguous, is_zero = np.isnan(signs), (signs < 0).any(axis=1)
        # A probability also tends to 0 if every direction favours another outcome, though not always the same one.
        rates = movements @ cone.axis
        is_candidate = ~is_zero & (is_ambiguous.sum(axis=1) > 1) & (rates < rates.max(axis=0))
        for outcome, row in zip(*np.nonzero(is_candidate)):
            differences = movements[is_ambiguous[outcome, :, row], row] - movements[outcome, row]
            is_zero[outcome, row] = cone.contains_combination(differences)
        return ~is_zero & (is_ambiguous & ~is_zero & ~is_zero[:, None]).any(axis=(0, 1))

    def build_coefficient_map(self, coefficients: Matrix, names: list[str]) -> tuple[Matrix, list[Hashable]]:
        stacked = sparse.kron(sparse.eye_array(self.predictor_count), coefficients, format="csc")
        labels: list[Hashable] = [(outcome, name) for outcome in self.outcomes[1:] for name in names]
        return (stacked if stacked.shape[0] ** 2 > SPARSE_THRESHOLD else stacked.toarray()), labels
