"""Every sample drawn for a row, as evidence on every rule.

All samples come from one distribution, each given some rule. Weighted by the balance heuristic (Veach and Guibas,
1995), those that meet any other rule estimate its precision too, so most candidates need no samples of their own.
"""

from typing import NamedTuple

import numpy as np

from pellucid_anchors.neighbourhoods.base import Rule, meets_rule


class Estimate(NamedTuple):
    precision: float
    size: float  # The number of the rule's own samples that would tell as much.
    mass: float


class SamplePool:
    def __init__(self, rungs: np.ndarray) -> None:
        self.height = int(rungs.max(initial=0)) + 1
        self.depths = np.empty((len(rungs), 0), np.uint8)
        self.hits = np.empty(0, bool)
        self.density = np.empty(0)
        self.sources: dict[Rule, float] = {}  # For each rule drawn from: its samples, over its mass.
        self._estimates: dict[Rule, Estimate] = {}

    def add(self, draws: list[tuple[Rule, np.ndarray, float]], hits: np.ndarray) -> None:
        """Take in some (rule, depths, mass), and whether each of their samples kept the prediction."""
        for rule, depths, mass in draws:
            self.density += meets_rule(self.depths, rule) * (depths.shape[1] / mass)
            self.sources[rule] = self.sources.get(rule, 0) + depths.shape[1] / mass
        new = np.hstack([depths for _, depths, _ in draws])
        density = sum(meets_rule(new, rule) * share for rule, share in self.sources.items())
        self.depths = np.hstack([self.depths, new])
        self.hits = np.append(self.hits, hits)
        self.density = np.append(self.density, density)
        self._estimates.clear()

    def estimate(self, rule: Rule) -> Estimate:
        if rule not in self._estimates:
            inside = meets_rule(self.depths, rule).nonzero()[0]
            weights = 1 / self.density[inside]
            if not (mass := float(weights.sum())):
                return Estimate(np.nan, 0, 0)
            weights /= mass
            precision = min(1.0, float(weights[self.hits[inside]].sum()))
            effective_size = 1 / float(np.square(weights).sum())
            self._estimates[rule] = Estimate(precision, effective_size, mass)
        return self._estimates[rule]

    def narrowed(self, rule: Rule, tests: slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """Two (tests, rungs) shares of the rule's samples: those that also meet the rung, and of those the hits."""
        inside = meets_rule(self.depths, rule).nonzero()[0]
        weights = 1 / self.density[inside]
        hits = self.hits[inside]
        weights /= weights.sum()
        rows = self.depths[tests].take(inside, axis=1) * np.uint8(2) + hits
        sums = np.array([np.bincount(row, weights, 2 * self.height) for row in rows]).reshape(len(rows), -1, 2)
        sums = sums[:, ::-1].cumsum(axis=1)[:, ::-1]
        return sums.sum(axis=2), sums[..., 1]
