"""Run one tool on one workload in a child process, with a timeout and a memory limit."""

import gc
import multiprocessing
import signal
import sys
import time
import traceback
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection

import matplotlib
import psutil

from benchmarks import memory
from benchmarks.catalogue import WORKLOADS
from benchmarks.estimates import Estimates
from benchmarks.workload import MIN_ROW_COUNT

MAX_RUN_COUNT = 50
OUT_OF_MEMORY, TIMED_OUT = "out of memory", "timed out"
# The fork server imports those of these that are installed, so that each child process need not.
PRELOADED_MODULES = [__name__, "statsmodels.formula.api", "sklearn.linear_model", "glum", "pyfixest", "seaborn"]


@dataclass(frozen=True)
class Job:
    workload: str
    tool: str
    row_count: int
    timeout_seconds: float
    checkout: str | None = None  # the directory from which glmkit is imported


@dataclass
class Measurement:
    seconds: float | None = None
    megabytes: float | None = None  # peak resident memory above the loaded data
    run_count: int = 0
    estimates: Estimates | None = None
    failure: str | None = None
    discrepancy: float | None = None  # from the first tool's estimates


def measure_job(job: Job) -> Measurement:
    if "forkserver" in multiprocessing.get_all_start_methods():
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(PRELOADED_MODULES)
    else:
        context = multiprocessing.get_context("spawn")
    memory_limit = 0.9 * psutil.virtual_memory().available
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_send_measurement, args=(sender, job))
    child.start()
    sender.close()
    deadline = time.monotonic() + job.timeout_seconds
    try:
        while not receiver.poll(0.2):
            if time.monotonic() > deadline:
                return Measurement(failure=TIMED_OUT)
            with suppress(psutil.NoSuchProcess):
                if psutil.Process(child.pid).memory_info().rss > memory_limit:
                    return Measurement(failure=OUT_OF_MEMORY)
        return receiver.recv()
    except EOFError:
        child.join()
        killed_by_kernel = psutil.POSIX and child.exitcode == -signal.SIGKILL
        return Measurement(failure=OUT_OF_MEMORY if killed_by_kernel else f"exit code {child.exitcode}")
    finally:
        child.kill()
        child.join()


def _send_measurement(sender: Connection, job: Job) -> None:
    matplotlib.use("agg")
    if job.checkout:
        sys.path.insert(0, job.checkout)
    try:
        measurement = _time_job(job)
    except MemoryError:
        measurement = Measurement(failure=OUT_OF_MEMORY)
    except Exception as error:
        traceback.print_exc()
        measurement = Measurement(failure=type(error).__name__)
    sender.send(measurement)


def _time_job(job: Job) -> Measurement:
    workload = WORKLOADS[job.workload]
    prepare_call = workload.tools[job.tool]
    gc.freeze()  # otherwise every collection traverses the preloaded modules
    prepare_call(workload.make_data(min(job.row_count, MIN_ROW_COUNT)), **workload.warm_up_options)()

    run_call = prepare_call(workload.make_data(job.row_count))
    initial_megabytes = memory.reset_peak() if workload.measures_memory else None
    start = time.perf_counter()
    estimates = run_call()
    durations = [time.perf_counter() - start]
    megabytes = None if initial_megabytes is None else memory.get_peak() - initial_megabytes
    estimates = estimates and estimates.subsample()

    while sum(durations) < workload.repeat_seconds and len(durations) < MAX_RUN_COUNT:
        start = time.perf_counter()
        run_call()
        durations.append(time.perf_counter() - start)
    return Measurement(min(durations), megabytes, len(durations), estimates)
