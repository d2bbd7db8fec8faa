"""The search for pertinent positives: from the empty input, as few values as it can move back to the row's own."""

from typing import Any, NamedTuple, Self

import attrs
import numpy as np

from pellucid import Adapter
from pellucid_counterfactuals.answers.confirmation import UNCONFIRMED
from pellucid_counterfactuals.search import pruning
from pellucid_counterfactuals.search.goals import ClassGoal, Goal, Predictions
from pellucid_counterfactuals.search.gradient import starts
from pellucid_counterfactuals.search.gradient.contrastive import Contrast
from pellucid_counterfactuals.search.gradient.descent import FLAT, Candidates
from pellucid_counterfactuals.search.problem import Problem, SearchSteps
from pellucid_counterfactuals.search.setting import Setting
from pellucid_counterfactuals.search.spaces import SearchSpace, differ
from pellucid_counterfactuals.search.tasks import Task

_NOTHING_NEEDED = "Nothing is needed: the uninformative input has this class."
_NOTHING_ENOUGH = "Not even the whole input keeps its class within the margin and the constraints."
_LOST_ODDS = 0.1  # Of the log-odds. To lose none would take every value that helps at all.
_MAX_RANKINGS = 3  # Of the optimiser's points, each of which ranks the values.


class Kept(NamedTuple):
    """For each row: whether a part was found that is enough, the point, and which of its values are the row's."""

    found: np.ndarray
    points: np.ndarray
    kept: np.ndarray
    predicted: Predictions
    reasons: list[str | None]


def least_kept(setting: Setting, contrast: Contrast, stays_sure: bool, adapter: Adapter, task: Task) -> Kept:
    """With `stays_sure`, the model must stay nearly as sure as it is of the whole input."""
    problem, reasons = setting.problem(adapter, task)
    if stays_sure:
        problem = attrs.evolve(problem, goal=_NearlyAsSure.as_of(problem.predicted, problem.goal))
    space = problem.space
    blank = contrast.uninformative_point(problem)
    bounded = np.zeros(len(blank), bool)
    if task.limits is not None:
        bounded = np.isfinite(np.c_[task.limits.moves, task.limits.bounds]).any(axis=1)
    empty = _emptied(space, blank, bounded)

    points = space.origin.copy()
    possible = [row for row, reason in enumerate(reasons) if reason is None]
    for row, outcome in _search(contrast, problem, empty, possible).items():
        if isinstance(outcome, str):
            reasons[row] = outcome
        else:
            points[row] = outcome

    rows = np.arange(len(reasons))
    predicted = Predictions.of(adapter, task.source.decode(points, rows))
    confirmed = task.goal.met(predicted, rows) & problem.allows(points, rows)
    for row in np.flatnonzero(~confirmed).tolist():
        points[row] = space.origin[row]
        reasons[row] = reasons[row] or UNCONFIRMED
    failed = np.array([reason is not None for reason in reasons])
    if failed.any():
        predicted = Predictions.of(adapter, task.source.decode(points, rows))
    unchanged = ~differ(points, space.origin)
    informative = differ(points, blank) & (differ(points, empty) | bounded | ~space.numeric)
    kept = (unchanged & informative) | failed[:, None]
    for row in np.flatnonzero(~kept.any(axis=1)).tolist():
        reasons[row] = _NOTHING_NEEDED
    return Kept(~failed, points, kept, predicted, reasons)


def _search(contrast: Contrast, problem: Problem, empty: np.ndarray, rows: list[int]) -> dict[int, np.ndarray | str]:
    """From the empty input, each value moves towards the row's own, and the whole way counts 1."""
    if not rows:
        return {}
    whole = problem.space.start
    span = np.nan_to_num(np.abs(whole - empty))
    space = attrs.evolve(
        problem.space,
        start=empty,
        low=np.fmin(empty, whole),
        high=np.fmax(empty, whole),
        scale=np.where(span > 0, span, 1),
    )
    problem = attrs.evolve(problem, space=space)
    with_categories = np.where(space.numeric & ~np.isnan(whole), empty, whole)
    chosen = {row: starts.unique([empty[row], with_categories[row]]) for row in rows}
    reached = contrast.descent(problem).reach(problem, rows, chosen)
    searches = {
        row: _fewest_values(attrs.evolve(space[row], origin=empty[row]), whole[row], reached[row]) for row in rows
    }
    return problem.run(searches)


@attrs.frozen(eq=False, kw_only=True)
class _NearlyAsSure(ClassGoal):
    """Each row keeps its class, and most of that class's log-odds against all others together."""

    least_odds: np.ndarray  # (rows,)

    @classmethod
    def as_of(cls, whole: Predictions, goal: Goal) -> Self:
        odds = _log_odds(whole.scores, goal.wanted, np)
        return cls(**attrs.asdict(goal, recurse=False), least_odds=odds - _LOST_ODDS * np.abs(odds))

    def take(self, rows: np.ndarray) -> Self:
        return attrs.evolve(super().take(rows), least_odds=self.least_odds[rows])

    def margins(self, scores: Any, rows: np.ndarray, xp: Any = np, safe: bool = True) -> Any:
        odds = _log_odds(scores, xp.asarray(self.wanted[rows]), xp)
        return xp.minimum(super().margins(scores, rows, xp, safe), odds - xp.asarray(self.least_odds[rows]))


def _log_odds(scores: Any, wanted: Any, xp: Any) -> Any:
    own = xp.where(wanted, scores, 0).sum(-1)
    others = xp.where(wanted, -np.inf, scores)
    rival = xp.amax(others, -1)
    return own - rival - xp.log(xp.exp(others - rival[..., None]).sum(-1))


def _emptied(space: SearchSpace, blank: np.ndarray, bounded: np.ndarray) -> np.ndarray:
    """Each row with all values uninformative. The data's range is no reason to keep one, but the user's bounds are."""
    whole = space.start
    low = np.where(bounded, space.low, -np.inf)
    high = np.where(bounded, space.high, np.inf)
    stays = np.isnan(blank) | (np.isnan(whole) & bounded)
    empty = attrs.evolve(space, low=low, high=high).snap(np.where(stays, whole, blank))
    for column, levels in space.allowed.items():
        empty[:, column] = whole[:, column]
        if not np.isnan(blank[column]):
            empty[levels[:, int(blank[column])], column] = blank[column]
    return empty


def _fewest_values(space: SearchSpace, whole: np.ndarray, reached: Candidates) -> SearchSteps[np.ndarray | str]:
    """Keep values in the order of how far the optimiser moved them, then undo those that are not needed."""
    if reached.flat and not reached.met.any():
        return FLAT
    best: np.ndarray | None = None
    for point in starts.unique(list(reached.points[:_MAX_RANKINGS])):
        sizes = np.abs(space.change_sizes(point))
        ranks = np.argsort(np.argsort(-sizes, kind="stable"))
        moved = int(np.count_nonzero(sizes))
        # Even steps through the values that moved, and then ever longer ones through the rest.
        counts = np.r_[np.linspace(0, moved, 6), np.geomspace(max(1, moved), len(whole), 8)]
        counts = np.unique(counts.round().astype(int))
        tries = np.where(ranks < counts[:, None], whole, space.start)
        margins = yield tries
        valid = margins >= 0
        if valid.any():
            pruned = yield from pruning.prune_changes(space, tries[valid.argmax()])
            if best is None or differ(pruned, space.start).sum() < differ(best, space.start).sum():
                best = pruned
    return _NOTHING_ENOUGH if best is None else best
