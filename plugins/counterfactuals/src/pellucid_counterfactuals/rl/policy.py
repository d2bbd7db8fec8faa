"""The actor's view of a row, and how its action becomes a point within the row's space."""

from collections.abc import Callable
from typing import Any, NamedTuple

import attrs
import numpy as np
import torch
from torch import Tensor, nn

from pellucid.data import batches
from pellucid_counterfactuals.autoencoders import Coder, Design
from pellucid_counterfactuals.problem import Problem
from pellucid_counterfactuals.spaces import Pixels, Space

_REACH = 4.0  # How far an action can move a code, in its deviations.


class View(NamedTuple):
    state: Tensor  # The code, the row's class, its target and its constraints.
    codes: Tensor
    standard: Tensor
    error: Tensor  # What the autoencoder loses of the row's numbers.


@attrs.frozen(eq=False)
class Policy:
    design: Design
    coder: Coder
    centre: Tensor  # Of the fitted codes.
    spread: Tensor
    classes: tuple[Any, ...]
    postprocess: Callable[..., Any] | None

    @property
    def width(self) -> int:
        """Of a state."""
        design = self.design
        constraints = len(design.numeric) + design.shape[0] if len(design.shape) == 1 else 0
        return len(self.centre) + 2 * len(self.classes) + constraints

    def encode(self, standard: Tensor) -> Tensor:
        assert self.coder.encode is not None
        return (self.coder.encode(standard) - self.centre) / self.spread

    def decode(self, codes: Tensor) -> Tensor:
        assert self.coder.decode is not None
        return self.coder.decode(codes * self.spread + self.centre)

    def view(self, space: Space, classes: np.ndarray, targets: np.ndarray) -> View:
        design = self.design
        standard = design.standard(design(space.home))
        with torch.no_grad():
            codes = self.encode(standard)
            error = design.parts(standard - self.decode(codes))[0]
        parts = [own[:, None] == np.arange(len(self.classes)) for own in (classes, targets)]
        if len(design.shape) == 1:
            room = (
                np.nan_to_num((end - space.home) / space.scale)[:, design.numeric] for end in (space.low, space.high)
            )
            parts += [*(np.tanh(own / 2) for own in room), *(space.allowed[column] for column in design.levels)]
        return View(torch.cat([codes, torch.tensor(np.hstack(parts), dtype=torch.float32)], 1), codes, standard, error)

    def act(self, actor: nn.Module, state: Tensor) -> Tensor:
        """Actions from -1 to 1."""
        return actor(state).tanh()

    def moved(self, codes: Tensor, actions: Tensor) -> Tensor:
        return codes + _REACH * actions

    def points(self, problem: Problem, space: Space, rows: np.ndarray, view: View, actions: Tensor) -> np.ndarray:
        """The decoded actions, brought within the constraints and onto the columns' grids. `space` is theirs."""
        with torch.no_grad():
            numbers, categories = self.design.parts(self.decode(self.moved(view.codes, actions)))
        points, numeric = space.home.copy(), self.design.numeric
        points[:, numeric] = (numbers + view.error).numpy() * self.design.scale + self.design.centre
        points = np.where(np.isnan(space.home), np.nan, points)
        for column, shares in zip(self.design.levels, categories, strict=True):
            allowed = space.allowed[column]
            best = np.where(allowed, shares.numpy(), -np.inf).argmax(axis=1)
            points[:, column] = np.where(allowed.any(axis=1), best, space.home[:, column])
        points = space.snapped(points)
        return points if self.postprocess is None else _processed(self.postprocess, problem, space, rows, points)


def _processed(
    function: Callable[..., Any], problem: Problem, space: Space, rows: np.ndarray, points: np.ndarray
) -> np.ndarray:
    source = problem.source
    new = function(source.decode(points, rows), source.decode(space.origin, rows))
    if isinstance(source, Pixels):
        return space.snapped(batches.as_array(new).reshape(points.shape).astype(float))
    table = source.table.with_rows(batches.aligned(new, source.table.names, None))
    new = np.column_stack(
        [own.encode(table.column(place)) for own, place in zip(source.features, source.places, strict=True)]
    )
    new = np.where(np.isnan(new), space.home, new)
    for column, levels in space.allowed.items():
        chosen = np.nan_to_num(new[:, column], nan=levels.shape[1]).astype(int)
        allowed = np.pad(levels, ((0, 0), (0, 1)))[np.arange(len(new)), chosen]
        new[:, column] = np.where(allowed, chosen, space.home[:, column])
    return space.snapped(new)


def narrowed(space: Space, rng: np.random.Generator) -> Space:
    """Random further constraints on each row: some columns frozen, some one-way, some with less room."""
    shape = space.home.shape
    strictness = rng.uniform(0, 0.5, (shape[0], 1))
    frozen = rng.random(shape) < strictness
    ends = []
    for end in (space.low, space.high):
        share = np.where(rng.random(shape) < strictness, rng.random(shape) * (rng.random(shape) < 0.5), 1) * ~frozen
        ends.append(
            np.where((share == 1) | np.isnan(space.home), end, space.snapped(space.home + share * (end - space.home)))
        )
    allowed = {
        column: levels
        & (
            ((rng.random(levels.shape) > strictness) & ~frozen[:, [column]])
            | (np.arange(levels.shape[1]) == space.home[:, [column]])
        )
        for column, levels in space.allowed.items()
    }
    return attrs.evolve(space, low=ends[0], high=ends[1], allowed=allowed)
