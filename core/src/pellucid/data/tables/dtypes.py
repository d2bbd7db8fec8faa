"""The dtypes of pandas, Arrow and polars as plain values, and back. Only a data type is ever made from a file."""

import re
import zoneinfo
from typing import Any

_POLARS_SETTINGS = ("time_unit", "time_zone", "precision", "scale", "size")
_ARROW_SUFFIX = "[pyarrow]"


def pandas_details(dtype: Any) -> Any:
    """What the dtype's name leaves out, or None."""
    import pandas as pd

    if isinstance(dtype, pd.ArrowDtype):
        return {"arrow": _arrow_described(dtype.pyarrow_dtype)}
    if isinstance(dtype, pd.SparseDtype):
        return {"sparse": str(dtype.subtype), "fill": dtype.fill_value}
    if isinstance(dtype, pd.DatetimeTZDtype) and isinstance(dtype.tz, zoneinfo.ZoneInfo):  # pandas 2 would take pytz.
        return {"zone": dtype.tz.key, "unit": dtype.unit}
    if isinstance(dtype, pd.StringDtype) and dtype.na_value is pd.NA:
        return {"storage": dtype.storage}
    return None


def pandas_dtype(name: str, details: Any) -> Any:
    """Undo `str` and `pandas_details`."""
    import pandas as pd

    details = details or {}
    if "sparse" in details:
        return pd.SparseDtype(details["sparse"], details["fill"])
    if "zone" in details:
        return pd.DatetimeTZDtype(details["unit"], zoneinfo.ZoneInfo(details["zone"]))
    if "storage" in details:
        return pd.StringDtype(details["storage"])
    if "arrow" in details or name.endswith(_ARROW_SUFFIX):
        return pd.ArrowDtype(_arrow_type(details.get("arrow", name.removesuffix(_ARROW_SUFFIX))))
    return name


def _arrow_described(kind: Any) -> Any:
    """Its name; or for a nested type, its maker and its parts."""
    import pyarrow as pa

    if pa.types.is_struct(kind):
        return "struct", [(field.name, _arrow_described(field.type)) for field in kind]
    if pa.types.is_map(kind):
        return "map", _arrow_described(kind.key_type), _arrow_described(kind.item_type)
    if pa.types.is_large_list(kind):
        return "large_list", _arrow_described(kind.value_type)
    if pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        return "list", _arrow_described(kind.value_type), getattr(kind, "list_size", -1)
    return str(kind)


def _arrow_type(described: Any) -> Any:
    import pyarrow as pa

    match described:
        case ("struct", fields):
            return pa.struct([(name, _arrow_type(kind)) for name, kind in fields])
        case ("map", key, item):
            return pa.map_(_arrow_type(key), _arrow_type(item))
        case ("large_list", item):
            return pa.large_list(_arrow_type(item))
        case ("list", item, size):
            return pa.list_(_arrow_type(item), size)
    if parts := re.fullmatch(r"dictionary<values=(.*), indices=(\w+), ordered=(\d)>", described):
        return pa.dictionary(_arrow_type(parts[2]), _arrow_type(parts[1]), parts[3] == "1")
    if parts := re.fullmatch(r"(decimal\d+)\((\d+), (-?\d+)\)", described):
        return getattr(pa, parts[1])(int(parts[2]), int(parts[3]))
    if parts := re.fullmatch(r"timestamp\[(\w+), tz=(.*)\]", described):
        return pa.timestamp(parts[1], parts[2])
    if parts := re.fullmatch(r"fixed_size_binary\[(\d+)\]", described):
        return pa.binary(int(parts[1]))
    return pa.type_for_alias(described)


def polars_described(dtype: Any) -> tuple[str, dict[str, Any]]:
    """Its name, and the arguments that make it."""
    kind = dtype.base_type().__name__
    if kind == "Enum":
        return kind, {"categories": dtype.categories.to_list()}
    if kind == "Struct":
        return kind, {"fields": {field.name: polars_described(field.dtype) for field in dtype.fields}}
    details = {name: getattr(dtype, name) for name in _POLARS_SETTINGS if hasattr(dtype, name)}
    return kind, details | ({"inner": polars_described(dtype.inner)} if hasattr(dtype, "inner") else {})


def polars_dtype(kind: str, details: dict[str, Any]) -> Any:
    """Undo `polars_described`."""
    import polars as pl

    if kind == "Struct":
        return pl.Struct({name: polars_dtype(*described) for name, described in details["fields"].items()})
    if kind == "Array":
        return pl.Array(polars_dtype(*details["inner"]), details["size"])
    if kind == "List":
        return pl.List(polars_dtype(*details["inner"]))
    kinds = {
        name: value for name, value in vars(pl).items() if isinstance(value, type) and issubclass(value, pl.DataType)
    }
    return kinds[kind](**details)
