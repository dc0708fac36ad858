"""Which factors are nested in which, and the combinations of their levels that occur in the training data."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from glmkit._arrays import Array
from glmkit._data.columns import get_column_kind
from glmkit._data.factors import FactorCodes
from glmkit._data.rows import RowSource
from glmkit._data.summaries import ColumnSummary
from glmkit._data.tables import AnyTable, Table
from glmkit._formula.design import Design
from glmkit._formula.formula import Formula

# Most pairs of factors are shown to be crossed by a sample of this many rows, with no pass over the data.
_SAMPLE_SIZE = 1000

type Levels = Mapping[str, tuple[object, ...]]
type NameGroup = tuple[str, ...]


@dataclass(frozen=True)
class Nesting:
    """A summary whose size depends on the numbers of levels alone."""

    levels: Levels  # of each nested factor and each parent
    # For each nested factor, parents first: the distinct level codes of its parents and, in the last column, its own.
    combinations: Mapping[str, pd.DataFrame]

    def get_parents(self, name: str) -> NameGroup:
        """The factors that `name` is nested in, directly or not, outermost first."""
        return tuple(self.combinations[name].columns[:-1]) if name in self.combinations else ()

    def get_dependent_factors(self, fixed_names: Iterable[str]) -> list[str]:
        """The nested factors and parents outside `fixed_names`. No single level of one suits every row of a grid."""
        excluded = set(fixed_names)
        return [name for name in self.levels if name not in excluded]

    def encode_levels(self, name: str, values: pd.Series) -> Array:
        """The level code of each value, or -1 if it is not a level."""
        return FactorCodes.from_column(values).recode(self.levels[name]).astype(np.intp)


@dataclass(frozen=True)
class _DistinctRows:
    """Distinct combinations of level codes. Those of two partitions are merged with +."""

    frame: pd.DataFrame

    def __add__(self, other: _DistinctRows) -> _DistinctRows:
        return _DistinctRows(pd.concat([self.frame, other.frame]).drop_duplicates())


def find_nesting(
    design: Design, table: AnyTable, rows: RowSource, sample_table: Table, get_summary: Callable[[str], ColumnSummary]
) -> Nesting:
    """A factor is nested in a parent if all its terms include the parent, or if its level determines the parent."""
    levels = _get_discrete_levels(design, get_summary)
    if len(levels) < 2:
        return Nesting({}, {})

    def collect_combinations(groups: list[NameGroup]) -> dict[NameGroup, pd.DataFrame]:
        if not groups:
            return {}
        distinct = table.map_reduce(partial(_find_distinct_rows, design, levels, groups), design.specification.columns)
        return {group: result.frame for group, result in distinct.items()}

    sample_rows = design.encode_training_rows(sample_table) if rows.is_lazy else rows.cached_sample
    sample_codes = _encode_factors(levels, sample_table, sample_rows.sample_rows(_SAMPLE_SIZE).index)
    factors = {name for name in levels if get_summary(name).is_factor}
    edges = [edge for edge in _find_formula_edges(design.formula, levels) if edge[0] in factors]
    for (child, parent), pairs in collect_combinations(_find_candidate_edges(levels, sample_codes)).items():
        if pairs[child].is_unique:
            edges.append((child, parent))

    parents = _close_transitively(edges)
    names = sorted(levels, key=lambda name: len(parents.get(name, ())))
    groups = [(*(name for name in names if name in parents[child]), child) for child in names if parents.get(child)]
    related = {name for group in groups for name in group}
    return Nesting(
        {name: levels[name] for name in names if name in related},
        {
            group[-1]: frame.astype(np.intp).sort_values(list(group), ignore_index=True)
            for group, frame in collect_combinations(groups).items()
        },
    )


def _get_discrete_levels(design: Design, get_summary: Callable[[str], ColumnSummary]) -> Levels:
    """The levels of each predictor variable that is a factor or a two-valued number."""
    levels = {}
    for name in dict.fromkeys(name for predictor in design.formula.predictors for name in predictor.columns):
        summary = get_summary(name)
        if summary.level_counts is None:
            continue
        level_count = len(summary.level_counts.values)
        if level_count > 1 if summary.is_factor else level_count == 2 and design.dtypes[name].kind not in "Mm":
            levels[name] = summary.level_counts.get_sorted_levels()
    return levels


def _find_formula_edges(formula: Formula, levels: Levels) -> list[tuple[str, str]]:
    """The (child, parent) pairs in which every term that has the child also has the parent, as in `parent / child`."""
    companions: dict[str, set[str]] = {}
    for term in (*formula.terms, *(term for part in formula.parts.values() for term in part.terms)):
        columns = [formula.predictors[index].columns for index in term]
        plain_names = {names[0] for names in columns if len(names) == 1 and names[0] in levels}
        for name in {name for names in columns for name in names if name in levels}:
            in_term = plain_names if name in plain_names else set()
            companions[name] = companions.get(name, in_term) & in_term
    return [
        (child, parent)
        for child in levels
        for parent in sorted(companions.get(child, ()))
        if child not in companions[parent]
    ]


def _find_candidate_edges(levels: Levels, sample_codes: Mapping[str, Array]) -> list[NameGroup]:
    """The (child, parent) pairs in which no level of the child has two parent levels in the sample."""
    names = list(levels)
    level_counts = np.array([len(levels[name]) for name in names])
    codes = np.stack([sample_codes[name] for name in names])
    candidates: list[NameGroup] = []
    # A two-level child could only relabel its parent, and testing every such pair of indicators is quadratic.
    for child_index in np.flatnonzero(level_counts > 2):
        _, first_rows, inverse = np.unique(codes[child_index], return_index=True, return_inverse=True)
        is_determined = (codes == codes[:, first_rows[inverse]]).all(axis=1)
        parent_indices = np.flatnonzero(is_determined & (level_counts <= level_counts[child_index]))
        candidates += [(names[child_index], names[index]) for index in parent_indices if index != child_index]
    return candidates


def _close_transitively(edges: Iterable[tuple[str, str]]) -> dict[str, set[str]]:
    """All ancestors of each child. An edge that would close a cycle is skipped."""
    ancestors: dict[str, set[str]] = {}
    for child, parent in edges:
        inherited = {parent, *ancestors.get(parent, ())}
        if child in inherited:
            continue
        ancestors.setdefault(child, set())
        for name, own_ancestors in ancestors.items():
            if name == child or child in own_ancestors:
                own_ancestors |= inherited
    return ancestors


def _encode_factors(levels: Levels, table: Table, row_indices: Array | None) -> dict[str, Array]:
    codes = {}
    for name, own_levels in levels.items():
        column = table.get_column(name)
        if get_column_kind(column) == "number":
            column = table.get_raw_column(name)
        selected = column if row_indices is None else column.iloc[row_indices]
        codes[name] = FactorCodes.from_column(selected).recode(own_levels)
    return codes


def _find_distinct_rows(
    design: Design, levels: Levels, groups: list[NameGroup], table: Table
) -> dict[NameGroup, _DistinctRows]:
    if not len(table):
        return {}
    rows = design.encode_training_rows(table)
    codes = _encode_factors({name: levels[name] for group in groups for name in group}, table, rows.index)
    distinct = {}
    for group in groups:
        frame = pd.DataFrame({name: codes[name] for name in group}).drop_duplicates()
        distinct[group] = _DistinctRows(frame[(frame >= 0).all(axis=1)])
    return distinct
