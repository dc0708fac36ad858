"""A model that was read from a file, which stores the summaries that a fit computes from its rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from glmkit._arrays import Array
from glmkit._data.summaries import ColumnSummary
from glmkit._model.covariance import Covariance
from glmkit._model.fitted_model import FittedModel
from glmkit._model.model_with_data import build_missing_rows_error
from glmkit._model.nesting import Nesting

COMPONENT_LEVEL = 0.95  # the confidence level of `component_limits`


@dataclass(frozen=True, kw_only=True)
class LoadedModel(FittedModel):
    stored_covariance: Covariance | None  # None if it is the inverse information times the dispersion
    stored_loglik: float
    stored_null_deviance: float
    stored_nesting: Nesting | None  # None if a column's summary was omitted
    column_summaries: Mapping[str, ColumnSummary]
    explained_variation: Mapping[str, float]  # the pseudo R², or a mixed model's ICC and R², by their names in `stats`
    component_limits: Array | None  # variance components × 2; None if they were too slow to profile
    inverse_gram: Array | None  # of a linear mixed model's working columns, for its sequential contrasts
    file_content: bytes = field(repr=False)  # which saving again writes unchanged

    @property
    def loglik(self) -> float:
        return self.stored_loglik

    @property
    def null_deviance(self) -> float:
        return self.stored_null_deviance

    @property
    def nesting(self) -> Nesting:
        if self.stored_nesting is None:
            raise build_missing_rows_error("A grid over labels that nearly identify rows")
        return self.stored_nesting

    @cached_property
    def covariance(self) -> Covariance:
        return self.stored_covariance or super().covariance

    def get_column_summary(self, name: str) -> ColumnSummary:
        if name not in self.column_summaries:
            raise build_missing_rows_error(f"The summary of the column {name!r}")
        return self.column_summaries[name]
