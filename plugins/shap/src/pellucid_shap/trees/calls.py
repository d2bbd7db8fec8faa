"""Trees as the compiled loops take them, and the calls of those loops with the room that they need."""

import functools
import math
from typing import Any, Self

import attrs
import numpy as np
from llvmlite import binding

from pellucid_shap.trees.compiled import layout, mixing, rescaled
from pellucid_shap.trees.compiled.lanes import WORDS
from pellucid_shap.trees.compiled.path_dependent import path_dependent
from pellucid_shap.trees.compiled.patterns import by_patterns
from pellucid_shap.trees.compiled.walking import by_walking

FEW_ROWS = 8  # Up to here, narrow vectors are faster.
# The inner loop holds a few vectors of this many rows, and is slower once they overflow the registers by much.
_LANES = 64 if binding.get_host_cpu_features().get("avx512f") else 16
_CACHE_LINE = 64
_MAX_WORDS = 96  # Of mixed rows that go through a tree at once. More would not stay in the cache.
_WORDS_A_STEP = 16  # Of the compiler's own vector loops.


@attrs.frozen(eq=False)
class Rows:
    """Rows as bits, of which each tree gets a span. A span starts at a multiple of 64."""

    decisions: np.ndarray  # (splits, words)
    spans: np.ndarray  # (trees, 2): the first row, and the end

    def longest(self, trees: np.ndarray) -> int:
        return int((self.spans[trees, 1] - self.spans[trees, 0]).max())


@attrs.frozen(eq=False)
class Layout:
    """The columns of `nodes` and `shares` are named in `compiled.layout`. Each tree has at least one split."""

    nodes: np.ndarray
    shares: np.ndarray
    starts: np.ndarray  # (trees + 1,)
    values: np.ndarray  # (leaves, width)
    outputs: np.ndarray  # (trees,): the first output that each adds to

    @classmethod
    def of(
        cls,
        roots: np.ndarray,
        children: np.ndarray,
        split: np.ndarray,
        player: np.ndarray,
        left_share: np.ndarray,
        values: np.ndarray,
        outputs: np.ndarray,
    ) -> Self:
        """From inner nodes in any order. In `children`, a leaf is its row of `values`, inverted."""
        count = len(children)
        nodes = np.empty((count, layout.COLUMNS), np.int32)
        shares = np.empty((count, 3))
        starts = np.zeros(len(roots) + 1, np.int64)
        pending = np.empty((count + 1, 3), np.int64)
        numbers = (np.ascontiguousarray(array, np.int32) for array in (roots, children, split, player))
        layout.lay_out(*numbers, left_share, pending, nodes, shares, starts)
        return cls(nodes[: starts[-1]], shares[: starts[-1]], starts, values, outputs.astype(np.int64))

    @functools.cached_property
    def sizes(self) -> np.ndarray:
        """Each tree's number of inner nodes."""
        return np.diff(self.starts)

    @functools.cached_property
    def distinct(self) -> np.ndarray:
        """For each tree, the most players on a path."""
        return np.maximum.reduceat(self.nodes[:, layout.DISTINCT], self.starts[:-1]).astype(np.int64)

    def means(self) -> np.ndarray:
        """(trees, width): each tree's value, averaged by cover."""
        left_mass = self.shares[:, layout.MASS] * self.shares[:, layout.LEFT_SHARE]
        totals = np.zeros((len(self.nodes), self.values.shape[1]))
        for side, mass in ((layout.LEFT, left_mass), (layout.RIGHT, self.shares[:, layout.MASS] - left_mass)):
            children = self.nodes[:, side]
            totals += (mass * (children < 0))[:, None] * self.values.take(~children, axis=0, mode="clip")
        return np.add.reduceat(totals, self.starts[:-1])

    def same_rows(self, decisions: np.ndarray, rows: slice) -> Rows:
        """One span for all trees."""
        return Rows(decisions, np.full((len(self.outputs), 2), (rows.start, rows.stop)))

    def path_dependent(self, rows: Rows, trees: np.ndarray, credit: np.ndarray) -> None:
        """Add to (outputs, players, entries, rows) `credit`."""
        lanes = FEW_ROWS if credit.shape[3] == FEW_ROWS else _LANES
        room = self._quadrature[1].shape[1]
        on_path = np.full(self._places, -1)
        chances = aligned_zeros((self._places, room, lanes))
        chances[0] = 1
        means = aligned_zeros((self._places + 2, self.values.shape[1], room, lanes))
        factors = np.empty((self.sizes.max(), room, 2))
        scratch = on_path, chances, means, factors
        gains = aligned_zeros((room, lanes)) if credit.shape[2] > 1 else None
        blocks = rows.decisions.view(f"<u{lanes // 8}")
        by_block = credit.reshape(*credit.shape[:3], -1, lanes)
        model = self._arrays, self._constants, self._quadrature
        path_dependent(blocks, rows.spans, trees, *model, scratch, gains, by_block)

    def by_patterns(
        self, rows: Rows, background: Rows, weights: np.ndarray, trees: np.ndarray, credit: np.ndarray
    ) -> None:
        """Add interventional values to (outputs, players, entries, rows) `credit`."""
        slots = int(self.distinct[trees].max())

        def with_room(some: Rows) -> tuple[np.ndarray, ...]:
            count = 64 * math.ceil(some.longest(trees) / 64)
            patterns = np.empty((self._places, count), np.uint16)
            patterns[0] = 0
            return some.decisions.view(np.int64), some.spans, patterns, np.empty(count, np.uint16), np.empty(count, int)

        entries = 1 + slots if credit.shape[2] > 1 else 1
        kinds = min(2**slots, rows.longest(trees)) + 8  # The padding keeps the rows of `gains` out of one cache set.
        gains = np.empty((slots, entries, kinds))
        scratch = np.empty(slots, int), np.full(2**slots, -1, np.int32), np.empty(2**slots), gains
        by_patterns(with_room(rows), with_room(background), weights, trees, self._arrays, self._beta, scratch, credit)

    def by_walking(
        self,
        decisions: np.ndarray,
        first: int,
        background: np.ndarray,
        weights: np.ndarray,
        trees: np.ndarray,
        credit: np.ndarray,
    ) -> None:
        """Add interventional values to (rows, results, players, entries) `credit`, for the rows from `first` on."""
        is_uniform = bool(weights.size == weights.shape[3] and weights.min() == weights.max())
        scratch = np.empty((self._places, 4), int), np.empty(self._places, int), np.zeros(credit.shape[2], np.int8)
        rows = decisions.view(np.int64), first, background.view(np.int64), np.ascontiguousarray(weights), is_uniform
        by_walking(*rows, trees, self._arrays, self._beta, scratch, credit)

    def by_leaves(
        self, blocks: np.ndarray, background: np.ndarray, weights: np.ndarray, trees: np.ndarray, credit: np.ndarray
    ) -> None:
        """Add interventional values to (players, rows) `credit`, with a weight for each pair."""
        rescaled.by_leaves(blocks, background.view(np.int64), weights, trees, self._arrays, self._places, credit)

    def mixed(
        self, others: np.ndarray, flips: np.ndarray, taken: np.ndarray, blocks: np.ndarray, outputs: int
    ) -> np.ndarray:
        """(words, 64, outputs): the sums of the leaves, for the background rows of each word's block.

        `others` (splits, blocks) are their decisions. `flips` change those where the (players, words) are `taken`.
        """
        # A vector's words share their block, and all batches have as many vectors.
        counts = np.bincount(blocks)
        vectors = -(-counts // WORDS)
        places = np.arange(len(blocks)) + (WORDS * (vectors.cumsum() - vectors) - (counts.cumsum() - counts))[blocks]
        batches = math.ceil(vectors.sum() * WORDS / _MAX_WORDS)
        words = _WORDS_A_STEP * math.ceil(vectors.sum() * WORDS / batches / _WORDS_A_STEP)
        block_of_vector = np.resize(np.arange(len(counts), dtype=np.uint32).repeat(vectors), (batches, words // WORDS))
        by_batch = np.zeros((batches, len(taken), words), np.uint64)
        by_batch[places // words, :, places % words] = taken.T

        planes = np.empty((16, words), np.uint64)
        reach = np.empty((self._places, words), np.uint64)
        pending = np.zeros((self._places, 2), np.int64)
        most_leaves = np.minimum(self.sizes + 1, 64 * words)
        leaves = np.empty((self.values.shape[1], 3, most_leaves.max()))
        scratch = planes, planes.view(np.uint16).ravel(), reach, pending, leaves, np.empty((3, 2), np.uint64)
        order = np.argsort(self.outputs, kind="stable")
        bits = np.frexp(most_leaves - 1)[1].astype(np.int64)
        totals = np.zeros((batches, outputs, 64 * words))
        mixing.add_trees(self._arrays, order, bits, (others, flips, block_of_vector, by_batch), scratch, totals)
        by_word = totals.reshape(batches, outputs, 16, words, 4).transpose(0, 3, 4, 2, 1)
        return by_word.reshape(-1, 64, outputs)[places]

    @property
    def _arrays(self) -> tuple[Any, ...]:
        return self.nodes, self.shares, self.starts, self.values, self.outputs

    @functools.cached_property
    def _places(self) -> int:
        return int(self.nodes[:, layout.PLACE].max() | 1) + 3

    @functools.cached_property
    def _constants(self) -> np.ndarray:
        constants = np.empty((len(self.nodes), self.values.shape[1], 2))
        layout.find_constants(self.nodes, self.values, constants)
        return constants

    @functools.cached_property
    def _quadrature(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each tree's number of points; and for each such number, the points and their weights."""
        points = (self.distinct + 1) // 2
        times, weights = np.zeros((2, points.max() + 1, points.max()))
        for count in set(points.tolist()):
            times[count, :count], weights[count, :count] = _gauss_legendre(count)
        return points, times, weights

    @functools.cached_property
    def _beta(self) -> np.ndarray:
        """a! b! / (a + b + 1)!"""
        counts = np.arange(self.distinct.max() + 1)
        logs = np.append(0, np.log(np.arange(1, 2 * len(counts))).cumsum())
        return np.exp(logs[counts, None] + logs[counts] - logs[counts[:, None] + counts + 1])


@functools.cache
def _gauss_legendre(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The points and weights from 0 to 1."""
    points, weights = np.polynomial.legendre.leggauss(count)
    return (points + 1) / 2, weights / 2


def transposed(bits: np.ndarray, lines: np.ndarray, count: int) -> np.ndarray:
    """(count, words): the first `count` bits of these lines, each as a line with one bit for each of them."""
    planes = np.empty((16, bits.shape[1]), np.uint64)
    result = np.zeros((count, math.ceil(len(lines) / 64)), np.uint64)
    mixing.transpose(
        bits, np.ascontiguousarray(lines, np.int64), planes, planes.view(np.uint16), result.view(np.uint16)
    )
    return result


def aligned_zeros(shape: tuple[int, ...]) -> np.ndarray:
    """Floats that start at a cache line. A vector that straddles two takes twice as long to load."""
    size = math.prod(shape)
    room = np.zeros(size + _CACHE_LINE // 8)
    return room[-room.ctypes.data % _CACHE_LINE // 8 :][:size].reshape(shape)
