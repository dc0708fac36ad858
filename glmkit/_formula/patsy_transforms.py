"""Run the transforms that follow patsy's stateful protocol: `cr`, `cc`, `te` and the caller's own."""

from dataclasses import dataclass
from math import prod

import numpy as np
import patsy

from glmkit._arrays import Array, validate_dense_size
from glmkit._formula.operands import Value, to_operand
from glmkit._formula.transforms import MAX_COEFFICIENT_COUNT, validate_integer
from glmkit.exceptions import DataError

_SPLINE_CLASSES = (patsy.cr.__patsy_stateful_transform__, patsy.cc.__patsy_stateful_transform__)
_TENSOR_CLASS = patsy.te.__patsy_stateful_transform__


@dataclass(frozen=True)
class PatsyFunction:
    """The class behind a `patsy.stateful_transform`. Unlike patsy's wrapper function, it can be pickled."""

    transform_class: type

    def __call__(self, *arguments: Value, **options: Value) -> Value:
        return patsy.stateful_transform(self.transform_class)(*arguments, **options)


@dataclass(frozen=True)
class PatsyState:
    attributes: dict[str, object]  # of the fitted transform, which itself refuses to be pickled
    row_shape: tuple[int, ...]  # of the result


class PatsyCall:
    """One call of a `PatsyFunction`, applied to the rows in which every argument is finite."""

    def __init__(
        self, function: PatsyFunction, arguments: tuple[Value, ...], options: dict[str, Value], row_count: int
    ) -> None:
        self.transform_class, self.options, self.row_count = function.transform_class, options, row_count
        self.arguments = [
            np.asarray(to_operand(value), dtype=float) if np.ndim(value) else value for value in arguments
        ]
        self.is_finite = np.ones(row_count, dtype=bool)
        for array in filter(self._has_rows, self.arguments):
            self.is_finite &= np.isfinite(array).all(axis=tuple(range(1, array.ndim)))

    def fit_state(self, counts: Array | None) -> PatsyState:
        repeats = self.is_finite.astype(int) if counts is None else (counts * self.is_finite).astype(int)
        if not repeats.any():
            raise DataError("no row has a finite value")
        validate_dense_size("its columns", max(int(repeats.sum()), self.row_count), self._count_columns())
        row_indices = np.repeat(np.arange(self.row_count), repeats)
        transform = self.transform_class()
        transform.memorize_chunk(*self._select_rows(row_indices), **self.options)
        transform.memorize_finish()
        first_row = transform.transform(*self._select_rows(row_indices[:1]), **self.options)
        return PatsyState(vars(transform), np.shape(first_row)[1:])

    def transform_rows(self, state: PatsyState) -> Array:
        validate_dense_size("its columns", self.row_count, prod(state.row_shape))
        result = np.full((self.row_count, *state.row_shape), np.nan)
        if self.is_finite.any():  # patsy's splines fail on no rows
            transform = self.transform_class()
            vars(transform).update(state.attributes)
            result[self.is_finite] = transform.transform(*self._select_rows(self.is_finite), **self.options)
        return result

    def _has_rows(self, argument: Value) -> bool:
        return np.shape(argument)[:1] == (self.row_count,)

    def _select_rows(self, rows: Array) -> list[Value]:
        return [argument[rows] if self._has_rows(argument) else argument for argument in self.arguments]

    def _count_columns(self) -> int:
        """The width of one of patsy's splines, which must be within the limit before patsy allocates it."""
        if self.transform_class is _TENSOR_CLASS:
            if all(np.ndim(argument) < 2 for argument in self.arguments):
                raise DataError(
                    "this is patsy's te, which multiplies bases, and would give one column for plain variables. For "
                    'mgcv\'s tensor smooth, write s(x, z, bs="te"). For the product, write x:z'
                )
            count = prod(prod(np.shape(argument)[1:]) for argument in self.arguments)
            return validate_integer("the number of columns", count, 0, MAX_COEFFICIENT_COUNT)
        if self.transform_class not in _SPLINE_CLASSES:
            return 1
        options = dict(zip(("df", "knots"), self.arguments[1:])) | self.options
        if options.get("df") is not None:
            return validate_integer("df", options["df"], 1, MAX_COEFFICIENT_COUNT)
        return validate_integer("the number of knots", np.size(options.get("knots", ())), 0, MAX_COEFFICIENT_COUNT)
