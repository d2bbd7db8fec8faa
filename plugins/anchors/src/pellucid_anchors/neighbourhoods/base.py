"""What the search needs to know of the inputs around one row."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from pellucid_anchors.results.anchors import Condition

# A test is a ladder of ever stricter conditions that the row meets, such as age > 20, age > 25, age > 30. A rule is
# a sorted tuple of (test, rung), and a sample's depth on a test is the highest rung that it meets.
Rule = tuple[tuple[int, int], ...]
_SEED_BYTES = 4


def with_rung(rule: Rule, test: int, rung: int) -> Rule:
    """The rule with this rung for this test. Rung 0 drops the test."""
    return tuple(sorted(pair for pair in (dict(rule) | {test: rung}).items() if pair[1]))


def meets_rule(depths: np.ndarray, rule: Rule) -> np.ndarray:
    """Which of the (tests, samples) depths meet the rule."""
    inside = np.ones(depths.shape[1], bool)
    for test, rung in rule:
        inside &= depths[test] >= rung
    return inside


class Draw(NamedTuple):
    plans: np.ndarray  # (samples, ...): all that it takes to build each.
    depths: np.ndarray  # (tests, samples)
    mass: float  # The probability of the rule under which they were drawn.


class Neighbourhood:
    """One distribution of inputs. Samples for a rule come from it, given that they meet the rule."""

    rungs: np.ndarray  # (tests,): how many each has
    owners: np.ndarray  # (tests,): those with one owner read as one condition

    def draw(self, rule: Rule, count: int, rng: np.random.Generator) -> Draw:
        raise NotImplementedError

    def known(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The depths of unconditional samples that the model has already answered, and which kept the prediction."""
        return None

    def coverage(self, rule: Rule) -> float:
        raise NotImplementedError

    def on_data(self, rule: Rule) -> tuple[int, int]:
        """How many real rows the rule covers, and how many of them have the prediction."""
        return 0, 0

    def condition(self, part: Rule) -> Condition:
        """The tests of one owner in words."""
        raise NotImplementedError

    def rule_of(self, conditions: Iterable[Condition]) -> Rule:
        """Undo `condition`."""
        raise NotImplementedError

    def fields(self, rule: Rule) -> dict[str, Any]:
        """What an `Anchor` holds for this kind of data alone."""
        raise NotImplementedError


class Parts(Neighbourhood):
    """An input made of parts, each of which is hidden by the toss of a coin.

    A plan is the kept parts as bits, and then four bytes that seed what takes the place of the others.
    """

    def __init__(self, count: int, rate: float, random_filling: bool) -> None:
        self.rungs = np.ones(count, int)
        self.owners = np.arange(count)
        self.rate = rate
        self.random_filling = random_filling

    def draw(self, rule: Rule, count: int, rng: np.random.Generator) -> Draw:
        kept = rng.random((count, len(self.rungs)), np.float32) >= self.rate
        kept[:, [test for test, _ in rule]] = True
        return Draw(self.plans(kept, rng), kept.T.view(np.uint8), self.coverage(rule))

    def plans(self, kept: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """For (samples, parts) flags of what is kept."""
        seeds = rng.integers(256 if self.random_filling else 1, size=(len(kept), _SEED_BYTES), dtype=np.uint8)
        return np.hstack([np.packbits(kept, axis=1), seeds])

    def unpack(self, plans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(samples, parts): which are kept; and (samples,) seeds."""
        parts = len(self.rungs)
        bits = plans[:, -_SEED_BYTES - math.ceil(parts / 8) : -_SEED_BYTES]
        kept = np.unpackbits(bits, axis=1, count=parts).view(bool)
        return kept, plans[:, -_SEED_BYTES:].copy().view("<u4")[:, 0]

    def coverage(self, rule: Rule) -> float:
        return (1 - self.rate) ** len(rule)

    def rule_of(self, conditions: Iterable[Condition]) -> Rule:
        wanted = set(conditions)
        return tuple((test, 1) for test in range(len(self.rungs)) if self.condition(((test, 1),)) in wanted)
