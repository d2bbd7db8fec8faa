"""Runs the search's steps: on a CPU for the unfinished explanations only, on a GPU without waiting for each."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Protocol

import torch
from torch import Tensor

from pellucid.data import batches
from pellucid.toolkit import shared_setting

_SPAN = 4  # Steps on a GPU between two looks at whether all is done.


class Stepper(Protocol):
    moving: Tensor  # (images, count)

    def evaluate(self, rows: Tensor, slots: Tensor) -> tuple[Tensor, ...]:
        """Ask the model about these explanations. Changes nothing."""

    def advance(self, rows: Tensor, slots: Tensor) -> None:
        """One step, wholly in place, and without a value going to the host."""


def is_asynchronous(tensor: Tensor) -> bool:
    """Whether reading a value on this tensor's device means waiting for all work queued there."""
    return tensor.device.type != "cpu"


def run_compacting(stepper: Stepper, steps: int, after_each: Callable[[], None] = lambda: None) -> None:
    for _ in range(steps):
        rows, slots = stepper.moving.nonzero(as_tuple=True)
        if not len(rows):
            return
        stepper.advance(rows, slots)
        after_each()


def run_in_spans(stepper: Stepper, steps: int, count_rows: Callable[[int], None]) -> bool:
    """Step all explanations, finished or not, so that every step is the same work. Returns whether a graph did it."""
    rows, slots = torch.ones_like(stepper.moving).nonzero(as_tuple=True)
    advance = functools.partial(stepper.advance, rows, slots)
    advance()  # Compiles and checks the kernels, which a graph cannot record.
    with torch.cuda.device_of(rows):  # A graph records the current GPU, whichever one holds the tensors.
        replay = captured(advance, functools.partial(stepper.evaluate, rows, slots)) if rows.is_cuda else None
        for step in range(1, steps):
            if step % _SPAN == 0 and not stepper.moving.any():
                break
            (replay or advance)()
            if replay and step > 1:  # The adapter counted one step while it was recorded.
                count_rows(len(rows))
    return replay is not None


def captured(advance: Callable[[], None], rehearse: Callable[[], object]) -> Callable[[], None] | None:
    """`advance` as a CUDA graph, or None for a classifier that waits on the host, as any Keras model does."""
    graph = torch.cuda.CUDAGraph()
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    try:
        # A rehearsal finds such a wait harmlessly, where a broken recording could leave the stream unusable.
        with torch.cuda.stream(stream), shared_setting("waiting is an error", _no_waiting):
            rehearse()
        with torch.cuda.stream(stream), torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            advance()
    except Exception as error:
        if batches.is_out_of_memory(error):
            raise
        return None
    finally:
        torch.cuda.current_stream().wait_stream(stream)
    return graph.replay


@contextlib.contextmanager
def _no_waiting() -> Iterator[None]:
    before = torch.cuda.get_sync_debug_mode()
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(before)
