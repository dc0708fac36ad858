"""The marginal likelihood of a generalized linear mixed model, with its exact gradient."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from glmkit._arrays import Array
from glmkit._families.base import Curvature
from glmkit._linalg.block_cholesky import BlockCholesky
from glmkit._linalg.matrices import to_dense
from glmkit._linalg.model_matrix import MatrixBlock
from glmkit._linalg.random_matrix import RandomMatrix
from glmkit._optimize.derivative_sums import assemble_gradient, assemble_hessian, sum_curvature, sum_scores
from glmkit._optimize.linear_predictor import LinearPredictor
from glmkit._optimize.mixed.conditional_model import (
    ConditionalLikelihood,
    ConditionalMode,
    find_conditional_mode,
    get_first_curvatures,
)
from glmkit._optimize.mixed.covariance_structure import CovarianceStructure
from glmkit._optimize.mixed.integration import apply_laplace, apply_quadrature
from glmkit._optimize.mixed.log_determinant import differentiate_log_determinant, sum_level_products, symmetrize
from glmkit._optimize.solution import Solution

_LOG_DISPERSION_STEP = 1e-4


@dataclass(frozen=True)
class OuterParameters:
    """The outer search's vector: scaled working parameters, covariance parameters, and any log dispersion.

    It holds the square root of a shape parameter, which keeps that at or above 0.
    """

    start: Solution
    searched: Array  # a mask of the working parameters; the others keep their values in `start`
    effect_scale: float
    covariance_count: int

    @cached_property
    def _is_shape(self) -> Array:
        layout = self.start.reparameterization.parameter_layout
        return layout.replace_shape(np.zeros(layout.size, dtype=bool), True)[self.searched]

    @cached_property
    def _units(self) -> Array:
        units = 1 / self.start.reparameterization.parameter_scales
        units[self.start.reparameterization.parameter_layout.predictor_slices[0]] *= self.effect_scale
        return units[self.searched]

    @cached_property
    def working_slice(self) -> slice:
        return slice(0, len(self._units))

    @cached_property
    def covariance_slice(self) -> slice:
        return slice(len(self._units), len(self._units) + self.covariance_count)

    @property
    def shape_indices(self) -> Array:
        return np.flatnonzero(self._is_shape)

    def pack(self, working: Array, covariance: Array, dispersion: float) -> Array:
        scaled = working[self.searched] / self._units
        np.sqrt(scaled, out=scaled, where=self._is_shape)
        return np.concatenate([scaled, covariance, [np.log(dispersion)] if self.start.family.has_dispersion else []])

    def get_working(self, outer: Array) -> Array:
        working, scaled = self.start.parameters.copy(), outer[self.working_slice]
        working[self.searched] = np.where(self._is_shape, scaled**2, scaled) * self._units
        return working

    def get_dispersion(self, outer: Array) -> float:
        return float(np.exp(outer[-1])) if self.start.family.has_dispersion else 1.0

    def compute_rates(self, outer: Array) -> Array:
        """The derivative of each searched working parameter in its outer parameter."""
        return np.where(self._is_shape, 2 * outer[self.working_slice], 1) * self._units


@dataclass(frozen=True)
class LaplacePoint:
    parameters: Array
    value: float
    gradient: Array
    working: Array
    working_gradient: Array
    dispersion: float
    mode: ConditionalMode
    covariance_gradients: list[Array]
    cache: dict[str, Array] = field(default_factory=dict)

    @property
    def effects(self) -> Array:
        return self.mode.gram.pattern.transform_vector(self.mode.cholesky.roots, self.mode.spherical)


@dataclass(frozen=True)
class LaplaceCriterion:
    block: MatrixBlock  # all the rows
    matrix: RandomMatrix
    structure: CovarianceStructure
    outer: OuterParameters
    inner_tolerance: float
    quadrature_points: int = 1
    uses_precisions: bool = False  # as mgcv's prior weights are; a gamma mixed model's multiply the log-likelihood

    @cached_property
    def _loglik_constants(self) -> Array:
        block = self.block
        weights, freq = block.fill_ones(block.prior_weights), block.fill_ones(block.freq)
        return self.outer.start.family.compute_loglik_constants(
            block.y, weights, block.select_values(block.rows.trials), freq
        )

    def compute_constant(self, dispersion: float) -> float:
        """Minus twice the log-likelihood of rows whose loss is 0."""
        family, block = self.outer.start.family, self.block
        if family.has_dispersion and self.uses_precisions:
            weights, freq = block.fill_ones(block.prior_weights), block.fill_ones(block.freq)
            return -2 * family.compute_precision_loglik(dispersion, weights, freq)
        if family.has_dispersion:
            return -2 * family.compute_saturated_loglik(dispersion, self._loglik_constants)
        return -2 * family.compute_loglik(0.0, self._loglik_constants)

    def build_likelihood(self, working: Array, dispersion: float) -> ConditionalLikelihood:
        start, block = self.outer.start, self.block
        family, weights = start.family, block.weights
        predictor = LinearPredictor.from_parameters(family, start.reparameterization, working, start.direction)
        if family.has_dispersion:
            weights = block.fill_ones(weights) / dispersion
        input_scales = np.ones(family.predictor_count + family.auxiliary_count)
        input_scales[0] = self.outer.effect_scale
        eta, divergence = predictor.compute_eta(block), predictor.compute_divergence(block)
        return ConditionalLikelihood(
            family, family.get_response(block), weights, eta, predictor.auxiliary, divergence, input_scales
        )

    def evaluate(self, parameters: Array, near: LaplacePoint | None = None) -> LaplacePoint | None:
        outer, matrix, pattern = self.outer, self.matrix, self.matrix.pattern
        working, dispersion = outer.get_working(parameters), outer.get_dispersion(parameters)
        roots, root_inverses = self.structure.compute_roots(parameters[outer.covariance_slice])
        likelihood = self.build_likelihood(working, dispersion)
        if (mode := self._find_mode(likelihood, roots, working, dispersion, near)) is None:
            return None
        if self.quadrature_points == 1:
            integral = apply_laplace(mode)
        else:
            integral = apply_quadrature(likelihood, matrix, mode, self.quadrature_points)

        # The chain rule through the working weights, and through the movement of the mode.
        weights, predictor_count = mode.curvature.linear[0, 0], likelihood.family.predictor_count
        leverages = matrix.compute_quadratic_forms(integral.curvature_gradient.transform(roots))
        row_gradients = likelihood.differentiate_weights(mode.shift, weights) * leverages
        mode_gradient = pattern.transform_vector(
            [root.T for root in roots], matrix.multiply_transposed(row_gradients[0])
        )
        mode_gradient += integral.mode_gradient
        adjoint = mode.cholesky.solve(mode_gradient)
        adjoint_shift = matrix.multiply(pattern.transform_vector(roots, adjoint))
        for row, curvature in zip(row_gradients, get_first_curvatures(mode.curvature, predictor_count), strict=True):
            row -= curvature * adjoint_shift

        indirect = sum_level_products(
            pattern,
            np.column_stack([matrix.multiply_transposed(row_gradients[0]), mode.scores]),
            np.column_stack([mode.spherical, adjoint]),
        )
        traces = differentiate_log_determinant(mode.gram, integral.curvature_gradient, roots, root_inverses)
        covariance_gradients = [
            symmetrize(trace + (direct + movement / 2) @ inverse)
            for trace, direct, movement, inverse in zip(traces, integral.root_gradients, indirect, root_inverses)
        ]
        row_gradients -= 2 * integral.row_scores
        sums = sum_scores(self.block, row_gradients, predictor_count)
        working_gradient = assemble_gradient(sums, outer.start.reparameterization)[outer.searched]
        parts = [
            working_gradient * outer.compute_rates(parameters),
            self.structure.transform_gradient(parameters[outer.covariance_slice], covariance_gradients),
        ]
        if likelihood.family.has_dispersion:
            above, below = (self.compute_constant(dispersion * np.exp(s * _LOG_DISPERSION_STEP)) for s in (1, -1))
            through_weights = integral.row_loss + leverages @ weights + adjoint_shift @ mode.row_scores[0]
            parts.append(np.array([(above - below) / (2 * _LOG_DISPERSION_STEP) - through_weights]))
        gradient = np.concatenate(parts)
        value = float(integral.value + mode_gradient @ mode.step + self.compute_constant(dispersion))
        if not (np.isfinite(value) and np.isfinite(gradient).all()):
            return None
        return LaplacePoint(
            parameters, value, gradient, working, working_gradient, dispersion, mode, covariance_gradients
        )

    def _find_mode(
        self,
        likelihood: ConditionalLikelihood,
        roots: list[Array],
        working: Array,
        dispersion: float,
        near: LaplacePoint | None,
    ) -> ConditionalMode | None:
        pattern = self.matrix.pattern
        if near is not None:  # predict the mode from the quadratic approximation at `near`
            gram, ratio = near.mode.gram, near.dispersion / dispersion
            target = near.mode.scores + gram.multiply(near.effects) - self.get_cross(near) @ (working - near.working)
            cholesky = BlockCholesky(gram.scale(ratio), roots)
            predicted = cholesky.solve(pattern.transform_vector([root.T for root in roots], ratio * target))
            if mode := find_conditional_mode(likelihood, self.matrix, roots, predicted, self.inner_tolerance):
                return mode
        return find_conditional_mode(likelihood, self.matrix, roots, np.zeros(pattern.dimension), self.inner_tolerance)

    def compute_cross(self, curvature: Curvature) -> Array:
        """The information between the random effects and the working parameters."""
        reparameterization = self.outer.start.reparameterization
        column_slices = reparameterization.parameter_layout.column_slices
        curvatures = get_first_curvatures(curvature, len(column_slices))
        linear = [
            self.matrix.compute_cross(self.block, weights) @ reparameterization.coding[:, columns]
            for weights, columns in zip(curvatures, column_slices)
        ]
        return np.column_stack([*linear, *map(self.matrix.multiply_transposed, curvatures[len(column_slices) :])])

    def get_cross(self, point: LaplacePoint) -> Array:
        if "cross" not in point.cache:
            point.cache["cross"] = self.compute_cross(point.mode.curvature)
        return point.cache["cross"]

    def compute_fixed_information(self, curvature: Curvature) -> Array:
        """The information in the working parameters, given the random effects."""
        return to_dense(assemble_hessian(sum_curvature(self.block, curvature), self.outer.start.reparameterization))

    def approximate_hessian(self, point: LaplacePoint) -> Array:
        """That of the linear mixed model for the working response, with the average information for the variances."""
        outer, mode = self.outer, point.mode
        fixed, covariance = outer.working_slice, outer.covariance_slice
        rates = outer.compute_rates(point.parameters)
        fixed_cross = self.get_cross(point)[:, outer.searched] * rates
        directions = self.structure.apply_derivatives(point.parameters[covariance], self.matrix.pattern, mode.scores)
        cross = np.hstack([fixed_cross, mode.gram.multiply(directions)])
        hessian = np.zeros((len(point.parameters), len(point.parameters)))
        joint = hessian[: covariance.stop, : covariance.stop]
        if outer.searched.any():
            information = self.compute_fixed_information(mode.curvature)[np.ix_(outer.searched, outer.searched)]
            joint[fixed, fixed] = information * np.outer(rates, rates)
        joint[covariance] = directions.T @ cross
        joint[fixed, covariance] = joint[covariance, fixed].T
        joint -= cross.T @ mode.cholesky.solve_unscaled(cross)
        joint *= 2
        joint[covariance, covariance] /= 2
        joint[covariance, covariance] += self.structure.compute_curvature(
            point.parameters[covariance], point.covariance_gradients
        )
        hessian[outer.shape_indices, outer.shape_indices] += 2 * point.working_gradient[outer.shape_indices]
        if outer.start.family.has_dispersion:
            hessian[-1, -1] = mode.loss
        return symmetrize(hessian)
