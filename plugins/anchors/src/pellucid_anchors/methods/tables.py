"""Anchors for tables."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import attrs
import numpy as np

from pellucid import Adapter, ReferenceExplainer, explains_rows, options
from pellucid.data import Reference, Table, batches
from pellucid.toolkit import evenly_spaced_rows
from pellucid_anchors.methods.base import AnchorMethod
from pellucid_anchors.neighbourhoods.rows import Population, RowNeighbourhood
from pellucid_anchors.results.anchors import Anchors
from pellucid_anchors.search.outcomes import Outcomes

# Rows whose searches share their calls of the model. Each holds a number for every cell of its samples.
_MAX_ROWS_TOGETHER = 50
_MAX_CELLS_TOGETHER = 2**26
_USUAL_SAMPLES = 20_000
_percentiles = options.Check(
    lambda v: (
        isinstance(v, list | tuple)
        and 0 < len(v) <= 50
        and all(isinstance(p, int | float | np.number) and 0 <= p <= 100 for p in v)
    ),
    "a list of at most 50 numbers from 0 to 100",
)


class ModelFacts(NamedTuple):
    """The samples that all searches start from, and what the model says of them."""

    population: Population
    fitted_answers: np.ndarray  # For the fitted rows.
    sample_answers: np.ndarray  # For the population's samples.


@attrs.frozen(eq=False, kw_only=True)
class AnchorTabular(AnchorMethod, ReferenceExplainer):
    """A rule holds only if it is precise on fresh samples, and on the fitted rows that it covers.

    Args:
        percentiles: Where a number may be cut. The row's own value is always a choice too.
        noise: The chance that a cell of a sample comes from another row than the rest. At 1, columns are independent.

    Example:
        ```python
        from sklearn.datasets import load_iris
        from sklearn.ensemble import RandomForestClassifier

        from pellucid_anchors import AnchorTabular

        X, y = load_iris(return_X_y=True, as_frame=True)
        model = RandomForestClassifier(20, random_state=0).fit(X, y)
        print(AnchorTabular(model).fit(X).explain(X[:1]))
        ```
    """

    beam: int = attrs.field(default=2, validator=options.whole(1, 100))
    samples: int = attrs.field(default=300, validator=options.whole(10))
    max_samples: int = attrs.field(default=100_000, validator=options.whole(1))
    percentiles: Any = attrs.field(default=(2, *range(5, 100, 5), 98), validator=_percentiles)
    noise: float = attrs.field(default=0.3, validator=options.Check(lambda v: v == 1, "1") | options.between(0, 1))

    def query_model(self, adapter: Adapter, reference: Reference, table: Table) -> ModelFacts:
        population = Population.of(reference, np.array(self.percentiles), self.noise, self.seed)
        plans = population.plans[:, np.argsort(reference.places(table))]
        outcomes = Outcomes(output=self.output)
        fitted_answers = outcomes.answers(adapter, table.batch())
        sample_answers = outcomes.answers(adapter, table.gather(plans))
        return ModelFacts(population, fitted_answers, sample_answers)

    @explains_rows
    def explain(self, X: Any, *, categorical: Any = None) -> Anchors:
        """A rule for each row.

        Args:
            categorical: More columns to treat as categories, or a dict from each to names for its codes.
        """
        if categorical is not None:
            return self.with_categories(X, categorical).explain(X)
        adapter, table = self.read(X)
        with self.running(adapter) as run:
            self.follow_model(table)
            fitted_rows = self.fitted_like(table)
            outcomes = self._outcomes_for(table)
            rows = evenly_spaced_rows(fitted_rows.rows)
            facts = self.model_facts(table)
            outcomes.check_model(run.adapter, lambda some: fitted_rows.mix(some, 1), facts.fitted_answers, rows)
            cells_per_search = (fitted_rows.rows + _USUAL_SAMPLES) * len(table.names)
            size = int(np.clip(_MAX_CELLS_TOGETHER // cells_per_search, 1, _MAX_ROWS_TOGETHER))
            make = functools.partial(_Rows, fitted_rows=fitted_rows, reference=self.reference, facts=facts)
            return self._search(run, outcomes, table.rows, size, lambda part: make(table.part(part)))

    def _outcomes_for(self, table: Table) -> Outcomes:
        if self.adapter.returns == "values" and self.within is None:
            return Outcomes(float(self.model_facts(table).fitted_answers.std() / 2) or 1e-9, self.output)
        return self._outcomes()

    def _as_batch(self, X: Any) -> "_Rows":
        table = self.read(X)[1]
        self.follow_model(table)
        return _Rows(table, self.fitted_like(table), self.reference, self.model_facts(table))


class _Rows:
    repeats = False

    def __init__(self, table: Table, fitted_rows: Table, reference: Reference, facts: ModelFacts) -> None:
        places = reference.places(table)
        in_model = np.argsort(table.model_positions)
        self.table = table.stacked(fitted_rows)  # The rows, continued by the fitted ones.
        self.points = reference.encode(table)
        self.cells = table.plain()[:, places]
        self.places = [(table.names[place] if table.named else None, int(in_model[place])) for place in places]
        self.columns = np.argsort(places)  # The feature in each column of the table.
        self.facts = facts
        self.count = self.table.rows
        self.row_size = len(places)

    def neighbourhoods(self, kept: Callable[[np.ndarray, int], np.ndarray]) -> list[RowNeighbourhood]:
        return [
            RowNeighbourhood(
                self.facts.population,
                point,
                self.cells[row],
                self.places,
                kept(self.facts.fitted_answers, row),
                kept(self.facts.sample_answers, row),
            )
            for row, point in enumerate(self.points)
        ]

    def fingerprint(self, row: int) -> np.ndarray:
        return self.points[row]

    def originals(self, rows: np.ndarray) -> Any:
        return self.table.mix(rows, 1)

    def build(self, rows: np.ndarray, plans: np.ndarray) -> Any:
        if not len(rows):
            return batches.take(self.table.mix(np.zeros(1, int), 1), slice(0, 0))
        plans = plans[:, self.columns]
        is_own = plans == self.facts.population.order.shape[1]
        return self.table.gather(np.where(is_own, rows[:, None], plans + self.count))
