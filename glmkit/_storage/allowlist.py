"""Validates the syntax tree of a saved term, and builds the namespace in which it is evaluated."""

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from glmkit._formula.expressions import Expression
from glmkit._formula.syntax import ALL_ROWS, find_column_indices, get_column_index, parse_source
from glmkit._storage.library import (
    DEFAULT_CONSTANTS,
    DEFAULT_FUNCTIONS,
    LIBRARY,
    LIBRARY_KEYWORDS,
    MAX_VECTOR_LENGTH,
    POSITIONAL_LIMITS,
    RESERVED_FUNCTIONS,
    SUMMARY_METHODS,
    RestrictedModule,
)
from glmkit.exceptions import FormulaError

_PLAIN_NODES = (ast.BoolOp, ast.UnaryOp, ast.Compare, ast.IfExp, ast.List, ast.Tuple, ast.Set, ast.Subscript, ast.Slice)
_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow)
_VARIABLE_NAME = re.compile(r"(?!_)\w+|_[A-Z]\w*|_element_[0-9a-f]+")  # the compiler's own helpers start with _
_METHOD_REPLACEMENTS = {
    "abs": "abs(x)",
    "astype": "as.numeric(x), as.character(x) or factor(x)",
    "between": "(x >= low) & (x <= high)",
    "clip": "np.clip(x, low, high)",
    "fillna": "ifelse(is.na(x), value, x)",
    "isin": "x %in% c(a, b)",
    "isna": "is.na(x)",
    "isnull": "is.na(x)",
    "notna": "!is.na(x)",
    "pow": "x**2",
    "round": "round(x)",
}


@dataclass(frozen=True)
class Bindings:
    """The names of a term, other than its columns and those of the formula language."""

    constants: Mapping[str, object]
    imports: Mapping[str, str]  # keys of `LIBRARY`
    functions: Mapping[str, object]  # the caller's own

    @property
    def variables(self) -> dict[str, object]:
        return {**self.constants, **{name: LIBRARY[path] for name, path in self.imports.items()}, **self.functions}


def build_namespace(source: str, column_count: int, bindings: Bindings) -> dict[str, object]:
    """The globals of the compiled `source`, with no builtins. Raises FormulaError unless all of it is allowed."""
    validator = _Validator(column_count, bindings, bindings.variables)
    validator.validate_node(parse_source(source))
    return validator.namespace | {"__builtins__": {}}


def validate_constant_parts(expression: Expression, bindings: Bindings) -> None:
    """Evaluate the parts that use no column, innermost first, so that none is computed from an oversized value."""
    for node in reversed(list(ast.walk(parse_source(expression.source)))):
        if not isinstance(node, ast.BinOp | ast.Compare | ast.BoolOp | ast.Call | ast.Subscript):
            continue
        if not any(isinstance(child, ast.Name) and child.id in bindings.functions for child in ast.walk(node)):
            value = expression.evaluate_constant(node)
            if isinstance(value, np.ndarray | list | tuple) and np.size(np.array(value, object)) > MAX_VECTOR_LENGTH:
                raise FormulaError(f"it computes a constant of over {MAX_VECTOR_LENGTH:,} values")


@dataclass(frozen=True)
class _Validator:
    column_count: int
    bindings: Bindings
    variables: Mapping[str, object]
    namespace: dict[str, object] = field(default_factory=dict)

    def validate_node(self, node: ast.AST) -> None:
        match node:
            case ast.Constant(value=None | int() | float() | str()):
                pass
            case ast.Name():
                if isinstance(self._bind_variable(node), RestrictedModule):
                    raise FormulaError(f"it uses the module {node.id} as a value")
            case ast.Attribute():
                self._resolve_attribute(node)
            case ast.Call():
                self._validate_call(node)
            case ast.BinOp(op=operator) if not isinstance(operator, _OPERATORS):
                raise FormulaError(f"it uses the operator {type(operator).__name__}")
            case _ if isinstance(node, (ast.BinOp, *_PLAIN_NODES)):
                for child in ast.iter_child_nodes(node):
                    if isinstance(child, ast.expr):
                        self.validate_node(child)
            case _:
                raise FormulaError(f"it uses the Python syntax {type(node).__name__}")

    def _bind_variable(self, node: ast.Name) -> object:
        name, index = node.id, get_column_index(node)
        if name == ALL_ROWS or (index is not None and index < self.column_count):
            return None
        if not _VARIABLE_NAME.fullmatch(name):
            raise FormulaError(f"it uses the name {name!r}, which starts with an underscore")
        for values in (self.variables, DEFAULT_CONSTANTS):
            if name in values:
                return self.namespace.setdefault(name, values[name])
        raise FormulaError(f"it uses the undefined name {name!r}")

    def _resolve_attribute(self, node: ast.Attribute) -> str:
        """The key in `LIBRARY` of an attribute of a module."""
        owner = self._bind_variable(node.value) if isinstance(node.value, ast.Name) else None
        if isinstance(owner, RestrictedModule):
            if (path := f"{owner._path}.{node.attr}") in LIBRARY:
                return path
            raise FormulaError(f"it uses {path}, which is not a listed function")
        replacement = _METHOD_REPLACEMENTS.get(node.attr)
        raise FormulaError(f"it uses the attribute .{node.attr}{f' (write {replacement})' if replacement else ''}")

    def _validate_call(self, call: ast.Call) -> None:
        name, positional_limit = self._resolve_callee(call.func)
        if positional_limit is not None and len(call.args) > positional_limit:
            raise FormulaError(
                f"it passes {len(call.args)} positional arguments to {name}, which may take {positional_limit}"
            )
        for keyword in call.keywords:
            if keyword.arg in (None, "out") or (positional_limit is not None and keyword.arg not in LIBRARY_KEYWORDS):
                raise FormulaError(f"it passes {keyword.arg or '**'}= to {name}")
        for argument in (*call.args, *(keyword.value for keyword in call.keywords)):
            self.validate_node(argument)

    def _resolve_callee(self, callee: ast.expr) -> tuple[str, int | None]:
        """The function's name, and its limit on positional arguments if it is a library's."""
        match callee:
            case ast.Attribute(value=owner, attr=method) if method in SUMMARY_METHODS and find_column_indices(owner):
                self.validate_node(owner)
                return f".{method}", 1
            case ast.Attribute():
                path = self._resolve_attribute(callee)
                return path, POSITIONAL_LIMITS.get(path)
            case ast.Name(id=name):
                return name, self._bind_function(name)
        raise FormulaError("it calls the result of an expression")

    def _bind_function(self, name: str) -> int | None:
        key = f"_function_{name}"
        if name not in RESERVED_FUNCTIONS and callable(self.variables.get(name)):
            self.namespace[key] = self.variables[name]
            return POSITIONAL_LIMITS.get(self.bindings.imports.get(name, ""))
        function = self.namespace[key] = RESERVED_FUNCTIONS.get(name) or DEFAULT_FUNCTIONS.get(name)
        if function is None:
            raise FormulaError(f"it calls {name}, which is not a function of the formula language")
        # These pass their arguments on to a ufunc, whose next positional argument is `out`.
        wrapper = RESERVED_FUNCTIONS["sqrt"]
        assert isinstance(wrapper, partial)
        return function.args[0].nin if isinstance(function, partial) and function.func is wrapper.func else None
