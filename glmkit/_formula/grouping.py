"""The grouping factors of random terms: their levels, and the codes of any rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
import pandas as pd

from glmkit._arrays import Array
from glmkit._data.columns import get_column_kind
from glmkit._data.factors import FactorCodes, LevelCounts, format_level, get_code_dtype
from glmkit._data.rows import NEW_GROUP, OMITTED_GROUP
from glmkit._data.tables import Table
from glmkit._formula.call_sites import TransformState
from glmkit._formula.evaluation import EvaluatedExpression, evaluate_expression
from glmkit._formula.expressions import Expression


@dataclass(frozen=True, eq=False)
class Grouping:
    """A grouping factor: one expression, or the interaction of several, which are its components."""

    name: str
    columns: tuple[str, ...]
    components: tuple[int, ...]  # indices into `Formula.group_expressions`
    component_levels: tuple[pd.Index, ...]
    level_codes: tuple[Array, ...] = ()  # of an interaction: for each component, its code in each level

    @property
    def level_count(self) -> int:
        return len(self.level_codes[0] if self.level_codes else self.component_levels[0])

    @cached_property
    def levels(self) -> pd.Index:
        """The values of a single component, or labels such as "a:A" for an interaction."""
        if not self.level_codes:
            return self.component_levels[0]
        labels = (
            np.array(list(map(format_level, levels.tolist())), dtype=object)[codes]
            for levels, codes in zip(self.component_levels, self.level_codes)
        )
        return pd.Index(reduce(lambda left, right: left + ":" + right, labels))

    def encode_groups(self, factors: Sequence[FactorCodes]) -> Array:
        """Codes into `levels`, `OMITTED_GROUP` or `NEW_GROUP`, from the values of all the group expressions."""
        own_factors = [factors[index] for index in self.components]
        codes, *inner_codes = map(_recode_component, own_factors, self.component_levels)
        for inner, levels, keys in zip(inner_codes, self.component_levels[1:], self._prefix_keys):
            row_keys = np.where((codes < 0) | (inner < 0), -1, codes.astype(np.int64) * len(levels) + inner)
            codes = keys.get_indexer(row_keys).astype(get_code_dtype(self.level_count))
        if codes.min(initial=0) >= 0:
            return codes
        codes = np.where(codes < 0, NEW_GROUP, codes)
        for factor in own_factors:
            codes[factor.codes < 0] = OMITTED_GROUP
        return codes

    @cached_property
    def _prefix_keys(self) -> list[pd.Index]:
        """The distinct keys of the first two components, of the first three, and so on. Ranks keep them in int64."""
        prefix_keys: list[pd.Index] = []
        if self.level_codes:
            ranks = self.level_codes[0].astype(np.int64)
            for codes, levels in zip(self.level_codes[1:], self.component_levels[1:]):
                ranks, keys = pd.factorize(ranks * len(levels) + codes)
                prefix_keys.append(pd.Index(keys))
        return prefix_keys


@dataclass(frozen=True)
class GroupCombinations:
    """The distinct values of an interaction's components in the fitted rows. Those of partitions are summed with +."""

    values: tuple[pd.Index, ...]

    @classmethod
    def from_factors(cls, factors: Sequence[FactorCodes], row_indices: Array | None) -> GroupCombinations:
        codes = [factor.codes if row_indices is None else factor.codes[row_indices] for factor in factors]
        keys = np.zeros(len(codes[0]), dtype=np.int64)
        for factor, factor_codes in zip(factors, codes):
            keys, distinct_keys = pd.factorize(keys * len(factor.values) + factor_codes)
        representatives = np.empty(len(distinct_keys), dtype=np.intp)
        representatives[keys] = np.arange(len(keys))
        return cls(tuple(factor.values[own[representatives]] for factor, own in zip(factors, codes)))

    def __add__(self, other: GroupCombinations) -> GroupCombinations:
        factors = [FactorCodes(*left.append(right).factorize()) for left, right in zip(self.values, other.values)]
        return self.from_factors(factors, None)

    def compute_level_codes(self, component_levels: Sequence[pd.Index]) -> tuple[Array, ...]:
        """For each component, its code in each combination. The first component varies slowest."""
        codes = [
            FactorCodes(*values.factorize()).recode(levels) for values, levels in zip(self.values, component_levels)
        ]
        order = np.lexsort(codes[::-1])
        return tuple(own[order] for own in codes)


def evaluate_group(expression: Expression, table: Table, training: TransformState | None = None) -> EvaluatedExpression:
    """The value of a group expression as a factor, whatever its dtype."""
    if not expression.is_column:
        return evaluate_expression(expression, table, training, as_labels=True)
    column = table.get_column(expression.columns[0])
    if get_column_kind(column) == "number":  # floats cannot distinguish large IDs
        column = table.get_raw_column(expression.columns[0])
    factor = FactorCodes.from_column(column)
    return EvaluatedExpression(expression.name, factor_codes=factor, missing=factor.find_missing())


def evaluate_new_group(expression: Expression, table: Table) -> FactorCodes:
    """As `evaluate_group`, but missing in every row if `table` lacks a column that the expression uses."""
    if not all(name in table for name in expression.columns):
        return FactorCodes(np.full(len(table), -1, dtype=np.int8), pd.Index([]))
    value = evaluate_group(expression, table)
    factor = value.factor_codes
    assert factor is not None
    if value.invalid is None or not value.invalid.any():
        return factor
    # A value that has no level, such as one outside the breaks of cut(), is a new group and not a missing one.
    codes = np.where(value.invalid, len(factor.values), factor.codes.astype(np.intp))
    return FactorCodes(codes, pd.Index([*factor.values, object()], dtype=object))


def sort_group_levels(counts: LevelCounts) -> pd.Index:
    """The values that occur, in their declared order or else sorted."""
    values, order = counts.values, counts.order
    if order is not None:
        return order if len(order) == len(values) else order[order.isin(values)]
    try:
        return values.sort_values()
    except TypeError:  # numbers mixed with strings
        return pd.Index(counts.get_sorted_levels(), dtype=object)


def _recode_component(factor: FactorCodes, levels: pd.Index) -> Array:
    # An Index is matched by value alone. In a list, the number 4 also matches "4".
    is_same_kind = pd.api.types.is_numeric_dtype(factor.values) == pd.api.types.is_numeric_dtype(levels)
    return factor.recode(levels if is_same_kind or not len(factor.values) else levels.tolist())
