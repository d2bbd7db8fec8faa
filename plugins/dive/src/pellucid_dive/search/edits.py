"""Ways to make any image more like the real images of a target class.

A gradient finds the change that is easiest, which is seldom one that occurs in the data. These edits take their
changes from real images instead, and at full resolution, so they can carry a mark or a texture that a decoder loses.
"""

import attrs
from torch import Tensor

from pellucid_dive.changes import colours, forms, places
from pellucid_dive.changes.detail import Detail

_MAX_IMAGES = 128  # Enough for the statistics of a class.
_MAX_VALUES = 2**22  # The pixel values of those images together, which bounds the memory for large ones.
# A shift by the gap between the means leaves half of the images short of the target's mean, and a filter takes some of
# a texture away. Any other edit that went further would give images that neither class has.
_MAY_OVERSHOOT = "brightness", "tint", "recolouring", "texture"


@attrs.frozen(eq=False)
class Edit:
    kind: str
    apply: forms.Change

    @property
    def local(self) -> bool:
        """Whether it is cut down to a place. The others are of style."""
        return self.kind in ("mark", "overlay")

    @property
    def may_overshoot(self) -> bool:
        return self.kind in _MAY_OVERSHOOT

    def change(self, images: Tensor, strength: float = 1.0) -> Tensor:
        """What the edit adds to each image. At a strength of 1 it matches the target class."""
        return forms.added_by(self.apply, images, strength=strength)


def class_edits(sources: Tensor, targets: Tensor) -> list[Edit]:
    """The edits that take the images of one class, as a whole, towards those of another."""
    count = min(_MAX_IMAGES, max(2, _MAX_VALUES // sources[0].numel()))
    sets = sources[:count], targets[:count]
    detail = Detail.of(*sets)
    by_kind: dict[str, forms.Change] = {**places.overlays(*sets), **colours.recolourings(*sets), **detail.filters()}
    return [*(Edit(kind, change) for kind, change in by_kind.items()), Edit("texture", detail.texture(variants=1))]
