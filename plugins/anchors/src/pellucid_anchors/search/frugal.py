"""A search for a model that can be asked only some hundreds of times about a text or an image.

It first hides as many parts as it can while the prediction stays. What is left is the rule, which is then tried on
random samples. Each sample that loses the prediction shows a part that the rule lacks. The rule holds once enough
samples in a row have kept the prediction.
"""

import math

import numpy as np

from pellucid_anchors.neighbourhoods.base import Parts, Rule
from pellucid_anchors.search import confidence_bounds
from pellucid_anchors.search.beam import OutOfTime, SearchResult, SearchSteps, Settings

_FIRST_BATCH = 6  # Of an attempt. Most rules that fail do so early, so batches start small.
_MAX_BATCH = 24
_FIRST_RUNS = 16  # A long text is first hidden in so many runs of words.
_MIN_EVIDENCE = 0.25  # The share of a full attempt that is kept in reserve, to measure the last rule.


class FrugalSearch:
    def __init__(self, neighbourhood: Parts, settings: Settings, rng: np.random.Generator) -> None:
        self.neighbourhood = neighbourhood
        self.settings = settings
        self.rng = rng
        self.kept = np.zeros(len(neighbourhood.rungs), bool)  # The parts of the rule.
        self.seen = np.empty((0, len(self.kept)), bool)  # What each sample so far has kept.
        self.hits = np.empty(0, bool)
        self.is_random = np.empty(0, bool)

    @property
    def rule(self) -> Rule:
        return tuple((part, 1) for part in np.flatnonzero(self.kept).tolist())

    def precision_of(self, rule: Rule) -> float:
        """Samples were drawn only under the rules that were tried, so a shorter rule's precision is not known."""
        return math.nan

    def run(self) -> SearchSteps[SearchResult]:
        try:
            yield from self._hide_all_that_can_go()
            attempt = 0
            while True:
                attempt += 1
                found = yield from self._attempt(attempt)
                if found.reason is None:
                    return found
                if limit := self._limit_reached(attempt + 1):
                    return (yield from self._measured(f"{found.reason}, and {limit}"))
                (misses,) = self.neighbourhood.unpack(found.plans[~found.hits][:1])[0]
                self.kept[(yield from self._pivot(misses))] = True
        except OutOfTime:
            no_plans = self.neighbourhood.draw((), 0, self.rng).plans
            return SearchResult.out_of_time(self.rule, math.nan, no_plans)

    def _hide_all_that_can_go(self) -> SearchSteps[None]:
        """In ever shorter runs of neighbouring parts."""
        kept = np.ones_like(self.kept)
        size = math.ceil(len(kept) / _FIRST_RUNS)
        while size and len(self.hits) < self.settings.max_samples / 4:
            parts = np.flatnonzero(kept)
            runs = [parts[start : start + size] for start in range(0, len(parts), size)]
            for run in self.rng.permutation(len(runs)):
                fewer = kept.copy()
                fewer[runs[run]] = False
                if (yield from self._ask(fewer[None]))[1][0]:
                    kept = fewer
            size //= 2
        kept[np.flatnonzero(kept)[self.settings.max_conditions or len(kept) :]] = False
        self.kept = kept

    def _needed(self, attempt: int) -> tuple[int, float]:
        """So many samples without a miss confirm a rule, at this risk. Over all attempts the risks add up to delta."""
        risk = self.settings.delta / (attempt * (attempt + 1))
        return math.floor(math.log(risk) / math.log(self.settings.threshold)) + 1, risk

    def _attempt(self, attempt: int) -> SearchSteps[SearchResult]:
        needed, risk = self._needed(attempt)
        plans, hits = yield from self._sample(0)
        size = _FIRST_BATCH
        while len(hits) < needed and hits.all():
            new_plans, new_hits = yield from self._sample(min(size, needed - len(hits)))
            plans = np.concatenate([plans, new_plans])
            hits = np.append(hits, new_hits)
            size = min(2 * size, _MAX_BATCH)
        reason = None if hits.all() else f"its precision could not be shown to reach {self.settings.threshold:.4g}"
        lower = confidence_bounds.lower_bound(len(hits), len(hits), risk) if reason is None else 0.0
        return SearchResult(self.rule, float(hits.mean()), lower, len(hits), plans, hits, reason)

    def _limit_reached(self, attempt: int) -> str | None:
        if self.kept.sum() == self.settings.max_conditions:
            return "no further condition is allowed"
        if len(self.hits) + self._needed(attempt)[0] > self.settings.max_samples:
            return f"the {self.settings.max_samples} samples that this model gets by default ran out; see max_samples"
        return None

    def _measured(self, reason: str) -> SearchSteps[SearchResult]:
        """An attempt ends at a miss, which would make its precision look too low. So fresh samples measure it."""
        needed, risk = self._needed(1)
        left = self.settings.max_samples - len(self.hits)
        plans, hits = yield from self._sample(int(np.clip(left, _MIN_EVIDENCE * needed, needed)))
        lower = min(confidence_bounds.lower_bound(int(hits.sum()), len(hits), risk), self.settings.threshold)
        return SearchResult(self.rule, float(hits.mean()), lower, len(hits), plans, hits, reason)

    def _pivot(self, missed: np.ndarray) -> SearchSteps[int]:
        """A part that this sample hid, and that brings the prediction back. The likeliest are given back first."""
        hidden = np.flatnonzero(~missed)
        if not len(hidden):  # Only a model that is not steady can lose its prediction on the whole input.
            return 0
        losses = (~self.seen & ~self.hits[:, None])[self.is_random].sum(axis=0)
        loss_rates = (losses + 0.5) / ((~self.seen)[self.is_random].sum(axis=0) + 1)
        hidden = hidden[np.argsort(-loss_rates[hidden], kind="stable")]
        too_few, enough = 0, len(hidden)
        while enough - too_few > 1:
            middle = (too_few + enough) // 2
            kept = missed.copy()
            kept[hidden[:middle]] = True
            if (yield from self._ask(kept[None]))[1][0]:
                enough = middle
            else:
                too_few = middle
        return int(hidden[enough - 1])

    def _sample(self, count: int) -> SearchSteps[tuple[np.ndarray, np.ndarray]]:
        kept = self.neighbourhood.unpack(self.neighbourhood.draw(self.rule, count, self.rng).plans)[0]
        return (yield from self._ask(kept, is_random=True))

    def _ask(self, kept: np.ndarray, is_random: bool = False) -> SearchSteps[tuple[np.ndarray, np.ndarray]]:
        plans = self.neighbourhood.plans(kept, self.rng)
        hits = (yield plans) if len(plans) else np.empty(0, bool)
        if hits is None:
            raise OutOfTime
        self.seen = np.vstack([self.seen, kept])
        self.hits = np.append(self.hits, hits)
        self.is_random = np.append(self.is_random, np.full(len(hits), is_random))
        return plans, hits
