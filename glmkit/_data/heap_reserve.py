"""Keeps free heap memory mapped during a pass.

If glibc returns each block's temporary arrays to the operating system, the page faults can take longer than the
arithmetic. With another allocator, these functions have no effect.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np

_RESERVE_BYTES = 32_000_000
_CHUNK_BYTES = 100_000  # glibc maps an allocation of over 128 kB outside the heap


@cache
def raise_trim_threshold() -> None:
    """Free one large, untouched array. As mallopt(3) describes, glibc then keeps up to twice that much free memory."""
    np.empty(_RESERVE_BYTES, np.uint8)


@contextmanager
def reserve_heap() -> Iterator[None]:
    """For a Dask worker, whose threshold is fixed. Keep the highest of many chunks: only the heap's top is trimmed."""
    chunks = [np.empty(_CHUNK_BYTES, np.uint8) for _ in range(_RESERVE_BYTES // _CHUNK_BYTES)]
    chunks = [max(chunks, key=lambda chunk: chunk.ctypes.data)]
    yield
