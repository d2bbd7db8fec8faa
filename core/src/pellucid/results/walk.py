"""What an image looks like as the model grows more sure of a class."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from pellucid.data.images import ImageLayout
from pellucid.results.base import Result, chosen_rows, transposed
from pellucid.storage.codec import record

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@record
@attrs.frozen(eq=False, repr=False, kw_only=True)
class Walk(Result):
    """Each image at a series of `wanted` probabilities. `probabilities` are what the model really says of them."""

    originals: np.ndarray
    targets: tuple[Any, ...]
    wanted: np.ndarray  # (stops,)
    instances: np.ndarray  # (rows, stops, ...)
    probabilities: np.ndarray  # (rows, stops)
    layout: ImageLayout
    value_range: tuple[Any, Any]

    def plot(self, rows: int | Sequence[int] = 6) -> "Figure":
        """A strip for each image. `rows`: how many, or which."""
        from pellucid.plots.counterfactuals import plot_walk

        return plot_walk(self, chosen_rows(rows, len(self.targets)))

    def _headline(self) -> str:
        return f"Walk of {len(self.targets)} images through {len(self.wanted)} probabilities"

    def _columns(self) -> dict[str, list[Any]]:
        lines = [
            (row, self.targets[row], self.wanted[stop].item(), self.probabilities[row, stop].item())
            for row, stop in np.ndindex(self.probabilities.shape)
        ]
        return transposed(["row", "target", "wanted", "probability"], lines)
