"""What would have to change for the model to answer otherwise."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from pellucid.data.images import ImageLayout
from pellucid.results.base import Result, chosen_rows, transposed
from pellucid.storage.codec import record

if TYPE_CHECKING:
    from matplotlib.figure import Figure

record(ImageLayout)


@record
@attrs.frozen(eq=False, kw_only=True)
class Counterfactual:
    """The answers for one row: only those that the model itself confirmed, best first."""

    original: Any
    original_prediction: Any
    original_probability: float  # Of the target.
    target: Any
    instances: Any  # (answers, ...), in the input's own form
    predictions: np.ndarray  # (answers,): the model's label for each
    probabilities: np.ndarray  # (answers,): the model's probability of the target
    distances: np.ndarray  # (answers,)
    reason: str | None = None  # Why there are none, or why the original is its own answer.
    extras: dict[str, Any] = attrs.Factory(dict)  # The method's own.

    @property
    def found(self) -> bool:
        return len(self.instances) > 0


@record
@attrs.frozen(eq=False, repr=False, kw_only=True)
class Counterfactuals(Result):
    """A `Counterfactual` for each row."""

    rows: tuple[Counterfactual, ...]
    layout: ImageLayout
    value_range: tuple[Any, Any]  # The values that are drawn as black and as white: numbers, or one for each channel.

    @property
    def found(self) -> np.ndarray:
        """(rows,): whether each row has an answer."""
        return np.array([row.found for row in self.rows])

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Counterfactual]:
        return iter(self.rows)

    def __getitem__(self, row: int) -> Counterfactual:
        return self.rows[row]

    def plot(self, rows: int | Sequence[int] = 6, *, count: int = 4) -> "Figure":
        """Each image beside its first `count` counterfactuals and what they change. `rows`: how many, or which."""
        from pellucid.plots.counterfactuals import plot_images

        return plot_images(self, [self.rows[row] for row in chosen_rows(rows, len(self))], count)

    def _headline(self) -> str:
        return f"Counterfactuals: found for {self.found.sum()} of {len(self)} rows"

    def _columns(self) -> dict[str, list[Any]]:
        lines = []
        for number, row in enumerate(self):
            head = number, row.original_prediction, row.target, row.found
            answers = zip(row.predictions.tolist(), row.probabilities.tolist(), row.distances.tolist(), strict=True)
            lines += [(*head, *answer, row.reason) for answer in list(answers) or [(None, None, None)]]
        return transposed(
            ["row", "original", "target", "found", "prediction", "probability", "distance", "reason"], lines
        )

    def _summary(self) -> dict[str, list[Any]]:
        lines = []
        for number, row in enumerate(self):
            best = (row.probabilities[0].item(), row.distances[0].item()) if row.found else ("", "")
            lines.append((number, row.original_prediction, row.target, len(row.instances), *best, row.reason or ""))
        return transposed(["row", "original", "target", "answers", "probability", "distance", ""], lines)
