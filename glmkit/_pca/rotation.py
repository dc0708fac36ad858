"""Rotations of the leading components, with the conventions of R's `psych::principal`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
lazy from statsmodels.multivariate.factor_rotation import _gpa_rotation

from glmkit._arrays import Array
from glmkit._families.statsmodels_import import import_statsmodels
from glmkit._messages import validate_choice
from glmkit._pca.model import PCAModel, build_variance_summary
from glmkit._pca.projection import Projection
from glmkit.exceptions import DataError, FitError

_MAX_ROTATED_COMPONENTS = 100
_MIN_RELATIVE_STD = 1e-12  # a smaller component is rounding error
_MAX_ITERATIONS = 5000
_VARIMAX_TOLERANCE = 1e-5  # that of R's varimax, whose result depends on it in the third decimal
_OBLIMIN_TOLERANCE = 1e-6
_PROMAX_POWER = 4


@dataclass(frozen=True)
class Rotation:
    """The rotated loadings are the leading loadings, scaled by their standard deviations, times `matrix`."""

    model: PCAModel
    method: str
    matrix: Array

    @property
    def component_names(self) -> pd.Index:
        return pd.Index([f"RC{index + 1}" for index in range(len(self.matrix))])

    def build_loadings(self) -> pd.DataFrame:
        loadings = _scale_loadings(self.model, len(self.matrix)) @ self.matrix
        return pd.DataFrame(loadings, self.model.variables.labels, self.component_names)

    def compute_component_correlations(self) -> pd.DataFrame:
        inverse = np.linalg.inv(self.matrix)
        correlations = np.eye(len(inverse)) if self.method == "varimax" else inverse @ inverse.T
        return pd.DataFrame(correlations, self.component_names, self.component_names)

    def compute_correlations(self) -> pd.DataFrame:
        covariances = self.build_loadings() @ self.compute_component_correlations()
        return covariances.div(self.model.components.scaled_std, axis=0).clip(-1, 1)

    def build_summary(self) -> pd.DataFrame:
        loadings = self.build_loadings().to_numpy()
        variances = (loadings * (loadings @ self.compute_component_correlations().to_numpy())).sum(axis=0).clip(0)
        total_variance = (self.model.components.component_std**2).sum()
        return build_variance_summary(np.sqrt(variances), variances / total_variance, self.component_names)

    def build_projection(self) -> Projection:
        """The map to scores of unit variance."""
        count, components = len(self.matrix), self.model.components
        standardizing = components.compute_score_matrix(count) / components.component_std[:count]
        weights = standardizing @ np.linalg.inv(self.matrix).T
        return Projection(self.model.variables, components.mean, weights, self.component_names)


def rotate_components(model: PCAModel, k: float | None, method: str) -> Rotation:
    validate_choice("method", method, _ROTATIONS)
    components = model.components
    count = model.component_count if k is None else components.resolve_count(k, "k")
    rank = int(np.count_nonzero(components.component_std > _MIN_RELATIVE_STD * components.component_std[0]))
    if count > rank:
        raise DataError(f"k={count} exceeds the number of components with any variance. Pass k={rank} or less.")
    if count > _MAX_ROTATED_COMPONENTS:
        raise DataError(f"k={count} exceeds the limit of {_MAX_ROTATED_COMPONENTS} rotated components. Lower k.")
    loadings = _scale_loadings(model, count)
    # No rotation depends on a common factor, but tolerances do. This one makes the criterion of order 1.
    unit = 1.0 if model.is_scaled else np.exp(np.log(components.component_std[:count][:2]).mean())
    matrix = _ROTATIONS[method](loadings / unit) if count > 1 else np.eye(1)
    rotated = loadings / unit @ matrix
    signs = np.where(rotated.sum(axis=0) < 0, -1, 1)
    return Rotation(model, method, (matrix * signs)[:, np.argsort(-(rotated**2).sum(axis=0), kind="stable")])


def _scale_loadings(model: PCAModel, count: int) -> Array:
    return model.components.loadings[:, :count] * model.components.component_std[:count]


def _compute_varimax(loadings: Array) -> Array:
    """Kaiser-normalised. statsmodels' gradient projection takes other steps, so it can reach another maximum."""
    norms = np.linalg.norm(loadings, axis=1, keepdims=True)
    normalized = loadings / np.where(norms > _MIN_RELATIVE_STD * norms.max(), norms, np.inf)
    matrix, criterion = np.eye(loadings.shape[1]), 0.0
    for _ in range(_MAX_ITERATIONS):
        rotated = normalized @ matrix
        gradient = normalized.T @ (rotated * (rotated**2 - (rotated**2).mean(axis=0)))
        left, singular_values, right = np.linalg.svd(gradient)
        matrix, previous, criterion = left @ right, criterion, singular_values.sum()
        if criterion <= previous * (1 + _VARIMAX_TOLERANCE):
            return matrix
    raise _build_convergence_error("varimax")


def _compute_promax(loadings: Array) -> Array:
    """Regress a power of the varimax loadings on them, and rescale so that the components have unit variance."""
    varimax = _compute_varimax(loadings)
    rotated = loadings @ varimax
    coefficients = np.linalg.lstsq(rotated, np.sign(rotated) * rotated**_PROMAX_POWER)[0]
    coefficients /= np.linalg.norm(coefficients, axis=0)
    if not np.linalg.cond(coefficients) < 1 / _MIN_RELATIVE_STD:
        raise _build_convergence_error("promax")
    return varimax @ coefficients * np.linalg.norm(np.linalg.inv(coefficients), axis=1)


def _compute_oblimin(loadings: Array) -> Array:
    import_statsmodels("statsmodels.multivariate.factor_rotation")
    objective = partial(_gpa_rotation.oblimin_objective, gamma=0, rotation_method="oblique")
    with np.errstate(divide="ignore"):  # the trace holds the logarithm of a gradient that may be 0
        _, _, axes, trace = _gpa_rotation.GPA(
            loadings, vgQ=objective, max_tries=_MAX_ITERATIONS, rotation_method="oblique", tol=_OBLIMIN_TOLERANCE
        )
    if len(trace) == _MAX_ITERATIONS:
        raise _build_convergence_error("oblimin")
    return np.linalg.inv(axes).T


def _build_convergence_error(method: str) -> FitError:
    return FitError(
        f"The {method} rotation has no stable solution for these components. Lower k or, if the variables have "
        "different units, pass scale=True to gk.pca."
    )


_ROTATIONS: dict[str, Callable[[Array], Array]] = {
    "varimax": _compute_varimax,
    "promax": _compute_promax,
    "oblimin": _compute_oblimin,
}
