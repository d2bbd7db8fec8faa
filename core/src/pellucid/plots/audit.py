"""An audit's directions and shifts."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pellucid.errors import OptionError
from pellucid.plots.canvas import blank, label, show_change, show_image, unit_image
from pellucid.results.audit import Audit, Shift

_MOST_SHIFTS = 12


def plot_audit(audit: Audit) -> Figure:
    shifts = audit.shifts[:_MOST_SHIFTS]
    heights = [1.55] * len(audit.directions) + [0.9 + 0.25 * len(shifts)] * bool(shifts)
    if not heights:
        raise OptionError("There is nothing to draw: no change recurs among these counterfactuals.")
    examples = max((len(direction.before) for direction in audit), default=2)
    figure = blank((max(3.3 * examples, 6), sum(heights)))
    strips = figure.subfigures(len(heights), 1, height_ratios=heights, squeeze=False)[:, 0]
    for rank, (direction, strip) in enumerate(zip(audit, strips, strict=False), 1):
        moved = f"; moves {', '.join(direction.attributes)}" if direction.attributes else ""
        title = label(f"Direction {rank}: {direction.share:.0%} of images{moved}", 90)
        strip.suptitle(title, x=0.01, ha="left", fontsize=10, fontweight="bold")
        axes = strip.subplots(1, 3 * examples)
        for ax in axes:
            ax.set_axis_off()
        for i, (was, becomes) in enumerate(direction.flips):
            before, after = (
                unit_image(x[i], audit.layout, audit.value_range) for x in (direction.before, direction.after)
            )
            show_image(axes[3 * i], before, label(f"before: {was}", 16))
            show_image(axes[3 * i + 1], after, label(f"after: {becomes}", 16))
            show_change(axes[3 * i + 2], after - before, title="difference")
    if shifts:
        _shifts(strips[-1].subplots(), shifts)
    return figure


def _shifts(ax: Axes, shifts: Sequence[Shift]) -> None:
    for place, shift in enumerate(shifts):
        reach = (shift.high - shift.mean) * abs(shift.size / shift.mean) if shift.mean else 0
        ax.errorbar(shift.size, place, xerr=reach, fmt="o", color="C3" if shift.notable else "0.5")
    ax.set_yticks(range(len(shifts)), [label(f"{s.attribute}, towards {s.target}", 50) for s in shifts], fontsize=9)
    ax.set(xlabel="shift of the attribute, in standard deviations (red: notable)", ylim=(len(shifts) - 0.5, -0.5))
    ax.axvline(0, color="0.3", linewidth=0.8)
    ax.spines[["top", "right"]].set_visible(False)
