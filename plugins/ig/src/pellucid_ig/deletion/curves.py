"""Deletion and insertion curves (Petsiuk, Das and Saenko, 2018) for any attribution."""

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

import pellucid
from pellucid import Adapter, Attribution, DataError, Explainer, NetworkAdapter, OptionError, options
from pellucid.adapters import Targets
from pellucid.data import Passage, Picture, Swap, Table, as_array, batches, frames, maps
from pellucid.toolkit import format_list, output_positions
from pellucid_ig.results.faithfulness import Faithfulness

# From a row and (copies, features) flags of what to take from its baseline, to a batch for the model.
Hide = Callable[[int, np.ndarray], Any]


def faithfulness(
    result: Attribution,
    model: Any,
    X: Any = None,
    *,
    baseline: Any = None,
    output: Any = None,
    steps: int = 20,
    repeats: int = 5,
    seed: int = 0,
) -> Faithfulness:
    """Delete features from the highest attribution down, and insert them into the baseline, beside random orders.

    Args:
        result: Attributions to the inputs: columns, pixels with all their channels, or words.
        model: The model or adapter that was explained.
        X: The explained rows, where the model needs their own container. By default those in the result.
        baseline: What a deleted feature becomes: a number, one row, or one for each row. By default the
            baseline of the result's own path, or else 0. A word is left out.
        output: Which output, if the result has several.
        steps: The points of a curve.
        repeats: The random orders to average.
        seed: Of those orders.
    """
    options.whole(1).verify("steps", steps)
    options.whole(1).verify("repeats", repeats)
    if (
        not isinstance(result, Attribution)
        or result.shapes
        or (result.data is None and (X is None or result.feature_names is None))
    ):
        raise OptionError("faithfulness takes an Attribution to the columns, pixels or words of one input.")
    if output is None and len(result.output_names) > 1:
        raise OptionError(f"The result has the outputs {result.output_names}. Choose one with output=...")
    column = 0 if output is None else output_positions([output], result.output_names)[0]
    adapter = pellucid.adapt(model)
    if baseline is None:
        baseline = _path_baseline(result, X)
    if adapter.feature_names is None and result.feature_names is not None:  # It took the columns in this order then.
        adapter = attrs.evolve(adapter, feature_names=result.info.details.get("columns", result.feature_names))
    if result.info.options.get("space") and result.info.method == "integrated-gradients":
        adapter = NetworkAdapter.of(adapter.with_gradients()).in_space(result.space)
    X = None if X is None else adapter.read(X)
    explainer = Explainer(adapter, seed=seed)
    with explainer.running() as run:
        run.method = f"faithfulness of {result.info.method}"
        adapter = run.adapter
        scores, hide = _features(result, adapter, result.data if X is None else X, baseline, column)
        shares = np.linspace(0, 1, min(steps, max(1, *map(len, scores))) + 1)
        curves = []
        for row in run.steps(range(len(result))):
            # The attributions' last digits differ between devices, so the random orders go by the input.
            random = explainer.row_random(scores[row] if result.data is None else result.data[row])
            orders = [
                np.argsort(-scores[row], kind="stable"),
                *(_random_order(result, row, len(scores[row]), random) for _ in range(repeats)),
            ]
            counts = np.round(shares * len(scores[row]))[:, None]
            outputs = []
            for order in orders:
                deleted = np.argsort(order) < counts
                outputs.append(_explained(result, adapter, hide(row, np.concatenate([deleted, ~deleted])), row, column))
            curves.append(np.reshape([outputs[0], np.mean(outputs[1:], axis=0)], (4, -1)))
        return Faithfulness(
            info=run.info(steps=steps, repeats=repeats),
            ids=result.ids,
            shares=shares,
            space=adapter.output_space if result.targets is None else Targets.space_of(adapter),
            **dict(zip(Faithfulness.by_row, np.stack(curves, axis=1), strict=True)),
        )


def _random_order(result: Attribution, row: int, count: int, random: np.random.Generator) -> np.ndarray:
    """As coarse as the result. Hiding single pixels at random is noise, which hurts a network more than any patch."""
    if result.segments is not None:
        return np.argsort(random.random(result.segments[row].max() + 1)[result.segments[row]].ravel(), kind="stable")
    if result.layout is not None and "cells" in result.info:
        return np.argsort(maps.enlarged(random.random(result.info["cells"][:1].shape), result.layout).ravel())
    return random.permutation(count)


def _path_baseline(result: Attribution, X: Any) -> Any:
    """Where integrated gradients started, with a table's columns in the order in which `_columns` reads them."""
    start = result.info.details.get("baseline", 0)
    names = result.feature_names
    if names is None or np.ndim(start) == 0:
        return start
    if len(start) == 1:
        return dict(zip(names, start[0].tolist(), strict=True))
    order = frames.column_names(X) if frames.is_frame(X) else result.info.details["columns"]
    return start[:, [names.index(name) for name in order if name in names]]


def _explained(result: Attribution, adapter: Adapter, batch: Any, row: int, column: int) -> np.ndarray:
    if result.targets is None:
        return adapter.outputs(batch)[:, column]
    outputs = adapter.predict(batch)
    return Targets.of(adapter, outputs, result.targets[row : row + 1]).pick(outputs)


def _features(
    result: Attribution, adapter: Adapter, X: Any, baseline: Any, column: int
) -> tuple[list[np.ndarray], Hide]:
    """Each row's attribution for each thing that can be deleted, and how to delete them."""
    values = result.values[..., column]
    if batches.length(X) != len(result):
        raise DataError(f"The result has {len(result)} rows, and X has {batches.length(X)}. Pass the explained rows.")
    if result.spans is not None:
        spans = result.spans
        strings = list(X)

        def without_words(row: int, hidden: np.ndarray) -> list[str]:
            return Passage(strings[row], spans[row]).showing(~hidden)

        return [row_values[: len(words)] for row_values, words in zip(values, spans, strict=True)], without_words
    if result.feature_names is not None:
        return _columns(result, adapter, X, baseline, values)

    x = as_array(X)
    layout = result.layout
    if np.shape(baseline) not in ((), x.shape[1:], (1, *x.shape[1:]), x.shape):
        raise DataError(f"The baseline has shape {np.shape(baseline)}: pass a number, one row, or one for each row.")
    starts = np.broadcast_to(as_array(baseline), x.shape)
    scores = values if layout is None else result.pixel_values(column)

    def without_cells(row: int, hidden: np.ndarray) -> np.ndarray:
        if layout is None:
            mixed = np.where(hidden.reshape(-1, *x.shape[1:]), starts[row], x[row])
        else:
            mixed = Picture(x[row], layout, starts[row : row + 1]).showing(~hidden)
        return mixed.astype(x.dtype) if x.dtype.kind == "f" else mixed

    return list(scores.reshape(len(x), -1)), without_cells


def _columns(
    result: Attribution, adapter: Adapter, X: Any, baseline: Any, values: np.ndarray
) -> tuple[list[np.ndarray], Hide]:
    names = list(result.feature_names or ())
    if X is result.data and adapter.feature_names is not None:  # The result's columns are in the user's order.
        positions = [names.index(name) if name in names else i for i, name in enumerate(adapter.feature_names)]
        X = as_array(X)[:, positions]
    table = Table.of(X, adapter)
    if np.ndim(baseline) < 2:
        if not frames.is_named_row(baseline):
            baseline = dict(zip(names, np.broadcast_to(np.array(baseline, object), len(names)), strict=True))
        if missing := [name for name in table.names if name in names and name not in baseline]:
            raise DataError(f"The baseline lacks the column {format_list(missing)}. Give a value for each.")
        baseline = [[baseline[name if name in names else names[i]] for i, name in enumerate(table.names)]]
    starts = Table.of(baseline, adapter if batches.is_frame(baseline) else Adapter(None))
    if starts.rows not in (1, table.rows) or len(table.names) != len(names):
        raise DataError(f"Pass the result's {len(names)} columns, and one baseline row or one for each row.")
    both = table.stacked(starts)
    order = [names.index(name) if name in names else i for i, name in enumerate(table.names)]

    def without_columns(row: int, hidden: np.ndarray) -> Any:
        donors = np.where(hidden, table.rows + row % starts.rows, row)
        swaps = [Swap(column, slice(None), donors[None, :, column]) for column in range(len(names))]
        return both.mix(np.array([row]), len(hidden), swaps)

    return list(values[:, order]), without_columns
