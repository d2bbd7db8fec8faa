"""The least of each input that keeps its class."""

from typing import TYPE_CHECKING, Any, ClassVar

import attrs
import numpy as np

from pellucid import OptionError, ResultByRow
from pellucid.data import ImageLayout
from pellucid.plots import draw
from pellucid.toolkit import Rows, chosen_rows, format_exact, format_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PLOTS = "pellucid_counterfactuals.results.plots"


@attrs.frozen(eq=False, repr=False, kw_only=True)
class Essentials(ResultByRow):
    """Each input with all that its class can do without taken away. Where none was `found`, it is the whole input.

    Attributes:
        found: (rows,): whether something less keeps the class.
        instances: What is left of each input, in its own form.
        kept: A mask of the values that are kept, in the input's shape.
        predictions: (rows,): the model's labels for the instances.
        probabilities: (rows,): its probability of the original class for them.
        reasons: For each row, why none was found, or why nothing is kept.
        data: The inputs' values.
        feature_names: For a table, the names of its columns.
        layout: For images, their size and where their channels are.
        value_range: For images, the values drawn as black and white, or one pair for each channel.
    """

    by_row: ClassVar[tuple[str, ...]] = ("found", "kept", "predictions", "probabilities", "reasons")
    also_by_row: ClassVar[tuple[str, ...]] = ("instances", "data")
    has_one_line_a_row: ClassVar[bool] = True

    found: np.ndarray
    instances: Any
    kept: np.ndarray
    predictions: np.ndarray
    probabilities: np.ndarray
    reasons: tuple[str | None, ...]
    data: np.ndarray
    feature_names: tuple[Any, ...] | None = None
    layout: ImageLayout | None = None
    value_range: tuple[Any, Any] | None = None

    def essence(self, row: int) -> str:
        """What a row keeps, in words."""
        if self.feature_names is None:
            return self.reasons[row] or f"{self.kept[row].sum():,} of {self.kept[row].size:,} values"
        cells = zip(self.feature_names, self.data[row].tolist(), self.kept[row], strict=True)
        return self.reasons[row] or " and ".join(
            f"{name} = {format_exact(value)}" for name, value, kept in cells if kept
        )

    def plot(self, rows: Rows = 6, *, ax: Any = None) -> "Figure":
        """Each image beside what is kept of it, or a grid of the kept cells. `rows`: how many, or which."""
        if self.feature_names is None and self.layout is None:
            raise OptionError("Only tables and images can be drawn. For images, pass channels= to the explainer.")
        chosen = chosen_rows(rows, len(self))
        if self.feature_names is None:
            return draw(f"{_PLOTS}:plot_images", self, chosen, ax)
        return draw(f"{_PLOTS}:plot_cells", self, chosen, ax)

    def headline(self) -> str:
        return f"What is enough for each class: found for {self.found.sum()} of {format_rows(len(self))}"

    def frame_columns(self) -> dict[str, list[Any]]:
        return {
            "row": list(range(len(self))),
            "found": self.found.tolist(),
            "prediction": self.predictions.tolist(),
            "probability": self.probabilities.tolist(),
            "kept": [self.essence(row) for row in range(len(self))],
        }
