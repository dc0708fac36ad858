"""Evaluates the linear predictors of a parameter vector on blocks of rows."""

from dataclasses import dataclass

import numpy as np

from glmkit._arrays import Array
from glmkit._families.base import DIRECTION_TOLERANCE, Family
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit._optimize.mixed.random_effects import RandomEffects
from glmkit._optimize.problem import Reparameterization


@dataclass(frozen=True)
class BlockCoefficients:
    """A parameter vector in the form that a MatrixBlock multiplies."""

    coefficients: Array  # Z's columns × linear predictors
    auxiliary: Array

    @classmethod
    def from_parameters(cls, parameters: Array, reparameterization: Reparameterization) -> BlockCoefficients:
        layout = reparameterization.parameter_layout
        working = layout.build_coefficient_matrix(parameters, reparameterization.rank)
        return cls(reparameterization.coding @ working, parameters[layout.auxiliary_slice])

    def compute_inputs(self, block: MatrixBlock) -> Array:
        """The family's inputs, as inputs × rows, without the offset."""
        linear = block.multiply(self.coefficients)
        if not len(self.auxiliary):
            return linear
        return np.vstack([linear, np.repeat(self.auxiliary[:, None], block.row_count, axis=1)])


@dataclass(frozen=True)
class LinearPredictor:
    """Finite parameters and, under separation, the direction along which they diverge."""

    family: Family
    finite: BlockCoefficients
    direction: BlockCoefficients | None
    random_effects: RandomEffects | None = None  # their modes are added to the first linear predictor

    @classmethod
    def from_parameters(
        cls, family: Family, reparameterization: Reparameterization, parameters: Array, direction: Array | None = None
    ) -> LinearPredictor:
        divergence = None if direction is None else BlockCoefficients.from_parameters(direction, reparameterization)
        return cls(family, BlockCoefficients.from_parameters(parameters, reparameterization), divergence)

    @property
    def auxiliary(self) -> Array:
        return self.finite.auxiliary

    def compute_eta(self, block: MatrixBlock) -> Array:
        """The finite part of the linear predictors, as predictors × rows."""
        eta = block.multiply(self.finite.coefficients)
        block.add_offsets(eta, self.family.predictor_parts)
        if self.random_effects is not None:
            eta[0] += self.random_effects.compute_shift(block)
        return eta

    def compute_divergence(self, block: MatrixBlock) -> Array | None:
        """The rate at which each input diverges, as inputs × rows, or None without separation."""
        if self.direction is None:
            return None
        rates = self.direction.compute_inputs(block)
        return np.where(np.abs(rates) > DIRECTION_TOLERANCE, rates, 0)

    def compute_state(self, block: MatrixBlock) -> Array:
        return self.family.compute_state(self.compute_eta(block), self.auxiliary, self.compute_divergence(block))
