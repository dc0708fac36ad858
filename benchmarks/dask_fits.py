"""Write Parquet files, and time one tool's logistic fit of them on a new local Dask cluster."""

import os
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

from benchmarks import memory, simulate
from benchmarks.estimates import Estimates

TRUE_SLOPES = simulate.get_true_slopes(5)
FACTORS = {"f4": 4, "f8": 8}
FORMULA = "y ~ " + " + ".join([*TRUE_SLOPES.index, *FACTORS])
ROWS_PER_FILE = 500_000
WORKER_COUNT = 2

type Fitter = Callable[[list[Path]], tuple[Estimates, int | None]]


@dataclass
class ClusterMeasurement:
    seconds: float
    pass_count: int | None
    worker_megabytes: float | None  # the maximum over workers of peak resident memory, libraries included
    restart_count: int
    estimates: Estimates


def write_files(directory: Path, row_count: int) -> list[Path]:
    """Write `row_count` rows to at least one file per worker. Existing files are reused."""
    file_count = max(WORKER_COUNT, -(-row_count // ROWS_PER_FILE))
    paths = []
    for index in range(file_count):
        file_row_count = row_count // file_count + (index < row_count % file_count)
        paths.append(directory / f"{file_row_count}-{index:05d}.parquet")
        if not paths[-1].exists():
            data = simulate.simulate_table(
                file_row_count, "logit", len(TRUE_SLOPES), tuple(FACTORS.values()), seed=index
            )
            data.to_parquet(paths[-1], index=False, use_dictionary=[*FACTORS, "y"])
    return paths


def fit_glmkit(paths: list[Path]) -> tuple[Estimates, int]:
    import glmkit as gk

    fit = gk.glm(FORMULA, dd.read_parquet(paths), "binomial")
    return Estimates(fit.params, fit.bse), fit.passes


def fit_dask_glm(paths: list[Path]) -> tuple[Estimates, None]:
    """Newton's method on a design held in the workers' memory. dask-glm gives no standard errors."""
    from dask_glm.algorithms import newton

    data = dd.read_parquet(paths).categorize(list(FACTORS))
    data = dd.get_dummies(data, prefix_sep="[T.", drop_first=True).assign(Intercept=1)
    terms = list(data.columns.drop("y"))
    matrix = data[["y", *terms]].astype(float).to_dask_array().persist().compute_chunk_sizes()
    # The last step is under 1e-4, so Newton's quadratic convergence leaves an error near 1e-8.
    estimate = newton(matrix[:, 1:], matrix[:, 0], tol=1e-4, normalize=False)
    return Estimates(pd.Series(estimate, [f"{term}]" if "[" in term else term for term in terms])), None


TOOLS: dict[str, Fitter] = {"glmkit": fit_glmkit, "dask-glm": fit_dask_glm}


def _time_on_new_cluster(fitter: Fitter, paths: list[Path], directory: Path, repeat_count: int) -> ClusterMeasurement:
    cluster = LocalCluster(
        n_workers=WORKER_COUNT,
        threads_per_worker=1,
        memory_limit="1GB",
        host="127.0.0.1",
        dashboard_address=None,
        # The scheduler serves HTTP even with no dashboard: keep that on a free local port.
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=str(directory),
    )
    with cluster, Client(cluster) as client:
        fitter(write_files(directory, 10_000))  # the workers import their libraries outside the timing
        client.run(memory.reset_peak)
        process_ids = set(client.run(os.getpid).values())
        seconds = np.inf
        for _ in range(repeat_count):
            start = time.perf_counter()
            estimates, pass_count = fitter(paths)
            seconds = min(seconds, time.perf_counter() - start)
        peak = max(filter(None, client.run(memory.get_peak).values()), default=None)
        restart_count = len(process_ids - set(client.run(os.getpid).values()))
    return ClusterMeasurement(seconds, pass_count, peak, restart_count, estimates)


def measure_tool(tool: str, paths: list[Path], directory: Path, repeat_count: int) -> ClusterMeasurement | None:
    """Return None, after printing the traceback, if the fit fails."""
    try:
        return _time_on_new_cluster(TOOLS[tool], paths, directory, repeat_count)
    except Exception:
        traceback.print_exc()
        return None
