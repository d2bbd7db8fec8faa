"""Shapley values of a black box, by sampling orders of the players together with background rows.

A sample starts at one background row, and takes the explained row's values one player at a time, once in a random order
and once in its reverse. Each step's change of the output is that player's contribution. Its mean over samples is the
Shapley value for the whole background, and the spread of the samples holds every source of error.
"""

import math
from collections.abc import Generator, Sequence
from typing import NamedTuple

import attrs
import numpy as np

from pellucid import Adapter
from pellucid.data import Table, batches
from pellucid.toolkit import together
from pellucid_shap.effort import Effort
from pellucid_shap.games import MAX_CELLS, MAX_ROWS
from pellucid_shap.stratification import Strata

FIRST_SAMPLES = 128  # Fewer give standard errors that are too unsteady to stop by.
MIN_SAMPLES = 32  # For a table so wide that the budget allows no more.
_MAX_GROWTH = 4.0  # Of the samples in one round, since an early estimate of how many are needed is rough.
_SPARE = 1.15  # So that the next round is likely to be the last.
_ROUNDING = 1e-9  # Of the size of the outputs. Values that are smaller still are zero.


class Estimate(NamedTuple):
    values: np.ndarray  # (players, outputs)
    stderr: np.ndarray
    samples: int
    converged: bool


class Walks(NamedTuple):
    """Samples of one row, whose steps the model has yet to answer."""

    row: int
    donors: np.ndarray  # (samples,): the background row of each.
    ranks: np.ndarray  # (samples, players): each player's place in the order, among those that differ; else -1.


@attrs.frozen(eq=False)
class Sampler:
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
        searches = [self._rounds(row, rng) for row, rng in rows]
        return together(searches, lambda _, requests: self._contributions(adapter, requests))

    def _rounds(self, row: int, rng: np.random.Generator) -> Generator[Walks, np.ndarray, Estimate]:
        weights = self.strata.weights
        differs = self.keys[self.count :] != self.keys[row]
        cost = 2 * weights @ (differs.sum(axis=1) - 1).clip(min=0)
        max_samples = max(MIN_SAMPLES, int(self.effort.budget / max(cost, 1)))
        change = self.predictions[row] - weights @ self.strata.outputs
        negligible = _ROUNDING * np.abs(self.strata.outputs).max()

        reach = np.ptp(np.vstack([self.strata.outputs, self.predictions[row]]), axis=0)

        queue = _shuffled_donors(weights, max_samples, rng)
        contributions = np.empty((0, len(self.groups), len(change)))
        wanted = min(FIRST_SAMPLES, max_samples)
        while True:
            donors = queue[len(contributions) : wanted]
            keys = np.where(differs[donors], rng.random((len(donors), len(self.groups))), np.inf)
            ranks = np.where(differs[donors], keys.argsort(axis=1).argsort(axis=1), -1)
            contributions = np.concatenate([contributions, (yield Walks(row, donors, ranks))])
            values, variances = _adding_up(*self.strata.estimate(queue[:wanted], contributions), change)
            stderr = np.sqrt(variances)
            if wanted < 2 * len(weights):  # Samples that all agree may have missed a rare background row.
                stderr = np.where((stderr <= negligible) & differs.any(axis=0)[:, None], reach / wanted, stderr)
            error = 0 if stderr.max() <= negligible else stderr.max() / max(np.abs(values).max(), negligible)
            excess = error / self.effort.tolerance
            if excess <= 1 or wanted == max_samples:
                return Estimate(values, stderr, wanted, error <= self.effort.accepted)
            wanted = min(max_samples, math.ceil(wanted * min(_MAX_GROWTH, _SPARE * excess**2)))

    def _contributions(self, adapter: Adapter, requests: Sequence[Walks]) -> list[np.ndarray]:
        """For each request, (samples, players, outputs): the mean of each player's two steps."""
        rows = np.repeat([walks.row for walks in requests], [len(walks.donors) for walks in requests])
        donors = np.concatenate([walks.donors for walks in requests])
        ranks = np.concatenate([walks.ranks for walks in requests])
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
        rank_of_column = ranks.astype(np.int32).take(player_of_column, axis=1)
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


def _shuffled_donors(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Background rows in passes. Each pass has every row about as often as its weight says, in a random order."""
    size = len(weights)
    places = (np.arange(size) + rng.random((math.ceil(count / size), 1))) / size
    passes = np.searchsorted(weights.cumsum(), places).clip(max=size - 1)
    return rng.permuted(passes, axis=1).ravel()[:count]


def _adding_up(values: np.ndarray, variances: np.ndarray, change: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The true sum is known. What the values miss of it goes to the least certain ones."""
    totals = variances.sum(axis=0)
    shares = variances / np.where(totals > 0, totals, 1)
    sizes = np.abs(values).sum(axis=0)
    shares = np.where(totals > 0, shares, np.abs(values) / np.where(sizes > 0, sizes, 1))
    return values + shares * (change - values.sum(axis=0)), variances
