"""The base of methods on tables."""

from typing import Any, Self

import attrs

from pellucid.adapters.base import Adapter
from pellucid.data import Table
from pellucid.data.tables.fitted_columns import FittedColumns
from pellucid.explainers.base import Explainer
from pellucid.explainers.index_use import refuse_use_of_index
from pellucid.explainers.unseen_categories import warn_of_unseen_categories


@attrs.frozen(eq=False, kw_only=True)
class TableExplainer(Explainer):
    """A method on tables. `fit` notes the columns, and later data is matched to them by name."""

    def fit(self, X: Any, y: Any = None, *, categorical: Any = None) -> Self:
        """Note the order of the columns and which of them are categories.

        Args:
            categorical: More columns to treat as categories, or a dict from each to names for its codes.
        """
        self.state["fitted_columns"] = FittedColumns.of(Table.of(X, self.adapter, categorical), X)
        return self

    def matched(self) -> Adapter:
        """The adapter, told the columns of `fit` if the model does not know its own."""
        if (columns := self.fitted_columns) and self.adapter.feature_names is None:
            return attrs.evolve(self.adapter, feature_names=columns.names, width=columns.width)
        return self.adapter

    def read(self, X: Any, categorical: Any = None) -> tuple[Adapter, Table]:
        """`X` as a table, and the adapter that gives the model its columns in the right order."""
        adapter = self.matched()
        table = Table.of(X, adapter, categorical)
        refuse_use_of_index(adapter, X)
        warn_of_unseen_categories(adapter, table)
        if columns := self.fitted_columns:
            table = table.with_categorical(columns.categories_in(table))
        return adapter, table
