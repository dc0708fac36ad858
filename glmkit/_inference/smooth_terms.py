"""The effective degrees of freedom of each smooth, and the test that it is zero.

The tests are from Wood (2013), On p-values for smooth components of an extended generalized additive model,
Biometrika 100, 221-228, and A simple test for random effects in regression models, Biometrika 100, 1005-1010.
"""

from math import ceil
from typing import NamedTuple

import numpy as np
import pandas as pd

from glmkit._arrays import Array
from glmkit._inference.chi_square_mixture import compute_mixture_tail
from glmkit._linalg.matrices import to_dense
from glmkit._model.fitted_model import FittedModel
from glmkit._optimize.smoothing import SmoothColumns, locate_smooths

_COLUMNS = {"term": str, "edf": float, "statistic": float, "df": float, "p_value": float}
_RANK_TOLERANCE = np.finfo(float).eps ** 0.9
_WEIGHT_TOLERANCE = np.finfo(float).eps ** 0.8


class _SmoothTest(NamedTuple):
    chi_square: float
    df: float
    p_value: float


_UNDEFINED_TEST = _SmoothTest(np.nan, np.nan, np.nan)


def build_smooth_table(model: FittedModel) -> pd.DataFrame:
    """A row for each smooth and level of `by`. The statistic is F if the dispersion is estimated, and otherwise χ²."""
    rows = []
    if (smoothing := model.solution.smoothing) is not None:
        for smooth in locate_smooths(model.matrix_layout, model.solution.reparameterization):
            chi_square, df, p_value = _test_smooth(model, smooth)
            statistic = chi_square / df if model.family.has_dispersion else chi_square
            rows.append((smooth.subterm.smooth_name, smoothing.edf[smooth.parameters].sum(), statistic, df, p_value))
    return pd.DataFrame(rows, columns=list(_COLUMNS)).astype(_COLUMNS)


def _test_smooth(model: FittedModel, smooth: SmoothColumns) -> _SmoothTest:
    solution, smoothing, indices = model.solution, model.solution.smoothing, smooth.parameters
    assert smoothing is not None
    # Both matrices are for the original columns that are not aliased, and the working parameters of the mean.
    kept = np.flatnonzero(~solution.reparameterization.aliased & (solution.layout.column_parts == "mean"))
    mean = slice(0, len(kept))
    to_coefficients = to_dense(solution.uncentered_columns[kept])[:, mean]
    gradients = np.zeros((len(indices), len(solution.parameters)))
    gradients[:, mean] = to_coefficients[indices]
    coefficients, covariance = gradients @ solution.parameters, gradients @ model.covariance.matrix @ gradients.T
    diverges = solution.separation is not None and (gradients @ solution.separation.undetermined_space).any()
    if diverges or not len(indices) or not np.isfinite(covariance).all() or not covariance.any():
        return _UNDEFINED_TEST

    unscaled = model.statistics.unscaled_covariance
    if smooth.penalties.any(axis=0).all() and smooth.is_complete and not model.has_robust_errors:
        influence = gradients @ unscaled
        sampling_covariance = model.dispersion * influence @ smoothing.information @ influence.T
        df_resid = model.covariance.compute_joint_reference(gradients)[1]
        return _test_variance_component(coefficients, covariance, sampling_covariance, df_resid)
    to_working = np.linalg.inv(to_coefficients)[:, indices]
    gram = to_working.T @ smoothing.information[mean, mean] @ to_working
    # The diagonal of 2F - F², where F = I - shrinkage maps unpenalized estimates to penalized ones.
    shrinkage = unscaled * smoothing.penalty
    reference_df = (solution.estimated - np.einsum("ij,ji->i", shrinkage, shrinkage))[indices].sum()
    return _test_leading_components(model, gradients, gram, reference_df)


def _test_variance_component(
    coefficients: Array, covariance: Array, sampling_covariance: Array, df_resid: float
) -> _SmoothTest:
    """For a smooth whose columns are all penalized, which is zero only if its variance is."""
    deviations = np.sqrt(covariance.diagonal())
    whitening = np.linalg.inv(np.linalg.cholesky(covariance / np.outer(deviations, deviations))) / deviations
    chi_square = float(np.sum((whitening @ coefficients) ** 2))
    weights = np.linalg.eigvalsh(whitening @ sampling_covariance @ whitening.T)
    weights = weights[weights > _WEIGHT_TOLERANCE * weights[-1]]
    return _SmoothTest(chi_square, len(weights), compute_mixture_tail(chi_square, weights, df_resid))


def _test_leading_components(model: FittedModel, gradients: Array, gram: Array, rank: float) -> _SmoothTest:
    """A Wald test of the fitted values, with a pseudo-inverse of their covariance whose `rank` may be fractional."""
    gram_values, gram_vectors = np.linalg.eigh(gram)
    root = (gram_vectors * np.sqrt(gram_values.clip(0))).T @ gradients
    variances, axes = (values[..., ::-1] for values in np.linalg.eigh(root @ model.covariance.matrix @ root.T))
    count = int(np.sum(variances > _RANK_TOLERANCE * variances[0]))
    if not count:
        return _UNDEFINED_TEST
    rank = float(np.clip(rank, 1, count))
    whole, fraction = int(rank), rank % 1
    components = axes[:, : ceil(rank)].T @ root
    scale, df_resid = model.covariance.compute_joint_reference(components[: round(rank)])
    if not (scale > 0 and df_resid > 0):  # too few clusters for this many components
        return _SmoothTest(np.nan, rank, np.nan)
    scores = components @ model.solution.parameters * np.sqrt(scale / variances[: ceil(rank)])
    chi_square, cross_term, weights = float(scores[:whole] @ scores[:whole]), 0.0, np.ones(whole)
    if fraction:
        chi_square += fraction * scores[whole] ** 2
        cross_term = np.sqrt(2 * fraction * (1 - fraction)) * scores[whole - 1] * scores[whole]
        last_weights = (1 + fraction + np.array([1, -1]) * np.sqrt(1 - fraction**2)) / 2
        weights = np.concatenate([weights[1:], last_weights])
    # The sign of the cross term depends on the arbitrary signs of eigenvectors, so both signs are averaged.
    tails = [compute_mixture_tail(chi_square + sign * cross_term, weights, df_resid) for sign in (1, -1)]
    return _SmoothTest(chi_square, rank, float(np.mean(tails)))
