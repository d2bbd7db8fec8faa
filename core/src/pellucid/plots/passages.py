"""Texts with shaded words."""

import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure

from pellucid.plots.canvas import DIVERGING, panels

_LINE = 90  # Characters in a line of text.
_MAX_LINES = 60


class Word(NamedTuple):
    text: str
    start: int
    end: int
    shade: float  # From -1 for blue to 1 for red.


def plot_passages(passages: Sequence[tuple[str, Sequence[Word]]], users_ax: Any = None) -> Figure:
    """Each caption, and under it its words."""
    lines: list[list[tuple[int, str, float | None]]] = []
    for caption, words in passages:
        lines += [[(0, part, None)] for part in textwrap.wrap(caption, _LINE)]
        lines.append([])
        column, end = 0, 0
        for word in words:
            column += 1 if word.start > end else 0
            if column + len(word.text) > _LINE and column:
                lines.append([])
                column = 0
            lines[-1].append((column, word.text, word.shade))
            column = column + len(word.text)
            end = word.end
        lines.append([])
    if len(lines) > _MAX_LINES:
        lines[_MAX_LINES:] = [[(0, "(cut short)", None)]]
    figure, (ax,) = panels(bool(passages), 1, (_LINE * 0.095, 0.26 * len(lines) - 0.2), ax=users_ax)
    ax.set(xlim=(0, 1), ylim=(len(lines) - 1.5, -1))
    ax.set_axis_off()
    for number, line in enumerate(lines):
        # Each word hangs on the one before, since the width of text depends on how it is rendered.
        place: dict[str, Any] = {"xy": (0, number), "xycoords": "data"}
        end = 0
        for column, text, shade in line:
            colour = matplotlib.colormaps[DIVERGING](0.5 + 0.35 * (shade or 0))
            style: dict[str, Any] = {"color": "0.4" if shade is None else "black", "annotation_clip": False}
            style |= {"family": "monospace", "size": 10, "va": "bottom", "parse_math": False, "in_layout": False}
            drawn = ax.annotate(text, xytext=(6 * (column - end) + 1, 0), textcoords="offset points", **place, **style)
            drawn.set_bbox(None if shade is None else {"facecolor": colour, "linewidth": 0, "pad": 0.5})
            place = {"xy": (1, 0), "xycoords": drawn}
            end = column + len(text)
    return figure
