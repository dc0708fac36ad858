"""The printed form of a PCA or of a rotation, as text and as HTML."""

from dataclasses import dataclass
from html import escape

import pandas as pd

from glmkit._messages import format_count
from glmkit._pca.model import PCAModel
from glmkit._pca.rotation import Rotation
from glmkit._reporting.text_table import format_number

_MAX_PRINTED_COMPONENTS = 8
_MAX_PRINTED_ROWS = 200


@dataclass(frozen=True)
class Report:
    heading: str
    summary: pd.DataFrame
    tables: dict[str, pd.DataFrame]  # by title

    def format_text(self) -> str:
        tables = (f"{title}\n{table.to_string()}".strip("\n") for title, table in self._format_tables().items())
        return "\n\n".join([self.heading, *tables])

    def format_html(self) -> str:
        tables = "".join(f"<p>{title}</p>{table.to_html()}" for title, table in self._format_tables().items())
        # The classes stop MathJax from parsing a $ in a name.
        return f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(self.heading)}</b></p>{tables}</div>'

    def _format_tables(self) -> dict[str, pd.DataFrame]:
        summary = self.summary.map("{:.4f}".format)
        summary.iloc[0] = self.summary.iloc[0].map(lambda value: format_number(value, 4))
        formatted = {"": summary}
        for title, table in self.tables.items():
            if len(table) > _MAX_PRINTED_ROWS:
                title = f"{title} (the first {_MAX_PRINTED_ROWS} of {len(table):,} rows)"
            if len(table):
                formatted[title] = table.iloc[:_MAX_PRINTED_ROWS, : summary.shape[1]].map(_format_loading)
        return formatted


def _format_loading(value: float) -> str:
    """A small loading of an unscaled variable keeps a significant digit, since its units may be small too."""
    return f"{value:z.5f}" if 5e-6 <= abs(value) < 5e-4 else f"{value:z.3f}"


def build_pca_report(model: PCAModel) -> Report:
    heading = _format_heading(model)
    if model.component_count > _MAX_PRINTED_COMPONENTS:
        heading += f"; the first {_MAX_PRINTED_COMPONENTS} of {model.component_count:,} components"
    tables = {
        "Loadings": model.build_loadings(),
        "Correlations of the supplementary columns": model.supplementary.correlations,
        "Centroids of the supplementary levels": model.supplementary.centroids,
    }
    return Report(heading, model.build_summary().iloc[:, :_MAX_PRINTED_COMPONENTS], tables)


def build_rotation_report(rotation: Rotation) -> Report:
    count = format_count(len(rotation.matrix), "component")
    tables = {"Loadings": rotation.build_loadings()}
    if rotation.method != "varimax":
        tables["Correlations of the components"] = rotation.compute_component_correlations()
    return Report(
        f"{_format_heading(rotation.model)}; {rotation.method} rotation of {count}", rotation.build_summary(), tables
    )


def _format_heading(model: PCAModel) -> str:
    variables, rows = (
        format_count(len(model.variables.terms), "variable"),
        format_count(model.components.row_count, "row"),
    )
    heading = f"PCA of {variables} on {rows}, {'centred and scaled' if model.is_scaled else 'centred, not scaled'}"
    return (
        f"{heading}; {format_count(model.dropped_count, 'incomplete row')} dropped" if model.dropped_count else heading
    )
