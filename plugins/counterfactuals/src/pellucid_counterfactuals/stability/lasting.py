"""What an answer must meet beyond its goal: a stability, and the agreement of other models."""

from typing import NamedTuple, Self

import attrs
import numpy as np

from pellucid import Adapter
from pellucid.data import EncodedRows, batches
from pellucid_counterfactuals.search.goals import Goal, Predictions
from pellucid_counterfactuals.search.spaces import places_among_equals
from pellucid_counterfactuals.stability.margins import Forecast, Jitter, Spread

UNCHECKED = -1e-299  # The surplus of a point that might last, but came after too many others in its question.
_MAX_PROBED = 16  # Points of one question. Each costs a prediction of every guide, or of eight neighbours.
_SETTLING = 0.75  # Of the safety that a failed search came upon, which the next one asks for.
_LEAST_SAFETY = 0.1  # Less is not worth a search of its own.


class Judge(NamedTuple):
    """A model, with the goal in the terms of its own outputs."""

    adapter: Adapter
    goal: Goal

    def margins(self, source: EncodedRows, points: np.ndarray, rows: np.ndarray) -> np.ndarray:
        margins = np.empty(len(points))
        for part in batches.slices(len(points), self.adapter.rows_per_call(points.shape[1])):
            scores = self.goal.scores(self.adapter, source.decode(points[part], rows[part]))
            margins[part] = self.goal.margins(scores, rows[part])
        return margins

    def honours(self, source: EncodedRows, points: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self.goal.met(Predictions.of(self.adapter, source.decode(points, rows)), rows)


@attrs.frozen(eq=False)
class Lasting:
    """A point's safety is the number of deviations by which a retrained model is expected to meet the goal there.

    All points are unfolded.
    """

    source: EncodedRows
    model: Judge
    spread: Spread
    others: tuple[tuple[Judge, Spread], ...]
    guides: tuple[Judge, ...]  # Retrained models that the search consults.
    held_out: tuple[Judge, ...]  # Those that only judge its answers.
    jitter: Jitter | None  # It stands in for guides. With neither, a point is judged by its own margin alone.
    safety: np.ndarray  # (rows,): what is asked for. With 0, the boundary will do.
    # (rows,): what the searches have come upon so far.
    has_met_goal: np.ndarray = attrs.field(init=False)
    best_safety: np.ndarray = attrs.field(init=False)  # Of the points that were allowed too.

    @has_met_goal.default
    def _none_met(self) -> np.ndarray:
        return np.zeros(len(self.safety), bool)

    @best_safety.default
    def _none_seen(self) -> np.ndarray:
        return np.full(len(self.safety), -np.inf)

    @property
    def least_margin(self) -> np.ndarray:
        """(rows,): what even a point on an even slope needs."""
        return self.safety * self.spread.noise

    def lowered(self, rows: list[int], to_boundary: bool) -> Self:
        """Asks of these rows a little less than a search has shown to be within their reach."""
        safety = self.safety.copy()
        reachable = _SETTLING * np.minimum(self.best_safety[rows], safety[rows])
        safety[rows] = np.where(to_boundary | (reachable < _LEAST_SAFETY), 0, reachable)
        return attrs.evolve(self, safety=safety)

    def surplus(
        self, points: np.ndarray, rows: np.ndarray, scores: np.ndarray, is_candidate: np.ndarray, askers: np.ndarray
    ) -> np.ndarray:
        """At least 0 where a point lasts. The models are asked only about the candidates that still can."""
        margins = self.model.goal.margins(scores, rows)
        self.has_met_goal[rows[margins >= 0]] = True
        safety = self.safety[rows]
        noise = self.spread.noise[rows].clip(1e-100)
        surplus = np.where(safety > 0, margins - self.least_margin[rows], np.inf)
        reached = margins / noise
        probed = np.flatnonzero(is_candidate & (surplus >= 0) & (safety > 0))
        if len(probed) and (self.guides or self.jitter is not None):
            is_late = places_among_equals(askers[probed]) >= _MAX_PROBED
            surplus[probed[is_late]] = UNCHECKED
            probed = probed[~is_late]
            forecast = self._forecast(points[probed], rows[probed], margins[probed])
            surplus[probed] = np.minimum(surplus[probed], forecast.mean - safety[probed] * forecast.deviation)
            reached[probed] = forecast.mean / forecast.deviation
        np.maximum.at(self.best_safety, rows[is_candidate], reached[is_candidate])
        for other, spread in self.others:
            asked = np.flatnonzero(is_candidate & (surplus >= 0))
            other_noise = spread.noise[rows[asked]]
            spare = other.margins(self.source, points[asked], rows[asked]) - safety[asked] * other_noise
            surplus[asked] = np.minimum(surplus[asked], spare)
        return surplus

    def stability(self, points: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """(points,): the chance that one more retrained model meets the goal there; NaN if there are none to ask.

        It stays half a model short of 0 and of 1, since a few models cannot show a certainty.
        """
        if not (self.held_out and len(points)):
            return np.full(len(points), np.nan)
        honoured = np.sum([model.honours(self.source, points, rows) for model in self.held_out], axis=0)
        return honoured.clip(0.5, len(self.held_out) - 0.5) / len(self.held_out)

    def others_agree(self, points: np.ndarray, rows: np.ndarray) -> np.ndarray:
        agree = np.ones(len(points), bool)
        for other, _ in self.others:
            agree &= other.margins(self.source, points, rows) >= 0
        return agree

    def _forecast(self, points: np.ndarray, rows: np.ndarray, margins: np.ndarray) -> Forecast:
        if self.guides:
            retrained = np.array([guide.margins(self.source, points, rows) for guide in self.guides])
            return Forecast.of_retrains(retrained, self.spread.cap[rows])
        assert self.jitter is not None
        around = self.jitter.around(points, np.array([dtype == np.float32 for dtype in self.source.dtypes]))
        nearby = np.tile(margins, (len(around), 1))
        neighbour, point = ((around != points) & ~np.isnan(points)).any(axis=2).nonzero()
        nearby[neighbour, point] = self.model.margins(self.source, around[neighbour, point], rows[point])
        return Forecast.of_neighbours(margins, nearby, self.spread, rows)
