"""Keeps imports light: public names that load on first use, and type checks that import nothing."""

import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any


def is_a(value: Any, package: str, name: str) -> bool:
    """`isinstance`, without importing the package."""
    return isinstance(value, getattr(sys.modules.get(package), name, ()))


def lazy_exports(package: str, homes: Mapping[str, str]) -> Callable[[str], Any]:
    """A package's `__getattr__`. `homes` has each name's module inside it; a name may be that module itself."""

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = import_module(f"{package}.{homes[name]}")
        return module if homes[name] == name else getattr(module, name)

    return find
