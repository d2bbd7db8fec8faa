"""The players of a game: the columns, the user's groups of them, and features that a model makes of several."""

import collections
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from pellucid import NotFittedError, OptionError, options
from pellucid.adapters import structure
from pellucid.data import Table
from pellucid.toolkit import format_list

are_groups = options.Check(lambda value: isinstance(value, dict | list | None), "a dict or a list")


class Players:
    """The columns and groups come first. Features that are made of several of them are added as they are met.

    A transformer's feature is a player in the result. CatBoost's statistic of a combination of players plays too, and
    its credit is then shared equally among those that it is made of.
    """

    def __init__(self, table: Table, groups: Any) -> None:
        self.column_names = table.names
        self.groups = _grouped(table, groups)
        of_columns = np.empty(len(table.names), int)
        for player, columns in enumerate(self.groups.values()):
            of_columns[columns] = player
        self.model_positions = table.model_positions
        self.of_model_columns = of_columns[table.model_positions]
        self.made: dict[structure.Origin | tuple[int, ...], int] = {}  # A tuple lists a combination's players.
        self.shares_credit = False
        self.untraced: list[Any] = []
        self.met_alone: set[int] = set()  # The model's columns of which it has a feature that is made of no others.

    def __len__(self) -> int:
        return len(self.groups) + len(self.made)

    def origins(self) -> list[structure.Origin]:
        """Those of the model's own input columns."""
        names = [self.column_names[position] for position in self.model_positions]
        return [structure.Origin(frozenset([column]), name) for column, name in enumerate(names)]

    def numbers(self, origins: Iterable[structure.Origin]) -> np.ndarray:
        """The player of each of these features."""
        return np.fromiter(map(self._number, origins), int)

    def combination(self, origins: Iterable[structure.Origin]) -> int:
        """The player of a nameless feature that is made of these."""
        self.shares_credit = True
        parts = tuple(self.numbers(origins).tolist())
        return parts[0] if len(set(parts)) == 1 else self.made.setdefault(parts, len(self))

    def _number(self, origin: structure.Origin) -> int:
        parts = self._parts(origin)
        if not parts:  # No row has moved it.
            self.untraced.append(origin.name)
            return self.made.setdefault((), len(self))
        if len(parts) != 1:
            return self.made.setdefault(origin, len(self))
        self.met_alone |= origin.columns
        return parts[0]

    def _parts(self, origin: structure.Origin) -> list[int]:
        return sorted({int(self.of_model_columns[column]) for column in origin.columns})

    @property
    def mixes_everything(self) -> bool:
        """Whether some columns reach the model only as several mixtures of them all, as they do after PCA."""
        counts = collections.Counter(origin.columns for origin in self._named if origin.columns)
        return any(count > 1 and not self.met_alone & columns for columns, count in counts.items())

    @property
    def _named(self) -> list[structure.Origin]:
        return [origin for origin in self.made if isinstance(origin, structure.Origin)]

    def for_result(self, credit: np.ndarray, axis: int) -> np.ndarray:
        """Credit with an entry for each player along this axis, as one with an entry for each of `names`."""
        if len(self.made) == len(self._named):
            return credit
        credit = np.moveaxis(credit, axis, 0).copy()
        if self.untraced and credit[self.made[()]].any():
            raise NotFittedError(
                f"These rows do not show which columns the features {format_list(self.untraced, 3)} are made of. "
                "Call fit(X) first, with some typical rows."
            )
        for parts, player in self.made.items():
            if isinstance(parts, tuple):
                for part in parts:
                    credit[part] += credit[player] / len(parts)
        kept = credit[[*range(len(self.groups)), *map(self.made.__getitem__, self._named)]]
        return np.moveaxis(kept, 0, axis)

    @property
    def names(self) -> tuple[Any, ...]:
        """A made feature whose name is taken, perhaps by the column that it replaces, also names its columns."""
        names = dict.fromkeys(self.groups)
        for origin in self._named:
            name = origin.name
            while name in names:
                name = f"{name} (of {', '.join(map(str, self._column_names(origin)))})"
            names[name] = None
        return tuple(names)

    def _column_names(self, origin: structure.Origin) -> tuple[Any, ...]:
        return tuple(self.column_names[position] for position in sorted(self.model_positions[list(origin.columns)]))

    def fields(self, table: Table, listed: np.ndarray | None = None) -> dict[str, Any]:
        """What a result for the rows of this table says of its players, or of those `listed` among `names`."""
        names = self.names
        made_of = {
            name: tuple(table.names[position] for position in columns)
            for name, columns in self.groups.items()
            if len(columns) > 1 or name != table.names[columns[0]]
        }
        made_of |= zip(names[len(self.groups) :], map(self._column_names, self._named), strict=True)
        chosen = slice(None) if listed is None else listed
        if made_of:
            blank = np.full(table.rows, "", object)  # A group has no one value.
            data = table.plain()
            columns = [data[:, group[0]] if len(group) == 1 else blank for group in self.groups.values()]
            columns += [blank if origin.values is None else origin.values[: table.rows] for origin in self._named]
            data = np.column_stack(columns)[:, chosen]
        else:
            data = table.plain(None if listed is None else listed.tolist())
        names = names if listed is None else tuple(names[player] for player in listed)
        made_of = {name: made_of[name] for name in names if name in made_of}
        return {"feature_names": names, "data": data, "made_of": made_of or None}


def _grouped(table: Table, groups: Any) -> dict[Any, list[int]]:
    """Each player's columns, in the table's order. A column that is in no group plays alone."""
    if not isinstance(groups, Mapping):
        listed = [table.positions(group) for group in groups or ()]
        groups = {" + ".join(str(table.names[i]) for i in group): [table.names[i] for i in group] for group in listed}
    by_name = {name: table.positions(group) for name, group in groups.items()}
    owners: dict[int, Any] = {}
    for name, positions in by_name.items():
        if not positions:
            raise OptionError(f"Groups must not be empty or share a column, and {name!r} is empty.")
        for position in positions:
            if position in owners:
                raise OptionError(
                    f"Groups must not be empty or share a column, and {owners[position]!r} and {name!r} overlap in "
                    f"{table.names[position]!r}."
                )
            owners[position] = name
    alone = {name: [position] for position, name in enumerate(table.names) if position not in owners}
    if clashes := by_name.keys() & alone.keys():
        raise OptionError(f"The group {format_list(clashes)} has the name of a column outside it. Rename it.")
    return dict(sorted((by_name | alone).items(), key=lambda item: min(item[1])))
