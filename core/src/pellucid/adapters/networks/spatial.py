"""The layers of a network that lie over its image."""

import numpy as np

from pellucid.adapters.networks.adapter import NetworkAdapter
from pellucid.adapters.protocols.layers import LayerCall, LayerModel
from pellucid.data import ImageLayout, Inputs, maps

_MAX_TRIED_LAYERS = 6


def spatial_layers(adapter: NetworkAdapter, image: Inputs, layout: ImageLayout) -> list[LayerCall]:
    """The layers whose output lies over one image, in their order, up to the last that has a gradient there.

    A transformer may read only its class token at the end, so that the last layers' patches have no gradient. Among
    layers of tokens, the norms stand for the blocks, whose inner layers hold only a part of what is known.
    """
    calls = LayerModel.behind(adapter).layer_calls(image)
    names = [call.name for call in calls]
    layers = LayerModel.behind(adapter).layers()
    spatial = [
        call
        for call in calls
        if names.count(call.name) == 1
        and call.shape[:1] == (1,)
        and maps.as_maps(np.broadcast_to(0, call.shape), layout) is not None
    ]
    norms = [call for call in spatial if len(call.shape) == 3 and "Norm" in type(layers[call.name]).__name__]
    if spatial and len(spatial[-1].shape) == 3:
        spatial = norms or spatial
    for end in range(len(spatial), 0, -1)[:_MAX_TRIED_LAYERS]:
        found = adapter.layer_gradients(image, spatial[end - 1].name, _all_outputs)
        if np.any(maps.as_maps(found.gradients, layout)):
            return spatial[:end]
    return []


def _all_outputs(outputs: np.ndarray) -> np.ndarray:
    """A weight for each, since one class's score may be a constant. Equal weights could cancel."""
    return np.linspace(1, 2, outputs.shape[1])[None]
