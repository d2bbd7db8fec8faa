"""Tells a shortcut from the subject, which every model has directions for.

A subject's parts are large or come in degrees. What was put on an image afterwards is small, and either there or not.
"""

import numpy as np
import torch
from scipy import stats

from pellucid.data import as_array
from pellucid_dive.auditing.candidates import riders
from pellucid_dive.auditing.confirmation import Evidence
from pellucid_dive.auditing.trials import Trial
from pellucid_dive.changes import forms

_TINY, _SMALL = 0.04, 0.25  # Shares of what varies between the images of one class.
_MAX_HIDDEN = 1 / 3  # Of an image.
_FOREIGN = 6.0  # In standard deviations of the images of other classes.
_ALIKE = 1 / 3
_MIN_CARRIERS = 5
_IN_BETWEEN = 1 / 6  # A trait that comes in degrees leaves more of its images in the middle third.
_RISK = 0.01
_MAX_IMAGES = 64


def is_small_and_foreign(trial: Trial, evidence: Evidence) -> bool:
    """Whether real held-out images have the trait, and lie far from all that other classes show."""
    sample = trial.probe.sample
    members, others = (
        as_array(trial.detector(sample.traces(numbers(evidence.target, held_out=True))))
        for numbers in (sample.members, sample.others)
    )
    if len(members) < _MIN_CARRIERS or forms.painted_over(trial.proposal.change) > _MAX_HIDDEN:
        return False
    members, others = members - np.median(others), others - np.median(others)
    clearest = np.sort(members)[-max(_MIN_CARRIERS, len(members) // 20)]
    if clearest <= 0:
        return False
    typical = np.median(members[members > clearest / 3])
    if typical < _FOREIGN * others.std():
        return False
    cover = _cover(trial, evidence)
    is_small = cover <= _TINY or (cover <= _SMALL and _is_all_or_nothing(np.concatenate([members, others]) / typical))
    return is_small and _likeness(trial) >= _ALIKE and riders.rider(trial) is None


def _likeness(trial: Trial) -> float:
    """How much of the way to the real carriers the change takes other images, in what sets those apart most clearly.

    The change's own detector may take another trait for it, as one sharp edge is like any other.
    """
    traces = trial.probe.sample.traces
    plain, real = traces(trial.probe.hosts[: len(trial.traces)]), traces(trial.carriers[:_MAX_IMAGES])
    weights = trial.probe.spread.discriminant(real - trial.probe.spread.mean)
    before, after, carriers = ((some @ weights).median() for some in (plain, trial.traces, real))
    return float((after - before) / (carriers - before))


def _cover(trial: Trial, evidence: Evidence) -> float:
    """How much of the variation between images of one class the change could drown."""
    groups = trial.probe.images, trial.probe.sample.images(trial.carriers[:_MAX_IMAGES])
    variances = torch.stack([images.var(0) for images in groups]).mean(0)
    return float(torch.minimum(evidence.changes.square(), variances).mean() / variances.mean())


def _is_all_or_nothing(levels: np.ndarray) -> bool:
    """`levels` are 0 for a usual image without the trait, and 1 for one with it."""
    some, much = int((levels > 1 / 3).sum()), int((levels > 2 / 3).sum())
    return bool(stats.binom.cdf(some - much, some, _IN_BETWEEN) < _RISK)
