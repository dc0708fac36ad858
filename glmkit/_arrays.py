"""Names for the array types that the package passes around, and the limit on their size."""

from typing import Any

from numpy.typing import NDArray
lazy from scipy import sparse

from glmkit.exceptions import DataError

# The dtype is unspecified, because one operation serves floats, integer codes and masks.
type Array = NDArray[Any]

# Dense while it is small, and sparse once it is large.
type Matrix = Array | sparse.csc_array | sparse.csr_array

MAX_DENSE_ENTRIES = 500_000_000


def validate_dense_size(description: str, row_count: int, column_count: int) -> None:
    if row_count * column_count > MAX_DENSE_ENTRIES:
        raise DataError(
            f"{description} would hold {row_count:,} × {column_count:,} numbers, and the limit is "
            f"{MAX_DENSE_ENTRIES:,}. "
            "Use fewer rows or columns."
        )
