"""One row's search: all single changes, then the most promising pairs, triples and so on, and then finer values.

An answer's effort is the summed cost of the columns that it changes. Less effort always wins, and then less distance.
"""

import math
from typing import NamedTuple

import numpy as np

from pellucid_counterfactuals import finishing
from pellucid_counterfactuals.problem import REFUSED, Step
from pellucid_counterfactuals.recourse.moves import Moves
from pellucid_counterfactuals.recourse.plausibility import Peers
from pellucid_counterfactuals.spaces import Space, differ

_SIMILAR = 1.03  # Within this factor of distance, the more plausible answer comes first.
_MAX_CHILDREN = 60_000
_PASSES = 3
_REFINED = 5  # Sets of columns whose values are refined, beyond those asked for.
_MAX_TIES = 12
_REAL_ROWS = 40


class Option(NamedTuple):
    effort: float
    distance: float
    points: np.ndarray  # All equally far, such as several categories of one column.


class Search:
    """A node is a row of numbers of moves, at most one for a column."""

    def __init__(self, space: Space, moves: Moves, peers: Peers, count: int, budget: int, most: int) -> None:
        self.space, self.moves, self.peers, self.count, self.most = space, moves, peers, count, most
        self.left, self.allowance = budget, max(1, budget // 16)
        self.forced = differ(space.home, space.origin)
        self.efforts = np.where(self.forced, 0, space.costs)[moves.columns]
        self.base = float(space.costs[self.forced].sum()), float(space.distances(space.home))
        rng = np.random.default_rng(0)  # A node's tags add up to a number that stands for it, in any order.
        self.tags, self.column_tags = (rng.integers(2**56, size=size) for size in (len(moves.columns), len(space.home)))
        self.options: dict[bytes, Option] = {}
        self.refused = False

    def run(self) -> Step[np.ndarray | str]:
        if self.forced.any():
            yield from self._ask(self.space.home[None])
        parents = np.empty((1, 0), int)
        for level in range(self.most):
            if not len(parents) or self.left <= 0:
                break
            parents = yield from self._level(parents)
            if level == 0 and len(self.options) < self.count:
                yield from self._from_real_rows()
        for option in self._ranked()[: self.count + _REFINED]:
            if option.effort <= self._bound()[0]:
                yield from self._refine(option.points[0])
        for option in self._ranked()[: self.count + 2]:
            if option.effort <= self._bound()[0]:
                point = yield from finishing.undone(self.space, option.points[0])
                self._note((yield from finishing.tightened(self.space, point))[None])
        return self._chosen() if self.options else self._why_not()

    def _level(self, parents: np.ndarray) -> Step[np.ndarray]:
        """Try the parents with one more move each. Returns the failures, the most promising first."""
        moves, coarse = self.moves, np.flatnonzero(self.moves.coarse)
        parents = parents[: max(1, _MAX_CHILDREN // max(1, len(coarse)))]
        effort = self.base[0] + self.efforts[parents].sum(axis=1)[:, None] + self.efforts[coarse]
        new = (effort <= self._bound()[0] + 1e-9) & (moves.columns[parents][..., None] != moves.columns[coarse]).all(
            axis=1
        )
        parent, move = new.nonzero()
        nodes = np.column_stack([parents[parent], coarse[move]])
        nodes = nodes[np.sort(np.unique(self.tags[nodes].sum(axis=1), return_index=True)[1])]
        effort, distance = self.base[0] + self.efforts[nodes].sum(axis=1), self.base[1] + moves.sizes[nodes].sum(axis=1)
        margins = np.full(len(nodes), np.nan)
        for _ in range(_PASSES):
            # A coarse value may lie well past the one that is needed, so there is slack in the bound.
            bound = self._bound()
            worth = (effort < bound[0] - 1e-9) | ((effort < bound[0] + 1e-9) & (distance <= 1.5 * bound[1]))
            size = min(self.left, self.allowance if parents.shape[1] else len(nodes))
            if not len(chosen := np.flatnonzero(np.isnan(margins) & worth & ~self._redundant(nodes))[: max(0, size)]):
                break
            margins[chosen] = yield from self._ask(self._points(nodes[chosen]))
        if not parents.shape[1]:
            yield from self._scan_singly()
        failed = np.flatnonzero(margins < 0)
        failed = failed[np.lexsort((distance[failed], -margins[failed]))]
        # The best of every set of columns comes before the second best of any.
        sets = np.unique(self.column_tags[moves.columns[nodes[failed]]].sum(axis=1), return_inverse=True)[1]
        order = np.argsort(sets, kind="stable")
        rank = np.empty(len(sets))
        rank[order] = np.arange(len(sets)) - sets[order].searchsorted(sets[order])
        return nodes[failed[np.argsort((rank + 1) * (np.arange(len(sets)) + 8), kind="stable")]]

    def _scan_singly(self) -> Step[None]:
        """Try the finer single moves that could beat what was found: a tree can flip in a narrow band."""
        effort, distance = self._bound()
        own = self.base[0] + self.efforts
        worth = (own < effort - 1e-9) | ((own < effort + 1e-9) & (self.base[1] + self.moves.sizes < distance))
        if len(fine := _thinned(np.flatnonzero(worth & ~self.moves.coarse), min(self.left, self.allowance // 2))):
            yield from self._ask(self._points(fine[:, None]))

    def _redundant(self, nodes: np.ndarray) -> np.ndarray:
        """Which nodes change all the columns of an answer, and more."""
        redundant = np.zeros(len(nodes), bool)
        for key in self.options:
            changed = np.frombuffer(key, bool) & ~self.forced
            if changed.sum() < nodes.shape[1] and changed.any():
                redundant |= changed[self.moves.columns[nodes]].sum(axis=1) == changed.sum()
        return redundant

    def _from_real_rows(self) -> Step[None]:
        """Copy what the constraints allow from nearby rows that have the target, then undo all that is not needed."""
        space, real = self.space, self.peers.nearest(self.space.home, _REAL_ROWS)
        points = np.where(np.isnan(real), space.home, real)
        for column, levels in space.allowed.items():
            own = np.nan_to_num(points[:, column], nan=len(levels)).astype(int)
            points[:, column] = np.where(np.append(levels, False)[own], own, space.home[column])
        if len(points := space.snapped(points)):
            self.left -= len(points)
            margins = yield points
            self.refused |= bool((margins == REFUSED).any())
            for point in points[margins >= 0][: self.count + 1]:
                self._note((yield from finishing.undone(space, point))[None])

    def _refine(self, point: np.ndarray) -> Step[None]:
        """Trade one column against another: a grid over the finer values of the same columns, narrowed twice."""
        columns, key = np.flatnonzero(differ(point, self.space.origin)), differ(point, self.space.origin).tobytes()
        if not (np.isin(columns, self.moves.columns) & self.space.numeric[columns]).any():
            return
        columns = columns[np.isin(columns, self.moves.columns)]
        each = max(2, int((self.allowance * math.factorial(min(len(columns), 3)) / 2) ** (1 / len(columns))))
        if each ** len(columns) > _MAX_CHILDREN:
            return
        choices = [np.flatnonzero(self.moves.columns == column) for column in columns]
        for _ in range(3):
            limit = self.options[key].distance - self.base[1]
            choices = [own[self.moves.sizes[own] <= limit] for own in choices]
            nodes = np.stack(np.meshgrid(*(_thinned(own, each) for own in choices)), axis=-1).reshape(-1, len(columns))
            if len(nodes := nodes[self.moves.sizes[nodes].sum(axis=1) < limit - 1e-12]):
                yield from self._ask(self._points(nodes))
            if all(len(own) <= each for own in choices):
                return
            best = self.options[key].points[0]
            choices = [
                own[
                    np.sort(
                        np.argsort(np.abs(self.moves.values[own] - best[column]))[: max(each, 4 * len(own) // each)]
                    )
                ]
                for own, column in zip(choices, columns, strict=True)
            ]

    def _points(self, nodes: np.ndarray) -> np.ndarray:
        points = np.tile(self.space.home, (len(nodes), 1))
        np.put_along_axis(points, self.moves.columns[nodes], self.moves.values[nodes], axis=1)
        return points

    def _ask(self, points: np.ndarray) -> Step[np.ndarray]:
        self.left -= len(points)
        margins = yield points
        self.refused |= bool((margins == REFUSED).any())
        self._note(points[margins >= 0])
        return margins

    def _note(self, points: np.ndarray) -> None:
        """Keep the nearest of these valid points for each set of columns."""
        changed, distances = differ(points, self.space.origin), self.space.distances(points)
        sets = changed @ self.column_tags
        for tag in np.unique(sets):
            own = np.flatnonzero(sets == tag)
            key, nearest = changed[own[0]].tobytes(), float(distances[own].min())
            if (changed[own[0]] & ~self.forced).sum() <= self.most and nearest < self.options.get(key, (0, np.inf))[1]:
                ties = points[own[distances[own] <= nearest + 1e-12][:_MAX_TIES]]
                self.options[key] = Option(round(float(changed[own[0]] @ self.space.costs), 9), nearest, ties)

    def _ranked(self) -> list[Option]:
        """The best first, without those that only add columns to a better one."""
        kept: list[tuple[np.ndarray, Option]] = []
        for key, option in sorted(self.options.items(), key=lambda item: item[1][:2]):
            changed = np.frombuffer(key, bool)
            if all((other & ~changed).any() for other, _ in kept):
                kept.append((changed, option))
            if len(kept) > self.count + _REFINED:
                break
        return [option for _, option in kept]

    def _bound(self) -> tuple[float, float]:
        """The effort and distance that a new answer must beat."""
        ranked = self._ranked()
        return ranked[self.count - 1][:2] if len(ranked) >= self.count else (np.inf, np.inf)

    def _chosen(self) -> np.ndarray:
        scored = []
        for option in self._ranked():
            scores = np.nan_to_num(self.peers.plausibility(option.points))
            scored.append((option, float(scores.max()), option.points[scores.argmax()]))
        chosen: list[np.ndarray] = []
        while scored and len(chosen) < self.count:
            best = scored[0][0]
            similar = [
                i
                for i, (own, _, _) in enumerate(scored)
                if own.effort == best.effort and own.distance <= _SIMILAR * best.distance
            ]
            chosen.append(scored.pop(max(similar, key=lambda i: scored[i][1]))[2])
        return np.array(chosen)

    def _why_not(self) -> str:
        if self.refused:
            return "The rule rejected every change that reached the target."
        if not len(self.peers.rows):
            return "No change reached the target, and the model gives it to none of the fitted rows either."
        return f"No change of up to {self.most} columns reached the target, within the constraints and the budget."


def _thinned(items: np.ndarray, most: int) -> np.ndarray:
    return items[np.linspace(0, len(items) - 1, max(0, min(len(items), most))).round().astype(int)]
