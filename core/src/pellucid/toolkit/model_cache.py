"""What an explainer has computed from its model, kept only for as long as the model stays the same."""

import threading
from typing import Any

import numpy as np

from pellucid.adapters.base import Adapter
from pellucid.adapters.snapshots import Snapshot
from pellucid.toolkit.differences import first_difference

_PROBE_ROWS = 256  # Few enough to cost little beside an explanation.
_ROUNDING = 1e-5  # Threads may add up the same numbers in another order.
_LOCK = threading.Lock()


class ModelCache(dict[Any, Any]):
    """A dict that is emptied once the model has changed. Call `follow` before using its entries or making new ones."""

    snapshot: Snapshot | None = None
    answers: np.ndarray | None = None

    def follow(self, adapter: Adapter, probe_rows: Any = None) -> None:
        """Look at the model's state, and at its answers for some rows that are the same in every call.

        The answers give away a change that no snapshot reaches, such as that of a model behind a web service.
        """
        snapshot = adapter.snapshot()
        adapter.check_current(snapshot)
        answers = None if probe_rows is None else adapter.predict(probe_rows)
        with _LOCK:  # Or a second thread would throw away what the first has just computed again.
            if snapshot != self.snapshot or first_difference(answers, self.answers, _ROUNDING):
                self.clear()
                self.snapshot = snapshot
                self.answers = answers


def evenly_spaced_rows(count: int, most: int = _PROBE_ROWS) -> np.ndarray:
    """Some of `count` rows, spread evenly."""
    return np.linspace(0, count - 1, min(count, most)).astype(int)
