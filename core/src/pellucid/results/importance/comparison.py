"""What differs between the attributions of two models, or of two periods."""

from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from pellucid import options
from pellucid.plots import draw
from pellucid.results.base import Result
from pellucid.storage.records import record
from pellucid.toolkit.choices import output_positions
from pellucid.toolkit.formatting import format_value, scale_name, to_columns

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PLOTS = "pellucid.results.importance.plots"
_COLUMNS = ["feature", "output", "first", "second", "difference", "low", "high", "shift", "shift_low", "shift_high"]


@record
@attrs.frozen(eq=False, repr=False, kw_only=True)
class Comparison(Result):
    """For each feature, how much more it matters in a second result, and which way it has moved the predictions.

    Attributes:
        sizes: (2, features, outputs): the mean size of each feature's values, in the first and in the second result.
        size_margins: (features, outputs): half the width of a 95% interval for the difference of these.
        means: Like `sizes`, with the values' signs.
        mean_margins: The same for the difference of the means.
        feature_names: The features.
        output_names: The class or output that each entry of the last axis belongs to.
        space: The scale of the numbers.
        rows: The number of rows in each result.
        paired: Whether both results explain the same rows, which makes the intervals narrower.
    """

    sizes: np.ndarray
    size_margins: np.ndarray
    means: np.ndarray
    mean_margins: np.ndarray
    feature_names: tuple[Any, ...]
    output_names: tuple[Any, ...]
    space: str
    rows: tuple[int, int]
    paired: bool

    @property
    def difference(self) -> np.ndarray:
        """(features, outputs): the second result's importance, less the first's."""
        return self.sizes[1] - self.sizes[0]

    @property
    def interval(self) -> tuple[np.ndarray, np.ndarray]:
        """The low and the high end of a 95% interval for each `difference`."""
        return self.difference - self.size_margins, self.difference + self.size_margins

    @property
    def shift(self) -> np.ndarray:
        """(features, outputs): how much more each feature adds to the mean prediction in the second result."""
        return self.means[1] - self.means[0]

    def plot(self, top: int = 12, *, output: Any = None, ax: Any = None) -> "Figure":
        """The `top` features' `difference` and `shift` for one output, by default the last, with their intervals."""
        options.whole(1).verify("top", top)
        column = -1 if output is None else output_positions([output], self.output_names)[0]
        return draw(f"{_PLOTS}:plot_comparison", self, top, column, ax)

    def ranked(self) -> np.ndarray:
        """The positions of the features, those that differ most first."""
        change = np.maximum(np.abs(self.difference), np.abs(self.shift))
        return np.argsort(-change.sum(axis=1), kind="stable")

    def headline(self) -> str:
        rows = f"the same {self.rows[0]:,} rows" if self.paired else f"{self.rows[0]:,} and {self.rows[1]:,} rows"
        return f"Attributions of the {scale_name(self.space, self.output_names)}, compared on {rows}"

    def frame_columns(self) -> dict[str, list[Any]]:
        shift_interval = self.shift - self.mean_margins, self.shift + self.mean_margins
        numbers = np.stack([*self.sizes, self.difference, *self.interval, self.shift, *shift_interval], axis=2)
        lines = [
            (self.feature_names[feature], name, *numbers[feature, output].tolist())
            for feature in self.ranked()
            for output, name in enumerate(self.output_names)
        ]
        return to_columns(_COLUMNS, lines)

    def printed_columns(self) -> dict[str, list[Any]]:
        columns = self.frame_columns()
        printed = {name: columns[name] for name in ("feature", "output", "first", "second")}
        if len(self.output_names) == 1:
            del printed["output"]
        for name, low, high in (("difference", "low", "high"), ("shift", "shift_low", "shift_high")):
            printed[f"{name} (95% interval)"] = list(map(_with_interval, columns[name], columns[low], columns[high]))
        return printed


def _with_interval(*numbers: float) -> str:
    value, low, high = (format_value(float(f"{number:.2g}")) for number in numbers)
    return f"{value} ({low} to {high})"
