"""The REML or ML criterion of a linear mixed model, with the fixed effects and the dispersion profiled out.

The covariance parameters are relative to the dispersion. V is the covariance of the response on that scale.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from glmkit._arrays import Array
from glmkit._linalg.block_cholesky import BlockCholesky
from glmkit._linalg.block_matrix import BlockMatrix
from glmkit._optimize.mixed.covariance_structure import CovarianceStructure
from glmkit._optimize.mixed.log_determinant import differentiate_log_determinant, sum_level_products, symmetrize

_MIN_RELATIVE_RESIDUAL = 1e-13


@dataclass(frozen=True)
class LinearSums:
    """With Z the random-effects matrix, X the fixed one, W the weights and y the response."""

    gram: BlockMatrix  # Z′WZ
    cross: Array  # Z′W[X y]
    products: Array  # [X y]′W[X y]
    observation_count: float
    log_weight_sum: float = 0.0


@dataclass(frozen=True)
class LeastSquaresFit:
    """Generalized least squares at given covariance parameters."""

    cholesky: BlockCholesky
    root_inverses: list[Array]
    regressions: Array  # the modes of the random effects for each column of [X y] as the response
    information: Array  # X′V⁻¹X
    inverse_root: Array  # R, with RR′ the inverse of the information
    coefficients: Array
    residual_sum: float  # the penalised sum of squares

    @property
    def modes(self) -> Array:
        return self.regressions @ np.append(-self.coefficients, 1)


@dataclass(frozen=True)
class LinearPoint:
    parameters: Array
    value: float
    gradient: Array
    fit: LeastSquaresFit
    dispersion: float
    covariance_gradients: list[Array]
    scores: Array  # Z′V⁻¹(y - Xβ)
    fixed_scores: Array  # Z′V⁻¹X @ inverse_root


@dataclass(frozen=True)
class LinearCriterion:
    sums: LinearSums
    structure: CovarianceStructure
    uses_reml: bool
    known_dispersion: float | None = None
    constraint: tuple[Array, float] | None = None  # a combination of the coefficients and its value, under ML

    @property
    def df(self) -> float:
        """The divisor of the residual sum of squares."""
        return self.sums.observation_count - (len(self.sums.products) - 1) * self.uses_reml

    def fit_least_squares(self, parameters: Array) -> LeastSquaresFit | None:
        sums = self.sums
        roots, root_inverses = self.structure.compute_roots(parameters)
        cholesky = BlockCholesky(sums.gram, roots)
        if not np.isfinite(cholesky.log_determinant):
            return None
        regressions = cholesky.solve_unscaled(sums.cross)
        products = sums.products - sums.cross.T @ regressions
        information = inverse_root = products[:-1, :-1]
        if len(information):
            factor, failed = lapack.dpotrf(information)
            if failed:
                return None
            inverse_root = lapack.dtrtri(factor)[0]
        rotated = products[-1, :-1] @ inverse_root
        residual_sum = products[-1, -1] - rotated @ rotated
        if self.constraint is not None:
            direction = self.constraint[0] @ inverse_root
            shift = direction * (self.constraint[1] - direction @ rotated) / (direction @ direction)
            rotated, residual_sum = rotated + shift, residual_sum + shift @ shift
        if not residual_sum > _MIN_RELATIVE_RESIDUAL * sums.products[-1, -1] and self.known_dispersion is None:
            return None
        return LeastSquaresFit(
            cholesky, root_inverses, regressions, information, inverse_root, inverse_root @ rotated, residual_sum
        )

    def compute_value(self, fit: LeastSquaresFit, dispersion: float) -> float:
        value = fit.cholesky.log_determinant - self.sums.log_weight_sum
        if self.uses_reml:
            value -= 2 * np.log(fit.inverse_root.diagonal()).sum()
        return float(value + fit.residual_sum / dispersion + self.df * np.log(2 * np.pi * dispersion))

    def evaluate(self, parameters: Array, near: LinearPoint | None = None) -> LinearPoint | None:
        if (fit := self.fit_least_squares(parameters)) is None:
            return None
        gram, cholesky = self.sums.gram, fit.cholesky
        dispersion = self.known_dispersion or fit.residual_sum / self.df
        adjusted_cross = self.sums.cross - gram.multiply(fit.regressions)
        scores, fixed_scores = (
            adjusted_cross @ np.append(-fit.coefficients, 1),
            adjusted_cross[:, :-1] @ fit.inverse_root,
        )
        traces = differentiate_log_determinant(
            gram, cholesky.compute_selected_inverse(), cholesky.roots, fit.root_inverses
        )
        explained = scores[:, None] / np.sqrt(dispersion)
        if self.uses_reml:
            explained = np.hstack([explained, fixed_scores])
        gradients = [
            symmetrize(trace) - squares
            for trace, squares in zip(traces, sum_level_products(gram.pattern, explained, explained))
        ]
        gradient = self.structure.transform_gradient(parameters, gradients)
        return LinearPoint(
            parameters, self.compute_value(fit, dispersion), gradient, fit, dispersion, gradients, scores, fixed_scores
        )

    def approximate_hessian(self, point: LinearPoint) -> Array:
        """The average information, plus the curvature of the parameterization."""
        gram = self.sums.gram
        directions = self.structure.apply_derivatives(point.parameters, gram.pattern, point.scores)
        weighted, fixed = gram.multiply(directions), point.fixed_scores.T @ directions
        information = (directions - point.fit.cholesky.solve_unscaled(weighted)).T @ weighted - fixed.T @ fixed
        if self.known_dispersion is None:
            along_residual = point.scores @ directions
            information -= np.outer(along_residual, along_residual) / point.fit.residual_sum
        return symmetrize(information) / point.dispersion + self.structure.compute_curvature(
            point.parameters, point.covariance_gradients
        )
