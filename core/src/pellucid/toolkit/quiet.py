"""Silences the warnings of one thread's own work, and of no other."""

import contextlib
import warnings
from collections.abc import Iterator
from contextvars import ContextVar

from pellucid.toolkit.shared_settings import shared_setting

_IGNORED: ContextVar[tuple[type[Warning], ...]] = ContextVar("ignored", default=())


class _MatchesWhileQuiet(type):
    def __subclasscheck__(cls, subclass: type) -> bool:
        return issubclass(subclass, _IGNORED.get())


class _Unwanted(Warning, metaclass=_MatchesWhileQuiet):
    """To a filter, a warning is one of these while `quietly` ignores it, and at no other time."""


@contextlib.contextmanager
def quietly(category: type[Warning] = Warning) -> Iterator[None]:
    """Ignore the warnings of this category that this thread raises meanwhile.

    The process has one list of filters, and `warnings.catch_warnings` swaps it, so threads can leave each other's
    filters in place for good. Even then, this filter does nothing elsewhere.
    """
    token = _IGNORED.set((*_IGNORED.get(), category))
    try:
        with shared_setting("warnings", _with_filter):
            yield
    finally:
        _IGNORED.reset(token)


@contextlib.contextmanager
def _with_filter() -> Iterator[None]:
    warnings.simplefilter("ignore", _Unwanted)
    filters = warnings.filters
    try:
        yield
    finally:
        with contextlib.suppress(ValueError):  # The user may have reset the filters.
            filters.remove(("ignore", None, _Unwanted, None, 0))  # type: ignore[attr-defined]
