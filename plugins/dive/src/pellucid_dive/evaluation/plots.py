"""Compares explainers as the paper's Figure 2 does."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from pellucid import Counterfactuals
from pellucid.plots import label, panels
from pellucid_dive.evaluation import measures

_MARKERS = "osD^vP*"


def plot_success(
    results: Mapping[str, Counterfactuals | Sequence[Counterfactuals]], oracle: Any, embedding: Any
) -> Figure:
    """Success against similarity, for each named result or list of results. The best are at the top right."""
    points = {}
    for name, runs in results.items():
        runs = [runs] if isinstance(runs, Counterfactuals) else runs
        points[name] = [(measures.similarity(run, embedding), measures.success(run, oracle)) for run in runs]
    return plot_points(points)


def plot_points(points: Mapping[str, Sequence[tuple[float, float]]]) -> Figure:
    """The same from each method's (similarity, success) figures: a small mark a run, and a large one for their mean."""
    figure, (ax,) = panels(1, 1, (7, 4))
    means = []
    for number, runs in enumerate(points.values()):
        style: dict[str, Any] = {"color": f"C{number}", "marker": _MARKERS[number % len(_MARKERS)]}
        x, y = np.transpose(runs)
        ax.scatter(x, y, s=14, alpha=0.4, **style)
        means.append(ax.scatter(x.mean(), y.mean(), s=80, **style))
    ax.set(xlabel="similarity to the original, in the embedding", ylabel="success: the oracle keeps its class")
    figure.legend(means, [label(name) for name in points], loc="outside right upper", frameon=False)
    return figure
