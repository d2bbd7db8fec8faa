"""The errors that Pellucid raises, and helpers to word them."""

import difflib
from collections.abc import Iterable
from importlib import import_module
from typing import Any, Self


class PellucidError(Exception):
    """The base of every error that Pellucid raises."""

    cause: str | None = None  # What is wrong, without the remedy, for a caller that has a remedy of its own.

    @classmethod
    def of(cls, cause: str, remedy: str, consequence: str = "") -> Self:
        """An error that says what is wrong, what follows from that, and what to do."""
        error = cls(f"{cause}, so {consequence}. {remedy}" if consequence else f"{cause}. {remedy}")
        error.cause = f"{cause}."
        return error


class OptionError(PellucidError, ValueError, TypeError):
    """An option or argument is unknown, or has a value that cannot be used."""


class DataError(PellucidError, ValueError):
    """The data is empty, malformed, or does not match the model."""


class ModelError(PellucidError):
    """The model is unfitted, lacks a capability, fails, or answers with something unusable."""


class NotFittedError(PellucidError):
    """The explainer needs `fit` first."""


class PluginError(PellucidError, LookupError):
    """A method is unknown, or its plugin is broken."""


class FileError(PellucidError):
    """A file cannot be written or read."""


class WorkerError(PellucidError):
    """A worker died, or could not be given its work."""


class MissingPackageError(PellucidError, ImportError):
    """An optional package is not installed."""


class UnseenDataWarning(UserWarning):
    """The data holds something that the model never saw, so its answers for those rows may mean little."""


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
