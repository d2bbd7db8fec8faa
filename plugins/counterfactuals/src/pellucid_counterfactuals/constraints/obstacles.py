"""Which constraint stands between a row and an answer."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from pellucid.toolkit import format_list


class Obstacle(NamedTuple):
    """One thing that the user asked for: an option, and for a constraint on columns one of its columns."""

    option: str
    column: Any = None

    def __str__(self) -> str:
        return self.option if self.column is None else f"{self.option} on {format_list([self.column])}"


# From the obstacles to lift, and some rows, to those of the rows that then have an answer.
Solvable = Callable[[Sequence[Obstacle], list[int]], list[int]]


def find_obstacles(obstacles: Sequence[Obstacle], rows: list[int], solvable: Solvable) -> dict[int, list[Obstacle]]:
    """For each row that constraints alone keep from an answer, one whose lifting gives it one; or else a few."""
    waiting = solvable(obstacles, rows) if obstacles else []
    if len(obstacles) == 1:
        return {row: list(obstacles) for row in waiting}
    found: dict[int, list[Obstacle]] = {}
    for obstacle in obstacles:
        found |= {row: [obstacle] for row in solvable([obstacle], waiting)} if waiting else {}
        waiting = [row for row in waiting if row not in found]
    # No single one is enough, so all are lifted, and each is put back that can be.
    lifted = dict.fromkeys(waiting, tuple(obstacles))
    for obstacle in obstacles:
        for together in dict.fromkeys(lifted.values()):
            fewer = tuple(other for other in together if other != obstacle)
            if len(fewer) > 1:
                lifted |= dict.fromkeys(solvable(fewer, [row for row in lifted if lifted[row] == together]), fewer)
    return found | {row: list(together) for row, together in lifted.items()}
