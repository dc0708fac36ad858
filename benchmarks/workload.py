"""The definition of a benchmark: its data, the tools that run on them, and glmkit's targets."""

from collections.abc import Callable
from dataclasses import dataclass, field

import pandas as pd

from benchmarks.estimates import Estimates

type TimedCall = Callable[[], Estimates | None]
# A tool takes the data, does the untimed setup, and returns the call to time.
type Tool = Callable[..., TimedCall]
type DataFactory = Callable[[int], pd.DataFrame]

MIN_ROW_COUNT = 2_000


@dataclass(frozen=True)
class SpeedupTarget:
    """glmkit is to be `ratio` times as fast as the fastest of `peers` (default: of all other tools)."""

    ratio: float
    peers: tuple[str, ...] = ()


@dataclass(frozen=True)
class Workload:
    name: str
    description: str
    row_count: int
    make_data: DataFactory
    tools: dict[str, Tool]
    speedups: tuple[SpeedupTarget, ...] = ()
    max_megabytes: float | None = None
    base_workload: str | None = None  # the name of the same workload on fewer rows
    tolerance: float = 0.01  # for `compute_discrepancy`
    warm_up_options: dict[str, int] = field(default_factory=dict)
    repeat_seconds: float = 1.5  # the call is repeated until its durations sum to this
    measures_memory: bool = True

    def scale_row_count(self, scale: float) -> int:
        return max(round(self.row_count * scale), min(self.row_count, MIN_ROW_COUNT))
