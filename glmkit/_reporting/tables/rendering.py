"""Writes a table as a DataFrame, text, Markdown, and, with pandas' Styler, HTML and LaTeX."""

import html
import re
from collections.abc import Callable
from hashlib import sha256
from itertools import groupby

import pandas as pd
lazy from pandas.io.formats.style import Styler

from glmkit._reporting.tables.escaping import escape_latex, escape_markdown
from glmkit._reporting.tables.layout import TableLayout, TableRow

_RULE = "1px solid currentColor"
_CELL_STYLE = "padding: 0.15em 0.7em; background: none; border: none; font-weight: normal; text-align: center"
_ROLE_STYLES = {"section": "font-weight: bold; padding-top: 0.6em", "level": "padding-left: 2em"}
_MINUS_SIGN = re.compile(r"(?<![^\s(])-(?=[\d∞])")


def build_frame(layout: TableLayout) -> pd.DataFrame:
    frame = _build_escaped_frame(layout, str, [_indent_label(row, row.label, "  ") for row in layout.rows])
    frame.attrs["notes"] = list(layout.notes)
    return frame


def _build_escaped_frame(layout: TableLayout, escape: Callable[[str], str], index: list[str] | None) -> pd.DataFrame:
    columns = pd.Index(map(escape, layout.headings))
    if layout.model_names is not None:
        columns = pd.MultiIndex.from_arrays([list(map(escape, layout.model_names)), columns])
    return pd.DataFrame([list(map(escape, row.cells)) for row in layout.rows], index, columns)


def _indent_label(row: TableRow, label: str, indent: str) -> str:
    return indent + label if row.role == "level" and label else label


def _find_footer_start(layout: TableLayout) -> int:
    return next(index for index, row in enumerate(layout.rows) if row.role == "footer")


def _list_model_names(layout: TableLayout) -> list[str]:
    """The name of each model above its first column."""
    names = layout.model_names or []
    return ["" if index and name == names[index - 1] else name for index, name in enumerate(names)]


def _pad_columns(rows: list[list[str]]) -> list[list[str]]:
    widths = [max(3, *map(len, column)) for column in zip(*rows)]
    return [[row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows]


def render_text(layout: TableLayout) -> str:
    header = [["", *cells] for cells in (_list_model_names(layout), layout.headings) if cells]
    body = [[_indent_label(row, row.label, "  "), *row.cells] for row in layout.rows]
    lines = ["  ".join(cells) for cells in _pad_columns(header + body)]
    rule, footer_start = "─" * len(lines[0]), len(header) + _find_footer_start(layout)
    blocks = (lines[: len(header)], lines[len(header) : footer_start], lines[footer_start:])
    ruled = [line.rstrip() for block in blocks for line in (rule, *block)]
    return "\n".join([*filter(None, [layout.caption]), *ruled, rule, *layout.notes])


def render_markdown(layout: TableLayout) -> str:
    """A pipe table, which has one header row."""
    names = _list_model_names(layout) or [""] * len(layout.headings)
    rows = [["", *(escape_markdown(f"{name}: {text}" if name else text) for name, text in zip(names, layout.headings))]]
    for row in layout.rows:
        label = escape_markdown(row.label)
        label = f"**{label}**" if row.role == "section" else _indent_label(row, label, "&emsp;")
        rows.append([label, *map(escape_markdown, row.cells)])
    header, *body = _pad_columns(rows)
    alignments = [":".ljust(len(header[0]), "-"), *(f":{'-' * (len(cell) - 2)}:" for cell in header[1:])]
    table = "\n".join(f"| {' | '.join(cells)} |" for cells in (header, alignments, *body))
    caption = [f"**{escape_markdown(layout.caption)}**"] if layout.caption else []
    return "\n\n".join([*caption, table, *map(escape_markdown, layout.notes)]) + "\n"


def render_html(layout: TableLayout) -> str:
    frame = _build_escaped_frame(layout, html.escape, None)
    # An identifier from the content keeps the output reproducible, and the styles of different tables apart.
    styler = Styler(frame, uuid=sha256(repr(layout).encode()).hexdigest()[:8], cell_ids=False)
    styler.format_index(lambda index: html.escape(layout.rows[index].label))
    last_header = f"thead tr:nth-child({frame.columns.nlevels}) th"
    rules = {
        "": f"border-collapse: collapse; border-top: {_RULE}; border-bottom: {_RULE}",
        "caption": "caption-side: top; text-align: left; font-weight: bold; padding-bottom: 0.4em",
        "tr": "background: none",
        "th": _CELL_STYLE,
        "td": f"{_CELL_STYLE}; white-space: nowrap",
        "thead th": "font-weight: bold",
        "tbody th": "text-align: left",
        last_header: f"border-bottom: {_RULE}",
        f".row{_find_footer_start(layout)}": f"border-top: {_RULE}",
    }
    rules |= {f"th.row{i}": _ROLE_STYLES[row.role] for i, row in enumerate(layout.rows) if row.role in _ROLE_STYLES}
    rules |= {
        f"td.row{i}": "font-style: italic; padding-top: 0.6em"
        for i, row in enumerate(layout.rows)
        if row.role == "section"
    }
    styler.set_table_styles([{"selector": selector, "props": style} for selector, style in rules.items()])
    table = styler.to_html(
        caption=html.escape(layout.caption) if layout.caption else None,
        sparse_columns=True,
        max_rows=len(frame),
        max_columns=frame.shape[1],
    )
    notes = "".join(
        f'<p style="font-size: smaller; margin: 0.3em 0">{html.escape(note)}</p>\n' for note in layout.notes
    )
    # The classes stop MathJax from parsing a $ in a label.
    return f'<div class="tex2jax_ignore mathjax_ignore">\n{_encode_as_ascii(table + notes)}</div>\n'


def _encode_as_ascii(markup: str) -> str:
    """A fragment declares no encoding, so a browser or Word would have to guess it."""
    return markup.encode("ascii", "xmlcharrefreplace").decode()


def render_latex(layout: TableLayout, label: str | None) -> str:
    frame = _build_escaped_frame(layout, _escape_latex_cell, None)
    labels = [_format_latex_label(row) for row in layout.rows]
    labels[_find_footer_start(layout)] = "\\midrule\n" + labels[_find_footer_start(layout)]
    styler = Styler(frame).format_index(labels.__getitem__)
    tabular = styler.to_latex(
        column_format="l" + "c" * frame.shape[1], hrules=True, sparse_columns=True, multicol_align="c", environment=""
    )
    tabular = _underline_model_names(tabular, layout.model_names or [])
    lines = [
        r"\begin{table}[htbp]",
        r"\centering",
        *([rf"\caption{{{escape_latex(layout.caption)}}}"] if layout.caption else []),
        *([rf"\label{{{label}}}"] if label else []),
        r"\small\setlength{\tabcolsep}{4pt}",
        tabular.strip(),
        *(rf"\par\smallskip{{\footnotesize {escape_latex(note)}\par}}" for note in layout.notes),
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _escape_latex_cell(text: str) -> str:
    return escape_latex(_MINUS_SIGN.sub("−", text))


def _format_latex_label(row: TableRow) -> str:
    label = escape_latex(row.label)
    return rf"\addlinespace\textbf{{{label}}}" if row.role == "section" else _indent_label(row, label, r"\quad ")


def _underline_model_names(tabular: str, names: list[str]) -> str:
    if len(set(names)) == len(names):
        return tabular
    spans = [[index for index, _ in group] for _, group in groupby(enumerate(names, 2), lambda pair: pair[1])]
    rules = "".join(rf"\cmidrule(lr){{{span[0]}-{span[-1]}}}" for span in spans)
    return tabular.replace("\\\\\n", f"\\\\\n{rules}\n", 1)
