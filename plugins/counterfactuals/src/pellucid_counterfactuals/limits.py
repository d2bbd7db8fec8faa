"""The user's constraints: checked against the columns, and turned into each row's space."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import attrs
import numpy as np

from pellucid import OptionError, options
from pellucid.data import EncodedRows, Feature, Reference, level_key
from pellucid.toolkit import format_list, suggestion
from pellucid_counterfactuals.spaces import Pixels, Space, on_grid


def as_columns(columns: Any) -> tuple[Any, ...]:
    """One column, several or None, as a tuple."""
    if isinstance(columns, Mapping):
        raise OptionError("frozen, increase and decrease are lists of columns, not dicts. For limits, see ranges.")
    return (columns,) if isinstance(columns, str | int | np.integer) else tuple(() if columns is None else columns)


def or_empty(by_column: Mapping[Any, Any] | None) -> Mapping[Any, Any]:
    return {} if by_column is None else by_column


is_by_column = options.Check(lambda value: isinstance(value, Mapping), "a dict with columns as keys")


def check_apart(named: Mapping[str, Sequence[Any]]) -> None:
    """Refuse a column that is in two lists which contradict each other."""
    pairs = [("increase", "decrease"), *(("frozen", other) for other in named if other != "frozen")]
    for first, second in pairs:
        if both := [column for column in named[first] if column in named[second]]:
            raise OptionError(
                f"The constraints contradict each other: {format_list(both)} is in both {first} and {second}."
            )


class Spread(NamedTuple):
    """What the fitted rows show of each feature."""

    low: np.ndarray
    high: np.ndarray
    scale: np.ndarray
    typical: np.ndarray  # The median, or the commonest category.
    counts: dict[int, np.ndarray]  # Of each category.

    @classmethod
    def of(cls, reference: Reference) -> Self:
        lines, counts = list[tuple[Any, ...]](), {}
        for position, (feature, values) in enumerate(zip(reference.features, reference.matrix.T, strict=True)):
            present = values[~np.isnan(values)]
            if not len(present):
                lines.append((np.inf, -np.inf, 1.0, np.nan))
            elif feature.kind == "category":
                counts[position] = np.bincount(present.astype(int))
                lines.append((0, len(feature.levels), 1.0, counts[position].argmax()))
            else:
                varies = np.ptp(present) > 0
                typical = np.percentile(present, 50, method="nearest")
                lines.append((present.min(), present.max(), present.std() if varies else 1.0, typical))
        low, high, scale, typical = np.array(lines).T
        return cls(low, high, scale, typical, counts)


@attrs.frozen(eq=False)
class Limits:
    """By feature: the bounds of its value and of its change, and the categories that it may take."""

    bounds: np.ndarray  # (features, 2); NaN where the user gave none.
    moves: np.ndarray  # (features, 2)
    levels: dict[int, np.ndarray]
    costs: np.ndarray

    @classmethod
    def of(cls, coded: EncodedRows, given: Any, costs: Mapping[Any, float]) -> Self:
        """`given` has the constraints as attributes."""
        features, count = coded.features, len(coded.features)
        names = "frozen", "increase", "decrease", "ranges", "max_change"
        places = {place: position for position, place in enumerate(coded.places.tolist())}
        at = {name: {places[coded.table.position(key)]: key for key in getattr(given, name)} for name in names}
        check_apart({name: [features[position].name for position in own] for name, own in at.items()})
        bounds, moves = np.full((count, 2), np.nan), np.tile([-np.inf, np.inf], (count, 1))
        levels, weights = {}, np.ones(count)
        for position, key in at["ranges"].items():
            if features[position].kind == "category":
                levels[position] = _levels(features[position], given.ranges[key])
            else:
                bounds[position] = _ends(features[position], given.ranges[key])
        for position, key in at["max_change"].items():
            moves[position] = _moves(features[position], given.max_change[key])
        for position in (*at["increase"], *at["decrease"]):
            if not features[position].ordered:
                raise OptionError(
                    f"The categories of {features[position].name!r} have no order, so it cannot only rise or fall. "
                    "List those that it may take in ranges, or give it an ordered dtype."
                )
        moves[[*at["frozen"], *at["increase"]], 0] = 0
        moves[[*at["frozen"], *at["decrease"]], 1] = 0
        for key, cost in costs.items():
            options.positive.verify(f"The cost of {key!r}", cost)
            weights[places[coded.table.position(key)]] = cost
        return cls(bounds, moves, levels, weights)

    def __and__(self, other: "Limits") -> "Limits":
        bounds, moves = (
            np.column_stack([np.fmax(a[:, 0], b[:, 0]), np.fmin(a[:, 1], b[:, 1])])
            for a, b in ((self.bounds, other.bounds), (self.moves, other.moves))
        )
        levels = {column: own & other.levels.get(column, True) for column, own in self.levels.items()}
        return Limits(bounds, moves, other.levels | levels, self.costs)

    def space(self, coded: EncodedRows, spread: Spread | None, rounded: bool) -> tuple[Space, list[str | None]]:
        """Each row's space, and why it has none. `rounded` puts every number on its column's own grid."""
        origin, features = coded.matrix, coded.features
        kinds = np.array([dtype.kind for dtype in coded.dtypes])
        gridded = kinds != "f" if spread is None else np.array([rounded or feature.whole for feature in features])
        step = np.array([feature.step for feature in features]) * gridded
        single = np.array([dtype == np.float32 for dtype in coded.dtypes])
        seen = (-np.inf, np.inf) if spread is None else (np.fmin(spread.low, origin), np.fmax(spread.high, origin))
        # An open end of a range reaches as far as the data, or else as the other end.
        low = np.where(np.isnan(self.bounds[:, 0]), np.fmin(seen[0], self.bounds[:, 1]), self.bounds[:, 0])
        high = np.where(np.isnan(self.bounds[:, 1]), np.fmax(seen[1], self.bounds[:, 0]), self.bounds[:, 1])
        low, high = np.fmax(low, origin + self.moves[:, 0]), np.fmin(high, origin + self.moves[:, 1])
        stuck = np.isnan(origin) & np.isfinite(self.moves).any(axis=1)  # A gap can neither rise nor fall.
        inside = np.where(np.isnan(origin), np.isnan(self.bounds).all(axis=1), (low <= origin) & (origin <= high))
        if single.any():  # A float32 column holds 0.1 as a little more, which must still be within a range up to 0.1.
            inside |= single & (low.astype(np.float32) <= origin) & (origin <= high.astype(np.float32))
        low, high = _inward(low, high, step, single)
        blocked = ~inside & ((low > high) | stuck)
        typical = np.zeros(len(features)) if spread is None else np.nan_to_num(spread.typical)
        home = np.where(inside | blocked, origin, np.where(np.isnan(origin), typical, origin).clip(low, high))
        fixed = (low > high) | stuck
        low, high = np.where(fixed, home, np.fmin(low, home)), np.where(fixed, home, np.fmax(high, home))
        allowed = {}
        for position, feature in enumerate(features):
            if feature.kind == "category":
                counts = None if spread is None else spread.counts.get(position)
                allowed[position], home[:, position], blocked[:, position] = self._categories(
                    position, feature, origin[:, position], counts
                )
                low[:, position] = high[:, position] = home[:, position]
        scale = np.broadcast_to(np.maximum(step, 1) if spread is None else spread.scale, origin.shape)
        reasons = [
            f"No value of {features[own.argmax()].name!r} meets all of its constraints." if own.any() else None
            for own in blocked
        ]
        shared: dict[str, Any] = {"step": step, "single": single, "costs": self.costs}
        return Space(origin=origin, home=home, low=low, high=high, scale=scale, allowed=allowed, **shared), reasons

    def _categories(
        self, position: int, feature: Feature, own: np.ndarray, counts: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The (rows, levels) that may be taken, each row's home, and whether it has none."""
        count, (down, up) = len(feature.levels), self.moves[position]
        steps = np.arange(count) - np.where(own < count, own, np.nan)[:, None]
        allowed = (steps >= down) & (steps <= up) if np.isfinite([down, up]).any() else np.ones(steps.shape, bool)
        if position not in self.levels:
            # Without fitted rows, the other categories would be those that happen to be in the batch.
            return allowed if counts is not None else steps == 0, own, np.zeros(len(own), bool)
        allowed &= self.levels[position]
        stays, stuck = (allowed & (steps == 0)).any(axis=1), ~allowed.any(axis=1)
        commonest = (allowed * (1 if counts is None else counts)).argmax(axis=1)
        return allowed, np.where(stays | stuck, own, commonest), stuck


def pixel_space(pixels: Pixels, seen: tuple[float, float] | None) -> Space:
    """Values stay in the fitted range, or without one in each image's own."""
    origin, dtype = pixels.matrix, pixels.array.dtype
    low, high = origin.min(axis=1, keepdims=True), origin.max(axis=1, keepdims=True)
    span = high - low if seen is None else np.array([[seen[1] - seen[0]]])
    if seen is not None:
        low, high = np.minimum(low, seen[0]), np.maximum(high, seen[1])
    low, high, scale = (np.broadcast_to(own, origin.shape) for own in (low, high, np.where(span > 0, span, 1)))
    ones = np.ones(origin.shape[1])
    shared: dict[str, Any] = {
        "step": ones * (dtype.kind != "f"),
        "single": (ones > 0) & (dtype == np.float32),
        "costs": ones,
    }
    return Space(origin=origin, home=origin, low=low, high=high, scale=scale, allowed={}, **shared)


def _inward(low: np.ndarray, high: np.ndarray, step: np.ndarray, single: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The outermost values within the bounds that the columns can hold."""
    ends, unit = [], np.where(step > 0, step, 1)
    for end, sign in ((low, 1), (high, -1)):
        rounded = np.where(step > 0, on_grid(sign * np.ceil(sign * end / unit - 1e-9), step), end)
        narrow = rounded.astype(np.float32)
        narrow = np.where(sign * narrow < sign * end, np.nextafter(narrow, np.float32(sign * np.inf)), narrow)
        ends.append(np.where(single, narrow, rounded))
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
