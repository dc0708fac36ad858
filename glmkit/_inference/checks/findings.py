"""The table of findings, and how it prints."""

import html
import textwrap
from typing import NamedTuple

import pandas as pd

_LINE_WIDTH = 100
_NO_FINDINGS = "No problems found."


class Finding(NamedTuple):
    term: str
    figure: float
    finding: str
    advice: str


# The findings of each test that ran, by its name. A test that does not apply to the model has no entry.
type CheckResults = dict[str, list[Finding]]


class Findings(pd.DataFrame):
    """A row for each finding. It prints as sentences, with a footer of the tests in `attrs["tests"]`."""

    @classmethod
    def from_results(cls, results: CheckResults) -> Findings:
        rows = [(name, *finding) for name, findings in results.items() for finding in findings]
        table = cls(rows, columns=["check", *Finding._fields])
        table.attrs["tests"] = list(results)
        return table

    def _format_footer(self) -> str:
        return f"Tests run: {', '.join(self.attrs['tests'])}."

    def __repr__(self) -> str:
        paragraphs = [f"{row.check.capitalize()}: {row.finding} {row.advice}" for row in self.itertuples()]
        paragraphs = [*(paragraphs or [_NO_FINDINGS]), self._format_footer()]
        return "\n".join(textwrap.fill(text, _LINE_WIDTH, subsequent_indent="  ") for text in paragraphs)

    def _repr_html_(self) -> str:
        rows = [map(html.escape, (row.check.capitalize(), row.finding, row.advice)) for row in self.itertuples()]
        body = "".join("<p><b>{}.</b> {} <i>{}</i></p>".format(*row) for row in rows) or f"<p>{_NO_FINDINGS}</p>"
        return f"{body}<p><small>{self._format_footer()}</small></p>"
