"""Names the categories that a model was not trained on."""

import functools
import warnings

from pellucid.adapters.base import Adapter
from pellucid.adapters.dispatch import adapt
from pellucid.adapters.estimators import overrides
from pellucid.adapters.estimators.libraries import library_of
from pellucid.data import Column, Table, batches
from pellucid.errors import DataError, UnseenDataWarning
from pellucid.toolkit.lazy import is_a
from pellucid.toolkit.messages import format_list


def warn_of_unseen_categories(adapter: Adapter, table: Table) -> None:
    if not adapter.categorical and is_a(adapter.model, "sklearn.base", "BaseEstimator"):
        adapter, table = _behind_users_steps(adapter, table)
    if not adapter.categorical:
        return

    @functools.cache
    def column(position: int) -> Column:
        return table.column(table.model_positions[position])

    def cells(position: int) -> list[str]:
        return list(map(str, column(position).allowed or column(position).levels.tolist()))

    try:
        vocabularies = adapter.vocabularies(cells)
    except DataError:  # The library has kept too little of its categories to tell.
        return
    for position, vocabulary in vocabularies.items():
        if not vocabulary.levels or (vocabulary.needs_dtype and not column(position).allowed):  # It holds the codes.
            continue
        known = set(vocabulary.levels)
        if unseen := [level for level in column(position).levels.tolist() if level not in known]:
            meaning = " Each counts as a missing value." if vocabulary.needs_dtype else ""
            message = f"The model never saw {format_list(unseen)} in the column {column(position).name!r}.{meaning}"
            warnings.warn(message, UnseenDataWarning, stacklevel=4)


def _behind_users_steps(adapter: Adapter, table: Table) -> tuple[Adapter, Table]:
    """A booster inside and the rows that reach it, if it has categories that cannot be traced to the input."""
    from pellucid.adapters.sklearn import wrappers  # It imports scikit-learn.

    inner = next(filter(library_of, wrappers.parts(adapter.model)), adapter.model)
    if inner is adapter.model or not overrides.has_users_code(adapter.model) or not adapt(inner).categorical:
        return adapter, table
    with adapter.sending(0):
        batch = batches.aligned(table.batch(), adapter.feature_names, adapter.width)
        booster, rows = wrappers.reaching_booster(adapter.model, batch)
    return adapt(booster), Table.of(rows, adapt(booster))
