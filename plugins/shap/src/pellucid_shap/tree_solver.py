"""Tree SHAP for one chunk of rows, checked against the model's own output."""

from typing import Any, NamedTuple, Self

import attrs
import numpy as np

from pellucid import Adapter, ModelError
from pellucid.adapters import Trees, answers
from pellucid.data import Table, batches
from pellucid_shap.ensemble import Ensemble
from pellucid_shap.spaces import Space

_MAX_SLOPES = 2**20  # Held at once, for pairs of a row and a background row.


class Chunk(NamedTuple):
    batch: Any
    y: np.ndarray | None
    shifts: np.ndarray | None  # (rows, raw outputs): added to a row's raw output, and to the background's for it.


class Solution(NamedTuple):
    credit: np.ndarray  # In the form of `Ensemble`.
    offset_credit: np.ndarray  # (rows, offset columns, outputs)
    base: np.ndarray
    predictions: np.ndarray


class Seen(NamedTuple):
    """Some rows as the trees see them."""

    decisions: np.ndarray
    raw: Any  # The model's own raw output; None unless it was asked for.
    offsets: np.ndarray  # (rows, offset columns), of which a model may have none.

    @classmethod
    def of(cls, adapter: Adapter, trees: Trees, batch: Any, ask: bool) -> Self:
        batch = batches.aligned(batch, adapter.feature_names, adapter.width)
        rows = batches.length(batch)
        with adapter.sending(rows if ask else 0):
            raw = answers.numbers(trees.raw_output(batch), rows) if ask else None
            return cls(trees.decide(batch), raw, trees.offset.values(batch) if trees.offset else np.empty((rows, 0)))


class Reference(NamedTuple):
    """The background as the trees see it."""

    decisions: np.ndarray
    raw: np.ndarray
    offsets: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, adapter: Adapter, trees: Trees, table: Table, weights: np.ndarray) -> Self:
        parts = batches.slices(table.rows, trees.rows_at_once)
        seen = [Seen.of(adapter, trees, table.mix(np.arange(part.start, part.stop), 1), ask=True) for part in parts]
        decisions, raw, offsets = zip(*seen, strict=True)
        return cls(np.hstack(decisions), np.vstack(raw), np.vstack(offsets), weights)


@attrs.frozen(eq=False)
class Solver:
    ensemble: Ensemble
    space: Space
    reference: Reference | None
    pairs: bool
    check: bool

    def __call__(self, adapter: Adapter, chunk: Chunk) -> Solution:
        trees, on_raw_scale = self.ensemble.trees, self.space.kind == "raw"
        seen = Seen.of(adapter, trees, chunk.batch, ask=self.check or not on_raw_scale)
        if chunk.shifts is not None and seen.raw is not None:
            seen = seen._replace(raw=seen.raw + chunk.shifts)
        if on_raw_scale:
            credit, offset_credit, base = self._raw(seen, chunk)
            slack = trees.tolerance
        else:
            credit, offset_credit, base, steepest = self._rescaled(seen, chunk)
            slack = trees.tolerance * steepest + 1e-9 * np.abs(base).max()
        total = base + credit[..., 0].sum(axis=2) + offset_credit.sum(axis=1)
        if seen.raw is None:
            return Solution(credit, offset_credit, base, total)
        predictions = self.space.apply(seen.raw[:, None], chunk.y)[:, 0]
        if self.check and (gap := np.abs(total - predictions).max()) > slack:
            raise ModelError(
                f"The values miss the model's own {self.space.name} by {gap:.3g}. If its trees were edited in place, "
                "make a new explainer. Otherwise they were misread: please report this, and use kernel-shap meanwhile."
            )
        return Solution(credit, offset_credit, base, predictions)

    def _raw(self, seen: Seen, chunk: Chunk) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The credits of the trees and of the offset columns, and the base values."""
        ensemble, reference, rows = self.ensemble, self.reference, len(seen.offsets)
        if reference is None:
            credit = ensemble.path_dependent(seen.decisions, rows, self.pairs)
            base, offset_changes = ensemble.expected, seen.offsets
        else:
            credit = ensemble.interventional(seen.decisions, rows, reference.decisions, reference.weights, self.pairs)
            base = reference.weights @ reference.raw
            offset_changes = seen.offsets - reference.weights @ reference.offsets
        offset_credit = offset_changes[:, :, None] * np.eye(offset_changes.shape[1], len(base))
        return credit, offset_credit, base if chunk.shifts is None else base + chunk.shifts

    def _rescaled(self, seen: Seen, chunk: Chunk) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
        """The same on another scale, and the steepest slope, by which the raw output's rounding grows."""
        reference = self.reference
        assert reference is not None
        credits, offset_credits, bases, steepest = [], [], [], 0.0
        size = max(1, _MAX_SLOPES // (reference.raw.size * seen.raw.shape[1]))
        for part in batches.slices(len(seen.raw), size):
            rows = part.stop - part.start
            y = None if chunk.y is None else chunk.y[part]
            others = reference.raw[None] if chunk.shifts is None else reference.raw + chunk.shifts[part, None]
            slopes = self.space.slopes(seen.raw[part], others, y) * reference.weights[:, None, None]
            weights = np.moveaxis(slopes, 1, 3)
            credits.append(
                self.ensemble.walked(seen.decisions, part.start, rows, reference.decisions, weights, self.pairs)
            )
            offset_changes = seen.offsets[part, None] - reference.offsets
            offset_slopes = slopes[:, :, : offset_changes.shape[2]]
            offset_credits.append((offset_changes[..., None] * offset_slopes).sum(axis=1))
            base = reference.weights @ self.space.apply(others, y)
            bases.append(np.broadcast_to(base, (rows, base.shape[1])))
            steepest = max(steepest, np.abs(slopes).sum(axis=(1, 2)).max())
        return np.concatenate(credits), np.concatenate(offset_credits), np.concatenate(bases), steepest
