"""Finds a table's header, and matches its names to those that are wanted."""

import collections
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pellucid import DataError
from pellucid.data import canonical_text
from pellucid.toolkit import format_list

SEARCHED_ROWS = 50  # An export may have so many lines of titles and notes above its header.


class HeaderScore(NamedTuple):
    """Largest for the header: the first row with the most wanted names.

    If there are none, it is the first with several names and as many cells as most rows below it; and failing that,
    the first that is not empty.
    """

    wanted_names: int
    heads_table: bool
    filled: bool
    earliness: int
    width: int

    @property
    def place(self) -> int:
        return -self.earliness


def best(rows: Sequence[Sequence[str]], wanted: Sequence[Any]) -> HeaderScore:
    """That of the likeliest header among a file's first rows."""
    keys = set(map(key, wanted))
    scores = []
    widths = [len(row) if any(map(str.strip, row)) else 0 for row in rows]
    for place, row in enumerate(rows[:SEARCHED_ROWS]):
        below = collections.Counter(filter(None, widths[place + 1 :]))
        several = sum(bool(cell.strip()) for cell in row) > 1
        heads_table = several and bool(below) and below[len(row)] == max(below.values())
        names = len(keys.intersection(map(key, row))) if keys else 0
        scores.append(HeaderScore(names, heads_table, widths[place] > 0, -place, len(row)))
        if heads_table and names == len(keys):
            break
    return max(scores)


def names_of(header: Sequence[str], wanted: Sequence[Any], path: Path) -> list[Any]:
    """The name of each column of a text file or a workbook; "" for one that has none, and is left out."""
    names = matched([name.strip() for name in header], wanted, path)
    if all(re.fullmatch(r"[-+\d.,]*", name.strip()) for name in header) and not {*names} & {*wanted}:
        raise DataError(f"{path.name} has no header. Its first row must name the columns.")
    return names


def matched(header: Sequence[Any], wanted: Sequence[Any], path: Path) -> list[Any]:
    """The header, in which a name that differs from a wanted one only in case, spaces or Unicode form is that one."""
    names = list(header)
    exact = set(wanted)
    places = collections.defaultdict(list)
    for place, name in enumerate(names):
        if name not in exact:
            places[key(name)].append(place)
    for name in exact - set(names):
        alike = places[key(name)]
        if len(alike) > 1:
            raise DataError(f"{path.name} has more than one column named {format_list(names[i] for i in alike)}.")
        # LightGBM writes the spaces of a name as underscores. The file's spelling is then the better one.
        if alike and not (isinstance(names[alike[0]], str) and names[alike[0]].replace(" ", "_") == name):
            names[alike[0]] = name
    return names


def key(name: Any) -> str:
    """Equal for names that differ only in case, spaces or Unicode form."""
    return canonical_text(str(name)).casefold().replace(" ", "_")
