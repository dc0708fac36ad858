"""Which combinations of the coefficients are estimable, and the warnings that explain a NaN."""

import numpy as np
import pandas as pd

from glmkit._arrays import Array
from glmkit._inference.mean_evaluator import ESTIMABILITY_TOLERANCE, MeanEvaluator
from glmkit._inference.reference_grid import ReferenceGrid
from glmkit._linalg.matrices import get_random_projection
from glmkit._messages import format_count, format_values
from glmkit._model.fitted_model import FittedModel
from glmkit.exceptions import emit_warning

_MAX_LISTED_VALUES = 3


def project_on_null_space(model: FittedModel, columns: Array) -> Array:
    """A number for each row of centred columns. A linear combination of rows is estimable if that of these is 0."""
    null_space = MeanEvaluator.from_model(model).null_space
    return columns @ (null_space @ get_random_projection(null_space.shape[1])[:, 0])


def is_inestimable(projections: Array) -> Array:
    return np.abs(projections) > ESTIMABILITY_TOLERANCE


def warn_inestimable(model: FittedModel, noun: str, count: int, label: str, columns: Array) -> None:
    """`label` and `columns` are those of the first of `count` inestimable results."""
    solution = model.solution
    aliased_indices = np.flatnonzero(solution.reparameterization.aliased)
    causes = aliased_indices[is_inestimable(columns @ MeanEvaluator.from_model(model).null_space)]
    column_names = solution.layout.column_names
    emit_warning(
        f"NaN for {format_count(count, noun)} that the data cannot estimate. The first, {label}, depends on "
        f"aliased coefficients: {format_values((column_names[index] for index in causes), _MAX_LISTED_VALUES)}. "
        "A combination of levels has no rows, or predictors are collinear. Choose combinations that occur "
        "with by= or at=, or remove the aliased term."
    )


def warn_empty_parents(grid: ReferenceGrid, noun: str, count: int, label: str) -> None:
    """`label` is that of the first of `count` results that average over parent levels with no nested level."""
    nesting = grid.nesting
    nests = (f"{child!r} in {format_values(nesting.get_parents(child))}" for child in nesting.combinations)
    emit_warning(
        f"NaN for {format_count(count, noun)} that the data cannot estimate. The first, {label}, averages over "
        f"a combination of parent levels that contains no nested level (nested: {'; '.join(nests)}). "
        "Choose combinations that occur with by= or at=."
    )


def describe_separation_remedy(model: FittedModel) -> str:
    if model.supports_firth:
        return 'Refit with method="firth" for finite estimates.'
    return "For finite estimates, merge the levels that are fitted perfectly, or remove their term."


def warn_undetermined(noun: str, count: int, label: str, remedy: str) -> None:
    """`label` is that of the first of `count` results whose limit depends on the direction of divergence."""
    emit_warning(
        f"NaN for {format_count(count, noun)} that separation leaves undetermined. The first is {label}. " + remedy
    )


def format_cell(cells: pd.DataFrame, index: int) -> str:
    """The cell's values, such as `g='a', dose=2`."""
    return ", ".join(f"{name}={format_values([column.iloc[index]])}" for name, column in cells.items())
