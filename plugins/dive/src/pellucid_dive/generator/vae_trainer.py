"""The steps that train DiVE's generator."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from pellucid.data import batches
from pellucid_dive.generator import objective
from pellucid_dive.generator.networks import Autoencoder
from pellucid_dive.generator.perceptual import Loss
from pellucid_dive.training import loop


class VAETrainer:
    """`read` gives images by number."""

    loss_count = 2  # The reconstruction loss and the penalty.

    def __init__(
        self,
        network: Autoencoder,
        schedule: loop.Schedule,
        read: Callable[[np.ndarray], Tensor],
        reconstruction: Loss,
        beta: float,
    ) -> None:
        self.autoencoder = network
        self.network: nn.Module = network
        self.schedule = schedule
        self.read = read
        self.reconstruction = reconstruction
        self.beta = beta
        self.optimiser = loop.adam([(network, (0.9, 0.99))])
        self.batcher = batches.Batcher(schedule.batch_size + 1)
        self.epoch = -1
        self.order: list[np.ndarray] = []  # The images of each batch of that epoch.

    def backward(self, step: int) -> Tensor:
        network, schedule = self.autoencoder, self.schedule
        images = self.read(self._batch(step))
        shape = (len(images), network.design.latent)
        noise = torch.from_numpy(np.random.default_rng([schedule.seed, 1, step]).standard_normal(shape, np.float32))

        def of_part(part: slice) -> tuple[Tensor, ...]:
            mean, log_variance = network.encode(images[part])
            z = mean + noise[part].to(mean) * (log_variance / 2).exp()
            penalty = objective.penalty(z, mean, log_variance, schedule.images, self.beta)
            reconstruction = self.reconstruction(network.decode(z), images[part])
            losses = torch.stack([reconstruction, penalty]) * (len(z) / len(images))
            loss = losses[0] + objective.annealing(step, schedule.steps) * losses[1]
            return losses.detach(), *torch.autograd.grad(loss, list(network.parameters()))

        return loop.backward_in_parts(network, self.batcher, len(images), of_part)

    def has_collapsed(self) -> bool:
        """Never a reason to stop: each cycle of the annealing lifts the penalty, and unused dimensions come back."""
        return False

    def _batch(self, step: int) -> np.ndarray:
        epoch, batch = divmod(step, self.schedule.batches)
        if epoch != self.epoch:
            shuffled = np.random.default_rng([self.schedule.seed, 0, epoch]).permutation(self.schedule.images)
            self.order = np.array_split(shuffled, self.schedule.batches)
            self.epoch = epoch
        return self.order[batch]
