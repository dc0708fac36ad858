"""A Solution: the working parameters at the maximum, and the coefficients that they represent."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from glmkit._arrays import Array, Matrix
from glmkit._families.base import Family
from glmkit._linalg.matrices import to_dense
from glmkit._linalg.matrix_layout import MatrixLayout
from glmkit._optimize.linear_predictor import LinearPredictor
from glmkit._optimize.mixed.marginal_fit import MarginalFit
from glmkit._optimize.mixed.random_effects import RandomEffects
from glmkit._optimize.problem import Reparameterization
from glmkit._optimize.separation import Separation
from glmkit._optimize.smoothing import Smoothing


class CoefficientMap(NamedTuple):
    matrix: Matrix  # reported coefficients × working parameters
    labels: list[Hashable]
    is_aliased: Array


@dataclass(frozen=True)
class Solution:
    family: Family
    layout: MatrixLayout
    reparameterization: Reparameterization
    parameters: Array  # the coefficients of the working columns, then the auxiliary parameters
    free: Array  # a mask of the parameters that Newton's method varied
    loss: float | None  # minus twice the log-likelihood, up to a constant; None if the rows were aggregated
    separation: Separation | None = None
    engine: str = "blocks"
    iteration_count: int = 0
    random_effects: RandomEffects | None = None  # with them, `loss` is minus twice the marginal log-likelihood
    marginal_fit: MarginalFit | None = None
    smoothing: Smoothing | None = None  # `loss` excludes its penalty

    def get_loss(self) -> float:
        """The loss of a solution from rows that were not aggregated."""
        assert self.loss is not None
        return self.loss

    @property
    def direction(self) -> Array | None:
        """Under separation, the direction in which the parameters diverge."""
        return None if self.separation is None else self.separation.direction

    @property
    def estimated(self) -> Array:
        """A mask of the parameters that are free, or that are held only because of separation."""
        return self.free if self.separation is None else self.free | self.separation.frozen

    @cached_property
    def predictor(self) -> LinearPredictor:
        fixed = LinearPredictor.from_parameters(self.family, self.reparameterization, self.parameters, self.direction)
        return fixed if self.random_effects is None else replace(fixed, random_effects=self.random_effects)

    @cached_property
    def uncentered_columns(self) -> Matrix:
        """The map from the coefficients of the working columns to those of the model matrix."""
        layout, aliased = self.layout, self.reparameterization.aliased
        uncentered = layout.uncentering @ self.reparameterization.centered_to_working
        aliased_rows = to_dense(uncentered[np.flatnonzero(aliased)])
        if aliased_rows.any():  # an aliased column absorbed a centre, which must move to the other columns
            null_space = layout.uncentering @ self.reparameterization.null_space
            uncentered = to_dense(uncentered) - null_space @ np.linalg.solve(null_space[aliased], aliased_rows)
            uncentered[aliased] = 0
        return uncentered

    @cached_property
    def coefficient_map(self) -> CoefficientMap:
        matrix, labels = self.family.build_coefficient_map(self.uncentered_columns, self.layout.column_names)
        return CoefficientMap(matrix, labels, is_aliased=np.asarray(abs(matrix).sum(axis=1)).ravel() == 0)

    @cached_property
    def is_smooth_coefficient(self) -> Array:
        """A mask of the reported coefficients that multiply the basis functions of a smooth."""
        names = {name for subterm in self.layout.subterms if subterm.smooth_name for name in subterm.column_names}
        return np.array([label in names for label in self.coefficient_map.labels], dtype=bool)

    @cached_property
    def estimates(self) -> Array:
        """The reported coefficients: ±inf where they diverge, and NaN where they are aliased or undetermined."""
        matrix, _, is_aliased = self.coefficient_map
        estimates = matrix @ self.parameters
        if self.separation is not None:
            # Dividing by each coefficient's typical size makes its sign independent of the units of its column.
            typical_sizes = np.where(is_aliased, 1, abs(matrix) @ (1 / self.reparameterization.parameter_scales))
            signs = self.separation.compute_signs(matrix @ self.separation.undetermined_space / typical_sizes[:, None])
            estimates[signs != 0] = signs[signs != 0] * np.inf
        estimates[is_aliased] = np.nan
        return estimates

    def find_undetermined_outputs(self, working_rows: Matrix, scale: str = "response") -> Array:
        """A mask, outputs × rows, of the values on `scale` whose limit varies over the recession cone."""
        row_count, layout = working_rows.shape[0], self.reparameterization.parameter_layout
        if self.separation is None:
            return np.zeros((self.family.count_outputs(scale), row_count), dtype=bool)
        space = self.separation.undetermined_space
        linear = [
            working_rows[:, columns] @ space[parameters]
            for columns, parameters in zip(layout.column_slices, layout.predictor_slices)
        ]
        auxiliary = [np.broadcast_to(row, (row_count, len(row))) for row in space[layout.auxiliary_slice]]
        movements = np.array(linear + auxiliary)
        if scale == "link":
            return self.family.find_undetermined_links(self.separation.prediction_cone, movements)
        return self.family.find_undetermined_means(self.separation.prediction_cone, movements)
