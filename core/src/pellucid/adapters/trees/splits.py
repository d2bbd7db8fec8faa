"""The distinct splits of an ensemble. This is the only place where it is decided which way a row goes."""

import itertools
import math
from typing import Self

import attrs
import numpy as np

_MAX_CELLS = 2**21  # Of splits times rows in one comparison, which bounds the memory.
_FEW_CELLS = 4096  # Of splits times rows in a column. With fewer, a call for each costs more than a copy.


@attrs.frozen(eq=False)
class Splits:
    """Those on thresholds come first, sorted by column; those on categories follow."""

    column: np.ndarray
    threshold: np.ndarray
    missing_left: np.ndarray
    used: np.ndarray  # The distinct columns.
    place: np.ndarray  # Each split's column among those.
    tables: np.ndarray  # The categories' tables end to end, with each one's start and its last position.
    starts: np.ndarray
    lasts: np.ndarray

    @classmethod
    def of(
        cls,
        inner: np.ndarray,
        column: np.ndarray,
        threshold: np.ndarray,
        missing_left: np.ndarray,
        tables: dict[int, np.ndarray],
    ) -> tuple[Self, np.ndarray]:
        """The splits, and each node's one; -1 at a leaf."""
        split = np.full(len(inner), -1, np.int32)
        numeric = inner.copy()
        numeric[list(tables)] = False
        nodes = np.flatnonzero(numeric)
        kinds = 2 * column[nodes].astype(np.int64) + missing_left[nodes]
        levels, ranks = np.unique(threshold[nodes], return_inverse=True)
        _, first, split[nodes] = np.unique(kinds * len(levels) + ranks, return_index=True, return_inverse=True)
        examples = nodes[first].tolist()  # A node for each distinct split.
        seen: dict[tuple[int, bool, bytes], int] = {}
        for node, table in tables.items():
            key = column[node], missing_left[node], table.tobytes()
            if key not in seen:
                seen[key] = len(examples)
                examples.append(node)
            split[node] = seen[key]
        distinct = [tables[node] for node in examples[len(first) :]]
        sizes = np.array([len(table) for table in distinct], int)
        split_columns = column[examples].astype(int)
        used, place = np.unique(split_columns, return_inverse=True)
        splits = cls(
            column=split_columns,
            threshold=threshold[examples[: len(first)]],
            missing_left=missing_left[examples],
            used=used,
            place=place,
            tables=np.concatenate([np.zeros(0, bool), *distinct]),
            starts=sizes.cumsum() - sizes,
            lasts=sizes - 1,
        )
        return splits, split

    def take(self, chosen: np.ndarray) -> Self:
        """Some of the splits, by their numbers in rising order."""
        numeric = len(self.threshold)
        on_categories = chosen[chosen >= numeric] - numeric
        used, place = np.unique(self.column[chosen], return_inverse=True)
        return attrs.evolve(
            self,
            column=self.column[chosen],
            threshold=self.threshold[chosen[chosen < numeric]],
            missing_left=self.missing_left[chosen],
            used=used,
            place=place,
            starts=self.starts[on_categories],
            lasts=self.lasts[on_categories],
        )

    def decide(self, values: np.ndarray) -> np.ndarray:
        """From the used columns' (columns, rows) values to (splits, words): bit i is set if row i goes left."""
        rows = values.shape[1]
        numeric = len(self.threshold)
        values = values.astype(float, copy=False)
        packed = np.zeros((len(self.column), 8 * math.ceil(rows / 64)), np.uint8)
        missing = np.isnan(values)
        has_missing = missing.any(axis=1)
        # A few rows are answered for all columns at once; many, a column at a time, which copies nothing.
        by_column = rows * numeric > _FEW_CELLS * len(self.used)
        ends = np.flatnonzero(np.diff(self.place[:numeric])) + 1 if by_column else [numeric]
        step = max(1, _MAX_CELLS // rows)
        edges = sorted({*ends, *range(0, len(self.column), step), numeric, len(self.column)})
        for start, stop in itertools.pairwise(edges):
            one_column = by_column and start < numeric
            place = self.place[start : start + 1] if one_column else self.place[start:stop]
            if start < numeric:
                left = values[place] <= self.threshold[start:stop, None]
            else:
                starts, lasts = (part[start - numeric : stop - numeric, None] for part in (self.starts, self.lasts))
                codes = values[place]
                entries = np.where((codes >= 0) & (codes < lasts), codes, lasts).astype(int)
                left = self.tables[starts + entries]
            if has_missing[place].any():
                left = np.where(missing[place], self.missing_left[start:stop, None], left)
            packed[start:stop, : -(-rows // 8)] = np.packbits(left, axis=1, bitorder="little")
        return packed.view("<u8")
