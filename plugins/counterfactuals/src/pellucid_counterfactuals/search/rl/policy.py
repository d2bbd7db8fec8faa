"""The actor's view of a row, and how its action becomes a point within the row's space."""

from collections.abc import Callable
from typing import Any, NamedTuple

import attrs
import numpy as np
import torch
from torch import Tensor, nn

from pellucid.data import batches
from pellucid_counterfactuals.search.autoencoders import Autoencoder, Encoding
from pellucid_counterfactuals.search.problem import Problem
from pellucid_counterfactuals.search.spaces import Pixels, SearchSpace

_REACH = 4.0  # How far an action can move a code, in its deviations.


class View(NamedTuple):
    state: Tensor  # The code, the row's class, its target and its constraints.
    codes: Tensor
    standard: Tensor
    error: Tensor  # What the autoencoder loses of the row's numbers.


@attrs.frozen(eq=False)
class Policy:
    encoding: Encoding
    autoencoder: Autoencoder
    centre: Tensor  # Of the fitted codes.
    deviations: Tensor
    classes: tuple[Any, ...]
    postprocess: Callable[..., Any] | None

    @property
    def width(self) -> int:
        """Of a state."""
        encoding = self.encoding
        constraints = len(encoding.numeric) + encoding.shape[0] if len(encoding.shape) == 1 else 0
        return len(self.centre) + 2 * len(self.classes) + constraints

    def encode(self, standard: Tensor) -> Tensor:
        assert self.autoencoder.encode is not None
        return (self.autoencoder.encode(standard) - self.centre) / self.deviations

    def decode(self, codes: Tensor) -> Tensor:
        assert self.autoencoder.decode is not None
        return self.autoencoder.decode(codes * self.deviations + self.centre)

    def view(self, space: SearchSpace, classes: np.ndarray, targets: np.ndarray) -> View:
        encoding = self.encoding
        standard = encoding.standard(encoding(space.start))
        with torch.no_grad():
            codes = self.encode(standard)
            error = encoding.parts(standard - self.decode(codes))[0]
        parts = [positions[:, None] == np.arange(len(self.classes)) for positions in (classes, targets)]
        if len(encoding.shape) == 1:  # A table's constraints are part of the state.
            for end in (space.low, space.high):
                room = np.nan_to_num((end - space.start) / space.scale)[:, encoding.numeric]
                parts.append(np.tanh(room / 2))
            parts += [space.allowed[column] for column in encoding.levels]
        return View(torch.cat([codes, torch.tensor(np.hstack(parts), dtype=torch.float32)], 1), codes, standard, error)

    def act(self, actor: nn.Module, state: Tensor) -> Tensor:
        """Actions from -1 to 1."""
        return actor(state).tanh()

    def moved(self, codes: Tensor, actions: Tensor) -> Tensor:
        return codes + _REACH * actions

    def points(self, problem: Problem, space: SearchSpace, rows: np.ndarray, view: View, actions: Tensor) -> np.ndarray:
        """The decoded actions as points of the problem. `space` is theirs, unfolded."""
        with torch.no_grad():
            numbers, categories = self.encoding.parts(self.decode(self.moved(view.codes, actions)))
        points = space.start.copy()
        numeric = self.encoding.numeric
        points[:, numeric] = (numbers + view.error).numpy() * self.encoding.scale + self.encoding.centre
        points = np.where(np.isnan(space.start), np.nan, points)
        for column, shares in zip(self.encoding.levels, categories, strict=True):
            allowed = space.allowed[column]
            best = np.where(allowed, shares.numpy(), -np.inf).argmax(axis=1)
            points[:, column] = np.where(allowed.any(axis=1), best, space.start[:, column])
        points = space.snap(points)
        if self.postprocess is not None:
            points = _processed(self.postprocess, problem, space, rows, points)
        return problem.folding.fold_into(points, problem.unfolded_space.origin[rows], problem.space[rows])


def _processed(
    function: Callable[..., Any], problem: Problem, space: SearchSpace, rows: np.ndarray, points: np.ndarray
) -> np.ndarray:
    source = problem.source
    new = function(source.decode(points, rows), source.decode(space.origin, rows))
    if isinstance(source, Pixels):
        return space.snap(batches.as_array(new).reshape(points.shape).astype(float))
    table = source.table.with_rows(batches.aligned(new, source.table.names, None))
    new = np.column_stack(
        [feature.encode(table.column(place)) for feature, place in zip(source.features, source.places, strict=True)]
    )
    new = np.where(np.isnan(new), space.start, new)
    for column, levels in space.allowed.items():
        chosen = np.nan_to_num(new[:, column], nan=levels.shape[1]).astype(int)
        allowed = np.pad(levels, ((0, 0), (0, 1)))[np.arange(len(new)), chosen]
        new[:, column] = np.where(allowed, chosen, space.start[:, column])
    return space.snap(new)


def narrowed(space: SearchSpace, rng: np.random.Generator) -> SearchSpace:
    """Random further constraints on each row: some columns frozen, some one-way, some with less room."""
    shape = space.start.shape
    strictness = rng.uniform(0, 0.5, (shape[0], 1))
    frozen = rng.random(shape) < strictness
    ends = []
    for end in (space.low, space.high):
        is_narrowed = rng.random(shape) < strictness
        room_left = rng.random(shape) * (rng.random(shape) < 0.5)  # Half of them get none on this side.
        share = np.where(is_narrowed, room_left, 1) * ~frozen
        nearer = space.snap(space.start + share * (end - space.start))
        ends.append(np.where((share == 1) | np.isnan(space.start), end, nearer))
    allowed = {}
    for column, levels in space.allowed.items():
        stays_open = (rng.random(levels.shape) > strictness) & ~frozen[:, [column]]
        is_start = np.arange(levels.shape[1]) == space.start[:, [column]]
        allowed[column] = levels & (stays_open | is_start)
    return attrs.evolve(space, low=ends[0], high=ends[1], allowed=allowed)
