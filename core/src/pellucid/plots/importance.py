"""Ranked bars."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pellucid.plots.canvas import label, panels

if TYPE_CHECKING:
    from pellucid.results.importance import Importance

_COLUMNS = 3


def plot_importance(result: Importance, top: int, outputs: list[int]) -> Figure:
    pairs = result.pairs()
    count = len(outputs) * (2 if pairs else 1)
    bars = min(top, max(len(result.feature_names), len(pairs)))
    figure, axes = panels(count, 2 if pairs else min(count, _COLUMNS), (5.2, 0.9 + 0.27 * bars))
    panel = iter(axes)
    margins = result.interval[1] - result.values
    for output in outputs:
        name = result.output_names[output]
        ax = next(panel)
        _bars(ax, result.feature_names, result.values[:, output], margins[:, output], top, result.neutral)
        ax.set(xlabel=label(result.measure, 50), title="" if name == "output" else label(name))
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
