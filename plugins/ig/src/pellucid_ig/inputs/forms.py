"""Gives the flat values of each row the form of its data, as the fields of an `Attribution`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pellucid import NetworkAdapter
from pellucid.adapters import has_steps_last, variables_of
from pellucid.data import ImageLayout, Inputs, frames, maps
from pellucid_ig.inputs.baselines import Columns

Fields = dict[str, Any]


def of_table(values: np.ndarray, explained: Sequence[np.ndarray], columns: Columns) -> Fields:
    data = np.column_stack(explained)
    return {"values": values[:, columns.back, None], "data": data[:, columns.back], "feature_names": columns.names}


def of_inputs(adapter: NetworkAdapter, values: np.ndarray, X: Any, inputs: Inputs, channels: str | None) -> Fields:
    """For images, sequences, or several inputs."""
    explained = inputs.arrays[: inputs.explained]
    if len(explained) == 1:
        (x,) = explained
        variables = variables_of(adapter, x)
        layout = None if variables else ImageLayout.if_images(x, channels)
        form = {
            "variables": variables,
            "steps_last": bool(variables) and has_steps_last(adapter, x.shape),
            "layout": layout,
        }
        return {"values": values.reshape(*x.shape, 1), "data": np.array(x), **form}
    arrays = {inputs.names[number] or number: array for number, array in enumerate(explained)}
    given = X if isinstance(X, Mapping) else dict(enumerate(X))
    columns = {name: _columns_of(adapter, given.get(name), array) for name, array in arrays.items()}
    return {
        "values": values[..., None],
        "data": np.hstack([array.reshape(len(array), -1) for array in explained]),
        "shapes": {name: array.shape[1:] or (1,) for name, array in arrays.items()},
        "input_columns": {name: names for name, names in columns.items() if names} or None,
    }


def _columns_of(adapter: NetworkAdapter, given: Any, array: np.ndarray) -> tuple[Any, ...] | None:
    """`feature_names` name the one of several inputs that has so many columns."""
    if frames.is_frame(given):
        return tuple(frames.column_names(given))
    names = adapter.feature_names
    if names is None:
        return variables_of(adapter, array)
    return names if array.ndim in (2, 3) and len(names) in array.shape[1:] else None


def of_layer(
    adapter: NetworkAdapter,
    values: np.ndarray,
    shapes: Sequence[tuple[int, ...]],
    explained: Sequence[np.ndarray],
    channels: str | None,
) -> Fields:
    """A layer that lies over an image keeps that image, to be drawn on it."""
    if len(shapes) > 1:
        return {"values": values[..., None], "shapes": dict(enumerate(shapes))}
    values = values.reshape(len(values), *shapes[0])
    layout = None if variables_of(adapter, explained[0]) else ImageLayout.if_images(explained[0], channels)
    if layout is None or (values.shape[1:] != layout.shape and maps.as_maps(values, layout) is None):
        return {"values": values[..., None]}
    return {"values": values[..., None], "data": np.array(explained[0]), "layout": layout}
