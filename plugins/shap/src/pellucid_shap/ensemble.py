"""A tree form, prepared for the compiled loops, and what they compute for one chunk of rows."""

import functools
import math
from collections.abc import Callable
from typing import Any, Self

import attrs
import numpy as np
from llvmlite import binding

from pellucid.adapters import Trees
from pellucid_shap.compiled import layout, rescaled
from pellucid_shap.compiled.grouping import MAX_SPLITS, group, share_out
from pellucid_shap.compiled.interventional import MAX_SLOTS, by_patterns, by_walking
from pellucid_shap.compiled.path_dependent import constants, path_dependent

_FEW_ROWS = 8  # Up to here, narrow vectors are faster.
# The inner loop holds five vectors of this many rows, and is slower once they overflow the registers by much.
_LANES = 64 if binding.get_host_cpu_features().get("avx512f") else 16
_MIN_PAIRS = 10  # Counting patterns beats walking with this many pairs for each row and background row.
_GROUPED_ROWS = 512  # With fewer rows, too few are alike to pay for grouping them.
_WORTHWHILE = 0.8  # A tree is solved by groups if they are at most this share of the rows.
_PAUSE = 8  # Trees that are not tried after one for which it was not worthwhile.
_FEW_LEAVES = 128  # A walk visits few of a larger tree's leaves, and so beats a visit to each.
_PATTERN_BACKGROUND = 2**14  # Background rows at once, so that their patterns stay in the cache.


@attrs.frozen(eq=False)
class Ensemble:
    """Credits are (rows, outputs, players, 1): a value. With pairs, half of an interaction follows for each player."""

    trees: Trees
    players: np.ndarray  # Those that any tree splits on.
    nodes: np.ndarray
    shares: np.ndarray
    starts: np.ndarray
    distinct: np.ndarray  # For each tree, the most players on a path.
    expected: np.ndarray  # The raw output, averaged by cover.

    @classmethod
    def of(cls, trees: Trees, column_players: np.ndarray) -> Self:
        """`column_players` has the player of each column that the trees see."""
        players, split_players = np.unique(column_players[trees.splits.column], return_inverse=True)
        player = np.append(split_players, 0).astype(np.int32)[trees.split]
        nodes, shares, starts, mass = layout.lay_out(
            trees.roots, trees.left, trees.right, trees.split, player, trees.cover
        )
        deepest = np.maximum.reduceat(np.append(nodes[:, layout.DISTINCT], 0), starts[:-1]) * (np.diff(starts) > 0)
        means = np.add.reduceat(trees.values * (mass * (trees.left < 0))[:, None], trees.roots)
        expected = trees.base.copy()
        np.add.at(expected, trees.outputs[:, None] + np.arange(means.shape[1]), means)
        return cls(trees, players, nodes, shares, starts, deepest.astype(np.int64), expected)

    @functools.cached_property
    def _model(self) -> tuple[Any, ...]:
        depths = int(self.nodes[:, layout.DEPTH].max(initial=0)) + 2
        return self.nodes, self.starts, self.trees.values, self.trees.outputs, depths

    @functools.cached_property
    def _quadrature(self) -> tuple[np.ndarray, ...]:
        """Each tree's number of points and where its constants start, the constants, and for each number its points."""
        points = (self.distinct + 1) // 2
        times, weights = np.zeros((2, points.max() + 1, points.max()))
        for count in np.unique(points[points > 0]):
            nodes, node_weights = np.polynomial.legendre.leggauss(count)
            times[count, :count] = (nodes + 1) / 2
            weights[count, :count] = node_weights / 2
        sizes = 2 * points * np.diff(self.starts)
        return points, sizes.cumsum() - sizes, constants(self.shares, self.starts, points, times, weights), times

    @functools.cached_property
    def _beta(self) -> np.ndarray:
        """a! b! / (a + b + 1)!"""
        counts = np.arange(self.distinct.max() + 1)
        logs = np.append(0, np.log(np.arange(1, 2 * len(counts))).cumsum())
        return np.exp(logs[counts, None] + logs[counts] - logs[counts[:, None] + counts + 1])

    def path_dependent(self, decisions: np.ndarray, rows: int, pairs: bool) -> np.ndarray:
        def solve(trees: np.ndarray, decisions: np.ndarray, rows: int, credit: np.ndarray, splits: Any = None) -> None:
            lanes = 8 if rows <= _FEW_ROWS else _LANES
            blocks = decisions.view(f"<u{lanes // 8}")
            block_count = math.ceil(rows / lanes)
            path_dependent(blocks, block_count, trees, *self._model, self.shares, self._quadrature, pairs, credit)

        width = 1 + len(self.players) if pairs else 1
        return self._grouped(solve, self.distinct > 0, decisions, rows, width)

    def interventional(
        self, decisions: np.ndarray, rows: int, background: np.ndarray, weights: np.ndarray, pairs: bool
    ) -> np.ndarray:
        """Of the raw outputs."""
        if pairs or rows * len(weights) < _MIN_PAIRS * (rows + len(weights)):
            return self.walk(decisions, 0, rows, background, weights[None, None, None], pairs)
        reduced = np.empty_like(background)

        def solve(trees: np.ndarray, decisions: np.ndarray, rows: int, credit: np.ndarray, splits: Any = None) -> None:
            others, other_weights = background, weights
            if splits is not None:
                groups, _ = group(background, splits, len(weights), reduced)
                others = reduced
                other_weights = np.bincount(groups, weights)
            for start in range(0, len(other_weights), _PATTERN_BACKGROUND):
                words = np.ascontiguousarray(others[:, start // 64 :]) if start else others
                part = words.view(np.int64), other_weights[start : start + _PATTERN_BACKGROUND]
                max_players = self.distinct[trees].max()
                by_patterns(decisions.view(np.int64), rows, *part, max_players, trees, *self._model, self._beta, credit)

        counted = self.distinct <= MAX_SLOTS
        credit = self._grouped(solve, counted & (self.distinct > 0), decisions, rows, 1)
        return credit + self.walk(decisions, 0, rows, background, weights[None, None, None], False, ~counted)

    def rescaled(
        self, decisions: np.ndarray, first: int, rows: int, background: np.ndarray, weights: np.ndarray, pairs: bool
    ) -> np.ndarray:
        """For `rows` rows from `first` on, with weights of (rows, raw outputs, results, background)."""
        lanes = rescaled.LANES
        fits_lanes = rows >= lanes and first % lanes == 0 and not pairs and self.trees.values.shape[1] == 1
        is_small = fits_lanes & (np.diff(self.starts) < _FEW_LEAVES) & (self.distinct <= MAX_SLOTS)
        credit = self.walk(decisions, first, rows, background, weights, pairs, ~is_small)
        if not is_small.any():
            return credit
        blocks = np.ascontiguousarray(decisions.view(np.uint16)[:, first // lanes :])
        for output, result in np.ndindex(weights.shape[1:3]):
            padded = np.pad(weights[:, output, result], [(0, -rows % lanes), (0, 0)])
            by_block = np.ascontiguousarray(padded.reshape(-1, lanes, padded.shape[1]).transpose(0, 2, 1))
            trees = np.flatnonzero(is_small & (self.trees.outputs == output))
            by_player = np.zeros((len(self.players), len(padded)))
            rescaled.by_leaves(blocks, background.view(np.int64), by_block, trees, *self._model, by_player)
            credit[:, result, :, 0] += by_player.T[:rows]
        return credit

    def walk(
        self,
        decisions: np.ndarray,
        first: int,
        rows: int,
        background: np.ndarray,
        weights: np.ndarray,
        pairs: bool,
        chosen: np.ndarray | bool = True,
    ) -> np.ndarray:
        """For `rows` rows from `first` on, with weights as `by_walking` takes them."""
        results = len(self.expected) if weights.shape[1:3] == (1, 1) else weights.shape[2]
        credit = np.zeros((rows, results, len(self.players), 1 + pairs * len(self.players)))
        if len(trees := np.flatnonzero(chosen & (self.distinct > 0))):
            arguments = decisions.view(np.int64), first, background.view(np.int64), np.ascontiguousarray(weights)
            by_walking(*arguments, trees, *self._model, self._beta, pairs, credit)
        return credit

    def _grouped(
        self, solve: Callable[..., None], chosen: np.ndarray, decisions: np.ndarray, rows: int, width: int
    ) -> np.ndarray:
        """`solve(trees, decisions, rows, credit)` for the chosen trees: the small ones each on its distinct rows."""
        padded = _FEW_ROWS if rows <= _FEW_ROWS else 64 * decisions.shape[1]
        credit = np.zeros((len(self.expected), len(self.players) * width, padded))
        rest = chosen.copy()
        if rows >= _GROUPED_ROWS and width == 1:
            by_group = np.zeros_like(credit)
            reduced = np.empty_like(decisions)
            pause = 0
            for tree in np.flatnonzero(chosen & (np.diff(self.starts) <= 2 * MAX_SPLITS)):
                pause -= 1
                if pause > 0:
                    continue
                nodes = self.nodes[self.starts[tree] : self.starts[tree + 1]]
                splits = np.unique(nodes[:, layout.SPLIT])
                if len(splits) > MAX_SPLITS:
                    continue
                groups, count = group(decisions, splits, rows, reduced)
                if count > _WORTHWHILE * rows:  # Its neighbours are likely no better.
                    pause = _PAUSE
                    continue
                solve(np.array([tree]), reduced, count, by_group, splits)
                outputs = self.trees.outputs[tree] + np.arange(self.trees.values.shape[1])
                share_out(by_group, count, groups, outputs, np.unique(nodes[:, layout.PLAYER]), credit)
                rest[tree] = False
        if rest.any():
            solve(np.flatnonzero(rest), decisions, rows, credit)
        return credit[..., :rows].transpose(2, 0, 1).reshape(rows, len(credit), len(self.players), width)
