"""Says at once when a call will take long, from the time of a small part of it."""

import sys
import time
from collections.abc import Callable

import numpy as np

from pellucid import Run
from pellucid.data import Table, batches
from pellucid_shap.games.of_rows import MAX_CELLS

_LONG_SECONDS = 10.0
_TELLING_SECONDS = 0.1  # A shorter trial is mostly the fixed cost of a call, so a larger one follows.
_GROWTH = 8
_FEW_PREDICTIONS = 1024
_FIRST_PREDICTIONS = 64
_MAX_TRIAL_SHARE = 1 / 16  # Of the whole work.


def announce(run: Run, trial: Callable[[int], object], total: int, first: int, advice: str) -> None:
    """`trial(count)` does so many of the `total` units of work. It is tried with `first` units, and then with more."""
    if run.options["progress"] is False:
        return
    count = first
    while count <= _MAX_TRIAL_SHARE * total or count == first:
        started = time.perf_counter()
        trial(count)
        seconds = time.perf_counter() - started
        estimate = seconds * total / count / run.workers
        if estimate < _LONG_SECONDS:
            return
        if seconds > _TELLING_SECONDS:
            break
        count *= _GROWTH
    print(f"{run.method} will take about {_in_words(estimate)}. {advice}", file=sys.stderr, flush=True)


def announce_predictions(run: Run, table: Table, total: int, advice: str, *, crosses: bool = False) -> None:
    """For a call that asks the model about `total` rows like these.

    `crosses` says that it makes them with `Table.cross`, which on a wide table takes longer than many a model.
    """
    if total < _FEW_PREDICTIONS:
        return
    uncounted = run.adapter.metered()
    rows_at_once = max(1, MAX_CELLS // (len(table.names) if crosses else table.row_size))
    masks = np.random.default_rng(0).integers(2, size=(_FIRST_PREDICTIONS, len(table.names)), dtype=bool)

    def predict(count: int) -> None:
        for part in batches.slices(count, rows_at_once):
            numbers = np.arange(part.start, part.stop)
            rows = numbers % table.rows
            uncounted.outputs(table.cross(rows, rows, masks[numbers % len(masks)]) if crosses else table.mix(rows, 1))

    announce(run, predict, total, _FIRST_PREDICTIONS, f"It needs some {total:,} predictions. {advice}")


def _in_words(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 6000 else f"{seconds / 3600:.1f} hours"
