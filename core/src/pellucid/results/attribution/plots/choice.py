"""Chooses the plot that suits an attribution's data and the user's arguments."""

from collections.abc import Callable, Sequence
from typing import Any

from matplotlib.figure import Figure

from pellucid import options
from pellucid.results import Attribution, ImageAttribution, InputsAttribution, SequenceAttribution, TextAttribution
from pellucid.results.attribution.plots import dependence, overview, rows as of_rows, sequences
from pellucid.toolkit.choices import chosen_rows, output_positions

_DRAWN_ROWS = 4
_OWN_PLOTS: dict[type, tuple[str, Callable[..., Figure]]] = {
    TextAttribution: ("text", of_rows.plot_text),
    ImageAttribution: ("image", of_rows.plot_overlay),
    SequenceAttribution: ("map", sequences.plot_maps),
    InputsAttribution: ("inputs", of_rows.plot_inputs),
}


def plot(
    result: Attribution,
    rows: int | Sequence[int] | str | None,
    kind: str | None,
    top: int,
    output: Any,
    feature: Any,
    color: Any,
    by: Any,
    ax: Any,
) -> Figure:
    """See `Attribution.plot`."""
    if isinstance(rows, str):  # As in plot("beeswarm").
        kind = rows
        rows = None
    overviews = ["beeswarm", "importance", "interactions", "dependence"] if result.feature_names else []
    if isinstance(result, SequenceAttribution):
        result = result.with_steps_first()
        overviews = ["importance", "lags"]
    own_plots = dict(plot for data, plot in _OWN_PLOTS.items() if isinstance(result, data))
    row_plots = {"bars": of_rows.plot_bars, "waterfall": of_rows.plot_waterfall, **own_plots}
    (options.one_of(*row_plots, *overviews) | options.none).verify("kind", kind)
    options.whole(1).verify("top", top)
    is_many = rows is None and len(result) > _DRAWN_ROWS
    kind = kind or _default_overview(result, is_many, output, feature, by) or next(iter(own_plots), None)
    column = -1 if output is None else output_positions([output], result.output_names)[0]
    match kind:
        case "importance":
            return overview.plot_importance(result.importance(by, output=output), top, by is None, ax)
        case "lags" if isinstance(result, SequenceAttribution):
            return sequences.plot_lags(result, column, ax)
        case "beeswarm":
            return overview.plot_beeswarm(result, column, top, ax)
        case "interactions":
            return overview.plot_interactions(result, column, top, ax)
        case "dependence":
            return dependence.plot_dependence(result, column, feature, color, ax)
    chosen = chosen_rows(_DRAWN_ROWS if rows is None else rows, len(result))
    columns = result.main_outputs[chosen].tolist() if output is None else [column] * len(chosen)
    plot_rows = row_plots[kind or ("waterfall" if result.targets is None else "bars")]
    return plot_rows(result, list(zip(chosen, columns, strict=True)), top, ax)


def _default_overview(result: Attribution, is_many: bool, output: Any, feature: Any, by: Any) -> str | None:
    """The plot of all rows at once that the arguments call for, if any."""
    if isinstance(result, SequenceAttribution):
        return "importance" if is_many else None
    if not result.feature_names:
        return None
    if feature is not None:
        return "dependence"
    if by is not None or (is_many and result.has_many_classes and output is None):
        return "importance"
    return "beeswarm" if is_many else None
