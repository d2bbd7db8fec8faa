"""Training examples whose labels may be wrong."""

from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from pellucid import Result, options
from pellucid.data import ImageLayout
from pellucid.plots import draw

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PLOTS = "pellucid_similarity.results.plots"


@attrs.frozen(eq=False, repr=False, kw_only=True)
class Suspects(Result):
    """Training examples, the most doubtful label first.

    Attributes:
        indices: Each one's position in the training set.
        scores: How much likelier the suggestion is than the label, in log-odds. Above zero, it is the likelier.
        losses: The model's cross-entropy for the label.
        labels: The label that the example has.
        suggestions: The likeliest other class.
        examples: The first few examples themselves.
        layout: For images, their size and where their channels are.
    """

    indices: np.ndarray
    scores: np.ndarray
    losses: np.ndarray
    labels: np.ndarray
    suggestions: np.ndarray
    examples: np.ndarray
    layout: ImageLayout | None = None

    def __len__(self) -> int:
        return len(self.indices)

    def plot(self, top: int = 12, *, ax: Any = None) -> "Figure":
        """The `top` images with their labels and suggestions. For other data, their scores."""
        options.whole(1).verify("top", top)
        return draw(f"{_PLOTS}:plot_suspects", self, min(top, len(self.examples)), ax)

    def headline(self) -> str:
        return f"Suspects: for {(self.scores > 0).sum():,} of these {len(self):,} examples, another label is likelier"

    def frame_columns(self) -> dict[str, list[Any]]:
        fields = {"example": self.indices, "label": self.labels, "suggestion": self.suggestions}
        fields |= {"score": self.scores, "loss": self.losses}
        columns = {name: values.tolist() for name, values in fields.items()}
        if isinstance(self.examples[0], str):
            columns["text"] = [*self.examples, *[None] * (len(self) - len(self.examples))]
        return columns
