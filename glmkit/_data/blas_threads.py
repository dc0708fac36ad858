"""Limits BLAS to one thread while glmkit runs threads of its own."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache

from threadpoolctl import LibController, ThreadpoolController


def _has_thread_local_limit(library: LibController) -> bool:
    return library.internal_api == "mkl" or (library.internal_api == "openblas" and library.threading_layer == "openmp")


@cache
def _get_controller(*, is_thread_local: bool) -> ThreadpoolController:
    """The loaded BLAS libraries whose limit applies to the calling thread, or else to the whole process."""
    blas = ThreadpoolController().select(user_api="blas")
    return blas.select(
        filepath=[
            library.filepath for library in blas.lib_controllers if _has_thread_local_limit(library) == is_thread_local
        ]
    )


def _get_thread_counts(*, is_thread_local: bool) -> list[int]:
    return [library.num_threads for library in _get_controller(is_thread_local=is_thread_local).lib_controllers]


def _set_process_thread_counts(thread_counts: list[int]) -> None:
    controller = _get_controller(is_thread_local=False)
    for library, thread_count in zip(controller.lib_controllers, thread_counts):
        library.set_num_threads(thread_count)
    # Setting a limit makes threadpoolctl ignore every other thread until this thread exits a limit context.
    with controller.limit(limits=None):
        pass


class _BlasLimiter:
    """A reference-counted limit: the first caller sets it, and the last restores it, on whichever thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._reference_count = 0
        self._original_counts: list[int] = []
        self._thread_count = 1

    @contextmanager
    def __call__(self) -> Iterator[int]:
        """Yield the number of threads that BLAS was allowed before the limit."""
        with self._lock:
            if not self._reference_count:
                self._original_counts = _get_thread_counts(is_thread_local=False)
                self._thread_count = min(self._original_counts + _get_thread_counts(is_thread_local=True), default=1)
                _set_process_thread_counts([1] * len(self._original_counts))
            self._reference_count += 1
        try:
            controller = _get_controller(is_thread_local=True)
            with controller.limit(limits=1) if len(controller) else nullcontext():
                yield self._thread_count
        finally:
            with self._lock:
                self._reference_count -= 1
                if not self._reference_count:
                    _set_process_thread_counts(self._original_counts)


limit_blas_threads = _BlasLimiter()
