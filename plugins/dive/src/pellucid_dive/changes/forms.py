"""The forms that a change takes. Each is a function of images, held in a few tensors so that it can be saved.

All images are (images, channels, height, width), from -1 to 1. A change may come in variants: `picks` has a whole
number for each image, of any size, which chooses its variant.
"""

from collections.abc import Callable
from typing import Any, Protocol, Self

import attrs
import torch
from torch import Tensor
from torch.nn import functional

from pellucid_dive.generator.latent_space import frozen
from pellucid_dive.generator.trained import Generator
from pellucid_dive.images.classifier import within_range

BLOCK = 8  # In pixels. Sensors, scalers and codecs leave patterns that repeat every 2, 4 or 8.


class Change(Protocol):
    def __call__(self, images: Tensor, picks: Tensor) -> Tensor:
        """The changed images, which may leave the range."""


def added_by(change: Change, images: Tensor, picks: Tensor | None = None, strength: float = 1.0) -> Tensor:
    """What the change adds to each image, within the range. By default the images get its variants in turn."""
    picks = torch.arange(len(images), device=images.device) if picks is None else picks
    return within_range(images + strength * (change(images, picks) - images), images) - images


@attrs.frozen(eq=False)
class Overlay:
    """Each pixel is scaled and shifted. With a gain of 0 it is painted over. Both tensors have variants first."""

    gain: Tensor
    offset: Tensor

    @classmethod
    def pasting(cls, donors: Tensor, masks: Tensor) -> Self:
        """It keeps nothing of the donors outside their masks."""
        return cls(1 - masks, masks * donors)

    def __call__(self, images: Tensor, picks: Tensor) -> Tensor:
        return images * self.gain[picks % len(self.gain)] + self.offset[picks % len(self.offset)]

    def within(self, mask: Tensor) -> Self:
        return type(self)(1 + mask * (self.gain - 1), mask * self.offset)


def variants(change: Change) -> int:
    """How many cut-outs or textures it holds. Any other change counts as one."""
    return len(change.offset) if isinstance(change, Overlay) else 1


def painted_over(change: Change) -> float:
    """The share of an image that the change hides. What it only dims to half or more can still be seen."""
    return float((1 - 2 * change.gain).clamp(0, 1).mean()) if isinstance(change, Overlay) else 0.0


@attrs.frozen(eq=False)
class Recolouring:
    """One affine map of every pixel's colour."""

    mixing: Tensor  # (channels, channels)
    shift: Tensor  # (channels,)

    def __call__(self, images: Tensor, picks: Tensor) -> Tensor:
        return torch.einsum("dc,nchw->ndhw", self.mixing, images) + self.shift[:, None, None]


@attrs.frozen(eq=False)
class BlockMap:
    """One affine map of the pixels of every block, in each channel alike."""

    mixing: Tensor  # (pixels, pixels)
    shift: Tensor  # (pixels,)

    def __call__(self, images: Tensor, picks: Tensor) -> Tensor:
        planes = functional.pixel_shuffle((blocks_of(images) @ self.mixing.T + self.shift).movedim(-1, 2), BLOCK)
        return planes[:, :, 0, : images.shape[2], : images.shape[3]]


def blocks_of(images: Tensor) -> Tensor:
    """(images, channels, rows, columns, pixels). The last row and column are repeated to fill their blocks."""
    height, width = images.shape[2:]
    filled = functional.pad(images, (0, -width % BLOCK, 0, -height % BLOCK), mode="replicate")
    return functional.pixel_unshuffle(filled[:, :, None], BLOCK).movedim(2, -1)


@attrs.frozen(eq=False)
class ToneCurve:
    levels: Tensor  # What evenly spaced values from -1 to 1 become.

    def __call__(self, images: Tensor, picks: Tensor) -> Tensor:
        places = (images.clamp(-1, 1) + 1) / 2 * (len(self.levels) - 1)
        below = places.long().clamp(max=len(self.levels) - 2)
        return self.levels[below].lerp(self.levels[below + 1], places - below)


@attrs.frozen(eq=False)
class Filter:
    gain: Tensor  # For each entry of `spectrum`.

    def __call__(self, images: Tensor, picks: Tensor) -> Tensor:
        return filtered(images, self.gain)


def spectrum(images: Tensor) -> Tensor:
    """Of the images mirrored both ways, so that their opposite edges meet without a step."""
    wide = torch.cat([images, images.flip(3)], 3)
    return torch.fft.rfft2(torch.cat([wide, wide.flip(2)], 2), norm="ortho")


def filtered(images: Tensor, gain: Tensor) -> Tensor:
    height, width = images.shape[2:]
    return torch.fft.irfft2(spectrum(images) * gain, (2 * height, 2 * width), norm="ortho")[..., :height, :width]


@attrs.frozen(eq=False)
class Warp:
    """Affine maps of the places, as `affine_grid` takes them. With the padding "zeros", what comes in is black."""

    matrices: Tensor  # (variants, 2, 3)
    padding: str

    def __call__(self, images: Tensor, picks: Tensor) -> Tensor:
        grid = functional.affine_grid(
            self.matrices[picks % len(self.matrices)], list(images.shape), align_corners=False
        )
        return functional.grid_sample(images + 1, grid, padding_mode=self.padding, align_corners=False) - 1


@attrs.frozen(eq=False)
class Redrawing:
    """Each image's latent code takes one step, and the image keeps its own detail."""

    generator: Generator
    step: Tensor

    def __call__(self, images: Tensor, picks: Tensor) -> Tensor:
        network = frozen(self.generator.network, images.device)
        codes = network.encode(images)[0]
        return images + network.decode(codes + self.step) - network.decode(codes)


_FORMS: dict[str, Callable[..., Change]] = {
    form.__name__: form for form in (Overlay, Recolouring, BlockMap, ToneCurve, Filter, Warp, Redrawing)
}


def dump(change: Any) -> dict[str, Any]:
    """A change as plain values and arrays."""
    fields = attrs.asdict(change, recurse=False)
    if isinstance(change, Redrawing):  # Of a generator it needs only the network.
        nothing = torch.empty(0)
        bare = attrs.evolve(change.generator, mean=nothing, log_variance=nothing, donors=None, stand_ins=None)
        fields["generator"] = bare.dump()
    arrays = {name: value.cpu().numpy() for name, value in fields.items() if isinstance(value, Tensor)}
    return {"form": type(change).__name__, "fields": fields | arrays}


def restore(saved: dict[str, Any], device: torch.device) -> Change:
    """Undo `dump`."""
    fields = dict(saved["fields"])
    for name, value in fields.items():
        if name == "generator":
            fields[name] = Generator.restore(value)
        elif not isinstance(value, str):
            fields[name] = torch.tensor(value, device=device)
    return _FORMS[saved["form"]](**fields)
