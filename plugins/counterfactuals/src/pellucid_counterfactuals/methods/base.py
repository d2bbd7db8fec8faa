"""What all the methods share: options, fitting, and the way from rows to problems."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import attrs
import numpy as np

from pellucid import Adapter, DataError, ModelError, NotFittedError, OptionError, ReferenceExplainer, Run, options
from pellucid.data import EncodedRows, Feature, ImageLayout, Reference, Table, batches
from pellucid.toolkit import evenly_spaced_rows, format_list
from pellucid_counterfactuals.constraints import declared, limits
from pellucid_counterfactuals.constraints.declared import Constraints
from pellucid_counterfactuals.constraints.limits import ColumnStatistics, Limits
from pellucid_counterfactuals.constraints.obstacles import Obstacle
from pellucid_counterfactuals.search.goals import Goal, Predictions
from pellucid_counterfactuals.search.problem import Problem
from pellucid_counterfactuals.search.spaces import Pixels

# `fit` keeps a sample of the images within these bounds, since it is held in memory and saved.
_MIN_IMAGES = 16
_MAX_IMAGES = 10_000
_MAX_PIXELS = 2**24
_PROBE_IMAGES = 16  # The model is asked about these in every call, to notice that it has changed.
_CALL_OPTIONS = (*declared.NAMES, "rule", "margin", "probability", "count", "stability", "models", "prove")


class FittedData(NamedTuple):
    """The rows or images of `fit`, as (rows, features) points."""

    points: np.ndarray
    features: tuple[Feature, ...] = ()  # For a table.
    statistics: ColumnStatistics | None = None
    value_range: tuple[float, float] | None = None  # For images.
    shape: tuple[int, ...] = ()
    layout: ImageLayout | None = None


class Task(NamedTuple):
    """The rows that one worker explains together."""

    source: EncodedRows | Pixels
    goal: Goal
    predicted: Predictions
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
    rounded: ClassVar[bool] = False  # Whether every number of an answer has its column's own precision.

    frozen: tuple[Any, ...] = attrs.field(default=(), converter=declared.as_columns)
    increase: tuple[Any, ...] = attrs.field(default=(), converter=declared.as_columns)
    decrease: tuple[Any, ...] = attrs.field(default=(), converter=declared.as_columns)
    ranges: Mapping[Any, Any] = attrs.field(factory=dict, converter=declared.or_empty, validator=declared.by_column)
    max_change: Mapping[Any, Any] = attrs.field(factory=dict, converter=declared.or_empty, validator=declared.by_column)
    rule: Callable[..., Any] | None = attrs.field(default=None, validator=options.function | options.none)
    margin: float = attrs.field(default=0.0, validator=options.between(0, 1) | options.Check(lambda v: v == 0, "0"))
    channels: str | None = attrs.field(default=None, validator=options.channel_axis)
    # For a copy with one call's constraints, those of the explainer itself. Where both name a column, both hold.
    standing: list[Constraints] = attrs.field(init=False, factory=list, repr=False)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        declared.check_consistent(self._constraints().columns())
        if self.margin and "probabilities" not in self.adapter.capabilities:
            raise ModelError(needs_probabilities("margin"))

    def fit(self, X: Any, y: Any = None, *, categorical: Any = None) -> Self:
        """Take inputs like those of training: they give the scale of each column, and its range.

        Args:
            categorical: More columns to treat as categories, or a dict from each to names for its codes.
        """
        if not _are_images(X):
            super().fit(X, categorical=categorical)
            first_row = self.reference.background.table.part(slice(1))
            self._limits(self.reference.coded(first_row))  # Refuses constraints that do not suit the columns.
            return self
        array = self._pixels(X).array
        count = min(_MAX_IMAGES, max(_MIN_IMAGES, _MAX_PIXELS // array[0].size))
        kept = np.sort(np.random.default_rng(self.seed).permutation(len(array))[:count])
        self.state.clear()
        self.cache.clear()
        self.state.update(images=array[kept], seen=(float(array.min()), float(array.max())))
        return self

    def query_model(self, adapter: Adapter, reference: Reference, table: Table) -> dict[str, Any]:
        statistics = ColumnStatistics.of(reference.matrix, reference.features)
        return {"predictions": Predictions.of(adapter, table.batch()), "statistics": statistics}

    @property
    def fitted_predictions(self) -> Predictions | None:
        """What the model says of the fitted rows or images."""
        if "images" in self.state and "model_facts" not in self.cache:
            self.cache["model_facts"] = {"predictions": Predictions.of(self.adapter, self.state["images"].copy())}
        return self.cache.get("model_facts", {}).get("predictions")

    @property
    def statistics(self) -> ColumnStatistics | None:
        return self.cache.get("model_facts", {}).get("statistics")

    @property
    def fitted_data(self) -> FittedData:
        images = self.state.get("images")
        if images is None:
            return FittedData(self.reference.matrix, self.reference.features, self.statistics)
        layout = ImageLayout.if_images(images, self.channels)
        points = images.reshape(len(images), -1)
        return FittedData(points, value_range=self.state["seen"], shape=images.shape[1:], layout=layout)

    def _constraints(self) -> Constraints:
        return Constraints(self.frozen, self.increase, self.decrease, self.ranges, self.max_change)

    def _for_call(self, X: Any, categorical: Any, request: Mapping[str, Any]) -> Self:
        """This explainer with a call's own options. Its constraints are added to the explainer's."""
        explainer = self if categorical is None or not self.state else self.with_categories(X, categorical)
        if not request:
            return explainer
        if unknown := [name for name in request if name not in _CALL_OPTIONS]:
            raise OptionError(f"explain takes {format_list(_CALL_OPTIONS)}, not {format_list(unknown)}.")
        if "rule" in request and explainer.rule is not None:
            raise OptionError("The explainer already has a rule. Join both in one function.")
        call_options: dict[str, Any] = dict.fromkeys(declared.NAMES) | dict(request)
        for_call = attrs.evolve(explainer, **call_options)
        standing = explainer._constraints()
        joined = explainer._sharing_fit(attrs.evolve(for_call, **standing.joined_with(for_call._constraints())))
        joined.standing.append(standing)
        return joined

    def _obstacles(self) -> list[Obstacle]:
        """All that the user has asked of an answer's values."""
        every = [self._constraints(), *self.standing]
        pairs = [(name, column) for wishes in every for name, columns in wishes.columns().items() for column in columns]
        return [Obstacle(*pair) for pair in dict.fromkeys(pairs)] + ([Obstacle("rule")] if self.rule else [])

    def _variant(self, lifted: Sequence[Obstacle], **changed: Any) -> Self:
        """This explainer without some constraints, and with some other options."""
        rule = None if Obstacle("rule") in lifted else self.rule
        variant = self._sharing_fit(attrs.evolve(self, **self._constraints().without(lifted), rule=rule, **changed))
        variant.standing.extend(Constraints(**wishes.without(lifted)) for wishes in self.standing)
        return variant

    def _sharing_fit(self, copy: Self) -> Self:
        copy.state.update(self.state)
        object.__setattr__(copy, "cache", self.cache)  # What is known of the model holds for any constraints.
        return copy

    def _source(self, X: Any, categorical: Any = None) -> tuple[Adapter, EncodedRows | Pixels]:
        if self.state and _are_images(X) != ("images" in self.state):
            kind = "images" if "images" in self.state else "a table"
            raise DataError(f"The explainer was fitted on {kind}. Pass a batch of that kind, even for one: X[:1].")
        if _are_images(X):
            return self.adapter, self._checked_pixels(X)
        adapter, table = self.read(X, categorical)
        if not (self.state or self.needs_fit):
            return adapter, Reference.of(table, self.seed).coded(table)
        self.follow_model(table)
        return adapter, self.reference.coded(table)

    def _checked_pixels(self, X: Any) -> Pixels:
        pixels = self._pixels(X)
        if not self.state:
            if self.needs_fit:
                raise NotFittedError(
                    f"{self.name} needs data: call fit(images) first, with images like those of training."
                )
            return pixels
        fitted = self.state["images"]
        if fitted.shape[1:] != pixels.array.shape[1:]:
            raise DataError(f"The fitted images have shape {fitted.shape[1:]}, and these {pixels.array.shape[1:]}.")
        self.cache.follow(self.adapter, fitted[evenly_spaced_rows(len(fitted), _PROBE_IMAGES)])
        return pixels

    def _pixels(self, X: Any) -> Pixels:
        batches.length(X)
        array = batches.as_array(X)
        if array.dtype.kind not in "iuf" or not np.isfinite(array).all():
            raise DataError("Images must hold finite numbers, and these hold something else.")
        if used := [name for name, columns in self._constraints().columns().items() if columns]:
            raise OptionError(f"Images have no columns for {format_list(used)}. Use rule instead.")
        return Pixels(array, ImageLayout.if_images(array, self.channels))

    def _limits(self, source: EncodedRows | Pixels) -> Limits | None:
        if not isinstance(source, EncodedRows):
            return None
        combined = self._limits_of(source, self._constraints())
        for standing in self.standing:
            combined &= self._limits_of(source, standing)
        return combined

    def _limits_of(self, source: EncodedRows, wishes: Constraints) -> Limits:
        return Limits.of(source, wishes)

    def _map_tasks(
        self,
        run: Run,
        source: EncodedRows | Pixels,
        goal: Goal,
        predicted: Predictions,
        work: Callable[[Adapter, Task], Any],
    ) -> Iterator[Any]:
        """`work` on each batch of rows."""
        row_limits = self._limits(source)

        def task(part: slice) -> Task:
            rows = np.arange(part.start, part.stop)
            return Task(source.take(rows), goal.take(rows), predicted.take(rows), row_limits)

        max_rows = min(self.rows_at_once, self.cells_at_once // _row_size(source))
        return run.map(work, run.split_rows(len(predicted.scores), max_rows), task)

    @property
    def _rounded_columns(self) -> bool | np.ndarray:
        return self.rounded

    def _problem(self, adapter: Adapter, task: Task) -> tuple[Problem, list[str | None]]:
        """The problem, and for each row why it is impossible."""
        reasons: list[str | None] = [None] * len(task.predicted.scores)
        if isinstance(task.source, Pixels):
            space = limits.pixel_space(task.source, self.state.get("seen"))
        else:
            assert task.limits is not None
            space, reasons = task.limits.space(task.source, self.statistics, self._rounded_columns)
        problem = Problem(
            adapter=adapter,
            source=task.source,
            space=space,
            unfolded_space=space,
            goal=task.goal,
            predicted=task.predicted,
            rule=self.rule,
        )
        return problem.with_rounding_margin(), reasons

    def _plot_fields(self, source: EncodedRows | Pixels) -> dict[str, Any]:
        """What a result needs for its plots."""
        if isinstance(source, EncodedRows):
            return {"feature_names": source.table.names}
        low, high = self.state.get("seen", (np.inf, -np.inf))
        return {"layout": source.layout, "value_range": (min(low, source.array.min()), max(high, source.array.max()))}


def predict_source(adapter: Adapter, source: EncodedRows | Pixels) -> Predictions:
    """What the model says of the rows as they are."""
    count = source.table.rows if isinstance(source, EncodedRows) else len(source.array)
    parts = []
    for part in batches.slices(count, adapter.rows_per_call(_row_size(source))):
        batch = source.table.part(part).batch() if isinstance(source, EncodedRows) else source.array[part].copy()
        parts.append(Predictions.of(adapter, batch))
    return Predictions.concatenate(parts)


def _row_size(source: EncodedRows | Pixels) -> int:
    return len(source.features) if isinstance(source, EncodedRows) else source.array[0].size


def _are_images(X: Any) -> bool:
    if isinstance(X, list):
        X = np.array(X[:1], object)
    return len(getattr(X, "shape", ())) > 2


def needs_probabilities(option: str) -> str:
    return f"{option} needs class probabilities: pass returns='logits' or 'probabilities' to pellucid.adapt."
