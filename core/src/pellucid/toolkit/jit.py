"""Numba's decorator, as plugins that depend on Numba should use it."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.core import event
from numba.extending import intrinsic

from pellucid.explainers.run import PRESENT_RUN
from pellucid.toolkit import numba_private


class _Announcer(event.Listener):  # type: ignore[misc]
    """Numba tells it of each function that it did not find in its cache."""

    def on_start(self, started: Any) -> None:
        is_kept = started.data["dispatcher"].stats.cache_path is not None
        if is_kept and (run := PRESENT_RUN.get()):
            run.announce_compiling()

    def on_end(self, _: Any) -> None:
        pass


event.register("numba:compile", _Announcer())


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiled on first use, and cached on disk if any place there can be written.

    It releases the GIL, so callers use plain threads: Numba's own threading aborts if two threads enter it at once.
    """
    dispatcher = numba.njit(function, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
    numba_private.cache_on_disk(dispatcher)
    return dispatcher


@intrinsic  # type: ignore[untyped-decorator]
def bit_count(_: Any, word: Any) -> Any:
    """In compiled code: how many bits of a 64-bit word are set."""
    return numba.int64(numba.int64), lambda context, builder, signature, values: builder.ctpop(values[0])


@intrinsic  # type: ignore[untyped-decorator]
def lowest_bit(_: Any, word: Any) -> Any:
    """In compiled code: the position of the lowest bit that is set in a 64-bit word."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], context.get_constant(numba.boolean, False))

    return numba.int64(numba.int64), build


@compiled
def transpose_bits(planes: np.ndarray, words: int) -> None:
    """Turn 16 planes of bits into 16-bit numbers in place, or back. `planes` is (16, at least `words`) of uint64.

    Seen as uint16, entry `[i % 16, i // 16]` then has as its bit k what was bit i of plane k.
    """
    mask = np.uint64(0x00FF00FF00FF00FF)
    size = 8
    while size:  # Ever smaller blocks are swapped.
        shift = np.uint64(size)
        for low in range(16):
            if not low & size:
                high = np.uint64(low + size)
                for word in range(words):
                    swapped = (planes[low, word] >> shift ^ planes[high, word]) & mask
                    planes[low, word] ^= swapped << shift
                    planes[high, word] ^= swapped
        size //= 2
        mask ^= mask << np.uint64(size)


@numba.njit(inline="always")  # type: ignore[untyped-decorator]
def flip_planes(planes: np.ndarray, bits: int, rows: np.ndarray, line: int) -> None:
    """In compiled code: flip these `bits` of the numbers in `planes`, for the rows that are set in `rows[line]`."""
    while bits:
        for word in range(rows.shape[1]):
            planes[np.uint32(lowest_bit(bits)), word] ^= rows[np.uint32(line), word]
        bits &= bits - 1
