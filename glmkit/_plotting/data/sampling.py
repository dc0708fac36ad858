"""A stratified sample of the training rows, in memory or on Dask."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from glmkit._data.rows import EncodedRows, sample_stratified_indices
from glmkit._data.tables import Table
from glmkit._inference.row_results import reduce_training_rows
from glmkit._model.model_with_data import ModelWithData


def sample_training_rows(
    model: ModelWithData, extra_columns: Sequence[str], max_rows: int, allow_cached: bool = False
) -> tuple[Table, EncodedRows]:
    """Return an in-memory table that includes `extra_columns`, and at most `max_rows` of its encoded rows.

    `allow_cached` saves a pass over the partitions, but the cached sample weights all partitions equally.
    """
    rows, table = model.problem.rows, model.training.sample_table
    if not rows.is_lazy:
        return table, rows.sample_rows(max_rows)
    is_fully_cached = rows.cached_sample.row_count == rows.row_count
    if (allow_cached or is_fully_cached) and all(name in table for name in extra_columns):
        return table, rows.cached_sample.sample_rows(max_rows)
    columns = list(dict.fromkeys([*model.design.specification.columns, *extra_columns]))
    frames = reduce_training_rows(model, partial(_sample_partition, columns, max_rows / rows.row_count), extra_columns)
    table = Table(pd.concat(frames, ignore_index=True), partition_index=0)
    return table, model.design.encode_training_rows(table).sample_rows(max_rows)


def _sample_partition(columns: list[str], fraction: float, table: Table, rows: EncodedRows) -> list[pd.DataFrame]:
    indices = sample_stratified_indices(rows.index, rows.row_count, int(np.ceil(rows.row_count * fraction)))
    return [table.to_frame(columns).iloc[indices]]
