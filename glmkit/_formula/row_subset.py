"""The condition of `subset=`, evaluated in R's three-valued logic."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Literal

import numpy as np

from glmkit._arrays import Array
from glmkit._data.tables import AnyTable, Table
from glmkit._formula.call_sites import TransformState
from glmkit._formula.evaluation import evaluate_expression
from glmkit._formula.expressions import Expression
from glmkit._formula.parser import parse_expression
from glmkit._formula.python_source import format_tokens
from glmkit._formula.tokenizer import Token, split_tokens, tokenize
from glmkit.exceptions import DataError, FormulaError

# In this encoding, "and" is the minimum, "or" is the maximum, and "not" is TRUE - value.
FALSE, UNKNOWN, TRUE = 0, 1, 2

_OPERATOR_SPELLINGS = {"and": "&", "&&": "&", "or": "|", "||": "|"}
_NEGATIONS = ("!", "not", "~")


@dataclass(frozen=True)
class Predicate:
    """A condition with no logical operator, such as `age > 30`."""

    expression: Expression
    is_membership: bool  # as in R, a missing value is not %in% a set

    def iterate_expressions(self) -> Iterator[Expression]:
        yield self.expression

    def evaluate(self, table: Table, state: TransformState | None) -> Array:
        value = evaluate_expression(self.expression, table, state)
        factor = value.factor_codes
        if factor is not None and factor.values.dtype.kind == "b":
            truth = np.append(np.where(factor.values, TRUE, FALSE), UNKNOWN).astype(np.int8)[factor.codes]
        elif value.missing is not None and value.missing.all():
            truth = np.empty(len(table), np.int8)
        else:
            label = "the array" if self.expression.columns == ("(subset)",) else self.expression.name
            raise DataError(
                f"subset must be True or False in each row, and {label} is not. Pass a condition such as "
                '"age > 30" or a boolean mask. To select rows by label, pass data.index.isin(labels).'
            )
        if value.missing is not None:
            truth[value.missing] = FALSE if self.is_membership else UNKNOWN
        return truth


@dataclass(frozen=True)
class LogicalOperation:
    operator: Literal["&", "|", "!"]
    operands: tuple[Condition, ...]

    def iterate_expressions(self) -> Iterator[Expression]:
        for operand in self.operands:
            yield from operand.iterate_expressions()

    def evaluate(self, table: Table, state: TransformState | None) -> Array:
        values = [operand.evaluate(table, state) for operand in self.operands]
        if self.operator == "!":
            return TRUE - values[0]
        return reduce(np.minimum if self.operator == "&" else np.maximum, values)


type Condition = Predicate | LogicalOperation


def parse_condition(text: str, table: AnyTable, scope: Mapping[str, object]) -> tuple[Condition, AnyTable]:
    """Parse `text`. The table that is returned has the caller's arrays that `text` uses as columns."""

    def parse_tokens(tokens: list[Token]) -> Condition:
        nonlocal table
        if not tokens:
            raise FormulaError('an operand is missing. Write a condition such as "age > 30".')
        operator: Literal["|", "&"]
        for operator in ("|", "&"):  # from the lowest precedence
            if len(operands := split_tokens(tokens, operator)) > 1:
                return LogicalOperation(operator, tuple(map(parse_tokens, operands)))
        if tokens[0].kind != "column" and tokens[0].text in _NEGATIONS:
            return LogicalOperation("!", (parse_tokens(tokens[1:]),))
        if _is_parenthesized(tokens):
            return parse_tokens(tokens[1:-1])
        if len(split_tokens(tokens, "=")) > 1:
            raise FormulaError("= is not a comparison. Write ==.")
        expression, table = parse_expression(format_tokens(tokens), table, scope)
        return Predicate(expression, is_membership=len(split_tokens(tokens, "%in%")) > 1)

    try:
        condition = parse_tokens([_normalize_operator(token) for token in tokenize(text, table)])
    except FormulaError as error:
        raise FormulaError(f"In subset={text!r}: {error}") from None
    except RecursionError:
        raise FormulaError("subset has too many nested operators. Simplify it, or pass a boolean mask.") from None
    return condition, table


def _normalize_operator(token: Token) -> Token:
    is_operator = token.kind != "column" and token.text in _OPERATOR_SPELLINGS
    return Token("operator", _OPERATOR_SPELLINGS[token.text]) if is_operator else token


def _is_parenthesized(tokens: list[Token]) -> bool:
    depths = np.cumsum([(token.text == "(") - (token.text == ")") for token in tokens])
    return tokens[0].text == "(" and bool(depths[:-1].all())
