"""Straight paths and the sums of gradients along them, held in each framework's own arrays, on the model's device."""

from typing import Any

import numpy as np

from pellucid.data import as_array


class Paths:
    """In NumPy. `sums` is (paths, levels, size); a call handles every one of `nodes` on each of the paths `rows`."""

    kernels = "numpy"

    def __init__(self, start: Any, end: Any, levels: int) -> None:
        self.start = start
        self.shift = end - start
        self.sums = self._zeros((start.shape[0], levels, start.shape[1]))

    def _zeros(self, shape: tuple[int, ...]) -> Any:
        return np.zeros(shape)

    def points(self, rows: np.ndarray, nodes: np.ndarray) -> Any:
        """(rows x nodes, size)"""
        return (self.start[rows, None] + nodes[:, None] * self.shift[rows, None]).reshape(-1, self.start.shape[1])

    def beside(self, rows: np.ndarray, along: np.ndarray) -> Any:
        """(rows, size): points near the paths, at which each feature has gone its own share of the way."""
        return self.start[rows] + along * self.shift[rows]

    def add(self, rows: np.ndarray, weights: np.ndarray, gradients: Any) -> None:
        """Add the gradients at those points to every level, by the (levels, nodes) weights."""
        self.sums[rows] += weights @ gradients.reshape(len(rows), weights.shape[1], -1)

    def attributions(self, level: int) -> np.ndarray:
        """(paths, size)"""
        return as_array(self.sums[:, level] * self.shift)


class TorchPaths(Paths):
    def __init__(self, start: Any, end: Any, levels: int) -> None:
        from pellucid_ig import kernels

        super().__init__(start, end, levels)
        self._points = kernels.path_points
        self._add = kernels.accumulate
        self.kernels = "+".join(dict.fromkeys(kernel.name_for(start) for kernel in (self._points, self._add)))

    def _zeros(self, shape: tuple[int, ...]) -> Any:
        return self.start.new_zeros(shape)

    def _put(self, array: np.ndarray) -> Any:
        import torch

        dtype = self.start.dtype if array.dtype.kind == "f" else torch.int64
        return torch.tensor(array, dtype=dtype).to(self.start.device)

    def points(self, rows: np.ndarray, nodes: np.ndarray) -> Any:
        return self._points(self.start, self.shift, self._put(rows), self._put(nodes))

    def beside(self, rows: np.ndarray, along: np.ndarray) -> Any:
        return super().beside(self._put(rows), self._put(along))

    def add(self, rows: np.ndarray, weights: np.ndarray, gradients: Any) -> None:
        self._add(self.sums, self._put(rows), self._put(weights), gradients)


class TensorFlowPaths(Paths):
    """The sums are float64, because TensorFlow multiplies float32 matrices on a GPU with fewer bits."""

    kernels = "tensorflow"

    def __init__(self, start: Any, end: Any, levels: int) -> None:
        import tensorflow

        self._tf = tensorflow
        super().__init__(start, end, levels)

    def _zeros(self, shape: tuple[int, ...]) -> Any:
        return self._tf.zeros(shape, "float64")

    def points(self, rows: np.ndarray, nodes: np.ndarray) -> Any:
        start, shift = (self._tf.gather(ends, rows[:, None]) for ends in (self.start, self.shift))
        return self._tf.reshape(start + self._tf.constant(nodes[:, None], start.dtype) * shift, (-1, start.shape[2]))

    def beside(self, rows: np.ndarray, along: np.ndarray) -> Any:
        start, shift = (self._tf.gather(ends, rows) for ends in (self.start, self.shift))
        return start + self._tf.constant(along, start.dtype) * shift

    def add(self, rows: np.ndarray, weights: np.ndarray, gradients: Any) -> None:
        by_row = self._tf.reshape(self._tf.cast(gradients, "float64"), (len(rows), weights.shape[1], -1))
        self.sums = self._tf.tensor_scatter_nd_add(self.sums, rows[:, None], self._tf.matmul(weights, by_row))

    def attributions(self, level: int) -> np.ndarray:
        return np.array(self._tf.cast(self.sums[:, level], self.shift.dtype) * self.shift)


BY_FRAMEWORK: dict[str, type[Paths]] = {"numpy": Paths, "torch": TorchPaths, "tensorflow": TensorFlowPaths}
