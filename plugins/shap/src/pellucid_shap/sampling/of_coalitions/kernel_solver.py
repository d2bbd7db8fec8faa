"""Shapley values of one game, from the values of all its coalitions or of a sample of them."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import attrs
import numpy as np

from pellucid import OptionError
from pellucid_shap.games.of_rows import Games
from pellucid_shap.sampling.effort import ACCEPTED
from pellucid_shap.sampling.of_coalitions import coalitions, estimation

_DEFAULT_BUDGET = 2048
_MAX_SAMPLED = 2**15  # Coalitions. A larger budget serves only to reach all of them.
_MAX_PLAYERS = 2000  # Solving takes cubic time.


class Solution(NamedTuple):
    values: np.ndarray  # (players, outputs)
    stderr: np.ndarray
    by_weighting: np.ndarray  # (players, weightings x outputs)
    coalitions: int
    is_complete: bool  # Whether all coalitions were tried.


@attrs.frozen
class KernelSolver:
    budget: int | None
    tolerance: float | None
    adaptive: bool
    seed: int

    def solve(self, worth: Callable[[np.ndarray], np.ndarray], players: int, changes: np.ndarray) -> Solution:
        """`worth(members)` is each coalition's value, under each weighting in turn.

        `changes` is (weightings, outputs): what all players add together. The first weighting gives the values.
        """

        def gaps(members: np.ndarray) -> np.ndarray:
            """Half the gap between each coalition and its complement, which is all that Shapley values depend on."""
            if not len(members):
                return np.empty((0, changes.size))
            both = worth(np.vstack([members, ~members]))
            return (both[: len(members)] - both[len(members) :]) / 2

        outputs = changes.shape[1]
        known = -changes.reshape(1, -1) / 2
        design = coalitions.design(players, 1, self.seed)
        for pairs in self._schedule(players):
            if pairs == 2 ** (players - 1):
                members, weights = coalitions.all_pairs_of(players)
                exact = weights @ np.vstack([known[:1], gaps(members[1:])])
                return Solution(exact[:, :outputs], np.zeros((players, outputs)), exact, 2 * pairs, True)
            larger = coalitions.design(players, pairs, self.seed)
            old = larger.places_of(design)
            all_gaps = np.empty((pairs, changes.size))
            new = np.bincount(old, minlength=pairs) == 0
            all_gaps[old] = known
            all_gaps[new] = gaps(larger.members[new])
            known = all_gaps
            design = larger
            values, stderr = estimation.estimate(players, self.seed, known[:, :outputs], self.adaptive)
            if self.has_converged(values, stderr):
                break
        by_weighting = values if len(changes) == 1 else estimation.estimate(players, self.seed, known, False)[0]
        return Solution(values, stderr, by_weighting, 2 * pairs, False)

    def solve_row(self, games: Games, row: int, is_varying: np.ndarray, changes: np.ndarray) -> Solution:
        """For one row of a table. A player in which it equals every background row gets nothing, and costs nothing."""
        values, stderr = np.zeros((2, len(is_varying), changes.shape[1]))
        by_weighting = np.zeros((len(is_varying), changes.size))
        active = np.flatnonzero(is_varying)
        if not len(active):
            return Solution(values, stderr, by_weighting, 0, True)
        of_active = self.solve(functools.partial(games.values, row, active), len(active), changes)
        values[active] = of_active.values
        stderr[active] = of_active.stderr
        by_weighting[active] = of_active.by_weighting
        return of_active._replace(values=values, stderr=stderr, by_weighting=by_weighting)

    def has_converged(self, values: np.ndarray, stderr: np.ndarray) -> bool:
        """For one row. An error that is not known is too large."""
        return bool((stderr <= (self.tolerance or ACCEPTED) * np.abs(values).max(initial=0)).all())

    def budget_for(self, players: int) -> int:
        return self.budget or max(_DEFAULT_BUDGET, 4 * players)

    def check(self, players: int) -> None:
        """Refuse a game that is too large for the budget, or for any."""
        needed = min(_min_pairs(players), 2 ** (players - 1))
        if self.budget_for(players) // 2 < needed:
            raise OptionError(
                f"{players} features differ from the background, which takes a budget of "
                f"at least {2 * needed}. Raise it, or use groups."
            )
        if players > _MAX_PLAYERS:
            raise OptionError(
                f"{players:,} features differ from the background, past the limit of {_MAX_PLAYERS:,}. Use groups."
            )

    def _schedule(self, players: int) -> list[int]:
        """The numbers of pairs to try in turn."""
        self.check(players)
        max_pairs = self.budget_for(players) // 2
        all_pairs = 2 ** (players - 1)
        sampled = min(max_pairs, _MAX_SAMPLED // 2)
        last = all_pairs if all_pairs <= max_pairs else sampled
        if self.tolerance is None:
            return [last]
        doublings = (2**power for power in range(6, 15))
        return [*(pairs for pairs in doublings if 2 * _min_pairs(players) <= pairs < min(last, sampled)), last]


def _min_pairs(players: int) -> int:
    return players + 1 + min(players, coalitions.SPARE_PAIRS)
