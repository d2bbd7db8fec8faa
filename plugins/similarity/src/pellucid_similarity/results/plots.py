"""Each query beside its neighbours: as images, or as the lines of a table."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from pellucid.data import value_range_of
from pellucid.plots import label, panels, shared_legend, show_image, unit_image
from pellucid.toolkit import format_value
from pellucid_similarity.results.neighbours import Neighbours
from pellucid_similarity.results.suspects import Suspects

_MAX_COLUMNS = 12
_MAX_LINES = 8


def plot_neighbours(result: Neighbours, rows: list[int], count: int, least: bool, users_ax: Any = None) -> Figure:
    indices, scores, labels, _ = result.side(least)
    strips = []
    for row in rows:
        strip = [(f"query {row}: {_short(result.query_labels[row])}", result.queries[row])]
        for rank, index in enumerate(indices[row, :count]):
            strip.append((f"#{index}: {_short(labels[row, rank])} ({scores[row, rank]:.3g})", result.example(index)))
        strips.append(strip)
    if result.layout is None and result.queries.ndim == 3:
        return _lines(result, strips, users_ax)
    if result.layout is None:
        return _tables(result, strips, users_ax)
    figure, axes = panels(len(rows) * (count + 1), count + 1, (1.5, 1.65), ax=users_ax)
    value_range = value_range_of(np.concatenate([result.queries[rows], result.examples]), result.layout)
    for ax, (title, image) in zip(axes, (entry for strip in strips for entry in strip), strict=True):
        show_image(ax, unit_image(image, result.layout, value_range), label(title, 20))
    return figure


def _short(value: Any) -> str:
    return ", ".join(map(format_value, np.ravel(value).tolist()[:3]))


def _lines(result: Neighbours, strips: list[list[tuple[str, Any]]], users_ax: Any = None) -> Figure:
    """Sequences, with a line for each variable. Without names, the longer axis is taken for time."""
    names = result.feature_names
    _, first, second = result.queries.shape
    steps_last = len(names) != second if names else first < second
    figure, axes = panels(sum(map(len, strips)), len(strips[0]), (2, 1.7), ax=users_ax)
    for ax, (title, sequence) in zip(axes, (entry for strip in strips for entry in strip), strict=True):
        lines = ax.plot((sequence.T if steps_last else sequence)[:, :_MAX_LINES], linewidth=1)
        ax.set_title(label(title, 24), fontsize=9)
        ax.tick_params(labelsize=7)
    if names:
        shared_legend(axes, lines, [label(name, 20) for name in names[:_MAX_LINES]])
    return figure


def _tables(result: Neighbours, strips: list[list[tuple[str, Any]]], users_ax: Any = None) -> Figure:
    text = result.queries.ndim == 1
    height = (0.42 if text else 0.3) * (max(map(len, strips), default=0) + 2)
    figure, axes = panels(len(strips), 1, (11, height), ax=users_ax)
    for ax, strip in zip(axes, strips, strict=True):
        cells = []
        for title, row in strip:
            values = np.ravel(row).tolist()[:_MAX_COLUMNS]
            cells.append([label(title, 26), *(label(value, 120) for value in values)])
        columns = len(cells[0]) - 1
        header = ["", *(label(name, 11) for name in result.feature_names[:columns])] if result.feature_names else None
        widths = [0.18, *[0.82 / columns] * columns]
        table = ax.table(cells, cellLoc="left", colWidths=widths, colLabels=header, colLoc="left", bbox=(0, 0, 1, 1))  # type: ignore[arg-type]
        table.auto_set_font_size(False)
        for (line, _), box in table.get_celld().items():
            box.set(edgecolor="0.85", facecolor="0.93" if line == bool(header) else "white", fontsize=8)
            box.PAD = 0.01 if text else 0.05
        ax.set_axis_off()
    return figure


def plot_suspects(result: Suspects, top: int, users_ax: Any = None) -> Figure:
    shown = zip(result.indices[:top], result.labels.tolist(), result.suggestions.tolist(), strict=False)
    titles = [label(f"{index}: {given}, or {suggested}?", 24) for index, given, suggested in shown]
    if result.layout is None:
        figure, (ax,) = panels(1, 1, (6, 0.8 + 0.3 * top), users_ax)
        ax.barh(range(top), result.scores[:top], tick_label=titles)
        ax.set_xlabel("log-odds against the label")
        ax.invert_yaxis()
        return figure
    figure, axes = panels(top, min(top, 6), (1.7, 1.8), users_ax)
    value_range = value_range_of(result.examples[:top], result.layout)
    for ax, image, title in zip(axes, result.examples, titles, strict=False):
        show_image(ax, unit_image(image, result.layout, value_range), title)
    return figure
