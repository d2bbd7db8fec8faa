"""Temporary settings that several threads may want at once."""

import contextlib
import threading
from collections.abc import Callable, Hashable, Iterator
from typing import Any

_lock = threading.Lock()
_holders: dict[Hashable, int] = {}
_undo: dict[Hashable, contextlib.ExitStack] = {}


@contextlib.contextmanager
def shared_setting(key: Hashable, setting: Callable[[], contextlib.AbstractContextManager[Any]]) -> Iterator[None]:
    """Enter `setting()` for the first holder of `key`, and leave it after the last.

    If each thread saved and restored the setting itself, the second would save the first one's temporary value.
    """
    with _lock:
        if key not in _holders:
            stack = contextlib.ExitStack()
            stack.enter_context(setting())
            _holders[key] = 0
            _undo[key] = stack
        _holders[key] += 1
    try:
        yield
    finally:
        with _lock:
            _holders[key] -= 1
            if not _holders[key]:
                del _holders[key]
                _undo.pop(key).close()
