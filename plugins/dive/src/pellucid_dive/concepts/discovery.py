"""Finds a class's concepts on one half of its images, and tests them on the other."""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np
import torch
from torch import Tensor

from pellucid.data import as_array, batches
from pellucid_dive.concepts import removal
from pellucid_dive.concepts.patterns import Patterns, centre_of, some_places
from pellucid_dive.concepts.significance import MIN_VALUES, RISK, interval, is_positive
from pellucid_dive.images import layers
from pellucid_dive.images.classifier import Classifier
from pellucid_dive.results.concepts import Concept

AT_ONCE = 32  # Images in one step, and in the test of one concept.
_LAYER_VALUES = 2**24  # The most activations that are held at once.
_PATTERNS = 2  # For each concept that is asked for. The others take up what adds little to the score.
_CLEAREST = 3  # A concept occurs in an image where it is half as strong as in so many of its best ones.
_NEGLIGIBLE = 0.01  # As a share of a class's score, and as a change of log-odds, which is 1% of the odds.
_CROPS = 6
_CROP_SIDE = 0.4  # As a share of the image's.


@attrs.frozen(eq=False)
class Discovery:
    classifier: Classifier
    originals: np.ndarray  # As the model takes them, in random order.
    rows: np.ndarray  # The number of each among the user's images.
    odds: np.ndarray  # The log-odds of the class that the model gives each.
    layer: str
    count: int  # The most concepts of one class.
    tests: int  # The most concepts of all classes, which share the risk of a false confirmation.
    random: torch.Generator

    def concepts(self, members: np.ndarray, target: int, label: Any) -> Iterator[Concept]:
        """Of the class at position `target`, which the model gives these images. The largest share comes first."""
        seen = min(len(members) // 2, self._capacity)
        images = self._images(members[:seen])
        activations, gradients = layers.gradients(self.classifier, images, self.layer, self._centre)
        patterns = Patterns.of(some_places(activations, self.random), self._centre, _PATTERNS * self.count)
        if not len(patterns.patterns):
            return
        seen_maps = patterns.maps(activations)
        added = patterns.credit(seen_maps, gradients).sum((0, 2, 3))
        usual = patterns.credit(self._usual_maps(patterns, members), gradients).sum((0, 2, 3))
        credits = as_array((added - usual.relu()).relu())
        chosen = np.argsort(-credits, kind="stable")[: self.count]
        chosen = chosen[credits[chosen] > _NEGLIGIBLE * credits.sum()]
        all_maps = itertools.chain([seen_maps], self._maps(patterns, members[seen:]))
        maps = np.concatenate([as_array(part)[:, chosen] for part in all_maps])
        for weights, share in zip(maps.swapaxes(0, 1), credits[chosen] / credits.sum(), strict=True):
            yield Concept(target=label, share=float(share), **self._found(weights, members, seen, target))

    @functools.cached_property
    def colour(self) -> Tensor:
        """(channels, 1, 1): what a concept is painted over with."""
        return self._images(slice(AT_ONCE)).transpose(0, 1).flatten(1).median(1).values[:, None, None]

    @functools.cached_property
    def _capacity(self) -> int:
        """Of how many images the activations may be held at once."""
        one = layers.gradients(self.classifier, self._images(slice(1)), self.layer).activations
        return max(MIN_VALUES, _LAYER_VALUES // one.numel())

    @functools.cached_property
    def _centre(self) -> Tensor | None:
        """Over images of all classes."""
        images = self._images(slice(min(2 * AT_ONCE, self._capacity)))
        activations = torch.cat([found.maps[0] for found in layers.passes(self.classifier, images, [self.layer])])
        return centre_of(some_places(activations, self.random))

    def _images(self, numbers: np.ndarray | slice) -> Tensor:
        """From -1 to 1, on the model's device."""
        return self.classifier.pixels.from_model(self.originals[numbers])

    def _maps(self, patterns: Patterns, numbers: np.ndarray) -> Iterator[Tensor]:
        for part in batches.slices(len(numbers), AT_ONCE):
            for found in layers.passes(self.classifier, self._images(numbers[part]), [self.layer]):
                yield patterns.maps(found.maps[0])

    def _usual_maps(self, patterns: Patterns, members: np.ndarray) -> Tensor | float:
        """The mean in other classes. What they have as well, such as a transformer's positions, tells nothing."""
        others = np.setdiff1d(np.arange(len(self.originals)), members)[:AT_ONCE]
        return torch.cat(list(self._maps(patterns, others))).mean(0) if len(others) else 0

    def _found(self, maps: np.ndarray, members: np.ndarray, seen: int, target: int) -> dict[str, Any]:
        """The fields of the concept with these (images, rows, columns) weights. It was found on the first `seen`."""
        peaks = maps.max(axis=(1, 2))
        clearest = np.sort(peaks[:seen])[-_CLEAREST:]
        occurs = peaks > clearest.mean() / 2
        strongest = np.argsort(-peaks, kind="stable")[: occurs.sum()]
        places = np.stack([removal.places_of(maps[number]) for number in strongest])
        fields = {
            "rows": self.rows[members[strongest]],
            "places": places,
            "example": self.originals[members[strongest[0]]].copy(),
            "crops": np.stack([self._crop(members[number], maps[number]) for number in strongest[:_CROPS]]),
            "tested": self.rows[:0],
        }
        # The images are in random order, so the first held-out ones are a fair sample.
        tested = np.isin(strongest, (seen + np.flatnonzero(occurs[seen:]))[:AT_ONCE])
        if tested.sum() >= MIN_VALUES:
            fields |= self._removed(members[strongest[tested]], places[tested], target)
        return fields

    def _crop(self, number: int, weights: np.ndarray) -> np.ndarray:
        """The part of an image around the place with the largest weight."""
        layout = self.classifier.pixels.layout
        peak = np.unravel_index(weights.argmax(), weights.shape)
        spans = []
        for cell, cells, side in zip(peak, weights.shape, (layout.height, layout.width), strict=True):
            length = math.ceil(_CROP_SIDE * side)
            start = int(np.clip(round((cell + 0.5) * side / cells - length / 2), 0, side - length))
            spans.append(slice(start, start + length))
        crop: np.ndarray = layout.from_first(layout.to_first(self.originals[number, None])[..., *spans])[0]
        return crop

    def _removed(self, numbers: np.ndarray, places: np.ndarray, target: int) -> dict[str, Any]:
        images = self._images(numbers)
        targets = torch.full((len(images),), target, device=images.device)

        def odds_without(cells: np.ndarray) -> np.ndarray:
            return as_array(self.classifier.judge(removal.painted(images, cells, self.colour), targets).odds)

        before = self.odds[numbers]
        falls = before - odds_without(places)
        control_falls = before - odds_without(removal.moved(places, self.random))
        leads = falls, falls - control_falls
        return {
            "tested": self.rows[numbers],
            "effect": float(falls.mean()),
            "interval": interval(falls),
            "control": float(control_falls.mean()),
            "confirmed": all(is_positive(lead - _NEGLIGIBLE, RISK / self.tests) for lead in leads),
        }
