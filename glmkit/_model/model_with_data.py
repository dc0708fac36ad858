"""A fitted model together with its training data, for the calls that read the rows again."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from glmkit._data.rows import EncodedRows
from glmkit._data.summaries import ColumnSummary, summarize_column
from glmkit._data.tables import AnyTable, Table
from glmkit._formula.design import Design
from glmkit._formula.design_builder import TrainingData
from glmkit._model.fitted_model import FittedModel
from glmkit._model.nesting import Nesting, find_nesting
from glmkit._model.null_model import NullSums, build_null_summation, compute_null_loss
from glmkit._model.options import FitOptions
from glmkit._optimize.problem import Problem
from glmkit.exceptions import FitError


@dataclass(frozen=True, kw_only=True)
class ModelWithData(FittedModel):
    table: AnyTable
    options: FitOptions
    training: TrainingData
    problem: Problem
    _column_summaries: dict[str, ColumnSummary] = field(default_factory=dict)

    @property
    def loglik(self) -> float:
        if self.random_effects is not None:
            return -self.solution.get_loss() / 2
        loss = max(self.statistics.loss, 0) if self.family.has_dispersion else self.statistics.loss
        with np.errstate(all="ignore"):
            return self.family.compute_loglik(loss, self._null_sums.loglik_constants)

    @cached_property
    def null_deviance(self) -> float:
        if self.random_effects is not None:  # it could have the random terms or not, so it is not defined
            return np.nan
        if self._has_constant_null_model:
            return max(self._null_sums.deviance, 0.0)
        saturated_loss = self.statistics.loss - self.statistics.deviance
        return compute_null_loss(self.build_fixed_shape_problem(), self.auxiliary, saturated_loss) - saturated_loss

    @property
    def _has_constant_null_model(self) -> bool:
        """Whether the null model's mean is the mean of the response, so that it needs no fit."""
        response, family = self.response, self.family
        is_interior = response.minimum < response.maximum and (response.weighted_sum > 0 or family.link.is_identity)
        return (
            () in self.design.terms and not self.design.formula.offsets and family.has_exact_null_model and is_interior
        )

    @cached_property
    def _null_sums(self) -> NullSums:
        summation = build_null_summation(self.problem, self.auxiliary)
        return self.statistics.null_sums or self.problem.with_subterms([]).reduce_blocks(summation)

    @cached_property
    def nesting(self) -> Nesting:
        return find_nesting(
            self.design, self.table, self.problem.rows, self.training.sample_table, self.get_column_summary
        )

    def build_fixed_shape_problem(self) -> Problem:
        """The problem with any shape parameter fixed at its estimate."""
        if not self.family.estimates_shape:
            return self.problem
        return replace(self.problem, fixed_shape=self.solution.parameters[self.parameter_layout.shape_slice].item())

    def get_column_summary(self, name: str) -> ColumnSummary:
        if name not in self._column_summaries:
            self._column_summaries[name] = (self.training.summaries or {}).get(name) or self._summarize_column(name)
        return self._column_summaries[name]

    def _summarize_column(self, name: str) -> ColumnSummary:
        rows = self.problem.rows
        if isinstance(self.table, Table) and isinstance(rows, EncodedRows):
            as_factor = name in self.design.formula.factor_variables
            return summarize_column(self.table, name, rows.index, rows.freq, as_factor)
        columns = (*self.design.specification.columns, name)
        return self.table.map_reduce(partial(_summarize_partition, self.design, name), columns)


def require_rows(model: FittedModel, operation: str) -> ModelWithData:
    if not isinstance(model, ModelWithData):
        raise build_missing_rows_error(operation)
    return model


def build_missing_rows_error(operation: str) -> FitError:
    return FitError(
        f"{operation} needs the fitted rows, and a loaded model has no rows of data. Fit the model again with gk.glm, "
        "or make this call before saving."
    )


def _summarize_partition(design: Design, name: str, table: Table) -> ColumnSummary:
    rows = design.encode_training_rows(table)
    return summarize_column(table, name, rows.index, rows.freq, False) if rows.row_count else ColumnSummary()
