"""Time glmkit and its peers, each in its own process, and check that their estimates agree.

To compare two versions of glmkit:
  python -m benchmarks.run --tools glmkit --checkout ../older --json older.json
  python -m benchmarks.run --tools glmkit --baseline older.json

Exits with 1 if estimates disagree or a tool crashes. A missed target is only reported.
"""

import argparse
import sys
from contextlib import nullcontext
from pathlib import Path

from benchmarks import chart, machine, markdown, peers, report, targets
from benchmarks.catalogue import GROUPS, WORKLOADS
from benchmarks.estimates import compute_discrepancy
from benchmarks.measurement import Job, Measurement, measure_job

TOOLS = sorted({tool for workload in WORKLOADS.values() for tool in workload.tools})
MAX_REPEATED_SECONDS = 4  # a slower call runs in the first round only


def parse_arguments() -> argparse.Namespace:
    listing = "\n".join(
        f"{group}:\n" + "\n".join(f"  {workload.name:18}{workload.description}" for workload in members)
        for group, members in GROUPS.items()
    )
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.run",
        description=__doc__,
        epilog=listing,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", help="workloads or groups (default: all)")
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=TOOLS, metavar="TOOL", help=", ".join(TOOLS))
    parser.add_argument("--scale", type=float, default=1.0, help="multiplier of the row counts")
    parser.add_argument("--timeout", type=float, default=180, help="seconds for one tool's process")
    parser.add_argument("--rounds", type=int, default=3, help="processes per tool; the minimum time is reported")
    parser.add_argument("--checkout", type=Path, default=peers.PROJECT_ROOT, help="time the glmkit in this directory")
    parser.add_argument("--baseline", type=Path, help="compare glmkit's times with those in this output of --json")
    parser.add_argument("--chart", type=Path, help="save a chart of the core workloads, or of those named")
    parser.add_argument("--json", type=Path, help="save the measurements")
    peers.add_interpreter_argument(parser)
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in GROUPS | WORKLOADS]:
        parser.error(f"no workload or group is named {', '.join(unknown)}; --help lists them")
    if arguments.scale <= 0:
        parser.error("--scale must be positive")
    if not (arguments.checkout / "glmkit" / "__init__.py").is_file():
        parser.error(f"--checkout {arguments.checkout} does not contain the glmkit package")
    if arguments.baseline and not arguments.baseline.is_file():
        parser.error(f"--baseline {arguments.baseline} is not a file")
    for path in (arguments.chart, arguments.json):
        if path and not path.parent.is_dir():
            parser.error(f"the output directory {path.parent} does not exist")
    return arguments


def select_tools(names: list[str], tools: list[str]) -> dict[str, list[str]]:
    """Return the tools to run on each workload, including the base workload of each scaled-up one."""
    selection = {}
    for name in names or GROUPS:
        for workload in GROUPS.get(name) or [WORKLOADS[name]]:
            if selected_tools := [tool for tool in workload.tools if tool in tools]:
                if workload.base_workload:
                    selection.setdefault(workload.base_workload, selected_tools)
                selection[workload.name] = selected_tools
    return selection


def run_workload(
    name: str, tools: list[str], arguments: argparse.Namespace, peer_process: peers.PeerProcess | None
) -> dict[str, Measurement]:
    """Interleave the tools' rounds, so that transient load on the machine affects all of them."""
    measurements: dict[str, Measurement] = {}
    row_count = WORKLOADS[name].scale_row_count(arguments.scale)
    for tool in tools * max(arguments.rounds, 1):
        best = measurements.get(tool)
        if best and (best.failure or best.seconds > MAX_REPEATED_SECONDS):
            continue
        job = Job(name, tool, row_count, arguments.timeout, str(arguments.checkout.resolve()))
        result = peer_process.call(measure_job, job) if tool in peers.PEER_TOOLS else measure_job(job)
        if not best or result.failure or result.seconds < best.seconds:
            measurements[tool] = result
        print(f"{name}, {tool}: {result.failure or markdown.format_duration(result.seconds)}", file=sys.stderr)
    comparable = [result for result in measurements.values() if result.estimates]
    for result in comparable[1:]:
        result.discrepancy = compute_discrepancy(comparable[0].estimates, result.estimates)
    return measurements


def main() -> None:
    arguments = parse_arguments()
    scale = arguments.scale
    if not (selection := select_tools(arguments.names, arguments.tools)):
        sys.exit("None of the tools in --tools runs the named workloads.")
    baseline = report.read_baseline(arguments.baseline) if arguments.baseline else None
    environment = machine.describe_machine("statsmodels", "scikit-learn", "seaborn")
    needs_peers = any(tool in peers.PEER_TOOLS for tools in selection.values() for tool in tools)
    with peers.start_peer_process(arguments.peer_python) if needs_peers else nullcontext() as peer_process:
        if peer_process:
            environment += f"; peers on {peer_process.call(machine.describe_versions, 'glum', 'pyfixest')}"
        results = {name: run_workload(name, tools, arguments, peer_process) for name, tools in selection.items()}

    print(report.format_markdown(results, scale, environment))
    if baseline is not None:
        print(f"\n{report.format_baseline_comparison(results, scale, baseline)}")
    if arguments.json:
        arguments.json.write_text(report.format_json(results, scale, environment) + "\n")
    if arguments.chart:
        core = {workload.name: results[workload.name] for workload in GROUPS["core"] if workload.name in results}
        chart.save_chart(results if arguments.names or not core else core, scale, arguments.chart)
    if failures := list(targets.find_failures(results)):
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
