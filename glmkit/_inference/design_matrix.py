"""The model matrix as a labelled, dense frame."""

from functools import partial

import numpy as np
import pandas as pd

from glmkit._arrays import Array, validate_dense_size
from glmkit._data.rows import EncodedRows
from glmkit._data.tables import Table
from glmkit._inference.row_results import map_training_rows, select_complete_rows
from glmkit._linalg.matrices import to_dense
from glmkit._linalg.matrix_layout import MatrixLayout, build_matrix_layout
from glmkit._linalg.model_matrix import MatrixBlock, choose_block_size
from glmkit._model.model_with_data import ModelWithData
from glmkit._optimize.problem import map_matrix_blocks


def build_design_matrix(model: ModelWithData) -> pd.DataFrame:
    """A pandas frame, or a Dask frame for Dask data."""
    layout = build_uncentered_layout(model)
    columns = model.labels if len(model.family.parts) > 1 else pd.Index(layout.column_names)
    matrix = map_training_rows(model, partial(_build_matrix_frame, layout, columns))
    return matrix if model.family.reports_intercept else matrix.drop(columns="Intercept")


def build_uncentered_layout(model: ModelWithData) -> MatrixLayout:
    return build_matrix_layout(model.design.subterms, model.problem.rows.sample_rows(1), 1, centred=False)


def build_dense_matrix(layout: MatrixLayout, rows: EncodedRows) -> Array:
    """A row for each row of the table, which is NaN if `rows` does not use it."""
    column_count = len(layout.column_names)
    validate_dense_size("The model matrix", rows.row_count, column_count)
    matrix = np.full((rows.table_length, column_count), np.nan)

    def store_block(block: MatrixBlock) -> None:
        matrix[block.row_index] = to_dense(block.to_sparse() @ layout.coding)

    for _ in map_matrix_blocks(layout, None, choose_block_size(layout, column_count), store_block, rows):
        pass
    return matrix


def _build_matrix_frame(layout: MatrixLayout, columns: pd.Index, table: Table, rows: EncodedRows) -> pd.DataFrame:
    frame = pd.DataFrame(build_dense_matrix(layout, rows), table.index, columns, copy=False)
    return select_complete_rows(frame, rows)
