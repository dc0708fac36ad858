"""Views adjacent columns of a table as one matrix, which NumPy then reads in one call."""

from collections.abc import Sequence

from numpy.lib.stride_tricks import as_strided

from glmkit._arrays import Array


def view_as_matrices(columns: Sequence[Array]) -> list[Array]:
    """Read-only matrices whose rows are `columns`, in order: one for each run that is evenly spaced in memory.

    pandas stores the columns of one dtype in that way, unless they were created separately.
    """
    addresses, matrices, start = [column.ctypes.data for column in columns], [], 0
    while start < len(columns):
        first, stop = columns[start], start + 1
        spacing = addresses[stop] - addresses[start] if stop < len(columns) else 0
        while (
            stop < len(columns)
            and addresses[stop] - addresses[stop - 1] == spacing
            and _can_share_matrix(first, columns[stop])
        ):
            stop += 1
        matrices.append(as_strided(first, (stop - start, len(first)), (spacing, *first.strides), writeable=False))
        start = stop
    return matrices


def _can_share_matrix(first: Array, second: Array) -> bool:
    """Both must be contiguous: NumPy would traverse interleaved columns in short loops."""
    is_contiguous = first.flags.c_contiguous and second.flags.c_contiguous
    is_same_format = is_contiguous and first.dtype == second.dtype and first.shape == second.shape
    return is_same_format and first.base is not None and first.base is second.base
