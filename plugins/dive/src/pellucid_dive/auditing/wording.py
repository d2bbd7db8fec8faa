"""Says in words what a recurring change does."""

import colorsys
import math
from typing import Any

import numpy as np
import torch
from scipy import linalg
from torch import Tensor

from pellucid.data import as_array
from pellucid_dive.auditing.trials import Proposal
from pellucid_dive.changes.forms import Warp
from pellucid_dive.images import regions
from pellucid_dive.images.visibility import is_changed

_HUES = ("red", "orange", "yellow", "green", "green", "green", "cyan", "blue", "blue", "purple", "magenta", "pink")
_BULK = 0.75  # A change is said to lie where this share of it does.
_MINOR = 0.4  # A part of a warp that moves the image by less than this share of the largest part goes unsaid.


def description(proposal: Proposal, changes: Tensor, target: Any) -> str:
    """The subject of a sentence, such as "Blurring the image", from what the change added to some images."""
    if isinstance(proposal.change, Warp):
        return _movement(as_array(proposal.change.matrices.mean(0)), *changes.shape[2:])
    where = place(changes)
    colour = changes.mean((0, 2, 3)).cpu()
    shade = "Brightening" if colour.mean() > 0 else "Darkening"
    is_coloured = colour.max() - colour.min() > colour.mean().abs()
    light = f"tinting it {_hue(colour)}" if is_coloured else f"{shade.lower()} it"
    members = f"{target!r} images" if isinstance(target, str) else f"images of class {target}"
    return {
        "patch": f"Pasting patches of {members} {where}",
        "mark": f"Stamping the pixels that some {members} share {where}",
        "overlay": f"Painting in what {members} tend to have {where}",
        "shading": f"Shading the image as {members} are, {light} {where},",
        "brightness": f"{shade} the image",
        "tone": f"Giving the image the tones of {members}",
        "tint": f"Tinting the image {_hue(colour)}",
        "recolouring": f"Shifting the colours of the image towards {_hue(colour)}",
        "palette": f"Giving the image the colours and contrast of {members}",
        "blur": "Blurring the image",
        "sharpening": "Sharpening the image",
        "texture": f"Adding the fine texture of {members} to the image",
        "blocks": f"Giving the image the grid of fine detail that {members} have",
        "latent": f"Redrawing the image with the generator to be more like {members}",
    }[proposal.kind]


def place(changes: Tensor) -> str:
    """The smallest named part of the image that holds the bulk of the changes, by their pixels and by their energy."""
    changed = is_changed(changes).float()
    totals = torch.stack([changed.sum(0), changes.square().sum((0, 1))]).flatten(1)
    for name, part in sorted(_parts(changes).items(), key=lambda named: int(named[1].sum())):
        bulk = max(_BULK, 1 - (1 - float(part.float().mean())) / 3)  # A large part holds much of any change.
        if (totals[:, part.flatten()].sum(1) >= bulk * totals.sum(1)).all():
            return name
    is_usually_spared = changed.mean(0) < 1 / 3
    is_wandering = changed[:, is_usually_spared].sum() > changed.sum() / 2
    if is_wandering:
        return "in varying places"
    return "across the image" if changed.mean() > 1 / 4 else "in several places"


def _parts(images: Tensor) -> dict[str, Tensor]:
    down, across = regions.positions(images)
    from_centre = torch.maximum((down - 0.5).abs(), (across - 0.5).abs())
    rows = {"top": down, "bottom": 1 - down}
    columns = {"left": across, "right": 1 - across}
    sides = {f"at the {side}": depth < 1 / 3 for side, depth in (rows | columns).items()}
    corners = {f"at the {y} {x}": torch.maximum(rows[y], columns[x]) < 0.4 for y in rows for x in columns}
    halves = {f"in the {side} half": depth < 0.5 for side, depth in (rows | columns).items()}
    quarters = {f"in the {y} {x} quarter": torch.maximum(rows[y], columns[x]) < 0.5 for y in rows for x in columns}
    rings = {
        "at the centre": from_centre < 1 / 6,
        "in the middle": from_centre < 0.3,
        "along the edges": from_centre > 0.375,
        "away from the middle": from_centre > 0.3,
    }
    return corners | quarters | sides | halves | rings


def _hue(colour: Tensor) -> str:
    """The name of a change of colour, if its channels are red, green and blue."""
    if len(colour) != 3:
        return "another colour"
    hue, _, _ = colorsys.rgb_to_hsv(*(colour - colour.min()).tolist())
    return _HUES[round(hue * len(_HUES)) % len(_HUES)]


def _movement(matrix: np.ndarray, height: int, width: int) -> str:
    """The main parts of a warp. Its matrix leads back from new places to old ones, across first, from -1 to 1."""
    half_sides = np.diag([width / 2, height / 2])
    linear = half_sides @ np.linalg.inv(matrix[:, :2]) @ np.linalg.inv(half_sides)
    right, down = -linear @ half_sides @ matrix[:, 2]
    turn, stretch = linalg.polar(linear)
    if np.linalg.det(turn) < 0:
        return "Turning the image upside down" if turn[1, 1] < 0 else "Mirroring the image"
    angle = math.atan2(turn[1, 0], turn[0, 0])
    least, most = np.linalg.eigvalsh(stretch)
    scale = math.sqrt(least * most)
    radius = math.hypot(height, width) / 12**0.5  # The root mean square distance of a pixel from the centre.
    sense = "clockwise" if angle > 0 else "anticlockwise"
    by_distance = {
        f"turning it {abs(math.degrees(angle)):.0f} degrees {sense}": abs(angle) * radius,
        f"{'enlarging' if scale > 1 else 'shrinking'} it to {scale:.0%}": abs(scale - 1) * radius,
        "stretching it": (most - least) / 2 * radius,
        f"moving it {abs(right) / width:.0%} to the {'right' if right > 0 else 'left'}": abs(right),
        f"moving it {abs(down) / height:.0%} {'down' if down > 0 else 'up'}": abs(down),
    }
    main = [words for words, distance in by_distance.items() if distance >= _MINOR * max(by_distance.values())]
    return " and ".join(main).replace(" it", " the image", 1).capitalize()
