"""The counterfactuals of one row, and the changes that they are made of."""

import math
from typing import Any

import attrs
import numpy as np

from pellucid.storage.records import record
from pellucid.toolkit.formatting import format_exact, format_value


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
        works: For a number, the (low, high) within which the answer holds. An end that is None reaches as far as the
            data does.
        follows: Whether it only follows from the other changes, and so costs nothing.
    """

    feature: Any
    old: Any
    new: Any
    size: float
    ordered: bool
    works: tuple[Any, Any] | None = None
    follows: bool = False

    def range_in_words(self) -> str:
        """Such as "at least 7300"; empty if it has no range."""
        if self.works is None:
            return ""
        low, high = self.works
        if low is None or high is None:
            return f"at least {format_exact(low)}" if high is None else f"at most {format_exact(high)}"
        return (
            f"exactly {format_exact(low)}" if low == high else f"between {format_exact(low)} and {format_exact(high)}"
        )

    def __repr__(self) -> str:
        return f"{self.feature}: {self._written(self.old)} → {self._written(self.new)}"

    def _written(self, value: Any) -> str:
        """Nobody acts on a value that follows, so it needs few digits."""
        return format_value(value) if self.follows else format_exact(value)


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
        stability: (answers,): the chance that a retrained model gives each its target too; NaN if it was not measured.
        proven: Whether it is proven that no answer changes fewer columns than the first, or that none exists.
        has_costs: Whether columns count by their `costs`, in the distances and in the proof.
        obstacles: Without an answer: the constraints that would have to be lifted for one.
        favoured: (answers,): of a choice of classes, the one whose probability is given.
        notes: Sentences on what the method could not do for this row.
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
    stability: np.ndarray | None = None
    proven: bool = False
    has_costs: bool = False
    obstacles: tuple[str, ...] = ()
    favoured: np.ndarray | None = None
    notes: tuple[str, ...] = ()
    extras: dict[str, Any] = attrs.Factory(dict)

    @property
    def found(self) -> bool:
        return len(self.predictions) > 0

    def outcome(self, answer: int) -> str:
        """What the model says of an answer."""
        prediction = self.predictions.tolist()[answer]
        probability = self.probabilities[answer]
        if math.isnan(probability):
            return format_value(prediction)
        favoured = self.target if self.favoured is None else self.favoured.tolist()[answer]
        if favoured == prediction:
            return f"{format_value(prediction)} (p = {probability:.2f})"
        return f"{format_value(prediction)} (p of {format_value(favoured)} = {probability:.2f})"

    def sentence(self, answer: int = 0) -> str:
        """One answer in words, or why there is none."""
        if self.reason:
            return " ".join([self.reason if self.found else f"None found. {self.reason}", *self.notes])
        changes = self.changes[answer] if self.changes else ()
        asked = [
            f"{change.feature} were {format_exact(change.new)} instead of {format_exact(change.old)}"
            for change in changes
            if not change.follows
        ]
        what = " and ".join(asked) or f"the input changed by a distance of {self.distances[answer]:.3g}"
        if following := [f"{change.feature} {format_value(change.new)}" for change in changes if change.follows]:
            what += f", which makes {' and '.join(following)}"
        sentences = [f"If {what}, the model would predict {self.outcome(answer)}."]
        if ranges := [f"{change.feature} is {change.range_in_words()}" for change in changes if change.works]:
            sentences.append(f"This holds while {' and '.join(ranges)}.")
        if self.stability is not None:
            chance = self.stability[answer]
            sentences.append(
                "Its stability was not measured." if math.isnan(chance) else f"Its stability is {chance:.0%}."
            )
        if self.proven and not answer:
            counted = ", counted by their costs" if self.has_costs else ""
            sentences.append(f"It is proven that no answer with the required margin changes fewer columns{counted}.")
        return " ".join([*sentences, *self.notes])

    def __repr__(self) -> str:
        return "\n".join(map(self.sentence, range(max(1, len(self.predictions)))))
