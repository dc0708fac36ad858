"""A subterm's contrasts as a sparse matrix with one row per cell of a group of factors."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from glmkit._arrays import Array
from glmkit._formula.contrasts import Subterm


class SparseEntries(NamedTuple):
    rows: Array
    columns: Array
    values: Array


def get_level_counts(subterm: Subterm) -> dict[int, int]:
    """The number of levels of each factor of the subterm, by predictor index."""
    pairs = zip(subterm.predictors, subterm.codings)
    return {predictor: coding.level_count for predictor, coding in pairs if coding is not None}


def build_contrast_entries(subterm: Subterm, level_counts: Mapping[int, int], strides: Array) -> SparseEntries:
    """The rows are the cells of the factors in `level_counts`. `strides` spaces each predictor's columns."""
    cells, columns, values = np.zeros(1, dtype=int), np.zeros(1, dtype=int), np.ones(1)
    codings = dict(zip(subterm.predictors, zip(subterm.codings, strides)))
    for factor, count in level_counts.items():
        coding, stride = codings.get(factor, (None, 0))
        if coding is None:  # the subterm is constant over this factor's levels
            entries = SparseEntries(np.arange(count), np.zeros(count, dtype=int), np.ones(count))
        else:
            entries = SparseEntries(coding.levels, coding.columns * stride, coding.values)
        cells = (cells[:, None] * count + entries.rows).ravel()
        columns, values = (columns[:, None] + entries.columns).ravel(), (values[:, None] * entries.values).ravel()
    return SparseEntries(cells, columns, values)


def get_contrast_columns(subterm: Subterm, strides: Array) -> Array:
    """The columns of a subterm that use the first column of each numeric predictor."""
    columns = np.zeros(1, dtype=int)
    for coding, count, stride in zip(subterm.codings, subterm.column_counts, strides):
        if coding is not None:
            columns = (columns + stride * np.arange(count)[:, None]).ravel()
    return columns
