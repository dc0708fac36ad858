"""Builds a Design from the training data, in one pass unless a stateful transform needs its own."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from glmkit._data.rows import PartitionedRows, RowSource
from glmkit._data.summaries import ColumnSummary, ResponseSummary
from glmkit._data.tables import AnyTable, Table
from glmkit._formula.contrasts import PredictorInfo, build_coefficient_limit_error, build_subterms
from glmkit._formula.design import Design
from glmkit._formula.design_levels import resolve_outcomes, resolve_predictor_levels
from glmkit._formula.design_smooths import FrameSource, fit_smooths
from glmkit._formula.design_survey import Survey, survey_frame, survey_partitions
from glmkit._formula.formula import Formula
from glmkit._formula.grouping import Grouping, sort_group_levels
from glmkit._formula.model_frame import ModelSpecification, build_model_frame
from glmkit._formula.random_design import RandomDesign
from glmkit._formula.size_limits import validate_model_size
from glmkit._formula.term_algebra import MAX_COEFFICIENT_COUNT
from glmkit._messages import build_missing_error, describe_missing_values, format_values
from glmkit.exceptions import DataError, FormulaError


@dataclass(frozen=True)
class TrainingData:
    """A Design, the training rows that it encodes, and their totals."""

    design: Design
    rows: RowSource
    response: ResponseSummary
    outcome_totals: tuple[float, ...]  # the total weight of each level of a categorical response
    nobs: int
    dropped_count: int
    missing_counts: dict[str, int]
    sample_table: Table  # the table itself, or a sample of a partitioned one
    summaries: dict[str, ColumnSummary] | None  # of each variable of a partitioned table
    source_table: AnyTable | None = None  # the caller's data, without the arrays that were attached as columns


def build_design(specification: ModelSpecification, table: AnyTable, allow_missing: bool) -> TrainingData:
    rows: RowSource
    if isinstance(table, Table):
        validate_model_size(specification, table)
        frame = build_model_frame(specification, table, fit_transforms=True)
        survey = survey_frame(specification, table, frame)
        design = _create_design(specification, frame, survey, allow_missing)
        rows, sample_table = design.encode_frame(frame), table
    else:
        survey = survey_partitions(specification, table)
        design = _create_design(specification, table, survey, allow_missing)
        sample_table = Table(pd.concat(survey.samples, ignore_index=True), partition_index=table.partition_count)
        encode = design.encode_training_rows
        rows = PartitionedRows(table, specification.columns, encode, survey.used_count, encode(sample_table))
    response, outcome_totals = _summarize_response(design, survey)
    return TrainingData(
        design=design,
        rows=rows,
        response=response,
        outcome_totals=outcome_totals,
        nobs=survey.nobs,
        dropped_count=survey.dropped_count,
        missing_counts=survey.missing_counts,
        sample_table=sample_table,
        summaries=survey.column_summaries,
    )


def _create_design(
    specification: ModelSpecification, source: FrameSource, survey: Survey, allow_missing: bool
) -> Design:
    _validate_rows(survey, allow_missing)
    assert survey.schema is not None and survey.cluster_counts is not None
    formula, response, kind = specification.formula, specification.response, specification.response_kind
    outcomes = None
    if survey.outcome_counts is not None:
        outcomes = resolve_outcomes(response, kind, survey.outcome_counts, survey.schema.response.factor_specification)
    predictors = []
    for index, (expression, (factor, column_count)) in enumerate(zip(formula.predictors, survey.schema.predictors)):
        if index in survey.level_counts:
            levels = resolve_predictor_levels(expression, survey.level_counts[index], factor)
            predictors.append(PredictorInfo(expression.name, levels, factor and factor.contrast))
        else:
            predictors.append(PredictorInfo(expression.name, column_count=column_count))
    predictors = fit_smooths(specification, source, survey, predictors)
    # The cut points of an ordinal model are its intercepts, so it always has the intercept term.
    terms = ((), *formula.terms) if formula.intercept or kind == "ordinal" else formula.terms
    subterms = build_subterms(terms, predictors)
    coefficient_count = sum(len(subterm.column_names) for subterm in subterms)
    if not coefficient_count and not formula.offsets and not formula.random_terms:
        raise FormulaError(f"{formula.text!r} has no terms and no intercept. For the intercept alone, write ~ 1.")
    if outcomes and kind == "nominal" and coefficient_count * (len(outcomes) - 1) > MAX_COEFFICIENT_COUNT:
        raise build_coefficient_limit_error(response.name, coefficient_count * (len(outcomes) - 1))
    cluster_levels = tuple(counts.values for counts in survey.cluster_counts)
    part_terms = {name: ((), *part.terms) if part.intercept else part.terms for name, part in formula.parts.items()}
    for name, own_terms in part_terms.items():
        subterms += tuple(replace(subterm, part=name) for subterm in build_subterms(own_terms, predictors))
        if (total_count := sum(len(subterm.column_names) for subterm in subterms)) > MAX_COEFFICIENT_COUNT:
            raise build_coefficient_limit_error(f"in {formula.parts[name].option}=", total_count)
    return Design(
        specification,
        tuple(predictors),
        terms,
        subterms,
        outcomes,
        survey.schema.dtypes,
        cluster_levels,
        part_terms,
        _build_random_designs(formula, predictors),
        _build_groupings(formula, survey),
    )


def _build_random_designs(formula: Formula, predictors: list[PredictorInfo]) -> tuple[RandomDesign, ...]:
    group_keys = list(formula.grouping_terms)
    designs = []
    for term in formula.random_terms:
        subterms = build_subterms(term.terms, predictors)
        column_names = tuple(name for subterm in subterms for name in subterm.column_names)
        designs.append(RandomDesign(term.name, group_keys.index(frozenset(term.group)), subterms, column_names))
    return tuple(designs)


def _build_groupings(formula: Formula, survey: Survey) -> tuple[Grouping, ...]:
    levels = [sort_group_levels(counts) for counts in survey.group_counts or ()]
    groupings = []
    for term in formula.grouping_terms.values():
        columns = dict.fromkeys(name for index in term.group for name in formula.group_expressions[index].columns)
        component_levels = tuple(levels[index] for index in term.group)
        combinations = survey.group_combinations.get(term.group)
        level_codes = () if combinations is None else combinations.compute_level_codes(component_levels)
        grouping = Grouping(term.group_name, tuple(columns), term.group, component_levels, level_codes)
        if grouping.level_count < 2:
            raise DataError(
                f"{term.name} has only one group, {format_values(grouping.levels.tolist())}, in the rows that are "
                "fitted, so the variance between groups cannot be estimated. Remove the term."
            )
        groupings.append(grouping)
    return tuple(groupings)


def _validate_rows(survey: Survey, allow_missing: bool) -> None:
    missing_description = describe_missing_values(survey.missing_counts)
    if missing_description and not allow_missing:
        raise build_missing_error(survey.missing_counts)
    if survey.used_count:
        return
    if not survey.table_length:
        raise DataError("The data have no rows. Check how they were read or filtered.")
    if survey.excluded_count == survey.table_length:
        raise DataError(f"subset is False in all {survey.table_length:,} rows. Check its condition.")
    cause = missing_description or "Every row has a weight, freq or number of trials of 0."
    raise DataError(f"No rows are left to fit. {cause} Correct the data, or remove that column from the model.")


def _summarize_response(design: Design, survey: Survey) -> tuple[ResponseSummary, tuple[float, ...]]:
    """Return the summary of the response, or of its codes if it is categorical, and the outcome totals."""
    if design.outcomes is None or survey.outcome_counts is None:
        assert survey.response is not None
        return survey.response, ()
    counts = survey.outcome_counts.to_dict()
    totals = tuple(counts.get(level, 0.0) for level in design.outcomes)
    observed_codes = np.flatnonzero(totals).tolist()
    weighted_sum = float(np.dot(totals, range(len(totals))))
    return ResponseSummary(observed_codes[0], observed_codes[-1], sum(totals), weighted_sum), totals
