"""The audit of a classifier on real images: changes are found on one half of them, and tested on the other."""

import itertools
from collections.abc import Iterator, Mapping, Sequence

import attrs
import numpy as np
import torch
from torch import Tensor

from pellucid import Run
from pellucid.data import as_array
from pellucid.toolkit import format_list
from pellucid_dive.attributes.reliance import Reliance, Untestable
from pellucid_dive.attributes.scoring import Attributes
from pellucid_dive.attributes.shifts import AttributeChanges
from pellucid_dive.auditing import confirmation, shortcuts, wording
from pellucid_dive.auditing.candidates import discovery
from pellucid_dive.auditing.confirmation import Evidence
from pellucid_dive.auditing.edits import Edit
from pellucid_dive.auditing.sample import Sample, images_within
from pellucid_dive.auditing.trials import Probe, Proposal, Trial
from pellucid_dive.evaluation.pairs import Pairs
from pellucid_dive.generator.latent_space import frozen
from pellucid_dive.generator.trained import Generator
from pellucid_dive.images.visibility import area_of, size_of
from pellucid_dive.results.audit import Audit, Shift
from pellucid_dive.results.direction import Direction
from pellucid_dive.traits import trait

_EXAMPLES = 3  # The pairs of pictures that a direction shows.
_MEASURED = 16  # The flipped images in which the attributes' shifts along a direction are measured.
_NOTABLE = 0.2  # Of such a shift, in standard deviations.
_MAX_TESTS = 2  # For each direction that is asked for. They share the risk of a false finding.


@attrs.frozen(eq=False)
class ImageAudit:
    run: Run
    sample: Sample
    generator: Generator | None
    attributes: Attributes
    max_directions: int
    threshold: float
    confidence: float

    def result(self, edits: Sequence[Edit]) -> Audit:
        sample = self.sample
        findings = list(itertools.islice(self._findings(), self.max_directions))
        verdicts = {trial: self._is_shortcut(trial, evidence) for trial, evidence in findings}
        shifts, notes = self._shifts(verdicts)
        leans_on = {shift.attribute for shift in shifts if shift.notable}
        directions = tuple(self._direction(trial, evidence, verdicts[trial], leans_on) for trial, evidence in findings)
        if left_out := [sample.classes[c] for c in np.unique(sample.predicted) if c not in sample.targets]:
            notes.insert(0, f"There are too few images to look for changes towards {format_list(left_out)}.")
        of_edits = {edit.name: self._of_edit(edit, leans_on) for edit in edits}
        return Audit(
            info=self.run.info(threshold=self.threshold, confidence=self.confidence),
            edits=of_edits,
            directions=directions,
            shifts=tuple(shifts),
            images=len(sample.rows),
            found=len({row for direction in directions for row in direction.rows}),
            layout=sample.classifier.pixels.layout,
            value_range=sample.classifier.pixels.value_range,
            held_out=int(sample.is_held_out.sum()),
            notes=tuple(notes),
        )

    @property
    def _seed(self) -> int:
        return self.run.options["seed"]

    @property
    def _risk(self) -> float:
        return (1 - self.confidence) / (_MAX_TESTS * self.max_directions)

    def _findings(self) -> Iterator[tuple[Trial, Evidence]]:
        """The changes that hold on the held-out images. Those have no part in their order either."""
        effort = discovery.Effort.of(self.sample)
        probes = (Probe.of(self.sample, target, self._seed) for target in self.run.steps(self.sample.targets, "audit"))
        for trial in discovery.best_changes(probes, effort, self.generator, _MAX_TESTS * self.max_directions):
            evidence = self._evidence(trial.probe.target, trial.proposal)
            if evidence.is_finding(self._risk):
                yield trial, evidence

    def _evidence(self, target: int, proposal: Proposal) -> Evidence:
        count = images_within(2**22, self.sample.shape, at_least=64, at_most=256)
        tested = self.sample.others(target, held_out=True)[:count]
        return Evidence.of(self.sample, target, tested, self.sample.changed(tested, proposal.change), self._seed)

    def _of_edit(self, edit: Edit, leans_on: set[str]) -> Direction:
        """Its target is the class whose probability it raises most."""
        sample = self.sample
        numbers = np.flatnonzero(~sample.is_held_out)[: images_within(2**22, sample.shape, at_least=48, at_most=256)]
        edited = sample.classifier.pixels.from_model(edit.made(sample.originals[numbers]))
        gains = as_array((sample.classifier.answers(edited).exp() - sample.reading.logs[numbers].exp()).sum(0))
        target = max(sample.possible_targets, key=gains.__getitem__)
        proposal = Proposal("edit", edit)
        probe = Probe.of(sample, target, self._seed)
        trial, evidence = Trial.of(probe, proposal).on(len(numbers)), self._evidence(target, proposal)
        direction = self._direction(trial, evidence, self._is_shortcut(trial, evidence), leans_on)
        direction.code["edit"] = edit.made
        return direction

    def _is_shortcut(self, trial: Trial, evidence: Evidence) -> bool:
        return evidence.is_finding(self._risk) and shortcuts.is_small_and_foreign(trial, evidence)

    def _shifts(self, is_shortcut: Mapping[Trial, bool]) -> tuple[list[Shift], list[str]]:
        """Those of all attributes, the largest effect first, and a note on each that cannot be tested."""
        attributes = self.attributes.each(self.sample.originals[:1])
        known = [trial.proposal.change for trial in is_shortcut]
        marks = [trial.proposal.change for trial in is_shortcut if is_shortcut[trial] and trial.proposal.is_painted]
        risk = (1 - self.confidence) / max(1, len(attributes))
        reliance = Reliance(self.sample, known, marks, self.threshold, risk, self._seed)
        shifts, notes = [], []
        for attribute in self.run.steps(attributes, "attributes"):
            try:
                shifts += reliance.shifts(attribute)
            except Untestable as reason:
                notes.append(f"The attribute {attribute.name!r} was not tested, as {reason}.")
        return sorted(shifts, key=lambda shift: (not shift.notable, -(shift.effect or 0))), notes

    def _direction(self, trial: Trial, evidence: Evidence, is_shortcut: bool, leans_on: set[str]) -> Direction:
        """A finding as the user gets it."""
        sample, change = self.sample, trial.proposal.change
        target = sample.classes[evidence.target]
        flipped_first = np.argsort(~evidence.flips, kind="stable")
        shown = flipped_first[:_EXAMPLES]
        if isinstance(change, Edit):
            description, saved_change = f"The edit {change.name!r}", None
        else:
            flipping_changes = evidence.changes[torch.from_numpy(evidence.flips)]
            description, saved_change = wording.description(trial.proposal, flipping_changes, target), change
        return Direction(
            description=description,
            kind=trial.proposal.kind,
            target=target,
            flip_rate=float(evidence.flips.sum() / len(evidence.flips)),
            flip_interval=confirmation.interval(evidence.flips, self.confidence),
            control_rate=float(evidence.control_flips.mean()),
            control_interval=confirmation.interval(evidence.control_flips, self.confidence),
            tested=sample.rows[evidence.tested],
            area=float(area_of(evidence.changes).mean()),
            size=float(size_of(evidence.changes).mean()),
            share=float(evidence.flips.mean() * np.mean(sample.predicted != evidence.target)),
            rows=sample.rows[evidence.tested[evidence.flips]],
            vector=self._latent_direction(sample.images(evidence.tested[shown]), evidence.changes[shown]),
            before=sample.originals[evidence.tested[shown]],
            after=evidence.after[shown],
            flips=tuple(
                (sample.classes[was], sample.classes[becomes])
                for was, becomes in zip(sample.predicted[evidence.tested[shown]], evidence.classes[shown], strict=True)
            ),
            attributes=self._moved(evidence, flipped_first[:_MEASURED], leans_on),
            is_shortcut=is_shortcut,
            trait=trait.dump(saved_change, trial.real_detector, sample.tracer),
        )

    def _moved(self, evidence: Evidence, chosen: np.ndarray, leans_on: set[str]) -> tuple[str, ...]:
        """Of the attributes that the model leans on, those that shift in these of the tested images."""
        if not leans_on:
            return ()
        pixels = self.sample.classifier.pixels
        before, after = self.sample.originals[evidence.tested[chosen]], evidence.after[chosen]
        owners, unknown = np.arange(len(chosen)), np.full(len(chosen), None)
        pairs = Pairs(before, after, owners, unknown, pixels.layout, pixels.value_range, unknown)
        shifts = AttributeChanges.of(pairs, self.attributes, _NOTABLE, self.confidence).towards(unknown)
        return tuple(shift.attribute for shift in shifts if shift.notable and shift.attribute in leans_on)

    def _latent_direction(self, images: Tensor, changes: Tensor) -> np.ndarray:
        if self.generator is None:
            return np.empty(0)
        encode = frozen(self.generator.network, images.device).encode
        moved = encode(images + changes)[0] - encode(images)[0]
        return as_array(torch.nn.functional.normalize(moved.mean(0), dim=0))
