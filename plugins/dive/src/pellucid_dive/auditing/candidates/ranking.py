"""Puts trials in order, and lets one stand for all that show the same trait."""

from collections.abc import Iterable, Sequence

import attrs
from torch import Tensor

from pellucid_dive.auditing.trials import Trial
from pellucid_dive.changes import forms
from pellucid_dive.images.visibility import area_of

NEARLY = 0.6  # Scores and effects are rough, so one that reaches this share of another is as good.
_SAME_TRAIT = 1 / 3  # Of the way from images without a trait to those with it.
_TIE = 0.8
_OF_ONE_COLOUR = "brightness", "tint", "recolouring"  # A palette or a shading can imitate these, and change more.
_LOCAL = 0.4  # Of an image.


def ranked(trials: Iterable[Trial]) -> list[Trial]:
    return sorted(trials, key=lambda trial: -trial.score)


def varied(trials: Sequence[Trial]) -> list[Trial]:
    """Ranked trials, but no kind has a third before every other kind has two. Subgroups suggest much the same."""
    kinds = [trial.proposal.kind for trial in trials]
    turns = {trial: kinds[:place].count(kinds[place]) // 2 for place, trial in enumerate(trials)}
    return sorted(trials, key=turns.__getitem__)


def distinct(trials: Sequence[Trial]) -> list[Trial]:
    """Of ranked trials, one for each trait: the best, or a plainer one that is about as good."""
    groups: list[list[Trial]] = []
    for trial in trials:
        group = next((group for group in groups if _belongs_to(trial, group[0])), None)
        if group is None:
            groups.append([trial])
        else:
            group.append(trial)
    return [attrs.evolve(_plainest(group), least_score=group[0].score) for group in groups]


def additions_first(trials: Sequence[Trial]) -> list[Trial]:
    """A change that wipes a mark out is as good evidence as one that adds it, but does not show it. So it follows.

    If it changes much else besides, it is left out.
    """
    marks = list(filter(_adds_a_mark, trials))
    ordered: list[Trial] = []
    for trial in trials:
        undone = [mark for mark in marks if trial not in marks and _wipes_out(trial, mark)]
        ordered += undone
        if not undone or _area(trial) <= _LOCAL:
            ordered.append(trial)
    return list(dict.fromkeys(ordered))


def is_narrower(trial: Trial, other: Trial) -> bool:
    """Whether far fewer real images carry it."""
    return len(trial.carriers) < NEARLY * len(other.carriers)


def _plainest(group: Sequence[Trial]) -> Trial:
    """Of changes that add one trait about as well, the one that adds the least besides."""
    best = group[0]
    if forms.variants(best.proposal.change) > 1:
        group = [trial for trial in group if not is_narrower(trial, best)]
    if parts := [trial for trial in group if _is_a_part(trial, best)]:
        return _plainest(parts)
    if _area(best) <= _LOCAL:  # A trait's very pixels show it better than a likeness, and one change better than many.
        exact = [trial for trial in group if trial.proposal.kind == "mark" and trial.promise >= NEARLY * best.promise]
        uniform = [trial for trial in group if forms.variants(trial.proposal.change) == 1]
        return next(iter(exact + [trial for trial in uniform if trial.score >= NEARLY * best.score]), best)
    ties = [trial for trial in group if trial.score >= _TIE * best.score]
    smaller = [trial for trial in ties if _area(trial) <= NEARLY * _area(best)]
    simpler = [trial for trial in ties if trial.proposal.kind in _OF_ONE_COLOUR]
    return next(iter(smaller + simpler), best)


def _is_a_part(trial: Trial, whole: Trial) -> bool:
    return _area(trial) < _area(whole) / 4


def _belongs_to(trial: Trial, best: Trial) -> bool:
    """Whether both add the same trait. A small part of a large change is a finding apart, unless it does as well."""
    if trial.probe is not best.probe or max(_way(trial, best), _way(best, trial)) < _SAME_TRAIT:
        return False
    as_well = NEARLY if _area(best) > _LOCAL else _TIE
    return not _is_a_part(trial, best) or trial.score >= as_well * best.score


def _wipes_out(trial: Trial, mark: Trial) -> bool:
    are_opposed = trial.probe is not mark.probe and max(_way(trial, mark), _way(mark, trial)) <= -_SAME_TRAIT / 2
    return are_opposed and mark.promise >= trial.promise / 2


def _way(trial: Trial, other: Trial) -> float:
    """How much of the other's trait a change adds to its hosts. It is negative if it takes that away."""
    before = trial.probe.sample.traces(trial.probe.hosts[: len(trial.traces)])
    return float((other.detector(trial.traces) - other.detector(before)).mean()) / (2 * other.detector.reach + 1e-9)


def _area(trial: Trial) -> float:
    return float(area_of(trial.examples[1] - trial.examples[0]).mean())


def _adds_a_mark(trial: Trial) -> bool:
    """Whether it adds edges in a part of the image, which real images clearly have and other classes lack."""
    before, after = map(_edges, trial.examples)
    return _area(trial) <= _LOCAL and after > before and trial.stands_out


def _edges(images: Tensor) -> float:
    return float(images.diff(dim=2).square().mean() + images.diff(dim=3).square().mean())
