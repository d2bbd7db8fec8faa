"""Branch and bound over one row's space, for an answer of less effort than the best known.

A box is dropped if even its best leaves miss the goal. Otherwise it is split, until the trees answer the same in all of
it. There the real model is asked about one point.
"""

import time

import numpy as np

from pellucid_counterfactuals.proofs.agreement import tree_answers
from pellucid_counterfactuals.proofs.bounds import Boxes, Reach, TreeBounds
from pellucid_counterfactuals.relations.pairs import NO_STATE
from pellucid_counterfactuals.search.goals import ClassGoal, Goal, RangeGoal, as_scores
from pellucid_counterfactuals.search.problem import Problem
from pellucid_counterfactuals.search.spaces import differ

_MAX_NODES = 2**20  # Boxes times nodes that are bounded at once.
_MAX_BOXES = 128
_ROUNDING = 1e-9  # Of sums of costs.


class Proof:
    """Effort is the summed cost of the columns that differ from the start. Those that a range forces are free."""

    def __init__(
        self, problem: Problem, bounds: TreeBounds, row: int, best: np.ndarray | None, max_columns: int
    ) -> None:
        self.problem = problem
        self.bounds = bounds
        self.row = row
        self.space = space = problem.space[row]
        self.costs = np.where(differ(space.start, space.origin), 0, space.costs)
        self.max_columns = max_columns
        self.effort_to_beat = np.inf if best is None else self._effort(best)
        self.better: np.ndarray | None = None  # An answer of less effort, if one turns up.
        self.start_goes_left = bounds.start_goes_left(problem, row)

    def run(self, seconds: float) -> bool:
        """Whether it is proven that no answer takes less effort than the best one, known or `better`."""
        deadline = time.perf_counter() + seconds
        at_once = int(np.clip(_MAX_NODES // len(self.bounds.trees.left), 2, _MAX_BOXES))
        stack = self._whole_space()
        while len(stack.first):
            if time.perf_counter() > deadline:
                return False
            boxes = self._affordable(stack.take(slice(-at_once, None)))
            stack = stack.take(slice(-at_once))
            if not len(boxes.first):
                continue
            reach = self.bounds.reach(boxes, self.start_goes_left)
            hopeful = self._may_meet_goal(reach)
            boxes = boxes.take(hopeful)
            columns = self._columns_to_split(boxes, reach.undecided[hopeful])
            for box in np.flatnonzero(columns < 0).tolist():
                outcome = self._settle(boxes.take(box))
                if outcome is None:
                    return False
                columns[box] = outcome
            stack = stack.joined(_halves(boxes.take(columns >= 0), columns[columns >= 0]))
        return not self._may_need_a_gap()

    def _may_need_a_gap(self) -> bool:
        """The boxes hold no new gaps. An answer with one also changes the column that calls for it."""
        space = self.space
        columns = [] if space.pairs is None else space.pairs.implied_gaps
        columns = [column for column in columns if space.may_be_blank[column] and not np.isnan(space.start[column])]
        return any(self.costs[column] + self.costs.min() < self.effort_to_beat - _ROUNDING for column in columns)

    def _effort(self, point: np.ndarray) -> float:
        return float(differ(point, self.space.start) @ self.costs)

    def _whole_space(self) -> Boxes:
        space = self.space
        first, stop = np.zeros((2, 1, len(space.start)), int)
        for column, values in enumerate(self.bounds.values):
            if column in space.allowed:
                stop[0, column] = len(space.allowed[column])
            elif space.low[column] < space.high[column]:
                # A bound may lie between two values, and then the one outside stands for it.
                first[0, column] = max(0, values.searchsorted(space.low[column], side="right") - 1)
                stop[0, column] = min(len(values), values.searchsorted(space.high[column]) + 1)
        return Boxes(np.ones(first.shape, bool), first, stop)

    def _affordable(self, boxes: Boxes) -> Boxes:
        """The boxes without the changes that are forbidden, too dear or too many, and without those then empty."""
        spare = self.effort_to_beat - _ROUNDING - ~boxes.may_stay @ self.costs
        counts = self.costs > 0
        spare_columns = self.max_columns - (~boxes.may_stay & counts).sum(axis=1)
        is_closed = boxes.may_stay & ((self.costs >= spare[:, None]) | (counts > spare_columns[:, None]))
        for column, levels in self.space.allowed.items():
            others = np.append(0, np.cumsum(levels & (np.arange(len(levels)) != self.space.start[column])))
            is_closed[:, column] |= others[boxes.stop[:, column]] == others[boxes.first[:, column]]
        boxes = boxes._replace(stop=np.where(is_closed, boxes.first, boxes.stop))
        return boxes.take((spare > 0) & (boxes.may_stay | boxes.may_change).all(axis=1))

    def _may_meet_goal(self, reach: Reach) -> np.ndarray:
        problem = self.problem
        hopeful = _best_margins(problem.goal.one_ended(), self.row, self.bounds, reach) >= 0
        if problem.lasting is not None and problem.lasting.safety[self.row]:
            margins = _best_margins(problem.lasting.model.goal.one_ended(), self.row, self.bounds, reach)
            hopeful &= margins >= problem.lasting.least_margin[self.row]
        return hopeful

    def _columns_to_split(self, boxes: Boxes, undecided: np.ndarray) -> np.ndarray:
        """For each box a column, or -1. Whether columns change is settled first, since that uses up the effort."""
        is_open = boxes.may_stay & boxes.may_change
        weights = undecided + 1e-12 * (is_open & self.bounds.unsettles.any(axis=1))
        if self.effort_to_beat < np.inf or self.max_columns < len(self.costs):
            open_weights = weights * is_open
            weights = np.where(open_weights.any(axis=1, keepdims=True), open_weights, weights)
        return np.where(weights.any(axis=1), weights.argmax(axis=1), -1)

    def _settle(self, box: Boxes) -> int | None:
        """For a box in which the trees agree: -1 if it is done with, a column to split it by, or None if in doubt."""
        point = self._nearest_point(box)
        if self._effort(point) >= self.effort_to_beat - _ROUNDING:
            return -1
        if self.problem.margins(point[None], np.array([self.row]))[0] >= 0:
            self.better = point
            self.effort_to_beat = self._effort(point)
            return -1
        pairs = self.space.pairs
        if pairs is None or not pairs.clashing(point[None], self.space.origin)[0]:
            return None
        sizes = box.may_stay + box.stop - box.first
        states = pairs.of_points(point)
        start_states = pairs.of_points(self.space.start)[0]
        for place, column_states in enumerate(pairs.states):
            column = column_states.column
            # A number that leaves the very common value is in the state of all the others, wherever it goes.
            is_rest = column_states.is_rest[column_states.numbers == states[0, place]].any()
            is_known = not box.may_stay[column] and is_rest and states[0, place] != start_states[place]
            is_known |= sizes[column] == 1 and (box.may_stay[column] or column in self.space.allowed)
            states[0, place] = states[0, place] if is_known else NO_STATE
        if pairs.opposed(states, states != pairs.of_points(self.space.origin)).any():
            return -1
        splittable = [column for column in pairs.columns if sizes[column] > 1]
        return next((column for column in splittable if box.may_stay[column] or column in self.space.allowed), None)

    def _nearest_point(self, box: Boxes) -> np.ndarray:
        space = self.space
        point = space.start.copy()
        for column in np.flatnonzero(~box.may_stay).tolist():
            values = self.bounds.values[column][box.first[column] : box.stop[column]]
            if column in space.allowed:
                point[column] = values[space.allowed[column][values.astype(int)] & (values != point[column])][0]
            else:
                values = values.clip(space.low[column], space.high[column])
                point[column] = values[np.abs(values - np.nan_to_num(point[column])).argmin()]
        return point


def _halves(boxes: Boxes, columns: np.ndarray) -> Boxes:
    """Each box split by a column: into staying and changing, or else in the middle of its values."""
    cells = np.arange(len(columns)), columns
    lower, upper = (Boxes(*map(np.copy, boxes)) for _ in range(2))
    middle = np.where(boxes.may_stay[cells], boxes.first[cells], (boxes.first[cells] + boxes.stop[cells]) // 2)
    lower.stop[cells] = upper.first[cells] = middle
    upper.may_stay[cells] = False
    return upper.joined(lower)


def _best_margins(goal: Goal, row: int, bounds: TreeBounds, reach: Reach) -> np.ndarray:
    """(boxes,): no point of a box has a larger margin."""
    trees = bounds.trees
    rows = np.full(len(reach.lowest), row)
    if isinstance(goal, RangeGoal):
        ends = goal.wanted[row].clip(-1e100, 1e100)
        nearest = ends.mean(axis=1).clip(trees.linked(reach.lowest), trees.linked(reach.highest))
        return goal.margins(nearest, rows, safe=False)
    assert isinstance(goal, ClassGoal)
    best = np.full(len(rows), -np.inf)
    for wanted in np.flatnonzero(goal.wanted[row]):
        is_raised = np.arange(len(trees.base)) == (wanted if len(trees.base) > 1 else 1 - wanted)
        raw = np.where(is_raised, reach.highest, reach.lowest)
        scores = as_scores(tree_answers(trees, raw, goal.returns), goal.returns)
        best = np.maximum(best, goal.margins(scores, rows, safe=False))
    return best
