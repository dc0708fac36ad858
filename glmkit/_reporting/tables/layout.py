"""Arranges the coefficients of several models as the rows and columns of one table, in plain text."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, NamedTuple

from glmkit._messages import format_suggestion
from glmkit._model.fitted_model import FittedModel
from glmkit._reporting.coefficient_rows import CUT_SECTION, CoefficientRow, align_rows, build_coefficient_rows
from glmkit._reporting.labels import Labels
from glmkit._reporting.tables.cells import STAR_THRESHOLDS
from glmkit._reporting.tables.estimates import Entry, EntryFormatter, NumberStyle
from glmkit._reporting.tables.footer import build_footer
from glmkit.exceptions import DataError

type RowRole = Literal["section", "variable", "level", "footer"]


class TableRow(NamedTuple):
    role: RowRole
    label: str
    cells: list[str]


@dataclass(frozen=True)
class TableLayout:
    model_names: list[str] | None  # of each column; None if there is one unnamed model
    headings: list[str]
    rows: list[TableRow]
    notes: list[str]
    caption: str | None


@dataclass(frozen=True)
class RowSelection:
    intercept: bool
    omitted_names: Sequence[str]


class _Column(NamedTuple):
    """One model, or several that have no term in common."""

    rows: list[CoefficientRow]
    entries: dict[Hashable, Entry]  # by section and key
    quantities: dict[str, str]  # by section
    heading: str


def build_layout(
    models: Mapping[str, Sequence[FittedModel]],
    labels: Labels,
    style: NumberStyle,
    selection: RowSelection,
    statistics: Sequence[str] | None,
    caption: str | None,
) -> TableLayout:
    """`models` has the models of each column, by its name. A single name may be empty."""
    _validate_omitted_names(selection.omitted_names, [model for stack in models.values() for model in stack])
    columns = [_build_column(name, stack, labels, style, selection) for name, stack in models.items()]
    rows = _build_body(columns, style.uses_stars)
    for label, cells in build_footer(list(models.values()), labels, statistics).items():
        rows.append(TableRow("footer", label, _spread_cells([Entry(cell) for cell in cells], style.uses_stars)))
    suffix = "(SE)" if style.uses_stars else f"({100 * style.level:g}% CI)"
    headings = _spread_cells([Entry(f"{column.heading} {suffix}", "p-value") for column in columns], style.uses_stars)
    names = None if list(models) == [""] else _spread_cells([Entry(name, name) for name in models], style.uses_stars)
    return TableLayout(
        names, headings, rows, [*_list_notes(columns, labels, style, selection), *_describe_parts(models)], caption
    )


def _list_names(model: FittedModel, row: CoefficientRow | None = None) -> list[str]:
    """The names by which `omit` selects `row`, or any row of the model."""
    predictors = model.design.formula.predictors
    subterms = model.design.subterms if row is None else [row.subterm] if row.subterm else []
    expressions = [predictors[index] for subterm in subterms for index in subterm.predictors]
    terms = [":".join(predictors[index].name for index in subterm.term) for subterm in subterms if subterm.term]
    return [*(name for expression in expressions for name in (*expression.columns, expression.name)), *terms]


def _validate_omitted_names(names: Sequence[str], models: list[FittedModel]) -> None:
    known = list(dict.fromkeys(name for model in models for name in _list_names(model)))
    for name in names:
        if name not in known:
            raise DataError(f"omit has {name!r}, which is in no model. {format_suggestion(name, known, 'terms')}")


def _build_column(
    name: str, models: Sequence[FittedModel], labels: Labels, style: NumberStyle, selection: RowSelection
) -> _Column:
    hidden_kinds = ("intercept", "cut") if len(models) > 1 else () if selection.intercept else ("intercept",)
    rows, entries, quantities = [], dict[Hashable, Entry](), dict[str, str]()
    for model in models:
        formatter = EntryFormatter(model, style)
        model_rows = build_coefficient_rows(model, labels, collapse_bases=style.exp)
        sections_with_terms = {row.section for row in model_rows if row.kind != "intercept"}
        for row in model_rows:
            is_hidden = row.kind in hidden_kinds and (row.section in sections_with_terms or len(models) > 1)
            if is_hidden or any(omitted in _list_names(model, row) for omitted in selection.omitted_names):
                continue
            quantity = formatter.get_quantity(row).name
            if (row.section, row.key) in entries:
                raise DataError(
                    f"The column {name!r} has {row.variable!r} in two fits. Give each its own column, or pass it "
                    "in omit."
                )
            if quantities.setdefault(row.section, quantity) != quantity:
                raise DataError(
                    f"The fits of the column {name!r} estimate different quantities ({quantities[row.section]!r} "
                    f"and {quantity!r}). Give each its own column."
                )
            rows.append(row)
            entries[row.section, row.key] = formatter.format_entry(row)
    names = {quantity for section, quantity in quantities.items() if section != CUT_SECTION}
    return _Column(rows, entries, quantities, names.pop() if len(names) == 1 else "Estimate")


def _build_body(columns: list[_Column], uses_stars: bool) -> list[TableRow]:
    rows = [next(filter(None, aligned)) for aligned in align_rows([column.rows for column in columns])]
    has_sections = any(row.outcome or row.part != "mean" for row in rows)
    body = []
    for section, section_rows in groupby(rows, lambda row: row.section):
        if has_sections or section == CUT_SECTION:
            quantities = [(column.quantities.get(section, ""), column.heading) for column in columns]
            entries = [Entry("" if quantity == heading else quantity) for quantity, heading in quantities]
            body.append(TableRow("section", section, _spread_cells(entries, uses_stars)))
        for _, term_rows in groupby(section_rows, lambda row: row.key[0]):
            for index, row in enumerate(term_rows):
                if row.level is not None and index == 0:
                    body.append(TableRow("variable", row.variable, _spread_cells([Entry()] * len(columns), uses_stars)))
                entries = [column.entries.get((section, row.key), Entry()) for column in columns]
                role: RowRole = "variable" if row.level is None else "level"
                label = row.variable if row.level is None else row.level
                body.append(TableRow(role, label, _spread_cells(entries, uses_stars)))
                if uses_stars and any(entry.secondary for entry in entries):
                    body.append(TableRow(role, "", [entry.secondary for entry in entries]))
    return body


def _spread_cells(entries: list[Entry], uses_stars: bool) -> list[str]:
    """A model has one column with stars, and otherwise a second for its p-values."""
    return [
        text for entry in entries for text in ((entry.primary,) if uses_stars else (entry.primary, entry.secondary))
    ]


def _describe_parts(models: Mapping[str, Sequence[FittedModel]]) -> list[str]:
    """What the sections of each model with several parts estimate."""
    notes = [
        f"{f'{name}, parts' if name else 'Parts'}: {'; '.join(model.family.describe_parts().values())}."
        for name, stack in models.items()
        for model in stack
        if len(model.family.parts) > 1
    ]
    return list(dict.fromkeys(notes))


def _list_notes(columns: list[_Column], labels: Labels, style: NumberStyle, selection: RowSelection) -> list[str]:
    notes = []
    if style.uses_stars:
        thresholds = ", ".join(f"{'*' * count} p < {value}" for count, value in enumerate(STAR_THRESHOLDS, 1))
        notes.append(f"Standard errors{', by the delta method,' if style.exp else ''} in parentheses. {thresholds}.")
    notes += dict.fromkeys(entry.note for column in columns for entry in column.entries.values() if entry.note)
    if selection.omitted_names:
        notes.append(f"Fitted but not shown: {', '.join(map(labels.get_name, selection.omitted_names))}.")
    return notes
