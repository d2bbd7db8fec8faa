"""The changes that would make other images more like a subgroup of a class."""

from collections.abc import Iterator
from typing import NamedTuple

from torch import Tensor

from pellucid_dive.changes import colours, forms, geometry, places
from pellucid_dive.changes.detail import Detail
from pellucid_dive.generator.latent_space import LatentSpace
from pellucid_dive.generator.trained import Generator

_TEXTURES = 16


class Proposal(NamedTuple):
    kind: str
    change: forms.Change


def from_differences(sources: Tensor, targets: Tensor) -> Iterator[Proposal]:
    detail = Detail.of(sources, targets)
    by_kind = {**places.overlays(sources, targets), **colours.recolourings(sources, targets), **detail.filters()}
    yield from (Proposal(kind, change) for kind, change in by_kind.items())
    yield Proposal("texture", detail.texture(_TEXTURES))
    yield Proposal("tone", colours.tone_curve(sources, targets))
    yield from (Proposal("shading", shading) for shading in places.shadings(sources, targets))
    if warp := geometry.warp(sources, targets):
        yield Proposal("warp", warp)
