"""R's `d$x`: a column of the data if `d` is the data, and otherwise an element of the caller's variable `d`."""

from collections.abc import Collection, Mapping

import pandas as pd

from glmkit._data.partitions import to_table
from glmkit._data.tables import AnyTable, Table, describe_unknown_column
from glmkit._formula.scope import Scope
from glmkit._formula.tokenizer import Token, build_column_token
from glmkit.exceptions import DataError, FormulaError


def resolve_data_elements(
    sides: tuple[list[Token], list[Token]], table: AnyTable, scope: Scope, excluded: Collection[str] = ()
) -> tuple[list[Token], list[Token]]:
    """Both sides of a formula, with a column token for each `d$x` that is a column of the data."""
    # A pasted formula can use another name for the data. The response shows which.
    response_owners = {token.variable for token in sides[0] if token.kind == "element"}

    def resolve_token(token: Token) -> Token:
        if token.kind != "element" or token.text in excluded or token.column not in table:
            return token
        is_data = _is_data_column(token, table, scope) if token.variable in scope else token.variable in response_owners
        return build_column_token(token.column) if is_data else token

    return list(map(resolve_token, sides[0])), list(map(resolve_token, sides[1]))


def get_element(token: Token, scope: Scope) -> object:
    """The value of `d$x`, where `d` is a data frame or a mapping."""
    if token.variable not in scope:
        raise FormulaError(
            f"In {token.text}, {token.variable!r} is not one of your variables. For a column of the data, "
            f"write {build_column_token(token.column).text} alone."
        )
    owner = scope[token.variable]
    if isinstance(owner, Mapping):
        elements = {str(key): value for key, value in owner.items()}
        _validate_element_name(token, list(elements))
        return elements[token.column]
    frame = _to_frame_table(token, owner)
    _validate_element_name(token, frame.column_names)
    if not isinstance(frame, Table):
        raise FormulaError(f"In {token.text}, {token.variable!r} is not the data. Join the column to the data first.")
    column = frame.get_column(token.column)
    return column if isinstance(owner, pd.DataFrame) else column.array  # only a pandas index can align rows


def _validate_element_name(token: Token, names: list[str]) -> None:
    if token.column not in names:
        raise FormulaError(
            f"In {token.text}, {token.variable!r} has no column {token.column!r}. "
            f"{describe_unknown_column(token.column, names)}"
        )


def _to_frame_table(token: Token, owner: object) -> AnyTable:
    try:
        return to_table(owner)
    except DataError:
        raise FormulaError(
            f"In {token.text}, {token.variable!r} must be a data frame or a dict, not {type(owner).__name__}. "
            f"For a column of the data, write {build_column_token(token.column).text} alone."
        ) from None


def _is_data_column(token: Token, table: AnyTable, scope: Scope) -> bool:
    try:
        frame = to_table(scope[token.variable])
    except DataError:
        return False
    if token.column not in frame:
        return False
    if not isinstance(table, Table) or not isinstance(frame, Table):
        return frame.column_names == table.column_names  # comparing the values would take a pass over the data
    expected, actual = table.get_column(token.column), frame.get_column(token.column)
    if not actual.index.equals(expected.index) and actual.index.is_unique:
        actual = actual.reindex(expected.index)  # the data can be a subset of the frame's rows
    return bool(actual.equals(expected))
