"""Converts scikit-learn's `X`, `y` and `sample_weight` to a table, and a one-sided formula to a complete one."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from glmkit._arrays import Array
from glmkit._data.tables import Table, TableLike, get_library_name
from glmkit._formula.parser import split_part_formula
from glmkit._formula.scope import Scope, chain_scopes, get_caller_scope
from glmkit._formula.tokenizer import build_column_token
from glmkit._messages import format_count
from glmkit.exceptions import DataError, FormulaError

_FRAME_LIBRARIES = ("pandas", "polars", "pyarrow")
_CALLING_PACKAGES = ("glmkit", "sklearn", "joblib", "contextlib")


def read_features(estimator: BaseEstimator, X: TableLike, column_names: list[str] | None = None) -> Table:
    """Return `X` as a table. `column_names` are those of training, or None in `fit`."""
    library = get_library_name(X)
    if library == "dask":
        raise DataError("X is a Dask collection, and an estimator needs its rows in memory. Use gk.glm, or .compute().")
    is_training = column_names is None
    if library not in _FRAME_LIBRARIES or not hasattr(X, "columns"):
        # NumPy would convert the numbers in a list to text if any other value is text.
        values = np.array(X, dtype=object) if isinstance(X, list) else X
        array = check_array(values, dtype=None, ensure_all_finite=False, estimator=estimator, input_name="X")
        validate_data(estimator, array, reset=is_training, skip_check_array=True)
        names = column_names or [f"x{index}" for index in range(array.shape[1])]
        return Table(pd.DataFrame(array, columns=names).infer_objects())
    table = Table(X)
    header = pd.DataFrame(columns=list(table.column_labels.values()), index=[0])
    validate_data(estimator, X if library == "pandas" else header, reset=is_training, skip_check_array=True)
    if column_names is None or table.column_names == column_names:
        return table
    return Table(table.to_frame().set_axis(column_names, axis=1))  # one side has no names, so they match by position


def read_target(estimator: BaseEstimator, y: ArrayLike | None) -> Array:
    if y is None:
        raise DataError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    values: Array = column_or_1d(y, warn=True)
    if missing_count := int((~np.isfinite(values) if values.dtype.kind == "f" else pd.isna(values)).sum()):
        raise DataError(
            f"y is missing (NaN) or infinite in {format_count(missing_count, 'row')}. Remove those rows from X and y."
        )
    return values


def read_sample_weight(sample_weight: ArrayLike | None, row_count: int) -> Array | None:
    """Return the weights as an array, which is matched to the rows by position."""
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, dtype=float)
    weights = weights if weights.ndim else np.full(row_count, weights)
    if weights.shape != (row_count,):
        raise DataError(f"sample_weight has shape {weights.shape}, but X has {row_count:,} rows. Give one for each.")
    if not weights.any():
        raise DataError("Every sample_weight is zero. Give at least one row a positive weight.")
    return weights


def attach_response(table: Table, formula: str, response: object, name: object = None) -> tuple[Table, str]:
    """Return the table with `response` as a column that `.` excludes, and the formula with that column on its left."""
    if isinstance(formula, str) and "~" in formula and (left := formula.partition("~")[0].strip()):
        raise FormulaError(
            f"formula has the response {left!r}, but an estimator takes its response from y. "
            f"Write {formula[formula.index('~') :]!r}."
        )
    split_part_formula("formula", formula, table)
    column = name if isinstance(name, str) and name else "y"
    while column in table:
        column += "_"
    return table.with_column(column, response, "y"), f"{build_column_token(column).text} {formula.strip()}"


@contextmanager
def open_scope(variables: Mapping[str, object] | None) -> Iterator[Scope]:
    """Yield `variables`, followed by those of the code that called scikit-learn."""
    if variables is not None and not isinstance(variables, Mapping):
        raise DataError(f"variables must be a dict of values by name, not {type(variables).__name__}.")
    try:
        yield chain_scopes(variables or {}, get_caller_scope(_CALLING_PACKAGES))
    except FormulaError as error:
        error.add_note('With n_jobs, a formula sees your functions and variables only through variables={"f": f}.')
        raise
