"""Selects the variables of a PCA, and evaluates them on a table."""

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from glmkit._arrays import Array
from glmkit._data.columns import to_numeric_array
from glmkit._data.partitions import to_table
from glmkit._data.tables import AnyTable, Table, TableLike, require_columns
from glmkit._formula.call_sites import TransformNotFitted, TransformState
from glmkit._formula.evaluation import evaluate_expression
from glmkit._formula.expressions import Expression
from glmkit._formula.parser import parse_formula
from glmkit._formula.scope import get_caller_scope
from glmkit._formula.term_algebra import MAX_COEFFICIENT_COUNT
from glmkit._messages import format_values
from glmkit.exceptions import DataError, FormulaError

type ColumnSelection = Hashable | Iterable[Hashable] | None
type Variable = str | Expression  # a column name, or an expression of columns

_MAX_SUGGESTED_EXCLUSIONS = 12


@dataclass(frozen=True)
class Variables:
    terms: tuple[Variable, ...]
    labels: pd.Index  # the caller's labels, which need not be strings

    @property
    def names(self) -> list[str]:
        return [term if isinstance(term, str) else term.name for term in self.terms]

    @property
    def columns(self) -> list[str]:
        """The names of the table columns that the variables read."""
        names_by_term = ((term,) if isinstance(term, str) else term.columns for term in self.terms)
        return list(dict.fromkeys(name for names in names_by_term for name in names))

    def evaluate(self, table: Table, is_training: bool = False) -> list[Array]:
        """An array for each variable, NaN where it is missing. Numeric columns are not copied."""
        if not len(table):
            return [np.empty(0) for _ in self.terms]
        return [
            _read_column(term, table) if isinstance(term, str) else _evaluate_term(term, table, is_training)
            for term in self.terms
        ]

    def validate_new_data(self, new: TableLike | ArrayLike) -> AnyTable:
        """`new` as a table with every column that the variables read. An array's columns are matched by position."""
        for term in self.terms:
            if not isinstance(term, str) and not term.is_row_independent:
                raise DataError(
                    f"{term.name} cannot be computed for new rows, because its value in one row depends on "
                    "other rows. Compute it as a column first."
                )
        if isinstance(new, np.ndarray | list | tuple):
            frame = _convert_array(np.atleast_2d(new))
            if frame.shape[1] != len(self.columns):
                raise DataError(
                    f"The new array has shape {frame.shape}, and needs a column for each of "
                    f"{format_values(self.columns)}, in that order."
                )
            new = frame.set_axis(self.columns, axis=1)
        table = to_table(new)
        require_columns(table, self.columns, "new data")
        return table


def select_variables(
    data: TableLike | ArrayLike, columns: ColumnSelection, supplementary: ColumnSelection
) -> tuple[Variables, list[str], AnyTable]:
    """The variables, the names of the supplementary columns, and the table."""
    table = to_table(_convert_array(data) if isinstance(data, np.ndarray | list | tuple) else data)
    terms: list[Variable]
    supplementary_names = [] if supplementary is None else _validate_column_list(supplementary, table, "supplementary")
    if isinstance(columns, str) and columns not in table:
        terms, table = _parse_terms(columns, table)
        written_names = [name for name in supplementary_names if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", columns)]
    else:
        terms = list(table.column_names if columns is None else _validate_column_list(columns, table, "columns"))
        written_names = [] if columns is None else supplementary_names
    if repeated_names := [name for name in written_names if name in terms]:
        raise DataError(f"{format_values(repeated_names)} is in both columns and supplementary. Remove it from one.")
    terms = [term for term in terms if term not in supplementary_names]
    if not terms:
        raise DataError("A PCA needs at least one column, and has none. Check the data and columns=.")
    _reject_label_columns(terms, table)
    labels = [table.column_labels.get(term, term) if isinstance(term, str) else term.name for term in terms]
    return Variables(tuple(terms), pd.Index(labels)), supplementary_names, table


def _validate_column_list(columns: ColumnSelection, table: AnyTable, argument: str) -> list[str]:
    labels = columns if isinstance(columns, Iterable) and not isinstance(columns, str) else [columns]
    names = pd.Index([str(label) for label in labels])
    require_columns(table, names)
    if names.has_duplicates:
        repeated_names = names[names.duplicated()].unique()
        raise DataError(f"{argument} lists {format_values(repeated_names)} more than once. List each once.")
    return names.tolist()


def _convert_array(array: ArrayLike) -> pd.DataFrame:
    if not isinstance(array, np.ndarray):
        array = np.array(array, dtype=object)
    if array.ndim != 2 and not array.dtype.names:
        advice = "Reshape it to two dimensions."
        if array.ndim == 3:
            advice = "Convert a colour image to greyscale, as with skimage.color.rgb2gray."
        raise DataError(f"An array for PCA has rows and columns, but this one has shape {array.shape}. {advice}")
    return pd.DataFrame(array, copy=True)


def _parse_terms(text: str, table: AnyTable) -> tuple[list[Variable], AnyTable]:
    max_term_count = MAX_COEFFICIENT_COUNT + len(table.column_names)  # `.` may expand to every column
    formula_text = text if "~" in text else f"~ {text}"
    formula, table = parse_formula(formula_text, table, get_caller_scope(), max_term_count=max_term_count)
    if formula.response is not None:
        raise FormulaError(f'A PCA has no response. Start the formula with ~, as in "~ . - {formula.response.name}".')
    if formula.offsets:
        raise FormulaError(f"A PCA has no offset. Remove {formula.offsets[0].name}.")
    for term in formula.terms:
        if len(term) > 1:
            name = formula.get_term_name(term)
            raise FormulaError(
                f"A PCA has no interactions such as {name}. Join columns with +, and write a product as "
                f"I({name.replace(':', ' * ')})."
            )
    return [predictor.columns[0] if predictor.is_column else predictor for predictor in formula.predictors], table


def _reject_label_columns(terms: list[Variable], table: AnyTable) -> None:
    """Raise DataError for text and categorical columns, starting with how to exclude them."""
    names = [term for term in terms if isinstance(term, str)]
    label_names = [name for name in names if table.get_dtype(name).kind == "O"]
    if not label_names:
        return
    numeric_names = set(names) - set(label_names)
    excluded_names = [name for name in table.column_names if name not in numeric_names]
    remedy = "list only the numeric columns in columns="
    is_dot_formula = len(names) == len(terms) and numeric_names.issubset(table.column_names)
    if numeric_names and is_dot_formula and len(excluded_names) <= _MAX_SUGGESTED_EXCLUSIONS:
        quoted_names = (name if name.isidentifier() else f"`{name}`" for name in excluded_names)
        remedy = f'pass columns="~ . - {" - ".join(quoted_names)}"'
    verb, pronoun = ("holds", "it") if len(label_names) == 1 else ("hold", "them")
    raise DataError(
        f"{format_values(label_names)} {verb} text or categories, and a PCA needs numbers. To leave {pronoun} out, "
        f"{remedy}. For numbers stored as text, use pd.to_numeric, or read the file with pd.read_csv's decimal=, "
        "thousands= or na_values=."
    )


def _read_column(name: str, table: Table) -> Array:
    column = table.get_column(name)
    if isinstance(column.dtype, pd.CategoricalDtype):
        raise DataError(f"{name!r} is categorical, and a PCA needs numbers. Convert it with .astype(float).")
    return to_numeric_array(column, name)


def _evaluate_term(expression: Expression, table: Table, is_training: bool) -> Array:
    state = TransformState(None, None if table.partition_index is None else {}) if is_training else None
    try:
        value = evaluate_expression(expression, table, state)
    except TransformNotFitted:
        raise FormulaError(
            f"{expression.name} is fitted to a whole column, which a PCA of partitioned data does not support. "
            "Every variable is centred already, and scale=True scales them."
        ) from None
    value.validate_finite(None, is_column=False)
    factor = value.factor_codes
    if factor is not None and value.factor_specification is None and factor.values.dtype.kind == "b":
        values = factor.codes
    elif len(value.columns) == 1:
        values = value.columns[0]
    else:
        raise FormulaError(f"{expression.name} is not one numeric column, as each term of a PCA must be.")
    return values if value.missing is None else np.where(value.missing, np.nan, values)
