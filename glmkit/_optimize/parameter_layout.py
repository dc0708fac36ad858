"""The position of each linear predictor's coefficients, and of the auxiliary parameters, in the parameter vector."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from glmkit._arrays import Array
from glmkit._families.base import Family


@dataclass(frozen=True)
class ParameterLayout:
    """The parameter vector holds the working coefficients of each linear predictor, then the auxiliary parameters."""

    column_slices: tuple[slice, ...]  # the working columns of each linear predictor; a multinomial's share theirs
    auxiliary_count: int
    has_shape: bool  # whether the last auxiliary parameter is a shape parameter with a lower bound of 0

    @classmethod
    def from_column_parts(cls, column_parts: Sequence[str], family: Family) -> ParameterLayout:
        """`column_parts` names the part of the model of each working column. A part's columns are contiguous."""
        parts = list(column_parts)
        starts = {part: parts.index(part) if part in parts else 0 for part in family.predictor_parts}
        slices = (slice(starts[part], starts[part] + parts.count(part)) for part in family.predictor_parts)
        return cls(tuple(slices), family.auxiliary_count, family.estimates_shape)

    @cached_property
    def predictor_slices(self) -> tuple[slice, ...]:
        """The parameters of each linear predictor."""
        ends = accumulate((columns.stop - columns.start for columns in self.column_slices), initial=0)
        return tuple(slice(start, stop) for start, stop in pairwise(ends))

    @property
    def predictor_count(self) -> int:
        return len(self.column_slices)

    @property
    def coefficient_count(self) -> int:
        return self.predictor_slices[-1].stop

    @property
    def size(self) -> int:
        return self.coefficient_count + self.auxiliary_count

    @property
    def auxiliary_slice(self) -> slice:
        return slice(self.coefficient_count, self.size)

    @property
    def shape_slice(self) -> slice:
        """The shape parameter, or an empty slice if the family estimates none."""
        return slice(self.size - self.has_shape, self.size)

    def expand_columns(self, column_values: Array, auxiliary_value: float) -> Array:
        """A value for each parameter, from a value for each working column."""
        per_predictor = [column_values[columns] for columns in self.column_slices]
        return np.concatenate([*per_predictor, np.full(self.auxiliary_count, auxiliary_value)])

    def replace_shape(self, values: Array, shape_value: float) -> Array:
        """A copy of a parameter vector, or of a mask of parameters, with the shape parameter's entry replaced."""
        replaced = values.copy()
        replaced[self.shape_slice] = shape_value
        return replaced

    def build_coefficient_matrix(self, parameters: Array, column_count: int) -> Array:
        """The coefficients as working columns × linear predictors, with 0 where a predictor lacks a column."""
        matrix = np.zeros((column_count, self.predictor_count))
        for predictor, (columns, indices) in enumerate(zip(self.column_slices, self.predictor_slices)):
            matrix[columns, predictor] = parameters[indices]
        return matrix

    def build_gradients(self, working_rows: Array, input_derivatives: Array) -> Array:
        """Apply the chain rule, giving outputs × rows × parameters.

        `working_rows` is rows × working columns, and `input_derivatives` is outputs × inputs × (rows or 1).
        """
        shape = (*input_derivatives.shape[:2], len(working_rows))
        derivatives = np.broadcast_to(input_derivatives, shape).transpose(0, 2, 1)
        blocks = [derivatives[:, :, [k]] * working_rows[:, columns] for k, columns in enumerate(self.column_slices)]
        return np.concatenate([*blocks, derivatives[:, :, self.predictor_count :]], axis=2)

    def compute_inputs(self, working_rows: Array, parameters: Array) -> Array:
        """The family's inputs, as inputs × rows, for rows of the working columns and without any offset."""
        linear = (working_rows @ self.build_coefficient_matrix(parameters, working_rows.shape[1])).T
        auxiliary = parameters[self.auxiliary_slice, None].repeat(linear.shape[1], axis=1)
        return np.vstack([linear, auxiliary])
