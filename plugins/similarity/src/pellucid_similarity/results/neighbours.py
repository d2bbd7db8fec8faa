"""Which training examples the model sees as most like a row, and least."""

from typing import TYPE_CHECKING, Any, ClassVar, Self

import attrs
import numpy as np

from pellucid import ResultByRow, options
from pellucid.data import ImageLayout
from pellucid.plots import draw
from pellucid.toolkit import Rows, chosen_rows, format_rows, to_columns

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PLOTS = "pellucid_similarity.results.plots"


@attrs.frozen(eq=False, repr=False, kw_only=True)
class Neighbours(ResultByRow):
    """For each row, the training examples that the model sees as most, and as least, like it.

    Attributes:
        indices: (rows, count): the positions of the most similar examples in the fitted data.
        scores: Their similarity.
        labels: Their labels, as given to `fit`.
        predictions: The model's answers for them.
        least_indices: The positions of the least similar examples, the least similar first.
        least_scores: Their similarity.
        least_labels: Their labels.
        least_predictions: The model's answers for them.
        queries: The rows that were explained.
        query_labels: The labels at which their loss was taken.
        query_predictions: The model's answers for them.
        examples: The fitted rows that occur here, in the order of their positions.
        feature_names: For a table, the names of its columns.
        layout: For images, their size and where their channels are.
    """

    by_row: ClassVar[tuple[str, ...]] = ("indices", "scores", "labels", "predictions")
    also_by_row: ClassVar[tuple[str, ...]] = (
        "least_indices",
        "least_scores",
        "least_labels",
        "least_predictions",
        "queries",
        "query_labels",
        "query_predictions",
    )

    indices: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    predictions: np.ndarray
    least_indices: np.ndarray
    least_scores: np.ndarray
    least_labels: np.ndarray
    least_predictions: np.ndarray
    queries: np.ndarray
    query_labels: np.ndarray
    query_predictions: np.ndarray
    examples: np.ndarray
    feature_names: tuple[Any, ...] | None = None
    layout: ImageLayout | None = None

    def take(self, rows: Any) -> Self:
        taken = super().take(rows)
        before = np.union1d(self.indices, self.least_indices)
        after = np.union1d(taken.indices, taken.least_indices)
        return attrs.evolve(taken, examples=self.examples[np.isin(before, after)])

    def example(self, index: int) -> Any:
        """The fitted row at one of the positions in `indices` or `least_indices`."""
        kept = np.union1d(self.indices, self.least_indices)
        options.Check(lambda value: value in kept, "one of the result's indices").verify("index", index)
        return self.examples[np.searchsorted(kept, index)]

    def side(self, least: bool) -> tuple[np.ndarray, ...]:
        """The indices, scores, labels and predictions of the most or the least similar."""
        if least:
            return self.least_indices, self.least_scores, self.least_labels, self.least_predictions
        return self.indices, self.scores, self.labels, self.predictions

    def plot(self, rows: Rows = 4, *, count: int = 5, least: bool = False, ax: Any = None) -> "Figure":
        """Each query beside its `count` most similar examples, or least. `rows`: how many, or which."""
        options.whole(1).verify("count", count)
        count = min(count, self.indices.shape[1])
        return draw(f"{_PLOTS}:plot_neighbours", self, chosen_rows(rows, len(self)), count, least, ax)

    def headline(self) -> str:
        return f"The training examples most similar to {format_rows(len(self))}"

    def frame_columns(self) -> dict[str, list[Any]]:
        lines = []
        for kind in ("most", "least"):
            fields = [field.tolist() for field in self.side(kind == "least")]
            for row, rank in np.ndindex(self.indices.shape):
                lines.append((row, kind, rank + 1, *(field[row][rank] for field in fields)))
        return to_columns(["row", "similar", "rank", "index", "score", "label", "prediction"], lines)

    def printed_columns(self) -> dict[str, list[Any]]:
        return {name: column[: self.indices.size] for name, column in self.frame_columns().items() if name != "similar"}
