"""Helpers to word errors."""

import difflib
from collections.abc import Iterable
from importlib import import_module
from typing import Any

from pellucid.errors import MissingPackageError


def format_list(items: Iterable[Any], most: int = 12) -> str:
    """Quote the first `most` items for a message."""
    shown = [repr(item.item() if hasattr(item, "item") else item) for item in items]
    more = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more


def suggestion(name: Any, choices: Iterable[Any]) -> str:
    """A sentence that offers the choice nearest to `name`, or else lists the choices."""
    choices = list(choices)
    spelled = {str(choice).lower(): choice for choice in choices}
    near = difflib.get_close_matches(str(name).lower(), spelled, n=1)
    return f"Did you mean {format_list([spelled[near[0]]])}?" if near else f"Choose from {format_list(choices)}."


def describe_error(error: BaseException) -> str:
    """Another library's error, with its type."""
    return f"{type(error).__name__}: {error}"


def require(package: str, purpose: str) -> Any:
    """Import an optional package, or say what needs it."""
    try:
        return import_module(package)
    except ImportError as error:
        raise MissingPackageError(f"{purpose} needs {package}: pip install {package} ({error})") from error
