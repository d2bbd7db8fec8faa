"""Rows that take a coalition's players from an explained row, and the other players from a background row.

Each *lane* has one background row, and 64 lanes make a *block*. A *line* gives each lane of one block a coalition.
A term's raw outputs are wanted for each coalition and for its complement, so they are (2, lines, 64, outputs).
"""

import functools
import math
from typing import Protocol, Self

import attrs
import numpy as np

from pellucid_shap.sampling.of_coalitions import coalitions

LANES = 64
_MIN_LANES = 512  # In all blocks together, so that few are wasted in the last.


class Lines(Protocol):
    @property
    def blocks(self) -> np.ndarray:
        """Each line's, in rising order."""

    def members(self, players: np.ndarray) -> np.ndarray:
        """(these players, lines): a word with a bit for each lane in whose coalition the player is."""

    def sums(self, players: np.ndarray, changes: np.ndarray) -> np.ndarray:
        """(lines, 64, outputs): the sums over the members of (lanes, these players, outputs) changes."""


def in_whole_blocks(lanes: np.ndarray) -> np.ndarray:
    """Copies of the last lane fill its block."""
    return lanes.take(np.arange(LANES * math.ceil(len(lanes) / LANES)), axis=0, mode="clip")


def by_block(of_lanes: np.ndarray) -> np.ndarray:
    return of_lanes.reshape(-1, LANES, *of_lanes.shape[1:])


def _as_words(flags: np.ndarray) -> np.ndarray:
    return np.packbits(flags, axis=-1, bitorder="little").view("<u8")[..., 0]


@attrs.frozen(eq=False)
class Prefixes:
    """The first player of each lane's order, the first two, and so on. A player of rank -1 changes nothing."""

    ranks: np.ndarray  # (lanes, players)
    blocks: np.ndarray
    sizes: np.ndarray  # Of each line's coalitions.

    @classmethod
    def of(cls, ranks: np.ndarray) -> Self:
        counts = ranks.reshape(len(ranks) // LANES, -1).max(axis=1).clip(min=1)
        blocks = np.arange(len(counts)).repeat(counts)
        sizes = 1 + np.arange(len(blocks)) - (counts.cumsum() - counts)[blocks]
        return cls(ranks, blocks, sizes)

    def members(self, players: np.ndarray) -> np.ndarray:
        ranks = self.ranks.T[players].astype(np.min_scalar_type(-self.ranks.shape[1]))
        return _as_words(
            ranks.reshape(len(players), -1, LANES)[:, self.blocks] < self.sizes[:, None].astype(ranks.dtype)
        )

    def sums(self, players: np.ndarray, changes: np.ndarray) -> np.ndarray:
        steps = np.zeros((len(changes), self.sizes.max() + 2, changes.shape[2]))
        steps[np.arange(len(changes))[:, None], self.ranks[:, players] + 1] = changes
        return by_block(steps.cumsum(axis=1))[self.blocks, :, self.sizes]

    def contributions(self, gaps: np.ndarray, whole_gaps: np.ndarray) -> np.ndarray:
        """(lanes, players, outputs): the mean of each player's steps along the order and along its reverse.

        A gap is half of a coalition's value less its complement's. `gaps` are (lines, 64, outputs), and `whole_gaps`
        (lanes, outputs) are those of all players.
        """
        by_size = np.repeat(whole_gaps[:, None], self.sizes.max() + 3, axis=1)
        by_size[:, 0] *= -1
        by_block(by_size)[self.blocks, :, self.sizes] = gaps
        return np.diff(by_size, axis=1)[np.arange(len(by_size))[:, None], self.ranks]


@attrs.frozen(eq=False)
class AllPairs:
    """One coalition of every pair, with every background row. A small background comes in several copies."""

    flags: np.ndarray  # (coalitions of a copy, copies, players)
    shares: np.ndarray  # (players, coalitions of a copy, copies): each one's weight in the Shapley values
    weights: np.ndarray  # Of the background.

    @classmethod
    def of(cls, players: int, weights: np.ndarray) -> Self:
        flags, shares = coalitions.all_pairs_of(players)
        copies = min(len(flags), 2 ** max(0, math.ceil(math.log2(_MIN_LANES / len(weights)))))
        return cls(flags.reshape(-1, copies, players), shares.reshape(players, -1, copies), weights)

    @property
    def donors(self) -> np.ndarray:
        return self._lanes % len(self.weights)

    @functools.cached_property
    def blocks(self) -> np.ndarray:
        return np.arange(len(self._lanes) // LANES).repeat(len(self.flags))

    def members(self, players: np.ndarray) -> np.ndarray:
        return _as_words(self._flags_by_line[players])

    def sums(self, players: np.ndarray, changes: np.ndarray) -> np.ndarray:
        flags = self._flags_by_line[players].reshape(len(players), -1, len(self.flags), LANES)
        return np.einsum("pbcl,blpk->bclk", flags, by_block(changes)).reshape(len(self.blocks), LANES, -1)

    def values(self, gaps: np.ndarray) -> np.ndarray:
        """(players, outputs), from gaps as `Prefixes.contributions` takes them."""
        count, copies, _ = self.flags.shape
        by_lane = gaps.reshape(-1, count, *gaps.shape[1:]).swapaxes(0, 1).reshape(count, len(self._lanes), -1)
        by_donor = by_lane[:, : copies * len(self.weights)].reshape(count, copies, len(self.weights), -1)
        return np.tensordot(self.shares, self.weights @ by_donor, 2)

    @functools.cached_property
    def _lanes(self) -> np.ndarray:
        return in_whole_blocks(np.arange(self.flags.shape[1] * len(self.weights)))

    @functools.cached_property
    def _flags_by_line(self) -> np.ndarray:
        """(players, lines, 64)"""
        by_lane = self.flags[:, by_block(self._lanes // len(self.weights))]
        return np.ascontiguousarray(by_lane.transpose(3, 1, 0, 2)).reshape(-1, len(self.blocks), LANES)
