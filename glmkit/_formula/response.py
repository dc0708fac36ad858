"""The types of response on the left side of a formula, classified from its syntax tree."""

import ast
import math
from dataclasses import dataclass
from numbers import Real
from typing import Literal

import numpy as np

from glmkit._arrays import Array
from glmkit._formula.expressions import Expression
from glmkit._formula.functions import FACTOR_FUNCTIONS
from glmkit._formula.syntax import get_column_index, parse_source, strip_identity

_LOG_BASES = {"log": math.e, "log1p": math.e, "log2": 2.0, "log10": 10.0}


@dataclass(frozen=True)
class ColumnResponse:
    """A column of the data, as it is."""

    column: str


@dataclass(frozen=True)
class FactorResponse:
    """A column inside a call that only declares its levels, such as `ordered(y)`."""

    column: str


@dataclass(frozen=True)
class CbindResponse:
    """`cbind(successes, failures)`. `success_column` is None if the first argument is computed."""

    success_column: str | None


@dataclass(frozen=True)
class TransformedResponse:
    """`log(column + shift, base)` or `sqrt(column + shift)`. `log1p(y)` is a logarithm with a shift of 1."""

    column: str
    function: Literal["log", "sqrt"]
    base: float = math.e
    shift: float = 0.0

    def compute_inverse(self, values: Array) -> Array:
        """Transformed values, on the scale of the column."""
        if self.function == "sqrt":
            return np.maximum(values, 0) ** 2 - self.shift
        exponent = values * math.log(self.base)
        return np.expm1(exponent) if self.shift == 1 else np.exp(exponent) - self.shift

    def compute_inverse_derivative(self, values: Array) -> Array:
        if self.function == "sqrt":
            return 2 * np.maximum(values, 0)
        return math.log(self.base) * np.exp(values * math.log(self.base))


@dataclass(frozen=True)
class ComputedResponse:
    """Any other expression, such as `y / n`. It has no known inverse."""


type Response = ColumnResponse | FactorResponse | CbindResponse | TransformedResponse | ComputedResponse


def classify_response(expression: Expression) -> Response:
    if expression.is_column:
        return ColumnResponse(expression.columns[0])
    node = strip_identity(parse_source(expression.source))
    if not isinstance(node, ast.Call) or not node.args:
        return ComputedResponse()
    function, index = expression.function_name, get_column_index(node.args[0])
    column = None if index is None else expression.columns[index]
    if function == "cbind":
        return CbindResponse(column)
    if function in (*FACTOR_FUNCTIONS, "as_ordered") and column is not None:
        return FactorResponse(column)
    is_invertible = function == "sqrt" or function in _LOG_BASES
    return (_match_transform(expression, node) if is_invertible else None) or ComputedResponse()


def get_log_base(expression: Expression) -> float | None:
    """The base, if the outermost call is a logarithm whose base is a constant."""
    function, call = expression.function_name, strip_identity(parse_source(expression.source))
    if function not in _LOG_BASES or not isinstance(call, ast.Call):
        return None
    options = [*call.args[1:], *(keyword.value for keyword in call.keywords)]
    if not options:
        return _LOG_BASES[function]
    return _evaluate_constant(expression, options[0]) if function == "log" else None


def _match_transform(expression: Expression, call: ast.Call) -> TransformedResponse | None:
    function, shift = expression.function_name, _match_shift(expression, call.args[0])
    if shift is None:
        return None
    if function == "sqrt":
        return TransformedResponse(expression.columns[0], "sqrt", shift=shift)
    base = get_log_base(expression)
    if base is None or base <= 1:  # a base below 1 reverses the order of interval limits
        return None
    return TransformedResponse(expression.columns[0], "log", base, shift + 1 if function == "log1p" else shift)


def _match_shift(expression: Expression, node: ast.expr) -> float | None:
    """The constant of `column + constant`, or None if `node` has another form."""
    node = strip_identity(node)
    if get_column_index(node) is not None:
        return 0.0
    if not isinstance(node, ast.BinOp) or not isinstance(node.op, ast.Add | ast.Sub):
        return None
    is_sum = isinstance(node.op, ast.Add)
    for variable, constant in (
        [(node.left, node.right), (node.right, node.left)] if is_sum else [(node.left, node.right)]
    ):
        shift, value = _match_shift(expression, variable), _evaluate_constant(expression, constant)
        if shift is not None and value is not None:
            return shift + value if is_sum else shift - value
    return None


def _evaluate_constant(expression: Expression, node: ast.expr) -> float | None:
    value = expression.evaluate_constant(node)
    return float(value) if isinstance(value, Real) else None
