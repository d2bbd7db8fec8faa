"""DDPG for episodes of one step (Samoilescu, Van Looveren and Klaise, 2021): the critic learns the reward itself."""

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
import torch
from torch import Tensor, nn

from pellucid_counterfactuals.search.rl.policy import Policy, View

# The replay buffer holds at most so many numbers, and so many tries. Older ones say little of the present actor.
_MAX_NUMBERS = 2**24
_MAX_TRIES = 30_000


class Replay:
    """The latest experience, as tensors with a row for each try."""

    def __init__(self) -> None:
        self.fields: list[Tensor] = []
        self.count = 0

    def add(self, *fields: Tensor) -> None:
        if not self.fields:
            row_size = sum(field[0].numel() for field in fields)
            size = int(np.clip(_MAX_NUMBERS // row_size, len(fields[0]), _MAX_TRIES))
            self.fields = [field.new_empty(size, *field.shape[1:]) for field in fields]
        places = (self.count + torch.arange(len(fields[0]))) % len(self.fields[0])
        for store, field in zip(self.fields, fields, strict=True):
            store[places] = field
        self.count += len(places)

    def sample(self, size: int, rng: np.random.Generator) -> list[Tensor]:
        places = torch.from_numpy(rng.integers(min(self.count, len(self.fields[0])), size=size))
        return [store[places] for store in self.fields]


@attrs.define
class Learner:
    policy: Policy
    actor: nn.Module
    critic: nn.Module
    actor_optimiser: Any
    critic_optimiser: Any
    sparsity: tuple[float, float]  # For numbers, and for categories.
    consistency: float
    replay: Replay = attrs.Factory(Replay)

    def explore(
        self,
        view: View,
        noise: float,
        judge: Callable[[Tensor], tuple[np.ndarray, np.ndarray]],
        rng: np.random.Generator,
    ) -> None:
        """Try noisy actions. `judge` gives their points and rewards."""
        with torch.no_grad():
            actions = self.policy.act(self.actor, view.state)
            # Tries of all sizes, so that the critic sees both the boundary and what lies beyond it.
            sizes = noise * rng.exponential(size=(len(actions), 1))
            actions = (actions + torch.from_numpy(sizes * rng.standard_normal(actions.shape)).float()).clamp(-1, 1)
            points, rewards = judge(actions)
            encoding = self.policy.encoding
            reached = self.policy.encode(encoding.standard(encoding(points)))
        self.replay.add(*view, actions, reached, torch.tensor(rewards, dtype=torch.float32))

    def step(self, size: int, rng: np.random.Generator, acting: bool) -> dict[str, float]:
        """One update of the critic and, if `acting`, of the actor. Returns the losses."""
        state, codes, standard, error, actions, reached, rewards = self.replay.sample(size, rng)
        expected_rewards = self.critic(torch.cat([state, actions], 1))[:, 0]
        losses = {"critic": (expected_rewards - rewards).square().mean()}
        _descend(self.critic_optimiser, losses["critic"], self.critic)
        if acting:
            policy = self.policy
            chosen = policy.act(self.actor, state)
            moved = policy.moved(codes, chosen)
            new_numbers, new_categories = policy.encoding.parts(policy.decode(moved))
            old_numbers, old_categories = policy.encoding.parts(standard)
            number_weight, category_weight = self.sparsity
            changes = number_weight * (new_numbers + error - old_numbers).abs().sum(1)
            for new, old in zip(new_categories, old_categories, strict=True):
                changes = changes + category_weight * (1 - (new * old).sum(1))
            losses["sparsity"] = changes.mean() / (old_numbers.shape[1] + len(old_categories))
            losses["consistency"] = self.consistency * (moved - reached).square().mean()
            losses["actor"] = -self.critic(torch.cat([state, chosen], 1)).clamp_max(1).mean()
            _descend(self.actor_optimiser, losses["actor"] + losses["sparsity"] + losses["consistency"], self.actor)
        return {name: loss.item() for name, loss in losses.items()}


def _descend(optimiser: Any, loss: Tensor, network: nn.Module) -> None:
    optimiser.zero_grad()
    loss.backward(inputs=list(network.parameters()))  # The user's autoencoder gets no gradients.
    optimiser.step()
