"""Chooses the methods for a report through the registry, and runs them. One that fails harms no other."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import attrs
import numpy as np

from pellucid import Adapter, Explainer, PellucidError, Result, registry
from pellucid.discovery import OWN_PLUGINS
from pellucid.errors import describe

_CURVES = 8
_ANCHOR_SECONDS = 30
_BACKGROUND = 25


@attrs.define
class Study:
    """`X` and `y` are a sample of the data, and `rows` the few to explain one by one."""

    adapter: Adapter
    X: Any
    labelled: tuple[Any, np.ndarray] | None
    rows: Any
    target: Any
    constraints: Mapping[str, Any]
    shared: Mapping[str, Any]
    tell: Callable[[str], None]
    problems: list[tuple[str, str]] = attrs.Factory(list)  # Methods that are missing or failed, and why.

    def importance(self) -> Any:
        labelled, ways = self.labelled, {}
        if labelled is not None:
            ways["permutation-importance"] = lambda make: make().explain(*labelled)
        return self._first(ways | {"pd-variance": lambda make: make().explain(self.X[:500])})

    def effects(self, importance: Any) -> Any:
        features = None
        if importance is not None:
            order = np.argsort(-np.abs(importance.values - importance.neutral).sum(axis=1), kind="stable")
            features = [importance.feature_names[i] for i in order[:_CURVES]]
        return self._first(dict.fromkeys(["ale", "partial-dependence"], lambda make: make().explain(self.X, features)))

    def attribution(self) -> Any:
        return self._first(
            {
                "tree-shap": lambda make: make().explain(self.rows),
                "kernel-shap": lambda make: make(background_size=_BACKGROUND).fit(self.X).explain(self.rows),
            }
        )

    def anchors(self) -> Any:
        return self._first(
            {"anchor-tabular": lambda make: make(max_seconds=_ANCHOR_SECONDS).fit(self.X).explain(self.rows)}
        )

    def recourse(self) -> Any:
        return self._first(
            {"recourse": lambda make: make(count=3, **self.constraints).fit(self.X).explain(self.rows, self.target)}
        )

    def others(self) -> list[tuple[registry.Entry, Result]]:
        """The results of other people's plugins that suit the model."""
        own, found = {name for names in OWN_PLUGINS.values() for name in names}, []
        for entry in registry.list(self.adapter):
            if entry.error:
                self.problems.append((entry.name, f"The plugin is broken: {entry.error}"))
            elif (
                entry.name not in own
                and "table" in entry.data
                and (result := self._first({entry.name: self._generic})) is not None
            ):
                found.append((entry, result))
        return found

    def _generic(self, make: Callable[..., Explainer]) -> Result:
        """Only its result shows whether a method is about rows, so the few rows go first."""
        explainer = make().fit(*self.labelled or (self.X,))
        if "y" in inspect.signature(explainer.explain).parameters and self.labelled:
            few = explainer.explain(self.labelled[0][:10], y=self.labelled[1][:10])
            return (
                explainer.explain(self.rows) if few.by_row else explainer.explain(self.labelled[0], y=self.labelled[1])
            )
        result = explainer.explain(self.rows)
        return result if result.by_row else explainer.explain(self.X)

    def _first(self, ways: Mapping[str, Callable[[Callable[..., Any]], Any]]) -> Any:
        """The result of the first method that suits the model and works."""
        unsuited = {entry.name for entry in registry.list(self.adapter) if not entry.suitable}
        for name, way in ways.items():
            if name in unsuited:
                continue
            self.tell(name)
            try:
                kind = registry.get(name)
                return way(lambda kind=kind, **own: kind(self.adapter, **self.shared, **own))
            except (Exception, SystemExit) as error:
                self.failed(name, error)
        return None

    def failed(self, name: str, error: BaseException) -> None:
        self.problems.append((name, str(error) if isinstance(error, PellucidError) else describe(error)))
