"""Loss gradients of many rows, kept as factors where the adapter can, and their inner products."""

from collections.abc import Iterable, Sequence
from typing import Self

import attrs
import numpy as np

from pellucid import ModelError
from pellucid.adapters import Factors


@attrs.frozen(eq=False)
class Gradients:
    """Each row's gradient is `scales` times `blocks`.

    A confident row's gradient is too small to square in float32, so its size is kept apart.
    """

    blocks: Sequence[Factors]
    scales: np.ndarray
    lengths: np.ndarray  # Of `blocks` alone.

    @classmethod
    def of(cls, blocks: Sequence[Factors], scales: np.ndarray) -> Self:
        squares = np.zeros(len(scales))
        for left, right in blocks:
            squares += np.vecdot(left, left) * (1.0 if right is None else np.vecdot(right, right).astype(float))
        if not np.isfinite(squares).all():
            raise ModelError("The model's gradient is NaN or infinite. Look for a root, logarithm or division at zero.")
        return cls(blocks, scales, np.sqrt(squares))

    def __len__(self) -> int:
        return len(self.scales)

    @property
    def bytes(self) -> int:
        return sum(array.nbytes for array in self._arrays())

    def __getitem__(self, rows: slice) -> Self:
        blocks = [Factors(left[rows], None if right is None else right[rows]) for left, right in self.blocks]
        return type(self)(blocks, self.scales[rows], self.lengths[rows])

    def _arrays(self) -> list[np.ndarray]:
        return [*(part for block in self.blocks for part in block if part is not None), self.scales, self.lengths]

    @classmethod
    def collected(cls, parts: Iterable[Self], rows: int, max_bytes: int) -> Self | None:
        """All `rows` in arrays that are allocated once, or None if they would take more than `max_bytes`."""
        whole, filled = None, 0
        for part in parts:
            if whole is None:
                if part.bytes * rows > max_bytes * len(part):
                    return None
                blocks = [Factors(_room(a, rows), b if b is None else _room(b, rows)) for a, b in part.blocks]
                whole = cls(blocks, np.empty(rows), np.empty(rows))
            for target, source in zip(whole._arrays(), part._arrays(), strict=True):
                target[filled : filled + len(part)] = source
            filled += len(part)
        return whole

    def scores(self, examples: "Gradients", measure: str) -> np.ndarray:
        """(rows, examples). A zero gradient is like nothing: its scores are 0."""
        products = np.zeros((len(self), len(examples)))
        for (left, right), (other_left, other_right) in zip(self.blocks, examples.blocks, strict=True):
            part = (other_left @ left.T).T
            products += part if right is None or other_right is None else part * (right @ other_right.T)
        if measure == "cosine":
            return products * _inverse(self.lengths)[:, None] * _inverse(examples.lengths)
        sizes = examples.scales if measure == "dot" else _inverse(examples.scales * examples.lengths**2)
        return products * self.scales[:, None] * sizes

    def projected(self, size: int, seed: int) -> Self:
        """A random projection to `size` numbers that keeps inner products on average. The lengths stay exact.

        Numbers get random signs and are added into bins. Of an outer product, that is the circular convolution of
        its factors' projections (Pagh, 2013), so the product is never formed.
        """
        total = np.zeros((len(self), size), np.float32)
        for number, (left, right) in enumerate(self.blocks):
            sketch = _sketch(left, size, [seed, number, 0])
            if right is not None:
                spectrum = np.fft.rfft(sketch) * np.fft.rfft(_sketch(right, size, [seed, number, 1]))
                sketch = np.fft.irfft(spectrum, size)
            total += sketch
        return attrs.evolve(self, blocks=[Factors(total)])


def _room(like: np.ndarray, rows: int) -> np.ndarray:
    return np.empty((rows, like.shape[1]), like.dtype)


def _inverse(values: np.ndarray) -> np.ndarray:
    return np.divide(1, values, out=np.zeros(len(values)), where=values > np.finfo(float).tiny)


def _sketch(values: np.ndarray, size: int, seed: list[int]) -> np.ndarray:
    random = np.random.default_rng(seed)
    signs = random.integers(0, 2, values.shape[1], np.int8) * np.int8(2) - np.int8(1)
    bins = np.zeros((len(values), size), np.float32)
    for start in range(0, values.shape[1], size):
        part = values[:, start : start + size] * signs[start : start + size]
        bins[:, random.permutation(size)[: part.shape[1]]] += part
    return bins


@attrs.define
class TopScores:
    """For each row, the `count` highest scores so far and their positions. Of equal scores the earlier wins."""

    count: int
    scores: np.ndarray
    indices: np.ndarray

    @classmethod
    def empty(cls, rows: int, count: int) -> Self:
        return cls(count, np.empty((rows, 0)), np.empty((rows, 0), int))

    def offer(self, scores: np.ndarray, indices: np.ndarray) -> None:
        if self.scores.shape[1] == self.count:  # Most examples beat nobody's last, and need no sorting.
            better = (scores > self.scores[:, -1:]).any(axis=0)
            scores = scores[:, better]
            indices = indices[better]
        scores = np.hstack([self.scores, scores])
        indices = np.hstack([self.indices, np.broadcast_to(indices, (len(scores), len(indices)))])
        best = np.argsort(-scores, axis=1, kind="stable")[:, : self.count]
        self.scores = np.take_along_axis(scores, best, 1)
        self.indices = np.take_along_axis(indices, best, 1)
