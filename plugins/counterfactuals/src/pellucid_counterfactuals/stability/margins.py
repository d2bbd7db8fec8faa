"""The margin that an answer needs in order to hold for a retrained model, whose margin at a point is taken as normal.

With retrained models, its mean and deviation are theirs. Without, a rule of thumb stands in, which gives a margin and
no chance. Its mean lies halfway between the present margin and the mean margin of some points nearby, which discounts
a spike. Its deviation has two parts. One grows with the spread of the model's margins over the fitted rows, and shrinks
with their number. The other grows with how rough the model is around the point.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import attrs
import numpy as np
from scipy import special

from pellucid.data import Reference
from pellucid_counterfactuals.search.goals import ClassGoal, Goal, Predictions
from pellucid_counterfactuals.search.spaces import on_grid

# Those of the rule of thumb were fitted to bootstrap retrains of boosters and forests.
_SPREAD_WEIGHT = 1.2
_ROWS_EXPONENT = -1 / 6  # A model that was trained on more rows varies less.
_MIN_ROWS = 300  # Fewer fitted rows are likely to be a sample of the training rows.
_ROUGHNESS_WEIGHT = 0.85
_JITTER = 0.1  # Of a column's spread.
_JITTER_SIZES = np.array([0.3, 0.7, 1.1, 1.5])  # Each is taken both ways. Their mean square is about 1.
_VERY_COMMON = 0.3  # A number that this share of the rows has, such as 0, is a fact and no measurement.
_SURE = 8  # How far past these log-odds the easy rows lie says nothing of the boundary.
_SATURATED = 35  # Log-odds beyond this come from a probability of exactly 0 or 1.
_NORMAL_QUARTILES = 1.35  # The distance between them, in deviations.
_NEAR_BOUNDARY = 0.1  # The share of the fitted rows, those nearest to the boundary, at which the noise is measured.
_LEAST_NOISE = 0.5  # Of the usual deviation. It only spares the guides hopeless points, so it must not bind.


def needed_safety(stability: float, guides: int) -> float:
    """By how many deviations the mean must be past the boundary. Those of a few guides give a t distribution."""
    if not stability:
        return 0.0
    return special.stdtrit(guides - 1, stability) * np.sqrt(1 + 1 / guides) if guides else special.ndtri(stability)


@attrs.frozen(eq=False)
class Jitter:
    """Makes the points around a point, by small moves of all its amounts at once."""

    moves: np.ndarray  # (neighbours, features), with each move's opposite in the second half.
    low: np.ndarray
    high: np.ndarray
    step: np.ndarray
    very_common: np.ndarray  # NaN for a column that has no such number.

    @classmethod
    def of(cls, reference: Reference, amounts: list[int], seed: int) -> Self:
        rng = np.random.default_rng(seed)
        width = len(reference.features)
        moves = np.zeros((len(_JITTER_SIZES), width))
        low, high, very_common = np.full((3, width), np.nan)
        for column in amounts:
            values = reference.matrix[:, column]
            if not len(values := values[~np.isnan(values)]):
                continue
            # The quartiles ignore a long tail, which would make the deviation too wide for most rows.
            quartile_range = np.ptp(np.percentile(values, [25, 75]))
            spread = min(values.std(), quartile_range / _NORMAL_QUARTILES or np.inf)
            signs = rng.choice([-1, 1], len(moves))
            moves[:, column] = _JITTER * spread * rng.permutation(_JITTER_SIZES) * signs
            levels, counts = np.unique(values, return_counts=True)
            low[column], high[column] = levels[[0, -1]]
            if counts.max() >= _VERY_COMMON * len(values):
                very_common[column] = levels[counts.argmax()]
        step = np.array([feature.step for feature in reference.features])
        return cls(on_grid(np.round(np.vstack([moves, -moves]) / step), step), low, high, step, very_common)

    def around(self, points: np.ndarray, is_float32: np.ndarray) -> np.ndarray:
        """(neighbours, points, features)"""
        moved = points + self.moves[:, None] * (points != self.very_common)
        moved = moved.clip(np.fmin(self.low, points), np.fmax(self.high, points))
        return np.where(is_float32 & (moved != points), moved.astype(np.float32), moved)


class Spread(NamedTuple):
    """Of a model's margins over the fitted rows, for the goal of each explained row."""

    noise: np.ndarray  # (rows,): the part of a retrained margin's deviation that is the same everywhere.
    cap: np.ndarray  # (rows,): what a certain answer counts as.

    @classmethod
    def of(
        cls, goal: Goal, fitted: Predictions, row_count: int, guides: Sequence[tuple[Goal, Predictions]] = ()
    ) -> Self:
        """`fitted` is a sample of the `row_count` fitted rows, of which each of the `guides` has predictions too."""
        weight = _SPREAD_WEIGHT * max(row_count, _MIN_ROWS) ** _ROWS_EXPONENT
        wanted = goal.wanted.reshape(len(goal.wanted), -1)
        _, firsts, places = np.unique(wanted, axis=0, return_index=True, return_inverse=True)
        spreads = []
        for row in firsts:
            margins = _margins(goal, fitted, row)
            cap, sure = _caps(goal, margins)
            if guides:
                near = np.abs(margins) <= np.quantile(np.abs(margins), _NEAR_BOUNDARY)
                retrained = np.array([_margins(*guide, row)[near] for guide in guides]).clip(-sure, sure)
                spreads.append((_LEAST_NOISE * np.median(retrained.std(axis=0, ddof=1)), sure))
            else:
                spreads.append((weight * margins.clip(-sure, sure).std(), cap))
        noise, caps = np.array(spreads)[places.ravel()].T
        return cls(noise, caps)


def _margins(goal: Goal, predicted: Predictions, row: int) -> np.ndarray:
    scores = goal.scores_in(predicted)
    return goal.margins(scores, np.full(len(scores), row), safe=False)


def _caps(goal: Goal, margins: np.ndarray) -> tuple[float, float]:
    """What a probability of exactly 1 counts as, and the margin past which more says nothing of the boundary."""
    if not isinstance(goal, ClassGoal):
        return np.inf, 1e100
    is_saturated = (np.abs(margins) > _SATURATED) & (goal.returns == "probabilities")
    cap = np.abs(margins[~is_saturated]).max(initial=1) if is_saturated.any() else np.inf
    return cap, min(cap, _SURE if goal.returns in ("probabilities", "logits") else np.inf)


class Forecast(NamedTuple):
    """Of a retrained model's margin at some points."""

    mean: np.ndarray
    deviation: np.ndarray

    @classmethod
    def of_retrains(cls, retrained: np.ndarray, cap: np.ndarray) -> Self:
        """From the (models, points) margins of retrained models."""
        retrained = retrained.clip(-cap, cap)
        return cls(retrained.mean(axis=0), retrained.std(axis=0, ddof=1).clip(1e-100))

    @classmethod
    def of_neighbours(cls, margins: np.ndarray, nearby: np.ndarray, spread: Spread, rows: np.ndarray) -> Self:
        """`nearby` holds the (neighbours, points) margins around the points."""
        cap = spread.cap[rows]
        margins = margins.clip(-cap, cap)
        nearby = nearby.clip(-cap, cap)
        # The mean of two opposite neighbours cancels the slope, and leaves what is rough.
        bends = nearby.reshape(2, -1, len(margins)).mean(axis=0) - margins
        roughness = np.sqrt((bends**2).mean(axis=0))
        deviation = np.hypot(spread.noise[rows], _ROUGHNESS_WEIGHT * roughness)
        return cls((margins + nearby.mean(axis=0)) / 2, deviation.clip(1e-100))
