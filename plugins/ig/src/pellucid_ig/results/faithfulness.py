"""Whether the features that an attribution ranks first are those that the model depends on."""

from typing import TYPE_CHECKING, Any, ClassVar

import attrs
import numpy as np

from pellucid import ResultByRow
from pellucid.plots import draw
from pellucid.toolkit import format_rows, to_columns

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@attrs.frozen(eq=False, repr=False, kw_only=True)
class Faithfulness(ResultByRow):
    """The model's output, (rows, shares), as features are deleted from each row or inserted into its baseline.

    Attributes:
        shares: The share of the features at each point, from 0 to 1.
        deletion: With the features deleted from the highest attribution down.
        insertion: With the features inserted in that order.
        random_deletion: The mean of deleting them in random orders.
        random_insertion: The mean of inserting them in random orders.
        space: The scale of the output.
    """

    by_row: ClassVar[tuple[str, ...]] = ("deletion", "insertion", "random_deletion", "random_insertion")

    shares: np.ndarray
    deletion: np.ndarray
    insertion: np.ndarray
    random_deletion: np.ndarray
    random_insertion: np.ndarray
    space: str

    @property
    def deletion_gain(self) -> np.ndarray:
        """(rows,): the area by which the output falls faster than in a random order. Faithful is above zero."""
        return np.asarray(np.trapezoid(self.random_deletion - self.deletion, self.shares))

    @property
    def insertion_gain(self) -> np.ndarray:
        """(rows,): the area by which it rises faster."""
        return np.asarray(np.trapezoid(self.insertion - self.random_insertion, self.shares))

    def plot(self, *, ax: Any = None) -> "Figure":
        """The mean curves beside those of a random order."""
        return draw("pellucid_ig.results.plots:plot_curves", self, ax)

    def headline(self) -> str:
        rows = format_rows(len(self.deletion))
        return f"Faithfulness over {rows}: the area gained on a random order, in the {self.space}"

    def frame_columns(self) -> dict[str, list[Any]]:
        rows, steps = np.indices(self.deletion.shape).reshape(2, -1)
        columns = {"row": rows.tolist(), "share": self.shares[steps].tolist()}
        return columns | {name: getattr(self, name).ravel().tolist() for name in self.by_row}

    def printed_columns(self) -> dict[str, list[Any]]:
        gains = {"deletion": self.deletion_gain, "insertion": self.insertion_gain}
        lines = [(name, gain.mean().item(), f"{(gain > 0).mean():.0%}") for name, gain in gains.items()]
        return to_columns(["curve", "mean gain", "rows better than random"], lines)
