"""The BLAS limit is restored, whichever thread releases it last."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import ThreadpoolController, threadpool_limits

import glmkit as gk
from glmkit._data.blas_threads import limit_blas_threads


def get_thread_counts():
    return {library.num_threads for library in ThreadpoolController().select(user_api="blas").lib_controllers}


def set_thread_count(thread_count):
    threadpool_limits(thread_count, "blas")
    with threadpool_limits(None):  # lets other threads set limits again
        pass


@pytest.fixture(autouse=True)
def two_blas_threads():
    original_counts = get_thread_counts()
    if not original_counts:
        pytest.skip("threadpoolctl does not control this BLAS")
    set_thread_count(2)
    yield
    set_thread_count(max(original_counts))


def test_limit_is_restored_when_first_thread_exits_first():
    first_limit, second_limit = limit_blas_threads(), limit_blas_threads()
    with ThreadPoolExecutor(1) as first_thread, ThreadPoolExecutor(1) as second_thread:
        assert first_thread.submit(first_limit.__enter__).result() == 2
        assert second_thread.submit(second_limit.__enter__).result() == 2
        first_thread.submit(first_limit.__exit__, None, None, None).result()
        assert second_thread.submit(get_thread_counts).result() == {1}
        second_thread.submit(second_limit.__exit__, None, None, None).result()
        assert get_thread_counts() == {2}


def test_threaded_fits_leave_limits_unchanged_and_settable(sample):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: gk.glm("hit ~ x", sample, "binomial"), range(20)))
        assert get_thread_counts() == {2}
        with threadpool_limits(1, "blas"):
            assert get_thread_counts() == {1}
