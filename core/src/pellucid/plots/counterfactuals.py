"""Images beside their counterfactuals."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from pellucid.plots.canvas import label, panels, show_change, show_image, unit_image
from pellucid.results.counterfactuals import Counterfactual, Counterfactuals
from pellucid.results.walk import Walk


def plot_images(result: Counterfactuals, rows: Sequence[Counterfactual], count: int) -> Figure:
    columns = 1 + 2 * max(1, min(count, max((len(row.instances) for row in rows), default=0)))
    figure, axes = panels(len(rows) * columns, columns, (1.3, 1.45))
    for ax in axes:
        ax.set_axis_off()
    for number, row in enumerate(rows):
        first, *rest = axes[number * columns : (number + 1) * columns]
        original = unit_image(row.original, result.layout, result.value_range)
        show_image(first, original, label(f"original: {row.original_prediction}", 18))
        if not row.found:
            rest[0].text(0, 0.5, label(f"None found. {row.reason}", 18 * len(rest)), fontsize=8, in_layout=False)
        for i in range(min(len(row.instances), len(rest) // 2)):
            image = unit_image(row.instances[i], result.layout, result.value_range)
            show_image(rest[2 * i], image, label(f"{row.predictions[i]} (p = {row.probabilities[i]:.2f})", 18))
            show_change(rest[2 * i + 1], image - original, title="change")
    return figure


def plot_walk(walk: Walk, rows: Sequence[int]) -> Figure:
    columns = 1 + len(walk.wanted)
    figure, axes = panels(len(rows) * columns, columns, (1.3, 1.45))
    for number, row in enumerate(rows):
        titles = [label(f"towards {walk.targets[row]}", 18), *(f"p = {p:.2f}" for p in walk.probabilities[row])]
        strip = zip(axes[number * columns :], [walk.originals[row], *walk.instances[row]], titles, strict=False)
        for ax, image, title in strip:
            show_image(ax, unit_image(image, walk.layout, walk.value_range), title)
    return figure
