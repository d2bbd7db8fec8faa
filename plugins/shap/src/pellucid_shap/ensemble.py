"""A tree form, prepared for the compiled loops, and what they compute for one chunk of rows."""

import functools
from typing import Self

import attrs
import numpy as np

from pellucid.adapters.trees import Trees
from pellucid_shap.compiled import layout
from pellucid_shap.compiled.interventional import MOST_SLOTS, by_patterns, by_walking
from pellucid_shap.compiled.path_dependent import constants, path_dependent

_FEW_ROWS = 8  # Up to here, narrow vectors are faster.
_PATTERN_ROWS = 24  # From here on, counting patterns beats walking.
_CREDIT_CELLS = 2**15  # What a tree adds to, kept small enough for the CPU's cache.
_PATTERN_BACKGROUND = 2**14


@attrs.frozen(eq=False)
class Ensemble:
    """Credits are (rows, outputs, players, 1): a value. With pairs, half of an interaction follows for each player."""

    trees: Trees
    players: np.ndarray  # The input columns that any tree splits on.
    nodes: np.ndarray
    shares: np.ndarray
    starts: np.ndarray
    distinct: np.ndarray  # For each tree, the most players on a path.
    expected: np.ndarray  # The raw output, averaged by cover.

    @classmethod
    def of(cls, trees: Trees) -> Self:
        feature = trees.feature
        players = np.unique(trees.sources[trees.splits.used])
        player = np.searchsorted(players, feature).astype(np.int32)
        nodes, shares, starts, mass = layout.lay_out(
            trees.roots, trees.left, trees.right, trees.split, player, trees.cover
        )
        deepest = np.maximum.reduceat(np.append(nodes[:, layout.DISTINCT], 0), starts[:-1]) * (np.diff(starts) > 0)
        means = np.add.reduceat(trees.values * (mass * (trees.left < 0))[:, None], trees.roots)
        expected = trees.base.copy()
        np.add.at(expected, trees.outputs[:, None] + np.arange(means.shape[1]), means)
        return cls(trees, players, nodes, shares, starts, deepest.astype(np.int64), expected)

    @functools.cached_property
    def _quadrature(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each tree's number of points, the nodes' constants, and for each number its points."""
        points = (self.distinct + 1) // 2
        times, weights = np.zeros((2, points.max() + 1, points.max()))
        for count in np.unique(points[points > 0]):
            nodes, own = np.polynomial.legendre.leggauss(count)
            times[count, :count], weights[count, :count] = (nodes + 1) / 2, own / 2
        return points, constants(self.shares, self.starts, points, times, weights), times

    @functools.cached_property
    def _beta(self) -> np.ndarray:
        """a! b! / (a + b + 1)!"""
        counts = np.arange(self.distinct.max() + 1)
        logs = np.append(0, np.log(np.arange(1, 2 * len(counts))).cumsum())
        return np.exp(logs[counts, None] + logs[counts] - logs[counts[:, None] + counts + 1])

    def _credit(self, rows: int, outputs: int, pairs: bool) -> np.ndarray:
        return np.zeros((rows, outputs, len(self.players), 1 + pairs * len(self.players)))

    def path_dependent(self, decisions: np.ndarray, rows: int, pairs: bool) -> np.ndarray:
        credit = self._credit(rows, len(self.expected), pairs)
        if not len(self.nodes):
            return credit
        lanes, (points, table, times) = 8 if rows <= _FEW_ROWS else 32, self._quadrature
        blocks = np.ascontiguousarray(decisions.view(f"<u{lanes // 8}")[:, : -(-rows // lanes)].T)
        step = max(1, _CREDIT_CELLS // (credit[0].size * lanes))
        model = self.nodes, self.shares, self.starts, points, table, times, self.trees.values, self.trees.outputs
        for start in range(0, len(blocks), step):
            part, own = blocks[start : start + step], credit[start * lanes : (start + step) * lanes]
            by_lane = np.zeros((len(part), credit.shape[1], credit[0, 0].size, lanes))
            path_dependent(part, *model, pairs, by_lane)
            own[:] = np.moveaxis(by_lane, 3, 1).reshape(-1, *own.shape[1:])[: len(own)]
        return credit

    def interventional(
        self, decisions: np.ndarray, rows: int, background: np.ndarray, weights: np.ndarray, pairs: bool
    ) -> np.ndarray:
        """Of the raw outputs."""
        counted = (self.distinct <= MOST_SLOTS) & (rows >= _PATTERN_ROWS and not pairs)
        credit = self.walked(decisions, 0, rows, background, weights[None, None, None], pairs, ~counted)
        if len(trees := np.flatnonzero(counted & (self.distinct > 0))):
            by_player = np.zeros((*credit.shape[1:3], rows))
            model = self.nodes, self.starts, trees, self.trees.values, self.trees.outputs, self._beta
            for start in range(0, len(weights), _PATTERN_BACKGROUND):
                words = np.ascontiguousarray(background[:, start // 64 : (start + _PATTERN_BACKGROUND) // 64]).view(
                    np.int64
                )
                by_patterns(
                    decisions.view(np.int64), words, weights[start : start + _PATTERN_BACKGROUND], *model, by_player
                )
            credit[..., 0] += np.moveaxis(by_player, 2, 0)
        return credit

    def walked(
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
        credit = self._credit(rows, len(self.expected) if weights.shape[1:3] == (1, 1) else weights.shape[2], pairs)
        if len(trees := np.flatnonzero(chosen & (self.distinct > 0))):
            model = self.nodes, self.starts, trees, self.trees.values, self.trees.outputs, self._beta
            by_walking(
                decisions.view(np.int64),
                first,
                background.view(np.int64),
                np.ascontiguousarray(weights),
                *model,
                pairs,
                credit,
            )
        return credit
