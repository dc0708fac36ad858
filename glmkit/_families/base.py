"""The interface of a family: all that fitting, inference and plotting may know about a response distribution.

A family maps its *inputs* (one or more linear predictors, then the auxiliary parameters that all rows share) to one
or more *outputs* (the mean, or a probability for each outcome). Arrays have one row per input or output, and one
column per row of data. `state` is what `compute_state` makes of the linear predictors. A *shape* parameter is an
auxiliary parameter with a lower bound of 0, such as the negative binomial's 1 / theta or a lapse rate.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple, Protocol, Self

import numpy as np

from glmkit._arrays import Array, Matrix
from glmkit._data.summaries import ResponseSummary
from glmkit._families.links import INFINITE_ETA, Link
from glmkit._formula.model_frame import ResponseKind
from glmkit._linalg.cone import Cone
from glmkit._linalg.matrices import stack_blocks
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit.exceptions import DataError, FitError

TINY = 1e-305  # a floor for variances and probabilities, to avoid 0 / 0
DIRECTION_TOLERANCE = 1e-9  # a divergence direction moves a typical row by about 1, so less is rounding error

type Information = Literal["observed", "expected"]

type Outcomes = tuple[Hashable, ...]


class Curvature(NamedTuple):
    """Minus the second derivatives of each row's log-likelihood in the inputs."""

    linear: dict[tuple[int, int], Array]  # for each pair k ≤ j of linear predictors
    cross: Array | None = None  # (linear predictors × auxiliary parameters) × rows, the latter varying fastest
    auxiliary: Array | None = None  # auxiliary × auxiliary, summed over the rows


class Derivatives(NamedTuple):
    loss: float  # minus twice the log-likelihood, up to a constant
    score: Array  # inputs × rows
    curvature: Curvature | None


class Margin(NamedTuple):
    """A combination of inputs in which each row's likelihood is increasing."""

    direction: Array  # inputs × rows
    gap: Array  # the probability still to be gained; inf where the combination cannot diverge


class Distribution(Protocol):
    """The methods of a frozen SciPy distribution that glmkit calls. `pmf` is called only if it has an atom."""

    def cdf(self, x: Array | float, /) -> Array: ...
    def sf(self, x: Array | float, /) -> Array: ...
    def pmf(self, x: Array | float, /) -> Array: ...
    def rvs(self, *, size: tuple[int, ...], random_state: np.random.Generator) -> Array: ...


type ScaledDistribution = tuple[Distribution, Array | float]  # the response times the multiplier has the distribution


@dataclass(frozen=True)
class FamilyOptions:
    """The arguments of `glm` that configure a family."""

    guess: float | str | None = None
    lapse: float | str | None = None
    has_zero_inflation: bool = False
    has_hurdle: bool = False
    has_dispersion_formula: bool = False

    @property
    def has_part_formula(self) -> bool:
        return self.has_zero_inflation or self.has_hurdle or self.has_dispersion_formula


def compute_outer_products(vectors: Array, weights: Array | float, predictor_count: int) -> Curvature:
    """The weighted outer product of each row's input vector with itself."""
    weighted, predictors = vectors * weights, range(predictor_count)
    linear = {(k, j): weighted[k] * vectors[j] for k in predictors for j in predictors[k:]}
    if len(vectors) == predictor_count:
        return Curvature(linear)
    auxiliary = vectors[predictor_count:]
    cross = np.vstack([auxiliary * weighted[k] for k in predictors])
    return Curvature(linear, cross, auxiliary @ weighted[predictor_count:].T)


def apply_weights(values: Array, weights: Array | None) -> Array:
    return values if weights is None else values * weights


def sum_weighted(values: Array, weights: Array | None) -> float:
    return float(values.sum() if weights is None else values @ weights)


class Family(ABC):
    name: str
    default_link: ClassVar[str]

    # The response
    response_kind: ResponseKind = "number"
    outcomes: Outcomes | None = None  # the levels of a categorical response
    is_categorical = False  # whether the outputs are the probabilities of `outcomes`
    is_ordered = False  # whether those have an order
    is_discrete = False
    has_zero_mass = False  # whether the response is continuous, except for an atom at 0
    is_probability = False  # whether the mean is a probability
    weights_count_observations = False  # whether prior weights are trials or cases, as opposed to precisions

    # The parameters
    predictor_parts: tuple[str, ...] = ("mean",)  # the part of the design that each linear predictor uses
    auxiliary_count = 0
    shape_start_values: tuple[float, ...] = ()  # given if the last auxiliary parameter is estimated subject to ≥ 0
    is_shape_conditioned = False  # whether standard errors treat that parameter as known
    has_dispersion = False  # whether a dispersion is estimated from the Pearson residuals
    reports_intercept = True  # false if other reported parameters replace it

    # The likelihood
    has_likelihood = True
    is_full_likelihood = False  # whether all parameters are estimated jointly, and the deviance is -2 * log-likelihood
    has_asymptotes = False  # whether it has a guess or lapse rate, so that its likelihood can have several maxima
    has_zero_inflation = False  # whether it is a mixture, whose likelihood can have several maxima
    is_canonical = False  # whether the observed and the expected information are equal
    information: Information = "expected"  # the kind that standard errors use
    variance_power: float = np.nan  # p, if the variance is proportional to mean ** p near 0
    has_monotone_margins = True  # whether a direction that increases every margin must increase the likelihood

    # What the family supports
    supports_offset = True
    supports_firth = False
    supports_aggregation = False  # whether rows with equal predictors can be replaced by their weighted mean
    has_working_response = False  # whether `compute_working_response` is defined
    statsmodels_name: str | None = None  # the adapter's key for the equivalent family of statsmodels, if there is one

    # For diagnostics and messages
    unbounded_link = "log"  # a link under which every linear predictor gives a valid mean
    nonconvergence_advice = ""  # a cause of a failed fit that is specific to the family, and its remedy
    overdispersion_remedy: str | None = None  # given if the variance is fixed by the mean, so that it can be too small
    excess_zero_remedy: str | None = None  # given for counts, whose zeros can be too many
    quantile_dispersion_uses_deviance = False  # whether quantile residuals estimate the dispersion from the deviance

    def __init__(self, link: Link) -> None:
        self.link = link

    @classmethod
    def from_options(cls, link: Link, options: FamilyOptions) -> Self:
        if options.guess is not None or options.lapse is not None:
            raise DataError(
                f'guess and lapse are for family="binomial", not {cls.name}. Remove them, or change the family.'
            )
        return cls(link)

    def with_outcomes(self, outcomes: Outcomes | None) -> Family:
        """The family for a response with these levels."""
        return self

    def validate_response(
        self, name: str, summary: ResponseSummary, has_weights: bool, has_trials: bool = False
    ) -> Family:
        """The family to fit to this response, or a DataError."""
        return self

    def for_aggregated_rows(self) -> Family:
        """The family for a response that is the mean of several rows."""
        return self

    def for_null_model(self, auxiliary: Array) -> Family:
        """The family for a model with only an intercept, given the auxiliary estimates of the whole model."""
        return self

    # Derived properties

    @property
    def predictor_count(self) -> int:
        return len(self.predictor_parts)

    @property
    def parts(self) -> tuple[str, ...]:
        """The parts of the model that have a formula."""
        return tuple(dict.fromkeys(self.predictor_parts))

    @property
    def nuisance_count(self) -> int:
        """The number of auxiliary parameters that are not reported as coefficients."""
        return int(self.estimates_shape)

    @property
    def output_count(self) -> int:
        return 1 if self.outcomes is None else len(self.outcomes)

    @property
    def temporary_array_count(self) -> int:
        """About how many arrays with one value per row `compute_derivatives` holds at once."""
        return 4 * (self.predictor_count + self.auxiliary_count) + self.predictor_count**2 // 2

    @property
    def estimates_shape(self) -> bool:
        return bool(self.shape_start_values)

    @property
    def conditions_on_shape(self) -> bool:
        return self.estimates_shape and self.is_shape_conditioned

    @property
    def loss_is_deviance(self) -> bool:
        return not self.conditions_on_shape

    @property
    def is_least_squares(self) -> bool:
        return False

    @property
    def is_single_index(self) -> bool:
        """Whether the mean is the inverse link of one linear predictor, and depends on no other estimate."""
        return False

    @property
    def has_distinct_expected_information(self) -> bool:
        return not self.is_canonical

    @property
    def reports_observed_information(self) -> bool:
        """Whether the information that standard errors use equals the Hessian of Newton's method."""
        return self.is_canonical or self.information == "observed"

    @property
    def has_exact_null_model(self) -> bool:
        """Whether `compute_null_parameters` is the maximum of the model with only an intercept."""
        return self.has_monotone_margins

    @property
    def can_separate(self) -> bool:
        """Whether some response is fitted best at an infinite linear predictor."""
        limits = (self.link.eta_at_zero, self.link.eta_at_one) if self.is_probability else (self.link.eta_at_zero,)
        return any(map(np.isinf, limits))

    @property
    def coefficient_outcomes(self) -> Outcomes | None:
        """The outcomes that each have their own coefficients, if any do."""
        return None

    @property
    def deviance_kind(self) -> str:
        """Deviances are comparable between families of the same kind."""
        return self.name

    @property
    def likelihood_key(self) -> tuple[Hashable, ...]:
        """Equal for families with the same likelihood, whose models can therefore be nested."""
        # Two of statsmodels' power links can share a name, so one value of the inverse link is included.
        link_probe = round(float(self.link.compute_mean(np.array([0.3]))[0]), 8)
        return self.name, self.auxiliary_count, self.link.name, self.link.floor, self.link.ceiling, link_probe

    # The parts

    def select_part(self, part: str | None) -> Family:
        """A family with the same inputs and state, whose mean and link are those of `part`. None is the whole."""
        if part is not None:
            self.validate_part(part)
        return self

    def validate_part(self, part: object) -> None:
        if part not in self.parts:
            raise DataError(
                f"part={part!r} is not a part of this {self.name} model, which has {', '.join(map(repr, self.parts))}. "
                'A "zero" part comes from zero_inflation= or hurdle=, and a "dispersion" part from dispersion=.'
            )

    # The likelihood

    def get_response(self, block: MatrixBlock) -> Array:
        """The `y` of the likelihood. It is 2 × rows if that depends on prior weights other than as a multiplier."""
        return block.y

    def compute_state(self, eta: Array, auxiliary: Array, divergence: Array | None) -> Array:
        """What the other methods take in place of `eta`. `divergence` is the rate at which each input diverges."""
        if divergence is None:
            return eta[0]
        return np.where(divergence[0] == 0, eta[0], np.sign(divergence[0]) * INFINITE_ETA)

    @abstractmethod
    def compute_derivatives(
        self, state: Array, auxiliary: Array, y: Array, weights: Array | None, information: Information | None
    ) -> Derivatives:
        """The loss and the scores, and the curvature if `information` names its kind."""

    @abstractmethod
    def compute_deviance(self, state: Array, auxiliary: Array, y: Array) -> Array:
        """Each row's deviance at unit weight."""

    def compute_squared_deviance_residuals(self, state: Array, auxiliary: Array, y: Array) -> Array:
        """Twice each row's log-likelihood ratio to its saturated model, at unit weight."""
        return self.compute_deviance(state, auxiliary, y)

    @abstractmethod
    def compute_margins(self, state: Array, auxiliary: Array, y: Array) -> list[Margin]:
        """The combinations of inputs that can diverge under separation."""

    @abstractmethod
    def compute_null_parameters(
        self, summary: ResponseSummary, outcome_totals: tuple[float, ...]
    ) -> tuple[Array, Array]:
        """The linear predictors and auxiliary parameters of the model with no terms, or a valid point near them."""

    def compute_working_response(self, y: Array, null_eta: Array) -> tuple[Array, Array]:
        """The working response and weights of the first step of iteratively reweighted least squares."""
        raise self._build_unsupported_error("working response")

    def sum_start_moments(self, eta: Array, y: Array, weights: Array | None) -> Array:
        """For a full likelihood: the sums that `compute_start_inputs` needs, given the first linear predictor."""
        raise self._build_unsupported_error("moment estimates")

    def compute_start_inputs(self, moments: Array) -> Array:
        """For a full likelihood: a constant start value for each input after the first."""
        raise self._build_unsupported_error("moment estimates")

    def compute_loglik_constants(self, y: Array, weights: Array, trials: Array | None, freq: Array) -> Array:
        """The sums over rows that `compute_loglik` needs besides the loss.

        With a dispersion, the first is the number of observations.
        """
        return np.array([freq.sum() if self.has_dispersion else 0.0])

    def compute_saturated_loglik(self, dispersion: float, constants: Array) -> float:
        """The log-likelihood plus loss / (2 * dispersion). For a quasi family it is the extended quasi-likelihood."""
        return float(-constants[0] * np.log(2 * np.pi * dispersion) / 2 if self.has_dispersion else constants[0])

    def compute_precision_loglik(self, dispersion: float, weights: Array, freq: Array) -> float:
        """The saturated log-likelihood, up to a constant, if the prior `weights` divide the dispersion."""
        return float(-freq.sum() * np.log(dispersion) / 2)

    def compute_loglik(self, loss: float, constants: Array) -> float:
        """As in R, any dispersion is the mean deviance."""
        if not self.has_likelihood:
            return np.nan
        if not self.has_dispersion:
            return self.compute_saturated_loglik(1.0, constants) - loss / 2
        return self.compute_saturated_loglik(loss / constants[0], constants) - float(constants[0]) / 2

    # The mean and its uncertainty

    @abstractmethod
    def compute_mean(self, state: Array, auxiliary: Array) -> Array:
        """outputs × rows."""

    @abstractmethod
    def compute_jacobian(self, state: Array, auxiliary: Array) -> Array:
        """The derivatives of the mean, as outputs × inputs × rows."""

    def get_link(self, auxiliary: Array) -> Link:
        """The link at the given auxiliary parameters."""
        return self.link

    def get_link_combinations(self) -> tuple[Array, Outcomes | None]:
        """The outputs on the link scale, as combinations of the inputs, and their names if there are several."""
        return np.eye(1, self.predictor_count + self.auxiliary_count), None

    def count_outputs(self, scale: str) -> int:
        """The number of outputs on the "link" or the "response" scale."""
        return len(self.get_link_combinations()[0]) if scale == "link" else self.output_count

    def find_undetermined_links(self, cone: Cone, movements: Array) -> Array:
        """A mask, outputs × rows, of the values on the link scale whose limit under separation is undetermined.

        `movements` is inputs × rows × undetermined directions, and the separated margins' movements generate `cone`.
        """
        link_movements = np.tensordot(self.get_link_combinations()[0], movements, axes=1)
        return np.isnan(np.array([cone.compute_signs(output) for output in link_movements]))

    def find_undetermined_means(self, cone: Cone, movements: Array) -> Array:
        """As `find_undetermined_links`, on the response scale."""
        return self.find_undetermined_links(cone, movements)

    def get_mean_range(self) -> tuple[float, float]:
        return (0.0, 1.0) if self.is_probability else (-np.inf, np.inf)

    def is_on_boundary(self, mean: Array, response_mean: float) -> bool:
        """Whether a mean is at a bound of its range that the link does not enforce."""
        return False

    # The distribution of an observation

    def compute_variance(self, mean: Array, auxiliary: Array) -> Array | float:
        """The variance function."""
        raise self._build_unsupported_error("variance function")

    def compute_squared_errors(self, mean: Array, y: Array) -> Array:
        return (y - mean[0]) ** 2

    def compute_response_variance(self, state: Array, auxiliary: Array, weights: Array | None) -> Array | float:
        """V, such that a response with these prior weights has the variance dispersion * V / weights."""
        return self.compute_variance(self.compute_mean(state, auxiliary)[0], auxiliary)

    def sum_pearson(
        self, state: Array, auxiliary: Array, mean: Array, squared_errors: Array, block: MatrixBlock
    ) -> float:
        if self.is_full_likelihood:
            variance = self.compute_response_variance(state, auxiliary, block.prior_weights)
        else:  # `mean` is already computed
            variance = self.compute_variance(mean[0], auxiliary)
        return sum_weighted(squared_errors / np.maximum(variance, TINY), block.weights)

    def get_response_distribution(
        self, state: Array, auxiliary: Array, dispersion: float, weights: Array
    ) -> ScaledDistribution:
        """As `get_distribution`, which a family whose mean does not determine its distribution lacks."""
        return self.get_distribution(self.compute_mean(state, auxiliary)[0], auxiliary, dispersion, weights)

    def draw_responses(
        self, state: Array, auxiliary: Array, dispersion: float, weights: Array, rng: np.random.Generator
    ) -> Array:
        """One response for each row of `state`."""
        return self.draw_samples(self.compute_mean(state, auxiliary), auxiliary, dispersion, weights, rng).ravel()

    def validate_distribution(self) -> None:
        """Raise a FitError if the family has a mean and a variance only."""
        if not self.is_categorical:
            self.get_distribution(np.full(1, 0.5), np.zeros(self.auxiliary_count), 1.0, np.ones(1))

    def get_distribution(self, mean: Array, auxiliary: Array, dispersion: float, weights: Array) -> ScaledDistribution:
        raise FitError(
            f"The {self.name} family defines a mean and a variance, but no distribution for new observations or "
            'quantiles. Use a full likelihood, such as family="negbin" for counts.'
        )

    def draw_samples(
        self, mean: Array, auxiliary: Array, dispersion: float, weights: Array, rng: np.random.Generator
    ) -> Array:
        distribution, multiplier = self.get_distribution(mean, auxiliary, dispersion, weights)
        return distribution.rvs(size=mean.shape, random_state=rng) / multiplier

    # Reporting

    def build_coefficient_map(self, coefficients: Matrix, names: list[str]) -> tuple[Matrix, list[Hashable]]:
        """The map from the parameters to the reported coefficients, and their labels.

        `coefficients` maps the working columns to the model matrix's columns, which `names` labels.
        """
        if self.auxiliary_count:
            coefficients = stack_blocks([[coefficients, np.zeros((len(names), self.auxiliary_count))]])
        return coefficients, list(names)

    def get_auxiliary_statistics(self, auxiliary: Array, covariance: Array, information: float) -> dict[str, float]:
        """The family's own parameters and their standard errors, under their names in `Fit.stats`."""
        return {}

    def compute_explained_variation(self, deviance: float, null_deviance: float) -> dict[str, float]:
        """Any R² of the family, under its name in `Fit.stats`."""
        return {}

    def describe_response(self, name: str, outcomes: Outcomes | None) -> str | None:
        """A line of the summary that says how the levels of a factor response are modelled."""
        return None

    def describe_boundary_estimate(self, auxiliary: Array) -> str | None:
        """A warning, if an auxiliary parameter is at a bound at which the family reduces to another."""
        return None

    def describe_parts(self) -> dict[str, str]:
        """What the linear predictor of each part models."""
        return {"mean": f"mean, {self.link.name} link"}

    @property
    def dispersion_quantity(self) -> str:
        """What a dispersion formula models. A precision or theta rises as the variance falls."""
        return self.describe_parts().get("dispersion", "dispersion").removeprefix("log ")

    def describe_part_limit(self, part: str, sign: int, rows: str) -> str | None:
        """A warning, if a simpler model results where the predictor of `part` tends to `sign` * inf, in `rows`."""
        return None

    def _build_unsupported_error(self, quantity: str) -> FitError:
        return FitError(f"The {self.name} family has no {quantity}.")
