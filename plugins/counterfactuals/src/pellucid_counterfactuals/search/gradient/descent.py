"""From a problem to lanes of the optimiser, and from those back to finished answers."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import attrs
import numpy as np
import torch
from torch import Tensor

from pellucid_counterfactuals.search import pruning, solving
from pellucid_counterfactuals.search.gradient import gradients, restarts, starts
from pellucid_counterfactuals.search.gradient.optimiser import Optimiser, ValueAndGradient
from pellucid_counterfactuals.search.problem import REFUSED, Answers, Problem, SearchSteps
from pellucid_counterfactuals.search.spaces import SearchSpace, differ

FLAT = "The model is flat around this input, as trees are, so there is no slope to follow. Use recourse."
NOT_REACHED = "No change within the constraints reached the target."
_WEIGHTS = 1.5, 6.0, 40.0  # Of the prediction's loss: a lane for each, from patient to forceful.
_MAX_FINISHED = 3  # Finishing a candidate takes many predictions.
_RETRIES = 4  # In a smaller box, after a point was refused; or with a higher aim, after one did not last.
_OVERSHOOT = 2  # Times what a point that met the optimiser's aim lacked to last.
_MAX_SURCHARGED = 12  # Changed columns. Without a cap, the count would decide everything on images.

# From the lanes' starting points and rows to their smooth penalty.
Penalty = Callable[[np.ndarray, np.ndarray], ValueAndGradient]


class Candidates(NamedTuple):
    points: np.ndarray  # The best of each lane, in order of loss.
    met: np.ndarray
    flat: bool


class Attempt(NamedTuple):
    answers: Answers
    refused: np.ndarray | None = None  # A point that met the goal, and was refused.
    shortfall: float = 0  # The margin that the optimiser's point lacked to last.


@attrs.frozen(kw_only=True)
class Descent:
    """`examples` holds a real input with the target for some rows: a source of categories, and a last resort."""

    optimiser: Optimiser
    penalty: Penalty | None = None
    guided: bool = True
    examples: Mapping[int, np.ndarray] = attrs.Factory(dict)
    slack: float = 0.005

    def solve(self, problem: Problem, rows: list[int]) -> dict[int, Answers]:
        answers = self._attempts(problem, rows)
        found = _successes(answers)
        latest = found
        narrower = problem
        for _ in range(problem.count - 1):
            narrower = restarts.without_largest(narrower, {row: points[0] for row, points in latest.items()})
            latest = _successes(self._attempts(narrower, list(latest)))
            found |= {row: np.vstack([found[row], points]) for row, points in latest.items()}
        return answers | self._ranked(problem, found)

    def _attempts(self, problem: Problem, rows: list[int]) -> dict[int, Answers]:
        """Each row's valid points in no order, or why it has none."""
        answers: dict[int, Answers] = {}
        whole = problem
        objected = set()
        for _ in range(_RETRIES + 1):
            if not rows:
                break
            reached = self.reach(problem, rows)
            done = problem.run({row: self._finish(problem.space[row], reached[row], row) for row in rows})
            refused = {row: attempt.refused for row, attempt in done.items() if attempt.refused is not None}
            objected |= set(refused)
            for row, attempt in done.items():
                is_rejected = isinstance(attempt.answers, str) and row in objected
                rejection = f"{problem.objector} rejected every change that reached the target."
                answers[row] = rejection if is_rejected else attempt.answers
            shortfalls = np.zeros(len(problem.overshoot))
            shortfalls[rows] = [done[row].shortfall for row in rows]
            problem = restarts.within_rule(problem, refused)
            problem = attrs.evolve(problem, overshoot=problem.overshoot + _OVERSHOOT * shortfalls)
            rows = [row for row in rows if row in refused or shortfalls[row]]
        failed = [row for row, answer in answers.items() if isinstance(answer, str) and answer is not FLAT]
        return answers | solving.from_real_rows(whole, failed)

    def reach(
        self, problem: Problem, rows: list[int], chosen: Mapping[int, np.ndarray] | None = None
    ) -> dict[int, Candidates]:
        """Run the optimiser from some settings of each row's categories."""
        space = problem.space
        chosen = chosen or self._starts(problem, rows)
        points = np.concatenate([chosen[row] for row in rows]).repeat(len(_WEIGHTS), axis=0)
        owners = np.repeat(rows, [len(chosen[row]) * len(_WEIGHTS) for row in rows])
        has_number = space.numeric & ~np.isnan(space.start)
        free = (space.low < space.high) & has_number
        flat = np.zeros(len(free), bool)
        with torch.inference_mode(False):
            follow = gradients.of_network if self.guided else gradients.unguided
            margin = follow(problem, points, owners)
            has_gradients = self.guided and margin is not None
            if margin is None:
                flat[rows] = gradients.is_flat(problem, np.array(rows), free[rows])
                free[flat] = False
                if flat.any():  # The model may merely ignore the columns that are free.
                    flat[flat] = gradients.is_flat(problem, np.flatnonzero(flat), has_number[flat])
                margin = gradients.by_differences(problem, points, owners, free[owners])
            low = _tensor(np.where(free, (space.low - space.start) / space.scale, 0)[owners])
            high = _tensor(np.where(free, (space.high - space.start) / space.scale, 0)[owners])
            weights = _tensor(np.resize(_WEIGHTS, len(owners)))
            penalty = None if self.penalty is None else self.penalty(points, owners)
            outcome = self.optimiser.run(margin, penalty, low, high, weights, self.guided)
        ends = points + outcome.shifts.numpy() * space.scale[owners]
        losses = outcome.losses.numpy()
        reached = {}
        for row in rows:
            lanes = np.flatnonzero(owners == row)
            total = losses[lanes] + space[row].distances(points[lanes])
            order = lanes[np.argsort(total, kind="stable")]
            is_flat = flat[row] or (has_gradients and bool(outcome.flat[lanes].all()))
            reached[row] = Candidates(ends[order], np.isfinite(losses[order]), is_flat)
        return reached

    def _starts(self, problem: Problem, rows: list[int]) -> dict[int, np.ndarray]:
        space = problem.space
        chosen = problem.run({row: starts.by_gain(space[row]) for row in rows if self.guided})
        for row in rows:
            more = starts.by_example(space[row], self.examples[row]) if row in self.examples else space.start[[row]]
            chosen[row] = starts.unique([*chosen.get(row, ()), *more])
        return chosen

    def _ranked(self, problem: Problem, found: dict[int, np.ndarray]) -> dict[int, np.ndarray]:
        """Each row's best points by the method's own loss, with a surcharge of `slack` for each changed column."""
        counts = [len(points) for points in found.values()]
        penalties = np.zeros(sum(counts))
        if found and self.guided and self.penalty is not None:
            all_points = np.concatenate(list(found.values()))
            with torch.inference_mode(False):
                penalty = self.penalty(all_points, np.repeat(list(found), counts))
                no_shift = _tensor(np.zeros(all_points.shape))
                penalties = penalty(no_shift, torch.arange(len(all_points)))[0].numpy()
        ranked = {}
        by_row = np.split(penalties, np.cumsum(counts)[:-1])
        for (row, points), row_penalties in zip(found.items(), by_row, strict=False):
            sizes = np.abs(problem.space[row].change_sizes(points))
            elastic_net = (sizes + self.optimiser.l2 * sizes**2).sum(axis=1)
            surcharge = 1 + self.slack * (sizes > 0).sum(axis=1).clip(max=_MAX_SURCHARGED)
            losses = elastic_net * surcharge + row_penalties
            ranked[row] = pruning.distinct(problem.space[row], points, losses, problem.count)
        return ranked

    def _finish(self, space: SearchSpace, reached: Candidates, row: int) -> SearchSteps[Attempt]:
        candidates: dict[bytes, np.ndarray] = {}
        for point in reached.points[reached.met]:
            candidates.setdefault(differ(point, space.start).tobytes(), point)
        points: list[np.ndarray] = []
        for candidate in candidates.values():
            if len(points) < _MAX_FINISHED:
                points += yield from pruning.finish(space, candidate, self.slack)
        fallbacks = [] if reached.met.any() else [reached.points[0]]
        if row in self.examples and not reached.flat:
            known = space.numeric & ~np.isnan(self.examples[row]) & ~np.isnan(space.start)
            fallbacks.append(np.where(known, self.examples[row], starts.by_example(space, self.examples[row])[-1]))
        for candidate in fallbacks:
            if not points:
                points = yield from pruning.finish(space, candidate, self.slack)
        if points:
            return Attempt(np.array(points))
        tries = space.interpolate(reached.points[0], np.array([1, 1.02]))  # The point, and one just past it.
        margins = yield tries
        refused = margins == REFUSED
        reason = FLAT if reached.flat else NOT_REACHED
        if reason is NOT_REACHED and np.isnan(space.start[space.numeric]).any():
            reason += " This method leaves missing numbers as they are; recourse can fill them in."
        if refused.any():
            return Attempt(reason, refused=tries[refused.argmax()])
        return Attempt(reason, shortfall=max(0, -margins[0]) if reached.met.any() else 0)


def _successes(answers: Mapping[int, Answers]) -> dict[int, np.ndarray]:
    return {row: answer for row, answer in answers.items() if not isinstance(answer, str)}


def _tensor(array: np.ndarray) -> Tensor:
    return torch.tensor(array, dtype=torch.float64)
