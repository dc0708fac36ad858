"""A column mapped to an axis, to colors or to panels."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from typing import Literal, cast

import numpy as np
import pandas as pd

from glmkit._arrays import Array
from glmkit._data.columns import ColumnDtype, cast_column, convert_from_days, normalize_dtype, to_float_array
from glmkit._data.factors import FactorCodes
from glmkit._data.summaries import ColumnSummary
from glmkit._data.tables import Table, describe_unknown_column
from glmkit._formula.design import Design
from glmkit._inference.grid import get_levels, is_discrete, is_factor
from glmkit._messages import format_suggestion
from glmkit._model.fitted_model import FittedModel
from glmkit._model.model_with_data import ModelWithData
from glmkit._plotting.data.sampling import sample_training_rows
from glmkit._plotting.text import label_levels
from glmkit._reporting.labels import LabelMapping, Labels, format_level, resolve_labels
from glmkit.exceptions import DataError

type Dimensions = Mapping[str, Dimension]  # by role

_QUANTILE_SAMPLE_SIZE = 100_000


@dataclass(frozen=True)
class Dimension:
    """`kind` defines the coordinate of a data value.

    "continuous": the value itself. "factor" and "discrete": its index in `values`, or NaN if it is absent.
    "nearest": the index of the nearest of `values`. Dates and durations are stored as days, unless they are a factor.
    """

    name: str
    kind: Literal["continuous", "factor", "discrete", "nearest"]
    values: tuple[Hashable, ...]
    dtype: ColumnDtype
    is_log: bool = False  # whether a continuous dimension has a logarithmic axis

    @property
    def is_continuous(self) -> bool:
        return self.kind == "continuous"

    @property
    def is_ordered(self) -> bool:
        return self.kind != "factor" or self.dtype.kind in "iufMm" or getattr(self.dtype, "ordered", False)

    @property
    def limits(self) -> tuple[float, float]:
        """The range of a continuous dimension, whose values are sorted."""
        lower, upper = np.array([self.values[0], self.values[-1]], dtype=float)
        return lower, upper

    @property
    def timezone(self) -> tzinfo | None:
        return getattr(self.dtype, "tz", None)

    @property
    def levels(self) -> list[Hashable]:
        """`values` in the column's units."""
        is_stored_as_days = self.kind != "factor" and self.dtype.kind in "Mm"
        return list(convert_from_days(self.values, self.dtype) if is_stored_as_days else self.values)

    def format_levels(self, labels: Labels) -> list[str]:
        return label_levels(self.name, self.levels, labels)

    def to_axis_positions(self, coordinates: Array) -> Array:
        """Return numbers that are proportional to the distance along the axis."""
        return np.log(np.where(coordinates > 0, coordinates, np.nan)) if self.is_log else coordinates

    def from_axis_positions(self, positions: Array) -> Array:
        return np.exp(positions) if self.is_log else positions

    def build_grid(self, size: int) -> Array:
        """Return coordinates that are evenly spaced along the axis, or the index of each level."""
        if not self.is_continuous:
            return np.arange(len(self.values), dtype=float)
        lower, upper = self.limits
        return np.geomspace(lower, upper, size) if self.is_log else np.linspace(lower, upper, size)

    def encode_rows(self, table: Table, row_indices: Array) -> Array:
        return self.encode_column(table.get_column(self.name).iloc[row_indices])

    def encode_column(self, column: pd.Series) -> Array:
        """Return the coordinates of the values, as floats."""
        if self.kind == "factor":
            codes = FactorCodes.from_column(column).recode(self.values)
            return np.where(codes < 0, np.nan, codes.astype(float))
        numbers, values = to_float_array(column), np.array(self.values)
        if self.is_continuous:
            return numbers
        order = np.argsort(values)
        midpoints = (values[order][1:] + values[order][:-1]) / 2
        codes = order[np.searchsorted(midpoints, numbers)]
        is_matched = numbers == values[codes] if self.kind == "discrete" else ~np.isnan(numbers)
        return np.where(is_matched, codes, np.nan)

    def decode_coordinates(self, coordinates: Array) -> Array | pd.Index:
        return coordinates if self.is_continuous else pd.Index(self.values)[coordinates.astype(int)]


def has_predictor(model: FittedModel, name: str) -> bool:
    """Whether predictions depend on the column. A grouping column counts."""
    return name in model.design.formula.variables or name in model.design.formula.group_variables


def get_part_variables(design: Design, part: str | None) -> list[str]:
    """Return the variables of one part of the model, or of all parts, with those of smooths first."""
    formula = design.formula
    if part not in formula.parts:
        smoothed = [name for term in formula.smooth_terms for name in formula.predictors[term[0]].columns]
        return list(dict.fromkeys([*smoothed, *formula.variables]))
    expressions = [formula.predictors[index] for term in formula.parts[part].terms for index in term]
    return list(dict.fromkeys(name for e in (*expressions, *formula.parts[part].offsets) for name in e.columns))


def get_group_levels(model: FittedModel, name: str) -> pd.Index | None:
    """Return the levels of a column that only random terms use, or None for any other column."""
    formula = model.design.formula
    if name not in formula.group_variables:
        return None
    for grouping in model.design.groupings:
        for index, levels in zip(grouping.components, grouping.component_levels):
            if formula.group_expressions[index].is_column and formula.group_expressions[index].columns == (name,):
                return levels
    return None


def get_factor_levels(model: FittedModel, name: str) -> list[Hashable]:
    levels = get_group_levels(model, name)
    return get_levels(model, name) if levels is None else levels.tolist()


def has_column(model: FittedModel, name: str) -> bool:
    """Whether the model has training rows, and they have the column."""
    return isinstance(model, ModelWithData) and name in model.table


def has_factor_predictor(model: FittedModel, name: str) -> bool:
    return get_group_levels(model, name) is not None or (has_predictor(model, name) and is_factor(model, name))


def has_continuous_x(dimensions: Dimensions) -> bool:
    return "x" in dimensions and dimensions["x"].is_continuous


def get_column_names(dimensions: Dimensions) -> list[str]:
    return list(dict.fromkeys(dimension.name for dimension in dimensions.values()))


def resolve_plot_labels(
    labels: LabelMapping | None, models: Sequence[FittedModel], dimensions: Iterable[Dimension] = ()
) -> Labels:
    """Any column of the data is a valid key, so that one dict serves all the models of an analysis."""
    if not isinstance(labels, Mapping):
        return resolve_labels(labels, models)
    keys: dict[Hashable, str | tuple[str, ...]] = {
        name: name for model in models if isinstance(model, ModelWithData) for name in model.table.column_names
    }
    keys |= {name: name for model in models for name in model.design.formula.group_variables}
    for dimension in dimensions:
        keys[dimension.name] = dimension.name
        for level in () if dimension.is_continuous else dimension.levels:
            text = format_level(level)
            keys |= {form: text for form in (level, text)}
            keys |= {(dimension.name, form): (dimension.name, text) for form in (level, text)}
    own = {key: label for key, label in labels.items() if key in keys and isinstance(label, str)}
    others = resolve_labels({key: label for key, label in labels.items() if key not in own}, models)
    return Labels({**others.entries, **{keys[key]: label for key, label in own.items()}})


def select_axis_scale(dimension: Dimension, models: Sequence[FittedModel], is_log: bool | None) -> Dimension:
    """By default, the axis is logarithmic if every term that uses the column takes its logarithm."""
    name = dimension.name
    is_positive = dimension.is_continuous and dimension.dtype.kind in "iuf" and dimension.limits[0] > 0
    if is_log and not is_positive:
        raise DataError(f"logx=True needs positive numbers, and {name!r} has other values. Give a range with at=.")
    if is_log is None:
        uses = [term for model in models for term in model.design.formula.predictors if name in term.columns]
        is_log = is_positive and bool(uses) and all(name in term.logged_columns for term in uses)
    return replace(dimension, is_log=is_log)


def build_dimension(models: Sequence[FittedModel], name: str, role: str, requested: object = None) -> Dimension:
    """Build the dimension for the role "x", "surface", "hue", "col" or "row".

    Its values are `requested`, the column's entry in `at`, or else are derived from the data.
    """
    sources = _find_source_models(models, name)
    requested_values = None if requested is None else _validate_requested_values(name, requested)
    first = sources[0]
    if get_group_levels(first, name) is not None and all(has_factor_predictor(model, name) for model in sources):
        return Dimension(name, "factor", _select_levels(sources, name, requested_values), np.dtype(object))
    is_other_column = isinstance(first, ModelWithData) and name not in first.design.dtypes
    dtype = cast(ModelWithData, first).table.get_dtype(name) if is_other_column else first.design.dtypes[name]
    summaries = [model.get_column_summary(name) for model in sources]
    if not summaries[0].count:
        raise DataError(f"{name!r} is missing in every row that was fitted. Choose another {role}.")

    factor_sources = [model for model in sources if is_factor(model, name)]
    can_be_numeric_axis = role == "x" and dtype.kind in "iufMm" and len(factor_sources) < len(sources)
    if factor_sources and not can_be_numeric_axis:
        return Dimension(name, "factor", _select_levels(factor_sources, name, requested_values), dtype)

    numbers = None if requested_values is None else to_float_array(cast_column(requested_values, dtype))
    is_grouping = role not in ("x", "surface")
    if is_grouping or (role == "x" and all(is_discrete(model, name) for model in sources)):
        distinct = _get_distinct_numbers(summaries)
        if distinct is not None and (numbers is None or np.isin(numbers, distinct).all()):
            return Dimension(name, "discrete", tuple(distinct if numbers is None else numbers), dtype)
    if is_grouping:
        centers = _compute_tercile_centers(sources[0], name) if numbers is None else numbers
        return Dimension(name, "nearest", tuple(centers), dtype)
    if numbers is None:
        minimum = min(summary.minimum for summary in summaries)
        numbers = np.array([minimum, max(summary.maximum for summary in summaries)])
    return Dimension(name, "continuous", tuple(np.unique(numbers)), dtype)


def _find_source_models(models: Sequence[FittedModel], name: str) -> list[FittedModel]:
    """Return the models that have the predictor `name`, or else the first whose table has that column."""
    if sources := [model for model in models if has_predictor(model, name)]:
        return sources
    for model in models:
        if has_column(model, name):
            return [model]
    first = models[0]
    if isinstance(first, ModelWithData):
        raise DataError(f"The data have no column {name!r}. {describe_unknown_column(name, first.table.column_names)}")
    suggestion = format_suggestion(name, first.design.formula.variables, "predictors")
    raise DataError(f"{name!r} is not a predictor, and the model holds no rows of data. {suggestion}")


def _validate_requested_values(name: str, requested: object) -> pd.Series:
    values = normalize_dtype(pd.Series(to_value_list(requested), name=name))
    if values.empty or values.hasnans:
        raise DataError(f"at gives {name!r} no values, or a missing one. List the values to draw.")
    return values.drop_duplicates()


def to_value_list(requested: object) -> list[object]:
    """Convert an entry of `at`, a scalar or a collection, to a list."""
    return list(requested) if pd.api.types.is_list_like(requested) else [requested]  # type: ignore[call-overload]


def _select_levels(models: Sequence[FittedModel], name: str, requested: pd.Series | None) -> tuple[Hashable, ...]:
    levels = tuple(dict.fromkeys(level for model in models for level in get_factor_levels(model, name)))
    if requested is None:
        return levels
    factor = FactorCodes.from_column(requested)
    codes = factor.recode(levels)
    factor.validate_levels(name, codes, levels)
    return tuple(levels[code] for code in codes)


def _get_distinct_numbers(summaries: Sequence[ColumnSummary]) -> Array | None:
    """Return the sorted distinct values, or None if a summary has too many to count."""
    values = []
    for summary in summaries:
        if summary.level_counts is None:
            return None
        values.append(to_float_array(pd.Series(summary.level_counts.values)))
    return np.unique(np.concatenate(values))


def _compute_tercile_centers(model: FittedModel, name: str) -> Array:
    """Return the median of each third of a column, rounded to two significant digits of their range.

    Without rows, return the mean and its midpoints with the minimum and the maximum.
    """
    summary = model.get_column_summary(name)
    centers = (np.array([summary.minimum, summary.mean, summary.maximum]) + summary.mean) / 2
    if isinstance(model, ModelWithData):
        table, rows = sample_training_rows(model, [name], _QUANTILE_SAMPLE_SIZE, allow_cached=True)
        values = to_float_array(table.get_column(name))[rows.get_indices()]
        is_finite = np.isfinite(values)
        frequencies = rows.get_frequencies()[is_finite]
        centers = np.quantile(values[is_finite], [1 / 6, 1 / 2, 5 / 6], weights=frequencies, method="inverted_cdf")
    if not np.ptp(centers):
        centers = np.array([summary.minimum, centers[1], summary.maximum])
    decimals = 1 - int(np.floor(np.log10(np.ptp(centers) or 1)))
    return np.unique(centers.round(decimals))
