"""Attributions of many rows of a table at once."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure

from pellucid.data.tables.column import Column
from pellucid.errors import OptionError
from pellucid.plots.canvas import label, legend_beside, line_count, panels
from pellucid.results.attribution.interactions import column_of, ranked
from pellucid.results.attribution.result import Attribution
from pellucid.results.importance.result import Importance
from pellucid.toolkit.formatting import format_value

OTHER_COLOUR = "0.6"  # Of missing values and rare categories.
# Unlike the blue and the red that stand for low and high numbers.
CATEGORY_COLOURS = ("#2ca02c", "#ff7f0e", "#9467bd", "#8c564b", "#e377c2", "#17becf")
_MAX_DOTS = 2000
_NAMED_CATEGORIES = 4  # In a line of the beeswarm.
_MAX_COLOURED_COLUMNS = 20  # Of the importance: the colours of a legend cannot tell more apart.
_NAME_LETTERS = 18  # Of a category above its dots, where several stand side by side.


def drawn_rows(result: Attribution) -> np.ndarray:
    """All rows, or as many as a plot can show."""
    if not len(result):
        raise OptionError("There is nothing to draw: the result has no rows.")
    return np.random.default_rng(0).permutation(len(result))[:_MAX_DOTS]


def _feature_panel(names: Sequence[Any], width: float, spacing: float, users_ax: Any) -> tuple[Figure, Axes]:
    """A panel with a line for each of these features."""
    labels = list(map(label, names))
    lines = line_count(labels)
    size = width + (lines > 1), 1.1 + max(spacing, 0.11 + 0.15 * lines) * len(names)
    figure, (ax,) = panels(1, 1, size, users_ax)
    ax.set_yticks(range(len(names)), labels, fontsize=9)
    ax.set_ylim(len(names) - 0.5, -0.5)
    return figure, ax


def plot_importance(importance: Importance, top: int, stacked: bool, users_ax: Any = None) -> Figure:
    """The columns of `importance` end to end if they are classes, and side by side if they are cohorts."""
    order = np.argsort(-importance.values.sum(axis=1), kind="stable")[:top]
    values = importance.values[order]
    count = values.shape[1]
    if not stacked and count > _MAX_COLOURED_COLUMNS:
        raise OptionError(f"A plot cannot tell {count} cohorts apart. Use fewer, or print importance(by=...).")
    spacing = 0.28 if stacked else 0.12 + 0.11 * count
    names = [importance.feature_names[feature] for feature in order]
    figure, ax = _feature_panel(names, 6 if count == 1 else 7.5, max(spacing, 0.2 * count / len(order)), users_ax)
    places = np.arange(len(order))
    margins = (importance.interval[1] - importance.values)[order]
    bars = []
    for column in range(count):
        colour = f"C{column}" if count <= 10 else ScalarMappable(cmap="tab20").cmap(column % 20)
        if stacked:
            bars.append(ax.barh(places, values[:, column], left=values[:, :column].sum(axis=1), color=colour))
        else:
            heights = places + 0.8 * ((column + 0.5) / count - 0.5)
            errors = np.nan_to_num(margins[:, column])
            bars.append(ax.barh(heights, values[:, column], 0.8 / count, xerr=errors, color=colour, error_kw={"lw": 1}))
    if (count > 1 or not stacked) and count <= _MAX_COLOURED_COLUMNS:
        legend_beside(ax, bars, [label(name, 24) for name in importance.output_names])
    ax.set_xlabel(label(importance.measure, 40))
    return figure


def plot_beeswarm(result: Attribution, output: int, top: int, users_ax: Any = None) -> Figure:
    rows = drawn_rows(result)
    order = ranked(result, output, top)
    names = result.names(0)
    rng = np.random.default_rng(0)
    figure, ax = _feature_panel([names[feature] for feature in order], 8, 0.46, users_ax)
    edges = np.histogram_bin_edges(result.values[rows][:, order, output], 80)
    has_numbers = False
    for place, position in enumerate(order):
        values = result.values[rows, position, output]
        column = column_of(result, rows, position)
        bins = np.digitize(values, edges)
        crowd = np.sqrt(np.bincount(bins)[bins] / np.bincount(bins).max())
        heights = place + 0.25 * crowd * rng.uniform(-1, 1, len(rows))
        if column.kind == "category":
            _swarm_of_categories(ax, column, values, heights, place)
        else:
            _swarm_of_numbers(ax, column, values, heights)
            has_numbers = True
    if has_numbers:
        bar = ax.figure.colorbar(ScalarMappable(cmap="coolwarm"), ax=ax, aspect=40)
        bar.set_ticks([0, 1], labels=["low", "high"])
        bar.set_label("value (grey: none)", fontsize=8)
    ax.axvline(0, color="0.3", linewidth=0.8, zorder=0)
    ax.set_ylim(len(order) - 0.5, -0.7)
    ax.set_xlabel(label(f"attribution to the {result.scale(output)}", 45))
    return figure


def _swarm_of_numbers(ax: Axes, column: Column, values: np.ndarray, heights: np.ndarray) -> None:
    present = column.codes < len(column.levels)
    below = (column.counts.cumsum() - column.counts)[column.codes]
    ranks = below / max(1, below[present].max(initial=0))
    ax.scatter(values[~present], heights[~present], s=6, color=OTHER_COLOUR, linewidths=0)
    ax.scatter(values[present], heights[present], s=6, c=ranks[present], cmap="coolwarm", vmin=0, vmax=1, linewidths=0)


def _swarm_of_categories(ax: Axes, column: Column, values: np.ndarray, heights: np.ndarray, place: int) -> None:
    """The categories that add most get a colour. Their names stand above the line, from the lowest to the highest."""
    weights = np.bincount(column.codes, np.abs(values))
    named = np.argsort(-weights, kind="stable")[:_NAMED_CATEGORIES]
    named = named[np.argsort([values[column.codes == code].mean() for code in named])]
    colours = np.full(len(weights), OTHER_COLOUR, object)
    colours[named] = CATEGORY_COLOURS[: len(named)]
    ax.scatter(values, heights, s=6, color=list(colours[column.codes]), linewidths=0)
    levels = [*column.levels.tolist(), None]
    for rank, code in enumerate(named):
        across = (rank + 0.5) / len(named)
        style: dict[str, Any] = {"fontsize": 7, "ha": "center", "va": "bottom", "color": colours[code]}
        name = format_value(levels[code])
        name = name if len(name) <= _NAME_LETTERS else f"{name[: _NAME_LETTERS - 1]}…"
        ax.text(across, place - 0.24, label(name), transform=ax.get_yaxis_transform(), **style)


def plot_interactions(result: Attribution, output: int, top: int, users_ax: Any = None) -> Figure:
    if result.interactions is None:
        raise OptionError("The result has no interactions. Use tree-shap with interactions=True.")
    order = ranked(result, output, top)
    sizes = 2 * np.abs(result.interactions[:, order[:, None], order, output]).mean(axis=0)
    np.fill_diagonal(sizes, np.nan)  # The main effects would outshine every pair.
    names = [label(result.names(0)[feature]) for feature in order]
    margin = 0.07 * max(len(line) for name in names for line in name.splitlines())
    side = margin + (0.2 + 0.15 * line_count(names)) * max(len(order), 6)
    figure, (ax,) = panels(1, 1, (2.2 + side, 0.9 + side), users_ax)
    cells = ax.imshow(sizes, cmap="Purples", vmin=0, aspect="auto")
    ax.figure.colorbar(cells, ax=ax, label="mean size of the interaction")
    ax.set_yticks(range(len(order)), names, fontsize=9)
    ax.set_xticks(range(len(order)), names, rotation=45, ha="right", fontsize=9)
    ax.set_title(label(result.scale(output)), fontsize=10)
    return figure
