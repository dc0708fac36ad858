"""A sample of the complete rows, for plots."""

from functools import partial
from math import ceil

import numpy as np
import pandas as pd

from glmkit._data.rows import sample_stratified_indices
from glmkit._data.tables import AnyTable, Table
from glmkit._pca.scatter import build_block
from glmkit._pca.variables import Variables


def sample_complete_rows(
    variables: Variables, table: AnyTable, fraction: float, group_name: str | None = None
) -> tuple[pd.DataFrame, pd.Series | None]:
    """The variables and the column `group_name` in a stratified `fraction` of the complete rows."""
    names = variables.columns if group_name is None else [*variables.columns, group_name]
    values, groups = table.map_reduce(partial(_sample_partition, variables, fraction, group_name), names)
    return pd.concat(values), None if group_name is None else pd.concat(groups)


def _sample_partition(
    variables: Variables, fraction: float, group_name: str | None, table: Table
) -> tuple[list[pd.DataFrame], list[pd.Series]]:
    if not len(table):
        return [], []
    row_indices = sample_stratified_indices(None, len(table), ceil(len(table) * fraction))
    block = build_block(variables.evaluate(table), row_indices)
    is_complete = np.isfinite(block).all(axis=0)
    row_indices = row_indices[is_complete]
    values = pd.DataFrame(block.T[is_complete], index=table.index[row_indices], columns=variables.labels)
    return [values], [] if group_name is None else [table.get_column(group_name).iloc[row_indices]]
