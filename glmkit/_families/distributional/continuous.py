"""The Gaussian, gamma and beta densities."""

import numpy as np
import scipy

from glmkit._arrays import Array
from glmkit._data.summaries import ResponseSummary
from glmkit._families.base import ScaledDistribution
from glmkit._families.binomial import Binomial
from glmkit._families.distributional.density import (
    DISPERSION,
    MEAN,
    Density,
    LogDensity,
    RoleMargin,
    RoleValues,
    compute_dispersion,
)
from glmkit._families.distributional.gamma_functions import evaluate_gamma_functions
from glmkit._families.gamma import Gamma
from glmkit._families.gaussian import Gaussian

_VANISHING_DISPERSION_ADVICE = (
    "The likelihood has no maximum if the mean fits some rows exactly and their dispersion can tend to 0, as for a "
    "level with one row or with equal responses. Merge such levels, or remove terms."
)


class GaussianDensity(Density):
    """Prior weights are precisions, as they are without a dispersion formula."""

    name = "gaussian"
    start_family = Gaussian
    roles = (MEAN, DISPERSION)
    dispersion_description = "log variance"
    nonconvergence_advice = _VANISHING_DISPERSION_ADVICE
    uses_prior_weights = True

    def compute_log_density(self, inputs: RoleValues, y: Array) -> LogDensity:
        mean = self._invert_link(inputs)
        residual, precision = y[0] - mean, y[1] / compute_dispersion(inputs)
        score = residual * precision
        half_square = residual * score / 2
        density = LogDensity(
            np.log(precision / (2 * np.pi)) / 2 - half_square,
            {MEAN: score, DISPERSION: half_square - 0.5},
            {(MEAN, MEAN): precision, (MEAN, DISPERSION): score, (DISPERSION, DISPERSION): half_square},
        )
        return self._convert_from_mean(density, inputs[MEAN], mean)

    def compute_variance(self, inputs: RoleValues) -> Array:
        return compute_dispersion(inputs) * np.ones(np.shape(inputs[MEAN]))

    def get_mean_range(self) -> tuple[float, float]:
        return -np.inf, np.inf

    def get_distribution(self, inputs: RoleValues, weights: Array) -> ScaledDistribution:
        return scipy.stats.norm(self._invert_link(inputs), np.sqrt(compute_dispersion(inputs) / weights)), 1

    def compute_margins(self, inputs: RoleValues, y: Array) -> list[RoleMargin]:
        mean_margin = super().compute_margins(inputs, y[0])[0]
        return [mean_margin, RoleMargin({DISPERSION: 1.0}, np.full(y.shape[1], np.inf))]

    def validate_response(self, name: str, summary: ResponseSummary, has_hurdle: bool) -> None:
        """Any number is valid."""


class GammaDensity(Density):
    name = "gamma"
    start_family = Gamma
    roles = (MEAN, DISPERSION)
    nonconvergence_advice = _VANISHING_DISPERSION_ADVICE

    def compute_log_density(self, inputs: RoleValues, y: Array) -> LogDensity:
        shape, log_y = 1 / compute_dispersion(inputs), np.log(y)
        log_ratio = log_y - self._compute_log_mean(inputs[MEAN])
        excess = np.expm1(log_ratio)
        log_shape, half_deviance = np.log(shape), excess - log_ratio
        log_gamma, digamma, trigamma = evaluate_gamma_functions(shape)
        dispersion_score = shape * (half_deviance + digamma - log_shape)
        density = LogDensity(
            shape * (log_shape - 1 - half_deviance) - log_gamma - log_y,
            {MEAN: shape * excess, DISPERSION: dispersion_score},
            {
                (MEAN, MEAN): shape * (1 + excess),
                (MEAN, DISPERSION): shape * excess,
                (DISPERSION, DISPERSION): dispersion_score + shape * (shape * trigamma - 1),
            },
        )
        return self._convert_from_log_mean(density, inputs[MEAN])

    def compute_variance(self, inputs: RoleValues) -> Array:
        return compute_dispersion(inputs) * self._invert_link(inputs) ** 2

    def get_distribution(self, inputs: RoleValues, weights: Array) -> ScaledDistribution:
        dispersion = compute_dispersion(inputs)
        return scipy.stats.gamma(1 / dispersion, scale=self._invert_link(inputs) * dispersion), 1

    def validate_response(self, name: str, summary: ResponseSummary, has_hurdle: bool) -> None:
        if summary.minimum < 0 or not has_hurdle:
            Gamma(self.link).validate_response(name, summary, has_weights=False)


class BetaDensity(Density):
    name = "beta"
    start_family = Binomial
    roles = (MEAN, DISPERSION)
    dispersion_name, dispersion_description = "precision", "log precision"
    nonconvergence_advice = _VANISHING_DISPERSION_ADVICE
    is_probability = True

    def compute_log_density(self, inputs: RoleValues, y: Array) -> LogDensity:
        mean, precision = self._invert_link(inputs), compute_dispersion(inputs)
        a, b, log_y, log_complement = mean * precision, (1 - mean) * precision, np.log(y), np.log1p(-y)
        at_a, at_b, at_precision = map(evaluate_gamma_functions, (a, b, precision))
        a_score, b_score = log_y - at_a.digamma, log_complement - at_b.digamma
        a_curvature, b_curvature = a * at_a.trigamma, b * at_b.trigamma
        mean_score = precision * (a_score - b_score)
        precision_score = a * a_score + b * b_score + precision * at_precision.digamma
        precision_curvature = a * a_curvature + b * b_curvature - precision**2 * at_precision.trigamma
        log_normalizer = at_precision.log_gamma - at_a.log_gamma - at_b.log_gamma
        density = LogDensity(
            np.where((a > 0) & (b > 0), log_normalizer + (a - 1) * log_y + (b - 1) * log_complement, np.nan),
            {MEAN: mean_score, DISPERSION: precision_score},
            {
                (MEAN, MEAN): precision**2 * (at_a.trigamma + at_b.trigamma),
                (MEAN, DISPERSION): precision * (a_curvature - b_curvature) - mean_score,
                (DISPERSION, DISPERSION): precision_curvature - precision_score,
            },
        )
        return self._convert_from_mean(density, inputs[MEAN], mean)

    def compute_variance(self, inputs: RoleValues) -> Array:
        mean = self._invert_link(inputs)
        return mean * (1 - mean) / (1 + compute_dispersion(inputs))

    def get_distribution(self, inputs: RoleValues, weights: Array) -> ScaledDistribution:
        mean, precision = np.clip(self._invert_link(inputs), 1e-150, 1 - 1e-16), compute_dispersion(inputs)
        return scipy.stats.beta(mean * precision, (1 - mean) * precision), 1

    def compute_start_inputs(self, relative_variance: float) -> RoleValues:
        return {DISPERSION: np.log(max(2 / relative_variance - 1, 0.5))}

    def validate_response(self, name: str, summary: ResponseSummary, has_hurdle: bool) -> None:
        if summary.minimum < 0 or summary.maximum > 1:
            remedy = 'For percentages, divide by 100. For other amounts, use family="gamma" or family="gaussian".'
        elif summary.minimum == 0 or summary.maximum == 1:
            remedy = (
                'For proportions that reach exactly 0 or 1, use family="quasibinomial", or family="binomial" with the '
                'number of trials as weights="n".'
            )
        else:
            return
        raise self._build_range_error(name, summary, "proportions strictly between 0 and 1", remedy)
