"""Columns that are projected on the components, but do not take part in the fit."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from glmkit._arrays import Array
from glmkit._data.columns import get_column_kind, to_numeric_array
from glmkit._data.factors import FactorCodes, Level, LevelCounts
from glmkit._data.tables import AnyTable, Table
from glmkit._pca.projection import Projection
from glmkit._pca.scatter import Scatter, reject_infinite_values, sum_columns
from glmkit.exceptions import DataError

_MAX_LEVEL_COUNT = 10_000


@dataclass(frozen=True)
class Supplementary:
    correlations: pd.DataFrame  # numeric columns × components
    centroids: pd.DataFrame  # (factor, level) × components

    @classmethod
    def from_values(
        cls, correlations: dict[object, Array], centroids: dict[tuple[object, Level], Array], columns: pd.Index
    ) -> Supplementary:
        levels = pd.MultiIndex.from_tuples(list(centroids), names=["variable", "level"])
        return cls(
            pd.DataFrame(list(correlations.values()), list(correlations), columns, float),
            pd.DataFrame(list(centroids.values()), levels, columns, float),
        )


class _Sums(NamedTuple):
    scatters: dict[str, Scatter | None]  # of a numeric column, followed by the scores
    level_counts: dict[str, LevelCounts]
    score_totals: dict[tuple[str, Level], Array]


def project_supplementary(projection: Projection, table: AnyTable, names: list[str]) -> Supplementary:
    """Each column uses the fitted rows in which it is not missing. It takes one pass."""
    sums = table.map_reduce(partial(_sum_partition, projection, names), [*projection.variables.columns, *names])
    columns, labels = projection.output_labels, table.column_labels
    correlations = {
        labels.get(name, name): _compute_correlations(scatter, len(columns)) for name, scatter in sums.scatters.items()
    }
    centroids = {}
    for name, counts in sums.level_counts.items():
        totals = counts.to_dict()
        for level in counts.get_sorted_levels():
            centroids[labels.get(name, name), level] = sums.score_totals[name, level] / totals[level]
    return Supplementary.from_values(correlations, centroids, columns)


def _compute_correlations(scatter: Scatter | None, component_count: int) -> Array:
    if scatter is None:
        return np.full(component_count, np.nan)
    norms = np.sqrt(scatter.matrix.diagonal().clip(0))
    products = norms[0] * norms[1:]
    return (scatter.matrix[0, 1:] / np.where(products > 0, products, np.nan)).clip(-1, 1)


def _sum_partition(projection: Projection, names: list[str], table: Table) -> _Sums:
    sums = _Sums({}, {}, {})
    if not len(table):
        return sums
    scores = projection.apply(table, drop_incomplete=False).to_numpy().T
    for name in names:
        column = table.get_column(name)
        if get_column_kind(column) not in ("label", "bool"):
            column_sums = sum_columns([to_numeric_array(column, name), *scores], factored=False)
            reject_infinite_values([name], column_sums.infinite_counts[:1])
            sums.scatters[name] = column_sums.scatter
            continue
        factor = FactorCodes.from_column(column)
        indices = np.flatnonzero((factor.codes >= 0) & ~np.isnan(scores[0]))
        sums.level_counts[name] = factor.count_levels(indices)
        if len(sums.level_counts[name].values) > _MAX_LEVEL_COUNT:
            raise DataError(f"The supplementary column {name!r} has over {_MAX_LEVEL_COUNT:,} levels. Leave it out.")
        codes = factor.codes[indices]
        totals = np.array([np.bincount(codes, component[indices]) for component in scores]).T
        present = np.unique(codes)
        sums.score_totals.update(zip(((name, level) for level in factor.values[present].tolist()), totals[present]))
    return sums
