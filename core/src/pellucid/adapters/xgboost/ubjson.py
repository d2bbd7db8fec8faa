"""Reads Universal Binary JSON as XGBoost writes it. Its typed arrays become NumPy's, which saves parsing any text."""

import struct
from typing import Any

import numpy as np

_FORMATS = {"i": ">b", "U": ">B", "I": ">h", "l": ">i", "L": ">q", "d": ">f", "D": ">d"}
_NUMBERS = {ord(marker): struct.Struct(form) for marker, form in _FORMATS.items()}
_DTYPES = {ord(marker): np.dtype(form) for marker, form in _FORMATS.items()}
_CONSTANTS = {ord("T"): True, ord("F"): False, ord("Z"): None}
_TEXT, _OBJECT, _OBJECT_END, _ARRAY, _TYPED = b"S{}[$"


def loads(data: bytes) -> Any:
    return _value(data, 0)[0]


def _value(data: bytes, at: int) -> tuple[Any, int]:
    """The value that starts here, and where it ends."""
    marker = data[at]
    if marker == _ARRAY:
        return _array(data, at + 1)
    if marker == _OBJECT:
        return _object(data, at + 1)
    if marker == _TEXT:
        return _text(data, at + 1)
    if marker in _CONSTANTS:
        return _CONSTANTS[marker], at + 1
    return _number(data, at)


def _number(data: bytes, at: int) -> tuple[Any, int]:
    form = _NUMBERS[data[at]]
    return form.unpack_from(data, at + 1)[0], at + 1 + form.size


def _text(data: bytes, at: int) -> tuple[str, int]:
    length, at = _number(data, at)
    return data[at : at + length].decode(), at + length


def _object(data: bytes, at: int) -> tuple[dict[str, Any], int]:
    entries = {}
    while data[at] != _OBJECT_END:
        name, at = _text(data, at)
        entries[name], at = _value(data, at)
    return entries, at + 1


def _array(data: bytes, at: int) -> tuple[Any, int]:
    """It starts with "$" and a type, or not; and then with "#" and its length."""
    if data[at] == _TYPED:
        dtype = _DTYPES[data[at + 1]]
        length, at = _number(data, at + 3)
        return np.frombuffer(data, dtype, length, at), at + length * dtype.itemsize
    length, at = _number(data, at + 1)
    items = []
    for _ in range(length):
        item, at = _value(data, at)
        items.append(item)
    return items, at
