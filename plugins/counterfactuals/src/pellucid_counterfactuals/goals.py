"""What each row is to become, and how far an answer of the model is from that."""

import copy
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple, Self

import attrs
import numpy as np

from pellucid import Adapter, OptionError
from pellucid.adapters import answers
from pellucid.data import batches
from pellucid.toolkit import suggestion

_FAR = 1e200
# An answer must be this far past the boundary, in log-odds, or rounding in another batch could tip it back.
_SAFETY = 1e-4
_VALUE_SAFETY = 2e-6  # The same for regression, as a share of the bound.


class Said(NamedTuple):
    """The model on some rows: (rows, outputs) scores, and its labels if it is a classifier."""

    scores: np.ndarray
    labels: np.ndarray | None

    @classmethod
    def of(cls, adapter: Adapter, batch: Any) -> Self:
        if adapter.returns == "labels":
            return cls(np.empty((batches.length(batch), 0)), adapter.labels(batch))
        # A copy, for a model that overwrites its input.
        labels = None if adapter.returns == "values" else adapter.labels(copy.deepcopy(batch))
        return cls(_scores(adapter, batch), labels)

    def take(self, rows: np.ndarray) -> "Said":
        return Said(self.scores[rows], None if self.labels is None else self.labels[rows])


def _scores(adapter: Adapter, batch: Any) -> np.ndarray:
    """Log-probabilities where the model has them; else its scores or values."""
    values = adapter.predict(batch)
    if adapter.returns == "values":
        return values
    values = answers.by_class(values, adapter.returns)
    if adapter.returns == "logits":
        return values - np.logaddexp.reduce(values, axis=1, keepdims=True)
    return np.log(values.clip(0) + 1e-30) if adapter.returns == "probabilities" else values


@attrs.frozen(eq=False, kw_only=True)
class Goal:
    """A margin is at least 0 where the goal is met. Subclasses compute it with NumPy or torch alike, as `xp`."""

    wanted: np.ndarray  # (rows, ...): rows with equal entries have the same goal.
    exact: bool = False  # Whether a bound may be met exactly: a tree's values, or those on a grid, do not waver.

    def take(self, rows: np.ndarray) -> Self:
        return attrs.evolve(self, wanted=self.wanted[rows])

    def scores(self, adapter: Adapter, batch: Any) -> np.ndarray:
        return _scores(adapter, batch)

    def scores_in(self, said: Said) -> np.ndarray:
        return said.scores

    def margins(self, scores: Any, rows: np.ndarray, xp: Any = np, safe: bool = True) -> Any:
        raise NotImplementedError

    def met(self, said: Said, rows: np.ndarray) -> np.ndarray:
        """The last word on whether the model gives these rows their targets."""
        return self.margins(self.scores_in(said), rows, safe=False) >= 0

    def probabilities(self, said: Said, rows: np.ndarray) -> np.ndarray:
        return np.full(len(rows), np.nan)

    def favoured(self, said: Said, rows: np.ndarray) -> np.ndarray | None:
        """The class that each of `probabilities` belongs to."""
        return None

    def predictions(self, said: Said) -> np.ndarray:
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
    def of(cls, adapter: Adapter, target: Any, own: Said, known: Said | None, lead: float, probability: Any) -> Self:
        assert own.labels is not None
        choices = _choices(target, len(own.labels))
        if adapter.returns != "labels":
            classes = adapter.class_labels(own.scores.shape[1])
        else:
            seen = [*own.labels.tolist(), *(() if known is None or known.labels is None else known.labels.tolist())]
            classes = adapter.classes or tuple(dict.fromkeys([*seen, *(c for row in choices or () for c in row)]))
        wanted = np.zeros((len(own.labels), len(classes) + (adapter.returns == "labels")), bool)
        if choices is None:
            wanted[:, : len(classes)] = answers.positions(own.labels, classes)[:, None] != np.arange(len(classes))
        for row, labels in enumerate(choices or ()):
            for label in labels:
                if label not in classes:
                    raise OptionError(f"The target {label!r} is not a class of the model. {suggestion(label, classes)}")
                wanted[row, classes.index(label)] = True
        bounds: Any = (probability, 1.0) if isinstance(probability, Real) else probability
        offsets = _offsets(known, classes)
        return cls(
            wanted=wanted, classes=classes, returns=adapter.returns, lead=lead, probability=bounds, offsets=offsets
        )

    @property
    def needs_label(self) -> bool:
        return self.probability is None or self.probability[0] >= 0.5

    def scores(self, adapter: Adapter, batch: Any) -> np.ndarray:
        return self.scores_in(Said.of(adapter, batch)) if self.returns == "labels" else _scores(adapter, batch)

    def scores_in(self, said: Said) -> np.ndarray:
        if self.returns != "labels":
            return said.scores
        hot = np.column_stack([said.labels == label for label in self.classes])
        return np.column_stack([hot, ~hot.any(axis=1)]).astype(float)

    def margins(self, scores: Any, rows: np.ndarray, xp: Any = np, safe: bool = True) -> Any:
        wanted = xp.asarray(self.wanted[rows])
        best, rival = xp.amax(xp.where(wanted, scores, -_FAR), -1), xp.amax(xp.where(wanted, -_FAR, scores), -1)
        margins = best - (xp.log(xp.exp(rival) + self.lead) if self.lead else rival)
        margins = margins - _SAFETY * safe
        if self.offsets.any():
            margins = margins - xp.asarray(self.wanted[rows] @ (self.offsets.clip(0) if self.lead else self.offsets))
        if self.probability is not None:
            low, high = np.clip(self.probability, 1e-12, 1 - 1e-16)
            odds = best - xp.log((xp.exp(scores).sum(-1) - xp.exp(best)).clip(1e-30))
            inside = odds - np.log(low / (1 - low))
            if self.probability[1] < 1:
                inside = xp.minimum(inside, -odds + np.log(high / (1 - high)))
            inside = inside - (_SAFETY if safe and not self.exact else -1e-12)
            margins = xp.minimum(margins, inside) if self.needs_label else inside
        return margins

    def met(self, said: Said, rows: np.ndarray) -> np.ndarray:
        pairs = zip(self.classes, self.wanted[rows].T, strict=False)
        labelled = np.any([(said.labels == label) & wanted for label, wanted in pairs], axis=0)
        if not self.lead and self.probability is None:
            return labelled
        return super().met(said, rows) & (labelled | (not self.needs_label))

    def probabilities(self, said: Said, rows: np.ndarray) -> np.ndarray:
        if self.returns not in ("logits", "probabilities"):
            return super().probabilities(said, rows)
        return (np.exp(said.scores) * self.wanted[rows]).max(axis=1)

    def favoured(self, said: Said, rows: np.ndarray) -> np.ndarray | None:
        if self.returns not in ("logits", "probabilities"):
            return None
        return answers.label_array(self.classes)[np.where(self.wanted[rows], said.scores, -np.inf).argmax(axis=1)]

    def predictions(self, said: Said) -> np.ndarray:
        assert said.labels is not None
        return said.labels

    def target(self, row: int) -> Any:
        labels = [label for label, wanted in zip(self.classes, self.wanted[row], strict=False) if wanted]
        if len(labels) == 1:
            return labels[0]
        return "any other" if len(labels) == len(self.classes) - 1 else " or ".join(map(str, labels))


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
    choices = [sorted(own, key=str) if isinstance(own, set | frozenset) else [own] for own in target]
    if not all(choices):
        raise OptionError("A set of targets must hold at least one class.")
    return [*choices] * (rows // len(choices))


def _offsets(known: Said | None, classes: tuple[Any, ...]) -> np.ndarray:
    offsets = np.zeros(len(classes))
    if known is not None and known.scores.shape[1] == 2:
        leads, second = known.scores[:, 1] - known.scores[:, 0], known.labels == classes[1]
        if (np.where(second, leads, -leads) < -1e-6).any() and 0 < second.mean() < 1:
            offsets[:] = -leads[~second].max(), leads[second].min()
    return offsets


@attrs.frozen(eq=False, kw_only=True)
class RangeGoal(Goal):
    """`wanted` is (rows, outputs, 2): the low and the high end for each output."""

    names: tuple[Any, ...]

    @classmethod
    def of(cls, adapter: Adapter, target: Any, own: Said) -> Self:
        rows, count = own.scores.shape
        names, wanted = adapter.name_outputs(count), np.tile([-np.inf, np.inf], (rows, count, 1))
        advice = (
            "The model returns values, so target must be a range (low, high), one such for each row, or for several "
            "outputs a dict from an output to its range. If it is a classifier, pass returns='logits' or "
            "'probabilities' to pellucid.adapt."
        )
        if not target if isinstance(target, Mapping) else count > 1:
            raise OptionError(advice)
        for name, ends in target.items() if isinstance(target, Mapping) else [(0, target)]:
            if name not in (*names, *range(count)):
                raise OptionError(f"The model has no output {name!r}. {suggestion(name, names)}")
            try:
                given = np.array(ends, float)
            except (TypeError, ValueError) as error:
                raise OptionError(advice) from error
            if given.shape not in ((2,), (rows, 2)):
                raise OptionError(advice)
            given = np.where(np.isnan(given), [-np.inf, np.inf], given)
            if (given[..., 0] > given[..., 1]).any():
                raise OptionError("The low end of the target is above its high end. Swap them.")
            wanted[:, names.index(name) if name in names else name] = given
        return cls(wanted=wanted, names=names)

    def margins(self, scores: Any, rows: np.ndarray, xp: Any = np, safe: bool = True) -> Any:
        ends = self.wanted[rows]
        room = np.minimum(_VALUE_SAFETY * np.abs(np.nan_to_num(ends, posinf=0, neginf=0)), np.diff(ends) / 4) * (
            safe and not self.exact
        )
        low, high = (
            xp.asarray((ends[..., i] + sign * room[..., i]).clip(-_FAR, _FAR)) for i, sign in enumerate((1, -1))
        )
        return xp.amin(xp.minimum(scores - low, high - scores), -1)

    def one_sided(self, said: Said) -> Self:
        """The goal of passing the end of each range that is nearer to these scores."""
        beyond = np.stack([said.scores > self.wanted[..., 1], said.scores < self.wanted[..., 0]], axis=-1)
        return attrs.evolve(self, wanted=np.where(beyond, [-np.inf, np.inf], self.wanted))

    def predictions(self, said: Said) -> np.ndarray:
        return said.scores[:, 0] if len(self.names) == 1 else said.scores

    def target(self, row: int) -> Any:
        ends = {name: tuple(own) for name, own in zip(self.names, self.wanted[row].tolist(), strict=True)}
        return ends[self.names[0]] if len(ends) == 1 else {n: own for n, own in ends.items() if np.isfinite(own).any()}
