"""Grids of predictor values."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from math import prod

import numpy as np
import pandas as pd

from glmkit._data.columns import convert_from_days
from glmkit._data.snapshots import count_values
from glmkit._data.tables import Table
from glmkit._formula.expressions import Expression
from glmkit._messages import format_suggestion
from glmkit._model.fitted_model import FittedModel
from glmkit.exceptions import DataError

MAX_GRID_ROWS = 10_000_000
_R_ARGUMENTS = {"type": "scale", "newdata": "new"}

type Names = str | Sequence[str] | None
type GridValues = Mapping[str, object]  # for each variable, a scalar or a flat collection


def expand_grid(values: GridValues | None = None, /, **keyword_values: object) -> pd.DataFrame:
    """Build every combination of the values, with the last name varying fastest.

    Parameters
    ----------
    values : dict, optional
        A scalar or a flat list for each column name.
    **keyword_values
        More columns, in the same form.

    Returns
    -------
    DataFrame
        A row for each combination.

    Examples
    --------
    >>> gk.expand_grid(age=[20, 30], sex=["f", "m"])
       age sex
    0   20   f
    1   20   m
    2   30   f
    3   30   m
    """
    if values is not None and not isinstance(values, Mapping):
        raise DataError("expand_grid takes keywords or one dict, as in expand_grid(age=[20, 30]).")
    axes = {name: to_collection(name, column) for name, column in {**(values or {}), **keyword_values}.items()}
    row_count = validate_grid_size({name: count_values(column) for name, column in axes.items()})
    columns, stride = {}, row_count
    for name, column in axes.items():
        value_count = max(len(column), 1)
        stride //= value_count
        indices = np.arange(row_count) // max(stride, 1) % value_count
        columns[name] = pd.Series(column).iloc[indices].reset_index(drop=True)
    return pd.DataFrame(columns, index=pd.RangeIndex(row_count), copy=False)


def validate_grid_size(value_counts: Mapping[str, int]) -> int:
    """The number of combinations, or a DataError if it exceeds `MAX_GRID_ROWS`."""
    row_count = prod(value_counts.values())
    if row_count > MAX_GRID_ROWS:
        sizes = ", ".join(f"{name} has {count:,}" for name, count in value_counts.items() if count > 1)
        raise DataError(
            f"The grid would have {row_count:,} rows, and the limit is {MAX_GRID_ROWS:,}. Use fewer values: {sizes}."
        )
    return row_count


def to_collection(name: str, values: object) -> Collection[object]:
    """A scalar or an iterable as a one-dimensional collection. A range is not materialized."""
    if isinstance(values, np.ndarray) and values.ndim == 0:
        return [values[()]]
    if not isinstance(values, Iterable) or not pd.api.types.is_list_like(values):
        return [values]
    if isinstance(values, Mapping):
        raise DataError(f"The values of {name!r} are a dict. Give a flat list.")
    if getattr(values, "ndim", 1) != 1:
        raise DataError(f"The values of {name!r} have shape {getattr(values, 'shape', None)}. Give a flat list.")
    if isinstance(values, set | frozenset):
        return sorted(values)
    if isinstance(values, range) or (isinstance(values, Collection) and hasattr(values, "dtype")):
        return values
    items = list(values)
    if any(issubclass(item_type, list | dict | set) for item_type in set(map(type, items))):
        raise DataError(f"The values of {name!r} contain a list or dict. Give a flat list.")
    return items


def validate_predictors(model: FittedModel, names: Iterable[object]) -> None:
    formula = model.design.formula
    variables = dict.fromkeys((*formula.variables, *formula.group_variables))
    for name in names:
        if not isinstance(name, Hashable) or isinstance(name, tuple):
            raise DataError(
                f"Expected the name of one predictor, not the {type(name).__name__} {name!r}. "
                f"{format_suggestion('', variables, 'predictors')}"
            )
        if name not in variables:
            hint = f" For R's {name}=, write {_R_ARGUMENTS[str(name)]}=." if name in _R_ARGUMENTS else ""
            raise DataError(
                f"{name!r} is not a predictor in this model. {format_suggestion(name, variables, 'predictors')}{hint}"
            )


def validate_predictor(model: FittedModel, name: object) -> None:
    validate_predictors(model, [name])


def to_name_list(names: Names, argument: str = "The argument") -> list[str]:
    """One name or several as a list. `argument` is the parameter that an error message names."""
    if names is None:
        return []
    if isinstance(names, str):
        return [names]
    if isinstance(names, Iterable) and not isinstance(names, Mapping):
        name_list = list(names)
        if all(isinstance(name, str) for name in name_list):
            return name_list
    raise DataError(f"{argument} takes a column name or a list of column names, not {names!r}.")


def is_factor(model: FittedModel, name: str) -> bool:
    return model.get_column_summary(name).is_factor


def is_discrete(model: FittedModel, name: str) -> bool:
    """Whether a variable is a factor, or a number with only two values."""
    summary = model.get_column_summary(name)
    return summary.is_factor or (summary.level_counts is not None and len(summary.level_counts.values) <= 2)


def get_unit_exposures(model: FittedModel) -> dict[str, int]:
    """The value of each exposure that makes a mean a rate: 1 for n in offset(log(n)), and 0 in offset(log_n)."""
    formula = model.design.formula
    if not formula.all_offsets:
        return {}
    offset_variables = formula.offset_variables
    exposures = {}
    for offset in formula.all_offsets:
        for name in offset.columns:
            if name not in offset_variables:
                continue
            if name in offset.logged_columns:
                exposures[name] = 1
            elif model.family.link.is_log and _is_additive_in(model, offset, name):
                exposures.setdefault(name, 0)
    return exposures


def _is_additive_in(model: FittedModel, offset: Expression, name: str) -> bool:
    """Whether the offset adds or subtracts the variable unscaled, as it would a precomputed logarithm."""
    if offset.transforms or offset.constants or not offset.is_row_independent:
        return False
    if is_factor(model, name) or model.design.dtypes[name].kind in "Mm":
        return False
    summary = model.get_column_summary(name)
    probes = np.array([0, summary.minimum, summary.maximum + 1, summary.maximum + 2])
    others = {other: _get_central_value(model, other) for other in offset.columns if other != name}
    try:
        values = np.ravel(offset.evaluate(Table(expand_grid(others | {name: probes})))).astype(float)
    except DataError:  # the probes are outside the offset's domain
        return False
    return any(np.allclose(values - values[0], sign * probes) for sign in (1, -1))


def get_exposure_variables(model: FittedModel) -> set[str]:
    return set(get_unit_exposures(model))


def get_levels(model: FittedModel, name: str) -> list[Hashable]:
    """The values of a discrete variable, in the model's order."""
    design, summary = model.design, model.get_column_summary(name)
    assert summary.level_counts is not None
    levels = list(summary.level_counts.get_sorted_levels())
    if not summary.is_factor:
        return levels
    for expression, predictor in zip(design.formula.predictors, design.predictors):
        codes_variable = expression.columns == (name,) and (expression.is_column or expression.factor_columns)
        if codes_variable and predictor.levels is not None and set(predictor.levels) == set(levels):
            return list(predictor.levels)
    return levels


def _restore_time_dtype(model: FittedModel, name: str, values: Collection[object]) -> Collection[object]:
    """Summaries hold dates and durations as days."""
    dtype = model.design.dtypes.get(name)
    is_time = dtype is not None and dtype.kind in "Mm" and not is_factor(model, name)
    return convert_from_days(values, dtype) if is_time else values


def build_value_range(model: FittedModel, name: str, point_count: int = 100) -> Collection[object]:
    """The levels of a discrete variable, or evenly spaced values from its minimum to its maximum."""
    if not is_discrete(model, name):
        summary = model.get_column_summary(name)
        return _restore_time_dtype(model, name, np.linspace(summary.minimum, summary.maximum, point_count))
    levels = get_levels(model, name)
    if isinstance(dtype := model.design.dtypes.get(name), pd.CategoricalDtype):
        return pd.Categorical(levels, levels, dtype.ordered)
    return _restore_time_dtype(model, name, levels)


def _get_central_value(model: FittedModel, name: str) -> object:
    """The mode of a discrete variable, or else the mean."""
    summary = model.get_column_summary(name)
    value: object = summary.mean
    if summary.level_counts is not None and is_discrete(model, name):
        value = max(get_levels(model, name), key=summary.level_counts.to_dict().__getitem__)
    return next(iter(_restore_time_dtype(model, name, [value])))


def get_typical_values(model: FittedModel, names: Iterable[str]) -> dict[str, object]:
    """The value at which each variable is held: its mean, its mode, or unit exposure."""
    exposures = get_unit_exposures(model)
    return {name: exposures[name] if name in exposures else _get_central_value(model, name) for name in names}


def get_typical_value(model: FittedModel, name: str) -> object:
    return get_typical_values(model, [name])[name]


def build_grid(model: FittedModel, names: Sequence[str], values: GridValues, point_count: int = 100) -> pd.DataFrame:
    """`names` span their ranges, `values` are as given, and the other predictors are held at typical values.

    A grouping column is included only if it is named.
    """
    validate_predictors(model, (*names, *values))
    axes = {name: values[name] if name in values else build_value_range(model, name, point_count) for name in names}
    axes |= values
    held_names = [name for name in model.design.formula.variables if name not in axes]
    return expand_grid(axes | get_typical_values(model, held_names))


def merge_grid_values(at: GridValues | None, values: GridValues) -> dict[str, object]:
    if at is not None and not isinstance(at, Mapping):
        raise DataError(f"at takes a dict, as in at={{'age': [20, 30]}}, not {at!r}.")
    for name, given in (at or {}).items():
        if isinstance(given, range) and count_values(given) > MAX_GRID_ROWS:
            raise DataError(
                f"at gives {name!r} {count_values(given):,} values, and the limit is {MAX_GRID_ROWS:,}. Use fewer."
            )
    return {**(at or {}), **values}
