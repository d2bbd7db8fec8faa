"""What all the methods share: options, fitting, and the way from rows to problems."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, NamedTuple, Self

import attrs
import numpy as np

from pellucid import (
    Adapter,
    DataError,
    ModelError,
    NotFittedError,
    OptionError,
    ReferenceExplainer,
    Run,
    options,
)
from pellucid.data import EncodedRows, ImageLayout, Reference, Table, batches
from pellucid.toolkit import evenly_spaced_rows, format_list
from pellucid_counterfactuals import limits
from pellucid_counterfactuals.goals import Goal, Said
from pellucid_counterfactuals.limits import Limits, Spread
from pellucid_counterfactuals.problem import Problem
from pellucid_counterfactuals.spaces import Pixels

_CONSTRAINTS = "frozen", "increase", "decrease", "ranges", "max_change"
_MAX_IMAGES, _MAX_PIXELS = 10_000, 2**24
_WITNESS_IMAGES = 16


class Task(NamedTuple):
    source: EncodedRows | Pixels
    goal: Goal
    said: Said
    limits: Limits | None


@attrs.frozen(eq=False, kw_only=True)
class ConstrainedMethod(ReferenceExplainer):
    """A method that changes rows or images, within constraints.

    Args:
        frozen: Columns that never change.
        increase: Columns that may only rise.
        decrease: Columns that may only fall.
        ranges: For a column, the (low, high) that it must end in, or the categories that it may take.
        max_change: For a column, the most that it may move: a number, or (down, up).
        rule: A function from new rows, and optionally their originals, to whether each is acceptable.
        margin: By how much the wanted class's probability must exceed every other's.
        channels: For images, "first" or "last", where the shape leaves that open.
    """

    rows_at_once: ClassVar[int] = 128
    cells_at_once: ClassVar[int] = 2**15
    needs_fit: ClassVar[bool] = True
    rounded: ClassVar[bool] = False

    frozen: tuple[Any, ...] = attrs.field(default=(), converter=limits.as_columns)
    increase: tuple[Any, ...] = attrs.field(default=(), converter=limits.as_columns)
    decrease: tuple[Any, ...] = attrs.field(default=(), converter=limits.as_columns)
    ranges: Mapping[Any, Any] = attrs.field(factory=dict, converter=limits.or_empty, validator=limits.is_by_column)
    max_change: Mapping[Any, Any] = attrs.field(factory=dict, converter=limits.or_empty, validator=limits.is_by_column)
    rule: Callable[..., Any] | None = attrs.field(default=None, validator=options.function | options.none)
    margin: float = attrs.field(default=0.0, validator=options.between(0, 1) | options.Check(lambda v: v == 0, "0"))
    channels: str | None = attrs.field(default=None, validator=options.channel_axis)
    # For a copy with one call's constraints, the explainer itself. Where both name a column, both limits hold.
    standing: list[Self] = attrs.field(init=False, factory=list, repr=False)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        limits.check_apart({name: list(getattr(self, name)) for name in _CONSTRAINTS})
        if self.margin and "probabilities" not in self.adapter.capabilities:
            raise ModelError(needs_probabilities("margin"))

    def fit(self, X: Any, y: Any = None, *, categorical: Any = None) -> Self:
        """Take rows or images like those of training: they give the scale of each column, and its range."""
        if not _are_images(X):
            super().fit(X, categorical=categorical)
            self._limits(self.reference.coded(self.reference.background.table.part(slice(1))))
            return self
        array = self._pixels(X).array
        most = min(_MAX_IMAGES, max(16, _MAX_PIXELS // array[0].size))
        kept = np.sort(np.random.default_rng(self.seed).permutation(len(array))[:most])
        self.state.clear()
        self.cache.clear()
        self.state.update(images=array[kept], seen=(float(array.min()), float(array.max())))
        return self

    def query_model(self, adapter: Adapter, reference: Reference, table: Table) -> dict[str, Any]:
        return {"said": Said.of(adapter, table.batch()), "spread": Spread.of(reference)}

    @property
    def known(self) -> Said | None:
        """What the model says of the fitted rows or images."""
        if "images" in self.state and "model_facts" not in self.cache:
            self.cache["model_facts"] = {"said": Said.of(self.adapter, self.state["images"].copy())}
        return self.cache.get("model_facts", {}).get("said")

    @property
    def spread(self) -> Spread | None:
        return self.cache.get("model_facts", {}).get("spread")

    @property
    def fitted_points(self) -> np.ndarray:
        images = self.state.get("images")
        return self.reference.matrix if images is None else images.reshape(len(images), -1)

    def _requested(self, X: Any, categorical: Any, request: Mapping[str, Any]) -> Self:
        """This explainer with a call's own options. Its constraints are added to the explainer's."""
        own = self if categorical is None or not self.state else self.with_categories(X, categorical)
        if not request:
            return own
        if unknown := [
            name for name in request if name not in (*_CONSTRAINTS, "rule", "margin", "probability", "count")
        ]:
            raise OptionError(f"explain takes constraints, margin, probability and count, not {format_list(unknown)}.")
        if "rule" in request and own.rule is not None:
            raise OptionError("The explainer already has a rule. Join both in one function.")
        alone: dict[str, Any] = dict.fromkeys(_CONSTRAINTS) | dict(request)
        new = attrs.evolve(own, **alone)
        joined: dict[str, Any] = {"frozen": (*own.frozen, *new.frozen)}
        for name in ("increase", "decrease"):
            joined[name] = (*(column for column in getattr(own, name) if column not in new.frozen), *getattr(new, name))
        for name in ("ranges", "max_change"):
            joined[name] = {key: v for key, v in getattr(own, name).items() if key not in new.frozen} | dict(
                getattr(new, name)
            )
        new = attrs.evolve(new, **joined)
        new.state.update(own.state)
        new.standing.append(own)
        object.__setattr__(new, "cache", own.cache)  # What was learnt of the model does not depend on constraints.
        return new

    def _source(self, X: Any, categorical: Any = None) -> tuple[Adapter, EncodedRows | Pixels]:
        if self.state and _are_images(X) != ("images" in self.state):
            kind = "images" if "images" in self.state else "a table"
            raise DataError(f"The explainer was fitted on {kind}. Pass a batch of that kind, even for one: X[:1].")
        if _are_images(X):
            pixels = self._pixels(X)
            if self.needs_fit and not self.state:
                raise NotFittedError(
                    f"{self.name} needs data: call fit(images) first, with images like those of training."
                )
            if self.state and (shape := self.state["images"].shape[1:]) != pixels.array.shape[1:]:
                raise DataError(f"The fitted images have shape {shape}, and these {pixels.array.shape[1:]}.")
            if self.state:
                self._follow_on_images()
            return self.adapter, pixels
        adapter, table = self.read(X, categorical)
        if not (self.state or self.needs_fit):
            return adapter, Reference.of(table, self.seed).coded(table)
        self.follow_model(table)
        return adapter, self.reference.coded(table)

    def _follow_on_images(self) -> None:
        images = self.state["images"]
        self.cache.follow(self.adapter, images[evenly_spaced_rows(len(images), _WITNESS_IMAGES)])

    def _pixels(self, X: Any) -> Pixels:
        batches.length(X)
        array = batches.as_array(X)
        if array.dtype.kind not in "iuf" or not np.isfinite(array).all():
            raise DataError("Images must hold finite numbers, and these hold something else.")
        if used := [name for name in _CONSTRAINTS if getattr(self, name)]:
            raise OptionError(f"Images have no columns for {format_list(used)}. Use rule instead.")
        return Pixels(array, ImageLayout.if_images(array, self.channels))

    def _limits(self, source: EncodedRows | Pixels) -> Limits | None:
        if not isinstance(source, EncodedRows):
            return None
        combined = Limits.of(source, self, getattr(self, "costs", {}))
        for explainer in self.standing:
            combined &= Limits.of(source, explainer, getattr(explainer, "costs", {}))
        return combined

    def _each(
        self, run: Run, source: EncodedRows | Pixels, goal: Goal, said: Said, work: Callable[[Adapter, Task], Any]
    ) -> Iterator[Any]:
        """`work` on each batch of rows."""
        checked, rows = self._limits(source), len(said.scores)
        size = min(self.rows_at_once, max(1, self.cells_at_once // source.take(np.zeros(1, int)).matrix.size))

        def task(part: slice) -> Task:
            own = np.arange(part.start, part.stop)
            return Task(source.take(own), goal.take(own), said.take(own), checked)

        return run.map(work, list(batches.slices(rows, min(size, -(-rows // run.workers)))), task)

    def _problem(self, adapter: Adapter, task: Task) -> tuple[Problem, list[str | None]]:
        """The problem, and for each row why it is impossible."""
        reasons: list[str | None] = [None] * len(task.said.scores)
        if isinstance(task.source, Pixels):
            space = limits.pixel_space(task.source, self.state.get("seen"))
        else:
            assert task.limits is not None
            space, reasons = task.limits.space(task.source, self.spread, self.rounded)
        return Problem(adapter, task.source, space, task.goal, task.said, self.rule).cautious(), reasons

    def _drawing(self, source: EncodedRows | Pixels) -> dict[str, Any]:
        """What a result needs for its plots."""
        if isinstance(source, EncodedRows):
            return {"feature_names": source.table.names}
        low, high = self.state.get("seen", (np.inf, -np.inf))
        return {"layout": source.layout, "value_range": (min(low, source.array.min()), max(high, source.array.max()))}


def said_of(adapter: Adapter, source: EncodedRows | Pixels) -> Said:
    """What the model says of the rows as they are."""
    count = source.table.rows if isinstance(source, EncodedRows) else len(source.array)
    parts = []
    for part in batches.slices(count, adapter.rows_per_call(source.take(np.zeros(1, int)).matrix.size)):
        batch = source.table.part(part).batch() if isinstance(source, EncodedRows) else source.array[part].copy()
        parts.append(Said.of(adapter, batch))
    labels = [own.labels for own in parts if own.labels is not None]
    return Said(np.concatenate([own.scores for own in parts]), np.concatenate(labels) if labels else None)


def _are_images(X: Any) -> bool:
    return len(X.shape if hasattr(X, "shape") else np.shape(np.array(X[:1], object)) if isinstance(X, list) else ()) > 2


def needs_probabilities(option: str) -> str:
    return f"{option} needs class probabilities: pass returns='logits' or 'probabilities' to pellucid.adapt."
