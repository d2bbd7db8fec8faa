"""Trains the generator, in a way that can stop at any step and go on from there."""

import copy
import functools
import math
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import torch
from torch import Tensor

from pellucid import FileError, OptionError, Run, toolkit
from pellucid.data import batches
from pellucid_dive import objective
from pellucid_dive.networks import Autoencoder
from pellucid_dive.perceptual import Loss

_KIND = "DiVE checkpoint"
_CHECKPOINT_SECONDS = 60.0
_WARM_UP = 0.03  # The share of the steps over which the learning rate rises.


@attrs.frozen
class Schedule:
    images: int
    epochs: int
    batch_size: int
    learning_rate: float
    beta: float
    seed: int

    @property
    def batches(self) -> int:
        """In an epoch. All are about equally large, and none has a single image."""
        return max(1, min(math.ceil(self.images / self.batch_size), self.images // 2))

    @property
    def steps(self) -> int:
        return self.epochs * self.batches

    def rate(self, step: int) -> float:
        """A short warm-up, then half a cosine."""
        share = (step + 1) / (self.steps + 1)
        return self.learning_rate * min(1, share / _WARM_UP) * (1 + math.cos(math.pi * share)) / 2


@attrs.define
class Checkpoints:
    """The last good state of one training: in memory, and in a file if there is a path."""

    identity: dict[str, Any]
    memory: dict[str, Any]
    path: str | os.PathLike[str] | None

    def last(self) -> dict[str, Any] | None:
        saved = read_checkpoint(self.path)
        if saved is None:
            return copy.deepcopy(self.memory) if self.memory.get("identity") == self.identity else None
        if differing := [name for name, value in self.identity.items() if saved["identity"].get(name) != value]:
            raise FileError(
                f"The checkpoint {self.path} belongs to a training with other {', '.join(differing)}. "
                "Choose another path, or delete it to start afresh."
            )
        return saved

    def keep(self, state: dict[str, Any]) -> None:
        self.memory.update(copy.deepcopy(state) | {"identity": self.identity})
        if self.path is not None:
            toolkit.write_file(self.path, _KIND, self.memory)


def read_checkpoint(path: str | os.PathLike[str] | None) -> dict[str, Any] | None:
    """The content of a checkpoint file, if there is one."""
    if path is None or not Path(path).expanduser().exists():
        return None
    kind, saved = toolkit.read_file(path)
    if kind != _KIND:
        raise FileError(f"{path} holds a {kind}, not a checkpoint. Choose another path.")
    return dict(saved)


def train(
    run: Run,
    network: Autoencoder,
    read: Callable[[np.ndarray], Tensor],
    reconstruction: Loss,
    schedule: Schedule,
    checkpoints: Checkpoints,
) -> np.ndarray:
    """Train `network` on the images that `read` gives by number. Returns the two losses of each epoch."""
    device = next(network.parameters()).device
    optimiser = torch.optim.Adam(network.parameters(), betas=(0.9, 0.99), fused=device.type in ("cpu", "cuda"))
    first = 0
    history = torch.zeros(schedule.epochs, 2, device=device)
    if saved := checkpoints.last():
        first = saved["step"]
        history = torch.as_tensor(saved["history"], device=device)
        network.load_state_dict(_tensors(saved["weights"]))
        moments = {number: _tensors(state) for number, state in saved["moments"].items()}
        optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})

    def keep(step: int) -> float:
        if not all(tensor.isfinite().all() for tensor in (history, *network.parameters())):
            raise OptionError(
                f"Training diverged in epoch {(step - 1) // schedule.batches + 1}: its loss is no longer finite. "
                "The last good checkpoint is kept. Lower learning_rate, or check the perceptual network."
            )
        weights = dict(network.state_dict())
        moments = optimiser.state_dict()["state"]
        checkpoints.keep({"step": step, "history": history, "weights": weights, "moments": moments})
        return time.monotonic()

    batcher = batches.Batcher(schedule.batch_size + 1)
    # Saving at once shows a path that cannot be written before any work is done.
    saved_at = keep(first)
    order = None
    with run.progress(schedule.steps, "training") as bar, torch.enable_grad():
        bar.update(first)
        for step in range(first, schedule.steps):
            epoch, batch = divmod(step, schedule.batches)
            if order is None or batch == 0:
                shuffled = np.random.default_rng([schedule.seed, 0, epoch]).permutation(schedule.images)
                order = np.array_split(shuffled, schedule.batches)
            losses = _backward(network, read(order[batch]), reconstruction, schedule, step, batcher)
            optimiser.param_groups[0]["lr"] = schedule.rate(step)
            optimiser.step()
            history[epoch] += losses / schedule.batches
            bar.update()
            if batch == schedule.batches - 1 or time.monotonic() - saved_at > _CHECKPOINT_SECONDS:
                saved_at = keep(step + 1)
    return history.cpu().numpy()


def _backward(
    network: Autoencoder, images: Tensor, reconstruction: Loss, schedule: Schedule, step: int, batcher: batches.Batcher
) -> Tensor:
    """Set the parameters' gradients, and return the two losses. A batch that does not fit in memory goes in parts."""
    shape = (len(images), network.design.latent)
    parameters = list(network.parameters())
    noise = torch.from_numpy(np.random.default_rng([schedule.seed, 1, step]).standard_normal(shape, np.float32))

    def of_part(part: slice) -> tuple[Tensor, ...]:
        mean, log_variance = network.encode(images[part])
        z = mean + noise[part].to(mean) * (log_variance / 2).exp()
        penalty = objective.penalty(z, mean, log_variance, schedule.images, schedule.beta)
        losses = torch.stack([reconstruction(network.decode(z), images[part]), penalty]) * (len(z) / len(images))
        loss = losses[0] + objective.annealing(step, schedule.steps) * losses[1]
        return losses.detach(), *torch.autograd.grad(loss, parameters)

    parts = batcher.each(len(images), of_part)
    losses, *slopes = (functools.reduce(torch.add, terms) for terms in zip(*parts, strict=True))
    for parameter, slope in zip(parameters, slopes, strict=True):
        parameter.grad = slope.contiguous()
    return losses


def _tensors(arrays: dict[str, Any]) -> dict[str, Tensor]:
    return {name: torch.as_tensor(array) for name, array in arrays.items()}
