"""Maps and reduces over a model's training table together with its encoded rows."""

from collections.abc import Callable, Sequence
from functools import partial

import pandas as pd

from glmkit._data.rows import EncodedRows
from glmkit._data.tables import Table
from glmkit._formula.design import Design
from glmkit._model.model_with_data import ModelWithData

type RowFunction[T] = Callable[[Table, EncodedRows], T]
type RowEncoder = Callable[[Table], EncodedRows]


def _get_encoder(model: ModelWithData) -> RowEncoder:
    return model.problem.rows.get_encoder()


def reduce_training_rows[T](model: ModelWithData, function: RowFunction[T], names: Sequence[str] = ()) -> T:
    """The merged results of `function` on each partition that has fitted rows. `names` are other columns it reads."""
    result = model.table.map_reduce(
        partial(_apply_unless_empty, _get_encoder(model), function), [*model.design.specification.columns, *names]
    )
    assert result is not None  # a fitted model has rows
    return result


def _apply_unless_empty[T](encode: RowEncoder, function: RowFunction[T], table: Table) -> T | None:
    if not len(table):
        return None
    rows = encode(table)
    return function(table, rows) if rows.row_count else None


def map_training_rows(
    model: ModelWithData, function: RowFunction[pd.DataFrame], all_columns: bool = False, names: Sequence[str] = ()
) -> pd.DataFrame:
    """The concatenated frames that `function` returns, as a Dask DataFrame if the table is lazy.

    `function` receives the rows of zero weight too, and returns a row for each complete row. `names` are other
    numeric columns that it reads.
    """
    apply = partial(_apply_to_complete_rows, model.design, _get_encoder(model), function)
    if all_columns:
        return model.table.map_partitions(apply, None)
    model_names = model.design.specification.columns
    first_row = model.training.sample_table.to_frame(model_names).iloc[:1]
    example = first_row.assign(**{name: 1.0 for name in names if name not in model_names})
    return model.table.map_partitions(apply, [*model_names, *names], Table(example, partition_index=0))


def _apply_to_complete_rows(
    design: Design, encode: RowEncoder, function: RowFunction[pd.DataFrame], table: Table
) -> pd.DataFrame:
    return function(table, _include_zero_weight_rows(design, encode(table)))


def _include_zero_weight_rows(design: Design, rows: EncodedRows) -> EncodedRows:
    """A row of zero weight has a fitted value, unless its factor level occurs in no fitted row."""
    if rows.complete_index is rows.index:
        return rows
    index = rows.select_rows(rows.complete_index).get_indices()
    for predictor, values in zip(design.predictors, rows.predictor_values):
        if predictor.levels is not None:
            index = index[values[0][index] >= 0]
    return rows.select_rows(index)


def select_complete_rows(frame: pd.DataFrame, rows: EncodedRows) -> pd.DataFrame:
    return frame if rows.complete_index is None else frame.iloc[rows.complete_index]
