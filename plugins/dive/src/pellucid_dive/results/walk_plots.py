"""An image at each probability of a walk."""

from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure

from pellucid.plots import label, panels, show_image, unit_image
from pellucid_dive.results.walk import Walk


def plot_walk(walk: Walk, rows: Sequence[int], users_ax: Any = None) -> Figure:
    columns = 1 + len(walk.wanted)
    figure, axes = panels(len(rows) * columns, columns, (1.3, 1.45), ax=users_ax)
    for number, row in enumerate(rows):
        titles = [label(f"towards {walk.targets[row]}", 18), *(f"p = {p:.2f}" for p in walk.probabilities[row])]
        strip = zip(axes[number * columns :], [walk.originals[row], *walk.instances[row]], titles, strict=False)
        for ax, image, title in strip:
            show_image(ax, unit_image(image, walk.layout, walk.value_range), title)
    return figure
