"""From a problem to lanes of the optimiser, and from those back to finished answers."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import attrs
import numpy as np
import torch
from torch import Tensor

from pellucid_counterfactuals import finishing
from pellucid_counterfactuals.gradient import retrying, slopes, starts
from pellucid_counterfactuals.gradient.optimiser import Optimiser, Slope
from pellucid_counterfactuals.problem import REFUSED, Answers, Problem, Step
from pellucid_counterfactuals.spaces import Space, differ

FLAT = "The model is flat around this input, as trees are, so there is no slope to follow. Use recourse."
NOT_REACHED = "No change within the constraints reached the target."
_WEIGHTS = 1.5, 6.0, 40.0
_FINISHED = 3
_RETRIES = 4

# From the lanes' starting points and rows to their smooth penalty.
Penalty = Callable[[np.ndarray, np.ndarray], Slope | None]


class Reached(NamedTuple):
    points: np.ndarray  # The best of each lane, in order of loss.
    met: np.ndarray
    flat: bool


@attrs.frozen(kw_only=True)
class Descent:
    """`examples` holds a real input with the target for some rows: a source of categories, and a last resort."""

    optimiser: Optimiser
    penalty: Penalty = lambda starts, owners: None
    guided: bool = True
    examples: Mapping[int, np.ndarray] = attrs.Factory(dict)
    slack: float = 0.005

    def solve(self, problem: Problem, rows: list[int], count: int) -> dict[int, Answers]:
        answers = self._attempts(problem, rows)
        found = {row: own for row, own in answers.items() if not isinstance(own, str)}
        latest, narrower = found, problem
        for _ in range(count - 1):
            narrower = retrying.without_largest(narrower, {row: own[0] for row, own in latest.items()})
            latest = {
                row: own for row, own in self._attempts(narrower, list(latest)).items() if not isinstance(own, str)
            }
            found |= {row: np.vstack([found[row], own]) for row, own in latest.items()}
        return answers | self._ranked(problem, found, count)

    def _attempts(self, problem: Problem, rows: list[int]) -> dict[int, Answers]:
        """Each row's valid points in no order, or why it has none."""
        answers: dict[int, Answers] = {}
        judge = "The rule" if problem.trusted is None else "The rule or the trust filter"
        for attempt in range(_RETRIES + 1):
            if not rows:
                break
            reached = self.reach(problem, rows)
            done = problem.run({row: self._finish(problem.space[row], reached[row], row) for row in rows})
            refused = {row: point for row, (_, point) in done.items() if point is not None}
            for row, (own, _) in done.items():
                objected = isinstance(own, str) and (attempt or row in refused)
                answers[row] = f"{judge} rejected every change that reached the target." if objected else own
            problem, rows = retrying.within_rule(problem, refused), list(refused)
        return answers

    def reach(
        self, problem: Problem, rows: list[int], chosen: Mapping[int, np.ndarray] | None = None
    ) -> dict[int, Reached]:
        """Run the optimiser from some settings of each row's categories."""
        space, chosen = problem.space, chosen or self._starts(problem, rows)
        points = np.concatenate([chosen[row] for row in rows]).repeat(len(_WEIGHTS), axis=0)
        owners = np.repeat(rows, [len(chosen[row]) * len(_WEIGHTS) for row in rows])
        free = (space.low < space.high) & space.numeric & ~np.isnan(space.home)
        flat = np.zeros(len(free), bool)
        with torch.inference_mode(False):
            margin = (
                slopes.of_network(problem, points, owners) if self.guided else slopes.unguided(problem, points, owners)
            )
            native = self.guided and margin is not None
            if margin is None:
                flat[rows] = slopes.is_flat(problem, np.array(rows), free[rows])
                free[flat] = False
                if flat.any():  # The model may merely ignore the columns that are free.
                    flat[flat] = slopes.is_flat(
                        problem, np.flatnonzero(flat), (space.numeric & ~np.isnan(space.home))[flat]
                    )
                margin = slopes.by_differences(problem, points, owners, free[owners])
            low, high = (
                _tensor(np.where(free, (end - space.home) / space.scale, 0)[owners]) for end in (space.low, space.high)
            )
            weights = _tensor(np.resize(_WEIGHTS, len(owners)))
            outcome = self.optimiser.run(margin, self.penalty(points, owners), low, high, weights, self.guided)
        ends, losses, reached = points + outcome.shifts.numpy() * space.scale[owners], outcome.losses.numpy(), {}
        for row in rows:
            own = np.flatnonzero(owners == row)
            total = losses[own] + self.optimiser.l1 * space[row].distances(points[own])
            order = own[np.argsort(total, kind="stable")]
            level = flat[row] or (native and bool(outcome.flat[own].all()))
            reached[row] = Reached(ends[order], np.isfinite(losses[order]), level)
        return reached

    def _starts(self, problem: Problem, rows: list[int]) -> dict[int, np.ndarray]:
        space = problem.space
        chosen = problem.run({row: starts.by_gain(space[row]) for row in rows if self.guided})
        for row in rows:
            more = starts.by_example(space[row], self.examples[row]) if row in self.examples else space.home[[row]]
            chosen[row] = starts.unique([*chosen.get(row, ()), *more])
        return chosen

    def _ranked(self, problem: Problem, found: dict[int, np.ndarray], count: int) -> dict[int, np.ndarray]:
        """Each row's best points by the method's own loss, with a surcharge of `slack` for each changed column."""
        extra = np.zeros(sum(sizes := [len(own) for own in found.values()]))
        if found and self.guided:
            points, owners = np.concatenate(list(found.values())), np.repeat(list(found), sizes)
            with torch.inference_mode(False):
                if penalty := self.penalty(points, owners):
                    extra = penalty(_tensor(np.zeros(points.shape)), torch.arange(len(points)))[0].numpy()
        ranked = {}
        for (row, own), more in zip(found.items(), np.split(extra, np.cumsum(sizes)[:-1]), strict=False):
            moves = np.abs(problem.space[row].sizes(own))
            losses = (moves + self.optimiser.l2 * moves**2).sum(axis=1) * (
                1 + self.slack * (moves > 0).sum(axis=1).clip(max=12)
            )
            ranked[row] = finishing.distinct(problem.space[row], own, losses + more, count)
        return ranked

    def _finish(self, space: Space, reached: Reached, row: int) -> Step[tuple[Answers, np.ndarray | None]]:
        """Valid points, or else the reason and any point that was refused although it met the goal."""
        candidates: dict[bytes, np.ndarray] = {}
        for own in reached.points[reached.met]:
            candidates.setdefault(differ(own, space.home).tobytes(), own)
        points: list[np.ndarray] = []
        for candidate in candidates.values():
            if len(points) < _FINISHED:
                points += yield from finishing.finished(space, candidate, self.slack)
        resorts = [] if reached.met.any() else [reached.points[0]]
        if row in self.examples and not reached.flat:
            known = space.numeric & ~np.isnan(self.examples[row]) & ~np.isnan(space.home)
            resorts.append(np.where(known, self.examples[row], starts.by_example(space, self.examples[row])[-1]))
        for candidate in resorts:
            points = points or (yield from finishing.finished(space, candidate, self.slack))
        if points:
            return np.array(points), None
        tries = space.towards(reached.points[0], np.array([1, 1.02]))
        refused = (yield tries) == REFUSED
        reason = FLAT if reached.flat else NOT_REACHED
        if reason is NOT_REACHED and np.isnan(space.home[space.numeric]).any():
            reason += " This method leaves missing numbers as they are; recourse can fill them in."
        return reason, tries[refused.argmax()] if refused.any() else None


def _tensor(array: np.ndarray) -> Tensor:
    return torch.tensor(array, dtype=torch.float64)
