"""The parts of a class that may share a trait, each with images that probably lack it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pellucid.data import as_array
from pellucid_dive.auditing.trials import Probe, Trial
from pellucid_dive.concepts.patterns import Patterns, centre_of, some_places
from pellucid_dive.images.classifier import Verdict

_RAREST = 0.1  # A subgroup is this share of its class, so that a trait of no more images can fill it.
_MIN_SIZE = 16
_CONCEPTS = 12
_MAX_IMAGES = 512  # Of a class, and of the others, whose concepts are found.


class Subgroup(NamedTuple):
    members: np.ndarray  # Numbers in the sample.
    contrast: np.ndarray
    maps: Tensor | None = None  # If a concept defines it: (members, 1, rows, columns), where that lies.


def whole_class(probe: Probe) -> Subgroup:
    return Subgroup(probe.members, probe.sample.others(probe.target))


def surest(probe: Probe) -> Subgroup:
    return _extremes(probe.members, Verdict.of(probe.sample.reading.logs[probe.members], probe.target).odds)


def strangest(probe: Probe) -> Subgroup:
    """Those that are least like any image of the other classes."""
    distances = probe.spread.whitened(probe.sample.traces(probe.members) - probe.spread.mean).norm(dim=1)
    return _extremes(probe.members, distances)


def outlying(probe: Probe) -> Subgroup:
    """By the one trace in which a part of the class lies farthest beyond nearly all images of the other classes."""
    members, others = (probe.sample.traces(numbers) for numbers in (probe.members, whole_class(probe).contrast))
    members, others = (torch.cat([traces, -traces], 1) for traces in (members, others))
    usual, far = others.quantile(torch.tensor([0.5, 1 - _RAREST / 4]).to(others), dim=0)
    typical = members.topk(_size(len(members)), dim=0).values[-1]
    excess = (typical - far) / (far - usual + 0.1 * members.std(0) + 1e-6)
    return _extremes(probe.members, members[:, excess.argmax()])


def by_concept(probe: Probe, count: int) -> Iterator[Subgroup]:
    """For the concepts that set a part of the class apart most clearly, the images in which they are strongest."""
    activations = probe.sample.reading.activations
    if activations.ndim != 4:
        return
    members = probe.members[:_MAX_IMAGES]
    others = whole_class(probe).contrast[:_MAX_IMAGES]
    centre = centre_of(some_places(activations[others], probe.random))
    patterns = Patterns.of(some_places(activations[members], probe.random), centre, _CONCEPTS)
    if not len(patterns.patterns):  # The layer is silent on this class.
        return
    maps = patterns.maps(activations[members])
    peaks = maps.amax((2, 3))
    elsewhere = patterns.maps(activations[others]).amax((2, 3))
    strongest = peaks.topk(_size(len(members)), dim=0)
    prominence = (strongest.values.mean(0) - elsewhere.mean(0)) / elsewhere.std(0).clamp_min(1e-6)
    for concept in prominence.argsort(descending=True, stable=True)[:count]:
        group = _extremes(members, peaks[:, concept])
        yield group._replace(maps=maps[np.searchsorted(members, group.members), concept][:, None])


def carriers(trial: Trial) -> Subgroup:
    """The images that have what a change adds. If most of their class lacks it, they are set against those."""
    probe = trial.probe
    rest = len(probe.members) - len(trial.carriers)
    if rest < len(trial.carriers):
        return Subgroup(trial.carriers, whole_class(probe).contrast)
    least_like = as_array(trial.member_scores.argsort(stable=True)[: rest * 3 // 4])
    return Subgroup(trial.carriers, np.sort(probe.members[least_like]))


def _size(members: int) -> int:
    return min(members // 2, max(_MIN_SIZE, round(_RAREST * members)))


def _extremes(members: np.ndarray, scores: Tensor) -> Subgroup:
    """The highest against the lowest. Both are of one class, so they differ less in their subject."""
    ranked = members[as_array(scores.argsort(descending=True, stable=True))]
    size = _size(len(members))
    return Subgroup(ranked[:size], ranked[::-1][: max(size, len(members) // 4)].copy())
