"""Figures, colours and labels that all plots share."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase
from matplotlib.gridspec import GridSpecBase, SubplotParams, SubplotSpec

from pellucid.data.batches import as_array
from pellucid.data.images.layout import ImageLayout
from pellucid.errors import OptionError
from pellucid.toolkit.formatting import format_value

DIVERGING = "RdBu_r"


class _ShownOnce(Figure):
    def _repr_html_(self) -> Any:
        # A notebook shows a cell's value, and then again every figure that pyplot still holds.
        plt.close(self)
        return super()._repr_html_()


def blank(inches: tuple[float, float], ax: Axes | None = None) -> tuple[Figure, FigureBase]:
    """A figure, and an empty area of it: all of a new figure of this size, or the place of the user's `ax`."""
    if ax is None:
        figure = plt.figure(figsize=inches, layout="constrained", FigureClass=_ShownOnce)
        return figure, figure
    ax.set_axis_off()
    return _figure_of(ax), ax.figure.add_subfigure(_place_of(ax), facecolor="none")


def panels(count: int, columns: int, size: tuple[float, float], ax: Any = None) -> tuple[Figure, list[Axes]]:
    """A figure with `count` panels.

    Args:
        count: The number of panels.
        columns: How many of them stand in a row.
        size: The width and height of each, in inches.
        ax: The user's axes, in place of a new figure: one for each panel, or one whose place the panels share.
    """
    if not count:
        raise OptionError("There is nothing to draw: choose at least one row, feature and output.")
    rows = math.ceil(count / columns)
    if ax is None:
        figure, _ = blank((columns * size[0], rows * size[1] + 0.3))
        axes = [figure.add_subplot(rows, columns, number + 1) for number in range(count)]
    else:
        axes = _users_panels(np.ravel(ax).tolist(), count, rows, columns)
        figure = _figure_of(axes[0])
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _users_panels(axes: list[Axes], count: int, rows: int, columns: int) -> list[Axes]:
    if not all(isinstance(ax, Axes) for ax in axes) or len(axes) not in (1, count):
        raise OptionError(f"ax must be one matplotlib Axes, or one for each of this plot's {count} panels.")
    if len(axes) == count:
        return axes
    (ax,) = axes
    grid = divided(ax, rows, columns)
    return [ax.figure.add_subplot(grid[number]) for number in range(count)]


def divided(ax: Axes, rows: int, columns: int, **ratios: Any) -> GridSpecBase:
    """A grid in the place of these axes, which are hidden."""
    ax.set_axis_off()
    return _place_of(ax).subgridspec(rows, columns, **ratios)


def _place_of(ax: Axes) -> SubplotSpec:
    place = ax.get_subplotspec()
    if place is None:
        raise OptionError("This plot has several panels, so ax must be a subplot, as plt.subplots makes.")
    return place


def _figure_of(ax: Axes) -> Figure:
    """The default margins would cut long labels off, so a figure that has them is told to make room."""
    figure = ax.get_figure(root=True)
    assert isinstance(figure, Figure)
    has_default_margins = vars(figure.subplotpars) == vars(SubplotParams())
    if figure.get_layout_engine() is None and has_default_margins and ax.get_subplotspec() is not None:
        figure.set_layout_engine("constrained")
    return figure


def shared_legend(axes: Sequence[Axes], handles: Sequence[Any], labels: Sequence[str], beside: bool = False) -> None:
    """One legend for all panels, below or beside them. In a figure of the user's, it goes into the first panel."""
    figure = axes[0].figure
    if not is_ours(figure):
        axes[0].legend(handles, labels, fontsize=8)
    elif beside:
        figure.legend(handles, labels, loc="outside right upper")
    else:
        figure.legend(handles, labels, loc="outside lower center", ncols=len(labels), frameon=False)


def legend_beside(ax: Axes, handles: Sequence[Any], labels: Sequence[str], title: str | None = None) -> None:
    """A legend to the right of one panel, where it hides nothing."""
    style: dict[str, Any] = {"fontsize": 8, "title_fontsize": 8, "frameon": False}
    ax.legend(handles, labels, title=title, loc="upper left", bbox_to_anchor=(1, 1), **style)


def is_ours(figure: FigureBase) -> bool:
    """Whether `panels` made this figure, so that its title and margins are ours to use."""
    return isinstance(figure, _ShownOnce)


def line_count(labels: Iterable[str]) -> int:
    """The most lines in any of these labels. Bars must be that much further apart."""
    return max((text.count("\n") + 1 for text in labels), default=1)


def label(value: Any, width: int = 40) -> str:
    """Users' text as a label of at most three lines. Unescaped, two dollar signs would start a formula."""
    lines = textwrap.wrap(format_value(value), width, max_lines=3, placeholder="…")
    return "\n".join(lines).replace("$", r"\$")


def unit_image(image: Any, layout: ImageLayout, value_range: tuple[Any, Any]) -> np.ndarray:
    """One image as (height, width, channels), scaled so that `value_range` becomes 0 to 1."""
    pixels = np.moveaxis(layout.to_first(as_array(image)[None])[0], 0, -1).astype(float)
    low, high = (np.asarray(end, float) for end in value_range)
    scaled: np.ndarray = (pixels - low) / np.where(high > low, high - low, 1)
    return scaled


def show_image(ax: Axes, pixels: np.ndarray, title: str = "") -> None:
    """Draw a `unit_image`."""
    pixels = pixels.clip(0, 1)
    shown = pixels if pixels.shape[-1] in (3, 4) else pixels.mean(axis=-1)
    ax.imshow(shown, cmap="gray", vmin=0, vmax=1, interpolation="nearest")
    _finish(ax, title)


def show_change(ax: Axes, change: np.ndarray, limit: float | None = None, title: str = "") -> None:
    """Draw a difference of `unit_image`s. Grey images: red is brighter. Colour: mid-grey plus the change."""
    limit = max(np.abs(change).max() if limit is None else limit, 1e-12)
    if change.shape[-1] in (3, 4):
        ax.imshow((0.5 + change[..., :3] / (2 * limit)).clip(0, 1), interpolation="nearest")
    else:
        ax.imshow(change.mean(axis=-1), cmap=DIVERGING, vmin=-limit, vmax=limit, interpolation="nearest")
    _finish(ax, title)


def _finish(ax: Axes, title: str) -> None:
    ax.set_title(title, fontsize=9)
    ax.set_axis_off()
