"""Encodes one expression of a formula: its spelling, the names that it uses, and its fitted state."""

import ast
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from types import ModuleType

import numpy as np
import pandas as pd

from glmkit._formula.expressions import Expression
from glmkit._formula.functions import FACTOR_FUNCTIONS, make_picklable
from glmkit._formula.python_source import build_python_source
from glmkit._formula.snapshot import copy_variable
from glmkit._formula.syntax import COLUMN_PREFIX, get_function_name, parse_source
from glmkit._formula.tokenizer import build_column_token, tokenize
from glmkit._storage.allowlist import Bindings, build_namespace, validate_constant_parts
from glmkit._storage.fields import Field, Record, to_json
from glmkit._storage.fitted_calls import decode_fitted_calls, encode_fitted_calls, list_custom_state
from glmkit._storage.library import DEFAULT_CONSTANTS, LIBRARY, find_library_path
from glmkit._storage.values import UnsupportedValueError, decode_value, encode_value
from glmkit.exceptions import FormulaError, GlmkitError

_MAX_TERM_LENGTH = 20_000  # characters
_COLUMN_NAME = re.compile(rf"(?<!\S){COLUMN_PREFIX}(\d+)(?!\S)")
_LEVEL_FUNCTIONS = (*FACTOR_FUNCTIONS, "cut")  # their arguments after the first describe levels


class MissingFunctionError(FormulaError):
    """`functions` lacks a function that the model uses."""


@dataclass(frozen=True)
class UserFunctions:
    """The argument `functions` of `load_model`."""

    functions: Mapping[str, Callable[..., object]]

    def get_function(self, name: str, user: str) -> Callable[..., object]:
        if name not in self.functions:
            raise MissingFunctionError(
                f"{user} uses the function {name!r}, whose code is not in the file. Pass it as "
                f"load_model(path, functions={{{name!r}: ...}})."
            )
        return self.functions[name]


def encode_expression(expression: Expression, row_count: int, needs_new_rows: bool = True) -> Record:
    """`row_count` is the number of fitted rows. A constant of that length or more is taken to be data."""
    record: Record = {"name": expression.name, "text": expression.text}
    if expression.is_column:
        return record | {"column": expression.columns[0]}
    try:
        if needs_new_rows and not expression.is_row_independent:
            raise FormulaError("its value in one row depends on other rows, so it cannot be computed for new ones")
        bindings = _collect_bindings(expression)
        build_namespace(expression.source, len(expression.columns), bindings)
        _reject_row_data(expression, bindings, row_count)
        record |= {
            "expression": _find_spelling(expression),
            "columns": expression.columns,
            "constants": {name: _encode_constant(name, value) for name, value in bindings.constants.items()},
            "imports": bindings.imports,
            "functions": list(bindings.functions),
            "calls": encode_fitted_calls(expression.fitted),
        }
        # Decoding applies the remaining checks of a load, so that they fail now.
        _decode_computation(Field(to_json(record)), bindings.functions.__getitem__)
    except GlmkitError as error:
        raise FormulaError(
            f"The term {expression.name} cannot be saved: {str(error).rstrip('.')}. A saved term may use columns, "
            "constants, operators, glmkit's formula functions and listed NumPy ones. Compute it as a column before "
            "fitting, or move the code into a function, write the term as f(x), and pass that function to "
            'load_model(path, functions={"f": f}).'
        ) from None
    return record


def _collect_bindings(expression: Expression) -> Bindings:
    compiled, namespace = expression.compiled, expression.namespace
    values = {
        name: namespace[name]
        for name in compiled.variable_names
        if name in expression.variables or name not in DEFAULT_CONSTANTS
    }
    values |= {name: value for name in compiled.function_names if callable(value := expression.variables.get(name))}
    constants, imports = {}, {}
    functions: dict[str, Callable[..., object]] = {}
    for name, value in sorted(values.items()):
        if not (callable(value) or isinstance(value, ModuleType)):
            constants[name] = value
        elif path := find_library_path(value):
            imports[name] = path
        elif isinstance(value, ModuleType):
            raise FormulaError(f"it uses the module {value.__name__} (import the function, and call it by its name)")
        else:
            functions[name] = value
    return Bindings(constants, imports, functions)


def _encode_constant(name: str, value: object) -> object:
    try:
        return encode_value(value)
    except UnsupportedValueError:
        raise FormulaError(f"the variable {name!r} is a {type(value).__name__}, which is not a constant") from None


def _reject_row_data(expression: Expression, bindings: Bindings, row_count: int) -> None:
    level_names = {
        node.id
        for call in ast.walk(parse_source(expression.source))
        if isinstance(call, ast.Call) and get_function_name(call) in _LEVEL_FUNCTIONS
        for node in (*call.args[1:], *(keyword.value for keyword in call.keywords))
        if isinstance(node, ast.Name)
    }
    candidates = [
        (f"the variable {name!r}", value) for name, value in bindings.constants.items() if name not in level_names
    ]
    candidates += [("its fitted state", value) for value in list_custom_state(expression.fitted)]
    for description, value in candidates:
        if (length := _find_max_length(value)) >= max(row_count, 2):
            raise FormulaError(f"{description} has {length:,} values, as many as the fitted rows, so it may be data")


def _find_max_length(value: object) -> int:
    if isinstance(value, np.ndarray | pd.Series | pd.DataFrame | pd.Index | pd.api.extensions.ExtensionArray):
        return max(value.shape, default=1)
    if isinstance(value, list | tuple | set | frozenset | dict):
        return max([len(value), *map(_find_max_length, value.values() if isinstance(value, dict) else value)])
    return len(value) if isinstance(value, range) else 1


def _find_spelling(expression: Expression) -> str:
    """Formula text that parses to `expression.source` with no data and none of the caller's variables."""
    generated = _COLUMN_NAME.sub(lambda match: _quote_column(expression.columns[int(match[1])]), expression.source)
    for text in (expression.text, generated):
        with suppress(FormulaError, SyntaxError):
            source, columns = build_python_source(tokenize(text, expression.columns))
            if columns == expression.columns and ast.compare(parse_source(source), parse_source(expression.source)):
                return text
    raise FormulaError("its spelling cannot be parsed without the data")


def _quote_column(name: str) -> str:
    return build_column_token(name).text if "`" in name else f"`{name}`"


def decode_expression(field: Field, functions: UserFunctions) -> Expression:
    name, text = field["name"].read_string(), field["text"].read_string()
    if field["expression"].is_null:
        return Expression(name, f"{COLUMN_PREFIX}0", (field["column"].read_string(),), text=text)

    def get_function(function_name: str) -> object:
        return copy_variable(make_picklable(functions.get_function(function_name, f"The term {name}")))

    try:
        return _decode_computation(field, get_function)
    except MissingFunctionError:
        raise
    except FormulaError as error:
        raise FormulaError(f"The term in {field.path!r} is not allowed: {str(error).rstrip('.')}.") from None


def _decode_computation(field: Field, get_function: Callable[[str], object]) -> Expression:
    if len(spelling := field["expression"].read_string()) > _MAX_TERM_LENGTH:
        raise FormulaError(f"it has over {_MAX_TERM_LENGTH:,} characters")
    bindings = Bindings(
        {name: decode_value(value) for name, value in field["constants"].read_mapping().items()},
        {name: _read_library_path(path) for name, path in field["imports"].read_mapping().items()},
        {name: get_function(name) for name in field["functions"].read_strings()},
    )
    try:
        source, columns = build_python_source(tokenize(spelling, field["columns"].read_strings()))
        expression = Expression(
            field["name"].read_string(),
            source,
            columns,
            build_namespace(source, len(columns), bindings),
            field["text"].read_string(),
            bindings.variables,
            decode_fitted_calls(field["calls"]),
        )
        expression.compiled  # noqa: B018 (compiling raises the remaining syntax errors)
        validate_constant_parts(expression, bindings)
    except (SyntaxError, RecursionError) as error:
        raise FormulaError(f"it cannot be parsed ({error})") from None
    return expression


def _read_library_path(field: Field) -> str:
    if (path := field.read_string()) not in LIBRARY:
        raise FormulaError(f"it imports {path!r}, which is not a listed module or function")
    return path
