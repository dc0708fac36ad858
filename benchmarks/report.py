"""Results as Markdown and as JSON."""

import json
from collections.abc import Iterator
from pathlib import Path

from benchmarks.catalogue import WORKLOADS
from benchmarks.markdown import format_duration, format_megabytes, format_table
from benchmarks.targets import Results, check_targets

type Baseline = dict[tuple[str, int], dict]  # glmkit's saved measurements, by workload and row count

HEADER = ["workload", "rows", "tool", "time", "extra memory", "time / glmkit's", "discrepancy"]
LEGEND = (
    "Extra memory is the peak above the loaded data. The discrepancy is the largest difference from the first "
    "tool's estimates, in standard errors (relative, where there are none)."
)


def format_markdown(results: Results, scale: float, environment: str) -> str:
    sections = [environment, format_table(HEADER, _format_rows(results, scale)), LEGEND]
    if checks := [(*cells, "yes" if passed else "NO") for *cells, passed in check_targets(results)]:
        sections.append(format_table(["workload", "metric", "measured", "target", "passed"], checks))
        if scale != 1:
            sections.append(f"The targets are for the full row counts; this run had --scale {scale:g}.")
    return "\n\n".join(sections)


def _format_rows(results: Results, scale: float) -> Iterator[list[str]]:
    for name, measurements in results.items():
        row_count = WORKLOADS[name].scale_row_count(scale)
        label_cells = [name, f"{row_count:,}" if row_count else ""]
        glmkit_seconds = measurements["glmkit"].seconds if "glmkit" in measurements else None
        for tool, result in measurements.items():
            has_ratio = glmkit_seconds and result.seconds and tool != "glmkit"
            yield [
                *label_cells,
                tool,
                result.failure or format_duration(result.seconds),
                format_megabytes(result.megabytes),
                f"{result.seconds / glmkit_seconds:.1f}×" if has_ratio else "",
                "" if result.discrepancy is None else f"{result.discrepancy:.0e}",
            ]
            label_cells = ["", ""]


def format_json(results: Results, scale: float, environment: str) -> str:
    measurements = [
        {"workload": name, "rows": WORKLOADS[name].scale_row_count(scale), "tool": tool}
        | {key: value for key, value in vars(result).items() if key != "estimates"}
        for name, by_tool in results.items()
        for tool, result in by_tool.items()
    ]
    checks = [check._asdict() for check in check_targets(results)]
    return json.dumps({"machine": environment, "measurements": measurements, "targets": checks}, indent=1)


def read_baseline(path: Path) -> Baseline:
    records = json.loads(path.read_text())["measurements"]
    return {(record["workload"], record["rows"]): record for record in records if record["tool"] == "glmkit"}


def format_baseline_comparison(results: Results, scale: float, baseline: Baseline) -> str:
    rows = []
    for name, measurements in results.items():
        current = measurements.get("glmkit")
        previous = baseline.get((name, WORKLOADS[name].scale_row_count(scale)))
        if current and current.seconds and previous and previous["seconds"]:
            durations = map(format_duration, (previous["seconds"], current.seconds))
            sizes = map(format_megabytes, (previous["megabytes"], current.megabytes))
            rows.append([name, *durations, f"{current.seconds / previous['seconds']:.2f}×", *sizes])
        else:
            rows.append([name, "", "", "no pair of times at this row count", "", ""])
    return format_table(["workload", "baseline time", "time", "time / baseline", "baseline memory", "memory"], rows)
