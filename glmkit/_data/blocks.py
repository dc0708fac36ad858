"""Maps a function over blocks of rows or over columns, on threads. Results do not depend on the thread count."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial, reduce
from itertools import batched, chain
from math import ceil

import numpy as np

from glmkit._data.blas_threads import limit_blas_threads
from glmkit._data.heap_reserve import raise_trim_threshold
from glmkit._data.reduction import merge_results

_ROW_ALIGNMENT = 64
_MIN_THREADED_BLOCKS = 4
_MIN_THREADED_COLUMN_LENGTH, _MIN_THREADED_ENTRIES, _COLUMN_BATCH_COUNT = 100_000, 2_000_000, 12


def map_blocks[T](
    function: Callable[[slice], T], row_count: int, block_size: int, threaded: bool = True
) -> Iterator[T]:
    """`function` on each slice of about `block_size` rows, in order. There is always at least one slice."""
    if row_count <= block_size:
        yield _call_without_warnings(function, slice(0, row_count))
        return
    raise_trim_threshold()
    block_size = _ROW_ALIGNMENT * ceil(row_count / ceil(row_count / block_size) / _ROW_ALIGNMENT)  # equal blocks
    row_slices = [slice(start, min(start + block_size, row_count)) for start in range(0, row_count, block_size)]
    is_threaded = threaded and len(row_slices) >= _MIN_THREADED_BLOCKS
    yield from _map_in_order(partial(_call_without_warnings, function), row_slices, is_threaded)


def map_columns[S, T](function: Callable[[S], T], columns: Sequence[S], row_count: int) -> list[T]:
    """`function` on each of `columns`, where it reads `row_count` values and releases the interpreter lock."""
    if row_count < _MIN_THREADED_COLUMN_LENGTH or row_count * len(columns) < _MIN_THREADED_ENTRIES:
        return list(map(function, columns))
    batches = batched(columns, ceil(len(columns) / _COLUMN_BATCH_COUNT), strict=False)
    return list(chain.from_iterable(_map_in_order(lambda batch: list(map(function, batch)), batches, True)))


def _map_in_order[S, T](function: Callable[[S], T], items: Iterable[S], threaded: bool) -> Iterator[T]:
    with limit_blas_threads() as thread_count:
        if thread_count == 1 or not threaded:
            yield from map(function, items)
            return
        with ThreadPoolExecutor(thread_count) as pool:
            # A short queue bounds memory, and lets a keyboard interrupt end the pass at once.
            yield from pool.map(function, items, buffersize=2 * thread_count)


def reduce_blocks[T](function: Callable[[slice], T], row_count: int, block_size: int, threaded: bool = True) -> T:
    return reduce(merge_results, map_blocks(function, row_count, block_size, threaded))


def _call_without_warnings[T](function: Callable[[slice], T], row_slice: slice) -> T:
    with np.errstate(all="ignore"):
        return function(row_slice)
