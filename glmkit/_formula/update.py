"""Apply a change such as ". ~ . + z" to a formula.

An expression that `.` keeps has the variables that it was first parsed with. A newly written one reads the
caller's current variables. If the two would have the same name, the new one's variable gets a numbered alias.
"""

from collections.abc import Iterable, Mapping
from itertools import count

from glmkit._data.tables import AnyTable, describe_unknown_column
from glmkit._formula.dollar_operator import get_element, resolve_data_elements
from glmkit._formula.formula import PART_BY_OPTION, Formula, PartFormula, format_right_side
from glmkit._formula.functions import make_picklable
from glmkit._formula.parser import split_part_formula
from glmkit._formula.python_source import format_tokens
from glmkit._formula.scope import Scope, UpdateScope, chain_scopes
from glmkit._formula.snapshot import is_same_value
from glmkit._formula.term_algebra import TermParser, TermSet
from glmkit._formula.terms import RandomTerm
from glmkit._formula.tokenizer import Token, split_formula, tokenize
from glmkit.exceptions import FormulaError

_DOT = Token("operator", ".")
_REBOUND_MARK = "\0"  # ends the key of a new expression that has a kept one's text, and other values


class _KeptToken(Token):
    """A token that a `.` expanded to."""


def update_formula(
    formula: Formula, change: str, part_changes: Mapping[str, str], table: AnyTable, scope: Scope
) -> tuple[str, dict[str, str], UpdateScope]:
    """The texts of the formula and its parts, in which each `.` is that side of `formula`, and their scope.

    `part_changes` has one-sided formulas, by the keys of `PART_BY_OPTION`.
    """
    updater = _FormulaUpdater(formula, table, scope)
    text = updater.apply_change(change)
    part_texts = {option: updater.apply_part_change(option, part) for option, part in part_changes.items()}
    return text, part_texts, UpdateScope(updater.scope, updater.bindings, updater.array_columns)


def _list_keys(term_set: TermSet) -> list[str]:
    products = term_set.list_products()
    for term in term_set.random_terms:
        products += [*term.products, term.group_names]
    return [key for keys in products for key in keys]


def _is_atomic(tokens: list[Token]) -> bool:
    """Whether the tokens are one name, or one call without nested parentheses."""
    inner_texts = {token.text for token in tokens[2:-1]}
    is_call = len(tokens) > 2 and (tokens[1].text, tokens[-1].text) == ("(", ")") and not inner_texts & {"(", ")"}
    return len(tokens) == 1 or is_call


class _FormulaUpdater:
    def __init__(self, formula: Formula, table: AnyTable, scope: Scope) -> None:
        self.formula, self.table = formula, table
        self.previous_variables = formula.caller_variables
        # A variable that has gone out of scope keeps its previous value.
        self.scope = chain_scopes(scope, self.previous_variables)
        self.previous_bindings = {expression.text: expression.variables for expression in formula.expressions}
        self.array_columns = frozenset(name for name in formula.array_columns if name not in table.column_names)
        self.tokens_by_key: dict[str, list[Token]] = {}
        self.bindings: dict[str, Scope] = {}
        self.kept_bindings: dict[str, dict[str, object]] = {}

    def apply_change(self, change: str) -> str:
        left, right = self._resolve_elements(split_formula(change, self.table))
        response_key = self._register_expression(self._expand_left_side(left or [_DOT]))
        formula = self.formula
        right = self._expand_right_side(right or [_DOT], formula, formula.random_terms)
        term_set = TermParser(right, self._register_term, TermSet, self._get_removed_key).parse_terms()
        texts = self._bind_expressions([response_key, *_list_keys(term_set)])
        return f"{texts[response_key]} ~ {self._format_terms(term_set, texts)}"

    def apply_part_change(self, option: str, change: str) -> str:
        right = self._resolve_elements(([], split_part_formula(option, change, self.table)))[1]
        previous = self.formula.parts.get(PART_BY_OPTION[option])
        if previous is None and _DOT in right:
            return change  # its dot stands for the terms of the mean
        right = right if previous is None else self._expand_right_side(right, previous, ())
        term_set = TermParser(right, self._register_term, TermSet, self._get_removed_key).parse_terms()
        return f"~ {self._format_terms(term_set, self._bind_expressions(_list_keys(term_set)))}"

    def _resolve_elements(self, sides: tuple[list[Token], list[Token]]) -> tuple[list[Token], list[Token]]:
        left, right = resolve_data_elements(sides, self.table, self.scope)
        elements = [token for token in (*left, *right) if token.kind == "element" and token.variable in self.scope]
        self.scope = chain_scopes({token.text: get_element(token, self.scope) for token in elements}, self.scope)
        return left, right

    def _bind_expressions(self, keys: list[str]) -> dict[str, str]:
        """The text of each key. The variables of each expression are stored in `bindings`."""
        kept = {key: self.previous_bindings[key] for key in keys if key in self.previous_bindings}
        self.bindings.update(kept)
        self.kept_bindings.update(kept)
        return {
            key: key if key in kept else self._bind_new_expression(key, self.kept_bindings)
            for key in dict.fromkeys(keys)
        }

    def _format_terms(self, term_set: TermSet, texts: dict[str, str]) -> str:
        fixed_terms: list[str] = []
        offsets: list[str] = []
        for keys in sorted(term_set.list_products(), key=len):
            (offsets if self._is_offset(keys[0]) else fixed_terms).append(":".join(texts[key] for key in keys))
        random_terms = {term.key: term.format_term(texts.__getitem__) for term in term_set.random_terms}
        return format_right_side([*fixed_terms, *random_terms.values(), *offsets], term_set.intercept is not False)

    def _tokenize_kept(self, text: str) -> list[Token]:
        return [_KeptToken(*token) for token in tokenize(text, self.table)]

    def _replace_dots(self, tokens: list[Token], text: str) -> list[Token]:
        replacement = self._tokenize_kept(text)
        return [new for token in tokens for new in (replacement if token == _DOT else [token])]

    def _expand_left_side(self, tokens: list[Token]) -> list[Token]:
        is_dot_isolated = len(tokens) < 2 or [token.text for token in tokens[1:]] == ["(", ".", ")"]
        previous = self.formula.left
        needs_parentheses = not is_dot_isolated and not _is_atomic(tokenize(previous, self.table))
        return self._replace_dots(tokens, f"({previous})" if needs_parentheses else previous)

    def _expand_right_side(
        self, tokens: list[Token], previous: Formula | PartFormula, random_terms: tuple[RandomTerm, ...]
    ) -> list[Token]:
        if _DOT not in tokens:
            return tokens
        terms = " + ".join(map(self.formula.get_term_text, previous.terms))
        # Offsets, random terms and a removed intercept are outside any operator that is applied to the dot.
        outer_terms = [
            *([] if previous.intercept else ["0"]),
            *(offset.text for offset in previous.offsets),
            *(term.text for term in random_terms),
        ]
        prefix = self._tokenize_kept("".join(f"{term} + " for term in outer_terms))
        return prefix + self._replace_dots(tokens, f"({terms or int(previous.intercept)})")

    def _is_offset(self, key: str) -> bool:
        return [token.text for token in self.tokens_by_key[key][:2]] == ["offset", "("]

    def _register_term(self, tokens: list[Token]) -> str:
        if len(tokens) == 1 and tokens[0].kind == "name" and tokens[0].text not in self.scope:
            advice = describe_unknown_column(tokens[0].text, self.table.column_names)
            raise FormulaError(f"{tokens[0].text!r} is not a column. {advice}")
        return self._register_expression(tokens)

    def _register_expression(self, tokens: list[Token]) -> str:
        key = format_tokens(tokens)
        if self._find_changed_variables(tokens, [self.previous_bindings.get(key, {})]):
            key += _REBOUND_MARK
        self.tokens_by_key.setdefault(key, tokens)
        return key

    def _get_removed_key(self, tokens: list[Token]) -> str:
        """A term after a minus sign names the kept term, whatever its variables now hold."""
        text = format_tokens(tokens)
        return text if text in self.previous_bindings else self._register_term(tokens)

    def _get_variable_name(self, token: Token) -> str | None:
        if token.kind == "element" or token.text in self.array_columns:
            return token.text
        return token.variable if token.kind == "name" else None

    def _find_changed_variables(self, tokens: list[Token], bindings: Iterable[Scope]) -> set[str]:
        """The newly written variables whose current value differs from that in one of `bindings`."""
        names = {self._get_variable_name(token) for token in tokens if not isinstance(token, _KeptToken)}
        return {
            name
            for variables in bindings
            for name in variables
            if name in names and not is_same_value(variables[name], make_picklable(self.scope[name]))
        }

    def _bind_new_expression(self, key: str, kept: dict[str, dict[str, object]]) -> str:
        """The text of a newly written expression. Its entry in `bindings` holds its aliases and kept variables."""
        tokens, text = self.tokens_by_key[key], key.removesuffix(_REBOUND_MARK)
        kept_names = {self._get_variable_name(token) for token in tokens if isinstance(token, _KeptToken)}
        variables = {name: value for name, value in self.previous_variables.items() if name in kept_names}
        # An array is a column of the table, so one name cannot hold two of them even in different expressions.
        arrays = [{name: value for name, value in own.items() if name in self.array_columns} for own in kept.values()]
        changed = self._find_changed_variables(tokens, [variables, kept.get(text, {}), *arrays])
        aliases = {name: self._choose_alias(name) for name in changed}
        variables |= {alias: self.scope[name] for name, alias in aliases.items()}
        text = format_tokens([self._apply_alias(tokens, index, aliases) for index in range(len(tokens))])
        self.bindings[text] = variables
        return text

    def _apply_alias(self, tokens: list[Token], index: int, aliases: dict[str, str]) -> Token:
        token = tokens[index]
        is_keyword = [following.text for following in tokens[index + 1 : index + 2]] == ["="]
        name = None if is_keyword or isinstance(token, _KeptToken) else self._get_variable_name(token)
        return Token("name", aliases[name] + token.text.removeprefix(name)) if name in aliases else token

    def _choose_alias(self, name: str) -> str:
        """The first of name_2, name_3, … that is unused, or that already holds the variable's current value."""
        current = make_picklable(self.scope[name])

        def is_available(alias: str) -> bool:
            if alias in self.previous_variables:
                return is_same_value(self.previous_variables[alias], current)
            return alias not in self.table

        return next(filter(is_available, (f"{name}_{number}" for number in count(2))))
