"""Chooses the methods for a report by their specs, and runs them. One that fails harms no other."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import attrs
import numpy as np
import pandas as pd

from pellucid import Adapter, Explainer, ExplainerSpec, PluginError, ReportUse, Result, UnseenDataWarning, registry
from pellucid.data import Table
from pellucid.toolkit import quietly
from pellucid_report.pages.page import Draft

_ATTRIBUTED_ROWS = 100, 500  # The fewest and the most. A slow model gets as many as take the seconds below.
_ATTRIBUTION_SECONDS = 6
_TIMED_ROWS = 20
_TRIAL_ROWS = 10  # Enough to see what kind of result an unknown method gives.
# Only for the message, where no installed method offers to fill a section.
_SUGGESTED = {
    "importance": "permutation-importance",
    "effects": "ale",
    "attribution": "tree-shap",
    "rule": "anchor-tabular",
    "advice": "recourse",
}


class Rows(NamedTuple):
    """Some rows of the data, with their true answers if the data has any."""

    table: Table
    truth: np.ndarray | None

    def first(self, count: int | None) -> "Rows":
        return Rows(self.table.part(slice(count)), None if self.truth is None else self.truth[:count])

    def labelled(self) -> tuple[Any, np.ndarray]:
        """Those that have a true answer, as X and y."""
        assert self.truth is not None
        rows = np.flatnonzero(pd.notna(self.truth))
        return self.table.mix(rows, 1), self.truth[rows]


@attrs.define
class Study:
    """`sample` is a sample of the data, and `chosen` the few rows to explain one by one."""

    adapter: Adapter
    sample: Rows
    chosen: Rows
    draft: Draft
    fitted: dict[str, Explainer] = attrs.Factory(dict)  # Each method is fitted once.

    def importance(self) -> Any:
        return self._best("importance", self._on_sample)

    def effect(self, feature: Any) -> Any:
        """Of one feature, so that one with too many categories costs the others nothing."""
        return self._best("effects", lambda explainer, use: self._on_sample(explainer, use, [feature]))

    def attribution(self) -> Any:
        """Of the first rows of the sample."""
        return self._best("attribution", self._on_affordable_rows)

    def chosen_attribution(self) -> Any:
        return self._best("attribution", self._on_chosen)

    def rule(self) -> Any:
        return self._best("rule", self._on_chosen)

    def advice(self, target: Any, constraints: Mapping[str, Any]) -> Any:
        return self._best("advice", lambda explainer, use: self._on_chosen(explainer, use, target=target), constraints)

    def others(self) -> list[tuple[registry.Entry, Result]]:
        """The results of the methods that get a part of their own."""
        entries = {entry.name: entry for entry in registry.list()}
        self.draft.problems += [
            (name, f"The plugin is broken: {entry.error}") for name, entry in entries.items() if entry.error
        ]
        results = []
        for spec, use in self._offers("more"):
            if not self._suits(spec):
                continue
            if not self.draft.disclosure.shows_rows:
                self.draft.problems.append((spec.name, "Its result may hold single rows, and this page holds none."))
            elif (result := self._run(spec, use, self._on_either)) is not None:
                results.append((entries[spec.name], result))
        return results

    def _best(
        self, section: str, explain: Callable[[Explainer, ReportUse], Result], options: Mapping[str, Any] | None = None
    ) -> Result | None:
        """The result of the section's first method that suits the model and works."""
        offers = self._offers(section)
        if not offers:
            try:
                registry.spec(_SUGGESTED[section])
            except PluginError as error:
                self.draft.failed(_SUGGESTED[section], error)
        for spec, use in offers:
            if self._suits(spec) and (result := self._run(spec, use, explain, options)) is not None:
                return result
        return None

    def _offers(self, section: str) -> list[tuple[ExplainerSpec, ReportUse]]:
        specs = (registry.spec(entry.name) for entry in registry.list() if not entry.error)
        offers = [(spec, spec.report) for spec in specs if spec.report and "table" in spec.data]
        return sorted((offer for offer in offers if offer[1].section == section), key=lambda offer: -offer[1].rank)

    def _suits(self, spec: ExplainerSpec) -> bool:
        if spec.objection(self.adapter):
            return False
        lacks_labels = bool(spec.labels) and self.sample.truth is None
        if lacks_labels and spec.report and spec.report.section == "more":  # No other method takes its place.
            self.draft.problems.append((spec.name, "It needs the true answers. Name their column with --label."))
        return not lacks_labels

    def _run(
        self,
        spec: ExplainerSpec,
        use: ReportUse,
        explain: Callable[[Explainer, ReportUse], Result],
        options: Mapping[str, Any] | None = None,
    ) -> Result | None:
        warned_once = quietly(UnseenDataWarning) if self.fitted else contextlib.nullcontext()
        with self.draft.part(spec.name, quietly=spec.name in self.fitted), warned_once:
            if spec.name not in self.fitted:
                self.fitted[spec.name] = self._fitted(spec, use, options or {})
            return self.draft.disclosure.renamed(explain(self.fitted[spec.name], use))
        return None

    def _fitted(self, spec: ExplainerSpec, use: ReportUse, options: Mapping[str, Any]) -> Explainer:
        explainer = registry.get(spec.name)(self.adapter, **{**self.draft.shared_options, **use.options, **options})
        wants_labels = "fit" in spec.labels or use.section == "more"
        if spec.fit and wants_labels and self.sample.truth is not None:
            explainer.fit(*self.sample.labelled())
        elif spec.fit:
            explainer.fit(self.sample.table.batch())
        return explainer

    def _on_affordable_rows(self, explainer: Explainer, use: ReportUse) -> Result:
        fewest, most = _ATTRIBUTED_ROWS
        count = min(most, use.max_rows or most)
        if min(count, self.sample.table.rows) > fewest:
            # The first call may compile, and every call reads the model. The difference leaves both out.
            _, one, several = (
                self._on_sample(explainer, attrs.evolve(use, max_rows=rows)).info.seconds
                for rows in (1, 1, _TIMED_ROWS + 1)
            )
            hundreds = int(_ATTRIBUTION_SECONDS * _TIMED_ROWS / max(several - one, 1e-6) / 100)
            count = min(count, max(fewest, 100 * hundreds))
        return self._on_sample(explainer, attrs.evolve(use, max_rows=count))

    def _on_sample(self, explainer: Explainer, use: ReportUse, *arguments: Any) -> Result:
        rows = self.sample.first(use.max_rows)
        if explainer.takes_labels and rows.truth is not None:
            X, y = rows.labelled()
            return explainer.explain(X, *arguments, y=y)
        return explainer.explain(rows.table.batch(), *arguments)

    def _on_chosen(self, explainer: Explainer, use: ReportUse, **arguments: Any) -> Result:
        truth = self.chosen.truth
        if explainer.takes_labels and truth is not None and pd.notna(truth).all():
            arguments["y"] = truth
        return explainer.explain(self.chosen.table.batch(), **arguments)

    def _on_either(self, explainer: Explainer, use: ReportUse) -> Result:
        """Only its result shows whether a method is about rows, so it is first tried on a few."""
        trial = self._on_sample(explainer, attrs.evolve(use, max_rows=_TRIAL_ROWS))
        return self._on_chosen(explainer, use) if trial.by_row else self._on_sample(explainer, use)
