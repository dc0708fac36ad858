"""The types of term on the right side of a formula.

A new type is a class here, a member of `Term`, and a case in `build_term`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from glmkit._formula.expressions import Expression
from glmkit.exceptions import FormulaError


class FixedTerm(tuple[int, ...]):
    """A product of predictors whose coefficients all rows share, as indices into `Formula.predictors`."""

    __slots__ = ()


class SmoothTerm(FixedTerm):
    """A call to `s()`, followed by its `by` predictor if it has one. Its subterms have penalties."""

    __slots__ = ()


@dataclass(frozen=True)
class OffsetTerm:
    """An expression whose coefficient is fixed at 1."""

    expression: Expression


@dataclass(frozen=True)
class RandomTerm:
    """Products of predictors whose coefficients vary between groups. `||` and `/` expand to several of these."""

    name: str
    text: str  # the spelling that parses to this term
    terms: tuple[tuple[int, ...], ...]  # indices into `Formula.predictors`, with the intercept as the empty term
    group_name: str
    group: tuple[int, ...]  # indices into `Formula.group_expressions`


type Term = FixedTerm | OffsetTerm | RandomTerm


def is_predictor(expression: Expression) -> bool:
    """Whether the expression contributes columns to the model matrix."""
    return expression.function_name != "offset"


def build_term(expressions: Sequence[Expression], predictor_indices: Mapping[str, int]) -> FixedTerm | OffsetTerm:
    """The typed term for a product of expressions."""
    name = ":".join(expression.name for expression in expressions)
    if smooth := next((expression.smooth for expression in expressions if expression.smooth), None):
        if len(expressions) > 1:
            raise FormulaError(
                f"A smooth cannot be part of the interaction {name}. Write s(x, by=g) for a curve that depends on a "
                "factor or a number, or s(x, z) for a surface."
            )
        return SmoothTerm(predictor_indices[key] for key in (name, smooth.by_name) if key is not None)
    if all(map(is_predictor, expressions)):
        return FixedTerm(predictor_indices[expression.name] for expression in expressions)
    if len(expressions) > 1:
        raise FormulaError(f"An offset cannot be part of the interaction {name}. Add it with +.")
    return OffsetTerm(expressions[0])
