"""Keeps a caller's `torch.autocast` out of an explanation."""

import contextlib
import sys
from collections.abc import Iterator

_DEVICE_TYPES = ("cpu", "cuda", "mps", "xpu")


@contextlib.contextmanager
def without_autocast() -> Iterator[None]:
    """It would round our own sums to three digits, and would not reach workers. A model may still use it inside."""
    torch = sys.modules.get("torch")
    with contextlib.ExitStack() as stack:
        for device_type in _DEVICE_TYPES:
            if torch and torch.is_autocast_enabled(device_type):
                stack.enter_context(torch.autocast(device_type, enabled=False))
        yield
