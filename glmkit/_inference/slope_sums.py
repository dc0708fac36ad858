"""Sums the rows' means and their gradients, with one predictor set to each of several values."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from glmkit._arrays import Array
from glmkit._data.columns import build_series_like, to_float_array
from glmkit._data.rows import EncodedRows
from glmkit._data.tables import Table
from glmkit._data.text_normalization import normalize_text
from glmkit._families.base import Family
from glmkit._formula.design import Design
from glmkit._inference.finite_differences import compute_separation_jumps, compute_steps, validate_continuity
from glmkit._inference.level_frequencies import count_observations
from glmkit._inference.level_shifts import find_level_shifts, is_additive, sum_shifted_levels
from glmkit._inference.mean_totals import MeanSummation, MeanTotals

type GroupKey = tuple[Hashable, ...]

_MIN_SHIFTED_LEVELS = 4  # with fewer, finding the shifts costs more than encoding each level


class SlopeVariable(NamedTuple):
    name: str
    levels: list[Hashable] | None  # None for a derivative, whose two settings are a step below and a step above
    value_range: float


class GroupTotals(NamedTuple):
    weight: float
    totals: tuple[MeanTotals, ...]  # for each variable, with a row for each setting and output


@dataclass(frozen=True)
class SlopeSummation:
    """What a partition needs to sum its rows. It holds no data."""

    means: MeanSummation
    family: Family  # of the whole model
    design: Design
    variables: Sequence[SlopeVariable]
    by_names: list[str]

    def sum_groups(self, table: Table, rows: EncodedRows) -> dict[GroupKey, GroupTotals]:
        formula = self.design.formula
        if rows.index is not None:
            table = table.take_rows(rows.index, {*formula.variables, *formula.group_variables, *self.by_names})
        weights = count_observations(self.family, rows)
        group_rows = _find_group_rows(table, self.by_names)
        group_indices = list(group_rows.values())
        totals = [
            self._sum_steps(variable, table, rows, weights, group_indices)
            if variable.levels is None
            else self._sum_levels(variable.name, variable.levels, table, weights, group_indices)
            for variable in self.variables
        ]
        return {
            key: GroupTotals(weights.sum() if indices is None else weights[indices].sum(), own_totals)
            for (key, indices), own_totals in zip(group_rows.items(), zip(*totals))
        }

    def _encode_setting(self, name: str, table: Table, values: Array | pd.Categorical, weights: Array) -> EncodedRows:
        """The table's rows with the variable `name` replaced by `values`."""
        column = build_series_like(table.get_raw_column(name), values)
        rows = self.design.encode_new_rows(table.with_series({name: column}))
        return replace(rows, weights=weights)

    def _sum_steps(
        self, variable: SlopeVariable, table: Table, rows: EncodedRows, weights: Array, groups: list[Array | None]
    ) -> list[MeanTotals]:
        """The totals a step below and above, weighted so that their difference is a sum of derivatives."""
        x = to_float_array(table.get_column(variable.name))
        steps = compute_steps(np.abs(x), variable.value_range)
        weights = weights / ((x + steps) - (x - steps))
        below, above = (self._encode_setting(variable.name, table, own, weights) for own in (x - steps, x + steps))
        validate_continuity(self.design, variable.name, rows, below, above)
        totals = [
            MeanTotals.concatenate([self.means.sum_rows(setting.select_rows(indices)) for setting in (below, above)])
            for indices in groups
        ]
        if self.means.evaluator.solution.separation is not None:
            jumps = compute_separation_jumps(self.means.evaluator, below, above)
            with np.errstate(invalid="ignore"):  # infinite slopes of opposite signs
                for own_totals, indices in zip(totals, groups):
                    own_totals.means[len(jumps) :] += (jumps if indices is None else jumps[:, indices]).sum(axis=1)
        return totals

    def _sum_levels(
        self, name: str, levels: list[Hashable], table: Table, weights: Array, groups: list[Array | None]
    ) -> list[MeanTotals]:
        def encode_level(level: Hashable) -> EncodedRows:
            return self._encode_setting(name, table, pd.Categorical([level]).repeat(len(table)), weights)

        if len(levels) >= _MIN_SHIFTED_LEVELS and is_additive(self.design, name):
            first_row = table.take_rows(np.zeros(len(levels), dtype=np.intp), self.design.formula.variables)
            probe_rows = self._encode_setting(name, first_row, pd.Categorical(levels), np.ones(len(levels)))
            shifts = find_level_shifts(self.means.evaluator, probe_rows)
            anchor_rows = encode_level(levels[shifts.anchor])
            if self.means.is_finite_and_determined(anchor_rows):
                return [sum_shifted_levels(self.means, anchor_rows.select_rows(own), shifts) for own in groups]
        totals = [[self.means.sum_rows(rows.select_rows(own)) for own in groups] for rows in map(encode_level, levels)]
        return [MeanTotals.concatenate(own_totals) for own_totals in zip(*totals)]


def _find_group_rows(table: Table, by_names: list[str]) -> dict[GroupKey, Array | None]:
    """The row indices of each group, or None for all rows."""
    if not by_names:
        return {(): None}
    frame = pd.DataFrame({name: normalize_text(table.get_raw_column(name)) for name in by_names})
    indices = frame.groupby(by_names, observed=True).indices
    return {key if isinstance(key, tuple) else (key,): rows for key, rows in indices.items()}
