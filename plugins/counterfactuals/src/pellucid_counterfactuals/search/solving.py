"""The steps around a method's own search, which are the same for all of them."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import attrs
import numpy as np

from pellucid.data import EncodedRows
from pellucid_counterfactuals.answers import working_ranges
from pellucid_counterfactuals.answers.confirmation import Findings, Plausibility
from pellucid_counterfactuals.search import pruning
from pellucid_counterfactuals.search.breakpoints import Breakpoints
from pellucid_counterfactuals.search.goals import RangeGoal
from pellucid_counterfactuals.search.problem import Answers, Problem, SearchSteps
from pellucid_counterfactuals.search.spaces import differ

Solve = Callable[[Problem, list[int]], Mapping[int, Answers]]

_LOWERINGS = 3  # Of the stability that is asked for. The last one asks for none.
_RANGE_SAFETY = 0.3  # Of an answer's own margin, which its ranges keep, for the values between those that were tried.
_OTHERS_DISAGREE = "The model gave the target to some changes, but the other models did not all agree with any."


class Fallback(NamedTuple):
    """A search that asks less, for the rows that a method's own leaves unanswered, and what to say of its answers."""

    solve: Solve
    note: str


@attrs.frozen
class Solver:
    """A method's own part in finding answers."""

    solve: Solve
    fallback: Fallback | None = None
    prepare: Callable[[Problem], Problem] | None = None  # Adds what must hold in the steps after the search too.
    plausibility: Plausibility | None = None
    may_round: bool = True  # Whether the numbers of its answers may be made round.
    at_boundary: "Solver | None" = None  # A plainer one, for when any answer will do.

    def run(self, problem: Problem, rows: list[int]) -> tuple[Problem, Findings]:
        """The most lasting answers of `solve`, or else of the fallback. The problem asks what each row could meet."""
        if self.prepare is not None:
            problem = self.prepare(problem)
        lowered, answers = _most_lasting(self.solve, problem, rows)
        failed = [row for row in rows if isinstance(answers[row], str)]
        if self.fallback is None or not failed:
            return lowered, Findings(answers)
        if problem.lasting is not None and lowered.lasting is not None:
            safety = lowered.lasting.safety.copy()
            safety[failed] = problem.lasting.safety[failed]
            problem = attrs.evolve(problem, lasting=attrs.evolve(problem.lasting, safety=safety))
        lowered, more = _most_lasting(self.fallback.solve, problem, failed)
        answered = [row for row in failed if not isinstance(more[row], str)]
        return lowered, Findings(answers | more).with_note(self.fallback.note, answered)


def without_search(problem: Problem, reasons: list[str | None]) -> dict[int, Answers]:
    """The answers of the rows that are impossible, have their target already, or may not change at all."""
    space = problem.space
    rows = np.arange(len(reasons))
    forced = differ(space.start, space.origin).any(axis=1)
    settled = problem.goal.met(problem.predicted, rows) & ~forced
    settled[settled] = problem.allows(space.origin[settled], rows[settled])
    if problem.lasting is not None:
        settled[settled] = problem.lasting.others_agree(problem.unfolded_space.origin[settled], rows[settled])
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


def _most_lasting(solve: Solve, problem: Problem, rows: list[int]) -> tuple[Problem, dict[int, Answers]]:
    """Search, and again for less stable answers where only those exist."""
    answers = _search(solve, problem, rows)
    for lowering in range(1, _LOWERINGS + 2):
        lasting = problem.lasting
        if lasting is None:
            break
        rows = [row for row in rows if isinstance(answers[row], str) and lasting.has_met_goal[row]]
        answers |= {row: _OTHERS_DISAGREE for row in rows if lasting.others and lasting.best_safety[row] > -np.inf}
        if not (rows := [row for row in rows if lasting.safety[row]]):
            break
        problem = attrs.evolve(problem, lasting=lasting.lowered(rows, to_boundary=lowering == _LOWERINGS))
        answers |= _search(solve, problem, rows)
    return problem, answers


def _search(solve: Solve, problem: Problem, rows: list[int]) -> dict[int, Answers]:
    answers = dict(solve(problem, rows)) if rows else {}
    return answers | _from_beyond(solve, problem, [row for row in rows if isinstance(answers[row], str)])


def _from_beyond(solve: Solve, problem: Problem, failed: list[int]) -> dict[int, Answers]:
    """A search can leap over a narrow range. Aimed past its near end, shortening leads back into it."""
    goal = problem.goal
    if not isinstance(goal, RangeGoal):
        return {}
    two_sided = [row for row in failed if np.isfinite(goal.wanted[row]).all(1).any()]
    if not two_sided:
        return {}
    wider = attrs.evolve(problem, goal=goal.one_sided(problem.predicted), lasting=None)
    answers: dict[int, Answers] = {}
    for row, points in solve(wider, two_sided).items():
        if isinstance(points, str):
            continue
        inside = problem.margins(points, np.full(len(points), row)) >= 0
        if inside.any():
            answers[row] = points[inside]
    return answers


def from_real_rows(problem: Problem, rows: list[int]) -> dict[int, Answers]:
    """The last resort of a method that found nothing: copy from a nearby row with the target, and undo what can be."""

    def search(row: int) -> SearchSteps[list[np.ndarray]]:
        space = problem.space[row]
        points = problem.target_rows(row).copied_into(space)
        points[:, space.numeric & np.isnan(space.start)] = np.nan  # Only recourse fills gaps.
        margins = yield points
        valid = points[margins >= 0]
        return (yield from pruning.finish(space, valid[0], slack=0)) if len(valid) else []

    if problem.real_rows is None:
        return {}
    finished = problem.run({row: search(row) for row in rows})
    return {row: np.array(points[-1:]) for row, points in finished.items() if points}


def with_ranges(
    problem: Problem, findings: Findings, rows: list[int], breakpoints: Mapping[int, Breakpoints], rounding: bool
) -> Findings:
    """The findings with the range in which each changed number works. `rounding` first makes those numbers round."""
    assert isinstance(problem.source, EncodedRows)
    found = {row: answer for row in rows if not isinstance(answer := findings.answers[row], str)}
    if not found:
        return findings
    is_number = np.array([feature.kind == "number" for feature in problem.source.features])
    steps = working_ranges.round_steps(problem.space[0], is_number)
    owners = np.repeat(list(found), [len(points) for points in found.values()])
    spaces = [problem.space[row] for row in owners]
    points = list(np.concatenate(list(found.values())))
    if rounding:
        roundings = [working_ranges.round_numbers(*answer, steps) for answer in zip(spaces, points, strict=True)]
        points = problem.run_each(roundings, owners)
    scans = [working_ranges.far_ends(*answer, steps, breakpoints) for answer in zip(spaces, points, strict=True)]
    far_ends = problem.with_safety(_RANGE_SAFETY).run_each(scans, owners)
    boundaries = np.flatnonzero(np.diff(owners)) + 1
    return attrs.evolve(
        findings,
        answers=findings.answers | dict(zip(found, np.split(np.array(points), boundaries), strict=True)),
        far_ends=dict(zip(found, np.split(np.array(far_ends), boundaries), strict=True)),
    )
