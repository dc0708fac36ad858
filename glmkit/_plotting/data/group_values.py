"""The predictors that are constant within each group of a mixed model, such as a subject's treatment."""

from collections.abc import Collection
from functools import partial

import pandas as pd

from glmkit._data.rows import EncodedRows
from glmkit._data.tables import Table
from glmkit._inference.row_results import reduce_training_rows
from glmkit._model.fitted_model import FittedModel
from glmkit._model.model_with_data import ModelWithData
from glmkit._plotting.data.dimensions import Dimensions, get_column_names


def find_group_values(model: FittedModel, dimensions: Dimensions, at: Collection[str]) -> pd.DataFrame:
    """Return a column for each hidden variable that the displayed grouping columns determine.

    The index holds the level indices of their roles.
    """
    formula = model.design.formula
    keys = {role: dimension for role, dimension in dimensions.items() if dimension.name in formula.group_variables}
    excluded = {*get_column_names(dimensions), *at, *formula.offset_variables}
    names = [name for name in (*formula.variables, *formula.group_variables) if name not in excluded]
    if not keys or not names or not isinstance(model, ModelWithData):
        return pd.DataFrame()
    values = _select_constant_columns(pd.concat(reduce_training_rows(model, partial(_read_partition, keys, names))))
    return values.dropna(axis=1)  # a column that varies within a partition is missing in that partition's rows


def _read_partition(keys: Dimensions, names: list[str], table: Table, rows: EncodedRows) -> list[pd.DataFrame]:
    indices = rows.get_indices()
    codes = pd.DataFrame({role: dimension.encode_rows(table, indices) for role, dimension in keys.items()})
    values = table.to_frame(table.get_output_columns(names)).iloc[indices].set_axis(pd.MultiIndex.from_frame(codes))
    values = values[codes.notna().all(axis=1).to_numpy()]
    return [_select_constant_columns(values)]


def _select_constant_columns(values: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each label of the index, with the columns that have one value for every label."""
    groups = values.groupby(level=list(range(values.index.nlevels)))
    return values.loc[~values.index.duplicated(), (groups.nunique(dropna=False) == 1).all()]
