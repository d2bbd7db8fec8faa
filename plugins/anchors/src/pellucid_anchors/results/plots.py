"""Rules: how each condition adds to them, and where they lie in a text or an image."""

import re
import textwrap
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from pellucid.data import value_range_of
from pellucid.plots import Word, label, panels, plot_passages, shared_legend, show_image, unit_image
from pellucid_anchors.results.anchors import Anchor

_MAX_STEPS = 25
_OUTCOME_WIDTH = 36


def _caption(anchor: Anchor) -> str:
    if np.isnan(anchor.precision):
        return f"no rule: {anchor.reason}"
    verdict = anchor.bound if anchor.holds else "does not hold"
    verdict += "" if anchor.conditions else ", with no condition at all"
    outcome = textwrap.fill(anchor.outcome, _OUTCOME_WIDTH, max_lines=1, placeholder="…")
    return f"{outcome}: precision {anchor.precision:.1%} ({verdict})"


def plot_steps(anchors: Sequence[Anchor], threshold: float | None, users_ax: Any = None) -> Figure:
    longest = min(_MAX_STEPS, max((len(anchor.precisions) for anchor in anchors), default=0))
    figure, axes = panels(len(anchors), min(2, len(anchors)), (6.2, 1.1 + 0.36 * longest), ax=users_ax)
    for ax, anchor in zip(axes, anchors, strict=True):
        names = ["no condition", *(f"+ {condition}" for condition in anchor.conditions)][:longest]
        places = np.arange(len(names))
        for shift, shares, name in ((-0.2, anchor.precisions, "precision"), (0.2, anchor.coverages, "coverage")):
            bars = ax.barh(places + shift, np.nan_to_num(shares[:longest]), 0.4, label=name)
            ax.bar_label(
                bars, ["" if np.isnan(share) else f"{share:.1%}" for share in shares[:longest]], fontsize=7, padding=2
            )
        if threshold is not None:
            ax.axvline(threshold, color="0.3", linewidth=0.8, linestyle=":")
        ax.set_yticks(places, [label(name) for name in names], fontsize=9)
        ax.set(xlim=(0, 1.13), ylim=(longest - 0.4, -0.6), xticks=np.linspace(0, 1, 5))
        ax.xaxis.set_major_formatter(PercentFormatter(1))
        ax.set_title(label(_caption(anchor), 50), fontsize=10)
    shared_legend(axes, *axes[0].get_legend_handles_labels())
    return figure


def plot_texts(anchors: Sequence[Anchor], users_ax: Any = None) -> Figure:
    passages = []
    for anchor in anchors:
        text = anchor.text or ""
        marked = {(condition.start or 0, condition.end or 0) for condition in anchor.conditions}
        word_spans = [match.span() for match in re.finditer(r"\S{1,40}", text)]
        edges = sorted({edge for span in [*marked, *word_spans] for edge in span})
        words = []
        for start, end in pairwise(edges):
            if text[start:end].strip():
                in_rule = any(first <= start < last for first, last in marked)
                words.append(Word(text[start:end], start, end, float(in_rule)))
        passages.append((_caption(anchor), words))
    return plot_passages(passages, users_ax)


def plot_images(anchors: Sequence[Anchor], users_ax: Any = None) -> Figure:
    figure, axes = panels(2 * len(anchors), 2 if len(anchors) == 1 else 4, (3.1, 3.3), ax=users_ax)
    for anchor, whole, masked in zip(anchors, axes[::2], axes[1::2], strict=True):
        image = anchor.image
        layout = anchor.layout
        segments = anchor.segments
        mask = anchor.mask
        assert image is not None and layout is not None and segments is not None and mask is not None
        pixels = unit_image(image, layout, value_range_of(image[None], layout))[..., :3]
        show_image(whole, pixels, f"{len(np.unique(segments))} segments")
        _outline(whole, segments)
        show_image(masked, np.where(mask[..., None], pixels, 0.75 + 0.1 * pixels), label(_caption(anchor), 36))
        _outline(masked, mask)
    return figure


def _outline(ax: Any, regions: np.ndarray) -> None:
    """Draw the borders between pixels of different regions."""
    across, down = (np.argwhere(np.diff(regions, axis=axis)) for axis in (0, 1))
    ax.hlines(across[:, 0] + 0.5, across[:, 1] - 0.5, across[:, 1] + 0.5, color="gold", linewidth=0.8)
    ax.vlines(down[:, 1] + 0.5, down[:, 0] - 0.5, down[:, 0] + 0.5, color="gold", linewidth=0.8)
