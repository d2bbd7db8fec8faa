"""How much a permutation importance owes to which rows happen to be in the data.

A row counts twice: as one whose value is replaced, and as the donor of a value. The rows are dealt into groups, and the
metric is taken on each group in both roles. The scatter of the groups gives the error, for a metric of any kind.
"""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Self

import attrs
import numpy as np

from pellucid import PellucidError
from pellucid.toolkit import quietly
from pellucid_global.metrics.scoring import BoundMetric, Truth

# Each group costs two calls of every metric for every feature, so they are few.
_MAX_GROUPS = 10
_MIN_GROUP_ROWS = 5
_MAX_COPIES = 10  # Of the shuffles. More would cost time, and add little to the estimate of the error.

Answers = Mapping[str, np.ndarray]  # By the kind of answer that a metric takes.


def group_count(rows: int) -> int:
    return min(_MAX_GROUPS, rows // _MIN_GROUP_ROWS)


@attrs.frozen(eq=False)
class RowNoise:
    """`cells` has, for each group in each role, the rows and the copies of the shuffled answers that belong to it."""

    metrics: Sequence[BoundMetric]
    truths: list[Truth]
    cells: list[tuple[np.ndarray, np.ndarray]]
    baselines: np.ndarray  # (roles, groups, metrics), on the unchanged rows

    @classmethod
    def of(
        cls, metrics: Sequence[BoundMetric], truth: Truth, unchanged: Answers, donors: np.ndarray, seed: int
    ) -> Self:
        """For shuffles that give each row the values of its (rows, copies) `donors`."""
        count = group_count(len(donors))
        groups = np.random.default_rng(seed).permutation(len(donors)) % max(1, count)
        copies = np.unique(np.linspace(0, donors.shape[1] - 1, _MAX_COPIES).astype(int))
        roles = np.broadcast_to(groups[:, None], (len(donors), len(copies))), groups[donors[:, copies]]
        places = [np.nonzero(role == group) for role in roles for group in range(count)]
        cells = [(rows, copies[columns]) for rows, columns in places]
        truths = [truth.take(rows) for rows, _ in cells]
        answers = [{kind: array[rows] for kind, array in unchanged.items()} for rows, _ in cells]
        return cls(metrics, truths, cells, _scores(metrics, truths, answers))

    def stderr(self, shuffled: Answers, ratio: np.ndarray, scale: np.ndarray) -> np.ndarray:
        """(metrics,): that of `(score - ratio * baseline) / scale`, which a difference and a ratio both come to."""
        if self.baselines.shape[1] < 2:
            return np.full(len(self.metrics), np.nan)
        answers = [{kind: array[cell] for kind, array in shuffled.items()} for cell in self.cells]
        as_recipient, as_donor = _scores(self.metrics, self.truths, answers)
        # A donor does not move the baseline, but its group's recipients would add noise if theirs were not taken off.
        by_group = as_recipient - ratio * self.baselines[0] + as_donor - ratio * self.baselines[1]
        return by_group.std(axis=0, ddof=1) / np.sqrt(len(by_group)) / np.abs(scale)


def _scores(metrics: Sequence[BoundMetric], truths: Sequence[Truth], answers: Sequence[Answers]) -> np.ndarray:
    """(roles, groups, metrics). NaN where a group is too small for a metric, such as a ROC curve with one class."""
    scores = np.full((len(truths), len(metrics)), np.nan)
    with quietly():
        for cell, number in np.ndindex(scores.shape):
            with contextlib.suppress(PellucidError):
                scores[cell, number] = truths[cell].score(metrics[number], answers[cell][metrics[number].takes])
    return scores.reshape(2, len(truths) // 2, len(metrics))
