"""Fit Parquet files larger than memory on two Dask workers of 1 GB each, and compare with dask-glm.

The files are written to a temporary directory (set TMPDIR to move it), about 4.3 GB for 100 million rows.
Exits with 1 if a fit fails, misses the true coefficients or disagrees with dask-glm.
"""

import argparse
import math
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

from benchmarks import machine, markdown, peers
from benchmarks.dask_fits import (
    FORMULA,
    TOOLS,
    TRUE_SLOPES,
    WORKER_COUNT,
    ClusterMeasurement,
    measure_tool,
    write_files,
)
from benchmarks.estimates import Estimates, compute_discrepancy

BYTES_PER_ROW = 45
TARGET_SPEEDUP = 3
TOLERANCE = 0.01  # between tools, in standard errors
SAMPLING_TOLERANCE = 5  # from the true slopes, in standard errors

type Results = dict[tuple[str, int], ClusterMeasurement | None]  # by tool and row count


def find_failures(results: Results) -> Iterator[str]:
    for (tool, row_count), result in results.items():
        reference = results.get(("glmkit", row_count))
        if result is None:
            yield f"{tool} failed on {row_count:,} rows"
        elif tool == "glmkit" and compute_discrepancy(result.estimates, Estimates(TRUE_SLOPES)) > SAMPLING_TOLERANCE:
            yield f"glmkit misses the true slopes on {row_count:,} rows"
        elif tool != "glmkit" and reference and compute_discrepancy(reference.estimates, result.estimates) > TOLERANCE:
            yield f"{tool} disagrees with glmkit on {row_count:,} rows"


def format_markdown(results: Results, peer_row_count: int, environment: str) -> str:
    def format_cells(result: ClusterMeasurement | None) -> list[str]:
        if result is None:
            return ["failed", "", "", ""]
        peak = markdown.format_megabytes(result.worker_megabytes)
        return [markdown.format_duration(result.seconds), str(result.pass_count or ""), peak, str(result.restart_count)]

    header = ["tool", "rows", "time", "passes", "peak worker memory", "workers restarted"]
    rows = ([tool, f"{row_count:,}", *format_cells(result)] for (tool, row_count), result in results.items())
    sections = [
        environment,
        f"Logistic `{FORMULA}` from Parquet, on {WORKER_COUNT} workers of one thread and 1 GB.",
        markdown.format_table(header, rows),
    ]
    glmkit, peer = (results.get((tool, peer_row_count)) for tool in TOOLS)
    if glmkit and peer:
        discrepancy = compute_discrepancy(glmkit.estimates, peer.estimates)
        sections.append(
            f"Speedup over dask-glm: {peer.seconds / glmkit.seconds:.1f}× (target ≥ {TARGET_SPEEDUP}×). "
            f"The estimates differ by at most {discrepancy:.0e} standard errors."
        )
    return "\n\n".join(sections)


def parse_row_count(text: str) -> int:
    if not 10_000 <= float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"the row count must be at least 10000, not {text}")
    return int(float(text))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.large_data", description=__doc__)
    parser.add_argument("--rows", nargs="+", type=parse_row_count, default=[10**7, 10**8], help="default: 1e7 1e8")
    parser.add_argument(
        "--peer-rows", type=parse_row_count, help="for dask-glm (default: the minimum of 1e7 and --rows)"
    )
    parser.add_argument("--tools", nargs="+", choices=list(TOOLS), default=list(TOOLS))
    peers.add_interpreter_argument(parser)
    arguments = parser.parse_args()
    peer_row_count = arguments.peer_rows or min(10**7, *arguments.rows)
    needs_peer = "dask-glm" in arguments.tools

    jobs = [(tool, peer_row_count) for tool in TOOLS if needs_peer]
    jobs += [("glmkit", row_count) for row_count in arguments.rows]
    jobs = [job for job in dict.fromkeys(jobs) if job[0] in arguments.tools]
    required_bytes = BYTES_PER_ROW * sum({row_count for _, row_count in jobs})
    if required_bytes > shutil.disk_usage(tempfile.gettempdir()).free:
        sys.exit(f"{tempfile.gettempdir()} has under {required_bytes / 1e9:.1f} GB free: set TMPDIR or lower --rows.")

    results: Results = {}
    environment = machine.describe_machine("dask")
    with (
        tempfile.TemporaryDirectory(prefix="glmkit-benchmark-") as directory,
        peers.start_peer_process(arguments.peer_python) if needs_peer else nullcontext() as peer_process,
    ):
        if peer_process:
            environment += f"; peer on {peer_process.call(machine.describe_versions, 'dask', 'dask-glm')}"
        for tool, row_count in jobs:
            print(f"{tool}, {row_count:,} rows", file=sys.stderr)
            repeat_count = 3 if row_count <= peer_row_count else 1
            job = tool, write_files(Path(directory), row_count), Path(directory), repeat_count
            is_peer = tool in peers.PEER_TOOLS
            results[tool, row_count] = peer_process.call(measure_tool, *job) if is_peer else measure_tool(*job)
    print(format_markdown(results, peer_row_count, environment))
    if failures := list(find_failures(results)):
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
