"""Inputs without a gradient of their own, such as tokens and categories, are followed through the layers after them."""

from typing import Any

import numpy as np

from pellucid import DataError, NetworkAdapter
from pellucid.adapters import LayerModel
from pellucid.data import Inputs, as_array

_PROBE_ROWS = 7  # So many that an axis of rows is seldom mistaken for another.
_MAX_PROBED_CELLS = 2048


def names(adapter: NetworkAdapter) -> list[str]:
    """Those of the layers that look up vectors."""
    layers = LayerModel.behind(adapter)
    return [layers.layer_name(layer) for layer in layers.embeddings()]


def followed_layers(adapter: NetworkAdapter, inputs: Inputs, chosen: Any) -> str | tuple[str, ...] | None:
    """The layer to attribute to, or None for the inputs. A tuple stands for the inputs and these embeddings."""
    explained = inputs.arrays[: inputs.explained]
    layers = LayerModel.behind(adapter)
    embeddings = names(adapter)
    if chosen is not None:
        runs_twice = chosen in embeddings and [call.name for call in layers.layer_calls(inputs[:1])].count(chosen) > 1
        return (chosen,) if runs_twice else chosen
    has_tokens = any(map(adapter.are_tokens, explained))
    if embeddings and (has_tokens or any(array.ndim == 2 for array in explained)):  # Floats may hold codes.
        calls = layers.layer_calls(inputs[np.zeros(_PROBE_ROWS, int)])
        not_by_row = {call.name for call in calls if call.shape[:1] != (_PROBE_ROWS,)}
        followed = tuple(dict.fromkeys(call.name for call in calls if call.name in set(embeddings) - not_by_row))
        if followed:
            return followed
    if has_tokens:
        raise DataError("Tokens have no gradient. Attribute to the layer that embeds them, with layer=.")
    if len(explained) == 1 and adapter.takes_integers:
        calls = layers.layer_calls(inputs[:1])
        return next((call.name for call in calls if call.shape[1:] == explained[0].shape[1:]), None)
    return None


def by_input(adapter: NetworkAdapter, inputs: Inputs, layers: tuple[str, ...], values: np.ndarray) -> np.ndarray | None:
    """The values of the inputs and the embeddings as (rows, cells of the inputs). None if embeddings mix cells."""
    explained = inputs.arrays[: inputs.explained]
    sizes = [array[0].size for array in explained]
    starts = np.cumsum([0, *sizes])
    credit = np.zeros((len(values), starts[-1]))
    done = 0
    for array, start, size in zip(explained, starts, sizes, strict=False):
        if not adapter.are_tokens(array):
            credit[:, start : start + size] = values[:, done : done + size]
            done += size
    probed = _possible_codes(adapter, inputs)
    if len(probed) > _MAX_PROBED_CELLS or any(array.dtype.kind in "OUS" for array in explained):
        return None
    moves = _moved_cells(adapter, inputs, layers, probed)[:, done:]
    if (moves.sum(axis=0) > 1).any() or values[:, done:][:, ~moves.any(axis=0)].any():
        return None
    credit[:, [starts[position] + cell for position, cell in probed]] += values[:, done:] @ moves.T
    return credit


def code_cells(adapter: NetworkAdapter, inputs: Inputs) -> list[np.ndarray]:
    """For each input, which cells of a row an embedding looks up."""
    explained = inputs.arrays[: inputs.explained]
    are_codes = [np.full(array.shape[1:], adapter.are_tokens(array)) for array in explained]
    probed = _possible_codes(adapter, inputs)
    is_mixed = LayerModel.behind(adapter).embeddings() and not all(map(adapter.are_tokens, explained))
    if not is_mixed or len(probed) > _MAX_PROBED_CELLS or any(array.dtype.kind in "OUS" for array in explained):
        return are_codes
    if isinstance(layers := followed_layers(adapter, inputs, None), tuple):
        floats = sum(array[0].size for array in explained if not adapter.are_tokens(array))
        moves = _moved_cells(adapter, inputs, layers, probed)[:, floats:]
        for (position, cell), moved in zip(probed, moves, strict=True):
            are_codes[position].flat[cell] = moved.any()
    return are_codes


def _possible_codes(adapter: NetworkAdapter, inputs: Inputs) -> list[tuple[int, int]]:
    """The input and the cell of each token, and of each column of a table."""
    return [
        (position, cell)
        for position, array in enumerate(inputs.arrays[: inputs.explained])
        if adapter.are_tokens(array) or array.ndim <= 2
        for cell in range(array[0].size)
    ]


def _moved_cells(
    adapter: NetworkAdapter, inputs: Inputs, layers: tuple[str, ...], probed: list[tuple[int, int]]
) -> np.ndarray:
    """(probed cells, cells of the site): what moves when one cell of the first row gets another code."""
    copies = inputs[np.zeros(len(probed) + 1, int)]
    for copy, (position, cell) in enumerate(probed, 1):
        cells = copies.arrays[position].reshape(len(copies), -1)
        cells[copy, cell] = abs(cells[copy, cell]) < 1
    flowing = as_array(adapter.site(copies, layers).values)
    return flowing[1:] != flowing[0]
