"""Looks for changes that, made alike to many images, give them one target class.

Subgroups of the class suggest the changes. The real images that carry the best one then suggest them again, better.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import attrs
import numpy as np

from pellucid.adapters import affordable_passes
from pellucid_dive.auditing import mattes, proposals, subgroups
from pellucid_dive.auditing.confirmation import MIN_FLIPS
from pellucid_dive.auditing.sample import Sample, images_within
from pellucid_dive.auditing.subgroups import Subgroup
from pellucid_dive.auditing.trials import Probe, Proposal, Trial
from pellucid_dive.generator.trained import Generator

_ROUNDS = 3  # Of a screening. Each keeps a third of the proposals, and tries them on more images.
_MIN_FINALISTS = 3
_MIN_PASSES, _MAX_PASSES = 200, 6000


class Effort(NamedTuple):
    """How much one class gets. It follows from the model's cost, so that the same seed gives the same result."""

    passes: int  # Of the model, for one screening.
    concepts: int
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
            concepts=3 if is_ample else 1,
            donors=16 if is_ample else 4,
            variants=min(passes // 24, images_within(2**22, sample.shape, at_least=8, at_most=256)),
            blends=8 if is_ample else 2,
            compared=images_within(2**21, sample.shape, at_least=16, at_most=512),
            refinements=2 if is_ample else 1,
        )


@attrs.frozen(eq=False)
class Discovery:
    probe: Probe
    effort: Effort
    generator: Generator | None

    def distinct(self) -> list[Trial]:
        """The finalists that may be worth a test, without those that add much the same trait as a better one."""
        kept: list[Trial] = []
        for trial in self.finalists():
            if trial.score and trial.effect >= MIN_FLIPS and not any(trial.repeats(better) for better in kept):
                kept.append(trial)
        return kept

    def finalists(self) -> list[Trial]:
        """The best first."""
        suggested = [one for group in self._subgroups() for one in self._proposals(group, self.effort.donors)]
        trials = self._screened(suggested)
        refined: list[Trial] = []
        for _ in range(self.effort.refinements):
            leader = next((trial for trial in trials if trial not in refined), None)
            if leader is None or not leader.score:
                break
            refined.append(leader)
            carriers = subgroups.carriers(self.probe, leader.member_scores)
            trials = ranked([*trials, *self._screened(list(self._proposals(carriers, self.effort.variants)))])
        return trials

    def _subgroups(self) -> Iterator[Subgroup]:
        yield subgroups.whole_class(self.probe)
        yield subgroups.strangest(self.probe)
        if self.effort.concepts > 1:
            yield subgroups.surest(self.probe)
        yield from subgroups.by_concept(self.probe, self.effort.concepts)

    def _proposals(self, group: Subgroup, donors: int) -> Iterator[Proposal]:
        read = self.probe.sample.images
        sources, targets = (read(numbers[: self.effort.compared]) for numbers in (group.contrast, group.members))
        yield from proposals.from_differences(sources, targets)
        if self.generator is not None:
            yield proposals.from_generator(self.generator, sources, targets)
        maps = None if group.maps is None else group.maps[:donors]
        for cut_out in mattes.cut_outs(self.probe, read(group.members[:donors]), maps, self.effort.blends):
            yield Proposal("patch", cut_out)

    def _screened(self, suggested: Sequence[Proposal]) -> list[Trial]:
        """Successive halving (Karnin et al., 2013)."""
        trials = [Trial.of(self.probe, proposal) for proposal in suggested]
        for number in range(_ROUNDS):
            if number:
                trials = trials[: max(_MIN_FINALISTS, len(trials) // 3)]
            count = max(2, len(trials[0].logs) + self.effort.passes // (_ROUNDS * len(trials)))
            trials = ranked([trial.on(count) for trial in trials])
        return ranked([trial.controlled(max(2, count // 2)) for trial in trials])


def ranked(trials: Sequence[Trial]) -> list[Trial]:
    return sorted(trials, key=lambda trial: -trial.score)
