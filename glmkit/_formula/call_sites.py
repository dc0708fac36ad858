"""The state that the calls in an expression fit to the training data, and their evaluation with it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from typing import cast

import numpy as np
import pandas as pd

from glmkit._arrays import MAX_DENSE_ENTRIES, Array, validate_dense_size
from glmkit._data.tables import Table
from glmkit._formula.encoders import Encoder, EncodingFunction, fit_encoder
from glmkit._formula.operands import Value, get_values, to_operand
from glmkit._formula.patsy_transforms import PatsyCall, PatsyFunction, PatsyState
from glmkit._formula.transforms import MAX_COEFFICIENT_COUNT, StatefulTransform
from glmkit.exceptions import DataError, FormulaError

# The number of a call in its expression. That of an encoder also has its position among the call's encoders.
type Site = int | tuple[int, int]
# By expression name and site: an unfitted transform, its points and their weights, from each partition.
type PartitionPoints = dict[tuple[str, Site], tuple[list[StatefulTransform | Encoder], list[Array], list[Array]]]

ROW_DEPENDENCE_MESSAGE = (
    "its value in one row depends on other rows, and partitioned data are seen a part at a time. "
    "Use center() or scale(), or compute it as a column first"
)
_CONSTANT_TYPES = (np.ndarray, pd.Series, pd.Timestamp, pd.Timedelta)


class TransformNotFitted(Exception):
    """A transform has collected the points of one partition, and needs all of them before it can be applied."""


@dataclass
class TransformState:
    """Marks the rows being evaluated as training rows, to which transforms are fitted."""

    counts: Array | None  # the number of observations in each row; None for one each
    points: PartitionPoints | None = None  # collects the points, if the rows are one partition of many


@dataclass
class FittedCalls:
    """What the calls of one expression have stored, by site."""

    transforms: dict[Site, StatefulTransform | PatsyState] = field(default_factory=dict)
    constants: dict[Site, Value] = field(default_factory=dict)  # summaries such as mean(x)
    encoders: dict[Site, Encoder] = field(default_factory=dict)

    def fit_site(self, site: Site, transform: StatefulTransform | Encoder, points: Array, weights: Array) -> None:
        if isinstance(transform, Encoder):
            transform.fit_state(points)
            self.encoders[site] = transform
            return
        if not len(points):
            raise DataError("no row has a finite value")
        with np.errstate(all="ignore"):
            transform.fit_state(points, weights)
        self.transforms[site] = transform


@dataclass(frozen=True)
class CallEvaluator:
    """Evaluates the numbered calls of one expression on one table. `training` is None for new rows."""

    expression_name: str
    fitted: FittedCalls
    table: Table
    training: TransformState | None

    def apply_transform(
        self, site: int, transform_class: type[StatefulTransform], x: Value, /, *arguments: Value, **options: Value
    ) -> Value:
        values = np.asarray(to_operand(x), dtype=float)
        if values.shape != (len(self.table),):
            raise FormulaError("its first argument must be one column")
        if site not in self.fitted.transforms:
            self._fit_transform(site, transform_class(*arguments, **options), values)
        transform = cast("StatefulTransform", self.fitted.transforms[site])
        if len(values) * MAX_COEFFICIENT_COUNT > MAX_DENSE_ENTRIES:
            validate_dense_size("its columns", len(values), transform(values[:1]).size)
        result = transform(values)
        return pd.Series(result, index=self.table.index, copy=False) if result.ndim == 1 else result

    def call_function(self, site: int, function: Callable[..., Value], /, *arguments: Value, **options: Value) -> Value:
        """Call any other function of a column. In training, a result that is not one value a row is stored."""
        if isinstance(function, PatsyFunction):
            return self._apply_patsy_transform(site, PatsyCall(function, arguments, options, len(self.table)))
        if isinstance(function, EncodingFunction):
            positions = count()

            def fit_next_encoder(encoder: Encoder, values: pd.Series) -> Encoder:
                return self._fit_encoder((site, next(positions)), encoder, values)

            result = function.function(fit_next_encoder, *arguments, **options)
        else:
            result = function(*map(get_values, arguments), **options)
        is_data = np.isscalar(result) or isinstance(result, _CONSTANT_TYPES)
        if self.training is not None and is_data and np.shape(result)[:1] != (len(self.table),):
            if self.training.points is not None:
                raise FormulaError(ROW_DEPENDENCE_MESSAGE)
            self.fitted.constants[site] = result
        return result

    def _fit_transform(self, site: int, transform: StatefulTransform, values: Array) -> None:
        assert self.training is not None
        weights = np.ones(len(values)) if self.training.counts is None else self.training.counts
        is_usable = np.isfinite(values) & (weights > 0)
        if not is_usable.all():
            values, weights = values[is_usable], weights[is_usable]
        if self.training.points is not None and len(values):
            values, weights = transform.compress_points(values, weights)
        self._fit_or_collect(site, transform, values, weights)

    def _fit_encoder(self, site: Site, encoder: Encoder, values: pd.Series) -> Encoder:
        if site not in self.fitted.encoders:
            if len(values) != len(self.table):
                return fit_encoder(encoder, values)
            assert self.training is not None
            points = encoder.extract_points(values, self.training.counts)
            self._fit_or_collect(site, encoder, points, np.ones(len(points)))
        return self.fitted.encoders[site]

    def _fit_or_collect(
        self, site: Site, transform: StatefulTransform | Encoder, points: Array, weights: Array
    ) -> None:
        if self.training is not None and self.training.points is not None:
            self.training.points[self.expression_name, site] = ([transform], [points], [weights])
            raise TransformNotFitted
        self.fitted.fit_site(site, transform, points, weights)

    def _apply_patsy_transform(self, site: int, call: PatsyCall) -> Array:
        if site not in self.fitted.transforms:
            if self.training is None or self.training.points is not None:
                raise FormulaError("patsy's own splines need the data in memory. Use bs() or ns()")
            self.fitted.transforms[site] = call.fit_state(self.training.counts)
        return call.transform_rows(cast("PatsyState", self.fitted.transforms[site]))
