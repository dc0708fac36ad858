"""The Newton step, from a positive definite approximation of the Hessian."""

from typing import NamedTuple

import numpy as np

from glmkit._arrays import Array, Matrix
from glmkit._linalg.cholesky import Cholesky
from glmkit._linalg.matrices import select_submatrix, to_dense
from glmkit._optimize.objective import Objective

SINGULAR_PIVOT = 1e-13  # a relative Cholesky pivot at or below this is rounding error
_RELATIVE_RIDGES = 10.0 ** np.arange(-12, 10, 3)
_MIN_DIAGONAL = 1e-290
_MIN_EIGENVALUE, _MAX_CORRELATION = 1e-11, 1e3  # of a Hessian that is scaled to a unit diagonal


class HessianFactor(NamedTuple):
    cholesky: Cholesky  # of the rows and columns of the free parameters
    is_regular: bool  # false if a ridge had to be added
    parameter_norm: float  # parameters′ · Hessian · parameters, which sets the rounding error of the loss


class NewtonStep(NamedTuple):
    vector: Array
    decrement: float  # the Newton decrement: the predicted fall in the loss, or the squared length in standard errors
    norm: float  # see Objective.compute_step_norm


def factorize_hessian(objective: Objective, parameters: Array, hessian: Matrix, free: Array) -> HessianFactor:
    """Use the observed information, or else the expected information, or else that plus a ridge.

    A full likelihood has no expected information, so the signs of its negative eigenvalues are reversed instead.
    """
    family, parameter_norm = objective.problem.family, abs(float(parameters @ (hessian @ parameters)))
    cholesky = Cholesky(select_submatrix(hessian, free))
    if cholesky.min_relative_pivot <= SINGULAR_PIVOT and family.is_full_likelihood:
        return HessianFactor(Cholesky(_reflect_eigenvalues(select_submatrix(hessian, free))), False, parameter_norm)
    if cholesky.min_relative_pivot <= SINGULAR_PIVOT and family.has_distinct_expected_information:
        hessian = objective.evaluate(parameters, "expected").hessian
        cholesky = Cholesky(select_submatrix(hessian, free))
    if cholesky.min_relative_pivot > SINGULAR_PIVOT:
        return HessianFactor(cholesky, True, parameter_norm)
    matrix = np.nan_to_num(to_dense(select_submatrix(hessian, free)), posinf=1e300)
    diagonal = np.maximum(np.abs(matrix.diagonal()), _MIN_DIAGONAL)
    for ridge in _RELATIVE_RIDGES:
        cholesky = Cholesky(matrix + np.diag(ridge * diagonal + _MIN_DIAGONAL))
        if cholesky.min_relative_pivot > 0:
            break
    return HessianFactor(cholesky, False, parameter_norm)


def _reflect_eigenvalues(hessian: Matrix) -> Array:
    """A positive definite matrix with the absolute eigenvalues of the Hessian, whose step leaves a saddle point."""
    matrix = np.nan_to_num(to_dense(hessian), posinf=1e300, neginf=-1e300)
    roots = np.sqrt(np.maximum(np.abs(matrix.diagonal()), _MIN_DIAGONAL))
    scales = np.outer(roots, roots)
    values, vectors = np.linalg.eigh(np.clip(matrix / scales, -_MAX_CORRELATION, _MAX_CORRELATION))
    return (vectors * np.maximum(np.abs(values), _MIN_EIGENVALUE)) @ vectors.T * scales


def compute_step(
    objective: Objective, factor: HessianFactor, gradient: Array, free: Array, constraint: Array | None
) -> NewtonStep:
    """The step in the `free` parameters that keeps `constraint @ parameters` fixed. NaN if there is no factor."""
    vector, cholesky = np.zeros(len(gradient)), factor.cholesky
    if not cholesky.min_relative_pivot:
        return NewtonStep(vector, np.nan, np.nan)
    vector[free] = cholesky.solve(gradient[free])
    if constraint is not None:
        correction = cholesky.solve(constraint[free])
        vector[free] -= correction * (constraint @ vector) / (constraint[free] @ correction)
    return NewtonStep(vector, float(gradient @ vector), objective.compute_step_norm(vector))
