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
    options,
)
from pellucid_counterfactuals.constrained import ConstrainedMethod, Task, needs_probabilities, said_of
from pellucid_counterfactuals.goals import ClassGoal, Goal, RangeGoal
from pellucid_counterfactuals.problem import Answers, Problem
from pellucid_counterfactuals.reporting import confirmed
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

    def explain(self, X: Any, target: Any = None, *, categorical: Any = None, **request: Any) -> Counterfactuals:
        """Counterfactuals for each row or image.

        Args:
            target: A class, a set of classes of which any will do, or one of these for each row; by default any
                class but the row's own. For regression, a range (low, high), of which one end may be None.
            request: More constraints for this call, or another `margin`, `probability` or `count`.
        """
        own = self._requested(X, categorical, request)
        adapter, source = own._source(X, categorical)
        with own.running(adapter) as run:
            said = said_of(run.adapter, source)
            goal: Goal
            if adapter.returns == "values":
                goal = RangeGoal.of(adapter, target, said)
            else:
                goal = ClassGoal.of(adapter, target, said, own.known, own.margin, own.probability)
            offered = adapter.capabilities
            goal = attrs.evolve(goal, exact="smooth" not in offered or (own.rounded and "gradient" not in offered))
            rows = tuple(row for rows in own._each(run, source, goal, said, own._rows) for row in rows)
            return Counterfactuals(info=run.info(), rows=rows, **own._drawing(source))

    def _rows(self, adapter: Adapter, task: Task) -> list[Counterfactual]:
        problem, reasons = self._problem(adapter, task)
        space, rows = problem.space, np.arange(len(reasons))
        settled = task.goal.met(task.said, rows) & ~differ(space.home, space.origin).any(axis=1)
        settled[settled] = problem.allows(space.origin[settled], rows[settled])
        free: Any = (space.low < space.high).any(axis=1) | differ(space.home, space.origin).any(axis=1)
        for column, levels in space.allowed.items():
            free |= (levels & (np.arange(levels.shape[1]) != space.home[:, [column]])).any(axis=1)
        answers: dict[int, Answers] = {}
        for row, reason in enumerate(reasons):
            if reason or settled[row]:
                answers[row] = reason or space.origin[[row]]
            elif not free[row]:
                answers[row] = "The constraints and the range of the data leave nothing that may change."
        problem = self._prepared(problem)
        if waiting := [row for row in rows.tolist() if row not in answers]:
            answers |= self._solve(problem, waiting)
            answers |= self._from_beyond(problem, [row for row in waiting if isinstance(answers[row], str)])
        return confirmed(
            problem, [answers[row] for row in rows.tolist()], functools.partial(self._plausibility, problem)
        )

    def _from_beyond(self, problem: Problem, failed: list[int]) -> dict[int, Answers]:
        """A search can leap over a narrow range. Aimed past its near end, tightening leads back into it."""
        goal, found = problem.goal, dict[int, Answers]()
        if isinstance(goal, RangeGoal) and (
            rows := [row for row in failed if np.isfinite(goal.wanted[row]).all(1).any()]
        ):
            wider = attrs.evolve(problem, goal=goal.one_sided(problem.said))
            for row, own in self._solve(wider, rows).items():
                if not isinstance(own, str) and len(inside := own[problem.margins(own, np.full(len(own), row)) >= 0]):
                    found[row] = inside
        return found

    def _prepared(self, problem: Problem) -> Problem:
        return problem

    def _solve(self, problem: Problem, rows: list[int]) -> Mapping[int, Answers]:
        raise NotImplementedError

    def _plausibility(self, problem: Problem, row: int, points: np.ndarray) -> np.ndarray | None:
        return None
