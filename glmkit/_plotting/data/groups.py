"""Groups: the combinations of the levels of hue, col and row."""

import math
from functools import partial

import numpy as np
import pandas as pd

from glmkit._arrays import Array
from glmkit._data.rows import EncodedRows
from glmkit._data.tables import Table
from glmkit._inference.row_results import reduce_training_rows
from glmkit._model.model_with_data import ModelWithData
from glmkit._plotting.data.dimensions import Dimensions, get_column_names

GROUP_ROLES = ("hue", "col", "row")


def get_group_shape(dimensions: Dimensions) -> dict[str, int]:
    """Return the level count of each grouping role in `dimensions`."""
    return {role: len(dimensions[role].values) for role in GROUP_ROLES if role in dimensions}


def count_groups(dimensions: Dimensions) -> int:
    return math.prod(get_group_shape(dimensions).values())


def compute_group_indices(dimensions: Dimensions, table: Table, rows: EncodedRows) -> Array:
    """Return each row's flat group index as a float, which is NaN for a row in no group."""
    row_indices, group_indices = rows.get_indices(), np.zeros(rows.row_count)
    for role, level_count in get_group_shape(dimensions).items():
        group_indices = group_indices * level_count + dimensions[role].encode_rows(table, row_indices)
    return group_indices


def unravel_group_indices(dimensions: Dimensions, group_indices: Array) -> dict[str, Array]:
    """Return the level indices in each grouping role."""
    shape = get_group_shape(dimensions)
    return dict(zip(shape, np.unravel_index(group_indices, tuple(shape.values())))) if shape else {}


def compute_group_ranges(model: ModelWithData, dimensions: Dimensions) -> pd.DataFrame:
    """Return a row for each group: its level indices, `x_min` and `x_max`. An empty group's range is NaN."""
    partition_ranges = np.array(
        reduce_training_rows(model, partial(_compute_partition_ranges, dimensions), get_column_names(dimensions))
    )
    x_min, x_max = partition_ranges[:, 0].min(axis=0), partition_ranges[:, 1].max(axis=0)
    x_min, x_max = np.where(x_min <= x_max, [x_min, x_max], np.nan)
    return pd.DataFrame({**unravel_group_indices(dimensions, np.arange(len(x_min))), "x_min": x_min, "x_max": x_max})


def _compute_partition_ranges(dimensions: Dimensions, table: Table, rows: EncodedRows) -> list[Array]:
    group_indices = compute_group_indices(dimensions, table, rows)
    x = dimensions["x"].encode_rows(table, rows.get_indices())
    is_finite = np.isfinite(group_indices) & np.isfinite(x)
    group_indices, x = group_indices[is_finite].astype(np.intp), x[is_finite]
    x_min, x_max = np.full(count_groups(dimensions), np.inf), np.full(count_groups(dimensions), -np.inf)
    np.minimum.at(x_min, group_indices, x)
    np.maximum.at(x_max, group_indices, x)
    return [np.array([x_min, x_max])]
