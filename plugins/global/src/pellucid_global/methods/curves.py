"""What the methods that draw curves share: choosing features, and naming outputs."""

from collections.abc import Mapping, Sequence, Sized
from typing import Any

import numpy as np

from pellucid import Adapter, OptionError
from pellucid.data import Table, as_array
from pellucid_global.curves.grids import Grid
from pellucid_global.results.effects import Effect


def terms(table: Table, features: Any) -> list[tuple[int, ...]]:
    """The positions of each wanted feature or pair; by default every feature alone."""
    if features is None:
        return [(position,) for position in range(len(table.names))]
    if isinstance(features, Mapping):
        raise OptionError("features is a list of columns, not a dict. Give their points as grid={feature: points}.")
    if _are_labels(features, table):
        raise OptionError(
            f"features has an entry for each of the {table.rows} rows, so it seems to hold labels. This method needs "
            "none: call explain(X), or name some columns as a list in features=[...]."
        )
    by_members: dict[frozenset[int], tuple[int, ...]] = {}
    for feature in [features] if isinstance(features, str | int | np.integer | tuple) else features:
        term = tuple(table.positions(feature))
        if len(term) not in (1, 2) or len(set(term)) != len(term):
            raise OptionError(f"A tuple in features is a pair of two different features; {feature!r} is not.")
        by_members.setdefault(frozenset(term), term)
    if not by_members:
        raise OptionError("features is empty. Name at least one, or leave it out for all.")
    return list(by_members.values())


def _are_labels(features: Any, table: Table) -> bool:
    """Whether `y` stands in the place of `features`, as in the `explain(X, y)` of other methods."""
    if isinstance(features, str) or not isinstance(features, Sized) or len(features) != table.rows:
        return False
    entries = list(features) if isinstance(features, list | tuple) else as_array(features).ravel().tolist()
    if any(isinstance(entry, tuple | list) for entry in entries):
        return False
    if len(set(entries)) < len(entries):
        return True
    # With no more rows than columns, labels can be distinct positions. Only a plain list is then taken for these.
    could_be_positions = isinstance(features, list | tuple | range) and table.rows <= len(table.names)
    return not (could_be_positions or set(entries) <= set(table.names))


def effect(grids: Sequence[Grid], **numbers: Any) -> Effect:
    """The numbers computed on these grids, as a result."""
    return Effect(
        features=tuple(grid.name for grid in grids),
        kinds=tuple(grid.kind for grid in grids),
        grids=tuple(grid.displayed_points() for grid in grids),
        rugs=tuple(grid.deciles for grid in grids),
        **numbers,
    )


def common_fields(adapter: Adapter, table: Table, effects: Sequence[Effect]) -> dict[str, Any]:
    """The fields that every `Effects` has."""
    return {
        "effects": tuple(effects),
        "feature_names": table.names,
        "output_names": adapter.name_outputs(effects[0].values.shape[-1]),
        "space": adapter.output_space,
    }


def jackknife(estimates: np.ndarray) -> np.ndarray:
    """The standard error, from estimates along axis 0 that each leave out one group of rows."""
    if len(estimates) < 2:
        return np.full(estimates.shape[1:], np.nan)
    return np.asarray(np.sqrt((len(estimates) - 1) * estimates.var(axis=0)))
