"""The tables of docs/benchmarks.md, which stand between `<!-- table: NAME -->` and `<!-- end of table -->`.

A grid is a table as lists of texts, with the headings first.
"""

import re

from benchmarks.support.files import ROOT

PAGE = ROOT / "docs" / "benchmarks.md"
_MARKED = re.compile(r"<!-- table: (?P<name>\S+) -->\n\n(?P<table>(?:\|.*\n)+)\n<!-- end of table -->")


def grids(page):
    """Each marked table of a page's text, by its name."""
    return {match["name"]: _parsed(match["table"]) for match in _MARKED.finditer(page)}


def with_table(page, name, grid):
    """The page's text with that one table replaced."""
    (match,) = (match for match in _MARKED.finditer(page) if match["name"] == name)
    return page[: match.start("table")] + _markdown(grid) + page[match.end("table") :]


def misfit(new, old):
    """Why a grid cannot stand in for the page's, if so. A run of some cases, or without a peer, must lose no figure."""
    if new[0] != old[0]:
        return f"its columns are {new[0]}, and the page's {old[0]}"
    new_labels, old_labels = ([line[0] for line in grid[1:]] for grid in (new, old))
    if new_labels != old_labels:
        return f"its lines are {new_labels}, and the page's {old_labels}"
    for new_line, old_line in zip(new, old, strict=True):
        for heading, new_cell, old_cell in zip(old[0], new_line, old_line, strict=True):
            if old_cell and not new_cell:
                return f"it has no figure for {old_line[0]!r} under {heading!r}"
    return None


def _parsed(table):
    headings, _, *lines = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines())
    return [headings, *lines]


def _markdown(grid):
    headings, *lines = grid
    rule = ["---"] * len(headings)
    return "".join(_markdown_line(cells) for cells in (headings, rule, *lines))


def _markdown_line(cells):
    return "|" + "".join(f" {cell} |" if cell else " |" for cell in cells) + "\n"
