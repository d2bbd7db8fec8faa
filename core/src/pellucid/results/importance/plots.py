"""Ranked bars."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pellucid.plots.canvas import label, line_count, panels
from pellucid.results.importance.comparison import Comparison
from pellucid.results.importance.result import Importance

_COLUMNS = 3


def plot_importance(result: Importance, top: int, outputs: list[int], users_ax: Any = None) -> Figure:
    pairs = result.pairs()
    count = len(outputs) * (2 if pairs else 1)
    bars = min(top, max(len(result.feature_names), len(pairs)))
    lines = line_count(label(name) for name in result.feature_names)
    figure, axes = panels(
        count, 2 if pairs else min(count, _COLUMNS), (5.2, 0.9 + (0.13 + 0.14 * lines) * bars), ax=users_ax
    )
    panel = iter(axes)
    margins = result.interval[1] - result.values
    for output in outputs:
        name = result.output_names[output]
        ax = next(panel)
        _bars(ax, result.feature_names, result.values[:, output], margins[:, output], top, result.neutral)
        ax.set(xlabel=label(result.measure, 36), title="" if name == "output" else label(name))
        if pairs:
            ax = next(panel)
            _bars(ax, [name for name, _ in pairs], np.array([values[output] for _, values in pairs]), None, top, 0)
            ax.set(xlabel="interaction strength", title="" if name == "output" else label(name))
    return figure


def _bars(ax: Axes, names: Sequence[Any], values: np.ndarray, errors: np.ndarray | None, top: int, zero: float) -> None:
    order = np.argsort(-values, kind="stable")[:top]
    whiskers = None if errors is None else np.nan_to_num(errors[order])
    ax.barh(range(len(order)), values[order] - zero, left=zero, xerr=whiskers, error_kw={"linewidth": 1})
    ax.set_yticks(range(len(order)), [label(names[i]) for i in order], fontsize=9)
    ax.axvline(zero, color="0.3", linewidth=0.8)
    ax.locator_params(axis="x", nbins=5)
    ax.invert_yaxis()


def plot_comparison(result: Comparison, top: int, output: int, users_ax: Any = None) -> Figure:
    order = result.ranked()[:top]
    names = [label(result.feature_names[feature]) for feature in order]
    height = 1.1 + (0.13 + 0.14 * line_count(names)) * len(order)
    figure, axes = panels(2, 2, (5.2, height), users_ax)
    contents = (
        (result.difference, result.size_margins, "change in importance"),
        (result.shift, result.mean_margins, "shift of the mean prediction"),
    )
    for ax, (values, margins, title) in zip(axes, contents, strict=True):
        values, margins = values[order, output], margins[order, output]
        colours = np.where(np.abs(values) > margins, "C0", "0.75")  # Grey where the interval includes zero.
        ax.barh(range(len(order)), values, xerr=margins, color=colours, error_kw={"linewidth": 1})
        ax.set_yticks(range(len(order)), names, fontsize=9)
        ax.axvline(0, color="0.3", linewidth=0.8)
        ax.locator_params(axis="x", nbins=5)
        ax.set_title(title, loc="right")
        ax.set_xlabel(label(f"second less first, in the {result.space}", 30), loc="right")
        ax.invert_yaxis()
    return figure
