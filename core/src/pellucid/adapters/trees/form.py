"""The arrays, and how the readers of each library build them."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import attrs
import numpy as np

from pellucid.adapters.offsets import OffsetColumns
from pellucid.adapters.trees.splits import Splits
from pellucid.data import batches
from pellucid.errors import ModelError


class Tree(NamedTuple):
    """One tree as a reader gives it, as arrays with an entry for each node. Node 0 is the root.

    Attributes:
        left: The left child, or -1 at a leaf.
        right: The right child, or -1 at a leaf.
        column: The position of the column that the node splits on.
        threshold: A row goes left if its value is at most this.
        missing_left: Whether a row without a value goes left.
        cover: The weight of the training rows that reached the node.
        values: What a leaf adds to the raw output: (nodes,), or (nodes, outputs) for a tree with several.
        output: The first output that the tree adds to.
        categories: For each node that splits on a category's code, a table of whether each code goes left. Its last
            entry is for all other codes.
    """

    left: Any
    right: Any
    column: Any
    threshold: Any
    missing_left: Any
    cover: Any
    values: Any
    output: int = 0
    categories: dict[int, np.ndarray] | None = None


@attrs.frozen(eq=False)
class Trees:
    """The model's raw output is `base` plus the `values` of the leaves that a row reaches.

    The nodes of all trees are numbered together. `link` leads from the raw output to what the model predicts:
    "identity", "exp", "sigmoid" (of `slope` times it), "softmax", "share" where it is a probability already, or None.
    """

    roots: np.ndarray  # (trees,)
    outputs: np.ndarray  # (trees,)
    left: np.ndarray  # (nodes,); -1 at a leaf
    right: np.ndarray
    split: np.ndarray  # (nodes,): which of `splits` decides there
    cover: np.ndarray
    values: np.ndarray  # (nodes, width)
    base: np.ndarray  # (outputs,)
    splits: Splits
    sources: np.ndarray  # For each column that the trees see, the model's input column that it is made of.
    encode: Callable[[Any, np.ndarray], np.ndarray]  # From a batch and columns to their (columns, rows) numbers.
    own_output: Callable[[Any], Any]  # The same raw output, from the library itself.
    link: str | None = attrs.field(kw_only=True)
    slope: float = attrs.field(default=1.0, kw_only=True)
    precision: type = attrs.field(default=np.float64, kw_only=True)  # Of the library's own sums.
    # The columns of a batch that are added to the raw output. `base` is then without what they replace.
    offset: OffsetColumns | None = attrs.field(default=None, kw_only=True)
    offset_replaces_base: bool = attrs.field(default=False, kw_only=True)  # As in XGBoost.

    @classmethod
    def of(
        cls,
        trees: Sequence[Tree],
        base: Any,
        width: int,
        encode: Callable[[Any, np.ndarray], np.ndarray] | None,
        own_output: Callable[[Any], Any],
        **known: Any,
    ) -> Self:
        """Join a model's trees.

        Args:
            trees: The trees.
            base: What the raw output starts from: a number, or one for each output.
            width: The number of columns.
            encode: From a batch and some positions to those columns' (columns, rows) numbers, as the trees compare
                them. With None, the values are taken as they are, in float64.
            own_output: From a batch to the model's own raw output, against which every result is checked.
            known: `link`, which is required; and `slope` and `precision`, where they differ from 1 and float64.
        """
        encode = encode or functools.partial(numbers, dtype=np.float64)
        sizes = np.array([len(tree.left) for tree in trees])
        roots = sizes.cumsum() - sizes
        left, right, column, threshold, missing_left, cover, values = (
            np.concatenate(part) for part in list(zip(*trees, strict=True))[:7]
        )
        inner, shift = left >= 0, roots.repeat(sizes)
        left, right = (np.where(inner, children + shift, -1).astype(np.int32) for children in (left, right))
        tables = {
            root + node: table
            for root, tree in zip(roots, trees, strict=True)
            for node, table in (tree.categories or {}).items()
        }
        splits, split = Splits.of(inner, column, threshold.astype(float), missing_left.astype(bool), tables)
        outputs = np.array([tree.output for tree in trees])
        values = np.ascontiguousarray(values.reshape(len(left), -1), float)
        arrays = roots, outputs, left, right, split, cover.astype(float), values, np.array(base, float, ndmin=1)
        return cls(*arrays, splits, np.arange(width), encode, own_output, **known)

    def with_offset(self, offset: OffsetColumns) -> Self:
        """The same trees, for batches that hold offsets too."""
        return attrs.evolve(
            self,
            base=self.base + self.shift(np.zeros(len(self.base))),
            encode=functools.partial(_encode_features, self, offset),
            own_output=functools.partial(_output_with_offset, self, offset),
            offset=offset,
        )

    def shift(self, offsets: np.ndarray) -> np.ndarray:
        """By how much these offsets move the raw output."""
        return offsets - self.base if self.offset_replaces_base else offsets

    @property
    def feature(self) -> np.ndarray:
        """(nodes,): the input column that each node splits on; -1 at a leaf."""
        return np.append(self.sources[self.splits.column], -1)[self.split]

    def decide(self, batch: Any) -> np.ndarray:
        """(splits, words) of 64 rows each: a row's bit is set where it goes left. The batch is in the model's order."""
        return self.splits.decide(self.encode(batch, self.splits.used))

    @property
    def rows_at_once(self) -> int:
        """How many rows `decide` and the encoders before it can take in about 100 MB."""
        return (
            int(np.clip(min(2**29 // (len(self.splits.column) + 1), 2**23 // len(self.sources)), 64, 2**14)) // 64 * 64
        )

    @functools.cached_property
    def tolerance(self) -> float:
        """How far the library's own sums can be from the exact ones."""
        largest = np.maximum.reduceat(np.abs(self.values).max(axis=1) * (self.left < 0), self.roots)
        epsilon = max(float(np.finfo(self.precision).eps), 1e-12)
        return float(8 * epsilon * (np.abs(self.base).max() + largest.sum())) + 1e-300

    def linked(self, raw: np.ndarray) -> np.ndarray:
        """What the model predicts, from raw outputs along the last axis."""
        return linked(raw, self.link, self.slope)


def linked(raw: np.ndarray, link: str | None, slope: float) -> np.ndarray:
    if link == "sigmoid":
        return np.exp(-np.logaddexp(0, -slope * raw))
    if link == "softmax":
        return np.exp(raw - np.logaddexp.reduce(raw, axis=-1, keepdims=True))
    return np.exp(raw) if link == "exp" else raw


def _encode_features(trees: Trees, offset: OffsetColumns, batch: Any, columns: np.ndarray) -> np.ndarray:
    return trees.encode(offset.features(batch), columns)


def _output_with_offset(trees: Trees, offset: OffsetColumns, batch: Any) -> np.ndarray:
    offsets = offset.values(batch)
    return np.reshape(trees.own_output(offset.features(batch)), offsets.shape) + trees.shift(offsets)


def inexact(what: str) -> ModelError:
    return ModelError(f"{what}, so it has no exact tree form. Use kernel-shap, which works on any model.")


def numbers(batch: Any, columns: np.ndarray, dtype: type, absent: float = 0) -> np.ndarray:
    """These columns as (columns, rows), rounded to `dtype` as the library does. A sparse batch has `absent` entries."""
    if batches.is_sparse(batch):
        stored = batch.tocsc()[:, columns].tocoo()
        stored.sum_duplicates()
        values = np.full((len(columns), batch.shape[0]), absent, dtype)
        values[stored.col, stored.row] = stored.data
        return values
    if batches.is_frame(batch):
        return np.array([column_numbers(series(batch, c)) for c in columns], dtype).reshape(len(columns), len(batch))
    return batches.as_array(batch).T[columns].astype(dtype, order="C")


def series(frame: Any, column: int) -> Any:
    return getattr(frame, "iloc", frame)[:, int(column)]


def column_numbers(values: Any) -> np.ndarray:
    pandas = batches.is_a(values, "pandas", "Series")
    return np.asarray(values.to_numpy(float, na_value=np.nan) if pandas else values.cast(float).to_numpy())


def is_categorical(dtype: Any) -> bool:
    return str(dtype).lower().startswith(("categor", "enum"))


def coded(
    batch: Any, columns: np.ndarray, dtype: type, categories: Callable[[int, Any], Sequence[Any] | None]
) -> np.ndarray:
    """`numbers` for a frame, with each categorical column as positions among the `categories` of training."""
    rows = []
    for column in columns:
        values = series(batch, column)
        if not is_categorical(values.dtype):
            rows.append(column_numbers(values))
            continue
        pandas = batches.is_a(values, "pandas", "Series")
        own = values.cat.categories.tolist() if pandas else values.drop_nulls().unique().to_list()
        known = categories(column, own)
        places = {level: place for place, level in enumerate(own if known is None else known)}
        if pandas:
            rows.append(np.array([*(places.get(level, np.nan) for level in own), np.nan])[values.cat.codes.to_numpy()])
        else:
            rows.append(np.array([places.get(level, np.nan) for level in values.to_list()]))
    return np.array(rows, dtype).reshape(len(columns), len(batch))


def bitset(words: Any) -> np.ndarray:
    """The bits of 32-bit words as a table, which is False for all other codes."""
    return np.append(np.unpackbits(np.asarray(words, "<u4").view(np.uint8), bitorder="little").astype(bool), False)
