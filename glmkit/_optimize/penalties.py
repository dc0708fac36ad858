"""Penalties that an Objective adds to the loss."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from glmkit._arrays import Array, Matrix
from glmkit._linalg.matrices import add_diagonal


class Penalty(Protocol):
    """On the scale of the loss, so the gradient and Hessian are those of half the penalty."""

    @property
    def is_coercive(self) -> bool:
        """Whether the penalty grows without bound in every direction, which rules out separation."""

    def compute_value(self, parameters: Array) -> float: ...

    def compute_gradient(self, parameters: Array) -> Array: ...

    def add_to_hessian(self, hessian: Matrix) -> Matrix: ...


@dataclass(frozen=True)
class RidgePenalty:
    """The sum of `weights * (parameters - center) ** 2`."""

    weights: Array
    center: Array
    is_coercive = True

    def compute_value(self, parameters: Array) -> float:
        return float(self.weights @ np.square(parameters - self.center))

    def compute_gradient(self, parameters: Array) -> Array:
        return self.weights * (parameters - self.center)

    def add_to_hessian(self, hessian: Matrix) -> Matrix:
        return add_diagonal(hessian, self.weights)
