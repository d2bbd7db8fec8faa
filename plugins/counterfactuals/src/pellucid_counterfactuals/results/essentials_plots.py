"""What is kept of images and of rows."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from pellucid.plots import label, panels, show_image, unit_image
from pellucid_counterfactuals.results.essentials import Essentials

_MAX_COLUMNS = 30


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
