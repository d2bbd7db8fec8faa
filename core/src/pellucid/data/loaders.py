"""Examples from a torch Dataset or DataLoader, or from `tf.data`. They are read once, and kept on disk."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator, Mapping
from typing import IO, Any

import numpy as np

from pellucid.data import batches, tf_private
from pellucid.errors import DataError
from pellucid.toolkit.lazy import is_a

_LABEL_KEYS = ("label", "labels")


def is_loader(X: Any) -> bool:
    is_of_torch = is_a(X, "torch.utils.data", "Dataset") or is_a(X, "torch.utils.data", "DataLoader")
    return is_of_torch or tf_private.is_dataset(X)


def spooled(loader: Any, prepare: Callable[[Any], Any]) -> tuple[Any, np.ndarray | None]:
    """All inputs, after `prepare`, as arrays that lie in temporary files; and the labels, if there are any."""
    with contextlib.ExitStack() as files:
        spools: dict[Any, _Spool] = {}
        labels = []
        inputs = None
        for batch in _batches_of(loader):
            inputs, y = _inputs_and_labels(batch)
            inputs = prepare(inputs)
            for name, part in _parts(inputs).items():
                if name not in spools:
                    spools[name] = _Spool(files.enter_context(tempfile.TemporaryFile()))
                spools[name].add(batches.as_array(part))
            if y is not None:
                labels.append(batches.as_array(y))
        if inputs is None:
            raise DataError("The data is empty: the loader gave no examples.")
        arrays = {name: spool.array() for name, spool in spools.items()}
    y = np.concatenate(labels) if labels else None
    if isinstance(inputs, Mapping):
        return arrays, y
    return arrays[0] if len(arrays) == 1 else tuple(arrays.values()), y


class _Spool:
    """One input of all examples. Texts stay in memory."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self.texts: list[np.ndarray] = []
        self.first: np.ndarray | None = None

    def add(self, batch: np.ndarray) -> None:
        if batch.dtype.kind in "OUS":
            self.texts.append(np.frompyfunc(_as_text, 1, 1)(batch))
            return
        if self.first is None:
            self.first = batch
        if batch.shape[1:] != self.first.shape[1:]:
            raise DataError(
                f"The loader's examples differ in shape: {self.first.shape[1:]} and {batch.shape[1:]}. Bring all to "
                "one size."
            )
        self.file.write(batch.astype(self.first.dtype).tobytes())

    def array(self) -> np.ndarray:
        if self.first is None:
            return np.concatenate(self.texts)
        self.file.flush()
        return np.memmap(self.file, self.first.dtype, "r").reshape(-1, *self.first.shape[1:])


def _as_text(value: Any) -> Any:
    return value.decode() if isinstance(value, bytes) else value


def _batches_of(loader: Any) -> Iterator[Any]:
    if hasattr(loader, "element_spec"):
        import tensorflow as tf

        shape = tf.nest.flatten(loader.element_spec)[0].shape
        is_batched = shape.rank and (shape[0] is None or tf_private.makes_batches(loader))
        return (loader if is_batched else loader.batch(32)).as_numpy_iterator()

    import torch
    from torch.utils import data

    own_numbers = torch.Generator()  # A loader draws a seed, which would otherwise move the global random state.
    if not isinstance(loader, data.DataLoader):
        return iter(data.DataLoader(loader, 1, collate_fn=_batch_of_one, generator=own_numbers))
    # An example's number must not depend on the draw.
    dataset = loader.dataset
    if isinstance(loader.sampler, data.SubsetRandomSampler):
        dataset = data.Subset(dataset, sorted(map(int, loader.sampler.indices)))
    elif not isinstance(loader.sampler, data.RandomSampler | data.WeightedRandomSampler):
        return iter(loader)
    return iter(data.DataLoader(dataset, loader.batch_size, collate_fn=loader.collate_fn, generator=own_numbers))


def _batch_of_one(examples: list[Any]) -> Any:
    """Unlike torch's own collation, this lets a PIL image through."""
    (example,) = examples
    if isinstance(example, Mapping):
        return {name: _batch_of_one([part]) for name, part in example.items()}
    if isinstance(example, tuple):
        return tuple(_batch_of_one([part]) for part in example)
    return example[None] if getattr(example, "ndim", 0) else [example]


def _inputs_and_labels(batch: Any) -> tuple[Any, Any]:
    if isinstance(batch, Mapping):
        by_name = {name: part for name, part in batch.items() if name not in _LABEL_KEYS}
        return by_name, next((batch[name] for name in _LABEL_KEYS if name in batch), None)
    if not _has_parts(batch):
        return batch, None
    if len(batch) > 2:
        raise DataError(
            f"The loader's examples have {len(batch)} parts, so it is not clear which is the label. Let each be "
            "(input, label), or ((input, input), label)."
        )
    inputs = batch[0]
    if isinstance(inputs, tuple | list):  # A tuple stands for several inputs, and a list for texts or pictures.
        inputs = tuple(inputs) if _has_parts(inputs) else list(inputs)
    return inputs, batch[1] if len(batch) == 2 else None


def _has_parts(batch: Any) -> bool:
    """A list may also be a plain batch, of texts or pictures."""
    if not isinstance(batch, tuple | list):
        return False
    return all(isinstance(part, tuple | list | Mapping) or hasattr(part, "shape") for part in batch)


def _parts(inputs: Any) -> Mapping[Any, Any]:
    if isinstance(inputs, Mapping):
        return inputs
    return dict(enumerate(inputs if isinstance(inputs, tuple) else [inputs]))
