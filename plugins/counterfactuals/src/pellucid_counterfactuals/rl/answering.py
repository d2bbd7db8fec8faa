"""Answers from a trained actor: its own proposal first, and noisy ones for the rows that need more."""

from collections.abc import Callable

import attrs
import numpy as np
import torch
from torch import nn

from pellucid.data import EncodedRows, batches
from pellucid_counterfactuals import finishing
from pellucid_counterfactuals.goals import ClassGoal
from pellucid_counterfactuals.problem import REFUSED, Answers, Problem, Step
from pellucid_counterfactuals.rl.policy import Policy, narrowed
from pellucid_counterfactuals.spaces import Space, differ

_DRAWS = 1, 8, 32, 128
_MAX_CELLS = 2**20


@attrs.define
class Answering:
    problem: Problem
    policy: Policy
    actor: nn.Module
    count: int
    random: Callable[[np.ndarray], np.random.Generator]  # For a row.
    dice: dict[int, np.random.Generator] = attrs.Factory(dict)

    def run(self, rows: list[int]) -> dict[int, Answers]:
        problem, goal, classes = self.problem, self.problem.goal, self.policy.classes
        assert isinstance(goal, ClassGoal)
        own = np.array([classes.index(label) if label in classes else 0 for label in goal.predictions(problem.said)])
        # The likeliest class that will do is tried first.
        ranks = np.argsort(-goal.scores_in(problem.said), axis=1, kind="stable").tolist()
        wanted = {row: [goal.classes[i] for i in ranks[row] if goal.wanted[row, i]] for row in rows}
        choices = {row: [classes.index(label) for label in wanted[row] if label in classes] for row in rows}
        spaces, refused = {row: problem.space[row] for row in rows}, set()
        found: dict[int, dict[bytes, np.ndarray]] = {row: {} for row in rows}
        for attempt, draws in enumerate(_DRAWS):
            waiting = [row for row in rows if len(found[row]) < self.count and choices[row]]
            for part in batches.slices(len(waiting), max(1, _MAX_CELLS // (draws * problem.space.home.shape[1]))):
                owners = np.repeat(waiting[part], draws)
                targets = np.array([choices[row][i % len(choices[row])] for row in waiting[part] for i in range(draws)])
                points = self._proposals(waiting[part], attempt, own[owners], targets)
                margins = problem.margins(points, owners)
                refused |= set(owners[margins == REFUSED].tolist())
                tries = zip(
                    waiting[part],
                    points.reshape(-1, draws, points.shape[1]),
                    margins.reshape(-1, draws) >= 0,
                    strict=True,
                )
                problem.run(
                    {
                        row: self._gather(spaces[row], some[valid], found[row])
                        for row, some, valid in tries
                        if valid.any()
                    }
                )
        answers: dict[int, Answers] = {}
        for row in rows:
            if len(points := np.array(list(found[row].values()))):
                answers[row] = (
                    points[np.argsort(spaces[row].distances(points), kind="stable")] if len(points) > 1 else points
                )
            elif row in refused:
                answers[row] = "The rule rejected every proposal that reached the target."
            else:
                answers[row] = "None of the policy's proposals reached the target within the constraints."
        return answers

    def _proposals(self, rows: list[int], attempt: int, classes: np.ndarray, targets: np.ndarray) -> np.ndarray:
        draws = _DRAWS[attempt]
        owners, noise = np.repeat(rows, draws), np.zeros(1)
        space = self.problem.space[owners]
        if attempt:
            self.dice |= {row: self.random(self.problem.space.origin[row]) for row in rows if row not in self.dice}
            dice, shape = [self.dice[row] for row in rows], (draws, len(self.policy.centre))
            noise = np.vstack(
                [own.standard_normal(shape) * own.exponential(0.05 * attempt, (draws, 1)) for own in dice]
            )
            if isinstance(self.problem.source, EncodedRows):
                _narrow_half(space, draws, dice)
        view = self.policy.view(space, classes, targets)
        with torch.no_grad():
            actions = (self.policy.act(self.actor, view.state) + torch.tensor(noise).float()).clamp(-1, 1)
        return self.policy.points(self.problem, space, owners, view, actions)

    def _gather(self, space: Space, points: np.ndarray, found: dict[bytes, np.ndarray]) -> Step[None]:
        """Add the nearest valid proposals to a row's answers, without their needless changes."""
        if len(points) > 1:
            points = points[np.argsort(space.distances(points), kind="stable")][: 3 * self.count]
        for point in points:
            if self.policy.postprocess is None:  # Undoing a change could undo what the user's function has set right.
                point = yield from finishing.undone(space, point)
            found.setdefault(differ(point, space.origin).tobytes(), point)
            if len(found) >= self.count:
                return


def _narrow_half(space: Space, draws: int, dice: list[np.random.Generator]) -> None:
    """Give half of each row's draws further constraints, in place, so that other columns have to change."""
    for number, rng in enumerate(dice):
        part = slice(number * draws + draws // 2, (number + 1) * draws)
        own = narrowed(space[part], rng)
        space.low[part], space.high[part] = own.low, own.high
        for column, levels in own.allowed.items():
            space.allowed[column][part] = levels
