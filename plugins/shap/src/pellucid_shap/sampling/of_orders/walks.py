"""Asks the model itself about each step of the orders that `permutations` samples."""

from collections.abc import Sequence

import attrs
import numpy as np

from pellucid import Adapter
from pellucid.data import Table, batches
from pellucid.toolkit import together
from pellucid_shap.games.of_rows import MAX_CELLS, MAX_ROWS
from pellucid_shap.sampling.effort import Effort
from pellucid_shap.sampling.of_orders import permutations
from pellucid_shap.sampling.of_orders.permutations import Estimate, Game, Walks
from pellucid_shap.sampling.of_orders.stratification import Strata


@attrs.frozen(eq=False)
class Walker:
    """`table` holds some rows to explain, and then the background."""

    table: Table
    count: int
    keys: np.ndarray  # As `keys_of` gives them.
    predictions: np.ndarray
    groups: Sequence[Sequence[int]]
    strata: Strata
    effort: Effort

    def solve(self, adapter: Adapter, rows: Sequence[tuple[int, np.random.Generator]]) -> list[Estimate]:
        """The rows take their rounds together, and share each call of the model."""
        searches = [permutations.sample(self._game(row), self.strata, self.effort, rng) for row, rng in rows]
        return together(searches, lambda _, requests: self._contributions(adapter, requests))

    def _game(self, row: int) -> Game:
        differs = self._differs(row, slice(None))
        spread = np.ptp(np.vstack([self.strata.outputs, self.predictions[row]]), axis=0)
        cost = 2 * self.strata.weights @ (differs.sum(axis=1) - 1).clip(min=0)
        return Game(row, self.predictions[row], np.outer(differs.any(axis=0), spread), cost)

    def _differs(self, row: int, donors: np.ndarray | slice) -> np.ndarray:
        return self.keys[self.count :][donors] != self.keys[row]

    def _contributions(self, adapter: Adapter, requests: Sequence[Walks]) -> list[np.ndarray]:
        """For each request, (samples, players, outputs): the mean of each player's two steps."""
        rows = np.repeat([walks.row for walks in requests], [len(walks.donors) for walks in requests])
        donors = np.concatenate([walks.donors for walks in requests])
        ranks = np.concatenate([walks.ranks(self._differs(walks.row, walks.donors)) for walks in requests])
        steps = ranks.max(axis=1) + 1
        reversed_ranks = np.where(ranks < 0, -1, steps[:, None] - 1 - ranks)
        both = self._steps(adapter, np.tile(rows, 2), np.tile(donors, 2), np.vstack([ranks, reversed_ranks]))
        means = (both[: len(rows)] + both[len(rows) :]) / 2
        return np.split(means, np.cumsum([len(walks.donors) for walks in requests])[:-1])

    def _steps(self, adapter: Adapter, rows: np.ndarray, donors: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        """(walks, players, outputs): the change at each player's step. Both ends of a walk are known already."""
        steps = ranks.max(axis=1) + 1
        firsts = np.cumsum(steps + 1) - (steps + 1)  # The points of all walks lie end to end.
        walk_of_point = np.arange(len(steps)).repeat(steps + 1)
        taken = np.arange(len(walk_of_point)) - firsts[walk_of_point]
        outputs = np.empty((len(taken), self.predictions.shape[1]))
        outputs[firsts + steps] = self.predictions[rows]
        outputs[firsts] = self.strata.outputs[donors]

        player_of_column = np.empty(len(self.table.names), int)
        for player, columns in enumerate(self.groups):
            player_of_column[columns] = player
        rank_of_column = ranks.take(player_of_column, axis=1)
        inner = np.flatnonzero((taken > 0) & (taken < steps[walk_of_point]))
        hashes = self._hashes(rows, donors, ranks)[walk_of_point[inner], taken[inner] - 1]
        _, first_of_kind, kinds = np.unique(hashes, return_index=True, return_inverse=True)
        distinct = inner[first_of_kind]
        for part in batches.slices(len(distinct), max(1, min(MAX_ROWS, MAX_CELLS // len(player_of_column)))):
            points = distinct[part]
            walks = walk_of_point[points]
            is_taken = rank_of_column[walks] < taken[points, None].astype(np.int32)
            outputs[points] = adapter.outputs(self.table.cross(rows[walks], self.count + donors[walks], is_taken))
        outputs[inner] = outputs[distinct[kinds]]
        before = firsts[:, None] + ranks
        return np.where(ranks[..., None] < 0, 0, outputs[before + 1] - outputs[before])

    def _hashes(self, rows: np.ndarray, donors: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        """(walks, steps): the sum of the keys of each point's values, so that the model gets equal points only once."""
        at_start = self.keys[self.count + donors]
        order = np.where(ranks < 0, ranks.shape[1], ranks).argsort(axis=1)
        changes = np.take_along_axis(self.keys[rows] - at_start, order, axis=1)
        return at_start.sum(axis=1, keepdims=True) + changes.cumsum(axis=1)


def keys_of(table: Table, groups: Sequence[Sequence[int]]) -> np.ndarray:
    """(rows, players): a random number of 64 bits for each distinct value of a player."""
    rng = np.random.default_rng(0)

    def of_column(column: int) -> np.ndarray:
        distinct, codes = np.unique(table.identities(column), return_inverse=True)
        return rng.integers(2**64, size=len(distinct), dtype=np.uint64)[codes]

    return np.column_stack([sum(map(of_column, columns)) for columns in groups])
