"""The changes that would make some images, the sources, more like others, the targets."""

from collections.abc import Iterator

from torch import Tensor

from pellucid_dive.auditing.trials import Proposal
from pellucid_dive.changes import colours, forms, geometry, places
from pellucid_dive.changes.detail import Detail, block_map
from pellucid_dive.generator.latent_space import frozen
from pellucid_dive.generator.trained import Generator

_TEXTURES = 16
_SURPLUSES = 128


def from_differences(sources: Tensor, targets: Tensor) -> Iterator[Proposal]:
    detail = Detail.of(sources, targets)
    overlays = places.overlays(sources, targets)
    overlays["overlay"] = places.cut_to_bulk(overlays["overlay"], sources)
    by_kind: dict[str, forms.Change] = {**overlays, **colours.recolourings(sources, targets), **detail.filters()}
    yield from (Proposal(kind, change) for kind, change in by_kind.items())
    yield Proposal("texture", detail.texture(_TEXTURES))
    yield Proposal("texture", detail.surplus(_SURPLUSES))
    yield Proposal("blocks", block_map(sources, targets))
    yield Proposal("tone", colours.tone_curve(sources, targets))
    yield from (Proposal("shading", shading) for shading in places.shadings(sources, targets))
    if warp := geometry.warp(sources, targets):
        yield Proposal("warp", warp)


def from_generator(generator: Generator, sources: Tensor, targets: Tensor) -> Proposal:
    network = frozen(generator.network, sources.device)
    source_code, target_code = (network.encode(images)[0].mean(0) for images in (sources, targets))
    return Proposal("latent", forms.Redrawing(generator, target_code - source_code))
