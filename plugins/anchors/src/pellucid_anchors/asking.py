"""How samples reach the model."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import attrs
import numpy as np

from pellucid import Adapter
from pellucid_anchors.neighbourhood import Neighbourhood
from pellucid_anchors.outcomes import Outcomes, refuse_unsteady

_FIRST_TIMED_BATCH = 8
_REPEATS = 32


class Batch(Protocol):
    """Some rows, and the inputs around them."""

    count: int
    row_size: int
    repeats: bool  # Whether equal plans are common enough to be worth remembering.

    def neighbourhoods(self, kept: Callable[[np.ndarray, int], np.ndarray]) -> Sequence[Neighbourhood]:
        """One for each row. `kept(answers, row)` says which answers keep that row's prediction."""

    def fingerprint(self, row: int) -> np.ndarray:
        """Numbers that stand for the row's content."""

    def originals(self, rows: np.ndarray) -> Any:
        """These rows as the model takes them."""

    def build(self, rows: np.ndarray, plans: np.ndarray) -> Any:
        """The samples of these plans, each for its row, as the model takes them."""


@attrs.define
class Asker:
    """Puts the samples of all searches to the model, in batches of bounded size, until the deadline."""

    adapter: Adapter
    batch: Batch
    outcomes: Outcomes
    kept: Callable[[np.ndarray, int], np.ndarray]
    deadline: float
    timed_size: int = _FIRST_TIMED_BATCH
    memory: dict[tuple[int, bytes], bool] = attrs.Factory(dict)
    repeated: list[bool] = attrs.Factory(list)  # For each sample that was sent again, whether its outcome changed.

    def ask(self, rows: list[int], plans: list[np.ndarray]) -> list[np.ndarray | None]:
        if not self.batch.repeats:
            return self._hits(rows, plans)
        keys = [[(row, plan.tobytes()) for plan in own] for row, own in zip(rows, plans, strict=True)]
        chosen = [self._to_send(own) for own in keys]
        answered = self._hits(rows, [own[places] for own, places in zip(plans, chosen, strict=True)])
        for own, places, hits in zip(keys, chosen, answered, strict=True):
            for place, hit in zip(places, () if hits is None else hits.tolist(), strict=False):
                if own[place] in self.memory:
                    self.repeated.append(self.memory[own[place]] != hit)
                self.memory[own[place]] = hit
        refuse_unsteady(np.array(self.repeated))
        pairs = zip(keys, answered, strict=True)
        return [None if hits is None else np.array([self.memory[key] for key in own]) for own, hits in pairs]

    def _to_send(self, keys: list[tuple[int, bytes]]) -> list[int]:
        """The new samples, and some repeats: remembered answers count only if the model is steady."""
        new = set({key: place for place, key in enumerate(keys) if key not in self.memory}.values())
        repeats = [place for place in range(len(keys)) if place not in new]
        return sorted(new) + repeats[:_REPEATS]

    def _hits(self, rows: list[int], plans: list[np.ndarray]) -> list[np.ndarray | None]:
        sizes, width = [len(own) for own in plans], max(own.shape[1] for own in plans)
        # A plan's seed is at its end, so that of a shorter text or of fewer segments is padded at the front.
        padded = [own if own.shape[1] == width else np.pad(own, ((0, 0), (width - own.shape[1], 0))) for own in plans]
        owners, joined, parts, done = np.repeat(rows, sizes), np.concatenate(padded), [], 0
        while done < len(joined) and (start := time.time()) < self.deadline:
            size = self.adapter.rows_per_call(self.batch.row_size)
            part = slice(done, done + (size if self.deadline == math.inf else min(size, self.timed_size)))
            parts.append(self.outcomes.answers(self.adapter, self.batch.build(owners[part], joined[part])))
            done += len(parts[-1])
            if len(parts[-1]) == self.timed_size and time.time() - start < (self.deadline - start) / 8:
                self.timed_size *= 2
        answers = np.concatenate(parts) if parts else np.empty(0)
        return [
            None if end > done else self.kept(answers[end - size : end], row) if size else np.empty(0, bool)
            for row, size, end in zip(rows, sizes, np.cumsum(sizes), strict=True)
        ]
