"""The arrays, and how the readers of each library build them."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import attrs
import numpy as np

from pellucid import options
from pellucid.adapters.estimators.offsets import OffsetColumns
from pellucid.adapters.trees.splits import Splits
from pellucid.data import batches
from pellucid.data.tables import frames
from pellucid.errors import ModelError

_LINKS = ("identity", "exp", "sigmoid", "softmax", "share")
_WORD_BITS = 64
# These bound a chunk of rows at 64 MB of decisions, one bit each, and 64 MB of encoded columns in float64.
_MAX_DECISIONS = 2**29
_MAX_ENCODED_CELLS = 2**23
_MAX_CHUNK_ROWS = 2**14
_MIN_ROUNDING = 1e-12  # Sums in float64 are not held to their last digits.
_TOLERATED_ROUNDINGS = 8


class Tree(NamedTuple):
    """One tree as a reader gives it, as arrays with an entry for each node. Node 0 is the root.

    Attributes:
        left: The left child, or -1 at a leaf.
        right: The right child, or -1 at a leaf.
        column: The position of the column that the node splits on.
        threshold: A row goes left if its value is at most this.
        missing_left: Whether a row without a value goes left.
        cover: The weight of the training rows that reached the node, which is the sum of its children's.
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
    "identity", "exp", "sigmoid" or "softmax" (of `slope` times it), "share" where it is a probability, or None.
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
    raw_output: Callable[[Any], Any]  # The same raw output, from the library itself.
    link: str | None = attrs.field(kw_only=True, validator=options.one_of(*_LINKS) | options.none)
    slope: float = attrs.field(default=1.0, kw_only=True)
    precision: type = attrs.field(default=np.float64, kw_only=True)  # Of the library's own sums.
    # The columns of a batch that are added to the raw output. `base` is then without what they replace.
    offset: OffsetColumns | None = attrs.field(default=None, kw_only=True)
    offset_replaces_base: bool = attrs.field(default=False, kw_only=True)  # As in XGBoost.
    takes_arrays: bool = attrs.field(default=False, kw_only=True)  # In the place of frames of plain numbers.
    # The columns that the library itself makes of several input columns, with those. `sources` has only the first.
    combined: Mapping[int, tuple[int, ...]] = attrs.field(factory=dict, kw_only=True)

    @classmethod
    def of(
        cls,
        trees: Sequence[Tree],
        base: Any,
        width: int,
        encode: Callable[[Any, np.ndarray], np.ndarray] | None,
        raw_output: Callable[[Any], Any],
        **known: Any,
    ) -> Self:
        """Join a model's trees.

        Args:
            trees: The trees.
            base: What the raw output starts from: a number, or one for each output.
            width: The number of columns.
            encode: From a batch and some positions to those columns' (columns, rows) numbers, as the trees compare
                them. With None, the values are taken as they are, in float64.
            raw_output: From a batch to the model's own raw output, against which every result is checked.
            known: `link`, which is required; and `slope` and `precision`, where they differ from 1 and float64.
        """
        encode = encode or functools.partial(numbers, dtype=np.float64)
        sizes = np.array([len(tree.left) for tree in trees])
        roots = sizes.cumsum() - sizes
        left, right, column, threshold, missing_left, cover, values = (
            np.concatenate([getattr(tree, field) for tree in trees])
            for field in ("left", "right", "column", "threshold", "missing_left", "cover", "values")
        )
        inner = left >= 0
        root_of_node = roots.repeat(sizes)
        tables = {
            root + node: table
            for root, tree in zip(roots, trees, strict=True)
            for node, table in (tree.categories or {}).items()
        }
        splits, split = Splits.of(inner, column, threshold.astype(float), missing_left.astype(bool), tables)
        return cls(
            roots=roots,
            outputs=np.array([tree.output for tree in trees]),
            left=np.where(inner, left + root_of_node, -1).astype(np.int32),
            right=np.where(inner, right + root_of_node, -1).astype(np.int32),
            split=split,
            cover=cover.astype(float),
            values=np.ascontiguousarray(values.reshape(len(left), -1), float),
            base=np.array(base, float, ndmin=1),
            splits=splits,
            sources=np.arange(width),
            encode=encode,
            raw_output=raw_output,
            **known,
        )

    def with_offset(self, offset: OffsetColumns) -> Self:
        """The same trees, for batches that hold offsets too."""
        return attrs.evolve(
            self,
            base=self.base + self.shift(np.zeros(len(self.base))),
            encode=functools.partial(_encode_features, self, offset),
            raw_output=functools.partial(_output_with_offset, self, offset),
            offset=offset,
            takes_arrays=False,
        )

    def shift(self, offsets: np.ndarray) -> np.ndarray:
        """By how much these offsets move the raw output."""
        return offsets - self.base if self.offset_replaces_base else offsets

    def simplified(self, batch: Any) -> Any:
        """The batch in the form that `decide` and `raw_output` read most quickly."""
        return frames.as_plain_numbers(batch) if self.takes_arrays else batch

    def decide(self, batch: Any) -> np.ndarray:
        """(splits, words) of 64 rows each: a row's bit is set where it goes left. The batch is in the model's order."""
        return self.splits.decide(self.encode(self.simplified(batch), self.splits.used))

    def leaves(self, batch: Any) -> np.ndarray:
        """(rows, trees): the node at which each row ends. This plain walk is what faster ones are checked against."""
        goes_left = np.unpackbits(self.decide(batch).view(np.uint8), axis=1, bitorder="little")
        nodes = np.tile(self.roots, (batches.length(batch), 1))
        while len((inner := np.nonzero(self.left[nodes] >= 0))[0]):
            at = nodes[inner]
            nodes[inner] = np.where(goes_left[self.split[at], inner[0]], self.left[at], self.right[at])
        return nodes

    def summed(self, by_tree: np.ndarray) -> np.ndarray:
        """From (leaf outputs, rows, trees) values, such as `values.T[:, leaves]`, to the (rows, outputs) raw output."""
        raw = np.tile(self.base, (by_tree.shape[1], 1))
        for place, values in enumerate(by_tree):
            raw += values @ np.eye(len(self.base))[self.outputs + place]
        return raw

    @property
    def rows_at_once(self) -> int:
        """How many rows `decide` and the encoders before it can take in about 100 MB."""
        rows = min(_MAX_DECISIONS // (len(self.splits.column) + 1), _MAX_ENCODED_CELLS // len(self.sources))
        words = max(1, min(rows, _MAX_CHUNK_ROWS) // _WORD_BITS)
        return words * _WORD_BITS

    @functools.cached_property
    def tolerance(self) -> float:
        """How far the library's own sums can be from the exact ones."""
        leaf_sizes = np.abs(self.values).max(axis=1) * (self.left < 0)
        largest_sum = np.abs(self.base).max() + np.maximum.reduceat(leaf_sizes, self.roots).sum()
        rounding = max(float(np.finfo(self.precision).eps), _MIN_ROUNDING)
        return float(_TOLERATED_ROUNDINGS * rounding * largest_sum + np.finfo(float).tiny)

    def linked(self, raw: np.ndarray) -> np.ndarray:
        """What the model predicts, from raw outputs along the last axis."""
        return apply_link(raw, self.link, self.slope)


def apply_link(raw: np.ndarray, link: str | None, slope: float) -> np.ndarray:
    if link == "sigmoid":
        with np.errstate(over="ignore"):
            return 1 / (1 + np.exp(-slope * raw))
    if link == "softmax":
        return np.exp(slope * raw - np.logaddexp.reduce(slope * raw, axis=-1, keepdims=True))
    return np.exp(raw) if link == "exp" else raw


def _encode_features(trees: Trees, offset: OffsetColumns, batch: Any, columns: np.ndarray) -> np.ndarray:
    return trees.encode(offset.features(batch), columns)


def _output_with_offset(trees: Trees, offset: OffsetColumns, batch: Any) -> np.ndarray:
    offsets = offset.values(batch)
    return np.reshape(trees.raw_output(offset.features(batch)), offsets.shape) + trees.shift(offsets)


def no_tree_form(what: str) -> ModelError:
    return ModelError.of(what, "Use shap or kernel-shap, which work on any model.", "it has no exact tree form")


def numbers(batch: Any, columns: np.ndarray, dtype: type, absent: float = 0) -> np.ndarray:
    """These columns as (columns, rows), rounded to `dtype` as the library does. A sparse batch has `absent` entries."""
    if batches.is_sparse(batch):
        stored = batch.tocsc()[:, columns].tocoo()
        stored.sum_duplicates()
        values = np.full((len(columns), batch.shape[0]), absent, dtype)
        values[stored.col, stored.row] = stored.data
        return values
    batch = frames.as_plain_numbers(batch)
    if batches.is_frame(batch):
        return frames.numbers(batch, columns, dtype)
    return batches.as_array(batch).T[columns].astype(dtype, order="C")


def bitset(words: Any) -> np.ndarray:
    """The bits of 32-bit words as a table, which is False for all other codes."""
    return np.append(np.unpackbits(np.asarray(words, "<u4").view(np.uint8), bitorder="little").astype(bool), False)
