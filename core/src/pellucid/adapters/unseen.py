"""Categories that a model was not trained on."""

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from pellucid.adapters.base import Adapter, CellsOf, Vocabulary
from pellucid.data import Column, Table, frames
from pellucid.errors import DataError, format_list

_Reader = Callable[[CellsOf], dict[int, Vocabulary]]


def with_trained_dtypes(read: _Reader, batch: Any) -> Any:
    """The batch with the categorical dtypes of training, under which an unseen category is a missing value.

    XGBoost would take such a category for its neighbour in the alphabet, or fail.
    """
    positions = frames.categorical_positions(batch) if frames.is_frame(batch) else ()
    declared = {position: frames.levels_of(batch, position) for position in positions}
    if not declared:
        return batch
    trained = {
        position: vocabulary.levels or ()
        for position, vocabulary in _vocabularies(read, lambda position: declared.get(position, ())).items()
        if vocabulary.needs_dtype and position in declared and vocabulary.levels != declared[position]
    }
    return frames.with_levels(batch, trained) if trained else batch


def warn_of_unseen_categories(adapter: Adapter, table: Table) -> None:
    """Name the table's categories that the model is known not to have seen."""
    if not adapter.categorical:
        return

    @functools.cache
    def column(position: int) -> Column:
        return table.column(table.model_positions[position])

    def cells(position: int) -> list[Any]:
        return column(position).levels.tolist()

    for position, vocabulary in _vocabularies(adapter.vocabularies, cells).items():
        if vocabulary.needs_dtype and not column(position).allowed:  # It holds the codes.
            continue
        known = set(vocabulary.levels or ())
        if unseen := [cell for cell in cells(position) if cell not in known]:
            meaning = " Each counts as a missing value." if vocabulary.needs_dtype else ""
            message = f"The model never saw {format_list(unseen)} in the column {column(position).name!r}.{meaning}"
            warnings.warn(message, stacklevel=4)


def _vocabularies(read: _Reader, cells: Callable[[int], Sequence[Any]]) -> dict[int, Vocabulary]:
    """Those that list their levels. There are none if the library has kept too little to tell them apart."""
    try:
        found = read(lambda position: list(map(str, cells(position))))
    except DataError:
        return {}
    return {position: vocabulary for position, vocabulary in found.items() if vocabulary.levels}
