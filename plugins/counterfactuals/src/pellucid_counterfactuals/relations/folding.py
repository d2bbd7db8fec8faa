"""Between rows as they are and the folded points of a search.

A folded point has the width of a row. The first column of each group holds the group's code, and the group's other
columns and all computed ones hold 0. So a search moves only what is free to move, and each category counts once.
"""

import functools
from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from pellucid.data import EncodedRows, Feature
from pellucid_counterfactuals.relations.derivations import Derivation
from pellucid_counterfactuals.relations.groups import Group
from pellucid_counterfactuals.relations.pairs import ForbiddenPairs
from pellucid_counterfactuals.search.spaces import SearchSpace, differ


@attrs.frozen(eq=False)
class Folding:
    groups: tuple[Group, ...] = ()
    derivations: tuple[Derivation, ...] = ()  # Each comes after those whose results it takes.
    distances: Mapping[int, np.ndarray] = attrs.Factory(dict)  # Between the codes of each carrier.
    pairs: ForbiddenPairs | None = None  # Of folded values.

    @functools.cached_property
    def computed(self) -> list[int]:
        return [column for derivation in self.derivations for column in derivation.columns]

    @property
    def inputs(self) -> set[int]:
        """The columns that others are computed from."""
        return {column for derivation in self.derivations for column in derivation.inputs}

    @functools.cached_property
    def followers(self) -> list[int]:
        return [*self.computed, *(int(column) for group in self.groups for column in group.columns[1:])]

    @functools.cached_property
    def bound(self) -> list[int]:
        """The columns in which a folded point differs from its row."""
        return [*self.followers, *(group.carrier for group in self.groups)]

    def features(self, unfolded: Sequence[Feature]) -> list[Feature]:
        """What each column of a folded point is."""
        features = list(unfolded)
        for column in self.followers:
            features[column] = attrs.evolve(features[column], kind="number", levels=())
        for group in self.groups:
            codes = tuple(range(len(group.combinations)))
            features[group.carrier] = attrs.evolve(features[group.carrier], kind="category", levels=codes)
        return features

    def fold(self, rows: np.ndarray) -> np.ndarray:
        if not self.bound:
            return rows
        points = rows.copy()
        points[:, self.followers] = 0
        for group in self.groups:
            points[:, group.carrier] = group.codes(rows)
        return points

    def fold_loosely(self, row: np.ndarray) -> np.ndarray:
        """One row that may break the relations, with the nearest combination for each group."""
        (point,) = self.fold(row[None])
        for group in self.groups:
            anything = np.ones((1, len(group.combinations)), bool)
            (point[group.carrier],) = group.nearest(row[None], row[None], anything)
        return point

    def fold_into(self, rows: np.ndarray, origin: np.ndarray, space: SearchSpace) -> np.ndarray:
        """Rows that ignore the relations, as the nearest points of their folded space. `origin` is unfolded."""
        points = self.fold(rows)
        for group in self.groups:
            permitted = space.allowed[group.carrier]
            moved = differ(rows[:, group.columns], origin[:, group.columns]).any(axis=1) & permitted.any(axis=1)
            points[:, group.carrier] = space.start[:, group.carrier]
            points[moved, group.carrier] = group.nearest(rows[moved], origin[moved], permitted[moved])
        return space.mend(points)

    def unfold(
        self, points: np.ndarray, owners: np.ndarray, source: EncodedRows, folded: SearchSpace
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows that the points stand for, and whether every computed column of each has a value.

        A column is only computed again where the outcome differs from that for the row itself. So a row that breaks a
        relation is not forced to mend it.
        """
        is_defined = np.ones(len(points), bool)
        if not self.bound:
            return points, is_defined
        rows = points.copy()
        rows[:, self.bound] = source.matrix[owners[:, None], self.bound]
        for group in self.groups:
            codes = points[:, group.carrier].astype(int)
            recoded = np.flatnonzero(codes != folded.origin[owners, group.carrier])
            rows[recoded[:, None], group.columns] = group.combinations[codes[recoded]]
        distinct, places = np.unique(owners, return_inverse=True)
        for derivation in self.derivations if len(points) else ():
            new = derivation.values(rows, functools.partial(source.decode, origins=owners))
            old = derivation.values(source.matrix[distinct], functools.partial(source.decode, origins=distinct))
            moved = differ(new, old[places]).any(axis=1)
            has_value = ~np.isinf(new).any(axis=1)
            is_defined &= has_value | ~moved
            new = np.where(folded.is_float32[derivation.columns], new.astype(np.float32), new)
            rows[np.ix_(moved & has_value, derivation.columns)] = new[moved & has_value]
        return rows, is_defined

    def space(self, plain: SearchSpace, combinations: Mapping[int, np.ndarray]) -> tuple[SearchSpace, np.ndarray]:
        """The folded space of some rows, and for each row and group whether no combination meets its constraints.

        `combinations` says for some carriers which codes the user allows.
        """
        origin = self.fold(plain.origin)
        start, low, high, scale = (np.array(array) for array in (plain.start, plain.low, plain.high, plain.scale))
        allowed = {column: levels for column, levels in plain.allowed.items() if column not in self.followers}
        costs = plain.costs.copy()
        is_stuck = np.zeros((len(origin), len(self.groups)), bool)
        for array in (start, low, high):
            array[:, self.followers] = 0
        for number, group in enumerate(self.groups):
            carrier = group.carrier
            wished = combinations.get(carrier)
            permitted = group.permitted(plain) & (True if wished is None else wished)
            must_move = differ(plain.start, plain.origin)[:, group.columns].any(axis=1)
            if wished is not None:
                must_move |= ~np.append(wished, False)[origin[:, carrier].astype(int)]
            is_stuck[:, number] = must_move & ~permitted.any(axis=1)
            nearest = group.nearest(plain.start, plain.origin, permitted) if must_move.any() else 0
            start[:, carrier] = low[:, carrier] = high[:, carrier] = np.where(must_move, nearest, origin[:, carrier])
            scale[:, carrier] = 1
            allowed[carrier] = permitted
            given = [cost for cost in plain.costs[group.columns] if cost != 1]
            costs[carrier] = max(given, default=1)
        space = attrs.evolve(
            plain,
            origin=origin,
            start=start,
            low=low,
            high=high,
            scale=scale,
            allowed=dict(sorted(allowed.items())),
            costs=costs,
            category_distances=self.distances,
            pairs=self.pairs,
        )
        return space, is_stuck
