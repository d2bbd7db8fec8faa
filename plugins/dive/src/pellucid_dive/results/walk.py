"""What an image looks like as the model grows more sure of a class."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import attrs
import numpy as np

from pellucid import ResultByRow
from pellucid.data import ImageLayout
from pellucid.plots import draw
from pellucid.toolkit import chosen_rows, to_columns

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PLOTS = "pellucid_dive.results.walk_plots"


@attrs.frozen(eq=False, repr=False, kw_only=True)
class Walk(ResultByRow):
    """Each image at a series of probabilities.

    Attributes:
        originals: The images that were given.
        targets: The class that each one walks towards.
        wanted: (stops,): the probabilities that were asked for.
        instances: (rows, stops, ...): the image at each stop.
        probabilities: (rows, stops): what the model really says of them.
        layout: Their size, and where their channels are.
        value_range: The values drawn as black and white, or one pair for each channel.
    """

    by_row: ClassVar[tuple[str, ...]] = ("originals", "targets", "instances", "probabilities")

    originals: np.ndarray
    targets: tuple[Any, ...]
    wanted: np.ndarray
    instances: np.ndarray
    probabilities: np.ndarray
    layout: ImageLayout
    value_range: tuple[Any, Any]

    def plot(self, rows: int | Sequence[int] = 6, *, ax: Any = None) -> "Figure":
        """A strip for each image. `rows`: how many, or which."""
        return draw(f"{_PLOTS}:plot_walk", self, chosen_rows(rows, len(self.targets)), ax)

    def headline(self) -> str:
        return f"Walk of {len(self.targets)} images through {len(self.wanted)} probabilities"

    def frame_columns(self) -> dict[str, list[Any]]:
        lines = [
            (row, self.targets[row], self.wanted[stop].item(), self.probabilities[row, stop].item())
            for row, stop in np.ndindex(self.probabilities.shape)
        ]
        return to_columns(["row", "target", "wanted", "probability"], lines)
