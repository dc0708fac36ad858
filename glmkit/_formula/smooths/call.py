"""The syntax of a call to `s()`, and its value: the variables to which the fitted basis is applied."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from glmkit._data.columns import get_column_kind
from glmkit._formula.operands import FactorSpecification, Value, to_operand
from glmkit._formula.smooths.options import SmoothOptions
from glmkit._formula.tokenizer import Token, get_depth_change, split_tokens
from glmkit.exceptions import DataError, FormulaError

_KEYWORDS = ("k", "bs", "by", "knots")


@dataclass(frozen=True)
class SmoothCall:
    options: SmoothOptions
    by_name: str | None = None  # the name of the expression that multiplies the smooth


class SmoothArguments(NamedTuple):
    variable_call: list[Token]  # the call without its keyword arguments
    variable_count: int
    keywords: dict[str, list[Token]]


def is_smooth_call(tokens: list[Token]) -> bool:
    """Whether the tokens are one call to `s`, with nothing after it."""
    is_call = [token.text for token in tokens[:2]] == ["s", "("]
    return is_call and bool(np.cumsum(list(map(get_depth_change, tokens[1:-1]))).all())


def split_smooth_arguments(tokens: list[Token]) -> SmoothArguments:
    variables: list[list[Token]] = []
    keywords: dict[str, list[Token]] = {}
    for argument in filter(None, split_tokens(tokens[2:-1], ",")):
        if len(argument) < 3 or argument[1].text != "=":
            variables.append(argument)
        elif (name := argument[0].text) not in _KEYWORDS or name in keywords:
            raise FormulaError(f"s() takes each of {', '.join(_KEYWORDS)} at most once. Remove {name}=")
        else:
            keywords[name] = argument[2:]
    if len(variables) not in (1, 2) or any(len(tokens) == 1 and tokens[0].kind == "number" for tokens in variables):
        raise FormulaError("s() takes one or two variables, and then named arguments, as in s(x, k=20) or s(x, z)")
    if len(variables) == 2 and variables[0] == variables[1]:
        raise FormulaError("the two variables are the same. Remove one")
    joined = variables[0] if len(variables) == 1 else [*variables[0], Token("operator", ","), *variables[1]]
    return SmoothArguments([*tokens[:2], *joined, tokens[-1]], len(variables), keywords)


def stack_variables(*variables: Value) -> Value:
    """The variables of a smooth, as numeric columns."""
    for variable in variables:
        is_labels = np.ndim(variable) == 1 and get_column_kind(pd.Series(variable, copy=False)) in ("label", "bool")
        if is_labels or isinstance(variable, FactorSpecification):
            raise DataError(
                "a smooth needs numbers, and this variable is a factor. Add the factor as its own term, or write "
                "s(x, by=g) for a curve in each level. If it should hold numbers, convert it with pd.to_numeric"
            )
        if np.ndim(variable) != 1:
            raise FormulaError("each variable of a smooth must be one column. Name any other argument, as in k=20")
    columns = list(map(to_operand, variables))
    return columns[0] if len(columns) == 1 else np.array(columns).T
