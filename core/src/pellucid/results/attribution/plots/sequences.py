"""Attributions to sequences: a map of steps by variables, and sums along both."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pellucid.plots.canvas import DIVERGING, divided, label, panels
from pellucid.results.attribution.kinds.sequences import SequenceAttribution

_MAX_VARIABLES = 30  # In a map. Those with the largest values are shown.


def plot_maps(result: SequenceAttribution, rows: list[tuple[int, int]], top: int, users_ax: Any = None) -> Figure:
    """Each row's map, with its sums by lag above, and by variable beside it."""
    height = 2.2 + 0.25 * min(result.values.shape[2], _MAX_VARIABLES)
    figure, axes = panels(len(rows), 1, (8, height), users_ax)
    for place, (row, output) in zip(axes, rows, strict=True):
        grid = divided(place, 2, 2, height_ratios=(1, 3), width_ratios=(5, 1))
        ax = place.figure.add_subplot(grid[1, 0])
        shown = draw_map(ax, result, row, output)
        values = result.values[row, ..., output]
        above = place.figure.add_subplot(grid[0, 0], sharex=ax)
        above.bar(_lags(result), values.sum(axis=1), color=_colours(values.sum(axis=1)))
        above.tick_params(labelbottom=False, labelsize=8)
        above.set_ylabel("sum", fontsize=8)
        above.set_title(label(result.caption(row, output), 70), fontsize=10)
        beside = place.figure.add_subplot(grid[1, 1], sharey=ax)
        beside.barh(range(len(shown)), values.sum(axis=0)[shown], color=_colours(values.sum(axis=0)[shown]))
        beside.tick_params(labelleft=False, labelsize=8)
        beside.set_xlabel("sum", fontsize=8)
        beside.locator_params(axis="x", nbins=3)
        for margin in (above, beside):
            margin.spines[["top", "right"]].set_visible(False)
    return figure


def draw_map(ax: Axes, result: SequenceAttribution, row: int, output: int) -> np.ndarray:
    """Returns the positions of the variables that it shows."""
    values = result.values[row, ..., output]
    shown = np.sort(np.argsort(-np.abs(values).sum(axis=0), kind="stable")[:_MAX_VARIABLES])
    limit = np.abs(values).max() or 1
    extent = 0.5 - len(values), 0.5, len(shown) - 0.5, -0.5
    ax.imshow(
        values.T[shown], DIVERGING, vmin=-limit, vmax=limit, extent=extent, aspect="auto", interpolation="nearest"
    )
    ax.set_yticks(range(len(shown)), [label(result.variables[position], 24) for position in shown], fontsize=9)
    _label_time(ax)
    return shown


def plot_lags(result: SequenceAttribution, output: int, users_ax: Any = None) -> Figure:
    figure, (ax,) = panels(1, 1, (6.4, 3), users_ax)
    ax.bar(_lags(result), np.abs(result.by_lag().values[..., output]).mean(axis=0))
    ax.set_ylabel(label(f"mean size of the attribution to the {result.scale(output)}", 30))
    _label_time(ax)
    return figure


def _lags(result: SequenceAttribution) -> np.ndarray:
    return np.arange(1 - result.values.shape[1], 1)


def _label_time(ax: Axes) -> None:
    ax.set_xlabel("time step (0 is the last)")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))


def _colours(values: np.ndarray) -> list[str]:
    return ["C3" if value > 0 else "C0" for value in values]
