"""From the text of a formula to its response and terms."""

import reprlib
from collections.abc import Collection, Mapping

from glmkit._data.tables import AnyTable
from glmkit._formula.dollar_operator import resolve_data_elements
from glmkit._formula.expressions import Expression
from glmkit._formula.formula import PART_BY_OPTION, Formula, PartFormula
from glmkit._formula.name_resolution import ExpressionRegistry
from glmkit._formula.python_source import format_tokens
from glmkit._formula.random_syntax import BARS
from glmkit._formula.scope import Scope
from glmkit._formula.term_algebra import MAX_COEFFICIENT_COUNT, TermParser, TermSet
from glmkit._formula.term_builder import TermBuilder
from glmkit._formula.terms import FixedTerm, OffsetTerm
from glmkit._formula.tokenizer import Token, build_column_token, split_formula, split_tokens, tokenize
from glmkit.exceptions import FormulaError


def parse_formula(
    text: str,
    table: AnyTable,
    scope: Scope,
    *,
    reserved: Collection[str] = (),
    two_columns: bool = False,
    max_term_count: int = MAX_COEFFICIENT_COUNT,
    allow_random_terms: bool = False,
    part_texts: Mapping[str, str] | None = None,
) -> tuple[Formula, AnyTable]:
    """The formula, and the table with a column for each of the caller's arrays that the formula uses.

    A `.` excludes the `reserved` columns. With `two_columns`, `s + f` on the left is `cbind(s, f)`.
    `part_texts` has the one-sided formulas of the other parts, by the keys of `PART_BY_OPTION`.
    """
    registry = ExpressionRegistry(table, scope)
    left, right = resolve_data_elements(split_formula(text, table), table, scope, registry.array_columns)
    if two_columns and len(summands := split_tokens(left, "+")) == 2 and all(summands):
        function, opener, comma, closer = tokenize("cbind(,)", ())
        left = [function, opener, *summands[0], comma, *summands[1], closer]
        text = f"{format_tokens(left)} ~ {text.partition('~')[2].strip()}"
    response = registry.expressions[registry.register_expression(left)] if left else None
    _reject_smooth(response)

    def expand_dot() -> TermSet:
        excluded = {*reserved, *(response.columns if response else ()), *_find_group_columns(right, registry)}
        tokens = (build_column_token(name) for name in table.column_names if name not in excluded)
        return TermSet.from_products((registry.register_expression([token]),) for token in tokens)

    term_set = TermParser(right, registry.register_expression, expand_dot).parse_terms()
    term_set.validate_term_count(max_term_count)
    if term_set.random_terms and not allow_random_terms:
        raise FormulaError(
            f"The random term {term_set.random_terms[0].format_term()} needs a model: use gk.glm, or remove it. "
            'For "or", write I(a | b).'
        )
    builder = TermBuilder(registry.expressions)
    terms = (*builder.build_terms(term_set), *builder.build_random_terms(term_set))
    parts = {
        PART_BY_OPTION[option]: _parse_part(option, part_text, term_set, registry, builder)
        for option, part_text in (part_texts or {}).items()
    }
    if response and response.name in (*builder.predictor_indices, *builder.group_indices):
        raise FormulaError(f"{response.name} is on both sides of the formula. Remove it from the right.")
    formula = Formula(
        _normalize_text(text),
        response,
        tuple(registry.expressions[name] for name in builder.predictor_indices),
        terms,
        term_set.intercept is not False,
        frozenset(registry.array_columns),
        tuple(registry.expressions[name] for name in builder.group_indices),
        parts,
    )
    return formula, registry.table


def split_part_formula(option: str, text: object, table: AnyTable) -> list[Token]:
    """The tokens after the ~ of the one-sided formula that is the value of `option`."""
    sides = split_tokens(tokenize(text, table), "~") if isinstance(text, str) else []
    if len(sides) != 2 or sides[0]:
        raise FormulaError(
            f'{option} must be a one-sided formula, such as "~ x", or "~ 1" for a constant, not {reprlib.repr(text)}.'
        )
    return sides[1]


def _parse_part(
    option: str, text: str, mean_terms: TermSet, registry: ExpressionRegistry, builder: TermBuilder
) -> PartFormula:
    """As in glmmTMB, a `.` stands for the fixed terms of the mean."""

    def register_expression(tokens: list[Token]) -> str:
        if [token.text for token in tokens[:2]] == ["s", "("] and not callable(registry.scope.get("s")):
            raise FormulaError(
                f"{format_tokens(tokens)} is a smooth, which only the formula of the mean takes. "
                "Use a regression spline such as ns(x, df=4)."
            )
        return registry.register_expression(tokens)

    def expand_dot() -> TermSet:
        return TermSet.from_products(
            names
            for names in mean_terms.list_products()
            if all(registry.expressions[name].function_name not in ("offset", "s") for name in names)
        )

    tokens = split_part_formula(option, text, registry.table)
    try:
        tokens = resolve_data_elements(([], tokens), registry.table, registry.scope, registry.array_columns)[1]
        term_set = TermParser(tokens, register_expression, expand_dot).parse_terms()
        if term_set.random_terms:
            raise FormulaError(
                f"{term_set.random_terms[0].format_term()} is a random term, which only the formula of the mean "
                "takes. Remove it, or add the grouping column as a factor."
            )
        terms = builder.build_terms(term_set)
        fixed_terms = tuple(term for term in terms if isinstance(term, FixedTerm))
        if not fixed_terms and term_set.intercept is False:
            raise FormulaError('there are no terms and no intercept. For a constant, write "~ 1".')
    except FormulaError as error:
        raise FormulaError(f"In {option}={text!r}: {error}") from None
    offsets = tuple(term.expression for term in terms if isinstance(term, OffsetTerm))
    return PartFormula(option, _normalize_text(text), fixed_terms, offsets, term_set.intercept is not False)


def _find_group_columns(tokens: list[Token], registry: ExpressionRegistry) -> set[str]:
    """The columns after the bars of the random terms, which must be known before a `.` is expanded."""
    if not any(token.text in BARS for token in tokens):
        return set()
    placeholders = [("\0a",), ("\0b",)]  # two terms, so that .^2 is valid
    parser = TermParser(tokens, registry.register_expression, lambda: TermSet.from_products(placeholders))
    names = (name for term in parser.parse_terms().random_terms for name in term.group_names)
    return {column for name in names for column in registry.expressions[name].columns}


def _normalize_text(text: str) -> str:
    return text.replace("\n", " ").strip()


def parse_expression(text: str, table: AnyTable, scope: Scope) -> tuple[Expression, AnyTable]:
    """One expression, such as "age > 30", and the table with a column for each of the caller's arrays in it."""
    registry = ExpressionRegistry(table, scope)
    tokens = resolve_data_elements(([], tokenize(text, table)), table, scope)[1]
    if not tokens:
        raise FormulaError(f'{text!r} is empty. Write an expression, such as "age > 30".')
    expression = registry.expressions[registry.register_expression(tokens)]
    _reject_smooth(expression)
    return expression, registry.table


def _reject_smooth(expression: Expression | None) -> None:
    if expression is not None and expression.smooth:
        raise FormulaError(f"{expression.name} is a smooth. It can only be a term on the right side of a formula.")
