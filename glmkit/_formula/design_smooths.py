"""Fits the basis of each smooth term to the rows in use: one pass for the knots, and one for the constraint."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from glmkit._arrays import Array
from glmkit._data.tables import AnyTable, Table
from glmkit._formula.contrasts import PredictorInfo
from glmkit._formula.design_survey import Survey
from glmkit._formula.formula import Formula
from glmkit._formula.model_frame import ModelFrame, ModelSpecification, build_model_frame
from glmkit._formula.smooths.bases import Basis
from glmkit._formula.smooths.knots import MAX_KNOT_COUNT, thin_points
from glmkit._formula.smooths.options import SmoothOptions
from glmkit._formula.smooths.smooth import build_smooth, build_spline, find_distinct_points, sum_basis_columns
from glmkit.exceptions import DataError, FormulaError

MAX_SMOOTH_COLUMN_COUNT = 2000  # of all smooths together
_MAX_GATHERED_POINTS = 2_000_000  # the distinct values of a variable that all partitions together return

type FrameSource = ModelFrame | AnyTable  # the rows in memory, or a partitioned table


def fit_smooths(
    specification: ModelSpecification, source: FrameSource, survey: Survey, predictors: list[PredictorInfo]
) -> list[PredictorInfo]:
    """`predictors`, in which each smooth has its basis."""
    formula = specification.formula
    if not formula.smooth_terms:
        return predictors
    options = {index: call.options for index, predictor in enumerate(formula.predictors) if (call := predictor.smooth)}
    _validate_by_variables(formula, predictors, options)
    max_count = None
    if not isinstance(source, ModelFrame):
        max_count = max(_MAX_GATHERED_POINTS // source.partition_count, MAX_KNOT_COUNT)
    gathered = _reduce_frames(specification, source, partial(_gather_points, options, max_count))
    splines, point_counts = {}, {}
    for index, own_options in options.items():
        point_sets = [parts[0] if len(parts) == 1 else np.unique(np.concatenate(parts)) for parts in gathered[index]]
        point_counts[index] = [len(points) for points in point_sets]
        try:
            splines[index] = build_spline(own_options, point_sets)
        except DataError as error:
            raise DataError(f"In {predictors[index].name}: {error}.") from None

    # A smooth that multiplies a number is not centred, because the intercept cannot absorb its mean.
    centered = [term[0] for term in formula.smooth_terms if len(term) == 1 or predictors[term[1]].levels is not None]
    bases = {index: splines[index].basis for index in centered}
    sums = _reduce_frames(specification, source, partial(_sum_columns, bases, isinstance(source, ModelFrame)))
    predictors = list(predictors)
    for index, *by_indices in formula.smooth_terms:
        is_limited = all(count <= size for count, size in zip(point_counts[index], options[index].sizes))
        smooth = build_smooth(splines[index], sums.get(index), is_limited)
        by_counts = survey.level_counts.get(by_indices[0]) if by_indices else None
        predictors[index] = replace(
            predictors[index],
            column_count=smooth.basis.column_count,
            smooth=smooth,
            omits_reference_level=by_counts is not None and by_counts.ordered,
        )
    return predictors


def _validate_by_variables(
    formula: Formula, predictors: list[PredictorInfo], options: dict[int, SmoothOptions]
) -> None:
    column_count = 0
    for index, *by_indices in formula.smooth_terms:
        by = predictors[by_indices[0]] if by_indices else PredictorInfo("")
        if by.levels is None and by.column_count != 1:
            raise FormulaError(f"In {predictors[index].name}: by must be a factor or one numeric column.")
        column_count += int(np.prod(options[index].sizes)) * (1 if by.levels is None else len(by.levels))
        if column_count > MAX_SMOOTH_COLUMN_COUNT:
            raise DataError(
                f"With {predictors[index].name}, the smooths have {column_count:,} basis functions, and the limit is "
                f"{MAX_SMOOTH_COLUMN_COUNT:,}. Lower k, or replace a by= that has many levels with a random slope."
            )


def _reduce_frames[T](specification: ModelSpecification, source: FrameSource, function: Callable[[ModelFrame], T]) -> T:
    if isinstance(source, ModelFrame):
        return function(source)
    return source.map_reduce(partial(_apply_to_partition, specification, function), specification.columns)


def _apply_to_partition[T](specification: ModelSpecification, function: Callable[[ModelFrame], T], table: Table) -> T:
    """The result is None for an empty partition, which `merge_results` skips."""
    return function(build_model_frame(specification, table)) if len(table) else None  # type: ignore[return-value]


def _select_used_rows(frame: ModelFrame, values: Array) -> Array:
    return np.asarray(values if frame.used_index is None else values[frame.used_index], dtype=float)


def _get_coordinates(frame: ModelFrame, index: int) -> list[Array]:
    return [_select_used_rows(frame, column) for column in frame.predictors[index].columns]


def _gather_points(
    options: dict[int, SmoothOptions], max_count: int | None, frame: ModelFrame
) -> dict[int, tuple[list[Array], ...]]:
    return {
        index: tuple(
            [thin_points(points, max_count or len(points))]
            for points in find_distinct_points(own_options, _get_coordinates(frame, index))
        )
        for index, own_options in options.items()
    }


def _sum_columns(bases: dict[int, Basis], use_threads: bool, frame: ModelFrame) -> dict[int, Array]:
    freq = _select_used_rows(frame, np.ones(frame.table_length) if frame.freq is None else frame.freq)
    return {
        index: sum_basis_columns(basis, _get_coordinates(frame, index), freq, use_threads)
        for index, basis in bases.items()
    }
