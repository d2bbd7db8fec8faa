"""Deletion and insertion curves."""

from typing import Any

from matplotlib.figure import Figure

from pellucid.plots import label, panels, shared_legend
from pellucid_ig.results.faithfulness import Faithfulness


def plot_curves(result: Faithfulness, ax: Any = None) -> Figure:
    figure, axes = panels(2, 2, (4, 3), ax)
    for panel, kind, verb in zip(axes, ("deletion", "insertion"), ("deleted", "inserted"), strict=True):
        panel.plot(result.shares, getattr(result, kind).mean(axis=0), label="highest attribution first")
        panel.plot(
            result.shares, getattr(result, f"random_{kind}").mean(axis=0), "--", color="0.5", label="random order"
        )
        panel.set(title=kind, xlabel=f"share of features {verb}", ylabel=label(f"mean {result.space}"))
    shared_legend(axes, *axes[0].get_legend_handles_labels())
    return figure
