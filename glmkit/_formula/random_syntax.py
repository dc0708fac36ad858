"""The syntax of a random term such as `(x || a / b)`: its two sides, and the simple terms that it expands to."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from glmkit._formula.python_source import format_tokens
from glmkit._formula.tokenizer import Token, get_depth_change, split_tokens
from glmkit.exceptions import FormulaError

BARS = ("|", "||")

type GroupTree = str | tuple[GroupTree, ...]  # the name of an expression, or an interaction
type Speller = Callable[[str], str]


@dataclass(frozen=True)
class RandomProducts:
    """A random term with one bar and one grouping factor, in the names of its expressions."""

    products: tuple[tuple[str, ...], ...]  # with the intercept first, as the empty product
    group: GroupTree

    @property
    def group_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(_iterate_leaves(self.group)))

    @property
    def key(self) -> tuple[frozenset[frozenset[str]], frozenset[str]]:
        """Equal for two spellings of one term."""
        return frozenset(map(frozenset, self.products)), frozenset(self.group_names)

    def format_group(self, spell: Speller = str) -> str:
        return _format_tree(self.group, spell)

    def format_term(self, spell: Speller = str) -> str:
        slopes = [":".join(map(spell, product)) for product in self.products if product]
        effects = " + ".join(slopes if () in self.products else ["0", *slopes]) or "1"
        return f"({effects} | {self.format_group(spell)})"


def find_closing_index(tokens: list[Token], opening_index: int) -> int:
    depth = 0
    for index in range(opening_index, len(tokens)):
        if not (depth := depth + get_depth_change(tokens[index])):
            return index
    return len(tokens)


def find_bar_indices(tokens: list[Token]) -> list[int]:
    """The indices of the bars that are outside all brackets."""
    indices, depth = [], 0
    for index, token in enumerate(tokens):
        depth += get_depth_change(token)
        if not depth and token.kind == "operator" and token.text in BARS:
            indices.append(index)
    return indices


def format_written_term(tokens: list[Token]) -> str:
    """The random term whose parentheses enclose `tokens`, for a message."""
    words = [token.text for token in tokens]
    text = "".join(f" {word} " if word in (*BARS, "+", "-", "*", "/") else word for word in words)
    return f"({' '.join(text.split())})"


def build_nested_bar_error(term: str) -> FormulaError:
    return FormulaError(
        f"{term} has more than one bar. Write each random term in its own parentheses, as in (1 | a) + (1 | b), "
        'or (1 | a / b) for b nested in a. For "or", write I(a | b).'
    )


def parse_groups(tokens: list[Token], name_expression: Callable[[list[Token]], str], term: str) -> list[GroupTree]:
    """The grouping factors after the bar of `term`. As in lme4, `a / b` is `b:a` and then `a`."""
    if find_bar_indices(tokens):
        raise build_nested_bar_error(term)
    if any(len(split_tokens(tokens, operator)) > 1 for operator in ("+", "-", "*", "^", "**", "%in%")):
        raise FormulaError(
            f"In {term}, only : and / can join grouping columns. For crossed groups, write (1 | a) + (1 | b). "
            "Put arithmetic inside I()."
        )
    if len(operands := split_tokens(tokens, "/")) > 1:
        groups = parse_groups(operands[0], name_expression, term)
        for operand in operands[1:]:
            groups = [*((inner, groups[0]) for inner in parse_groups(operand, name_expression, term)), *groups]
        return groups
    if len(operands := split_tokens(tokens, ":")) > 1:
        factors = [parse_groups(operand, name_expression, term) for operand in operands]
        if any(len(groups) > 1 for groups in factors):
            raise FormulaError(f"In {term}, / is inside an interaction. Write a random term for each grouping factor.")
        return [tuple(groups[0] for groups in factors)]
    if tokens and tokens[0].text == "(" and find_closing_index(tokens, 0) == len(tokens) - 1:
        return parse_groups(tokens[1:-1], name_expression, term)
    if not tokens or (len(tokens) == 1 and tokens[0].kind in ("number", "operator", "string")):
        actual = format_tokens(tokens) if tokens else "nothing"
        raise FormulaError(f"{term} needs a grouping column after the bar, as in (1 | subject), but has {actual}.")
    return [name_expression(tokens)]


def _iterate_leaves(tree: GroupTree) -> Iterator[str]:
    if isinstance(tree, str):
        yield tree
    else:
        for branch in tree:
            yield from _iterate_leaves(branch)


def _format_tree(tree: GroupTree, spell: Speller) -> str:
    if isinstance(tree, str):
        return spell(tree)
    return ":".join(spell(branch) if isinstance(branch, str) else f"({_format_tree(branch, spell)})" for branch in tree)
