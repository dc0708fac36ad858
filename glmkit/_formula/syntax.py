"""Queries on the Python syntax tree of an expression, in which the columns are `_column0`, `_column1`, …"""

import ast

COLUMN_PREFIX = "_column"
ALL_ROWS = "_all_rows"  # the omitted row index of R's m[, j]


def parse_source(source: str) -> ast.expr:
    return ast.parse(source.strip(), mode="eval").body


def get_column_index(node: ast.AST) -> int | None:
    """The index into `Expression.columns`, if `node` is a column."""
    if isinstance(node, ast.Name) and node.id.startswith(COLUMN_PREFIX):
        suffix = node.id.removeprefix(COLUMN_PREFIX)
        return int(suffix) if suffix.isdecimal() else None
    return None


def find_column_indices(node: ast.AST) -> set[int]:
    return {index for child in ast.walk(node) if (index := get_column_index(child)) is not None}


def get_function_name(node: ast.AST) -> str | None:
    """The `f` of a call to `f` or `np.f`."""
    match node:
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(value=ast.Name(id="np"), attr=name)):
            return name
    return None


def strip_identity(node: ast.expr) -> ast.expr:
    """`node` without any enclosing calls to `I`."""
    while isinstance(node, ast.Call) and get_function_name(node) == "I" and len(node.args) == 1:
        node = node.args[0]
    return node
