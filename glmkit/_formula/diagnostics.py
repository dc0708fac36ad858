"""Messages for an expression that cannot be parsed or computed, each with the remedy that fits its cause."""

import difflib
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from glmkit._formula.compiler import CompiledExpression
from glmkit._formula.functions import CORE_FUNCTIONS, OVERRIDABLE_FUNCTIONS
from glmkit._formula.tokenizer import CLOSERS, Token, build_column_token, get_depth_change
from glmkit._formula.transforms import STATEFUL_TRANSFORMS
from glmkit.exceptions import FormulaError

_MIN_TYPO_SIMILARITY = 0.75
_WORD_OPERATORS = {"and", "or", "not", "in", "is", "if", "else", "for", "lambda"}
_SPLINE_ADVICE = "For a smooth curve, use s(x), or a regression spline such as ns(x, df=4)."
_ADVICE_BY_FUNCTION = {
    **dict.fromkeys(("lo", "rcs", "pspline"), _SPLINE_ADVICE),
    **{
        f"contr_{name}": f"Write it without arguments: C(g, contr.{name})."
        for name in ("sum", "treatment", "poly", "helmert")
    },
    **dict.fromkeys(("ti", "t2"), 'For a smooth surface, use s(x, z, bs="te").'),
    "ln": "The natural logarithm is log().",
    "logit": "The log odds are qlogis().",
    "probit": "The normal quantile function is qnorm().",
    "Error": 'For a grouping column g, add the random intercept (1 | g), or pass cluster="g".',
}


def build_unknown_function_error(name: str) -> FormulaError:
    known = [*STATEFUL_TRANSFORMS, *CORE_FUNCTIONS, *OVERRIDABLE_FUNCTIONS]
    by_lowercase = {candidate.lower(): candidate for candidate in reversed(known)}
    # A known name inside a longer one, such as sin in arcsin, is another function and not a typing error.
    candidates = [key for key in by_lowercase if key == name.lower() or key not in name.lower()]
    similar = difflib.get_close_matches(name.lower(), candidates, n=1, cutoff=_MIN_TYPO_SIMILARITY)
    if name in _ADVICE_BY_FUNCTION:
        advice = _ADVICE_BY_FUNCTION[name]
    elif callable(vars(np).get(name)):
        advice = f"For NumPy's function, write np.{name}()."
    else:
        advice = f"Did you mean {_format_r_name(by_lowercase[similar[0]])!r}? " if similar else ""
        advice += "Define or import a Python function of that name, or compute the term as a column first."
    return FormulaError(f"{_format_r_name(name)}() is not a function that formulas know, or one of yours. {advice}")


def _format_r_name(name: str) -> str:
    return name.replace("_", ".", 1) if name.startswith(("as_", "is_", "contr_")) else name


def build_syntax_error(tokens: list[Token], error: Exception, column_names: Sequence[str]) -> FormulaError:
    text = " ".join(token.text for token in tokens)
    advice = _suggest_backticks(tokens, column_names) or _describe_token_error(tokens)
    reason = getattr(error, "msg", None) or str(error)
    return FormulaError(f"{text!r} is not a column or a valid expression. {advice or f'Python reports: {reason}.'}")


def _suggest_backticks(tokens: list[Token], column_names: Sequence[str]) -> str | None:
    """Advice on quoting, if the tokens spell the name of a column that needs it."""
    typed = "".join(token.text for token in tokens if token.kind != "column" or token.text == token.column).casefold()
    for name in sorted(column_names, key=len, reverse=True):
        quoted, compact = build_column_token(name).text, "".join(name.split()).casefold()
        if quoted != name and len(compact) > 1 and not compact.isdecimal() and compact in typed:
            return f"Put backticks around a name with spaces or symbols: {quoted}."
    return None


def _describe_token_error(tokens: list[Token]) -> str | None:
    depth = 0
    for token, following in pairwise([*tokens, Token("operator", ")")]):
        depth += get_depth_change(token)
        starts_operand = following.kind != "operator" and not following.text.startswith(".")
        if token.ends_operand and starts_operand and not {token.text, following.text} & _WORD_OPERATORS:
            remedy = "an operator or a comma" if depth else "+ or another operator"
            return f"Put {remedy} between {token.text} and {following.text}."
        if token.text == "," and not depth:
            return "Join terms with +, not with a comma."
        if token.text == "=" and not depth:
            return "To test equality, write ==."
        if not token.ends_operand and get_depth_change(token) == 0 and following.text in (*CLOSERS, ","):
            return f"Add an operand after {token.text}, or remove it."
    return None


def describe_invalid_values(compiled: CompiledExpression) -> str:
    """What follows the name of an expression that has no value in some rows, with a field {rows} for their number."""
    names = compiled.function_names | compiled.attribute_names
    if "cut" in names:
        return (
            "has no value in {rows}. Look there for a value outside the breaks. Give breaks that cover every value, "
            "as in c(-Inf, 10, Inf), or pass include.lowest=TRUE if a value equals the outermost break."
        )
    if "as_Date" in names:
        return 'has no value in {rows}. Look there for text that is not a date, or pass its format, as in "%d/%m/%Y".'
    if "as_logical" in names:
        return 'has no value in {rows}. Look there for text other than TRUE or FALSE, or write I(x == "yes").'
    if compiled.factor_indices and not compiled.value_indices:
        return (
            "has no value in {rows}. Look there for a value that is not one of the factor's levels. "
            "Give the values that the column had in fitting, not their labels."
        )
    if not names.isdisjoint(("asin", "acos", "atanh", "arcsin", "arccos", "arctanh", "qlogis", "qnorm")):
        return (
            "is infinite or NaN in {rows}. Look there for a value outside the function's domain, such as a "
            "proportion that is not between 0 and 1. Divide a percentage by 100, or remove those rows."
        )
    return (
        "is infinite or NaN in {rows}. Look there for a value outside the function's range, such as zero or less in "
        "a logarithm, or for a division by zero, as when a constant is scaled. Remove those rows, or use another "
        "transformation."
    )
