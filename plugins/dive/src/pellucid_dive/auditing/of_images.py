"""The audit of a classifier on real images: changes are found on one half of them, and tested on the other."""

import functools
import math
from typing import Self

import attrs
import numpy as np
import torch
from torch import Tensor

from pellucid import DataError, Run
from pellucid.data import as_array, batches
from pellucid.toolkit import format_list
from pellucid_dive.auditing import confirmation, discovery, edits, wording
from pellucid_dive.auditing.attributes import Attributes
from pellucid_dive.auditing.confirmation import Evidence
from pellucid_dive.auditing.edits import Edit
from pellucid_dive.auditing.shifts import AttributeChanges
from pellucid_dive.auditing.trials import Probe
from pellucid_dive.evaluation.pairs import Pairs
from pellucid_dive.generator.latent_space import LatentSpace
from pellucid_dive.images.classifier import Classifier
from pellucid_dive.images.queries import Queries
from pellucid_dive.results.audit import Audit, Direction, Shift
from pellucid_dive.search.candidates import Candidates, ImageBatch, borrow, refine
from pellucid_dive.search.descent import SearchSettings
from pellucid_dive.search.donors import Donors

MIN_OF_A_CLASS = 8  # Half of them suggest the changes towards that class.
MIN_OTHERS = 20  # Half of them are tested. Fewer could not tell a change from its control.
_EXAMPLES = 3  # The pairs of pictures that a direction shows.
_PATCHES = 2  # For each image on which attributes are measured.


@attrs.frozen
class Budget:
    """How many images each stage uses. Large images cost more, so fewer of them are taken."""

    read: int
    probed: int  # For each target class, to find changes.
    tested: int  # For each change.
    measured: int  # To measure the attributes.

    @classmethod
    def of(cls, shape: tuple[int, ...]) -> Self:
        values = math.prod(shape)

        def images_within(total_values: int, at_least: int, at_most: int) -> int:
            return min(at_most, max(at_least, total_values // values))

        return cls(
            read=images_within(2**26, at_least=200, at_most=4096),
            probed=images_within(2**22, at_least=24, at_most=64),
            tested=images_within(2**24, at_least=64, at_most=256),
            measured=images_within(2**23, at_least=48, at_most=192),
        )


@attrs.frozen(eq=False)
class ImageAudit:
    run: Run
    classifier: Classifier
    queries: Queries  # In random order.
    rows: np.ndarray  # The number of each among the user's images.
    space: LatentSpace | None
    confidence: float

    @functools.cached_property
    def budget(self) -> Budget:
        return Budget.of(self.queries.images.shape[1:])

    @functools.cached_property
    def predicted(self) -> np.ndarray:
        """The position of the model's class for each image."""
        return np.asarray(self.queries.probabilities.argmax(axis=1))

    @functools.cached_property
    def is_held_out(self) -> np.ndarray:
        """Every second image of each class."""
        held_out = np.zeros(len(self.predicted), bool)
        held_out[np.argsort(self.predicted, kind="stable")[1::2]] = True
        return held_out

    @functools.cached_property
    def targets(self) -> list[int]:
        """The classes with enough images, in them and outside them, for an audit."""
        classes, counts = np.unique(self.predicted, return_counts=True)
        total = len(self.predicted)
        commonest = format_list([self.queries.classes[classes[counts.argmax()]]])
        enough = (counts >= MIN_OF_A_CLASS) & (total - counts >= MIN_OTHERS)
        if len(classes) == 1 and total >= MIN_OF_A_CLASS + MIN_OTHERS:
            raise DataError(
                f"The model gives all {total} images one class, {commonest}. The audit compares classes, so add "
                "images of another. If these are of several, check that they are scaled as the model expects."
            )
        if not enough.any():
            raise DataError(
                f"There are too few images to confirm anything: the model gives {counts.max()} of the {total} its "
                f"commonest class, {commonest}. The audit needs {MIN_OF_A_CLASS} images of one class and "
                f"{MIN_OTHERS} of other classes, and does well with a few hundred."
            )
        return list(map(int, classes[enough]))

    def result(self, attributes: Attributes, settings: SearchSettings, max_directions: int, threshold: float) -> Audit:
        findings = self.findings()[:max_directions]
        shifts = self.shifts(attributes, settings, threshold) if attributes else []
        leans_on = [shift.attribute for shift in shifts if shift.notable]
        directions = tuple(self.direction(finding, attributes, leans_on, threshold) for finding in findings)
        notes = []
        if left_out := [self.queries.classes[c] for c in np.unique(self.predicted) if c not in self.targets]:
            notes.append(f"There are too few images to look for changes towards {format_list(left_out)}.")
        measured = {shift.target for shift in shifts}
        unmeasured = [self.queries.classes[c] for c in self.targets if self.queries.classes[c] not in measured]
        if attributes and unmeasured:
            notes.append(
                f"Too few images could be flipped towards {format_list(unmeasured)} to measure the attributes."
            )
        return Audit(
            info=self.run.info(threshold=threshold, confidence=self.confidence),
            directions=directions,
            shifts=tuple(shifts),
            images=len(self.rows),
            found=len({row for direction in directions for row in direction.rows}),
            layout=self.classifier.pixels.layout,
            value_range=self.classifier.pixels.value_range,
            held_out=int(self.is_held_out.sum()),
            notes=tuple(notes),
        )

    def findings(self) -> list[Evidence]:
        """The changes that hold on the held-out images, the strongest and smallest first."""
        evidence: list[Evidence] = []
        with self.run.progress(len(self.targets), "audit") as bar:
            bar.bar_format = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"
            for number, target in enumerate(self.targets, 1):
                bar.set_postfix_str(f"towards {self.queries.classes[target]}", refresh=False)
                probe = self._probe(self._others(target, held_out=False)[: self.budget.probed], target)
                proposals = self._proposals(probe)
                trials = []
                for edit in proposals:
                    trials.append(discovery.cut_down(probe, edit))
                    bar.update(1 / (len(proposals) + 1))
                promising = [trial for trial in trials if trial.score >= confirmation.MIN_SCORE / 2]
                held_out = self._probe(self._tested(target), target)
                evidence += [Evidence.of(trial.change, held_out) for trial in discovery.distinct(probe, promising)]
                bar.update(number - bar.n)
        findings = [change for change in evidence if change.is_finding(self.confidence)]
        return sorted(findings, key=lambda finding: -finding.priority)

    def direction(self, evidence: Evidence, attributes: Attributes, leans_on: list[str], threshold: float) -> Direction:
        """A finding as the user gets it."""
        tested = self._tested(evidence.target)
        target = self.queries.classes[evidence.target]
        flipped = tested[as_array(evidence.flips)]
        # An image's place among the tested ones decides which donor it gets, so all are changed before any is chosen.
        tested_images = self._images(tested)
        shown = self._tensor(np.flatnonzero(evidence.flips)[: self.budget.measured])
        images = tested_images[shown]
        changes = evidence.change(tested_images)[shown]
        before = self.queries.images[flipped[: len(images)]]
        after = self._as_input(images + changes)
        moved = []
        if leans_on:
            pairs = self._pairs(before, after, np.arange(len(images)), np.full(len(images), evidence.target))
            shifts = AttributeChanges.of(pairs, attributes, threshold, self.confidence).towards(pairs.targets)
            moved = [shift.attribute for shift in shifts if shift.notable and shift.attribute in leans_on]
        return Direction(
            description=wording.description(evidence, changes, target),
            kind=evidence.change.edit.kind,
            target=target,
            flip_rate=confirmation.rate(evidence.flips),
            flip_interval=confirmation.interval(evidence.flips, self.confidence),
            control_rate=confirmation.rate(evidence.control_flips),
            control_interval=confirmation.interval(evidence.control_flips, self.confidence),
            tested=self.rows[tested],
            area=evidence.area,
            size=evidence.size,
            share=len(flipped) / len(self.rows),
            rows=self.rows[flipped],
            vector=self._latent_direction(images[:_EXAMPLES], changes[:_EXAMPLES]),
            before=before[:_EXAMPLES],
            after=after[:_EXAMPLES],
            flips=tuple((self.queries.classes[source], target) for source in self.predicted[flipped[:_EXAMPLES]]),
            attributes=tuple(moved),
        )

    def shifts(self, attributes: Attributes, settings: SearchSettings, threshold: float) -> list[Shift]:
        """How the attributes move when held-out images are changed by no more than the model needs."""
        numbers = np.flatnonzero(self.is_held_out)[: self.budget.measured]
        numbers, targets = self._with_targets(numbers)
        donor_rows = np.flatnonzero(~self.is_held_out)[: self.budget.read // 4]
        donors = Donors(self._images(donor_rows), self._tensor(self.predicted[donor_rows]))
        owners = []
        changed = []
        ignored = []
        for part in self.run.steps(list(batches.slices(len(numbers), self.budget.probed // 4)), "attributes"):
            batch = ImageBatch(self.classifier, self._images(numbers[part]), self._tensor(targets[part]), settings)
            borrowed, idle = borrow(batch, donors, self._tensor(self.predicted[numbers[part]]), _PATCHES)
            candidates = refine(batch, Candidates.joined(borrowed))
            owners.append(part.start + as_array(candidates.rows))
            changed.append(self._as_input(batch.images[candidates.rows] + candidates.changes))
            ignored.append(self._as_input(idle))
        owner = np.concatenate(owners)
        if not len(owner):
            return []
        pairs = self._pairs(self.queries.images[numbers], np.concatenate(changed), owner, targets[owner])
        pairs = attrs.evolve(pairs, ignored=np.concatenate(ignored))
        return AttributeChanges.of(pairs, attributes, threshold, self.confidence).towards(pairs.targets)

    def _with_targets(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The images that can be given another audited class, and such a class for each, all about equally often."""
        choices = [[target for target in self.targets if target != source] for source in self.predicted[numbers]]
        chosen = [(numbers[i], others[i % len(others)]) for i, others in enumerate(choices) if others]
        usable, targets = np.array(chosen, int).reshape(-1, 2).T
        return usable, targets

    def _proposals(self, probe: Probe) -> list[Edit]:
        members = np.flatnonzero((self.predicted == probe.target) & ~self.is_held_out)
        sources = self._images(self._others(probe.target, held_out=False)[: self.budget.tested])
        donors = self._images(members[: self.budget.tested])
        proposals = discovery.proposals(probe, sources, donors)
        if self.space is not None:
            proposals.append(edits.latent(self.space, sources, donors))
        return proposals

    def _others(self, target: int, held_out: bool) -> np.ndarray:
        return np.flatnonzero((self.predicted != target) & (self.is_held_out == held_out))

    def _tested(self, target: int) -> np.ndarray:
        return self._others(target, held_out=True)[: self.budget.tested]

    def _probe(self, numbers: np.ndarray, target: int) -> Probe:
        random = torch.Generator().manual_seed(self.run.options["seed"])
        return Probe(self.classifier, self._images(numbers), target, random)

    def _latent_direction(self, images: Tensor, changes: Tensor) -> np.ndarray:
        if self.space is None:
            return np.empty(0)
        moved = self.space.encode(images + changes)[0] - self.space.encode(images)[0]
        return as_array(torch.nn.functional.normalize(moved.mean(0), dim=0))

    def _pairs(self, originals: np.ndarray, changed: np.ndarray, owners: np.ndarray, targets: np.ndarray) -> Pairs:
        labels = np.array(self.queries.classes, object)[targets]
        pixels = self.classifier.pixels
        return Pairs(originals, changed, owners, labels, pixels.layout, pixels.value_range, np.full(len(owners), None))

    def _images(self, numbers: np.ndarray) -> Tensor:
        return self.classifier.pixels.from_model(self.queries.images[numbers])

    def _as_input(self, images: Tensor) -> np.ndarray:
        return self.queries.like_input(self.classifier.model_input(images))

    def _tensor(self, positions: np.ndarray) -> Tensor:
        return torch.tensor(positions, device=self.classifier.pixels.low.device)
