"""The groups of a mixed model as the independent units of a bootstrap or of cross-validation."""

from dataclasses import replace

import numpy as np
import pandas as pd

from glmkit._arrays import Array
from glmkit._data.rows import EncodedRows
from glmkit._model.model_with_data import ModelWithData
from glmkit._optimize.problem import Problem


def find_outer_grouping(model: ModelWithData) -> int | None:
    """The index of the grouping factor in which all others are nested, or None if they are crossed."""
    groupings, rows = model.design.groupings, model.problem.rows.cached_sample
    outer = min(range(len(groupings)), key=lambda index: groupings[index].level_count)
    codes = [factor_codes[rows.get_indices()] for factor_codes in rows.groups]
    for grouping, inner_codes in zip(groupings, codes):
        parents = np.empty(grouping.level_count, dtype=int)
        parents[inner_codes] = codes[outer]
        if (parents[inner_codes] != codes[outer]).any():
            return None
    return outer


class GroupResampler:
    """Draws the levels of one grouping factor with replacement. Each copy of a group becomes a distinct group."""

    def __init__(self, problem: Problem, rows: EncodedRows, grouping_index: int) -> None:
        self._problem, self._rows = problem, rows
        codes = rows.groups[grouping_index][rows.get_indices()]
        self._sorted_indices = rows.get_indices()[np.argsort(codes, kind="stable")]
        self._sizes = np.bincount(codes)
        self._starts = np.cumsum(self._sizes) - self._sizes

    def __call__(self, generator: np.random.Generator) -> Problem:
        drawn = generator.integers(len(self._sizes), size=len(self._sizes))
        sizes = self._sizes[drawn]
        copies = np.repeat(np.arange(len(drawn)), sizes)
        positions = np.arange(len(copies)) + (self._starts[drawn] - np.cumsum(sizes) + sizes)[copies]
        rows = self._rows.select_rows(self._sorted_indices[positions]).compact_rows()
        groups: list[Array] = [pd.factorize(codes.astype(np.int64) * len(drawn) + copies)[0] for codes in rows.groups]
        level_counts = tuple(int(codes.max()) + 1 for codes in groups)
        return replace(self._problem, rows=replace(rows, groups=tuple(groups)), group_level_counts=level_counts)
