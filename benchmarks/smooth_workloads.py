"""Smooths, beside R's mgcv."""

import os
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.estimates import Estimates
from benchmarks.tools.r_session import prepare_r_call
from benchmarks.workload import SpeedupTarget, TimedCall, Workload

FORMULA = "y ~ s(a) + s(b) + s(c)"
COMPARED_VALUES = np.linspace(0.1, 0.9, 9)
GAM_CALL = f"gam({FORMULA}, binomial, data, method = 'REML')"
BAM_CALL = f"bam({FORMULA}, binomial, data, discrete = TRUE, nthreads = {os.process_cpu_count()})"


def compute_true_link(table: pd.DataFrame) -> pd.Series:
    return np.sin(2 * np.pi * table["a"]) + np.exp(2 * table["b"]) / 3 - 1 + 4 * (table["c"] - 0.5) ** 2


def simulate_table(row_count: int, family: str = "binomial", rng: np.random.Generator | None = None) -> pd.DataFrame:
    """`y` depends on `a`, `b` and `c`, and not on `noise`."""
    rng = rng or np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(size=(row_count, 4)), columns=["a", "b", "c", "noise"])
    eta = compute_true_link(table)
    match family:
        case "gaussian":
            return table.assign(y=rng.normal(eta))
        case "binomial":
            return table.assign(y=rng.binomial(1, expit(eta)))
    return table.assign(y=rng.poisson(np.exp(eta)))


def prepare_glmkit(data: pd.DataFrame) -> TimedCall:
    import glmkit as gk

    new_data = pd.DataFrame(dict.fromkeys("abc", COMPARED_VALUES))

    def run_call() -> Estimates:
        table = gk.glm(FORMULA, data, "binomial").predict(new_data, scale="link")
        return Estimates(table["estimate"], table["std_error"])

    return run_call


def prepare_mgcv(call: str, data: pd.DataFrame) -> TimedCall:
    values = f"c({', '.join(map(str, COMPARED_VALUES))})"
    new_data = f"data.frame(a = {values}, b = {values}, c = {values})"
    return prepare_r_call("mgcv", f"unlist(predict({call}, {new_data}, se.fit = TRUE, discrete = FALSE))", data)


WORKLOADS = [
    Workload(
        "smooths-200",
        "logistic, three smooths",
        200,
        simulate_table,
        {"glmkit": prepare_glmkit, "mgcv-gam": partial(prepare_mgcv, GAM_CALL)},
        (SpeedupTarget(1),),
        tolerance=0.05,
    ),
    Workload(
        "smooths-500k",
        "logistic, three smooths",
        500_000,
        simulate_table,
        {"glmkit": prepare_glmkit, "mgcv-bam": partial(prepare_mgcv, BAM_CALL)},
        (SpeedupTarget(3),),
        max_megabytes=200,
        tolerance=0.5,  # bam rounds each variable to a grid, and builds its basis from that
    ),
]
