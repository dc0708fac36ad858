"""What `factor`, `cut` and similar functions store about the training data: its levels or its range."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd

from glmkit._arrays import Array
from glmkit._data.factors import FactorCodes
from glmkit._formula.operands import Value
from glmkit.exceptions import DataError


class Encoder:
    """Fitted in two steps, so that the points of several partitions can be concatenated between them."""

    def extract_points(self, values: pd.Series, counts: Array | None) -> Array:
        raise NotImplementedError

    def fit_state(self, points: Array) -> None:
        raise NotImplementedError


class LevelEncoder(Encoder):
    """The levels of a column, in their declared order or else sorted. As in R, every row counts."""

    def __init__(self, keep_unused: bool = False) -> None:
        self.keep_unused = keep_unused
        self.declared_order: list[Hashable] = []
        self.levels: tuple[Hashable, ...] = ()

    def extract_points(self, values: pd.Series, counts: Array | None) -> Array:
        factor = FactorCodes.from_column(values)
        self.declared_order = factor.values.tolist() if factor.has_declared_order else []
        present = factor.values if self.keep_unused else factor.values[np.unique(factor.codes[factor.codes >= 0])]
        return np.fromiter(present.tolist(), dtype=object)

    def fit_state(self, points: Array) -> None:
        present = set(points)
        if present <= set(self.declared_order):
            self.levels = tuple(level for level in self.declared_order if level in present)
        else:
            self.levels = FactorCodes.from_column(pd.Series(points)).count_levels(None).get_sorted_levels()


class RangeEncoder(Encoder):
    """The minimum and maximum of the finite values in the rows that have weight."""

    def extract_points(self, values: pd.Series, counts: Array | None) -> Array:
        x = values.to_numpy()
        x = x[np.isfinite(x) if counts is None else np.isfinite(x) & (counts > 0)]
        return np.array([x.min(), x.max()]) if len(x) else x

    def fit_state(self, points: Array) -> None:
        if not len(points):
            raise DataError("no row has a finite value")
        self.minimum, self.maximum = float(points.min()), float(points.max())


class EncoderFitter(Protocol):
    def __call__[E: Encoder](self, encoder: E, values: pd.Series, /) -> E:
        """`encoder` fitted to `values` in training, or the encoder that training stored for this call."""


def fit_encoder[E: Encoder](encoder: E, values: pd.Series, /) -> E:
    encoder.fit_state(encoder.extract_points(values, None))
    return encoder


@dataclass(frozen=True)
class EncodingFunction:
    """A formula function that takes an `EncoderFitter` before the arguments that the formula gives it."""

    function: Callable[..., Value]

    def __call__(self, *arguments: Value, **options: Value) -> Value:
        """A call that uses no column has no state to store."""
        return self.function(fit_encoder, *arguments, **options)
