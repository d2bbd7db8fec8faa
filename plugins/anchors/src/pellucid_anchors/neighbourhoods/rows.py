"""The rows around a row of a table.

A sample is a fitted row in which each cell, with probability `noise`, has the value of another fitted row. That is one
distribution for all rules, so a wide rule is tried mostly on the real rows that it covers, and a narrow one on real
rows that it nearly covers. The explained row lends its values too, so that no rule is without samples.

A rule that covers very few real rows would only be tried on copies of those, and would pass by singling them out. So
its noise rises, up to independent columns for a rule that covers none.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import attrs
import numpy as np

from pellucid.data import Feature, Reference, level_key
from pellucid_anchors.neighbourhoods.base import Draw, Neighbourhood, Rule, meets_rule
from pellucid_anchors.results.anchors import Condition

_FEW_ROWS = 10  # A rule that covers fewer real rows gets more noise.
# The unconditional samples, which the model answers once for all rows.
_MAX_SHARED_SAMPLES = 4000
_MAX_SHARED_CELLS = 2**20
_STEPS_PER_QUARTILE_RANGE = 50  # Cuts are rounded to a power of ten that leaves at least so many, to read well.
_MIN_DISTINCT_CUTS = 0.75  # As a share of the percentiles.


@attrs.frozen(eq=False)
class Population:
    """The fitted rows, sorted along each column with the missing values last."""

    features: tuple[Feature, ...]
    order: np.ndarray  # (features, rows)
    ranks: np.ndarray
    values: np.ndarray
    cuts: list[np.ndarray]
    steps: list[float]  # To which the cuts are rounded.
    noise: float
    plans: np.ndarray  # Unconditional samples, which all rows share.

    @classmethod
    def of(cls, reference: Reference, percentiles: np.ndarray, noise: float, seed: int) -> Self:
        columns = reference.matrix.T
        order = np.argsort(columns, axis=1, kind="stable").astype(np.int32)
        values = np.take_along_axis(columns, order, axis=1)
        ranks = np.argsort(order, axis=1).astype(np.int32)
        by_column = [
            _cuts(feature, column, percentiles) for feature, column in zip(reference.features, values, strict=True)
        ]
        cuts, steps = zip(*by_column, strict=True)
        rng = np.random.default_rng(seed)
        shape = min(_MAX_SHARED_SAMPLES, _MAX_SHARED_CELLS // len(columns)), len(columns)
        bases = rng.integers(order.shape[1], size=(shape[0], 1))
        others = rng.integers(order.shape[1], size=shape)
        plans = np.where(rng.random(shape) < noise, others, bases).astype(np.int32)
        return cls(reference.features, order, ranks, values, list(cuts), list(steps), noise, plans)


def _cuts(feature: Feature, ascending: np.ndarray, percentiles: np.ndarray) -> tuple[np.ndarray, float]:
    present = ascending[~np.isnan(ascending)]
    if feature.kind == "category" or not len(present):
        return np.empty(0), 1.0
    levels = np.unique(present)
    low, high = np.percentile(levels, [25, 75])
    step = 10.0 ** math.floor(math.log10((high - low) / _STEPS_PER_QUARTILE_RANGE)) if high > low else 0
    step = feature.step if feature.kind == "date" else max(feature.step, step)
    cuts = np.percentile(present, percentiles, method="lower")
    # Ties hide the other values, as in a column of mostly zeros.
    if len(np.unique(cuts)) < _MIN_DISTINCT_CUTS * len(cuts):
        cuts = np.append(cuts, np.percentile(levels, percentiles, method="lower"))
    return np.unique(_rounded(feature, np.ceil(cuts / step - 1e-3), step)), step


def _rounded(feature: Feature, counts: np.ndarray, step: float) -> np.ndarray:
    """So many steps, as the column's own type would hold that decimal number."""
    values = (counts * step).round(max(0, round(-math.log10(step)))) + 0.0
    dtype = np.dtype(feature.dtype)
    return values.astype(dtype).astype(float) if dtype.kind == "f" else values


class _Test(NamedTuple):
    column: int
    side: str  # "low", "high", "equal" or "missing"
    bounds: np.ndarray
    spans: list[tuple[int, int]]  # For each rung, the places in the sorted column that meet it.


def _tests(population: Population, column: int, value: float) -> list[_Test]:
    feature = population.features[column]
    values = population.values[column]
    step = population.steps[column]
    present = int(values.searchsorted(np.nan))
    if math.isnan(value):
        return [_Test(column, "missing", np.zeros(1), [(present, len(values))])]
    if feature.kind == "category":
        span = int(values.searchsorted(value)), int(values.searchsorted(value, "right"))
        return [_Test(column, "equal", np.array([value]), [span])]
    cuts = np.union1d(population.cuts[column], _rounded(feature, np.round(value / step) + np.arange(-1, 2), step))
    lows = cuts[cuts < value]
    highs = cuts[cuts >= value][::-1]
    return [
        _Test(column, "low", lows, [(start, present) for start in values.searchsorted(lows, "right").tolist()]),
        _Test(column, "high", highs, [(0, stop) for stop in values.searchsorted(highs, "right").tolist()]),
    ]


class RowNeighbourhood(Neighbourhood):
    """A plan names, for each column, the fitted row whose value it takes. The one after the last is the row itself.

    `places` holds each feature's name and its position among the model's columns. `fitted_hits` and `shared_hits` say
    which fitted rows, and which shared samples, have this row's prediction.
    """

    def __init__(
        self,
        population: Population,
        point: np.ndarray,
        cells: np.ndarray,
        places: list[tuple[Any, int]],
        fitted_hits: np.ndarray,
        shared_hits: np.ndarray,
    ) -> None:
        self.population = population
        self.cells = cells
        self.places = places
        self.fitted_hits = fitted_hits
        self.shared_hits = shared_hits
        self.size = size = population.order.shape[1]
        self.tests = [
            test for column, value in enumerate(point) for test in _tests(population, column, value) if test.spans
        ]
        self.rungs = np.array([len(test.spans) for test in self.tests], int)
        self.owners = np.array([test.column for test in self.tests], int)
        self.depths = np.empty((len(self.tests), size + 1), np.uint8)
        self.depths[:, size] = self.rungs
        for depths, test in zip(self.depths, self.tests, strict=True):
            ascending = np.zeros(size, np.uint8)
            for rung, (start, stop) in enumerate(test.spans, 1):
                ascending[start:stop] = rung
            depths[:size] = ascending.take(population.ranks[test.column])

    def draw(self, rule: Rule, count: int, rng: np.random.Generator) -> Draw:
        noise = self.population.noise
        size = self.size
        order = self.population.order
        if not count:
            return Draw(np.empty((0, len(order)), np.int32), self.depths[:, :0], 1.0)
        spans: dict[int, tuple[int, int]] = {}
        inside: dict[int, Any] = {}
        for test, rung in rule:
            column = self.tests[test].column
            start, stop = self.tests[test].spans[rung - 1]
            before = spans.get(column, (0, size))
            spans[column] = max(start, before[0]), min(stop, before[1])
            inside[column] = inside.get(column, True) & (self.depths[test] >= rung)
        shares = {column: (max(0, stop - start) + 1) / (size + 1) for column, (start, stop) in spans.items()}

        def chances(noise: float) -> np.ndarray:
            """For each fitted row, that a sample of it meets the rule; added up."""
            weights = np.ones(size)
            for column, share in shares.items():
                weights *= (noise * share + np.array([0, 1 - noise])).take(inside[column][:size].view(np.uint8))
            return weights.cumsum()

        totals = chances(noise)
        mass = totals[-1] / size
        support, _ = self.on_data(rule)
        if support < _FEW_ROWS:
            noise = 1 - (1 - noise) * support / _FEW_ROWS
            totals = chances(noise)
        bases = totals.searchsorted(rng.random(count) * totals[-1]).clip(max=size - 1)
        coins, picks = rng.random((2, len(order), count))
        donors = np.where(coins < noise, (picks * (size + 1)).astype(int), bases)
        for column, (start, stop) in spans.items():
            places = start + (picks[column] * (max(0, stop - start) + 1)).astype(int)
            others = np.where(places < stop, order[column, places.clip(max=size - 1)], size)
            # Given that the cell meets the rule, it is the base row's with the odds (1 - noise) : noise * share.
            either_way = noise * shares[column] + 1 - noise
            stays = inside[column][bases] & (coins[column] * either_way < 1 - noise)
            donors[column] = np.where(stays, bases, others)
        return Draw(donors.T.astype(np.int32), self._depths_of(donors), mass)

    def _depths_of(self, donors: np.ndarray) -> np.ndarray:
        return self.depths.take(donors[self.owners] + (self.size + 1) * np.arange(len(self.owners))[:, None])

    def known(self) -> tuple[np.ndarray, np.ndarray]:
        return self._depths_of(self.population.plans.T), self.shared_hits

    def coverage(self, rule: Rule) -> float:
        return self.on_data(rule)[0] / self.size

    def on_data(self, rule: Rule) -> tuple[int, int]:
        inside = meets_rule(self.depths, rule)[:-1]
        return int(np.count_nonzero(inside)), int(np.count_nonzero(inside & self.fitted_hits))

    def condition(self, part: Rule) -> Condition:
        first = self.tests[part[0][0]]
        feature = self.population.features[first.column]
        name, position = self.places[first.column]
        where: dict[str, Any] = {"feature": name, "position": position}
        name = f"x{position}" if name is None else name
        if first.side == "missing":
            return Condition(kind="missing", text=f"{name} is missing", **where)
        if first.side == "equal":
            code = int(first.bounds[0])
            value = feature.levels[code] if code < len(feature.levels) else level_key(self.cells[first.column])
            return Condition(kind="equal", text=f"{name} = {feature.labels.get(value, value)}", value=value, **where)
        ends = {self.tests[test].side: feature.value(self.tests[test].bounds[rung - 1]) for test, rung in part}
        low = ends.get("low")
        high = ends.get("high")
        if low is None:
            text = f"{name} <= {high}"
        elif high is None:
            text = f"{name} > {low}"
        else:
            text = f"{low} < {name} <= {high}"
        return Condition(kind="range", text=text, low=low, high=high, **where)

    def rule_of(self, conditions: Iterable[Condition]) -> Rule:
        by_position = {condition.position: condition for condition in conditions}
        rule = []
        for number, test in enumerate(self.tests):
            if wanted := by_position.get(self.places[test.column][1]):
                field = test.side if test.side in ("low", "high") else "text"
                for rung in range(1, len(test.spans) + 1):
                    if getattr(self.condition(((number, rung),)), field) == getattr(wanted, field):
                        rule.append((number, rung))
        return tuple(rule)

    def fields(self, rule: Rule) -> dict[str, Any]:
        support, hits = self.on_data(rule)
        return {"support": support, "data_precision": hits / support if support else math.nan}
