"""The base of the methods that look for another outcome."""

import functools
from collections.abc import Mapping
from numbers import Real
from typing import Any

import attrs
import numpy as np

from pellucid import (
    Adapter,
    Counterfactual,
    Counterfactuals,
    ModelError,
    explains_rows,
    options,
)
from pellucid_counterfactuals.confirmation import confirmed
from pellucid_counterfactuals.constrained import ConstrainedMethod, Task, needs_probabilities, predict_source
from pellucid_counterfactuals.goals import ClassGoal, Goal, Predictions, RangeGoal
from pellucid_counterfactuals.problem import Answers, Problem
from pellucid_counterfactuals.spaces import differ

_probability = options.between(0, 1) | options.Check(
    lambda v: (
        isinstance(v, tuple | list) and len(v) == 2 and all(isinstance(p, Real) for p in v) and 0 <= v[0] < v[1] <= 1
    ),
    "a range (low, high) within 0 to 1",
)


@attrs.frozen(eq=False, kw_only=True)
class CounterfactualMethod(ConstrainedMethod):
    """A method that looks for another outcome.

    Args:
        probability: The least probability of the wanted class, or a range (low, high) for it.
        count: The most answers for a row. No two change the same columns.
    """

    probability: Any = attrs.field(default=None, validator=_probability | options.none)
    count: int = attrs.field(default=1, validator=options.whole(1, 100))

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.probability is not None and "probabilities" not in self.adapter.capabilities:
            raise ModelError(needs_probabilities("probability"))

    @explains_rows
    def explain(self, X: Any, target: Any = None, *, categorical: Any = None, **request: Any) -> Counterfactuals:
        """Counterfactuals for each row or image.

        Args:
            target: A class, a set of classes of which any will do, or one of these for each row; by default any
                class but the row's own. For regression, a range (low, high), of which one end may be None.
            request: More constraints for this call, or another `margin`, `probability` or `count`.
            categorical: More columns to treat as categories, or a dict from each to names for its codes.
        """
        explainer = self._for_call(X, categorical, request)
        adapter, source = explainer._source(X, categorical)
        with explainer.running(adapter) as run:
            predicted = predict_source(run.adapter, source)
            goal = explainer._goal(adapter, target, predicted)
            parts = explainer._map_tasks(run, source, goal, predicted, explainer._explain_task)
            rows = tuple(row for part in parts for row in part)
            return Counterfactuals(info=run.info(), rows=rows, **explainer._plot_fields(source))

    def _goal(self, adapter: Adapter, target: Any, predicted: Predictions) -> Goal:
        goal: Goal
        if adapter.returns == "values":
            goal = RangeGoal.of(adapter, target, predicted)
        else:
            goal = ClassGoal.of(adapter, target, predicted, self.fitted_predictions, self.margin, self.probability)
        offered = adapter.capabilities
        return attrs.evolve(goal, exact="smooth" not in offered or (self.rounded and "gradient" not in offered))

    def _explain_task(self, adapter: Adapter, task: Task) -> list[Counterfactual]:
        problem, reasons = self._problem(adapter, task)
        answers = _without_search(problem, reasons)
        problem = self._prepared(problem)
        rows = range(len(reasons))
        if waiting := [row for row in rows if row not in answers]:
            answers |= self._solve(problem, waiting)
            failed = [row for row in waiting if isinstance(answers[row], str)]
            answers |= self._from_beyond(problem, failed)
        plausibility = functools.partial(self._plausibility, problem)
        return confirmed(problem, [answers[row] for row in rows], plausibility)

    def _from_beyond(self, problem: Problem, failed: list[int]) -> dict[int, Answers]:
        """A search can leap over a narrow range. Aimed past its near end, shortening leads back into it."""
        goal = problem.goal
        if not isinstance(goal, RangeGoal):
            return {}
        two_sided = [row for row in failed if np.isfinite(goal.wanted[row]).all(1).any()]
        if not two_sided:
            return {}
        wider = attrs.evolve(problem, goal=goal.one_sided(problem.predicted))
        answers: dict[int, Answers] = {}
        for row, points in self._solve(wider, two_sided).items():
            if isinstance(points, str):
                continue
            inside = problem.margins(points, np.full(len(points), row)) >= 0
            if inside.any():
                answers[row] = points[inside]
        return answers

    def _prepared(self, problem: Problem) -> Problem:
        return problem

    def _solve(self, problem: Problem, rows: list[int]) -> Mapping[int, Answers]:
        raise NotImplementedError

    def _plausibility(self, problem: Problem, row: int, points: np.ndarray) -> np.ndarray | None:
        return None


def _without_search(problem: Problem, reasons: list[str | None]) -> dict[int, Answers]:
    """The answers of the rows that are impossible, have their target already, or may not change at all."""
    space = problem.space
    rows = np.arange(len(reasons))
    forced = differ(space.start, space.origin).any(axis=1)
    settled = problem.goal.met(problem.predicted, rows) & ~forced
    settled[settled] = problem.allows(space.origin[settled], rows[settled])
    can_change: Any = (space.low < space.high).any(axis=1) | forced
    for column, levels in space.allowed.items():
        is_other_level = np.arange(levels.shape[1]) != space.start[:, [column]]
        can_change |= (levels & is_other_level).any(axis=1)
    answers: dict[int, Answers] = {}
    for row, reason in enumerate(reasons):
        if reason:
            answers[row] = reason
        elif settled[row]:
            answers[row] = space.origin[[row]]
        elif not can_change[row]:
            answers[row] = "The constraints and the range of the data leave nothing that may change."
    return answers
