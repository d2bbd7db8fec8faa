"""The base of methods on tables that make new rows out of the fitted ones."""

from typing import Any, Self

import attrs

from pellucid.adapters.base import Adapter
from pellucid.data import Table
from pellucid.data.tables.reference import Reference
from pellucid.errors import DataError, NotFittedError
from pellucid.explainers.tables import TableExplainer
from pellucid.toolkit.model_cache import evenly_spaced_rows


@attrs.frozen(eq=False, kw_only=True)
class ReferenceExplainer(TableExplainer):
    """`fit` keeps the rows as a `Reference`. What `query_model` finds out is kept too, but never saved."""

    fitted: Reference | None = attrs.field(init=False, default=None, repr=False)

    def fit(self, X: Any, y: Any = None, *, categorical: Any = None) -> Self:
        """Take rows like those that the model was trained on. Their labels are not needed.

        Args:
            categorical: More columns to treat as categories, or a dict from each to names for its codes.
        """
        self.state.clear()
        self.keep(None)
        X = self.adapter.read(X)
        super().fit(X, categorical=categorical)
        table = self.read(X)[1]
        if coded_columns := _hidden_codes(self.adapter, table):
            table = table.with_categorical(coded_columns)
            super().fit(X, categorical=table.categories)
        self.keep(Reference.of(table, self.seed))
        self.follow_model(self.reference.background.table)
        return self

    def query_model(self, adapter: Adapter, reference: Reference, table: Table) -> Any:
        """Ask the model about the fitted rows, which `table` holds in a form that it takes. Return any record."""
        return {}

    def model_facts(self, like: Table) -> Any:
        """The outcome of `query_model`. After `load`, the rows of `like` show which form the model takes."""
        if "model_facts" not in self.cache:
            self.cache["model_facts"] = self.query_model(self.matched(), self.reference, self.fitted_like(like))
        return self.cache["model_facts"]

    def follow_model(self, like: Table) -> None:
        """Learn again if the model has changed. `explain` calls this before it uses what was learnt."""
        self.cache.follow(self.matched(), self.probe_rows(like))
        self.model_facts(like)

    def probe_rows(self, like: Table) -> Any:
        """A batch of fitted rows that is the same in every call, for `cache.follow`."""
        background = self.reference.background
        sample = background.take(evenly_spaced_rows(background.table.rows))
        table = sample.like(like) if background.restored else sample.table
        return table.batch()

    @property
    def reference(self) -> Reference:
        if self.fitted is None:
            raise NotFittedError(f"{self.name} needs data: call fit(X) first, with rows like those of training.")
        return self.fitted

    def fitted_like(self, table: Table) -> Table:
        """The fitted rows in the container, dtypes and column order of `table`."""
        background = self.reference.background
        return table if table is background.table else background.like(table)

    def with_categories(self, X: Any, categorical: Any) -> Self:
        """A copy that was fitted with these columns of `X` as categories too."""
        rows = self.fitted_like(self.read(X, categorical)[1])
        return attrs.evolve(self).fit(rows.batch(), categorical=rows.categories)

    def dump(self) -> dict[str, Any]:
        rows = {} if self.fitted is None else {"reference": self.fitted.dump()}
        return super().dump() | rows

    def restore(self, saved: dict[str, Any]) -> None:
        super().restore({key: value for key, value in saved.items() if key != "reference"})
        if "reference" in saved:
            self.keep(Reference.restore(saved["reference"]))


def _hidden_codes(adapter: Adapter, table: Table) -> list[Any]:
    """The columns of numbers that only their values show to be an encoder's, behind a transformer of the user's own."""

    def cells_of(position: int) -> list[str]:
        return list(map(str, table.column(table.model_positions[position]).levels.tolist()))

    try:
        places = [table.model_positions[position] for position in adapter.vocabularies(cells_of)]
    except DataError:  # A booster that cannot place its categories. The table's dtypes show them.
        return []
    return [table.names[place] for place in places if table.column(place).kind == "number"]
