"""Answers from a trained actor: its own proposal first, and noisy ones for the rows that need more."""

from collections.abc import Callable

import attrs
import numpy as np
import torch
from torch import nn

from pellucid.data import EncodedRows, batches
from pellucid_counterfactuals.search import pruning
from pellucid_counterfactuals.search.goals import ClassGoal
from pellucid_counterfactuals.search.problem import REFUSED, Answers, Problem, SearchSteps
from pellucid_counterfactuals.search.rl.policy import Policy, narrowed
from pellucid_counterfactuals.search.spaces import SearchSpace, differ

_DRAWS = 1, 8, 32, 128  # Proposals for a row in each attempt. The first is the actor's own, without noise.
_NOISE = 0.05  # The mean size of the noise on actions grows by this with each attempt.
_MAX_CELLS = 2**20  # Of the proposals that are made at once.


@attrs.define
class Proposer:
    problem: Problem
    policy: Policy
    actor: nn.Module
    random: Callable[[np.ndarray], np.random.Generator]  # For a row.
    rngs: dict[int, np.random.Generator] = attrs.Factory(dict)

    def run(self, rows: list[int]) -> dict[int, Answers]:
        problem = self.problem
        goal = self.problem.goal
        classes = self.policy.classes
        assert isinstance(goal, ClassGoal)
        original_classes = np.array(
            [classes.index(label) if label in classes else 0 for label in goal.predictions(problem.predicted)]
        )
        # The likeliest class that will do is tried first.
        ranks = np.argsort(-goal.scores_in(problem.predicted), axis=1, kind="stable").tolist()
        wanted = {row: [goal.classes[i] for i in ranks[row] if goal.wanted[row, i]] for row in rows}
        choices = {row: [classes.index(label) for label in wanted[row] if label in classes] for row in rows}
        spaces = {row: problem.space[row] for row in rows}
        refused = set()
        found: dict[int, dict[bytes, np.ndarray]] = {row: {} for row in rows}
        for attempt, draws in enumerate(_DRAWS):
            waiting = [row for row in rows if len(found[row]) < self.problem.count and choices[row]]
            for part in batches.slices(len(waiting), max(1, _MAX_CELLS // (draws * problem.space.start.shape[1]))):
                owners = np.repeat(waiting[part], draws)
                targets = np.array([choices[row][i % len(choices[row])] for row in waiting[part] for i in range(draws)])
                points = self._proposals(waiting[part], attempt, original_classes[owners], targets)
                margins = problem.margins(points, owners)
                refused |= set(owners[margins == REFUSED].tolist())
                points_by_row = points.reshape(-1, draws, points.shape[1])
                valid_by_row = margins.reshape(-1, draws) >= 0
                searches = {
                    row: self._gather(spaces[row], row_points[valid], found[row])
                    for row, row_points, valid in zip(waiting[part], points_by_row, valid_by_row, strict=True)
                    if valid.any()
                }
                problem.run(searches)
        answers: dict[int, Answers] = {}
        for row in rows:
            if found[row]:
                answers[row] = _nearest_first(spaces[row], np.array(list(found[row].values())))
            elif row in refused:
                answers[row] = f"{problem.objector} rejected every proposal that reached the target."
            else:
                answers[row] = "None of the policy's proposals reached the target within the constraints."
        return answers

    def _proposals(self, rows: list[int], attempt: int, classes: np.ndarray, targets: np.ndarray) -> np.ndarray:
        draws = _DRAWS[attempt]
        owners = np.repeat(rows, draws)
        noise = np.zeros(1)
        space = self.problem.unfolded_space[owners]
        if attempt:
            self.rngs |= {
                row: self.random(self.problem.unfolded_space.origin[row]) for row in rows if row not in self.rngs
            }
            rngs = [self.rngs[row] for row in rows]
            shape = (draws, len(self.policy.centre))
            noise = np.vstack(
                [rng.standard_normal(shape) * rng.exponential(_NOISE * attempt, (draws, 1)) for rng in rngs]
            )
            if isinstance(self.problem.source, EncodedRows):
                _narrow_half(space, draws, rngs)
        view = self.policy.view(space, classes, targets)
        with torch.no_grad():
            actions = (self.policy.act(self.actor, view.state) + torch.tensor(noise).float()).clamp(-1, 1)
        return self.policy.points(self.problem, space, owners, view, actions)

    def _gather(self, space: SearchSpace, points: np.ndarray, found: dict[bytes, np.ndarray]) -> SearchSteps[None]:
        """Add the nearest valid proposals to a row's answers, without their needless changes."""
        for point in _nearest_first(space, points)[: 3 * self.problem.count]:
            if self.policy.postprocess is None:  # Undoing a change could undo what the user's function has set right.
                point = yield from pruning.prune_changes(space, point)
            found.setdefault(differ(point, space.origin).tobytes(), point)
            if len(found) >= self.problem.count:
                return


def _nearest_first(space: SearchSpace, points: np.ndarray) -> np.ndarray:
    return points[np.argsort(space.distances(points), kind="stable")] if len(points) > 1 else points


def _narrow_half(space: SearchSpace, draws: int, rngs: list[np.random.Generator]) -> None:
    """Give half of each row's draws further constraints, in place, so that other columns have to change."""
    for number, rng in enumerate(rngs):
        part = slice(number * draws + draws // 2, (number + 1) * draws)
        narrower = narrowed(space[part], rng)
        space.low[part] = narrower.low
        space.high[part] = narrower.high
        for column, levels in narrower.allowed.items():
            space.allowed[column][part] = levels
