"""The fitted model: what was estimated, with no rows of data."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from glmkit._arrays import Array, Matrix
from glmkit._data.summaries import ColumnSummary, ResponseSummary
from glmkit._families.base import Family
from glmkit._formula.design import Design
from glmkit._linalg.matrices import compute_sandwich
from glmkit._linalg.matrix_layout import MatrixLayout
from glmkit._linalg.model_matrix import choose_block_size
from glmkit._model.covariance import Covariance
from glmkit._model.final_pass import FitStatistics
from glmkit._model.mixed_statistics import build_mixed_covariance
from glmkit._model.nesting import Nesting
from glmkit._optimize.mixed.random_effects import RandomEffects
from glmkit._optimize.parameter_layout import ParameterLayout
from glmkit._optimize.solution import Solution

_RESPONSE_ROUNDING = 1e-14
_LABEL_DTYPE = pd.StringDtype(na_value=np.nan)  # pandas' default for strings; giving it skips dtype inference


@dataclass(frozen=True, kw_only=True)
class FittedModel(ABC):
    """Enough to predict, test and summarise. A subclass supplies the summaries that cost a pass over the rows."""

    design: Design
    solution: Solution
    statistics: FitStatistics
    response: ResponseSummary
    nobs: int
    dropped_count: int
    missing_counts: Mapping[str, int]  # the rows in which each column is missing
    uses_firth: bool = False
    robust_covariance: Covariance | None = None

    @property
    @abstractmethod
    def loglik(self) -> float: ...

    @property
    @abstractmethod
    def null_deviance(self) -> float:
        """As in R: of the model with the offset and any intercept, and with the estimated shape parameter."""

    @property
    @abstractmethod
    def nesting(self) -> Nesting:
        """The factors that are nested in others, and the levels that occur together."""

    @abstractmethod
    def get_column_summary(self, name: str) -> ColumnSummary:
        """The summary of a column over the fitted rows."""

    @property
    def family(self) -> Family:
        return self.solution.family

    @property
    def random_effects(self) -> RandomEffects | None:
        return self.solution.random_effects

    @property
    def matrix_layout(self) -> MatrixLayout:
        return self.solution.layout

    @property
    def parameter_layout(self) -> ParameterLayout:
        return self.solution.reparameterization.parameter_layout

    @property
    def auxiliary(self) -> Array:
        return self.solution.parameters[self.parameter_layout.auxiliary_slice]

    @cached_property
    def block_size(self) -> int:
        return choose_block_size(self.matrix_layout, self.family.temporary_array_count)

    @property
    def working_to_coefficients(self) -> Matrix:
        """The map from the working parameters to the reported coefficients."""
        return self.solution.coefficient_map.matrix

    @cached_property
    def labels(self) -> pd.Index:
        """The names of the coefficients, with their parts, or their outcomes, if each has its own."""
        labels = self.solution.coefficient_map.labels
        if len(self.family.parts) > 1:
            return pd.MultiIndex.from_arrays([self.matrix_layout.column_parts, labels], names=["part", "term"])
        if self.family.coefficient_outcomes is None:
            return pd.Index(labels, dtype=_LABEL_DTYPE)
        return pd.MultiIndex.from_tuples(labels, names=["outcome", "term"])

    @property
    def rank(self) -> int:
        """The number of coefficients that are not aliased, whether finite or not."""
        return self.parameter_layout.size - self.family.nuisance_count

    @property
    def effective_parameter_count(self) -> float:
        """The number of working parameters, of which a smooth counts its effective degrees of freedom."""
        smoothing = self.solution.smoothing
        return self.parameter_layout.size - (0 if smoothing is None else smoothing.removed_df)

    @property
    def estimated_parameter_count(self) -> float:
        """The number of parameters in the AIC."""
        variance_count = 0 if self.random_effects is None else self.random_effects.variance_parameter_count
        return self.effective_parameter_count + self.family.has_dispersion + variance_count

    @property
    def df_resid(self) -> float:
        if self.random_effects is not None:  # as in lme4
            return self.nobs - self.estimated_parameter_count
        return self.nobs - self.effective_parameter_count + self.family.conditions_on_shape

    @property
    def df(self) -> float:
        """The degrees of freedom of model-based tests, which are z tests unless the dispersion is estimated."""
        if self.random_effects is not None and not self.family.is_least_squares:
            return np.inf
        return self.df_resid if self.family.has_dispersion else np.inf

    @property
    def dispersion(self) -> float:
        if not self.family.has_dispersion:
            return 1.0
        if self.random_effects is not None:
            return self.random_effects.dispersion
        divisor = 1.0 if self.solution.smoothing is None else self.solution.smoothing.dispersion_divisor
        return self.statistics.pearson / (self.df_resid * divisor) if self.df_resid > 0 else np.nan

    @property
    def is_perfect_fit(self) -> bool:
        """Whether an estimated dispersion is no more than the rounding error of the response."""
        magnitude = max(abs(self.response.minimum), abs(self.response.maximum))
        return self.family.has_dispersion and self.statistics.mse <= (_RESPONSE_ROUNDING * magnitude) ** 2

    @property
    def supports_firth(self) -> bool:
        return self.family.supports_firth and self.random_effects is None and self.solution.smoothing is None

    @property
    def has_robust_errors(self) -> bool:
        return self.robust_covariance is not None

    @cached_property
    def covariance(self) -> Covariance:
        """The covariance of the working parameters."""
        if self.robust_covariance is not None:
            return self.robust_covariance
        if self.solution.marginal_fit is not None:
            return build_mixed_covariance(self.solution.marginal_fit)
        unscaled = self.statistics.unscaled_covariance
        return Covariance(unscaled * self.dispersion if self.family.has_dispersion else unscaled, self.df)

    @cached_property
    def standard_errors(self) -> Array:
        variances = self.covariance.compute_variance(self.working_to_coefficients)
        return np.where(np.isfinite(self.solution.estimates), np.sqrt(variances), np.nan)

    @cached_property
    def coefficient_df(self) -> float | Array:
        """The degrees of freedom of the coefficients' tests: an array only if they can differ."""
        return self.covariance.compute_table_df(self.working_to_coefficients)

    def compute_coefficient_covariance(self) -> Array:
        is_known = ~np.isnan(self.standard_errors)
        covariance = compute_sandwich(self.working_to_coefficients, self.covariance.matrix)
        return np.where(np.outer(is_known, is_known), covariance, np.nan)
