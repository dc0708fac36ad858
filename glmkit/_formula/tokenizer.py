"""Split a formula into tokens, and distinguish its columns from its other names."""

import keyword
import re
from collections.abc import Container
from typing import Literal, NamedTuple, cast

from glmkit.exceptions import FormulaError

_LETTER = r"(?:[A-Za-z_]|[^\x00-\x7f\s])"
_NAME = rf"\.?{_LETTER}(?:{_LETTER}|[\d.])*"
_TOKEN = re.compile(
    rf"""\s*(?:
    (?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    |(?P<quoted>`[^`]*`)
    |(?P<number>(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)(?:L\b)?  # R's integer suffix is dropped
    |(?:[A-Za-z][\w.]*\s*:::?\s*(?={_NAME}))?(?P<name>{_NAME})  # and so is its package prefix
    |(?P<operator>%in%|%/%|%%|\*\*|//|&&|\|\||[<>=!]=|\S))""",
    re.VERBOSE,
)
_PLAIN_NAME = re.compile(_NAME)
_DOTTED_PREFIXES = ("np.", "as.", "is.", "contr.")
OPENERS, CLOSERS = ("(", "[", "{"), (")", "]", "}")
MAX_BRACKET_DEPTH = 50

type TokenKind = Literal["string", "quoted", "number", "name", "operator", "column", "element"]


class Token(NamedTuple):
    kind: TokenKind  # an element is R's d$x
    text: str  # as it is printed
    column: str = ""  # for a column or an element

    @property
    def variable(self) -> str:
        """The variable that a name or an element starts with: the `d` of `d.x` and `d$x`."""
        return self.text.partition("$" if self.kind == "element" else ".")[0]

    @property
    def ends_operand(self) -> bool:
        return self.kind != "operator" or self.text in CLOSERS


def build_column_token(name: str) -> Token:
    if "`" in name:
        return Token("column", 'Q("{}")'.format(re.sub(r'([\\"])', r"\\\1", name)), name)
    return Token("column", name if _PLAIN_NAME.fullmatch(name) else f"`{name}`", name)


def split_formula(text: object, columns: Container[str]) -> tuple[list[Token], list[Token]]:
    """The tokens of the left side and of the right side."""
    if not isinstance(text, str):
        raise FormulaError(f'The formula comes first, as text such as "y ~ x", not {type(text).__name__}.')
    sides = split_tokens(tokenize(text, columns), "~")
    if len(sides) != 2:
        raise FormulaError(f'{text!r} must have one ~ between the response and the predictors, as in "y ~ x".')
    return sides[0], sides[1]


def tokenize(text: str, columns: Container[str]) -> list[Token]:
    """A called name is a function, and a bare one is a column if `columns` contains it."""
    lexemes = [
        Token(cast("TokenKind", match.lastgroup), match[str(match.lastgroup)]) for match in _TOKEN.finditer(text)
    ]
    _validate_brackets(text, lexemes)
    tokens: list[Token] = []
    index = 0
    while index < len(lexemes):
        lexeme, length = lexemes[index], 1
        match lexemes[index : index + 4]:
            case [Token("quoted"), *_]:
                tokens.append(build_column_token(_unquote(lexeme)))
            case [Token("name", "Q"), Token(_, "("), Token("string" | "number") as name, Token(_, ")")]:
                tokens.append(Token("column", f"Q({name.text})", _unquote(name)))
                length = 4
            case [Token("name"), Token(_, "$"), Token("name" | "quoted" | "string") as name, *_]:
                column = build_column_token(_unquote(name))
                tokens.append(Token("element", f"{lexeme.text}${column.text}", column.column))
                length = 3
            case [Token("name"), *following]:
                follows_operand = bool(tokens) and tokens[-1].ends_operand
                tokens.extend(_resolve_name(lexeme, following[0].text if following else "", follows_operand, columns))
            case _:
                tokens.append(lexeme)
        index += length
    return tokens


def _unquote(token: Token) -> str:
    if token.kind == "string":
        return re.sub(r"\\(.)", r"\1", token.text[1:-1])
    return token.text[1:-1] if token.kind == "quoted" else token.text


def _resolve_name(token: Token, next_text: str, follows_operand: bool, columns: Container[str]) -> list[Token]:
    name = token.text
    if follows_operand and (name.startswith(".") or keyword.iskeyword(name)):
        return [token]  # a method of the preceding operand, or an operator such as `and`
    if next_text == "=":
        return [token]  # a keyword argument
    if name in columns and next_text != "(":
        return [Token("column", name, name)]
    owner = name
    while "." in owner[1:] and not name.startswith(_DOTTED_PREFIXES):
        owner = owner.rpartition(".")[0]
        if owner in columns:
            return [Token("column", owner, owner), Token("name", name[len(owner) :])]
    return [token]


def _validate_brackets(text: str, tokens: list[Token]) -> None:
    expected_closers = []
    for token in tokens:
        if token.text in ("'", '"', "`"):
            raise FormulaError(f"{text!r} has a {token.text} that is never closed. Add the other one.")
        if token.text in OPENERS:
            expected_closers.append(CLOSERS[OPENERS.index(token.text)])
        elif token.text in CLOSERS and (not expected_closers or expected_closers.pop() != token.text):
            raise FormulaError(f"{text!r} has a {token.text} that closes nothing. Check its brackets.")
        if len(expected_closers) > MAX_BRACKET_DEPTH:
            raise FormulaError(f"The formula nests more than {MAX_BRACKET_DEPTH} brackets. Simplify it.")
    if expected_closers:
        raise FormulaError(f"{text!r} lacks a closing {expected_closers[-1]}. Check its brackets.")


def get_depth_change(token: Token) -> int:
    """1 for an opening bracket, -1 for a closing one, and otherwise 0."""
    return (token.text in OPENERS) - (token.text in CLOSERS)


def split_tokens(tokens: list[Token], separator: str) -> list[list[Token]]:
    """The groups of tokens between the separators that are outside all brackets."""
    groups: list[list[Token]] = [[]]
    depth = 0
    for token in tokens:
        depth += get_depth_change(token)
        if depth == 0 and token == Token("operator", separator):
            groups.append([])
        else:
            groups[-1].append(token)
    return groups
