"""Asks the model about changed copies of every row, in few large calls and bounded memory.

A probe says how to change a row's copies and what to keep of the answers. The copies for all probes stand next to
each other in a batch, where they take the same branches through a tree and so are predicted faster.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

import attrs
import numpy as np

from pellucid import Adapter, Run
from pellucid.adapters import answers
from pellucid.data import Swap, Table

# Of one batch. Larger ones predict no faster.
_MAX_ROWS = 2**16
_MAX_CELLS = 2**22
_MAX_TASKS = 64  # Fixed, so that sums are added in the same order with any number of workers.
_MIN_ROWS_A_BATCH = 16  # With fewer distinct rows, a batch costs more to build and summarise than to predict.


class Probe(Protocol):
    """`at` is a slice of the swept rows."""

    @property
    def copies(self) -> int:
        """How many copies of each row it needs."""

    def donors(self, at: slice) -> Mapping[int, np.ndarray]:
        """For each changed column, the rows that give their values: (rows or 1, copies)."""

    def summarise(self, at: slice, answers: np.ndarray) -> Any:
        """What to keep of the (rows, copies, ...) answers. Summaries of consecutive slices are joined by `+`."""


@attrs.frozen
class Unchanged:
    """The answers to the rows as they are, added up."""

    copies = 1

    def donors(self, at: slice) -> Mapping[int, np.ndarray]:
        return {}

    def summarise(self, at: slice, answers: np.ndarray) -> Any:
        return answers.sum(axis=(0, 1))


def sweep(
    run: Run, table: Table, probes: Sequence[Probe], kind: str = "outputs", rows: np.ndarray | None = None
) -> list[Any]:
    """Each probe's summary of one `kind` of answer, over `rows`; by default over the whole table."""
    rows = np.arange(table.rows) if rows is None else rows
    room = _room(table)
    groups = list(_groups(probes, room // min(len(rows), _MIN_ROWS_A_BATCH)))
    tasks = []
    for group in groups:
        step = max(1, room // sum(probes[i].copies for i in group))
        batch_count = math.ceil(len(rows) / step)
        span = step * math.ceil(batch_count / max(1, _MAX_TASKS // len(groups)))
        tasks += [(group, range(start, min(start + span, len(rows)), step)) for start in range(0, len(rows), span)]
    work = functools.partial(_work, table=table, probes=probes, rows=rows, kind=kind)
    totals: dict[int, Any] = {}
    for summaries in run.map(work, tasks):
        add_summaries(totals, summaries)
    return [totals[i] for i in range(len(probes))]


def _groups(probes: Sequence[Probe], max_copies: int) -> Iterator[list[int]]:
    group: list[int] = []
    copies = 0
    for number, probe in enumerate(probes):
        if group and copies + probe.copies > max_copies:
            yield group
            group = []
            copies = 0
        group.append(number)
        copies += probe.copies
    yield group


def add_summaries(totals: dict[int, Any], summaries: Mapping[int, Any]) -> None:
    for number, summary in summaries.items():
        totals[number] = totals[number] + summary if number in totals else summary


def answers_to(
    adapter: Adapter, table: Table, probes: Sequence[Probe], at: slice, rows: np.ndarray, kind: str = "outputs"
) -> list[np.ndarray]:
    """Each probe's (rows, copies, ...) answers. `rows` are the table's rows that stand `at` among the swept ones."""
    room = _room(table)
    by_probe = []
    for group in _groups(probes, room // len(rows)):
        ends = list(itertools.accumulate(probes[i].copies for i in group))
        places = {i: slice(end - probes[i].copies, end) for i, end in zip(group, ends, strict=True)}
        swaps = [Swap(column, places[i], donors) for i in group for column, donors in probes[i].donors(at).items()]
        parts = []
        for copies, part in _within(room, ends[-1], swaps):
            flat = _ask(adapter, table.mix(rows, copies, part), kind)
            parts.append(flat.reshape(len(rows), copies, *flat.shape[1:]))
        whole = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
        by_probe += [whole[:, places[i]] for i in group]
    return by_probe


def _ask(adapter: Adapter, batch: Any, kind: str) -> np.ndarray:
    """The model's "outputs", "values", "scores", "probabilities" or "labels"."""
    if kind == "scores":
        return answers.by_class(adapter.predict(batch), "scores")
    return adapter.predict(batch) if kind == "values" else getattr(adapter, kind)(batch)


def _room(table: Table) -> int:
    """How many rows a batch holds."""
    return max(1, min(_MAX_ROWS, _MAX_CELLS // table.row_size))


def _work(
    adapter: Adapter, task: tuple[list[int], range], table: Table, probes: Sequence[Probe], rows: np.ndarray, kind: str
) -> dict[int, Any]:
    group, starts = task
    totals: dict[int, Any] = {}
    for start in starts:
        at = slice(start, min(start + starts.step, starts.stop))
        by_probe = answers_to(adapter, table, [probes[i] for i in group], at, rows[at], kind)
        add_summaries(totals, {i: probes[i].summarise(at, part) for i, part in zip(group, by_probe, strict=True)})
    return totals


def _within(room: int, copies: int, swaps: list[Swap]) -> Iterator[tuple[int, list[Swap]]]:
    """Split the copies of a row, where one probe alone needs more of them than a batch holds."""
    if copies <= room:
        yield copies, swaps
        return
    for start in range(0, copies, room):
        part = [Swap(column, slice(None), donors[:, start : start + room]) for column, _, donors in swaps]
        yield min(room, copies - start), part
