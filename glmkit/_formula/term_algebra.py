"""The algebra of a formula's right side: from tokens to a list of terms.

The rules are patsy's. They are applied here because patsy's parser lets `x^2` vanish, recurses once for
each term, and expands a power in full before its size can be checked.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import chain

from glmkit._formula.random_syntax import (
    BARS,
    RandomProducts,
    build_nested_bar_error,
    find_bar_indices,
    find_closing_index,
    format_written_term,
    parse_groups,
)
from glmkit._formula.tokenizer import Token, get_depth_change
from glmkit.exceptions import DataError, FormulaError

MAX_COEFFICIENT_COUNT = 10_000
_OPERATORS = ("+", "-", "*", "/", ":", "^", "**", "%in%")

type Product = tuple[str, ...]  # the names of the expressions that a term multiplies
type ExpressionNamer = Callable[[list[Token]], str]


@dataclass
class TermSet:
    products: dict[frozenset[str], Product] = field(default_factory=dict)
    intercept: bool | None = None  # None if the formula does not specify it
    random_terms: list[RandomProducts] = field(default_factory=list)

    @classmethod
    def from_products(cls, products: Iterable[Product], intercept: bool | None = None) -> TermSet:
        term_set = cls({}, intercept)
        term_set.add_products(products)
        return term_set

    def add_products(self, products: Iterable[Product]) -> None:
        """Interactions are counted as they are added, because their number can grow exponentially."""
        for product in products:
            self.products.setdefault(frozenset(product), product)
            if len(product) > 1:
                self.validate_term_count(MAX_COEFFICIENT_COUNT)

    def validate_term_count(self, max_term_count: int) -> None:
        if len(self.products) > max_term_count:
            raise DataError(
                f"The formula has more than {max_term_count:,} terms, which is the limit on "
                "coefficients. Use fewer predictors, or lower-order interactions."
            )

    def list_products(self) -> list[Product]:
        return list(self.products.values())


class TermParser:
    """A recursive-descent parser of the right side.

    `name_expression` returns the name of the expression that some tokens spell, and `name_removed_expression`
    replaces it after a minus sign. `expand_dot` returns the terms of a `.`.
    """

    def __init__(
        self,
        tokens: list[Token],
        name_expression: ExpressionNamer,
        expand_dot: Callable[[], TermSet],
        name_removed_expression: ExpressionNamer | None = None,
    ) -> None:
        self.tokens, self.name_expression, self.expand_dot = tokens, name_expression, expand_dot
        self.name_removed_expression = name_removed_expression or name_expression
        self.index = 0

    def parse_terms(self) -> TermSet:
        terms = self._parse_sum()
        if self.index < len(self.tokens):
            raise self._build_missing_term_error()
        return terms

    def _peek_operator(self) -> str:
        is_operator = self.index < len(self.tokens) and self.tokens[self.index].kind == "operator"
        return self.tokens[self.index].text if is_operator else ""

    def _consume_operator(self, *operators: str) -> str:
        """The next token if it is one of `operators`, and otherwise an empty string."""
        operator = self._peek_operator()
        if operator not in operators:
            return ""
        self.index += 1
        return operator

    def _build_missing_term_error(self) -> FormulaError:
        preceding = " ".join(token.text for token in self.tokens[max(self.index - 4, 0) : self.index]) or "~"
        actual = repr(self.tokens[self.index].text) if self.index < len(self.tokens) else "nothing"
        return FormulaError(f"The formula needs a term after {preceding!r}, but has {actual}. Add or remove one.")

    def _parse_sum(self) -> TermSet:
        total = TermSet()
        operator = self._consume_operator("+", "-") or "+"
        while operator:
            while sign := self._consume_operator("+", "-"):
                operator = "+" if sign == operator else "-"
            if operator == "+":
                operand = self._parse_product()
                total.add_products(operand.list_products())
                total.random_terms += operand.random_terms
            else:
                operand = self._parse_removed_product()
                for key in operand.products:
                    total.products.pop(key, None)
                removed_keys = {term.key for term in operand.random_terms}
                total.random_terms = [term for term in total.random_terms if term.key not in removed_keys]
            if operand.intercept is not None:
                total.intercept = operand.intercept == (operator == "+")
            operator = self._consume_operator("+", "-")
        return total

    def _parse_removed_product(self) -> TermSet:
        name_expression, self.name_expression = self.name_expression, self.name_removed_expression
        terms = self._parse_product()
        self.name_expression = name_expression
        return terms

    def _parse_product(self) -> TermSet:
        left = self._parse_interaction()
        while operator := self._consume_operator("*", "/"):
            right = self._parse_interaction()
            _reject_random_operands(operator, left, right)
            if operator == "*":
                added = chain(right.list_products(), _cross_terms(left, right, operator))
            else:
                parent = tuple(dict.fromkeys(name for product in left.list_products() for name in product))
                added = chain(_cross_terms(TermSet.from_products([parent]) if parent else left, right, operator))
            left = TermSet.from_products(chain(left.list_products(), added), left.intercept)
        return left

    def _parse_interaction(self) -> TermSet:
        left = self._parse_power()
        while operator := self._consume_operator(":", "%in%"):
            left = TermSet.from_products(_cross_terms(left, self._parse_power(), operator))
        return left

    def _parse_power(self) -> TermSet:
        base = self._parse_operand()
        while self._consume_operator("^", "**"):
            _reject_random_operands("^", base)
            exponent = self.tokens[self.index].text if self.index < len(self.tokens) else ""
            self.index += 1
            if len(base.products) < 2 or not exponent.isdecimal() or int(exponent) < 1:
                raise _build_power_error(base, exponent)
            crossed = TermSet.from_products(base.list_products(), base.intercept)
            for _ in range(min(int(exponent), len(base.products)) - 1):
                crossed.add_products(_cross_terms(base, crossed, "^"))
            base = crossed
        return base

    def _parse_operand(self) -> TermSet:
        if self._consume_operator("("):
            end = find_closing_index(self.tokens, self.index - 1)
            if find_bar_indices(enclosed := self.tokens[self.index : end]):
                self.index = end + 1
                return TermSet(random_terms=self._parse_random_term(enclosed))
            terms = self._parse_sum()
            if not self._consume_operator(")"):
                raise self._build_missing_term_error()
            return terms
        match self._consume_expression():
            case []:
                raise self._build_missing_term_error()
            case [Token("operator", ".")]:
                return self.expand_dot()
            case [Token("number", "0" | "1" as number)]:
                return TermSet(intercept=number == "1")
            case [Token("number", number)]:
                raise FormulaError(
                    f"The number {number} is not a term. Put arithmetic inside I(), as in "
                    f"I({number} * x), and backticks around a column's name, as in `{number}`."
                )
            case tokens:
                return TermSet.from_products([(self.name_expression(tokens),)])

    def _parse_random_term(self, tokens: list[Token]) -> list[RandomProducts]:
        """The terms that `tokens`, which have a bar outside all brackets, expand to."""
        bar_index, text = find_bar_indices(tokens)[0], format_written_term(tokens)
        groups = parse_groups(tokens[bar_index + 1 :], self.name_expression, text)
        effects = TermSet(intercept=False)
        if bar_index:
            parser = TermParser(tokens[:bar_index], self.name_expression, self.expand_dot, self.name_removed_expression)
            effects = parser.parse_terms()
        if effects.random_terms:
            raise build_nested_bar_error(text)
        products = sorted([*([] if effects.intercept is False else [()]), *effects.list_products()], key=len)
        if not products:
            raise FormulaError(f"{text} has no effect before the bar. For a random intercept, write (1 | g).")
        blocks = [tuple(products)] if tokens[bar_index].text == "|" else [(product,) for product in products]
        return [RandomProducts(block, group) for group in groups for block in blocks]

    def _consume_expression(self) -> list[Token]:
        """The tokens up to the next formula operator that is outside brackets."""
        start, depth = self.index, 0
        while self.index < len(self.tokens) and (depth or self._peek_operator() not in (*_OPERATORS, ")")):
            depth += get_depth_change(self.tokens[self.index])
            if not depth and self._peek_operator() in BARS:
                raise FormulaError(
                    'The formula has a | outside parentheses. For a two-part model such as y ~ x | z, write "y ~ x" '
                    'with zero_inflation="~ z" or hurdle="~ z". For a random effect, write (1 | g). '
                    'For "or", write I(a | b).'
                )
            self.index += 1
        return self.tokens[start : self.index]


def _build_power_error(base: TermSet, exponent: str) -> FormulaError:
    text = " + ".join(":".join(product) for product in base.list_products()) or "x"
    text = f"({text})" if len(base.products) > 1 else text
    power = exponent if exponent[:1].isalnum() else "2"
    return FormulaError(
        f"In a formula, ^ crosses terms, as in (a + b)^2, so {text}^{power} is not a power. "
        f"For the power, write I({text}^{power})."
    )


def _reject_random_operands(operator: str, *operands: TermSet) -> None:
    if random_terms := [term for operand in operands for term in operand.random_terms]:
        raise FormulaError(
            f"The random term {random_terms[0].format_term()} cannot be an operand of {operator}. Add it with +. "
            'For a random slope of x, write (x | g), and for "or", write I(a | b).'
        )


def _cross_terms(left: TermSet, right: TermSet, operator: str) -> Iterable[Product]:
    _reject_random_operands(operator, left, right)
    if any(side.intercept is not None and not side.products for side in (left, right)):
        raise FormulaError(
            f"In a formula, {operator} joins terms, and 0 and 1 are not terms. "
            "Put arithmetic inside I(), as in I(1 / x)."
        )
    if len(left.products) == 1 and left.products.keys() == right.products.keys():
        text = ":".join(left.list_products()[0])
        raise FormulaError(f"{text}{operator}{text} is only {text} in a formula. For a square, write I({text}^2).")
    left_products, right_products = left.list_products(), right.list_products()
    return (tuple(dict.fromkeys(first + second)) for first in left_products for second in right_products)
