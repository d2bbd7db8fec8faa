"""How well phrases describe images, by an image-text model."""

import os
from typing import Any, Self

import attrs
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pellucid import OptionError
from pellucid.data import batches
from pellucid.toolkit import describe_error, require
from pellucid_dive.generator.perceptual import rgb
from pellucid_dive.images.pixels import Pixels

SIGLIP = "google/siglip-base-patch16-224"
_IMAGES_AT_ONCE = 16


@attrs.frozen(eq=False)
class Phrases:
    """A function from images, as the classifier takes them, to the log-odds that each phrase describes each image."""

    network: Any
    texts: Tensor  # (phrases, features), of unit length
    pixels: Pixels

    @classmethod
    @torch.no_grad()
    def of(cls, phrases: list[str], name: str | os.PathLike[str], pixels: Pixels) -> Self:
        transformers = require("transformers", f"The phrase {phrases[0]!r}")
        try:
            network = transformers.AutoModel.from_pretrained(name)
            tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(name)  # The other needs sentencepiece.
        except Exception as error:
            raise OptionError(
                f"The phrase {phrases[0]!r} needs the image-text model {os.fspath(name)!r}, which cannot be loaded. "
                f"Check phrase_model and the connection, or do without phrases. {describe_error(error)}"
            ) from error
        if network.config.model_type != "siglip":
            raise OptionError(f"phrase_model must be a SigLIP model, such as {SIGLIP!r}, not {os.fspath(name)!r}.")
        network = network.float().eval().to(pixels.low.device)
        # SigLIP was trained on texts padded to one length, and reads the last position.
        length = network.config.text_config.max_position_embeddings
        tokens = tokenizer(phrases, padding="max_length", max_length=length, truncation=True, return_tensors="pt")
        texts = network.text_model(tokens["input_ids"].to(pixels.low.device)).pooler_output
        del network.text_model  # It is half of the memory, and has done its work.
        return cls(network, functional.normalize(texts), pixels)

    @torch.no_grad()
    def __call__(self, images: np.ndarray) -> np.ndarray:
        side = self.network.config.vision_config.image_size
        features = []
        for part in batches.slices(len(images), _IMAGES_AT_ONCE):
            colour = rgb(self.pixels.from_model(images[part]))  # SigLIP takes pixels from -1 to 1 too.
            resized = functional.interpolate(colour, (side, side), mode="bicubic", antialias=True)
            features.append(self.network.vision_model(resized).pooler_output)
        cosines = functional.normalize(torch.cat(features)) @ self.texts.T
        return (cosines * self.network.logit_scale.exp() + self.network.logit_bias).cpu().numpy()
