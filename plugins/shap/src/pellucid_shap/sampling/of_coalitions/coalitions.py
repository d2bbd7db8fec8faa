"""Which coalitions to ask the model about.

Each is drawn with its complement, which cancels all interactions of even order, and never twice. Every size gets
the same share until it runs out, as leverage scores do (Musco and Witter, 2025). Only the very smallest get more.
"""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

_SMALL_SHARE = 0.02  # Of the players. In coalitions that are smaller still, each may matter far more than elsewhere.
_LISTED = 50_000  # Up to this many coalitions of a size are listed and shuffled; more are drawn and sifted.
SPARE_PAIRS = 16  # Beyond one for each player, so that the errors can be estimated.


class Design(NamedTuple):
    """The smaller coalition of each pair, the empty one first. A larger design holds a smaller one's pairs."""

    members: np.ndarray  # (pairs, players)
    counts: tuple[int, ...]  # Of each size.
    unseen: np.ndarray  # (pairs,): the share of all pairs of that size that are not in the design
    seed: int

    @property
    def sizes(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.counts)), self.counts)

    def places_of(self, smaller: "Design") -> np.ndarray:
        added = np.subtract(self.counts, smaller.counts)
        return np.arange(len(smaller.members)) + (added.cumsum() - added).repeat(smaller.counts)


def _available(players: int, size: int) -> int:
    return math.comb(players, size) // (2 if 2 * size == players else 1)


@functools.lru_cache(maxsize=32)
def design(players: int, pairs: int, seed: int) -> Design:
    sizes = range(players // 2 + 1)
    available = np.array([min(_available(players, size), 2**62) for size in sizes])
    # The k-th pair of a size comes in turn k, and at half the pace in the middle, whose complements are its own.
    # A small sample might never part two of a few players, so there the single players all come first.
    first_sizes = 2 if players <= SPARE_PAIRS else 1
    limits = np.minimum(available, pairs)
    turns = []
    for size, limit in enumerate(limits):
        pace = 2 if 2 * size == players else min(1, size / (_SMALL_SHARE * players))
        turns.append(np.arange(1, limit + 1) * (0 if size < first_sizes else pace))
    chosen = np.repeat(sizes, limits)[np.argsort(np.concatenate(turns), kind="stable")[:pairs]]
    counts = np.bincount(chosen, minlength=len(sizes))
    members = np.vstack([_drawn(players, size, int(count), seed) for size, count in enumerate(counts)])
    return Design(members, tuple(counts.tolist()), np.repeat(1 - counts / available, counts), seed)


def _drawn(players: int, size: int, count: int, seed: int) -> np.ndarray:
    """The first `count` of a random order of the pairs of this size."""
    rng = np.random.default_rng([seed, players, size])
    middle = 2 * size == players
    members = np.zeros((count, players), bool)
    if _available(players, size) <= _LISTED:
        listed = np.array(list(itertools.combinations(range(players - middle), size)), int)
        np.put_along_axis(members, rng.permutation(listed)[:count], True, axis=1)
        return members
    seen: dict[bytes, np.ndarray] = {}
    while len(seen) < count:
        for drawn in rng.permuted(np.tile(np.arange(players) < size, (64, 1)), axis=1):
            drawn = ~drawn if middle and drawn[-1] else drawn
            seen.setdefault(drawn.tobytes(), drawn)
    members[:] = np.reshape(list(seen.values())[:count], members.shape)
    return members


def all_pairs_of(players: int) -> tuple[np.ndarray, np.ndarray]:
    """The smaller-numbered coalition of every pair, and each one's weight in the exact Shapley value."""
    members = (np.arange(2 ** (players - 1))[:, None] >> np.arange(players) & 1).astype(bool)
    shares = np.array([1 / (players * math.comb(players - 1, size)) for size in range(players)])
    sizes = members.sum(axis=1, keepdims=True)
    return members, 2 * np.where(members, shares[sizes - 1], -shares[sizes]).T
