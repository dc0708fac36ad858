"""The ordinal (cumulative link) family."""

import textwrap
from collections.abc import Hashable

import numpy as np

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
from glmkit._families.links import INFINITE_ETA, Link, SigmoidLink
from glmkit._linalg.cone import Cone
from glmkit._linalg.matrices import stack_blocks, to_dense
from glmkit.exceptions import DataError


class Ordinal(CategoricalFamily):
    """P(y ≤ k) = F(cut_k − η). Internally η has an intercept and the first cut is 0. The state is cut − η."""

    name = "ordinal"
    response_kind = "ordinal"
    is_ordered = True
    reports_intercept = False

    def __init__(self, link: Link, outcomes: Outcomes = ()) -> None:
        super().__init__(link, outcomes)
        self.auxiliary_count = max(len(outcomes) - 2, 0)
        if not isinstance(link, SigmoidLink):
            raise DataError(
                f"The ordinal family takes link='logit', 'probit', 'cloglog' or 'cauchit', not {link.name}."
            )

    def describe_response(self, name: str, outcomes: Outcomes | None) -> str:
        return f"{name}: {textwrap.shorten(' < '.join(map(str, self.outcomes)), 80)}"

    def compute_state(self, eta: Array, auxiliary: Array, divergence: Array | None) -> Array:
        state = np.append(0, auxiliary)[:, None] - eta
        if divergence is None:
            return state
        rate = self.get_link_combinations()[0] @ divergence
        return np.where(np.abs(rate) > DIRECTION_TOLERANCE, np.sign(rate) * INFINITE_ETA, state)

    def _evaluate_interval(self, state: Array, y: Array) -> tuple[Array, Array, Array, Array, Array]:
        """The log probability of y; the density over that probability, and the state, at its two cuts."""
        padded = np.empty((len(state) + 2, len(y)))
        padded[0], padded[1:-1], padded[-1] = -INFINITE_ETA, state, INFINITE_ETA
        flat_index = y.astype(np.intp) * len(y) + np.arange(len(y))
        lower, upper = padded.take(flat_index), padded.take(flat_index + len(y))
        low, high = self.link.compute_tails(lower), self.link.compute_tails(upper)
        # Subtract the two smaller tails, which are on the right if the interval is.
        right = lower + upper > 0
        outer, inner = np.where(right, low.log_q, high.log_p), np.where(right, high.log_q, low.log_p)
        relative_mass = -np.expm1(inner - outer)
        tail_ratio = np.exp(inner - outer)
        lower_density = np.where(right, low.hazard, low.reverse_hazard * tail_ratio) / relative_mass
        upper_density = np.where(right, high.hazard * tail_ratio, high.reverse_hazard) / relative_mass
        return outer + np.log(relative_mass), lower_density, upper_density, lower, upper

    def compute_deviance(self, state: Array, auxiliary: Array, y: Array) -> Array:
        return -2 * self._evaluate_interval(state, y)[0]

    def compute_derivatives(
        self, state: Array, auxiliary: Array, y: Array, weights: Array | None, information: Information | None
    ) -> Derivatives:
        log_p, lower_density, upper_density, lower, upper = self._evaluate_interval(state, y)
        codes, count = y.astype(np.intp), len(self.outcomes)
        flat_index = codes * len(y) + np.arange(len(y))

        def scatter_to_inputs(for_lower: Array, for_upper: Array) -> Array:
            """Values that belong to each row's two cuts, in the rows of η and of the free cuts."""
            scattered = np.zeros((count + 1, len(y)))
            scattered.ravel()[flat_index], scattered.ravel()[flat_index + len(y)] = for_lower, for_upper
            scattered[1] = -for_lower - for_upper
            return scattered[1:-1]

        lower_score, upper_score = apply_weights(lower_density, weights), apply_weights(upper_density, weights)
        curvature = None
        if information:
            lower_upper = -lower_score * upper_density
            low, high = lower_score * lower_density, upper_score * upper_density
            if information == "observed":
                low, high = (
                    low + lower_score * self.link.compute_derivative_ratio(lower),
                    high - upper_score * self.link.compute_derivative_ratio(upper),
                )
            cross = scatter_to_inputs(-low - lower_upper, -high - lower_upper)
            cuts = np.diag(np.bincount(codes, high, count)[:-1] + np.bincount(codes, low, count)[1:])
            off_diagonal = np.diag(np.bincount(codes, lower_upper, count)[1:-1], 1)
            cut_curvature = (cuts + off_diagonal + off_diagonal.T)[1:, 1:]
            curvature = (
                Curvature({(0, 0): cross[0]}, cross[1:], cut_curvature)
                if self.auxiliary_count
                else Curvature({(0, 0): cross[0]})
            )
        return Derivatives(-2 * sum_weighted(log_p, weights), scatter_to_inputs(-lower_score, upper_score), curvature)

    def compute_mean(self, state: Array, auxiliary: Array) -> Array:
        tails = self.link.compute_tails(state)
        from_left = np.diff(np.exp(tails.log_p), axis=0, prepend=0, append=1)
        from_right = -np.diff(np.exp(tails.log_q), axis=0, prepend=1, append=0)
        return np.where(np.vstack([np.full_like(state[0], -1), state]) > 0, from_right, from_left) + 0.0

    def compute_jacobian(self, state: Array, auxiliary: Array) -> Array:
        densities = np.asarray(self.link.compute_derivative(state, state))
        cumulative = densities[:, None] * self.get_link_combinations()[0][:, :, None]
        return np.diff(cumulative, axis=0, prepend=0, append=0)

    def compute_margins(self, state: Array, auxiliary: Array, y: Array) -> list[Margin]:
        codes = y.astype(np.intp)
        cuts = np.pad(self.get_link_combinations()[0], ((1, 1), (0, 0)))
        lower, upper = self._evaluate_interval(state, y)[3:]
        return [
            Margin(-cuts[codes].T, np.exp(self.link.compute_tails(lower).log_p)),
            Margin(cuts[codes + 1].T, np.exp(self.link.compute_tails(upper).log_q)),
        ]

    def compute_null_parameters(
        self, summary: ResponseSummary, outcome_totals: tuple[float, ...]
    ) -> tuple[Array, Array]:
        cuts = self.link.compute_eta(np.cumsum(outcome_totals)[:-1] / sum(outcome_totals))
        return -cuts[:1], cuts[1:] - cuts[0]

    def get_link_combinations(self) -> tuple[Array, Outcomes | None]:
        combinations = np.eye(self.auxiliary_count + 1)
        combinations[:, 0] = -1
        return combinations, tuple(f"{a}|{b}" for a, b in zip(self.outcomes, self.outcomes[1:]))

    def find_undetermined_means(self, cone: Cone, movements: Array) -> Array:
        """A probability depends on the cuts on both sides of its outcome."""
        is_cut_undetermined = np.pad(self.find_undetermined_links(cone, movements), ((1, 1), (0, 0)))
        return is_cut_undetermined[:-1] | is_cut_undetermined[1:]

    def build_coefficient_map(self, coefficients: Matrix, names: list[str]) -> tuple[Matrix, list[Hashable]]:
        combinations, cuts = self.get_link_combinations()
        slopes = [coefficients[1:], np.zeros((len(names) - 1, self.auxiliary_count))]
        intercepts = [combinations[:, :1] @ to_dense(coefficients[:1]), combinations[:, 1:]]
        return stack_blocks([slopes, intercepts]), [*names[1:], *(cuts or ())]
