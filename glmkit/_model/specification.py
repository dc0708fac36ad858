"""Builds a ModelSpecification from the formula and the per-row options."""

from functools import partial
from typing import NamedTuple

import numpy as np

from glmkit._data.columns import to_float_array
from glmkit._data.summaries import count_non_integers
from glmkit._data.tables import AnyTable, Table
from glmkit._families.base import Family
from glmkit._formula.expressions import Expression
from glmkit._formula.model_frame import ModelSpecification
from glmkit._formula.parser import parse_expression, parse_formula
from glmkit._formula.row_subset import parse_condition
from glmkit._formula.scope import Scope
from glmkit._formula.tokenizer import build_column_token
from glmkit._model.option_validation import validate_formula_options
from glmkit._model.options import FitOptions
from glmkit._model.row_options import attach_clusters, attach_column
from glmkit.exceptions import FormulaError


class CallScopes(NamedTuple):
    """The variables that each part of the model may use. They differ only in an update."""

    formula: Scope
    offset: Scope
    subset: Scope


def build_specification(
    text: str, table: AnyTable, options: FitOptions, family: Family, scopes: CallScopes
) -> tuple[ModelSpecification, AnyTable]:
    """Return the specification, and the table with each array of the call attached as a column."""
    table, weights = attach_column(table, "weights", options.weights)
    table, freq = attach_column(table, "freq", options.freq)
    table, clusters = attach_clusters(table, options.cluster)
    option_columns = (weights, freq, *clusters, options.offset, options.subset)
    reserved = [name for name in option_columns if isinstance(name, str) and name in table]
    response_kind = family.response_kind
    formula, table = parse_formula(
        text,
        table,
        scopes.formula,
        reserved=reserved,
        two_columns=response_kind == "binary",
        allow_random_terms=True,
        part_texts=options.part_texts,
    )
    if formula.response is None:
        raise FormulaError(f'{text!r} has no response. Put one before the ~, as in "y ~ x".')
    validate_formula_options(options, family, formula)

    offset_argument = subset = None
    if options.offset is not None:
        offset_argument, table = _parse_offset(options.offset, table, scopes.offset)
        formula = formula.with_offset(offset_argument)
    if formula.offsets and not family.supports_offset:
        raise FormulaError(
            f"An offset is ambiguous in a {family.name} model, which has several linear predictors. Remove it."
        )
    if options.subset is not None:
        source, table = _to_expression_source(table, "subset", options.subset)
        subset, table = parse_condition(source, table, scopes.subset)

    case_weights = None
    if family.is_categorical and weights is not None and _holds_counts(table, weights):
        # As in R, these weights count cases. As frequencies they do so in every later computation.
        weights, freq, case_weights = (None, weights, None) if freq is None else (None, freq, weights)
    specification = ModelSpecification(
        formula, response_kind, weights, freq, clusters, case_weights, subset, offset_argument
    )
    return specification, table


def _to_expression_source(table: AnyTable, option: str, value: object) -> tuple[str, AnyTable]:
    """Return formula source for an option that takes an expression, a column name or an array."""
    if isinstance(value, str) and value not in table:
        return value, table
    table, name = attach_column(table, option, value)
    return build_column_token(str(name)).text, table


def _parse_offset(value: object, table: AnyTable, scope: Scope) -> tuple[Expression, AnyTable]:
    source, table = _to_expression_source(table, "offset", value)
    try:
        return parse_expression(f"offset({source})", table, scope)
    except FormulaError as error:
        raise FormulaError(f"In offset={source!r}: {error}") from None


def _holds_counts(table: AnyTable, name: str) -> bool:
    """Return whether every value of a column is a non-negative integer or missing."""
    return not table.map_reduce(partial(_count_invalid_counts, name), [name])


def _count_invalid_counts(name: str, table: Table) -> int:
    values = to_float_array(table.get_column(name), name)
    return int(np.count_nonzero((values < 0) | np.isinf(values))) or count_non_integers(values)
