"""The rows that the actor practises on, each with a random target."""

from typing import Any, NamedTuple

import attrs
import numpy as np

from pellucid import Adapter
from pellucid.data import EncodedRows
from pellucid_counterfactuals.search.goals import ClassGoal, Predictions
from pellucid_counterfactuals.search.problem import Problem
from pellucid_counterfactuals.search.rl.policy import Policy, View, narrowed
from pellucid_counterfactuals.search.setting import Setting
from pellucid_counterfactuals.search.spaces import Pixels
from pellucid_counterfactuals.search.tasks import Task, row_size

# A round of exploring takes as many rows as these allow.
_MIN_ROUND_ROWS = 16
_MAX_ROUND_ROWS = 1024
_MAX_ROUND_CELLS = 2**18


class Episodes(NamedTuple):
    """Some fitted rows, each with another class as its target."""

    problem: Problem
    view: View
    targets: np.ndarray


@attrs.define(eq=False, slots=False)
class Rounds:
    """Splits the fitted rows into those for training and those that are `held_out`."""

    adapter: Adapter
    source: EncodedRows | Pixels
    predictions: Predictions
    policy: Policy
    margin: float
    probability: Any
    rng: np.random.Generator

    def __attrs_post_init__(self) -> None:
        assert self.predictions.labels is not None
        self.classes = np.array([self.policy.classes.index(label) for label in self.predictions.labels.tolist()])
        self.size = int(np.clip(_MAX_ROUND_CELLS // row_size(self.source), _MIN_ROUND_ROWS, _MAX_ROUND_ROWS))
        held_out_count = min(self.size, len(self.classes) // 5)
        self.held_out, self.training_rows = np.split(self.rng.permutation(len(self.classes)), [held_out_count])

    def draw(self) -> np.ndarray:
        """The rows of the next round."""
        return self.rng.choice(self.training_rows, self.size)

    def episodes(self, rows: np.ndarray, setting: Setting, narrow: bool = False) -> Episodes:
        """With `narrow`, each row also gets random constraints."""
        classes = self.policy.classes
        targets = (self.classes[rows] + self.rng.integers(1, max(2, len(classes)), len(rows))) % len(classes)
        labels = [classes[target] for target in targets]
        source = self.source.take(rows)
        predicted = self.predictions.take(rows)
        adapter = attrs.evolve(self.adapter, classes=classes)
        goal = ClassGoal.of(adapter, labels, predicted, self.predictions, self.margin, self.probability)
        problem, _ = setting.problem(self.adapter, Task(source, goal, predicted, setting.limits(source)))
        problem = problem.with_safety(1)
        if narrow:
            problem = attrs.evolve(problem, unfolded_space=narrowed(problem.unfolded_space, self.rng))
        view = self.policy.view(problem.unfolded_space, self.classes[rows], targets)
        return Episodes(problem, view, np.array(labels))
