"""The survey: the counts, levels and summaries of the training data from which a Design is built."""

from dataclasses import dataclass, field, replace
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np
import pandas as pd

from glmkit._data.blocks import reduce_blocks
from glmkit._data.columns import ColumnDtype
from glmkit._data.factors import LevelCounts
from glmkit._data.reduction import merge_results
from glmkit._data.rows import sample_stratified_indices
from glmkit._data.summaries import ColumnSummary, ResponseSummary, count_non_integers, summarize_column
from glmkit._data.tables import AnyTable, Table
from glmkit._formula.call_sites import PartitionPoints, TransformNotFitted
from glmkit._formula.design_levels import validate_level_count
from glmkit._formula.grouping import GroupCombinations
from glmkit._formula.model_frame import ModelFrame, ModelSpecification, build_model_frame
from glmkit._formula.operands import FactorSpecification
from glmkit.exceptions import GlmkitError

_SAMPLE_ROW_COUNT = 200_000  # of a partitioned table, kept in memory
_BLOCK_SIZE = 1 << 16


class ValueSchema(NamedTuple):
    """The form of one evaluated expression."""

    factor_specification: FactorSpecification | None
    column_count: int


@dataclass(frozen=True)
class FrameSchema:
    """What all partitions have in common, so that the sum of two is the first."""

    response: ValueSchema
    predictors: tuple[ValueSchema, ...]
    dtypes: dict[str, ColumnDtype]

    def __add__(self, other: FrameSchema) -> FrameSchema:
        return self


@dataclass(frozen=True)
class Survey:
    """The survey of one table. Those of partitions are summed with +."""

    table_length: int = 0
    excluded_count: int = 0  # rows outside the subset
    used_count: int = 0
    nobs: int = 0
    dropped_count: int = 0
    missing_counts: dict[str, int] = field(default_factory=dict)
    # These are empty if no row is used.
    schema: FrameSchema | None = None
    level_counts: dict[int, LevelCounts] = field(default_factory=dict)  # by the index of a categorical predictor
    cluster_counts: tuple[LevelCounts, ...] | None = None
    group_counts: tuple[LevelCounts, ...] | None = None  # for each group expression
    group_combinations: dict[tuple[int, ...], GroupCombinations] = field(default_factory=dict)  # by RandomTerm.group
    response: ResponseSummary | None = None  # of a numeric response
    outcome_counts: LevelCounts | None = None  # of a categorical response
    # Only partitions have these.
    column_summaries: dict[str, ColumnSummary] | None = None
    samples: list[pd.DataFrame] = field(default_factory=list)
    transform_points: PartitionPoints = field(default_factory=dict)

    def __add__(self, other: Survey) -> Survey:
        return Survey(**merge_results(vars(self), vars(other)))


def survey_frame(specification: ModelSpecification, table: Table, frame: ModelFrame) -> Survey:
    used_index, freq = frame.used_index, frame.freq
    used_count = frame.table_length if used_index is None else len(used_index)
    survey = Survey(
        table_length=frame.table_length,
        excluded_count=0 if frame.is_excluded is None else int(frame.is_excluded.sum()),
        used_count=used_count,
        nobs=used_count if freq is None else int(freq.sum() if used_index is None else freq[used_index].sum()),
        dropped_count=_count_dropped_observations(frame),
        missing_counts=frame.missing_counts,
    )
    if not used_count:
        return survey
    response_schema, *predictor_schemas = (
        ValueSchema(value.factor_specification, len(value.columns)) for value in (frame.response, *frame.predictors)
    )
    formula = specification.formula
    dtypes = {name: table.get_column(name).dtype for name in (*formula.variables, *formula.group_variables)}
    survey = replace(
        survey,
        schema=FrameSchema(response_schema, tuple(predictor_schemas), dtypes),
        level_counts={
            index: value.factor_codes.count_levels(used_index)
            for index, value in enumerate(frame.predictors)
            if value.factor_codes
        },
        cluster_counts=tuple(codes.count_levels(used_index) for codes in frame.clusters),
        group_counts=tuple(codes.count_levels(used_index) for codes in frame.groups),
        group_combinations={
            term.group: GroupCombinations.from_factors([frame.groups[index] for index in term.group], used_index)
            for term in formula.grouping_terms.values()
            if len(term.group) > 1
        },
    )
    if frame.response.factor_codes is None:
        summary = reduce_blocks(partial(_summarize_response, frame), used_count, _BLOCK_SIZE, False)
        return replace(survey, response=summary)
    weights = freq if frame.weights is None else frame.weights * (1 if freq is None else freq)
    return replace(survey, outcome_counts=frame.response.factor_codes.count_levels(used_index, weights))


def _count_dropped_observations(frame: ModelFrame) -> int:
    if frame.is_dropped is None:
        return 0
    return int(
        frame.is_dropped.sum() if frame.freq is None else np.nan_to_num(frame.freq[frame.is_dropped], nan=1).sum()
    )


def _summarize_response(frame: ModelFrame, row_slice: slice) -> ResponseSummary:
    assert frame.y is not None
    index = row_slice if frame.used_index is None else frame.used_index[row_slice]
    y = frame.y[index]
    weights = prior_weights = None if frame.weights is None else frame.weights[index]
    if frame.freq is not None:
        weights = frame.freq[index] * (1 if prior_weights is None else prior_weights)
    if frame.trials is not None:
        trials = frame.trials[index]
        non_integer_count = weighted_non_integer_count = count_non_integers(y * trials) + count_non_integers(trials)
    else:
        non_integer_count = weighted_non_integer_count = count_non_integers(y)
        if non_integer_count and prior_weights is not None:
            weighted_non_integer_count = count_non_integers(y * prior_weights)
    return ResponseSummary(
        minimum=float(y.min()),
        maximum=float(y.max()),
        weight_sum=len(y) if weights is None else float(weights.sum()),
        weighted_sum=float(y.sum(dtype=float) if weights is None else y @ weights),
        non_integer_count=non_integer_count,
        weighted_non_integer_count=weighted_non_integer_count,
    )


def survey_partitions(specification: ModelSpecification, table: AnyTable) -> Survey:
    """Fit the stateful transforms, with one pass for each level of nesting, and then survey the table."""
    expressions = (*specification.formula.expressions, *specification.subset_expressions)
    survey_partition = partial(_survey_partition, specification, ceil(_SAMPLE_ROW_COUNT / table.partition_count))
    while (survey := table.map_reduce(survey_partition, specification.columns)).transform_points:
        for (name, site), (transforms, points, weights) in survey.transform_points.items():
            try:
                for expression in expressions:
                    if expression.name == name:
                        expression.fit_transform_state(
                            site, transforms[0], np.concatenate(points), np.concatenate(weights)
                        )
            except GlmkitError as error:
                raise type(error)(f"In {name}: {error}.") from None
    return survey


def _survey_partition(specification: ModelSpecification, sample_size: int, table: Table) -> Survey:
    if not len(table):
        return Survey()
    points: PartitionPoints = {}
    try:
        frame = build_model_frame(specification, table, fit_transforms=True, points=points)
    except TransformNotFitted:
        return Survey(transform_points=points)
    formula, survey = specification.formula, survey_frame(specification, table, frame)
    for index, level_counts in survey.level_counts.items():
        validate_level_count(formula.predictors[index], level_counts, frame.predictors[index].factor_specification)
    if not survey.used_count:
        return survey
    factor_variables = formula.factor_variables
    summaries = {
        name: summarize_column(table, name, frame.used_index, frame.freq, name in factor_variables)
        for name in (*formula.variables, *formula.group_variables)
    }
    sample_index = sample_stratified_indices(frame.used_index, survey.used_count, sample_size)
    return replace(
        survey, column_summaries=summaries, samples=[table.to_frame(specification.columns).iloc[sample_index]]
    )
