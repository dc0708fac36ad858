"""Joint Wald tests of linear hypotheses."""

import numpy as np
import pandas as pd
from scipy.linalg import qr, solve_triangular

from glmkit._arrays import Array
from glmkit._formula.hypotheses import parse_hypotheses
from glmkit._inference.coefficient_labels import build_hypothesis_names
from glmkit._inference.model_terms import is_mixed
from glmkit._inference.result_tables import JointTest, build_joint_test_row
from glmkit._linalg.matrices import compute_sandwich, to_dense
from glmkit._messages import format_values
from glmkit._model.fitted_model import FittedModel
from glmkit.exceptions import FitError, FormulaError, emit_warning

_RANK_TOLERANCE = 1e-12
_CONSISTENCY_TOLERANCE = 1e-6  # for the constants of linearly dependent hypotheses


def requires_wald_tests(model: FittedModel) -> bool:
    """A likelihood ratio ignores a robust covariance, and a Firth fit does not maximize the likelihood."""
    return model.has_robust_errors or model.uses_firth


def compute_wald_test(
    model: FittedModel, constraints: Array, constants: Array | float = 0.0, *, warn: bool = True
) -> JointTest:
    """The test of `constraints @ parameters = constants`. With `warn`, too few clusters cause a warning."""
    covariance = model.covariance
    if not len(constraints):
        return build_joint_test_row(np.nan, 0, covariance.df)
    basis, deviations = orthonormalize_constraints(model, constraints, constants)
    rank, basis_covariance = len(basis), compute_sandwich(basis, covariance.matrix)
    if not rank or np.isnan(covariance.compute_variance(basis)).any():
        return build_joint_test_row(np.nan, rank, covariance.df)
    scale, denominator_df = np.nan, covariance.df
    if is_invertible(basis_covariance):
        # Satterthwaite's joint df depend on how the hypotheses are written, so lmerTest's need the original ones.
        keeps_constraints = is_mixed(model) and rank == len(constraints)
        scale, denominator_df = covariance.compute_joint_reference(constraints if keeps_constraints else basis)
    if np.isnan(scale):
        if warn and model.design.cluster_levels and not model.is_perfect_fit:
            emit_warning(
                f"The joint test of {rank:,} constraints is NaN: {format_values(model.design.specification.clusters)} "
                "has too few informative clusters to estimate their covariance. Test fewer constraints at a time."
            )
        return build_joint_test_row(np.nan, rank, denominator_df)
    chi_square = float(deviations @ np.linalg.solve(basis_covariance, deviations))
    return build_joint_test_row(scale * chi_square, rank, denominator_df)


def orthonormalize_constraints(
    model: FittedModel, constraints: Array, constants: Array | float = 0.0
) -> tuple[Array, Array]:
    """Equivalent independent constraints, and their estimates minus their constants.

    They are orthonormal in standardized parameters, so that nearly collinear coefficients lose no precision.
    """
    scales = np.sqrt(model.statistics.unscaled_covariance.diagonal())
    norms = np.linalg.norm(constraints * scales, axis=1).clip(1e-300)
    deviations = (constraints @ model.solution.parameters - constants) / norms
    orthonormal, triangle, pivots = qr((constraints * scales).T / norms, mode="economic", pivoting=True)
    rank = int(np.count_nonzero(np.abs(triangle.diagonal()) > _RANK_TOLERANCE))
    rotated = solve_triangular(triangle[:rank, :rank], deviations[pivots[:rank]], trans="T")
    tolerance = _CONSISTENCY_TOLERANCE * np.abs(deviations).max()
    if not np.allclose(triangle[:rank, rank:].T @ rotated, deviations[pivots[rank:]], atol=tolerance):
        raise FormulaError("The hypotheses contradict each other. Remove one.")
    return orthonormal[:, :rank].T / np.where(scales > 0, scales, np.inf), rotated


def is_invertible(covariance: Array) -> bool:
    """False if there are fewer clusters than constraints, for example."""
    if not covariance.size or not np.isfinite(covariance).all():
        return False
    eigenvalues = np.linalg.eigvalsh(covariance)
    return bool(eigenvalues[0] > _RANK_TOLERANCE * eigenvalues[-1])


def compute_hypothesis_test(model: FittedModel, hypotheses: str | list[str]) -> pd.DataFrame:
    name_indices = build_hypothesis_names(model)
    names, indices = list(name_indices), np.array(list(name_indices.values()), dtype=int)
    constraints, constants = parse_hypotheses(hypotheses, names)
    is_nonfinite = constraints.any(axis=0) & ~np.isfinite(model.solution.estimates[indices])
    if is_nonfinite.any():
        raise FitError(
            f"{format_values(np.array(names)[is_nonfinite])} has no finite estimate, so it has no Wald test. "
            "Leave it out, or use anova() or compare()."
        )
    working_constraints = to_dense(constraints @ model.working_to_coefficients[indices])
    return pd.DataFrame([compute_wald_test(model, working_constraints, constants)])
