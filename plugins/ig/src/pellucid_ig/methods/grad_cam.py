"""Grad-CAM (Selvaraju et al., 2017) and HiResCAM (Draelos and Carin, 2020)."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import attrs
import numpy as np

from pellucid import DataError, Explainer, ImageAttribution, ModelError, NetworkAdapter, Run, explains_rows, options
from pellucid.adapters import LayerModel, Targets, spatial_layers, variables_of
from pellucid.data import ImageLayout, Inputs, batches, maps, segments
from pellucid_ig.deletion import map_check

_LEAST_GAIN = 0.001  # Of probability. Less is noise, as for a class that is not in the image at all.


def _or_plain(kind: str | None) -> str:
    """A saved explainer may hold None."""
    return "grad-cam" if kind is None else kind


class _Maps(NamedTuple):
    outputs: np.ndarray
    cells: np.ndarray  # (rows, height, width), in the layer's size.


@attrs.frozen(eq=False, kw_only=True)
class GradCam(Explainer):
    """A heat map of where in an image a late layer found what speaks for the class.

    It does not add up to the prediction. Its evidence is `info["deletion_gain"]`: how much faster the class's
    probability falls when the hottest places are hidden first, than in a random order. `converged` says whether
    that beats chance.

    Args:
        layer: The module or Keras layer, or its name. By default the last one that lies over the image and has a
            gradient there. `info["layer"]` records it.
        kind: "grad-cam" weights each channel by its mean gradient. "hires-cam" weights each place by its own, which
            keeps to the places that the model used.
        relu: Keep only what speaks for the class.
        check: Run the deletion test, which takes 12 more passes of the model for each image.
        channels: "first" or "last", where an image's shape leaves that open.

    Example:
        ```python
        import torch
        from torch import nn

        import pellucid
        from pellucid_ig import GradCam

        module = nn.Sequential(nn.Conv2d(3, 8, 3, 2), nn.ReLU(), nn.Flatten(), nn.Linear(1800, 2))  # Your network.
        model = pellucid.adapt(module, returns="logits")
        print(GradCam(model).explain(torch.rand(1, 3, 32, 32)))
        ```
    """

    layer: Any = None
    kind: str = attrs.field(default="grad-cam", converter=_or_plain, validator=options.one_of("grad-cam", "hires-cam"))
    relu: bool = attrs.field(default=True, validator=options.flag)
    check: bool = attrs.field(default=True, validator=options.flag)
    channels: str | None = attrs.field(default=None, validator=options.channel_axis)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.layer is not None:  # Kept by name, which a file and a worker's copy of the model can both find.
            object.__setattr__(self, "layer", LayerModel.behind(self.adapter).layer_name(self.layer))

    @explains_rows
    def explain(self, X: Any, target: Any = None, *, extra: Any = None) -> ImageAttribution:
        """A map of each image's size, for its `target`. `info["cells"]` holds the maps in the layer's own size.

        Args:
            X: A batch of images, or photos.
            target: A class, or one for each image; by default the predicted one. For a model that returns values, an
                output's name or position.
            extra: A tuple or dict of the model's further arguments.
        """
        with self.running() as run:
            adapter = NetworkAdapter.of(run.adapter)
            inputs = adapter.inputs(X, extra)
            if variables_of(adapter, inputs.arrays[0]):
                raise DataError("grad-cam takes images, and these are sequences. Use integrated-gradients or shap.")
            images, layout = segments.read_images(inputs.arrays[0], self.channels)
            # The gradient of a probability vanishes where the model is sure, and that of its logit does not.
            source = adapter.logit_form() if adapter.returns == "probabilities" else adapter
            layer = self.layer or _last_spatial_layer(source, inputs[:1], layout)
            by_batch = list(self._maps(run, source, inputs, layer, layout, target))
            outputs = np.concatenate([batch.outputs for batch in by_batch])
            cells = np.concatenate([batch.cells for batch in by_batch])
            targets = Targets.of(source, outputs, target)
            details: dict[str, Any] = {"layer": layer, "kind": self.kind, "cells": cells}
            summary = f"a {self.kind} heat map at {layer!r}, which does not add up"
            beats_chance = None
            if self.check:
                gains = map_check.deletion_gains(run, inputs, layout, cells, targets, self.seed)
                details["deletion_gain"] = gains
                beats_chance = gains > (_LEAST_GAIN if "probabilities" in adapter.capabilities else 0)
                if self.kind == "grad-cam" and beats_chance.mean() < 0.5:
                    summary += " (kind='hires-cam' may suit this network better)"
            return ImageAttribution(
                info=run.info(**details, summary=summary),
                values=maps.enlarged(cells, layout)[..., None],
                base_values=np.full((len(cells), 1), np.nan),
                predictions=targets.pick(outputs)[:, None],
                data=np.array(images),
                layout=layout,
                converged=beats_chance,
                adds_up=False,
                **targets.fields(),
            )

    def _maps(
        self, run: Run, adapter: NetworkAdapter, inputs: Inputs, layer: str, layout: ImageLayout, target: Any
    ) -> Iterator[_Maps]:
        if np.ndim(target) and len(target) > 1:
            options.Check(lambda value: len(value) == len(inputs), "one class, or one for each image").verify(
                "target", target
            )
            target = batches.as_array(target)

        def of_part(part: slice) -> _Maps:
            wanted = target[part] if np.size(target) > 1 else target
            found = adapter.layer_gradients(inputs[part], layer, lambda y: Targets.of(adapter, y, wanted).cotangent())
            activations, gradients = maps.as_maps(found.activations, layout), maps.as_maps(found.gradients, layout)
            if activations is None or gradients is None:
                raise ModelError(
                    f"The layer {layer!r} is not spatial: its output has the shape {found.activations.shape[1:]}. "
                    "Choose one that lies over the image, or leave layer out."
                )
            weights = gradients if self.kind == "hires-cam" else gradients.mean(axis=(2, 3), keepdims=True)
            cells = (weights * activations).sum(axis=1, dtype=float)
            bar.update(len(cells))
            return _Maps(found.outputs, cells.clip(min=0) if self.relu else cells)

        with run.progress(len(inputs)) as bar:
            yield from batches.Batcher(adapter.rows_per_call(inputs.row_size)).each(len(inputs), of_part)


def _last_spatial_layer(adapter: NetworkAdapter, image: Inputs, layout: ImageLayout) -> str:
    if layers := spatial_layers(adapter, image, layout):
        return layers[-1].name
    raise ModelError(
        "grad-cam found no spatial layer in this network: none whose output lies over the image and reaches the "
        "prediction. Use integrated-gradients or shap."
    )
