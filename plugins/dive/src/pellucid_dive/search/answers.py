"""Turns a batch's candidates into its result. The last word is the model's, on the very arrays that the user gets."""

from typing import Self

import attrs
import numpy as np
import torch

from pellucid import Counterfactual
from pellucid.data import as_array
from pellucid_dive.images.pixels import Pixels
from pellucid_dive.images.queries import Queries
from pellucid_dive.search.candidates import KINDS, Candidates
from pellucid_dive.search.descent import SearchOutcome, SearchProblem

ALREADY_THERE = "The image already has the target class."
_ALIKE = 0.05  # Two answers closer than this share of their change count as one.


@attrs.frozen(eq=False)
class Answers:
    """Changed images in the input's own form, with what the model says of each."""

    queries: Queries
    pixels: Pixels
    probability: float  # The least that the target must get.
    rows: np.ndarray  # For each answer, its image.
    images: np.ndarray
    probabilities: np.ndarray  # (answers, classes)
    extras: dict[str, np.ndarray]
    reached: np.ndarray  # For each image, the highest probability that the latent search gave the target.

    @classmethod
    def confirmed(
        cls,
        queries: Queries,
        problem: SearchProblem,
        outcome: SearchOutcome,
        candidates: Candidates,
        probability: float,
    ) -> Self:
        """Ask the model about each candidate."""
        descended = candidates.slots >= 0
        latent_changes = outcome.changes[candidates.rows, candidates.slots]
        images = queries.images[:0]
        probabilities = queries.probabilities[:0]
        if len(candidates):
            changed = problem.images[candidates.rows] + candidates.changes
            images = queries.like_input(problem.classifier.model_input(changed))
            probabilities = problem.classifier.adapter.probabilities(images)
            if not descended.all():  # A borrowed change did not come from the code, so see how it moves the code.
                encoded = problem.space.encode(changed)[0] - problem.codes[candidates.rows]
                latent_changes = torch.where(descended[:, None], latent_changes, encoded)
        extras = {
            "kinds": np.array(KINDS)[as_array(candidates.kinds)],
            "latent_changes": as_array(latent_changes),
            "steps": as_array(outcome.steps[candidates.rows, candidates.slots] * descended).astype(int),
            "masks": as_array(candidates.slots),
        }
        reached = as_array(outcome.odds.amax(1).sigmoid())
        pixels = problem.classifier.pixels
        return cls(queries, pixels, probability, as_array(candidates.rows), images, probabilities, extras, reached)

    def row(self, number: int, count: int, steps: int) -> Counterfactual:
        """The nearest `count` valid answers for one image, or why it has none after so many `steps`."""
        queries = self.queries
        original = queries.images[number]
        target = queries.targets[number]
        start = queries.probabilities[number]
        if self._valid(start[None], target)[0]:
            reason: str | None = ALREADY_THERE
            images = original[None]
            probabilities = start[None]
            extras = {name: np.zeros((1, *values.shape[1:]), values.dtype) for name, values in self.extras.items()}
        else:
            chosen = np.flatnonzero(self.rows == number)
            chosen = chosen[self._valid(self.probabilities[chosen], target)]
            reason = None if len(chosen) else self._why_none(number, steps)
            images = self.images[chosen]
            probabilities = self.probabilities[chosen]
            extras = {name: values[chosen] for name, values in self.extras.items()}

        changes = self.pixels.changes(images, original)
        distances = np.abs(changes).mean(axis=(1, 2, 3), dtype=float)
        kept = _without_repeats(changes, distances)[:count]
        return Counterfactual(
            original=queries.returned(original.copy()),
            original_prediction=queries.classes[start.argmax()],
            original_probability=start[target].item(),
            target=queries.classes[target],
            instances=queries.returned(images[kept]),
            predictions=np.repeat(np.array([queries.classes[target]]), len(kept)),
            probabilities=probabilities[kept, target],
            distances=distances[kept],
            reason=reason,
            extras={name: values[kept] for name, values in extras.items()},
        )

    def _valid(self, probabilities: np.ndarray, target: int) -> np.ndarray:
        return (probabilities.argmax(axis=1) == target) & (probabilities[:, target] >= self.probability)

    def _why_none(self, number: int, steps: int) -> str:
        if self.reached[number] >= self.probability > 0.5:
            return "The search flipped the model only with a change too faint to see, which explains nothing."
        return (
            f"In {steps} steps the target's probability reached {self.reached[number]:.3g}, "
            f"and it must be the likeliest class with {self.probability:g}. Try more steps or a better generator."
        )


def _without_repeats(changes: np.ndarray, distances: np.ndarray) -> list[int]:
    """The positions of the changes, the nearest first, leaving out any that is next to an earlier one."""
    kept: list[int] = []
    for i in np.argsort(distances, kind="stable"):
        if all(np.abs(changes[i] - changes[j]).mean() > _ALIKE * distances[i] for j in kept):
            kept.append(i)
    return kept
