"""Time glmkit's two engines on logistic fits of growing size, to see where `auto` should switch."""

from functools import partial

import glmkit as gk
from benchmarks import machine, markdown, simulate
from benchmarks.calls import measure_min_duration

SIZES = [(200, 4), (2_000, 4), (1_000, 19), (10_000, 4), (2_500, 19), (20_000, 9), (100_000, 9)]


def main() -> None:
    lines = []
    for row_count, numeric_count in SIZES:
        fit = partial(gk.glm, "y ~ .", simulate.simulate_table(row_count, "logit", numeric_count), "binomial")
        durations = [
            markdown.format_duration(measure_min_duration(partial(fit, engine=engine)))
            for engine in ("statsmodels", "blocks")
        ]
        lines.append([f"{row_count:,} × {numeric_count + 1}", *durations, fit().engine])
    print(machine.describe_machine("statsmodels"))
    print(markdown.format_table(["rows × coefficients", "statsmodels", "blocks", "auto uses"], lines))


if __name__ == "__main__":
    main()
