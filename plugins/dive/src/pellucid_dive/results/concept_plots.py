"""The concepts of each class: where one lies in an image, and its crops."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from pellucid.plots import blank, label, show_image, unit_image
from pellucid_dive.results.concepts import Concept, Concepts

_PANEL = 3.9, 2.1  # In inches.
_CROP_ROWS, _CROP_COLUMNS = 2, 3
_GAP = 0.04  # Between pictures, as a share of a crop's side.
_DARK_EDGE = withStroke(linewidth=2.5, foreground="black")


def plot_concepts(result: Concepts, chosen: Mapping[Any, Sequence[Concept]], users_ax: Any = None) -> Figure:
    rows = max(1, len(chosen))
    columns = max([1, *map(len, chosen.values())])
    figure, area = blank((columns * _PANEL[0] + 0.4, rows * _PANEL[1]), ax=users_ax)
    axes = area.subplots(rows, columns, squeeze=False)
    for ax in axes.flat:
        ax.set_axis_off()
    if not any(chosen.values()):
        axes[0, 0].text(0, 0.5, "No concept was found.", va="center", fontsize=9)
    for row, (target, concepts) in zip(axes, chosen.items(), strict=False):
        name = label(target if isinstance(target, str) else f"class {target}", 20)
        row[0].text(-0.02, 0.5, name, rotation=90, ha="right", va="center", weight="bold", transform=row[0].transAxes)
        for ax, concept in zip(row, concepts, strict=False):
            _panel(ax, concept, result)
    return figure


def _panel(ax: Axes, concept: Concept, result: Concepts) -> None:
    """The clearest example with the concept's places outlined, and beside it the crops."""
    width = _CROP_ROWS + _CROP_COLUMNS
    aspect = result.layout.height / result.layout.width
    ax.set(xlim=(0, width), ylim=(_CROP_ROWS, 0), aspect=aspect)
    ax.set_title(_title(concept), fontsize=9, loc="left", color="black" if concept.confirmed else "0.4")

    def show(image: np.ndarray, left: int, top: int, side: int) -> Axes:
        inset = ax.inset_axes((left, top, side - _GAP, side - _GAP), transform=ax.transData)
        show_image(inset, unit_image(image, result.layout, result.value_range))
        return inset

    _outline(show(concept.example, 0, 0, _CROP_ROWS), concept.places[0], result.layout.height, result.layout.width)
    for crop, (top, left) in zip(concept.crops, np.ndindex(_CROP_ROWS, _CROP_COLUMNS), strict=False):
        show(crop, _CROP_ROWS + left, top, 1)


def _outline(ax: Axes, cells: np.ndarray, height: int, width: int) -> None:
    """Draw each edge that lies between a cell of the concept and one that is not."""
    ys = np.linspace(0, height, cells.shape[0] + 1) - 0.5
    xs = np.linspace(0, width, cells.shape[1] + 1) - 0.5
    style: dict[str, Any] = {"color": "white", "linewidth": 1, "path_effects": [_DARK_EDGE], "clip_on": False}
    rows, columns = np.diff(cells, axis=0, prepend=False, append=False).nonzero()
    ax.hlines(ys[rows], xs[columns], xs[columns + 1], **style)
    rows, columns = np.diff(cells, axis=1, prepend=False, append=False).nonzero()
    ax.vlines(xs[columns], ys[rows], ys[rows + 1], **style)
    ax.set(xlim=(xs[0], xs[-1]), ylim=(ys[-1], ys[0]))


def _title(concept: Concept) -> str:
    found = f"{concept.share:.0%} of the score, in {len(concept.rows)} images"
    first = label(found if concept.name is None else f"{concept.name}: {found}", 55)
    if concept.effect is None:
        return f"{first}\ntoo rare to test"
    verdict = "confirmed" if concept.confirmed else "not confirmed"
    return f"{first}\nlog-odds fall {concept.effect:.1f} without it, control {concept.control:.1f}: {verdict}"
