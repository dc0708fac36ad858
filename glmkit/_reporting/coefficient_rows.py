"""The labelled rows in which a table or a forest plot shows a model's coefficients."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, product
from typing import Literal, NamedTuple

import numpy as np

from glmkit._formula.contrasts import ContrastCoding, Subterm
from glmkit._formula.design import Design
from glmkit._model.fitted_model import FittedModel
from glmkit._reporting.labels import Labels, format_level, get_variable_name

type RowKind = Literal["effect", "reference", "basis", "baseline", "intercept", "cut"]

CUT_SECTION = "Cut points"
_PART_SECTIONS = {"mean": "Mean part", "zero": "Zero part", "dispersion": "Dispersion part"}
_BASIS_NAMES = {"poly": "polynomial", **dict.fromkeys(("bs", "ns", "cr", "cc", "te"), "spline")}


@dataclass(frozen=True)
class CoefficientRow:
    """One row. `kind` says what it holds:

    - "effect": one coefficient.
    - "reference": the reference level of a factor, with no coefficient.
    - "basis": all the coefficients of a smooth, a spline or a polynomial, which have no meaning one by one.
    - "baseline": one level's own intercept, as in `0 + f`. Its exponential is not a ratio.
    - "intercept", "cut": the intercept, or a cut point of an ordinal model.
    """

    kind: RowKind
    variable: str  # the label of the term, such as "Age × Smoking"
    level: str | None  # None if the term has only this row
    indices: tuple[int, ...]  # into `model.labels`
    key: tuple[Hashable, Hashable]  # identifies the term and the level in any model, whatever their labels
    subterm: Subterm | None = None
    part: str = "mean"
    outcome: str | None = None  # such as "high vs. low", if each outcome has its own coefficients

    @property
    def section(self) -> str:
        return CUT_SECTION if self.kind == "cut" else self.outcome or _PART_SECTIONS[self.part]


class _Column(NamedTuple):
    """One column of one predictor. The names are None for a single numeric column."""

    key: str | None
    label: str | None


def build_coefficient_rows(model: FittedModel, labels: Labels, collapse_bases: bool) -> list[CoefficientRow]:
    """The rows, in the order of the formula within each outcome or part. `collapse_bases` is required for ratios."""
    design, family = model.design, model.family
    first_index = 0 if family.reports_intercept else -1
    starts = accumulate((len(subterm.column_names) for subterm in design.subterms), initial=first_index)
    rows = [
        row
        for subterm, start in zip(design.subterms, starts)
        if start >= 0
        for row in _build_subterm_rows(design, subterm, start, labels, collapse_bases)
    ]
    response, column_count = get_variable_name(design.specification.response), len(design.column_names)
    outcomes = [labels.get_level(response, outcome) for outcome in design.outcomes or ()]
    if family.coefficient_outcomes is not None:
        return [
            replace(
                row, outcome=f"{outcome} vs. {outcomes[0]}", indices=tuple(i + k * column_count for i in row.indices)
            )
            for k, outcome in enumerate(outcomes[1:])
            for row in rows
        ]
    if not family.reports_intercept:
        for index, (lower, upper) in enumerate(zip(outcomes, outcomes[1:]), start=column_count - 1):
            rows.append(CoefficientRow("cut", f"{lower} | {upper}", None, (index,), (model.labels[index], None)))
    return rows


def align_rows(models: Sequence[Sequence[CoefficientRow]]) -> list[list[CoefficientRow | None]]:
    """For each distinct row, that row of each model or None. A section's rows, and a term's, stay adjacent."""
    sections: dict[str, dict[Hashable, dict[Hashable, list[CoefficientRow | None]]]] = {}
    for model_index, rows in enumerate(models):
        for row in rows:
            levels = sections.setdefault(row.section, {}).setdefault(row.key[0], {})
            levels.setdefault(row.key[1], [None] * len(models))[model_index] = row
    ordered = sorted(sections, key=lambda section: section == CUT_SECTION)
    return [aligned for section in ordered for levels in sections[section].values() for aligned in levels.values()]


def _build_subterm_rows(
    design: Design, subterm: Subterm, start: int, labels: Labels, collapse_bases: bool
) -> Iterator[CoefficientRow]:
    indices = tuple(range(start, start + len(subterm.column_names)))
    expressions = [design.formula.predictors[index] for index in subterm.predictors]
    term_key = tuple(map(get_variable_name, expressions))

    def create_row(kind: RowKind, variable: str, column: _Column, row_indices: tuple[int, ...]) -> CoefficientRow:
        return CoefficientRow(kind, variable, column.label, row_indices, (term_key, column.key), subterm, subterm.part)

    if not expressions:
        yield create_row("intercept", labels.get_name("Intercept"), _Column(None, None), indices)
        return
    term_label = labels.entries.get(":".join(expression.name for expression in expressions))
    if subterm.smooth_name is not None:
        variable = labels.entries.get(expressions[0].name) or _label_smooth(design, subterm, labels)
        coding, column = subterm.codings[-1], _Column(None, None)
        if coding is not None:
            (column,) = _list_columns(design, subterm.predictors[-1], coding, labels)
        yield create_row("basis", variable, column, indices)
        return
    if collapse_bases and any(_is_basis(design, index) for index in subterm.predictors):
        variable = term_label or " × ".join(_label_basis(design, index, labels) for index in subterm.predictors)
        yield create_row("basis", variable, _Column(None, None), indices)
        return
    variable = term_label or " × ".join(map(labels.get_expression, expressions))
    columns = [_list_columns(design, *pair, labels) for pair in zip(subterm.predictors, subterm.codings)]
    is_baseline = all(
        coding is not None and len(c) == coding.level_count for coding, c in zip(subterm.codings, columns)
    )
    rows = []
    for index, name, combination in zip(indices, subterm.column_names, product(*reversed(columns))):
        named = [column for column in reversed(combination) if column.key is not None]
        column = _Column(None, None)
        if named:
            label = labels.entries.get(name) or " × ".join(str(column.label) for column in named)
            column = _Column(":".join(str(column.key) for column in named), label)
        rows.append(create_row("baseline" if is_baseline else "effect", variable, column, (index,)))
    coding, levels = subterm.codings[0], design.predictors[subterm.predictors[0]].levels
    if len(expressions) == 1 and coding is not None and levels is not None and _is_indicator_coding(coding):
        for index in np.setdiff1d(np.arange(len(levels)), coding.levels).tolist():
            column = _Column(format_level(levels[index]), labels.get_level(term_key[0], levels[index]))
            rows.insert(index, create_row("reference", variable, column, ()))
    yield from rows


def _list_columns(design: Design, index: int, coding: ContrastCoding | None, labels: Labels) -> list[_Column]:
    predictor = design.predictors[index]
    if coding is None or predictor.levels is None:
        names = [f"basis {k + 1}" for k in range(predictor.column_count)]
        return [_Column(name, name) for name in names] if len(names) > 1 else [_Column(None, None)]
    variable = get_variable_name(design.formula.predictors[index])
    columns = [_Column(format_level(level), labels.get_level(variable, level)) for level in predictor.levels]
    if _is_indicator_coding(coding):
        return [columns[level] for level in coding.levels[np.argsort(coding.columns)]]
    return [_Column(f"[{name}]", name) for name in _name_contrasts(coding, [str(column.label) for column in columns])]


def _is_indicator_coding(coding: ContrastCoding) -> bool:
    is_one_to_one = len(coding.values) == len(set(coding.columns)) == len(set(coding.levels))
    return is_one_to_one and bool((coding.values == 1).all())


def _name_contrasts(coding: ContrastCoding, levels: list[str]) -> list[str]:
    """Name each coefficient by the comparison of levels that it estimates."""
    matrix = np.zeros((coding.level_count, coding.columns.max() + 1))
    matrix[coding.levels, coding.columns] = coding.values
    column_count = matrix.shape[1]
    if column_count < coding.level_count:
        matrix = np.column_stack([matrix, np.ones(coding.level_count)])
    names = []
    for k, weights in enumerate(np.linalg.pinv(matrix)[:column_count]):
        high, low, mean = weights.argmax(), weights.argmin(), 1 / len(levels)
        indicator = np.arange(len(levels)) == high
        if np.allclose(weights, mean):
            names.append("mean of levels")
        elif np.allclose(weights, indicator * 1.0 - (np.arange(len(levels)) == low)):
            names.append(f"{levels[high]} vs. {levels[low]}")
        elif np.allclose(weights, indicator - mean):
            names.append(f"{levels[high]} vs. mean")
        else:
            names.append(f"contrast {k + 1}")
    return names


def _is_basis(design: Design, index: int) -> bool:
    return design.predictors[index].column_count > 1 or design.formula.predictors[index].function_name in _BASIS_NAMES


def _label_smooth(design: Design, subterm: Subterm, labels: Labels) -> str:
    smooth, *modifiers = (design.formula.predictors[index] for index in subterm.predictors)
    modifier_columns = [column for modifier in modifiers for column in modifier.columns]
    names = ", ".join(labels.get_name(column) for column in smooth.columns if column not in modifier_columns)
    return " × ".join([f"{names} (smooth)", *map(labels.get_expression, modifiers)]) if names else smooth.name


def _label_basis(design: Design, index: int, labels: Labels) -> str:
    expression = design.formula.predictors[index]
    kind, argument = _BASIS_NAMES.get(expression.function_name or ""), expression.argument
    if kind is None or argument is None or expression.name in labels.entries or len(expression.columns) > 1:
        return labels.get_expression(expression)
    return f"{labels.get_expression(argument)} ({kind}, {design.predictors[index].column_count} df)"
