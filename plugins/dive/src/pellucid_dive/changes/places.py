"""Changes that give one set of images, the sources, what another, the targets, has in fixed places."""

import torch
from torch import Tensor

from pellucid_dive.changes.forms import Overlay, added_by
from pellucid_dive.images import regions

_ALIKE = 0.1  # Two pixels this close count as the same, which allows for compression.
_MIN_TARGET_SHARE = 0.55  # A mark's pixel is in at least this share of the targets,
_MAX_SOURCE_SHARE = 0.25  # and in at most this share of the sources.
_MIN_SHARING = 16  # Fewer images agree by chance.
_MAX_SHARED = 0.5  # Of the pixels. What covers more is the subject, not a mark.
_BULK = 0.4  # As a share of the strongest cell.
_DEGREE = 2  # Of the polynomials in a pixel's place that shading follows.
_RIDGE = 1e-3  # Keeps them flat where the images show nothing.


def overlays(sources: Tensor, targets: Tensor) -> dict[str, Overlay]:
    """By kind: those that paint what the targets agree on, pixel by pixel.

    The overlay gives each pixel the targets' median, and their spread if that is narrower: it can carry a faint
    watermark or a sky. The mark is only the pixels that are all but the same in most targets, as on a logo or a frame.
    """
    source_median, source_spread = _median_and_spread(sources)
    target_median, target_spread = _median_and_spread(targets)
    narrowing = torch.where(target_spread < source_spread, target_spread / source_spread, 1.0)
    overlay = Overlay(narrowing, target_median - narrowing * source_median)

    def share_alike(images: Tensor) -> Tensor:
        return ((images - target_median).abs().mean(1, keepdim=True) < _ALIKE).float().mean(0, keepdim=True)

    is_shared = (share_alike(targets) >= _MIN_TARGET_SHARE) & (share_alike(sources) <= _MAX_SOURCE_SHARE)
    if len(targets) < _MIN_SHARING or not 0 < is_shared.float().mean() <= _MAX_SHARED:
        return {"overlay": overlay}
    return {"mark": Overlay.pasting(target_median, is_shared.float()), "overlay": overlay}


def cut_to_bulk(overlay: Overlay, sources: Tensor) -> Overlay:
    """Only where it is strong or the targets agree. Elsewhere it holds little but chance differences."""
    strengths = regions.smoothed(regions.in_cells(added_by(overlay, sources).abs().mean(0, keepdim=True)), 0.7)
    bulk = regions.in_pixels((strengths >= _BULK * strengths.max()).float(), sources)
    return overlay.within(torch.where(overlay.gain < _ALIKE, 1.0, bulk))


def _median_and_spread(images: Tensor) -> tuple[Tensor, Tensor]:
    median = images.median(0, keepdim=True).values
    return median, (images - median).abs().median(0, keepdim=True).values.mean(1, keepdim=True)


def shadings(sources: Tensor, targets: Tensor) -> list[Overlay]:
    """Smooth changes of the light: a shadow, which leaves black as it is, and one that also matches the mean image.

    Light scales the spread of a place's values, which differs less between subjects than their mean does.
    """
    source_spread, target_spread = (regions.in_cells(images.std(0, keepdim=True)) for images in (sources, targets))
    gain = _smooth_factor(source_spread, target_spread, sources).clamp_min(0)
    shadow = gain / gain.max().clamp_min(_RIDGE)
    rest = regions.pooled(targets.mean(0) - gain * sources.mean(0))
    offset = _smooth_factor(torch.ones_like(source_spread), rest, sources, prior=0)
    return [Overlay(shadow, shadow - 1), Overlay(gain, offset)]


def _smooth_factor(given: Tensor, wanted: Tensor, images: Tensor, prior: float = 1) -> Tensor:
    """The polynomial that takes a grid of cells closest to each channel of another, at the size of the images."""
    terms = (_monomials(given) * given[0]).flatten(1)
    gram = terms @ terms.T
    gram += _RIDGE * gram[0, 0].clamp_min(_RIDGE) * torch.eye(len(gram)).to(gram.device)
    weights = torch.linalg.solve(gram.cpu(), (terms @ (wanted - prior * given)[0].flatten(1).T).cpu()).to(gram)
    return prior + torch.einsum("tc,thw->chw", weights, _monomials(images))[None]


def _monomials(like: Tensor) -> Tensor:
    """(terms, height, width), of the place from -1 to 1."""
    down, across = 2 * regions.positions(like) - 1
    return torch.stack([down**i * across**j for i in range(_DEGREE + 1) for j in range(_DEGREE + 1 - i)])
