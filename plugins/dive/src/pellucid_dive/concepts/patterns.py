"""Writes a layer's activations at each place as a sum of a few patterns, with weights that are not negative.

This is non-negative matrix factorisation, as Collins et al. (2018) and Fel et al. (2023) use it on networks.
"""

from typing import Self

import attrs
import torch
from torch import Tensor

_MAX_PLACES = 2**14  # That the patterns are fitted to.
_ROUNDS = 30
_SWEEPS = 15  # To weigh fitted patterns at new places.
_TINY = 1e-12


@attrs.frozen(eq=False)
class Patterns:
    """Activations are (images, channels, rows, columns).

    Those that can be negative, as a transformer's, are measured from their median, and each channel's rise and fall
    count as two channels.
    """

    patterns: Tensor  # (concepts, channels), each of length 1
    centre: Tensor | None  # (channels,)

    @classmethod
    def of(cls, places: Tensor, centre: Tensor | None, count: int) -> Self:
        """The centre may be that of other images. One class's own would take away what all its images share."""
        places = _non_negative(places, centre)
        patterns = _extremes(places, count)
        weights = places.new_zeros(len(patterns), len(places))
        for _ in range(_ROUNDS):
            _sweep(weights, patterns @ places.T, patterns @ patterns.T)
            _sweep(patterns, weights @ places, weights @ weights.T)
        lengths = patterns.norm(dim=1)
        is_used = (lengths > 0) & (weights.amax(1) > 0)
        return cls(patterns[is_used] / lengths[is_used, None], centre)

    def maps(self, activations: Tensor) -> Tensor:
        """(images, concepts, rows, columns): the weight of each pattern at each place."""
        products = self.patterns @ _non_negative(_by_place(activations), self.centre).T
        gram = self.patterns @ self.patterns.T
        weights = torch.zeros_like(products)
        for _ in range(_SWEEPS):
            _sweep(weights, products, gram)
        return weights.view(len(weights), len(activations), *activations.shape[2:]).transpose(0, 1)

    def credit(self, maps: Tensor | float, gradients: Tensor) -> Tensor:
        """Like `maps`: what each adds to the score whose gradients these are, to first order."""
        directions = self.patterns if self.centre is None else torch.sub(*self.patterns.chunk(2, dim=1))
        return maps * torch.einsum("kc,nchw->nkhw", directions, gradients)


def some_places(activations: Tensor, random: torch.Generator) -> Tensor:
    """(places, channels): enough of them to fit patterns to."""
    places = _by_place(activations)
    return places[torch.randperm(len(places), generator=random)[:_MAX_PLACES].to(places.device)]


def centre_of(places: Tensor) -> Tensor | None:
    return places.median(0).values if places.min() < 0 else None


def _by_place(activations: Tensor) -> Tensor:
    return activations.movedim(1, -1).flatten(0, 2)


def _non_negative(places: Tensor, centre: Tensor | None) -> Tensor:
    return places if centre is None else torch.cat([places - centre, centre - places], 1).relu()


def _extremes(places: Tensor, count: int) -> Tensor:
    """The mean place, then each time the one that those before explain least. So a rare, strong pattern gets one."""
    chosen = [places.mean(0)]
    rest = places.clone()
    newest = chosen[0]
    for _ in range(min(count, places.shape[1]) - 1):
        unit = newest / newest.norm().clamp_min(_TINY)
        rest.addr_(rest @ unit, unit, alpha=-1)
        farthest = rest.norm(dim=1).argmax()
        chosen.append(places[farthest])
        newest = rest[farthest]
    return torch.stack(chosen)


def _sweep(factor: Tensor, products: Tensor, gram: Tensor) -> None:
    """Set each row of one factor, in turn and in place, to its least squares that are not negative."""
    for row in range(len(factor)):
        factor[row] = (factor[row] + (products[row] - gram[row] @ factor) / gram[row, row].clamp_min(_TINY)).relu()
