"""Principal components: from the Gram matrix where that is accurate, and otherwise from a block QR."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np

from glmkit._arrays import Array
from glmkit._data.blas_threads import limit_blas_threads
from glmkit._data.tables import AnyTable
from glmkit._messages import format_values
from glmkit._pca.scatter import Scatter, compute_scatter
from glmkit._pca.variables import Variables
from glmkit.exceptions import DataError

# The Gram matrix squares the condition number: at this limit, the last component keeps eight digits.
_MAX_GRAM_CONDITION = 1e4
_MIN_GRAM_DIAGONAL = 1e-250  # below this, products may have underflowed
_MIN_GRAM_ENTRIES = 50_000  # for smaller data, the cost of the QR is negligible
_MAX_LAZY_GRAM_VARIABLES = 5_000  # partitions of wider data are likely to be smaller than their Gram matrices
_LOADING_TIE_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Components:
    """Every principal component, including those that `n_components` discards."""

    row_count: int
    ddof: int
    mean: Array
    variable_std: Array
    scale: Array  # the divisor of each variable: its standard deviation, or 1
    component_std: Array
    loadings: Array  # variables × components

    @property
    def variance_ratios(self) -> Array:
        relative_variances = (self.component_std / self.component_std[0]) ** 2
        return relative_variances / relative_variances.sum()

    @property
    def scaled_std(self) -> Array:
        """The standard deviation of each variable after scaling, or NaN if it is constant."""
        return np.where(self.variable_std > 0, self.variable_std / self.scale, np.nan)

    def compute_score_matrix(self, count: int) -> Array:
        """The map from a centred row to its first `count` scores."""
        return self.loadings[:, :count] / self.scale[:, None]

    def resolve_count(self, requested: object, argument: str, min_count: int = 1) -> int:
        """The number of components for a `requested` count, a proportion of the variance, or None for all."""
        max_count = len(self.component_std)
        if requested is None:
            return max_count
        is_integer = isinstance(requested, Integral) and not isinstance(requested, bool)
        if isinstance(requested, Real):
            value = float(requested)
            if is_integer and min_count <= value <= max_count:
                return int(value)
            if 0 < value < 1:
                return min(int(np.searchsorted(self.variance_ratios.cumsum(), value, side="right")) + 1, max_count)
        raise DataError(
            f"{argument}={requested!r} is out of range. Give an integer from {min_count} to {max_count}, or a "
            "proportion of the variance such as 0.9."
        )


class _Decomposition(NamedTuple):
    column_norms: Array
    singular_values: Array
    loadings: Array


def compute_signs(loadings: Array) -> Array:
    """For each column, the sign of its largest entry, or of the first of several that tie."""
    magnitudes = np.abs(loadings)
    largest_indices = (magnitudes >= magnitudes.max(axis=0) - _LOADING_TIE_TOLERANCE).argmax(axis=0)
    return np.sign(loadings[largest_indices, np.arange(loadings.shape[1])])


def compute_components(
    variables: Variables, table: AnyTable, scale: bool, ddof: int, allow_missing: bool
) -> Components:
    variable_count = len(variables.terms)
    decomposition = None
    if _is_gram_faster(table.get_row_count(), variable_count):
        scatter = compute_scatter(variables, table, factored=False, allow_missing=allow_missing)
        decomposition = _decompose_gram(scatter.matrix, scale)
    if decomposition is None:
        scatter = compute_scatter(variables, table, factored=True, allow_missing=allow_missing)
        decomposition = _decompose_r_factor(scatter, scale, variables.names)
    column_norms, singular_values, loadings = decomposition
    divisor = np.sqrt(scatter.row_count - ddof)
    return Components(
        row_count=scatter.row_count,
        ddof=ddof,
        mean=scatter.shift + scatter.shifted_mean,
        variable_std=column_norms / divisor,
        scale=column_norms / divisor if scale else np.ones(variable_count),
        component_std=singular_values if scale else singular_values / divisor,
        loadings=loadings * compute_signs(loadings),
    )


def _is_gram_faster(row_count: int | None, variable_count: int) -> bool:
    if row_count is None:
        return variable_count <= _MAX_LAZY_GRAM_VARIABLES
    return row_count > max(2 * variable_count, _MIN_GRAM_ENTRIES // variable_count)


def _decompose_gram(gram: Array, scale: bool) -> _Decomposition | None:
    """The decomposition from the eigenvalues of `gram`, or None if it would lose digits."""
    if not np.isfinite(gram).all() or gram.diagonal().min() < _MIN_GRAM_DIAGONAL:
        return None
    norms = np.sqrt(gram.diagonal())
    with limit_blas_threads():  # so that the digits do not depend on the number of threads
        eigenvalues, eigenvectors = np.linalg.eigh(gram / np.outer(norms, norms) if scale else gram)
    if eigenvalues[0] < eigenvalues[-1] / _MAX_GRAM_CONDITION**2:
        return None
    return _Decomposition(norms, np.sqrt(eigenvalues[::-1]), eigenvectors[:, ::-1])


def _decompose_r_factor(scatter: Scatter, scale: bool, names: list[str]) -> _Decomposition:
    norms = np.hypot.reduce(scatter.matrix, axis=0)
    # A column that varies only by rounding error, as 0.1 + 0.2 does from 0.3, is constant.
    is_constant = norms <= np.abs(scatter.shift) * (np.finfo(float).eps * np.sqrt(scatter.row_count))
    if is_constant.all() or (scale and is_constant.any()):
        constant_names = [names[index] for index in np.flatnonzero(is_constant)]
        advice = "A PCA needs columns that vary." if is_constant.all() else "Leave the constant columns out."
        raise DataError(
            f"{format_values(constant_names)} {'is' if len(constant_names) == 1 else 'are'} constant"
            f"{', and cannot be scaled' if scale else ''}. {advice}"
        )
    with limit_blas_threads():
        _, singular_values, right_vectors = np.linalg.svd(scatter.matrix / (norms if scale else 1), full_matrices=False)
    return _Decomposition(norms, singular_values[: scatter.row_count], right_vectors[: scatter.row_count].T)
