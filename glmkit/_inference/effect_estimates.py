"""Estimates with their gradients, and the contrasts, errors and adjusted tests that follow from them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from glmkit._arrays import Array, Matrix
from glmkit._inference.contrast_families import ContrastFamily, Pairs
from glmkit._inference.linear_basis import CHUNK_ENTRY_COUNT
from glmkit._inference.multiple_comparisons import adjust_comparisons
from glmkit._inference.result_tables import build_wald_columns
from glmkit._linalg.matrices import SPARSE_THRESHOLD, to_dense
from glmkit._messages import format_values
from glmkit._model.covariance import Covariance
from glmkit.exceptions import DataError

_MAX_SPARSE_DENSITY = 0.03


class Estimates(NamedTuple):
    values: Array
    gradients: Matrix  # values × parameters

    def select_rows(self, rows: slice | Array) -> Estimates:
        return Estimates(self.values[rows], self.gradients[rows])

    def apply_function(self, values: Array, derivatives: Array) -> Estimates:
        """The estimates of an elementwise function, given its values and derivatives."""
        return Estimates(values, scale_rows(self.gradients, np.where(np.isfinite(derivatives), derivatives, 0)))

    def clear_undefined_gradients(self) -> Estimates:
        """The estimates with a gradient of zero wherever the value is not finite."""
        if (is_finite := np.isfinite(self.values)).all():
            return self
        return Estimates(self.values, compress_matrix(np.where(is_finite[:, None], to_dense(self.gradients), 0)))


class EstimateErrors(NamedTuple):
    estimate: Array
    std_error: Array
    df: Array


def scale_rows(matrix: Matrix, factors: Array) -> Matrix:
    return factors[:, None] * matrix if isinstance(matrix, np.ndarray) else sparse.diags_array(factors) @ matrix


def stack_rows(matrices: Sequence[Matrix]) -> Matrix:
    if all(isinstance(matrix, np.ndarray) for matrix in matrices):
        return np.concatenate(matrices)
    return sparse.vstack([sparse.csr_array(matrix) for matrix in matrices], format="csr")


def stack_columns(left: Matrix, right: Matrix) -> Matrix:
    if isinstance(left, np.ndarray) and isinstance(right, np.ndarray):
        return np.hstack([left, right])
    return sparse.hstack([sparse.csr_array(left), sparse.csr_array(right)], format="csr")


def compress_matrix(matrix: Matrix) -> Matrix:
    """The matrix in sparse form, if it is large and mostly zero."""
    if not isinstance(matrix, np.ndarray):
        return matrix
    is_sparse = matrix.size > SPARSE_THRESHOLD and np.count_nonzero(matrix) < _MAX_SPARSE_DENSITY * matrix.size
    return sparse.csr_array(matrix) if is_sparse else matrix


def validate_flags(**arguments: object) -> None:
    for argument, value in arguments.items():
        if value is not None and not isinstance(value, int | np.bool_):
            raise DataError(f"{argument} takes True or False, not {value!r}.")


def compute_log_magnitudes(estimates: Estimates) -> Estimates:
    with np.errstate(divide="ignore"):
        return estimates.apply_function(np.log(np.abs(estimates.values)), 1 / estimates.values)


def validate_ratio_signs(means: Array, family: ContrastFamily, labels: Array) -> None:
    """Raise DataError if a contrast of `family` uses both a positive and a negative mean."""
    if (family.find_affected(means > 0) & family.find_affected(means < 0)).any():
        low, high = np.nanargmin(means), np.nanargmax(means)
        raise DataError(
            f"ratio=True needs means of one sign, but the means cross zero: {means[low]:.4g} for "
            f"{format_values([labels[low]])} and {means[high]:.4g} for {format_values([labels[high]])}. "
            "Leave out ratio=True to get differences."
        )


def compute_errors(covariance: Covariance, estimates: Estimates) -> EstimateErrors:
    values, gradients = estimates
    std_error = np.where(np.isfinite(values), np.sqrt(covariance.compute_variance(gradients)), np.nan)
    return EstimateErrors(values, std_error, covariance.compute_df(gradients))


def compute_contrast_errors(covariance: Covariance, cells: Estimates, family: ContrastFamily) -> EstimateErrors:
    """The contrasts of one group's cells, in memory that is linear in their number."""
    estimate, gradients = family.combine(cells.values), cells.gradients
    if isinstance(family, Pairs) and covariance.constant_df is not None and len(family) > len(cells.values):
        # For all pairs, the cells' covariance is no larger than the result, and far cheaper than a gradient a pair.
        centered = gradients - gradients[np.zeros(len(cells.values), dtype=np.intp)]  # shared terms cancel exactly
        between_cells = centered @ to_dense(centered @ covariance.matrix).T
        first, second = family.first, family.second
        variance = (
            between_cells[first, first] + between_cells[second, second] - 2 * between_cells[first, second]
        ).clip(0)
        df = np.full(len(family), covariance.constant_df)
    else:
        variance, df = np.empty((2, len(family)))
        chunk_size = max(CHUNK_ENTRY_COUNT // max(gradients.shape[1], 1), 1)
        for start in range(0, len(family), chunk_size):
            chunk = slice(start, start + chunk_size)
            combined = family.combine(gradients, chunk)
            variance[chunk], df[chunk] = covariance.compute_variance(combined), covariance.compute_df(combined)
    return EstimateErrors(estimate, np.where(np.isfinite(estimate), np.sqrt(variance), np.nan), df)


def has_df_column(covariance: Covariance) -> bool:
    """Whether the degrees of freedom can differ between the rows of a table."""
    return np.ndim(covariance.compute_table_df(np.zeros((0, len(covariance.matrix))))) > 0


def build_adjusted_columns(
    covariance: Covariance, families: Sequence[EstimateErrors], method: str, level: float
) -> dict[str, Array]:
    """Wald columns for the concatenated families, with p-values and limits adjusted within each."""
    estimate, std_error, row_df = map(np.concatenate, zip(*families))
    df = row_df if has_df_column(covariance) else covariance.df
    columns = build_wald_columns(estimate, std_error, df, level)
    if method == "none":
        return columns
    family_sizes = np.array([len(family.estimate) for family in families])
    size_of_row = np.repeat(family_sizes, family_sizes)
    critical_values = np.empty(len(estimate))
    for size in np.unique(family_sizes).tolist():
        rows = np.flatnonzero(size_of_row == size).reshape(-1, size)
        family_df = df[rows] if isinstance(df, np.ndarray) else df
        adjusted = adjust_comparisons(method, columns["statistic"][rows], family_df, level)
        columns["p_value"][rows], critical_values[rows] = adjusted
    margin = critical_values * std_error
    return columns | {"conf_low": estimate - margin, "conf_high": estimate + margin}
