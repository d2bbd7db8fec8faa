"""Curves and surfaces."""

from typing import Any

import attrs
import matplotlib.dates
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pellucid.plots import DIVERGING, is_ours, label, legend_beside, panels, shared_legend
from pellucid.toolkit import scale_name
from pellucid_global.results.effects import Effect, Effects

_MAX_TICKS = 45
_MAX_LINES = 16  # More categories get a surface.


def plot_effects(
    result: Effects,
    effects: list[Effect],
    outputs: list[int],
    rows: list[int],
    centre: bool,
    shift: np.ndarray,
    share_y: bool,
    columns: int | None,
    users_ax: Any = None,
) -> Figure:
    # Curves show all outputs in one panel; a surface needs one for each.
    contents: list[tuple[Effect, list[int]]] = []
    for effect in effects:
        if len(effect.features) == 1:
            contents.append((effect, outputs))
        else:
            contents += [(effect, [output]) for output in outputs]
    figure, axes = _layout(len(contents), columns, all(len(effect.features) == 1 for effect in effects), users_ax)
    centred = result.offset is not None and not shift.any()
    scale = ("effect on " if centred or centre else "") + scale_name(result.space, result.output_names)
    first = None
    for ax, (effect, part) in zip(axes, contents, strict=True):
        if len(effect.features) == 2:
            (output,) = part
            centred_on = result.offset[output] if centred and result.offset is not None else None
            if _suits_lines(effect):
                _lines_by_category(ax, effect, output, shift[output])
            else:
                _surface(ax, effect, output, shift[output], centred_on)
            title = scale_name(result.space, [result.output_names[output]])
            ax.set_title(label(f"interaction in {title}" if centred else title), fontsize=10)
            continue
        if share_y and first is not None:
            ax.sharey(first)
        first = first or ax
        _curves(ax, effect, part, rows, centre, shift)
        if centred or centre:
            ax.axhline(0, color="0.8", linewidth=0.8, zorder=0)
        if not is_ours(figure):
            ax.set_ylabel(label(scale, 30))
    if first is not None and len(result.output_names) > 1:
        handles = [Line2D([], [], color=f"C{output}") for output in outputs]
        shared_legend([first], handles, [label(result.output_names[output]) for output in outputs], beside=True)
    if is_ours(figure):
        figure.suptitle(label(result.info.method), fontsize=11)
        if first is not None:
            figure.supylabel(label(scale, 30 if len(axes) > 1 else 45), fontsize=10)
    return figure


def _layout(count: int, columns: int | None, curves_only: bool, users_ax: Any = None) -> tuple[Figure, list[Axes]]:
    if count <= 1:
        return panels(count, 1, (6, 4), ax=users_ax)
    fuller_rows = 3 if count in (2, 3, 5, 6, 9) else 4
    size = (3.2, 2.7) if curves_only else (4.3, 3.4)
    return panels(count, min(count, columns or fuller_rows), size, ax=users_ax)


@attrs.frozen
class _Axis:
    """Where a grid's points are drawn. The first `joined` lie on a scale; the rest stand alone."""

    at: np.ndarray
    joined: int

    @classmethod
    def draw(cls, ax: Axes, effect: Effect, which: int, as_steps: bool = False) -> "_Axis":
        axis = (ax.xaxis, ax.yaxis)[which]
        grid = effect.grids[which]
        points = effect.points(which)
        unit = " (days)" if grid.dtype.kind == "m" and not as_steps else ""
        axis.set_label_text(label(effect.features[which]) + unit)
        joined = sum(point is not None for point in points)
        if as_steps or effect.kinds[which] == "category" or not joined:
            every = -(-len(points) // (_MAX_TICKS if effect.kinds[which] == "category" else 8))
            ticks = list(range(len(points)))[::-every][::-1]
            texts = [label(points[i], 24) for i in ticks]
            crowded = which == 0 and sum(map(len, texts)) > 26
            style: dict[str, Any] = {}
            if crowded:
                style = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
            if crowded and len(ticks) > 16:
                style |= {"rotation": 90, "va": "center"}
            axis.set_ticks(ticks, texts, fontsize=8 if len(ticks) <= 16 else 5, **style)
            return cls(np.arange(len(points), dtype=float), 0)
        at = _numbers(grid)
        if grid.dtype.kind == "M":
            locator = matplotlib.dates.AutoDateLocator(minticks=3, maxticks=6)
            axis.set_major_locator(locator)
            axis.set_major_formatter(matplotlib.dates.ConciseDateFormatter(locator))
        else:
            axis.get_major_locator().set_params(nbins=4)  # type: ignore[call-arg]
        at[joined:] = at[joined - 1] + 0.12 * (np.ptp(at[:joined]) or 1)
        deciles = _numbers(effect.rugs[which])
        deciles = deciles[(deciles >= at[0]) & (deciles <= at[joined - 1])]
        if which == 0:
            ax.vlines(deciles, 0, 0.04, transform=ax.get_xaxis_transform(), color="0.2", linewidth=0.8)
        else:
            ax.hlines(deciles, 0, 0.03, transform=ax.get_yaxis_transform(), color="0.2", linewidth=0.8)
        return cls(at, joined)


def _numbers(points: np.ndarray) -> np.ndarray:
    if points.dtype.kind == "M":
        return np.array(matplotlib.dates.date2num(points), float)
    return np.array(points / np.timedelta64(1, "D") if points.dtype.kind == "m" else points, float)


def _curves(ax: Axes, effect: Effect, outputs: list[int], rows: list[int], centre: bool, shift: np.ndarray) -> None:
    axis = _Axis.draw(ax, effect, 0)
    line = slice(axis.joined)
    apart = slice(axis.joined, None)
    for place, output in enumerate(outputs):
        colour = f"C{output}"
        band = 2 * np.nan_to_num(effect.stderr[:, output])
        values = effect.values[:, output] + (-effect.values[0, output] if centre else shift[output])
        x = axis.at + (0 if axis.joined else 0.5 * ((place + 0.5) / len(outputs) - 0.5))
        if rows and effect.individual is not None:
            curves = effect.individual[rows, :, output]
            curves = curves - curves[:, :1] if centre else curves
            ax.plot(x[line], curves[:, line].T, color=colour, alpha=0.2, linewidth=0.6)
            ax.plot(x[apart], curves[:, apart].T, "_", color=colour, alpha=0.2)
        ax.plot(x[line], values[line], color=colour, marker="." if axis.joined <= 12 else None, linewidth=1.8)
        ax.fill_between(x[line], (values - band)[line], (values + band)[line], color=colour, alpha=0.2, linewidth=0)
        ax.errorbar(x[apart], values[apart], band[apart], fmt="o", color=colour, markersize=4)
    if not axis.joined:
        ax.set_xlim(-0.5, len(axis.at) - 0.5)
    _mark_missing(ax, axis)


def _suits_lines(effect: Effect) -> bool:
    """Whether a pair is a number and a category with few enough levels for a colour each."""
    categories = [grid for kind, grid in zip(effect.kinds, effect.grids, strict=True) if kind == "category"]
    return len(categories) == 1 and len(categories[0]) <= _MAX_LINES


def _lines_by_category(ax: Axes, effect: Effect, output: int, shift: float) -> None:
    if effect.kinds[0] == "category":
        effect = effect.flipped()
    axis = _Axis.draw(ax, effect, 0)
    line = slice(axis.joined)
    lines = []
    for level in range(len(effect.grids[1])):
        values = effect.values[:, level, output] + shift
        colour = matplotlib.colormaps["tab20"](2 * level % 20 + level // 10)
        lines += ax.plot(axis.at[line], values[line], color=colour)
        ax.plot(axis.at[axis.joined :], values[axis.joined :], "o", color=colour, markersize=4)
        # A cross marks each point with no data around it, where the model is only extrapolating.
        is_empty = effect.support[:, level] == 0
        ax.scatter(axis.at[is_empty], values[is_empty], marker="x", s=14, linewidths=0.7, color=colour)
    _mark_missing(ax, axis)
    names = [label(level, 24) for level in effect.points(1)]
    legend_beside(ax, lines, names, label(effect.features[1], 24))


def _mark_missing(ax: Axes, axis: _Axis) -> None:
    if 0 < axis.joined < len(axis.at):
        ax.text(axis.at[-1], 0.02, "missing", transform=ax.get_xaxis_transform(), rotation=90, ha="center", size=8)


def _surface(ax: Axes, effect: Effect, output: int, shift: float, centred_on: float | None) -> None:
    smooth = all(
        kind != "category" and len(grid) > 1 and (grid == grid).all()
        for kind, grid in zip(effect.kinds, effect.grids, strict=True)
    )
    x, y = (_Axis.draw(ax, effect, which, as_steps=not smooth).at for which in (0, 1))
    values = effect.values[..., output].T + shift
    centred = centred_on is not None
    if np.abs(values).max() <= 1e-6 * abs(centred_on or 0):  # Rounding errors must not fill the colour scale.
        values = 0 * values
    limit = np.abs(values).max() or 1
    colours: dict[str, Any] = {"cmap": DIVERGING, "vmin": -limit, "vmax": limit} if centred else {"cmap": "viridis"}
    drawn: Any
    if smooth and np.ptp(values):
        drawn = ax.contourf(x, y, values, levels=12, zorder=0, **colours)
    else:
        drawn = ax.pcolormesh(x, y, values, shading="nearest", zorder=0, **colours)
    # A cross marks each point with no data around it, where the model is only extrapolating.
    across, up = np.nonzero(effect.support == 0)
    ax.scatter(x[across], y[up], marker="x", s=7, linewidths=0.5, color="0.45")
    ax.figure.colorbar(drawn, ax=ax)
