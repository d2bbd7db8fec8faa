"""Pairs of values that do not occur together, and how a row is cleared of them.

The values of a column fall into states: its categories; its numbers, if it has few; or its one very common number and
all others. A gap is a state too. The states of all columns are numbered together, and the last number means none.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import attrs
import numpy as np

if TYPE_CHECKING:
    from pellucid_counterfactuals.search.spaces import SearchSpace

NO_STATE = -1
_MENDING_ROUNDS = 3  # A mended value may clash with a third, and so on.
_SHOWN_VALUES = 12
_NEVER = 1e9  # The penalty of a state that is ruled out.


class States(NamedTuple):
    """Those of one column."""

    column: int
    edges: np.ndarray  # Between ranges of values.
    of_range: np.ndarray  # The state of each range.
    of_gap: int
    numbers: np.ndarray  # All of them, the commonest first.
    values: np.ndarray  # A typical value for each.
    is_rest: np.ndarray  # Whether it stands for all numbers but the very common one.


def states_of(points: np.ndarray, columns: Sequence[States]) -> np.ndarray:
    """(points, columns)"""
    values = points[:, [states.column for states in columns]].T
    numbers = [states.of_range[states.edges.searchsorted(line)] for states, line in zip(columns, values, strict=True)]
    return np.where(np.isnan(values), [[states.of_gap] for states in columns], numbers).T


@attrs.frozen(eq=False)
class ForbiddenPairs:
    """A pair that the row itself has is no clash, for as long as both of its values stay."""

    states: tuple[States, ...]
    forbidden: np.ndarray  # (states + 1, states + 1)
    counts: np.ndarray  # (states,): of the fitted rows

    @functools.cached_property
    def columns(self) -> list[int]:
        return [states.column for states in self.states]

    @functools.cached_property
    def implied_gaps(self) -> list[int]:
        """The columns in which a value of another one calls for a gap."""
        valued = np.concatenate([states.numbers[~np.isnan(states.values)] for states in self.states])
        return [
            states.column
            for states in self.states
            if states.of_gap != NO_STATE
            and self.forbidden[np.ix_(valued, states.numbers[~np.isnan(states.values)])].all(axis=1).any()
        ]

    def of_points(self, points: np.ndarray) -> np.ndarray:
        """(points, columns that have states)"""
        return states_of(np.atleast_2d(points), self.states)

    def clashing(self, points: np.ndarray, origin: np.ndarray) -> np.ndarray:
        """(points,): whether each has a forbidden pair."""
        states = self.of_points(points)
        return np.count_nonzero(self.opposed(states, states != self.of_points(origin)), axis=1) > 0

    def mended(self, points: np.ndarray, space: SearchSpace) -> np.ndarray:
        """The points with each unchanged value that clashes replaced by the commonest one that fits, if it may be."""
        states = self.of_points(points)
        own_states = self.of_points(space.origin)
        is_firm = states != own_states
        points = points.copy()
        for _ in range(_MENDING_ROUNDS):
            to_mend = self.opposed(states, states != own_states) & ~is_firm
            if not to_mend.any():
                break
            for place in np.flatnonzero(to_mend.any(axis=0)):
                column = self.states[place]
                rows = np.flatnonzero(to_mend[:, place])
                clashes = self.forbidden[:, column.numbers][states[rows]]
                penalties = np.einsum("pc,pcs->ps", np.where(is_firm[rows], _NEVER, 1), clashes)
                permitted = space.permits(column.column, column.values[None])
                permitted &= ~np.isnan(column.values) | (column.column in self.implied_gaps)
                penalties += _NEVER * ~np.broadcast_to(permitted, (len(points), len(column.values)))[rows]
                is_firm[rows, place] = True
                fits = penalties.min(axis=1) < _NEVER
                best = penalties.argmin(axis=1)[fits]
                states[rows[fits], place] = column.numbers[best]
                points[rows[fits], column.column] = column.values[best]
        return points

    def withdrawn(self, points: np.ndarray, start: np.ndarray) -> np.ndarray:
        """The points without the changes that clash with a value as it was at the start."""
        if (points[:, self.columns] == start[self.columns]).all():
            return points
        points = points.copy()
        start_states = self.of_points(start)
        for _ in range(_MENDING_ROUNDS):
            states = self.of_points(points)
            changed = states != start_states
            point, place = changed.nonzero()
            clashes = (self.forbidden[states[point, place, None], states[point]] & ~changed[point]).any(axis=1)
            if not clashes.any():
                break
            columns = np.array(self.columns)[place[clashes]]
            points[point[clashes], columns] = start[columns]
        return points

    def opposed(self, states: np.ndarray, changed: np.ndarray) -> np.ndarray:
        """Which values form a forbidden pair with one of the changed values of their point."""
        opposed = np.zeros(states.shape, bool)
        for place in np.flatnonzero(changed.any(axis=0)):
            rows = np.flatnonzero(changed[:, place])
            opposed[rows] |= self.forbidden[states[rows, place, None], states[rows]]
        return opposed

    def lines(self, name: Callable[[int], str], label: Callable[[int, float], str]) -> Iterator[str]:
        """A line for each value that rules others out. Those come first whose pairs would be commonest by chance."""
        texts = {number: text for column in self.states for number, text in _texts(column, label).items()}
        owners = {number: column for column in self.states for number in column.numbers}
        untold = self.forbidden.copy()
        firsts, seconds = np.triu(untold).nonzero()
        for pair in np.argsort(-self.counts[firsts] * self.counts[seconds], kind="stable"):
            if not untold[firsts[pair], seconds[pair]]:
                continue
            state = min(firsts[pair], seconds[pair], key=self.counts.__getitem__)
            claims = []
            for column in (column for column in self.states if untold[state, column.numbers].any()):
                is_forbidden = self.forbidden[state, column.numbers]
                verb, shown = ("implies", ~is_forbidden) if (~is_forbidden).sum() == 1 else ("rules out", is_forbidden)
                values = [texts[number] for number in column.numbers[shown]]
                more = ", ..." if len(values) > _SHOWN_VALUES else ""
                claims.append(f"{verb} {name(column.column)} = {', '.join(values[:_SHOWN_VALUES])}{more}")
            untold[state] = untold[:, state] = False
            yield f"{name(owners[state].column)} = {texts[state]} {'; '.join(claims)}"


def _texts(states: States, label: Callable[[int, float], str]) -> dict[int, str]:
    named = states.values[~states.is_rest & ~np.isnan(states.values)]
    rest = f"not {label(states.column, named[0])}" if len(named) else "any number"
    described = zip(states.numbers, states.values, states.is_rest, strict=True)
    return {number: rest if is_rest else label(states.column, value) for number, value, is_rest in described}
