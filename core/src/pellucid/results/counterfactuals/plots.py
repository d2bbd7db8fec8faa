"""Images beside their counterfactuals, and the changes to rows."""

from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure

from pellucid.plots.canvas import label, panels, show_change, show_image, unit_image
from pellucid.results.counterfactuals.changes import Change, Counterfactual
from pellucid.results.counterfactuals.result import Counterfactuals
from pellucid.toolkit.formatting import format_value

_MAX_BARS = 24


def plot_images(result: Counterfactuals, rows: Sequence[Counterfactual], count: int, users_ax: Any = None) -> Figure:
    assert result.layout is not None and result.value_range is not None
    most_answers = max((len(row.instances) for row in rows), default=0)
    columns = 1 + 2 * max(1, min(count, most_answers))  # The original, then each answer and its change.
    figure, axes = panels(len(rows) * columns, columns, (1.3, 1.45), ax=users_ax)
    for ax in axes:
        ax.set_axis_off()
    for number, row in enumerate(rows):
        first, *rest = axes[number * columns : (number + 1) * columns]
        original = unit_image(row.original, result.layout, result.value_range)
        show_image(first, original, label(f"original: {format_value(row.original_prediction)}", 18))
        if not row.found:
            rest[0].text(0, 0.5, label(f"None found. {row.reason}", 18 * len(rest)), fontsize=8, in_layout=False)
        for i in range(min(len(row.instances), len(rest) // 2)):
            image = unit_image(row.instances[i], result.layout, result.value_range)
            show_image(rest[2 * i], image, label(row.outcome(i), 18))
            show_change(rest[2 * i + 1], image - original, title="change")
    return figure


def plot_changes(rows: Sequence[tuple[str, Counterfactual]], count: int, users_ax: Any = None) -> Figure:
    """A bar for each change, in deviations of its column; one colour an answer."""
    bar_count = max((len(_asked(row, count)) for _, row in rows), default=0)
    bar_count = min(max(bar_count, 2), _MAX_BARS)
    figure, axes = panels(len(rows), min(2, len(rows)), (6.2, 1.15 + 0.3 * bar_count), ax=users_ax)
    for ax, (name, row) in zip(axes, rows, strict=True):
        heading = name[0].upper() + name[1:]
        bars = _asked(row, count)[:bar_count]
        if not bars:
            ax.set_title(label(f"{heading}: {format_value(row.original_prediction)}", 50), fontsize=10)
            ax.text(0.5, 0.5, label(row.reason, 50), ha="center", va="center", fontsize=9, transform=ax.transAxes)
            ax.set_axis_off()
            continue
        sizes = [change.size for _, change in bars]
        colours = [f"C{answer % 10}" for answer, _ in bars]
        ax.barh(range(len(bars)), sizes, 0.7, color=colours)
        ranges = ax.secondary_yaxis("right")
        ranges.set_ticks(range(len(bars)), [label(change.range_in_words(), 22) for _, change in bars], fontsize=8)
        ranges.tick_params(length=0, labelcolor="0.3")
        ranges.spines["right"].set_visible(False)
        ax.axvline(0, color="0.3", linewidth=0.8)
        texts = [
            ("or " if i and answer != bars[i - 1][0] else "") + str(change) for i, (answer, change) in enumerate(bars)
        ]
        ax.set_yticks(range(len(bars)), [label(text, 46) for text in texts], fontsize=9)
        ax.set(ylim=(bar_count - 0.4, -0.6), xlabel="size of the change")
        ax.set_title(label(f"{heading}: {format_value(row.original_prediction)} → {row.outcome(0)}", 50), fontsize=10)
    return figure


def _asked(row: Counterfactual, count: int) -> list[tuple[int, Change]]:
    """The changes of the first answers, each with its answer's number. Those that only follow have no size to draw."""
    return [
        (answer, change)
        for answer, changes in enumerate(row.changes[:count])
        for change in changes
        if not change.follows
    ]
