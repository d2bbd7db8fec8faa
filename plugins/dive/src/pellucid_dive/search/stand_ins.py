"""Made-up images that have what groups of real ones share, such as a mark or a texture, and show none of them.

All images are (images, channels, height, width), from -1 to 1.
"""

import itertools
import math

import torch
from torch import Tensor
from torch.nn import functional

_SHARED = 5  # What fewer images of a group reach in a pixel is cut off, and so leaves no trace.
_GROUP_SIZE = 32  # On average.
_IMAGES_EACH = 8  # Real images for each pair of stand-ins. So few mixtures cannot be solved for their parts.
_MIN_VARIANCE = 1e-6  # Of a colour or a power that the images lack.
_WINDOWS_ACROSS = 4  # A mark that moves about is sought in a window of this share of the side.
_ALIKE = 0.9  # The correlation from which two images are taken to show the same.
_COMPARED_SIDE = 32  # Images are brought to this size to be compared.
_SHIFTS = range(-2, 3)  # In pixels of that size.


def of(images: Tensor, seed: int) -> Tensor | None:
    """The images are grouped by their pixels, by their style, and by their oddest spot. None if they are too few.

    Copies count as one image, and a mixture that still looks like any image is dropped.
    """
    random = torch.Generator().manual_seed(seed)
    is_copy = (_likeness(images, images) >= _ALIKE).tril(-1).any(1)
    distinct = images[~is_copy]
    centred = _centred_on_oddest_spot(distinct)
    groupings = [(distinct, distinct), (distinct, _style(distinct)), (centred, _middle(centred))]
    made = [
        _mixtures(members[group], random)
        for members, features in groupings
        for group in _groups(features.flatten(1))
        if len(group) >= 2 * _SHARED
    ]
    if not made:
        return None
    mixtures = torch.cat(made)
    is_new = (_likeness(mixtures, torch.cat([images, centred])) < _ALIKE).all(1)
    return mixtures[is_new] if is_new.any() else None


def _likeness(these: Tensor, those: Tensor) -> Tensor:
    """(these, those): the highest correlation of each pair, of which one may be mirrored and shifted a little."""
    these = functional.adaptive_avg_pool2d(these, _COMPARED_SIDE)
    theirs = _patterns(functional.adaptive_avg_pool2d(those, _COMPARED_SIDE))
    best = torch.zeros(len(these), len(those))
    for facing, down, across in itertools.product((these, these.flip(3)), _SHIFTS, _SHIFTS):
        best = best.maximum(_patterns(facing.roll((down, across), (2, 3))) @ theirs.T)
    return best


def _patterns(images: Tensor) -> Tensor:
    """Unit vectors without the mean colour. They are blurred, since a mixture would average a copy's noise away."""
    blurred = functional.avg_pool2d(images, 4, stride=2)
    return functional.normalize((blurred - blurred.mean((2, 3), keepdim=True)).flatten(1))


def _groups(features: Tensor) -> list[Tensor]:
    from sklearn.cluster import AgglomerativeClustering

    count = len(features) // _GROUP_SIZE
    if count < 2:
        return [torch.arange(len(features))]
    labels = torch.from_numpy(AgglomerativeClustering(count).fit_predict(features.numpy()))
    return [(labels == label).nonzero()[:, 0] for label in range(count)]


def _mixtures(members: Tensor, random: torch.Generator) -> Tensor:
    """Sums of all members' deviations with random signs, which have the group's mean and covariance."""
    ordered = members.sort(dim=0).values
    members = members.clamp(ordered[_SHARED - 1], ordered[-_SHARED])
    mean = members.mean(0)
    signs = 2.0 * torch.randint(2, (len(members) // _IMAGES_EACH, len(members)), generator=random) - 1
    signs = torch.cat([signs, -signs])  # A mirror image is as likely, and gives nothing more away.
    return (mean + torch.tensordot(signs, members - mean, 1) / math.sqrt(len(members))).clamp(-1, 1)


def _style(images: Tensor) -> Tensor:
    """The mean colour, and the power of the steps between neighbouring pixels and of the steps between those."""
    powers = [images.diff(n=order, dim=axis).square().mean((1, 2, 3)) for order in (1, 2) for axis in (2, 3)]
    features = torch.cat([images.mean((2, 3)), (torch.stack(powers, 1).nan_to_num() + _MIN_VARIANCE).log()], 1)
    return (features - features.mean(0)) / features.std(0, correction=0).clamp_min(_MIN_VARIANCE)


def _centred_on_oddest_spot(images: Tensor) -> Tensor:
    """Each image rolled so that its middle is the spot whose colours are farthest from those of all images."""
    height, width = images.shape[2:]
    colours = images.movedim(1, -1)
    deviations = colours - colours.mean((0, 1, 2))
    flat = deviations.flatten(0, 2)
    covariance = flat.T @ flat / len(flat) + _MIN_VARIANCE * torch.eye(flat.shape[1])
    distances = (deviations @ covariance.inverse() * deviations).sum(-1)  # Mahalanobis's, squared.
    reach = max(1, min(height, width) // (4 * _WINDOWS_ACROSS))
    down = functional.avg_pool2d(distances[:, None], (2 * reach + 1, 1), stride=1, padding=(reach, 0))
    oddness = functional.avg_pool2d(down, (1, 2 * reach + 1), stride=1, padding=(0, reach))
    places = oddness.flatten(1).argmax(1).tolist()
    shifts = [(height // 2 - place // width, width // 2 - place % width) for place in places]
    return torch.stack([image.roll(shift, (1, 2)) for image, shift in zip(images, shifts, strict=True)])


def _middle(images: Tensor) -> Tensor:
    rows, columns = (
        slice(side // 2 - side // (2 * _WINDOWS_ACROSS), side // 2 + side // (2 * _WINDOWS_ACROSS) + 1)
        for side in images.shape[2:]
    )
    return images[..., rows, columns]
