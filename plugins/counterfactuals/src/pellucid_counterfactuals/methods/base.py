"""What all the methods share: the constraints as options, `fit`, and the reading of their input."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, ClassVar, Self, TypeVar

import attrs
import numpy as np

from pellucid import Adapter, DataError, Explainer, ModelError, NotFittedError, OptionError, ReferenceExplainer, options
from pellucid.data import EncodedRows, ImageLayout, Reference, Table, batches
from pellucid.toolkit import format_list
from pellucid_counterfactuals.constraints import declared
from pellucid_counterfactuals.constraints.declared import Constraints
from pellucid_counterfactuals.fitting.records import Fitted, FittedData, FittedImages, FittedRows
from pellucid_counterfactuals.search.goals import Predictions
from pellucid_counterfactuals.search.setting import Setting
from pellucid_counterfactuals.search.spaces import Pixels

Value = TypeVar("Value")

_CALL_OPTIONS = (*declared.NAMES, "rule", "margin", "probability", "count", "stability", "models", "prove")


@attrs.frozen(eq=False, kw_only=True)
class ConstrainedMethod(Explainer):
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

    frozen: tuple[Any, ...] = attrs.field(default=(), converter=declared.as_columns)
    increase: tuple[Any, ...] = attrs.field(default=(), converter=declared.as_columns)
    decrease: tuple[Any, ...] = attrs.field(default=(), converter=declared.as_columns)
    ranges: Mapping[Any, Any] = attrs.field(factory=dict, converter=declared.or_empty, validator=declared.by_column)
    max_change: Mapping[Any, Any] = attrs.field(factory=dict, converter=declared.or_empty, validator=declared.by_column)
    rule: Callable[..., Any] | None = attrs.field(default=None, validator=options.function | options.none)
    margin: float = attrs.field(default=0.0, validator=options.between(0, 1) | options.Check(lambda v: v == 0, "0"))
    channels: str | None = attrs.field(default=None, validator=options.channel_axis)
    fitted: Fitted | None = attrs.field(init=False, default=None, repr=False)
    # For a copy with one call's constraints, those of the explainer itself. Where both name a column, both hold.
    standing: list[Constraints] = attrs.field(init=False, factory=list, repr=False)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        declared.check_consistent(self._constraints().columns())
        if self.margin and "probabilities" not in self.adapter.capabilities:
            raise ModelError(needs_probabilities("margin"))

    def fit(self, X: Any, y: Any = None, *, categorical: Any = None) -> Self:
        """Take rows or images like those of training: they give the scale of each column, and its range.

        Args:
            categorical: More columns to treat as categories, or a dict from each to names for its codes.
        """
        self._train(self._keep_data(self._read_data(X, categorical)))
        return self

    def keep(self, fitted: Fitted) -> Self:
        self.state.clear()
        if isinstance(fitted.data, FittedRows):
            self.state.update(fitted.data.reader.state)  # `explains_rows` puts a single row into the form of these.
        return super().keep(fitted)

    def matched(self) -> Adapter:
        return self._data.reader.matched() if isinstance(self._data, FittedRows) else self.adapter

    def dump(self) -> dict[str, Any]:
        return {} if self.fitted is None else self.fitted.dump()

    def restore(self, saved: dict[str, Any]) -> None:
        if saved:
            self.keep(Fitted.restore(saved, self._new_reader(), self.channels))

    def _new_reader(self) -> ReferenceExplainer:
        return ReferenceExplainer(self.adapter, seed=self.seed)

    def _read_data(self, X: Any, categorical: Any) -> FittedData:
        if not _are_images(X):
            return FittedRows(self._new_reader().fit(X, categorical=categorical))
        pixels = self._pixels(X)
        return FittedImages.of(pixels.array, pixels.layout, self.seed)

    def _keep_data(self, data: FittedData) -> Fitted:
        """Start a new record, and refuse constraints that do not suit the columns."""
        fitted = Fitted(data)
        self.keep(fitted)
        if isinstance(data, FittedRows):
            self._follow_model(data, data.table)
            self._setting().limits(data.reference.coded(data.table.part(slice(1))))
        return fitted

    def _train(self, fitted: Fitted) -> None:
        """The last step of `fit`, in which a method adds its own networks to the record."""

    @property
    def _data(self) -> FittedData | None:
        return None if self.fitted is None else self.fitted.data

    @property
    def _rows(self) -> FittedRows:
        if not isinstance(self._data, FittedRows):
            raise NotFittedError(f"{self.name} needs data: call fit(X) first, with rows like those of training.")
        return self._data

    def _cached(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Computed once for as long as the model and the fitted data stay the same."""
        if key not in self.cache:
            self.cache[key] = compute()
        return self.cache[key]

    def _follow_model(self, rows: FittedRows, like: Table) -> None:
        """Ask the model again if it has changed. After `load`, the rows of `like` show which form it takes."""
        adapter = self.matched()
        self.cache.follow(adapter, rows.reader.probe_rows(like))
        self._cached("predictions", lambda: Predictions.of(adapter, rows.reader.fitted_like(like).batch()))

    @property
    def _fitted_predictions(self) -> Predictions | None:
        """What the model says of the fitted rows or images."""
        data = self._data
        if isinstance(data, FittedImages):
            return self._cached("predictions", lambda: Predictions.of(self.adapter, data.images.copy()))
        return None if data is None else self.cache["predictions"]

    def _constraints(self) -> Constraints:
        return Constraints(self.frozen, self.increase, self.decrease, self.ranges, self.max_change)

    def _setting(self) -> Setting:
        return Setting(constraints=(self._constraints(), *self.standing), rule=self.rule, data=self._data)

    def _for_call(self, X: Any, categorical: Any, request: Mapping[str, Any]) -> Self:
        """This explainer with a call's own options. Its constraints are added to the explainer's."""
        own = {field.alias for field in attrs.fields(type(self)) if field.init}
        taken = [name for name in _CALL_OPTIONS if name in own]
        if unknown := [name for name in request if name not in taken]:
            raise OptionError(f"explain takes {format_list(taken)}, not {format_list(unknown)}.")
        if "rule" in request and self.rule is not None:
            raise OptionError("The explainer already has a rule. Join both in one function.")
        explainer = self
        if categorical is not None and isinstance(self._data, FittedRows):
            explainer = self._with_categories(X, categorical)
        if not request:
            return explainer
        call_options: dict[str, Any] = dict.fromkeys(declared.NAMES) | dict(request)
        for_call = attrs.evolve(explainer, **call_options)
        standing = explainer._constraints()
        joined = attrs.evolve(for_call, **standing.joined_with(for_call._constraints()))
        joined.standing.append(standing)
        # What is known of the data and of the model holds for any constraints.
        object.__setattr__(joined, "fitted", explainer.fitted)
        object.__setattr__(joined, "cache", explainer.cache)
        return joined

    def _with_categories(self, X: Any, categorical: Any) -> Self:
        """A copy that was fitted with these columns of `X` as categories too."""
        copy = attrs.evolve(self)
        copy._train(copy._keep_data(FittedRows(self._rows.reader.with_categories(X, categorical))))
        return copy

    def _source(self, X: Any, categorical: Any = None) -> tuple[Adapter, EncodedRows | Pixels]:
        """`X`, ready to be changed, and the adapter for it. It also brings the cache up to date."""
        data = self._data
        if data is not None and _are_images(X) != isinstance(data, FittedImages):
            kind = "images" if isinstance(data, FittedImages) else "a table"
            raise DataError(f"The explainer was fitted on {kind}. Pass a batch of that kind, even for one: X[:1].")
        if _are_images(X):
            return self.adapter, self._checked_pixels(X, categorical)
        if data is None and not self.needs_fit:
            adapter, table = self._new_reader().read(X, categorical)
            return adapter, Reference.of(table, self.seed).coded(table)
        adapter, table = self._rows.reader.read(X, categorical)
        self._follow_model(self._rows, table)
        return adapter, self._rows.reference.coded(table)

    def _checked_pixels(self, X: Any, categorical: Any) -> Pixels:
        pixels = self._pixels(X)
        if categorical is not None:
            raise OptionError("Images have no columns for categorical. Leave it out.")
        data = self._data
        if isinstance(data, FittedImages):
            if data.shape != pixels.array.shape[1:]:
                raise DataError(f"The fitted images have shape {data.shape}, and these {pixels.array.shape[1:]}.")
            self.cache.follow(self.adapter, data.probe_images)
        elif self.needs_fit:
            raise NotFittedError(f"{self.name} needs data: call fit(images) first, with images like those of training.")
        return pixels

    def _pixels(self, X: Any) -> Pixels:
        batches.length(X)
        array = batches.as_array(X)
        if array.dtype.kind not in "iuf" or not np.isfinite(array).all():
            raise DataError("Images must hold finite numbers, and these hold something else.")
        if used := [name for name, columns in self._constraints().columns().items() if columns]:
            raise OptionError(f"Images have no columns for {format_list(used)}. Use rule instead.")
        return Pixels(array, ImageLayout.if_images(array, self.channels))

    def _plot_fields(self, source: EncodedRows | Pixels) -> dict[str, Any]:
        """What a result needs for its plots."""
        if isinstance(source, EncodedRows):
            return {"feature_names": source.table.names}
        low, high = self._data.value_range if isinstance(self._data, FittedImages) else (np.inf, -np.inf)
        return {"layout": source.layout, "value_range": (min(low, source.array.min()), max(high, source.array.max()))}


def _are_images(X: Any) -> bool:
    if isinstance(X, list):
        X = np.array(X[:1], object)
    return len(getattr(X, "shape", ())) > 2


def needs_probabilities(option: str) -> str:
    return f"{option} needs class probabilities: pass returns='logits' or 'probabilities' to pellucid.adapt."
