"""The weight, or the number of trials, of each new observation in a prediction interval."""

from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd

from glmkit._arrays import Array
from glmkit._data.columns import to_float_array
from glmkit._data.tables import AnyTable, Table
from glmkit._formula.evaluation import evaluate_expression
from glmkit._formula.expressions import Expression
from glmkit._formula.response import CbindResponse
from glmkit._messages import format_count
from glmkit._model.fitted_model import FittedModel
from glmkit._model.row_options import attach_column
from glmkit.exceptions import DataError

_REMEDY = "Pass weights= as a number, a column name or one value for each row"


@dataclass(frozen=True)
class ObservationWeights:
    """The source of the weights: a constant, a column, or the row totals of a two-column response."""

    source: float | str | Expression
    column_names: tuple[str, ...] = ()  # those that it reads

    def compute_weights(self, table: Table) -> Array:
        if isinstance(self.source, float):
            return np.full(len(table), self.source)
        if isinstance(self.source, str):
            weights = to_float_array(table.get_column(self.source), self.source)
        else:
            weights = _count_trials(self.source, table)
        if invalid_count := np.count_nonzero((weights < 0) | np.isinf(weights)):
            raise DataError(
                f"weights is negative or infinite in {format_count(invalid_count, 'row')}. "
                "Give each new observation a positive, finite weight."
            )
        return weights


def resolve_weights(model: FittedModel, table: AnyTable, weights: object) -> tuple[AnyTable, ObservationWeights]:
    """`table` with any array of `weights` as a column, and the source of its rows' weights."""
    if isinstance(weights, Real):
        if not 0 < float(weights) < np.inf:
            raise DataError(f"weights={weights!r} must be positive and finite, such as weights=1.")
        return table, ObservationWeights(float(weights))
    table, name = attach_column(table, "weights", weights)
    if name is not None:
        return table, ObservationWeights(name, (name,))
    specification = model.design.specification
    if isinstance(model.design.formula.typed_response, CbindResponse):
        response = specification.response
        present = tuple(name for name in response.columns if name in table)
        if present != tuple(response.columns):
            _validate_trials_columns(response, present)
        return table, ObservationWeights(response, present)
    if specification.weights is None:
        return table, ObservationWeights(1.0)
    if specification.weights in table:
        return table, ObservationWeights(specification.weights, (specification.weights,))
    is_named = specification.weights != "(weights)"
    alternative = f", or add the column {specification.weights!r} to the new data" if is_named else ""
    raise DataError(
        f'The model was fitted with weights, so interval="prediction" needs the weight of each new row. '
        f"{_REMEDY}{alternative}."
    )


def _count_trials(response: Expression, table: Table, placeholder: float = 0.0) -> Array:
    """Successes plus failures, with `placeholder` for each column that `table` lacks."""
    absent = {name: pd.Series(placeholder, table.index) for name in response.columns if name not in table}
    return np.add(*evaluate_expression(response, table.with_series(absent)).columns, dtype=float)


def _validate_trials_columns(response: Expression, present: tuple[str, ...]) -> None:
    """A column may be absent only if it cancels from the total, as k does in cbind(k, n - k)."""
    example = Table(pd.DataFrame(dict.fromkeys(present, 2.0), index=[0]))
    if not np.allclose(_count_trials(response, example, 0.0), _count_trials(response, example, 1.0)):
        raise DataError(
            f'interval="prediction" for {response.name} needs the number of trials in each new row. '
            f"{_REMEDY}, such as weights=20 for 20 trials."
        )
