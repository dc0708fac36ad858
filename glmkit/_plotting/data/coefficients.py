"""The rows of a forest plot, and each model's estimates in them."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from glmkit._arrays import Array
from glmkit._data.rows import EncodedRows
from glmkit._inference.coefficient_labels import get_reported_indices
from glmkit._inference.coefficients import build_coefficient_table
from glmkit._inference.grid import is_discrete
from glmkit._messages import validate_choice
from glmkit._model.fitted_model import FittedModel
from glmkit._model.model_with_data import ModelWithData
from glmkit._plotting.options import ForestOptions
from glmkit._plotting.text import format_value
from glmkit._reporting.coefficient_rows import CUT_SECTION, CoefficientRow, align_rows, build_coefficient_rows
from glmkit._reporting.labels import Labels
from glmkit._reporting.quantities import get_quantity
from glmkit.exceptions import FitError

VALUE_COLUMNS = ["estimate", "conf_low", "conf_high", "std_error"]
_BOOTSTRAP_DRAW_COUNT = 1000
_LEVEL_KINDS = ("intercept", "cut", "baseline")  # whose exponentials are not ratios


class ForestLine(NamedTuple):
    label: str
    kind: str  # "section", "variable" (the heading of its levels), "level", "reference" or "term"


class Forest(NamedTuple):
    lines: list[ForestLine]
    estimates: pd.DataFrame  # `line`, `model` (an index), `is_reference`, and VALUE_COLUMNS before any exponential
    quantities: list[str]  # the distinct names of what is estimated
    omitted_terms: list[str]  # the bases, which no single coefficient describes
    has_levels: bool  # whether intercepts or cut points are drawn among the effects


def build_forest(models: Sequence[FittedModel], options: ForestOptions, labels: Labels) -> Forest:
    parts = dict.fromkeys(part for model in models for part in model.family.predictor_parts)
    validate_choice("part", options.part, (None, *parts))
    rows_by_model, omitted_terms = _select_rows(models, options, labels)
    values = [_compute_values(model, options) for model in models]
    deviations = _compute_standard_deviations(models) if options.per_sd else {}
    aligned = align_rows(rows_by_model)
    first_rows = [next(row for row in rows if row is not None) for rows in aligned]
    has_sections = len({row.section for row in first_rows}) > 1 or first_rows[0].outcome is not None
    lines: list[ForestLine] = []
    records = []
    quantities: dict[str, None] = {}  # an ordered set of names
    for previous, first, rows in zip([None, *first_rows], first_rows, aligned):
        starts_section = previous is None or previous.section != first.section
        if has_sections and starts_section:
            names = {get_quantity(model, options.exp, row.part).name for model, row in zip(models, rows) if row}
            suffix = f" ({names.pop().lower()})" if len(parts) > 1 and len(names) == 1 else ""
            lines.append(ForestLine(first.section + suffix, "section"))
        for model_index, (model, row) in enumerate(zip(models, rows)):
            if row is None:
                continue
            quantity, units = get_quantity(model, options.exp, row.part), _find_units(model, row, deviations)
            if row.kind not in _LEVEL_KINDS:
                quantities[quantity.name] = None
            factor = np.prod(units) * (quantity.log_factor if options.exp else 1)
            row_values = values[model_index][row.indices[0]] * factor if row.indices else np.zeros(len(VALUE_COLUMNS))
            if row is first:
                starts_term = starts_section or previous is None or previous.key[0] != first.key[0]
                is_reference = all(other is None or other.kind == "reference" for other in rows)
                lines += _build_lines(first, units, starts_term, is_reference)
            records.append((len(lines) - 1, model_index, not row.indices, *row_values))
    estimates = pd.DataFrame(records, columns=["line", "model", "is_reference", *VALUE_COLUMNS])
    has_levels = bool(quantities) and any(row.kind in _LEVEL_KINDS for row in first_rows)
    quantity_names = list(quantities) or ["exp(coefficient)" if options.exp else "Coefficient"]
    return Forest(lines, estimates, quantity_names, omitted_terms, has_levels)


def _select_rows(
    models: Sequence[FittedModel], options: ForestOptions, labels: Labels
) -> tuple[list[list[CoefficientRow]], list[str]]:
    """Return the rows to draw for each model, and the labels of the bases."""
    all_rows = [
        [row for row in build_coefficient_rows(model, labels, collapse_bases=True) if options.part in (None, row.part)]
        for model in models
    ]
    bases = list(dict.fromkeys(row.variable for rows in all_rows for row in rows if row.kind == "basis"))
    selected = [[row for row in rows if row.kind != "basis"] for rows in all_rows]
    effects = [[row for row in rows if row.kind != "intercept" and row.section != CUT_SECTION] for rows in selected]
    if not options.show_intercept and (any(effects) or bases):
        selected = effects
    if not any(selected):
        cause = f"No single coefficient describes {', '.join(bases)}" if bases else "The model has no coefficients"
        raise FitError(f"{cause}, so a forest plot has nothing to show. Use plot_terms() or plot().")
    return selected, bases


def _build_lines(
    row: CoefficientRow, units: Sequence[float], starts_term: bool, is_reference: bool
) -> list[ForestLine]:
    variable = f"{row.variable}, per SD ({' × '.join(format_value(float(f'{unit:.3g}')) for unit in units)})"
    variable = variable if units else row.variable
    if row.level is None:
        return [ForestLine(variable, "term")]
    level = ForestLine(row.level, "reference" if is_reference else "level")
    return [ForestLine(variable, "variable"), level] if starts_term else [level]


def _compute_values(model: FittedModel, options: ForestOptions) -> Array:
    """Return coefficients × VALUE_COLUMNS, in the order of `model.labels`."""
    table = build_coefficient_table(model, False, options.ci, options.level, _BOOTSTRAP_DRAW_COUNT, options.seed)
    values = np.full((len(model.labels), len(VALUE_COLUMNS)), np.nan)
    values[get_reported_indices(model)] = table[VALUE_COLUMNS]
    return values


def _find_units(model: FittedModel, row: CoefficientRow, deviations: Mapping[str, float]) -> list[float]:
    """Return the standard deviation of each numeric predictor of the row that has one in `deviations`."""
    names = [] if row.subterm is None else [model.design.predictors[index].name for index in row.subterm.predictors]
    return [deviations[name] for name in names if name in deviations]


def _compute_standard_deviations(models: Sequence[FittedModel]) -> dict[str, float]:
    """Return those of the numeric predictors with over two values, each from the first model that has it."""
    deviations: dict[str, float] = {}
    for model in models:
        assert isinstance(model, ModelWithData)
        design, sample = model.design, model.problem.rows.cached_sample
        first_row = sample.get_indices()[0]
        shifts = {
            index: float(sample.predictor_values[index][0][first_row])
            for index, (predictor, expression) in enumerate(zip(design.predictors, design.formula.predictors))
            if predictor.levels is None
            and predictor.column_count == 1
            and predictor.name not in deviations
            and not all(is_discrete(model, name) for name in expression.columns)
        }
        if shifts:
            counts, totals, squares = model.problem.rows.map_reduce(partial(_sum_powers, shifts)).T
            values = np.sqrt((squares - totals**2 / counts) / (counts - 1))
            deviations |= {design.predictors[index].name: value for index, value in zip(shifts, values) if value > 0}
    return deviations


def _sum_powers(shifts: Mapping[int, float], rows: EncodedRows) -> Array:
    """Return predictors × the sums of powers 0, 1 and 2. Each is shifted by one of its values, against cancellation."""
    indices, frequencies = rows.get_indices(), rows.get_frequencies()
    columns = (rows.predictor_values[index][0][indices].astype(float) - shift for index, shift in shifts.items())
    return np.array([(frequencies.sum(), frequencies @ column, frequencies @ column**2) for column in columns])
