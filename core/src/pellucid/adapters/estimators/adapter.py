"""Models that say themselves what they return: scikit-learn's and the boosters'."""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

import attrs
import joblib
import numpy as np

from pellucid.adapters import answers, names
from pellucid.adapters.base import Adapter, CellsOf, Vocabulary
from pellucid.adapters.dispatch import adapt
from pellucid.adapters.estimators import offsets, overrides
from pellucid.adapters.estimators.offsets import OffsetColumns
from pellucid.adapters.protocols.trees import TreeModel
from pellucid.adapters.snapshots import Snapshot
from pellucid.adapters.structure import Part
from pellucid.adapters.trees import Trees
from pellucid.errors import ModelError, OptionError
from pellucid.toolkit.messages import format_list


@attrs.define
class Origin:
    """What the model said of itself when it was adapted, and the last of its states in which it still did."""

    description: dict[str, Any]
    snapshot: Snapshot


@attrs.frozen(eq=False, repr=False)
class EstimatorAdapter(Adapter, TreeModel):
    """`methods` holds, for each kind of answer that the model can give, a function of the model and a batch."""

    methods: Mapping[str, Callable[..., Any]] = attrs.field(kw_only=True)
    model_classes: tuple[Any, ...] | None = attrs.field(default=None, kw_only=True)
    reader: Callable[[Any, int | None], Trees] | None = attrs.field(default=None, kw_only=True)
    structure_reader: Callable[[Any, int | None], Part] | None = attrs.field(default=None, kw_only=True)
    has_tree_members: bool = attrs.field(default=False, kw_only=True)
    outruns_trees: bool = attrs.field(default=False, kw_only=True)
    vocabulary_reader: Callable[[Any, CellsOf | None], dict[int, Vocabulary]] | None = attrs.field(
        default=None, kw_only=True
    )
    # From this adapter, a kind of answer, rows and their (rows, raw outputs) offsets to that answer.
    offset_method: Callable[..., Any] | None = attrs.field(default=None, kw_only=True)
    offset: OffsetColumns | None = attrs.field(default=None, kw_only=True)
    prepare: Callable[[Any], Any] | None = attrs.field(default=None, kw_only=True)  # Applied to each batch first.
    origin: Origin | None = attrs.field(default=None, kw_only=True)

    def digest(self) -> str | None:
        try:
            return joblib.hash(self.model)
        except Exception:  # Pickling fails in many ways, and a model need not support it.
            return None

    def check_current(self, present: Snapshot | None = None) -> None:
        present = present or self.snapshot()
        if self.origin is None or present == self.origin.snapshot:
            return
        before = self.origin.description
        now = _description(adapt(self.model))
        if changed := [name for name in before if before[name] != now[name]]:
            raise ModelError(
                f"The model has changed since it was adapted: its {changed[0]} were {format_list(before[changed[0]])}, "
                f"and are now {format_list(now[changed[0]])}. Make a new explainer, from the model or a new adapter."
            )
        self.origin.snapshot = present

    def vocabularies(self, cells_of: CellsOf | None = None) -> dict[int, Vocabulary]:
        return self.vocabulary_reader(self.model, cells_of) if self.vocabulary_reader else {}

    @property
    def has_trees(self) -> bool:
        return self.reader is not None

    @property
    def has_trees_inside(self) -> bool:
        return self.has_trees or self.has_tree_members

    @property
    def may_predict_otherwise(self) -> bool:
        return overrides.may_predict_otherwise(self.model)

    def may_read_index(self, is_default: bool) -> bool:
        return overrides.has_users_code(self.model)

    def structure(self, first: int | None = None) -> Part:
        if self.structure_reader is None or self.offset is not None:
            return super().structure(first)
        return self.structure_reader(self.model, first)

    def trees(self, first: int | None = None) -> Trees:
        if self.reader is None:
            return super().trees(first)
        trees = self.reader(self.model, first)
        return trees if self.offset is None else trees.with_offset(self.offset)

    @classmethod
    def of(
        cls,
        model: Any,
        methods: Mapping[str, Callable[..., Any]],
        classes: Iterable[Any] | None = None,
        columns: Iterable[Any] | None = None,
        **known: Any,
    ) -> Self:
        """The adapter that returns the first kind in `methods`."""
        columns = None if columns is None else list(columns)
        if columns is not None and _are_made_up(columns):
            columns = None
        returns = next(iter(methods))
        adapter = cls(model, methods=methods, returns=returns, classes=classes, feature_names=columns, **known)
        origin = Origin(_description(adapter), adapter.snapshot())
        return attrs.evolve(adapter, model_classes=adapter.classes, origin=origin)

    def call(self, batch: Any) -> Any:
        return self.answer(self.returns, batch)

    def answer(self, kind: str, batch: Any) -> Any:
        """The model's answer of one of the kinds in `methods`."""
        if self.prepare is not None:
            batch = self.prepare(batch)
        if self.offset is None or self.offset_method is None:
            return self.methods[kind](self.model, batch)
        return self.offset_method(self, kind, self.offset.features(batch), self.offset.values(batch))

    def configured(self, **changes: Any) -> Self:
        if changes.get("returns", self.returns) not in self.methods:
            raise OptionError(
                f"{type(self.model).__name__} can return {format_list(self.methods)}, not {changes['returns']!r}."
            )
        if "classes" in changes:
            changes["classes"] = names.renamed(self.model_classes or (), changes["classes"])
        offset = changes.pop("offset", None)
        new = super().configured(**changes)
        if self.model_classes and new.classes and not _is_renaming(self.model_classes, new.classes):
            raise OptionError(
                f"The model's classes are {format_list(self.model_classes)}. classes may rename them, in that order, "
                f"but {format_list(new.classes)} does not."
            )
        return new if offset is None else new._with_offset(offset)

    def _with_offset(self, given: Any) -> Self:
        if self.offset_method is None or self.width is None:
            raise offsets.unsupported()
        if self.offset is not None:
            raise OptionError("This adapter has an offset already. Adapt the model itself.")
        offset = OffsetColumns.of(given, self.feature_names, self.width)
        outputs = len(self.classes) if self.classes and len(self.classes) > 2 else 1
        if self.classes and len(offset.names) != outputs:
            raise OptionError(f"The model has {outputs} raw outputs, and offset must name a column for each.")
        feature_names = self.feature_names and self.feature_names + offset.added
        return attrs.evolve(self, offset=offset, feature_names=feature_names, width=self.width + len(offset.added))

    def checked(self, answer: Any, rows: int) -> np.ndarray:
        # One-against-all models give probabilities that need not add up to 1, so only their range is checked.
        values = answers.numbers(answer, rows)
        answers.check_width(values.shape[1], self.returns, self.classes, self.output_names)
        if self.returns == "probabilities":
            answers.check_probabilities(values.reshape(-1, 1))
        return values

    def labels(self, X: Any) -> np.ndarray:
        # The model's own `predict` need not be its likeliest class: it may have a tuned threshold.
        if "labels" not in self.methods or not (self.model_classes and self.classes):
            return super().labels(X)
        batch_answers = self.ask(functools.partial(self.answer, "labels"), X)
        predicted = np.concatenate([answers.labels(answer, rows) for answer, rows in batch_answers])
        return answers.label_array(self.classes)[answers.positions(predicted, self.model_classes)]


@attrs.frozen
class Method:
    """Calls a model's method on a batch. Unlike a lambda, it can be pickled."""

    name: str
    keywords: Mapping[str, Any] = attrs.Factory(dict)

    def __call__(self, model: Any, batch: Any, **more: Any) -> Any:
        return getattr(model, self.name)(batch, **self.keywords, **more)


def _are_made_up(columns: list[Any]) -> bool:
    """Whether these are the names that LightGBM or CatBoost gives the columns of an array."""
    return any(columns == [f"{stem}{i}" for i in range(len(columns))] for stem in ("Column_", ""))


def _is_renaming(classes: tuple[Any, ...], new_names: tuple[Any, ...]) -> bool:
    """To reuse a label for another class is no renaming: it would swap them silently."""
    if len(classes) != len(new_names):
        return False
    return all(new == old or new not in classes for old, new in zip(classes, new_names, strict=True))


def _description(adapter: Adapter) -> dict[str, tuple[Any, ...]]:
    return {
        "answers": (adapter.returns,),
        "classes": adapter.classes or (),
        "columns": adapter.feature_names or tuple(range(adapter.width or 0)),
        "columns of categories": adapter.categorical,
    }


def not_fitted(model: Any) -> ModelError:
    return ModelError(f"This {type(model).__name__} is not fitted. Train it first, then pass it to pellucid.adapt.")
