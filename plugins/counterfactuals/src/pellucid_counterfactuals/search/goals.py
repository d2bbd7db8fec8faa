"""What each row is to become, and how far an answer of the model is from that."""

import copy
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple, Self

import attrs
import numpy as np

from pellucid import Adapter, ModelError, OptionError
from pellucid.adapters import answers
from pellucid.data import batches
from pellucid.toolkit import format_list, suggestion

_FAR = 1e200  # Stands in for infinity, whose differences would be NaN.
_TINY = 1e-30  # Keeps the logarithm of a probability finite.
# An answer must be this far past the boundary, in log-odds, or rounding in another batch could tip it back.
_SAFETY = 1e-4
_VALUE_SAFETY = 2e-6  # The same for regression, as a share of the bound.


class Predictions(NamedTuple):
    """The model on some rows: (rows, outputs) scores, and its labels if it is a classifier."""

    scores: np.ndarray
    labels: np.ndarray | None

    @classmethod
    def of(cls, adapter: Adapter, batch: Any) -> Self:
        if adapter.returns == "labels":
            return cls(np.empty((batches.length(batch), 0)), adapter.labels(batch))
        # A copy, for a model that overwrites its input.
        labels = None if adapter.returns == "values" else adapter.labels(copy.deepcopy(batch))
        return cls(as_scores(adapter.predict(batch), adapter.returns), labels)

    @classmethod
    def concatenate(cls, parts: Sequence["Predictions"]) -> Self:
        labels = [part.labels for part in parts if part.labels is not None]
        return cls(np.concatenate([part.scores for part in parts]), np.concatenate(labels) if labels else None)

    def take(self, rows: np.ndarray) -> "Predictions":
        return Predictions(self.scores[rows], None if self.labels is None else self.labels[rows])


def as_scores(values: np.ndarray, returns: str) -> np.ndarray:
    """Log-probabilities where the model has them; else its scores or values."""
    if returns == "values":
        return values
    values = answers.by_class(values, returns)
    if returns == "logits":
        return values - np.logaddexp.reduce(values, axis=1, keepdims=True)
    return np.log(values.clip(0) + _TINY) if returns == "probabilities" else values


@attrs.frozen(eq=False, kw_only=True)
class Goal:
    """A margin is at least 0 where the goal is met. Subclasses compute it with NumPy or torch alike, as `xp`."""

    wanted: np.ndarray  # (rows, ...): rows with equal entries have the same goal.
    exact: bool = False  # Whether a bound may be met exactly: a tree's values, or those on a grid, do not waver.

    def take(self, rows: np.ndarray) -> Self:
        return attrs.evolve(self, wanted=self.wanted[rows])

    def at_boundary(self) -> Self:
        """The goal without the room that the user added to it."""
        return self

    def one_ended(self) -> Self:
        """The goal without an upper bound on the probability, so that more of the wanted class is never worse."""
        return self

    def for_model(self, adapter: Adapter, fitted: Predictions) -> Self:
        """The same goal for another model, which says this of some fitted rows."""
        raise NotImplementedError

    def scores(self, adapter: Adapter, batch: Any) -> np.ndarray:
        if adapter.returns == "labels":
            return self.scores_in(Predictions.of(adapter, batch))
        return as_scores(adapter.predict(batch), adapter.returns)

    def scores_in(self, predicted: Predictions) -> np.ndarray:
        return predicted.scores

    def margins(self, scores: Any, rows: np.ndarray, xp: Any = np, safe: bool = True) -> Any:
        raise NotImplementedError

    def met(self, predicted: Predictions, rows: np.ndarray) -> np.ndarray:
        """The last word on whether the model gives these rows their targets."""
        return self.margins(self.scores_in(predicted), rows, safe=False) >= 0

    def probabilities(self, predicted: Predictions, rows: np.ndarray) -> np.ndarray:
        return np.full(len(rows), np.nan)

    def favoured(self, predicted: Predictions, rows: np.ndarray) -> np.ndarray | None:
        """The class that each of `probabilities` belongs to."""
        return None

    def predictions(self, predicted: Predictions) -> np.ndarray:
        raise NotImplementedError

    def target(self, row: int) -> Any:
        raise NotImplementedError


@attrs.frozen(eq=False, kw_only=True)
class ClassGoal(Goal):
    """`wanted` says for each class whether it will do. For bare labels, a last class stands for all unseen ones."""

    classes: tuple[Any, ...]
    returns: str
    lead: float
    probability: tuple[float, float] | None
    offsets: np.ndarray  # (classes,): the lead at which the model's own label turns, if it has a tuned threshold.

    @classmethod
    def of(
        cls,
        adapter: Adapter,
        target: Any,
        original: Predictions,
        fitted: Predictions | None,
        lead: float,
        probability: Any,
    ) -> Self:
        assert original.labels is not None
        choices = _choices(target, len(original.labels))
        if adapter.returns == "labels":
            classes = adapter.classes or _labels_seen(original, fitted, choices or [])
            wanted = np.zeros((len(original.labels), len(classes) + 1), bool)
        else:
            classes = adapter.class_labels(original.scores.shape[1])
            wanted = np.zeros((len(original.labels), len(classes)), bool)
        if choices is None:
            wanted[:, : len(classes)] = answers.positions(original.labels, classes)[:, None] != np.arange(len(classes))
        for row, labels in enumerate(choices or ()):
            for label in labels:
                if label not in classes:
                    raise OptionError(f"The target {label!r} is not a class of the model. {suggestion(label, classes)}")
                wanted[row, classes.index(label)] = True
        bounds: Any = (probability, 1.0) if isinstance(probability, Real) else probability
        offsets = _offsets(fitted, classes)
        return cls(
            wanted=wanted, classes=classes, returns=adapter.returns, lead=lead, probability=bounds, offsets=offsets
        )

    @property
    def needs_label(self) -> bool:
        return self.probability is None or self.probability[0] >= 0.5

    def at_boundary(self) -> Self:
        return attrs.evolve(self, lead=0, probability=None) if self.needs_label else self

    def one_ended(self) -> Self:
        return self if self.probability is None else attrs.evolve(self, probability=(self.probability[0], 1.0))

    def for_model(self, adapter: Adapter, fitted: Predictions) -> Self:
        gives_labels = adapter.returns == "labels"
        classes = (adapter.classes or self.classes) if gives_labels else adapter.class_labels(fitted.scores.shape[1])
        if not set(self.classes) <= set(classes):
            raise ModelError(
                f"One of the other models has the classes {format_list(classes)}, and the explained one "
                f"{format_list(self.classes)}. Name them alike with pellucid.adapt(model, classes=[...])."
            )
        wanted = np.zeros((len(self.wanted), len(classes) + gives_labels), bool)
        wanted[:, [classes.index(label) for label in self.classes]] = self.wanted[:, : len(self.classes)]
        has_probabilities = "probabilities" in adapter.capabilities
        return attrs.evolve(
            self,
            wanted=wanted,
            classes=classes,
            returns=adapter.returns,
            probability=self.probability if has_probabilities else None,
            offsets=_offsets(fitted, classes),
        )

    def scores_in(self, predicted: Predictions) -> np.ndarray:
        if self.returns != "labels":
            return predicted.scores
        one_hot = np.column_stack([predicted.labels == label for label in self.classes])
        return np.column_stack([one_hot, ~one_hot.any(axis=1)]).astype(float)

    def margins(self, scores: Any, rows: np.ndarray, xp: Any = np, safe: bool = True) -> Any:
        wanted = xp.asarray(self.wanted[rows])
        best = xp.amax(xp.where(wanted, scores, -_FAR), -1)
        rival = xp.amax(xp.where(wanted, -_FAR, scores), -1)
        margins = best - (xp.log(xp.exp(rival) + self.lead) if self.lead else rival)
        if safe:
            margins = margins - _SAFETY
        if self.offsets.any():
            margins = margins - xp.asarray(self.wanted[rows] @ (self.offsets.clip(0) if self.lead else self.offsets))
        if self.probability is not None:
            low, high = np.clip(self.probability, 1e-12, 1 - 1e-16)
            odds = best - xp.log((xp.exp(scores).sum(-1) - xp.exp(best)).clip(_TINY))
            inside = odds - np.log(low / (1 - low))
            if self.probability[1] < 1:
                inside = xp.minimum(inside, -odds + np.log(high / (1 - high)))
            inside = inside - (_SAFETY if safe and not self.exact else -1e-12)
            margins = xp.minimum(margins, inside) if self.needs_label else inside
        return margins

    def met(self, predicted: Predictions, rows: np.ndarray) -> np.ndarray:
        pairs = zip(self.classes, self.wanted[rows].T, strict=False)
        labelled = np.any([(predicted.labels == label) & wanted for label, wanted in pairs], axis=0)
        if not self.lead and self.probability is None:
            return labelled
        return super().met(predicted, rows) & (labelled | (not self.needs_label))

    def probabilities(self, predicted: Predictions, rows: np.ndarray) -> np.ndarray:
        if self.returns not in ("logits", "probabilities"):
            return super().probabilities(predicted, rows)
        return (np.exp(predicted.scores) * self.wanted[rows]).max(axis=1)

    def favoured(self, predicted: Predictions, rows: np.ndarray) -> np.ndarray | None:
        if self.returns not in ("logits", "probabilities"):
            return None
        return answers.label_array(self.classes)[np.where(self.wanted[rows], predicted.scores, -np.inf).argmax(axis=1)]

    def predictions(self, predicted: Predictions) -> np.ndarray:
        assert predicted.labels is not None
        return predicted.labels

    def target(self, row: int) -> Any:
        labels = [label for label, wanted in zip(self.classes, self.wanted[row], strict=False) if wanted]
        if len(labels) == 1:
            return labels[0]
        return "any other" if len(labels) == len(self.classes) - 1 else " or ".join(map(str, labels))


def _labels_seen(original: Predictions, fitted: Predictions | None, choices: list[Sequence[Any]]) -> tuple[Any, ...]:
    """The classes of a model that names none: those that it has given, and those that are asked for."""
    labels: list[Any] = []
    for predicted in (original, fitted):
        if predicted is not None and predicted.labels is not None:
            labels += predicted.labels.tolist()
    labels += [label for choice in choices for label in choice]
    return tuple(dict.fromkeys(labels))


def _choices(target: Any, rows: int) -> list[Sequence[Any]] | None:
    """For each row, the labels of which any will do. None is any but its own."""
    if target is None:
        return None
    if hasattr(target, "shape"):
        target = batches.as_array(target).tolist()
    if not isinstance(target, list | tuple):
        target = [target]
    if len(target) not in (1, rows):
        raise OptionError(
            f"target must be one class, a set of classes, or one for each of the {rows} rows, not {len(target)}."
        )
    choices = [sorted(choice, key=str) if isinstance(choice, set | frozenset) else [choice] for choice in target]
    if not all(choices):
        raise OptionError("A set of targets must hold at least one class.")
    return [*choices] * (rows // len(choices))


def _offsets(fitted: Predictions | None, classes: tuple[Any, ...]) -> np.ndarray:
    """Where a two-class model's own label turns, if the fitted rows show that this is not at even odds."""
    offsets = np.zeros(len(classes))
    if fitted is not None and fitted.scores.shape[1] == 2:
        leads = fitted.scores[:, 1] - fitted.scores[:, 0]
        second = fitted.labels == classes[1]
        if (np.where(second, leads, -leads) < -1e-6).any() and 0 < second.mean() < 1:
            offsets[:] = -leads[~second].max(), leads[second].min()
    return offsets


@attrs.frozen(eq=False, kw_only=True)
class RangeGoal(Goal):
    """`wanted` is (rows, outputs, 2): the low and the high end for each output."""

    names: tuple[Any, ...]

    @classmethod
    def of(cls, adapter: Adapter, target: Any, original: Predictions) -> Self:
        rows, count = original.scores.shape
        names = adapter.name_outputs(count)
        wanted = np.tile([-np.inf, np.inf], (rows, count, 1))
        advice = (
            "The model returns values, so target must be a range (low, high), one such for each row, or for several "
            "outputs a dict from an output to its range. If it is a classifier, pass returns='logits' or "
            "'probabilities' to pellucid.adapt."
        )
        ranges = target if isinstance(target, Mapping) else {0: target}
        if not ranges or (count > 1 and not isinstance(target, Mapping)):
            raise OptionError(advice)
        for name, ends in ranges.items():
            if name not in (*names, *range(count)):
                raise OptionError(f"The model has no output {name!r}. {suggestion(name, names)}")
            try:
                bounds = np.array(ends, float)
            except (TypeError, ValueError) as error:
                raise OptionError(advice) from error
            if bounds.shape not in ((2,), (rows, 2)):
                raise OptionError(advice)
            bounds = np.where(np.isnan(bounds), [-np.inf, np.inf], bounds)
            if (bounds[..., 0] > bounds[..., 1]).any():
                raise OptionError("The low end of the target is above its high end. Swap them.")
            wanted[:, names.index(name) if name in names else name] = bounds
        return cls(wanted=wanted, names=names)

    def margins(self, scores: Any, rows: np.ndarray, xp: Any = np, safe: bool = True) -> Any:
        ends = self.wanted[rows]
        room = np.zeros(ends.shape)
        if safe and not self.exact:
            sizes = np.abs(np.nan_to_num(ends, posinf=0, neginf=0))
            room = np.minimum(_VALUE_SAFETY * sizes, np.diff(ends) / 4)
        low = xp.asarray((ends[..., 0] + room[..., 0]).clip(-_FAR, _FAR))
        high = xp.asarray((ends[..., 1] - room[..., 1]).clip(-_FAR, _FAR))
        return xp.amin(xp.minimum(scores - low, high - scores), -1)

    def for_model(self, adapter: Adapter, fitted: Predictions) -> Self:
        if (count := fitted.scores.shape[1]) != len(self.names):
            raise ModelError(f"One of the other models has {count} outputs, and the explained one {len(self.names)}.")
        return self

    def one_sided(self, predicted: Predictions) -> Self:
        """The goal of passing the end of each range that is nearer to these scores."""
        beyond = np.stack([predicted.scores > self.wanted[..., 1], predicted.scores < self.wanted[..., 0]], axis=-1)
        return attrs.evolve(self, wanted=np.where(beyond, [-np.inf, np.inf], self.wanted))

    def predictions(self, predicted: Predictions) -> np.ndarray:
        return predicted.scores[:, 0] if len(self.names) == 1 else predicted.scores

    def target(self, row: int) -> Any:
        ends = {name: tuple(bounds) for name, bounds in zip(self.names, self.wanted[row].tolist(), strict=True)}
        if len(ends) == 1:
            return ends[self.names[0]]
        return {name: bounds for name, bounds in ends.items() if np.isfinite(bounds).any()}
