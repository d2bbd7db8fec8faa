"""Attributes one block of paths, and checks the result against the model."""

from collections.abc import Callable
from typing import NamedTuple

import attrs
import numpy as np

from pellucid import Adapter, DataError, NetworkAdapter, OptionError
from pellucid.adapters import Targets
from pellucid.data import Inputs, batches
from pellucid_ig.integration import quadrature
from pellucid_ig.integration.paths import BY_FRAMEWORK
from pellucid_ig.integration.refinement import Integral, integrate


@attrs.frozen(eq=False)
class Task:
    """Some paths, each from a baseline to one of the user's `rows`."""

    rows: np.ndarray
    inputs: Inputs
    starts: Inputs
    targets: Targets
    max_steps: int
    words: np.ndarray | None = None  # For a text, (tokens, words): which tokens to add up.

    def __getitem__(self, part: slice) -> "Task":
        return Task(
            self.rows[part], self.inputs[part], self.starts[part], self.targets[part], self.max_steps, self.words
        )


class Solution(NamedTuple):
    rows: np.ndarray
    integral: Integral
    base: np.ndarray
    end: np.ndarray
    shapes: list[tuple[int, ...]]
    kernels: str


@attrs.frozen
class Solver:
    layer: str | tuple[str, ...] | None
    side: str
    rule: str
    steps: int | None
    tolerance: float
    advance: Callable[[int], object] = lambda points: None

    def __call__(self, adapter: Adapter, task: Task) -> list[Solution]:
        count = len(task.rows)
        network = NetworkAdapter.of(adapter)
        return list(batches.Batcher(count).each(count, lambda part: self._solve(network, task[part])))

    def _solve(self, adapter: NetworkAdapter, task: Task) -> Solution:
        site, start = (adapter.site(inputs, self.layer, self.side) for inputs in (task.inputs, task.starts))
        if site.shapes != start.shapes:
            raise DataError(f"In {self.layer!r} the baseline has shape {start.shapes[0]}, not {site.shapes[0]}.")
        if task.words is not None and {shape[:1] for shape in site.shapes} != {task.words.shape[:1]}:
            raise OptionError(f"The layer {self.layer!r} has no vector for each token. Choose the embedding.")
        base, end = (task.targets.pick(site.outputs(np.arange(len(task.rows)), at.values)) for at in (start, site))
        stages = quadrature.plan(self.rule, self.steps, task.max_steps)
        paths = BY_FRAMEWORK[site.framework](start.values, site.values, len(stages))
        batcher = batches.Batcher(adapter.rows_per_call(max(task.inputs.row_size, site.values.shape[1])))
        cotangent = task.targets.cotangent()

        def reported(values: np.ndarray) -> np.ndarray:
            if task.words is None:
                return values
            return values.reshape(1, len(site.shapes), len(task.words), -1).sum(axis=(1, 3), dtype=float) @ task.words

        integral = integrate(
            site, paths, cotangent, (base, end), stages, self.tolerance, batcher, self.advance, reported
        )
        # What bypasses the layer is not attributed, and must show in the residual. A mask, though, stays the row's.
        if self.layer is not None and task.words is None and not adapter.infers_mask:
            base = task.targets.pick(adapter.predict(task.starts))
        return Solution(task.rows, integral, base, end, site.shapes, paths.kernels)
