"""The user's constraints, checked against the columns and turned into each row's search space."""

import math
from typing import Any, Self

import attrs
import numpy as np

from pellucid import OptionError, options
from pellucid.data import EncodedRows, Feature, level_key
from pellucid.toolkit import suggestion
from pellucid_counterfactuals.constraints.declared import Constraints, as_columns, check_consistent
from pellucid_counterfactuals.fitting.column_statistics import ColumnStatistics
from pellucid_counterfactuals.search.spaces import SearchSpace, on_grid


@attrs.frozen(eq=False)
class Limits:
    """By feature: the bounds of its value and of its change, and the categories that it may take."""

    bounds: np.ndarray  # (features, 2); NaN where the user gave none.
    moves: np.ndarray  # (features, 2)
    levels: dict[int, np.ndarray]
    costs: np.ndarray
    combinations: dict[int, np.ndarray] = attrs.Factory(dict)  # For the carrier of a group, the codes it may take.

    @classmethod
    def of(cls, encoded: EncodedRows, constraints: Constraints) -> Self:
        features = encoded.features
        feature_at = {place: position for position, place in enumerate(encoded.places.tolist())}
        # For each constraint: the position of each feature that it names, and the user's key for it.
        keys = {
            name: {feature_at[encoded.table.position(key)]: key for key in columns}
            for name, columns in constraints.columns().items()
        }
        check_consistent({name: [features[position].name for position in keys[name]] for name in keys})

        bounds = np.full((len(features), 2), np.nan)
        levels = {}
        for position, key in keys["ranges"].items():
            if features[position].kind == "category":
                levels[position] = _levels(features[position], constraints.ranges[key])
            else:
                bounds[position] = _ends(features[position], constraints.ranges[key])

        moves = np.tile([-np.inf, np.inf], (len(features), 1))
        for position, key in keys["max_change"].items():
            moves[position] = _moves(features[position], constraints.max_change[key])
        for position in (*keys["increase"], *keys["decrease"]):
            if not features[position].ordered:
                raise OptionError(
                    f"The categories of {features[position].name!r} have no order, so it cannot only rise or fall. "
                    "List those that it may take in ranges, or give it an ordered dtype."
                )
        moves[[*keys["frozen"], *keys["increase"]], 0] = 0
        moves[[*keys["frozen"], *keys["decrease"]], 1] = 0

        costs = np.ones(len(features))
        for key, cost in constraints.costs.items():
            options.positive.verify(f"The cost of {key!r}", cost)
            costs[feature_at[encoded.table.position(key)]] = cost
        return cls(bounds, moves, levels, costs)

    def __and__(self, other: "Limits") -> "Limits":
        bounds, moves = (
            np.column_stack([np.fmax(a[:, 0], b[:, 0]), np.fmin(a[:, 1], b[:, 1])])
            for a, b in ((self.bounds, other.bounds), (self.moves, other.moves))
        )
        return Limits(
            bounds, moves, _both(self.levels, other.levels), self.costs, _both(self.combinations, other.combinations)
        )

    def space(
        self, encoded: EncodedRows, statistics: ColumnStatistics | None, rounded: bool | np.ndarray
    ) -> tuple[SearchSpace, list[str | None]]:
        """Each row's space, and why it has none. `rounded` puts numbers on their column's own grid: all, or some."""
        origin, features = encoded.matrix, encoded.features
        kinds = np.array([dtype.kind for dtype in encoded.dtypes])
        gridded = kinds != "f" if statistics is None else np.array([feature.whole for feature in features]) | rounded
        step = np.array([feature.step for feature in features]) * gridded
        is_float32 = np.array([dtype == np.float32 for dtype in encoded.dtypes])
        low, high = self._bounds_around(origin, statistics)
        cannot_move = np.isnan(origin) & np.isfinite(self.moves).any(axis=1)  # A gap can neither rise nor fall.
        is_within_bounds = np.where(
            np.isnan(origin), np.isnan(self.bounds).all(axis=1), (low <= origin) & (origin <= high)
        )
        if is_float32.any():
            # A float32 column holds 0.1 as a little more, which must still be within a range up to 0.1.
            is_within_bounds |= is_float32 & (low.astype(np.float32) <= origin) & (origin <= high.astype(np.float32))
        low, high = _inward(low, high, step, is_float32)
        # The grid forgives a last digit, as in 0.1 + 0.2, but a range that the user gave must hold to the letter.
        given_low, given_high = np.where((kinds == "f")[:, None], self.bounds, np.nan).T
        low, high = np.fmax(low, given_low), np.fmin(high, given_high)
        # So must a number that may not fall, or not rise.
        cannot_fall, cannot_rise = (self.moves == 0).T
        low = np.where(cannot_fall, np.fmax(low, origin), low)
        high = np.where(cannot_rise, np.fmin(high, origin), high)
        is_infeasible = ~is_within_bounds & ((low > high) | cannot_move)
        typical = np.zeros(len(features)) if statistics is None else np.nan_to_num(statistics.typical)
        start = np.where(
            is_within_bounds | is_infeasible, origin, np.where(np.isnan(origin), typical, origin).clip(low, high)
        )
        is_fixed = (low > high) | cannot_move
        low = np.where(is_fixed, start, np.fmin(low, start))
        high = np.where(is_fixed, start, np.fmax(high, start))
        allowed = {}
        for position, feature in enumerate(features):
            if feature.kind == "category":
                counts = None if statistics is None else statistics.counts.get(position)
                allowed[position], start[:, position], is_infeasible[:, position] = self._categories(
                    position, feature, origin[:, position], counts
                )
                low[:, position] = high[:, position] = start[:, position]
        scale = np.broadcast_to(np.maximum(step, 1) if statistics is None else statistics.scale, origin.shape)
        reasons = [
            f"No value of {features[row_blocked.argmax()].name!r} meets all of its constraints."
            if row_blocked.any()
            else None
            for row_blocked in is_infeasible
        ]
        space = SearchSpace(
            origin=origin,
            start=start,
            low=low,
            high=high,
            scale=scale,
            allowed=allowed,
            step=step,
            is_float32=is_float32,
            costs=self.costs,
            may_be_blank=self._are_free & (statistics is not None and statistics.has_gaps),
        )
        return space, reasons

    @property
    def _are_free(self) -> np.ndarray:
        """(features,): whether no constraint names each."""
        has_levels = np.isin(np.arange(len(self.costs)), list(self.levels))
        return ~np.isfinite(np.hstack([self.bounds, self.moves])).any(axis=1) & ~has_levels

    def _bounds_around(self, origin: np.ndarray, statistics: ColumnStatistics | None) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and highest value that each cell may take, by the data's range and the user's constraints."""
        data_low = -np.inf if statistics is None else np.fmin(statistics.low, origin)
        data_high = np.inf if statistics is None else np.fmax(statistics.high, origin)
        given_low, given_high = self.bounds.T
        # An open end of a range reaches as far as the data, or else as the other end.
        low = np.where(np.isnan(given_low), np.fmin(data_low, given_high), given_low)
        high = np.where(np.isnan(given_high), np.fmax(data_high, given_low), given_high)
        return np.fmax(low, origin + self.moves[:, 0]), np.fmin(high, origin + self.moves[:, 1])

    def _categories(
        self, position: int, feature: Feature, codes: np.ndarray, counts: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The (rows, levels) that may be taken, each row's start, and whether it has none."""
        count = len(feature.levels)
        down, up = self.moves[position]
        steps = np.arange(count) - np.where(codes < count, codes, np.nan)[:, None]
        allowed = (steps >= down) & (steps <= up) if np.isfinite([down, up]).any() else np.ones(steps.shape, bool)
        if position not in self.levels:
            # Without fitted rows, the other categories would be those that happen to be in the batch.
            return allowed if counts is not None else steps == 0, codes, np.zeros(len(codes), bool)
        allowed &= self.levels[position]
        stays = (allowed & (steps == 0)).any(axis=1)
        stuck = ~allowed.any(axis=1)
        commonest = (allowed * (1 if counts is None else counts)).argmax(axis=1)
        return allowed, np.where(stays | stuck, codes, commonest), stuck


def _both(first: dict[int, np.ndarray], second: dict[int, np.ndarray]) -> dict[int, np.ndarray]:
    return second | {column: allowed & second.get(column, True) for column, allowed in first.items()}


def _inward(
    low: np.ndarray, high: np.ndarray, step: np.ndarray, is_float32: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The outermost values within the bounds that the columns can hold."""
    ends = []
    unit = np.where(step > 0, step, 1)
    for end, sign in ((low, 1), (high, -1)):
        rounded = np.where(step > 0, on_grid(sign * np.ceil(sign * end / unit - 1e-9), step), end)
        narrow = rounded.astype(np.float32)
        narrow = np.where(sign * narrow < sign * end, np.nextafter(narrow, np.float32(sign * np.inf)), narrow)
        ends.append(np.where(is_float32, narrow, rounded))
    return ends[0], ends[1]


def _ends(feature: Feature, given: Any) -> tuple[float, float]:
    try:
        low, high = (math.nan if end is None else feature.number(end) for end in given)
    except (TypeError, ValueError) as error:
        raise OptionError(
            f"The range of {feature.name!r} must be (low, high), not {given!r}. If the column holds categories, "
            "name it in categorical=[...]."
        ) from error
    if low > high:
        raise OptionError(
            f"The range of {feature.name!r} contradicts itself: {given!r} has its low end above its high."
        )
    return math.nan if low == -math.inf else low, math.nan if high == math.inf else high


def _moves(feature: Feature, given: Any) -> tuple[float, float]:
    if feature.kind != "number":
        raise OptionError(f"max_change is for numbers, and {feature.name!r} holds a {feature.kind}. Use ranges.")
    down, up = given if isinstance(given, tuple | list) and len(given) == 2 else (given, given)
    for amount in (down, up):
        options.number(0).verify(f"The max_change of {feature.name!r}", amount)
    return -down, up


def _levels(feature: Feature, given: Any) -> np.ndarray:
    codes = {label: level for level, label in feature.labels.items()}
    wanted = [level_key(level) for level in as_columns(given)]
    wanted = [level if level in feature.levels else codes.get(level, level) for level in wanted]
    if not wanted:
        raise OptionError(f"The range of {feature.name!r} allows no category. List at least one.")
    for level in wanted:
        if level not in feature.levels:
            raise OptionError(
                f"{feature.name!r} has no category {level!r} in the data. {suggestion(level, feature.levels)}"
            )
    return np.array([level in wanted for level in feature.levels])
