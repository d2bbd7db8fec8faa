"""Binds metrics to a model and to the true labels."""

from collections.abc import Sequence
from typing import Any, Self

import attrs
import numpy as np

from pellucid import Adapter, DataError, ModelError, OptionError
from pellucid.data import Table, as_array, checked_weights
from pellucid.toolkit import describe_error, format_list, suggestion
from pellucid_global.metrics.custom import Metric
from pellucid_global.metrics.named import NAMED


@attrs.frozen
class BoundMetric:
    """A named metric, or the user's own."""

    name: str
    takes: str
    higher_is_better: bool
    custom: Metric | None = None


def choose(wanted: Any, adapter: Adapter) -> list[BoundMetric]:
    """The metrics that the user asked for, or the one that suits the model."""
    offered = ["values"] if adapter.returns == "values" else ["labels"]
    if "probabilities" in adapter.capabilities:
        offered.append("probabilities")
    if wanted is None:
        wanted = {"values": "mean_squared_error", "labels": "accuracy", "probabilities": "brier"}[offered[-1]]
    chosen = []
    for metric in wanted if isinstance(wanted, list | tuple) else [wanted]:
        if isinstance(metric, Metric):
            chosen.append(BoundMetric(metric.name, metric.takes or offered[0], metric.higher_is_better, metric))
        elif not isinstance(metric, str):
            raise OptionError(
                f"A metric is a name, or pellucid_global.Metric(function, higher_is_better=...), not {metric!r}."
            )
        elif metric == "roc_auc" and adapter.returns == "scores":  # It needs only an order.
            chosen.append(BoundMetric(metric, "scores", True))
            continue
        elif metric in NAMED:
            chosen.append(BoundMetric(metric, NAMED[metric].takes, NAMED[metric].higher_is_better))
        else:
            raise OptionError(f"There is no metric {metric!r}. {suggestion(metric, NAMED)}")
        if chosen[-1].takes not in offered:
            suited = format_list(name for name, named in NAMED.items() if named.takes in offered)
            raise OptionError(
                f"The metric {chosen[-1].name!r} takes {chosen[-1].takes}, and the model returns {adapter.returns}. "
                f"Choose from {suited}, or say what the model returns with returns=... in pellucid.adapt."
            )
    if not 0 < len({metric.name for metric in chosen}) == len(chosen):
        raise OptionError("metrics must hold at least one metric, each with a name of its own.")
    return chosen


@attrs.frozen(eq=False)
class Truth:
    """The true answers: as the user gave them, and as the named metrics take them."""

    raw: np.ndarray
    coded: np.ndarray
    weights: np.ndarray | None
    classes: Sequence[Any]

    @classmethod
    def of(cls, y: Any, weights: Any, adapter: Adapter, answers: dict[str, np.ndarray], table: Table) -> Self:
        """Check `y` and the weights against the model's `answers` to the unchanged rows."""
        rows = table.rows
        y = as_array(y)
        if y.ndim not in (1, 2) or len(y) != rows:
            raise DataError(f"y must hold the true answer for each of the {rows} rows, but its shape is {y.shape}.")
        y = y[:, 0] if y.shape[1:] == (1,) else y
        weights = None if weights is None else checked_weights(weights, rows, "sample_weight")
        if adapter.returns == "values":
            return cls(y, _values(y, answers["values"].shape[1]), weights, ())
        if y.ndim != 1:
            raise DataError(f"y must hold one class label a row, not {y.shape[1]} columns. Undo any one-hot encoding.")
        classes = _classes(y, adapter, answers, table)
        places = {label: place for place, label in enumerate(classes)}
        if unknown := [label for label in dict.fromkeys(y.tolist()) if label not in places]:
            raise DataError(
                f"y holds {format_list(unknown)}, which the model does not know: "
                f"its classes are {format_list(classes)}. "
                "Use those labels in y, or name the model's with classes=[...] in pellucid.adapt."
            )
        return cls(y, np.array([places[label] for label in y.tolist()]), weights, classes)

    def take(self, rows: np.ndarray) -> Self:
        weights = None if self.weights is None else self.weights[rows]
        return type(self)(self.raw[rows], self.coded[rows], weights, self.classes)

    def score(self, metric: BoundMetric, answers: np.ndarray) -> float:
        """The metric of these answers."""
        if metric.custom is not None:
            return self._custom_score(metric.custom, metric.takes, answers)
        if metric.takes == "labels":
            labels = answers
            answers = np.full(len(answers), len(self.classes))
            for place, label in enumerate(self.classes):
                answers[labels == label] = place
        weights = np.ones(len(answers)) if self.weights is None else self.weights
        return NAMED[metric.name].function(self.coded, np.ascontiguousarray(answers), weights, len(self.classes))

    def _custom_score(self, metric: Metric, takes: str, answers: np.ndarray) -> float:
        if takes != "labels" and answers.shape[1] == (2 if takes == "probabilities" else 1):
            answers = answers[:, -1]
        weighted = {} if self.weights is None else {"sample_weight": self.weights.copy()}
        y = self.coded if takes == "probabilities" else self.raw  # Positions say which column is whose.
        try:
            score = float(metric.function(y.copy(), answers.copy(), **weighted))
        except Exception as error:
            raise OptionError(
                f"The metric {metric.name!r} failed on the model's {takes}: {describe_error(error)}"
            ) from error
        if not np.isfinite(score):
            raise OptionError(f"The metric {metric.name!r} returned {score}. It must return a finite number.")
        return score


def _classes(y: np.ndarray, adapter: Adapter, answers: dict[str, np.ndarray], table: Table) -> Sequence[Any]:
    if adapter.classes is not None:
        return adapter.classes
    if adapter.returns != "labels":
        return adapter.class_labels(max(2, adapter.predict(table.mix(np.zeros(1, int), 1)).shape[1]))
    present = [
        label
        for label in set(y.tolist())
        if isinstance(label, str | int) or (isinstance(label, float) and label == label)
    ]
    predicted = set(answers["labels"].tolist())
    if predicted.isdisjoint(present):
        raise ModelError(
            f"The model returns {format_list(predicted)}, but y holds {format_list(present)}. Use the same labels."
        )
    return sorted({*present, *predicted}, key=lambda label: (isinstance(label, str), label))


def _values(y: np.ndarray, outputs: int) -> np.ndarray:
    try:
        values = y.astype(float).reshape(len(y), -1)
    except (TypeError, ValueError) as error:
        raise DataError(
            "The model returns values, so y must be numbers. For a classifier, pass returns=... to pellucid.adapt."
        ) from error
    if values.shape[1] != outputs:
        raise DataError(
            f"The model returns {outputs} values a row and y has {values.shape[1]}. "
            "For a classifier, pass returns='logits' or 'probabilities' to pellucid.adapt."
        )
    if not np.isfinite(values).all():
        raise DataError("y has missing or infinite values. Leave those rows out.")
    return values
