"""Converts numbers and arrays to strict JSON, and reads the fields of a document with their types validated."""

import base64
import math
import reprlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

import numpy as np

from glmkit._arrays import Array
from glmkit.exceptions import DataError

type Record = dict[str, object]  # `to_json` converts its arrays and non-finite numbers
type Shape = tuple[int | None, ...]  # None accepts any length

_MAX_LISTED_ENTRIES = 20_000  # a larger array is written in base64, which is about 30 times faster
_NON_FINITE_NUMBERS = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}


def to_json(value: object) -> object:
    """Return `value` with only the types that strict JSON has."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    if isinstance(value, np.ndarray):
        return _encode_float_array(value) if value.dtype.kind == "f" else value.tolist()
    if isinstance(value, Mapping):
        return {key: to_json(item) for key, item in value.items()}
    return list(map(to_json, value)) if isinstance(value, list | tuple) else value


def _encode_float_array(array: Array) -> object:
    if array.ndim == 1 and array.size <= _MAX_LISTED_ENTRIES:
        return to_json(array.tolist())
    record: Record = {"shape": list(array.shape)}
    # BLAS sums in an order that depends on the memory layout, so the layout is kept for exact results.
    if array.ndim > 1 and not array.flags.c_contiguous and abs(array.strides[0]) < abs(array.strides[-1]):
        record["order"], array = "column", array.T
    if array.ndim == 2 and len(array) > 1 and np.array_equal(array, array.T):
        record["symmetric"], array = True, array[np.tri(len(array), dtype=bool)]
    if array.size <= _MAX_LISTED_ENTRIES:
        return record | {"values": to_json(array.ravel().tolist())}
    return record | {"base64": base64.b64encode(array.astype("<f8", copy=False).tobytes()).decode()}


@dataclass(frozen=True, slots=True)
class Field:
    """A JSON value with its path in the document, which errors report. An absent field has the value None."""

    value: object
    path: str = ""

    def build_error(self, requirement: str) -> DataError:
        actual = "missing or null" if self.value is None else reprlib.repr(self.value)
        return DataError(f"The field {self.path!r} must be {requirement}, but is {actual}.")

    def _require_type[T](self, expected_type: type[T], requirement: str) -> T:
        if not isinstance(self.value, expected_type) or type(self.value) is not expected_type:
            raise self.build_error(requirement)
        return self.value

    def __getitem__(self, key: str) -> Field:
        return Field(self._require_type(dict, "an object").get(key), f"{self.path}.{key}".removeprefix("."))

    @property
    def is_null(self) -> bool:
        return self.value is None

    def read_optional[T](self, read: Callable[[Field], T]) -> T | None:
        return None if self.is_null else read(self)

    def read_list(self, length: int | None = None) -> list[Field]:
        items = self._require_type(list, "a list")
        if length not in (None, len(items)):
            raise self.build_error(f"a list of length {length}")
        return [Field(item, f"{self.path}[{index}]") for index, item in enumerate(items)]

    def read_mapping(self) -> dict[str, Field]:
        return {key: self[key] for key in self._require_type(dict, "an object")}

    def read_string(self) -> str:
        return self._require_type(str, "a string")

    def read_strings(self, length: int | None = None) -> tuple[str, ...]:
        return tuple(item.read_string() for item in self.read_list(length))

    def read_choice[Choice: str](self, choices: Collection[Choice]) -> Choice:
        if not isinstance(self.value, str) or self.value not in choices:
            raise self.build_error(f"one of {', '.join(map(repr, choices))}")
        return next(choice for choice in choices if choice == self.value)

    def read_boolean(self) -> bool:
        return self._require_type(bool, "true or false")

    def read_integer(self, start: int = 0, stop: int = 2**63) -> int:
        if not start <= (value := self._require_type(int, "an integer")) < stop:
            raise self.build_error(f"an integer from {start} to {stop - 1}")
        return value

    def read_number(self) -> float:
        """An integer keeps its type, on which its printed form depends."""
        if isinstance(self.value, str) and self.value in _NON_FINITE_NUMBERS:
            return _NON_FINITE_NUMBERS[self.value]
        return self.read_integer(-(2**63)) if type(self.value) is int else self._require_type(float, "a number")

    def read_indices(self, stop: int, length: int | None = None) -> Array:
        items = self._require_type(list, "a list")
        if length not in (None, len(items)) or not all(type(item) is int and 0 <= item < stop for item in items):
            raise self.build_error(f"a list of {'' if length is None else f'{length} '}indices below {stop}")
        return np.array(items, dtype=np.intp)

    def read_index_tuple(self, stop: int) -> tuple[int, ...]:
        return tuple(self.read_indices(stop).tolist())

    def read_mask(self, length: int) -> Array:
        """A boolean mask, from the indices of its true entries."""
        mask = np.zeros(length, dtype=bool)
        mask[self.read_indices(length)] = True
        return mask

    def read_array(self, *shape: int | None, finite: bool = True) -> Array:
        array = self._read_numbers() if isinstance(self.value, list) else self._read_shaped_array()
        if array.ndim != len(shape) or any(size not in (None, actual) for size, actual in zip(shape, array.shape)):
            expected = " × ".join("any" if size is None else str(size) for size in shape)
            raise DataError(f"The field {self.path!r} must have the shape {expected}, but has {array.shape}.")
        if finite and not np.isfinite(array).all():
            raise self.build_error("an array of finite numbers")
        return array

    def _read_numbers(self) -> Array:
        items = self._require_type(list, "a list of numbers")
        is_plain = all(type(item) is float for item in items)
        return np.array(items if is_plain else [item.read_number() for item in self.read_list()], dtype=float)

    def _read_shaped_array(self) -> Array:
        self._require_type(dict, "an array of numbers")
        shape = [size.read_integer() for size in self["shape"].read_list()]
        values = self["values"]._read_numbers() if self["base64"].is_null else self["base64"]._read_base64()
        is_symmetric = self["symmetric"].read_optional(Field.read_boolean)
        if is_symmetric and (len(shape) != 2 or shape[0] != shape[1]):
            raise self["shape"].build_error("square, since the array is symmetric")
        expected_count = shape[0] * (shape[0] + 1) // 2 if is_symmetric else math.prod(shape)
        if len(values) != expected_count:
            raise DataError(f"The field {self.path!r} must have {expected_count} entries, but has {len(values)}.")
        if is_symmetric:
            matrix, is_lower = np.empty(shape), np.tri(shape[0], dtype=bool)
            matrix[is_lower] = matrix.T[is_lower] = values
            values = matrix
        is_column_major = not self["order"].is_null and self["order"].read_choice(("row", "column")) == "column"
        return values.reshape(shape[::-1]).T if is_column_major else values.reshape(shape)

    def _read_base64(self) -> Array:
        text = self.read_string()
        try:
            return np.frombuffer(base64.b64decode(text, validate=True), dtype="<f8").astype(float)
        except ValueError:
            raise self.build_error("base64 of 8-byte floating-point numbers") from None
