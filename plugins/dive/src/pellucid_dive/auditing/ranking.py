"""Puts trials in order, and lets one stand for all that show the same trait."""

from collections.abc import Iterable, Sequence

import attrs
from torch import Tensor

from pellucid_dive.auditing.trials import Trial
from pellucid_dive.changes import forms
from pellucid_dive.images.visibility import area_of

NEARLY = 0.6  # Scores and effects are rough, so one that reaches this share of another is as good.
_SAME_TRAIT = 1 / 3  # Of the way from images without a trait to those with it.
_LOCAL = 0.4  # Of an image.


def ranked(trials: Iterable[Trial]) -> list[Trial]:
    return sorted(trials, key=lambda trial: -trial.score)


def varied(trials: Sequence[Trial]) -> list[Trial]:
    """Ranked trials, but no kind has a third before every other kind has two. Subgroups suggest much the same."""
    kinds = [trial.proposal.kind for trial in trials]
    turns = {trial: kinds[:place].count(kinds[place]) // 2 for place, trial in enumerate(trials)}
    return sorted(trials, key=turns.__getitem__)


def distinct(trials: Sequence[Trial]) -> list[Trial]:
    """Of ranked trials, one for each trait: the plainest of those that are about as good as the best."""
    groups: list[list[Trial]] = []
    for trial in trials:
        group = next((group for group in groups if _add_the_same(trial, group[0])), None)
        if group is None:
            groups.append([trial])
        elif trial.score >= NEARLY * group[0].score:
            group.append(trial)
    return [attrs.evolve(_plainest(group), least_score=group[0].score) for group in groups]


def additions_first(trials: Sequence[Trial]) -> list[Trial]:
    """A change that wipes a mark out is as good evidence as one that adds it, but does not show it. So it follows."""
    ordered: list[Trial] = []
    for trial in trials:
        if not _adds_a_mark(trial):
            marks = (other for other in trials if other.effect >= NEARLY * trial.effect and _adds_a_mark(other))
            ordered += [mark for mark in marks if mark.probe is not trial.probe and _way(trial, mark) <= -_SAME_TRAIT]
        ordered.append(trial)
    return list(dict.fromkeys(ordered))


def _plainest(group: Sequence[Trial]) -> Trial:
    """The best of those that need no variants and touch little more than the smallest of them."""
    uniform = [trial for trial in group if forms.variants(trial.proposal.change) == 1] or group[:1]
    smallest = min(map(_area, uniform))
    return next(trial for trial in uniform if NEARLY * _area(trial) <= smallest)


def _add_the_same(one: Trial, other: Trial) -> bool:
    return one.probe is other.probe and max(_way(one, other), _way(other, one)) >= _SAME_TRAIT


def _way(trial: Trial, other: Trial) -> float:
    """How much of the other's trait a change adds to its hosts. It is negative if it takes that away."""
    before = trial.probe.sample.traces(trial.probe.hosts[: len(trial.traces)])
    return float((other.detector(trial.traces) - other.detector(before)).mean()) / (2 * other.detector.reach + 1e-9)


def _area(trial: Trial) -> float:
    return float(area_of(trial.examples[1] - trial.examples[0]).mean())


def _adds_a_mark(trial: Trial) -> bool:
    """Whether it adds edges, in a part of the image."""
    before, after = map(_edges, trial.examples)
    return _area(trial) <= _LOCAL and after > before


def _edges(images: Tensor) -> float:
    return float(images.diff(dim=2).square().mean() + images.diff(dim=3).square().mean())
