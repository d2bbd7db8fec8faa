"""An audit's directions and shifts."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pellucid.plots import blank, label, show_change, show_image, unit_image
from pellucid_dive.results.audit import Audit, Shift
from pellucid_dive.results.direction import Direction

_MAX_SHIFTS = 12
_EXAMPLES = 3
_CARRIERS_ACROSS = 8
_MIN_REACH = 0.5  # Of the axis of shifts, so that tiny ones look tiny.
_WIDTH = 10  # In inches.
_TITLE_WIDTH = 125  # In characters.


def plot_audit(audit: Audit, users_ax: Any = None) -> Figure:
    directions = audit.numbered()
    shifts = audit.shifts[:_MAX_SHIFTS]
    heights = [2.0 if audit.held_out else 1.55] * len(directions) or [0.8]
    if shifts:
        heights.append(0.9 + 0.25 * len(shifts))
    figure, area = blank((_WIDTH, sum(heights)), ax=users_ax)
    strips = area.subfigures(len(heights), 1, height_ratios=heights, squeeze=False)[:, 0]
    if not directions:
        strips[0].text(0.01, 0.5, label(audit.verdict(), _TITLE_WIDTH), va="center", fontsize=10)
    for (rank, direction), strip in zip(directions.items(), strips, strict=False):
        strip.suptitle(_title(rank, direction), x=0.01, ha="left", fontsize=10)
        _examples(strip.subplots(1, 3 * _EXAMPLES), direction, audit)
    if shifts:
        (_shifts if shifts[0].effect is None else _effects)(strips[-1].subplots(), shifts)
    return figure


def plot_carriers(
    direction: Direction, scores: np.ndarray, rows: np.ndarray, images: np.ndarray, users_ax: Any = None
) -> Figure:
    """`images` are those of the `rows` with the highest scores."""
    trait = direction.trait or {}
    heights = [0.4 + 1.45 * math.ceil(len(rows) / _CARRIERS_ACROSS), 1.6]
    figure, area = blank((_WIDTH, sum(heights)), ax=users_ax)
    above, below = area.subfigures(2, 1, height_ratios=heights, squeeze=False)[:, 0]
    above.suptitle(label(f"The likeliest carriers. {direction.description}", _TITLE_WIDTH), x=0.01, ha="left", size=10)
    axes = above.subplots(math.ceil(len(rows) / _CARRIERS_ACROSS), _CARRIERS_ACROSS, squeeze=False).flatten()
    for ax in axes:
        ax.set_axis_off()
    for ax, row, image in zip(axes, rows, images, strict=False):
        show_image(ax, unit_image(image, trait["layout"], trait["value_range"]), f"image {row}")
    ax = below.subplots()
    ax.hist(scores, bins=60, color="0.5")
    ax.axvline(0, color="C3", linewidth=1)
    ax.set(xlabel=f"score: {(scores > 0).sum():,} of {len(scores):,} images lie above 0", ylabel="images")
    ax.spines[["top", "right"]].set_visible(False)
    return figure


def _title(rank: int, direction: Direction) -> str:
    if direction.tested is not None:
        return label(f"{rank}. {direction.sentence()}", _TITLE_WIDTH)
    moved = f"; moves {', '.join(direction.attributes)}" if direction.attributes else ""
    return label(f"Direction {rank}: {direction.share:.0%} of images{moved}", _TITLE_WIDTH)


def _examples(axes: Sequence[Axes], direction: Direction, audit: Audit) -> None:
    for ax in axes:
        ax.set_axis_off()
    for i, (was, becomes) in enumerate(direction.flips[:_EXAMPLES]):
        before = unit_image(direction.before[i], audit.layout, audit.value_range)
        after = unit_image(direction.after[i], audit.layout, audit.value_range)
        show_image(axes[3 * i], before, label(f"before: {was}", 16))
        show_image(axes[3 * i + 1], after, label(f"after: {becomes}", 16))
        show_change(axes[3 * i + 2], after - before, title="difference")


def _effects(ax: Axes, shifts: Sequence[Shift]) -> None:
    for place, shift in enumerate(shifts):
        colour = "C3" if shift.notable else "0.5"
        ax.plot(shift.effect_interval or (), [place, place], color=colour)
        ax.scatter([shift.effect or 0], [place], color=colour)
        ax.scatter([shift.control_effect or 0], [place], color="0.2", marker="x", s=18)
    labels = [f"{'more' if shift.mean > 0 else 'less'} {shift.attribute}, towards {shift.target}" for shift in shifts]
    ax.set_yticks(range(len(shifts)), [label(text, 60) for text in labels], fontsize=9)
    ax.set(xlabel="rise of the class's probability (red: leans on it; cross: control)", ylim=(len(shifts) - 0.5, -0.5))
    ax.set_xlim(right=1.03)
    ax.axvline(0, color="0.3", linewidth=0.8)
    ax.spines[["top", "right"]].set_visible(False)


def _shifts(ax: Axes, shifts: Sequence[Shift]) -> None:
    for place, shift in enumerate(shifts):
        per_unit = abs(shift.size / shift.mean) if shift.mean else 0
        reach = (shift.high - shift.mean) * per_unit
        ax.errorbar(shift.size, place, xerr=reach, fmt="o", color="C3" if shift.notable else "0.5")
    ax.set_yticks(range(len(shifts)), list(map(_shift_label, shifts)), fontsize=9)
    ax.set(xlabel="shift of the attribute, in standard deviations (red: notable)", ylim=(len(shifts) - 0.5, -0.5))
    left, right = ax.get_xlim()
    ax.set_xlim(min(left, -_MIN_REACH), max(right, _MIN_REACH))
    ax.axvline(0, color="0.3", linewidth=0.8)
    ax.spines[["top", "right"]].set_visible(False)


def _shift_label(shift: Shift) -> str:
    came_along = not shift.notable and shift.low * shift.high > 0 and shift.ignored / shift.mean >= 1
    return label(f"{shift.attribute}, towards {shift.target}" + (" (may only come along)" if came_along else ""), 60)
