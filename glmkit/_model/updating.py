"""Refits a model with a changed formula, data or options."""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from glmkit._data.partitions import to_table
from glmkit._data.tables import AnyTable, Table, TableLike
from glmkit._formula.expressions import Expression
from glmkit._formula.scope import Scope
from glmkit._formula.update import update_formula
from glmkit._messages import format_suggestion
from glmkit._model.fitting import fit_model
from glmkit._model.model_with_data import ModelWithData
from glmkit._model.options import ROW_OPTIONS
from glmkit._model.row_options import split_cluster_dimensions
from glmkit._model.specification import CallScopes
from glmkit.exceptions import DataError


def update_model(
    model: ModelWithData,
    change: str,
    data: TableLike | None,
    changed_options: Mapping[str, object],
    caller_scope: Scope,
) -> ModelWithData:
    known_options = vars(model.options)
    for name in changed_options:
        if name not in known_options:
            raise TypeError(f"update() has no option {name!r}. {format_suggestion(name, known_options, 'options')}")
    specification, source_table = model.design.specification, model.training.source_table
    assert source_table is not None
    table = source_table if data is None else to_table(data)

    formula, offset = specification.formula, specification.offset_argument
    if offset is not None:
        formula = replace(formula, all_terms=formula.all_terms[:-1])
    options = replace(model.options, **changed_options)  # type: ignore[arg-type]
    part_changes = {name: text if name in changed_options else "~ ." for name, text in options.part_texts.items()}
    text, part_texts, formula_scope = update_formula(formula, change, part_changes, table, caller_scope)
    retained = {
        "formula": [
            expression
            for expression in formula.expressions
            if formula_scope.bindings.get(expression.text) is expression.variables
        ],
        "offset": [] if offset is None or "offset" in changed_options else [offset],
        "subset": [] if "subset" in changed_options else list(specification.subset_expressions),
    }
    if data is not None:
        _validate_retained_options(model, table, changed_options)
        for part, expressions in retained.items():
            _validate_retained_expressions(model, table, part, expressions)
    offset_scope, subset_scope = (
        ChainMap(*(expression.variables for expression in retained[part]), caller_scope)  # type: ignore[arg-type]
        for part in ("offset", "subset")
    )
    options = replace(options, **part_texts)  # type: ignore[arg-type]
    return fit_model(text, table, options, CallScopes(formula_scope, offset_scope, subset_scope))


def _validate_retained_options(model: ModelWithData, table: AnyTable, changed_options: Mapping[str, object]) -> None:
    """Reject the reuse, with the new data in `table`, of an option that has a value for each row of the old data."""
    for option in ROW_OPTIONS:
        value = getattr(model.options, option)
        if option in changed_options or value is None:
            continue
        values = split_cluster_dimensions(model.table, value).values() if option == "cluster" else [value]
        if not all(isinstance(item, str) or _is_aligned_by_label(item, model, table) for item in values):
            raise DataError(
                f"{option}= was given as an array of values for the rows of the earlier data. Pass it again, as in "
                f"update(data=..., {option}=...), as a column name, an array for the new rows, or None."
            )


def _validate_retained_expressions(
    model: ModelWithData, table: AnyTable, part: str, expressions: list[Expression]
) -> None:
    """Reject the reuse, with the new data in `table`, of a caller's array that `expressions` use as a column."""
    for expression in expressions:
        for name in expression.columns:
            is_array = name in expression.variables and name not in table
            if is_array and not _is_aligned_by_label(expression.variables[name], model, table):
                raise DataError(
                    f"The {part} uses the array {name!r}, which has values for the rows of the earlier data. Add a "
                    f"column {name!r} to the new data, or fit again with gk.glm."
                )


def _is_aligned_by_label(value: object, model: ModelWithData, table: AnyTable) -> bool:
    """Return whether `value` is a Series whose index identifies the rows of the new `table`."""
    old_table = model.table
    if not (isinstance(value, pd.Series) and isinstance(table, Table) and isinstance(old_table, Table)):
        return False
    if not (old_table.index.is_unique and table.index.isin(old_table.index).all()):
        return False
    if not table.index.equals(pd.RangeIndex(len(table))):
        return True
    # A default index may have been reset, so its labels count only if they select the same values as before.
    row_indices = old_table.index.get_indexer(table.index)
    return all(
        old_table.get_raw_column(name)
        .iloc[row_indices]
        .set_axis(table.index)
        .equals(table.get_raw_column(name).set_axis(table.index))
        for name in model.design.specification.columns
        if name in table
    )
