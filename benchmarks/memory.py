"""The peak resident memory of this process, from Linux's high-water mark."""

import ctypes
import gc
import re
import sys
from pathlib import Path


def reset_peak() -> float | None:
    """Reset the high-water mark to the current usage, and return that in MB; None except on Linux."""
    if sys.platform != "linux":
        return None
    # Reuse of memory cached by an allocator would not raise the mark, so release the caches first.
    gc.collect()
    if pyarrow := sys.modules.get("pyarrow"):
        pyarrow.default_memory_pool().release_unused()
    if malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return get_peak()


def get_peak() -> float | None:
    """Return the peak resident memory since the start or the last reset, in MB."""
    if sys.platform != "linux":
        return None
    kibibytes = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return int(kibibytes) * 1024 / 1e6
