"""The base class of all methods."""

import contextlib
import hashlib
import inspect
import os
from collections.abc import Iterator
from typing import Any, Self

import attrs
import numpy as np

from pellucid import options, registry
from pellucid.adapters.base import Adapter
from pellucid.adapters.dispatch import adapt
from pellucid.data.tables.fitted_columns import FittedColumns
from pellucid.discovery import plugins
from pellucid.errors import FileError, ModelError, OptionError
from pellucid.explainers import docstrings
from pellucid.explainers.run import PRESENT_RUN, Run, thread_limits
from pellucid.storage import archive, codec
from pellucid.toolkit.autocast import without_autocast
from pellucid.toolkit.messages import suggestion
from pellucid.toolkit.model_cache import ModelCache


def _adapted(model: Any) -> Adapter:
    adapter = adapt(model)
    return adapter if adapter.preprocess is None else attrs.evolve(adapter, takes_prepared=True)


@attrs.frozen(eq=False)
class Explainer:
    """A method bound to a model. Subclass it with `@attrs.frozen(eq=False, kw_only=True)`; each field is an option.

    `fit` puts a few plain values into the dict `state`, or hands a record of all that it learnt to `keep`. `explain`
    changes nothing, so one explainer can serve several threads. What is computed from the model goes into the dict
    `cache`, which is never saved. `cache.follow(self.adapter)` empties it if the model has changed.

    Args:
        adapter: The model, or an adapter of it from `pellucid.adapt`.
        seed: The same seed gives the same result. Global random state is neither used nor changed.
        n_jobs: The number of joblib workers, or -1 for every core. Results do not depend on it. With 1, BLAS and OpenMP
            are held to one thread too.
        progress: Whether to show a bar on standard error. By default one appears once the work takes two seconds.
    """

    adapter: Adapter = attrs.field(converter=_adapted)
    seed: int = attrs.field(default=0, kw_only=True, validator=options.whole(0))
    n_jobs: int | None = attrs.field(default=None, kw_only=True, validator=options.workers | options.none)
    progress: bool | None = attrs.field(default=None, kw_only=True, validator=options.flag | options.none)
    state: dict[str, Any] = attrs.field(init=False, factory=dict, repr=False)
    fitted: Any = attrs.field(init=False, default=None, repr=False)  # A subclass declares it again, with its type.
    # What can be made again from the model and the state, and so is never saved.
    cache: ModelCache = attrs.field(init=False, factory=ModelCache, repr=False)

    @classmethod
    def __attrs_init_subclass__(cls) -> None:
        cls.__doc__ = docstrings.with_inherited_options(cls)

    def __new__(cls, *arguments: Any, **given: Any) -> Self:
        known = [field.alias for field in attrs.fields(cls) if field.init]
        for name in given:
            if name not in known:
                raise OptionError(f"{cls.__name__} has no option {name!r}. {suggestion(name, known[1:])}")
        return super().__new__(cls)

    def __attrs_post_init__(self) -> None:
        self.adapter.check_current()
        for spec in filter(None, map(registry.spec_of, type(self).__mro__)):
            if objection := spec.objection(self.adapter):
                raise ModelError(f"{spec.name} {objection}.")
            object.__setattr__(self, "adapter", spec.suited(self.adapter))

    @property
    def name(self) -> str:
        """The method's name in the registry, or else the class's."""
        spec = registry.spec_of(type(self))
        return spec.name if spec else type(self).__name__

    @property
    def takes_labels(self) -> bool:
        """Whether `explain` makes use of the true answers, as its argument `y`."""
        return "y" in inspect.signature(self.explain).parameters

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn what the method needs from data, and return the explainer. By default there is nothing to learn."""
        return self

    def keep(self, fitted: Any) -> Self:
        """Make this record `fitted`, and forget all that was computed from the last one."""
        object.__setattr__(self, "fitted", fitted)
        self.cache.clear()
        return self

    def explain(self, X: Any, *arguments: Any, **keywords: Any) -> Any:
        """Explain a batch."""
        raise NotImplementedError(f"{type(self).__name__} must define explain")

    @property
    def fitted_columns(self) -> FittedColumns | None:
        """Those of the table that it was fitted on, if any."""
        return self.state.get("fitted_columns")

    def matched(self) -> Adapter:
        """The adapter, with all that `fit` has found out about the model's columns. By default that is nothing."""
        return self.adapter

    @contextlib.contextmanager
    def running(self, adapter: Adapter | None = None, *, has_followed: bool = False) -> Iterator[Run]:
        """Start a run, with this explainer's adapter or a variant of it.

        Args:
            has_followed: Whether this call has used `cache.follow`, so that the model need not be looked at again.
        """
        if not has_followed:
            self.adapter.check_current()
        bulky = {field.alias for field in attrs.fields(type(self)) if not field.repr}  # Such as background images.
        recorded = {}
        for name, value in self._options():
            is_recordable = value is None or (name not in bulky and codec.is_plain(value))
            recorded[name] = value if is_recordable else _code_name(value)
        package = type(self).__module__.partition(".")[0]
        with thread_limits(self.adapter, self.n_jobs), without_autocast(), self.adapter.in_use():
            run = Run((adapter or self.adapter).metered(), self.name, recorded, [package])
            outer = PRESENT_RUN.set(run)
            try:
                yield run
            finally:
                PRESENT_RUN.reset(outer)

    def row_random(self, row: Any) -> np.random.Generator:
        """Random numbers that depend on the seed and this row's values alone, not on its batch or worker."""
        values = np.asarray(row)
        numeric = values.dtype.kind in "biuf"
        content = values.astype(np.float64).tobytes() if numeric else repr(values.tolist()).encode()
        digest = hashlib.blake2b(content, digest_size=8).digest()
        return np.random.default_rng([self.seed, int.from_bytes(digest)])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Keep the options and what `fit` learnt, without the model. `pellucid.load(path, adapter)` restores it."""
        if registry.spec_of(type(self)) is None:
            raise FileError(f"{self.name} is in no installed plugin, so a file of it could not be opened again.")
        if self.fitted is not None and type(self).dump is Explainer.dump:
            raise FileError(f"{self.name} cannot save what it has learnt: it must define dump and restore.")
        plain = {name: value for name, value in self._options() if codec.is_plain(value)}
        code = [name for name, _ in self._options() if name not in plain]
        plugin = plugins().owners[self.name]
        content = {"method": self.name, "plugin": plugin, "options": plain, "code": code, "state": self.dump()}
        if "fitted_columns" in self.state:  # Whatever `dump` holds: without them, a frame would be read in any order.
            content["columns"] = self.state["fitted_columns"]
        archive.write_file(path, "explainer", content)

    def dump(self) -> dict[str, Any]:
        """`state` as plain values and arrays. Override it, with `restore`, to save `fitted`."""
        return self.state

    def restore(self, saved: dict[str, Any]) -> None:
        """Undo `dump`."""
        self.state.update(saved)

    def _options(self) -> list[tuple[str, Any]]:
        _adapter, *fields = attrs.fields(type(self))
        return [(field.alias, getattr(self, field.name)) for field in fields if field.init]


def _code_name(value: Any) -> str:
    return f"<{getattr(value, '__qualname__', type(value).__qualname__)}>"
