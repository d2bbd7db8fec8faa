"""How samples reach the model."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import attrs
import numpy as np

from pellucid import Adapter
from pellucid.toolkit import random_model_error
from pellucid_anchors.neighbourhoods.base import Neighbourhood
from pellucid_anchors.search.outcomes import Outcomes, are_too_many

_FIRST_TIMED_BATCH = 8  # Under a deadline, batches start small and double while they are quick.
_QUICK_SHARE = 1 / 8  # Of the time that is left.
_REPEATS = 32  # Known samples that are sent again with each question, at most.
_REPEATED_SHARE = 1 / 4  # Of the question.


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
class ModelQueries:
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
        keys = [[(row, plan.tobytes()) for plan in row_plans] for row, row_plans in zip(rows, plans, strict=True)]
        chosen = [self._to_send(row_keys) for row_keys in keys]
        answered = self._hits(rows, [row_plans[places] for row_plans, places in zip(plans, chosen, strict=True)])
        all_hits: list[np.ndarray | None] = []
        for row_keys, places, hits in zip(keys, chosen, answered, strict=True):
            if hits is None:
                all_hits.append(None)
                continue
            for place, hit in zip(places, hits.tolist(), strict=True):
                self._remember(row_keys[place], hit)
            all_hits.append(np.array([self.memory[key] for key in row_keys]))
        if are_too_many(np.array(self.repeated)):
            raise random_model_error()
        return all_hits

    def _remember(self, key: tuple[int, bytes], hit: bool) -> None:
        if key in self.memory:
            self.repeated.append(self.memory[key] != hit)
        self.memory[key] = hit

    def _to_send(self, keys: list[tuple[int, bytes]]) -> list[int]:
        """The new samples, and some repeats: remembered answers count only if the model is repeatable."""
        new = set({key: place for place, key in enumerate(keys) if key not in self.memory}.values())
        repeats = [place for place in range(len(keys)) if place not in new]
        return sorted(new) + repeats[: min(_REPEATS, int(_REPEATED_SHARE * len(keys)))]

    def _hits(self, rows: list[int], plans: list[np.ndarray]) -> list[np.ndarray | None]:
        """For each row, which of its samples keep its prediction; None if time ran out before they were all sent."""
        sizes = [len(row_plans) for row_plans in plans]
        answers = self._answers(np.repeat(rows, sizes), _joined(plans))
        hits: list[np.ndarray | None] = []
        for row, size, end in zip(rows, sizes, np.cumsum(sizes), strict=True):
            if end > len(answers):
                hits.append(None)
            else:
                hits.append(self.kept(answers[end - size : end], row) if size else np.empty(0, bool))
        return hits

    def _answers(self, owners: np.ndarray, plans: np.ndarray) -> np.ndarray:
        """The model's answers to as many of the samples as there is time for."""
        parts = []
        done = 0
        while done < len(plans) and (started := time.time()) < self.deadline:
            size = self.adapter.rows_per_call(self.batch.row_size)
            if self.deadline < math.inf:
                size = min(size, self.timed_size)
            part = slice(done, done + size)
            answers = self.outcomes.answers(self.adapter, self.batch.build(owners[part], plans[part]))
            parts.append(answers)
            done += len(answers)
            was_quick = time.time() - started < _QUICK_SHARE * (self.deadline - started)
            if len(answers) == self.timed_size and was_quick:
                self.timed_size *= 2
        return np.concatenate(parts) if parts else np.empty(0)


def _joined(plans: list[np.ndarray]) -> np.ndarray:
    """A plan's seed is at its end, so that of a shorter text or of fewer segments is padded at the front."""
    width = max(part.shape[1] for part in plans)
    return np.concatenate(
        [part if part.shape[1] == width else np.pad(part, ((0, 0), (width - part.shape[1], 0))) for part in plans]
    )
