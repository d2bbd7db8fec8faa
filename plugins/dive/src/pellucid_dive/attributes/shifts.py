"""How far counterfactuals move the user's attributes, and which of those the model responds to."""

from collections.abc import Mapping
from typing import Any, Self

import attrs
import numpy as np
from scipy import stats

from pellucid_dive.attributes.scoring import Attributes
from pellucid_dive.evaluation.pairs import Pairs
from pellucid_dive.results.audit import Shift

MIN_IMAGES = 3  # Fewer give no usable estimate of a variance.
# Counterfactuals stop at the model's boundary, and ignored edits are made in full. So an attribute that only comes
# along moves further with the latter, by at least this factor.
_FURTHER = 1.25


@attrs.frozen(eq=False)
class AttributeChanges:
    """How much each counterfactual moves each attribute."""

    names: list[str]
    moves: np.ndarray  # (counterfactuals, attributes)
    idle_moves: np.ndarray  # The same for the edits that the model ignores in each counterfactual's image.
    spreads: np.ndarray
    owners: np.ndarray
    threshold: float
    confidence: float

    @classmethod
    def of(cls, pairs: Pairs, attributes: Attributes, threshold: float, confidence: float) -> Self:
        def columns(scores: dict[str, np.ndarray], images: np.ndarray) -> np.ndarray:
            return np.reshape(list(scores.values()), (len(scores), len(images))).T

        scores = attributes.scores(pairs.originals)
        before = columns(scores, pairs.originals)
        after = columns(attributes.scores(pairs.instances), pairs.instances)
        ignored = before if pairs.ignored is None else columns(attributes.scores(pairs.ignored), pairs.ignored)
        moves = after - before[pairs.owners]
        idle_moves = (ignored - before)[pairs.owners]
        # An attribute that all originals share is measured against how much it varies afterwards.
        spreads = np.where(np.ptp(before, axis=0) > 0, before.std(axis=0), after.std(axis=0)).clip(min=1e-12)
        return cls(list(scores), moves, idle_moves, spreads, pairs.owners, threshold, confidence)

    def towards(self, targets: np.ndarray) -> list[Shift]:
        """The shifts towards each target, given the target of each counterfactual."""
        groups = {target: np.flatnonzero(targets == target) for target in dict.fromkeys(targets.tolist())}
        return self.shifts(groups, np.ones(len(targets)))

    def shifts(self, groups: Mapping[Any, np.ndarray], signs: np.ndarray) -> list[Shift]:
        """The shifts in each group of counterfactuals that is large enough, net of the drift common to all groups.

        A generator moves some attributes whatever the target, by blurring for instance. That says nothing of the model.
        Nor does a shift that the model lets pass when it is made in another way: that one only came along.
        """
        groups = {key: members for key, members in groups.items() if len(set(self.owners[members])) >= MIN_IMAGES}
        if not (groups and self.names):
            return []
        by_image = [self._by_image(self.moves * signs[:, None], members) for members in groups.values()]
        idle = [self._by_image(self.idle_moves * signs[:, None], members).mean(axis=0) for members in groups.values()]
        count = len(groups)
        sizes = np.array([[len(moves)] for moves in by_image])
        means = np.array([moves.mean(axis=0) for moves in by_image])
        variances = np.array([moves.var(axis=0, ddof=1) for moves in by_image]) / sizes
        contrast = np.eye(count) - (1 / count if count > 1 else 0)
        net = contrast @ means
        variance = contrast**2 @ variances
        # Satterthwaite's degrees of freedom, and Bonferroni's share of the risk.
        freedom = (variance**2 / (contrast**4 @ (variances**2 / (sizes - 1))).clip(min=1e-300)).clip(min=1)
        half_width = stats.t.ppf(1 - (1 - self.confidence) / (2 * net.size), freedom) * np.sqrt(variance)
        surely_at_least = np.abs(net) - half_width
        ignored = contrast @ np.array(idle)
        notable = (surely_at_least > self.threshold * self.spreads) & (np.sign(net) * ignored < _FURTHER * np.abs(net))
        shifts = [
            Shift(
                attribute=name,
                target=target,
                mean=net[i, j].item(),
                low=(net - half_width)[i, j].item(),
                high=(net + half_width)[i, j].item(),
                drift=(means - net)[i, j].item(),
                size=(net[i, j] / self.spreads[j]).item(),
                ignored=ignored[i, j].item(),
                images=sizes[i].item(),
                notable=notable[i, j].item(),
            )
            for i, target in enumerate(groups)
            for j, name in enumerate(self.names)
        ]
        return sorted(shifts, key=lambda shift: (not shift.notable, -abs(shift.size)))

    def _by_image(self, moves: np.ndarray, members: np.ndarray) -> np.ndarray:
        """The counterfactuals of one image are not independent, so they count as one, their mean."""
        _, images, counts = np.unique(self.owners[members], return_inverse=True, return_counts=True)
        sums = np.zeros((len(counts), len(self.names)))
        np.add.at(sums, images, moves[members])
        return sums / counts[:, None]
