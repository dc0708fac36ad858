"""Builds statsmodels' `exog` for new rows with glmkit's own formula functions and learned state."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from glmkit._arrays import Array
from glmkit._data.partitions import to_table
from glmkit._formula.design import Design
from glmkit._inference.design_matrix import build_dense_matrix
from glmkit._inference.mean_evaluator import MeanEvaluator
from glmkit._linalg.matrix_layout import MatrixLayout
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit.exceptions import DataError


class EncodedFrame(NamedTuple):
    exog: Array
    offset: Array
    row_labels: pd.Index


@dataclass(frozen=True)
class FormulaEncoder:
    design: Design
    layout: MatrixLayout  # not centred
    evaluator: MeanEvaluator
    is_retained: Array  # for each column of the model matrix, whether it is not aliased

    def encode_frame(self, data: object, has_explicit_offset: bool = False) -> EncodedFrame:
        """A row that has a missing value, or whose mean is not estimable, is NaN."""
        lazy_error = DataError("A statsmodels result cannot predict for Dask data. Use fit.predict(data) instead.")
        table = to_table(data).require_in_memory(lazy_error)
        if has_explicit_offset:
            absent = [name for name in self.design.formula.offset_variables if name not in table]
            table = table.with_series({name: pd.Series(1.0, table.index) for name in absent})
        rows = self.design.encode_new_rows(table)
        offset = self.evaluator.evaluate_rows(rows, 1, _get_offset)[0]
        exog = build_dense_matrix(self.layout, rows)[:, self.is_retained]
        exog[np.isnan(offset)] = np.nan
        return EncodedFrame(exog, offset, table.index)

    def __call__(self, data: object) -> tuple[None, Array]:
        """The protocol of marginaleffects, which has no offsets: the offset travels as one more column of `exog`."""
        exog, offset, _ = self.encode_frame(data)
        return None, np.column_stack([exog, offset])


def _get_offset(block: MatrixBlock) -> Array:
    return (np.zeros(block.row_count) if block.offset is None else block.offset)[None]
