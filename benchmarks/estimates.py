"""The estimates that a tool computed, and the discrepancy between two tools."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

MAX_COMPARED_COUNT = 5_000


@dataclass
class Estimates:
    estimate: pd.Series
    std_error: pd.Series | None = None

    def subsample(self) -> Estimates:
        """Return evenly spaced entries, to bound the size of the message to the parent process."""
        step = 1 + len(self.estimate) // MAX_COMPARED_COUNT
        return Estimates(self.estimate.iloc[::step], None if self.std_error is None else self.std_error.iloc[::step])

    # Pickled as built-in types, because the peer environment can have other versions of pandas and NumPy.
    def __getstate__(self) -> dict[str, dict]:
        return {name: series.to_dict() for name, series in vars(self).items() if series is not None}

    def __setstate__(self, state: dict[str, dict]) -> None:
        self.__init__(**{name: pd.Series(values, dtype=float) for name, values in state.items()})


def compute_discrepancy(reference: Estimates, other: Estimates) -> float:
    """Return the largest difference in estimates or errors, in standard errors (relative, if there are none).

    Only shared labels are compared, since a tool that absorbs a factor reports no coefficient for it.
    The result is infinite if no label is shared or a value is NaN.
    """
    labels = reference.estimate.index.intersection(other.estimate.index)
    if labels.empty:
        return np.inf
    unit = reference.estimate.abs() if reference.std_error is None else reference.std_error
    differences = [
        (expected.loc[labels] - actual.loc[labels]).abs() / unit.loc[labels]
        for expected, actual in [(reference.estimate, other.estimate), (reference.std_error, other.std_error)]
        if expected is not None and actual is not None
    ]
    maximum = float(np.max(differences))
    return np.inf if np.isnan(maximum) else maximum
