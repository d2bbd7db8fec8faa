"""Shapley values by sampling orders of the players together with background rows.

A sample starts at one background row, and takes the explained row's values one player at a time, once in a random order
and once in its reverse. Each step's change of the output is that player's contribution. Its mean over samples is the
Shapley value for the whole background, and the spread of the samples holds every source of error.
"""

import math
from collections.abc import Generator
from typing import NamedTuple

import attrs
import numpy as np

from pellucid_shap.sampling.effort import FIRST_SAMPLES, Effort
from pellucid_shap.sampling.of_orders.stratification import Strata

_MIN_REPEATS = 32
_MAX_GROWTH = 4.0  # Of the samples in one round, since an early estimate of how many are needed is rough.
_SPARE = 1.15  # So that the next round is likely to be the last.
_ROUNDING = 1e-9  # Of the size of the outputs. Values that are smaller still are zero.
_SMALL_BACKGROUND = 256  # Each of so few rows is among the first samples twice, so that none can be missed.
_OWED_SHARE = 0.25  # Of a round. No more of it goes to drawing each row of a larger background twice.
_REPEATED = 8  # One in so many samples may be walked in a second order, which shows how much the order alone matters.


class Estimate(NamedTuple):
    values: np.ndarray  # (players, outputs)
    stderr: np.ndarray
    samples: int
    converged: bool


@attrs.frozen(eq=False)
class Game:
    """One row against the background."""

    row: int
    prediction: np.ndarray
    reach: np.ndarray  # (players, outputs): about the most that a player contributes with any background row
    cost: float  # The predictions for one sample.

    def contributions(self, donors: np.ndarray, samples: np.ndarray) -> np.ndarray:
        """(samples, players, outputs), whose mean is the Shapley values, from the answers to `Walks`."""
        return samples


class Walks(NamedTuple):
    """Samples of one row. The answer has for each sample and player the mean of its two steps."""

    row: int
    donors: np.ndarray  # (samples,): the background row of each.
    places: np.ndarray  # (samples, players): each player's in the order

    def take(self, samples: slice | np.ndarray) -> "Walks":
        return Walks(self.row, self.donors[samples], self.places[samples])

    def ranks(self, differs: np.ndarray) -> np.ndarray:
        """Each player's place among those in which the two rows differ, and -1 for the others."""
        flat_places = self.places + self.places.shape[1] * np.arange(len(self.places))[:, None]
        in_order = np.empty(differs.shape, bool)
        in_order.ravel()[flat_places] = differs
        return in_order.cumsum(axis=1, dtype=np.int32).ravel()[flat_places] * differs - 1


def sample(
    game: Game, strata: Strata, effort: Effort, rng: np.random.Generator
) -> Generator[Walks, np.ndarray, Estimate]:
    """Asks for rounds of samples, until the errors are small enough or the budget is spent."""
    background_rows = len(strata.weights)
    max_samples = max(effort.min_samples, int(effort.budget / max(game.cost, 1)))
    negligible = _ROUNDING * np.abs(strata.outputs).max()
    change = game.prediction - strata.weights @ strata.outputs
    queue = _Queue(strata, rng)
    rounds = []
    by_order = np.empty((0, *game.reach.shape))
    repeated = np.empty(0, int)
    is_small = background_rows <= min(_SMALL_BACKGROUND, max_samples / 2)
    wanted = min(max(FIRST_SAMPLES, 2 * background_rows * is_small), max_samples)
    donors = queue.draw(wanted, strata.first_shares)
    while True:
        repeats = 0
        if _REPEATED * wanted > background_rows and not strata.are_single_rows(queue.drawn):
            repeats = min(len(donors), max(len(donors) // _REPEATED, _MIN_REPEATS - len(repeated)))
        places = rng.permuted(np.tile(np.arange(len(game.reach)), (len(donors) + repeats, 1)), axis=1)
        new, again = np.split((yield Walks(game.row, np.append(donors, donors[:repeats]), places)), [len(donors)])
        first, second = (game.contributions(donors[:repeats], of_order) for of_order in (new[:repeats], again))
        by_order = np.concatenate([by_order, (first - second) / math.sqrt(2)])
        repeated = np.append(repeated, donors[:repeats])
        new[:repeats] = (new[:repeats] + again) / 2
        rounds.append(new)

        contributions = game.contributions(queue.drawn, np.concatenate(rounds))
        means, variances = strata.estimate(queue.drawn, contributions, repeated, by_order)
        values = _adding_up(means, variances, change)
        stderr = np.sqrt(variances)
        if wanted < 2 * background_rows:  # Samples that all agree may have missed a rare background row.
            stderr = np.where(stderr <= negligible, game.reach / wanted, stderr)
        error = 0 if stderr.max() <= negligible else stderr.max() / max(np.abs(values).max(), negligible)
        excess = error / effort.tolerance
        if excess <= 1 or wanted == max_samples:
            return Estimate(values, stderr, wanted, error <= effort.accepted)
        wanted = min(max_samples, math.ceil(wanted * min(_MAX_GROWTH, _SPARE * excess**2)))
        donors = queue.draw(wanted, strata.best_shares(queue.drawn, contributions))


@attrs.define(eq=False)
class _Queue:
    """Background rows in passes. A pass has each row about as often as its weight says, in a random order."""

    strata: Strata
    rng: np.random.Generator
    drawn: np.ndarray = attrs.field(init=False, factory=lambda: np.empty(0, int))
    _waiting: dict[int, np.ndarray] = attrs.field(init=False, factory=dict)  # For each group.

    def draw(self, total: int, shares: np.ndarray) -> np.ndarray:
        """The next rows up to `total` in all: each twice if that is in reach, and the groups in these shares."""
        counts = np.bincount(self.drawn, minlength=len(self.strata.weights))
        owed = np.arange(len(counts)).repeat((2 - counts).clip(min=0))
        room = (total - len(self.drawn)) * (1 if len(counts) <= _SMALL_BACKGROUND else _OWED_SHARE)
        donors = owed if len(owed) <= room else owed[:0]
        so_far = self.strata.groups[np.append(self.drawn, donors)]
        if len(so_far) < total:
            lacking = (total * shares - np.bincount(so_far, minlength=len(shares))).clip(min=0)
            ends = np.round(lacking.cumsum() * (total - len(so_far)) / lacking.sum()).astype(int)
            donors = np.concatenate([donors, *map(self._next, range(len(shares)), np.diff(ends, prepend=0).tolist())])
        donors = self.rng.permutation(donors)
        self.drawn = np.append(self.drawn, donors)
        return donors

    def _next(self, group: int, count: int) -> np.ndarray:
        rows = self.strata.members[group]
        waiting = self._waiting.get(group, rows[:0])
        if len(waiting) < count:
            ends = self.strata.weights[rows].cumsum()
            places = (np.arange(len(rows)) + self.rng.random((math.ceil(count / len(rows)), 1))) / len(rows)
            passes = rows.take(np.searchsorted(ends, places * ends[-1]), mode="clip")
            waiting = np.append(waiting, self.rng.permuted(passes, axis=1))
        self._waiting[group] = waiting[count:]
        return waiting[:count]


def _adding_up(values: np.ndarray, variances: np.ndarray, change: np.ndarray) -> np.ndarray:
    """The true sum is known. What the values miss of it goes to the least certain ones."""
    totals = variances.sum(axis=0)
    shares = variances / np.where(totals > 0, totals, 1)
    sizes = np.abs(values).sum(axis=0)
    shares = np.where(totals > 0, shares, np.abs(values) / np.where(sizes > 0, sizes, 1))
    return values + shares * (change - values.sum(axis=0))
