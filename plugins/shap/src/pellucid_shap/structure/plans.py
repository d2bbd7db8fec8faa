"""A model's terms, prepared for one set of players, and rows as each of them sees them."""

import copy
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import attrs
import numpy as np

from pellucid import Adapter
from pellucid.adapters import structure
from pellucid.data import Table, batches
from pellucid_shap.games.players import Players
from pellucid_shap.structure import probing, terms
from pellucid_shap.structure.terms import Prepared, Seen


class Reference(NamedTuple):
    """The background as each term sees it."""

    seen: dict[structure.Term, Seen]
    weights: np.ndarray

    def take(self, plan: "Plan", rows: np.ndarray) -> "Reference":
        seen = {term: prepared.take(self.seen[term], rows) for term, prepared in plan.terms.items()}
        return Reference(seen, self.weights[rows] / self.weights[rows].sum())


@attrs.frozen(eq=False)
class Plan:
    """A model's terms, each prepared for one set of players."""

    players: Players
    terms: dict[structure.Term, Prepared]

    @classmethod
    def of(cls, model_terms: Sequence[structure.Term], players: Players, rows: Any) -> Self:
        """`rows` are for the transformers that must be tried, and None if there are none."""
        traced: dict[tuple[Any, ...], tuple[list[structure.Origin], Any]] = {(): (players.origins(), rows)}
        for term in model_terms:
            for count, step in enumerate(term.steps, 1):
                if term.steps[:count] not in traced:
                    origins, batch = traced[term.steps[: count - 1]]
                    after = None if batch is None else step.transform(copy.deepcopy(batch))
                    traced[term.steps[:count]] = step.trace(origins, batch, probing.traced), after
        return cls(players, {term: terms.prepared(term, traced[term.steps][0], players) for term in model_terms})

    @functools.cached_property
    def used(self) -> np.ndarray:
        """The players that can get any credit. Of a vocabulary's words, trees use only a few."""
        if self.players.made:  # These pass their credit on to others.
            return np.arange(len(self.players))
        return np.unique(np.concatenate([term.players for term in self.terms.values()])).astype(int)

    @functools.cached_property
    def places(self) -> np.ndarray:
        """Each player's position among those that are used."""
        return np.searchsorted(self.used, np.arange(len(self.players)))

    @property
    def rows_at_once(self) -> int:
        return min(term.rows_at_once for term in self.terms.values())

    def see(self, adapter: Adapter, batch: Any, ask: bool) -> dict[structure.Term, Seen]:
        with adapter.sending(batches.length(batch) if ask else 0):
            inputs = self._inputs(adapter, batch)
            return {term: prepared.see(inputs[term.steps], ask) for term, prepared in self.terms.items()}

    def check(self, seen: dict[structure.Term, Seen]) -> None:
        """Raise `MisreadError` unless each term, as it was read, gives the library's own raw outputs for these rows."""
        for term, prepared in self.terms.items():
            if (gap := np.abs(prepared.as_read(seen[term]) - seen[term].raw).max()) > prepared.tolerance(seen[term]):
                raise terms.MisreadError.of_values(term.scale, gap)

    def raw_outputs(self, adapter: Adapter, batch: Any) -> dict[structure.Term, np.ndarray]:
        """Those of the libraries themselves."""
        inputs = self._inputs(adapter, batch)
        return {term: terms.raw_output(term.model, inputs[term.steps]) for term in self.terms}

    def _inputs(self, adapter: Adapter, batch: Any) -> dict[tuple[Any, ...], Any]:
        """The batch after each term's steps. Terms that lie behind the same steps share their work."""
        inputs: dict[tuple[Any, ...], Any] = {(): batches.aligned(batch, adapter.feature_names, adapter.width)}
        for term in self.terms:
            for count, step in enumerate(term.steps, 1):
                if term.steps[:count] not in inputs:  # A transformer may write to its input.
                    inputs[term.steps[:count]] = step.transform(copy.deepcopy(inputs[term.steps[: count - 1]]))
        return inputs

    def reference(self, adapter: Adapter, table: Table, weights: np.ndarray) -> Reference:
        parts = batches.slices(table.rows, self.rows_at_once)
        seen = [self.see(adapter, table.mix(np.arange(part.start, part.stop), 1), ask=True) for part in parts]
        joined = {term: prepared.joined([part[term] for part in seen]) for term, prepared in self.terms.items()}
        return Reference(joined, weights)
