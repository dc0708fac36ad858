"""PCA as a scikit-learn Pipeline, whose two steps agree on the divisor of a variance."""

from collections.abc import Iterable
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.decomposition import PCA
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import Tags

from glmkit._arrays import Array
from glmkit._pca.components import compute_signs
from glmkit._pca.model import PCAModel, build_component_names, validate_options

_MIN_COVARIANCE_ASPECT_RATIO = 1000  # rows per column above which the covariance solver is tried
_MIN_VARIANCE_TO_ROUNDING_RATIO = 1e10  # ten correct digits


class Scaler(StandardScaler):
    """A StandardScaler whose standard deviations divide by n − ddof. `var_` still divides by n."""

    def __init__(self, *, copy: bool = True, with_mean: bool = True, with_std: bool = True, ddof: int = 1) -> None:
        super().__init__(copy=copy, with_mean=with_mean, with_std=with_std)
        self.ddof = ddof

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        return super().fit(_stringify_mixed_labels(X), y, sample_weight)._apply_ddof()

    def partial_fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        return super().partial_fit(_stringify_mixed_labels(X), y, sample_weight)._apply_ddof()

    def transform(self, X: ArrayLike, copy: bool | None = None) -> Array:
        """Standardize in float64, since the rounding error of a float32 mean can exceed a standard deviation."""
        dtypes = X.dtypes if isinstance(X, pd.DataFrame) else [getattr(X, "dtype", None)]
        if any(dtype == np.float32 for dtype in dtypes):
            X = X.astype(float)  # type: ignore[union-attr]
        return super().transform(_stringify_mixed_labels(X), copy)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64"]
        return tags

    def _apply_ddof(self) -> Self:
        """This is idempotent, which matters where scikit-learn's `fit` calls `partial_fit`."""
        if self.with_std:
            is_uncorrected = self.scale_ == np.sqrt(self.var_)  # a constant column has a scale of 1
            correction = _compute_variance_correction(self.n_samples_seen_, self.ddof)
            self.scale_ *= np.where(is_uncorrected, np.sqrt(correction), 1)
        return self


class ExactPCA(PCA):
    """A PCA as accurate as the full SVD, with variances that divide by n − ddof and the signs of `glmkit.pca`."""

    def __init__(self, n_components: float | None = None, *, whiten: bool = False, ddof: int = 1) -> None:
        super().__init__(n_components, whiten=whiten, svd_solver="full")
        self.ddof = ddof

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        X = _stringify_mixed_labels(X)
        shape: tuple[int, ...] = getattr(X, "shape", ())
        is_tall = len(shape) == 2 and shape[0] >= _MIN_COVARIANCE_ASPECT_RATIO * shape[1]
        if not (is_tall and self._try_covariance_solver(X)):
            super().fit(X)
        self.components_ *= compute_signs(self.components_.T)[:, None]
        row_count = self.n_samples_
        correction = _compute_variance_correction(row_count, self.ddof) / _compute_variance_correction(row_count, 1)
        self.explained_variance_ *= correction
        self.noise_variance_ *= correction
        return self

    def _try_covariance_solver(self, X: ArrayLike) -> bool:
        """Fit with the solver that is fast on tall data, and return whether every component is accurate."""
        self.svd_solver = "covariance_eigh"
        try:
            variances = super().fit(X).explained_variance_
        finally:
            self.svd_solver = "full"
        rounding_error = np.finfo(variances.dtype).eps * (variances.max(initial=0) + self.mean_ @ self.mean_)
        return bool((variances > _MIN_VARIANCE_TO_ROUNDING_RATIO * rounding_error).all())

    def transform(self, X: ArrayLike) -> Array:
        # A `set_output` after fitting makes the scaler pass a DataFrame, whose names it has validated itself.
        if hasattr(X, "columns") and not hasattr(self, "feature_names_in_"):
            return np.asarray(super().transform(np.asarray(X)))  # `set_output` restores the index of X
        return super().transform(_stringify_mixed_labels(X))

    def fit_transform(self, X: ArrayLike, y: object = None) -> Array:
        return self.fit(X).transform(X)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        return np.array(build_component_names(len(super().get_feature_names_out(input_features))), dtype=object)


def _has_string_label(labels: Iterable[object]) -> bool:
    return any(isinstance(label, str) for label in labels)


def _stringify_mixed_labels(X: ArrayLike) -> ArrayLike:
    """scikit-learn rejects a DataFrame in which only some column labels are strings."""
    if isinstance(X, pd.DataFrame) and X.columns.dtype == object and _has_string_label(X.columns):
        return X.set_axis([str(label) for label in X.columns], axis=1)
    return X


def _compute_variance_correction(row_count: Array | float, ddof: int) -> Array:
    """The factor from a variance that divides by n to one that divides by n − ddof."""
    return row_count / np.where(row_count > ddof, row_count - ddof, row_count)


def build_pipeline(scale: bool, n_components: float | None, ddof: int) -> Pipeline:
    validate_options(scale, ddof)
    scaler = Scaler(with_std=bool(scale), ddof=int(ddof))
    return Pipeline([("scaler", scaler), ("pca", ExactPCA(n_components, ddof=int(ddof)))])


def build_fitted_pipeline(model: PCAModel) -> Pipeline:
    """The pipeline in the state that `fit` would leave, with no further pass over the data."""
    components, count = model.components, model.component_count
    pipeline = build_pipeline(model.is_scaled, count, components.ddof)
    scaler, pca = pipeline["scaler"], pipeline["pca"]
    row_count, degrees_of_freedom = components.row_count, components.row_count - components.ddof
    variances = components.component_std**2
    scaler.n_features_in_ = pca.n_features_in_ = len(components.mean)
    scaler.n_samples_seen_ = np.float64(row_count)  # `partial_fit` needs a NumPy scalar
    if _has_string_label(model.variables.labels):
        scaler.feature_names_in_ = np.array(model.variables.names, dtype=object)
    scaler.mean_ = components.mean.copy()
    scaler.var_ = components.variable_std**2 * (degrees_of_freedom / row_count) if model.is_scaled else None
    scaler.scale_ = components.scale.copy() if model.is_scaled else None
    pca.n_samples_ = row_count
    pca.n_components_ = count
    pca.mean_ = np.zeros(len(components.mean))
    pca.components_ = components.loadings[:, :count].T.copy()
    pca.explained_variance_ = variances[:count]
    pca.explained_variance_ratio_ = components.variance_ratios[:count]
    pca.singular_values_ = components.component_std[:count] * np.sqrt(degrees_of_freedom)
    pca.noise_variance_ = variances[count:].mean() if count < len(variances) else 0.0
    return pipeline
