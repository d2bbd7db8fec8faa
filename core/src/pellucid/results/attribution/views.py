"""An attribution to images, sequences, texts or several inputs, seen in the form of that data."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import attrs
import numpy as np

from pellucid.data.images import maps
from pellucid.data.images.layout import ImageLayout, value_range_of
from pellucid.data.texts.words import MARK
from pellucid.errors import OptionError, require, suggestion
from pellucid.toolkit.formatting import lag_names

if TYPE_CHECKING:
    from pellucid.results.attribution.result import Attribution

AnyAttribution = TypeVar("AnyAttribution", bound="Attribution")


def names(result: Attribution, row: int) -> list[Any]:
    if result.spans is not None and result.data is not None:
        return [result.data[row][start:end] for start, end in result.spans[row]]
    if result.feature_names is not None:
        return list(result.feature_names)
    if result.segments is not None:
        return [f"segment {number}" for number in range(result.segments[row].max() + 1)]
    if result.variables is not None:
        lags = lag_names(steps_first(result).values.shape[1])
        by_step = np.array([[f"{variable}[{lag}]" for variable in result.variables] for lag in lags])
        return (by_step.T if result.steps_last else by_step).ravel().tolist()
    shapes = result.shapes or {"": result.values.shape[1:-1]}
    return [name for part, shape in shapes.items() for name in _names_of_input(result, part, shape)]


def _names_of_input(result: Attribution, name: Any, shape: tuple[int, ...]) -> Sequence[Any]:
    columns = (result.input_columns or {}).get(name)
    return columns if columns and len(shape) == 1 else [f"{name}{list(index)}" for index in np.ndindex(shape)]


def steps_first(result: Attribution) -> Attribution:
    """The result for sequences with values of (rows, steps, variables, outputs)."""
    if not result.steps_last:
        return result
    data = None if result.data is None else result.data.swapaxes(1, 2)
    return attrs.evolve(result, values=result.values.swapaxes(1, 2), data=data, steps_last=False)


def by_variable(result: Attribution) -> Attribution:
    return _summed_over(steps_first(result), 1, result.variables)


def by_lag(result: Attribution) -> Attribution:
    result = steps_first(result)
    return _summed_over(result, 2, lag_names(result.values.shape[1]))


def _summed_over(result: Attribution, axis: int, feature_names: Any) -> Attribution:
    if result.variables is None:
        raise OptionError("Only the result for sequences of (rows, steps, variables) has sums by variable and by lag.")
    return attrs.evolve(result, values=result.values.sum(axis), feature_names=feature_names, variables=None, data=None)


def part(result: Attribution, name: Any) -> Attribution:
    shapes = result.shapes or {}
    if name not in shapes:
        raise OptionError(f"The result has no input {name!r}. {suggestion(name, shapes)}")
    sizes = [math.prod(shape) for shape in shapes.values()]
    pieces = None if result.data is None else np.split(result.data, np.cumsum(sizes)[:-1], axis=1)
    data = None if pieces is None else pieces[list(shapes).index(name)].reshape(len(result), *shapes[name])
    columns = (result.input_columns or {}).get(name)
    is_table = len(shapes[name]) == 1
    return attrs.evolve(
        result,
        values=result.parts[name],
        data=data,
        feature_names=tuple(_names_of_input(result, name, shapes[name])) if is_table else None,
        variables=None if is_table else columns,
        steps_last=columns is not None and len(columns) != shapes[name][-1],
        layout=None if data is None or columns else ImageLayout.if_images(data, None),
        shapes=None,
        input_columns=None,
    )


def pixel_values(result: Attribution, output: int) -> np.ndarray:
    layout = result.layout
    if layout is None:
        raise OptionError("Only the result for images has values for pixels.")
    values = result.values[..., output]
    if result.segments is not None:
        rows = zip(values, result.segments, strict=True)
        return np.array([row[segments] / np.bincount(segments.ravel())[segments] for row, segments in rows])
    if not result.adds_up:
        return values
    if result.info.details.get("layer") is None or values.shape[1:] == layout.shape:
        return layout.to_first(values).sum(axis=1)
    by_channel = maps.as_maps(values, layout)
    assert by_channel is not None  # Otherwise the result has no layout.
    cells = by_channel.sum(axis=1)
    return maps.enlarged(cells, layout) * cells[0].size / (layout.height * layout.width)


def with_gaps(result: AnyAttribution, reasons: Mapping[int, str], texts: Sequence[str]) -> AnyAttribution:
    assert result.spans is not None and result.targets is not None and result.converged is not None
    is_gap = np.isin(np.arange(len(result)), list(reasons))
    numbers = {name: getattr(result, name) for name in ("values", "stderr", "base_values", "predictions")}
    blanked: dict[str, Any] = {
        name: np.where(is_gap, np.nan, array.T).T for name, array in numbers.items() if array is not None
    }
    gaps = np.array([reasons.get(row, "") for row in range(len(result))], object)
    details = result.info.details | {"gaps": gaps}
    if "subjects" in details:
        details["subjects"] = np.where(is_gap, "", details["subjects"])
    return attrs.evolve(
        result,
        **blanked,
        info=attrs.evolve(result.info, details=details),
        data=np.array(texts, object),
        spans=tuple(spans[:0] if gap else spans for spans, gap in zip(result.spans, is_gap, strict=True)),
        targets=np.where(is_gap, np.array(None), result.targets),
        converged=result.converged & ~is_gap,
    )


def images_for_shap(result: Attribution) -> Any:
    """shap draws a value for each pixel and channel, over an image from 0 to 1 with its channels last."""
    assert result.layout is not None and result.data is not None
    low, high = value_range_of(result.data, result.layout)
    images = np.moveaxis(result.layout.to_first(result.data), 1, -1)
    by_channel = pixel_values(result, -1)[..., None] / images.shape[-1]
    return require("shap", "to_shap").Explanation(
        values=np.broadcast_to(by_channel, images.shape).copy(),
        base_values=result.base_values[:, 0],
        data=((images - low) / np.where(high > low, high - low, 1)).clip(0, 1),
    )


def texts_for_shap(result: Attribution) -> Any:
    """shap joins the pieces to the text, so each keeps what stands before the next word."""
    assert result.spans is not None and result.data is not None
    pieces = []
    for text, spans in zip(result.data, result.spans, strict=True):
        starts = [0, *spans[1:, 0], len(text)]
        pieces.append(np.array([text[starts[i] : starts[i + 1]].replace(MARK, " ") for i in range(len(spans))], object))
    values = [row[: len(words), 0] for row, words in zip(result.values, pieces, strict=True)]
    is_even = len(set(map(len, values))) == 1
    return require("shap", "to_shap").Explanation(
        values=np.array(values, None if is_even else object),
        base_values=result.base_values[:, 0],
        data=tuple(pieces),
        feature_names=[list(words) for words in pieces],
    )
