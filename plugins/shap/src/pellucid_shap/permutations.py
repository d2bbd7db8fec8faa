"""Shapley values by sampling orders of the players together with background rows.

A sample starts at one background row, and takes the explained row's values one player at a time, once in a random order
and once in its reverse. Each step's change of the output is that player's contribution. Its mean over samples is the
Shapley value for the whole background, and the spread of the samples holds every source of error.
"""

import math
from collections.abc import Generator
from typing import NamedTuple, Protocol

import attrs
import numpy as np

from pellucid_shap.effort import Effort
from pellucid_shap.stratification import Strata

FIRST_SAMPLES = 128  # Fewer give standard errors that are too unsteady to stop by.
MIN_SAMPLES = 32  # For a table so wide that the budget allows no more.
_MAX_GROWTH = 4.0  # Of the samples in one round, since an early estimate of how many are needed is rough.
_SPARE = 1.15  # So that the next round is likely to be the last.
_ROUNDING = 1e-9  # Of the size of the outputs. Values that are smaller still are zero.
_MIN_DUE = 0.01  # Samples. A group that is due fewer would take too many passes to turn up.
_REPEATED = 8  # One in so many samples may be walked in a second order, which shows how much the order alone matters.


class Estimate(NamedTuple):
    values: np.ndarray  # (players, outputs)
    stderr: np.ndarray
    samples: int
    converged: bool


class Game(Protocol):
    """One row against the background."""

    @property
    def row(self) -> int: ...

    @property
    def change(self) -> np.ndarray:
        """(outputs,): what the values add up to."""

    @property
    def reach(self) -> np.ndarray:
        """(players, outputs): about the most that a player contributes with any background row."""

    @property
    def cost(self) -> float:
        """The predictions for one sample."""

    def contributions(self, donors: np.ndarray, samples: np.ndarray) -> np.ndarray:
        """(samples, players, outputs), whose mean is the Shapley values, from the answers to `Walks`."""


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
    max_samples = max(MIN_SAMPLES, int(effort.budget / max(game.cost, 1)))
    negligible = _ROUNDING * np.abs(strata.outputs).max()
    queue = _Queue(strata, rng)
    rounds = []
    by_order = np.empty((0, *game.reach.shape))
    repeated = np.empty(0, int)
    wanted = min(FIRST_SAMPLES, max_samples)
    donors = queue.draw(wanted, strata.group_shares)
    while True:
        repeats = 0
        if _REPEATED * wanted > background_rows and not strata.are_single_rows(queue.drawn):
            repeats = min(len(donors), max(len(donors) // _REPEATED, MIN_SAMPLES - len(repeated)))
        places = rng.permuted(np.tile(np.arange(len(game.reach)), (len(donors) + repeats, 1)), axis=1)
        new, again = np.split((yield Walks(game.row, np.append(donors, donors[:repeats]), places)), [len(donors)])
        first, second = (game.contributions(donors[:repeats], of_order) for of_order in (new[:repeats], again))
        by_order = np.concatenate([by_order, (first - second) / math.sqrt(2)])
        repeated = np.append(repeated, donors[:repeats])
        new[:repeats] = (new[:repeats] + again) / 2
        rounds.append(new)

        contributions = game.contributions(queue.drawn, np.concatenate(rounds))
        means, variances = strata.estimate(queue.drawn, contributions, repeated, by_order)
        values = _adding_up(means, variances, game.change)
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
    _waiting: np.ndarray = attrs.field(init=False, factory=lambda: np.empty(0, int))

    def draw(self, total: int, shares: np.ndarray) -> np.ndarray:
        """The next rows of each group, so that there are `total` in all, and the groups come near these shares."""
        groups = self.strata.groups
        lacking = (total * shares - np.bincount(groups[self.drawn], minlength=len(shares))).clip(min=0)
        lacking[total * shares < _MIN_DUE] = 0
        ends = np.round(lacking.cumsum() * (total - len(self.drawn)) / lacking.sum()).astype(int)
        quotas = np.diff(ends, prepend=0)
        while (np.bincount(groups[self._waiting], minlength=len(shares)) < quotas).any():
            self._waiting = np.append(self._waiting, self._passes(ends[-1]))
        of_waiting = groups[self._waiting]
        by_group = np.argsort(of_waiting, kind="stable")
        starts = np.searchsorted(of_waiting[by_group], np.arange(len(shares)))
        chosen = np.sort(by_group[np.arange(ends[-1]) + (starts - ends + quotas).repeat(quotas)])
        donors = self._waiting[chosen]
        self._waiting = np.delete(self._waiting, chosen)
        self.drawn = np.append(self.drawn, donors)
        return donors

    def _passes(self, count: int) -> np.ndarray:
        """As many as hold this many rows."""
        size = len(self.strata.weights)
        places = (np.arange(size) + self.rng.random((math.ceil(count / size), 1))) / size
        passes = np.searchsorted(self.strata.weights.cumsum(), places).clip(max=size - 1)
        return self.rng.permuted(passes, axis=1).ravel()


def _adding_up(values: np.ndarray, variances: np.ndarray, change: np.ndarray) -> np.ndarray:
    """The true sum is known. What the values miss of it goes to the least certain ones."""
    totals = variances.sum(axis=0)
    shares = variances / np.where(totals > 0, totals, 1)
    sizes = np.abs(values).sum(axis=0)
    shares = np.where(totals > 0, shares, np.abs(values) / np.where(sizes > 0, sizes, 1))
    return values + shares * (change - values.sum(axis=0))
