"""Lines images up on a mark that looks the same in all of them, wherever it lies. Their average then shows it alone.

Each image is moved to where it best matches a template, and the template is made again from the moved images.
"""

import torch
from torch import Tensor
from torch.nn import functional

from pellucid_dive.changes import places
from pellucid_dive.changes.forms import Overlay
from pellucid_dive.images import regions

_STARTS = 8  # So many images each give a first template.
_ROUNDS = 6
_REACH = 0.08  # Of a first template, as a share of the image's side.
_SURE = 4.0  # In standard errors. A template keeps only what stands out by more.
_CHANCE = 0.9  # An image has the mark if it matches better than this share of the images without it.
_MIN_MARKED = 16
_TINY = 1e-6


def first_templates(donors: Tensor, gains: Tensor) -> Tensor:
    """From a few donors, the detail about the cell in which each gains most."""
    return _detail(donors[:_STARTS]) * _windows(gains[:_STARTS], donors)


def moving_mark(starts: Tensor, donors: Tensor, plain: Tensor) -> Overlay | None:
    """A mark that most donors have and the plain images lack, with a variant for each of its places."""
    if len(donors) < _STARTS + _MIN_MARKED:
        return None
    edges, plain_edges = _edges(donors), _edges(plain)
    tested, fitted = edges.tensor_split([max(_STARTS, len(edges) // 4)])

    def contrast(template: Tensor) -> float:
        matches, by_chance = (_best_matches(template, some)[0] for some in (tested, plain_edges))
        return float((matches.median() - by_chance.quantile(_CHANCE)) / by_chance.std().clamp_min(_TINY))

    template = max((_refined(start, fitted) for start in starts), key=contrast)
    matches, shifts = _best_matches(template, edges)
    is_marked = matches > _best_matches(template, plain_edges)[0].quantile(_CHANCE)
    if contrast(template) <= 0 or is_marked.sum() < _MIN_MARKED:
        return None
    donors, shifts = donors[is_marked], shifts[is_marked]
    lined_up, astray = _moved(donors, -shifts), _moved(donors, -shifts.roll(1, 0))
    overlays = places.overlays(astray, lined_up)
    mark = places.cut_to_bulk(overlays.get("mark", overlays["overlay"]), astray)
    painted = (regions.in_cells(mark.offset.abs() + (1 - mark.gain)) > 0).to(donors)
    idle = painted - regions.main_parts(painted, regions.in_cells(template[None].square()))
    mark = mark.within((regions.in_pixels(idle, donors) == 0).to(donors))
    return Overlay(*(_moved(part.expand(len(shifts), -1, -1, -1), shifts) for part in (mark.gain, mark.offset)))


def _detail(images: Tensor) -> Tensor:
    return images - regions.smoothed(images, max(images.shape[2:]) / 32)


def _edges(images: Tensor) -> Tensor:
    """Fine detail, beyond what is usual in each place. It is capped, so that a busy subject drowns no faint mark."""
    detail = _detail(images)
    unusual = detail - detail.median(0).values
    usual = unusual.abs().mean((0, 1))
    return torch.tanh(2 * unusual / (usual + usual.mean() + _TINY))


def _windows(gains: Tensor, images: Tensor) -> Tensor:
    """For each image, a soft spot about the place where it gains most."""
    peaks = regions.smoothed(gains, 1.0).flatten(1).argmax(1)
    centres = regions.positions(gains).flatten(1)[:, peaks].T
    distances = (regions.positions(images) - centres[:, :, None, None]).norm(dim=1, keepdim=True)
    return (-((distances / _REACH) ** 2) / 2).exp()


def _refined(template: Tensor, edges: Tensor) -> Tensor:
    for _ in range(_ROUNDS):
        lined_up = _moved(edges, -_best_matches(template, edges)[1])
        template = functional.softshrink(lined_up.mean(0), _SURE * float(edges.std()) / len(edges) ** 0.5)
    return template


def _best_matches(template: Tensor, edges: Tensor) -> tuple[Tensor, Tensor]:
    """How well it fits each image at best, and (images, 2) how far down and across it must move for that."""
    products = (torch.fft.rfft2(edges) * torch.fft.rfft2(template).conj()).sum(1)
    matches, spots = torch.fft.irfft2(products, edges.shape[2:]).flatten(1).max(1)
    return matches, torch.stack(torch.unravel_index(spots, edges.shape[2:]), 1)


def _moved(images: Tensor, shifts: Tensor) -> Tensor:
    """What leaves on one side comes in on the other."""
    return torch.stack([image.roll(shift, (1, 2)) for image, shift in zip(images, shifts.tolist(), strict=True)])
