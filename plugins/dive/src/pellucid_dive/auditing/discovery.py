"""Looks for changes that, made alike to many images, give them one target class.

Real images of the target class suggest the edits. Each edit is then cut down, and the model judges every step.
"""

from collections.abc import Iterator, Sequence

import attrs
import torch
from torch import Tensor

from pellucid_dive.auditing import edits
from pellucid_dive.auditing.edits import Edit
from pellucid_dive.auditing.trials import Probe, RecurringChange, Trial
from pellucid_dive.images import regions
from pellucid_dive.images.classifier import within_range
from pellucid_dive.search.pruning import seen_channels

_STRENGTHS = (0.5, 1.0, 1.5, 2.0, 3.0)  # At 1, an edit matches the target class.
_TRIAL_AREA = 0.08  # Of the patches by which donors are chosen.
_STANDING_OUT = 0.6  # As a share of what the best donors gain.
_SHRINKING = 0.7  # Each round keeps this share of the area.
_MIN_AREA = 0.003  # About three cells of the grid.
_MEMORY = 0.5  # How much of the earlier estimate of the gains is kept in each round.
_TIE = 0.04  # Scores this close count as equal, and the change that stays more like real images is taken.
_NEARLY_ALL = 0.9  # Of the largest gain in log-odds. A part of a mark that gains less is not the whole mark.

# The largest share of the image that each local edit may cover. More would replace its subject, which flips any model.
_MAX_AREA = {"patch": 0.125, "overlay": 0.5, "background": 0.6}


def proposals(probe: Probe, sources: Tensor, donors: Tensor) -> list[Edit]:
    """The edits worth trying, from real images of the other classes and of the target's."""
    # One donor's patch may flip the model by luck. Only what many donors have to give is a trait of their class.
    best = _better_donors(probe, donors[: len(probe.images) // 2])
    return [*edits.class_edits(sources, donors), edits.paste("patch", best), edits.paste("background", best)]


def _better_donors(probe: Probe, donors: Tensor) -> Tensor:
    """The donors from which one small patch does most for the target: half of them, or fewer if those stand out."""
    images = probe.sample(max(3, len(probe.images) // 8))
    odds = []
    for donor in donors:
        changes = donor - images
        gains = regions.in_cells(probe.gradients(images, changes) * changes).mean(0, keepdim=True)
        mask = regions.in_pixels(regions.best_box(gains, _TRIAL_AREA), images)
        odds.append(probe.judge(images + mask * changes).odds.mean())
    gained, order = (torch.stack(odds) - probe.judge(images).odds.mean()).sort(descending=True, stable=True)
    min_donors = max(2, len(donors) // 4)
    standing_out = int((gained >= _STANDING_OUT * gained[:min_donors].mean()).sum())
    return donors[order[: max(min_donors, min(standing_out, len(donors) // 2))]]


def cut_down(probe: Probe, edit: Edit) -> Trial:
    """The edit in the place, at the strength and in the colours with which it scores best."""
    if edit.kind == "mark":
        best = _full_trial(probe, edit)
    elif edit.local:
        unchanged_odds = probe.judge(probe.images).odds.mean().item()
        best = _whole_mark(list(_shrinking_trials(probe, edit)), unchanged_odds)
    else:
        best = max(_strengthening_trials(probe, edit), key=lambda trial: trial.score)
    return _in_fewer_colours(probe, best) if probe.images.shape[1] > 1 and best.flip_rate else best


def _in_fewer_colours(probe: Probe, best: Trial) -> Trial:
    """Without the channels that the model does not see, and in brightness alone if that does as well."""
    images = probe.sample(len(probe.images) // 4)
    attention = probe.gradients(images, best.change(images)).abs().mean(0, keepdim=True)
    if not (channels := seen_channels(attention)).all():
        best = probe.trial(attrs.evolve(best.change, channels=channels))
    if best.change.edit.kind == "mark":  # In its own colours, a mark is easier to recognise.
        return best
    grey = probe.trial(attrs.evolve(best.change, grey_weights=attention))
    return grey if grey.flip_rate >= best.flip_rate and grey.score > best.score + _TIE else best


def _full_trial(probe: Probe, edit: Edit) -> Trial:
    """The edit in full, but for its separate parts that do little."""
    images = probe.sample(len(probe.images) // 2)
    changes = edit.change(images)
    gains = regions.in_cells(probe.gradients(images, changes) * changes).mean(0, keepdim=True)
    return probe.trial(RecurringChange(edit, regions.main_parts((gains != 0).to(gains), gains)))


def _whole_mark(trials: Sequence[Trial], unchanged_odds: float) -> Trial:
    """Of the trials that tie for the best score, the smallest that moves the model nearly as far as any.

    A corner of a mark often flips the model already, but only the whole mark shows the user what it is.
    """
    best_score = max(trial.score for trial in trials)
    tied = [trial for trial in trials if trial.score >= best_score - _TIE]
    best_gain = max(trial.odds for trial in tied) - unchanged_odds
    strong = [trial for trial in tied if trial.odds - unchanged_odds >= _NEARLY_ALL * best_gain]
    return min(strong or tied, key=lambda trial: trial.size)


def _strengthening_trials(probe: Probe, edit: Edit) -> Iterator[Trial]:
    """An edit of style at rising strengths, in all places that the model looks at."""
    images = probe.sample(len(probe.images) // 4)
    gradients = probe.gradients(images, edit.change(images))
    mask = regions.attended(gradients.abs().mean(0, keepdim=True))
    for strength in (strength for strength in _STRENGTHS if strength <= edit.max_strength):
        trial = probe.trial(RecurringChange(edit, mask, strength))
        yield trial
        if trial.flip_rate == 1:
            return


def _shrinking_trials(probe: Probe, edit: Edit) -> Iterator[Trial]:
    """A local edit in shrinking areas, until it flips too few images for a smaller one to score better."""
    area = _MAX_AREA[edit.kind]
    mask = torch.ones_like(regions.in_cells(probe.images[: edit.variants]))
    gains = torch.zeros_like(mask)
    costs = regions.in_cells(edit.change(probe.images).abs()).mean(0, keepdim=True)
    count = edit.variants * max(3, len(probe.images) // 4 // edit.variants)
    best_score = 0.0
    while area > _MIN_AREA:
        images = probe.sample(count)
        changes = edit.change(images)
        gradients = probe.gradients(images, RecurringChange(edit, mask)(images))
        gains = _MEMORY * gains + regions.in_cells(gradients * changes).unflatten(0, (-1, edit.variants)).mean(0)
        previous = mask
        mask = _mask(edit.kind, gains, costs, area)
        area *= _SHRINKING
        if torch.equal(mask, previous):
            continue
        trial = probe.trial(RecurringChange(edit, mask))
        yield trial
        if trial.flip_rate <= best_score / 2:
            return
        best_score = max(best_score, trial.score)


def _mask(kind: str, gains: Tensor, costs: Tensor, area: float) -> Tensor:
    if kind == "patch":
        return regions.best_box(gains, area)
    if kind == "overlay":
        return regions.best_cells(gains, costs, area)
    return regions.frame(gains, area)


def distinct(probe: Probe, trials: Sequence[Trial]) -> list[Trial]:
    """The trials, without those that owe most of their flips to what a mark or a better trial changes too."""
    kept: list[Trial] = []
    for trial in sorted(trials, key=lambda trial: (trial.change.edit.kind != "mark", -trial.score)):
        remainder = trial.change(probe.images)
        for better in kept:
            remainder = _without(remainder, better.change, probe.images)
        remainder = within_range(probe.images + remainder, probe.images) - probe.images
        if not kept or probe.flips(remainder).float().mean() >= trial.flip_rate / 2:
            kept.append(trial)
    return kept


def _without(changes: Tensor, other: RecurringChange, images: Tensor) -> Tensor:
    """The changes outside the other's one place, or else less their projection on it."""
    if other.edit.local and other.edit.variants == 1:
        return changes * (1 - regions.in_pixels(regions.widened(other.mask), images))
    others = other(images)
    overlap = (changes * others).sum((1, 2, 3), keepdim=True)
    return changes - others * overlap / others.square().sum((1, 2, 3), keepdim=True).clamp_min(1e-12)
