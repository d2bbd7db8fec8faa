"""One row's attributions: as bars, over its image, or on its words. Red raises the output, and blue lowers it."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from pellucid.formatting import format_value
from pellucid.plots.canvas import DIVERGING, label, line_count, panels, show_image, unit_image, value_range_of
from pellucid.plots.passages import Word, plot_passages

if TYPE_CHECKING:
    from pellucid.results.attribution import Attribution

RAISES, LOWERS = "C3", "C0"
_PATCHES = 56  # Along the longer side of an overlay.
_COLOUR_QUANTILE = 0.995  # Of the sizes of the values. A few extreme pixels must not make all others pale.


Shown = list[tuple[int, int]]  # The rows to draw, each with the position of its output.


def plot_waterfall(result: Attribution, rows: Shown, top: int, users_ax: Any = None) -> Figure:
    return plot_bars(result, rows, top, users_ax, stacked=True)


def plot_bars(result: Attribution, rows: Shown, top: int, users_ax: Any = None, stacked: bool = False) -> Figure:
    """Stacked, the bars lead from the base value at the bottom up to the prediction."""
    contents = [_bars_of(result, row, output, top) for row, output in rows]
    lines = line_count(text for _, texts, _ in contents for text in texts)
    bar_count = min(top + 1, result.flat_values.shape[1])
    size = 5.6 if lines == 1 else 7, 0.9 + (0.11 + 0.15 * lines) * bar_count
    figure, axes = panels(len(rows), min(2, len(rows)), size, users_ax)
    for ax, (row, output), (order, texts, lengths) in zip(axes, rows, contents, strict=True):
        base = result.base_values[row, output] if stacked else 0
        ends = base + np.cumsum(lengths[::-1])[::-1] if stacked else np.array(lengths)
        colours = [RAISES if length > 0 else LOWERS for length in lengths]
        ax.use_sticky_edges = False
        bars = ax.barh(range(len(texts)), lengths, left=ends - lengths, color=colours)
        if result.stderr is not None:
            errors = 2 * result.stderr[row, ..., output].ravel()[order[:top]]
            ax.errorbar(ends[: len(errors)], range(len(errors)), xerr=errors, fmt="none", color="0.2", linewidth=1)
        ax.set_yticks(range(len(texts)), texts, fontsize=9)
        ax.set_title(label(result.caption(row, output), 42), fontsize=10, loc="right")
        ax.axvline(base, color="0.3", linewidth=0.8)
        if stacked:
            signed = [("+" if length > 0 else "") + format_value(float(f"{length:.2g}")) for length in lengths]
            ax.bar_label(bars, signed, fontsize=8, padding=2 if result.stderr is None else 8)
            ax.axvline(result.predictions[row, output], color="0.3", linewidth=0.8, linestyle=":")
            ax.margins(x=0.25)
        ax.locator_params(axis="x", nbins=5)
        ax.invert_yaxis()
    return figure


def _bars_of(result: Attribution, row: int, output: int, top: int) -> tuple[np.ndarray, list[str], list[float]]:
    """The features from the largest down, and a label and a length for the `top` ones and for the rest together."""
    names = result.names(row)
    values = result.flat_values[row, : len(names), output]
    order = np.argsort(-np.abs(values), kind="stable")
    texts = [str(names[i]) for i in order[:top]]
    lengths = values[order[:top]].tolist()
    if result.feature_names is not None and result.data is not None:
        row_values = result.data[row].tolist()
        texts = [f"{names[i]} = {format_value(row_values[i])}".removesuffix(" = ") for i in order[:top]]
    if len(order) > top:
        texts.append(f"{len(order) - top} more")
        lengths.append(values[order[top:]].sum())
    return order, list(map(label, texts)), lengths


def plot_overlay(result: Attribution, rows: Shown, top: int, users_ax: Any = None) -> Figure:
    assert result.layout is not None and result.data is not None
    layout = result.layout
    figure, axes = panels(2 * len(rows), 2 if len(rows) == 1 else 4, (3.1, 3.2), ax=users_ax)
    value_range = value_range_of(result.data[[row for row, _ in rows]], layout)
    for (row, output), plain, marked in zip(rows, axes[::2], axes[1::2], strict=True):
        pixels = unit_image(result.data[row], layout, value_range)
        values = layout.to_first(result.values[[row], ..., output])[0].sum(axis=0)
        # Neighbouring pixels of a large image cancel out, so their sum over a small patch is shown.
        side = math.ceil(max(values.shape) / _PATCHES)
        for axis in (0, 1):
            values = np.add.reduceat(values, range(0, values.shape[axis], side), axis).repeat(side, axis)
        values = values[: layout.height, : layout.width]
        limit = np.quantile(np.abs(values), _COLOUR_QUANTILE) or np.abs(values).max() or 1
        faded = 0.55 + 0.45 * pixels[..., :3].mean(axis=-1, keepdims=True)
        show_image(plain, pixels)
        show_image(marked, faded, label(result.caption(row, output), 36))
        opacity = (np.abs(values) / limit).clip(0, 1)
        marked.imshow(values, cmap=DIVERGING, vmin=-limit, vmax=limit, alpha=opacity, interpolation="nearest")
    return figure


def plot_text(result: Attribution, rows: Shown, top: int, users_ax: Any = None) -> Figure:
    assert result.spans is not None
    passages = []
    for row, output in rows:
        values = result.values[row, :, output]
        shades = values / (np.abs(values).max(initial=0) or 1)
        shaded = zip(result.names(row), result.spans[row], shades, strict=False)
        words = [Word(word, start, end, shade) for word, (start, end), shade in shaded]
        passages.append((result.caption(row, output), words))
    return plot_passages(passages, users_ax=users_ax)
