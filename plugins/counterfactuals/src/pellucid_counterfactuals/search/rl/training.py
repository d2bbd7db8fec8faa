"""The training loop: rounds of tries, steps of learning, and checks on held-out rows."""

from collections.abc import Callable, Iterator
from typing import Any

import attrs
import numpy as np
import torch

from pellucid import OptionError, Run
from pellucid.data import batches
from pellucid_counterfactuals.search.problem import REFUSED
from pellucid_counterfactuals.search.rl.ddpg import Learner
from pellucid_counterfactuals.search.rl.rounds import Episodes

_BATCH = 128
_STEPS_A_ROUND = 10  # Steps of learning between two rounds of tries.
_STEPS_A_CHECK = 200
_WARM_UP = 200  # Steps in which only the critic learns, from wide tries.
_WARM_UP_NOISE = 0.3
_NOISE = 0.1
_MIN_RISE = 0.002  # Of validity, for a check to count as progress.


@attrs.frozen(kw_only=True)
class Training:
    learner: Learner
    next_round: Callable[[], Episodes]
    validation: Episodes
    reward: Callable[..., Any] | None
    max_steps: int
    patience: int

    def checks(self, run: Run, rng: np.random.Generator) -> Iterator[tuple[dict[str, float], bool]]:
        """Train, and at each check yield its record and whether the actor is the best so far."""
        best, stale = -1.0, 0
        for step in run.steps(range(1, self.max_steps + 1), "training"):
            if step % _STEPS_A_ROUND == 1:
                self._explore(self.next_round(), _WARM_UP_NOISE if step < _WARM_UP else _NOISE, rng)
            losses = self.learner.step(_BATCH, rng, acting=step > min(_WARM_UP, self.max_steps // 4))
            if (step % _STEPS_A_CHECK == 0 and step > _WARM_UP) or step == self.max_steps:
                validity = self._validity()
                yield {"step": step, "validity": validity} | losses, validity >= best
                stale = 0 if validity > best + _MIN_RISE else stale + 1
                best = max(best, validity)
                if stale >= self.patience:
                    return

    def _validity(self) -> float:
        with torch.no_grad():
            actions = self.learner.policy.act(self.learner.actor, self.validation.view.state)
        points = self._points(self.validation, actions)
        return float((self.validation.problem.margins(points, np.arange(len(points))) >= 0).mean())

    def _points(self, episodes: Episodes, actions: torch.Tensor) -> np.ndarray:
        problem, view, _ = episodes
        return self.learner.policy.points(problem, problem.unfolded_space, np.arange(len(actions)), view, actions)

    def _explore(self, episodes: Episodes, noise: float, rng: np.random.Generator) -> None:
        def judge(actions: torch.Tensor) -> tuple[np.ndarray, np.ndarray]:
            points = self._points(episodes, actions)
            return episodes.problem.unfold(points, np.arange(len(points))), self._rewards(episodes, points)

        self.learner.explore(episodes.view, noise, judge, rng)

    def _rewards(self, episodes: Episodes, points: np.ndarray) -> np.ndarray:
        problem = episodes.problem
        rows = np.arange(len(points))
        if self.reward is not None:
            rewards = batches.as_array(self.reward(problem.decode(points, rows), episodes.targets)).astype(float)
            if rewards.shape != (len(points),):
                raise OptionError(f"reward must return one number for each of {len(points)} rows, not {rewards.shape}.")
            if not np.isfinite(rewards).all():
                raise OptionError("reward returned NaN or infinity. It must give each row a number from 0 to 1.")
            return rewards
        margins = problem.margins(points, rows)
        # Half for reaching the target, and half for being near it, which shows the way long before.
        return ((margins >= 0) + (margins != REFUSED) * (1 + np.tanh(margins / 2)) / 2) / 2
