"""What the three methods share: their options, and searches that run together."""

import functools
import math
import time
from collections.abc import Callable
from numbers import Real
from typing import Any

import attrs
import numpy as np

from pellucid import Adapter, DataError, Explainer, OptionError, Run, options
from pellucid.adapters import affordable_passes
from pellucid.toolkit import together
from pellucid_anchors.neighbourhoods.base import Neighbourhood, Parts, Rule
from pellucid_anchors.results.anchors import Anchor, Anchors
from pellucid_anchors.search.beam import Search, SearchResult, Settings
from pellucid_anchors.search.frugal import FrugalSearch
from pellucid_anchors.search.model_queries import Batch, ModelQueries
from pellucid_anchors.search.outcomes import Outcomes

_REPEATS = 4  # How often a row is sent again, to see that the model is repeatable.
_MAX_SAMPLES = 20_000
_FEW_PASSES = 4000  # The beam search would often need more.
_MIN_PASSES = 300
_MAX_THRESHOLD = 0.9999
_DEFAULT_TOLERANCE = 0.3  # Of the way from the threshold to 1.
_range = options.Check(
    lambda v: isinstance(v, tuple | list) and len(v) == 2 and all(isinstance(end, Real) for end in v) and v[0] < v[1],
    "a range (low, high)",
)
share = options.between(0, 1)


@attrs.frozen(eq=False, kw_only=True)
class AnchorMethod(Explainer):
    """Finds a wide rule under which the prediction stays, and confirms it on fresh samples.

    Args:
        threshold: The precision that a rule must have.
        delta: The most risk that a rule which `holds` has less.
        tolerance: The search aims this far above the threshold; by default 30% of the way to 1. Less gives wider rules,
            which take more samples to confirm.
        beam: How many rules grow at once.
        samples: How many samples' worth of evidence each of them gets.
        max_conditions: The most conditions in a rule.
        max_samples: The most samples for one row, before a last measurement. By default 20,000. A large network for
            texts or images gets only some hundreds, and a frugal search that ignores `tolerance`, `beam` and `samples`.
        max_seconds: The most time for a whole call of `explain`. It is checked between calls of the model.
        stop_at_first: Keep the bounds of the first rule that is precise enough, and do not loosen them.
        within: For regression, how far the prediction may move, or the range (low, high) in which it must stay. On
            tables the default is half a standard deviation of the predictions.
        output: For regression with several outputs, the name or position of one. For a pipeline of independent labels,
            the label whose verdict must stay; by default the likeliest must stay so.
        examples: How many samples to keep on which the rule holds, and as many on which it fails.
    """

    threshold: float = attrs.field(default=0.95, validator=share)
    delta: float = attrs.field(default=0.05, validator=share)
    tolerance: float | None = attrs.field(default=None, validator=share | options.none)
    beam: int = attrs.field(default=1, validator=options.whole(1, 100))
    samples: int = attrs.field(default=100, validator=options.whole(10))
    max_conditions: int | None = attrs.field(default=None, validator=options.whole(1) | options.none)
    max_samples: int | None = attrs.field(default=None, validator=options.whole(1) | options.none)
    max_seconds: float | None = attrs.field(default=None, validator=options.positive | options.none)
    stop_at_first: bool = attrs.field(default=False, validator=options.flag)
    within: Any = attrs.field(default=None, validator=options.positive | _range | options.none)
    output: Any = None
    examples: int = attrs.field(default=5, validator=options.whole(0))

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.threshold + (self.tolerance or 0) >= 1:
            raise OptionError("threshold + tolerance must stay under 1. Lower one of them.")
        if self.threshold > _MAX_THRESHOLD:
            raise OptionError(f"A threshold over {_MAX_THRESHOLD} takes too many samples to confirm. Lower it.")
        if self.adapter.returns != "values" and (self.within is not None or self.output is not None):
            raise OptionError("within and output are for regression. A classifier's rule keeps the row's own class.")

    def perturb(self, X: Any, anchor: Anchor, count: int = 1000, *, seed: int = 1) -> Any:
        """`count` fresh samples that meet the anchor of the one row in `X`, to measure its precision yourself."""
        options.whole(1).verify("count", count)
        batch = self._as_batch(self.adapter.read(X))
        if batch.count != 1:
            raise DataError(f"Pass the one row that the anchor explains, not {batch.count}.")
        (neighbourhood,) = batch.neighbourhoods(lambda answers, row: np.zeros(len(answers), bool))
        rule = neighbourhood.rule_of(anchor.conditions)
        if len(_parts(neighbourhood, rule)) != len(anchor.conditions):
            raise DataError("This anchor was not found for this row by this explainer.")
        return batch.build(np.zeros(count, int), neighbourhood.draw(rule, count, np.random.default_rng(seed)).plans)

    def _as_batch(self, X: Any) -> Batch:
        raise NotImplementedError

    def _outcomes(self) -> Outcomes:
        if self.adapter.returns == "values" and self.adapter.scale != "logit" and self.within is None:
            raise OptionError(
                "For regression, say how far the prediction may move with within=.... If the model is a classifier, "
                "pass returns='labels', 'probabilities' or 'logits' to pellucid.adapt."
            )
        return Outcomes(self.within, self.output)

    def _first_that_changes(self, adapter: Adapter, batch: Any) -> int:
        """Of the inputs after the first in `batch`, the first that loses its prediction; or 0 if none does.

        If hiding everything kept the prediction, the rule would be empty, and say nothing.
        """
        outcomes = self._outcomes()
        answers = outcomes.answers(adapter, batch)
        return int(np.argmin(outcomes.kept(answers[1:], answers[0])))

    def _search(self, run: Run, outcomes: Outcomes, rows: int, size: int, make: Callable[[slice], Batch]) -> Anchors:
        """The anchors of all rows, in batches of at most `size`."""
        deadline = time.time() + (self.max_seconds or math.inf)
        work = functools.partial(self._explain_batch, outcomes=outcomes, deadline=deadline)
        parts = run.map(work, run.split_rows(rows, size), make)
        anchors = tuple(anchor for part in parts for anchor in part)
        return Anchors(info=run.info(), rows=anchors)

    def _explain_batch(self, adapter: Adapter, batch: Batch, outcomes: Outcomes, deadline: float) -> list[Anchor]:
        rows = np.arange(batch.count)
        predictions = outcomes.answers(adapter, batch.originals(rows))
        if time.time() < deadline:
            outcomes.check_model(adapter, batch.originals, predictions, rows.repeat(_REPEATS))

        def kept(answers: np.ndarray, row: int) -> np.ndarray:
            return outcomes.kept(answers, predictions[row])

        settings = Settings(
            threshold=self.threshold,
            delta=self.delta,
            aim=self.threshold + (self.tolerance or _DEFAULT_TOLERANCE * (1 - self.threshold)),
            beam=self.beam,
            samples=self.samples,
            max_conditions=self.max_conditions,
            max_samples=self.max_samples or _MAX_SAMPLES,
            widen=not self.stop_at_first,
        )
        searches = [
            self._search_for(adapter, batch, row, neighbourhood, settings)
            for row, neighbourhood in enumerate(batch.neighbourhoods(kept))
        ]
        queries = ModelQueries(adapter, batch, outcomes, kept, deadline)
        found = together([search.run() for search in searches], queries.ask)
        return [
            self._anchor(searches[row], found[row], batch, row, prediction, outcomes.range_of(prediction))
            for row, prediction in enumerate(predictions.tolist())
        ]

    def _search_for(
        self, adapter: Adapter, batch: Batch, row: int, neighbourhood: Neighbourhood, settings: Settings
    ) -> Search | FrugalSearch:
        """By default, a text or an image of a large model gets the frugal one."""
        rng = self.row_random(batch.fingerprint(row))
        if self.max_samples is None and isinstance(neighbourhood, Parts):
            passes = affordable_passes(adapter, batch.originals(np.array([row])))
            if passes < _FEW_PASSES:
                return FrugalSearch(neighbourhood, attrs.evolve(settings, max_samples=max(passes, _MIN_PASSES)), rng)
        return Search(neighbourhood, settings, rng)

    def _anchor(
        self, search: Search | FrugalSearch, found: SearchResult, batch: Batch, row: int, prediction: Any, within: Any
    ) -> Anchor:
        neighbourhood = search.neighbourhood
        parts = _parts(neighbourhood, found.rule)
        conditions = []
        steps: list[Rule] = [()]
        while parts:  # The condition that adds most comes first.
            best = max(parts, key=lambda part: search.precision_of(tuple(sorted(steps[-1] + part))))
            parts.remove(best)
            conditions.append(neighbourhood.condition(best))
            steps.append(tuple(sorted(steps[-1] + best)))

        def examples_where(wanted: np.ndarray) -> Any:
            plans = found.plans[wanted][: self.examples]
            return batch.build(np.full(len(plans), row), plans)

        return Anchor(
            conditions=tuple(conditions),
            prediction=prediction,
            within=within,
            precision=found.precision,
            precision_lower=found.lower,
            samples=found.samples,
            coverage=neighbourhood.coverage(found.rule),
            holds=found.reason is None,
            reason=found.reason,
            cut_short=found.cut_short,
            precisions=np.array([*(search.precision_of(step) for step in steps[:-1]), found.precision]),
            coverages=np.array([neighbourhood.coverage(step) for step in steps]),
            examples=examples_where(found.hits),
            counterexamples=examples_where(~found.hits),
            **neighbourhood.fields(found.rule),
        )


def _parts(neighbourhood: Neighbourhood, rule: Rule) -> list[Rule]:
    """The rule by owner."""
    owners = dict.fromkeys(neighbourhood.owners[test] for test, _ in rule)
    return [tuple(pair for pair in rule if neighbourhood.owners[pair[0]] == owner) for owner in owners]
