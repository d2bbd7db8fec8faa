"""Pertinent positives (Dhurandhar et al., 2018): the least of an input that keeps its class."""

from typing import Any, NamedTuple

import attrs
import numpy as np

from pellucid import Adapter, Essentials
from pellucid.data import EncodedRows
from pellucid_counterfactuals import finishing
from pellucid_counterfactuals.constrained import Task, said_of
from pellucid_counterfactuals.goals import ClassGoal, Said
from pellucid_counterfactuals.gradient import starts
from pellucid_counterfactuals.gradient.cem import Contrastive
from pellucid_counterfactuals.gradient.descent import FLAT, Reached
from pellucid_counterfactuals.problem import Step
from pellucid_counterfactuals.reporting import UNCONFIRMED
from pellucid_counterfactuals.spaces import Space, differ


class _Kept(NamedTuple):
    points: np.ndarray
    kept: np.ndarray
    said: Said
    reasons: list[str | None]


@attrs.frozen(eq=False, kw_only=True)
class PertinentPositive(Contrastive):
    """Replaces as many values as it can by uninformative ones. A value is kept whole, or not at all.

    Example:
        ```python
        from sklearn.datasets import load_iris
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

        from pellucid_counterfactuals import PertinentPositive

        X, y = load_iris(return_X_y=True, as_frame=True)
        model = LinearDiscriminantAnalysis().fit(X, y)
        print(PertinentPositive(model, margin=0.5).fit(X).explain(X[:2]))
        ```
    """

    def explain(self, X: Any, *, categorical: Any = None, **request: Any) -> Essentials:
        """The least of each row or image that keeps its class. `request` holds more constraints for this call."""
        own = self._requested(X, categorical, request)
        adapter, source = own._source(X, categorical)
        with own.running(adapter) as run:
            said = said_of(run.adapter, source)
            goal = ClassGoal.of(adapter, said.labels, said, own.known, own.margin, None)
            parts: list[_Kept] = list(own._each(run, source, goal, said, own._rows))
            points, reasons = (
                np.concatenate([part.points for part in parts]),
                [r for part in parts for r in part.reasons],
            )
            after = Said(*(np.concatenate(field) for field in zip(*(part.said for part in parts), strict=True)))
            kept, rows = np.concatenate([part.kept for part in parts]), np.arange(len(points))
            found = np.array([reason is None for reason in reasons])
            nothing = "Nothing is needed: the uninformative input has this class."
            return Essentials(
                info=run.info(),
                found=found,
                instances=source.decode(points, rows),
                kept=kept[:, np.argsort(source.places)]
                if isinstance(source, EncodedRows)
                else kept.reshape(source.array.shape),
                predictions=goal.predictions(after),
                probabilities=goal.probabilities(after, rows),
                reasons=tuple(
                    reason or (None if some.any() else nothing) for reason, some in zip(reasons, kept, strict=True)
                ),
                data=source.table.plain() if isinstance(source, EncodedRows) else source.array.copy(),
                **own._drawing(source),
            )

    def _rows(self, adapter: Adapter, task: Task) -> _Kept:
        problem, reasons = self._problem(adapter, task)
        space, blank, everyone = problem.space, self._blank(problem), np.arange(len(reasons))
        whole = space.home
        # The range of the data is no reason to keep a value, but the user's constraints are.
        bound = (
            np.zeros(len(blank), bool)
            if task.limits is None
            else np.isfinite(np.c_[task.limits.moves, task.limits.bounds]).any(axis=1)
        )
        open_space = attrs.evolve(
            space, low=np.where(bound, space.low, -np.inf), high=np.where(bound, space.high, np.inf)
        )
        empty = open_space.snapped(np.where(np.isnan(blank) | (np.isnan(whole) & bound), whole, blank))
        for column, levels in space.allowed.items():
            empty[:, column] = (
                whole[:, column]
                if np.isnan(blank[column])
                else np.where(levels[:, int(blank[column])], blank[column], whole[:, column])
            )
        # From the empty input, each value moves towards the row's own, and the whole way counts 1.
        span = np.nan_to_num(np.abs(whole - empty))
        ends: dict[str, Any] = {
            "low": np.fmin(empty, whole),
            "high": np.fmax(empty, whole),
            "scale": np.where(span > 0, span, 1),
        }
        problem = attrs.evolve(problem, space=attrs.evolve(space, home=empty, **ends))
        rows = [row for row, reason in enumerate(reasons) if reason is None]
        chosen = {
            row: starts.unique([empty[row], np.where(space.numeric & ~np.isnan(whole[row]), empty[row], whole[row])])
            for row in rows
        }
        reached = self._descent(problem).reach(problem, rows, chosen) if rows else {}
        least = problem.run(
            {row: _least(attrs.evolve(problem.space[row], origin=empty[row]), whole[row], reached[row]) for row in rows}
        )
        points = space.origin.copy()
        for row, point in least.items():
            points[row], reasons[row] = (points[row], point) if isinstance(point, str) else (point, None)
        said = Said.of(adapter, task.source.decode(points, everyone))
        for row in np.flatnonzero(~(task.goal.met(said, everyone) & problem.allows(points, everyone))).tolist():
            points[row], reasons[row] = space.origin[row], reasons[row] or UNCONFIRMED
        failed = np.array([reason is not None for reason in reasons])
        if failed.any():
            said = Said.of(adapter, task.source.decode(points, everyone))
        kept = ~differ(points, space.origin) & differ(points, blank) & (differ(points, empty) | bound | ~space.numeric)
        return _Kept(points, kept | failed[:, None], said, reasons)


def _least(space: Space, whole: np.ndarray, reached: Reached) -> Step[np.ndarray | str]:
    """Keep values in the order of how far the optimiser moved them, then undo those that are not needed."""
    if reached.flat and not reached.met.any():
        return FLAT
    best: np.ndarray | None = None
    for point in starts.unique(list(reached.points[:3])):
        sizes = np.abs(space.sizes(point))
        order, moved = np.argsort(-sizes, kind="stable"), int(np.count_nonzero(sizes))
        counts = np.unique(
            np.r_[np.linspace(0, moved, 6), np.geomspace(max(1, moved), len(whole), 8)].round().astype(int)
        )
        tries = np.where(np.argsort(order) < counts[:, None], whole, space.home)
        if (valid := (yield tries) >= 0).any():
            own = yield from finishing.undone(space, tries[valid.argmax()])
            if best is None or differ(own, space.home).sum() < differ(best, space.home).sum():
                best = own
    return "Not even the whole input keeps its class within the margin and the constraints." if best is None else best
