"""One feature's attributions against its values, coloured by a second feature."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from pellucid.data.tables.column import Column
from pellucid.data.tables.table import position_of
from pellucid.errors import OptionError
from pellucid.plots.canvas import label, legend_beside, panels
from pellucid.results.attribution.interactions import column_of, ranked, strongest_partner
from pellucid.results.attribution.plots.overview import CATEGORY_COLOURS, OTHER_COLOUR, drawn_rows
from pellucid.results.attribution.result import Attribution

_MAX_TICKS = 30
_BINS = 10  # Of the drawn feature.


def plot_dependence(result: Attribution, output: int, feature: Any, color: Any, users_ax: Any = None) -> Figure:
    rows = drawn_rows(result)
    names = result.names(0)
    position = int(ranked(result, output, 1)[0]) if feature is None else position_of(feature, names)
    column = column_of(result, rows, position)
    if names[position] in (result.made_of or ()) and not len(column.levels):
        raise OptionError(f"{names[position]!r} is a group of columns, so it has no values to draw against.")
    values = result.values[rows, position, output]
    if color is None:
        partner = strongest_partner(result, rows, position, output)
    else:
        partner = None if color is False else position_of(color, names)

    figure, (ax,) = panels(1, 1, (6 if partner is None else 7.2, 4.4), users_ax)
    places = _places(ax, column)
    if column.kind == "date":
        ax.xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))
    is_placed = (column.codes < len(column.levels)) | (column.kind == "category")
    if partner is None:
        ax.scatter(places[is_placed], values[is_placed], s=8, alpha=0.5, linewidths=0)
    else:
        second = column_of(result, rows[is_placed], partner) if is_placed.any() else column
        name = label(names[partner], 28)
        if second.kind == "category":
            bins = None if column.kind == "category" else column.bins(_BINS)[is_placed]
            _by_category(ax, places[is_placed], values[is_placed], second, name, bins)
        elif is_placed.any():
            _by_number(ax, places[is_placed], values[is_placed], second, name)
    if not is_placed.all():
        edge = np.full((~is_placed).sum(), 0.99)
        ax.plot(edge, values[~is_placed], "_", color="0.4", transform=ax.get_yaxis_transform())
        ax.text(0.975, 0.02, "missing", transform=ax.transAxes, rotation=90, ha="right", size=8)
    ax.axhline(0, color="0.8", linewidth=0.8, zorder=0)
    ax.set(xlabel=label(names[position]), ylabel=label(f"attribution to the {result.scale(output)}", 30))
    return figure


def _places(ax: Axes, column: Column) -> np.ndarray:
    """Where each row stands along the axis. Categories get their ticks."""
    if column.kind != "category":
        return np.resize(column.levels, len(column.levels) + 1)[column.codes]
    levels: list[Any] = [*column.levels, None] if column.has_missing else list(column.levels)
    ticks = range(0, len(levels), math.ceil(len(levels) / _MAX_TICKS))
    ax.set_xticks(ticks, [label(levels[tick], 24) for tick in ticks], rotation=45, ha="right", fontsize=8)
    return column.codes + np.random.default_rng(0).uniform(-0.25, 0.25, len(column.codes))


def _by_number(ax: Axes, places: np.ndarray, values: np.ndarray, second: Column, name: str) -> None:
    present = second.codes < len(second.levels)
    ax.scatter(places[~present], values[~present], s=8, color=OTHER_COLOUR, linewidths=0)
    if not present.any():
        return
    shades = second.levels.astype(float)[second.codes[present]]
    low, high = np.percentile(shades, [5, 95])  # So that outliers do not take up the whole scale.
    if low == high:
        low, high = shades.min(), shades.max()
    dots = ax.scatter(places[present], values[present], s=8, c=shades, cmap="coolwarm", vmin=low, vmax=high, lw=0)
    bar = ax.figure.colorbar(dots, ax=ax, label=name, aspect=30)
    if second.kind == "date":
        bar.set_ticks([low, high], labels=["early", "late"])


def _by_category(
    ax: Axes, places: np.ndarray, values: np.ndarray, second: Column, name: str, bins: np.ndarray | None
) -> None:
    """The commonest categories get a colour. Along a number, each also gets a line through the means of `bins`."""
    commonest = np.argsort(-second.counts, kind="stable")[: len(CATEGORY_COLOURS)]
    levels = [*second.levels.tolist(), None]
    is_rare = ~np.isin(second.codes, commonest)
    ax.scatter(places[is_rare], values[is_rare], s=8, color=OTHER_COLOUR, alpha=0.5, linewidths=0)
    handles = []
    for code, colour in zip(commonest, CATEGORY_COLOURS, strict=False):
        members = second.codes == code
        handles.append(ax.scatter(places[members], values[members], s=8, color=colour, alpha=0.6, linewidths=0))
        if bins is not None:
            cells = [members & (bins == number) for number in np.unique(bins[members])]
            middles = [np.sort(places[cell])[cell.sum() // 2] for cell in cells]
            ax.plot(middles, [values[cell].mean() for cell in cells], color=colour, linewidth=1.5)
    legend_beside(ax, handles, [label(levels[code], 24) for code in commonest], name)
