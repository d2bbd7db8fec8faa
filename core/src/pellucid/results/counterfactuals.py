"""What would have to change for the model to answer otherwise."""

import math
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from pellucid.data.images import ImageLayout
from pellucid.errors import OptionError
from pellucid.results.base import RowResults, Rows, chosen_rows, transposed
from pellucid.storage.records import record
from pellucid.text import cell, exact

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from pellucid.results.recourse import RecourseSummary

record(ImageLayout)


@record
@attrs.frozen(repr=False)
class Change:
    """One column's change.

    Attributes:
        feature: The column's name.
        old: Its value in the row.
        new: Its value in the answer.
        size: The change in the column's standard deviations. A change of category counts about 1.
        ordered: Whether it is a step from one number or date to another.
    """

    feature: Any
    old: Any
    new: Any
    size: float
    ordered: bool

    def __repr__(self) -> str:
        return f"{self.feature}: {exact(self.old)} → {exact(self.new)}"


@record
@attrs.frozen(eq=False, kw_only=True, repr=False)
class Counterfactual:
    """The answers for one row: only those that the model itself confirmed, best first.

    Attributes:
        original: The row or image that was explained.
        original_prediction: The model's label or value for it.
        original_probability: Its probability of the target; NaN if the model gives none.
        target: A class or a range. For a choice of classes, their names joined by "or".
        instances: (answers, ...): the answers, in the input's own form.
        predictions: (answers,): the model's label or value for each.
        probabilities: (answers,): its probability of the target.
        distances: (answers,): how far each lies from the original.
        reason: Why there are no answers, or why the original is its own answer.
        changes: For a table, the changes of each answer.
        plausibility: (answers,): the percentage of real rows with the target that lie at least as far from their
            neighbours.
        favoured: (answers,): of a choice of classes, the one whose probability is given.
        extras: What else the method says of them.
    """

    original: Any
    original_prediction: Any
    original_probability: float
    target: Any
    instances: Any
    predictions: np.ndarray
    probabilities: np.ndarray
    distances: np.ndarray
    reason: str | None = None
    changes: tuple[tuple[Change, ...], ...] = ()
    plausibility: np.ndarray | None = None
    favoured: np.ndarray | None = None
    extras: dict[str, Any] = attrs.Factory(dict)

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

    def headline(self) -> str:
        return f"Counterfactuals: found for {self.found.sum()} of {len(self)} rows"

    def frame_columns(self) -> dict[str, list[Any]]:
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

    def printed_columns(self) -> dict[str, list[Any]]:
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
