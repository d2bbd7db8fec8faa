"""What would have to change for the model to answer otherwise."""

from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from pellucid.data.images.layout import ImageLayout
from pellucid.data.tables import frames
from pellucid.discovery import plugins, result_type
from pellucid.errors import OptionError, PluginError
from pellucid.plots import draw
from pellucid.results.by_row import RowResults
from pellucid.results.counterfactuals.changes import Change, Counterfactual
from pellucid.storage.records import record
from pellucid.toolkit.choices import Rows, chosen_rows
from pellucid.toolkit.formatting import format_rows, to_columns

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PLOTS = "pellucid.results.counterfactuals.plots"
record(ImageLayout)

_CHANGE_COLUMNS = "feature", "from", "to", "works from", "works to", "follows"
_FRAME_COLUMNS = [
    *("row", "original", "target", "found", "answer"),
    *_CHANGE_COLUMNS,
    *("prediction", "probability", "distance", "plausibility", "stability", "reason"),
]


@record
@attrs.frozen(eq=False, repr=False, kw_only=True)
class Counterfactuals(RowResults[Counterfactual]):
    """A `Counterfactual` for each row.

    Attributes:
        rows: The `Counterfactual` of each row, which `result[i]` gives too.
        feature_names: For a table, the names of its columns.
        layout: For images, their size and where their channels are.
        value_range: For images, the values drawn as black and white, or one pair for each channel.
    """

    feature_names: tuple[Any, ...] | None = None
    layout: ImageLayout | None = None
    value_range: tuple[Any, Any] | None = None

    @property
    def found(self) -> np.ndarray:
        """(rows,): whether each row has an answer."""
        return np.array([row.found for row in self.rows], bool)

    def plot(self, rows: Rows = 6, *, count: int = 4, ax: Any = None) -> "Figure":
        """What the first `count` answers change in each row or image. `rows`: how many, or which."""
        chosen = chosen_rows(rows, len(self))
        if self.feature_names is not None:
            return draw(f"{_PLOTS}:plot_changes", [(self.row_name(row), self.rows[row]) for row in chosen], count, ax)
        if self.layout is None:
            raise OptionError("Only tables and images can be drawn. For images, pass channels= to the explainer.")
        return draw(f"{_PLOTS}:plot_images", self, [self.rows[row] for row in chosen], count, ax)

    def summary(self, by: Any = None) -> Any:
        """A `RecourseSummary`: the changes that are most often needed, and their cost by group.

        Args:
            by: A column, or a label for each row.
        """
        if self.feature_names is None:
            raise OptionError("A summary is for tables. For images, see pellucid_dive.audit.")
        if not plugins().owners_of("RecourseSummary"):
            raise PluginError("A summary needs the plugin pellucid-counterfactuals. Install it.")
        by = self.for_each_row(by, "by") if frames.row_ids(by) else by
        return result_type("RecourseSummary").of(self.info, self.rows, self.feature_names, by)

    def headline(self) -> str:
        return f"Counterfactuals: found for {self.found.sum()} of {format_rows(len(self))}"

    def frame_columns(self) -> dict[str, list[Any]]:
        columns = to_columns(_FRAME_COLUMNS, [line for number, row in enumerate(self) for line in _lines(number, row)])
        if self.feature_names is None:
            for name in ("answer", *_CHANGE_COLUMNS):
                del columns[name]
        for name in ("plausibility", "stability"):
            if all(getattr(row, name) is None for row in self):
                del columns[name]
        if self.feature_names is not None:
            changes = [change for row in self for answer in row.changes for change in answer]
            if not any(change.works for change in changes):
                del columns["works from"], columns["works to"]
            if not any(change.follows for change in changes):
                del columns["follows"]
        return columns

    def row_records(self) -> list[dict[str, Any]]:
        return list(map(_record, self.rows))

    def printed_columns(self) -> dict[str, list[Any]]:
        return self._best_answers() if self.feature_names is None else self._all_changes()

    def _best_answers(self) -> dict[str, list[Any]]:
        lines = []
        for number, row in enumerate(self):
            best = (row.probabilities[0].item(), row.distances[0].item()) if row.found else ("", "")
            lines.append((number, row.original_prediction, row.target, len(row.predictions), *best, row.reason or ""))
        return to_columns(["row", "original", "target", "answers", "probability", "distance", ""], lines)

    def _all_changes(self) -> dict[str, list[Any]]:
        lines: list[tuple[Any, ...]] = []
        for number, row in enumerate(self):
            if row.reason:
                lines.append((number, row.original_prediction, "", "", "", "", row.sentence()))
                continue
            for answer, changes in enumerate(row.changes):
                distance = row.distances[answer].item()
                plausibility = "" if row.plausibility is None else row.plausibility[answer].round().item()
                stability = "" if row.stability is None else _percentage(row.stability[answer])
                in_words = ". ".join(["; ".join(map(_with_range, changes)), *row.notes])
                figures = distance, plausibility, stability
                lines.append((number, row.original_prediction, row.outcome(answer), *figures, in_words))
        columns = to_columns(["row", "original", "becomes", "distance", "plausibility", "stability", "changes"], lines)
        return {name: values for name, values in columns.items() if any(value != "" for value in values)}


def _percentage(chance: float) -> str:
    return "not measured" if np.isnan(chance) else f"{chance:.0%}"


def _with_range(change: Change) -> str:
    note = "follows" if change.follows else change.range_in_words()
    return f"{change} ({note})" if note else str(change)


def _record(row: Counterfactual) -> dict[str, Any]:
    answers = [
        {
            "sentence": row.sentence(answer),
            "prediction": row.predictions[answer],
            "probability": row.probabilities[answer],
            "distance": row.distances[answer],
            "stability": None if row.stability is None else row.stability[answer],
            "changes": [
                dict(zip(_CHANGE_COLUMNS, _about_change(change), strict=True))
                for change in (row.changes[answer] if row.changes else ())
            ],
        }
        for answer in range(len(row.predictions))
    ]
    about_row = {"original": row.original_prediction, "target": row.target, "found": row.found, "reason": row.reason}
    return about_row | {"answers": answers}


def _lines(number: int, row: Counterfactual) -> list[tuple[Any, ...]]:
    """A line of the frame for each change of each answer. A row without an answer, or a change, still gets one."""
    about_row = number, row.original_prediction, row.target, row.found
    if not row.found:
        return [(*about_row, *[None] * 12, row.reason)]
    figures = row.predictions, row.probabilities, row.distances, row.plausibility, row.stability
    unknown = [None] * len(row.predictions)
    answers = zip(*(unknown if values is None else values.tolist() for values in figures), strict=True)
    lines = []
    for answer, about_answer in enumerate(answers):
        changes = list(map(_about_change, row.changes[answer])) if row.changes else []
        for about_change in changes or [(None,) * len(_CHANGE_COLUMNS)]:
            lines.append((*about_row, answer, *about_change, *about_answer, row.reason))
    return lines


def _about_change(change: Change) -> tuple[Any, ...]:
    return change.feature, change.old, change.new, *(change.works or (None, None)), change.follows
