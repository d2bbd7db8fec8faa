"""The credit that each kind of term gives to the players: a sum of trees, or a linear model.

Credit is (rows, results, players, 1). With pairs, half of an interaction follows on the last axis for each player.
It may leave out players that no term uses, and `places` has each player's position in it.
`slopes` says how much of the term's raw outputs reaches each result. It is (raw outputs, results) where that is the
same everywhere, and otherwise (rows, background rows, raw outputs, results).
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import attrs
import numpy as np
from scipy import sparse

from pellucid import DataError, ModelError
from pellucid.adapters import Trees, answers, structure
from pellucid.data import batches
from pellucid_shap.games.players import Players
from pellucid_shap.structure.mixtures import Lines, by_block

_MAX_LINEAR_CELLS = 2**22  # Of a chunk of rows, times the features.
_LINEAR_ROUNDING = 1e-5  # A model may be fitted, and predict, in float32.


class MisreadError(ModelError):
    """The structure that was read does not give the model's own output."""

    @classmethod
    def of_values(cls, scale: str, gap: float) -> Self:
        return cls.of(
            f"The values miss the model's own {scale} by {gap:.3g}",
            "It may leave out trees by an option, or they were edited in place. Use shap or kernel-shap, with a "
            "background.",
        )


@attrs.frozen(eq=False)
class Seen:
    """Some rows as one term sees them."""

    rows: int
    features: Any  # For trees, a bit for each split and row. For a linear model, (rows, features).
    raw: Any  # The library's own raw output; None unless it was asked for.
    offsets: np.ndarray  # (rows, offset columns), of which a model may have none.

    @functools.cached_property
    def constants(self) -> np.ndarray:
        """For a linear model, the value of each feature that is the same in all rows, and NaN for the others."""
        low, high = (batches.as_array(end).ravel() for end in (self.features.min(axis=0), self.features.max(axis=0)))
        return np.where(low == high, low, np.nan)

    @functools.cached_property
    def by_row(self) -> np.ndarray:
        """For trees, the bits as (rows, words of splits)."""
        from pellucid_shap.trees.calls import transposed

        return transposed(self.features, np.arange(len(self.features)), self.rows)


class Against(NamedTuple):
    """What some rows are compared with, and the slopes between the two."""

    background: Seen | None
    weights: np.ndarray
    slopes: np.ndarray


@attrs.frozen(eq=False)
class Pairing:
    """One row beside the background row of each lane, as one term sees them."""

    players: np.ndarray  # Those whose change is simply added.
    changes: np.ndarray  # (lanes, these players, outputs)
    constant: np.ndarray  # (lanes, outputs): the raw outputs without the trees, before any change
    trees: Any = None

    def mark_differences(self, differs: np.ndarray, places: np.ndarray) -> None:
        differs[:, places[self.players]] |= self.changes.any(axis=2)
        if self.trees is not None:
            differs[:, places[self.trees.players]] |= self.trees.differs()

    def raw_outputs(self, lines: Lines, places: np.ndarray) -> np.ndarray:
        """(2, lines, 64, outputs): for each coalition, and for its complement."""
        raw = np.tile(by_block(self.constant)[lines.blocks], (2, 1, 1, 1))
        if len(self.players):
            sums = lines.sums(places[self.players], self.changes)
            raw[0] += sums
            raw[1] += by_block(self.changes.sum(axis=1))[lines.blocks] - sums
        if self.trees is not None:
            raw += self.trees.sums(lines.members(places[self.trees.players]), lines.blocks)
        return raw


def raw_output(model: Trees | structure.Linear, batch: Any) -> np.ndarray:
    """The library's own, as (rows, outputs)."""
    return answers.numbers(model.raw_output(batch), batches.length(batch))


@attrs.frozen(eq=False)
class TreeTerm:
    trees: Trees
    ensemble: Any
    offset_players: np.ndarray

    @classmethod
    def of(cls, trees: Trees, origins: Sequence[structure.Origin], players: Players) -> Self:
        # Numba is slow to import, and a linear model does without it.
        from pellucid_shap.trees.ensemble import Ensemble

        column_players = players.numbers(origins)[trees.sources]
        for column, parts in trees.combined.items():
            column_players[column] = players.combination([origins[part] for part in parts])
        offset_columns = list(trees.offset.positions) if trees.offset else []
        return cls(trees, Ensemble.of(trees, column_players), players.of_model_columns[offset_columns])

    @property
    def rows_at_once(self) -> int:
        return self.trees.rows_at_once

    @property
    def players(self) -> np.ndarray:
        return np.append(self.ensemble.players, self.offset_players)

    def tolerance(self, seen: Seen) -> float:
        return self.trees.tolerance

    def see(self, batch: Any, ask: bool) -> Seen:
        rows = batches.length(batch)
        batch = self.trees.simplified(batch)
        raw = raw_output(self.trees, batch) if ask else None
        offsets = self.trees.offset.values(batch) if self.trees.offset else np.empty((rows, 0))
        return Seen(rows, self.trees.decide(batch), raw, offsets)

    def joined(self, parts: Sequence[Seen]) -> Seen:
        """All but the last part must have a multiple of 64 rows."""
        return _joined(parts, np.hstack)

    def take(self, seen: Seen, rows: np.ndarray) -> Seen:
        from pellucid_shap.trees.calls import transposed

        return Seen(len(rows), transposed(seen.by_row, rows, len(seen.features)), seen.raw[rows], seen.offsets[rows])

    def as_read(self, seen: Seen) -> np.ndarray:
        """(rows, outputs): the raw outputs of the tree form."""
        return self.ensemble.raw_outputs(seen.features)[: seen.rows] + seen.offsets @ self._offset_outputs

    @property
    def _offset_outputs(self) -> np.ndarray:
        return np.eye(len(self.offset_players), len(self.trees.base))

    def paired(self, seen: Seen, row: int, background: Seen, donors: np.ndarray) -> Pairing:
        others = self.take(background, donors)
        return Pairing(
            players=self.offset_players,
            changes=(seen.offsets[row] - others.offsets)[..., None] * self._offset_outputs,
            constant=self.ensemble.constant + others.offsets @ self._offset_outputs,
            trees=self.ensemble.mixer(seen.features, row, others.features),
        )

    def add_credit(self, credit: np.ndarray, places: np.ndarray, seen: Seen, first: int, against: Against) -> None:
        """For the rows of `seen` from `first` on. Without a background, the values are path-dependent."""
        background, weights, slopes = against
        rows = len(credit)
        pairs = credit.shape[3] > 1
        if background is None:
            raw = self.ensemble.path_dependent(seen.features, seen.rows, pairs)[first : first + rows]
            of_trees = _mixed(raw, slopes if slopes.ndim == 2 else slopes[:, 0])
        elif slopes.ndim == 2:
            raw = self.ensemble.interventional(seen.features, seen.rows, background.features, weights, pairs)
            of_trees = _mixed(raw[first : first + rows], slopes)
        else:
            by_pair = np.moveaxis(slopes * weights[:, None, None], 1, 3)
            of_trees = self.ensemble.rescaled(seen.features, first, rows, background.features, by_pair, pairs)
        players = places[self.ensemble.players]
        credit[:, :, players, 0] += of_trees[..., 0]
        if pairs:
            credit[:, :, players[:, None], 1 + players] += of_trees[..., 1:]

        for column, player in enumerate(places[self.offset_players]):
            others = 0 if background is None else background.offsets[:, column]
            changes = (seen.offsets[first : first + rows, column, None] - others) * weights
            credit[:, :, player, 0] += (changes[..., None] * slopes[..., column, :]).sum(axis=1)


def _mixed(raw: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """The credit of the raw outputs as that of the results, with slopes for all rows or for each."""
    if slopes.ndim == 2 and np.array_equal(slopes, np.eye(len(slopes))):
        return raw
    return np.einsum("nkpq,kr->nrpq" if slopes.ndim == 2 else "nkpq,nkr->nrpq", raw, slopes)


@attrs.frozen(eq=False)
class LinearTerm:
    """A feature's Shapley value is its weight times its distance from the background's mean."""

    linear: structure.Linear
    players: np.ndarray  # The distinct ones.
    membership: Any  # (features, players), sparse

    @classmethod
    def of(cls, linear: structure.Linear, origins: Sequence[structure.Origin], players: Players) -> Self:
        distinct, places = np.unique(players.numbers(origins), return_inverse=True)
        membership = sparse.csr_array((np.ones(len(places)), (np.arange(len(places)), places)))
        return cls(linear, distinct, membership)

    @property
    def rows_at_once(self) -> int:
        return 64 * max(1, _MAX_LINEAR_CELLS // len(self.linear.weights) // 64)

    def tolerance(self, seen: Seen) -> float:
        largest_sum = (abs(seen.features) @ np.abs(self.linear.weights) + np.abs(self.linear.base)).max()
        return float(_LINEAR_ROUNDING * largest_sum)

    def see(self, batch: Any, ask: bool) -> Seen:
        rows = batches.length(batch)
        raw = raw_output(self.linear, batch) if ask else None
        features = sparse.csr_array(batch, dtype=float) if batches.is_sparse(batch) else _as_floats(batch)
        return Seen(rows, features, raw, np.empty((rows, 0)))

    def joined(self, parts: Sequence[Seen]) -> Seen:
        return _joined(parts, sparse.vstack if batches.is_sparse(parts[0].features) else np.vstack)

    def take(self, seen: Seen, rows: np.ndarray) -> Seen:
        return Seen(len(rows), seen.features[rows], seen.raw[rows], seen.offsets[rows])

    def as_read(self, seen: Seen) -> np.ndarray:
        return seen.features @ self.linear.weights + self.linear.base

    def paired(self, seen: Seen, row: int, background: Seen, donors: np.ndarray) -> Pairing:
        others = self.take(background, donors)
        own = self.take(seen, np.full(len(donors), row))
        by_output = [
            batches.as_array((own.features - others.features) * weights @ self.membership)
            for weights in self.linear.weights.T
        ]
        return Pairing(self.players, np.stack(by_output, axis=2), self.as_read(others))

    def add_credit(self, credit: np.ndarray, places: np.ndarray, seen: Seen, first: int, against: Against) -> None:
        background, weights, slopes = against
        assert background is not None
        features = batches.as_array(seen.features[first : first + len(credit)])
        is_idle = features == background.constants  # Rounding in the background's mean must give these no credit.
        for output, result in np.ndindex(slopes.shape[-2:]):
            if not slopes[..., output, result].any():
                continue
            by_pair = np.atleast_2d(slopes[..., output, result] * weights)
            changes = by_pair.sum(axis=1, keepdims=True) * features - by_pair @ background.features
            changes[is_idle] = 0
            credit[:, result, places[self.players], 0] += (changes * self.linear.weights[:, output]) @ self.membership


def _joined(parts: Sequence[Seen], stack: Callable[[list[Any]], Any]) -> Seen:
    return Seen(
        rows=sum(part.rows for part in parts),
        features=stack([part.features for part in parts]),
        raw=np.vstack([part.raw for part in parts]),
        offsets=np.vstack([part.offsets for part in parts]),
    )


def _as_floats(batch: Any) -> np.ndarray:
    try:
        return batches.as_array(batch).astype(float)
    except (TypeError, ValueError) as error:
        raise DataError(f"A linear model takes only numbers, and this data holds something else: {error}") from error


Prepared = TreeTerm | LinearTerm


def prepared(term: structure.Term, origins: Sequence[structure.Origin], players: Players) -> Prepared:
    if isinstance(term.model, Trees):
        return TreeTerm.of(term.model, origins, players)
    return LinearTerm.of(term.model, origins, players)
