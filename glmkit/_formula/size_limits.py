"""Refuse a model with too many coefficients before the columns of a wide basis are allocated."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from glmkit._data.tables import Table
from glmkit._formula.call_sites import TransformState
from glmkit._formula.contrasts import PredictorInfo, validate_coefficient_count
from glmkit._formula.expressions import Expression
from glmkit._formula.model_frame import ModelSpecification, build_model_frame
from glmkit._formula.syntax import COLUMN_PREFIX
from glmkit.exceptions import GlmkitError

_BASIS_FUNCTIONS = frozenset({"poly", "bs", "ns", "cr", "cc", "te"})
_SAMPLE_SIZE = 2000
_MIN_CHECKED_ENTRIES = 10_000_000  # smaller bases are evaluated first, and counted afterwards


def validate_model_size(specification: ModelSpecification, table: Table) -> None:
    """Count the coefficients on a model frame that has a placeholder column for each basis."""
    if len(table) <= _SAMPLE_SIZE:
        return
    formula = specification.formula
    widths = {index: _measure_basis(predictor, table) for index, predictor in enumerate(formula.predictors)}
    if len(table) * sum(widths.values()) < _MIN_CHECKED_ENTRIES:
        return
    probes = tuple(
        _build_placeholder(predictor) if widths[index] else predictor.copy_unfitted()
        for index, predictor in enumerate(formula.predictors)
    )
    probe_specification = replace(specification, formula=replace(formula.copy_unfitted(), predictors=probes))
    frame = build_model_frame(probe_specification, table, fit_transforms=True)
    predictors = [
        PredictorInfo(value.name, column_count=widths[index] or len(value.columns))
        if value.factor_codes is None
        else PredictorInfo(value.name, tuple(value.factor_codes.count_levels(frame.used_index).values))
        for index, value in enumerate(frame.predictors)
    ]
    validate_coefficient_count(((), *formula.terms) if formula.intercept else formula.terms, predictors)


def _measure_basis(expression: Expression, table: Table) -> int:
    """The number of columns of a basis, from a sample of the rows. 0 if it is no basis, or fails on the sample."""
    if (
        expression.is_column
        or not expression.columns
        or _BASIS_FUNCTIONS.isdisjoint(expression.compiled.function_names)
    ):
        return 0
    row_indices = np.random.default_rng(0).integers(len(table), size=_SAMPLE_SIZE)
    with suppress(GlmkitError):
        value = expression.copy_unfitted().evaluate(
            table.take_rows(row_indices, expression.columns), TransformState(None)
        )
        if isinstance(value, np.ndarray) and value.ndim == 2:
            return value.shape[1]
    return 0


def _build_placeholder(expression: Expression) -> Expression:
    """A column of ones that is missing in the same rows as `expression`."""
    namespace: dict[str, object] = {"_function_ones": lambda column: np.ones(len(column))}
    return Expression(expression.name, f"ones({COLUMN_PREFIX}0)", expression.columns, namespace)
