"""The parts of a class that may share a trait, each with images that probably lack it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pellucid.data import as_array
from pellucid_dive.auditing.sample import Sample
from pellucid_dive.concepts.patterns import Patterns
from pellucid_dive.images.classifier import Verdict
from pellucid_dive.traits.detector import Spread

_RAREST = 0.1  # A subgroup is this share of its class, so that a trait of no more images can fill it.
_MIN_SIZE = 16
_CONCEPTS = 12
_MAX_IMAGES = 512  # Of a class, and of the others, whose concepts are found.


class Subgroup(NamedTuple):
    members: np.ndarray  # Numbers in the sample, the most typical first.
    contrast: np.ndarray
    maps: Tensor | None = None  # If a concept defines it: (members, 1, rows, columns), where that lies.


def whole_class(sample: Sample, target: int) -> Subgroup:
    return Subgroup(sample.members(target), sample.others(target))


def surest(sample: Sample, target: int) -> Subgroup:
    members = sample.members(target)
    return _extremes(members, Verdict.of(sample.reading.logs[members], target).odds)


def strangest(sample: Sample, target: int, spread: Spread) -> Subgroup:
    """Those that are least like any image of the other classes."""
    members = sample.members(target)
    return _extremes(members, spread.whitened(sample.traces(members) - spread.mean).norm(dim=1))


def by_concept(sample: Sample, target: int, count: int, random: torch.Generator) -> Iterator[Subgroup]:
    """For the concepts that set a part of the class apart most clearly, the images in which they are strongest."""
    activations = sample.reading.activations
    if activations.ndim != 4:
        return
    members = sample.members(target)[:_MAX_IMAGES]
    patterns = Patterns.of(activations[members], _CONCEPTS, random)
    maps = patterns.maps(activations[members])
    peaks = maps.amax((2, 3))
    elsewhere = patterns.maps(activations[sample.others(target)[:_MAX_IMAGES]]).amax((2, 3))
    strongest = peaks.topk(_size(len(members)), dim=0)
    prominence = (strongest.values.mean(0) - elsewhere.mean(0)) / elsewhere.std(0).clamp_min(1e-6)
    for concept in prominence.argsort(descending=True, stable=True)[:count]:
        group = _extremes(members, peaks[:, concept])
        yield group._replace(maps=maps[np.searchsorted(members, group.members), concept][:, None])


def _size(members: int) -> int:
    return min(members // 2, max(_MIN_SIZE, round(_RAREST * members)))


def _extremes(members: np.ndarray, scores: Tensor) -> Subgroup:
    """The highest against the lowest. Both are of one class, so they differ less in their subject."""
    ranked = members[as_array(scores.argsort(descending=True, stable=True))]
    size = _size(len(members))
    return Subgroup(ranked[:size], ranked[::-1][: max(size, len(members) // 4)].copy())
