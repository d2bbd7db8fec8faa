"""Looks for changes that, made alike to many images, give them one target class.

Subgroups of the class suggest the changes. The real images that carry the best one then suggest them again, better.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Self

import attrs
import numpy as np
import torch

from pellucid.adapters import affordable_passes
from pellucid_dive.auditing.candidates import alignment, mattes, proposals, ranking, riders, subgroups
from pellucid_dive.auditing.candidates.ranking import NEARLY, ranked
from pellucid_dive.auditing.candidates.subgroups import Subgroup
from pellucid_dive.auditing.confirmation import MIN_FLIPS
from pellucid_dive.auditing.sample import Sample, images_within
from pellucid_dive.auditing.trials import Probe, Proposal, Trial
from pellucid_dive.changes import forms
from pellucid_dive.generator.trained import Generator
from pellucid_dive.images.visibility import is_visible
from pellucid_dive.traits.detector import prevalence

_CONCEPTS = 3
_ROUNDS = 3  # Of a screening. Each keeps a third of the proposals, and tries them on more images.
_MIN_FINALISTS = 3
_COMPLETED = 2  # Patches that are cut again, from all their carriers.
_HOPEFUL = 0.2  # A patch that scores so much of the best may overtake it by that.
_ENOUGH_TO_SCORE = 16  # Changed images.
_FEW_PIXELS = 0.05  # Of an image.
_MAX_PAINTED = 0.5  # A patch that hides more replaces the subject, which flips any model.
_OFTEN = 0.25  # Of the examples. A place that has a rider in so many is cleared in all variants.
_MIN_PASSES, _MAX_PASSES = 160, 6000


class Effort(NamedTuple):
    """How much one class gets. It follows from the model's cost, so that the same seed gives the same result."""

    passes: int  # Of the model, for one screening.
    is_ample: bool
    donors: int  # Of cut-outs, from each subgroup.
    variants: int  # Of cut-outs from carriers.
    blends: int  # For each donor, the images into which it is blended to find its matte.
    compared: int  # The images of a subgroup whose differences from others are measured.
    refinements: int

    @classmethod
    def of(cls, sample: Sample) -> Self:
        adapter = sample.classifier.adapter
        passes = affordable_passes(adapter, sample.originals[:1]) // (2 * len(sample.targets))
        passes = int(np.clip(passes, _MIN_PASSES, _MAX_PASSES))
        is_ample = passes >= _MAX_PASSES // 2
        return cls(
            passes,
            is_ample,
            donors=16 if is_ample else 4,
            variants=min(passes // 24, images_within(2**22, sample.shape, at_least=8, at_most=256)),
            blends=8 if is_ample else 2,
            compared=images_within(2**21, sample.shape, at_least=16, at_most=512),
            refinements=2 if is_ample else 1,
        )


def best_changes(probes: Iterable[Probe], effort: Effort, generator: Generator | None, count: int) -> list[Trial]:
    """At most so many, the best first, and none that adds much the same trait as a better one."""
    best: list[Trial] = []
    patches: list[Trial] = []  # The best of each of a few classes.
    for probe in probes:
        finalists = list(filter(_is_worth_a_test, Discovery(probe, effort, generator).finalists()))
        best = ranked([*best, *ranking.distinct(finalists)])[:count]
        patches = ranked([*patches, *[trial for trial in finalists if trial.proposal.kind == "patch"][:1]])[:_COMPLETED]
    for patch in patches:
        if patch.score >= _HOPEFUL * best[0].score and (complete := _in_all_variety(patch, effort)):
            best.insert(0, attrs.evolve(complete, least_score=_best_it_stands_for(complete, [patch, *best])))
    best = ranked(map(_without_rider, ranking.distinct(ranked(best))))
    return [_trimmed(trial, effort) for trial in ranking.additions_first(best)[:count]]


def _best_it_stands_for(complete: Trial, trials: Sequence[Trial]) -> float:
    """The top score of the rough patches of its class, and of what paints a mark in just one of its places."""
    painted = [trial for trial in trials if trial.probe is complete.probe and trial.proposal.is_painted]
    return max(one.score for one in painted if one.proposal.kind == "patch" or ranking.is_narrower(one, complete))


def _without_rider(trial: Trial) -> Trial:
    """Of one that keeps to a place."""
    change = trial.proposal.change
    if not (isinstance(change, forms.Overlay) and trial.stands_out) or (masks := riders.rider(trial)) is None:
        return trial
    return trial.again(change.within((masks.mean(0, keepdim=True) < _OFTEN).to(masks))).controlled()


def _trimmed(trial: Trial, effort: Effort) -> Trial:
    """Unless it then loses its effect. Its detector stays that of the whole trait, as real images have it."""
    kind, change = trial.proposal
    if not (isinstance(change, forms.Overlay) and trial.proposal.is_painted):
        return trial
    smaller = mattes.trimmed(trial.probe, change, effort.donors // 2)
    if smaller is change:
        return trial
    progress = trial.probe.progress
    is_as_good = progress(trial.again(smaller).logs) >= NEARLY * progress(trial.logs)
    return attrs.evolve(trial, proposal=Proposal(kind, smaller)) if is_as_good else trial


def _is_worth_a_test(trial: Trial) -> bool:
    """A change that nobody could see counts only if real images have it. Otherwise it shows a brittle model."""
    before, after = trial.examples
    is_plain = is_visible(before, after - before).float().mean() > 0.5
    return trial.score > 0 and trial.effect >= MIN_FLIPS and bool(is_plain or prevalence(trial.member_scores) > 1)


def _in_all_variety(patch: Trial, effort: Effort) -> Trial | None:
    """The same, cut from many of its carriers. None if it then loses much of its effect, or grows much."""
    probe = patch.probe
    donors, members = (probe.sample.images(rows[: effort.variants]) for rows in (patch.carriers, probe.members))
    gains = mattes.cell_gains(probe, donors, torch.ones_like(donors[:, :1]), effort.blends)
    starts, plain = alignment.first_templates(donors, gains), probe.images[: len(members)]
    mark = alignment.moving_mark(starts, members, plain) or alignment.moving_mark(starts, donors, plain)
    trials = _as_good(patch, [mark] if mark else [])
    # The patch's own carriers may be only those that have the mark where the model minds it most.
    if trials and ranking.is_narrower(patch, trials[0]):
        return trials[0]
    trials += _as_good(patch, mattes.learnt_cut_outs(probe, donors, gains))
    return max(trials, key=lambda trial: trial.score, default=None)


def _as_good(patch: Trial, cut_outs: Iterable[forms.Overlay]) -> list[Trial]:
    """Half of a rough cut's effect is enough, since that has harsh edges of its own."""
    largest = min(forms.painted_over(patch.proposal.change) / NEARLY + _FEW_PIXELS, _MAX_PAINTED)
    trials = [patch.again(one).controlled() for one in cut_outs if forms.painted_over(one) <= largest]
    return [trial for trial in trials if trial.effect >= patch.effect / 2]


@attrs.frozen(eq=False)
class Discovery:
    probe: Probe
    effort: Effort
    generator: Generator | None

    def finalists(self) -> list[Trial]:
        """The best first."""
        suggested = [one for group in self._subgroups() for one in self._proposals(group)]
        trials = self._screened(suggested)
        refined: list[Trial] = []
        for _ in range(self.effort.refinements):
            leader = next((trial for trial in trials if trial not in refined), None)
            if leader is None or not leader.score:
                break
            refined.append(leader)
            carriers = subgroups.carriers(leader)
            trials = ranked([*trials, *self._screened(list(self._proposals(carriers)))])
        return trials

    def _subgroups(self) -> Iterator[Subgroup]:
        yield subgroups.whole_class(self.probe)
        yield subgroups.outlying(self.probe)
        if self.effort.is_ample:
            yield subgroups.surest(self.probe)
            yield subgroups.strangest(self.probe)
        yield from subgroups.by_concept(self.probe, _CONCEPTS)

    def _proposals(self, group: Subgroup) -> Iterator[Proposal]:
        donors = self.effort.donors
        read = self.probe.sample.images
        sources, targets = (read(numbers[: self.effort.compared]) for numbers in (group.contrast, group.members))
        if self.effort.is_ample or group.maps is None:
            yield from proposals.from_differences(sources, targets)
        if self.generator is not None:
            yield proposals.from_generator(self.generator, sources, targets)
        maps = None if group.maps is None else group.maps[:donors]
        for cut_out in mattes.cut_outs(self.probe, read(group.members[:donors]), maps, self.effort.blends):
            if forms.painted_over(cut_out) <= _MAX_PAINTED:
                yield Proposal("patch", cut_out)

    def _screened(self, suggested: Sequence[Proposal]) -> list[Trial]:
        """Successive halving (Karnin et al., 2013)."""
        trials = [Trial.of(self.probe, proposal) for proposal in suggested]
        count = 0
        for number in range(_ROUNDS):
            if number:
                trials = ranking.varied(trials)[: max(_MIN_FINALISTS, len(trials) // 3)]
            count = max(2 ** (number + 1), count + self.effort.passes // (_ROUNDS * len(trials)))
            trials = [trial.on(count) for trial in trials]
            trials = ranked(trials) if count >= _ENOUGH_TO_SCORE else sorted(trials, key=lambda trial: -trial.promise)
        return ranked([trial.controlled() for trial in trials])
