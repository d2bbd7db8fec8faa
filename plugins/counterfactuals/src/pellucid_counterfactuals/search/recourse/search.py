"""One row's search: all single changes, then the most promising pairs, triples and so on, and then finer values.

An answer's effort is the summed cost of the columns that it changes. Less effort always wins, and then less distance.
"""

import math
from typing import NamedTuple

import numpy as np

from pellucid.toolkit import in_step
from pellucid_counterfactuals.search import pruning
from pellucid_counterfactuals.search.problem import REFUSED, Problem, SearchSteps
from pellucid_counterfactuals.search.recourse.moves import Moves
from pellucid_counterfactuals.search.spaces import differ, places_among_equals
from pellucid_counterfactuals.stability.lasting import UNCHECKED

_SIMILAR = 1.03  # Within this factor of distance, the more plausible answer comes first.
_MAX_CHILDREN = 60_000  # Nodes that are held at once.
_PASSES = 3  # Over a level's nodes. Each pass tightens the bound for the next.
_PASSES_IN_BUDGET = 16  # One pass may use this fraction of the budget.
_LASTING_PASSES = 80  # The same for a lasting answer. That lies in no narrow band, so fewer points find it.
_REFINED = 5  # Sets of columns whose values are refined, beyond those asked for.
_SHORTENED = 2  # The same for the last shortening.
_COARSE_SLACK = 1.5  # A coarse value may lie well past the one that is needed, so the bound on distance is this loose.
_HEAD_START = 8  # Keeps the runners-up of the very best sets of columns from crowding out other sets.
_MAX_TIES = 12  # Equally near points, among which plausibility decides.
_ROUNDING = 1e-9  # Of sums of costs.


class Candidate(NamedTuple):
    effort: float
    distance: float
    points: np.ndarray  # All equally far, such as several categories of one column.


class Search:
    """A node is a row of numbers of moves, at most one for a column."""

    def __init__(self, problem: Problem, row: int, moves: Moves, budget: int, max_columns: int) -> None:
        self.space = space = problem.space[row]
        self.objector = problem.objector
        self.moves = moves
        self.target_rows = problem.target_rows(row)
        self.count = problem.count
        self.max_columns = max_columns
        is_lasting = problem.lasting is not None and problem.lasting.safety[row] > 0
        self.budget_left = budget
        self.pass_budget = max(1, budget // (_LASTING_PASSES if is_lasting else _PASSES_IN_BUDGET))
        self.forced = differ(space.start, space.origin)
        self.efforts = np.where(self.forced, 0, space.costs)[moves.columns]
        self.forced_effort = float(space.costs[self.forced].sum())
        self.forced_distance = float(space.distances(space.start))
        # The hashes of a node's moves add up to one that does not depend on their order.
        rng = np.random.default_rng(0)
        self.move_hashes = rng.integers(2**56, size=len(moves.columns))
        self.column_hashes = rng.integers(2**56, size=len(space.start))
        self.candidates: dict[bytes, Candidate] = {}
        self.refused = False

    def run(self) -> SearchSteps[np.ndarray | str]:
        if self.forced.any():
            yield from self._evaluate(self.space.mend(self.space.start[None]))
        parents = np.empty((1, 0), int)
        for level in range(self.max_columns):
            if not len(parents) or self.budget_left <= 0:
                break
            parents = yield from self._level(parents)
            if level == 0 and len(self.candidates) < self.count:
                yield from self._from_real_rows()
        yield from in_step([self._refine(point) for point in self._leading(_REFINED)])
        shortened = yield from in_step([self._shorten(point) for point in self._leading(_SHORTENED)])
        self._record_each(shortened)
        return self._chosen() if self.candidates else self._why_not()

    def _level(self, parents: np.ndarray) -> SearchSteps[np.ndarray]:
        """Try the parents with one more move each. Returns the failures, the most promising first."""
        nodes = self._children(parents)
        is_first_level = not parents.shape[1]
        effort = self.forced_effort + self.efforts[nodes].sum(axis=1)
        distance = self.forced_distance + self.moves.sizes[nodes].sum(axis=1)
        margins = np.full(len(nodes), np.nan)
        for _ in range(_PASSES):
            max_effort, max_distance = self._bound()
            cheaper = effort < max_effort - _ROUNDING
            nearer = (effort < max_effort + _ROUNDING) & (distance <= _COARSE_SLACK * max_distance)
            untried = np.flatnonzero(np.isnan(margins) & (cheaper | nearer) & ~self._redundant(nodes))
            size = min(self.budget_left, len(nodes) if is_first_level else self.pass_budget)
            chosen = untried[: max(0, size)]
            if not len(chosen):
                break
            margins[chosen] = yield from self._evaluate(self._points(nodes[chosen]))
        if is_first_level:
            yield from self._scan_singly()
        failed = np.flatnonzero(margins < 0)
        failed = failed[np.lexsort((distance[failed], -margins[failed]))]
        return self._varied(nodes[failed])

    def _children(self, parents: np.ndarray) -> np.ndarray:
        """The distinct nodes that add a coarse move of a new column to a parent, within the bound on effort."""
        coarse = np.flatnonzero(self.moves.coarse)
        parents = parents[: max(1, _MAX_CHILDREN // max(1, len(coarse)))]
        effort = self.forced_effort + self.efforts[parents].sum(axis=1)[:, None] + self.efforts[coarse]
        max_effort, _ = self._bound()
        affordable = effort <= max_effort + _ROUNDING
        new_column = (self.moves.columns[parents][..., None] != self.moves.columns[coarse]).all(axis=1)
        parent, move = (affordable & new_column).nonzero()
        nodes = np.column_stack([parents[parent], coarse[move]])
        _, firsts = np.unique(self.move_hashes[nodes].sum(axis=1), return_index=True)
        return nodes[np.sort(firsts)]

    def _varied(self, nodes: np.ndarray) -> np.ndarray:
        """Nodes that come best first, reordered to favour the best of each set of columns over the second best."""
        set_hashes = self.column_hashes[self.moves.columns[nodes]].sum(axis=1)
        priority = (places_among_equals(set_hashes) + 1) * (np.arange(len(nodes)) + _HEAD_START)
        return nodes[np.argsort(priority, kind="stable")]

    def _scan_singly(self) -> SearchSteps[None]:
        """Try the finer single moves that could beat what was found: a tree can flip in a narrow band."""
        max_effort, max_distance = self._bound()
        effort = self.forced_effort + self.efforts
        cheaper = effort < max_effort - _ROUNDING
        nearer = (effort < max_effort + _ROUNDING) & (self.forced_distance + self.moves.sizes < max_distance)
        fine = np.flatnonzero((cheaper | nearer) & ~self.moves.coarse)
        fine = _thinned(fine, min(self.budget_left, self.pass_budget // 2))
        if len(fine):
            yield from self._evaluate(self._points(fine[:, None]))

    def _redundant(self, nodes: np.ndarray) -> np.ndarray:
        """Which nodes change all the columns of an answer, and more."""
        redundant = np.zeros(len(nodes), bool)
        for key in self.candidates:
            changed = np.frombuffer(key, bool) & ~self.forced
            if changed.sum() < nodes.shape[1] and changed.any():
                redundant |= changed[self.moves.columns[nodes]].sum(axis=1) == changed.sum()
        return redundant

    def _from_real_rows(self) -> SearchSteps[None]:
        """Copy what the constraints allow from nearby rows that have the target, then undo all that is not needed."""
        space = self.space
        if len(points := self.target_rows.copied_into(space)):
            self.budget_left -= len(points)
            margins = yield points
            self.refused |= bool((margins == REFUSED).any())
            valid = points[margins >= 0][: self.count + 1]
            pruned = yield from in_step([pruning.prune_changes(space, point) for point in valid])
            self._record_each(pruned)

    def _leading(self, spare: int) -> list[np.ndarray]:
        """The points of the best sets of columns, with so many more than were asked for."""
        max_effort, _ = self._bound()
        leaders = self._ranked()[: self.count + spare]
        return [candidate.points[0] for candidate in leaders if candidate.effort <= max_effort]

    def _shorten(self, point: np.ndarray) -> SearchSteps[np.ndarray]:
        point = yield from pruning.prune_changes(self.space, point)
        return (yield from pruning.shorten_changes(self.space, point))

    def _refine(self, point: np.ndarray) -> SearchSteps[None]:
        """Trade one column against another: a grid over the finer values of the same columns, narrowed twice."""
        columns = np.flatnonzero(differ(point, self.space.origin) & ~np.isnan(point))
        key = differ(point, self.space.origin).tobytes()
        if not (np.isin(columns, self.moves.columns) & self.space.numeric[columns]).any():
            return
        columns = columns[np.isin(columns, self.moves.columns)]
        # Only a corner of the grid is nearer than the best point, so the grid may exceed the budget by that factor.
        grid_size = self.pass_budget * math.factorial(min(len(columns), 3)) / 2
        per_column = max(2, int(grid_size ** (1 / len(columns))))
        if per_column ** len(columns) > _MAX_CHILDREN:
            return
        choices = [np.flatnonzero(self.moves.columns == column) for column in columns]
        for _ in range(3):
            limit = self.candidates[key].distance - self.forced_distance
            choices = [moves[self.moves.sizes[moves] <= limit] for moves in choices]
            grid = np.meshgrid(*(_thinned(moves, per_column) for moves in choices))
            nodes = np.stack(grid, axis=-1).reshape(-1, len(columns))
            nodes = nodes[self.moves.sizes[nodes].sum(axis=1) < limit - 1e-12]
            if len(nodes):
                yield from self._evaluate(self._points(nodes))
            if all(len(moves) <= per_column for moves in choices):
                return
            best = self.candidates[key].points[0]
            choices = [
                self._around(moves, best[column], per_column) for moves, column in zip(choices, columns, strict=True)
            ]

    def _around(self, moves: np.ndarray, value: float, per_column: int) -> np.ndarray:
        """The moves within about two steps of the last grid from `value`."""
        nearest_first = np.argsort(np.abs(self.moves.values[moves] - value))
        count = max(per_column, 4 * len(moves) // per_column)
        return moves[np.sort(nearest_first[:count])]

    def _points(self, nodes: np.ndarray) -> np.ndarray:
        points = np.tile(self.space.start, (len(nodes), 1))
        np.put_along_axis(points, self.moves.columns[nodes], self.moves.values[nodes], axis=1)
        return self.space.mend(points)

    def _evaluate(self, points: np.ndarray) -> SearchSteps[np.ndarray]:
        """The margins of the points, with NaN for those left unchecked. The cheapest are checked first."""
        self.budget_left -= len(points)
        changed = differ(points, self.space.origin)
        distances = self.space.distances(points)
        order = np.lexsort((distances, changed @ self.space.costs))
        margins = np.empty(len(points))
        margins[order] = yield points[order]
        self.refused |= bool((margins == REFUSED).any())
        self._record(points[margins >= 0])
        return np.where(margins == UNCHECKED, np.nan, margins)

    def _record(self, points: np.ndarray) -> None:
        """Keep the nearest of these valid points for each set of columns."""
        changed = differ(points, self.space.origin)
        distances = self.space.distances(points)
        sets = changed @ self.column_hashes
        for set_hash in np.unique(sets):
            members = np.flatnonzero(sets == set_hash)
            columns = changed[members[0]]
            key = columns.tobytes()
            nearest = float(distances[members].min())
            to_beat = self.candidates[key].distance if key in self.candidates else np.inf
            if (columns & ~self.forced).sum() <= self.max_columns and nearest < to_beat:
                ties = members[distances[members] <= nearest + 1e-12]
                effort = round(float(columns @ self.space.costs), 9)
                self.candidates[key] = Candidate(effort, nearest, points[ties[:_MAX_TIES]])

    def _record_each(self, points: list[np.ndarray]) -> None:
        for point in points:
            self._record(point[None])

    def _ranked(self) -> list[Candidate]:
        """The best first, without those that only add columns to a better one."""
        kept: list[tuple[np.ndarray, Candidate]] = []
        for key, candidate in sorted(self.candidates.items(), key=lambda item: item[1][:2]):
            changed = np.frombuffer(key, bool)
            if all((other & ~changed).any() for other, _ in kept):
                kept.append((changed, candidate))
            if len(kept) > self.count + _REFINED:
                break
        return [candidate for _, candidate in kept]

    def _bound(self) -> tuple[float, float]:
        """The effort and distance that a new answer must beat."""
        ranked = self._ranked()
        if len(ranked) < self.count:
            return np.inf, np.inf
        last = ranked[self.count - 1]
        return last.effort, last.distance

    def _chosen(self) -> np.ndarray:
        scored = []
        for candidate in self._ranked():
            scores = np.nan_to_num(self.target_rows.plausibility(candidate.points))
            scored.append((candidate, float(scores.max()), candidate.points[scores.argmax()]))
        chosen: list[np.ndarray] = []
        while scored and len(chosen) < self.count:
            best = scored[0][0]
            similar = [
                i
                for i, (candidate, _, _) in enumerate(scored)
                if candidate.effort == best.effort and candidate.distance <= _SIMILAR * best.distance
            ]
            most_plausible = max(similar, key=lambda i: scored[i][1])
            _, _, point = scored.pop(most_plausible)
            chosen.append(point)
        return np.array(chosen)

    def _why_not(self) -> str:
        if self.refused:
            return f"{self.objector} rejected every change that reached the target."
        if not len(self.target_rows.rows):
            return "No change reached the target, and the model gives it to none of the fitted rows either."
        return (
            f"No change of up to {self.max_columns} columns reached the target, within the constraints and the budget."
        )


def _thinned(items: np.ndarray, max_count: int) -> np.ndarray:
    count = max(0, min(len(items), max_count))
    return items[np.linspace(0, len(items) - 1, count).round().astype(int)]
