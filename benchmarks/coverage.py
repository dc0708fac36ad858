"""Check by seeded simulation that each kind of 95% interval or 5% test has its stated error rate.

Exits with 1 if a coverage rate is outside its accepted range.
"""

import argparse
import sys
import zlib
from concurrent.futures import ProcessPoolExecutor
from fnmatch import filter as filter_names
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import (
    extrapolation,
    few_clusters,
    intervals,
    markdown,
    mixed_coverage,
    smooth_coverage,
    two_part_coverage,
)

CASES = (
    two_part_coverage.CASES
    | intervals.CASES
    | few_clusters.CASES
    | extrapolation.CASES
    | mixed_coverage.CASES
    | smooth_coverage.CASES
)
MIN_TRIAL_COUNT = 20


def run_trial(name: str, seed: int, trial_index: int) -> float:
    """Each trial has its own random stream, so results do not depend on --processes or on the selected cases."""
    return CASES[name].run_trial(np.random.default_rng([seed, zlib.crc32(name.encode()), trial_index]))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.coverage", description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"names or glob patterns (default: all of {', '.join(CASES)})")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplier of the trial counts")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--processes", type=int, help="default: the number of cores")
    arguments = parser.parse_args()
    if unknown := [pattern for pattern in arguments.cases if not filter_names(CASES, pattern)]:
        parser.error(f"no case matches {', '.join(unknown)}; --help lists them")
    names = dict.fromkeys(name for pattern in arguments.cases or ["*"] for name in filter_names(CASES, pattern))

    rows, failed_names = [], []
    with ProcessPoolExecutor(arguments.processes, initializer=threadpool_limits, initargs=(1,)) as pool:
        for name in names:
            case = CASES[name]
            trial_count = max(MIN_TRIAL_COUNT, round(case.trial_count * arguments.scale))
            outcomes = pool.map(partial(run_trial, name, arguments.seed), range(trial_count), chunksize=10)
            rate = sum(outcomes) / trial_count
            lower, upper = case.get_accepted_range(trial_count)
            passed = lower <= rate <= upper
            accepted = f"{lower:.1%} to {upper:.1%}"
            rows.append(
                [name, case.description, f"{trial_count:,}", f"{rate:.1%}", accepted, "yes" if passed else "NO"]
            )
            print(f"{name}: {rate:.1%}", file=sys.stderr)
            if not passed:
                failed_names.append(name)
    print(markdown.format_table(["case", "interval for", "trials", "coverage", "accepted", "passed"], rows))
    if failed_names:
        sys.exit(f"Coverage is outside the accepted range for: {', '.join(failed_names)}")


if __name__ == "__main__":
    main()
