"""Turns many counterfactuals into a few recurring directions, and says which attributes they move."""

from collections.abc import Callable, Mapping
from typing import Any

import attrs
import numpy as np
from scipy import stats

from pellucid import Audit, Counterfactuals, Direction, OptionError, Shift, options
from pellucid_dive.pairs import Pairs

_EXAMPLES = 3
_RESTARTS = 10
_MEMBER = 0.5  # The least cosine between a change and its direction.
_SAME = 0.5  # Directions closer than this are one.
_LEAST_IMAGES = 3


def audit(
    result: Counterfactuals,
    attributes: Mapping[str, Callable[[Any], Any]] | None = None,
    *,
    directions: int = 5,
    threshold: float = 0.2,
    confidence: float = 0.95,
) -> Audit:
    """What the classifier leans on, from DiVE's counterfactuals for many images.

    Args:
        result: What `explain` returned, for a hundred images or more.
        attributes: For each name, a function or module from images to one score an image, or to several.
        directions: The most directions to report.
        threshold: A shift is notable if its whole interval lies this many standard deviations from zero.
        confidence: The chance that all intervals at once hold their true shifts.
    """
    options.whole(1).verify("directions", directions)
    options.number(0).verify("threshold", threshold)
    options.between(0, 1).verify("confidence", confidence)
    options.Check(lambda value: isinstance(value, Mapping | None), "a dict of functions").verify(
        "attributes", attributes
    )
    pairs = Pairs.of(result)
    if "latent_changes" not in result[0].extras:
        raise OptionError("The audit needs latent changes, which only the counterfactuals of dive have.")
    changes = np.concatenate([result[row].extras["latent_changes"] for row in np.unique(pairs.owners)]).astype(float)
    changes /= np.linalg.norm(changes, axis=1, keepdims=True).clip(min=1e-12)
    moves = _Moves.of(pairs, attributes or {}, threshold, confidence)

    found = []
    lines = recurring_lines(changes, directions, np.random.default_rng(result.info.seed))
    cosines = changes @ lines.T
    for number, line in enumerate(lines):
        closeness = np.abs(cosines[:, number]) * (np.abs(cosines).argmax(axis=1) == number)
        members = np.argsort(-closeness, kind="stable")[: (closeness >= _MEMBER).sum()]
        typical = members[np.sort(np.unique(pairs.owners[members], return_index=True)[1])]
        if len(typical) < _LEAST_IMAGES:
            continue
        shown = typical[:_EXAMPLES]
        along = moves.shifts({None: members}, np.sign(cosines[:, number]))
        direction = Direction(
            share=len(typical) / len(result),
            rows=pairs.owners[typical],
            vector=line,
            before=pairs.originals[pairs.owners[shown]],
            after=pairs.instances[shown],
            flips=tuple((result[row].original_prediction, result[row].target) for row in pairs.owners[shown]),
            attributes=tuple(shift.attribute for shift in along if shift.notable),
        )
        found.append(direction)
    by_target = {target: np.flatnonzero(pairs.targets == target) for target in dict.fromkeys(pairs.targets.tolist())}
    return Audit(
        info=attrs.evolve(result.info, details={"threshold": threshold, "confidence": confidence}),
        directions=tuple(sorted(found, key=lambda direction: -direction.share)),
        shifts=tuple(moves.shifts(by_target, np.ones(len(changes)))),
        images=len(result),
        found=len(np.unique(pairs.owners)),
        layout=pairs.layout,
        value_range=pairs.value_range,
    )


def recurring_lines(units: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """Up to `most` distinct lines through the origin that unit vectors lie close to: k-means that ignores signs."""
    for count in range(min(most, len(units)), 0, -1):
        starts = (units[rng.choice(len(units), count, replace=False)] for _ in range(_RESTARTS))
        lines = max(
            (_settled(units, start) for start in starts), key=lambda c: np.square(units @ c.T).max(axis=1).sum()
        )
        if np.abs(np.triu(lines @ lines.T, 1)).max() < _SAME:
            break
    return lines


def _settled(units: np.ndarray, lines: np.ndarray) -> np.ndarray:
    for _ in range(30):
        cosines = units @ lines.T
        nearest = np.abs(cosines).argmax(axis=1)[:, None] == np.arange(len(lines))
        pulled = (cosines * nearest).T @ units + 1e-9 * lines  # One power iteration for each cluster.
        lines = pulled / np.linalg.norm(pulled, axis=1, keepdims=True).clip(min=1e-30)
    return lines


@attrs.frozen(eq=False)
class _Moves:
    """How much each counterfactual moves each attribute."""

    names: list[str]
    moves: np.ndarray  # (counterfactuals, attributes)
    spreads: np.ndarray
    owners: np.ndarray
    threshold: float
    confidence: float

    @classmethod
    def of(cls, pairs: Pairs, attributes: Mapping[str, Any], threshold: float, confidence: float) -> "_Moves":
        names, moves, spreads = [], [np.empty((len(pairs.owners), 0))], []
        for name, predictor in attributes.items():
            before, after = pairs.values(predictor)
            names += [str(name)] if before.shape[1] == 1 else [f"{name}[{i}]" for i in range(before.shape[1])]
            moves.append(after - before[pairs.owners])
            # An attribute that all originals share is measured against how much it varies afterwards.
            spreads += np.where(np.ptp(before, axis=0) > 0, before.std(axis=0), after.std(axis=0)).tolist()
        return cls(names, np.hstack(moves), np.array(spreads).clip(min=1e-12), pairs.owners, threshold, confidence)

    def shifts(self, groups: Mapping[Any, np.ndarray], signs: np.ndarray) -> list[Shift]:
        """The shifts in each group of counterfactuals that is large enough, net of the drift common to all groups.

        A generator moves some attributes whatever the target, by blurring for instance. That says nothing of the model.
        """
        by_image = {target: self._by_image(members, signs) for target, members in groups.items()}
        by_image = {target: moves for target, moves in by_image.items() if len(moves) >= _LEAST_IMAGES}
        if not (by_image and self.names):
            return []
        count = len(by_image)
        means = np.array([moves.mean(axis=0) for moves in by_image.values()])
        variances = np.array([moves.var(axis=0, ddof=1) / len(moves) for moves in by_image.values()])
        contrast = np.eye(count) - (1 / count if count > 1 else 0)
        net, variance = contrast @ means, contrast**2 @ variances
        # Satterthwaite's degrees of freedom, and Bonferroni's share of the risk.
        parts = variances**2 / np.array([[len(moves) - 1] for moves in by_image.values()])
        freedom = (variance**2 / (contrast**4 @ parts).clip(min=1e-300)).clip(min=1)
        reach = stats.t.ppf(1 - (1 - self.confidence) / (2 * net.size), freedom) * np.sqrt(variance)
        found = [
            Shift(
                attribute=name,
                target=target,
                mean=net[i, j].item(),
                low=(net - reach)[i, j].item(),
                high=(net + reach)[i, j].item(),
                drift=(means - net)[i, j].item(),
                size=(net[i, j] / self.spreads[j]).item(),
                images=len(moves),
                notable=bool(abs(net[i, j]) - reach[i, j] > self.threshold * self.spreads[j]),
            )
            for i, (target, moves) in enumerate(by_image.items())
            for j, name in enumerate(self.names)
        ]
        return sorted(found, key=lambda shift: (not shift.notable, -abs(shift.size)))

    def _by_image(self, members: np.ndarray, signs: np.ndarray) -> np.ndarray:
        """The counterfactuals of one image are not independent, so they count as one, their mean."""
        _, images, counts = np.unique(self.owners[members], return_inverse=True, return_counts=True)
        sums = np.zeros((len(counts), len(self.names)))
        np.add.at(sums, images, (self.moves * signs[:, None])[members])
        return sums / counts[:, None]
