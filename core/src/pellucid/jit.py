"""Numba's decorator, as plugins that depend on Numba should use it."""

from collections.abc import Callable
from typing import Any

import numba
from numba.extending import intrinsic


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiled on first use, and cached on disk if any place there can be written.

    It releases the GIL, so callers use plain threads: Numba's own threading aborts if two threads enter it at once.
    """
    settings = {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(function, cache=True, **settings)
    except RuntimeError:  # A read-only install, and no home folder.
        return numba.njit(function, **settings)


@intrinsic  # type: ignore[untyped-decorator]
def bit_count(_: Any, word: Any) -> Any:
    """In compiled code: how many bits of a 64-bit word are set."""
    return numba.int64(numba.int64), lambda context, builder, signature, values: builder.ctpop(values[0])


@compiled
def lowest_bit(word: int) -> int:
    """The position of the lowest bit that is set."""
    return bit_count(~word & (word - 1))
