"""Estimates with intervals, on the link, response or original scale, for predictions and means alike."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from glmkit._arrays import Array
from glmkit._families.base import DIRECTION_TOLERANCE, Family, Outcomes
from glmkit._families.links import INFINITE_ETA
from glmkit._formula.response import TransformedResponse
from glmkit._inference.mean_distribution import MeanDistribution
from glmkit._inference.mean_function import MeanFunction
from glmkit._inference.part_uncertainty import PartUncertainty
from glmkit._inference.predictive_distribution import PredictiveDistribution
from glmkit._inference.response_distribution import ResponseDistribution
from glmkit._inference.result_tables import compute_critical_value
from glmkit._inference.uncertainty import RowUncertainty
from glmkit._messages import validate_choice
from glmkit._model.fitted_model import FittedModel
from glmkit.exceptions import DataError, FitError

_MIN_DISPERSION_DF = 5  # the kurtosis is itself estimated, so it lowers the df no further


class Intervals(NamedTuple):
    """Arrays of outputs × rows, in the order of a table's columns."""

    estimate: Array
    std_error: Array
    df: float | Array
    conf_low: Array
    conf_high: Array


class ObservationNoise(NamedTuple):
    dispersion: float
    df: float  # of its estimate


@dataclass(frozen=True)
class IntervalCalculator:
    """Turns linear predictors and their uncertainty into the columns of an interval."""

    mean_function: MeanFunction
    is_link_scale: bool
    back_transform: TransformedResponse | None
    level: float
    has_df_column: bool
    noise: ObservationNoise | None  # given if the interval is for a new observation

    @classmethod
    def from_model(
        cls,
        model: FittedModel,
        scale: str,
        interval: str,
        level: float,
        part: str | None = None,
        random_effects: str = "conditional",
    ) -> IntervalCalculator:
        mean_function = MeanFunction.from_model(model, part, random_effects)
        validate_choice("scale", scale, ("response", "link", "original"))
        validate_choice("interval", interval, ("confidence", "prediction"))
        compute_critical_value(level, np.inf)  # validates `level` before any lazy computation
        family, response = mean_function.family, model.design.specification.response
        typed_response = model.design.formula.typed_response
        is_inverted = scale == "original"
        back_transform = typed_response if is_inverted and isinstance(typed_response, TransformedResponse) else None
        if is_inverted and back_transform is None and not response.is_column and not family.is_discrete:
            raise DataError(
                f'scale="original" inverts log(y), log(y + 1) and sqrt(y), but not {response.name}. '
                'Use scale="response", and transform the result yourself.'
            )
        if back_transform is not None and part not in (None, "mean"):
            raise DataError(
                f'scale="original" is for the mean of the response, not part={part!r}. Use scale="response".'
            )
        noise = None
        if interval == "prediction":
            _validate_prediction_interval(model, scale, part)
            noise = ObservationNoise(model.dispersion, _compute_dispersion_df(model))
        covariance = model.covariance
        with np.errstate(all="ignore"):
            has_df_column = np.ndim(covariance.compute_table_df(np.ones((1, len(covariance.matrix))))) > 0
        is_link_scale = scale == "link" and noise is None
        if noise is not None:
            mean_function = replace(mean_function, family=model.family)
        return cls(mean_function, is_link_scale, back_transform, level, has_df_column, noise)

    @property
    def family(self) -> Family:
        return self.mean_function.family

    @property
    def auxiliary(self) -> Array:
        return self.mean_function.auxiliary

    @property
    def outcomes(self) -> Outcomes | None:
        return self.family.get_link_combinations()[1] if self.is_link_scale else self.family.outcomes

    @property
    def column_names(self) -> tuple[str, ...]:
        return tuple(name for name in Intervals._fields if name != "df" or self.has_df_column)

    @property
    def output_count(self) -> int:
        return 1 if self.outcomes is None else len(self.outcomes)

    def compute_intervals(
        self, eta: Array, divergence: Array | None, uncertainty: RowUncertainty, weights: Array | None = None
    ) -> Array:
        """`column_names` × outputs × rows. `weights` are those of new observations, for a prediction interval."""
        with np.errstate(all="ignore"):
            if self.is_link_scale:
                intervals = self._compute_link_intervals(eta, divergence, uncertainty)
            else:
                intervals = self._compute_response_intervals(eta, divergence, uncertainty, weights)
            if self.back_transform is not None:
                intervals = _invert_transform(intervals, self.back_transform)
        if self.has_df_column:
            intervals = intervals._replace(df=np.where(np.isnan(intervals.std_error), np.nan, intervals.df))
        return np.array([getattr(intervals, name) for name in self.column_names])

    def _compute_link_intervals(self, eta: Array, divergence: Array | None, uncertainty: RowUncertainty) -> Intervals:
        combinations = self.family.get_link_combinations()[0]
        of_predictors, of_auxiliary = np.hsplit(combinations, [self.family.predictor_count])
        estimate = of_predictors @ eta + (of_auxiliary @ self.auxiliary)[:, None]
        std_error, df = uncertainty.compute_errors(combinations[:, :, None])
        if divergence is not None:
            direction = combinations @ divergence
            is_infinite = np.abs(direction) > DIRECTION_TOLERANCE
            estimate = np.where(is_infinite, np.copysign(np.inf, direction), estimate)
            std_error = np.where(is_infinite, np.nan, std_error)
        margin = self._compute_critical_value(df) * std_error
        return Intervals(estimate, std_error, df, estimate - margin, estimate + margin)

    def _compute_response_intervals(
        self, eta: Array, divergence: Array | None, uncertainty: RowUncertainty, weights: Array | None
    ) -> Intervals:
        family, marginal_variance = self.family, uncertainty.compute_marginal_variance()
        mean, jacobian, variance_derivative = self.mean_function.compute_means(eta, divergence, marginal_variance)
        if family.is_single_index and marginal_variance is None:
            means, df = self._build_index_distribution(eta, divergence, uncertainty)
            std_error = np.abs(np.einsum("i,oir->or", family.get_link_combinations()[0][0], jacobian)) * means.std_error
        else:
            std_error, df = uncertainty.compute_errors(jacobian, variance_derivative)
            std_error[np.isin(mean, family.get_mean_range())] = np.nan
            means = MeanDistribution.from_mean(family, mean, std_error)
        if self.noise is None:
            return Intervals(mean, std_error, df, *means.compute_limits(self._compute_critical_value(df)))
        if marginal_variance is not None or (family.is_full_likelihood and not family.is_single_index):
            means, df = self._build_index_distribution(eta, divergence, uncertainty.for_new_observations())
        critical_value = self._compute_critical_value(np.minimum(df, self.noise.df))
        weights = np.ones(mean.shape[1]) if weights is None else weights
        response = ResponseDistribution(family, self.auxiliary, self.noise.dispersion, weights, eta, divergence)
        parts = PartUncertainty.from_rows(family, uncertainty.for_new_observations()) if len(eta) > 1 else None
        means = replace(means, eta=means.eta[0], std_error=means.std_error[0])
        low, high = PredictiveDistribution(response, means, parts).compute_limits(
            compute_critical_value(self.level, self.noise.df), np.ravel(critical_value)
        )
        return Intervals(mean, std_error, df, low[None], high[None])

    def _build_index_distribution(
        self, eta: Array, divergence: Array | None, uncertainty: RowUncertainty
    ) -> tuple[MeanDistribution, float | Array]:
        """The distribution of the inverse link of the one linear predictor on the link scale, and its df."""
        family = self.family if self.family.is_single_index else self.family.select_part("mean")
        combination = family.get_link_combinations()[0]
        index = eta[[combination.argmax()]]
        if divergence is not None:
            rate = divergence[[combination.argmax()]]
            index = np.where(rate == 0, index, np.sign(rate) * INFINITE_ETA)
        std_error, df = uncertainty.compute_errors(combination[:, :, None])
        std_error = np.where(np.abs(index) < INFINITE_ETA, std_error, np.nan)
        return MeanDistribution(family.get_link(self.auxiliary), index, std_error, family.get_mean_range()), df

    def _compute_critical_value(self, df: float | Array) -> float | Array:
        if np.ndim(df) and not self.has_df_column:  # the t quantile is slow, and every entry is the same
            df = float(np.max(df, initial=0))
        return compute_critical_value(self.level, df)


def _validate_prediction_interval(model: FittedModel, scale: str, part: str | None) -> None:
    family = model.family
    if part is not None and family.predictor_count > 1:
        raise DataError(
            f'interval="prediction" is for an observation, which depends on every part. Remove part={part!r}.'
        )
    if family.is_categorical:
        raise FitError(
            f"The {family.name} family has no prediction interval, because its response is a category. "
            'Use interval="confidence" for the probability of each outcome.'
        )
    if scale == "link" and not family.link.is_identity:
        raise DataError(
            'interval="prediction" is for an observation, which has no value on scale="link". Use scale="response".'
        )
    family.validate_distribution()


def _compute_dispersion_df(model: FittedModel) -> float:
    """The df of a chi-square as variable as Pearson's statistic, whose variance grows with the response's kurtosis."""
    family, response = model.family, model.response
    if not family.has_dispersion:
        return np.inf
    if not (power := family.variance_power):
        return model.df_resid
    mean, mean_weight = response.weighted_sum / response.weight_sum, response.weight_sum / model.nobs
    excess_kurtosis = power * (2 * power - 1) * mean ** (power - 2) * model.dispersion / mean_weight
    return max(model.df_resid / (1 + excess_kurtosis / 2), min(model.df_resid, _MIN_DISPERSION_DF))


def _invert_transform(intervals: Intervals, transform: TransformedResponse) -> Intervals:
    return intervals._replace(
        estimate=transform.compute_inverse(intervals.estimate),
        std_error=transform.compute_inverse_derivative(intervals.estimate) * intervals.std_error,
        conf_low=transform.compute_inverse(intervals.conf_low),
        conf_high=transform.compute_inverse(intervals.conf_high),
    )
