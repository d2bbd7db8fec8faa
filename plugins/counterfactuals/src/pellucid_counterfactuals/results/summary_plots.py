"""The summary of many counterfactuals."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from pellucid.plots import label, panels
from pellucid.toolkit import format_value
from pellucid_counterfactuals.results.summary import RecourseSummary

_MOST = 12


def plot_summary(summary: RecourseSummary, users_ax: Any = None) -> Figure:
    changes, groups = (
        {name: values[:_MOST] for name, values in table.items()} for table in (summary.changes, summary.groups)
    )
    bars = max(len(changes["rows"]), 2 * len(groups["rows"]), 3)
    figure, (left, right) = panels(2, 2, (5.6, 1 + 0.28 * bars), ax=users_ax)
    names = [f"{feature} {change}" for feature, change in zip(changes["feature"], changes["change"], strict=True)]
    left.barh(range(len(names)), changes["share"])
    left.set_yticks(range(len(names)), [label(name) for name in names], fontsize=9)
    left.set(xlabel="share of answers", title="Changes most often needed")
    left.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    counts = zip(groups["group"], groups["rows"], groups["found"], strict=True)
    names = [f"{label(format_value(group), 24)}\n{found:.0%} of {rows} found" for group, rows, found in counts]
    errors = summary.margins[: len(groups["group"])]
    right.barh(range(len(names)), np.nan_to_num(groups["distance"]), 0.5, xerr=errors, color="C1")
    right.set_yticks(range(len(names)), names, fontsize=9)
    right.set(xlabel="mean distance", title="Cost by group")
    for ax in (left, right):
        ax.invert_yaxis()
    return figure
