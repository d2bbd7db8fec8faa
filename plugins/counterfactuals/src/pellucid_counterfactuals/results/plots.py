"""What is kept of images and of rows, and the summary of many counterfactuals."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from pellucid.plots import label, panels, show_image, unit_image
from pellucid.toolkit import format_value
from pellucid_counterfactuals.results.essentials import Essentials
from pellucid_counterfactuals.results.summary import RecourseSummary

_MAX_COLUMNS = 30
_MAX_BARS = 12


def plot_images(result: Essentials, rows: list[int], users_ax: Any = None) -> Figure:
    assert result.layout is not None and result.value_range is not None
    figure, axes = panels(2 * len(rows), 2 * min(3, len(rows)), (1.5, 1.7), ax=users_ax)
    for row, whole, part in zip(rows, axes[::2], axes[1::2], strict=True):
        title = f"{result.kept[row].mean():.1%} kept (p = {result.probabilities[row]:.2f})"
        pairs = (
            (whole, result.data, result.predictions[row]),
            (part, result.instances, title if result.found[row] else "none found"),
        )
        for ax, images, text in pairs:
            show_image(ax, unit_image(images[row], result.layout, result.value_range), label(text, 22))
    return figure


def plot_cells(result: Essentials, rows: list[int], users_ax: Any = None) -> Figure:
    assert result.feature_names is not None
    shown = np.sort(np.argsort(-result.kept[rows].sum(axis=0), kind="stable")[:_MAX_COLUMNS])
    figure, (ax,) = panels(bool(rows), 1, (2.2 + 1.2 * len(rows), 0.8 + 0.3 * len(shown)), ax=users_ax)
    kept = result.kept[rows][:, shown].T & result.found[rows]
    ax.imshow(kept, cmap="Oranges", vmin=0, vmax=2.5, aspect="auto")
    for (line, place), is_kept in np.ndenumerate(kept):
        value = result.data[rows[place]].tolist()[shown[line]]
        ax.text(
            place, line, label(value, 16), ha="center", va="center", fontsize=8, color="black" if is_kept else "0.6"
        )
    ax.set_xticks(
        range(len(rows)), [label(f"{result.row_name(row)}: {result.predictions[row]}", 14) for row in rows], fontsize=9
    )
    ax.set_yticks(range(len(shown)), [label(result.feature_names[column], 28) for column in shown], fontsize=9)
    ax.set_title("The shaded values are enough for the class", fontsize=10)
    return figure


def plot_summary(summary: RecourseSummary, users_ax: Any = None) -> Figure:
    changes, groups = (
        {name: values[:_MAX_BARS] for name, values in table.items()} for table in (summary.changes, summary.groups)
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
