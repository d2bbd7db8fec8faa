"""Pertinent positives (Dhurandhar et al., 2018): the least of an input that keeps its class."""

from typing import Any, ClassVar, NamedTuple, Self

import attrs
import numpy as np

from pellucid import Adapter, explains_rows, options
from pellucid.data import EncodedRows
from pellucid_counterfactuals.answers.confirmation import UNCONFIRMED
from pellucid_counterfactuals.methods import contrastive, shared_options
from pellucid_counterfactuals.methods.base import ConstrainedMethod, Task, predict_source
from pellucid_counterfactuals.results.essentials import Essentials
from pellucid_counterfactuals.search import autoencoders, pruning
from pellucid_counterfactuals.search.autoencoders import Autoencoder
from pellucid_counterfactuals.search.goals import ClassGoal, Goal, Predictions
from pellucid_counterfactuals.search.gradient import starts
from pellucid_counterfactuals.search.gradient.descent import FLAT, Candidates
from pellucid_counterfactuals.search.problem import Problem, SearchSteps
from pellucid_counterfactuals.search.spaces import SearchSpace, differ

_NOTHING_NEEDED = "Nothing is needed: the uninformative input has this class."
_NOTHING_ENOUGH = "Not even the whole input keeps its class within the margin and the constraints."
_LOST_ODDS = 0.1  # Of the log-odds. To lose none would take every value that helps at all.
_MAX_RANKINGS = 3  # Of the optimiser's points, each of which ranks the values.


class _Kept(NamedTuple):
    points: np.ndarray
    kept: np.ndarray
    predicted: Predictions
    reasons: list[str | None]


@attrs.frozen(eq=False, kw_only=True)
class PertinentPositive(ConstrainedMethod):
    """Replaces as many values as it can by uninformative ones. A value is kept whole, or not at all.

    Args:
        margin: By how much the class's probability must exceed every other's. By default the model must stay nearly
            as sure as it is of the whole input.

    Example:
        ```python
        from sklearn.datasets import load_iris
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

        from pellucid_counterfactuals import PertinentPositive

        X, y = load_iris(return_X_y=True, as_frame=True)
        model = LinearDiscriminantAnalysis().fit(X, y)
        print(PertinentPositive(model).fit(X).explain(X[:2]))
        ```
    """

    needs_fit: ClassVar[bool] = False

    margin: float | None = attrs.field(  # type: ignore[assignment]
        default=None, validator=options.between(0, 1) | options.Check(lambda v: v == 0, "0") | options.none
    )
    uninformative: Any = shared_options.uninformative()
    l2: float = shared_options.l2()
    autoencoder: Any = shared_options.autoencoder()
    realism: float = shared_options.realism()
    steps: int = shared_options.steps()

    def fit(self, X: Any, y: Any = None, *, categorical: Any = None) -> Self:
        """Take rows or images like those of training, and train an autoencoder on them if one is wanted.

        Args:
            categorical: More columns to treat as categories, or a dict from each to names for its codes.
        """
        super().fit(X, categorical=categorical)
        if self.autoencoder is True:
            with self.running() as run:
                autoencoders.train_small(self, run)
        return self

    @explains_rows
    def explain(self, X: Any, *, categorical: Any = None, **request: Any) -> Essentials:
        """The least of each row or image that keeps its class. `request` holds more constraints for this call.

        Args:
            categorical: More columns to treat as categories, or a dict from each to names for its codes.
        """
        explainer = self._for_call(X, categorical, request)
        adapter, source = explainer._source(X, categorical)
        with explainer.running(adapter) as run:
            before = predict_source(run.adapter, source)
            lead = explainer.margin or 0
            goal = ClassGoal.of(adapter, before.labels, before, explainer.fitted_predictions, lead, None)
            parts: list[_Kept] = list(explainer._map_tasks(run, source, goal, before, explainer._explain_task))
            points = np.concatenate([part.points for part in parts])
            kept = np.concatenate([part.kept for part in parts])
            after = Predictions.concatenate([part.predicted for part in parts])
            reasons = [reason for part in parts for reason in part.reasons]
            found = np.array([reason is None for reason in reasons])
            for row in np.flatnonzero(found & ~kept.any(axis=1)):
                reasons[row] = _NOTHING_NEEDED
            if isinstance(source, EncodedRows):
                kept = kept[:, np.argsort(source.places)]
                data = source.table.plain()
            else:
                kept = kept.reshape(source.array.shape)
                data = source.array.copy()
            rows = np.arange(len(points))
            return Essentials(
                info=run.info(),
                found=found,
                instances=source.decode(points, rows),
                kept=kept,
                predictions=goal.predictions(after),
                probabilities=goal.probabilities(after, rows),
                reasons=tuple(reasons),
                data=data,
                **explainer._plot_fields(source),
            )

    def _explain_task(self, adapter: Adapter, task: Task) -> _Kept:
        problem, reasons = self._problem(adapter, task)
        if self.margin is None:
            problem = attrs.evolve(problem, goal=_NearlyAsSure.as_of(problem.predicted, problem.goal))
        space = problem.space
        blank = contrastive.uninformative_point(self, self.uninformative, problem)
        bounded = np.zeros(len(blank), bool)
        if task.limits is not None:
            bounded = np.isfinite(np.c_[task.limits.moves, task.limits.bounds]).any(axis=1)
        empty = _emptied(space, blank, bounded)

        points = space.origin.copy()
        possible = [row for row, reason in enumerate(reasons) if reason is None]
        for row, outcome in self._search(problem, empty, possible).items():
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
        return _Kept(points, (unchanged & informative) | failed[:, None], predicted, reasons)

    def _search(self, problem: Problem, empty: np.ndarray, rows: list[int]) -> dict[int, np.ndarray | str]:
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
        autoencoder = Autoencoder.of(self, self.autoencoder)
        descent = contrastive.descent(self, problem, autoencoder, l2=self.l2, realism=self.realism, steps=self.steps)
        reached = descent.reach(problem, rows, chosen)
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
