"""Translate the tokens of one expression to Python source with R's precedence, and to its printed name."""

import keyword
import re
import tokenize
from collections.abc import Collection, Iterator
from functools import lru_cache

import patsy

from glmkit._formula.syntax import ALL_ROWS, COLUMN_PREFIX
from glmkit._formula.tokenizer import Token, get_depth_change

# As words, the logical operators bind more loosely than comparisons, as they do in R.
_LOGICAL_OPERATORS = {"&": "and", "&&": "and", "|": "or", "||": "or", "!": "not"}
_ARITHMETIC_OPERATORS = {"^": "**", "%%": "%", "%/%": "//"}
_DOTTED_NAME = re.compile(r"(as|is|contr)\.\w+|seq\.int")
_OPERATOR_PLACEHOLDER = "_operator"
_PLACEHOLDER = re.compile(
    rf" ?\* ?{_OPERATOR_PLACEHOLDER}(?P<operator>\d+)_ \* ?"
    rf"|{COLUMN_PREFIX}(?P<operand>\d+)_(?P<space> (?!\* {_OPERATOR_PLACEHOLDER}))?"
)

# R's precedence, from the tightest: powers, signs, `:`, the %operators%, and then `*` and `/`.
_POWERS = ("^", "**")
_SPECIAL_OPERATORS = ("%%", "%/%", "%in%")
_OPEN, _CLOSE, _COMMA, _COLON = (Token("operator", text) for text in "(),:")


def build_python_source(tokens: list[Token]) -> tuple[str, tuple[str, ...]]:
    """Source in which the columns are `_column0`, `_column1`, …, and the columns in that order."""
    columns = tuple(dict.fromkeys(token.column for token in tokens if token.kind == "column"))
    tokens = _rewrite_r_operators(_parenthesize_remainders(tokens))
    words = []
    for token, following in zip(tokens, [*tokens[1:], _CLOSE]):
        if token.kind == "column":
            words.append(f"{COLUMN_PREFIX}{columns.index(token.column)}")
        elif token.kind == "operator":
            words.append(_LOGICAL_OPERATORS.get(token.text) or _ARITHMETIC_OPERATORS.get(token.text, token.text))
        elif token.kind == "name" and following.text == "=":
            words.append(f"{token.text}_" if keyword.iskeyword(token.text) else token.text.replace(".", "_"))
        else:
            words.append(to_identifier(token))
    return " ".join(words), columns


def to_identifier(token: Token) -> str:
    """The Python spelling of a name or an element, such as `as_factor` for `as.factor`."""
    if token.kind == "element":
        return f"_element_{token.text.encode().hex()}"
    return token.text.replace(".", "_") if _DOTTED_NAME.fullmatch(token.text) else token.text


def format_tokens(tokens: list[Token]) -> str:
    """The expression as patsy would name it."""
    # Placeholders replace the spellings that Python cannot tokenize while patsy sets the spacing.
    tokens = _parenthesize_remainders(tokens)
    range_indices = set(_find_range_operators(tokens))
    replaced: list[str] = []
    words = []
    for index, (kind, text, _) in enumerate(tokens):
        if text == "%in%" or index in range_indices:
            words.append(f"* {_OPERATOR_PLACEHOLDER}{len(replaced)}_ *")
            replaced.append(text if index in range_indices else " %in% ")
        elif kind in ("column", "element") or text in ("!", "$", "?", "\\") or _DOTTED_NAME.fullmatch(text):
            words.append(f"{COLUMN_PREFIX}{len(replaced)}_")
            replaced.append(text)
        else:
            words.append(_ARITHMETIC_OPERATORS.get(text, text[0] if text in ("&&", "||") else text))

    def restore_spelling(match: re.Match[str]) -> str:
        text = replaced[int(match["operator"] or match["operand"])]
        return text if text == "!" else text + (match["space"] or "")

    spaced = _normalize_spacing(" ".join(words))
    return _PLACEHOLDER.sub(restore_spelling, spaced)


@lru_cache(maxsize=1024)
def _normalize_spacing(source: str) -> str:
    try:
        return patsy.EvalFactor(source).name()
    except patsy.PatsyError, SyntaxError, tokenize.TokenError:  # the compiler reports invalid syntax
        return source


def _is_operand_part(tokens: list[Token], index: int, tighter_operators: Collection[str]) -> bool:
    """Whether a token outside brackets continues an operand that may contain `tighter_operators`."""
    token = tokens[index]
    if token.kind != "operator":
        return not (token.kind == "name" and keyword.iskeyword(token.text) and token.text.islower())
    is_sign = token.text in ("+", "-") and not (index and tokens[index - 1].ends_operand)
    return is_sign or token.text in tighter_operators


def _find_operand_limit(tokens: list[Token], operator_index: int, step: int, tighter_operators: Collection[str]) -> int:
    """The index of the first token of the left operand (`step` -1), or the last token of the right one (1)."""
    index, depth = operator_index + step, 0
    while 0 <= index < len(tokens):
        change = step * get_depth_change(tokens[index])
        depth += change
        if depth < 0 or not (depth or change or _is_operand_part(tokens, index, tighter_operators)):
            break
        index += step
    return index - step


def _find_operands(tokens: list[Token], index: int) -> tuple[int, int]:
    """The start and stop of the operation whose left-associative operator is at `index`."""
    is_range = tokens[index] == _COLON
    right_operators = _POWERS if is_range else (*_POWERS, ":")
    left_operators = _POWERS if is_range else (*right_operators, *_SPECIAL_OPERATORS)
    return (
        _find_operand_limit(tokens, index, -1, left_operators),
        _find_operand_limit(tokens, index, 1, right_operators) + 1,
    )


def _parenthesize_remainders(tokens: list[Token]) -> list[Token]:
    """`a * b %% c` as `a * (b %% c)`, because Python's % and // bind no tighter than *."""
    index = 0
    while index < len(tokens):
        if tokens[index].kind == "operator" and tokens[index].text in ("%%", "%/%"):
            start, stop = _find_operands(tokens, index)
            precedes_membership = any(token.text == "%in%" for token in tokens[stop : stop + 1])
            if precedes_membership or (start and tokens[start - 1].text in ("*", "/")):
                tokens = [*tokens[:start], _OPEN, *tokens[start:stop], _CLOSE, *tokens[stop:]]
                index += 1
        index += 1
    return tokens


def _find_range_operators(tokens: list[Token]) -> Iterator[int]:
    """The index of each `:` that is not part of a Python slice, dict or lambda."""
    allows_range, lambda_counts = [True], [0]  # for each open bracket
    for index, token in enumerate(tokens):
        if (change := get_depth_change(token)) > 0:
            allows_range.append(token == _OPEN or tokens[index + 1] == _COMMA)
            lambda_counts.append(0)
        elif change < 0:
            del allows_range[-1], lambda_counts[-1]
        elif token == Token("name", "lambda") and tokens[index + 1 : index + 2] != [Token("operator", "=")]:
            lambda_counts[-1] += 1
        elif token == _COLON and lambda_counts[-1]:
            lambda_counts[-1] -= 1
        elif token == _COLON and allows_range[-1]:
            yield index


def _rewrite_r_operators(tokens: list[Token]) -> list[Token]:
    """Python for R's `a:b`, `a %in% b` and `m[, j]`."""
    while (index := next(_find_range_operators(tokens), None)) is not None:
        start, stop = _find_operands(tokens, index)
        arguments = [*tokens[start:index], _COMMA, *tokens[index + 1 : stop]]
        tokens = [*tokens[:start], Token("name", "_colon"), _OPEN, *arguments, _CLOSE, *tokens[stop:]]
    while (membership := Token("operator", "%in%")) in tokens:
        index = tokens.index(membership)
        start, stop = _find_operands(tokens, index)
        operation = [*tokens[start:index], Token("name", "in"), *tokens[index + 1 : stop]]
        tokens = [*tokens[:start], _OPEN, *operation, _CLOSE, *tokens[stop:]]
    rewritten = []
    for token, following in zip(tokens, [*tokens[1:], _CLOSE]):
        rewritten.append(token)
        if token.text == "[" and following == _COMMA:
            rewritten.append(Token("name", ALL_ROWS))
    return rewritten
