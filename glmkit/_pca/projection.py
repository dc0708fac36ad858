"""Scores and reconstructions, with a row for each row of data."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from glmkit._arrays import Array
from glmkit._data.blocks import reduce_blocks
from glmkit._data.tables import AnyTable, Table, TableLike
from glmkit._pca.scatter import build_block, get_block_row_count, reject_infinite_values
from glmkit._pca.variables import Variables


@dataclass(frozen=True)
class Projection:
    """Maps a row x to scores = (x − mean) @ matrix and, given `inverse_matrix`, to scores @ inverse_matrix + offset."""

    variables: Variables
    mean: Array
    matrix: Array
    output_labels: pd.Index
    inverse_matrix: Array | None = None
    offset: Array | float = 0.0

    def apply(self, table: AnyTable, *, drop_incomplete: bool) -> pd.DataFrame:
        """The projected rows, as a Dask DataFrame if `table` is lazy."""
        return table.map_partitions(partial(self._project_partition, drop_incomplete), self.variables.columns)

    def transform_rows(self, new: TableLike | ArrayLike) -> pd.DataFrame:
        return self.apply(self.variables.validate_new_data(new), drop_incomplete=False)

    def _project_partition(self, drop_incomplete: bool, table: Table) -> pd.DataFrame:
        columns = self.variables.evaluate(table)
        result = np.empty((len(self.output_labels), len(table)))
        is_complete = np.empty(len(table), dtype=bool)

        def project_block(row_slice: slice) -> Array:
            """Fill `result` and `is_complete`, and return each variable's count of infinite values."""
            block = build_block(columns, row_slice)
            block -= self.mean[:, None]
            scores = self.matrix.T @ block
            if self.inverse_matrix is None:
                result[:, row_slice] = scores
            else:
                result[:, row_slice] = (scores.T @ self.inverse_matrix + self.offset).T
            is_complete[row_slice] = np.isfinite(block).all(axis=0)
            return np.isinf(block[:, ~is_complete[row_slice]]).sum(axis=1)

        infinite_counts = reduce_blocks(project_block, len(table), get_block_row_count(len(columns)))
        reject_infinite_values(self.variables.names, infinite_counts)
        result[:, ~is_complete] = np.nan
        frame = pd.DataFrame(result.T, index=table.index, columns=self.output_labels, copy=False)
        return frame[is_complete] if drop_incomplete and not is_complete.all() else frame
