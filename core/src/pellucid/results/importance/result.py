"""Which features matter most."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from pellucid import options
from pellucid.errors import OptionError
from pellucid.plots import draw
from pellucid.results.base import Result
from pellucid.storage.records import record
from pellucid.toolkit import intervals
from pellucid.toolkit.choices import output_positions
from pellucid.toolkit.formatting import format_value, to_columns
from pellucid.toolkit.messages import suggestion

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PLOTS = "pellucid.results.importance.plots"


@record
@attrs.frozen(eq=False, repr=False, kw_only=True)
class Importance(Result):
    """A number for each feature and each output or metric; `result["alcohol"]` is that feature's row.

    Attributes:
        values: (features, outputs or metrics): larger means more important.
        stderr: Like `values`: their standard errors.
        feature_names: The features, or groups of them.
        output_names: The outputs, or the metrics.
        measure: What the numbers are, in words.
        neutral: The value of a feature that does not matter.
        interactions: (features, features, outputs): the strength of each pair; NaN for those not asked for.
        conditional: Like `interactions`: at [i, j], how much the importance of i varies with j.
        effects: The `Effects` that the numbers summarise, if any.
        baseline: (metrics,): each metric on the unchanged data.
        samples: (features, repeats, metrics): the value from each shuffle.
        row_stderr: Where `stderr` is that of the repeats, the error that comes from the sample of rows.
        row_groups: The number of groups of rows that `row_stderr` was found from.
    """

    values: np.ndarray
    stderr: np.ndarray
    feature_names: tuple[Any, ...]
    output_names: tuple[Any, ...]
    measure: str
    neutral: float = 0.0
    interactions: np.ndarray | None = None
    conditional: np.ndarray | None = None
    effects: Any = None
    baseline: np.ndarray | None = None
    samples: np.ndarray | None = None
    row_stderr: np.ndarray | None = None
    row_groups: int | None = None

    def __getitem__(self, feature: Any) -> np.ndarray:
        is_pair = isinstance(feature, tuple) and len(feature) == 2 and set(feature) <= set(self.feature_names)
        if is_pair and self.interactions is not None:
            return self.interactions[tuple(map(self.feature_names.index, feature))]
        if feature not in self.feature_names:
            raise OptionError(f"The result has no feature {feature!r}. {suggestion(feature, self.feature_names)}")
        row: np.ndarray = self.values[self.feature_names.index(feature)]
        return row

    @property
    def interval(self) -> tuple[np.ndarray, np.ndarray]:
        """The low and the high end of a 95% interval for each value, over all sources of error. NaN where unknown."""
        margin = intervals.margin(self.stderr, None if self.samples is None else self.samples.shape[1])
        if self.row_stderr is not None:
            margin = np.hypot(margin, intervals.margin(self.row_stderr, self.row_groups))
        margin = np.where(np.isnan(self._whole_stderr), np.nan, margin)
        return self.values - margin, self.values + margin

    @property
    def _whole_stderr(self) -> np.ndarray:
        return self.stderr if self.row_stderr is None else np.hypot(self.stderr, self.row_stderr)

    def plot(self, top: int = 20, *, outputs: Sequence[Any] | None = None, ax: Any = None) -> "Figure":
        """Ranked bars of the `top` features and pairs, with their intervals; a panel for each of `outputs`."""
        options.whole(1).verify("top", top)
        return draw(f"{_PLOTS}:plot_importance", self, top, output_positions(outputs, self.output_names), ax)

    def pairs(self) -> list[tuple[str, np.ndarray]]:
        """Each measured pair's name and its interaction strengths."""
        if self.interactions is None:
            return []
        measured = np.argwhere(np.triu(~np.isnan(self.interactions[..., 0]), 1))
        return [(f"{self.feature_names[i]} × {self.feature_names[j]}", self.interactions[i, j]) for i, j in measured]

    def _entries(self, stderr: np.ndarray) -> list[tuple[Any, np.ndarray, np.ndarray]]:
        unknown = np.full(len(self.output_names), np.nan)
        singles = zip(self.feature_names, self.values, stderr, strict=True)
        return [*singles, *((name, values, unknown) for name, values in self.pairs())]

    def headline(self) -> str:
        return f"Importance: {self.measure}"

    def frame_columns(self) -> dict[str, list[Any]]:
        rows = [
            (name, *row)
            for name, values, errors in self._entries(self.stderr)
            for row in zip(self.output_names, values.tolist(), errors.tolist(), strict=True)
        ]
        return to_columns(["feature", "output", "value", "stderr"], rows)

    def printed_columns(self) -> dict[str, list[Any]]:
        entries = self._entries(self._whole_stderr)
        count = len(self.feature_names)
        ranked = []
        # Metrics have units of their own, so only the first ranks the features.
        for part in (entries[:count], entries[count:]):  # The features, then the pairs.
            ranked += sorted(part, key=lambda entry: -entry[1][0] if self.baseline is not None else -entry[1].sum())
        columns = {"feature": [name for name, _, _ in ranked]}
        for output, name in enumerate(self.output_names):
            columns[f"{name} "] = [
                f"{values[output]:.4g}"
                + ("" if np.isnan(errors[output]) else f" ± {format_value(float(f'{errors[output]:.2g}'))}")
                for _, values, errors in ranked
            ]
        return columns
