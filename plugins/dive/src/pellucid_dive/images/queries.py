"""The images to explain, with what the model says of them and what it should say."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, Self, TypeVar

import attrs
import numpy as np
import torch
from torch import Tensor

from pellucid import Run
from pellucid.data import as_array, batches
from pellucid_dive.images.pixels import cast

Answer = TypeVar("Answer")

_VALUES_A_STEP = 2**21  # Of the progress bar.


@attrs.frozen(eq=False)
class Queries:
    images: np.ndarray
    probabilities: np.ndarray
    targets: np.ndarray  # Positions among the classes.
    classes: tuple[Any, ...]
    tensor: Tensor | None  # An empty tensor like the input, if that was one.

    @classmethod
    def of(cls, X: Any, run: Run, target: Any) -> Self:
        images = as_array(X)
        adapter = run.adapter
        parts = list(batches.slices(len(images), max(1, _VALUES_A_STEP // images[0].size)))
        shares = np.concatenate([adapter.probabilities(images[part]) for part in run.steps(parts, "classifying")])
        if target is None:
            targets = np.argsort(-shares, axis=1, kind="stable")[:, 1]
        else:
            targets = adapter.class_positions(target, shares.shape[1], len(images))
        tensor = X.new_empty(0).detach() if isinstance(X, Tensor) else None
        return cls(images, shares, targets.copy(), adapter.class_labels(shares.shape[1]), tensor)

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, part: slice) -> Self:
        return attrs.evolve(
            self, images=self.images[part], probabilities=self.probabilities[part], targets=self.targets[part]
        )

    @property
    def whole(self) -> bool:
        """Whether pixels are whole numbers."""
        return self.images.dtype.kind != "f"

    def like_input(self, images: Tensor) -> np.ndarray:
        """Images rounded to the input's dtype."""
        if self.tensor is not None and not self.whole:
            images = images.to(self.tensor.dtype)
        return cast(as_array(images), self.images.dtype)

    def returned(self, images: np.ndarray) -> Any:
        """An array as the input's kind of container."""
        return images if self.tensor is None else torch.from_numpy(images).to(self.tensor)


def in_tasks(run: Run, work: Callable[[Any, Queries], Answer], queries: Queries, size: int) -> Iterator[Answer]:
    """`work(adapter, part)` for parts of at most `size` images, or smaller ones if those do not fit in memory."""

    def in_parts(adapter: Any, task: Queries) -> list[Answer]:
        batcher = batches.Batcher(len(task))
        return list(batcher.each(len(task), lambda part: work(adapter, task[part])))

    tasks = [queries[part] for part in batches.slices(len(queries), max(1, size))]
    return itertools.chain.from_iterable(run.map(in_parts, tasks))
