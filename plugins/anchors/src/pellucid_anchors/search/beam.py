"""The search for one row's rule (Ribeiro, Singh and Guestrin, 2018): grow a beam, widen the winner, confirm it.

A *test* is one kind of condition, such as a lower bound on age, and its *rungs* are its ever stricter versions. A rule
picks a rung for some of the tests. Its *mass* is the share of all samples that meet it. Candidates are ranked by a
score that adds the logarithm of the mass to the weighted log-odds of the precision.

The search's steps are generators. Each yields *plans*, which are recipes for samples, and is sent whether each sample
kept the prediction, or None once time is up.
"""

import itertools
import math
from collections.abc import Generator, Sequence
from typing import NamedTuple, Self, TypeVar

import attrs
import numpy as np

from pellucid_anchors.neighbourhoods.base import Neighbourhood, Rule, with_rung
from pellucid_anchors.search import confidence_bounds
from pellucid_anchors.search.sample_pool import SamplePool

Value = TypeVar("Value")
SearchSteps = Generator[np.ndarray, np.ndarray | None, Value]

_ARMS = 3  # Candidates in the bandit for each place in the beam.
_PRIOR = 4  # Samples' worth of belief that a new condition changes nothing.
_FIRST_PRECISION_WEIGHT = 1.5  # The log-coverage that a unit of the precision's log-odds is worth.
_WEIGHT_GROWTH = 1.25  # Its rise with each condition, so that the search comes to an end.
_MAX_GROWING_LEVELS = 40  # Keeps the weight finite.
_PAST_AIM = 0.3  # In log-odds. More precision than this adds nothing to the score.
_PAST_FAILED = 0.7  # The same, beyond a rule that failed although it looked precise enough.
_NO_EFFECT_PENALTY = 1000  # Taken off the score of a rung that excludes no sample.
_UNSEEN_SAMPLES = 0.1  # A rung that no sample has met yet is taken to have this many, so that it has some mass.
_EXPECTED_MISSES = 10  # An estimate is final once a rule at the aim would have missed about so often.
_NEARLY_ENOUGH = 0.8  # `_top_up` leaves a rule alone that has this share of the samples it asks for.
_WORTH_WIDENING = 1.03  # The least gain in coverage for which a bound is loosened.
_DECISIVE_ERRORS = 1.3  # An estimate so many standard errors from the aim needs no more samples.
_MIN_MASS = 1e-150  # Weights are reciprocals of masses, and their squares must stay finite.


@attrs.frozen(kw_only=True)
class Settings:
    threshold: float
    delta: float
    aim: float  # A rule at the threshold itself could never be confirmed, so the search asks for a little more.
    beam: int
    samples: int
    max_conditions: int | None
    max_samples: int
    widen: bool


class SearchResult(NamedTuple):
    rule: Rule
    precision: float
    lower: float
    samples: int
    plans: np.ndarray
    hits: np.ndarray
    reason: str | None = None
    cut_short: bool = False

    @classmethod
    def out_of_time(cls, rule: Rule, precision: float, no_plans: np.ndarray) -> Self:
        reason = "max_seconds ended the search before any rule was confirmed"
        return cls(rule, precision, 0.0, 0, no_plans, np.empty(0, bool), reason, cut_short=True)


class _OutOfSamples(Exception):
    pass


class OutOfTime(Exception):
    pass


class Search:
    def __init__(self, neighbourhood: Neighbourhood, settings: Settings, rng: np.random.Generator) -> None:
        self.neighbourhood = neighbourhood
        self.settings = settings
        self.rng = rng
        self.pool = SamplePool(neighbourhood.rungs)
        self.samples_left = float(settings.max_samples)
        self.attempts = 0
        self.rejected: set[Rule] = set()
        self.best: Rule = ()
        if (known := neighbourhood.known()) is not None:
            self.pool.add([((), known[0], 1.0)], known[1])

    def run(self) -> SearchSteps[SearchResult]:
        try:
            try:
                found = yield from self._grow()
                if found:
                    return found
                reason = "no further condition is allowed or left"
            except _OutOfSamples:
                reason = f"the search used up max_samples={self.settings.max_samples:,}"
            self.samples_left = math.inf
            found = yield from self._confirm(self.best)
            return found._replace(reason=found.reason and f"{found.reason}, and {reason}")
        except OutOfTime:
            no_plans = self.neighbourhood.draw((), 0, self.rng).plans
            return SearchResult.out_of_time(self.best, self.precision_of(self.best), no_plans)

    def precision_of(self, rule: Rule) -> float:
        """As the samples so far show it."""
        return self.pool.estimate(rule).precision

    def _grow(self) -> SearchSteps[SearchResult | None]:
        beam: list[Rule] = [()]
        yield from self._top_up(beam, self.settings.samples)
        for level in itertools.count():
            for rule in beam:  # A narrower rule becomes the best only if it is clearly more precise.
                if self._cautious_precision(rule, 2) > self._cautious_precision(self.best):
                    self.best = rule
            for rule in sorted(beam, key=lambda rule: -self.pool.estimate(rule).mass):
                while (yield from self._passes(rule)):
                    self.best = rule
                    self.best = yield from self._widen(rule)
                    found = yield from self._confirm(self.best)
                    if found.reason is None:
                        return found
                    self.rejected.add(self.best)
            precision_weight = _FIRST_PRECISION_WEIGHT * _WEIGHT_GROWTH ** min(level, _MAX_GROWING_LEVELS)
            beam = yield from self._next_beam(beam, precision_weight)
            if not beam:
                break
        return None

    def _next_beam(self, beam: list[Rule], precision_weight: float) -> SearchSteps[list[Rule]]:
        """The best extensions, by successive elimination: all arms get a few samples, and the better ones more."""
        past_failed = [_log_odds(self._cautious_precision(rule)) + _PAST_FAILED for rule in beam]
        goal = max(_log_odds(self.settings.aim) + _PAST_AIM, *past_failed)

        def score(precision: np.ndarray, mass: np.ndarray) -> np.ndarray:
            return np.log(mass + _MIN_MASS) + precision_weight * np.minimum(_log_odds(precision), goal)

        scores: dict[Rule, float] = {}
        for rule in beam:
            estimate = self.pool.estimate(rule)
            shares, hits = self.pool.narrowed(rule)
            if estimate.mass < _MIN_MASS:
                continue
            precision = _shrunk(hits * estimate.size, shares * estimate.size, self._cautious_precision(rule))
            mass = (shares + _UNSEEN_SAMPLES / estimate.size) * estimate.mass
            table = np.where(self._allowed(rule), score(precision, mass), -np.inf)
            table[shares > 1 - 1e-9] -= _NO_EFFECT_PENALTY
            for test in np.argsort(-table.max(axis=1), kind="stable")[: _ARMS * self.settings.beam].tolist():
                if np.isfinite(table[test].max()):
                    scores[with_rung(rule, test, int(table[test].argmax()))] = table[test].max()
        arms = sorted(scores, key=lambda arm: -scores[arm])[: _ARMS * self.settings.beam]
        yield from self._top_up(arms, self.settings.samples // _ARMS)
        precisions = np.array([self._cautious_precision(arm) for arm in arms])
        masses = np.array([self.pool.estimate(arm).mass for arm in arms])
        arms = [arms[i] for i in np.argsort(-score(precisions, masses), kind="stable")[: self.settings.beam]]
        yield from self._top_up(arms, self.settings.samples)
        return arms

    def _allowed(self, rule: Rule) -> np.ndarray:
        """(tests, rungs): those that would make the rule stricter."""
        owners = self.neighbourhood.owners
        now = np.zeros(len(self.neighbourhood.rungs), int)
        for test, rung in rule:
            now[test] = rung
        rungs = np.arange(self.pool.height)
        used = set(owners[now > 0].tolist())
        allowed = (rungs > now[:, None]) & (rungs <= self.neighbourhood.rungs[:, None])
        if len(used) == self.settings.max_conditions:
            allowed &= np.isin(owners, list(used))[:, None]
        return allowed

    def _widen(self, rule: Rule) -> SearchSteps[Rule]:
        """Drop the conditions that are not needed, and loosen the others."""
        refused: set[Rule] = set()
        for _ in range(2 * len(rule) + 2):
            without = [with_rung(rule, test, 0) for test, _ in rule]
            yield from self._top_up(without, self.settings.samples // 2)
            gains: dict[Rule, float] = {}
            for (test, rung), rest in zip(rule, without, strict=True):
                shares, hits = (part[0] for part in self.pool.narrowed(rest, slice(test, test + 1)))
                for lower in range(rung if self.settings.widen else 1):
                    wider = with_rung(rule, test, lower)
                    gain = shares[lower] / (shares[rung] + 1e-12)
                    if hits[lower] < self.settings.aim * shares[lower] or wider in refused:
                        continue
                    if (gain > _WORTH_WIDENING or not lower) and self._precise_on_data(wider):
                        gains[wider] = gain * (1 if lower else 2)
                        break
            if not gains:
                break
            wider = max(gains, key=gains.__getitem__)
            if (yield from self._passes(wider)):
                self.best = rule = wider
            else:
                refused.add(wider)
        return rule

    def _passes(self, rule: Rule) -> SearchSteps[bool]:
        """Whether the rule seems to reach the aim. It is sampled while that is in doubt."""
        if rule in self.rejected or not self._precise_on_data(rule):
            return False
        aim, wanted = self.settings.aim, self.settings.samples
        yield from self._top_up([rule], wanted)
        while True:
            estimate = self.pool.estimate(rule)
            final_size = max(3 * self.settings.samples, _EXPECTED_MISSES / (1 - aim))
            enough = estimate.size >= _NEARLY_ENOUGH * final_size
            stderr = math.sqrt(aim * (1 - aim) / estimate.size)
            if enough or abs(estimate.precision - aim) > _DECISIVE_ERRORS * stderr:
                return estimate.precision >= aim
            wanted *= 3
            yield from self._top_up([rule], wanted)

    def _confirm(self, rule: Rule) -> SearchSteps[SearchResult]:
        """Measure the rule on samples that had no part in choosing it."""
        self.attempts += 1
        threshold = self.settings.threshold
        sizes, risk = confidence_bounds.looks(threshold, self.settings.delta, self.attempts)
        plans = self.neighbourhood.draw((), 0, self.rng).plans
        hits = np.empty(0, bool)
        for size in sizes:
            new_plans, new_hits = yield from self._sample([(rule, size - len(hits))])
            plans = np.concatenate([plans, new_plans])
            hits = np.append(hits, new_hits)
            lower = confidence_bounds.lower_bound(int(hits.sum()), size, risk)
            if lower >= threshold or hits.mean() < threshold - math.sqrt(threshold * (1 - threshold) / size):
                break
        reason = None
        if lower < threshold:
            reason = f"its precision could not be shown to reach {threshold:.4g}"
        elif not self._precise_on_data(rule):
            reason = f"its precision on the fitted rows is under {threshold:.4g}"
        return SearchResult(rule, float(hits.mean()), lower, len(hits), plans, hits, reason)

    def _top_up(self, rules: Sequence[Rule], size: int) -> SearchSteps[None]:
        """Sample each rule that has much less than `size` samples' worth of evidence."""
        lacking = [(rule, size - int(self.pool.estimate(rule).size)) for rule in rules]
        if wanted := [(rule, count) for rule, count in lacking if count > size // 5]:
            yield from self._sample(wanted)

    def _sample(self, wanted: Sequence[tuple[Rule, int]]) -> SearchSteps[tuple[np.ndarray, np.ndarray]]:
        self.samples_left -= sum(count for _, count in wanted)
        if self.samples_left < 0:
            raise _OutOfSamples
        draws = [(rule, self.neighbourhood.draw(rule, count, self.rng)) for rule, count in wanted]
        plans = np.concatenate([draw.plans for _, draw in draws])
        hits = yield plans
        if hits is None:
            raise OutOfTime
        self.pool.add([(rule, draw.depths, max(draw.mass, _MIN_MASS / 2)) for rule, draw in draws], hits)
        return plans, hits

    def _precise_on_data(self, rule: Rule) -> bool:
        support, hits = self.neighbourhood.on_data(rule)
        return hits >= self.settings.threshold * support

    def _cautious_precision(self, rule: Rule, errors: float = 0) -> float:
        """Its precision, kept from 0 and 1, less so many standard errors."""
        estimate = self.pool.estimate(rule)
        precision = (estimate.precision * estimate.size + 0.5) / (estimate.size + 1) if estimate.size else 0.0
        return precision - errors * math.sqrt(precision * (1 - precision) / (estimate.size + 1))


def _shrunk(hits: np.ndarray, sizes: np.ndarray, before: float) -> np.ndarray:
    """Precisions, drawn towards that of the shorter rule, less half a standard error: the best of many is flattered."""
    precision = (hits + _PRIOR * before) / (sizes + _PRIOR)
    return precision - 0.5 * np.sqrt(precision * (1 - precision).clip(0) / (sizes + _PRIOR))


def _log_odds(share: np.ndarray | float) -> np.ndarray:
    share = np.clip(share, 1e-4, 1 - 1e-9)
    return np.log(share / (1 - share))
