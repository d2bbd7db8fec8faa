"""Attributions of many rows of a table at once."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pellucid.data.column import Cells, Column
from pellucid.errors import OptionError
from pellucid.plots.canvas import label, panels

if TYPE_CHECKING:
    from pellucid.results.attribution import Attribution

_MAX_DOTS = 2000
_MAX_TICKS = 30


def _ranked(result: Attribution, output: int, top: int) -> np.ndarray:
    return np.argsort(-np.abs(result.values[..., output]).mean(axis=0), kind="stable")[:top]


def _dots(result: Attribution) -> np.ndarray:
    return np.random.default_rng(0).permutation(len(result))[:_MAX_DOTS]


def _column(result: Attribution, rows: np.ndarray, position: int) -> Column:
    values = np.full(len(rows), np.nan) if result.data is None else result.data[rows, position]
    missing = np.array([value is None or value != value for value in values])
    return Column.of(position, position, Cells(values[~missing], missing), None)


def _names(ax: Axes, result: Attribution, order: np.ndarray) -> None:
    names = result.names(0)
    ax.set_yticks(range(len(order)), [label(names[i]) for i in order], fontsize=9)
    ax.set_ylim(len(order) - 0.5, -0.5)


def plot_importance(result: Attribution, output: int, top: int) -> Figure:
    order = _ranked(result, output, top)
    figure, (ax,) = panels(1, 1, (6, 0.9 + 0.28 * len(order)))
    ax.barh(range(len(order)), np.abs(result.values[:, order, output]).mean(axis=0))
    ax.set_xlabel(label(f"mean size of the attribution to the {result.scale(output)}", 55))
    _names(ax, result, order)
    return figure


def plot_beeswarm(result: Attribution, output: int, top: int) -> Figure:
    order = _ranked(result, output, top)
    rows = _dots(result)
    rng = np.random.default_rng(0)
    figure, (ax,) = panels(1, 1, (7.5, 0.9 + 0.38 * len(order)))
    edges = np.histogram_bin_edges(result.values[rows][:, order, output], 80)
    for place, position in enumerate(order):
        values = result.values[rows, position, output]
        column = _column(result, rows, position)
        bins = np.digitize(values, edges)
        crowd = np.sqrt(np.bincount(bins)[bins] / np.bincount(bins).max())
        heights = place + 0.4 * crowd * rng.uniform(-1, 1, len(rows))
        ordered = (column.codes < len(column.levels)) & (column.kind != "category")
        below = (column.counts.cumsum() - column.counts)[column.codes]
        ranks = below / max(1, below[ordered].max(initial=0))
        ax.scatter(values[~ordered], heights[~ordered], s=6, color="0.55", linewidths=0)
        dots = ax.scatter(
            values[ordered], heights[ordered], s=6, c=ranks[ordered], cmap="coolwarm", vmin=0, vmax=1, linewidths=0
        )
    bar = figure.colorbar(dots, ax=ax, aspect=40)
    bar.set_ticks([0, 1], labels=["low", "high"])
    bar.set_label("value (grey: a category, or missing)", fontsize=8)
    ax.axvline(0, color="0.3", linewidth=0.8, zorder=0)
    ax.set_xlabel(label(f"attribution to the {result.scale(output)}", 60))
    _names(ax, result, order)
    return figure


def plot_dependence(result: Attribution, output: int, position: int | None) -> Figure:
    position = int(_ranked(result, output, 1)[0]) if position is None else position
    rows = _dots(result)
    column = _column(result, rows, position)
    values = result.values[rows, position, output]
    figure, (ax,) = panels(1, 1, (6, 4))
    present = column.codes < len(column.levels)
    if column.kind == "category":
        jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(rows))
        ax.scatter(column.codes + jitter, values, s=8, alpha=0.5, linewidths=0)
        levels: list[Any] = list(column.levels)
        if column.has_missing:
            levels.append(None)
        ticks = range(0, len(levels), -(-len(levels) // _MAX_TICKS))
        ax.set_xticks(ticks, [label(levels[i], 24) for i in ticks], rotation=45, ha="right", fontsize=8)
    else:
        ax.scatter(column.levels[column.codes[present]], values[present], s=8, alpha=0.5, linewidths=0)
        if column.has_missing:
            ax.plot(
                np.full((~present).sum(), 0.99),
                values[~present],
                "_",
                color="0.4",
                transform=ax.get_yaxis_transform(),
                label="missing",
            )
            ax.legend(frameon=False)
    ax.axhline(0, color="0.8", linewidth=0.8, zorder=0)
    ax.set(xlabel=label(result.names(0)[position]), ylabel=label(f"attribution to the {result.scale(output)}"))
    return figure


def plot_interactions(result: Attribution, output: int, top: int) -> Figure:
    if result.interactions is None:
        raise OptionError("The result has no interactions. Use tree-shap with interactions=True.")
    order = _ranked(result, output, top)
    sizes = 2 * np.abs(result.interactions[:, order[:, None], order, output]).mean(axis=0)
    np.fill_diagonal(sizes, np.nan)  # The main effects would outshine every pair.
    figure, (ax,) = panels(1, 1, (3 + 0.35 * len(order), 1.7 + 0.35 * len(order)))
    figure.colorbar(ax.imshow(sizes, cmap="Purples", vmin=0), ax=ax, label="mean size of the interaction")
    _names(ax, result, order)
    ax.set_xticks(
        range(len(order)), [text.get_text() for text in ax.get_yticklabels()], rotation=45, ha="right", fontsize=9
    )
    ax.set_title(label(result.scale(output)), fontsize=10)
    return figure
