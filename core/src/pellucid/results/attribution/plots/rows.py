"""One row's attributions: as bars, over its image, or on its words. Red raises the output, and blue lowers it."""

import itertools
import re
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from pellucid.data.images import maps
from pellucid.data.images.layout import value_range_of
from pellucid.data.texts.words import MARK
from pellucid.plots.canvas import DIVERGING, label, line_count, panels, show_image, unit_image
from pellucid.plots.passages import Word, plot_passages
from pellucid.results.attribution.kinds.images import ImageAttribution
from pellucid.results.attribution.kinds.inputs import InputsAttribution
from pellucid.results.attribution.kinds.sequences import SequenceAttribution
from pellucid.results.attribution.kinds.texts import TextAttribution
from pellucid.results.attribution.plots import sequences
from pellucid.results.attribution.result import Attribution
from pellucid.toolkit.formatting import format_value

RAISES, LOWERS = "C3", "C0"
_SMALL_SIDE = 64  # Up to here, each pixel is shown as it is.
_BLUR = 1 / 60  # Of the longer side.
_MAX_OPACITY = 0.8
_UNBROKEN = re.compile(r"\S+")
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
        ax.barh(range(len(texts)), lengths, left=ends - lengths, color=colours)
        errors = np.empty(0)
        if result.stderr is not None:
            errors = 2 * result.stderr[row, ..., output].ravel()[order[:top]]
            ax.errorbar(ends[: len(errors)], range(len(errors)), xerr=errors, fmt="none", color="0.2", linewidth=1)
        ax.set_yticks(range(len(texts)), texts, fontsize=9)
        ax.set_title(label(result.caption(row, output), 42), fontsize=10, loc="right")
        ax.axvline(base, color="0.3", linewidth=0.8)
        if stacked:
            _label_bars(ax, ends, lengths, np.nan_to_num(errors))
            ax.axvline(result.predictions[row, output], color="0.3", linewidth=0.8, linestyle=":")
            ax.margins(x=0.25)
        ax.locator_params(axis="x", nbins=5)
        ax.invert_yaxis()
    return figure


def _label_bars(ax: Any, ends: np.ndarray, lengths: list[float], errors: np.ndarray) -> None:
    """Write each bar's length beyond its end, and beyond its error bar if it has one."""
    for place, (end, length, error) in enumerate(itertools.zip_longest(ends, lengths, errors, fillvalue=0)):
        side, alignment = (1, "left") if length >= 0 else (-1, "right")
        text = ("+" if length > 0 else "") + format_value(float(f"{length:.2g}"))
        style = {"textcoords": "offset points", "ha": alignment, "va": "center", "fontsize": 8}
        ax.annotate(text, (end + side * error, place), (2 * side, 0), **style)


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


def plot_overlay(result: ImageAttribution, rows: Shown, top: int, users_ax: Any = None) -> Figure:
    """Each image, and beside it a grey copy under its map. The user's axes, one a row, get just the second."""
    assert result.data is not None
    layout = result.layout
    copies = 1 if users_ax is not None and np.size(users_ax) == len(rows) else 2
    figure, axes = panels(copies * len(rows), copies * min(2, len(rows)), (3.1, 3.5), ax=users_ax)
    value_range = value_range_of(result.data[[row for row, _ in rows]], layout)
    for (row, output), plain, marked in zip(rows, axes[::copies], axes[copies - 1 :: copies], strict=True):
        pixels = unit_image(result.data[row], layout, value_range)
        if plain is not marked:
            show_image(plain, pixels)
        faded = 0.45 + 0.55 * pixels[..., :3].mean(axis=-1, keepdims=True)
        show_image(marked, faded, label(result.caption(row, output), 36))
        values = _readable_map(result[row], output)
        limit = np.quantile(np.abs(values), _COLOUR_QUANTILE) or np.abs(values).max() or 1
        opacity = _MAX_OPACITY * np.sqrt((np.abs(values) / limit).clip(0, 1))
        colours, lowest = ("Purples", 0) if _shows_sizes(result) else (DIVERGING, -limit)
        marked.imshow(values, cmap=colours, vmin=lowest, vmax=limit, alpha=opacity, interpolation="nearest")
        scale = "size, without sign" if _shows_sizes(result) else f"full colour at ±{limit:.2g}"
        scale = scale if values.any() else "the map is empty"
        marked.text(0.5, -0.02, scale, transform=marked.transAxes, ha="center", va="top", size=8)
    return figure


def _readable_map(of_row: ImageAttribution, output: int) -> np.ndarray:
    """The pixels of a large image have wild signs, which cancel out. So it shows where their sizes stand out."""
    if of_row.segments is not None:
        return of_row.values[0, of_row.segments[0], output]
    (values,) = of_row.pixel_values(output)
    if not _shows_sizes(of_row):
        return values
    sizes = maps.blurred(np.abs(values), _BLUR * max(values.shape))
    return (sizes - np.median(sizes)).clip(min=0)


def _shows_sizes(result: ImageAttribution) -> bool:
    is_by_pixel = result.adds_up and result.values.shape[1:-1] == result.layout.shape
    return is_by_pixel and max(result.layout.height, result.layout.width) > _SMALL_SIDE


def plot_inputs(result: InputsAttribution, rows: Shown, top: int, users_ax: Any = None) -> Figure:
    """A line of panels for each row, with one for each input."""
    parts = {name: result.part(name) for name in result.shapes}
    figure, axes = panels(len(rows) * len(parts), len(parts), (4.4, 3.4), users_ax)
    for ax, ((row, output), (name, part)) in zip(axes, itertools.product(rows, parts.items()), strict=True):
        if isinstance(part, SequenceAttribution):
            sequences.draw_map(ax, part.with_steps_first(), row, output)
        elif isinstance(part, ImageAttribution):
            plot_overlay(part, [(row, output)], top, ax)
        else:
            plot_bars(part, [(row, output)], top, ax)
        ax.set_title("", loc="right")
        title = name if isinstance(name, str) else f"input {name}"
        heading = label(f"{title} adds {part.values[row, ..., output].sum():.3g}")
        ax.set_title(f"{label(result.caption(row, output), 44)}\n{heading}", fontsize=9)
    return figure


def plot_text(result: TextAttribution, rows: Shown, top: int, users_ax: Any = None) -> Figure:
    passages = []
    for row, output in rows:
        values = result.values[row, : len(result.spans[row]), output]
        limit = np.abs(values).max(initial=0)
        shades = values / (limit or 1)
        words = [
            Word(word[0], word.start(), word.end(), shade)
            for (start, end), shade in zip(result.spans[row], shades, strict=True)
            for word in _UNBROKEN.finditer(result.data[row], start, end)  # A feature may be a whole sentence.
        ]
        mark = result.data[row].find(MARK)
        if words and words[0].start < mark < words[-1].start:  # Between a pair, or before the word that is labelled.
            words = sorted([*words, Word("▸", mark + 1, mark, 0)], key=lambda word: word.end)
        scale = f"; full colour at ±{limit:.2g}" if limit else ""
        passages.append((result.caption(row, output) + scale, words))
    return plot_passages(passages, users_ax=users_ax)
