"""Formats a table with a heading and notes, as text and as HTML."""

import html
import textwrap
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

_LABEL_COLUMNS = ("term", "outcome", "model", "part", "group", "quantity")
_LINE_WIDTH = 100


@dataclass(frozen=True, repr=False)
class TextSummary:
    title: str
    header_lines: list[str]
    table: pd.DataFrame  # of strings
    notes: list[str]
    subtables: dict[str, pd.DataFrame] = field(default_factory=dict)  # by heading; they follow `table`

    def __repr__(self) -> str:
        subtables = ([heading, *_format_lines(table)] for heading, table in self.subtables.items())
        notes = [
            textwrap.fill(note, _LINE_WIDTH, break_on_hyphens=False, break_long_words=False) for note in self.notes
        ]
        sections = ([self.title, *self.header_lines], _format_lines(self.table), *subtables, notes)
        return "\n\n".join("\n".join(lines) for lines in sections if lines)

    def _repr_html_(self) -> str:
        header, notes = ("<br>".join(map(html.escape, lines)) for lines in (self.header_lines, self.notes))
        subtables = "".join(
            f"<p><b>{html.escape(heading)}</b></p>{table.to_html(index=False, border=0)}"
            for heading, table in self.subtables.items()
        )
        # The classes stop MathJax from parsing a $ in a name.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p><b><code>{html.escape(self.title)}</code></b><br>{header}</p>"
            f"{self.table.to_html(index=False, border=0)}{subtables}<p>{notes}</p></div>"
        )


def _format_lines(table: pd.DataFrame) -> list[str]:
    columns = [_pad_column(str(name), column.tolist()) for name, column in table.items()]
    return ["  ".join(cells) for cells in zip(*columns)]


def _pad_column(name: str, cells: list[str]) -> list[str]:
    width, pad = max(map(len, [name, *cells])), str.ljust if name in _LABEL_COLUMNS else str.rjust
    return [pad(cell, width) for cell in (name, *cells)]


def format_table(table: pd.DataFrame) -> pd.DataFrame:
    columns = {name: [_format_cell(str(name), value) for value in column] for name, column in table.items()}
    return pd.DataFrame(columns, dtype=object)


def _format_cell(column_name: str, value: object) -> str:
    if not isinstance(value, float) or column_name in _LABEL_COLUMNS:
        return str(value)
    if np.isnan(value):
        return "NaN"
    if column_name == "p_value":
        return "<0.0001" if value < 1e-4 else f"{value:.4f}"
    if column_name in ("df", "df_resid"):
        return f"{value:,.1f}"
    return f"{value:.2f}" if column_name == "statistic" and abs(value) < 1e6 else format_number(value, 4)


def format_number(value: float, significant_digits: int = 5) -> str:
    if np.isnan(value):
        return "NaN"
    if 10 ** (significant_digits - 2) <= abs(value) < 1e9:
        return f"{value:,.1f}"
    return "0" if value == 0 else f"{value:#.{significant_digits}g}"
