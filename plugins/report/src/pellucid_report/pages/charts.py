"""The page's charts, as figures for plotly.js.

plotly reads some HTML in its texts, so whatever comes from the user goes through `plain`.
"""

import html
import textwrap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pellucid.data import Column
from pellucid.toolkit import format_value
from pellucid_report.analysis.curves import Counts
from pellucid_report.analysis.disclosure import level_text

if TYPE_CHECKING:  # Their plugins may not be installed.
    from pellucid import Effect

Chart = dict[str, Any]
Trace = dict[str, Any]

_TICK_WIDTH = 24
_MAX_CATEGORIES = 15
_GUIDE = {
    "mode": "lines",
    "line": {"dash": "dot", "color": "#888", "width": 1},
    "hoverinfo": "skip",
    "showlegend": False,
}


def plain(value: Any, width: int = 60) -> str:
    text = format_value(value)
    return html.escape(text if len(text) <= width else text[: width - 1] + "…", quote=False)


def _short(number: Any) -> str:
    return format_value(float(f"{number:.3g}"))


def _chart(traces: Sequence[Trace], title: str, x: Any, y: Any, **layout: Any) -> Chart:
    """`x` and `y` are the axes' titles, or dicts of all their settings."""
    axes = {name: axis if isinstance(axis, dict) else _axis(axis) for name, axis in (("xaxis", x), ("yaxis", y))}
    named = [trace for trace in traces if "name" in trace]
    heading = "<br>".join(plain(line) for line in textwrap.wrap(title, 44, max_lines=2, placeholder="…"))
    return {
        "data": list(traces),
        "layout": {"title": {"text": heading}, "showlegend": len(named) > 1, **axes, **layout},
    }


def _axis(title: Any, **settings: Any) -> dict[str, Any]:
    return {"title": {"text": plain(title, 44)}, **settings}


def _ticks(names: Sequence[Any], **settings: Any) -> dict[str, Any]:
    """An axis of positions, since plotly would take names such as "007" for numbers."""
    return {"tickvals": list(range(len(names))), "ticktext": [plain(name, _TICK_WIDTH) for name in names], **settings}


def bars(title: str, names: Sequence[Any], series: Mapping[Any, Any], axis: str, margins: Any = None) -> Chart:
    """A bar for each name and series, the first on top."""
    traces = []
    for label, values in series.items():
        hover = [f"{plain(name)}: {_short(value)}" for name, value in zip(names, values, strict=True)]
        trace = {"type": "bar", "orientation": "h", "x": values, "y": list(range(len(names))), "name": plain(label)}
        errors = {} if margins is None else {"error_x": {"array": margins, "thickness": 1, "width": 0}}
        traces.append(trace | errors | {"hovertext": hover, "hoverinfo": "text+name" if len(series) > 1 else "text"})
    height = 130 + len(names) * max(22, 9 * len(series))
    return _chart(
        traces, title, axis, _ticks(names, autorange="reversed", showgrid=False, zeroline=False), height=height
    )


def roc(curves: Mapping[Any, Counts]) -> Chart:
    traces = [
        _curve(name, counts, counts.false_positives / counts.negatives, counts.true_positives / counts.positives)
        for name, counts in curves.items()
    ]
    diagonal = {"x": [0, 1], "y": [0, 1], **_GUIDE}
    return _chart([*traces, diagonal], "ROC curve", _shares("false alarms, of the others"), _shares("share found"))


def precision_recall(curves: Mapping[Any, Counts]) -> Chart:
    traces = []
    for name, counts in curves.items():
        picked = counts.true_positives + counts.false_positives
        precision = counts.true_positives / np.where(picked, picked, np.nan)
        traces.append(_curve(name, counts, counts.true_positives / counts.positives, precision))
    return _chart(traces, "Precision and recall", _shares("share found"), _shares("right when predicted"))


def _curve(name: Any, counts: Counts, x: np.ndarray, y: np.ndarray) -> Trace:
    hover = "%{x:.1%}, %{y:.1%}<br>at a threshold of %{customdata:.3f}<extra></extra>"
    numbers = {"x": x.round(4), "y": y.round(4), "customdata": counts.thresholds.round(3)}
    return {"mode": "lines", "name": plain(name, _TICK_WIDTH), "hovertemplate": hover, **numbers}


def _shares(title: str) -> dict[str, Any]:
    return _axis(title, range=[-0.02, 1.02], tickformat=".0%")


def calibration(bins: pd.DataFrame) -> Chart:
    margins = 1.96 * np.sqrt(bins["observed"] * (1 - bins["observed"]) / bins["rows"])
    trace = {
        "x": bins["stated"],
        "y": bins["observed"],
        "customdata": bins["rows"],
        "error_y": {"array": margins, "thickness": 1, "width": 0},
        "hovertemplate": "stated %{x:.1%}, observed %{y:.1%}<br>%{customdata} rows<extra></extra>",
    }
    diagonal = {"x": [0, 1], "y": [0, 1], **_GUIDE}
    return _chart([trace, diagonal], "Calibration", _shares("stated probability"), _shares("how often it happens"))


def residual_bands(bands: pd.DataFrame) -> Chart:
    median = {"x": bands["mean"], "y": bands["median"], "hovertemplate": "%{x:,.4~r}: %{y:,.4~r}<extra></extra>"}
    traces = [*_band(bands["mean"], bands["low"], bands["high"]), median | {"line": {"color": "#1f77b4"}}]
    return _chart(traces, "Residuals: their median, and the middle 80%", "prediction", "truth less prediction")


def residual_histogram(counts: pd.Series) -> Chart:
    trace = {"type": "bar", "x": counts.index, "y": counts, "hoverinfo": "x+y"}
    return _chart([trace], "How far it misses, the farthest at the ends", "truth less prediction", "rows")


def _band(x: Any, low: Any, high: Any) -> list[Trace]:
    edge = {"x": x, "mode": "lines", "line": {"width": 0}, "hoverinfo": "skip", "showlegend": False}
    return [edge | {"y": low}, edge | {"y": high, "fill": "tonexty", "fillcolor": "rgba(31,119,180,0.15)"}]


def effect(curve: "Effect", outputs: Mapping[int, Any], scale: str) -> Chart:
    """`outputs` names those to draw, by position."""
    points = curve.points(0)
    title = f"The effect of {curve.name}"
    if curve.kinds[0] == "category":
        common = [place for place in np.argsort(-curve.support, kind="stable") if curve.support[place]]
        shown = sorted(common[:_MAX_CATEGORIES], key=lambda place: -curve.values[place, next(iter(outputs))])
        series = {name: curve.values[shown, output] for output, name in outputs.items()}
        margins = 2 * curve.stderr[shown, next(iter(outputs))] if len(outputs) == 1 else None
        return bars(title, [points[place] for place in shown], series, scale, margins)
    shown = [place for place, point in enumerate(points) if point is not None]
    x = [_coordinate(points[place]) for place in shown]
    traces = []
    for output, name in outputs.items():
        values, margins = curve.values[shown, output], 2 * curve.stderr[shown, output]
        traces += _band(x, values - margins, values + margins) if len(outputs) == 1 else []
        hover = [f"{plain(points[place])}: {_short(value)}" for place, value in zip(shown, values, strict=True)]
        line = {"line": {"color": "#1f77b4"}} if len(outputs) == 1 else {}
        traces.append({"x": x, "y": values, "name": plain(name), "hovertext": hover, "hoverinfo": "text", **line})
    return _chart(traces, title, curve.name, scale)


def _coordinate(value: Any) -> Any:
    """A duration counts in days."""
    return value.total_seconds() / 86_400 if hasattr(value, "total_seconds") else value


def dependence(column: Column, values: np.ndarray, partner: Column | None, ids: Sequence[str], scale: str) -> Chart:
    """A dot for each row: its value of the column, and what that adds. `partner` gives the colours."""
    jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(values))
    if column.kind == "category":
        common = np.argsort(-column.counts, kind="stable")[:_MAX_CATEGORIES].tolist()
        places = np.array([common.index(code) if code in common else np.nan for code in column.codes.tolist()])
        x = (places + jitter).round(3)
        axis = _ticks([level_text(column, code) for code in common], zeroline=False, autorange="reversed")
    else:
        levels = column.levels.astype("timedelta64[us]" if column.levels.dtype.kind == "m" else object)
        levels = column.levels.astype(str) if column.levels.dtype.kind == "M" else levels
        x, axis = np.array([*map(_coordinate, levels.tolist()), None])[column.codes], _axis(column.name)
    hover = np.array(
        [
            f"{plain(ids[row])}<br>{_cell(column, row)}<br>{_cell(partner, row)}adds {_short(values[row])}"
            for row in range(len(values))
        ]
    )
    sides = "yx" if column.kind == "category" else "xy"  # The names of categories need room.
    traces = []
    for name, rows in _colour_groups(partner, len(values)).items():
        numbers = dict(zip(sides, (x[rows], values[rows]), strict=True)) | {"hovertext": hover[rows]}
        traces.append(
            {"mode": "markers", "marker": {"size": 6, "opacity": 0.6}, "name": name, "hoverinfo": "text", **numbers}
        )
    title = "Each row" if partner is None else f"Each row, by {partner.name}"
    return _chart(traces, title, **dict(zip(sides, (axis, scale), strict=True)))


def _cell(column: Column | None, row: int) -> str:
    return "" if column is None else f"{plain(column.name)} = {plain(level_text(column, column.codes[row]))} "


def _colour_groups(partner: Column | None, count: int) -> dict[str, np.ndarray]:
    if partner is None:
        return {"": np.ones(count, bool)}
    codes = partner.codes
    if partner.kind == "category" or len(partner.levels) <= 3:
        common = np.argsort(-partner.counts, kind="stable")[:4]
        groups = {plain(level_text(partner, code), _TICK_WIDTH): codes == code for code in common}
        groups["all others"] = ~np.isin(codes, common)
    else:
        gap = len(partner.levels)
        middle = min(int(np.median(codes[codes < gap])), gap - 2)
        cut = plain(level_text(partner, middle))
        groups = {
            f"up to {cut}": codes <= middle,
            f"above {cut}": (codes > middle) & (codes < gap),
            "missing": codes == gap,
        }
    return {name: rows for name, rows in groups.items() if rows.any()}


def waterfall(steps: Mapping[str, float], base: float, scale: str) -> Chart:
    """From the base value at the bottom, each step leads on to the prediction at the top."""
    names = list(steps)[::-1]
    values = [float(f"{steps[name]:.4g}") for name in names]
    trace = {
        "type": "waterfall",
        "orientation": "h",
        "base": float(base),
        "x": values,
        "y": list(range(len(names))),
        "hovertext": [
            f"{plain(name, 80)}: {'+' * (value > 0)}{_short(value)}" for name, value in zip(names, values, strict=True)
        ],
        "hoverinfo": "text",
    }
    title = f"From {_short(base)} on average to {_short(base + sum(steps.values()))}"
    ticks = _ticks(names, showgrid=False, zeroline=False) | {"ticktext": [plain(name, 30) for name in names]}
    return _chart([trace], title, scale, ticks, height=130 + 24 * len(names))


def heat(title: str, values: np.ndarray) -> Chart:
    """Over the area of a photo. A value of 1 is the mean."""
    trace = {"type": "heatmap", "z": values.round(2), "zmin": 0, "colorscale": "YlOrRd", "reversescale": True}
    hover = {"hovertemplate": "%{z} times the mean<extra></extra>", "colorbar": {"thickness": 10}}
    return _chart(
        [trace | hover], title, {"visible": False}, {"visible": False, "autorange": "reversed", "scaleanchor": "x"}
    )
