"""Shapley values from a model's structure for one chunk of rows, checked against the model's own output."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from pellucid import Adapter
from pellucid.adapters import structure
from pellucid.data import batches
from pellucid_shap.sampling.of_orders.permutations import Estimate
from pellucid_shap.structure import own_answers, terms
from pellucid_shap.structure.plans import Plan, Reference
from pellucid_shap.structure.spaces import Space
from pellucid_shap.structure.terms import MisreadError, Seen

_MAX_SLOPES = 2**20  # Held at once, for pairs of a row and a background row.
_LINK_ROUNDING = 1e-9  # Of a link's output.


class Chunk(NamedTuple):
    batch: Any
    y: np.ndarray | None = None
    shifts: np.ndarray | None = None  # (rows, raw outputs): added to a row's raw output, and to its background's
    generators: Sequence[np.random.Generator] = ()  # One for each row, where values may be sampled.


class Solution(NamedTuple):
    credit: np.ndarray  # (rows, results, used players, 1), and with pairs half of an interaction for each player too
    base: np.ndarray
    predictions: np.ndarray
    estimates: Sequence[Estimate] = ()  # Of each row, if the credit was sampled.


@attrs.frozen(eq=False)
class Solver:
    """`check` compares each term's credit with its own output, and `check_answer` the whole with the model's."""

    plan: Plan
    space: Space
    reference: Reference | None
    pairs: bool
    check: bool
    check_answer: bool

    def __call__(self, adapter: Adapter, chunk: Chunk) -> Solution:
        asks = self.check or not self.space.is_exact
        seen = self.plan.see(adapter, chunk.batch, asks)
        rows = batches.length(chunk.batch)
        players = len(self.plan.used)
        credit = np.zeros((rows, self.space.outputs, players, 1 + self.pairs * players))
        base, predictions = np.empty((2, rows, self.space.outputs))
        remainders = np.zeros_like(base)
        slack = 0.0
        for part in batches.slices(rows, self._rows_at_once(rows)):
            explained = self.space.explained(None if chunk.y is None else chunk.y[part])
            raw, others, weights = self._raw_outputs(seen, chunk.shifts, part)
            slopes = explained.slopes(raw, others)
            for term, prepared in self.plan.terms.items():
                background = None if self.reference is None else self.reference.seen[term]
                against = terms.Against(background, weights, slopes[term])
                prepared.add_credit(credit[part], self.plan.places, seen[term], part.start, against)
            base[part] = weights @ explained.apply(others)
            totals = base[part] + credit[part, :, :, 0].sum(axis=2)
            predictions[part] = explained.apply(raw)[:, 0] if asks else totals
            if not self.space.is_exact:
                remainders[part] = predictions[part] - base[part] - _passed_on(raw, others, weights, slopes)
            slack = max(slack, self._slack(seen, slopes, weights))
        if self.check:
            self._check_sums(Solution(credit, base, predictions - remainders), slack)
        if not self.space.is_exact:
            _share_out(remainders, credit[..., 0])
        if self.check_answer:
            own_answers.check(adapter, self.space, chunk.batch, {term: of.raw for term, of in seen.items()})
        return Solution(credit, base, predictions)

    def _rows_at_once(self, rows: int) -> int:
        if self.space.is_exact or self.reference is None:
            return rows
        slopes_a_pair = sum(term.outputs for term in self.plan.terms) * self.space.part.outputs
        count = max(1, _MAX_SLOPES // (len(self.reference.weights) * slopes_a_pair))
        return 2 ** int(np.log2(count))  # So that whole vectors of rows fit.

    def _raw_outputs(
        self, seen: dict[structure.Term, Seen], shifts: np.ndarray | None, part: slice
    ) -> tuple[dict[structure.Term, Any], dict[structure.Term, Any], np.ndarray]:
        """Those of the rows, as (rows, 1, outputs), and of what they are compared with, and its weights.

        Without a background, a row is compared with each term's mean over its training rows.
        """
        shift = 0 if shifts is None else shifts[part, None]
        raw = {term: None if of.raw is None else of.raw[part, None] + shift for term, of in seen.items()}
        if self.reference is not None:
            others = {term: of.raw[None] + shift for term, of in self.reference.seen.items()}
            return raw, others, self.reference.weights
        trees = {term: prepared for term, prepared in self.plan.terms.items() if isinstance(prepared, terms.TreeTerm)}
        return raw, {term: of.ensemble.expected[None, None] + shift for term, of in trees.items()}, np.ones(1)

    def _slack(self, seen: dict[structure.Term, Seen], slopes: dict[structure.Term, Any], weights: np.ndarray) -> float:
        """How far rounding in the terms can move the result."""
        slack = 0.0
        for term, prepared in self.plan.terms.items():
            steepness = np.abs(slopes[term]).sum(axis=-2)
            tolerance = prepared.tolerance(seen[term])
            if self.reference is not None:
                tolerance = max(tolerance, prepared.tolerance(self.reference.seen[term]))
            slack += tolerance * (steepness if steepness.ndim == 1 else weights @ steepness).max()
        return slack

    def _check_sums(self, solution: Solution, slack: float) -> None:
        totals = solution.base + solution.credit[..., 0].sum(axis=2)
        if not self.space.is_exact or len(self.plan.terms) > 1:
            slack += _LINK_ROUNDING * (np.abs(solution.base).max() + np.abs(solution.predictions).max())
        if (gap := np.abs(totals - solution.predictions).max()) > slack:
            raise MisreadError.of_values(self.space.name, gap)


def _passed_on(
    raw: dict[structure.Term, Any], others: dict[structure.Term, Any], weights: np.ndarray, slopes: dict[Any, Any]
) -> np.ndarray:
    """(rows, results): the terms' changes times their slopes. Near a calibration's steps, it misses the true change."""
    by_pair = sum(np.einsum("...k,...kr->...r", raw[term] - others[term], slopes[term]) for term in slopes)
    return weights @ by_pair


def _share_out(remainders: np.ndarray, values: np.ndarray) -> None:
    """Add (rows, results) remainders to (rows, results, players) values, in proportion to their sizes."""
    sizes = np.abs(values)
    values += remainders[..., None] * sizes / sizes.sum(axis=2, keepdims=True).clip(min=np.finfo(float).tiny)
