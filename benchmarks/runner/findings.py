"""What a benchmark finds: tables for the manual, details beside them, and whether our targets are met."""

import math
from typing import NamedTuple

from benchmarks.runner.cells import text_of


class Table(NamedTuple):
    """A table of the manual, as a dict for each line. Tables of one name in one run are joined."""

    name: str
    lines: list[dict]

    @classmethod
    def from_columns(cls, name, corner, columns):
        """From {heading: {a line's label: cell}}. `corner` is the heading of the labels."""
        labels = dict.fromkeys(label for cells in columns.values() for label in cells)
        lines = [
            {corner: label} | {heading: cells.get(label) for heading, cells in columns.items()} for label in labels
        ]
        return cls(name, lines)

    def grid(self):
        return _grid(self.lines, digits=2)

    def __str__(self):
        return f"The manual's table {self.name}\n{_aligned(self.grid())}"


class Details(NamedTuple):
    """Figures that are only printed. The manual's prose quotes some of them."""

    title: str
    lines: list[dict]

    def __str__(self):
        return f"{self.title}\n{_aligned(_grid(self.lines, digits=3))}"


class Target(NamedTuple):
    """A figure, and the bounds that we have set ourselves for it."""

    what: str
    measured: float
    least: float = -math.inf
    most: float = math.inf

    @property
    def is_met(self):
        return bool(self.least <= self.measured <= self.most)

    @property
    def goal(self):
        if self.least == -math.inf:
            return f"at most {self.most:g}"
        if self.most == math.inf:
            return f"at least {self.least:g}"
        return f"{self.least:g} to {self.most:g}"


def verdicts(targets):
    lines = [
        {
            "": "met" if target.is_met else "MISSED",
            "what": target.what,
            "measured": target.measured,
            "target": target.goal,
        }
        for target in targets
    ]
    return Details(f"Targets: {sum(target.is_met for target in targets)} of {len(targets)} met", lines)


def _grid(lines, digits):
    """The headings and then each line, as texts."""
    headings = list(dict.fromkeys(heading for line in lines for heading in line))
    return [headings, *([text_of(line.get(heading), digits) for heading in headings] for line in lines)]


def _aligned(grid):
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    return "\n".join("  ".join(map(str.ljust, cells, widths)).rstrip() for cells in grid)
