"""Resolve each name in an expression to a column, a variable of the caller's, a function or a constant."""

import builtins
import re
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from glmkit._data.tables import AnyTable, Table, describe_unknown_column
from glmkit._formula.compiler import CompiledExpression, compile_expression
from glmkit._formula.diagnostics import build_syntax_error, build_unknown_function_error
from glmkit._formula.dollar_operator import get_element
from glmkit._formula.expressions import Expression
from glmkit._formula.functions import (
    CONSTANTS,
    CORE_FUNCTIONS,
    OPERATOR_FUNCTIONS,
    OVERRIDABLE_FUNCTIONS,
    VECTOR_FUNCTIONS,
    find_overridden_names,
    make_picklable,
)
from glmkit._formula.operands import Value
from glmkit._formula.python_source import build_python_source, format_tokens, to_identifier
from glmkit._formula.scope import Scope, UpdateScope, chain_scopes
from glmkit._formula.smooths.call import SmoothCall, is_smooth_call, split_smooth_arguments
from glmkit._formula.smooths.options import build_smooth_options
from glmkit._formula.snapshot import copy_variable
from glmkit._formula.syntax import COLUMN_PREFIX
from glmkit._formula.tokenizer import Token
from glmkit._formula.transforms import STATEFUL_TRANSFORMS
from glmkit.exceptions import FormulaError

_RESERVED_CONSTANTS = ("np", "TRUE", "FALSE")
_AMBIGUOUS_COLUMN_NAME = re.compile(r"[:(\[]|^Intercept$|^$")  # it could be read as another coefficient's name
_ARRAY_TYPES = (np.ndarray, pd.Series, pd.Index, pd.api.extensions.ExtensionArray, list)


class ExpressionRegistry:
    """Builds the expressions of one formula, and adds the caller's arrays that they use to `table`."""

    def __init__(self, table: AnyTable, scope: Scope) -> None:
        self.table = table
        self.scope = scope if isinstance(scope, UpdateScope) else UpdateScope(scope, {}, frozenset())
        self.array_columns = set(self.scope.array_columns)
        self.expressions: dict[str, Expression] = {}
        self._copies: dict[int, tuple[object, object]] = {}  # original and copy, by the original's id

    def register_expression(self, tokens: list[Token]) -> str:
        """The name under which the expression is stored in `expressions`."""
        scope = chain_scopes(self.scope.bindings.get(_format_text(tokens), {}), self.scope.current)
        is_smooth = is_smooth_call(tokens) and not callable(scope.get("s"))
        return self._store_expression((self._build_smooth if is_smooth else self._build_expression)(tokens, scope))

    def _store_expression(self, expression: Expression) -> str:
        name = expression.name
        while not expression.is_column and self.expressions.get(name, expression).source != expression.source:
            name = f"({name})"  # a column has the same name as this expression
        self.expressions.setdefault(name, replace(expression, name=name))
        return name

    def _build_smooth(self, tokens: list[Token], scope: Scope) -> Expression:
        text = format_tokens(tokens)
        try:
            call, variable_count, keywords = split_smooth_arguments(tokens)
            arguments = {
                name: self._build_expression(value, scope, is_constant=name != "by") for name, value in keywords.items()
            }
            variables = {name: value for argument in arguments.values() for name, value in argument.variables.items()}
            by = arguments.pop("by", None)
            if any(argument.columns for argument in arguments.values()):
                raise FormulaError("k, bs and knots cannot use a column. Write their values, as in knots=c(0, 12)")
            values = {name: argument.evaluate(Table({})) for name, argument in arguments.items()}
            options = build_smooth_options(variable_count, **values)
        except FormulaError as error:
            raise FormulaError(f"In {text}: {str(error).rstrip('.')}.") from None
        expression = self._build_expression(call, scope, is_smooth=True)
        smooth = SmoothCall(options, None if by is None else self._store_expression(by))
        return replace(expression, name=text, text=text, variables=expression.variables | variables, smooth=smooth)

    def _build_expression(
        self, tokens: list[Token], scope: Scope, is_constant: bool = False, is_smooth: bool = False
    ) -> Expression:
        text = _format_text(tokens)
        smooth_count = sum((name.text, opener.text) == ("s", "(") for name, opener in pairwise(tokens))
        if smooth_count > is_smooth and not callable(scope.get("s")):
            raise FormulaError(f"In {text}: a smooth cannot be part of an expression. Add s() as its own term, with +.")
        unbound = [token for token in tokens if token.kind == "element" and token.text not in scope]
        scope = chain_scopes({token.text: get_element(token, scope) for token in unbound}, scope)
        variables: dict[str, object] = {}
        if not is_constant:
            tokens = [self._attach_array(tokens, index, scope, variables) for index in range(len(tokens))]
        source, columns = build_python_source(tokens)
        for column in columns:
            if column not in self.table:
                advice = describe_unknown_column(column, self.table.column_names)
                raise FormulaError(f"The data have no column {column!r}. {advice}")
        if source == f"{COLUMN_PREFIX}0":
            name, namespace = _format_column_name(tokens[0]), {}
        else:
            compiled = self._compile_source(source, tokens, scope)
            name, namespace = text, self._build_namespace(compiled, tokens, scope, variables)
            has_vector = compiled.function_names & VECTOR_FUNCTIONS or any(
                map(pd.api.types.is_list_like, variables.values())
            )
            if not columns and not has_vector and not is_constant:
                advice = describe_unknown_column(name, self.table.column_names)
                raise FormulaError(f"{name} uses no column of the data. {advice}")
        return Expression(name, source, columns, namespace, text, variables)

    def _attach_array(self, tokens: list[Token], index: int, scope: Scope, variables: dict[str, object]) -> Token:
        """The token at `index`, as a column if it names an array with one value for each row."""
        token = tokens[index]
        is_stale_column = token.kind == "column" and token.text in self.scope.array_columns
        if not (is_stale_column or token.kind in ("name", "element")) or token.text not in scope:
            return token
        value = scope[token.text]
        if is_stale_column and not pd.api.types.is_list_like(value):
            return Token("name", token.text)
        previous = tokens[index - 1].text if index else ""
        following = tokens[index + 1].text if index + 1 < len(tokens) else ""
        if previous == "=" or following in ("=", "(") or not _has_value_for_each_row(value, self.table):
            return token
        self.table = self.table.with_column(token.text, value, repr(token.text))
        self.array_columns.add(token.text)
        variables[token.text] = self._copy_once(value)
        return Token("column", token.text, token.text)

    def _compile_source(self, source: str, tokens: list[Token], scope: Scope) -> CompiledExpression:
        functions = {token.text: scope.get(token.text) for token in tokens if token.kind == "name"}
        try:
            return compile_expression(source, find_overridden_names(functions))
        except FormulaError as error:
            raise FormulaError(f"In {format_tokens(tokens)}: {error}.") from None
        except (SyntaxError, ValueError, RecursionError) as error:
            raise build_syntax_error(tokens, error, self.table.column_names) from None

    def _build_namespace(
        self, compiled: CompiledExpression, tokens: list[Token], scope: Scope, variables: dict[str, object]
    ) -> dict[str, object]:
        """The globals of the compiled code. The caller's variables among them are also stored in `variables`."""
        spellings = {to_identifier(token).partition(".")[0]: token for token in reversed(tokens)}
        namespace: dict[str, object] = {}
        for name in compiled.function_names:
            function: object = STATEFUL_TRANSFORMS.get(name) or CORE_FUNCTIONS.get(name) or OPERATOR_FUNCTIONS.get(name)
            if function is None and callable(scope.get(name)):
                function = variables[name] = self._copy_once(scope[name])
            namespace[f"_function_{name}"] = _get_library_function(name) if function is None else function
        for identifier in compiled.variable_names:
            token = spellings.get(identifier, Token("name", identifier))
            name = token.text if token.kind == "element" else identifier
            if name in scope and name not in _RESERVED_CONSTANTS:
                namespace[identifier] = variables[name] = self._copy_once(scope[name])
            elif name in CONSTANTS:
                namespace[identifier] = CONSTANTS[name]
            else:
                raise FormulaError(
                    f"{token.text!r} is not a column of the data, or one of your variables. "
                    f"{describe_unknown_column(token.text, self.table.column_names)}"
                )
        return namespace

    def _copy_once(self, value: object) -> object:
        if id(value) not in self._copies:
            self._copies[id(value)] = value, copy_variable(make_picklable(value))
        return self._copies[id(value)][1]


def _has_value_for_each_row(value: Value, table: AnyTable) -> bool:
    is_array = isinstance(value, _ARRAY_TYPES) and np.iterable(value)
    return is_array and len(value) == table.get_row_count() and np.ndim(value) == 1


def _format_text(tokens: list[Token]) -> str:
    return tokens[0].text if len(tokens) == 1 and tokens[0].kind == "column" else format_tokens(tokens)


def _format_column_name(token: Token) -> str:
    """The name of a term that is a bare column."""
    if not _AMBIGUOUS_COLUMN_NAME.search(token.column) and not token.text.startswith("Q("):
        return token.column
    return "`Intercept`" if token.text == "Intercept" else token.text


def _get_library_function(name: str) -> object:
    for functions in (OVERRIDABLE_FUNCTIONS, CONSTANTS, vars(builtins)):
        if callable(functions.get(name)):
            return functions[name]
    raise build_unknown_function_error(name)
