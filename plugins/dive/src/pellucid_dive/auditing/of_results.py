"""Turns many counterfactuals into a few recurring directions, and says which attributes they move."""

import os
from typing import Any

import attrs
import numpy as np

from pellucid import Counterfactuals, OptionError, options
from pellucid.toolkit import without_autocast
from pellucid_dive.attributes.scoring import Attributes
from pellucid_dive.attributes.shifts import MIN_IMAGES, AttributeChanges
from pellucid_dive.evaluation.pairs import Pairs
from pellucid_dive.images.phrase_scores import SIGLIP
from pellucid_dive.images.pixels import Pixels
from pellucid_dive.results.audit import Audit
from pellucid_dive.results.direction import Direction

_EXAMPLES = 3  # The pairs of pictures that a direction shows.
_RESTARTS = 10  # K-means finds only a local optimum, so the best of several runs is taken.
_KMEANS_ROUNDS = 30
_MEMBER_COSINE = 0.5  # The least cosine between a change and its direction.
_SAME_LINE_COSINE = 0.5  # Directions closer than this are one.
_UNPRUNED = (
    "No attribute can be named, as these counterfactuals were not pruned and so also change what the model ignores. "
    "Explain with prune=True and residual=True, or use dive.audit(images)."
)


@without_autocast()
def audit(
    result: Counterfactuals,
    attributes: Any = None,
    *,
    directions: int = 5,
    threshold: float = 0.2,
    confidence: float = 0.95,
    phrase_model: str | os.PathLike[str] = SIGLIP,
) -> Audit:
    """What the classifier leans on, from DiVE's counterfactuals for many images.

    Its directions summarise those counterfactuals. `dive.audit(images)` also tests each one on other images.

    Args:
        result: What `explain` returned, for a hundred images or more.
        attributes: For each name, a phrase, or a function or module from images to one score an image, or to several.
        directions: The most directions to report.
        threshold: A shift is notable if its whole interval lies this many standard deviations from zero.
        confidence: The chance that all intervals at once hold their true shifts.
        phrase_model: The name or folder of the SigLIP model that scores phrases.
    """
    check_options(directions, threshold, confidence)
    pairs = Pairs.of(result)
    if "latent_changes" not in result[0].extras:
        raise OptionError("The audit needs latent changes, which only the counterfactuals of dive have.")
    changes = np.concatenate([result[row].extras["latent_changes"] for row in np.unique(pairs.owners)]).astype(float)
    changes /= np.linalg.norm(changes, axis=1, keepdims=True).clip(min=1e-12)
    requested = Attributes.of(attributes, phrase_model, Pixels.of(pairs.layout, pairs.value_range, "cpu"))
    moves = AttributeChanges.of(pairs, requested, threshold, confidence)
    shifts = moves.towards(pairs.targets)
    # Counterfactuals that no search of ours made have no options, and are taken to be what the model needs.
    is_pruned = result.info.details.get("pruned", not result.info.options)
    if not is_pruned:
        shifts = [attrs.evolve(shift, notable=False) for shift in shifts]
    leans_on = {shift.attribute for shift in shifts if shift.notable}

    recurring = []
    lines = recurring_lines(changes, directions, np.random.default_rng(result.info.seed))
    cosines = changes @ lines.T
    for number, line in enumerate(lines):
        closeness = np.abs(cosines[:, number]) * (np.abs(cosines).argmax(axis=1) == number)
        members = np.argsort(-closeness, kind="stable")[: (closeness >= _MEMBER_COSINE).sum()]
        typical = members[np.sort(np.unique(pairs.owners[members], return_index=True)[1])]
        if len(typical) < MIN_IMAGES:
            continue
        shown = typical[:_EXAMPLES]
        along = moves.shifts({None: members}, np.sign(cosines[:, number]))
        direction = Direction(
            share=len(typical) / len(result),
            rows=pairs.owners[typical],
            vector=line,
            before=pairs.originals[pairs.owners[shown]],
            after=pairs.instances[shown],
            flips=tuple((result[row].original_prediction, result[row].target) for row in pairs.owners[shown]),
            attributes=tuple(shift.attribute for shift in along if shift.notable and shift.attribute in leans_on),
        )
        recurring.append(direction)
    return Audit(
        info=attrs.evolve(result.info, details={"threshold": threshold, "confidence": confidence}),
        directions=tuple(sorted(recurring, key=lambda direction: -direction.share)),
        shifts=tuple(shifts),
        images=len(result),
        found=len(np.unique(pairs.owners)),
        layout=pairs.layout,
        value_range=pairs.value_range,
        notes=(_UNPRUNED,) if requested and not is_pruned else (),
    )


def check_options(directions: int, threshold: float, confidence: float) -> None:
    options.whole(1).verify("directions", directions)
    options.number(0).verify("threshold", threshold)
    options.between(0, 1).verify("confidence", confidence)


def recurring_lines(units: np.ndarray, max_lines: int, rng: np.random.Generator) -> np.ndarray:
    """Distinct lines through the origin that unit vectors lie close to: k-means that ignores signs."""

    def closeness(lines: np.ndarray) -> float:
        return np.square(units @ lines.T).max(axis=1).sum()

    for count in range(min(max_lines, len(units)), 0, -1):
        starts = (units[rng.choice(len(units), count, replace=False)] for _ in range(_RESTARTS))
        lines = max((_kmeans(units, start) for start in starts), key=closeness)
        if np.abs(np.triu(lines @ lines.T, 1)).max() < _SAME_LINE_COSINE:
            break
    return lines


def _kmeans(units: np.ndarray, lines: np.ndarray) -> np.ndarray:
    for _ in range(_KMEANS_ROUNDS):
        cosines = units @ lines.T
        nearest = np.abs(cosines).argmax(axis=1)[:, None] == np.arange(len(lines))
        pulled = (cosines * nearest).T @ units + 1e-9 * lines  # One power iteration for each cluster.
        lines = pulled / np.linalg.norm(pulled, axis=1, keepdims=True).clip(min=1e-30)
    return lines
