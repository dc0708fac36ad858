"""The family of one density, fitted by maximum likelihood in all of its parameters."""

from collections.abc import Hashable
from itertools import combinations_with_replacement

import numpy as np

from glmkit._arrays import Array
from glmkit._data.summaries import ResponseSummary
from glmkit._families.base import (
    TINY,
    Curvature,
    Derivatives,
    Family,
    Information,
    Margin,
    ScaledDistribution,
    apply_weights,
    sum_weighted,
)
from glmkit._families.distributional.density import (
    DISPERSION,
    MEAN,
    ZERO,
    Density,
    LogDensity,
    RoleMargin,
    RoleValues,
    select_rows,
)
from glmkit._families.distributional.part import PartFamily
from glmkit._families.exponential import BOUNDARY_TOLERANCE
from glmkit._families.links import INFINITE_ETA, LINKS
from glmkit._linalg.cone import Cone
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit.exceptions import DataError

_PART_NAMES = {MEAN: "mean", ZERO: "zero", DISPERSION: "dispersion"}
_OVERDISPERSION_REMEDIES = {"poisson": 'family="negbin"', "truncated_poisson": 'family="truncated_negbin"'}
_MAX_SATURATION_STEPS, _SATURATION_TOLERANCE = 40, 1e-7


class DistributionalFamily(Family):
    """The state holds the linear predictors, as predictors × rows. The loss is exactly -2 times the log-likelihood."""

    is_full_likelihood = True
    information = "observed"
    has_working_response = True
    has_exact_null_model = False
    zero_roles: tuple[int, ...] = ()

    def __init__(self, density: Density) -> None:
        super().__init__(density.link)
        self.density, self.name = density, density.name
        self.roles = tuple(sorted(density.roles + self.zero_roles))
        predictor_count = 1 + len(self.zero_roles) + density.has_dispersion_formula
        self.predictor_parts = tuple(_PART_NAMES[role] for role in self.roles[:predictor_count])
        self.auxiliary_count = len(self.roles) - predictor_count
        self.shape_start_values, self.has_monotone_margins = density.shape_start_values, density.has_monotone_margins
        self.is_discrete, self.is_probability = density.is_discrete, density.is_probability
        self.weights_count_observations = density.is_discrete and density.is_probability
        self.response_kind = "binary" if self.weights_count_observations else "number"
        self.overdispersion_remedy = _OVERDISPERSION_REMEDIES.get(density.name)
        self.excess_zero_remedy = "" if density.name == "negbin" and not self.zero_roles else None
        self.has_zero_mass, self.nonconvergence_advice = density.has_zero_mass, density.nonconvergence_advice
        self.unbounded_link = "logit" if density.is_probability else "log"
        self._start_family = density.start_family(density.link)

    def validate_response(
        self, name: str, summary: ResponseSummary, has_weights: bool, has_trials: bool = False
    ) -> Family:
        if self.weights_count_observations:
            self._start_family.validate_response(name, summary, has_weights, has_trials)
            if not (has_trials or summary.non_integer_count):
                raise DataError(
                    f"The response {name!r} is only ever 0 or 1, so an extra zero cannot be told from a failure. "
                    "zero_inflation= needs counts out of several trials, as in cbind(successes, failures). Remove it."
                )
        self.density.validate_response(name, summary, has_hurdle=bool(self.zero_roles))
        if summary.minimum == summary.maximum and not (self.is_discrete and summary.maximum):
            raise DataError(
                f"The response {name!r} is {summary.maximum:g} in every row, so the {self.name} family has no maximum "
                "of its likelihood. Check the column, and any subset=."
            )
        return self

    # Derived properties

    @property
    def temporary_array_count(self) -> int:
        return 6 * len(self.roles) + 2 * len(self.roles) ** 2

    @property
    def nuisance_count(self) -> int:
        return self.auxiliary_count

    @property
    def is_single_index(self) -> bool:
        return not self.zero_roles and not self.density.is_truncated

    @property
    def can_separate(self) -> bool:
        return self.predictor_count > 1 or super().can_separate

    @property
    def deviance_kind(self) -> str:
        measure = "counts" if self.is_discrete else "amounts with zeros" if self.has_zero_mass else "amounts"
        return f"log-likelihood of {measure}"

    @property
    def likelihood_key(self) -> tuple[Hashable, ...]:
        """A constant dispersion is nested in a dispersion formula, so the key omits the auxiliary count."""
        name, _, *link_key = super().likelihood_key
        return name, "full likelihood", *link_key

    def select_part(self, part: str | None) -> Family:
        if part is None:
            return self
        self.validate_part(part)
        link = {"mean": self.link, "zero": LINKS["logit"], "dispersion": LINKS["log"]}[part]
        return PartFamily(self, part, link)

    def describe_parts(self) -> dict[str, str]:
        mean = "mean before truncation" if self.density.is_truncated else "mean"
        descriptions = {"mean": f"{mean}, {self.link.name} link", "dispersion": self.density.dispersion_description}
        return {part: descriptions.get(part, "log odds of a zero") for part in self.predictor_parts}

    # The likelihood

    def get_response(self, block: MatrixBlock) -> Array:
        if not self.density.uses_prior_weights:
            return block.y
        trials = block.select_values(block.rows.trials)  # from cbind(), beside which weights= counts whole rows
        return np.array([block.y, block.fill_ones(block.prior_weights if trials is None else trials)])

    def compute_state(self, eta: Array, auxiliary: Array, divergence: Array | None) -> Array:
        if divergence is None:
            return eta
        rates = self.density.reduce_divergence(dict(zip(self.roles, divergence)))
        divergence = np.array([rates[role] for role in self.roles[: len(eta)]])
        return np.where(divergence == 0, eta, np.sign(divergence) * INFINITE_ETA)

    def compute_derivatives(
        self, state: Array, auxiliary: Array, y: Array, weights: Array | None, information: Information | None
    ) -> Derivatives:
        density = self._compute_log_density(self._get_inputs(state, auxiliary), y)
        if self.density.uses_prior_weights:  # the density has used them, which leaves the frequencies
            weights = np.divide(1 if weights is None else weights, y[1], out=np.zeros(y.shape[1]), where=y[1] > 0)
        score = apply_weights(np.array([density.score[role] for role in self.roles]), weights)
        curvature = information and self._arrange_curvature(density, weights, information)
        return Derivatives(-2 * sum_weighted(density.value, weights), score, curvature)

    def compute_deviance(self, state: Array, auxiliary: Array, y: Array) -> Array:
        return self._convert_to_deviance(self._compute_log_density(self._get_inputs(state, auxiliary), y).value, y)

    def compute_squared_deviance_residuals(self, state: Array, auxiliary: Array, y: Array) -> Array:
        """Against the mean and the zero probability that fit the row best, at its estimated dispersion."""
        inputs = self._get_inputs(state, auxiliary)
        response = self._get_values(y)
        has_density = response > 0 if self.is_discrete or self.has_zero_mass else np.ones(len(response), dtype=bool)
        index, saturated = np.flatnonzero(has_density), np.zeros(len(response))
        saturated[index] = self._maximize_log_density(select_rows(inputs, index), y[..., index])
        return np.maximum(self._convert_to_deviance(self._compute_log_density(inputs, y).value - saturated, y), 0)

    def compute_margins(self, state: Array, auxiliary: Array, y: Array) -> list[Margin]:
        return [
            Margin(self._stack_roles(margin.direction, len(margin.gap)), margin.gap)
            for margin in self._compute_role_margins(self._get_inputs(state, auxiliary), y)
        ]

    def compute_null_parameters(
        self, summary: ResponseSummary, outcome_totals: tuple[float, ...]
    ) -> tuple[Array, Array]:
        eta = self._start_family.compute_null_parameters(summary, outcome_totals)[0]
        return np.append(eta, np.zeros(self.predictor_count - 1)), np.zeros(self.auxiliary_count)

    def compute_working_response(self, y: Array, null_eta: Array) -> tuple[Array, Array]:
        return self._start_family.compute_working_response(y, null_eta[:1])

    def sum_start_moments(self, eta: Array, y: Array, weights: Array | None) -> Array:
        """The total weight, that of the zeros, and the Pearson statistic at unit dispersion with its weight."""
        inputs: RoleValues = dict.fromkeys(self.roles, 0.0) | {MEAN: eta}
        if self.density.has_dispersion_formula:
            inputs[DISPERSION] = np.zeros(len(y))
        is_used = (y > 0) | (not self.zero_roles)
        squared_errors = (y - self.density.compute_mean(inputs)[0]) ** 2
        ratios = np.where(is_used, squared_errors / np.maximum(self.density.compute_variance(inputs), TINY), 0)
        return np.array([sum_weighted(values, weights) for values in (np.ones(len(y)), y == 0, ratios, is_used)])

    def compute_start_inputs(self, moments: Array) -> Array:
        total_weight, zero_weight, pearson, pearson_weight = moments
        relative_variance = pearson / pearson_weight
        inputs = self.density.compute_start_inputs(relative_variance if 0 < relative_variance < np.inf else 1.0)
        inputs[ZERO] = self._compute_start_log_odds(zero_weight / total_weight)
        return np.array([inputs[role] for role in self.roles[1:]])

    # The mean and the distribution

    def compute_mean(self, state: Array, auxiliary: Array) -> Array:
        return self._compute_mean(self._get_inputs(state, auxiliary))[0][None]

    def compute_jacobian(self, state: Array, auxiliary: Array) -> Array:
        return self._stack_roles(self._compute_mean(self._get_inputs(state, auxiliary))[1], state.shape[1])[None]

    def get_mean_range(self) -> tuple[float, float]:
        return self.density.get_mean_range()

    def is_on_boundary(self, mean: Array, response_mean: float) -> bool:
        is_bounded = self.is_single_index and self.link.eta_at_zero == 0 and self.get_mean_range()[0] == 0
        return bool(is_bounded and mean.min(initial=np.inf) < BOUNDARY_TOLERANCE * response_mean)

    def find_undetermined_means(self, cone: Cone, movements: Array) -> Array:
        mean_signs = cone.compute_signs(movements[0])
        if not self.zero_roles:
            return np.isnan(mean_signs)[None]
        zero_signs = cone.compute_signs(movements[1])
        is_zero = (zero_signs > 0) | ((mean_signs == np.sign(self.link.eta_at_zero)) & (not self.density.is_truncated))
        return (np.isnan(mean_signs + zero_signs) & ~is_zero)[None]

    def compute_response_variance(self, state: Array, auxiliary: Array, weights: Array | None) -> Array:
        return self.density.compute_variance(self._get_inputs(state, auxiliary))

    def get_response_distribution(
        self, state: Array, auxiliary: Array, dispersion: float, weights: Array
    ) -> ScaledDistribution:
        return self.density.get_distribution(self._get_inputs(state, auxiliary), weights)

    def draw_responses(
        self, state: Array, auxiliary: Array, dispersion: float, weights: Array, rng: np.random.Generator
    ) -> Array:
        distribution, multiplier = self.get_response_distribution(state, auxiliary, dispersion, weights)
        return distribution.rvs(size=state.shape[1:], random_state=rng) / multiplier

    def validate_distribution(self) -> None:
        """Every density has one."""

    # Reporting

    def get_auxiliary_statistics(self, auxiliary: Array, covariance: Array, information: float) -> dict[str, float]:
        statistics: dict[str, float] = {}
        variances = covariance.diagonal()[len(covariance) - self.auxiliary_count :]
        for role, value, variance in zip(self.roles[self.predictor_count :], auxiliary, variances):
            name, estimate, derivative = self.density.transform_auxiliary(role, value)
            statistics |= {name: float(estimate), f"{name}_std_error": float(derivative * np.sqrt(variance))}
        return statistics

    def describe_boundary_estimate(self, auxiliary: Array) -> str | None:
        return self.density.describe_boundary_estimate(dict(zip(self.roles[self.predictor_count :], auxiliary)))

    def describe_part_limit(self, part: str, sign: int, rows: str) -> str | None:
        if (part, sign) != ("dispersion", 1) or not self.is_discrete:
            return None
        return (
            f"The counts are not overdispersed in {rows}, so theta is infinite there, and this fit is the limit, in "
            "which they are Poisson counts."
        )

    # What a zero part overrides

    def _compute_log_density(self, inputs: RoleValues, y: Array) -> LogDensity:
        return self.density.compute_log_density(inputs, y)

    def _compute_mean(self, inputs: RoleValues) -> tuple[Array, RoleValues]:
        return self.density.compute_mean(inputs)

    def _compute_role_margins(self, inputs: RoleValues, y: Array) -> list[RoleMargin]:
        return self.density.compute_margins(inputs, y)

    def _compute_start_log_odds(self, zero_fraction: float) -> float:
        return 0.0

    # Conversions

    def _get_inputs(self, state: Array, auxiliary: Array) -> RoleValues:
        return dict(zip(self.roles, [*state, *map(float, auxiliary)], strict=True))

    def _get_values(self, y: Array) -> Array:
        """The response itself, from the result of `get_response`."""
        return y[0] if self.density.uses_prior_weights else y

    def _stack_roles(self, values: RoleValues, row_count: int) -> Array:
        return np.array([np.broadcast_to(values.get(role, 0.0), row_count) for role in self.roles], dtype=float)

    def _convert_to_deviance(self, log_density: Array, y: Array) -> Array:
        """At unit weight, so that the prior weight times it is the row's contribution."""
        if not self.density.uses_prior_weights:
            return -2 * log_density
        weights: Array = y[1]
        return -2 * log_density / weights.clip(TINY)

    def _arrange_curvature(self, density: LogDensity, weights: Array | None, information: Information) -> Curvature:
        """The expected information has no closed form. In its place is a positive diagonal, to scale a step."""
        count, entries = self.predictor_count, {}
        for k, j in combinations_with_replacement(range(len(self.roles)), 2):
            values = density.curvature[self.roles[k], self.roles[j]]
            entries[k, j] = apply_weights(values if information == "observed" else np.abs(values) * (k == j), weights)
        linear = {pair: values for pair, values in entries.items() if pair[1] < count}
        if not self.auxiliary_count:
            return Curvature(linear)
        auxiliary = range(count, len(self.roles))
        cross = np.array([entries[k, j] for k in range(count) for j in auxiliary])
        sums = np.array([[entries[min(k, j), max(k, j)].sum() for j in auxiliary] for k in auxiliary])
        return Curvature(linear, cross, sums)

    def _maximize_log_density(self, inputs: RoleValues, y: Array) -> Array:
        """Each row's maximum over its mean. It is at the response, except for a truncated or a beta density."""
        response = self._get_values(y)
        eta = self.link.compute_eta(np.minimum(response, 1 - 1e-15) if self.is_probability else response)
        density = self.density.compute_log_density(inputs | {MEAN: eta}, y)
        maximum = density.value
        if self.density.is_truncated or (self.is_probability and not self.is_discrete):
            for _ in range(_MAX_SATURATION_STEPS):
                step = np.nan_to_num(density.score[MEAN] / np.abs(density.curvature[MEAN, MEAN]))
                max_step = 1 if self.link.is_logarithmic else np.maximum(np.abs(eta) / 2, not self.is_discrete)
                eta = eta + np.clip(step, -max_step, max_step)
                if np.abs(step * density.score[MEAN]).max(initial=0) < _SATURATION_TOLERANCE**2:
                    break
                density = self.density.compute_log_density(inputs | {MEAN: eta}, y)
                maximum = np.fmax(maximum, density.value)
        return maximum
