"""Redraws a batch of images. The last word is the model's, on the very arrays that the user gets."""

from typing import Any, Self

import attrs
import numpy as np
import torch
from scipy import special
from torch import Tensor

from pellucid import Counterfactual, NetworkAdapter
from pellucid.data import as_array
from pellucid_dive.exaggeration.networks import Redrawer
from pellucid_dive.exaggeration.sides import Sides
from pellucid_dive.images.classifier import Classifier, log_odds
from pellucid_dive.images.pixels import Pixels
from pellucid_dive.images.queries import Queries
from pellucid_dive.images.visibility import is_plain_to_see
from pellucid_dive.search.answers import ALREADY_THERE
from pellucid_dive.search.pruning import without_ignored

# The generator misses its aim a little, so it is asked for more than is needed, and for still more after a miss.
_EXTRA_ODDS = 1.0, 2.5, 5.0
_MAX_ODDS = 30.0  # The generator is told no larger log-odds.


@attrs.frozen(eq=False)
class Batch:
    """Encoded images. The targets of `queries` are sides."""

    queries: Queries
    sides: Sides
    redrawer: Redrawer
    classifier: Classifier
    prunes: bool
    images: Tensor  # From -1 to 1.
    encoding: Tensor
    present: Tensor  # The log-odds of side 1.

    @classmethod
    @torch.no_grad()
    def of(cls, adapter: Any, queries: Queries, sides: Sides, redrawer: Redrawer, pixels: Pixels, prunes: bool) -> Self:
        classifier = Classifier(NetworkAdapter.of(adapter), pixels, queries.whole)
        images = pixels.from_model(queries.images)
        # Probabilities round to 0 or 1 where the log-odds still tell the generator how far it has to go.
        present = odds_of(classifier, sides, images)
        return cls(queries, sides, redrawer, classifier, prunes, images, redrawer.encode(images), present)

    @torch.no_grad()
    def redrawn(self, rows: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """These images at the `wanted` log-odds of their targets, in the input's form, and their probabilities."""
        at = torch.from_numpy(rows).to(self.images.device)
        of_side_1 = np.where(self.queries.targets[rows] == 1, wanted, -wanted)
        odds = torch.from_numpy(of_side_1.astype(np.float32)).to(self.present)
        originals = self.images[at]
        redrawn = self.redrawer.redraw(originals, self.encoding[at], self.present[at], odds)
        if self.prunes:
            positions = torch.full_like(at, self.sides.position)
            redrawn = originals + without_ignored(self.classifier, originals, redrawn - originals, positions)
        images = self.queries.like_input(self.classifier.model_input(redrawn))
        return images, self.classifier.adapter.probabilities(images)

    def walks(self, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each image at each wanted probability of its target, and the probability that it really has."""
        rows = np.arange(len(self.queries)).repeat(len(wanted))
        targets = self.queries.targets[rows]
        images, probabilities = self.redrawn(rows, np.tile(special.logit(wanted), len(self.queries)))
        return images, self._of_targets(probabilities, targets)

    def counterfactuals(self, probability: float) -> list[Counterfactual]:
        queries = self.queries
        targets = queries.targets
        images = queries.images.copy()
        probabilities = queries.probabilities.copy()
        reasons = np.full(len(queries), None, object)
        found = self._valid(probabilities, targets, probability)
        reasons[found] = ALREADY_THERE

        for extra in _EXTRA_ODDS:
            rows = np.flatnonzero(~found)
            if not len(rows):
                break
            wanted = np.full(len(rows), max(log_odds(probability), 0) + extra)
            images[rows], probabilities[rows] = self.redrawn(rows, wanted)
            found[rows] = self._valid(probabilities[rows], targets[rows], probability) & self._visible(rows, images)

        reached = self._of_targets(probabilities, targets)
        flipped = self._valid(probabilities, targets, probability)
        for row in np.flatnonzero(~found):
            reasons[row] = _why_none(flipped[row], reached[row], probability)
        return self._rows(images, probabilities, found, reasons)

    def _rows(
        self, images: np.ndarray, probabilities: np.ndarray, found: np.ndarray, reasons: np.ndarray
    ) -> list[Counterfactual]:
        queries = self.queries
        classes = self.sides.classes
        originals = queries.returned(queries.images.copy())
        instances = queries.returned(images)
        before = self._of_targets(queries.probabilities, queries.targets)
        reached = self._of_targets(probabilities, queries.targets)
        distances = np.abs(self.classifier.pixels.changes(images, queries.images)).mean(axis=(1, 2, 3), dtype=float)
        rows = []
        for number, target in enumerate(queries.targets):
            answer = slice(number, number + int(found[number]))
            row = Counterfactual(
                original=originals[number],
                original_prediction=classes[queries.probabilities[number].argmax()],
                original_probability=before[number].item(),
                target=queries.classes[target],
                instances=instances[answer],
                predictions=np.array([classes[probabilities[number].argmax()]])[: int(found[number])],
                probabilities=reached[answer],
                distances=distances[answer],
                reason=reasons[number],
            )
            rows.append(row)
        return rows

    def _of_targets(self, probabilities: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return self.sides.shares(probabilities)[np.arange(len(targets)), targets]

    def _valid(self, probabilities: np.ndarray, targets: np.ndarray, probability: float) -> np.ndarray:
        is_on_side = self.sides.of_images(probabilities) == targets
        return is_on_side & (self._of_targets(probabilities, targets) >= probability)

    def _visible(self, rows: np.ndarray, images: np.ndarray) -> np.ndarray:
        originals = self.images[torch.from_numpy(rows).to(self.images.device)]
        return as_array(is_plain_to_see(originals, self.classifier.pixels.from_model(images[rows]) - originals))


def odds_of(classifier: Classifier, sides: Sides, images: Tensor, *, with_gradient: bool = False) -> Tensor:
    """The log-odds of side 1. Past the limit they are cut off, but keep their gradient."""
    positions = torch.full((len(images),), sides.position, device=images.device)
    odds = (classifier.verdict if with_gradient else classifier.judge)(images, positions).odds.to(images)
    return odds.detach().clamp(-_MAX_ODDS, _MAX_ODDS) + (odds - odds.detach())


def _why_none(flipped: bool, reached: float, probability: float) -> str:
    if flipped:
        return "The generator flipped the model only with a change too faint to see, which explains nothing."
    return (
        f"In the redrawn image the target's probability reached {reached:.3g}, and it must be the model's answer with "
        f"{probability:g}. Train for more epochs, or on more images like this one."
    )
