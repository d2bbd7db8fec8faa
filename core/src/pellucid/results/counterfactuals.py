"""What would have to change for the model to answer otherwise."""

import math
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from pellucid.data.images import ImageLayout
from pellucid.errors import OptionError
from pellucid.results.base import RowResults, Rows, chosen_rows, transposed
from pellucid.storage.codec import record
from pellucid.text import cell, exact

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from pellucid.results.recourse import RecourseSummary

record(ImageLayout)


@record
@attrs.frozen(repr=False)
class Change:
    """One column's change. `size` is in the column's standard deviations; a change of category counts about 1."""

    feature: Any
    old: Any
    new: Any
    size: float
    ordered: bool  # Whether it is a step from one number or date to another.

    def __repr__(self) -> str:
        return f"{self.feature}: {exact(self.old)} → {exact(self.new)}"


@record
@attrs.frozen(eq=False, kw_only=True, repr=False)
class Counterfactual:
    """The answers for one row: only those that the model itself confirmed, best first."""

    original: Any
    original_prediction: Any
    original_probability: float  # Of the target; NaN if the model gives none.
    target: Any  # A class or a range; for a choice of classes, their names joined by "or".
    instances: Any  # (answers, ...), in the input's own form
    predictions: np.ndarray  # (answers,): the model's label or value for each
    probabilities: np.ndarray  # (answers,): the model's probability of the target
    distances: np.ndarray  # (answers,)
    reason: str | None = None  # Why there are none, or why the original is its own answer.
    changes: tuple[tuple[Change, ...], ...] = ()  # On tables, those of each answer.
    plausibility: np.ndarray | None = None  # (answers,): the percentage of real rows with the target that lie lonelier
    favoured: np.ndarray | None = None  # (answers,): of a choice of classes, the one whose probability is given
    extras: dict[str, Any] = attrs.Factory(dict)  # The method's own.

    @property
    def found(self) -> bool:
        return len(self.predictions) > 0

    def outcome(self, answer: int) -> str:
        """What the model says of an answer."""
        prediction, probability = self.predictions.tolist()[answer], self.probabilities[answer]
        if math.isnan(probability):
            return cell(prediction)
        favoured = self.target if self.favoured is None else self.favoured.tolist()[answer]
        if favoured == prediction:
            return f"{cell(prediction)} (p = {probability:.2f})"
        return f"{cell(prediction)} (p of {cell(favoured)} = {probability:.2f})"

    def sentence(self, answer: int = 0) -> str:
        """One answer in words, or why there is none."""
        if self.reason:
            return self.reason if self.found else f"None found. {self.reason}"
        what = f"the input changed by a distance of {self.distances[answer]:.3g}"
        if self.changes:
            parts = [f"{own.feature} were {exact(own.new)} instead of {exact(own.old)}" for own in self.changes[answer]]
            what = " and ".join(parts)
        return f"If {what}, the model would predict {self.outcome(answer)}."

    def __repr__(self) -> str:
        return "\n".join(map(self.sentence, range(max(1, len(self.predictions)))))


@record
@attrs.frozen(eq=False, repr=False, kw_only=True)
class Counterfactuals(RowResults[Counterfactual]):
    """A `Counterfactual` for each row."""

    feature_names: tuple[Any, ...] | None = None  # For tables.
    layout: ImageLayout | None = None  # For images,
    value_range: tuple[Any, Any] | None = None  # with the values drawn as black and white, or one for each channel.

    @property
    def found(self) -> np.ndarray:
        """(rows,): whether each row has an answer."""
        return np.array([row.found for row in self.rows])

    def plot(self, rows: Rows = 6, *, count: int = 4) -> "Figure":
        """What the first `count` answers change in each row or image. `rows`: how many, or which."""
        from pellucid.plots.counterfactuals import plot_changes, plot_images

        chosen = chosen_rows(rows, len(self))
        if self.feature_names is not None:
            return plot_changes({row: self.rows[row] for row in chosen}, count)
        if self.layout is None:
            raise OptionError("Only tables and images can be drawn. For images, pass channels= to the explainer.")
        return plot_images(self, [self.rows[row] for row in chosen], count)

    def summary(self, by: Any = None) -> "RecourseSummary":
        """The changes that are most often needed, and their cost by group. `by` is a column, or a label a row."""
        from pellucid.results.recourse import RecourseSummary

        return RecourseSummary.of(self, by)

    def _headline(self) -> str:
        return f"Counterfactuals: found for {self.found.sum()} of {len(self)} rows"

    def _columns(self) -> dict[str, list[Any]]:
        lines = []
        for number, row in enumerate(self):
            head = number, row.original_prediction, row.target, row.found
            scores = [None] * len(row.predictions) if row.plausibility is None else row.plausibility.tolist()
            answers = zip(
                row.predictions.tolist(), row.probabilities.tolist(), row.distances.tolist(), scores, strict=True
            )
            for answer, said in enumerate(list(answers) or [(None,) * 4]):
                changes = [attrs.astuple(own, recurse=False)[:3] for own in row.changes[answer]] if row.changes else []
                place = answer if row.found else None
                lines += [(*head, place, *change, *said, row.reason) for change in changes or [(None,) * 3]]
        names = ["row", "original", "target", "found", "answer", "feature", "from", "to", "prediction", "probability"]
        columns = transposed([*names, "distance", "plausibility", "reason"], lines)
        unused = [] if self.feature_names is not None else names[4:8]
        unused += ["plausibility"] * all(row.plausibility is None for row in self)
        return {name: values for name, values in columns.items() if name not in unused}

    def _summary(self) -> dict[str, list[Any]]:
        lines: list[tuple[Any, ...]] = []
        if self.feature_names is None:
            for number, row in enumerate(self):
                best = (row.probabilities[0].item(), row.distances[0].item()) if row.found else ("", "")
                lines.append(
                    (number, row.original_prediction, row.target, len(row.predictions), *best, row.reason or "")
                )
            return transposed(["row", "original", "target", "answers", "probability", "distance", ""], lines)
        for number, row in enumerate(self):
            if row.reason:
                lines.append((number, row.original_prediction, "", "", "", row.sentence()))
                continue
            for i, changes in enumerate(row.changes):
                score = "" if row.plausibility is None else row.plausibility[i].round().item()
                said = row.outcome(i), row.distances[i].item(), score, "; ".join(map(str, changes))
                lines.append((number, row.original_prediction, *said))
        columns = transposed(["row", "original", "becomes", "distance", "plausibility", "changes"], lines)
        return {name: values for name, values in columns.items() if any(value != "" for value in values)}
