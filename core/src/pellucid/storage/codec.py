"""Values to JSON and back. Arrays are handed to the caller, who stores them as it likes.

Every JSON object is one tag and its content, so users' keys and texts can never be mistaken for structure.
"""

import datetime
import decimal
import importlib.util
import math
import os
import pathlib
import re
import uuid
from collections.abc import Callable, Mapping
from typing import Any

import attrs
import numpy as np

from pellucid.data.batches import as_array, is_a, is_frame, is_sparse
from pellucid.data.tables import serialisation
from pellucid.errors import FileError
from pellucid.storage import records


def _moment_text(moment: datetime.datetime) -> str:
    """pandas would put the nanoseconds into the offset, where that has seconds, as Paris had until 1911."""
    nanoseconds = getattr(moment, "nanosecond", 0)
    if not nanoseconds:
        return moment.isoformat()
    text = datetime.datetime.isoformat(moment, timespec="microseconds")
    return re.sub(r"\.\d{6}", lambda fraction: f"{fraction[0]}{nanoseconds:03}", text, count=1)


def _moment(text: str) -> datetime.datetime:
    """Python's dates stop at microseconds, so one with nanoseconds needs pandas."""
    moment = datetime.datetime.fromisoformat(text)
    nanoseconds = re.search(r"\.\d{6}(\d{3})", text)
    if nanoseconds and importlib.util.find_spec("pandas"):
        pandas = importlib.import_module("pandas")
        return pandas.Timestamp(moment) + pandas.Timedelta(nanoseconds=int(nanoseconds[1]))
    return moment


def _duration_parts(duration: datetime.timedelta) -> list[int]:
    nanoseconds = getattr(duration, "nanoseconds", 0)
    parts = [duration.days, duration.seconds, duration.microseconds]
    return [*parts, nanoseconds] if nanoseconds else parts


def _duration(parts: list[int]) -> datetime.timedelta:
    duration = datetime.timedelta(*parts[:3])
    if parts[3:] and importlib.util.find_spec("pandas"):
        return duration + importlib.import_module("pandas").Timedelta(nanoseconds=parts[3])
    return duration


def _period(text: str, ordinal: int, frequency: str) -> Any:
    if not importlib.util.find_spec("pandas"):
        return text
    return importlib.import_module("pandas").Period(ordinal=ordinal, freq=frequency)


# Tag, type, to text, from text. A datetime is also a date, so it comes first.
_SCALARS: list[tuple[str, Any, Callable[[Any], Any], Callable[[Any], Any]]] = [
    ("float", float, repr, float),
    ("datetime", datetime.datetime, _moment_text, _moment),
    ("date", datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    ("time", datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
    ("duration", datetime.timedelta, _duration_parts, _duration),
    ("decimal", decimal.Decimal, str, decimal.Decimal),
    ("complex", complex, repr, complex),
    ("uuid", uuid.UUID, str, uuid.UUID),
    ("bytes", bytes, bytes.hex, bytes.fromhex),
    ("path", os.PathLike, os.fspath, pathlib.Path),
]
_READERS = {tag: read for tag, _, _, read in _SCALARS}


def encode(value: Any, put: Callable[[np.ndarray], Any]) -> Any:
    """`value` as JSON data. `put` stores an array and returns a reference to it."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        return {"ticks": [int(value.astype(np.int64)), value.dtype.str]}
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if is_a(value, "pandas", "Period"):
        return {"period": [str(value), value.ordinal, value.freqstr]}
    for tag, kind, write, _ in _SCALARS:
        if isinstance(value, kind):
            return {tag: write(value)}
    if isinstance(value, list | tuple):
        items = [encode(item, put) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, Mapping):
        return {"dict": [[encode(key, put), encode(item, put)] for key, item in value.items()]}
    if attrs.has(type(value)):
        name = _record_name(type(value))
        fields = {field: encode(item, put) for field, item in _fields(value).items()}
        return {"record": [name, fields]}
    if is_frame(value) or is_sparse(value):
        return {"table": encode(serialisation.to_plain(value), put)}
    if hasattr(value, "__array__"):
        array = as_array(value)
        if array.dtype.kind in "OT":
            return {"objects": [list(array.shape), [encode(item, put) for item in array.flat]]}
        return {"array": put(array)}
    raise FileError(f"A {type(value).__name__} cannot be saved: a file holds numbers, text, dates and arrays, no code.")


def _record_name(cls: type) -> records.Name:
    if (name := records.name_of(cls)) is None:
        raise FileError(
            f"A {cls.__name__} cannot be saved until its plugin names it in the hook pellucid_results, "
            f'as "{cls.__module__}:{cls.__name__}".'
        )
    return name


def _fields(value: Any) -> dict[str, Any]:
    """The arguments that make an attrs object again."""
    return {field.alias: getattr(value, field.name) for field in attrs.fields(type(value)) if field.init}


def decode(data: Any, get: Callable[[Any], np.ndarray]) -> Any:
    """Undo `encode`. `get` turns a reference back into its array."""
    if isinstance(data, list):
        return [decode(item, get) for item in data]
    if not isinstance(data, dict):
        return data
    ((tag, content),) = data.items()
    match tag:
        case "array":
            return get(content)
        case "scalar":
            return get(content)[()]
        case "ticks":
            return np.int64(content[0]).astype(content[1])
        case "period":
            return _period(*content)
        case "tuple":
            return tuple(decode(content, get))
        case "dict":
            return dict(decode(content, get))
        case "objects":
            return np.fromiter(decode(content[1], get), object).reshape(content[0])
        case "table":
            return serialisation.from_plain(decode(content, get))
        case "record":
            return records.class_named(content[0])(**{name: decode(item, get) for name, item in content[1].items()})
    return _READERS[tag](content)


def is_plain(value: Any) -> bool:
    """Whether `value` is data that can be saved, rather than code."""
    try:
        encode(value, lambda array: None)
    except FileError:
        return False
    return True
