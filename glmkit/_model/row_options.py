"""The options of a fit that have one value per row, resolved to columns of the table."""

from collections.abc import Mapping
from numbers import Real

import numpy as np
import pandas as pd

from glmkit._data.partitions import to_table
from glmkit._data.tables import AnyTable, Table, describe_unknown_column, get_library_name, require_columns
from glmkit._formula.formula import Formula
from glmkit._formula.model_frame import OFFSET_COLUMN
from glmkit.exceptions import DataError

MAX_CLUSTER_DIMENSIONS = 8  # the multiway covariance has 2**dimensions - 1 terms
_MAX_INSPECTED_VALUES = 100


def attach_column(table: AnyTable, option: str, value: object) -> tuple[AnyTable, str | None]:
    """Return the table with the values of `option` as a column, and the name of that column."""
    if value is None:
        return table, None
    if not isinstance(value, str):
        return table.with_column(f"({option})", value, option), f"({option})"
    if value not in table:
        raise DataError(f"{option}={value!r} is not a column. {describe_unknown_column(value, table.column_names)}")
    return table, value


def attach_new_offset(formula: Formula, new: object, offset: object) -> AnyTable:
    """Return the rows to predict for, with `offset` in the column that held the array `offset=` of the fit."""
    if OFFSET_COLUMN not in formula.variables:
        raise DataError(
            "predict takes offset= only if offset= was an array in the fit. Any offset of this model is computed "
            "from columns, so give their values instead."
        )
    if new is None:
        raise DataError("offset= needs rows to predict for. Pass new, or values for the predictors.")
    table = to_table(new)
    if isinstance(offset, str):
        require_columns(table, [offset], "new data")
        offset = table.get_raw_column(offset) if isinstance(table, Table) else new[offset]  # type: ignore[index]
    elif isinstance(offset, Real) and (row_count := table.get_row_count()) is not None:
        offset = np.full(row_count, offset)
    return table.with_column(OFFSET_COLUMN, offset, "offset")


def attach_clusters(table: AnyTable, cluster: object) -> tuple[AnyTable, tuple[str, ...]]:
    """Return the table with a column for each dimension of `cluster`, and the names of those columns."""
    dimensions = split_cluster_dimensions(table, cluster)
    names = []
    for label, value in dimensions.items():
        if isinstance(value, str) or len(dimensions) == 1:
            table, name = attach_column(table, "cluster", value)
        else:
            table, name = attach_column(table, f"cluster[{label!r}]", value)
        if name is not None:
            names.append(name)
    return table, tuple(dict.fromkeys(names))


def split_cluster_dimensions(table: AnyTable, cluster: object) -> dict[object, object]:
    """Return a column name or the row labels for each dimension of `cluster`."""
    dimensions: dict[object, object]
    if isinstance(cluster, list | tuple | pd.Index) and _is_name_list(table, list(cluster[:_MAX_INSPECTED_VALUES])):
        dimensions = {name: name for name in cluster}
    elif isinstance(cluster, list | tuple) and cluster and isinstance(cluster[0], pd.Series | np.ndarray):
        dimensions = dict(enumerate(cluster))
    elif isinstance(cluster, np.ndarray) and cluster.ndim == 2:
        dimensions = dict(enumerate(cluster.T))
    elif isinstance(cluster, Mapping):
        dimensions = dict(cluster)
    elif isinstance(cluster, pd.DataFrame):
        labels = cluster.columns if cluster.columns.is_unique else range(cluster.shape[1])
        dimensions = {label: cluster.iloc[:, index] for index, label in enumerate(labels)}
    elif get_library_name(cluster) in ("dask", "polars", "pyarrow") and hasattr(cluster, "columns"):
        dimensions = {name: cluster[name] for name in to_table(cluster).column_names}  # type: ignore[index]
    else:
        return {0: cluster}
    if not 1 <= len(dimensions) <= MAX_CLUSTER_DIMENSIONS:
        raise DataError(
            f"cluster has {len(dimensions):,} columns, and must have from 1 to {MAX_CLUSTER_DIMENSIONS}. Pass a "
            'column name, a list of names such as ["firm", "year"], or one label for each row.'
        )
    return dimensions


def _is_name_list(table: AnyTable, values: list[object]) -> bool:
    """Return whether `values` are column names, as opposed to one cluster label per row."""
    if not all(isinstance(value, str) for value in values):
        return False
    is_column = [value in table for value in values]
    if (row_count := table.get_row_count()) is not None and len(values) == min(row_count, _MAX_INSPECTED_VALUES):
        return all(is_column) and len(set(values)) == len(values)
    return any(is_column) or len(values) <= 3
