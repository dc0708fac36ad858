"""Check measurements against each workload's targets, and the tools' estimates against each other."""

from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.catalogue import WORKLOADS
from benchmarks.measurement import OUT_OF_MEMORY, TIMED_OUT, Measurement

type Results = dict[str, dict[str, Measurement]]  # by workload, then by tool

# A smaller denominator would make the memory growth a ratio of allocator noise.
MIN_BASE_MEGABYTES = 5


class TargetCheck(NamedTuple):
    workload: str
    metric: str
    measured: str
    target: str
    passed: bool


def check_targets(results: Results) -> Iterator[TargetCheck]:
    for name, measurements in results.items():
        workload, successful = WORKLOADS[name], _select_successful(measurements)
        if not (glmkit := successful.pop("glmkit", None)):
            continue
        for target in workload.speedups:
            if peers := [peer for peer in target.peers or successful if peer in successful]:
                fastest = min(peers, key=lambda peer: successful[peer].seconds)
                ratio = successful[fastest].seconds / glmkit.seconds
                metric = f"speedup over {fastest}"
                yield TargetCheck(name, metric, f"{ratio:.1f}×", f"≥ {target.ratio:g}×", ratio >= target.ratio)
        if (limit := workload.max_megabytes) and (megabytes := glmkit.megabytes) is not None:
            yield TargetCheck(name, "extra memory", f"{megabytes:.0f} MB", f"≤ {limit:.0f} MB", megabytes <= limit)
        if base := _select_successful(results.get(workload.base_workload, {})).get("glmkit"):
            limit = workload.row_count / WORKLOADS[workload.base_workload].row_count
            growth = {"time": glmkit.seconds / base.seconds}
            if glmkit.megabytes is not None:
                growth["memory"] = glmkit.megabytes / max(base.megabytes, MIN_BASE_MEGABYTES)
            for metric, ratio in growth.items():
                yield TargetCheck(name, f"growth of {metric}", f"{ratio:.1f}×", f"≤ {limit:g}×", ratio <= limit)


def find_failures(results: Results) -> Iterator[str]:
    """Yield a message for each disagreement or crash. A peer may exceed the timeout or the memory limit."""
    for name, measurements in results.items():
        tolerance = WORKLOADS[name].tolerance
        for tool, measurement in measurements.items():
            is_allowed = tool != "glmkit" and measurement.failure in (OUT_OF_MEMORY, TIMED_OUT)
            if measurement.failure and not is_allowed:
                yield f"{name}: {tool} failed: {measurement.failure}"
            elif measurement.discrepancy is not None and measurement.discrepancy > tolerance:
                yield f"{name}: {tool} disagrees by {measurement.discrepancy:.2g}; the tolerance is {tolerance:g}"


def _select_successful(measurements: dict[str, Measurement]) -> dict[str, Measurement]:
    return {tool: measurement for tool, measurement in measurements.items() if not measurement.failure}
