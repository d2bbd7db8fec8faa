"""Whether the model leans on an attribute: it is changed alone in held-out images, and the model is asked again."""

from collections.abc import Sequence

import attrs
import numpy as np
import torch
from scipy import stats
from torch import Tensor

from pellucid.data import as_array
from pellucid_dive.attributes.interventions import Group, Intervention, Search
from pellucid_dive.attributes.scoring import Attribute
from pellucid_dive.auditing.control import control
from pellucid_dive.auditing.sample import Sample, images_within
from pellucid_dive.changes import forms
from pellucid_dive.results.audit import Shift

_MIN_GROUP = 4
_COSTLY_IMAGES = 96  # That a costly attribute is scored for.


class Untestable(Exception):
    """Says why an attribute cannot be tested on these images."""


@attrs.frozen(eq=False)
class Reliance:
    sample: Sample
    known: Sequence[forms.Change]  # The audit's directions.
    marks: Sequence[forms.Change]  # Those of them that paint a shortcut.
    threshold: float
    risk: float  # For one attribute, that any of its intervals misses.
    seed: int

    def shifts(self, attribute: Attribute) -> list[Shift]:
        """One for each audited class."""
        scores = attribute.score(self.sample.originals[: _COSTLY_IMAGES if attribute.is_costly else None])
        is_held_out = self.sample.is_held_out[: len(scores)]
        is_high = scores > _split(scores[~is_held_out])

        def group(high: bool, held_out: bool) -> Group:
            numbers = np.flatnonzero((is_high == high) & (is_held_out == held_out))
            return Group(numbers, scores[numbers])

        found: list[tuple[Intervention, Group]] = []
        wholes: list[tuple[Intervention, Group]] = []  # An attribute may measure only a bit of a mark.
        for raises in (True, False):
            hosts = group(not raises, held_out=True)
            if len(hosts.numbers) >= _MIN_GROUP and not (found and attribute.is_costly):
                search = Search(self.sample, attribute, group(not raises, False), group(raises, False))
                found += [(one, hosts) for one in [search.smallest(self.known)] if one]
                wholes += [(one, hosts) for one in search.local(self.marks)]
        if not found:
            raise Untestable("no change moves it without replacing most of the image")
        # A change in one small place is the cleaner test, and adding a trait is cleaner than covering it up.
        trusted = ([pair for pair in found if pair[0].is_local] or found[:1]) + wholes[:1]
        tests = [self._tested(attribute, scores.std(), *pair, self.risk / len(trusted)) for pair in trusted]
        return next((shifts for shifts in tests if any(shift.notable for shift in shifts)), tests[0])

    def _tested(
        self, attribute: Attribute, spread: float, intervention: Intervention, hosts: Group, risk: float
    ) -> list[Shift]:
        sample = self.sample
        numbers = hosts.numbers[: images_within(2**22, sample.shape, at_least=48, at_most=256)]
        after = sample.changed(numbers, intervention.change)
        images, changed = sample.images(numbers), sample.classifier.pixels.from_model(after)
        if intervention.sham is None:
            controls = control(images, changed - images, torch.Generator().manual_seed(self.seed))
        else:
            controls = forms.added_by(intervention.sham, images)

        def shares(logs: Tensor) -> np.ndarray:
            return as_array(logs[:, sample.targets].exp()).astype(float)

        with_change, with_control = (shares(sample.classifier.answers(x)) for x in (changed, images + controls))
        risk /= 1 + 2 * len(sample.targets)
        move, move_reach = _mean_and_reach(attribute.score(after) - hosts.scores[: len(numbers)], risk)
        effects, reaches = _mean_and_reach(with_change - shares(sample.reading.logs[numbers]), risk)
        net_effects, net_reaches = _mean_and_reach(with_change - with_control, risk)
        signs = np.where(effects < 0, -1, 1)
        surely = np.minimum(signs * effects - reaches, signs * net_effects - net_reaches)
        is_moved = surely > self.threshold
        return [
            Shift(
                attribute=attribute.name,
                target=sample.classes[target],
                mean=float(signs[i] * move),
                low=float(signs[i] * move - move_reach),
                high=float(signs[i] * move + move_reach),
                drift=0.0,
                size=float(signs[i] * move / spread),
                images=len(numbers),
                notable=bool(is_moved[i] and abs(move) > move_reach),
                effect=float(abs(effects[i])),
                effect_interval=(float(abs(effects[i]) - reaches[i]), float(abs(effects[i]) + reaches[i])),
                control_effect=float(signs[i] * (effects[i] - net_effects[i])),
            )
            for i, target in enumerate(sample.targets)
        ]


def _split(scores: np.ndarray) -> float:
    """The value that parts the scores into two groups with the most variance between them (Otsu, 1979)."""
    ordered = np.sort(scores)
    below = np.arange(1, len(ordered))
    above = len(ordered) - below
    between = np.cumsum(ordered - ordered.mean())[:-1] ** 2 / (below * above)
    is_possible = (np.diff(ordered) > 0) & (np.minimum(below, above) >= _MIN_GROUP)
    if not is_possible.any():
        raise Untestable("it hardly varies among these images")
    return float(ordered[np.where(is_possible, between, -1).argmax()])


def _mean_and_reach(values: np.ndarray, risk: float) -> tuple[np.ndarray, np.ndarray]:
    """The mean, and half the width of Student's interval for it."""
    error = values.std(axis=0, ddof=1) / len(values) ** 0.5
    return values.mean(axis=0), stats.t.isf(risk / 2, len(values) - 1) * error
