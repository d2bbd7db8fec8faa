"""Says in words what a recurring change does."""

import colorsys
from typing import Any

import torch
from torch import Tensor

from pellucid_dive.auditing.confirmation import Evidence
from pellucid_dive.images import regions

_HUES = ("red", "orange", "yellow", "green", "green", "green", "cyan", "blue", "blue", "purple", "magenta", "pink")
_PLACES = (
    ("at the top left", "at the top", "at the top right"),
    ("at the left", "in the middle", "at the right"),
    ("at the bottom left", "at the bottom", "at the bottom right"),
)
_EVERYWHERE = "across the image"
_EDGE = 0.125  # How far the edges reach into the image, as a share of its side.
_MIDDLE = 0.3  # How far the middle reaches from the centre.
_BULK = 0.7  # A change is said to lie where this share of it does.
_WANDERING = 0.1  # The median distance of patches from their usual place, as a share of the side.


def description(evidence: Evidence, changes: Tensor, target: Any) -> str:
    """The subject of a sentence, such as "Blurring the image", from the changes that flipped images."""
    change = evidence.change
    energies = regions.in_cells(changes.square())[:, 0].cpu()
    centres = _centres(energies).nan_to_num(0.5)
    is_wandering = (centres - centres.median(0).values).norm(dim=1).median() > _WANDERING
    place = "in varying places" if is_wandering and change.edit.variants > 1 else _place(energies.mean(0))
    colour = changes.mean((0, 2, 3)).cpu()
    shade = "Brightening" if colour.mean() > 0 else "Darkening"
    image = "the image" if change.mask.mean() > _BULK or place == _EVERYWHERE else f"the image {place}"
    members = f"{target!r} images" if isinstance(target, str) else f"images of class {target}"
    if evidence.erases:
        return f"Painting over what the images of other classes have in common {place}"
    return {
        "patch": f"Pasting patches of {members} {place}",
        "mark": f"Stamping the pixels that most {members} share {place}",
        "overlay": f"Painting in what {members} tend to have {place}",
        "background": f"Pasting the surroundings of {members}",
        "brightness": f"{shade} {image}",
        "tint": f"Tinting {image} {_hue(colour)}",
        "recolouring": f"Shifting the colours of {image} towards {_hue(colour)}",
        "palette": f"Giving {image} the colours and contrast of {members}",
        "blur": f"Blurring {image}",
        "sharpening": f"Sharpening {image}",
        "texture": f"Adding the fine texture of {members} to {image}",
        "latent": f"Redrawing {image} with the generator to be more like {members}",
    }[change.edit.kind]


def _hue(colour: Tensor) -> str:
    """The name of a change of colour, if its channels are red, green and blue."""
    if len(colour) != 3:
        return "another colour"
    hue, _, _ = colorsys.rgb_to_hsv(*(colour - colour.min()).tolist())
    return _HUES[round(hue * len(_HUES)) % len(_HUES)]


def _positions(grid: Tensor) -> Tensor:
    """(2, rows, columns): how far down and across each cell lies, from 0 to 1."""
    lines = [(torch.arange(count) + 0.5) / count for count in grid.shape[-2:]]
    return torch.stack(torch.meshgrid(lines, indexing="ij"))


def _centres(energies: Tensor) -> Tensor:
    """(images, 2): the centre of each change."""
    shares = energies / energies.sum((1, 2), keepdim=True)
    return torch.einsum("nrc,prc->np", shares, _positions(energies))


def _place(energy: Tensor) -> str:
    """Where in a grid most of a change lies."""
    row, column = (min(2, int(3 * position)) for position in _centres(energy[None])[0])
    if (row, column) != (1, 1):
        return _PLACES[row][column]
    from_centre = (_positions(energy) - 0.5).abs().amax(0)
    if energy[from_centre > 0.5 - _EDGE].sum() >= _BULK * energy.sum():
        return "along the edges"
    return _PLACES[1][1] if energy[from_centre < _MIDDLE].sum() >= _BULK * energy.sum() else _EVERYWHERE
