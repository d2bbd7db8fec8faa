"""Trains a network, in a way that can stop at any step and go on from there."""

import copy
import functools
import math
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

import attrs
import numpy as np
import torch
from torch import Tensor, nn

from pellucid import FileError, OptionError, Run, toolkit
from pellucid.data import batches
from pellucid_dive.training.weights import as_tensors

_KIND = "DiVE checkpoint"
_CHECKPOINT_SECONDS = 60.0
_PATIENCE = 100  # The steps in which a collapsed generator may recover, as one often does early on.
_WARM_UP = 0.03  # The share of the steps over which the learning rate rises.


@attrs.frozen
class Schedule:
    images: int
    epochs: int
    batch_size: int
    learning_rate: float
    seed: int

    @property
    def batches(self) -> int:
        """In an epoch. All are about equally large, and none has a single image."""
        return max(1, min(math.ceil(self.images / self.batch_size), self.images // 2))

    @property
    def steps(self) -> int:
        return self.epochs * self.batches

    def with_steps(self, steps: int) -> "Schedule":
        """The schedule with more epochs, if it needs them to reach so many steps."""
        return attrs.evolve(self, epochs=max(self.epochs, math.ceil(steps / self.batches)))

    def rate(self, step: int) -> float:
        """A short warm-up, then half a cosine."""
        share = (step + 1) / (self.steps + 1)
        return self.learning_rate * min(1, share / _WARM_UP) * (1 + math.cos(math.pi * share)) / 2

    def identity(self) -> dict[str, Any]:
        """What a checkpoint must match. After a failure, training may go on from it at a lower rate."""
        return attrs.asdict(self, filter=attrs.filters.exclude("learning_rate"))


class Trainer(Protocol):
    """What differs from one kind of network to another. A step may depend on its number and the weights alone."""

    network: nn.Module
    optimiser: torch.optim.Adam
    schedule: Schedule
    loss_count: int

    def backward(self, step: int) -> Tensor:
        """Set the parameters' gradients, and return the losses."""

    def has_collapsed(self) -> bool:
        """Whether the network draws much the same image, whatever it is given."""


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
        raise FileError(f"{path} is a saved {kind}, not a checkpoint. Choose another path.")
    return dict(saved)


@attrs.frozen(eq=False)
class Outcome:
    """How far a training got. The network holds the weights of that step."""

    step: int
    history: np.ndarray  # (epochs, losses): the mean of each loss in each epoch
    failure: OptionError | None


def train(run: Run, trainer: Trainer, checkpoints: Checkpoints) -> Outcome:
    """Train to the end of the schedule. If training diverges or collapses, go back to the last checkpoint and stop."""
    schedule = trainer.schedule
    history = next(trainer.network.parameters()).new_zeros(schedule.epochs, trainer.loss_count)
    first = _restore(trainer, history, checkpoints)
    # Saving at once shows a path that cannot be written before any work is done.
    checkpoints.keep(_state(trainer, history, first))
    saved_at = time.monotonic()
    collapsed_since = None

    def stop(what: str) -> Outcome:
        step = _restore(trainer, history, checkpoints)
        kept = f"The last good checkpoint, of step {step}, is kept." if step else "No good state had been reached yet."
        return Outcome(step, history.cpu().numpy(), OptionError(f"Training {what}. {kept} Lower learning_rate."))

    with run.progress(schedule.steps, "training") as bar, torch.enable_grad():
        bar.update(first)
        for step in range(first, schedule.steps):
            epoch, batch = divmod(step, schedule.batches)
            history[epoch] += trainer.backward(step) / schedule.batches
            for group in trainer.optimiser.param_groups:
                group["lr"] = schedule.rate(step)
            trainer.optimiser.step()
            bar.update()
            if batch < schedule.batches - 1 and time.monotonic() - saved_at < _CHECKPOINT_SECONDS:
                continue
            if not all(tensor.isfinite().all() for tensor in (history, *trainer.network.parameters())):
                return stop(f"diverged in epoch {epoch + 1}: its loss, or a network that it asks, gave NaN or infinity")
            if trainer.has_collapsed():
                collapsed_since = step if collapsed_since is None else collapsed_since
                if step < min(collapsed_since + _PATIENCE, schedule.steps - 1):
                    continue
                first_epoch = collapsed_since // schedule.batches + 1
                return stop(f"collapsed in epoch {first_epoch}: the generator draws the same image from every original")
            collapsed_since = None
            checkpoints.keep(_state(trainer, history, step + 1))
            saved_at = time.monotonic()
    trainer.network.zero_grad()
    return Outcome(schedule.steps, history.cpu().numpy(), None)


def adam(groups: Sequence[tuple[nn.Module, tuple[float, float]]]) -> torch.optim.Adam:
    """One optimiser for several networks, each with its own betas."""
    device = next(groups[0][0].parameters()).device
    settings = [{"params": list(network.parameters()), "betas": betas} for network, betas in groups]
    return torch.optim.Adam(settings, fused=device.type in ("cpu", "cuda"))


def backward_in_parts(
    network: nn.Module, batcher: batches.Batcher, count: int, of_part: Callable[[slice], tuple[Tensor, ...]]
) -> Tensor:
    """Sum the losses and the gradients of a batch, which goes in parts if it does not fit in memory.

    `of_part` gives its share of the losses, and then of each parameter's gradient.
    """
    parts = batcher.each(count, of_part)
    losses, *gradients = (functools.reduce(torch.add, terms) for terms in zip(*parts, strict=True))
    for parameter, gradient in zip(network.parameters(), gradients, strict=True):
        parameter.grad = gradient.contiguous()
    return losses


def _state(trainer: Trainer, history: Tensor, step: int) -> dict[str, Any]:
    return {
        "step": step,
        "history": history,
        "weights": dict(trainer.network.state_dict()),
        "moments": trainer.optimiser.state_dict()["state"],
        "learning_rate": trainer.schedule.learning_rate,
    }


def _restore(trainer: Trainer, history: Tensor, checkpoints: Checkpoints) -> int:
    """Go back to the last checkpoint, if there is one. Returns the number of steps that it had taken."""
    saved = checkpoints.last()
    if saved is None:
        return 0
    rate = trainer.schedule.learning_rate
    if saved["step"] == trainer.schedule.steps and saved.get("learning_rate", rate) != rate:
        raise FileError(
            f"The checkpoint {checkpoints.path} holds a finished training with another learning_rate. "
            "Choose another path, or delete it to start afresh."
        )
    history.copy_(torch.as_tensor(saved["history"]))
    trainer.network.load_state_dict(as_tensors(saved["weights"]))
    moments = {number: as_tensors(state) for number, state in saved["moments"].items()}
    trainer.optimiser.load_state_dict(trainer.optimiser.state_dict() | {"state": moments})
    return int(saved["step"])
