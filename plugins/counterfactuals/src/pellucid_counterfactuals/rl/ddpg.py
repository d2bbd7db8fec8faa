"""DDPG for episodes of one step (Samoilescu, Van Looveren and Klaise, 2021): the critic learns the reward itself."""

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
import torch
from torch import Tensor, nn

from pellucid_counterfactuals.rl.policy import Policy, View

_MEMORY = 2**24  # Numbers in the replay buffer.


class Replay:
    """The latest experience, as tensors with a row for each try."""

    def __init__(self) -> None:
        self.fields: list[Tensor] = []
        self.count = 0

    def add(self, *fields: Tensor) -> None:
        if not self.fields:
            size = int(np.clip(_MEMORY // sum(own[0].numel() for own in fields), len(fields[0]), 30_000))
            self.fields = [own.new_empty(size, *own.shape[1:]) for own in fields]
        places = (self.count + torch.arange(len(fields[0]))) % len(self.fields[0])
        for store, own in zip(self.fields, fields, strict=True):
            store[places] = own
        self.count += len(places)

    def sample(self, size: int, rng: np.random.Generator) -> list[Tensor]:
        places = torch.from_numpy(rng.integers(min(self.count, len(self.fields[0])), size=size))
        return [store[places] for store in self.fields]


@attrs.define
class Learner:
    policy: Policy
    actor: nn.Module
    critic: nn.Module
    optimisers: tuple[Any, Any]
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
            design = self.policy.design
            reached = self.policy.encode(design.standard(design(points)))
        self.replay.add(*view, actions, reached, torch.tensor(rewards, dtype=torch.float32))

    def step(self, size: int, rng: np.random.Generator, acting: bool) -> dict[str, float]:
        """One update of the critic and, if `acting`, of the actor. Returns the losses."""
        state, codes, standard, error, actions, reached, rewards = self.replay.sample(size, rng)
        losses = {"critic": (self.critic(torch.cat([state, actions], 1))[:, 0] - rewards).square().mean()}
        self._descend(1, losses["critic"], self.critic)
        if acting:
            policy, chosen = self.policy, self.policy.act(self.actor, state)
            moved = policy.moved(codes, chosen)
            (numbers, shares), (own, hot) = policy.design.parts(policy.decode(moved)), policy.design.parts(standard)
            changes = self.sparsity[0] * (numbers + error - own).abs().sum(1)
            for new, old in zip(shares, hot, strict=True):
                changes = changes + self.sparsity[1] * (1 - (new * old).sum(1))
            losses["sparsity"] = changes.mean() / (own.shape[1] + len(hot))
            losses["consistency"] = self.consistency * (moved - reached).square().mean()
            losses["actor"] = -self.critic(torch.cat([state, chosen], 1)).clamp_max(1).mean()
            self._descend(0, losses["actor"] + losses["sparsity"] + losses["consistency"], self.actor)
        return {name: loss.item() for name, loss in losses.items()}

    def _descend(self, which: int, loss: Tensor, network: nn.Module) -> None:
        self.optimisers[which].zero_grad()
        loss.backward(inputs=list(network.parameters()))  # The user's autoencoder gets no gradients.
        self.optimisers[which].step()
