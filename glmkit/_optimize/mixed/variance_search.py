"""The search for the variances: starting values, several starts, and the boundary of singular covariances."""

from collections.abc import Iterable

import numpy as np

from glmkit._arrays import Array
from glmkit._linalg.block_matrix import BlockMatrix
from glmkit._optimize.mixed.covariance_structure import CovarianceStructure
from glmkit._optimize.mixed.outer_search import Criterion, CriterionPoint, SearchResult, minimize_criterion
from glmkit.exceptions import FitError

SMALL_TOLERANCE, LARGE_TOLERANCE = 1e-12, 1e-6  # decrements: the squared distance left, in standard errors
ALTERNATIVE_DEVIATIONS = (0.1, 3.0)  # few levels can give one maximum at a variance of 0 and another above it
_NEGLIGIBLE_DEVIATION = 5e-3
_NEGLIGIBLE_RISE = 1e-7
_FLAT_CURVATURE = 1e-4
_DISTINCT_MAXIMUM = 1e-6


def estimate_moment_variances(gram: BlockMatrix, scores: Array) -> list[Array]:
    """For each factor, the variance of each column's effects after one scoring step from 0."""
    variances = []
    for f, factor_scores in enumerate(gram.pattern.split_vector(scores)):
        information = np.einsum("kkl->kl", gram.stacks[f, f])
        variances.append(
            (factor_scores**2 - information).sum(axis=1) / np.maximum((information**2).sum(axis=1), 1e-300)
        )
    return variances


def build_start(structure: CovarianceStructure, deviations: list[Array] | float) -> Array:
    """Covariance parameters for uncorrelated effects, with every smooth's parameter at 1."""
    parameters = np.ones(structure.parameter_count)
    for block, (_, factor, columns, indices) in structure.iterate_unstructured():
        diagonal = np.full(block.size, deviations) if isinstance(deviations, float) else deviations[factor][columns]
        parameters[indices] = block.to_parameters(np.diag(diagonal))
    return parameters


def find_best_minimum[Point: CriterionPoint](
    criterion: Criterion[Point], starts: Iterable[Array], tolerance: float, description: str
) -> SearchResult[Point]:
    """The lowest regular minimum. A search can also diverge to a singularity of the Laplace approximation."""
    best: SearchResult[Point] | None = None
    for start in starts:
        if (point := criterion.evaluate(start)) is None:
            continue
        result = minimize_criterion(criterion, point, tolerance)
        if result.has_converged and (best is None or result.point.value < best.point.value - _DISTINCT_MAXIMUM):
            best = result
    if best is None:
        raise build_search_error(description)
    return best


def build_search_error(description: str) -> FitError:
    return FitError(
        f"The fit of {description} did not converge: the likelihood has no regular maximum, as when the model fits "
        "the response almost exactly or the link's domain is reached. Remove a term, or use the default link."
    )


def project_to_boundary[Point: CriterionPoint](
    criterion: Criterion[Point], result: SearchResult[Point], structure: CovarianceStructure, offset: int = 0
) -> tuple[Point, list[Array]]:
    """Set to exactly 0 each principal variance that the likelihood does not distinguish from 0.

    `offset` is the position of the covariance parameters. Returns the point, and a root of each term's covariance.
    """
    point, roots = result.point, []
    for block, placed in structure.iterate_unstructured():
        indices = slice(offset + placed.parameters.start, offset + placed.parameters.stop)
        own = point.parameters[indices]
        axes, deviations, _ = np.linalg.svd(block.build_factor(own))
        is_flat = abs(own @ result.hessian[indices, indices] @ own) < _FLAT_CURVATURE
        root = axes * deviations
        for rank in range(0 if is_flat else np.count_nonzero(deviations > _NEGLIGIBLE_DEVIATION), block.size):
            truncated, parameters = root * (np.arange(block.size) < rank), point.parameters.copy()
            parameters[indices] = block.to_parameters(truncated)
            if (trial := criterion.evaluate(parameters, point)) and trial.value <= point.value + _NEGLIGIBLE_RISE:
                point, root = trial, truncated
                break
        roots.append(root)
    return point, roots


def zero_negligible_parameters[Point: CriterionPoint](
    criterion: Criterion[Point], point: Point, indices: Array
) -> Point:
    """As `project_to_boundary`, for parameters that are the square roots of scalars."""
    for index in indices[np.abs(point.parameters[indices]) < _NEGLIGIBLE_DEVIATION]:
        trial = criterion.evaluate(np.where(np.arange(len(point.parameters)) == index, 0, point.parameters), point)
        if trial is not None and trial.value <= point.value + _NEGLIGIBLE_RISE:
            point = trial
    return point


def project_modes(structure: CovarianceStructure, gram: BlockMatrix, roots: list[Array], modes: Array) -> Array:
    """Remove from the modes what the variance floor left in the directions that have no variance."""
    projected = modes.copy()
    by_factor = gram.pattern.split_vector(projected)
    for (_, placed), root in zip(structure.iterate_unstructured(), roots):
        if not root.any(axis=0).all():
            by_factor[placed.factor][placed.columns] = (
                root @ np.linalg.pinv(root) @ by_factor[placed.factor][placed.columns]
            )
    return projected
