"""The covariance of the random effects as a function of unconstrained parameters.

The covariance is an even function of each parameter or column of parameters, so a variance of zero is an ordinary
stationary point, which Newton's method reaches with no bounds.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from glmkit._arrays import Array
from glmkit._linalg.block_matrix import BlockPattern

VARIANCE_FLOOR = 1e-13  # keeps each root invertible, so that the gradient in a zero variance is defined
_FLAT_PRIOR_SD = 1e4
_DIFFERENCE_STEP = 1e-4


class CovarianceBlock(Protocol):
    """The covariance of some consecutive columns of one factor."""

    @property
    def size(self) -> int: ...

    @property
    def parameter_count(self) -> int: ...

    def compute_root(self, parameters: Array) -> tuple[Array, Array]:
        """Λ, with ΛΛ′ the covariance plus the floor, and its inverse."""

    def compute_derivatives(self, parameters: Array) -> Array:
        """The derivative of the covariance in each parameter, as parameters × size × size."""

    def compute_curvature(self, parameters: Array, gradient: Array) -> Array:
        """The Hessian in the parameters of `(gradient * covariance).sum()`."""


@dataclass(frozen=True)
class UnstructuredCovariance:
    """LL′, with the lower triangle of L as the parameters."""

    size: int

    @property
    def parameter_count(self) -> int:
        return self.size * (self.size + 1) // 2

    @cached_property
    def _triangle(self) -> tuple[Array, Array]:
        return np.tril_indices(self.size)

    def build_factor(self, parameters: Array) -> Array:
        factor = np.zeros((self.size, self.size))
        factor[self._triangle] = parameters
        return factor

    def to_parameters(self, root: Array) -> Array:
        """The parameters of the covariance root @ root.T."""
        return np.linalg.qr(root.T, mode="r").T[self._triangle]

    def compute_root(self, parameters: Array) -> tuple[Array, Array]:
        axes, deviations = (
            (np.ones((1, 1)), parameters) if self.size == 1 else np.linalg.svd(self.build_factor(parameters))[:2]
        )
        deviations = np.sqrt(deviations**2 + VARIANCE_FLOOR)
        return axes * deviations, (axes / deviations).T

    def compute_derivatives(self, parameters: Array) -> Array:
        rows, columns = self._triangle
        half = np.zeros((len(rows), self.size, self.size))
        half[np.arange(len(rows)), rows] = self.build_factor(parameters).T[columns]
        return half + half.transpose(0, 2, 1)

    def compute_curvature(self, parameters: Array, gradient: Array) -> Array:
        rows, columns = self._triangle
        return 2 * gradient[rows[:, None], rows] * (columns[:, None] == columns)


@dataclass(frozen=True)
class PenaltyCovariance:
    """The inverse of a smooth's diagonal penalties, each divided by sinh(parameter)².

    sinh is linear near a variance of zero, and exponential over the many decades that a smoothing parameter spans.
    """

    penalties: Array  # penalties × columns

    @property
    def size(self) -> int:
        return self.penalties.shape[1]

    @property
    def parameter_count(self) -> int:
        return len(self.penalties)

    def compute_precisions(self, parameters: Array) -> Array:
        return (1 / (np.sinh(parameters) ** 2 + VARIANCE_FLOOR)) @ self.penalties

    def compute_root(self, parameters: Array) -> tuple[Array, Array]:
        inverse_deviations = np.sqrt(self.compute_precisions(parameters))
        return np.diag(1 / inverse_deviations), np.diag(inverse_deviations)

    def _differentiate_variances(self, parameters: Array) -> Array:
        rates = np.sinh(2 * parameters) / (np.sinh(parameters) ** 2 + VARIANCE_FLOOR) ** 2
        return rates[:, None] * self.penalties / self.compute_precisions(parameters) ** 2

    def compute_derivatives(self, parameters: Array) -> Array:
        return self._differentiate_variances(parameters)[:, :, None] * np.eye(self.size)

    def compute_curvature(self, parameters: Array, gradient: Array) -> Array:
        differentiate, steps = self._differentiate_variances, _DIFFERENCE_STEP * np.eye(len(parameters))
        changes = np.array([differentiate(parameters + step) - differentiate(parameters - step) for step in steps])
        curvature = changes @ gradient.diagonal() / (2 * _DIFFERENCE_STEP)
        return (curvature + curvature.T) / 2


@dataclass(frozen=True)
class FlatCovariance:
    """A prior so wide that integrating over it gives REML."""

    size: int
    parameter_count = 0

    def compute_root(self, parameters: Array) -> tuple[Array, Array]:
        return _FLAT_PRIOR_SD * np.eye(self.size), np.eye(self.size) / _FLAT_PRIOR_SD

    def compute_derivatives(self, parameters: Array) -> Array:
        return np.zeros((0, self.size, self.size))

    def compute_curvature(self, parameters: Array, gradient: Array) -> Array:
        return np.zeros((0, 0))


class PlacedBlock(NamedTuple):
    block: CovarianceBlock
    factor: int
    columns: slice  # among the factor's
    parameters: slice


class CovarianceStructure:
    """The block-diagonal covariance of each factor's effects. The blocks' parameters are in the order given."""

    def __init__(self, blocks: Sequence[tuple[int, CovarianceBlock]]) -> None:
        self.blocks: list[PlacedBlock] = []
        self.sizes, self.parameter_count = [0] * (1 + max(factor for factor, _ in blocks)), 0
        for factor, block in blocks:
            columns = slice(self.sizes[factor], self.sizes[factor] + block.size)
            parameters = slice(self.parameter_count, self.parameter_count + block.parameter_count)
            self.blocks.append(PlacedBlock(block, factor, columns, parameters))
            self.sizes[factor], self.parameter_count = columns.stop, parameters.stop

    def compute_roots(self, parameters: Array) -> tuple[list[Array], list[Array]]:
        """Λ and its inverse, for each factor."""
        roots, inverses = ([np.zeros((size, size)) for size in self.sizes] for _ in range(2))
        for block, factor, columns, indices in self.blocks:
            roots[factor][columns, columns], inverses[factor][columns, columns] = block.compute_root(
                parameters[indices]
            )
        return roots, inverses

    def transform_gradient(self, parameters: Array, gradients: Sequence[Array]) -> Array:
        """The gradient in the parameters, from the symmetric gradient in each factor's covariance."""
        return np.concatenate(
            [
                (block.compute_derivatives(parameters[indices]) * gradients[factor][columns, columns]).sum(axis=(1, 2))
                for block, factor, columns, indices in self.blocks
            ]
        )

    def compute_curvature(self, parameters: Array, gradients: Sequence[Array]) -> Array:
        """The part of a criterion's Hessian that comes from the curvature of this parameterization."""
        curvature = np.zeros((self.parameter_count, self.parameter_count))
        for block, factor, columns, indices in self.blocks:
            curvature[indices, indices] = block.compute_curvature(
                parameters[indices], gradients[factor][columns, columns]
            )
        return curvature

    def apply_derivatives(self, parameters: Array, pattern: BlockPattern, flat: Array) -> Array:
        """The derivative of the covariance in each parameter times `flat`, as effects × parameters."""
        products = np.zeros((pattern.dimension, self.parameter_count))
        sources, targets = pattern.split_vector(flat), pattern.split_vector(products)
        for block, factor, columns, indices in self.blocks:
            by_parameter = block.compute_derivatives(parameters[indices]) @ sources[factor][columns]
            targets[factor][columns, :, indices] = by_parameter.transpose(1, 2, 0)
        return products

    def iterate_unstructured(self) -> Iterator[tuple[UnstructuredCovariance, PlacedBlock]]:
        """The blocks of the random terms, in the formula's order."""
        return ((placed.block, placed) for placed in self.blocks if isinstance(placed.block, UnstructuredCovariance))
