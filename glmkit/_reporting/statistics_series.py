"""A Series of statistics that prints each value at its own magnitude."""

import pandas as pd


class StatisticsSeries(pd.Series):
    """pandas gives all values one format, so that a small p-value would put a count in scientific notation."""

    @property
    def _constructor(self) -> type[StatisticsSeries]:
        return StatisticsSeries

    def __repr__(self) -> str:
        if self.dtype != float or self.empty:
            return super().__repr__()
        return self.to_string(float_format=_format_statistic, dtype=True)


def _format_statistic(value: float) -> str:
    if abs(value) < 1e15 and float(value).is_integer():
        return f"{value:,.0f}"
    return f"{value:,.2f}" if 1e4 <= abs(value) < 1e15 else f"{value:.6g}"
