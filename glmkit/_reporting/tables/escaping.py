"""Escapes plain text for LaTeX and Markdown."""

import re
import unicodedata

_LATEX_REPLACEMENTS = {
    **{character: rf"\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # a row's \\ would take these as its arguments
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    "−": r"\ensuremath{-}",
    "—": "---",
    "–": "--",
    "²": r"\textsuperscript{2}",
    **{
        character: rf"\ensuremath{{\{command}}}"
        for character, command in zip("×∞≤≥≠≈", ("times", "infty", "leq", "geq", "neq", "approx"))
    },
    **{chr(0x2080 + digit): rf"\textsubscript{{{digit}}}" for digit in range(10)},
    # The Greek letters that have commands. Unicode spells lambda without its b.
    **{
        letter: rf"\ensuremath{{\{name.lower() if letter.islower() else name.capitalize()}}}"
        for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"
        for name in [unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")]
    },
}
_LATEX_TRANSLATION = str.maketrans(_LATEX_REPLACEMENTS)
# An underscore inside a word, and a < before a digit or a space, have no meaning in Markdown.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]|$~^]|(?<![^\W_])_|_(?![^\W_])")
_MARKDOWN_HTML_SYNTAX = re.compile(r"<(?![\d ])|&(?=[#\w]+;)")


def escape_latex(text: str) -> str:
    return re.sub(r"-(?=-)", "\0", _join_lines(text)).translate(_LATEX_TRANSLATION).replace("\0", "-{}")


def escape_markdown(text: str) -> str:
    text = _MARKDOWN_HTML_SYNTAX.sub(lambda match: "&lt;" if match[0] == "<" else "&amp;", _join_lines(text))
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", text)


def _join_lines(text: str) -> str:
    return " ".join(text.split())
