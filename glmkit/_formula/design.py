"""The Design: the terms, levels and dtypes that were fitted, with which any rows are encoded."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from glmkit._arrays import Array
from glmkit._data.columns import ColumnDtype, build_series_like, cast_column, to_float_array
from glmkit._data.factors import FactorCodes, Level
from glmkit._data.rows import EncodedRows
from glmkit._data.tables import Table, require_columns
from glmkit._formula.contrasts import PredictorInfo, Subterm
from glmkit._formula.evaluation import EvaluatedExpression, combine_masks, evaluate_expression
from glmkit._formula.formula import Formula
from glmkit._formula.grouping import Grouping, evaluate_new_group
from glmkit._formula.model_frame import (
    OFFSET_COLUMN,
    ModelFrame,
    ModelSpecification,
    build_model_frame,
    sum_offsets_by_part,
)
from glmkit._formula.random_design import RandomDesign
from glmkit.exceptions import DataError


@dataclass(frozen=True)
class Design:
    specification: ModelSpecification
    predictors: tuple[PredictorInfo, ...]
    terms: tuple[tuple[int, ...], ...]  # of the mean, with the intercept as the empty term
    subterms: tuple[Subterm, ...]  # of the mean, then of the part "zero", then of the part "dispersion"
    outcomes: tuple[Level, ...] | None  # the levels of a categorical response
    dtypes: dict[str, ColumnDtype]  # of the variables, as they were in training
    cluster_levels: tuple[pd.Index, ...]  # for each of specification.clusters, the labels of the fitted rows
    part_terms: dict[str, tuple[tuple[int, ...], ...]] = field(default_factory=dict)  # as `terms`, of the other parts
    random_designs: tuple[RandomDesign, ...] = ()
    groupings: tuple[Grouping, ...] = ()

    @property
    def formula(self) -> Formula:
        return self.specification.formula

    @cached_property
    def column_names(self) -> list[str]:
        return [name for subterm in self.subterms for name in subterm.column_names]

    def encode_training_rows(self, table: Table) -> EncodedRows:
        return self.encode_frame(
            build_model_frame(self.specification, self._cast_variables(table)), table.partition_index
        )

    def encode_frame(self, frame: ModelFrame, partition_index: int | None = None) -> EncodedRows:
        y = frame.y
        if frame.response.factor_codes is not None:
            y = frame.response.factor_codes.recode(self.outcomes or ())
        return EncodedRows(
            frame.table_length,
            self._encode_predictors(frame.predictors, partition_index),
            frame.offset,
            y,
            frame.weights,
            frame.trials,
            frame.freq,
            tuple(labels.recode(levels) for labels, levels in zip(frame.clusters, self.cluster_levels)),
            frame.used_index,
            frame.complete_index,
            partition_index,
            tuple(grouping.encode_groups(frame.groups) for grouping in self.groupings),
            frame.part_offsets,
        )

    def encode_new_rows(self, table: Table, strict: bool = True) -> EncodedRows:
        """Encode rows for prediction. Those with a missing value are excluded from `index`.

        Unless `strict`, so are those with an unknown level, or for which a term cannot be computed.
        A grouping column is optional, and excludes no row.
        """
        formula = self.formula
        if OFFSET_COLUMN in formula.variables and OFFSET_COLUMN not in table:
            raise DataError(
                "offset= was an array in the fit, so new rows have no offset. Pass it as predict(new, offset=values), "
                'or refit with an expression of columns, such as offset="log(exposure)".'
            )
        require_columns(table, formula.variables, "new data")
        expressions = (*formula.predictors, *formula.all_offsets)
        given_groups = (group for group in formula.group_expressions if all(name in table for name in group.columns))
        for expression in (*expressions, *given_groups):
            if not expression.is_row_independent:
                raise DataError(
                    f"{expression.name} cannot be computed for new rows, because its value in one row depends on "
                    "other rows. Compute it as a column before fitting, or use center(), scale() or poly()."
                )
        table = self._cast_variables(table, strict)
        values = self._evaluate_predictors(table)
        offsets = [evaluate_expression(expression, table) for expression in formula.all_offsets]
        arrays = self._encode_predictors(values, table.partition_index)
        unusable_masks = [value.missing for value in (*values, *offsets)]
        for expression, value, predictor, array in zip(expressions, values, self.predictors, arrays):
            if value.factor_codes is not None and predictor.levels is not None:
                codes = array[0]
                if strict:
                    name = expression.columns[0] if len(expression.columns) == 1 else expression.name
                    value.factor_codes.validate_levels(name, codes, predictor.levels)
                unusable_masks.append(codes < 0 if codes.min(initial=0) < 0 else None)
        for expression, value in zip(expressions, (*values, *offsets)):
            if strict:
                value.validate_finite(None, expression.is_column)
            unusable_masks.append(value.invalid)
        is_unusable = combine_masks(*unusable_masks)
        index = None if is_unusable is None else np.flatnonzero(~is_unusable)
        offset, part_offsets = sum_offsets_by_part(formula, offsets)
        factors = [evaluate_new_group(expression, table) for expression in formula.group_expressions]
        return EncodedRows(
            len(table),
            arrays,
            offset,
            index=index,
            partition_index=table.partition_index,
            groups=tuple(grouping.encode_groups(factors) for grouping in self.groupings),
            part_offsets=part_offsets,
        )

    def find_missing_predictors(self, table: Table) -> dict[int, Array]:
        """The mask of missing rows for each predictor that has some, by its index."""
        values = self._evaluate_predictors(self._cast_variables(table))
        return {index: value.missing for index, value in enumerate(values) if value.missing is not None}

    def _evaluate_predictors(self, table: Table) -> list[EvaluatedExpression]:
        return [
            evaluate_expression(expression, table, as_labels=predictor.levels is not None)
            for expression, predictor in zip(self.formula.predictors, self.predictors)
        ]

    def _encode_predictors(
        self, values: list[EvaluatedExpression], partition_index: int | None
    ) -> tuple[tuple[Array, ...], ...]:
        return tuple(
            _encode_predictor(value, predictor)
            if predictor.smooth is None
            else predictor.smooth.compute_columns(value.columns, use_threads=partition_index is None)
            for value, predictor in zip(values, self.predictors)
        )

    def _cast_variables(self, table: Table, strict: bool = False) -> Table:
        """Return the table with each variable cast to the kind that it had in training."""
        computed = {
            name for expression in self.formula.predictors if not expression.is_column for name in expression.columns
        }
        cast_columns = {}
        for name, dtype in self.dtypes.items():
            if name in self.formula.group_variables and name not in table:
                continue
            column = table.get_column(name)
            if isinstance(dtype, pd.CategoricalDtype) and name in computed and table.partition_index is None:
                # An expression may compare by the order of the categories, or use their codes.
                factor, categories = FactorCodes.from_column(column), dtype.categories.tolist()
                codes = factor.recode(categories)
                if strict:
                    factor.validate_levels(name, codes, categories)
                cast_columns[name] = build_series_like(column, pd.Categorical.from_codes(codes, dtype=dtype))
            elif column.dtype != dtype and not (name in self.formula.factor_variables and dtype.kind in "iufb"):
                cast_columns[name] = cast_column(column, dtype)
        return table.with_series(cast_columns) if cast_columns else table


def _encode_predictor(value: EvaluatedExpression, predictor: PredictorInfo) -> tuple[Array, ...]:
    """Return the level codes of a categorical predictor, or the columns of a numeric one."""
    if predictor.levels is not None:
        factor = value.factor_codes or FactorCodes.from_column(pd.Series(value.columns[0]))
        return (factor.recode(predictor.levels),)
    if value.factor_codes is not None:  # such as True and False, where the training data had 1 and 0
        level_values = to_float_array(pd.Series(value.factor_codes.values), value.name)
        return (np.append(level_values, np.nan)[value.factor_codes.codes],)
    return value.columns
