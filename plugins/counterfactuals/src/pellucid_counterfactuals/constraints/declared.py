"""The user's constraints on columns, as they were given."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from pellucid import OptionError, options
from pellucid.toolkit import format_list

NAMES = "frozen", "increase", "decrease", "ranges", "max_change"

by_column = options.Check(lambda value: isinstance(value, Mapping), "a dict with columns as keys")


@attrs.frozen
class Constraints:
    """Each field is the explainer's option of that name."""

    frozen: tuple[Any, ...]
    increase: tuple[Any, ...]
    decrease: tuple[Any, ...]
    ranges: Mapping[Any, Any]
    max_change: Mapping[Any, Any]
    costs: Mapping[Any, float] = attrs.Factory(dict)

    def columns(self) -> dict[str, list[Any]]:
        """The columns that each constraint names."""
        return {name: list(getattr(self, name)) for name in NAMES}

    def without(self, lifted: Collection[tuple[str, Any]]) -> "Constraints":
        """Less each column that is named with its constraint."""

        def kept(name: str) -> tuple[Any, ...]:
            return tuple(column for column in getattr(self, name) if (name, column) not in lifted)

        ranges = {column: self.ranges[column] for column in kept("ranges")}
        max_change = {column: self.max_change[column] for column in kept("max_change")}
        return Constraints(kept("frozen"), kept("increase"), kept("decrease"), ranges, max_change, self.costs)

    def joined_with(self, added: "Constraints") -> dict[str, Any]:
        """Both as one set of options. A column that `added` freezes loses its other constraints."""

        def movable(columns: Any) -> list[Any]:
            return [column for column in columns if column not in added.frozen]

        return {
            "frozen": (*self.frozen, *added.frozen),
            "increase": (*movable(self.increase), *added.increase),
            "decrease": (*movable(self.decrease), *added.decrease),
            "ranges": {column: self.ranges[column] for column in movable(self.ranges)} | dict(added.ranges),
            "max_change": {column: self.max_change[column] for column in movable(self.max_change)}
            | dict(added.max_change),
        }


def as_columns(columns: Any) -> tuple[Any, ...]:
    """One column, several or None, as a tuple."""
    if isinstance(columns, Mapping):
        raise OptionError("frozen, increase and decrease are lists of columns, not dicts. For limits, see ranges.")
    if isinstance(columns, str | int | np.integer):
        return (columns,)
    return () if columns is None else tuple(columns)


def or_empty(mapping: Mapping[Any, Any] | None) -> Mapping[Any, Any]:
    return {} if mapping is None else mapping


def check_consistent(columns: Mapping[str, Sequence[Any]]) -> None:
    """Refuse a column that is in two constraints which contradict each other."""
    pairs = [("increase", "decrease"), *(("frozen", other) for other in columns if other != "frozen")]
    for first, second in pairs:
        if both := [column for column in columns[first] if column in columns[second]]:
            raise OptionError(
                f"The constraints contradict each other: {format_list(both)} is in both {first} and {second}."
            )
