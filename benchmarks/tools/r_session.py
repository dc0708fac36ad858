"""Times a fit in R. R reads the data once and then waits, so neither its start nor the transfer is timed."""

import atexit
import subprocess

import numpy as np
import pandas as pd

from benchmarks.estimates import Estimates
from benchmarks.workload import TimedCall

PROGRAM = """
suppressMessages(library({package})); input <- file("stdin", "r")
data <- read.csv(text = readLines(input, {line_count}), stringsAsFactors = TRUE); cat("ready\\n"); flush(stdout())
while (length(readLines(input, 1))) {{ cat({expression}, "\\n"); flush(stdout()) }}
"""


def prepare_r_call(package: str, expression: str, data: pd.DataFrame) -> TimedCall:
    """`expression` uses `data`, and gives the estimates followed by their errors. R's memory is not measured."""
    program = PROGRAM.format(package=package, line_count=len(data) + 1, expression=expression)
    process = subprocess.Popen(["Rscript", "-e", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    atexit.register(process.communicate)

    def exchange_text(request: str) -> str:
        print(request, end="", file=process.stdin, flush=True)
        if not (response := process.stdout.readline()):
            raise RuntimeError(f"Rscript ended before it evaluated {expression}; see its error message.")
        return response

    def run_call() -> Estimates:
        return Estimates(*map(pd.Series, np.array(exchange_text("\n").split(), dtype=float).reshape(2, -1)))

    exchange_text(data.to_csv(index=False))
    return run_call
