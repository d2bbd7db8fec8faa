"""A tree form, prepared for the compiled loops, and which of them computes what for one chunk of rows."""

import functools
import math
from collections.abc import Callable
from typing import Self

import attrs
import numpy as np

from pellucid.adapters import Trees
from pellucid.data import batches
from pellucid_shap.trees.calls import FEW_ROWS, Layout, Rows, aligned_zeros
from pellucid_shap.trees.compiled.grouping import KEY_BITS
from pellucid_shap.trees.compiled.patterns import MAX_SLOTS
from pellucid_shap.trees.compiled.rescaled import LANES
from pellucid_shap.trees.fragments import Fragments

_MIN_PAIRS = 10  # Counting patterns beats walking with this many pairs for each row and background row.
_GROUPED_ROWS = 1024  # With fewer rows, too few are alike to pay for grouping them.
_MAX_GROUPED_PLAYERS = 12  # On a path. More leave a fragment too few questions of its own.
_FEW_LEAVES = 128  # A walk visits few of a larger tree's leaves, and so beats a visit to each.
_CACHED_CREDITS = 2**15  # All trees add to so many before the next rows have their turn.
_PATTERN_BACKGROUND = 2**14  # Background rows at once, so that their patterns stay in the cache.


@attrs.frozen(eq=False)
class Ensemble:
    """Credits are (rows, outputs, players, 1): a value. With pairs, half of an interaction follows for each player."""

    layout: Layout
    players: np.ndarray  # Those that any tree splits on.
    expected: np.ndarray  # The raw output, averaged by cover.
    constant: np.ndarray  # The raw output without the trees that split.
    player_of_split: np.ndarray

    @classmethod
    def of(cls, trees: Trees, column_players: np.ndarray) -> Self:
        """`column_players` has the player of each column that the trees see."""
        players, split_players = np.unique(column_players[trees.splits.column], return_inverse=True)
        is_inner = trees.left >= 0
        numbers = np.where(is_inner, is_inner.cumsum() - 1, ~np.arange(len(is_inner)))
        inner = np.flatnonzero(is_inner)
        left = trees.left[inner]
        right = trees.right[inner]
        cover = trees.cover[left] + trees.cover[right]
        has_splits = is_inner[trees.roots]
        layout = Layout.of(
            roots=numbers[trees.roots[has_splits]],
            children=np.column_stack([numbers[left], numbers[right]]),
            split=trees.split[inner],
            player=split_players[trees.split[inner]],
            left_share=np.divide(trees.cover[left], cover, out=np.full(len(inner), 0.5), where=cover > 0),
            values=trees.values,
            outputs=trees.outputs[has_splits],
        )
        outputs = trees.outputs[:, None] + np.arange(trees.values.shape[1])
        constant = trees.base.copy()
        np.add.at(constant, outputs[~has_splits], trees.values[trees.roots[~has_splits]])
        expected = constant.copy()
        np.add.at(expected, outputs[has_splits], layout.means())
        return cls(layout, players, expected, constant, split_players)

    def raw_outputs(self, decisions: np.ndarray) -> np.ndarray:
        """(rows in whole words, outputs)"""
        blocks = np.arange(decisions.shape[1])
        if not len(self.players):
            return np.tile(self.constant, (64 * len(blocks), 1))
        none_taken = np.zeros((len(self.players), len(blocks)), np.uint64)
        sums = self.layout.mixed(decisions, decisions, none_taken, blocks, len(self.constant))
        return self.constant + sums.reshape(-1, len(self.constant))

    def mixer(self, decisions: np.ndarray, row: int, others: np.ndarray) -> "Mixer | None":
        """For one of the rows with these decisions, and the background rows with the `others`. None without splits."""
        if not len(self.players):
            return None
        goes_left = decisions[:, row // 64] >> np.uint64(row % 64) & np.uint64(1)
        return Mixer(self, others, others ^ -goes_left[:, None])

    @functools.cached_property
    def splits_by_player(self) -> tuple[np.ndarray, np.ndarray]:
        """The splits in the order of their players, and where each player's start."""
        order = np.argsort(self.player_of_split, kind="stable")
        return order, np.searchsorted(self.player_of_split[order], np.arange(len(self.players)))

    @functools.cached_property
    def _is_grouped(self) -> np.ndarray:
        """For each tree, whether many rows are solved by its fragments."""
        return self.layout.distinct <= _MAX_GROUPED_PLAYERS

    @functools.cached_property
    def _fragments(self) -> Fragments:
        return Fragments.of(self.layout, self._is_grouped, KEY_BITS)

    def path_dependent(self, decisions: np.ndarray, rows: int, pairs: bool) -> np.ndarray:
        credit = self._no_credit(decisions, rows, pairs)
        rest = self._add_by_groups(Layout.path_dependent, decisions, rows, rows, credit)
        step = 64 * math.ceil(_CACHED_CREDITS / 64 / max(1, credit[..., 0].size))
        for part in batches.slices(rows if rest.any() else 0, step):
            self.layout.path_dependent(self.layout.same_rows(decisions, part), np.flatnonzero(rest), credit)
        return np.moveaxis(credit[..., :rows], 3, 0)

    def interventional(
        self, decisions: np.ndarray, rows: int, background: np.ndarray, weights: np.ndarray, pairs: bool
    ) -> np.ndarray:
        """Of the raw outputs."""
        size = len(weights)
        if rows * size < _MIN_PAIRS * (rows + size):
            return self._walk(decisions, 0, rows, background, weights[None, None, None], pairs)

        def solve(fragments: Layout, groups: Rows, some: np.ndarray, by_group: np.ndarray) -> None:
            others = self._fragments.groups(some, background, size)
            fragments.by_patterns(groups, others.rows, others.weights(weights), some, by_group)

        credit = self._no_credit(decisions, rows, pairs)
        rest = self._add_by_groups(solve, decisions, rows, rows + size, credit)
        is_counted = self.layout.distinct <= MAX_SLOTS
        if len(trees := np.flatnonzero(rest & is_counted)):
            all_rows = self.layout.same_rows(decisions, slice(0, rows))
            for part in batches.slices(size, _PATTERN_BACKGROUND):
                self.layout.by_patterns(all_rows, self.layout.same_rows(background, part), weights, trees, credit)
        credit = np.moveaxis(credit[..., :rows], 3, 0)
        if not is_counted.all():
            credit += self._walk(decisions, 0, rows, background, weights[None, None, None], pairs, ~is_counted)
        return credit

    def rescaled(
        self, decisions: np.ndarray, first: int, rows: int, background: np.ndarray, weights: np.ndarray, pairs: bool
    ) -> np.ndarray:
        """For `rows` rows from `first` on, with weights of (rows, raw outputs, results, background)."""
        layout = self.layout
        fits_lanes = rows >= LANES and first % LANES == 0 and not pairs and layout.values.shape[1] == 1
        is_small = fits_lanes & (layout.sizes < _FEW_LEAVES) & (layout.distinct <= MAX_SLOTS)
        credit = self._walk(decisions, first, rows, background, weights, pairs, ~is_small)
        if not is_small.any():
            return credit
        # The rows come once for each result, so that a leaf sorts its background only once.
        results = weights.shape[2]
        padded = np.pad(weights, [(0, -rows % LANES), (0, 0), (0, 0), (0, 0)])
        own_blocks = slice(first // LANES, (first + len(padded)) // LANES)
        blocks = np.ascontiguousarray(np.tile(decisions.view(f"<u{LANES // 8}")[:, own_blocks], results))
        by_player = np.zeros((len(self.players), results * len(padded)))
        for output in np.unique(layout.outputs[is_small]):
            by_block = padded[:, output].reshape(-1, LANES, *padded.shape[2:]).transpose(2, 0, 3, 1)
            by_block = np.ascontiguousarray(by_block).reshape(-1, padded.shape[3], LANES)
            trees = np.flatnonzero(is_small & (layout.outputs == output))
            layout.by_leaves(blocks, background, by_block, trees, by_player)
        credit[..., 0] += by_player.reshape(len(self.players), results, -1).T[:rows]
        return credit

    def _walk(
        self,
        decisions: np.ndarray,
        first: int,
        rows: int,
        background: np.ndarray,
        weights: np.ndarray,
        pairs: bool,
        chosen: np.ndarray | None = None,
    ) -> np.ndarray:
        """For `rows` rows from `first` on, with weights as `by_walking` takes them."""
        results = len(self.expected) if weights.shape[1:3] == (1, 1) else weights.shape[2]
        credit = np.zeros((rows, results, len(self.players), 1 + pairs * len(self.players)))
        trees = np.arange(len(self.layout.outputs)) if chosen is None else np.flatnonzero(chosen)
        if len(trees):
            self.layout.by_walking(decisions, first, background, weights, trees, credit)
        return credit

    def _no_credit(self, decisions: np.ndarray, rows: int, pairs: bool) -> np.ndarray:
        """Zeros of (outputs, players, entries, rows), with room for whole vectors of rows."""
        odd_words = decisions.shape[1] | 1  # Otherwise all players could compete for one set of the cache.
        padded = FEW_ROWS if rows <= FEW_ROWS else 64 * odd_words
        return aligned_zeros((len(self.expected), len(self.players), 1 + pairs * len(self.players), padded))

    def _add_by_groups(
        self, solve: Callable[..., None], decisions: np.ndarray, rows: int, all_rows: int, credit: np.ndarray
    ) -> np.ndarray:
        """Solve the trees that pay for it by groups, and mark the others. `all_rows` counts the background too."""
        if all_rows < _GROUPED_ROWS or credit.shape[2] > 1 or not self._is_grouped.any():
            return np.ones_like(self._is_grouped)
        if all_rows < 2 * 2 ** self.layout.distinct[self._is_grouped].mean():  # Each path alone tells most rows apart.
            return np.ones_like(self._is_grouped)
        self._fragments.add_credit(solve, decisions, rows, credit)
        return ~self._is_grouped


@attrs.frozen(eq=False)
class Mixer:
    """An ensemble between one row and a background row in each lane."""

    ensemble: Ensemble
    others: np.ndarray  # (splits, words): the background rows' decisions
    flips: np.ndarray  # Those that the row makes otherwise.

    @property
    def players(self) -> np.ndarray:
        return self.ensemble.players

    def differs(self) -> np.ndarray:
        """(lanes, players): whether any of the player's splits parts the two rows."""
        order, starts = self.ensemble.splits_by_player
        words = np.bitwise_or.reduceat(self.flips[order], starts)
        return np.unpackbits(words.view(np.uint8), axis=1, bitorder="little").T.astype(bool)

    def sums(self, members: np.ndarray, blocks: np.ndarray) -> np.ndarray:
        """(2, lines, 64, outputs): of the leaves, for the (players, lines) members and for their complements."""
        taken = np.stack([members, ~members], axis=2).reshape(len(members), -1)
        sums = self.ensemble.layout.mixed(self.others, self.flips, taken, blocks.repeat(2), len(self.ensemble.constant))
        return sums.reshape(len(blocks), 2, *sums.shape[1:]).swapaxes(0, 1)
