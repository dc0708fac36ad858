"""The weights of `weights="proportional"`: the frequencies of the levels that a reference grid averages over."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from glmkit._arrays import Array
from glmkit._data.factors import FactorCodes
from glmkit._data.rows import EncodedRows
from glmkit._data.tables import Table
from glmkit._families.base import Family
from glmkit._inference.grid import get_levels, get_unit_exposures, is_discrete
from glmkit._inference.reference_grid import ReferenceGrid, get_term_variables
from glmkit._inference.row_results import reduce_training_rows
from glmkit._model.model_with_data import ModelWithData
from glmkit._model.nesting import NameGroup
from glmkit.exceptions import DataError


@dataclass(frozen=True)
class _Totals:
    """The total weight of each combination of codes. Those of two partitions are merged with +."""

    series: pd.Series

    def __add__(self, other: _Totals) -> _Totals:
        return _Totals(self.series.add(other.series, fill_value=0))


def count_observations(family: Family, rows: EncodedRows) -> Array:
    """The observations in each row. Trials and case counts are observations; other prior weights are precisions."""
    counts = rows.get_frequencies()
    if rows.weights is not None and family.weights_count_observations:
        return counts * rows.weights[rows.get_indices()]
    return counts


def weight_by_frequency(model: ModelWithData, grid: ReferenceGrid, at_names: Collection[str]) -> ReferenceGrid:
    """The grid with the joint frequencies of each term's crossed factors, and of a nested factor within its parents.

    Only the rows whose levels are all in the grid are counted.
    """
    values = _get_counted_values(model, grid)
    nesting, weight_groups = grid.nesting, {}
    for term, names in get_term_variables(model, grid).items():
        crossed = tuple(name for name in names if name in values and name not in nesting.combinations)
        nested = [(*nesting.get_parents(name), name) for name in names if name in nesting.combinations]
        weight_groups[term] = [group for group in (crossed, *nested) if group]
    groups = list(dict.fromkeys(group for own_groups in weight_groups.values() for group in own_groups))
    if not groups:
        return grid
    used_names = {*at_names, *(name for group in groups for name in group)}
    values = {name: levels for name, levels in values.items() if name in used_names}
    totals = reduce_training_rows(model, partial(_sum_weights, model.family, values, groups))
    shares = {}
    for group in groups:
        series = totals[group].series
        if not len(series):
            raise DataError(
                'weights="proportional" has no rows to count, because none has the levels in at=. '
                'Choose levels that occur together, or use weights="equal".'
            )
        is_nested = group[-1] in nesting.combinations
        shares[group] = series / (series.groupby(list(group[:-1])).transform("sum") if is_nested else series.sum())
    return replace(grid, shares={term: [shares[group] for group in own] for term, own in weight_groups.items()})


def _get_counted_values(model: ModelWithData, grid: ReferenceGrid) -> dict[str, list[object]]:
    """The values in the grid of each discrete variable. One that `at` sets between its levels is a covariate.

    Their positions are the codes that index `ReferenceGrid.shares`.
    """
    exposures, values = get_unit_exposures(model), {}
    for name, column in (*grid.cells.items(), *grid.averaged_values.items()):
        if name in exposures or not is_discrete(model, name):
            continue
        if name in grid.cells and name in grid.nesting.levels:
            levels = grid.nesting.levels[name]
            is_used = np.isin(np.arange(len(levels)), grid.nesting.encode_levels(name, column))
            values[name] = [level if used else object() for level, used in zip(levels, is_used)]
        elif (FactorCodes.from_column(column).recode(get_levels(model, name)) >= 0).all():
            values[name] = column.tolist()
    return values


def _sum_weights(
    family: Family, values: Mapping[str, list[object]], groups: list[NameGroup], table: Table, rows: EncodedRows
) -> dict[NameGroup, _Totals]:
    index = rows.get_indices()
    codes = {
        name: FactorCodes.from_column(table.get_raw_column(name)).recode(levels)[index]
        for name, levels in values.items()
    }
    is_counted = np.all([own_codes >= 0 for own_codes in codes.values()], axis=0)
    series = pd.Series(count_observations(family, rows)[is_counted], dtype=float)
    return {
        group: _Totals(series.groupby([pd.Series(codes[name][is_counted], name=name) for name in group]).sum())
        for group in groups
    }
