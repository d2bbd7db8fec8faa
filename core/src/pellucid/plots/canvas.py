"""Figures, colours and labels that all plots share."""

import textwrap
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pellucid.data.batches import as_array
from pellucid.data.images import ImageLayout, shared_range
from pellucid.errors import OptionError
from pellucid.formatting import format_value

DIVERGING = "RdBu_r"


class _ShownOnce(Figure):
    def _repr_html_(self) -> Any:
        # A notebook shows a cell's value, and then again every figure that pyplot still holds.
        plt.close(self)
        return super()._repr_html_()


def blank(inches: tuple[float, float]) -> Figure:
    """An empty figure."""
    return plt.figure(figsize=inches, layout="constrained", FigureClass=_ShownOnce)


def panels(count: int, columns: int, size: tuple[float, float]) -> tuple[Figure, list[Axes]]:
    """A figure with `count` panels of this size in inches, `columns` in a row."""
    if not count:
        raise OptionError("There is nothing to draw: choose at least one row, feature and output.")
    rows = -(-count // columns)
    figure = blank((columns * size[0], rows * size[1] + 0.3))
    axes = [figure.add_subplot(rows, columns, number + 1) for number in range(count)]
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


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


def value_range_of(images: np.ndarray, layout: ImageLayout) -> tuple[np.ndarray, np.ndarray]:
    """A `value_range` that suits these images."""
    first = layout.to_first(images)
    return shared_range(first.min(axis=(0, 2, 3)), first.max(axis=(0, 2, 3)))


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
