"""A frame's columns that share a dtype, whose batches are built as one array. Column by column is far slower."""

import collections
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Self

import attrs
import numpy as np

from pellucid.data.tables.containers.base import Swap

MAX_COPIED_CELLS = 2**20  # Reading all columns at once is quicker, but may copy them.
_MIN_COLUMNS = 32  # Fewer do not repay joining their block to the rest of a frame.


@attrs.frozen(eq=False)
class Block:
    columns: dict[int, np.ndarray]  # By their positions in the frame, in that order.
    as_batch: Callable[[np.ndarray], Any]
    order: Literal["C", "F"]  # Of the arrays from which a frame is made the soonest.

    @property
    def dtype(self) -> np.dtype[Any]:
        return next(iter(self.columns.values())).dtype

    def take(self, rows: np.ndarray) -> np.ndarray:
        if self._copy is not None:
            return self._copy[rows]
        return np.array([values[rows] for values in self.columns.values()]).T

    def gather(self, donors: np.ndarray) -> np.ndarray:
        return np.array([values[donors[:, column]] for column, values in self.columns.items()]).T

    def mix(self, rows: np.ndarray, copies: int, swaps: Sequence[Swap]) -> Any:
        taken = self.take(rows)
        batch = taken.repeat(copies, axis=0) if self.order == "C" else taken.T.repeat(copies, axis=1).T
        by_row = batch.reshape(len(rows), copies, -1)
        for column, where, donors in swaps:
            if column in self.columns:
                by_row[:, where, self._places[column]] = self.columns[column][donors]
        return self.as_batch(batch)

    @functools.cached_property
    def _places(self) -> dict[int, int]:
        return {column: place for place, column in enumerate(self.columns)}

    @functools.cached_property
    def _copy(self) -> np.ndarray | None:
        """The whole rows as one array, unless that is large. Some columns may go on beyond them."""
        rows = min(map(len, self.columns.values()))
        if rows * len(self.columns) > MAX_COPIED_CELLS:
            return None
        return np.column_stack([values[:rows] for values in self.columns.values()])


class Blocks(NamedTuple):
    """All of a frame's columns."""

    blocks: list[Block]
    loose: list[int]  # The columns that are in no block.
    places: np.ndarray  # Of each column, with the blocks side by side and the loose columns last.

    @classmethod
    def of(
        cls,
        arrays: Mapping[int, np.ndarray],
        width: int,
        frame_maker: Callable[[list[int]], Callable[[np.ndarray], Any]],
        order: Literal["C", "F"],
    ) -> Self:
        """`arrays` are the columns that NumPy can hold. `frame_maker` gives `as_batch` for some of them."""
        by_dtype: dict[Any, dict[int, np.ndarray]] = collections.defaultdict(dict)
        for column, values in arrays.items():
            by_dtype[values.dtype][column] = values
        groups = [group for group in by_dtype.values() if len(group) >= min(width, _MIN_COLUMNS)]
        grouped = [column for group in groups for column in group]
        loose = sorted(set(range(width)).difference(grouped))
        blocks = [Block(group, frame_maker(list(group)), order) for group in groups]
        return cls(blocks, loose, np.argsort(grouped + loose))

    @property
    def whole(self) -> Block | None:
        """The block that has all columns, if there is one."""
        return self.blocks[0] if len(self.blocks) == 1 and not self.loose else None
