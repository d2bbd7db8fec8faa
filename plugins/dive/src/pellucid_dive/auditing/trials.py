"""Tries a change on images of other classes than its target, and weighs what speaks for it."""

import functools
import math
from typing import NamedTuple, Self

import attrs
import numpy as np
import torch
from torch import Tensor

from pellucid.data import as_array
from pellucid_dive.auditing.control import control
from pellucid_dive.auditing.sample import Sample
from pellucid_dive.changes import forms
from pellucid_dive.images.classifier import Verdict
from pellucid_dive.images.visibility import size_of
from pellucid_dive.traits.detector import Detector, Spread, prevalence, separation

# A control's flips count against a change only in part: a model that hangs on one place minds any damage there.
_CONTROL_WEIGHT = 0.5
_MAX_HOSTS = 128
_EXAMPLES = 16
_MIN_CARRIERS = 16
_MIN_PAIRS = 4
_MAX_CONTROLS = 32
# Where few images give no sign that the class has a change, its effect still ranks it.
_MIN_PREVALENCE = 0.1
_MIN_CLOSED = 0.2
_CLEAR = 5.0  # In standard deviations of the images of other classes.
_FAR = 20.0  # In standard deviations. Beyond it, closing a gap counts for less and less.


class Proposal(NamedTuple):
    kind: str
    change: forms.Change

    @property
    def is_painted(self) -> bool:
        """Whether it puts pixels in some places. Other changes are of the whole image's style."""
        return self.kind in ("mark", "overlay", "patch")


@attrs.frozen(eq=False)
class Probe:
    """What changes towards one class are tried on. None of it is held out."""

    sample: Sample
    target: int
    hosts: np.ndarray  # The numbers of images of other classes, to which the changes are made.
    spread: Spread  # Of the rest of those.
    random: torch.Generator

    @classmethod
    def of(cls, sample: Sample, target: int, seed: int) -> Self:
        others = sample.others(target)
        hosts, rest = np.split(others, [min(_MAX_HOSTS, len(others) // 2)])
        spread = Spread.of(sample.traces(rest), sample.deviations)
        return cls(sample, target, hosts, spread, torch.Generator().manual_seed(seed))

    @functools.cached_property
    def images(self) -> Tensor:
        return self.sample.images(self.hosts)

    @functools.cached_property
    def members(self) -> np.ndarray:
        return self.sample.members(self.target)

    def drawn(self, count: int) -> Tensor:
        """So many hosts at random."""
        chosen = torch.randperm(max(count, len(self.images)), generator=self.random)[:count] % len(self.images)
        return self.images[chosen.to(self.images.device)]

    def gradients(self, images: Tensor) -> Tensor:
        """Of the target's log-odds."""
        targets = torch.full((len(images),), self.target, device=images.device)
        return self.sample.classifier.gradients(images, targets)[1]

    def progress(self, logs: Tensor) -> float:
        """From the answers for the first hosts once changed: 1 if all flip, and a little for coming part of the way."""
        before = Verdict.of(self.sample.reading.logs[self.hosts[: len(logs)]], self.target).lead
        after = Verdict.of(logs, self.target).lead
        return float((1 - after / before.clamp_max(-1e-6)).clamp(0, 1).pow(4).mean())


@attrs.frozen(eq=False)
class Trial:
    """A proposal, and what it has done to the first hosts of a probe."""

    probe: Probe
    proposal: Proposal
    logs: Tensor
    traces: Tensor
    sizes: Tensor
    control_progress: float = 0.0
    least_score: float = 0.0  # That of the trial which this one improves on.

    @classmethod
    def of(cls, probe: Probe, proposal: Proposal) -> Self:
        reading = probe.sample.reading
        return cls(probe, proposal, reading.logs[:0], reading.traces[:0], reading.logs[:0, 0])

    def on(self, count: int) -> Self:
        """Carried on to so many hosts."""
        picks = torch.arange(len(self.probe.hosts), device=self.logs.device)[len(self.logs) : count]
        if not len(picks):
            return self
        images = self.probe.images[picks]
        changes = forms.added_by(self.proposal.change, images, picks)
        reading = self.probe.sample.tracer.read(images + changes)
        return attrs.evolve(
            self,
            logs=torch.cat([self.logs, reading.logs]),
            traces=torch.cat([self.traces, reading.traces]),
            sizes=torch.cat([self.sizes, size_of(changes)]),
        )

    def again(self, change: forms.Change) -> Self:
        """Another change of this kind, on the same hosts."""
        return self.of(self.probe, self.proposal._replace(change=change)).on(len(self.logs))

    def controlled(self) -> Self:
        """With a control on some of its hosts."""
        images = self.probe.images[: max(2, min(len(self.logs) // 2, _MAX_CONTROLS))]
        controls = control(images, forms.added_by(self.proposal.change, images), self.probe.random)
        logs = self.probe.sample.classifier.answers(images + controls)
        return attrs.evolve(self, control_progress=self.probe.progress(logs))

    @property
    def examples(self) -> tuple[Tensor, Tensor]:
        """A few hosts, before and after."""
        images = self.probe.images[:_EXAMPLES]
        return images, images + forms.added_by(self.proposal.change, images)

    @functools.cached_property
    def detector(self) -> Detector:
        return Detector.of(self.probe.spread, self.probe.sample.traces(self.probe.hosts), self.traces)

    @functools.cached_property
    def real_detector(self) -> Detector:
        traces = self.probe.sample.traces
        return self.detector.centred(traces(self.probe.hosts), traces(self.probe.members))

    @functools.cached_property
    def member_scores(self) -> Tensor:
        """How clearly each real image of the class carries what the change adds."""
        return self.detector(self.probe.sample.traces(self.probe.members))

    @property
    def effect(self) -> float:
        return max(0.0, self.probe.progress(self.logs) - _CONTROL_WEIGHT * self.control_progress)

    @functools.cached_property
    def carriers(self) -> np.ndarray:
        return self._likeliest(self.real_detector(self.probe.sample.traces(self.probe.members)))

    @property
    def stands_out(self) -> bool:
        """Whether real images clearly have what it adds, and those of other classes lack it."""
        carriers, hosts = (self.detector(self.probe.sample.traces(rows)) for rows in (self.carriers, self.probe.hosts))
        return bool(carriers.median() - hosts.median() > _CLEAR * hosts.std())

    def _likeliest(self, scores: Tensor) -> np.ndarray:
        """The members with scores above zero, and at least the few highest. They keep the sample's random order."""
        count = max(_MIN_CARRIERS, int((scores > 0).sum()))
        return np.sort(self.probe.members[as_array(scores.argsort(descending=True, stable=True)[:count])])

    @property
    def promise(self) -> float:
        """High if the change moves the model, if real images of the class have it, and if it leaves the subject be."""
        presence = (_MIN_PREVALENCE + prevalence(self.member_scores)) ** (1 / 3)
        return self.effect * presence * (1 - forms.painted_over(self.proposal.change)) ** 2

    @functools.cached_property
    def score(self) -> float:
        """Its promise, times how much harder the change makes it to tell other images from the real carriers."""
        if len(self.traces) < _MIN_PAIRS or not self.promise:
            return 0.0
        sample = self.probe.sample
        real = sample.traces(self._likeliest(self.member_scores)[:_MAX_HOSTS])
        changed = self.traces
        plain = sample.traces(self.probe.hosts[: len(changed)])
        before, after = (separation(traces, real, sample.deviations) for traces in (plain, changed))
        closed = _FAR * math.log((_FAR + before) / (_FAR + after))
        return max(self.least_score, self.promise * (_MIN_CLOSED + max(0.0, closed)))
