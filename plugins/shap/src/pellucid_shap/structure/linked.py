"""The true Shapley values of sums that lie behind a link, such as a sigmoid or a calibration.

The terms are computed for mixed rows without the model and its pipeline, and the link is applied to each. Where all
coalitions would take too long, orders are sampled. Only what a straight line through the link misses is then left to
the samples, since that line's own values are known exactly, over the whole background.
"""

import functools
from collections.abc import Sequence
from typing import Self

import attrs
import numpy as np

from pellucid import Adapter
from pellucid.adapters import structure
from pellucid.data import batches
from pellucid.toolkit import together
from pellucid_shap.sampling.effort import FIRST_SAMPLES, Effort
from pellucid_shap.sampling.of_orders import permutations, stratification
from pellucid_shap.sampling.of_orders.permutations import Estimate, Walks
from pellucid_shap.structure import own_answers
from pellucid_shap.structure.mixtures import LANES, AllPairs, Lines, Prefixes, by_block, in_whole_blocks
from pellucid_shap.structure.plans import Plan, Reference
from pellucid_shap.structure.solver import Chunk, Solution
from pellucid_shap.structure.spaces import Space
from pellucid_shap.structure.terms import Against, Pairing, Seen

_MAX_CELLS = 2**20  # Of the lanes that are computed at once, times the players and the outputs.

ByTerm = dict[structure.Term, np.ndarray]


@attrs.frozen(eq=False)
class _Game(permutations.Game):
    """One row. Its samples hold the contributions under the link, and those along the straight line."""

    strata: stratification.Strata
    straight: np.ndarray  # (strata, players, outputs): the line's own Shapley values

    def contributions(self, donors: np.ndarray, samples: np.ndarray) -> np.ndarray:
        """Chance in the line's contributions, and in the background rows' predictions, is known and is taken out."""
        bins = self.strata.bins[donors, 0]
        line_errors = samples[:, :, 1] - self.straight[bins]
        contributions = samples[:, :, 0] - line_errors
        if len(donors) < FIRST_SAMPLES or self.strata.are_single_rows(donors):
            return contributions
        mean_outputs = self.strata.output_sums[0] / self.strata.shares.T
        sum_errors = mean_outputs[bins] - self.strata.outputs[donors] - line_errors.sum(axis=1)
        contributions = stratification.controlled(bins, contributions, sum_errors[:, None])
        return stratification.controlled(bins, contributions, line_errors)


@attrs.frozen(eq=False)
class LinkedSolver:
    plan: Plan
    space: Space
    reference: Reference
    strata: stratification.Strata  # Of background rows with similar predictions, the same for all players.
    effort: Effort

    @classmethod
    def of(cls, plan: Plan, space: Space, reference: Reference, effort: Effort) -> Self:
        plan.check(reference.seen)
        outputs = space.part.apply({term: seen.raw for term, seen in reference.seen.items()})
        _, sizes = np.unique(outputs.max(axis=1), return_inverse=True)
        bins = stratification.bins_of(len(outputs) * outputs.argmax(axis=1) + sizes, reference.weights, is_ordered=True)
        raw_columns = [column for seen in reference.seen.values() for column in seen.raw.T]
        strata = stratification.Strata.of(bins[:, None], reference.weights, outputs, raw_columns)
        return cls(plan, space, reference, strata, effort)

    @property
    def is_exact(self) -> bool:
        return 2 ** len(self.plan.used) * len(self.reference.weights) <= self.effort.max_exact_cost

    def __call__(self, adapter: Adapter, chunk: Chunk) -> Solution:
        seen = self.plan.see(adapter, chunk.batch, ask=True)
        raw = {term: of.raw for term, of in seen.items()}
        own_answers.check(adapter, self.space, chunk.batch, raw)
        self.plan.check(seen)
        predictions = self.space.part.apply(raw)
        base = np.tile(self.reference.weights @ self.strata.outputs, (len(predictions), 1))
        if self.is_exact or not len(self.plan.used):
            values = np.array([self._enumerated(seen, row) for row in range(len(predictions))])
            return Solution(values.mT[..., None], base, predictions)

        slopes, straight = self._straight_lines(seen)
        estimates = []
        for row, rng in enumerate(chunk.generators):
            # If the first samples show no effect of a player, the line misses hardly more of it than the whole.
            reach = FIRST_SAMPLES * np.abs(np.tensordot(self.strata.shares[0], straight[row], 1))
            game = _Game(row, predictions[row], reach, 2 * reach.size, self.strata, straight[row])
            estimates.append(self._sampled(seen, game, {term: of[row] for term, of in slopes.items()}, rng))
        values = np.array([estimate.values for estimate in estimates])
        return Solution(values.mT[..., None], base, predictions, estimates)

    @functools.cached_property
    def _all_pairs(self) -> AllPairs:
        return AllPairs.of(len(self.plan.used), self.reference.weights)

    def _enumerated(self, seen: dict[structure.Term, Seen], row: int) -> np.ndarray:
        if not len(self.plan.used):
            return np.empty((0, self.space.outputs))
        pairings = self._pairings(seen, row, self._all_pairs.donors)
        return self._all_pairs.values(self._gaps(self._raw_outputs(pairings, self._all_pairs)))

    def _straight_lines(self, seen: dict[structure.Term, Seen]) -> tuple[ByTerm, np.ndarray]:
        """The link's slopes between each row and each stratum's mean, and the Shapley values of those straight lines.

        The slopes are (rows, strata, raw outputs, results), and the values (rows, strata, used players, results).
        """
        strata = [self.reference.take(self.plan, rows) for rows in self.strata.members]
        means = {term: np.array([[of.weights @ of.seen[term].raw for of in strata]]) for term in seen}
        slopes = self.space.part.slopes({term: of.raw[:, None] for term, of in seen.items()}, means)
        rows = next(iter(seen.values())).rows
        values = np.zeros((rows, len(strata), len(self.plan.used), self.space.outputs))
        for term, prepared in self.plan.terms.items():
            slopes[term] = np.broadcast_to(slopes[term], (rows, len(strata), term.outputs, self.space.outputs))
            for number, stratum in enumerate(strata):
                credit = np.zeros((rows, term.outputs, len(self.plan.used), 1))
                against = Against(stratum.seen[term], stratum.weights, np.eye(term.outputs))
                prepared.add_credit(credit, self.plan.places, seen[term], 0, against)
                values[:, number] += credit[..., 0].mT @ slopes[term][:, number]
        return slopes, values

    def _sampled(
        self, seen: dict[structure.Term, Seen], game: _Game, slopes: ByTerm, rng: np.random.Generator
    ) -> Estimate:
        def contributions(_: list[int], requests: Sequence[Walks]) -> list[np.ndarray]:
            (walks,) = requests
            lanes = LANES * max(1, min(self.plan.rows_at_once, _MAX_CELLS // game.reach.size // len(seen)) // LANES)
            parts = [walks.take(part) for part in batches.slices(len(walks.donors), lanes)]
            return [np.concatenate([self._contributions(seen, slopes, part) for part in parts])]

        return together([permutations.sample(game, self.strata, self.effort, rng)], contributions)[0]

    def _contributions(self, seen: dict[structure.Term, Seen], slopes: ByTerm, walks: Walks) -> np.ndarray:
        """(samples, players, 2, outputs): what the players contribute, and what they would along the straight line."""
        differs = self._differs(self._pairings(seen, walks.row, in_whole_blocks(walks.donors)))[: len(walks.donors)]
        by_length = np.argsort(differs.sum(axis=1), kind="stable")  # A block takes as many steps as its longest walk.
        lanes = in_whole_blocks(by_length)
        donors = walks.donors[lanes]
        prefixes = Prefixes.of(walks.take(lanes).ranks(differs[lanes]))
        slopes = {term: of_strata[self.strata.bins[donors, 0]] for term, of_strata in slopes.items()}

        raw = self._raw_outputs(self._pairings(seen, walks.row, donors), prefixes)
        gaps = self._both_gaps(raw, {term: by_block(of_lanes)[prefixes.blocks] for term, of_lanes in slopes.items()})
        ends = {
            term: np.stack(np.broadcast_arrays(seen[term].raw[walks.row], others.raw[donors]))
            for term, others in self.reference.seen.items()
        }
        contributions = prefixes.contributions(gaps, self._both_gaps(ends, slopes))[np.argsort(by_length)]
        return contributions.reshape(*differs.shape, 2, -1)

    def _gaps(self, raw: ByTerm) -> np.ndarray:
        """Half the difference of the outputs for the two sides of `raw`."""
        return np.subtract(*self.space.part.apply(raw)) / 2

    def _both_gaps(self, raw: ByTerm, slopes: ByTerm) -> np.ndarray:
        """Those under the link, and then along the last axis those of straight lines with these slopes."""
        straight = sum(np.einsum("...k,...kr->...r", np.subtract(*raw[term]), slopes[term]) for term in slopes)
        return np.concatenate([self._gaps(raw), straight / 2], axis=-1)

    def _pairings(self, seen: dict[structure.Term, Seen], row: int, donors: np.ndarray) -> list[Pairing]:
        return [
            prepared.paired(seen[term], row, self.reference.seen[term], donors)
            for term, prepared in self.plan.terms.items()
        ]

    def _differs(self, pairings: Sequence[Pairing]) -> np.ndarray:
        """(lanes, used players): whether any term can tell the row from the lane's background row in that player."""
        differs = np.zeros((len(pairings[0].constant), len(self.plan.used)), bool)
        for pairing in pairings:
            pairing.mark_differences(differs, self.plan.places)
        return differs

    def _raw_outputs(self, pairings: Sequence[Pairing], lines: Lines) -> ByTerm:
        by_term = zip(self.plan.terms, pairings, strict=True)
        return {term: pairing.raw_outputs(lines, self.plan.places) for term, pairing in by_term}
