"""Encodes levels and constants, which keep their types, and the dtypes of columns. No value can be callable."""

import datetime
import math
import re
import reprlib
from collections.abc import Iterable
from decimal import Decimal
from typing import Literal

import numpy as np
import pandas as pd
import patsy

from glmkit._data.columns import ColumnDtype
from glmkit._formula.factor_functions import PackedCoding
from glmkit._formula.operands import Value
from glmkit._storage.fields import Field, Record
from glmkit.exceptions import DataError

CODING_CLASSES = {name: getattr(patsy, name) for name in ("Treatment", "Sum", "Poly", "Helmert", "Diff")}
_COLLECTION_TYPES = {"list": list, "tuple": tuple, "set": set}
_TIME_UNITS: tuple[Literal["s", "ms", "us", "ns"], ...] = ("s", "ms", "us", "ns")
_DTYPE_NAME = re.compile(
    r"bool|boolean|object|str|string|(u?int|U?Int)(8|16|32|64)|float(16|32|64)|Float(32|64)"
    r"|(datetime|timedelta)64\[(s|ms|us|ns)\]"
)
_INFERRED_DTYPE = "inferred"  # for an extension dtype, such as that of intervals, which pandas infers from the values
_TIME_ZONE_NAME = re.compile(r"(?!dateutil)[A-Za-z][\w+-]*(/[\w+-]+)*")


class UnsupportedValueError(DataError):
    """A level or constant has a type that the format lacks."""


def encode_values(values: Iterable[object]) -> list[object]:
    return list(map(encode_value, values))


def encode_value(value: Value) -> object:
    match value:
        case None | bool():
            return value
        case np.datetime64():
            return encode_value(pd.Timestamp(value))
        case np.timedelta64():
            return encode_value(pd.Timedelta(value))
        case str():
            return str.__str__(value)
        case int():
            return int(value)
        case float():
            return float(value) if math.isfinite(value) else {"type": "number", "value": float(value)}
        case np.generic() if value.dtype.kind in "iufb":
            return encode_value(value.item())
        case datetime.datetime() if value is not pd.NaT:
            time = pd.Timestamp(value)
            return {"type": "timestamp", "value": str(time.asm8), "unit": time.unit, "zone": _encode_zone(time.tzinfo)}
        case datetime.timedelta():
            duration = pd.Timedelta(value)
            return {"type": "duration", "value": int(duration.asm8.astype(np.int64)), "unit": duration.unit}
        case datetime.date() | datetime.time() if value is not pd.NaT:
            return {"type": "date" if isinstance(value, datetime.date) else "time", "value": value.isoformat()}
        case pd.Period():
            return {"type": "period", "value": value.ordinal, "frequency": value.freqstr}
        case pd.Interval():
            return {"type": "interval", "limits": encode_values((value.left, value.right)), "closed": value.closed}
        case Decimal():
            return {"type": "decimal", "value": str(value)}
        case bytes():
            return {"type": "bytes", "value": value.hex()}
    return _encode_container(value)


def _encode_container(value: Value) -> Record:
    match value:
        case list() | range():
            return {"type": "list", "values": encode_values(value)}
        case tuple():
            return {"type": "tuple", "values": encode_values(value)}
        case set() | frozenset():
            return {"type": "set", "values": encode_values(sorted(value, key=repr))}
        case dict():
            return {"type": "mapping", "keys": encode_values(value), "values": encode_values(value.values())}
        case np.ndarray() if value.dtype.kind in "iufbUOMm":
            return {"type": "array", "shape": value.shape, "entries": encode_index(pd.Series(value.ravel()))}
        case pd.Index() | pd.api.extensions.ExtensionArray():
            return {"type": "index", "entries": encode_index(pd.Index(value))}
        case pd.Series():
            return {"type": "series", "entries": encode_index(value), "labels": encode_index(value.index)}
        case pd.DataFrame() if all(dtype.kind in "iuf" for dtype in value.dtypes):
            return {"type": "table", "columns": encode_values(value.columns), "values": value.to_numpy(dtype=float)}
        case PackedCoding():
            return {"type": "coding", "name": value.coding_class.__name__, "options": encode_value(value.options)}
    raise UnsupportedValueError(
        f"The value {reprlib.repr(value)} has the type {type(value).__name__}, which cannot be saved. Use numbers, "
        "strings, booleans or dates, and fit the model again."
    )


def decode_values(field: Field, length: int | None = None) -> list[Value]:
    return list(map(decode_value, field.read_list(length)))


def decode_levels(field: Field) -> tuple[Value, ...]:
    levels = tuple(decode_values(field))
    if not all(map(pd.api.types.is_hashable, levels)) or len(set(levels)) < len(levels):
        raise field.build_error("a list of distinct levels")
    return levels


def decode_value(field: Field) -> Value:
    if isinstance(field.value, str | int | float | None):
        return field.value
    match kind := field["type"].read_string():
        case "number":
            return field["value"].read_number()
        case "timestamp":
            time = pd.Timestamp(np.datetime64(field["value"].read_string(), field["unit"].read_choice(_TIME_UNITS)))
            return time if field["zone"].is_null else time.tz_localize("UTC").tz_convert(_decode_zone(field["zone"]))
        case "duration":
            count = field["value"].read_integer(-(2**63))
            return pd.Timedelta(np.timedelta64(count, field["unit"].read_choice(_TIME_UNITS)))
        case "date" | "time":
            return (datetime.date if kind == "date" else datetime.time).fromisoformat(field["value"].read_string())
        case "period":
            return pd.Period(ordinal=field["value"].read_integer(-(2**63)), freq=field["frequency"].read_string())
        case "interval":
            return pd.Interval(*decode_values(field["limits"], 2), closed=field["closed"].read_string())
        case "decimal":
            return Decimal(field["value"].read_string())
        case "bytes":
            return bytes.fromhex(field["value"].read_string())
    return _decode_container(field, kind)


def _decode_container(field: Field, kind: str) -> Value:
    match kind:
        case "list" | "tuple" | "set":
            return _COLLECTION_TYPES[kind](decode_values(field["values"]))
        case "mapping":
            keys = decode_levels(field["keys"])
            return dict(zip(keys, decode_values(field["values"], len(keys))))
        case "array":
            shape = [size.read_integer() for size in field["shape"].read_list()]
            return np.array(decode_index(field["entries"])).reshape(shape)
        case "index":
            return decode_index(field["entries"])
        case "series":
            return pd.Series(decode_index(field["entries"]), decode_index(field["labels"]))
        case "table":
            columns = decode_values(field["columns"])
            return pd.DataFrame(field["values"].read_array(None, len(columns), finite=False), columns=columns)
        case "coding":
            return PackedCoding(
                CODING_CLASSES[field["name"].read_choice(CODING_CLASSES)], decode_value(field["options"])
            )
    raise field["type"].build_error("a type of value that the format defines")


def encode_index(index: pd.Index | pd.Series) -> Record:
    return {"dtype": encode_dtype(index.dtype), "values": encode_values(index.tolist())}


def decode_index(field: Field) -> pd.Index:
    dtype = None if field["dtype"].value == _INFERRED_DTYPE else decode_dtype(field["dtype"])
    if dtype == np.float16:  # an Index cannot have this dtype
        dtype = np.dtype(np.float32)
    return pd.Index(decode_values(field["values"]), dtype=dtype, tupleize_cols=False)


def encode_dtype(dtype: ColumnDtype) -> object:
    if isinstance(dtype, pd.CategoricalDtype):
        return {"type": "categorical", "categories": encode_index(dtype.categories), "ordered": bool(dtype.ordered)}
    if isinstance(dtype, pd.DatetimeTZDtype):
        return {"type": "timestamp", "unit": dtype.unit, "zone": _encode_zone(dtype.tz)}
    return str(dtype) if _DTYPE_NAME.fullmatch(str(dtype)) else _INFERRED_DTYPE


def decode_dtype(field: Field) -> ColumnDtype:
    if field.value == _INFERRED_DTYPE:
        return np.dtype(object)
    if isinstance(field.value, str):
        if not _DTYPE_NAME.fullmatch(field.value):
            raise field.build_error('the name of a dtype, such as "float64"')
        return pd.api.types.pandas_dtype(field.value)
    if field["type"].read_choice(("categorical", "timestamp")) == "timestamp":
        return pd.DatetimeTZDtype(field["unit"].read_choice(_TIME_UNITS), _decode_zone(field["zone"]))
    return pd.CategoricalDtype(decode_index(field["categories"]), field["ordered"].read_boolean())


def _encode_zone(zone: datetime.tzinfo | None) -> str | int | None:
    """The IANA name, or else the fixed offset from UTC in seconds."""
    if zone is None:
        return None
    dateutil_name = getattr(zone, "_filename", "").rpartition("zoneinfo/")[2]
    if _TIME_ZONE_NAME.fullmatch(name := getattr(zone, "key", None) or getattr(zone, "zone", None) or dateutil_name):
        return name
    if (offset := zone.utcoffset(None)) is None:
        raise UnsupportedValueError(f'The time zone {zone!r} has no name. Convert to one such as "Europe/Paris".')
    return int(offset.total_seconds())


def _decode_zone(field: Field) -> str | datetime.tzinfo:
    if not isinstance(field.value, str):
        seconds = field.read_integer(-86_399, 86_400)
        return datetime.timezone(datetime.timedelta(seconds=seconds)) if seconds else datetime.UTC
    if not _TIME_ZONE_NAME.fullmatch(field.value):
        raise field.build_error("an IANA time zone")
    return field.value
