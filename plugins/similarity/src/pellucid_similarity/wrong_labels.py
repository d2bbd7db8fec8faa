"""How doubtful each training label is, by the model's own answer and by the labels of like examples."""

from typing import NamedTuple

import numpy as np

from pellucid.data import batches
from pellucid.toolkit import evenly_spaced_rows

_NEIGHBOURS = 20
_PRIOR_VOTES = 1  # Shared among all classes, so that no label is impossible.
_MAX_VOTERS = 20_000  # Spread over a larger set, so that the time grows only with its size.
_DISTANCES_AT_ONCE = 2**23


class Doubts(NamedTuple):
    scores: np.ndarray  # How much likelier the best other class is than the label, in log-odds.
    losses: np.ndarray
    suggestions: np.ndarray  # The position of that class.


def doubts(logits: np.ndarray, labels: np.ndarray) -> Doubts:
    rows = np.arange(len(labels))
    by_model = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
    support = by_model + np.log(_votes(logits, labels))
    for_label = support[rows, labels]
    support[rows, labels] = -np.inf
    return Doubts(support.max(axis=1) - for_label, -by_model[rows, labels], support.argmax(axis=1))


def _votes(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(examples, classes): how many of each one's neighbours have each label. Neighbours get like logits."""
    points = (logits - logits.mean(axis=1, keepdims=True)).astype(np.float32)
    voters = evenly_spaced_rows(len(points), _MAX_VOTERS)
    count = min(_NEIGHBOURS, len(voters) - 1)
    votes = np.full(logits.shape, _PRIOR_VOTES / logits.shape[1])
    for part in batches.slices(len(points), max(1, _DISTANCES_AT_ONCE // len(voters))):
        rows = np.arange(part.start, part.stop)[:, None]
        distances = np.square(points[voters]).sum(axis=1) - 2 * points[part] @ points[voters].T
        distances[rows == voters] = np.inf
        nearest = np.argpartition(distances, count, axis=1)[:, :count]
        np.add.at(votes, (rows, labels[voters[nearest]]), 1)
    return votes
